//! Nodes, and the secret that they share.

use crate::{Error, Result, Store, random_bytes};

/// One start of one daemon.
#[derive(Clone)]
pub struct Node {
    /// Stays with the data folder.
    pub id: String,
    /// Counts this node's starts, so that what an earlier start owned can be told apart.
    pub epoch: i64,
    /// Signs session ids and request states. Every node of one database has the same.
    pub signing_key: Vec<u8>,
}

impl Store {
    /// Records that the node `id` starts.
    pub async fn start_node(&self, id: &str) -> Result<Node> {
        let mut change = self.change().await?;
        let epoch = sqlx::query_scalar(
            "INSERT INTO nodes (id, epoch, started_at) VALUES ($1, 1, $2)
             ON CONFLICT (id) DO UPDATE SET epoch = nodes.epoch + 1, started_at = $2 RETURNING epoch",
        )
        .bind(id)
        .bind(change.now)
        .fetch_one(change.db())
        .await?;
        let key: String = sqlx::query_scalar(
            "INSERT INTO settings VALUES ('signing_key', $1) ON CONFLICT (name) DO UPDATE SET value = settings.value RETURNING value",
        )
        .bind(hex::encode(random_bytes::<32>()))
        .fetch_one(change.db())
        .await?;
        change.commit().await?;
        let signing_key =
            hex::decode(key).map_err(|_| Error::Damaged("a signing key that is not hexadecimal".into()))?;
        Ok(Node { id: id.to_owned(), epoch, signing_key })
    }
}
