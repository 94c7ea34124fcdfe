//! The outbox of notifications. A row is written with the change that it tells of, and removed once it is delivered.

use sqlx::FromRow;
use sqlx::any::AnyRow;
use towline_base::new_id;

use crate::change::Change;
use crate::{Result, Store};

#[derive(Debug, Clone)]
pub struct NotificationRow {
    pub id: String,
    pub target: String,
    /// This is in milliseconds since 1970.
    pub created_at: i64,
    /// This is JSON.
    pub payload: String,
    pub attempts: i64,
    /// This is `None` when it is dead.
    pub due_at: Option<i64>,
    /// Why the last attempt failed.
    pub error: String,
}

impl FromRow<'_, AnyRow> for NotificationRow {
    fn from_row(row: &AnyRow) -> sqlx::Result<Self> {
        let (id, target, created_at, payload, attempts, due_at, error) = FromRow::from_row(row)?;
        Ok(Self { id, target, created_at, payload, attempts, due_at, error })
    }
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
    /// Returns the notification for `target` that is due first.
    pub async fn next_notification(&self, target: &str) -> Result<Option<NotificationRow>> {
        let query = sqlx::query_as(
            "SELECT * FROM notifications WHERE target = $1 AND due_at IS NOT NULL ORDER BY due_at LIMIT 1",
        );
        Ok(query.bind(target).fetch_optional(&self.reader).await?)
    }

    /// Returns the newest of those that are not delivered, dead or not.
    pub async fn notifications(&self) -> Result<Vec<NotificationRow>> {
        let query = sqlx::query_as("SELECT * FROM notifications ORDER BY created_at DESC LIMIT 1000");
        Ok(query.fetch_all(&self.reader).await?)
    }

    /// Keeps the other nodes from sending it before `until`. Returns false when one of them was first.
    pub async fn claim_notification(&self, notification: &NotificationRow, until: i64) -> Result<bool> {
        let claimed = sqlx::query("UPDATE notifications SET due_at = $1 WHERE id = $2 AND due_at = $3")
            .bind(until)
            .bind(&notification.id)
            .bind(notification.due_at)
            .execute(&self.writer)
            .await?;
        Ok(claimed.rows_affected() > 0)
    }

    /// Stores its attempts, its error and when it is due.
    pub async fn reschedule_notification(&self, notification: &NotificationRow) -> Result<()> {
        sqlx::query("UPDATE notifications SET attempts = $1, due_at = $2, error = $3 WHERE id = $4")
            .bind(notification.attempts)
            .bind(notification.due_at)
            .bind(&notification.error)
            .bind(&notification.id)
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    pub async fn remove_notification(&self, id: &str) -> Result<()> {
        sqlx::query("DELETE FROM notifications WHERE id = $1").bind(id).execute(&self.writer).await?;
        Ok(())
    }
}
