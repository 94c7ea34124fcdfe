//! Moves the user's base branch to a task's commit.
//!
//! One git command changes the files, the index and the branch. It finishes by itself if the daemon is killed, and
//! until then it holds the task's lock and a lock on the user's repository.

mod uncommitted;
mod worktrees;

use std::collections::HashSet;
use std::time::Duration;

use self::uncommitted::Done;
use self::worktrees::Worktree;
use crate::checkout::{Checkout, Turn};
use crate::error::{Error, Result};
use crate::lock::Lock;
use crate::object_id::ObjectId;
use crate::program::{Git, Output};
use crate::repo::Repo;
use crate::state::State;
use crate::user::UserRepo;

/// Ending git would leave the user's files half-written, so that is the last resort.
const TIME_LIMIT: Duration = Duration::from_secs(60 * 60);

/// What git says when it refuses to overwrite work.
const IN_THE_WAY: [&str; 4] = ["would be overwritten", "would be removed", "would lose untracked", "not uptodate"];

const WAY_OUT_OF_FILTERS: &str = "take them out of the task, and add them yourself after the merge";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Landing {
    /// The commit is in the branch.
    Landed,
    /// The branch is no longer at the base, and nothing changed.
    BaseMoved,
}

/// One attempt to land on a branch, with both locks held.
struct Attempt<'a> {
    turn: Turn<'a>,
    repository_lock: Lock,
    user: UserRepo,
    branch: &'a str,
}

impl Checkout {
    /// Fails with a conflict if landing this tree would be refused, and changes nothing. A base that has moved is no
    /// reason to refuse: the files that the task changed are then looked at as the branch has them now.
    pub async fn check_landing(&self, base: &ObjectId, tree: &ObjectId) -> Result<()> {
        let attempt = Attempt::begin(self).await?;
        let turn = &attempt.turn;
        turn.review.require_commit(base).await?;
        let tree = turn.review.tree_of(tree).await?;
        let tip = self.base_tip().await?;
        turn.refuse_filters(&attempt.user, &tree, WAY_OUT_OF_FILTERS).await?;
        let Some(worktree) = worktrees::find(&self.source, attempt.branch).await? else {
            return Ok(());
        };
        let changed: HashSet<_> =
            turn.review.differences(base, &tree).await?.into_iter().map(|file| file.name).collect();
        let mut differences = turn.review.differences(&tip, &tree).await?;
        differences.retain(|file| changed.contains(&file.name));
        let is_repeat = self.read(State::LandingStarted)? == landing_key(base, &tree);
        let repo = attempt.open(&worktree).await?;
        turn.refuse_uncommitted_work(&repo, &worktree.top, differences, is_repeat).await?;
        Ok(())
    }

    /// Whether an earlier call has landed `commit`. This changes nothing.
    pub async fn has_landed(&self, base: &ObjectId, commit: &ObjectId) -> Result<bool> {
        Ok(Attempt::begin(self).await?.outcome(base, commit).await? == Some(Landing::Landed))
    }

    /// Moves the base branch from `base` to `commit`. A work tree that has the branch checked out follows, and keeps
    /// the user's changes to other files. It is safe to repeat.
    pub async fn land(&self, base: &ObjectId, commit: &ObjectId) -> Result<Landing> {
        let attempt = Attempt::begin(self).await?;
        let repo = &attempt.user.repo;
        repo.require_commit(commit).await?;
        if let Some(landing) = attempt.outcome(base, commit).await? {
            return Ok(landing);
        }
        if !repo.is_ancestor(base, commit).await? {
            return Err(Error::Invalid(format!("{commit} is not based on {base}: make the commit again")));
        }
        attempt.turn.refuse_filters(&attempt.user, commit, WAY_OUT_OF_FILTERS).await?;
        let output = match worktrees::find(&self.source, attempt.branch).await? {
            Some(worktree) => attempt.fast_forward(&worktree, base, commit).await?,
            None => Some(attempt.swap_ref(base, commit).await?),
        };
        if let Some(landing) = attempt.outcome(base, commit).await? {
            return Ok(landing);
        }
        Err(match output {
            Some(output) if !output.status.success() => {
                Error::Failed(format!("{}; when that is put right, merge again to finish", output.failure()))
            }
            _ => Error::Conflict(format!("{} was switched away from during the merge: merge again", attempt.branch)),
        })
    }
}

/// A repeat may come with a new commit of the same tree.
fn landing_key(base: &ObjectId, tree: &ObjectId) -> String {
    format!("{base} {tree}")
}

