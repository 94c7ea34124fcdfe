//! How much waits for someone.

use crate::{Result, Store};

pub struct Backlog {
    pub pending_approvals: i64,
    pub dead_messages: i64,
    pub pending_notifications: i64,
    pub dead_notifications: i64,
}

impl Store {
    pub async fn backlog(&self) -> Result<Backlog> {
        let query = sqlx::query_as(
            "SELECT (SELECT COUNT(*) FROM approvals WHERE state = 'pending'),
                    (SELECT COUNT(*) FROM messages WHERE state = 'dead'),
                    COUNT(due_at),
                    COUNT(*) - COUNT(due_at)
             FROM notifications",
        );
        let (pending_approvals, dead_messages, pending_notifications, dead_notifications) =
            query.fetch_one(&self.reader).await?;
        Ok(Backlog { pending_approvals, dead_messages, pending_notifications, dead_notifications })
    }
}
