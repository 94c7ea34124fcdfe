//! Ends a task's checkout, and later all that is left of the task.

use crate::checkout::{Checkout, Turn};
use crate::error::{Error, Result};
use crate::object_id::ObjectId;
use crate::state::State;
use crate::{commit, files, user};

impl Checkout {
    /// Points the task's ref at a commit with the final snapshot, and only then removes the checkout. That commit's
    /// first parent is `base`, and the others keep the agent's own commits, branches and stashes.
    ///
    /// It gives the final tree, or `None` if no checkout was ever made. It is safe to repeat.
    pub async fn close(&self, base: &ObjectId) -> Result<Option<ObjectId>> {
        if !files::exists(&self.folder)? {
            return Ok(None);
        }
        let turn = self.turn_in_any_state().await?;
        if !self.was_created()? {
            turn.undo_creation().await?;
            return Ok(None);
        }
        drop(turn);

        let turn = self.turn().await.map_err(|error| self.left_in_place(error))?;
        let has_checkout = files::is_folder(&self.path())?;
        let kept = match self.read_id(State::Kept)? {
            Some(kept) if !has_checkout => kept,
            _ => turn.keep_work(base, has_checkout).await.map_err(|error| self.left_in_place(error))?,
        };
        // The checkout goes in one step, so that no repeat takes a snapshot of half of it.
        let closed = self.folder.join("closed");
        if has_checkout {
            turn.remove(closed.clone()).await?;
            files::rename(&self.path(), &closed)?;
        }
        if files::exists(&closed)? {
            turn.set_git_aside(&closed)?;
            turn.remove(closed).await?;
        }
        Ok(Some(turn.review.tree_of(&kept).await?))
    }

    /// Removes the task's folder and its ref, whatever state they are in.
    pub async fn remove(&self) -> Result<()> {
        if files::exists(&self.folder)? {
            let _no_push = self.push_lock().await?;
            let turn = self.turn_in_any_state().await?;
            self.clear(State::Version)?;
            turn.remove(self.folder.clone()).await?;
        }
        // Deleting a ref takes a little space, which removing the folder has freed.
        if user::is_present(&self.source.git_dir)? {
            self.set_ref(None, None).await?;
        }
        Ok(())
    }

    fn left_in_place(&self, error: Error) -> Error {
        match error {
            Error::Conflict(cause) if self.path().is_dir() => {
                Error::Conflict(format!("{cause} (the work is still in {})", self.path().display()))
            }
            other => other,
        }
    }
}

impl Turn<'_> {
    async fn keep_work(&self, base: &ObjectId, has_checkout: bool) -> Result<ObjectId> {
        let checkout = self.checkout;
        self.review.require_commit(base).await?;
        let tree = if has_checkout {
            self.finish_swap()?;
            self.snapshot().await?
        } else {
            // Somebody deleted the checkout, so the last snapshot is all that there is.
            let scratch = self.scratch()?;
            let index = scratch.path().join("index");
            files::copy_index(&checkout.review_index(), &index)?;
            self.review.clone().with_index(&index).git("write-tree").read_id().await?
        };

        let all_bases = checkout.read_commit(State::AllBases)?;
        let mut others = self.agent_refs().await?.commits();
        others.extend([all_bases.clone(), base.clone()]);
        let mut parents = vec![base.clone()];
        parents.extend(self.review.independent(&others).await?.into_iter().filter(|commit| commit != base));

        let user = self.user().await?;
        let message = format!("Keep the work of task {}", checkout.id);
        let kept = commit::make(&self.review, &user, &tree, &parents, &message).await?;
        self.copy_to_user(&user, &kept, &[base, &all_bases]).await?;
        self.set_ref(Some(&kept)).await?;
        checkout.write(State::Kept, kept.as_str())?;
        Ok(kept)
    }
}
