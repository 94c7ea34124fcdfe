//! Makes the files and folders that must exist before a sandbox can open or protect them.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Sandbox;
use crate::sys::Account;

/// A file or folder that is made if it is missing. A relative path starts at the program's folder.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted {
    pub path: PathBuf,
    /// With none, it is a folder.
    pub text: Option<String>,
}

impl Sandbox {
    /// Makes what is missing of [`Self::create`], for `account`. The error is a sentence.
    pub(crate) fn create_missing(&self, cwd: &Path, account: Option<&Account>) -> Result<(), String> {
        for Wanted { path, text } in &self.create {
            self.create_one(&cwd.join(path), text.as_deref(), account)?;
        }
        Ok(())
    }

    fn create_one(&self, path: &Path, text: Option<&str>, account: Option<&Account>) -> Result<(), String> {
        if path.symlink_metadata().is_ok() {
            return Ok(());
        }
        if let Some(parent) = path.parent() {
            self.create_one(parent, None, account)?;
            // A symlink that a sandbox has left must not choose where this goes.
            self.resolve(parent)?;
        }
        let created = match text {
            Some(text) => create_file(path, text),
            None => DirBuilder::new().mode(0o700).create(path),
        };
        match created.and_then(|()| account.map_or(Ok(()), |account| account.own(path))) {
            // Another program has just made it, or it is where no program could make it either.
            Err(error) if matches!(error.kind(), io::ErrorKind::AlreadyExists | io::ErrorKind::ReadOnlyFilesystem) => {
                Ok(())
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && !is_own(path.parent()) => Ok(()),
            created => created
                .map_err(|error| format!("its sandbox needs {}, which could not be made: {error}", path.display())),
        }
    }
}

fn create_file(path: &Path, text: &str) -> io::Result<()> {
    File::options().write(true).create_new(true).mode(0o600).open(path)?.write_all(text.as_bytes())
}

/// Whether this user owns a folder, and so could make it writable.
fn is_own(folder: Option<&Path>) -> bool {
    let owner = folder.and_then(|folder| rustix::fs::stat(folder).ok()).map(|status| status.st_uid);
    owner == Some(rustix::process::geteuid().as_raw())
}
