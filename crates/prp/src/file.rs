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

const FOLDER_FLAGS: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
/// These open a file without following a symlink, waiting for a FIFO or taking on a terminal.
const FILE_FLAGS: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);
/// How often an edit starts again because someone else wrote meanwhile.
const MAX_ATTEMPTS: usize = 20;

/// A value that differs after nearly every change to a file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    inode: u64,
    size: u64,
    changed_seconds: i64,
    changed_nanoseconds: i64,
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self {
            inode: file.ino(),
            size: file.size(),
            changed_seconds: file.ctime(),
            changed_nanoseconds: file.ctime_nsec(),
        }
    }
}

/// A file as it was read.
pub(crate) struct Contents {
    pub(crate) bytes: Vec<u8>,
    pub(crate) metadata: Metadata,
    /// This is open at the end of what was read.
    file: File,
}

/// A plan's old file while a draft has its name. On Linux, a file that is open for appending can't be written elsewhere,
/// so it is open twice.
struct OldFile {
    writer: File,
    appender: File,
}

impl OldFile {
    /// Turns `original` into `edited`, which is no shorter, and keeps whatever others append meanwhile.
    fn rewrite(&mut self, original: &Contents, edited: &[u8]) -> io::Result<()> {
        // One append makes room for the edit, so that whatever is appended later lands after it.
        let growth = edited.len() - original.bytes.len();
        self.appender.write_all(&vec![b'\n'; growth])?;
        let room_end = if growth == 0 { original.bytes.len() } else { self.appender.stream_position()? as usize };
        // What others appended between the reading and that append moves behind the edit.
        let mut appended = vec![0; room_end.saturating_sub(edited.len())];
        original.file.read_exact_at(&mut appended, original.bytes.len() as u64)?;
        self.writer.write_all_at(&[edited, &appended].concat(), 0)?;
        self.writer.sync_all()
    }
}

/// A name in an open folder.
pub struct PlanFile {
    folder: OwnedFd,
    name: OsString,
}

impl PlanFile {
    /// Opens the folder of `path`, which must lie under `root`.
    pub fn open(root: &Path, path: &Path) -> io::Result<Self> {
        let outside = || io::Error::other(format!("it is not inside {}", root.display()));
        let mut parts = path.strip_prefix(root).map_err(|_| outside())?.components();
        let Some(Component::Normal(name)) = parts.next_back() else { return Err(outside()) };

        let start = if root.as_os_str().is_empty() { Path::new(".") } else { root };
        let mut folder = fs::open(start, FOLDER_FLAGS, Mode::empty())?;
        for part in parts {
            let Component::Normal(child) = part else { return Err(outside()) };
            folder = fs::openat(&folder, child, FOLDER_FLAGS | OFlags::NOFOLLOW, Mode::empty())?;
        }
        Ok(Self { folder, name: name.to_owned() })
    }

    fn open_file(&self, name: impl rustix::path::Arg, access: OFlags) -> Result<File, Errno> {
        fs::openat(&self.folder, name, FILE_FLAGS | access, Mode::empty()).map(File::from)
    }

    fn open_for_reading(&self) -> io::Result<(File, Metadata)> {
        let file = match self.open_file(&self.name, OFlags::RDONLY) {
            Ok(file) => file,
            Err(Errno::LOOP) => return Err(io::Error::other("it is a symbolic link")),
            Err(errno) => return Err(errno.into()),
        };
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        Ok((file, metadata))
    }

