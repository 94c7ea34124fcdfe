//! Makes a task's checkout.

use crate::checkout::{Checkout, Turn};
use crate::error::{Error, Result};
use crate::state::{State, VERSION};
use crate::{files, submodules, user};

impl Checkout {
    /// Checks out the source's commit. A finished checkout is left as it is, and an unfinished one is made afresh.
    pub async fn create(&self) -> Result<()> {
        self.check_id()?;
        files::create_folder(&self.folder)?;
        let turn = self.turn_in_any_state().await?;
        if self.was_created()? {
            return Ok(());
        }
        turn.remove_unfinished().await?;
        let Err(error) = turn.build().await else {
            return Ok(());
        };
        match turn.undo_creation().await {
            Ok(()) => Err(error),
            Err(second) => Err(Error::Failed(format!("{error}; cleaning up failed too: {second}"))),
        }
    }
}

impl Turn<'_> {
    async fn build(&self) -> Result<()> {
        let checkout = self.checkout;
        let commit = &checkout.source.commit;
        let user = self.user().await?;
        if !user.repo.is_branch_name(&checkout.branch).await? {
            let branch = &checkout.branch;
            return Err(Error::Invalid(format!("git does not allow a branch named {branch:?}: choose another name")));
        }
        if user.repo.resolve(&format!("{commit}^{{commit}}")).await?.is_none() {
            let root = checkout.source.root.display();
            return Err(Error::Conflict(format!("the commit {commit} is no longer in {root}: start a new task")));
        }
        self.set_ref(Some(commit)).await?;
        self.build_review(&user).await?;
        self.init_for_submodules(&checkout.submodules_dir()).await?;

        let path = checkout.path();
        files::create_folder(&path)?;
        // Zero workers means one for each processor.
        let repo = self.review.clone().with_work_tree(&path).with_setting("checkout.workers", "0");
        repo.git("read-tree").args(["--reset", "-u", commit.as_str()]).run().await?;
        let submodules = submodules::find(&user, &checkout.source.root, commit, Error::Conflict).await?;
        self.fill_submodules(&submodules).await?;

        let git_dir = path.join(".git");
        self.build_agent_git(&user, &git_dir, commit, commit).await?;
        self.build_submodule_gits(&git_dir, &submodules).await?;
        files::copy_index(&checkout.review_index(), &git_dir.join("index"))?;
        checkout.write(State::Version, VERSION)
    }

    async fn remove_unfinished(&self) -> Result<()> {
        self.remove(self.checkout.folder.join("work")).await?;
        self.remove(self.checkout.submodules_dir()).await?;
        self.remove(self.checkout.folder.join("state")).await?;
        self.remove(self.checkout.review_dir()).await
    }

    /// Removes all that a creation that did not finish has left.
    pub(crate) async fn undo_creation(&self) -> Result<()> {
        self.remove_unfinished().await?;
        if user::is_present(&self.checkout.source.git_dir)? {
            self.set_ref(None).await?;
        }
        Ok(())
    }
}
