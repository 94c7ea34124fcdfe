//! A connection with whatever carries it: a process, or HTTP.

use std::sync::Arc;

use tokio::task::JoinHandle;

use super::{Connection, Failure};

pub(crate) struct Link {
    pub(crate) connection: Arc<Connection>,
    /// This is `None` for a remote server.
    pub(crate) pid: Option<u32>,
    pub(super) task: JoinHandle<()>,
}

impl Link {
    /// Ends the conversation if it still lasts, and returns when nothing of it is left: no process of the tree, and no
    /// remote session.
    pub(crate) async fn stop(self, what: &str) {
        self.connection.close(Failure::new(what));
        if let Err(error) = self.task.await {
            tracing::error!(server = &*self.connection.server, %error, "the task that carried a connection failed");
        }
    }
}
