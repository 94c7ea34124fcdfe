//! Waits for a rare event beside a busy connection.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

/// Polls `future` only when it has been woken itself, and not whenever its task has.
///
/// A `select!` polls all of its branches for every message, and polling a cancellation token takes a lock. With 32
/// clients the daemon's one thread is the limit on throughput, so this saves that lock on every call.
pub(crate) async fn poll_when_woken<F: Future>(future: F) -> F::Output {
    let mut set = FuturesUnordered::from_iter([future]);
    set.next().await.expect("the set holds one future")
}
