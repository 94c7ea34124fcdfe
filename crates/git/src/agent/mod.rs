//! Takes the agent's own commits into `review.git`.
//!
//! Git never opens the agent's `.git`, not even to fetch from it: its config can make some versions of git run a
//! program, and its links can lead to a repository that the agent may not read. We copy the object files instead, and
//! git checks each object as it takes it from that copy. What is broken is left out.

mod folder;
mod refs;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use self::folder::Folder;
pub(crate) use self::refs::Refs;
use crate::checkout::Turn;
use crate::error::{Context, Result};
use crate::object_id::ObjectId;
use crate::program::Output;
use crate::state::State;
use crate::{files, git_dir};

/// Objects past this many bytes stay in the agent's `.git`. Without a limit, a sparse file there could fill the disk.
const MOST_COPIED: u64 = 2 << 30;

impl Turn<'_> {
    /// The commit that the agent is on, or the last one that could be read. `review.git` has it.
    pub(crate) async fn agent_head(&self) -> Result<ObjectId> {
        let known = self.checkout.read_commit(State::AgentHead)?;
        let Some(head) = self.read_refs().await?.head else {
            return Ok(known);
        };
        if head == known || !self.take_commits(BTreeSet::from([head.clone()])).await?.is_empty() {
            return Ok(known);
        }
        self.checkout.write(State::AgentHead, head.as_str())?;
        Ok(head)
    }

    /// The agent's refs, as far as their commits could be taken. The head is that of [`Self::agent_head`].
    pub(crate) async fn agent_refs(&self) -> Result<Refs> {
        let mut refs = self.read_refs().await?;
        let broken = self.take_commits(refs.commits().into_iter().collect()).await?;
        refs.branches.retain(|_, commit| !broken.contains(commit));
        refs.stashes.retain(|stash| !broken.contains(&stash.commit));
        refs.head = Some(self.agent_head().await?);
        Ok(refs)
    }

    async fn read_refs(&self) -> Result<Refs> {
        let path = self.checkout.path().join(".git");
        files::blocking(move || Ok(Folder::open(&path).map(|git_dir| Refs::read(&git_dir)).unwrap_or_default())).await
    }

    /// Takes these commits with their history, and gives those that could not be taken.
    async fn take_commits(&self, commits: BTreeSet<ObjectId>) -> Result<BTreeSet<ObjectId>> {
        let missing = self.missing_commits(commits).await?;
        if missing.is_empty() {
            return Ok(missing);
        }
        let scratch = self.scratch()?;
        let objects = scratch.path().join("objects");
        git_dir::write_alternates(&objects, &[self.checkout.review_objects()])?;
        let from = self.checkout.path().join(".git");
        let to = objects.clone();
        files::blocking(move || copy_objects(&from, &to)).await?;

        let copy = self.review.clone().with_variable("GIT_OBJECT_DIRECTORY", &objects);
        let bases = self.checkout.read_commit(State::AllBases)?;
        let pack = scratch.path().join("pack");
        for commit in &missing {
            // `--local` leaves out what `review.git` has or borrows already, and `--window=0` the search for deltas.
            if was_sound(&copy.try_pack(commit, &[&bases], &["--local", "--window=0"], &pack).await?)? {
                was_sound(&self.review.try_add_pack(&pack, &["--strict"]).await?)?;
            }
        }
        self.remove(objects).await?;
        self.missing_commits(missing).await
    }

    async fn missing_commits(&self, mut commits: BTreeSet<ObjectId>) -> Result<BTreeSet<ObjectId>> {
        let question: String = commits.iter().map(|commit| format!("{commit}\n")).collect();
        let check = self.review.git("cat-file").arg("--batch-check=%(objectname) %(objecttype)").input(question);
        let answer = check.read_text().await?;
        commits.retain(|commit| !answer.lines().any(|line| line == format!("{commit} commit")));
        Ok(commits)
    }
}

/// Tells broken objects, which we go on without, from a failure of our own disk.
fn was_sound(output: &Output) -> Result<bool> {
    if !output.status.success() && output.could_not_write() {
        return Err(output.failure());
    }
    Ok(output.status.success())
}

/// Links or copies loose objects and packs. It leaves out `info/alternates`, and all else that could lead git astray.
fn copy_objects(git_dir: &Path, to: &Path) -> Result<()> {
    let Some(objects) = Folder::open(git_dir).and_then(|git_dir| git_dir.folder("objects")) else {
        return Ok(());
    };
    let is_hex = |name: &str| name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mut room = MOST_COPIED;
    for folder_name in objects.names() {
        if folder_name != "pack" && !is_hex(&folder_name) {
            continue;
        }
        let Some(folder) = objects.folder(&folder_name) else {
            continue;
        };
        files::create_folder(&to.join(&folder_name))?;
        for name in folder.names() {
            if (is_hex(&name) || name.ends_with(".pack") || name.ends_with(".idx"))
                && let Some(file) = folder.file(&name)
                && file.metadata().is_ok_and(|found| found.len() <= room)
            {
                let path = to.join(&folder_name).join(&name);
                // A link is much quicker. The agent may have replaced the file since we opened it.
                if folder.link(&name, &path) {
                    if !files::metadata(&path)?.is_some_and(|found| found.is_file()) {
                        files::remove(&path)?;
                    }
                    continue;
                }
                let mut copy = File::create(&path).context("write", &path)?;
                room -= std::io::copy(&mut file.take(room), &mut copy).context("write", &path)?;
            }
        }
    }
    Ok(())
}
