//! Reads and writes a plan's file. Agents write to the same folders, so no link below a folder is followed, and nothing
//! but a plain file is opened.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Component, Path};
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::{Error, MAX_FILE};

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
const PLAIN: OFlags =
    OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);
/// How often an edit starts again because someone else wrote meanwhile.
const ATTEMPTS: usize = 20;

/// Differs after nearly every change to a file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp([i64; 4]);

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self([file.ino().cast_signed(), file.size().cast_signed(), file.ctime(), file.ctime_nsec()])
    }
}

/// A plan's old file while a draft has its name. On Linux, a file that is open for appending can't be written elsewhere.
struct Kept {
    writer: File,
    appender: File,
}

/// A name in an open folder.
pub struct Place {
    folder: OwnedFd,
    name: OsString,
}

impl Place {
    /// `path` lies under `root`.
    pub fn open(root: &Path, path: &Path) -> io::Result<Self> {
        let outside = || io::Error::other(format!("it is not inside {}", root.display()));
        let parts = path.strip_prefix(root).map_err(|_| outside())?.components();
        let mut names = parts.map(|part| if let Component::Normal(name) = part { Ok(name) } else { Err(outside()) });
        let name = names.next_back().ok_or_else(outside)??.to_owned();
        let root = fs::open(if root.as_os_str().is_empty() { Path::new(".") } else { root }, FOLDER, Mode::empty())?;
        let step = |folder, name: io::Result<_>| {
            Ok::<_, io::Error>(fs::openat(folder, name?, FOLDER | OFlags::NOFOLLOW, Mode::empty())?)
        };
        Ok(Self { folder: names.try_fold(root, step)?, name })
    }

    fn file(&self) -> io::Result<(File, Metadata)> {
        let file = fs::openat(&self.folder, &self.name, PLAIN, Mode::empty()).map_err(|errno| match errno {
            Errno::LOOP => io::Error::other("it is a symbolic link"),
            errno => errno.into(),
        })?;
        let file = File::from(file);
        let metadata = file.metadata()?;
        if metadata.is_file() { Ok((file, metadata)) } else { Err(io::Error::other("it is not a regular file")) }
    }

