//! Confines a program to some files with Landlock, and to a network of its own with a namespace. That needs no root, and
//! holds for every descendant.
//!
//! Landlock only grants. So where a granted folder holds something protected, each of its other entries is granted in its
//! place, and nothing can be made directly in it.

mod creation;
#[cfg(target_os = "linux")]
mod filters;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(target_os = "linux")]
mod terminals;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use towline_proxy::Network;

pub use self::creation::Wanted;
#[cfg(target_os = "linux")]
pub(crate) use self::linux::Rules;
#[cfg(target_os = "linux")]
pub use self::linux::sandbox_gaps;
#[cfg(not(target_os = "linux"))]
pub(crate) use self::unsupported::Rules;
#[cfg(not(target_os = "linux"))]
pub use self::unsupported::sandbox_gaps;

/// Linux gives up on a path after this many symlinks.
const MAX_LINKS: usize = 40;

/// The files and the hosts that a program may reach. Paths are absolute, unless a field says otherwise.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sandbox {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Whichever folder the program starts in can be written.
    pub opens_cwd: bool,
    /// Nothing in `read` or `write` makes these reachable.
    pub protected: Vec<PathBuf>,
    /// Towline itself opens these, also within a protected folder: what a task's checkout borrows, and that checkout.
    pub own_read: Vec<PathBuf>,
    pub own_write: Vec<PathBuf>,
    /// Some sandbox of the config writes each of these folders, so a symlink in one may be a confined program's work.
    pub untrusted: Vec<PathBuf>,
    /// These can't be changed, even in a writable folder. A relative path starts at the program's folder.
    pub read_only: Vec<PathBuf>,
    pub create: Vec<Wanted>,
    /// With none, the program has the machine's own.
    pub network: Option<Network>,
}

/// What the keeper adds to a sandbox for one start of a program.
pub(crate) struct Additions {
    pub(crate) read: Vec<PathBuf>,
    pub(crate) write: Vec<PathBuf>,
    /// These are [`Sandbox::read_only`], as absolute paths.
    pub(crate) read_only: Vec<PathBuf>,
    /// The user and the group that the program runs as.
    pub(crate) ids: (u32, u32),
}

/// Why a sandbox could not get its namespaces. Each text is a sentence for the person who asked.
pub(crate) enum NotEntered {
    /// This system does not let Towline have any.
    Closed(String),
    Failed(String),
}

/// Returns where `path` leads, and adds each symlink on the way to `links`. Each step is taken once, so the two can't
/// disagree.
fn follow(path: &Path, links: &mut Vec<PathBuf>) -> Option<PathBuf> {
    let mut resolved = PathBuf::new();
    for step in path.components() {
        if step == Component::ParentDir {
            resolved.pop();
            continue;
        }
        let next = resolved.join(step);
        match next.read_link() {
            Ok(target) if links.len() < MAX_LINKS => {
                links.push(next);
                resolved = follow(&resolved.join(target), links)?;
            }
            // It exists, and is no symlink.
            Err(error) if error.kind() == std::io::ErrorKind::InvalidInput => resolved = next,
            _ => return None,
        }
    }
    Some(resolved)
}

/// Resolves all of `path` but its last part, which may be a symlink or be missing.
fn resolve_parent(path: &Path) -> Option<PathBuf> {
    let parent = path.parent()?.canonicalize().ok()?;
    Some(parent.join(path.file_name()?))
}

impl Sandbox {
    /// Returns where each protected path leads, and each symlink on the way there, which must not be replaced either.
    fn barred(&self) -> Vec<PathBuf> {
        let mut barred = Vec::new();
        for path in &self.protected {
            match path.canonicalize() {
                Ok(real) => barred.push(real),
                Err(_) => barred.extend(resolve_parent(path)),
            }
        }
        for ancestor in self.protected.iter().flat_map(|path| path.ancestors()) {
            if ancestor.is_symlink() {
                barred.extend(resolve_parent(ancestor));
            }
        }
        barred
    }

    /// Returns where a path to grant leads, if it exists. It is an error if a confined program may have led it elsewhere.
    pub fn resolve(&self, path: &Path) -> Result<Option<PathBuf>, String> {
        let mut links = Vec::new();
        let Some(real) = follow(path, &mut links) else { return Ok(None) };
        for folder in &self.untrusted {
            let Ok(folder) = folder.canonicalize() else { continue };
            if real.starts_with(&folder) {
                continue;
            }
            if let Some(link) = links.iter().find(|link| link.starts_with(&folder)) {
                return Err(format!(
                    "the link {} leads out of a folder that a sandbox writes, to {}; remove it, or list its target if you made it",
                    link.display(),
                    real.display()
                ));
            }
        }
        Ok(Some(real))
    }

    /// Returns each writable folder that holds something protected, together with the protected path.
    pub fn clashes(&self) -> impl Iterator<Item = (&PathBuf, PathBuf)> {
        let barred = self.barred();
        self.write.iter().filter_map(move |folder| {
            let real = folder.canonicalize().ok()?;
            let inside = barred.iter().find(|path| path.starts_with(&real))?;
            Some((folder, inside.clone()))
        })
    }
}
