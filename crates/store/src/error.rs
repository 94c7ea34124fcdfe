//! Why the store could not do what it was asked.

use crate::Fault;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the database failed: {}", describe(.0))]
    Sql(sqlx::Error),
    #[error(transparent)]
    Fault(Fault),
    #[error("could not open {place}: {cause}")]
    Unopened { place: String, cause: String },
    #[error(
        "the database has the encoding {0}, which can't store all text; \
         use one that was made with CREATE DATABASE … ENCODING 'UTF8' TEMPLATE template0"
    )]
    Encoding(String),
    #[error(
        "the database has format {found}, and this version of Towline reads up to {known}; \
         upgrade Towline, or use another data folder"
    )]
    Newer { found: i64, known: i64 },
    #[error(
        "the database has format {found}, from before the first release, and this version of Towline reads format \
         {oldest} and later; start Towline 0.1.0 on it once to upgrade it, or use another data folder"
    )]
    Older { found: i64, oldest: i64 },
    #[error("the database holds {0}")]
    Damaged(String),
    #[error("the database's address is not valid: {0}")]
    Address(String),
    #[error("the database does not answer")]
    Silent,
    #[error("this node was retired, or another daemon runs on a copy of its data folder; start it again to join anew")]
    Fenced,
    #[error("that database has been used by Towline already; create an empty one")]
    NotEmpty,
}

/// Takes only the database's message, since PostgreSQL's whole error ends in a line number of its source.
fn describe(error: &sqlx::Error) -> String {
    match error.as_database_error() {
        Some(error) => error.message().to_owned(),
        None => error.to_string(),
    }
}

// The error is not kept as a `source`, since its text repeats that of its own source already.
impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match Fault::of(&error) {
            Some(fault) => Self::Fault(fault),
            None if matches!(error, sqlx::Error::PoolTimedOut) => Self::Silent,
            None => Self::Sql(error),
        }
    }
}

impl From<Error> for towline_base::Error {
    fn from(error: Error) -> Self {
        Self::Store(error.to_string())
    }
}

impl Error {
    /// Whether the database works, and has refused this one statement.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Sql(sqlx::Error::Database(_)))
    }
}
