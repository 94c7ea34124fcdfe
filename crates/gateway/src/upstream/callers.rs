//! Whose work a server's process may be doing.
//!
//! A server can go on working for a call after it has answered. So once two callers have used a process, the calls in
//! flight say nothing about whom its next message concerns.

use super::Connection;
use crate::{Client, Owner};

/// The callers that have given a process something to work on. All callers without a key count as one.
#[derive(Default)]
pub(super) enum Callers {
    #[default]
    Nobody,
    One(Owner),
    Many,
}

impl Callers {
    /// Whether no other caller than this client's has used the process.
    pub(super) fn are_only(&self, client: &Client) -> bool {
        match self {
            Self::Nobody => true,
            Self::One(owner) => owner == client.owner(),
            Self::Many => false,
        }
    }
}

impl Connection {
    /// Call this before the server is sent anything of this client's own.
    pub(crate) fn add_caller(&self, client: &Client) {
        let callers = &mut self.table.lock().callers;
        match callers {
            Callers::Nobody => *callers = Callers::One(client.owner().clone()),
            Callers::One(owner) if owner == client.owner() => {}
            _ => *callers = Callers::Many,
        }
    }
}
