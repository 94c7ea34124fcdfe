//! Records the checkout's files as a tree.
//!
//! An index only saves reading the files that have not changed. What belongs in the tree is decided afresh each time,
//! so a snapshot does not depend on which ones were taken before. `git add` is no use here, since it runs `git status`
//! in a nested repository, with that repository's config.

mod attributes;
mod walk;

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::checkout::{Checkout, Turn};
use crate::entries::Entries;
use crate::error::{Context, Error, Result};
use crate::files::{self, blocking};
use crate::names::{self, Name};
use crate::object_id::ObjectId;
use crate::repo::Repo;
use crate::state::State;

/// Git gives up if a file changes while it reads it, and the agent may be at work.
const ATTEMPTS: usize = 3;
const TIME_FOR_ATTEMPTS: Duration = Duration::from_secs(60);

/// A huge sparse file takes a moment to make, and git would read it for hours.
const MOST_GROWTH: u64 = 1 << 30;

/// The files to record: those of the checkout, or of one submodule in it.
pub(crate) struct WorkTree<'a> {
    /// The repository that gets the objects.
    pub(crate) repo: &'a Repo,
    pub(crate) top: &'a Path,
    /// The index that is kept from one snapshot to the next.
    pub(crate) index: PathBuf,
    /// Its files count even if they are ignored, and its submodules go into the tree as they are.
    pub(crate) base: &'a Entries,
    /// More files that count even if they are ignored.
    pub(crate) also_tracked: Vec<Name>,
}

pub struct Snapshot {
    pub tree: ObjectId,
    /// The files that git ignores, and so are not in the tree. A folder stands for all in it, and ends in a slash.
    pub ignored: Vec<String>,
}

impl Checkout {
    /// The tree of the checkout's files as they are now, committed or not. An ignored file is in it only if the base or
    /// the agent's last commit has that file. It has the base's submodules, and a change to one is a conflict.
    pub async fn snapshot(&self) -> Result<ObjectId> {
        self.turn().await?.snapshot().await
    }

    pub async fn snapshot_with_ignored(&self) -> Result<Snapshot> {
        self.turn().await?.snapshot_with_ignored().await
    }
}

impl Turn<'_> {
    pub(crate) async fn snapshot(&self) -> Result<ObjectId> {
        Ok(self.snapshot_with_ignored().await?.tree)
    }

    async fn snapshot_with_ignored(&self) -> Result<Snapshot> {
        let top = self.work_tree()?;
        let commit = self.checkout.read_commit(State::Base)?;
        let head = self.agent_head().await?;
        let (base, committed) =
            tokio::try_join!(self.review.tree_entries(&commit), self.review.differences(&commit, &head))?;
        self.refuse_submodule_changes(&base, &head, &committed).await?;
        let also_tracked = committed.into_iter().map(|file| file.name).collect();
        let index = self.checkout.review_index();
        self.record(&WorkTree { repo: &self.review, top: &top, index, base: &base, also_tracked }).await
    }

    pub(crate) async fn record(&self, work: &WorkTree<'_>) -> Result<Snapshot> {
        let deadline = Instant::now() + TIME_FOR_ATTEMPTS;
        let mut attempts = 1;
        loop {
            match self.try_record(work).await {
                Err(Error::Failed(_)) if attempts < ATTEMPTS && Instant::now() < deadline => attempts += 1,
                outcome => return outcome,
            }
        }
    }

    /// Works on a copy of the index, so that a crash leaves the real one whole and unlocked.
    async fn try_record(&self, work: &WorkTree<'_>) -> Result<Snapshot> {
        let any_id = &self.checkout.source.commit;
        let scratch = self.scratch()?;
        // This is the present second by the file system's own clock.
        let started = scratch.path().metadata().context("read", scratch.path())?.ctime();
        let index = scratch.path().join("index");
        if files::exists(&work.index)? {
            files::copy_index(&work.index, &index)?;
        }
        let confinement = self.checkout.confinement().await?;
        let repo = work.repo.clone().with_work_tree(work.top).with_index(&index).with_confinement(confinement);
        let (listing, mut entries) = tokio::try_join!(walk::list_files(&repo, work), repo.index_entries())?;
        let mut present = listing.to_record;
        let old_attributes = attributes::files(&entries);

        // Submodules leave the index too. Git would open the `.git` in any folder that has an entry.
        let mut gone = Vec::new();
        entries.retain(|name, _| {
            let is_present = present.remove(name);
            if !is_present {
                gone.push((name.clone(), None));
            }
            is_present
        });
        repo.edit_index(&gone, any_id).await?;
        let mut to_read = present;
        to_read.extend(repo.stale_entries().await?);
        if !to_read.is_empty() {
            entries = read_files(&repo, work, &to_read).await?;
        }
        if attributes::files(&entries) != old_attributes && to_read.len() < entries.len() {
            to_read = entries.keys().cloned().collect();
            let all: Vec<_> = entries.into_iter().map(|(name, entry)| (name, Some(entry))).collect();
            repo.edit_index(&all, any_id).await?;
            entries = read_files(&repo, work, &to_read).await?;
        }

        let mut edits = Vec::new();
        let untouched = attributes::untouched_files(&repo, work.base, &entries, &to_read).await?;
        for name in recently_changed(work.top, to_read, started).await? {
            edits.extend(entries.remove(&name).map(|entry| (name, Some(entry))));
        }
        edits.extend(untouched);
        for (name, entry) in work.base {
            if entry.is_submodule() {
                edits.push((name.clone(), Some(entry.clone())));
            }
        }
        repo.edit_index(&edits, any_id).await?;
        let tree = repo.git("write-tree").read_id().await?;
        files::rename(&index, &work.index)?;
        Ok(Snapshot { tree, ignored: listing.ignored.iter().map(|name| names::to_text(name)).collect() })
    }
}

