//! Messages to agents. Every change to one is conditional on its state, and is a `message-update` event.

use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, FromRow};

use crate::change::Change;
use crate::{Alongside, AuditEntry, Result, Store};

pub const MESSAGE_EVENT: &str = "message-update";
const SELECT: &str = "SELECT seq, caller_id, digest, body FROM messages";

/// A message as it now is.
pub struct MessageRecord<'a> {
    pub id: &'a str,
    /// This is its agent's name, or `task:` and its task's id. The column is called `agent`.
    pub queue: String,
    pub state: &'a str,
    /// It may join the turn that is under way. This is settled when it is created.
    pub steers: bool,
    /// It is ahead of the rest of its queue. This is settled when it is created.
    pub goes_first: bool,
    /// This is in milliseconds since 1970.
    pub closed_at: Option<i64>,
    /// This is JSON.
    pub body: String,
}

pub struct MessageChange<'a> {
    pub record: MessageRecord<'a>,
    /// The state that it must be in.
    pub from: &'a str,
    /// It goes to the end of its agent's queue.
    pub to_back: bool,
}

#[derive(Debug, Clone)]
pub struct MessageRow {
    pub seq: i64,
    pub caller_id: String,
    pub digest: String,
    /// This is JSON.
    pub body: String,
}

/// What the messages of one request have in common.
pub struct Sending<'a> {
    pub caller_id: &'a str,
    /// A repeat of the request has the same `request`. If it says the same, it has the same `digest` too.
    pub request: Option<&'a str>,
    pub digest: &'a str,
    /// Each message keeps these contents of its attachments until it is removed.
    pub attachments: &'a [Vec<u8>],
}

#[derive(Default)]
pub struct MessageFilter<'a> {
    pub agent: Option<&'a str>,
    pub caller_id: Option<&'a str>,
    pub state: Option<&'a str>,
    /// This leaves only messages that are older than the one with this `seq`.
    pub before: Option<i64>,
}

/// An agent's queued messages.
pub struct Queue {
    pub length: i64,
    /// The highest `seq` among them, or 0.
    pub newest: i64,
    pub first: Option<MessageRow>,
    /// This is the first of those that steer.
    pub first_steering: Option<MessageRow>,
}

impl Change {
    pub(crate) async fn update_message(&mut self, message: &MessageChange<'_>) -> Result<bool> {
        let MessageChange { record, from, to_back } = message;
        let seq = self.event(MESSAGE_EVENT, &record.body).await?;
        let updated = sqlx::query(
            "UPDATE messages SET state = $1, closed_at = $2, body = $3, seq = COALESCE($4, seq)
             WHERE id = $5 AND state = $6",
        )
        .bind(record.state)
        .bind(record.closed_at)
        .bind(&record.body)
        .bind(to_back.then_some(seq))
        .bind(record.id)
        .bind(*from)
        .execute(self.db())
        .await?;
        Ok(updated.rows_affected() > 0)
    }

