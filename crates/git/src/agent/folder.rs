//! Reads a folder that the agent can write, even while it does.
//!
//! No symlink is followed, so the agent can't have us read for it what its sandbox hides. Only regular files are
//! read, so a named pipe can't make us wait. What can't be opened counts as missing, since the agent is free to break
//! its `.git`.

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, linkat, openat};

const FLAGS: OFlags = OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

pub(super) struct Folder(OwnedFd);

impl Folder {
    /// Only the last part of the path may be the agent's to replace.
    pub(super) fn open(path: &Path) -> Option<Self> {
        openat(CWD, path, FLAGS | OFlags::DIRECTORY, Mode::empty()).ok().map(Self)
    }

    pub(super) fn folder(&self, name: &str) -> Option<Self> {
        openat(&self.0, name, FLAGS | OFlags::DIRECTORY, Mode::empty()).ok().map(Self)
    }

    pub(super) fn file(&self, name: &str) -> Option<File> {
        let file = File::from(openat(&self.0, name, FLAGS, Mode::empty()).ok()?);
        file.metadata().ok()?.is_file().then_some(file)
    }

    /// Makes a hard link, and says whether that worked. If the name is a symlink, so is the link.
    pub(super) fn link(&self, name: &str, to: &Path) -> bool {
        linkat(&self.0, name, CWD, to, AtFlags::empty()).is_ok()
    }

    pub(super) fn text(&self, name: &str, limit: u64) -> Option<String> {
        let mut bytes = Vec::new();
        self.file(name)?.take(limit).read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The names in the folder that don't start with a dot.
    pub(super) fn names(&self) -> Vec<String> {
        let Ok(entries) = Dir::read_from(&self.0) else {
            return Vec::new();
        };
        let names = entries.map_while(Result::ok).filter_map(|entry| entry.file_name().to_str().ok().map(String::from));
        names.filter(|name| !name.starts_with('.')).collect()
    }
}
