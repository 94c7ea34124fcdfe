//! Tasks. A change to what the API shows of one is a `task-status` event. Only the node that has its checkout writes it,
//! unless that node is retired.

use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, FromRow};
use towline_base::{NodeId, Paged};

use crate::{AgentRow, Alongside, MessageChange, MessageRecord, Result, Sending, Store};

pub const TASK_EVENT: &str = "task-status";
const SELECT: &str = "SELECT seq, body, private FROM tasks";

/// A task as it now is. `body` and `private` are JSON.
pub struct TaskRecord<'a> {
    pub id: &'a str,
    pub node: &'a str,
    pub caller_id: String,
    pub state: &'a str,
    pub is_busy: bool,
    /// This is in milliseconds since 1970.
    pub closed_at: Option<i64>,
    pub body: String,
    pub private: String,
}

#[derive(Debug, Clone)]
pub struct TaskRow {
    pub body: String,
    pub private: String,
}

#[derive(Default)]
pub struct TaskFilter<'a> {
    pub caller_id: Option<&'a str>,
    pub state: Option<&'a str>,
    /// This leaves only tasks that are older than the one with this `seq`.
    pub before: Option<i64>,
}

impl Store {
    /// Creates or changes a task, together with a new message to its agent. Returns false, and changes nothing, when that
    /// message's request has been taken before.
    pub async fn save_task(
        &self,
        task: &TaskRecord<'_>,
        message: Option<(MessageRecord<'_>, Sending<'_>)>,
        alongside: Alongside<'_>,
    ) -> Result<bool> {
        let mut change = self.change().await?;
        let before = sqlx::query_scalar("SELECT body FROM tasks WHERE id = $1").bind(task.id);
        let before: Option<String> = before.fetch_optional(change.db()).await?;
        let mut seq = 0;
        if before.as_ref() != Some(&task.body) {
            seq = change.event(TASK_EVENT, &task.body).await?;
        }
        sqlx::query(
            "INSERT INTO tasks VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, NULL, NULL)
             ON CONFLICT (id) DO UPDATE SET node = $3, state = $5, is_busy = $6, closed_at = $7, body = $8, private = $9",
        )
        .bind(task.id)
        .bind(seq)
        .bind(task.node)
        .bind(&task.caller_id)
        .bind(task.state)
        .bind(i64::from(task.is_busy))
        .bind(task.closed_at)
        .bind(&task.body)
        .bind(&task.private)
        .execute(change.db())
        .await?;
        if let Some((message, sending)) = message
            && !change.insert_messages(&[message], &sending).await?
        {
            return Ok(false);
        }
        change.finish_with(alongside).await?;
        Ok(true)
    }

    /// Returns up to two tasks whose ids start with `prefix`, of one caller if one is given.
    pub async fn find_tasks(&self, prefix: &str, caller_id: Option<&str>) -> Result<Vec<TaskRow>> {
        let Some(last) = crate::ids::last_with(prefix) else { return Ok(Vec::new()) };
        let query = format!("{SELECT} WHERE id >= $1 AND id <= $2 AND caller_id = COALESCE($3, caller_id) LIMIT 2");
        let query = sqlx::query_as(AssertSqlSafe(query)).bind(prefix).bind(last).bind(caller_id);
        Ok(query.fetch_all(&self.reader).await?)
    }

    /// Returns a page, newest first.
    pub async fn list_tasks(&self, filter: &TaskFilter<'_>, size: usize) -> Result<Paged<TaskRow>> {
        let conditions = [("caller_id", filter.caller_id), ("state", filter.state)];
        self.newest_first(SELECT, &conditions, filter.before, size).await
    }

    /// Returns the ids of the tasks that are busy or have a queued message, oldest first, each with its node.
    pub async fn tasks_with_work(&self) -> Result<Vec<(String, NodeId)>> {
        let sql = "SELECT id, node FROM tasks
                   WHERE is_busy = 1 OR id IN (SELECT SUBSTR(agent, 6) FROM messages WHERE state = 'queued') ORDER BY seq";
        let rows: Vec<(String, String)> = sqlx::query_as(sql).fetch_all(&self.reader).await?;
        Ok(rows.into_iter().map(|(id, node)| (id, node.into())).collect())
    }

    /// Returns the tasks that are neither merged nor discarded, and whose nodes are retired.
    pub async fn orphaned_tasks(&self) -> Result<Vec<TaskRow>> {
        let sql =
            format!("{SELECT} WHERE closed_at IS NULL AND node IN (SELECT id FROM nodes WHERE retired_at IS NOT NULL)");
        Ok(sqlx::query_as(AssertSqlSafe(sql)).fetch_all(&self.reader).await?)
    }

    /// Returns the tasks that were closed before `cutoff`, in milliseconds, and that are `node`'s to remove: its own, and
    /// those of retired nodes.
    pub async fn expired_tasks(&self, cutoff: i64, node: &NodeId) -> Result<Vec<TaskRow>> {
        let sql = format!(
            "{SELECT} WHERE closed_at < $1 AND (node = $2 OR node IN (SELECT id FROM nodes WHERE retired_at IS NOT NULL))"
        );
        Ok(sqlx::query_as(AssertSqlSafe(sql)).bind(cutoff).bind(node.as_str()).fetch_all(&self.reader).await?)
    }

    /// Removes a task, and whatever is left of the messages in its `queue`.
    pub async fn delete_task(&self, id: &str, queue: &str) -> Result<()> {
        let mut change = self.change().await?;
        sqlx::query("DELETE FROM messages WHERE agent = $1").bind(queue).execute(change.db()).await?;
        sqlx::query("DELETE FROM tasks WHERE id = $1").bind(id).execute(change.db()).await?;
        change.commit().await
    }

    /// Returns the agent of the task `id`, if that has been started. The row's name is the task's id.
    pub async fn task_agent(&self, id: &str) -> Result<Option<AgentRow>> {
        let sql = "SELECT agent_body, agent_private FROM tasks WHERE id = $1 AND agent_body IS NOT NULL";
        let row = sqlx::query_as(sql).bind(id).fetch_optional(&self.reader).await?;
        Ok(row.map(|(body, private)| AgentRow { name: id.into(), body, private }))
    }

    /// Does for the agent of the task `id` what [`Store::save_agent`] does, with no event.
    pub async fn save_task_agent(
        &self,
        id: &str,
        agent: &AgentRow,
        messages: &[MessageChange<'_>],
        alongside: Alongside<'_>,
    ) -> Result<bool> {
        let mut change = self.change().await?;
        if !change.update_messages(messages).await? {
            return Ok(false);
        }
        let update = sqlx::query("UPDATE tasks SET agent_body = $1, agent_private = $2 WHERE id = $3");
        update.bind(&agent.body).bind(&agent.private).bind(id).execute(change.db()).await?;
        change.finish_with(alongside).await?;
        Ok(true)
    }
}

impl FromRow<'_, AnyRow> for TaskRow {
    fn from_row(row: &AnyRow) -> sqlx::Result<Self> {
        let (_, body, private): (i64, _, _) = FromRow::from_row(row)?;
        Ok(Self { body, private })
    }
}
