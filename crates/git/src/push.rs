//! Sends a task's work to a remote, as a branch for a pull request.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use crate::checkout::Checkout;
use crate::commit::{self, Message};
use crate::error::{Error, Result, plain_text, without_credentials};
use crate::lock::Lock;
use crate::names;
use crate::object_id::ObjectId;
use crate::program::Output;
use crate::state::State;
use crate::user::UserRepo;

const TIME_LIMIT: Duration = Duration::from_secs(5 * 60);
const LONGEST_REPLY: usize = 2000;

/// The push goes to a copy of the remote's config that has this name, and lacks the keys below. So no setting makes
/// it force or send more, and git writes no remote-tracking ref in the user's repository.
const REMOTE_COPY: &str = "towline-push";
const KEYS_NOT_COPIED: [&[u8]; 3] = [b"fetch", b"push", b"mirror"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pushed {
    pub remote: String,
    pub commit: ObjectId,
    /// The remote's own lines, such as its link for a pull request.
    pub said: String,
}

impl Checkout {
    /// Makes the task's branch on the remote a commit with this tree. A later push adds a commit on top of the earlier
    /// one, unless the tree is the same.
    pub async fn push(&self, base: &ObjectId, tree: &ObjectId, message: &Message) -> Result<Pushed> {
        self.review()?;
        let _lock = self.push_lock().await?;
        let user = UserRepo::open(&self.source.git_dir, None).await?;
        let remote = self.choose_remote(&user)?;
        self.settle_last_push(&user, &remote).await?;
        let commit = self.commit_for_push(&user, base, tree, message).await?;

        self.write(State::PushTried, commit.as_str())?;
        let output = self.send(&user, &remote, &commit, &[]).await?;
        if !output.status.success() {
            return Err(self.refusal(&remote, &output));
        }
        self.write(State::Pushed, commit.as_str())?;
        Ok(Pushed { remote, commit, said: remote_lines(&output) })
    }

    /// The name of the remote that [`Self::push`] would use.
    pub async fn push_remote(&self) -> Result<String> {
        self.choose_remote(&UserRepo::open(&self.source.git_dir, None).await?)
    }

    /// Pushes have a lock of their own, so that a slow remote holds up no snapshot. Git does not inherit it, since git
    /// can start helpers that stay, such as a shared SSH connection.
    pub(crate) async fn push_lock(&self) -> Result<Lock> {
        Lock::on_file(&self.folder.join("push.lock")).await
    }

    fn choose_remote(&self, user: &UserRepo) -> Result<String> {
        let with_url = user.section("remote").filter(|setting| matches!(setting.key, b"url" | b"pushurl"));
        let remotes: BTreeSet<String> =
            with_url.map(|setting| String::from_utf8_lossy(setting.subsection).into()).collect();
        let mut choices = Vec::new();
        if let Some(branch) = &self.source.base_branch {
            choices.extend(user.value(&format!("branch.{branch}.pushremote")));
            choices.extend(user.value("remote.pushdefault"));
            choices.extend(user.value(&format!("branch.{branch}.remote")));
        } else {
            choices.extend(user.value("remote.pushdefault"));
            choices.extend(self.source.base.split_once('/').map(|(remote, _)| remote.to_owned()));
        }
        choices.push("origin".into());
        if remotes.len() == 1 {
            choices.extend(remotes.first().cloned());
        }
        if let Some(remote) = choices.into_iter().find(|choice| remotes.contains(choice)) {
            return Ok(remote);
        }
        let root = self.source.root.display();
        Err(Error::Conflict(if remotes.is_empty() {
            format!("{root} has no remote to push to: add one with `git remote add origin URL`")
        } else {
            let remotes = names::list(&remotes);
            format!("{root} has several remotes ({remotes}): choose one with `git config remote.pushDefault NAME`")
        }))
    }

    /// Asks the remote whether it has the commit of a push that failed or was cut off. The next commit must build on
    /// one that arrived, and must not bring along one that was refused.
    async fn settle_last_push(&self, user: &UserRepo, remote: &str) -> Result<()> {
        let Some(tried) = self.read_id(State::PushTried)? else {
            return Ok(());
        };
        if self.read_id(State::Pushed)?.as_ref() == Some(&tried) {
            return Ok(());
        }
        let output = self.send(user, remote, &tried, &["--dry-run"]).await?;
        match verdict(&output) {
            Some(line) if line.starts_with('=') => self.write(State::Pushed, tried.as_str()),
            Some(_) => Ok(()),
            None => Err(self.refusal(remote, &output)),
        }
    }

    async fn commit_for_push(
        &self,
        user: &UserRepo,
        base: &ObjectId,
        tree: &ObjectId,
        message: &Message,
    ) -> Result<ObjectId> {
        let turn = self.turn().await?;
        turn.review.require_commit(base).await?;
        let tree = turn.review.tree_of(tree).await?;
        let mut parents = Vec::new();
        if let Some(earlier) = self.read_id(State::Pushed)? {
            if turn.review.tree_of(&earlier).await? == tree {
                return Ok(earlier);
            }
            parents.push(earlier);
        }
        parents.push(base.clone());
        let parents = turn.review.independent(&parents).await?;
        turn.refuse_filters(user, &tree, "take them out of the task, and push again").await?;
        commit::make(&turn.review, user, &tree, &parents, &turn.message(base, message).await?).await
    }

    /// The commit stays in `review.git`, where the user's `git gc` can't prune it before the next push.
    async fn send(&self, user: &UserRepo, remote: &str, commit: &ObjectId, options: &[&str]) -> Result<Output> {
        let mut repo = user.repo.clone().borrowing(&self.review_objects());
        // A remote's path may be relative to the work tree.
        if self.source.root.is_dir() {
            repo = repo.in_folder(&self.source.root);
        }
        for setting in user.section("remote") {
            if setting.subsection == remote.as_bytes() && !KEYS_NOT_COPIED.contains(&setting.key) {
                let key = format!("remote.{REMOTE_COPY}.{}", String::from_utf8_lossy(setting.key));
                repo = repo.with_setting(key, OsStr::from_bytes(setting.value));
            }
        }
        let always = ["--porcelain", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"];
        let refspec = format!("{commit}:refs/heads/{}", self.branch);
        let push = repo.with_setting("credential.interactive", "false").git("push").args(always).args(options);
        // Nobody is there to answer. SSH is made to ask a program that fails, and not the terminal.
        let push = push.env("GIT_ASKPASS", "").env("GCM_INTERACTIVE", "never");
        let push = push.env("SSH_ASKPASS", "false").env("SSH_ASKPASS_REQUIRE", "force");
        push.args([REMOTE_COPY, &refspec]).time_limit(TIME_LIMIT).try_read().await
    }

    fn refusal(&self, remote: &str, output: &Output) -> Error {
        let branch = &self.branch;
        let verdict = verdict(output).unwrap_or_default();
        if verdict.contains("[rejected]") {
            return Error::Conflict(format!(
                "the branch {branch} on {remote} has commits that are not this task's, and Towline never forces a \
                 push: delete or rename that branch there, and push again"
            ));
        }
        if let Some((_, reason)) = verdict.split_once("[remote rejected]") {
            let said = format!("{} {}", plain_text(&without_credentials(reason), 200), remote_lines(output));
            return Error::Conflict(format!(
                "{remote} refused {branch}: {}; put that right, and push again",
                said.trim()
            ));
        }
        Error::Failed(format!(
            "could not push to {remote}: {}; check that `git push {remote}` works in {} without asking anything",
            output.last_words(),
            self.source.root.display()
        ))
    }
}

/// Git's line about the branch: a flag, the refspec and a summary. There is none if the remote was not reached.
fn verdict(output: &Output) -> Option<String> {
    String::from_utf8_lossy(&output.stdout).lines().find(|line| line.contains(":refs/heads/")).map(str::to_owned)
}

fn remote_lines(output: &Output) -> String {
    let lines = output.stderr.lines().filter_map(|line| line.strip_prefix("remote:"));
    // A meter of progress overwrites itself after each carriage return.
    let lines = lines.filter(|line| !line.contains('\r')).map(str::trim).filter(|line| !line.is_empty());
    plain_text(&without_credentials(&lines.collect::<Vec<_>>().join("\n")), LONGEST_REPLY)
}
