//! What is at a name in a work tree, seen as git sees it: a symlink is never a way into a folder.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};
use crate::files;
use crate::names::{self, Name};

#[derive(PartialEq)]
pub(crate) enum Found {
    Nothing,
    /// A regular file or a symlink.
    File,
    Folder,
    /// A socket, a named pipe or a device.
    Special,
    /// Nothing, and this name on the way to it is taken by something other than a folder.
    BlockedBy(Name),
}

pub(crate) struct Disk {
    top: PathBuf,
    known_folders: HashSet<Name>,
}

/// The error for something special that has the name of a file that git reads by itself.
pub(crate) fn would_block(name: &[u8]) -> Error {
    let name = names::list([name]);
    Error::Conflict(format!("git can't read {name}, which is a named pipe, a socket or a device: delete it"))
}

impl Disk {
    pub(crate) fn new(top: &Path) -> Self {
        Self { top: top.to_owned(), known_folders: HashSet::new() }
    }

    pub(crate) fn path(&self, name: &[u8]) -> PathBuf {
        self.top.join(names::as_path(name))
    }

    pub(crate) fn look(&mut self, name: &[u8]) -> Result<Found> {
        for parent in names::parents(name) {
            if self.known_folders.contains(parent) {
                continue;
            }
            match files::metadata(&self.path(parent))? {
                None => return Ok(Found::Nothing),
                Some(found) if found.is_dir() => self.known_folders.insert(parent.to_vec()),
                Some(_) => return Ok(Found::BlockedBy(parent.to_vec())),
            };
        }
        Ok(match files::metadata(&self.path(name))? {
            None => Found::Nothing,
            Some(found) if found.is_dir() => Found::Folder,
            Some(found) if found.is_file() || found.is_symlink() => Found::File,
            Some(_) => Found::Special,
        })
    }

    pub(crate) fn is_empty(&self, folder: &[u8]) -> Result<bool> {
        let path = self.path(folder);
        Ok(fs::read_dir(&path).context("read", &path)?.next().is_none())
    }

    /// Everything in a folder, at any depth, that is not a folder itself.
    pub(crate) fn files_in(&self, folder: &[u8]) -> Result<Vec<Name>> {
        let mut found = Vec::new();
        let mut folders = vec![folder.to_vec()];
        while let Some(folder) = folders.pop() {
            let path = self.path(&folder);
            for entry in fs::read_dir(&path).context("read", &path)? {
                let entry = entry.context("read", &path)?;
                let name = names::inside(&folder, entry.file_name().as_encoded_bytes());
                if entry.file_type().context("read", &path)?.is_dir() {
                    folders.push(name);
                } else {
                    found.push(name);
                }
            }
        }
        Ok(found)
    }
}
