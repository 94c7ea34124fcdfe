//! An open folder that someone hostile may change at any moment. Every call takes one name relative to the handle and
//! follows no link, so none leaves the folder or waits on a FIFO.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Dir, FileType, Gid, Mode, OFlags, Stat, Uid};
use rustix::io::Errno;

use crate::record::{MAX_RECORD, invalid, new_id};

const FOLDER_FLAGS: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
const PRIVATE_MODE: Mode = Mode::RUSR.union(Mode::WUSR);

#[derive(Clone, Copy)]
pub(crate) struct Owner {
    user: Uid,
    group: Gid,
}

#[derive(Debug)]
pub(crate) struct Folder(OwnedFd);

impl Folder {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        // With a trailing "/" or "/.", the kernel would follow a link in spite of the flag.
        let path: PathBuf = path.components().collect();
        match fs::open(&path, FOLDER_FLAGS, Mode::empty()) {
            Ok(folder) => Ok(Self(folder)),
            Err(Errno::NOTDIR | Errno::LOOP) => {
                Err(io::Error::new(io::ErrorKind::NotADirectory, "it is a link or a file; name the folder itself"))
            }
            Err(errno) => Err(errno.into()),
        }
    }

    /// Opens the folder of that name within this one, and makes it if it is missing.
    pub(crate) fn child(&self, name: &str) -> io::Result<Self> {
        match fs::mkdirat(&self.0, name, Mode::from_raw_mode(0o755)) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(errno) => return Err(errno.into()),
        }
        let child = fs::openat(&self.0, name, FOLDER_FLAGS, Mode::empty())?;
        Ok(Self(child))
    }

    /// Returns up to `limit` names, in the order that the system gives them.
    pub(crate) fn names(&self, limit: usize) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in Dir::read_from(&self.0)? {
            if names.len() == limit {
                break;
            }
            let name = entry?.file_name().to_string_lossy().into_owned();
            if name != "." && name != ".." {
                names.push(name);
            }
        }
        Ok(names)
    }

    pub(crate) fn stat(&self, name: &str) -> io::Result<Option<Stat>> {
        match fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(Some(stat)),
            Err(Errno::NOENT) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Returns who owns the file `name`, or else the folder.
    pub(crate) fn owner(&self, name: &str) -> io::Result<Owner> {
        let stat = match self.stat(name)? {
            Some(stat) if checked_size(&stat).is_ok() => stat,
            _ => fs::fstat(&self.0)?,
        };
        Ok(Owner { user: Uid::from_raw(stat.st_uid), group: Gid::from_raw(stat.st_gid) })
    }

    /// Returns the contents of a plain file, or `None` if there is nothing of that name.
    pub(crate) fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        // Merely opening a device can act on it. The second check is for a file that was swapped in between.
        let Some(stat) = self.stat(name)? else { return Ok(None) };
        checked_size(&stat)?;
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = match fs::openat(&self.0, name, flags, Mode::empty()) {
            Ok(file) => File::from(file),
            Err(Errno::NOENT) => return Ok(None),
            Err(errno) => return Err(errno.into()),
        };
        let size = checked_size(&fs::fstat(&file)?)?;
        let mut bytes = Vec::new();
        file.take(size).read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }

    /// Puts a private file in place of whatever has that name, whole or not at all.
    pub(crate) fn write(&self, name: &str, bytes: &[u8], owner: Option<Owner>) -> io::Result<()> {
        let draft = format!(".{}.tmp", new_id()?);
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = File::from(fs::openat(&self.0, &draft, flags, PRIVATE_MODE)?);
        let published = fill_draft(file, bytes, owner).and_then(|()| self.replace(&draft, name));
        if let Err(error) = published {
            // The first error is the one to report.
            fs::unlinkat(&self.0, &draft, AtFlags::empty()).ok();
            return Err(error);
        }
        match fs::fsync(&self.0) {
            // Some shared mounts can't sync a folder.
            Ok(()) | Err(Errno::INVAL | Errno::NOTSUP) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    fn replace(&self, draft: &str, name: &str) -> io::Result<()> {
        match fs::renameat(&self.0, draft, &self.0, name) {
            Ok(()) => Ok(()),
            // A folder is moved aside, since emptying it could be endless work.
            Err(Errno::ISDIR) => {
                let displaced = format!(".{}.displaced", new_id()?);
                fs::renameat(&self.0, name, &self.0, displaced)?;
                fs::renameat(&self.0, draft, &self.0, name)?;
                Ok(())
            }
            Err(errno) => Err(errno.into()),
        }
    }

    /// Moves `name`, unless it is gone already.
    pub(crate) fn move_to(&self, other: &Self, name: &str) -> io::Result<()> {
        match fs::renameat(&self.0, name, &other.0, name) {
            Ok(()) | Err(Errno::NOENT) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }
}

fn fill_draft(mut file: File, bytes: &[u8], owner: Option<Owner>) -> io::Result<()> {
    fs::fchmod(&file, PRIVATE_MODE)?;
    file.write_all(bytes)?;
    if let Some(Owner { user, group }) = owner {
        fs::fchown(&file, Some(user), Some(group))?;
    }
    file.sync_all()
}

/// Returns the size of a file that is safe to read, and an error for any other.
fn checked_size(stat: &Stat) -> io::Result<u64> {
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => {}
        FileType::Symlink => return Err(invalid("it is a symbolic link")),
        _ => return Err(invalid("it is not a regular file")),
    }
    if stat.st_nlink > 1 {
        return Err(invalid("it is a hard link"));
    }
    match u64::try_from(stat.st_size) {
        Ok(size) if size <= MAX_RECORD => Ok(size),
        _ => Err(invalid(format!("it is larger than {MAX_RECORD} bytes"))),
    }
}
