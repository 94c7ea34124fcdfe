//! Brings a merge that was worked out into the checkout: first the files, and then a fresh `.git`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::agent::Refs;
use crate::checkout::{Checkout, Turn};
use crate::commit::{self, UPDATE_MESSAGE};
use crate::disk::{Disk, Found};
use crate::entries::Difference;
use crate::error::{Context, Error, Result};
use crate::files;
use crate::merge::Update;
use crate::names::{self, Name};
use crate::object_id::ObjectId;
use crate::overwrite::Version;
use crate::repo::Repo;
use crate::state::State;
use crate::submodules::{self, Submodule};
use crate::user::UserRepo;

impl Checkout {
    /// Makes the checkout's files the merged tree, and commits that on the task's branch. No process of the agent may
    /// run meanwhile. After a crash, call it again with the same update.
    pub async fn apply_update(&self, update: &Update) -> Result<()> {
        let turn = self.turn().await?;
        let key = format!("{} {} {}", update.tip, update.old_tree, update.tree);
        if self.read(State::UpdateDone)? == key {
            return self.clear(State::UpdateStarted);
        }
        let top = turn.work_tree()?;
        turn.review.require_commit(&update.tip).await?;
        turn.finish_swap()?;
        let is_repeat = self.read(State::UpdateStarted)? == key;
        if !is_repeat {
            turn.refuse_later_edits(update).await?;
        }
        let user = turn.user().await?;
        let submodules = submodules::find(&user, &self.source.root, &update.tip, Error::Conflict).await?;
        let outdated = turn.outdated_submodules(update, &submodules).await?;
        turn.refuse_overwriting(&top, update, &outdated, is_repeat).await?;

        turn.keep_base_alive(&user, &update.tip).await?;
        self.clear(State::UpdateDone)?;
        self.write(State::UpdateStarted, &key)?;
        for folder in &outdated {
            turn.set_contents_aside(&top, folder)?;
        }
        turn.write_files(&top, update).await?;
        turn.fill_submodules(&submodules).await?;
        let head = turn.prepare_git(&user, &top, update, &submodules).await?;
        turn.set_git_aside(&top)?;
        turn.finish_swap()?;
        self.write(State::AgentHead, head.as_str())?;
        self.write(State::Base, update.tip.as_str())?;
        self.write(State::UpdateDone, &key)?;
        self.clear(State::UpdateStarted)
    }
}

