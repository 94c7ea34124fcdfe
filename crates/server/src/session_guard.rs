//! A session that ends with its socket or its page's request, which cancels its calls.

use std::sync::Arc;

use towline_app::App;
use towline_gateway::Session;

/// Ends its session when it is dropped.
pub(crate) struct SessionGuard {
    app: Arc<App>,
    session: Arc<Session>,
}

impl SessionGuard {
    pub(crate) fn new(app: Arc<App>, session: Arc<Session>) -> Self {
        Self { app, session }
    }

    pub(crate) fn session(&self) -> &Arc<Session> {
        &self.session
    }
}

impl Drop for SessionGuard {
    fn drop(&mut self) {
        self.app.mcp.end_session(&self.session);
    }
}
