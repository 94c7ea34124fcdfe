//! Nodes, their leases, and the secret that they share. Leases are on the database's clock, so no node's own matters.

use std::time::Duration;

use serde_json::json;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, FromRow};
use towline_base::{ApprovalId, NodeId, RunId, random_bytes};

use crate::change::Change;
use crate::shared::Membership;
use crate::{AuditEntry, Error, Result, Store, migrate};

/// One start of one daemon.
#[derive(Clone)]
pub struct Node {
    /// The id stays with the data folder.
    pub id: NodeId,
    /// Counts this node's starts, so that what an earlier start owned can be told apart.
    pub epoch: i64,
    /// Signs session ids, request states and hops. Every node of one database has the same.
    pub signing_key: Vec<u8>,
}

#[derive(Debug, Clone)]
pub struct NodeRow {
    pub id: NodeId,
    pub epoch: i64,
    pub url: String,
    /// This and the other times are in milliseconds.
    pub started_at: i64,
    pub lease_until: i64,
    /// This is negative once the lease has run out.
    pub lease_left: i64,
    pub retired_at: Option<i64>,
}

impl FromRow<'_, AnyRow> for NodeRow {
    fn from_row(row: &AnyRow) -> sqlx::Result<Self> {
        let (id, epoch, url, started_at, lease_until, lease_left, retired_at) = FromRow::from_row(row)?;
        Ok(Self { id: String::into(id), epoch, url, started_at, lease_until, lease_left, retired_at })
    }
}

/// The ids of what a node has taken over and must act on.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Inheritance {
    pub runs: Vec<RunId>,
    pub approvals: Vec<ApprovalId>,
    pub routings: Vec<String>,
}

impl Store {
    /// Returns SQL for the database's time, in milliseconds.
    fn clock(&self) -> &'static str {
        match self.shared {
            Some(_) => "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
            None => "CAST(unixepoch('subsec') * 1000 AS BIGINT)",
        }
    }

    /// Records that the node `id` starts. On PostgreSQL this store's changes fail once it is retired or starts again.
    pub async fn start_node(&self, id: &str) -> Result<Node> {
        let mut change = self.change().await?;
        let clock = self.clock();
        let start = format!(
            "INSERT INTO nodes (id, epoch, started_at, lease_until) VALUES ($1, 1, $2, {clock})
             ON CONFLICT (id) DO UPDATE SET epoch = nodes.epoch + 1, started_at = $2, lease_until = {clock}, retired_at = NULL
             RETURNING epoch"
        );
        let epoch = sqlx::query_scalar(AssertSqlSafe(start)).bind(id).bind(change.now).fetch_one(change.db()).await?;
        // The first node to start makes the signing key, and every later start reads it.
        let key: String = sqlx::query_scalar(
            "INSERT INTO settings VALUES ('signing_key', $1)
             ON CONFLICT (name) DO UPDATE SET value = settings.value RETURNING value",
        )
        .bind(hex::encode(random_bytes::<32>()))
        .fetch_one(change.db())
        .await?;
        change.commit().await?;
        if let Some(shared) = &self.shared {
            shared.membership.get_or_init(|| Membership { id: id.to_owned(), epoch });
        }
        let signing_key =
            hex::decode(key).map_err(|_| Error::Damaged("a signing key that is not hexadecimal".into()))?;
        Ok(Node { id: NodeId::new(id), epoch, signing_key })
    }

    /// Has the node's lease last for `lease` from now. It is an error if the database is no longer this node's to use.
    pub async fn renew_lease(&self, node: &Node, url: &str, lease: Duration) -> Result<()> {
        let clock = self.clock();
        let sql = format!(
            "UPDATE nodes SET url = $1, lease_until = {clock} + $2 WHERE id = $3 AND epoch = $4
             RETURNING (SELECT MAX(version) FROM migrations)"
        );
        let format = sqlx::query_scalar(AssertSqlSafe(sql))
            .bind(url)
            .bind(lease.as_millis() as i64)
            .bind(node.id.as_str())
            .bind(node.epoch)
            .fetch_optional(&self.leases)
            .await?;
        migrate::refuse_newer(format.ok_or(Error::Fenced)?)
    }

    /// Has the lease of the node `id` run out within `lease` from now, if it would last longer.
    pub async fn shorten_lease(&self, id: &str, lease: Duration) -> Result<()> {
        let update =
            format!("UPDATE nodes SET lease_until = {0} + $1 WHERE id = $2 AND lease_until > {0} + $1", self.clock());
        sqlx::query(AssertSqlSafe(update)).bind(lease.as_millis() as i64).bind(id).execute(&self.leases).await?;
        Ok(())
    }

    /// Returns what the node `id` last recorded of its data folder.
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

    /// Returns the nodes in the order of their starts.
    pub async fn nodes(&self) -> Result<Vec<NodeRow>> {
        let clock = self.clock();
        let sql = format!(
            "SELECT id, epoch, url, started_at, lease_until, lease_until - {clock}, retired_at FROM nodes ORDER BY started_at"
        );
        Ok(sqlx::query_as(AssertSqlSafe(sql)).fetch_all(&self.leases).await?)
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
        let clock = self.clock();
        let sql = format!(
            "UPDATE nodes SET epoch = epoch + 1, retired_at = $1
             WHERE id = $2 AND retired_at IS NULL AND lease_until + $3 <= {clock}"
        );
        let retired = sqlx::query(AssertSqlSafe(sql))
            .bind(change.now)
            .bind(id)
            .bind(absence.as_millis() as i64)
            .execute(change.db())
            .await?;
        if retired.rows_affected() == 0 {
            return Ok(None);
        }
        let inheritance = Inheritance {
            runs: change.hand_over(id, heir, "runs", "id", "finished_at IS NULL").await?,
            approvals: change.hand_over(id, heir, "approvals", "id", "due_at IS NOT NULL").await?,
            routings: change.hand_over(id, heir, "prp_routings", "id", "TRUE").await?,
        };
        let agents: Vec<String> = change.hand_over(id, heir, "agents", "name", "TRUE").await?;
        // Its disk may be thrown away, or fall into other hands.
        sqlx::query("DELETE FROM key_tokens WHERE node = $1 AND is_common = 0").bind(id).execute(change.db()).await?;
        sqlx::query("UPDATE key_tokens SET node = $1 WHERE node = $2")
            .bind(heir.id.as_str())
            .bind(id)
            .execute(change.db())
            .await?;
        change.changes_keys = true;
        let detail = json!({"heir": heir.id, "runs": inheritance.runs, "agents": agents});
        change.audit(AuditEntry { actor, action: "node.retire", subject: id, detail }).await?;
        change.commit().await?;
        Ok(Some(inheritance))
    }
}

impl Change {
    /// Gives `heir` those rows of `table` that `owner` has and that meet `condition`. Returns the column `key` of each.
    async fn hand_over<Key: From<String>>(
        &mut self,
        owner: &str,
        heir: &Node,
        table: &str,
        key: &str,
        condition: &str,
    ) -> Result<Vec<Key>> {
        let sql = format!("UPDATE {table} SET node = $1, epoch = $2 WHERE node = $3 AND {condition} RETURNING {key}");
        let update = sqlx::query_scalar(AssertSqlSafe(sql)).bind(heir.id.as_str()).bind(heir.epoch).bind(owner);
        let keys: Vec<String> = update.fetch_all(self.db()).await?;
        Ok(keys.into_iter().map(Key::from).collect())
    }
}