impl<'a> Attempt<'a> {
    async fn begin(checkout: &'a Checkout) -> Result<Self> {
        let Some(branch) = &checkout.source.base_branch else {
            return Err(Error::Conflict(format!(
                "the base {} is not a local branch, so there is nothing to merge into: push the task instead",
                checkout.source.base
            )));
        };
        let turn = checkout.turn().await?;
        let repository_lock = Lock::on_folder(&checkout.source.git_dir).await?;
        let user = turn.user().await?;
        Ok(Self { turn, repository_lock, user, branch })
    }

    /// How the landing has ended, or `None` while the branch is still at the base.
    async fn outcome(&self, base: &ObjectId, commit: &ObjectId) -> Result<Option<Landing>> {
        let checkout = self.turn.checkout;
        let tip = checkout.base_tip().await?;
        if self.user.repo.is_ancestor(commit, &tip).await? {
            checkout.clear(State::LandingStarted)?;
            return Ok(Some(Landing::Landed));
        }
        Ok(if tip == *base { None } else { Some(Landing::BaseMoved) })
    }

    /// A work tree can have config of its own.
    async fn open(&self, worktree: &Worktree) -> Result<Repo> {
        let user = UserRepo::open(&worktree.git_dir, Some(&self.turn.lock)).await?;
        Ok(user.repo.with_work_tree(&worktree.top))
    }

    fn reflog_message(&self) -> String {
        format!("towline: merge task {}", self.turn.checkout.id)
    }

    async fn run(&self, git: Git) -> Result<Output> {
        git.holding(&self.repository_lock).time_limit(TIME_LIMIT).try_run().await
    }

    async fn swap_ref(&self, base: &ObjectId, commit: &ObjectId) -> Result<Output> {
        let name = format!("refs/heads/{}", self.branch);
        let update = self.user.repo.git("update-ref").args(["-m", &self.reflog_message()]);
        self.run(update.args([&name, commit.as_str(), base.as_str()])).await
    }

    /// Gives `None`, with nothing changed, if the user has just moved the branch or left it.
    async fn fast_forward(&self, worktree: &Worktree, base: &ObjectId, commit: &ObjectId) -> Result<Option<Output>> {
        let checkout = self.turn.checkout;
        let repo = self.open(worktree).await?;
        let key = landing_key(base, &repo.tree_of(commit).await?);
        let is_repeat = checkout.read(State::LandingStarted)? == key;
        let differences = repo.differences(base, commit).await?;
        let done = self.turn.refuse_uncommitted_work(&repo, &worktree.top, differences, is_repeat).await?;

        // `git merge` moves whichever branch is checked out, and looking at the files took a while.
        let head = repo.git("rev-parse").args(["HEAD", "--symbolic-full-name", "HEAD"]).read_text().await?;
        if head != format!("{base}\nrefs/heads/{}", self.branch) {
            return Ok(None);
        }
        checkout.write(State::LandingStarted, &key)?;
        let output = if done.staged.is_empty() && done.unstaged.is_empty() {
            self.merge(&repo, commit).await?
        } else {
            self.finish(&repo, &done, base, commit).await?
        };
        // Git checks too before it changes a file. It sees what was edited a moment ago, and what is only staged.
        if IN_THE_WAY.iter().any(|phrase| output.stderr.contains(phrase)) {
            if !is_repeat {
                checkout.clear(State::LandingStarted)?;
            }
            return Err(Error::Conflict(format!(
                "uncommitted work in {} is in the way: commit, stash or move it, and merge again (git: {})",
                worktree.top.display(),
                output.last_words()
            )));
        }
        Ok(Some(output))
    }

    async fn merge(&self, repo: &Repo, commit: &ObjectId) -> Result<Output> {
        let repo = repo.clone().with_setting(format!("branch.{}.mergeOptions", self.branch), "");
        let options = ["--ff-only", "--quiet", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures"];
        let merge = repo.git("merge").args(options).arg(commit.as_str());
        self.run(merge.env("GIT_REFLOG_ACTION", self.reflog_message())).await
    }

    /// `git merge` can't go on from half-way, so this does its steps one by one. A repeat picks up after any of them.
    async fn finish(&self, repo: &Repo, done: &Done, base: &ObjectId, commit: &ObjectId) -> Result<Output> {
        let scratch = self.turn.scratch()?;
        let draft = repo.clone().with_index(&scratch.path().join("index"));
        draft.git("read-tree").arg(base.as_str()).run().await?;
        draft.edit_index(&done.staged, base).await?;
        draft.edit_index(&done.unstaged, base).await?;
        let half_way = draft.git("write-tree").read_id().await?;

        repo.edit_index(&done.unstaged, base).await?;
        repo.git("update-index").args(["-q", "--refresh"]).run().await?;
        let output = self.run(repo.git("read-tree").args(["-m", "-u", half_way.as_str(), commit.as_str()])).await?;
        if output.status.success() { self.swap_ref(base, commit).await } else { Ok(output) }
    }
}
