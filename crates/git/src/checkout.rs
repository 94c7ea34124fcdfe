//! A task's folder, and taking turns in it. Each operation of [`Checkout`] has a file of its own.

use std::path::PathBuf;

use tempfile::TempDir;

use crate::confinement::ConfineThread;
use crate::error::{Context, Error, Result};
use crate::inspect::Source;
use crate::lock::Lock;
use crate::object_id::ObjectId;
use crate::repo::{Owner, Repo};
use crate::user::{self, UserRepo};
use crate::{files, git_dir};

/// The git side of one task. It holds only paths, so any number of them can stand for the same task.
#[derive(Clone)]
pub struct Checkout {
    pub(crate) folder: PathBuf,
    pub(crate) source: Source,
    pub(crate) id: String,
    pub(crate) branch: String,
    pub(crate) confine_thread: Option<ConfineThread>,
}

/// The sole right to change a task's folder. Every git command that is started from it holds the lock too.
pub(crate) struct Turn<'a> {
    pub(crate) checkout: &'a Checkout,
    pub(crate) lock: Lock,
    /// `review.git`, without a work tree.
    pub(crate) review: Repo,
}

impl Checkout {
    /// `folder` is the task's own. `id` names its ref in the user's repository, and `branch` its branch.
    pub fn new(folder: PathBuf, source: Source, id: &str, branch: &str) -> Self {
        let folder = std::path::absolute(&folder).unwrap_or(folder);
        Self { folder, source, id: id.to_owned(), branch: branch.to_owned(), confine_thread: None }
    }

    /// Where the agent works.
    pub fn path(&self) -> PathBuf {
        let mut name = self.source.root.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        if self.source.root == self.source.git_dir {
            name = name.strip_suffix(".git").unwrap_or(name);
        }
        if matches!(name, "" | "." | "..") {
            name = "repository";
        }
        self.folder.join("work").join(name)
    }

    /// The task's one ref in the user's repository.
    pub fn ref_name(&self) -> String {
        format!("refs/towline/{}", self.id)
    }

    /// The folders of objects that the checkout borrows from. Git can't work there without reading them, and those of
    /// [`Source::borrowed_objects`].
    pub fn shared_objects(&self) -> Vec<PathBuf> {
        vec![self.source.git_dir.join("objects"), self.review_objects(), self.submodules_dir().join("objects")]
    }

    /// Where the base is now.
    pub async fn base_tip(&self) -> Result<ObjectId> {
        user::require_present(&self.source.git_dir)?;
        let Source { base, root, .. } = &self.source;
        let revision = match &self.source.base_branch {
            Some(branch) => format!("refs/heads/{branch}"),
            None if base == self.source.commit.short() => self.source.commit.to_string(),
            None => base.clone(),
        };
        let tip = Repo::at(Owner::User, &self.source.git_dir).resolve(&format!("{revision}^{{commit}}")).await?;
        tip.ok_or_else(|| {
            Error::Conflict(format!("the base {base} is no longer in {}: create it again there", root.display()))
        })
    }

    pub(crate) fn review_dir(&self) -> PathBuf {
        self.folder.join("review.git")
    }

    pub(crate) fn review_objects(&self) -> PathBuf {
        self.review_dir().join("objects")
    }

    pub(crate) fn review_index(&self) -> PathBuf {
        self.review_dir().join("index")
    }

    pub(crate) fn submodules_dir(&self) -> PathBuf {
        self.folder.join("submodules.git")
    }

    /// `review.git`, for commands that only read objects. Those need no turn.
    pub(crate) fn review(&self) -> Result<Repo> {
        if !self.was_created()? {
            return Err(Error::Conflict("this task has no checkout: it has not started yet, or was removed".into()));
        }
        user::require_present(&self.source.git_dir)?;
        Ok(Repo::at(Owner::Towline, &self.review_dir()))
    }

    /// Waits for a turn in a checkout that was created.
    pub(crate) async fn turn(&self) -> Result<Turn<'_>> {
        // Without a folder there is nothing to wait for, and this fails with the reason.
        if !files::exists(&self.folder)? {
            self.review()?;
        }
        let turn = self.turn_in_any_state().await?;
        self.review()?;
        git_dir::copy_shallow_list(&self.source.git_dir, &self.review_dir())?;
        Ok(turn)
    }

    /// Waits for other calls, and for any git command that an earlier daemon left running.
    pub(crate) async fn turn_in_any_state(&self) -> Result<Turn<'_>> {
        let lock = Lock::on_file(&self.folder.join("lock")).await?;
        let review = Repo::at(Owner::Towline, &self.review_dir()).with_lock(Some(&lock));
        let turn = Turn { checkout: self, lock, review };
        turn.remove(self.folder.join("scratch")).await?;
        Ok(turn)
    }
}

impl Turn<'_> {
    pub(crate) async fn user(&self) -> Result<UserRepo> {
        UserRepo::open(&self.checkout.source.git_dir, Some(&self.lock)).await
    }

    /// An empty folder, on the same file system as the checkout. The next turn removes one that a crash left.
    pub(crate) fn scratch(&self) -> Result<TempDir> {
        let parent = self.checkout.folder.join("scratch");
        files::create_folder(&parent)?;
        tempfile::tempdir_in(&parent).context("create a folder in", &parent)
    }

    /// Removes a folder that may be large. The lock is held to the end, even if the caller goes away.
    pub(crate) async fn remove(&self, path: PathBuf) -> Result<()> {
        let lock = self.lock.clone();
        files::blocking(move || {
            let _held = lock;
            files::remove(&path)
        })
        .await
    }

    /// The checkout's path, if the checkout is still there.
    pub(crate) fn work_tree(&self) -> Result<PathBuf> {
        let path = self.checkout.path();
        if !files::is_folder(&path)? {
            return Err(Error::Conflict(format!("the checkout {} is gone: start a new task", path.display())));
        }
        Ok(path)
    }

    /// Points the task's ref in the user's repository at a commit, or deletes it.
    pub(crate) async fn set_ref(&self, commit: Option<&ObjectId>) -> Result<()> {
        self.checkout.set_ref(commit, Some(&self.lock)).await
    }
}

impl Checkout {
    pub(crate) async fn set_ref(&self, commit: Option<&ObjectId>, lock: Option<&Lock>) -> Result<()> {
        self.check_id()?;
        let user = UserRepo::open(&self.source.git_dir, lock).await?;
        let name = self.ref_name();
        let update = || match commit {
            Some(commit) => user.repo.git("update-ref").args(["--no-deref", &name, commit.as_str()]),
            None => user.repo.git("update-ref").args(["--no-deref", "-d", &name]),
        };
        let output = update().try_run().await?;
        if output.status.success() {
            return Ok(());
        }
        // Git has waited for this file to go. The ref is ours, and so was the git that was killed while it wrote it.
        let lock_file = self.source.git_dir.join(format!("{name}.lock"));
        if !files::exists(&lock_file)? {
            return Err(output.failure());
        }
        files::remove(&lock_file)?;
        update().run().await
    }

    pub(crate) fn check_id(&self) -> Result<()> {
        let is_plain = |character: char| character.is_ascii_alphanumeric() || character == '-' || character == '_';
        if self.id.is_empty() || !self.id.chars().all(is_plain) {
            return Err(Error::Invalid(format!("{:?} can't be a task's id: use letters, digits, - and _", self.id)));
        }
        Ok(())
    }
}
