//! Finds, signals and measures processes. This reads `/proc`, so it finds nothing on a system without one.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use rustix::process::{self, Pid, Signal};

use crate::sys;

/// Signals a process, or returns false when it is gone or not ours to signal.
pub(crate) fn signal(pid: Pid, signal: Signal) -> bool {
    process::kill_process(pid, signal).is_ok()
}

/// Lists a folder of `/proc`. A process that ends meanwhile takes its files along, so errors are left out.
pub(crate) fn list(folder: impl AsRef<Path>) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).into_iter().flatten().filter_map(Result::ok)
}

/// Returns every process on this machine.
pub(crate) fn all() -> impl Iterator<Item = Pid> {
    list("/proc").filter_map(|entry| parse_pid(entry.file_name().to_str()?))
}

fn parse_pid(text: &str) -> Option<Pid> {
    let number: i32 = text.parse().ok()?;
    if number > 0 { Pid::from_raw(number) } else { None }
}

/// Returns every process below `root`, parents first.
pub(crate) fn descendants(root: Pid) -> Vec<Pid> {
    if fs::exists("/proc/thread-self/children").unwrap_or(false) {
        return walk(root, listed_children);
    }
    // Some kernels are built without the `children` files.
    let mut children: HashMap<i32, Vec<Pid>> = HashMap::new();
    for pid in all() {
        if let Some(stat) = Stat::of(pid) {
            children.entry(stat.parent).or_default().push(pid);
        }
    }
    walk(root, |parent| children.remove(&parent.as_raw_pid()).unwrap_or_default())
}

fn walk(root: Pid, mut children_of: impl FnMut(Pid) -> Vec<Pid>) -> Vec<Pid> {
    let mut found = children_of(root);
    let mut next = 0;
    while let Some(&pid) = found.get(next) {
        found.extend(children_of(pid));
        next += 1;
    }
    found
}

/// A process that has ended lists no children. The keeper adopts them.
fn listed_children(parent: Pid) -> Vec<Pid> {
    let mut children = Vec::new();
    for thread in list(format!("/proc/{parent}/task")) {
        let listed = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        children.extend(listed.split_whitespace().filter_map(parse_pid));
    }
    children
}

/// The fields of `/proc/PID/stat` that matter here.
pub(crate) struct Stat {
    /// This is the letter that `ps` shows, such as `T` for stopped and `Z` for a zombie.
    pub(crate) state: u8,
    parent: i32,
    pub(crate) session: i32,
    /// The process itself has used this many clock ticks of CPU time.
    own_ticks: u64,
    /// The children that it has reaped used this many.
    reaped_ticks: u64,
    resident_pages: u64,
}

impl Stat {
    pub(crate) fn of(pid: Pid) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        // The program's name is in brackets, and may hold anything, brackets too.
        let (_, after_name) = text.rsplit_once(')')?;
        let fields: Vec<&str> = after_name.split_whitespace().collect();
        Some(Self {
            state: fields.first()?.bytes().next()?,
            parent: fields.get(1)?.parse().ok()?,
            session: fields.get(3)?.parse().ok()?,
            own_ticks: sum(fields.get(11..13)?),
            reaped_ticks: sum(fields.get(13..15)?),
            resident_pages: fields.get(21)?.parse().ok()?,
        })
    }
}

fn sum(numbers: &[&str]) -> u64 {
    numbers.iter().filter_map(|number| number.parse::<u64>().ok()).sum()
}

fn ticks_to_time(ticks: u64) -> Duration {
    Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
}

fn pages_to_bytes(pages: u64) -> u64 {
    pages * rustix::param::page_size() as u64
}

/// Returns the CPU time and the resident memory of a process, or of the whole `tree` below it. This blocks.
pub fn measure(pid: u32, tree: bool) -> (Duration, u64) {
    let Some(root) = Pid::from_raw(pid.cast_signed()) else { return (Duration::ZERO, 0) };
    let mut pids = vec![root];
    if tree {
        pids.extend(descendants(root));
    }
    let mut ticks = 0;
    let mut pages = 0;
    for stat in pids.into_iter().filter_map(Stat::of) {
        ticks += stat.own_ticks;
        if tree {
            ticks += stat.reaped_ticks;
        }
        pages += stat.resident_pages;
    }
    (ticks_to_time(ticks), pages_to_bytes(pages))
}

/// What a keeper's tree has used so far. Memory is in bytes.
pub(crate) struct TreeUsage {
    pub(crate) cpu: Duration,
    /// This is the private memory of the live processes together.
    pub(crate) live_memory: u64,
    /// This is the highest peak of any one process that has ended.
    pub(crate) reaped_peak_memory: u64,
}

/// Measures the tree below this process.
pub(crate) fn own_tree_usage() -> TreeUsage {
    let reaped = sys::reaped_usage();
    let mut ticks = 0;
    let mut pages = 0;
    for pid in descendants(process::getpid()) {
        if let Some(stat) = Stat::of(pid) {
            ticks += stat.own_ticks + stat.reaped_ticks;
        }
        pages += private_pages(pid).unwrap_or(0);
    }
    TreeUsage {
        cpu: reaped.cpu + ticks_to_time(ticks),
        live_memory: pages_to_bytes(pages),
        reaped_peak_memory: reaped.peak_memory,
    }
}

fn private_pages(pid: Pid) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    let mut sizes = text.split_whitespace().skip(1);
    let resident: u64 = sizes.next()?.parse().ok()?;
    let shared: u64 = sizes.next()?.parse().ok()?;
    Some(resident.saturating_sub(shared))
}
