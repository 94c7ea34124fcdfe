//! Why a call failed, in kinds that a door can map to its own codes.

/// Why an action does not go ahead.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Denial {
    #[error("{caller} lacks the scope \"{scope}\"; {advice}")]
    Scope { caller: String, scope: String, advice: String },
    /// A rule, a person, a limit or a failure has refused it. The text says which.
    #[error("{0}")]
    Refused(String),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// The thing is in no state for this.
    #[error("{0}")]
    Conflict(String),
    /// It will pass, and the same request may be sent again.
    #[error("{0}")]
    Busy(String),
    #[error("{0}")]
    Unavailable(String),
    /// The database has failed.
    #[error("{0}")]
    Store(String),
}

impl Error {
    /// Whether the same may work when it is tried again later.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Busy(_) | Self::Store(_))
    }
}

/// Picks the only one of `found`, whose ids all start with `prefix`. `listing` is the command that shows what there is of this `kind`.
pub fn only_one<T>(found: impl IntoIterator<Item = T>, kind: &str, prefix: &str, listing: &str) -> Result<T, Error> {
    let mut found = found.into_iter();
    match (found.next(), found.next()) {
        (Some(one), None) => Ok(one),
        (None, _) => {
            Err(Error::NotFound(format!("there is no {kind} \"{prefix:.40}\"; \"towline {listing}\" lists them")))
        }
        _ => Err(Error::Invalid(format!("several {kind}s start with \"{prefix}\"; give more of the id"))),
    }
}
