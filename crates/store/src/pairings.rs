//! One-time links, each of which becomes the key of one device.

use jiff::Timestamp;
use serde_json::json;

use crate::{AuditEntry, NewKey, Result, Store};

pub struct PairingRow {
    /// This names the key that the link makes, unless that is left to the device.
    pub name: Option<String>,
    /// They are separated by spaces.
    pub scopes: String,
    pub created_by: String,
    /// This is in milliseconds since 1970.
    pub expires_at: i64,
}

impl Store {
    pub async fn create_pairing(&self, hash: &str, pairing: &PairingRow) -> Result<()> {
        let PairingRow { name, scopes, created_by, expires_at } = pairing;
        let mut change = self.change().await?;
        sqlx::query("DELETE FROM pairings WHERE expires_at <= $1").bind(change.now).execute(change.db()).await?;
        let insert = sqlx::query(
            "INSERT INTO pairings (hash, name, scopes, created_by, expires_at) VALUES ($1, $2, $3, $4, $5)",
        );
        insert.bind(hash).bind(name).bind(scopes).bind(created_by).bind(expires_at).execute(change.db()).await?;
        let subject = name.as_deref().unwrap_or_default();
        let detail = json!({"scopes": scopes});
        change.audit(AuditEntry { actor: created_by, action: "pairing.create", subject, detail }).await?;
        change.commit().await
    }

    /// Returns the link with this hash, while it can be used.
    pub async fn pairing(&self, hash: &str) -> Result<Option<PairingRow>> {
        let query = "SELECT name, scopes, created_by, expires_at FROM pairings WHERE hash = $1 AND expires_at > $2";
        let now = Timestamp::now().as_millisecond();
        let row = sqlx::query_as(query).bind(hash).bind(now).fetch_optional(&self.reader).await?;
        Ok(row.map(|(name, scopes, created_by, expires_at)| PairingRow { name, scopes, created_by, expires_at }))
    }

    /// Returns the hashes of the links that would make a key of this name.
    pub async fn pairings_for(&self, name: &str) -> Result<Vec<String>> {
        Ok(sqlx::query_scalar("SELECT hash FROM pairings WHERE name = $1").bind(name).fetch_all(&self.reader).await?)
    }

    /// Uses a link up, and creates `key` for `device`. Returns the key's name, which has a number added if it was taken,
    /// or `None` if the link is gone.
    pub async fn redeem_pairing(&self, hash: &str, key: &NewKey<'_>, device: &str) -> Result<Option<String>> {
        let mut change = self.change().await?;
        let used = sqlx::query_scalar("DELETE FROM pairings WHERE hash = $1 AND expires_at > $2 RETURNING created_by");
        let actor: Option<String> = used.bind(hash).bind(change.now).fetch_optional(change.db()).await?;
        let Some(actor) = actor else { return Ok(None) };
        let mut name = key.name.to_owned();
        let mut number = 1;
        while change.live_key(&name).await?.is_some() {
            number += 1;
            name = format!("{:.58}-{number}", key.name);
        }
        let id = change.insert_key(&NewKey { name: &name, ..*key }, &actor).await?;
        sqlx::query("UPDATE keys SET device = $1 WHERE id = $2").bind(device).bind(&id).execute(change.db()).await?;
        change.insert_token(key.token_hash, &id, None).await?;
        change.commit().await?;
        Ok(Some(name))
    }
}
