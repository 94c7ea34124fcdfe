//! Grants, each of which lets a caller take an action for a while without being asked again.

use crate::change::Change;
use crate::{AuditEntry, Result, Store};

pub struct GrantRecord {
    pub id: String,
    pub caller_id: String,
    pub action: String,
    /// This is a hash of what else a request must have in common with the one that was approved.
    pub coverage: String,
    /// This is in milliseconds since 1970.
    pub expires_at: i64,
    pub body: String,
}

impl Change {
    /// Adds a grant, and removes those that have expired. Of two grants of the same thing, the one that lasts longer stays.
    pub(crate) async fn insert_grant(&mut self, grant: GrantRecord) -> Result<()> {
        sqlx::query("DELETE FROM grants WHERE expires_at <= $1").bind(self.now).execute(self.db()).await?;
        let same = "SELECT id, expires_at FROM grants WHERE caller_id = $1 AND action = $2 AND coverage = $3";
        let same = sqlx::query_as(same).bind(&grant.caller_id).bind(&grant.action).bind(&grant.coverage);
        let earlier: Vec<(String, i64)> = same.fetch_all(self.db()).await?;
        if earlier.iter().any(|(_, expires_at)| *expires_at >= grant.expires_at) {
            return Ok(());
        }
        for (id, _) in earlier {
            sqlx::query("DELETE FROM grants WHERE id = $1").bind(id).execute(self.db()).await?;
        }
        sqlx::query("INSERT INTO grants VALUES ($1, $2, $3, $4, $5, $6)")
            .bind(grant.id)
            .bind(grant.caller_id)
            .bind(grant.action)
            .bind(grant.expires_at)
            .bind(grant.body)
            .bind(grant.coverage)
            .execute(self.db())
            .await?;
        Ok(())
    }
}

impl Store {
    /// Returns the id of a grant with this `coverage` that holds at `now`.
    pub async fn find_grant(&self, caller_id: &str, action: &str, coverage: &str, now: i64) -> Result<Option<String>> {
        let sql =
            "SELECT id FROM grants WHERE caller_id = $1 AND action = $2 AND coverage = $3 AND expires_at > $4 LIMIT 1";
        let query = sqlx::query_scalar(sql).bind(caller_id).bind(action).bind(coverage).bind(now);
        Ok(query.fetch_optional(&self.reader).await?)
    }

    /// Returns the grants that hold at `now`, each as its `caller_id` and its JSON.
    pub async fn grants(&self, now: i64) -> Result<Vec<(String, String)>> {
        let query =
            sqlx::query_as("SELECT caller_id, body FROM grants WHERE expires_at > $1 ORDER BY expires_at").bind(now);
        Ok(query.fetch_all(&self.reader).await?)
    }

    pub async fn revoke_grant(&self, id: &str, audit: AuditEntry<'_>) -> Result<()> {
        let mut change = self.change().await?;
        sqlx::query("DELETE FROM grants WHERE id = $1").bind(id).execute(change.db()).await?;
        change.audit(audit).await?;
        change.commit().await
    }
}
