//! File proposals: an agent that a file blocks asks for a new version of it, and the operator decides.
//!
//! From a sandbox, proposals travel through a shared folder. The sidecar writes them with an [`Outbox`], and the host
//! reads and answers them with a [`Queue`]. All I/O blocks.

mod decision;
mod folder;
mod outbox;
mod queue;
mod record;
mod tool;

pub use decision::{Decision, Status, pending_result};
pub use outbox::Outbox;
pub use queue::{Queue, Scan};
pub use record::Proposal;
pub use tool::{MAX_FILE, Request, Tool};

#[cfg(test)]
mod tests;
