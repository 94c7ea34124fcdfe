//! All the git work of a task, through the `git` program.
//!
//! A task has a folder of its own:
//!
//! | Path | What it is | Who writes it |
//! |---|---|---|
//! | `work/NAME` | the checkout, with a `.git` folder of its own | the agent |
//! | `review.git` | the snapshots of the checkout, and the index that makes them quick | Towline |
//! | `submodules.git` | the commits of the submodules that have their files in the checkout | Towline |
//! | `state/` | small files that say how far each step has got | Towline |
//! | `set-aside/` | each `.git` folder that the checkout had before, and what was in outdated submodules | Towline |
//! | `scratch/` | temporary files | Towline |
//!
//! The checkout and `review.git` borrow the objects of the user's repository. There, the ref `refs/towline/ID` keeps
//! those objects alive.
//!
//! The agent can put anything in its checkout, so git never opens that `.git` folder for us. Commands that read or
//! write the checkout's files use `review.git`, whose config names no program. The agent's refs and objects are read
//! as plain files.

mod agent;
mod checkout;
mod close;
mod commit;
mod confinement;
mod create;
mod diff;
mod disk;
mod entries;
mod error;
mod files;
mod filters;
mod git_dir;
mod inspect;
mod land;
mod lock;
mod merge;
mod names;
mod object_id;
mod overwrite;
mod program;
mod push;
mod repo;
mod snapshot;
mod state;
mod submodules;
mod update;
mod user;

pub use checkout::Checkout;
pub use commit::Message;
pub use confinement::ConfineThread;
pub use diff::{Change, ChangeKind, Diff};
pub use error::Error;
pub use inspect::{Source, inspect};
pub use land::Landing;
pub use merge::Update;
pub use object_id::ObjectId;
pub use push::Pushed;
pub use snapshot::Snapshot;
