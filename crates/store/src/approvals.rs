//! Approvals. Every change to an approval is conditional on its version, and is an `approval-update` event.

use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, FromRow};

use towline_base::Paged;

use crate::{Alongside, Node, Result, Store};

pub const APPROVAL_EVENT: &str = "approval-update";
const SELECT: &str = "SELECT seq, version, body, private FROM approvals";

/// An approval as it now is. `body` and `private` are JSON.
pub struct ApprovalRecord<'a> {
    pub id: &'a str,
    pub caller_id: &'a str,
    pub task: Option<&'a str>,
    pub binding: &'a str,
    pub state: &'a str,
    pub is_open: bool,
    /// This is in milliseconds since 1970.
    pub due_at: Option<i64>,
    /// It is over, and nobody waits for its outcome.
    pub is_closed: bool,
    pub body: String,
    pub private: String,
    pub result: &'a ResultChange,
}

/// What a change to an approval does to the result of its use.
#[derive(Default)]
pub enum ResultChange {
    #[default]
    Keep,
    Store(String),
    Forget,
}

#[derive(Debug, Clone)]
pub struct ApprovalRow {
    pub seq: i64,
    pub version: i64,
    pub body: String,
    pub private: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Created {
    Yes,
    /// An open approval has the same binding.
    Exists,
    /// The caller has too many pending.
    OverLimit,
}

impl Store {
    pub async fn create_approval(
        &self,
        approval: &ApprovalRecord<'_>,
        node: &Node,
        max_pending: i64,
        alongside: Alongside<'_>,
    ) -> Result<Created> {
        let mut change = self.change().await?;
        let counts = "SELECT (SELECT COUNT(*) FROM approvals WHERE binding = $1 AND is_open = 1),
                             (SELECT COUNT(*) FROM approvals WHERE caller_id = $2 AND state = 'pending')";
        let (open, pending): (i64, i64) =
            sqlx::query_as(counts).bind(approval.binding).bind(approval.caller_id).fetch_one(change.db()).await?;
        if open > 0 {
            return Ok(Created::Exists);
        }
        if pending >= max_pending {
            return Ok(Created::OverLimit);
        }
        let seq = change.event(APPROVAL_EVENT, &approval.body).await?;
        sqlx::query("INSERT INTO approvals VALUES ($1, $2, 1, $3, $4, $5, $6, $7, 1, $8, $9, $10, NULL, $11)")
            .bind(approval.id)
            .bind(seq)
            .bind(node.id.as_str())
            .bind(node.epoch)
            .bind(approval.caller_id)
            .bind(approval.binding)
            .bind(approval.state)
            .bind(approval.due_at)
            .bind(&approval.body)
            .bind(&approval.private)
            .bind(approval.task)
            .execute(change.db())
            .await?;
        change.finish_with(alongside).await?;
        Ok(Created::Yes)
    }

    /// Returns false, and changes nothing, when someone else has changed it since `seen`. An `owner` takes it over.
    pub async fn update_approval(
        &self,
        approval: &ApprovalRecord<'_>,
        seen: &ApprovalRow,
        owner: Option<&Node>,
        alongside: Alongside<'_>,
    ) -> Result<bool> {
        let mut change = self.change().await?;
        let closed_at = approval.is_closed.then_some(change.now);
        let updated = sqlx::query(
            "UPDATE approvals SET version = version + 1, node = COALESCE($1, node), epoch = COALESCE($2, epoch),
                state = $3, is_open = $4, due_at = $5, body = $6, private = $7, closed_at = COALESCE(closed_at, $10)
             WHERE id = $8 AND version = $9",
        )
        .bind(owner.map(|node| node.id.as_str()))
        .bind(owner.map(|node| node.epoch))
        .bind(approval.state)
        .bind(i64::from(approval.is_open))
        .bind(approval.due_at)
        .bind(&approval.body)
        .bind(&approval.private)
        .bind(approval.id)
        .bind(seen.version)
        .bind(closed_at)
        .execute(change.db())
        .await?;
        if updated.rows_affected() == 0 {
            return Ok(false);
        }
        match approval.result {
            ResultChange::Keep => {}
            ResultChange::Store(result) => {
                let insert = sqlx::query("INSERT INTO approval_results VALUES ($1, $2)");
                insert.bind(approval.id).bind(result).execute(change.db()).await?;
            }
            ResultChange::Forget => {
                let delete = sqlx::query("DELETE FROM approval_results WHERE id = $1");
                delete.bind(approval.id).execute(change.db()).await?;
            }
        }
        if approval.body != seen.body {
            change.event(APPROVAL_EVENT, &approval.body).await?;
        }
        change.finish_with(alongside).await?;
        Ok(true)
    }

