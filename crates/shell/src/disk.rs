//! Looks at the disk, within a budget.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use crate::doubt::{self, Doubt};

/// No kernel follows more symlinks than this in one path.
const MAX_LINKS: usize = 64;
const MAX_NAME: usize = 255;
/// One script may look at this many names in paths and folders.
const MAX_LOOKUPS: usize = 50_000;
/// This stands for a path whose real place can't be found. It lies in no workspace.
const UNRESOLVED: &str = "/(a symlink that can't be followed)";

/// Follows symlinks and `..` as far as the path exists, and dangling links too. This blocks.
///
/// A loop of links, or a chain that is too long, yields a path directly under `/` that says so. Links such as
/// `/proc/self`, which lead elsewhere in each process, are not followed, and the result stays under them.
pub fn real_path(absolute: &Path) -> PathBuf {
    resolve(absolute).path
}

struct Resolution {
    path: PathBuf,
    is_certain: bool,
    links: Vec<PathBuf>,
    lookups: usize,
}

fn resolve(absolute: &Path) -> Resolution {
    let mut found = Resolution { path: PathBuf::from("/"), is_certain: true, links: Vec::new(), lookups: 0 };
    let mut pending = names_in_reverse(absolute);
    // The last so many names of the path don't exist.
    let mut missing = 0_usize;
    while let Some(name) = pending.pop() {
        found.lookups += 1;
        if name == ".." {
            found.path.pop();
            missing = missing.saturating_sub(1);
            continue;
        }
        found.path.push(&name);
        if missing > 0 || name.len() > MAX_NAME || name.as_encoded_bytes().contains(&0) {
            missing += 1;
            continue;
        }
        if ["/proc/self", "/proc/thread-self", "/dev/fd"].iter().any(|own| found.path == Path::new(own)) {
            found.path.extend(pending.iter().rev().filter(|name| *name != ".."));
            return Resolution { is_certain: false, ..found };
        }
        match found.path.read_link().map_err(|error| error.kind()) {
            Ok(target) if found.links.len() < MAX_LINKS => {
                found.links.push(found.path.clone());
                found.path.pop();
                if target.is_absolute() {
                    found.path = PathBuf::from("/");
                }
                pending.extend(names_in_reverse(&target));
            }
            // It exists, and is not a link.
            Err(ErrorKind::InvalidInput) => {}
            Err(ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied) => missing = 1,
            // Through links, a program can reach a path that is too long for Towline to look at.
            Ok(_) | Err(_) => return Resolution { path: UNRESOLVED.into(), is_certain: false, ..found },
        }
    }
    found
}

fn names_in_reverse(path: &Path) -> Vec<OsString> {
    let names = path.components().filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    names.rev().map(|name| name.as_os_str().to_owned()).collect()
}

/// Removes `..` as text, without a look at the disk, as `cd` does.
pub(crate) fn normalize(absolute: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in absolute.components() {
        if part == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(part);
        }
    }
    normal
}

/// The disk as it is before the script runs, and what the script's commands so far would change on it.
#[derive(Default)]
pub(crate) struct Disk {
    lookups: usize,
    written: HashSet<PathBuf>,
    /// These are in `written`, or have something beneath them that is.
    changed: HashSet<PathBuf>,
}

impl Disk {
    /// Counts work, and returns whether it fits in the budget.
    pub(crate) fn spend(&mut self, lookups: usize, doubt: &mut Doubt) -> bool {
        self.lookups += lookups;
        if self.lookups > MAX_LOOKUPS {
            doubt.raise(doubt::TOO_MANY_FILES);
        }
        self.lookups <= MAX_LOOKUPS
    }

    /// A relative path is in an unknown folder, and stays as it is.
    pub(crate) fn real(&mut self, path: &Path, doubt: &mut Doubt) -> PathBuf {
        if !self.spend(1, doubt) || path.is_relative() {
            return path.components().filter(|part| *part != Component::CurDir).collect();
        }
        let found = resolve(path);
        self.spend(found.lookups, doubt);
        if !found.is_certain {
            doubt.raise(doubt::LINK);
        }
        if found.links.iter().any(|link| link.ancestors().any(|path| self.written.contains(path))) {
            doubt.raise(doubt::CHANGED_PATH);
        }
        found.path
    }

    /// Like `real`, but a symlink at the end stands for itself, unless a slash follows it.
    pub(crate) fn entry(&mut self, path: &Path, doubt: &mut Doubt) -> PathBuf {
        match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) if path.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes()) => {
                self.real(parent, doubt).join(name)
            }
            _ => self.real(path, doubt),
        }
    }

    /// Lists what is beneath a folder, as relative paths. Symlinks are not followed.
    pub(crate) fn beneath(&mut self, folder: &Path, max_depth: usize, doubt: &mut Doubt) -> Vec<PathBuf> {
        let mut found = Vec::new();
        if folder.is_relative() || !self.spend(1, doubt) || !folder.is_dir() {
            return found;
        }
        for entry in WalkDir::new(folder).min_depth(1).max_depth(max_depth) {
            if !self.spend(1, doubt) {
                break;
            }
            match entry {
                Ok(entry) => found.extend(entry.path().strip_prefix(folder).map(Path::to_owned)),
                Err(_) => doubt.raise(doubt::FOLDER),
            }
        }
        found.sort();
        found
    }

    pub(crate) fn note_write(&mut self, path: &Path, doubt: &mut Doubt) {
        for folder in path.ancestors() {
            if !self.spend(1, doubt) || !self.changed.insert(folder.to_owned()) {
                break;
            }
        }
        self.written.insert(path.to_owned());
    }

    /// Whether an earlier command writes this path, or one beneath it.
    pub(crate) fn is_changed(&self, path: &Path) -> bool {
        self.changed.contains(path)
    }

    /// The names in a folder that earlier commands write, or write beneath.
    pub(crate) fn changed_names(&mut self, folder: &Path, doubt: &mut Doubt) -> Vec<String> {
        if !self.is_changed(folder) || !self.spend(self.changed.len(), doubt) {
            return Vec::new();
        }
        let children = self.changed.iter().filter(|path| path.parent() == Some(folder));
        children.filter_map(|path| path.file_name()).map(|name| name.to_string_lossy().into_owned()).collect()
    }
}
