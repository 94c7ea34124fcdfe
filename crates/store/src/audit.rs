//! The audit log. Rows are only appended, and each one's hash covers the one before it.

use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sqlx::Row;
use sqlx::any::AnyRow;

use crate::change::Change;
use crate::{Result, Store, time};

/// Says who did what to which thing.
#[derive(Debug, Clone)]
pub struct AuditEntry<'a> {
    pub actor: &'a str,
    pub action: &'a str,
    pub subject: &'a str,
    pub detail: Value,
}

#[derive(Debug, Clone)]
pub struct AuditRow {
    pub seq: i64,
    pub at: Timestamp,
    pub actor: String,
    pub action: String,
    pub subject: String,
    /// This is JSON.
    pub detail: String,
    pub hash: String,
}

impl AuditRow {
    fn read(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            seq: row.try_get("seq")?,
            at: time(row.try_get("at")?)?,
            actor: row.try_get("actor")?,
            action: row.try_get("action")?,
            subject: row.try_get("subject")?,
            detail: row.try_get("detail")?,
            hash: row.try_get("hash")?,
        })
    }

    /// Returns the hash that this row must have after a row with the hash `previous`.
    pub fn chained(&self, previous: &str) -> String {
        let fields =
            json!([previous, self.seq, self.at.as_millisecond(), self.actor, self.action, self.subject, self.detail]);
        hex::encode(Sha256::digest(fields.to_string()))
    }
}

impl Change {
    pub(crate) async fn audit(&mut self, entry: AuditEntry<'_>) -> Result<()> {
        self.audit_seq += 1;
        let row = AuditRow {
            seq: self.audit_seq,
            at: time(self.now)?,
            actor: entry.actor.into(),
            action: entry.action.into(),
            subject: entry.subject.into(),
            detail: entry.detail.to_string(),
            hash: String::new(),
        };
        self.audit_hash = row.chained(&self.audit_hash);
        sqlx::query("INSERT INTO audit VALUES ($1, $2, $3, $4, $5, $6, $7)")
            .bind(row.seq)
            .bind(self.now)
            .bind(row.actor)
            .bind(row.action)
            .bind(row.subject)
            .bind(row.detail)
            .bind(self.audit_hash.clone())
            .execute(self.db())
            .await?;
        Ok(())
    }
}

impl Store {
    /// Records what changed nothing else.
    pub async fn audit(&self, entries: Vec<AuditEntry<'_>>) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let mut change = self.change().await?;
        for entry in entries {
            change.audit(entry).await?;
        }
        change.commit().await
    }

    /// Returns the number and the hash of the last row that was written.
    pub async fn audit_head(&self) -> Result<(i64, String)> {
        Ok(sqlx::query_as("SELECT audit_seq, audit_hash FROM counter").fetch_one(&self.reader).await?)
    }

    /// Returns up to `limit` rows that follow `after`, oldest first.
    pub async fn audit_after(&self, after: i64, limit: i64) -> Result<Vec<AuditRow>> {
        let sql =
            "SELECT seq, at, actor, action, subject, detail, hash FROM audit WHERE seq > $1 ORDER BY seq LIMIT $2";
        let rows = sqlx::query(sql).bind(after).bind(limit).fetch_all(&self.reader).await?;
        rows.iter().map(AuditRow::read).collect()
    }
}
