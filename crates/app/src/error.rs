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
    #[error(transparent)]
    Store(#[from] towline_store::Error),
    #[error(transparent)]
    Data(#[from] DataError),
}

impl From<KeyError> for Error {
    fn from(error: KeyError) -> Self {
        match error {
            KeyError::BadName | KeyError::NoScopes => Self::Invalid(error.to_string()),
            KeyError::Taken(_) | KeyError::LastAdmin(_) => Self::Conflict(error.to_string()),
            KeyError::Unknown(_) => Self::NotFound(error.to_string()),
            KeyError::Store(error) => Self::Store(error),
        }
    }
}