impl Turn<'_> {
    async fn refuse_later_edits(&self, update: &Update) -> Result<()> {
        let planned = self.review.tree_of(&update.old_tree).await?;
        let edited = self.review.differences(&planned, &self.snapshot().await?).await?;
        if edited.is_empty() {
            return Ok(());
        }
        Err(edited_meanwhile(edited.iter().map(|file| &file.name)))
    }

    /// What is in the `outdated` folders will be set aside, so it is not in the way.
    async fn refuse_overwriting(
        &self,
        top: &Path,
        update: &Update,
        outdated: &BTreeSet<Name>,
        is_repeat: bool,
    ) -> Result<()> {
        let differences = self.review.differences(&update.old_tree, &self.review.tree_of(&update.tree).await?).await?;
        let survey = self.survey(&self.review.clone().with_work_tree(top), top, differences).await?;
        let is_outdated = |name: &Name| names::parents(name).any(|folder| outdated.contains(folder));
        let mut in_the_way = survey.obstacles;
        in_the_way.retain(|name| !is_outdated(name));
        let mut edited = Vec::new();
        for (file, version) in survey.files {
            in_the_way.remove(&file.name);
            if version != Version::Other
                || is_outdated(&file.name)
                || (is_repeat && self.is_half_written(top, &file).await?)
            {
                continue;
            }
            if file.old.is_none() {
                in_the_way.insert(file.name);
            } else if is_repeat {
                edited.push(file.name);
            }
        }
        if !edited.is_empty() {
            return Err(edited_meanwhile(edited));
        }
        if !in_the_way.is_empty() {
            return Err(Error::Conflict(format!(
                "the update would overwrite ignored or new files in the checkout: {}; move them away, and update again",
                names::list(in_the_way)
            )));
        }
        Ok(())
    }

    /// Whether a file holds the start of its new content, as it does if git was killed or the disk filled up.
    async fn is_half_written(&self, top: &Path, file: &Difference) -> Result<bool> {
        let path = top.join(names::as_path(&file.name));
        let Some(new) = file.new.as_ref().filter(|entry| !entry.is_submodule()) else {
            return Ok(false);
        };
        let Some(found) = files::metadata(&path)?.filter(|found| found.is_file()) else {
            return Ok(false);
        };
        let mut content = self.review.git("cat-file").args(["blob", new.id.as_str()]).read().await?;
        // Git may have written each newline as CRLF.
        if found.len() > 2 * content.len() as u64 {
            return Ok(false);
        }
        let mut written = files::read(&path)?;
        written.retain(|&byte| byte != b'\r');
        content.retain(|&byte| byte != b'\r');
        Ok(content.starts_with(&written))
    }

    /// Moves the task's ref to the new base. If the branch was rewritten, the agent's commits still need the old
    /// base, so the ref goes to a commit that has both as parents.
    async fn keep_base_alive(&self, user: &UserRepo, tip: &ObjectId) -> Result<()> {
        let earlier = self.checkout.read_commit(State::AllBases)?;
        let parents = self.review.independent(&[tip.clone(), earlier]).await?;
        let all = match &parents[..] {
            [only] => only.clone(),
            _ => {
                let message = format!("Keep the bases of task {}", self.checkout.id);
                commit::make(&user.repo, user, &self.review.tree_of(tip).await?, &parents, &message).await?
            }
        };
        self.set_ref(Some(&all)).await?;
        self.checkout.write(State::AllBases, all.as_str())
    }

    /// Writes the files that differ between the two trees, whatever is there, and no others.
    async fn write_files(&self, top: &Path, update: &Update) -> Result<()> {
        let scratch = self.scratch()?;
        let repo = self.review.clone().with_work_tree(top).with_index(&scratch.path().join("index"));
        repo.git("read-tree").arg(update.old_tree.as_str()).run().await?;
        let switch = repo.git("read-tree").args(["--reset", "-u", update.old_tree.as_str(), update.tree.as_str()]);
        let output = switch.try_run().await?.succeeded()?;
        // Git only warns when it can't delete a file.
        if output.stderr.contains("Permission denied") { Err(output.failure()) } else { Ok(()) }
    }

    /// Builds the checkout's next `.git`, with the merge as its head, and gives that commit.
    async fn prepare_git(
        &self,
        user: &UserRepo,
        top: &Path,
        update: &Update,
        submodules: &[Submodule],
    ) -> Result<ObjectId> {
        let mut refs = self.agent_refs().await?;
        // The new `.git` has its own branches of these two names.
        let mut parents = Vec::from_iter(refs.head.take());
        parents.extend(refs.branches.remove(&self.checkout.branch));
        parents.extend(refs.branches.remove(&self.checkout.source.base));
        parents.push(update.tip.clone());
        let parents = self.review.independent(&parents).await?;
        let head = match &parents[..] {
            [only] if self.review.tree_of(only).await? == update.tree => only.clone(),
            _ => commit::make(&self.review, user, &update.tree, &parents, UPDATE_MESSAGE).await?,
        };

        let scratch = self.scratch()?;
        let git_dir = scratch.path().join("git");
        let repo = self.build_agent_git(user, &git_dir, &update.tip, &head).await?;
        self.build_submodule_gits(&git_dir, submodules).await?;
        restore_refs(&repo, &refs).await?;
        // From our index, git learns which files it need not read again.
        let index = git_dir.join("index");
        files::copy_index(&self.checkout.review_index(), &index)?;
        let with_index = self.review.clone().with_work_tree(top).with_index(&index);
        with_index.git("read-tree").args(["--reset", head.as_str()]).run().await?;
        files::rename(&git_dir, &self.next_git())?;
        Ok(head)
    }

    fn next_git(&self) -> PathBuf {
        self.checkout.folder.join("next.git")
    }

    /// Puts the prepared `.git` in place if the old one has gone. If that is still there, a new one will be prepared.
    pub(crate) fn finish_swap(&self) -> Result<()> {
        let next = self.next_git();
        let git_dir = self.checkout.path().join(".git");
        if files::exists(&next)? && !files::exists(&git_dir)? {
            return files::rename(&next, &git_dir);
        }
        files::remove(&next)
    }

    /// Moves whatever is called `.git` out of a checkout. It may hold what we could not read, so it is kept.
    pub(crate) fn set_git_aside(&self, top: &Path) -> Result<()> {
        files::unprotect(top).context("open", top)?;
        let git_dir = top.join(".git");
        if !files::exists(&git_dir)? {
            return Ok(());
        }
        files::rename(&git_dir, &self.free_place_aside()?)
    }

    /// Empties a folder of the checkout, if it is one. Build output goes too, since it is for the old files.
    fn set_contents_aside(&self, top: &Path, name: &[u8]) -> Result<()> {
        let mut disk = Disk::new(top);
        if disk.look(name)? != Found::Folder {
            return Ok(());
        }
        let folder = disk.path(name);
        let place = self.free_place_aside()?;
        files::unprotect(&folder).context("open", &folder)?;
        for entry in fs::read_dir(&folder).context("read", &folder)? {
            let entry = entry.context("read", &folder)?;
            files::create_folder(&place)?;
            files::rename(&entry.path(), &place.join(entry.file_name()))?;
        }
        Ok(())
    }

    fn free_place_aside(&self) -> Result<PathBuf> {
        let old = self.checkout.folder.join("set-aside");
        files::create_folder(&old)?;
        let mut number = 1;
        while files::exists(&old.join(number.to_string()))? {
            number += 1;
        }
        Ok(old.join(number.to_string()))
    }
}

fn edited_meanwhile<T: AsRef<[u8]>>(files: impl IntoIterator<Item = T>) -> Error {
    Error::Conflict(format!("files in the checkout changed during the update: {}; update again", names::list(files)))
}

/// Gives a new `.git` the agent's other branches and its stashes.
async fn restore_refs(repo: &Repo, refs: &Refs) -> Result<()> {
    for (name, commit) in &refs.branches {
        if !repo.is_branch_name(name).await? {
            continue;
        }
        let output = repo.git("update-ref").args([&format!("refs/heads/{name}"), commit.as_str()]).try_run().await?;
        // A name that clashes with one of ours, as `main/x` does with `main`, stays in the old `.git`.
        if !output.stderr.contains("exists; cannot create") {
            output.succeeded()?;
        }
    }
    for stash in &refs.stashes {
        let message = if stash.message.is_empty() { "stash" } else { &stash.message };
        let options = ["--create-reflog", "-m", message, "refs/stash", stash.commit.as_str()];
        repo.git("update-ref").args(options).run().await?;
    }
    Ok(())
}
