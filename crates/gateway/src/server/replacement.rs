//! A server that the config has changed or removed. Its calls in flight finish, and its clients' subscriptions pass to
//! the server that takes its name.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Server;
use super::pool::Pool;

const POLL: Duration = Duration::from_millis(20);

impl Server {
    /// Takes over `old`'s clients. Returns false when it can't, because it shares its processes in another way.
    pub(crate) fn take_over(&self, old: &Self) -> bool {
        if self.is_shared() != old.is_shared() {
            return false;
        }
        for (client, old_pool) in old.pools.lock().iter() {
            let pool = Pool::new(&self.launcher, old_pool.owner.clone(), old_pool.subscribers.clone());
            pool.inherit_lists(old_pool);
            self.pools.lock().insert(client.clone(), pool.clone());
            pool.subscribers.announce_all();
            if !pool.subscribers.resources().is_empty() {
                // Subscriptions need a running process. A failure to start one shows in the server's status.
                tokio::spawn(async move {
                    let _ = pool.any().await;
                });
            }
        }
        true
    }

    /// Stops its processes and any restarts, once its calls are over or have had `time_limit`.
    pub(crate) async fn retire(self: Arc<Self>, taken_over: bool, time_limit: Duration) {
        self.cancel_parked(|_| true);
        if !taken_over {
            for pool in self.pools.lock().values() {
                pool.subscribers.ended.cancel();
            }
        }
        let finishing = async {
            while self.is_busy() {
                sleep(POLL).await;
            }
        };
        if timeout(time_limit, finishing).await.is_err() {
            tracing::warn!(server = self.name(), "calls were still in flight after limits.drain");
        }
        self.launcher.retired.cancel();
    }

    fn is_busy(&self) -> bool {
        let status = self.status();
        status.calls + status.queued > 0
    }
}
