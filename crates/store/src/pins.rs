//! What is remembered of each server's tools. Every change is conditional on its version, and is a `tools-update` event.

use crate::{Alongside, Result, Store};

pub const TOOLS_EVENT: &str = "tools-update";

impl Store {
    /// Returns the version and the JSON of a server's pins.
    pub async fn pins(&self, server: &str) -> Result<Option<(i64, String)>> {
        let query = sqlx::query_as("SELECT version, body FROM pins WHERE server = $1").bind(server);
        Ok(query.fetch_optional(&self.reader).await?)
    }

    /// Returns the names of the servers that have pins.
    pub async fn pinned_servers(&self) -> Result<Vec<String>> {
        Ok(sqlx::query_scalar("SELECT server FROM pins").fetch_all(&self.reader).await?)
    }

    /// Returns false, and changes nothing, unless the stored version is `seen`. That is 0 for a server with no pins.
    pub async fn save_pins(&self, server: &str, seen: i64, body: &str, alongside: Alongside<'_>) -> Result<bool> {
        let mut change = self.change().await?;
        let sql = "INSERT INTO pins VALUES ($1, $2, $3)
                   ON CONFLICT (server) DO UPDATE SET version = $2, body = $3 WHERE pins.version = $4";
        let saved = sqlx::query(sql).bind(server).bind(seen + 1).bind(body).bind(seen).execute(change.db()).await?;
        if saved.rows_affected() == 0 {
            return Ok(false);
        }
        change.event(TOOLS_EVENT, &serde_json::json!({"server": server}).to_string()).await?;
        change.finish_with(alongside).await?;
        Ok(true)
    }
}
