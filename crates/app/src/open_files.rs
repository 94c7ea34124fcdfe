//! The system's limit on open files, of which each connection takes one.

use std::os::fd::AsFd;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// How many descriptors are wanted for all but connections: servers, runs, logs and the database.
const RESERVE: usize = 8192;
/// How many a request may need at once, as one that starts a server does.
const FOR_A_REQUEST: usize = 16;

pub const ADVICE: &str = "raise the limit on open files (ulimit -Hn, or LimitNOFILE under systemd)";

/// Raises the limit as far as `connections` need. The usual soft limit of 1,024 would be reached long before.
pub fn raise_limit(connections: usize) {
    let limits = getrlimit(Resource::Nofile);
    let wanted = (connections.saturating_add(RESERVE) as u64).min(limits.maximum.unwrap_or(u64::MAX));
    if limits.current.is_some_and(|current| current < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limits })
    {
        tracing::warn!(%error, "could not raise the limit on open files");
    }
    let room = room_for_connections();
    if room < connections {
        tracing::warn!("the daemon may open {} files, so it serves at most {room} connections; {ADVICE}", limit());
    }
}

/// How many files this process may have open.
pub fn limit() -> usize {
    getrlimit(Resource::Nofile).current.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

/// How many connections leave enough descriptors for serving them.
pub fn room_for_connections() -> usize {
    let limit = limit();
    limit - (limit / 4).min(RESERVE)
}

/// Says so if requests would now fail for lack of descriptors.
pub(crate) fn shortage() -> Option<String> {
    let spare: std::io::Result<Vec<_>> =
        (0..FOR_A_REQUEST).map(|_| std::io::stderr().as_fd().try_clone_to_owned()).collect();
    let error = spare.err()?;
    Some(format!("the daemon has used up the {} files that it may open ({error}); {ADVICE}", limit()))
}
