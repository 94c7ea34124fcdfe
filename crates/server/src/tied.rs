//! A session that ends with its socket or its page's request, which cancels its calls.

use std::sync::Arc;

use towline_app::App;
use towline_gateway::Session;

pub(crate) struct Tied(pub(crate) Arc<App>, pub(crate) Arc<Session>);

impl Drop for Tied {
    fn drop(&mut self) {
        self.0.end_session(&self.1);
    }
}
