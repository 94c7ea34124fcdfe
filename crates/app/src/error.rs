//! Why a call failed, in kinds that a door can map to its own codes.

use towline_gate::{Denial, KeyError};

use crate::DataError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    /// It will pass, and the same request may be sent again.
    #[error("{0}")]
    Busy(String),
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Store(#[from] towline_store::Error),
    #[error(transparent)]
    Data(#[from] DataError),
}

impl From<KeyError> for Error {
    fn from(error: KeyError) -> Self {
        match error {
            KeyError::BadName | KeyError::NoScopes | KeyError::NarrowAdmin => Self::Invalid(error.to_string()),
            KeyError::Taken(_) | KeyError::LastAdmin(_) => Self::Conflict(error.to_string()),
            KeyError::Unknown(_) | KeyError::Spent => Self::NotFound(error.to_string()),
            KeyError::Store(error) => Self::Store(error),
        }
    }
}

impl From<towline_runs::Error> for Error {
    fn from(error: towline_runs::Error) -> Self {
        use towline_runs::Error::{Busy, Conflict, Invalid, NotFound, Store, Unavailable};
        match error {
            Invalid(text) => Self::Invalid(text),
            NotFound(text) => Self::NotFound(text),
            Conflict(text) => Self::Conflict(text),
            Busy(text) => Self::Busy(text),
            Unavailable(text) => Self::Unavailable(text),
            Store(error) => Self::Store(error),
        }
    }
}

impl From<towline_gate::Error> for Error {
    fn from(error: towline_gate::Error) -> Self {
        use towline_gate::Error::{Conflict, Denied, Invalid, NotFound, Store};
        match error {
            Denied(denial) => Self::Denied(denial),
            Invalid(text) => Self::Invalid(text),
            NotFound(text) => Self::NotFound(text),
            Conflict(text) => Self::Conflict(text),
            Store(error) => Self::Store(error),
        }
    }
}
