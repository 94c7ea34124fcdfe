//! Keys and the hashes of their tokens. A revoked key keeps its row, so that old records can name it.

use jiff::Timestamp;
use serde_json::json;
use sqlx::Row;
use sqlx::any::AnyRow;
use towline_base::new_id;

use crate::change::Change;
use crate::{AuditEntry, Result, Store, time};

pub struct NewKey<'a> {
    pub name: &'a str,
    /// They are separated by spaces.
    pub scopes: &'a str,
    pub rate: Option<i64>,
    /// This is JSON.
    pub terms: &'a str,
    pub token_hash: &'a str,
}

/// A key's next token.
pub struct Rotation<'a> {
    pub token_hash: &'a str,
    /// The node in whose data folder it lives, if it does.
    pub node: Option<&'a str>,
    /// When the key's other tokens end, unless they end before, in milliseconds since 1970.
    pub others_until: i64,
    pub terms: &'a str,
}

/// A live key with one of its tokens.
#[derive(Debug, Clone)]
pub struct KeyRow {
    pub id: String,
    pub name: String,
    pub scopes: String,
    pub rate: Option<i64>,
    pub created_at: Timestamp,
    pub device: Option<String>,
    pub terms: String,
    pub token_hash: String,
    pub token_expires_at: Option<Timestamp>,
}

impl KeyRow {
    fn read(row: &AnyRow) -> Result<Self> {
        let token_expires_at: Option<i64> = row.try_get("expires_at")?;
        Ok(Self {
            id: row.try_get("id")?,
            name: row.try_get("name")?,
            scopes: row.try_get("scopes")?,
            rate: row.try_get("rate")?,
            created_at: time(row.try_get("created_at")?)?,
            device: row.try_get("device")?,
            terms: row.try_get("terms")?,
            token_hash: row.try_get("hash")?,
            token_expires_at: token_expires_at.map(time).transpose()?,
        })
    }
}

impl Store {
    pub async fn live_keys(&self) -> Result<Vec<KeyRow>> {
        let sql = "SELECT id, name, scopes, rate, created_at, hash, device, terms, expires_at
                   FROM keys JOIN key_tokens ON key_id = id WHERE revoked_at IS NULL";
        let rows = sqlx::query(sql).fetch_all(&self.writer).await?;
        rows.iter().map(KeyRow::read).collect()
    }

    /// Returns false when a live key has that name.
    pub async fn create_key(&self, key: &NewKey<'_>, actor: &str) -> Result<bool> {
        let mut change = self.change().await?;
        if change.live_key(key.name).await?.is_some() {
            return Ok(false);
        }
        let id = change.insert_key(key, actor).await?;
        change.insert_token(key.token_hash, &id, None).await?;
        change.commit().await?;
        Ok(true)
    }

