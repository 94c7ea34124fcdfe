//! PRPs: markdown plans whose `[xx]` signals call for an agent or a person.
//!
//! Reading never fails: a [`Plan`] has what could be read, and warnings for the rest. An edit only inserts lines, in the
//! file's own encoding, and is checked by reading its result. All file access blocks.

mod catalogue;
pub mod edit;
mod encoding;
mod file;
mod parse;
mod plan;
mod scan;
mod service;
mod settings;

pub use catalogue::{Catalogue, Code, SignalKind};
pub use file::{PlanFile, Stamp};
pub use parse::parse;
pub use plan::{Checklist, FileLine, Plan, ProgressEntry, Section, Signal, Status};
pub use scan::{Found, Reading, find, in_parallel, is_plan, read};
pub use service::{Counts, Host, NewPrp, Note, Plans, Questions, Routed, Written};
pub use settings::{HUMAN, Route, Settings};

/// Bytes of one file.
pub const MAX_FILE: u64 = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    /// The file is in no state for this.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Io(#[from] std::io::Error),
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::Io(errno.into())
    }
}

#[cfg(test)]
mod tests;