    /// Also returns the file, which is open at the end of what was read.
    pub(crate) fn read(&self) -> io::Result<(Vec<u8>, Metadata, File)> {
        let (file, metadata) = self.file()?;
        if metadata.len() > MAX_FILE {
            return Err(io::Error::other("it is larger than 8 MiB; split it"));
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
        (&file).take(MAX_FILE).read_to_end(&mut bytes)?;
        Ok((bytes, metadata, file))
    }

    /// Makes the file, whole or not at all, unless its name is taken.
    pub fn create(&self, bytes: &[u8]) -> Result<(), Error> {
        self.with_draft(bytes, None, |draft| {
            match fs::linkat(&self.folder, draft, &self.folder, &self.name, AtFlags::empty()) {
                Err(Errno::EXIST) => Err(Error::Conflict("it exists already".into())),
                linked => Ok(linked?),
            }
        })
    }

    /// Changes the file to what `edit` makes of it, if that is anything. Its name always leads to a whole version.
    ///
    /// A draft takes the file's name first. The old file is then brought up to date and gets its name back, so that a
    /// program that keeps it open, as `tee -a` does, goes on writing to the plan.
    pub fn update(&self, edit: impl Fn(&[u8]) -> Result<Option<Vec<u8>>, Error>) -> Result<(), Error> {
        for _ in 0..ATTEMPTS {
            let (bytes, before, old) = self.read()?;
            let Some(edited) = edit(&bytes)? else { return Ok(()) };
            if before.permissions().readonly() {
                return Err(Error::Conflict("it is read-only".into()));
            }
            let replace = |draft: &str| {
                if Stamp::from(&self.file()?.1) != Stamp::from(&before) {
                    return Ok(false);
                }
                let spare_name = format!("{draft}.old");
                let replaced = self.replace(draft, &spare_name, &old, &bytes, &edited);
                self.remove(&spare_name)?;
                replaced?;
                Ok(true)
            };
            if self.with_draft(&edited, Some(&before), replace)? {
                return Ok(());
            }
        }
        Err(Error::Conflict("something else keeps writing to it; try again".into()))
    }

    /// Puts `draft`, which holds `edited`, in the place of `old`, which has been read up to the end of `original`.
    fn replace(&self, draft: &str, spare_name: &str, old: &File, original: &[u8], edited: &[u8]) -> io::Result<()> {
        let kept = if edited.len() >= original.len() { self.keep(old, spare_name)? } else { None };
        fs::renameat(&self.folder, draft, &self.folder, &self.name)?;
        let Some(mut kept) = kept else { return self.carry_over(old) };
        fs::fsync(&self.folder)?;

        // One append makes room for the edit, so that whatever is appended later lands after it.
        let growth = edited.len() - original.len();
        kept.appender.write_all(&vec![b'\n'; growth])?;
        let room_ends = if growth == 0 { original.len() } else { kept.appender.stream_position()? as usize };
        let mut late = vec![0; room_ends.saturating_sub(edited.len())];
        old.read_exact_at(&mut late, original.len() as u64)?;
        kept.writer.write_all_at(&[edited, &late].concat(), 0)?;
        kept.writer.sync_all()?;

        // Someone who saved another version meanwhile keeps it.
        let (current, _, stand_in) = self.read()?;
        let Some(appended) = current.strip_prefix(edited) else { return Ok(()) };
        kept.appender.write_all(appended)?;
        fs::renameat(&self.folder, spare_name, &self.folder, &self.name)?;
        self.carry_over(&stand_in)
    }

    /// Gives `old` a second name, and opens it for writing. That is left out where it is another user's, where its file
    /// system has no hard links, or where it has another name already, which may lie outside the folder.
    fn keep(&self, old: &File, spare_name: &str) -> io::Result<Option<Kept>> {
        let metadata = old.metadata()?;
        if metadata.nlink() != 1 {
            return Ok(None);
        }
        let open = |flags| fs::openat(&self.folder, spare_name, PLAIN | OFlags::WRONLY | flags, Mode::empty());
        let opened = fs::linkat(&self.folder, &self.name, &self.folder, spare_name, AtFlags::empty())
            .and_then(|()| Ok(Kept { writer: open(OFlags::empty())?.into(), appender: open(OFlags::APPEND)?.into() }));
        let kept = match opened {
            Err(Errno::ACCESS | Errno::PERM | Errno::NOTSUP | Errno::NOSYS) => return Ok(None),
            opened => opened?,
        };
        let is_same =
            kept.writer.metadata()?.ino() == metadata.ino() && kept.appender.metadata()?.ino() == metadata.ino();
        Ok(is_same.then_some(kept))
    }

    /// Saves what was appended to a file in the instant in which it was replaced.
    fn carry_over(&self, replaced: &File) -> io::Result<()> {
        let mut tail = Vec::new();
        if replaced.take(MAX_FILE).read_to_end(&mut tail)? == 0 {
            return Ok(());
        }
        let appending = PLAIN | OFlags::WRONLY | OFlags::APPEND;
        File::from(fs::openat(&self.folder, &self.name, appending, Mode::empty())?).write_all(&tail)
    }

    /// Removes one of our hidden names, if it is still there.
    fn remove(&self, name: &str) -> io::Result<()> {
        match fs::unlinkat(&self.folder, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Writes `bytes` to a hidden file beside this one, for `publish` to put in its place.
    fn with_draft<T>(
        &self,
        bytes: &[u8],
        like: Option<&Metadata>,
        publish: impl FnOnce(&str) -> Result<T, Error>,
    ) -> Result<T, Error> {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        let draft = format!(".towline-{now}-{}.tmp", DRAFTS.fetch_add(1, Ordering::Relaxed));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(fs::openat(&self.folder, &draft, flags, Mode::from_raw_mode(0o666))?);
        let write = || {
            if let Some(like) = like {
                // Only root can give a file away, and to others it is no reason to fail.
                std::os::unix::fs::fchown(&file, Some(like.uid()), Some(like.gid())).ok();
                file.set_permissions(like.permissions())?;
            }
            file.write_all(bytes).and_then(|()| file.sync_all())?;
            publish(&draft)
        };
        let published = write();
        self.remove(&draft)?;
        let outcome = published?;
        fs::fsync(&self.folder)?;
        Ok(outcome)
    }
}
