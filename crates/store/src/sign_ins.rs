//! Sign-ins to remote servers, and the logins that lead to them. A row changes only if it is as its writer last saw it.

use jiff::Timestamp;

use crate::{Alongside, Result, Store};

pub struct SignInRow {
    pub server: String,
    /// This is 1 for a server's first row, and goes up by one with each change.
    pub version: i64,
    pub body: String,
}

impl Store {
    pub async fn sign_ins(&self) -> Result<Vec<SignInRow>> {
        let rows = sqlx::query_as("SELECT server, version, body FROM sign_ins").fetch_all(&self.reader).await?;
        Ok(rows.into_iter().map(|(server, version, body)| SignInRow { server, version, body }).collect())
    }

    pub async fn sign_in(&self, server: &str) -> Result<Option<SignInRow>> {
        let query = sqlx::query_as("SELECT server, version, body FROM sign_ins WHERE server = $1").bind(server);
        let row = query.fetch_optional(&self.reader).await?;
        Ok(row.map(|(server, version, body)| SignInRow { server, version, body }))
    }

    /// Returns false, and changes nothing, unless the stored row is the version before this one.
    pub async fn save_sign_in(&self, row: &SignInRow, alongside: Alongside<'_>) -> Result<bool> {
        let mut change = self.change().await?;
        let saved = sqlx::query(
            "INSERT INTO sign_ins VALUES ($1, $2, $3)
             ON CONFLICT (server) DO UPDATE SET version = $2, body = $3 WHERE sign_ins.version = $2 - 1",
        );
        let saved = saved.bind(&row.server).bind(row.version).bind(&row.body).execute(change.db()).await?;
        if saved.rows_affected() == 0 {
            return Ok(false);
        }
        change.finish_with(alongside).await?;
        Ok(true)
    }

    /// Adds a login, and removes those that have expired. `expires_at` is in milliseconds since 1970.
    pub async fn create_login(&self, id: &str, expires_at: i64, body: &str) -> Result<()> {
        let mut change = self.change().await?;
        sqlx::query("DELETE FROM logins WHERE expires_at <= $1").bind(change.now).execute(change.db()).await?;
        let insert = sqlx::query("INSERT INTO logins VALUES ($1, $2, $3)");
        insert.bind(id).bind(expires_at).bind(body).execute(change.db()).await?;
        change.commit().await
    }

    /// Returns the body of a login that has not expired.
    pub async fn login(&self, id: &str) -> Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT body FROM logins WHERE id = $1 AND expires_at > $2");
        Ok(query.bind(id).bind(Timestamp::now().as_millisecond()).fetch_optional(&self.reader).await?)
    }

    /// Returns false, and changes nothing, unless the login's body is still `old`.
    pub async fn replace_login(&self, id: &str, old: &str, new: &str, expires_at: i64) -> Result<bool> {
        let update = sqlx::query("UPDATE logins SET body = $1, expires_at = $2 WHERE id = $3 AND body = $4");
        let updated = update.bind(new).bind(expires_at).bind(id).bind(old).execute(&self.writer).await?;
        Ok(updated.rows_affected() > 0)
    }
}