/// Stores these files and puts them in the index. It gives all the entries that the index then has.
async fn read_files(repo: &Repo, work: &WorkTree<'_>, to_read: &BTreeSet<Name>) -> Result<Entries> {
    refuse_huge_files(repo, work, to_read.clone()).await?;
    let update = repo.git("update-index").args(["--add", "--remove", "--replace", "-z", "--stdin"]);
    let output = update.input(names::join(to_read)).try_run().await?.succeeded()?;
    // Git skips a name that some file systems would take for `.git`, such as `.GIT`, and still succeeds.
    let skipped: Vec<&str> = output.stderr.lines().filter_map(|line| line.strip_prefix("Ignoring path ")).collect();
    if !skipped.is_empty() {
        let skipped = names::list(skipped);
        return Err(Error::Conflict(format!("git can't store files with these names: {skipped}; rename them")));
    }
    repo.index_entries().await
}

async fn refuse_huge_files(repo: &Repo, work: &WorkTree<'_>, to_read: BTreeSet<Name>) -> Result<()> {
    let mut huge = Vec::new();
    for (name, found) in metadata_of(work.top, to_read).await? {
        let mut limit = MOST_GROWTH;
        if found.len() > limit
            && let Some(entry) = work.base.get(&name)
        {
            let size = repo.git("cat-file").args(["-s", entry.id.as_str()]).read_text().await?;
            limit += size.parse::<u64>().map_err(|_| crate::entries::unreadable())?;
        }
        if found.len() > limit {
            huge.push(name);
        }
    }
    if huge.is_empty() {
        return Ok(());
    }
    Err(Error::Conflict(format!(
        "a task can't add more than {} GiB to one file: {}; delete the file, or add it to .gitignore",
        MOST_GROWTH >> 30,
        names::list(huge)
    )))
}

/// The files that were read in the second of their last change. Their entries are set again, which marks them as stale.
///
/// A program can keep a file's size and mtime, but not its ctime. Git compares that only to the second, so it would
/// miss a second change within the same second.
async fn recently_changed(top: &Path, read: BTreeSet<Name>, started: i64) -> Result<Vec<Name>> {
    let files = metadata_of(top, read).await?;
    Ok(files.into_iter().filter(|(_, found)| found.ctime() >= started).map(|(name, _)| name).collect())
}

/// Leaves out the files that have gone.
async fn metadata_of(top: &Path, wanted: BTreeSet<Name>) -> Result<Vec<(Name, std::fs::Metadata)>> {
    let top = top.to_owned();
    blocking(move || {
        let mut all = Vec::new();
        for name in wanted {
            if let Some(found) = files::metadata(&top.join(names::as_path(&name)))? {
                all.push((name, found));
            }
        }
        Ok(all)
    })
    .await
}
