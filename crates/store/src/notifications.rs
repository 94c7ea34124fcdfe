//! The outbox of notifications. A row is written with the change that it tells of, and removed once it is delivered.

use crate::change::Change;
use crate::{Result, Store, new_id};

#[derive(Debug, Clone)]
pub struct NotificationRow {
    pub id: String,
    pub target: String,
    /// Milliseconds.
    pub created_at: i64,
    /// JSON.
    pub payload: String,
    pub attempts: i64,
    /// `None` when it is dead.
    pub due_at: Option<i64>,
    /// Why the last attempt failed.
    pub error: String,
}

type Columns = (String, String, i64, String, i64, Option<i64>, String);

fn row((id, target, created_at, payload, attempts, due_at, error): Columns) -> NotificationRow {
    NotificationRow { id, target, created_at, payload, attempts, due_at, error }
}

impl Change {
    pub(crate) async fn notify(&mut self, targets: &[String], payload: &str) -> Result<()> {
        for target in targets {
            let insert = sqlx::query("INSERT INTO notifications VALUES ($1, $2, $3, $4, 0, $3, '')");
            insert.bind(new_id()).bind(target).bind(self.now).bind(payload).execute(self.db()).await?;
        }
        Ok(())
    }
}

impl Store {
    /// The notification for `target` that is due first.
    pub async fn next_notification(&self, target: &str) -> Result<Option<NotificationRow>> {
        let query = sqlx::query_as(
            "SELECT * FROM notifications WHERE target = $1 AND due_at IS NOT NULL ORDER BY due_at LIMIT 1",
        );
        Ok(query.bind(target).fetch_optional(&self.reader).await?.map(row))
    }

    /// The newest of those that are not delivered, dead or not.
    pub async fn notifications(&self) -> Result<Vec<NotificationRow>> {
        let query = sqlx::query_as("SELECT * FROM notifications ORDER BY created_at DESC LIMIT 1000");
        Ok(query.fetch_all(&self.reader).await?.into_iter().map(row).collect())
    }

    /// Keeps the other nodes from sending it before `until`. False when one of them was first.
    pub async fn claim_notification(&self, it: &NotificationRow, until: i64) -> Result<bool> {
        let claim = sqlx::query("UPDATE notifications SET due_at = $1 WHERE id = $2 AND due_at = $3");
        Ok(claim.bind(until).bind(&it.id).bind(it.due_at).execute(&self.writer).await?.rows_affected() > 0)
    }

    /// Stores its attempts, its error and when it is due.
    pub async fn reschedule_notification(&self, it: &NotificationRow) -> Result<()> {
        let update = sqlx::query("UPDATE notifications SET attempts = $1, due_at = $2, error = $3 WHERE id = $4");
        Ok(update
            .bind(it.attempts)
            .bind(it.due_at)
            .bind(&it.error)
            .bind(&it.id)
            .execute(&self.writer)
            .await
            .map(drop)?)
    }

    pub async fn remove_notification(&self, id: &str) -> Result<()> {
        Ok(sqlx::query("DELETE FROM notifications WHERE id = $1").bind(id).execute(&self.writer).await.map(drop)?)
    }
}
