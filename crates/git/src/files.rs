//! Small steps on files and folders that Towline owns.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::error::{Context, Error, Result};

/// Runs slow work on another thread, since the daemon has only one for all its async code.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|error| Error::Failed(format!("work on a task's files was cut off: {error}")))?
}

/// Turns the error for a path that does not exist into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(error),
    }
}

/// What is at a path. A symlink there is not followed.
pub(crate) fn metadata(path: &Path) -> Result<Option<Metadata>> {
    if_present(fs::symlink_metadata(path)).context("read", path)
}

pub(crate) fn exists(path: &Path) -> Result<bool> {
    Ok(metadata(path)?.is_some())
}

pub(crate) fn is_folder(path: &Path) -> Result<bool> {
    Ok(metadata(path)?.is_some_and(|found| found.is_dir()))
}

/// A file's content. A missing file counts as empty.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    Ok(if_present(fs::read(path)).context("read", path)?.unwrap_or_default())
}

pub(crate) fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).context("create", path)
}

/// Writes a file and its folder. After a crash the file is whole, with either the old content or the new.
pub(crate) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    if let Some(parent) = path.parent() {
        create_folder(parent)?;
    }
    let draft = path.with_extension("new");
    fs::write(&draft, content).context("write", path)?;
    fs::rename(&draft, path).context("write", path)
}

/// Copies an index with its time of change. Git distrusts the entries that are as new as their index.
pub(crate) fn copy_index(from: &Path, to: &Path) -> Result<()> {
    let mut source = File::open(from).context("read", from)?;
    let modified = source.metadata().and_then(|found| found.modified()).context("read", from)?;
    let mut copy = File::create(to).context("write", to)?;
    io::copy(&mut source, &mut copy).context("write", to)?;
    copy.set_modified(modified).context("write", to)
}

/// Renames anything, even a folder that was made read-only. A symlink is moved, not followed.
pub(crate) fn rename(from: &Path, to: &Path) -> Result<()> {
    unprotect(from).context("move", from)?;
    fs::rename(from, to).context("move", from)
}

/// Removes whatever is at a path, even if it has read-only folders in it. No symlink is followed.
pub(crate) fn remove(path: &Path) -> Result<()> {
    let Some(found) = metadata(path)? else {
        return Ok(());
    };
    if !found.is_dir() {
        return fs::remove_file(path).context("remove", path);
    }
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            unprotect_all(path).and_then(|()| fs::remove_dir_all(path)).context("remove", path)
        }
        outcome => outcome.context("remove", path),
    }
}

/// Gives a folder's owner full access to it.
pub(crate) fn unprotect(path: &Path) -> io::Result<()> {
    let found = fs::symlink_metadata(path)?;
    let mode = found.permissions().mode();
    if found.is_dir() && mode & 0o700 != 0o700 {
        fs::set_permissions(path, Permissions::from_mode(mode | 0o700))?;
    }
    Ok(())
}

fn unprotect_all(top: &Path) -> io::Result<()> {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        unprotect(&folder)?;
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}