    /// Returns false when one of them is in another state than its change starts from.
    pub(crate) async fn update_messages(&mut self, messages: &[MessageChange<'_>]) -> Result<bool> {
        for message in messages {
            if !self.update_message(message).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns false when their request has messages already.
    pub(crate) async fn insert_messages(
        &mut self,
        messages: &[MessageRecord<'_>],
        sending: &Sending<'_>,
    ) -> Result<bool> {
        if let Some(request) = sending.request {
            let earlier = sqlx::query("SELECT id FROM messages WHERE request = $1 LIMIT 1").bind(request);
            if earlier.fetch_optional(self.db()).await?.is_some() {
                return Ok(false);
            }
        }
        for message in messages {
            let seq = self.event(MESSAGE_EVENT, &message.body).await?;
            sqlx::query("INSERT INTO messages VALUES ($1, $2, $3, $4, $5, $6, $7, NULL, $8, $9, $10)")
                .bind(message.id)
                .bind(seq)
                .bind(&message.queue)
                .bind(sending.caller_id)
                .bind(message.state)
                .bind(sending.request)
                .bind(sending.digest)
                .bind(&message.body)
                .bind(i64::from(message.steers))
                .bind(i64::from(message.goes_first))
                .execute(self.db())
                .await?;
            for (number, data) in (0_i64..).zip(sending.attachments) {
                let insert = sqlx::query("INSERT INTO attachments VALUES ($1, $2, $3)");
                insert.bind(message.id).bind(number).bind(data).execute(self.db()).await?;
            }
        }
        Ok(true)
    }
}

impl Store {
    /// Returns false, and changes nothing, when their request has messages already.
    pub async fn create_messages(&self, messages: &[MessageRecord<'_>], sending: &Sending<'_>) -> Result<bool> {
        let mut change = self.change().await?;
        if !change.insert_messages(messages, sending).await? {
            return Ok(false);
        }
        change.commit().await?;
        Ok(true)
    }

    /// Changes the `old` message and creates the `new` ones. Returns false, and changes nothing, if either can't be done.
    pub async fn replace_message(
        &self,
        old: &MessageChange<'_>,
        new: &[MessageRecord<'_>],
        sending: &Sending<'_>,
        audit: AuditEntry<'_>,
    ) -> Result<bool> {
        let mut change = self.change().await?;
        if !change.update_message(old).await? || !change.insert_messages(new, sending).await? {
            return Ok(false);
        }
        change.finish_with(Alongside { audit: Some(audit), ..Alongside::default() }).await?;
        Ok(true)
    }

    /// Returns false, and changes nothing, when the message is in another state than the change starts from.
    pub async fn update_message(&self, message: &MessageChange<'_>, audit: Option<AuditEntry<'_>>) -> Result<bool> {
        let mut change = self.change().await?;
        if !change.update_message(message).await? {
            return Ok(false);
        }
        change.finish_with(Alongside { audit, ..Alongside::default() }).await?;
        Ok(true)
    }

    /// Returns up to two messages whose ids start with `prefix`, of one caller if one is given.
    pub async fn find_messages(&self, prefix: &str, caller_id: Option<&str>) -> Result<Vec<MessageRow>> {
        let Some(last) = crate::ids::last_with(prefix) else { return Ok(Vec::new()) };
        let query = format!("{SELECT} WHERE id >= $1 AND id <= $2 AND caller_id = COALESCE($3, caller_id) LIMIT 2");
        let query = sqlx::query_as(AssertSqlSafe(query)).bind(prefix).bind(last).bind(caller_id);
        Ok(query.fetch_all(&self.reader).await?)
    }

    pub async fn messages_of_request(&self, request: &str) -> Result<Vec<MessageRow>> {
        let query = sqlx::query_as(AssertSqlSafe(format!("{SELECT} WHERE request = $1 ORDER BY agent"))).bind(request);
        Ok(query.fetch_all(&self.reader).await?)
    }

    /// Returns a page, newest first.
    pub async fn list_messages(
        &self,
        filter: &MessageFilter<'_>,
        size: usize,
    ) -> Result<towline_base::Paged<MessageRow>> {
        let conditions = [("agent", filter.agent), ("caller_id", filter.caller_id), ("state", filter.state)];
        self.newest_first(SELECT, &conditions, filter.before, size).await
    }

    pub async fn queue(&self, agent: &str) -> Result<Queue> {
        let size = "SELECT COUNT(*), COALESCE(MAX(seq), 0) FROM messages WHERE state = 'queued' AND agent = $1";
        let (length, newest) = sqlx::query_as(size).bind(agent).fetch_one(&self.reader).await?;
        if length == 0 {
            return Ok(Queue { length, newest, first: None, first_steering: None });
        }
        let first = self.first_queued(agent, false).await?;
        let first_steering = self.first_queued(agent, true).await?;
        Ok(Queue { length, newest, first, first_steering })
    }

    async fn first_queued(&self, agent: &str, must_steer: bool) -> Result<Option<MessageRow>> {
        let sql = format!(
            "{SELECT} WHERE id = (SELECT id FROM messages WHERE state = 'queued' AND agent = $1 AND steers >= $2
                                  ORDER BY goes_first DESC, seq LIMIT 1)"
        );
        let query = sqlx::query_as(AssertSqlSafe(sql)).bind(agent).bind(i64::from(must_steer));
        Ok(query.fetch_optional(&self.reader).await?)
    }

    /// Returns the contents of a message's attachments.
    pub async fn attachments(&self, message_id: &str) -> Result<Vec<Vec<u8>>> {
        let query = sqlx::query_scalar("SELECT data FROM attachments WHERE message_id = $1 ORDER BY number");
        Ok(query.bind(message_id).fetch_all(&self.reader).await?)
    }

    /// Returns how many bytes the attachments of a queue's dead messages have together.
    pub async fn dead_attachment_bytes(&self, queue: &str) -> Result<i64> {
        let query = sqlx::query_scalar(
            "SELECT CAST(COALESCE(SUM(LENGTH(data)), 0) AS BIGINT) FROM attachments
             WHERE message_id IN (SELECT id FROM messages WHERE state = 'dead' AND agent = $1)",
        );
        Ok(query.bind(queue).fetch_one(&self.reader).await?)
    }

    /// Whether a queue has a message that waits for its turn, or is in it.
    pub async fn has_open_messages(&self, queue: &str) -> Result<bool> {
        let open = sqlx::query("SELECT id FROM messages WHERE state IN ('queued', 'delivered') AND agent = $1 LIMIT 1");
        Ok(open.bind(queue).fetch_optional(&self.reader).await?.is_some())
    }

    /// Returns how many messages each agent has in these states.
    pub async fn count_messages(&self, [first, second]: [&str; 2]) -> Result<Vec<(String, i64)>> {
        let query = sqlx::query_as("SELECT agent, COUNT(*) FROM messages WHERE state IN ($1, $2) GROUP BY agent");
        Ok(query.bind(first).bind(second).fetch_all(&self.reader).await?)
    }

    /// Removes the messages that were closed before `cutoff`, in milliseconds.
    pub async fn delete_messages(&self, cutoff: i64) -> Result<()> {
        sqlx::query("DELETE FROM messages WHERE closed_at < $1").bind(cutoff).execute(&self.writer).await?;
        Ok(())
    }
}

impl FromRow<'_, AnyRow> for MessageRow {
    fn from_row(row: &AnyRow) -> sqlx::Result<Self> {
        let (seq, caller_id, digest, body) = FromRow::from_row(row)?;
        Ok(Self { seq, caller_id, digest, body })
    }
}
