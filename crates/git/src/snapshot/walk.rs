//! Finds the files that belong in a snapshot.
//!
//! Git's own walk opens the `.gitignore` and the `.git` in each folder, and waits for ever if it finds a named pipe
//! there. So we list each folder first, and only then ask git which of its new names are ignored.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::{WorkTree, attributes};
use crate::disk;
use crate::error::{Context, Error, Result};
use crate::files::{self, blocking};
use crate::names::{self, Name};
use crate::repo::Repo;

#[derive(Default)]
struct Walk {
    top: PathBuf,
    tracked_files: HashSet<Name>,
    tracked_folders: HashSet<Name>,
    submodules: HashSet<Name>,
    folders_to_list: Vec<Name>,
    /// What was listed, and belongs in the snapshot unless it is ignored.
    untracked: Vec<Untracked>,
    found: BTreeSet<Name>,
    nested_repositories: BTreeSet<Name>,
}

struct Untracked {
    name: Name,
    is_folder: bool,
}

pub(super) struct Listing {
    /// The regular files and symlinks that are tracked or not ignored. Submodules are left out.
    pub(super) to_record: BTreeSet<Name>,
    /// The other files, and the folders that are ignored whole, which end in a slash.
    pub(super) ignored: BTreeSet<Name>,
}

pub(super) async fn list_files(repo: &Repo, work: &WorkTree<'_>) -> Result<Listing> {
    let mut walk = Walk::new(work);
    let mut left_out = BTreeSet::new();
    while !walk.folders_to_list.is_empty() {
        walk = blocking(move || walk.list_folders()).await?;
        let ignored = ignored_among(repo, &walk.untracked).await?;
        for Untracked { name, is_folder } in std::mem::take(&mut walk.untracked) {
            if !ignored.contains(&name) {
                walk.take(name, is_folder);
            } else {
                left_out.insert(if is_folder { [&name[..], b"/"].concat() } else { name });
            }
        }
    }
    if !walk.nested_repositories.is_empty() {
        return Err(Error::Conflict(format!(
            "a task can't keep a git repository inside its checkout: {}; delete the .git in that folder to keep its \
             files, or add the folder to .gitignore",
            names::list(walk.nested_repositories)
        )));
    }
    // Git obeys an ignored `.gitattributes` too, and the tree gives the same files back only if it has that. A
    // `.gitignore` that ignores itself would hide from a review what it leaves out.
    let mut ignored = BTreeSet::new();
    for name in left_out {
        let folder = attributes::scope(&name).or_else(|| gitignore_folder(&name));
        let has_files =
            |folder: &[u8]| walk.found.range(folder.to_vec()..).next().is_some_and(|it| it.starts_with(folder));
        if folder.is_some_and(has_files) {
            walk.found.insert(name);
        } else {
            ignored.insert(name);
        }
    }
    Ok(Listing { to_record: walk.found, ignored })
}

/// If this is a `.gitignore`, returns its folder with a slash, or nothing for the top.
fn gitignore_folder(name: &[u8]) -> Option<&[u8]> {
    name.strip_suffix(b".gitignore").filter(|folder| folder.is_empty() || folder.ends_with(b"/"))
}

impl Walk {
    fn new(work: &WorkTree<'_>) -> Self {
        let mut walk = Self { top: work.top.to_owned(), folders_to_list: vec![Name::new()], ..Self::default() };
        for name in work.base.keys().chain(&work.also_tracked) {
            walk.tracked_files.insert(name.clone());
            for parent in names::parents(name) {
                if !walk.tracked_folders.contains(parent) {
                    walk.tracked_folders.insert(parent.to_vec());
                }
            }
        }
        walk.submodules
            .extend(work.base.iter().filter(|(_, entry)| entry.is_submodule()).map(|(name, _)| name.clone()));
        walk
    }

    fn take(&mut self, name: Name, is_folder: bool) {
        if is_folder {
            self.folders_to_list.push(name);
        } else {
            self.found.insert(name);
        }
    }

    /// Goes as deep as it can without knowing what is ignored.
    fn list_folders(mut self) -> Result<Self> {
        while let Some(folder) = self.folders_to_list.pop() {
            self.list(&folder)?;
        }
        Ok(self)
    }

    fn list(&mut self, folder: &[u8]) -> Result<()> {
        // With the dot, this also fails for a folder that can be listed but not entered.
        let path = self.top.join(names::as_path(folder)).join(".");
        let listing = files::if_present(fs::read_dir(&path));
        if listing.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
            let folder = names::list([folder]);
            return Err(Error::Conflict(format!(
                "the folder {folder} can't be read: make it readable, or add it to .gitignore"
            )));
        }
        for entry in listing.context("read", &path)?.into_iter().flatten() {
            let entry = entry.context("read", &path)?;
            let kind = entry.file_type().context("read", &path)?;
            let file_name = entry.file_name();
            let name = names::inside(folder, file_name.as_bytes());
            if file_name == ".git" {
                if !folder.is_empty() {
                    self.nested_repositories.insert(folder.to_vec());
                }
            } else if !(kind.is_dir() || kind.is_file() || kind.is_symlink()) {
                if file_name == ".gitignore" || file_name == ".gitattributes" {
                    return Err(disk::would_block(&name));
                }
            } else if !self.submodules.contains(&name) {
                let is_folder = kind.is_dir();
                let tracked = if is_folder { &self.tracked_folders } else { &self.tracked_files };
                if tracked.contains(&name) {
                    self.take(name, is_folder);
                } else {
                    self.untracked.push(Untracked { name, is_folder });
                }
            }
        }
        Ok(())
    }
}

async fn ignored_among(repo: &Repo, untracked: &[Untracked]) -> Result<HashSet<Name>> {
    if untracked.is_empty() {
        return Ok(HashSet::new());
    }
    // This command refuses the option that makes names literal. After `./`, a colon means nothing special.
    let question = names::join(untracked.iter().map(|file| names::inside(b".", &file.name)));
    let check = repo.git("check-ignore").args(["--no-index", "-z", "--stdin"]).env("GIT_LITERAL_PATHSPECS", "0");
    let answer = check.input(question).ask().await?.unwrap_or_default();
    Ok(names::split(&answer).filter_map(|name| name.strip_prefix(b"./")).map(<[u8]>::to_vec).collect())
}
