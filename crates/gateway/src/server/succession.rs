//! A server that the config has changed or removed. Its calls in flight finish, and its clients' subscriptions pass to
//! the server that takes its name.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Server;
use super::pool::Pool;

const POLL: Duration = Duration::from_millis(20);

impl Server {
    /// Takes over `old`'s clients. False when it can't, because it shares its processes in another way.
    pub(crate) fn succeed(&self, old: &Self) -> bool {
        if self.is_shared() != old.is_shared() {
            return false;
        }
        for (client, pool) in old.pools.lock().iter() {
            let heir = Pool::new(&self.launcher, pool.owner.clone(), pool.subscribers.clone());
            heir.inherit_lists(pool);
            self.pools.lock().insert(client.clone(), heir.clone());
            heir.subscribers.announce_all();
            if !heir.subscribers.resources().is_empty() {
                // A failure shows in the server's status.
                tokio::spawn(async move { heir.any().await.is_ok() });
            }
        }
        true
    }

    /// Stops its processes and any restarts, once its calls are over or have had `patience`.
    pub(crate) async fn retire(self: Arc<Self>, succeeded: bool, patience: Duration) {
        self.cancel_parked(|_| true);
        if !succeeded {
            self.pools.lock().values().for_each(|pool| pool.subscribers.ended.cancel());
        }
        let finishing = async {
            while self.is_busy() {
                sleep(POLL).await;
            }
        };
        if timeout(patience, finishing).await.is_err() {
            tracing::warn!(server = self.name(), "calls were still in flight after limits.drain");
        }
        self.launcher.retired.cancel();
    }

    fn is_busy(&self) -> bool {
        let status = self.status();
        status.calls + status.queued > 0
    }
}
