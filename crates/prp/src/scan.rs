//! Finds and reads the plans under a folder.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use crate::{Catalogue, Plan, PlanFile, Stamp, Status, parse};

/// Fewer items than this are not worth starting threads for.
const MIN_PARALLEL_ITEMS: usize = 32;
const MAX_THREADS: usize = 8;

fn is_skipped(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || name == "node_modules"
}

/// Tells whether a file is a plan, by its path from the folder that is scanned.
pub fn is_plan(relative: &Path) -> bool {
    let Some(extension) = relative.extension() else { return false };
    let is_markdown = extension.eq_ignore_ascii_case("md") || extension.eq_ignore_ascii_case("markdown");
    is_markdown && !relative.iter().any(is_skipped)
}

#[derive(Default)]
pub struct Found {
    pub plans: Vec<(PathBuf, Stamp)>,
    /// These folders could not be read, each for the reason given.
    pub problems: Vec<(PathBuf, io::Error)>,
}

/// Finds the plans in `folder` and below it, but not in hidden folders or behind symlinks.
pub fn find(folder: &Path) -> Found {
    let mut found = Found::default();
    // With a slash at its end, a path that is no folder gives an error, where the walk would just be empty.
    let walk = WalkDir::new(folder.join("")).min_depth(1).into_iter();
    for entry in walk.filter_entry(|entry| !is_skipped(entry.file_name())) {
        match entry {
            Ok(entry) => found.add_if_plan(entry),
            Err(error) => found.add_problem(folder, error),
        }
    }
    found
}

impl Found {
    fn add_if_plan(&mut self, entry: DirEntry) {
        if entry.file_type().is_dir() || !is_plan(entry.file_name().as_ref()) {
            return;
        }
        let stamp = match entry.metadata() {
            Ok(metadata) => Stamp::from(&metadata),
            Err(error) if error.io_error().is_some_and(|error| error.kind() == ErrorKind::NotFound) => return,
            // Reading it will say what is wrong.
            Err(_) => Stamp::default(),
        };
        self.plans.push((entry.into_path(), stamp));
    }

    fn add_problem(&mut self, root: &Path, error: walkdir::Error) {
        let folder = match error.path() {
            Some(path) if path != root => path.to_owned(),
            _ => root.to_owned(),
        };
        // The only other kind of error is a loop of symlinks, and the walk follows none.
        if let Some(cause) = error.into_io_error() {
            self.problems.push((folder, cause));
        }
    }
}

/// A file at one moment.
pub struct Reading {
    pub plan: Plan,
    pub stamp: Stamp,
    pub modified: SystemTime,
    bytes: Vec<u8>,
}

impl Reading {
    /// Returns a hash of the file's bytes, or of the reason why it can't be read.
    pub fn digest(&self) -> String {
        let hashed = match self.plan.warnings.first() {
            Some(cause) if self.plan.status == Status::Unreadable => cause.as_bytes(),
            _ => &self.bytes,
        };
        hex::encode(&Sha256::digest(hashed)[..16])
    }
}

/// Reads the plan at `path`, which lies under `root`. Returns `None` when there is no such file.
pub fn read(root: &Path, path: &Path, catalogue: &Catalogue) -> Option<Reading> {
    match PlanFile::open(root, path).and_then(|place| place.read()) {
        Ok(contents) => Some(Reading {
            plan: parse(path, &contents.bytes, catalogue),
            stamp: Stamp::from(&contents.metadata),
            modified: contents.metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH),
            bytes: contents.bytes,
        }),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) || path.is_dir() => None,
        Err(error) => Some(Reading {
            plan: Plan::unreadable(path, &error),
            stamp: path.symlink_metadata().as_ref().map(Stamp::from).unwrap_or_default(),
            modified: SystemTime::UNIX_EPOCH,
            bytes: Vec::new(),
        }),
    }
}

/// Maps `items` in their order, on several threads if there are many.
pub fn in_parallel<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    if items.len() < MIN_PARALLEL_ITEMS {
        return items.iter().map(work).collect();
    }
    let threads = std::thread::available_parallelism().map_or(1, |count| count.get().min(MAX_THREADS));
    std::thread::scope(|scope| {
        let mut workers = Vec::new();
        for chunk in items.chunks(items.len().div_ceil(threads)) {
            workers.push(scope.spawn(|| chunk.iter().map(&work).collect::<Vec<T>>()));
        }
        let mut results = Vec::new();
        for worker in workers {
            match worker.join() {
                Ok(part) => results.extend(part),
                Err(panic) => std::panic::resume_unwind(panic),
            }
        }
        results
    })
}
