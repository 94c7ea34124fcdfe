//! Finds and reads the plans under a folder.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::{Catalogue, Place, Plan, Stamp, Status, parse};

fn is_skipped(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || name == "node_modules"
}

/// Whether a file is a plan, by its path from the folder that is scanned.
pub fn is_plan(relative: &Path) -> bool {
    let is_markdown = |it: &OsStr| it.eq_ignore_ascii_case("md") || it.eq_ignore_ascii_case("markdown");
    relative.extension().is_some_and(is_markdown) && !relative.iter().any(is_skipped)
}

#[derive(Default)]
pub struct Found {
    pub plans: Vec<(PathBuf, Stamp)>,
    /// The folders that could not be read, and why.
    pub problems: Vec<(PathBuf, std::io::Error)>,
}

/// The plans in `folder` and below it, but not in hidden folders or behind links.
pub fn find(folder: &Path) -> Found {
    let (mut found, mut open) = (Found::default(), vec![folder.to_owned()]);
    while let Some(folder) = open.pop() {
        let mut list = || {
            for entry in std::fs::read_dir(&folder)? {
                let entry = entry?;
                let name = entry.file_name();
                match entry.metadata() {
                    Ok(metadata) if metadata.is_dir() => open.extend((!is_skipped(&name)).then(|| entry.path())),
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    // Reading it will say what is wrong.
                    metadata if is_plan(name.as_ref()) => {
                        found.plans.push((entry.path(), metadata.as_ref().map(Stamp::from).unwrap_or_default()))
                    }
                    _ => {}
                }
            }
            Ok(())
        };
        if let Err(error) = list() {
            found.problems.push((folder, error));
        }
    }
    found
}

/// A file at one moment.
pub struct Reading {
    pub plan: Plan,
    pub stamp: Stamp,
    pub modified: SystemTime,
    bytes: Vec<u8>,
}

impl Reading {
    /// Of its bytes.
    pub fn digest(&self) -> String {
        let cause = self.plan.warnings.first().filter(|_| self.plan.status == Status::Unreadable);
        hex::encode(&Sha256::digest(cause.map_or(&*self.bytes, String::as_bytes))[..16])
    }
}

/// Reads the plan at `path`, which lies under `root`. `None` when there is no such file.
pub fn read(root: &Path, path: &Path, catalogue: &Catalogue) -> Option<Reading> {
    match Place::open(root, path).and_then(|place| place.read()) {
        Ok((bytes, metadata, _)) => {
            let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
            Some(Reading { plan: parse(path, &bytes, catalogue), stamp: (&metadata).into(), modified, bytes })
        }
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) || path.is_dir() => None,
        Err(error) => {
            let plan = Plan {
                status: Status::Unreadable,
                warnings: vec![format!("it can't be read: {error}")],
                ..Plan::named(path)
            };
            let stamp = path.symlink_metadata().as_ref().map(Stamp::from).unwrap_or_default();
            Some(Reading { plan, stamp, modified: SystemTime::UNIX_EPOCH, bytes: Vec::new() })
        }
    }
}

/// Maps `items` in their order, on several threads if there are many.
pub fn in_parallel<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    if items.len() < 32 {
        return items.iter().map(work).collect();
    }
    let threads = std::thread::available_parallelism().map_or(1, |count| count.get().min(8));
    std::thread::scope(|scope| {
        let parts = items.chunks(items.len().div_ceil(threads));
        let parts: Vec<_> = parts.map(|part| scope.spawn(|| part.iter().map(&work).collect::<Vec<_>>())).collect();
        parts
            .into_iter()
            .flat_map(|part| part.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
