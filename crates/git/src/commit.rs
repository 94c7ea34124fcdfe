//! Makes the one commit that stands for a task's work.

use crate::checkout::{Checkout, Turn};
use crate::error::{Result, plain_text};
use crate::names;
use crate::object_id::ObjectId;
use crate::repo::Repo;
use crate::state::State;
use crate::user::UserRepo;

/// The message of the commit that an update makes on the task's branch.
pub(crate) const UPDATE_MESSAGE: &str = "Bring the latest base into the task";

const LONGEST_MESSAGE: usize = 16 << 10;

/// A commit's message is made of the agent's own commit messages, or else of `fallback`. Then come the trailers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub fallback: String,
    pub trailers: String,
}

impl Checkout {
    /// Makes one commit with exactly this tree and the parent `base`, and copies it into the user's repository. No
    /// commit of the agent's goes with it, and no ref changes.
    pub async fn commit(&self, base: &ObjectId, tree: &ObjectId, message: &Message) -> Result<ObjectId> {
        let turn = self.turn().await?;
        turn.review.require_commit(base).await?;
        let tree = turn.review.tree_of(tree).await?;
        let user = turn.user().await?;
        let text = turn.message(base, message).await?;
        let commit = make(&turn.review, &user, &tree, std::slice::from_ref(base), &text).await?;
        turn.copy_to_user(&user, &commit, &[base]).await?;
        Ok(commit)
    }
}

/// Makes a commit in the user's name.
pub(crate) async fn make(
    repo: &Repo,
    user: &UserRepo,
    tree: &ObjectId,
    parents: &[ObjectId],
    message: &str,
) -> Result<ObjectId> {
    let identity = user.identity();
    let mut git = repo.git("commit-tree").arg(tree.as_str()).input(format!("{message}\n"));
    for parent in parents {
        git = git.args(["-p", parent.as_str()]);
    }
    git = git.env("GIT_AUTHOR_NAME", &identity.name).env("GIT_AUTHOR_EMAIL", &identity.email);
    git = git.env("GIT_COMMITTER_NAME", &identity.name).env("GIT_COMMITTER_EMAIL", &identity.email);
    git.read_id().await
}

impl Turn<'_> {
    pub(crate) async fn message(&self, base: &ObjectId, message: &Message) -> Result<String> {
        let mut text = plain_text(&self.agent_messages(base).await?, LONGEST_MESSAGE);
        if text.trim().is_empty() {
            text = plain_text(&message.fallback, LONGEST_MESSAGE);
        }
        if text.trim().is_empty() {
            text = format!("Task {}", self.checkout.id);
        }
        let trailers = plain_text(&message.trailers, LONGEST_MESSAGE);
        Ok(if trailers.is_empty() { text } else { format!("{text}\n\n{trailers}") })
    }

    /// The messages of the agent's commits, oldest first.
    async fn agent_messages(&self, base: &ObjectId) -> Result<String> {
        let head = self.agent_head().await?;
        let earlier_bases = self.checkout.read_commit(State::AllBases)?;
        let log = self.review.git("log").args(["-z", "--reverse", "--topo-order", "--format=%B", head.as_str()]);
        let log = log.args(["--not", base.as_str(), earlier_bases.as_str(), "--"]);
        let output = log.read_at_most(2 * LONGEST_MESSAGE).await?;
        let mut messages = Vec::new();
        for bytes in names::split(&output.stdout) {
            let message = String::from_utf8_lossy(bytes).trim().to_owned();
            if !message.is_empty() && message != UPDATE_MESSAGE {
                messages.push(message);
            }
        }
        Ok(messages.join("\n\n"))
    }

    /// Copies a commit of `review.git` with all that it needs. The user's repository must have the `known` commits.
    pub(crate) async fn copy_to_user(&self, user: &UserRepo, commit: &ObjectId, known: &[&ObjectId]) -> Result<()> {
        let scratch = self.scratch()?;
        let pack = scratch.path().join("pack");
        self.review.try_pack(commit, known, &[], &pack).await?.succeeded()?;
        user.repo.try_add_pack(&pack, &[]).await?.succeeded()?;
        Ok(())
    }
}