    pub(crate) fn read(&self) -> io::Result<Contents> {
        let (file, metadata) = self.open_for_reading()?;
        if metadata.len() > MAX_FILE {
            return Err(io::Error::other("it is larger than 8 MiB; split it"));
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
        (&file).take(MAX_FILE).read_to_end(&mut bytes)?;
        Ok(Contents { bytes, metadata, file })
    }

    /// Makes the file, whole or not at all, unless its name is taken.
    pub fn create(&self, bytes: &[u8]) -> Result<(), Error> {
        self.with_draft(bytes, None, |draft| {
            match fs::linkat(&self.folder, draft, &self.folder, &self.name, AtFlags::empty()) {
                Ok(()) => Ok(()),
                Err(Errno::EXIST) => Err(Error::Conflict("it exists already".into())),
                Err(errno) => Err(errno.into()),
            }
        })
    }

    /// Changes the file to what `edit` makes of it, if that is anything. Its name always leads to a whole version.
    ///
    /// A draft takes the file's name first. The old file is then brought up to date and gets its name back, so that a
    /// program that keeps it open, as `tee -a` does, goes on writing to the plan.
    pub fn update(&self, edit: impl Fn(&[u8]) -> Result<Option<Vec<u8>>, Error>) -> Result<(), Error> {
        for _ in 0..MAX_ATTEMPTS {
            let original = self.read()?;
            let Some(edited) = edit(&original.bytes)? else { return Ok(()) };
            if original.metadata.permissions().readonly() {
                return Err(Error::Conflict("it is read-only".into()));
            }
            let publish = |draft: &str| self.replace_if_unchanged(draft, &original, &edited);
            if self.with_draft(&edited, Some(&original.metadata), publish)? {
                return Ok(());
            }
        }
        Err(Error::Conflict("something else keeps writing to it; try again".into()))
    }

    /// Returns false, and does nothing, if someone has changed the file since `original` was read.
    fn replace_if_unchanged(&self, draft: &str, original: &Contents, edited: &[u8]) -> Result<bool, Error> {
        let (_, current) = self.open_for_reading()?;
        if Stamp::from(&current) != Stamp::from(&original.metadata) {
            return Ok(false);
        }
        let spare_name = format!("{draft}.old");
        let replaced = self.replace(draft, &spare_name, original, edited);
        self.remove(&spare_name)?;
        replaced?;
        Ok(true)
    }

    /// Puts `draft`, which holds `edited`, in the place of `original`.
    fn replace(&self, draft: &str, spare_name: &str, original: &Contents, edited: &[u8]) -> io::Result<()> {
        let mut old_file = None;
        if edited.len() >= original.bytes.len() {
            old_file = self.keep_old_file(&original.file, spare_name)?;
        }
        fs::renameat(&self.folder, draft, &self.folder, &self.name)?;
        let Some(mut old_file) = old_file else { return self.carry_over(&original.file) };
        fs::fsync(&self.folder)?;
        old_file.rewrite(original, edited)?;

        // Someone who saved another version meanwhile keeps it.
        let stand_in = self.read()?;
        let Some(appended) = stand_in.bytes.strip_prefix(edited) else { return Ok(()) };
        old_file.appender.write_all(appended)?;
        fs::renameat(&self.folder, spare_name, &self.folder, &self.name)?;
        self.carry_over(&stand_in.file)
    }

    /// Gives `old` a second name, and opens it for writing. That is left out where it is another user's, where its file
    /// system has no hard links, or where it has another name already, which may lie outside the folder.
    fn keep_old_file(&self, old: &File, spare_name: &str) -> io::Result<Option<OldFile>> {
        let metadata = old.metadata()?;
        if metadata.nlink() != 1 {
            return Ok(None);
        }
        let kept = match self.link_and_open(spare_name) {
            Ok(kept) => kept,
            Err(Errno::ACCESS | Errno::PERM | Errno::NOTSUP | Errno::NOSYS) => return Ok(None),
            Err(errno) => return Err(errno.into()),
        };
        // Someone may have put another file under either name meanwhile.
        for file in [&kept.writer, &kept.appender] {
            if file.metadata()?.ino() != metadata.ino() {
                return Ok(None);
            }
        }
        Ok(Some(kept))
    }

    fn link_and_open(&self, spare_name: &str) -> Result<OldFile, Errno> {
        fs::linkat(&self.folder, &self.name, &self.folder, spare_name, AtFlags::empty())?;
        let writer = self.open_file(spare_name, OFlags::WRONLY)?;
        let appender = self.open_file(spare_name, OFlags::WRONLY | OFlags::APPEND)?;
        Ok(OldFile { writer, appender })
    }

    /// Saves what was appended to a file in the instant in which it was replaced.
    fn carry_over(&self, replaced: &File) -> io::Result<()> {
        let mut tail = Vec::new();
        replaced.take(MAX_FILE).read_to_end(&mut tail)?;
        if tail.is_empty() {
            return Ok(());
        }
        self.open_file(&self.name, OFlags::WRONLY | OFlags::APPEND)?.write_all(&tail)
    }

    /// Removes one of our hidden names, if it is still there.
    fn remove(&self, name: &str) -> io::Result<()> {
        match fs::unlinkat(&self.folder, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Writes `bytes` to a hidden file beside this one, for `publish` to put in its place. The draft gets the owner and
    /// the mode of `like`.
    fn with_draft<T>(
        &self,
        bytes: &[u8],
        like: Option<&Metadata>,
        publish: impl FnOnce(&str) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let draft = draft_name();
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(fs::openat(&self.folder, &draft, flags, Mode::from_raw_mode(0o666))?);
        let published = match fill_draft(&mut file, bytes, like) {
            Ok(()) => publish(&draft),
            Err(error) => Err(error.into()),
        };
        self.remove(&draft)?;
        let outcome = published?;
        fs::fsync(&self.folder)?;
        Ok(outcome)
    }
}

fn draft_name() -> String {
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
    let number = DRAFTS.fetch_add(1, Ordering::Relaxed);
    format!(".towline-{now}-{number}.tmp")
}

fn fill_draft(file: &mut File, bytes: &[u8], like: Option<&Metadata>) -> io::Result<()> {
    if let Some(like) = like {
        // Only root can give a file away, and to others it is no reason to fail.
        std::os::unix::fs::fchown(&*file, Some(like.uid()), Some(like.gid())).ok();
        file.set_permissions(like.permissions())?;
    }
    file.write_all(bytes)?;
    file.sync_all()
}
