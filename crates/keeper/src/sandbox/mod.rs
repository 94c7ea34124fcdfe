//! Confines a program to some files, with Landlock. That needs no root, and holds for every descendant.
//!
//! Landlock only grants. So where a granted folder holds something protected, each of its other entries is granted in its
//! place, and nothing can be made directly in it.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod terminals;

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
pub(crate) use self::linux::Rules;
#[cfg(target_os = "linux")]
pub use self::linux::sandbox_gaps;
#[cfg(target_os = "linux")]
pub(crate) use self::terminals::Terminals;

/// Its paths are absolute.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sandbox {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Whichever folder the program starts in can be written.
    pub opens_cwd: bool,
    /// Never reachable, whatever else is.
    pub protected: Vec<PathBuf>,
    /// What any sandbox of the config writes. A link in there may be a confined program's work.
    #[serde(default)]
    pub untrusted: Vec<PathBuf>,
}

/// Where `path` leads, with each link on the way added to `links`. Each step is taken once, so they can't disagree.
fn follow(path: &Path, links: &mut Vec<PathBuf>) -> Option<PathBuf> {
    let mut at = PathBuf::new();
    for step in path.components() {
        let next = at.join(step);
        match (step, next.read_link()) {
            (Component::ParentDir, _) => _ = at.pop(),
            (_, Ok(target)) if links.len() < 40 => {
                links.push(next);
                at = follow(&at.join(target), links)?;
            }
            (_, Err(error)) if error.kind() == std::io::ErrorKind::InvalidInput => at = next,
            _ => return None,
        }
    }
    Some(at)
}

impl Sandbox {
    /// Where each protected path leads, and each link on the way there, which must not be replaced either.
    fn barred(&self) -> Vec<PathBuf> {
        let place = |path: &Path| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        let links =
            self.protected.iter().flat_map(|path| path.ancestors()).filter(|path| path.is_symlink()).filter_map(place);
        self.protected.iter().filter_map(|path| path.canonicalize().ok().or_else(|| place(path))).chain(links).collect()
    }

    /// Where a path to grant leads, if it exists. It is an error if a confined program may have led it elsewhere.
    pub fn resolve(&self, path: &Path) -> Result<Option<PathBuf>, String> {
        let mut links = Vec::new();
        let Some(real) = follow(path, &mut links) else { return Ok(None) };
        let mut left =
            self.untrusted.iter().flat_map(|folder| folder.canonicalize()).filter(|it| !real.starts_with(it));
        match left.find_map(|folder| links.iter().find(|link| link.starts_with(&folder))) {
            Some(link) => Err(format!(
                "the link {} leads out of a folder that a sandbox writes, to {}; remove it, or list its target if you made it",
                link.display(),
                real.display()
            )),
            None => Ok(Some(real)),
        }
    }

    /// Each folder to write that holds something protected, with that.
    pub fn clashes(&self) -> impl Iterator<Item = (&PathBuf, PathBuf)> {
        let barred = self.barred();
        self.write.iter().filter_map(move |folder| {
            let real = folder.canonicalize().ok()?;
            Some((folder, barred.iter().find(|path| path.starts_with(&real))?.clone()))
        })
    }
}

#[cfg(not(target_os = "linux"))]
pub fn sandbox_gaps() -> Result<Vec<&'static str>, String> {
    Err("a sandbox needs Linux".into())
}

#[cfg(not(target_os = "linux"))]
pub(crate) enum Rules {}

#[cfg(not(target_os = "linux"))]
impl Rules {
    pub(crate) fn new(_: &Sandbox, _: &[PathBuf], _: &[PathBuf]) -> Result<(Self, Terminals), String> {
        Err("a sandbox needs Linux".into())
    }

    pub(crate) fn enforce(self) -> std::io::Result<()> {
        match self {}
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) enum Terminals {}

#[cfg(not(target_os = "linux"))]
impl Terminals {
    pub(crate) fn serve(self) -> std::io::Result<()> {
        match self {}
    }
}
