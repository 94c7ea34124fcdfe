//! What every other crate shares. Nothing here knows about rules, runs, servers or the database.

mod address;
mod error;
pub mod http;
mod ids;
mod misleading;
mod paging;
mod redact;
pub mod retry;
mod shutdown;
mod spawn;
pub mod text;
mod warnings;

pub use address::Zone;
pub use error::{Denial, Error, only_one};
pub use ids::{ApprovalId, CallerId, GrantId, MessageId, NodeId, NotificationId, RunId, TaskId, new_id, random_bytes};
pub use misleading::{misleads, misleads_in_prose};
pub use paging::{Page, Paged, Paging};
pub use redact::{AGENT_TOKEN_PREFIX, may_end_in_token, redact};
pub use shutdown::Shutdown;
pub use spawn::{blocking, finish};
pub use warnings::Warnings;
