//! Confines a program to some files, with Landlock. That needs no root, and holds for every descendant.
//!
//! Landlock only grants. So where a granted folder holds something protected, each of its other entries is granted in its
//! place, and nothing can be made directly in it.

#[cfg(target_os = "linux")]
mod linux;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
pub(crate) use self::linux::Rules;
#[cfg(target_os = "linux")]
pub use self::linux::sandbox_gaps;

/// Its paths are absolute.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sandbox {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Whichever folder the program starts in can be written.
    pub opens_cwd: bool,
    /// Never reachable, whatever else is.
    pub protected: Vec<PathBuf>,
}

impl Sandbox {
    /// Where each protected path leads, and each link on the way there, which must not be replaced either.
    fn barred(&self) -> Vec<PathBuf> {
        let place = |path: &Path| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        let links =
            self.protected.iter().flat_map(|path| path.ancestors()).filter(|path| path.is_symlink()).filter_map(place);
        self.protected.iter().filter_map(|path| path.canonicalize().ok().or_else(|| place(path))).chain(links).collect()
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
    pub(crate) fn new(_: &Sandbox, _: &[PathBuf], _: &[PathBuf]) -> Result<Self, String> {
        Err("a sandbox needs Linux".into())
    }

    pub(crate) fn enforce(self) -> std::io::Result<()> {
        match self {}
    }
}
