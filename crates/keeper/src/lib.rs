//! A keeper owns one process tree. It is the `towline` binary run again as a small process in a
//! session of its own, and it is a child subreaper: a descendant that forks twice or calls `setsid` is handed to the
//! keeper, not to init, so the keeper can always find it. Process groups are not enough for that.
//!
//! A [`Guard`] keeps an MCP server. It stays out of the data path: the server gets the daemon's pipes, and the keeper
//! holds only a socket to the daemon. When that socket closes, for whatever reason, the keeper ends the tree.
//!
//! The keeper of a [`run`] outlives the daemon, and writes all that its tree prints into a log.
//!
//! If the keeper itself is killed, the kernel kills its direct child, and the daemon, or the next one, ends the rest.

mod descriptors;
mod environment;
mod guard;
mod orphans;
mod processes;
mod program;
pub mod run;
mod sandbox;
mod spawn;
mod streams;
mod sys;
mod tree;
mod trial;

pub use environment::{Inherit, reserve_variables};
pub use guard::{Guard, Pipes};
pub use orphans::{end_orphaned_servers, kept_run_folders};
pub use processes::measure;
pub use program::{Exit, FILES_FOLDER, Program, RUN_ID_VARIABLE, TEMPORARY_FOLDER};
pub use sandbox::{Sandbox, Wanted, sandbox_gaps};
pub use sys::{home_of, installed_binary, own_binary};

/// The first argument that makes the binary a keeper.
pub const SUBCOMMAND: &str = "keeper";

/// Runs this process as a keeper. `mode` is the argument after [`SUBCOMMAND`].
pub fn main(mode: &str) -> std::io::Result<()> {
    match mode {
        guard::MODE => guard::keep(),
        run::MODE => run::keep(),
        _ => Err(std::io::Error::other("only the daemon starts a keeper")),
    }
}
