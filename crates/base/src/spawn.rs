//! Moving work off the task that asks for it.

use tracing::Instrument;

use crate::Error;

/// Takes a change to its end even if its caller leaves, which would otherwise drop it between two steps.
pub async fn finish<T: Send + 'static>(
    change: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    let outcome = tokio::spawn(change.in_current_span()).await;
    outcome.map_err(|_| Error::Unavailable("Towline failed on this request; see its log".into()))?
}

/// Runs work that blocks on a thread of its own.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Unavailable(error.to_string()))
}
