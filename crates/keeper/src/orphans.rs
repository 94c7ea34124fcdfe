//! Ends what is left of a process tree after its keeper was killed.
//!
//! A copy of a data folder names the same trees as the original, and holds none of their keepers' locks. So a tree is
//! taken for an orphan only when no keeper on this machine has it, whatever folder that keeper works in.
//!
//! No stored pid is trusted, since it may have been reused. Everything here blocks.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, getpid};

use crate::processes::{self, Stat};
use crate::{RUN_ID_VARIABLE, SUBCOMMAND, guard, run};

/// A tree that forks faster than it can be stopped is killed as it is after this many rounds.
const MAX_STOP_ROUNDS: usize = 100;

/// Returns the folders in which the keepers of runs work, on this whole machine. Each is named after its run.
///
/// A folder that was deleted is left out, since no daemon can reach its keeper any more.
pub fn kept_run_folders() -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for pid in processes::all() {
        if keeper_arguments(pid).is_none_or(|arguments| arguments != [run::MODE]) {
            continue;
        }
        // The keeper may have ended meanwhile, or be another user's.
        let link = format!("/proc/{pid}/cwd");
        if fs::metadata(&link).is_ok_and(|folder| folder.nlink() > 0) {
            folders.extend(fs::read_link(&link));
        }
    }
    folders
}

/// Ends the servers' trees whose ids start with `prefix` and whose keepers are gone. Returns how many processes it
/// killed. A keeper that is still there ends its tree itself, and gives it time to stop.
pub fn end_orphaned_servers(prefix: &str) -> usize {
    let trees: BTreeSet<_> = processes::all().filter_map(tree_of).filter(|id| id.starts_with(prefix)).collect();
    let mut killed = 0;
    for id in trees {
        let is_keeper = |pid| keeper_arguments(pid).is_some_and(|arguments| arguments == [guard::MODE, &id]);
        if !processes::all().any(is_keeper) {
            killed += end_tree(&id, None);
        }
    }
    killed
}

/// Kills the processes of the tree `id`, and returns how many that was. `keeper` is the pid of its keeper, if that is
/// a child which the caller has not reaped yet.
pub(crate) fn end_tree(id: &str, keeper: Option<u32>) -> usize {
    // Stop them all first, so that none forks or is orphaned while the others are being found.
    let mut stopped = HashSet::from([getpid()]);
    for _ in 0..MAX_STOP_ROUNDS {
        let before = stopped.len();
        for pid in members(id, keeper) {
            if stopped.insert(pid) {
                processes::signal(pid, Signal::STOP);
            }
        }
        if stopped.len() == before {
            break;
        }
    }
    stopped.remove(&getpid());
    let mut killed = 0;
    for pid in stopped {
        if processes::signal(pid, Signal::KILL) {
            killed += 1;
        }
    }
    killed
}

struct LiveProcess {
    pid: Pid,
    session: i32,
}

fn live_processes() -> Vec<LiveProcess> {
    let mut live = Vec::new();
    for pid in processes::all() {
        if let Some(stat) = Stat::of(pid)
            && stat.state != b'Z'
        {
            live.push(LiveProcess { pid, session: stat.session });
        }
    }
    live
}

/// Finds the processes whose environment names the tree, those in the tree's sessions, and all that descend from either.
fn members(id: &str, keeper: Option<u32>) -> Vec<Pid> {
    let live = live_processes();
    let mut marked = HashSet::new();
    let mut sessions = HashSet::new();
    if let Some(keeper) = keeper {
        sessions.insert(keeper.cast_signed());
    }
    for process in &live {
        if tree_of(process.pid).as_deref() != Some(id) {
            continue;
        }
        marked.insert(process.pid);
        // The keeper's session has lost its leader. One that has a leader may be a stranger's, such as a terminal in
        // which someone has set the variable by hand. The number 0 stands for any session of another pid namespace.
        let has_leader = live.iter().any(|leader| leader.pid.as_raw_pid() == process.session);
        if process.session != 0 && !has_leader {
            sessions.insert(process.session);
        }
    }
    let mut members = Vec::new();
    for process in live {
        if marked.contains(&process.pid) || sessions.contains(&process.session) {
            members.push(process.pid);
            members.extend(processes::descendants(process.pid));
        }
    }
    members
}

/// Returns the id of the tree that a process names in its environment.
fn tree_of(pid: Pid) -> Option<String> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let mut variables = environment.split(|byte| *byte == 0);
    let id = variables.find_map(|variable| variable.strip_prefix(RUN_ID_VARIABLE.as_bytes())?.strip_prefix(b"="))?;
    Some(String::from_utf8_lossy(id).into_owned())
}

/// Returns the arguments after `towline keeper`, if the process is a keeper.
fn keeper_arguments(pid: Pid) -> Option<Vec<String>> {
    let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
    let arguments = line.strip_prefix(&format!("towline\0{SUBCOMMAND}\0"))?;
    Some(arguments.split_terminator('\0').map(str::to_owned).collect())
}
