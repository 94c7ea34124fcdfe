//! Looks at what a change from one tree to another would overwrite in a work tree.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use crate::checkout::Turn;
use crate::disk::{self, Disk, Found};
use crate::entries::{Difference, Entry};
use crate::error::Result;
use crate::files::blocking;
use crate::names::{self, Name};
use crate::repo::Repo;

/// How a file on disk compares with the two trees. Being absent counts as a version.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Version {
    Old,
    New,
    /// Both trees have the file, and the disk does not.
    Missing,
    Other,
}

pub(crate) struct Survey {
    pub(crate) files: Vec<(Difference, Version)>,
    /// Files that are where a new file or its folder must go. The change itself may remove some of them.
    pub(crate) obstacles: BTreeSet<Name>,
}

impl Turn<'_> {
    /// Changes nothing. `repo` must have `top` as its work tree.
    pub(crate) async fn survey(&self, repo: &Repo, top: &Path, differences: Vec<Difference>) -> Result<Survey> {
        let disk = Disk::new(top);
        let all = differences.clone();
        let present = blocking(move || files_to_compare(disk, all)).await?;
        let old = self.matching(repo, present.iter().map(|file| (&file.name, &file.old)).collect()).await?;
        let new = self.matching(repo, present.iter().map(|file| (&file.name, &file.new)).collect()).await?;
        let disk = Disk::new(top);
        blocking(move || classify(disk, differences, &old, &new)).await
    }

    /// The names whose files have the content and mode of these entries, by git's own rules for line endings.
    async fn matching(&self, repo: &Repo, entries: Vec<(&Name, &Option<Entry>)>) -> Result<HashSet<Name>> {
        let mut edits = Vec::new();
        for (name, entry) in entries {
            if entry.as_ref().is_some_and(|entry| !entry.is_submodule()) {
                edits.push((name.clone(), entry.clone()));
            }
        }
        if edits.is_empty() {
            return Ok(HashSet::new());
        }
        let scratch = self.scratch()?;
        let repo = repo.clone().with_index(&scratch.path().join("index"));
        repo.edit_index(&edits, &self.checkout.source.commit).await?;
        repo.git("update-index").args(["-q", "--refresh"]).run().await?;
        let mut matching: HashSet<Name> = edits.into_iter().map(|(name, _)| name).collect();
        for name in repo.stale_entries().await? {
            matching.remove(&name);
        }
        Ok(matching)
    }
}

/// Those that are files on the disk. Git would open the `.git` in a folder, and it opens each `.gitattributes` on the
/// way to a file, so a named pipe in either place would block it.
fn files_to_compare(mut disk: Disk, differences: Vec<Difference>) -> Result<Vec<Difference>> {
    let mut folders = BTreeSet::from([&b""[..]]);
    folders.extend(differences.iter().flat_map(|file| names::parents(&file.name)));
    for folder in folders {
        let attributes = names::inside(folder, b".gitattributes");
        if disk.look(&attributes)? == Found::Special {
            return Err(disk::would_block(&attributes));
        }
    }
    let mut present = Vec::new();
    for file in differences {
        if disk.look(&file.name)? == Found::File {
            present.push(file);
        }
    }
    Ok(present)
}

fn classify(
    mut disk: Disk,
    differences: Vec<Difference>,
    matches_old: &HashSet<Name>,
    matches_new: &HashSet<Name>,
) -> Result<Survey> {
    let mut survey = Survey { files: Vec::new(), obstacles: BTreeSet::new() };
    for file in differences {
        let was_submodule = file.old.as_ref().is_some_and(Entry::is_submodule);
        let is_submodule = file.new.as_ref().is_some_and(Entry::is_submodule);
        let if_absent = match (&file.old, &file.new) {
            (None, _) => Version::Old,
            (_, None) => Version::New,
            _ if was_submodule => Version::Old,
            _ => Version::Missing,
        };
        let version = match disk.look(&file.name)? {
            Found::File if matches_old.contains(&file.name) => Version::Old,
            Found::File if matches_new.contains(&file.name) => Version::New,
            Found::File | Found::Special => Version::Other,
            Found::Nothing => if_absent,
            Found::BlockedBy(parent) => {
                if file.new.is_some() {
                    survey.obstacles.insert(parent);
                }
                if_absent
            }
            Found::Folder => {
                if file.new.is_some() && !is_submodule {
                    survey.obstacles.extend(disk.files_in(&file.name)?);
                }
                if was_submodule { Version::Old } else { if_absent }
            }
        };
        survey.files.push((file, version));
    }
    Ok(survey)
}