    /// Makes each token the one that `node` keeps for the key of that name, which is created if need be. A token that
    /// is known already stays as it is, so a revoked one stays revoked.
    pub async fn adopt_tokens(&self, keys: &[NewKey<'_>], node: &str, actor: &str) -> Result<()> {
        let mut change = self.change().await?;
        for key in keys {
            let known: Option<String> = sqlx::query_scalar("SELECT key_id FROM key_tokens WHERE hash = $1")
                .bind(key.token_hash)
                .fetch_optional(change.db())
                .await?;
            match known {
                Some(key_id) => change.adopt_known_token(key.token_hash, &key_id, node).await?,
                None => change.adopt_new_token(key, node, actor).await?,
            }
        }
        if change.changes_keys {
            change.commit().await?;
        }
        Ok(())
    }

    /// Returns false when no live key has that name.
    pub async fn rotate_key(&self, name: &str, rotation: &Rotation<'_>, actor: &str) -> Result<bool> {
        let mut change = self.change().await?;
        let Some(id) = change.live_key(name).await? else { return Ok(false) };
        sqlx::query(
            "UPDATE key_tokens SET expires_at = $2, node = NULL
             WHERE key_id = $1 AND (expires_at IS NULL OR expires_at > $2)",
        )
        .bind(&id)
        .bind(rotation.others_until)
        .execute(change.db())
        .await?;
        sqlx::query("UPDATE keys SET terms = $2 WHERE id = $1")
            .bind(&id)
            .bind(rotation.terms)
            .execute(change.db())
            .await?;
        change.insert_token(rotation.token_hash, &id, rotation.node).await?;
        let detail = json!({"id": id, "others_until": time(rotation.others_until)?, "terms": rotation.terms});
        change.audit(AuditEntry { actor, action: "key.rotate", subject: name, detail }).await?;
        change.commit().await?;
        Ok(true)
    }

    /// Revokes a key, and the unused links that it has made. Returns false when no live key has that name.
    pub async fn revoke_key(&self, name: &str, actor: &str) -> Result<bool> {
        let mut change = self.change().await?;
        let Some(id) = change.live_key(name).await? else { return Ok(false) };
        sqlx::query("UPDATE keys SET revoked_at = $1 WHERE id = $2")
            .bind(change.now)
            .bind(&id)
            .execute(change.db())
            .await?;
        change.changes_keys = true;
        sqlx::query("DELETE FROM pairings WHERE created_by = $1").bind(name).execute(change.db()).await?;
        change.audit(AuditEntry { actor, action: "key.revoke", subject: name, detail: json!({"id": id}) }).await?;
        change.commit().await?;
        Ok(true)
    }
}

impl Change {
    /// Another node may have brought the token first, in place of one that `node` brought.
    async fn adopt_known_token(&mut self, hash: &str, key_id: &str, node: &str) -> Result<()> {
        let made_common =
            sqlx::query("UPDATE key_tokens SET is_common = 1 WHERE hash = $1 AND node <> $2 AND is_common = 0")
                .bind(hash)
                .bind(node)
                .execute(self.db())
                .await?;
        let replaced = sqlx::query("DELETE FROM key_tokens WHERE key_id = $1 AND node = $2 AND hash <> $3")
            .bind(key_id)
            .bind(node)
            .bind(hash)
            .execute(self.db())
            .await?;
        if made_common.rows_affected() > 0 || replaced.rows_affected() > 0 {
            self.changes_keys = true;
        }
        Ok(())
    }

    /// Replaces the token that `node` had for the key, or creates the key.
    async fn adopt_new_token(&mut self, key: &NewKey<'_>, node: &str, actor: &str) -> Result<()> {
        let id = match self.live_key(key.name).await? {
            Some(id) => {
                let delete = sqlx::query("DELETE FROM key_tokens WHERE key_id = $1 AND node = $2");
                delete.bind(&id).bind(node).execute(self.db()).await?;
                let detail = json!({"id": id, "node": node});
                self.audit(AuditEntry { actor, action: "key.rotate", subject: key.name, detail }).await?;
                id
            }
            None => self.insert_key(key, actor).await?,
        };
        self.insert_token(key.token_hash, &id, Some(node)).await
    }

    /// Returns the id of the live key of this name.
    pub(crate) async fn live_key(&mut self, name: &str) -> Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT id FROM keys WHERE name = $1 AND revoked_at IS NULL").bind(name);
        Ok(query.fetch_optional(self.db()).await?)
    }

    pub(crate) async fn insert_key(&mut self, key: &NewKey<'_>, actor: &str) -> Result<String> {
        let id = new_id();
        sqlx::query("INSERT INTO keys (id, name, scopes, rate, created_at, terms) VALUES ($1, $2, $3, $4, $5, $6)")
            .bind(&id)
            .bind(key.name)
            .bind(key.scopes)
            .bind(key.rate)
            .bind(self.now)
            .bind(key.terms)
            .execute(self.db())
            .await?;
        let detail = json!({"id": id, "scopes": key.scopes, "rate": key.rate, "terms": key.terms});
        self.audit(AuditEntry { actor, action: "key.create", subject: key.name, detail }).await?;
        Ok(id)
    }

    pub(crate) async fn insert_token(&mut self, hash: &str, key_id: &str, node: Option<&str>) -> Result<()> {
        self.changes_keys = true;
        let query = sqlx::query("INSERT INTO key_tokens (hash, key_id, node) VALUES ($1, $2, $3)");
        query.bind(hash).bind(key_id).bind(node).execute(self.db()).await?;
        Ok(())
    }
}
