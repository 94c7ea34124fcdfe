//! Gives a handler the caller that the edge has identified.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use towline_identity::{Access, Caller, Refusal};

use crate::Problem;

/// Who the edge found the request to be from.
pub(crate) struct Authenticated {
    pub(crate) access: Arc<Access>,
}

impl<S: Sync> FromRequestParts<S> for Authenticated {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let access = parts.extensions.remove().ok_or(Refusal::NoKey)?;
        Ok(Self { access })
    }
}

impl Authenticated {
    /// Waits for `work`, but no longer than the caller's token is valid.
    pub(crate) async fn while_valid<T>(
        &self,
        work: impl Future<Output = Result<T, towline_base::Error>>,
    ) -> Result<T, Problem> {
        tokio::select! {
            biased;
            () = self.access.ended() => Err(Refusal::Expired.into()),
            outcome = work => Ok(outcome?),
        }
    }
}

impl std::ops::Deref for Authenticated {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.access.caller
    }
}
