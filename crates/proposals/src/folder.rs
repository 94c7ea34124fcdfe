//! An open folder that someone hostile may change at any moment. Every call takes one name relative to the handle and
//! follows no link, so none leaves the folder or waits on a FIFO.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Dir, FileType, Gid, Mode, OFlags, Stat, Uid};
use rustix::io::Errno;

use crate::record::{MAX_RECORD, invalid, new_id};

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
const PRIVATE: Mode = Mode::RUSR.union(Mode::WUSR);

#[derive(Debug)]
pub(crate) struct Folder(OwnedFd);

impl Folder {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        // With a trailing "/" or "/.", the kernel would follow a link in spite of the flag.
        let path: PathBuf = path.components().collect();
        fs::open(&path, FOLDER, Mode::empty()).map(Self).map_err(|errno| match errno {
            Errno::NOTDIR | Errno::LOOP => {
                io::Error::new(io::ErrorKind::NotADirectory, "it is a link or a file; name the folder itself")
            }
            errno => errno.into(),
        })
    }

    /// The folder of that name within this one, made if it is missing.
    pub(crate) fn child(&self, name: &str) -> io::Result<Self> {
        match fs::mkdirat(&self.0, name, Mode::from_raw_mode(0o755)) {
            Ok(()) | Err(Errno::EXIST) => Ok(Self(fs::openat(&self.0, name, FOLDER, Mode::empty())?)),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Up to `limit` names, in the order that the system gives them.
    pub(crate) fn names(&self, limit: usize) -> io::Result<Vec<String>> {
        let names = Dir::read_from(&self.0)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        names.filter(|name| !matches!(name.as_deref(), Ok("." | ".."))).take(limit).collect()
    }

    pub(crate) fn stat(&self, name: &str) -> io::Result<Option<Stat>> {
        match fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            stat => Ok(Some(stat?)),
        }
    }

    /// Who owns the file `name`, or else the folder.
    pub(crate) fn owner(&self, name: &str) -> io::Result<(Uid, Gid)> {
        let stat = match self.stat(name)? {
            Some(stat) if check(&stat).is_ok() => stat,
            _ => fs::fstat(&self.0)?,
        };
        Ok((Uid::from_raw(stat.st_uid), Gid::from_raw(stat.st_gid)))
    }

    /// The contents of a plain file, if there is anything of that name.
    pub(crate) fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        // Merely opening a device can act on it. The second check is for a file that was swapped in between.
        let Some(stat) = self.stat(name)? else { return Ok(None) };
        check(&stat)?;
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = match fs::openat(&self.0, name, flags, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(None),
            file => File::from(file?),
        };
        let size = check(&fs::fstat(&file)?)?;
        let mut bytes = Vec::new();
        file.take(size).read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }

    /// Puts a private file in place of whatever has that name, whole or not at all.
    pub(crate) fn write(&self, name: &str, bytes: &[u8], owner: Option<(Uid, Gid)>) -> io::Result<()> {
        let draft = format!(".{}.tmp", new_id()?);
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(fs::openat(&self.0, &draft, flags, PRIVATE)?);
        let mut publish = || {
            fs::fchmod(&file, PRIVATE)?;
            file.write_all(bytes)?;
            if let Some((user, group)) = owner {
                fs::fchown(&file, Some(user), Some(group))?;
            }
            file.sync_all()?;
            self.replace(&draft, name)?;
            match fs::fsync(&self.0) {
                // Some shared mounts can't sync a folder.
                Err(Errno::INVAL | Errno::NOTSUP) => Ok(()),
                synced => Ok::<_, io::Error>(synced?),
            }
        };
        publish().inspect_err(|_| _ = fs::unlinkat(&self.0, &draft, AtFlags::empty()))
    }

    fn replace(&self, draft: &str, name: &str) -> io::Result<()> {
        match fs::renameat(&self.0, draft, &self.0, name) {
            // A folder is moved aside, since emptying it could be endless work.
            Err(Errno::ISDIR) => {
                fs::renameat(&self.0, name, &self.0, format!(".{}.displaced", new_id()?))?;
                Ok(fs::renameat(&self.0, draft, &self.0, name)?)
            }
            renamed => Ok(renamed?),
        }
    }

    /// Moves `name`, unless it is gone already.
    pub(crate) fn move_to(&self, other: &Self, name: &str) -> io::Result<()> {
        match fs::renameat(&self.0, name, &other.0, name) {
            Err(Errno::NOENT) => Ok(()),
            moved => Ok(moved?),
        }
    }
}

/// The size of a file that is safe to read.
fn check(stat: &Stat) -> io::Result<u64> {
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::Symlink => Err(invalid("it is a symbolic link")),
        FileType::RegularFile if stat.st_nlink > 1 => Err(invalid("it is a hard link")),
        FileType::RegularFile => u64::try_from(stat.st_size)
            .ok()
            .filter(|size| *size <= MAX_RECORD)
            .ok_or_else(|| invalid(format!("it is larger than {MAX_RECORD} bytes"))),
        _ => Err(invalid("it is not a regular file")),
    }
}
