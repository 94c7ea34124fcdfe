//! The keeper of a run, and the daemon's handle on it. They share nothing but the run's folder:
//!
//! | File | What |
//! |---|---|
//! | the folder itself | locked for as long as the keeper lives |
//! | `log` | every byte of output and input, and how the run ended; the keeper writes it, or the heir of a retired node restores it |
//! | `index` | positions in the log, to find an offset of a stream quickly |
//! | `reserve` | disk space for the last record, until that is written |
//! | `copied` | how much of the log a shared database has |
//! | `socket` | control and input, and word of how far the log has grown |
//!
//! The keeper outlives the daemon, and the next daemon may be a newer version, so the log and the socket protocol are
//! versioned formats. The daemon takes the lock before it starts the keeper and hands it over open, so there is no
//! moment at which a starting run looks lost.

mod folder;
mod frame;
mod input;
mod keep;
mod log;
mod mask;
mod meter;
mod outcome;
mod output;
mod peers;
mod protocol;

pub use folder::{Launch, RunFolder, Watch};
pub(crate) use keep::keep;
pub use log::{Log, LogEntry, Position, Stream};
pub use outcome::{Digest, Ending, Outcome, Usage};
pub use protocol::{Command, MAX_INPUT, Order, Response, Status, decode};

pub(crate) const MODE: &str = "run";

const SOCKET_FILE: &str = "socket";
