//! Nodes, their leases, and the secret that they share. Leases are on the database's clock, so no node's own matters.

use std::time::Duration;

use serde_json::json;
use sqlx::AssertSqlSafe;

use crate::{AuditEntry, Error, Result, Store, migrate, random_bytes};

/// One start of one daemon.
#[derive(Clone)]
pub struct Node {
    /// Stays with the data folder.
    pub id: String,
    /// Counts this node's starts, so that what an earlier start owned can be told apart.
    pub epoch: i64,
    /// Signs session ids, request states and hops. Every node of one database has the same.
    pub signing_key: Vec<u8>,
}

#[derive(Debug, Clone)]
pub struct NodeRow {
    pub id: String,
    pub epoch: i64,
    pub url: String,
    /// Milliseconds, as are the others.
    pub started_at: i64,
    pub lease_until: i64,
    /// Negative once it has run out.
    pub lease_left: i64,
    pub retired_at: Option<i64>,
}

/// The ids of what a node has taken over and must act on.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Inheritance {
    pub runs: Vec<String>,
    pub approvals: Vec<String>,
    pub routings: Vec<String>,
}

impl Store {
    /// SQL for the database's time, in milliseconds.
    fn clock(&self) -> &'static str {
        match self.shared {
            Some(_) => "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
            None => "CAST(unixepoch('subsec') * 1000 AS BIGINT)",
        }
    }

    /// Records that the node `id` starts. On PostgreSQL this store's changes fail once it is retired or starts again.
    pub async fn start_node(&self, id: &str) -> Result<Node> {
        let mut change = self.change().await?;
        let start = format!(
            "INSERT INTO nodes (id, epoch, started_at, lease_until) VALUES ($1, 1, $2, {0})
             ON CONFLICT (id) DO UPDATE SET epoch = nodes.epoch + 1, started_at = $2, lease_until = {0}, retired_at = NULL RETURNING epoch",
            self.clock()
        );
        let epoch = sqlx::query_scalar(AssertSqlSafe(start)).bind(id).bind(change.now).fetch_one(change.db()).await?;
        let key: String = sqlx::query_scalar(
            "INSERT INTO settings VALUES ('signing_key', $1) ON CONFLICT (name) DO UPDATE SET value = settings.value RETURNING value",
        )
        .bind(hex::encode(random_bytes::<32>()))
        .fetch_one(change.db())
        .await?;
        change.commit().await?;
        self.shared.as_ref().map(|shared| shared.member.get_or_init(|| (id.to_owned(), epoch)));
        let signing_key =
            hex::decode(key).map_err(|_| Error::Damaged("a signing key that is not hexadecimal".into()))?;
        Ok(Node { id: id.to_owned(), epoch, signing_key })
    }

    /// Has the node's lease last for `lease` from now. It is an error if the database is no longer this node's to use.
    pub async fn renew_lease(&self, node: &Node, url: &str, lease: Duration) -> Result<()> {
        let renewal = format!(
            "UPDATE nodes SET url = $1, lease_until = {} + $2 WHERE id = $3 AND epoch = $4 RETURNING (SELECT MAX(version) FROM migrations)",
            self.clock()
        );
        let renewal = sqlx::query_scalar(AssertSqlSafe(renewal)).bind(url).bind(lease.as_millis() as i64);
        let format = renewal.bind(&node.id).bind(node.epoch).fetch_optional(&self.leases).await?;
        migrate::check(format.ok_or(Error::Fenced)?)
    }

    /// Has the lease of the node `id` run out within `lease` from now, if it would last longer.
    pub async fn shorten_lease(&self, id: &str, lease: Duration) -> Result<()> {
        let update =
            format!("UPDATE nodes SET lease_until = {0} + $1 WHERE id = $2 AND lease_until > {0} + $1", self.clock());
        sqlx::query(AssertSqlSafe(update)).bind(lease.as_millis() as i64).bind(id).execute(&self.leases).await?;
        Ok(())
    }

    /// What the node `id` last recorded of its data folder.
    pub async fn node_folder(&self, id: &str) -> Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT value FROM settings WHERE name = $1").bind(format!("folder:{id}"));
        Ok(query.fetch_optional(&self.reader).await?)
    }

    pub async fn set_node_folder(&self, id: &str, folder: &str) -> Result<()> {
        self.set_setting(&format!("folder:{id}"), folder).await
    }

    pub(crate) async fn set_setting(&self, name: &str, value: &str) -> Result<()> {
        let mut change = self.change().await?;
        let upsert = sqlx::query("INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2");
        upsert.bind(name).bind(value).execute(change.db()).await?;
        change.commit().await
    }

    /// In the order of their starts.
    pub async fn nodes(&self) -> Result<Vec<NodeRow>> {
        let query = format!(
            "SELECT id, epoch, url, started_at, lease_until, lease_until - {}, retired_at FROM nodes ORDER BY started_at",
            self.clock()
        );
        let rows = sqlx::query_as(AssertSqlSafe(query)).fetch_all(&self.leases).await?;
        let row = |(id, epoch, url, started_at, lease_until, lease_left, retired_at)| NodeRow {
            id,
            epoch,
            url,
            started_at,
            lease_until,
            lease_left,
            retired_at,
        };
        Ok(rows.into_iter().map(row).collect())
    }

    /// This machine's IP address as PostgreSQL sees it. `None` over a Unix socket.
    pub async fn own_address(&self) -> Result<Option<String>> {
        Ok(sqlx::query_scalar("SELECT host(inet_client_addr())").fetch_one(&self.reader).await?)
    }

    /// Retires the node `id`, and gives `heir` all that it owned. `None`, and nothing changes, unless its lease has been
    /// out for `absence`.
    pub async fn retire_node(
        &self,
        id: &str,
        absence: Duration,
        heir: &Node,
        actor: &str,
    ) -> Result<Option<Inheritance>> {
        let mut change = self.change().await?;
        let retiring = format!(
            "UPDATE nodes SET epoch = epoch + 1, retired_at = $1 WHERE id = $2 AND retired_at IS NULL AND lease_until + $3 <= {}",
            self.clock()
        );
        let retiring = sqlx::query(AssertSqlSafe(retiring)).bind(change.now).bind(id).bind(absence.as_millis() as i64);
        if retiring.execute(change.db()).await?.rows_affected() == 0 {
            return Ok(None);
        }
        let mut inherit = async |table: &str, name: &str, condition: &str| {
            let update =
                format!("UPDATE {table} SET node = $1, epoch = $2 WHERE node = $3 AND {condition} RETURNING {name}");
            let update = sqlx::query_scalar::<_, String>(AssertSqlSafe(update));
            update.bind(&heir.id).bind(heir.epoch).bind(id).fetch_all(change.db()).await
        };
        let inheritance = Inheritance {
            runs: inherit("runs", "id", "finished_at IS NULL").await?,
            approvals: inherit("approvals", "id", "due_at IS NOT NULL").await?,
            routings: inherit("prp_routings", "id", "TRUE").await?,
        };
        let agents = inherit("agents", "name", "TRUE").await?;
        // Its disk may be thrown away, or fall into other hands.
        sqlx::query("DELETE FROM key_tokens WHERE node = $1 AND is_common = 0").bind(id).execute(change.db()).await?;
        sqlx::query("UPDATE key_tokens SET node = $1 WHERE node = $2")
            .bind(&heir.id)
            .bind(id)
            .execute(change.db())
            .await?;
        change.changes_keys = true;
        let detail = json!({"heir": heir.id, "runs": inheritance.runs, "agents": agents});
        change.audit(AuditEntry { actor, action: "node.retire", subject: id, detail }).await?;
        change.commit().await.map(|()| Some(inheritance))
    }
}