    /// Returns up to two approvals whose ids start with `prefix`.
    pub async fn find_approvals(&self, prefix: &str) -> Result<Vec<ApprovalRow>> {
        let Some(last) = crate::ids::last_with(prefix) else { return Ok(Vec::new()) };
        self.approvals("WHERE id >= $1 AND id <= $2 LIMIT 2", &[prefix, &last]).await
    }

    /// Returns the newest approval with this binding, open or not.
    pub async fn approval_by_binding(&self, binding: &str) -> Result<Option<ApprovalRow>> {
        Ok(self.approvals("WHERE binding = $1 ORDER BY seq DESC LIMIT 1", &[binding]).await?.pop())
    }

    /// Returns a page, newest first, from before the one whose `seq` is `before`.
    pub async fn list_approvals(
        &self,
        state: Option<&str>,
        task: Option<&str>,
        before: Option<i64>,
        size: usize,
    ) -> Result<Paged<ApprovalRow>> {
        self.newest_first(SELECT, &[("state", state), ("task", task)], before, size).await
    }

    /// Returns the result of an approval's use, while that is kept.
    pub async fn approval_result(&self, id: &str) -> Result<Option<String>> {
        let result = sqlx::query_scalar("SELECT result FROM approval_results WHERE id = $1");
        Ok(result.bind(id).fetch_optional(&self.reader).await?)
    }

    /// Returns the ids of the approvals that `node` owns and that are not done with.
    pub async fn unsettled_approvals(&self, node: &Node) -> Result<Vec<String>> {
        let ids = "SELECT id FROM approvals WHERE node = $1 AND due_at IS NOT NULL AND closed_at IS NULL";
        Ok(sqlx::query_scalar(ids).bind(node.id.as_str()).fetch_all(&self.reader).await?)
    }

    /// Returns the ids of some approvals that are due by `now`, and when the first of the others is.
    pub async fn due_approvals(&self, now: i64) -> Result<(Vec<String>, Option<i64>)> {
        let due = sqlx::query_scalar("SELECT id FROM approvals WHERE due_at <= $1 LIMIT 100")
            .bind(now)
            .fetch_all(&self.reader)
            .await?;
        let next = sqlx::query_scalar("SELECT due_at FROM approvals WHERE due_at > $1 ORDER BY due_at LIMIT 1")
            .bind(now)
            .fetch_optional(&self.reader)
            .await?;
        Ok((due, next))
    }

    /// Removes the approvals that were closed before `cutoff`. Those of queue folders stay, since they are what tells that
    /// a proposal's file has been answered.
    pub async fn delete_approvals(&self, cutoff: i64) -> Result<()> {
        let old = "SELECT id FROM approvals WHERE closed_at < $1 AND caller_id NOT LIKE 'queue:%' LIMIT 100";
        loop {
            let ids: Vec<String> = sqlx::query_scalar(old).bind(cutoff).fetch_all(&self.reader).await?;
            if ids.is_empty() {
                return Ok(());
            }
            let mut change = self.change().await?;
            for id in ids {
                sqlx::query("DELETE FROM approval_results WHERE id = $1").bind(&id).execute(change.db()).await?;
                sqlx::query("DELETE FROM approvals WHERE id = $1").bind(&id).execute(change.db()).await?;
            }
            change.commit().await?;
        }
    }

    pub async fn count_pending_approvals(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT COUNT(*) FROM approvals WHERE state = 'pending'").fetch_one(&self.reader).await?)
    }

    pub async fn pending_approvals_of(&self, caller_id: &str) -> Result<Vec<ApprovalRow>> {
        self.approvals("WHERE caller_id = $1 AND state = 'pending'", &[caller_id]).await
    }

    pub async fn count_pending_approvals_of(&self, caller_id: &str) -> Result<i64> {
        let count = sqlx::query_scalar("SELECT COUNT(*) FROM approvals WHERE caller_id = $1 AND state = 'pending'");
        Ok(count.bind(caller_id).fetch_one(&self.reader).await?)
    }

    async fn approvals(&self, clauses: &'static str, texts: &[&str]) -> Result<Vec<ApprovalRow>> {
        let mut query = sqlx::query_as(AssertSqlSafe(format!("{SELECT} {clauses}")));
        for text in texts {
            query = query.bind(*text);
        }
        Ok(query.fetch_all(&self.reader).await?)
    }
}

impl FromRow<'_, AnyRow> for ApprovalRow {
    fn from_row(row: &AnyRow) -> sqlx::Result<Self> {
        let (seq, version, body, private) = FromRow::from_row(row)?;
        Ok(Self { seq, version, body, private })
    }
}
