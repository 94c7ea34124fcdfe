//! Which signals have been seen in each plan, and those that are on their way. A signal becomes both in one transaction.

use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, FromRow};

use crate::{Node, Result, Store};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PrpRow {
    pub path: String,
    /// This is a hash of the file's bytes.
    pub digest: String,
    /// This is a hash of the plan's id and title.
    pub heading: String,
    pub gone: bool,
    /// This is JSON.
    pub body: String,
}

impl FromRow<'_, AnyRow> for PrpRow {
    fn from_row(row: &AnyRow) -> sqlx::Result<Self> {
        let (path, digest, heading, gone, body): (String, String, String, i64, String) = FromRow::from_row(row)?;
        Ok(Self { path, digest, heading, gone: gone == 1, body })
    }
}

/// What is committed together.
#[derive(Default)]
pub struct PrpChanges {
    pub folders: Vec<String>,
    pub files: Vec<PrpRow>,
    /// The `prps_version` from before these folders and files were read.
    pub seen: i64,
    /// The old and the new path of plans, whose routings follow them.
    pub renames: Vec<(String, String)>,
    /// The id, the first path and the JSON of each that is new or changed.
    pub routings: Vec<[String; 3]>,
    /// The id of one that is over.
    pub ended: Option<String>,
}

impl Store {
    pub async fn prp_folders(&self) -> Result<Vec<String>> {
        Ok(sqlx::query_scalar("SELECT path FROM prp_folders").fetch_all(&self.reader).await?)
    }

    /// Returns the path and the digest of each file that is not gone.
    pub async fn prp_digests(&self) -> Result<Vec<(String, String)>> {
        Ok(sqlx::query_as("SELECT path, digest FROM prp_files WHERE gone = 0").fetch_all(&self.reader).await?)
    }

    pub async fn prp_file(&self, path: &str) -> Result<Option<PrpRow>> {
        Ok(self.prp_rows("path = $1", &[path]).await?.pop())
    }

    /// Returns some files that have this digest, or that are gone and had this heading.
    pub async fn prp_relatives(&self, digest: &str, heading: &str) -> Result<Vec<PrpRow>> {
        self.prp_rows(
            "digest = $1 OR (heading = $2 AND heading <> '' AND gone = 1) ORDER BY gone DESC LIMIT 16",
            &[digest, heading],
        )
        .await
    }

    async fn prp_rows(&self, clauses: &'static str, texts: &[&str]) -> Result<Vec<PrpRow>> {
        let sql = format!("SELECT path, digest, heading, gone, body FROM prp_files WHERE {clauses}");
        let mut query = sqlx::query_as(AssertSqlSafe(sql));
        for text in texts {
            query = query.bind(*text);
        }
        Ok(query.fetch_all(&self.reader).await?)
    }

    /// Rises by one with each change to folders or files.
    pub async fn prps_version(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT prps_seq FROM counter").fetch_one(&self.reader).await?)
    }

    /// Returns false, and changes nothing, when it has folders or files and another node has changed some meanwhile.
    pub async fn save_prps(&self, changes: &PrpChanges, node: &Node) -> Result<bool> {
        let mut change = self.change().await?;
        if !changes.folders.is_empty() || !changes.files.is_empty() {
            let next = sqlx::query("UPDATE counter SET prps_seq = prps_seq + 1 WHERE prps_seq = $1").bind(changes.seen);
            if next.execute(change.db()).await?.rows_affected() == 0 {
                return Ok(false);
            }
        }
        for folder in &changes.folders {
            sqlx::query("INSERT INTO prp_folders VALUES ($1) ON CONFLICT DO NOTHING")
                .bind(folder)
                .execute(change.db())
                .await?;
        }
        for PrpRow { path, digest, heading, gone, body } in &changes.files {
            let upsert = sqlx::query(
                "INSERT INTO prp_files VALUES ($1, $2, $3, $4, $5)
                 ON CONFLICT (path) DO UPDATE SET digest = $2, heading = $3, gone = $4, body = $5",
            );
            upsert.bind(path).bind(digest).bind(heading).bind(i64::from(*gone)).bind(body).execute(change.db()).await?;
        }
        for (old, new) in &changes.renames {
            let rename = sqlx::query("UPDATE prp_routings SET path = $2 WHERE path = $1");
            rename.bind(old).bind(new).execute(change.db()).await?;
        }
        for [id, path, body] in &changes.routings {
            let upsert = sqlx::query(
                "INSERT INTO prp_routings VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO UPDATE SET epoch = $3, body = $5",
            );
            upsert.bind(id).bind(node.id.as_str()).bind(node.epoch).bind(path).bind(body).execute(change.db()).await?;
        }
        if let Some(id) = &changes.ended {
            sqlx::query("DELETE FROM prp_routings WHERE id = $1").bind(id).execute(change.db()).await?;
        }
        change.commit().await?;
        Ok(true)
    }

    /// Returns the JSON of each routing that `node` owns.
    pub async fn prp_routings(&self, node: &Node) -> Result<Vec<String>> {
        Ok(sqlx::query_scalar("SELECT body FROM prp_routings WHERE node = $1")
            .bind(node.id.as_str())
            .fetch_all(&self.reader)
            .await?)
    }

    /// Returns where a routing's plan is now.
    pub async fn prp_routing_path(&self, id: &str) -> Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT path FROM prp_routings WHERE id = $1").bind(id);
        Ok(query.fetch_optional(&self.reader).await?)
    }
}
