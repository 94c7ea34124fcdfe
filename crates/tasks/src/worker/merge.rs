//! Updating, merging and pushing. A merge into a base that has moved is an update, a check, and then a merge.

use towline_base::Error;
use towline_git::{Landing, ObjectId};

use super::{Effects, Next, Worker};
use crate::delivery::not_merged;
use crate::record::{Halt, Merge, Phase, Record};
use crate::{Push, TaskReason, TaskState, from_git, prompts};

/// So many files are named in an error.
const MAX_NAMES: usize = 10;

fn names(paths: &[String]) -> String {
    let named: Vec<_> = paths.iter().take(MAX_NAMES).map(|path| format!("{path:?}")).collect();
    match paths.len().saturating_sub(MAX_NAMES) {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

impl Worker {
    /// Begins to bring the base's new commits into the task, if there are any.
    pub(super) async fn begin_update(&mut self) -> Result<(), Error> {
        if self.record.progress.update.is_none() {
            let tip = self.checkout.base_tip().await.map_err(from_git)?;
            if tip == self.record.task.base_commit {
                return Ok(());
            }
            let tree = self.take_tree().await.map_err(from_git)?;
            let update = self.checkout.plan_update(&self.record.task.base_commit, &tip, &tree).await;
            self.record.progress.update = Some(update.map_err(from_git)?);
        }
        self.record.progress.phase = Phase::Updating;
        Ok(())
    }

    pub(super) async fn apply_update(&mut self) -> Result<Next, Error> {
        let Some(update) = self.record.progress.update.clone() else {
            self.record.progress.phase = Phase::Idle;
            return Ok(Next::Again);
        };
        match self.checkout.apply_update(&update).await {
            Ok(()) => {}
            // Someone has edited the files meanwhile, and nothing was changed.
            Err(towline_git::Error::Conflict(cause)) => {
                self.record.progress.update = None;
                self.record.progress.phase = Phase::Idle;
                self.give_up_merge(&cause);
                self.refusal = Some(Error::Conflict(cause));
                return Ok(Next::Again);
            }
            Err(error) => return Ok(self.fail(TaskReason::Checkout, format!("its update was cut off: {error}"))),
        }
        self.record.progress.update = None;
        self.record.task.base_commit = update.tip;
        self.record.task.evidence = None;
        if let Err(error) = self.note_tree(update.tree).await {
            return Ok(self.fail(TaskReason::Checkout, format!("its files can't be read: {error}")));
        }

        let Record { task, progress } = &mut self.record;
        if !update.conflicts.is_empty() {
            let prompt = prompts::conflicts(&task.base, &update.conflicts);
            progress.conflicts.extend(update.conflicts);
            self.take_up();
            self.save(Effects::prompting(prompt)).await?;
            return Ok(Next::Again);
        }
        if task.state == TaskState::Ready || task.reason == Some(TaskReason::Check) {
            task.failed_checks = 0;
            return self.begin_check(true).await;
        }
        // Work that was not finished stays as it was, unless a message waits.
        progress.phase = Phase::Idle;
        self.give_up_merge("it is no longer ready");
        Ok(Next::Again)
    }

    /// Begins to merge `tree`, which is the task's, and has passed its check. If that fails, nothing has changed.
    pub(super) async fn begin_merge(&mut self, tree: ObjectId, actor: String) -> Result<(), Error> {
        let task = &self.record.task;
        let tip = self.checkout.base_tip().await.map_err(from_git)?;
        if tip == task.base_commit {
            self.checkout.check_landing(&tip, &tree).await.map_err(from_git)?;
            let commit = self.checkout.commit(&tip, &tree, &prompts::commit_message(task)).await.map_err(from_git)?;
            self.record.progress.merge = Some(Merge { actor, tree });
            self.record.progress.phase = Phase::Landing(commit);
        } else {
            let update = self.checkout.plan_update(&task.base_commit, &tip, &tree).await.map_err(from_git)?;
            if !update.conflicts.is_empty() {
                return Err(Error::Conflict(format!(
                    "{} has moved, and conflicts with the task in {}; to have its agent resolve that: towline task update {}",
                    task.base,
                    names(&update.conflicts),
                    task.id
                )));
            }
            self.checkout.check_landing(&tip, &update.tree).await.map_err(from_git)?;
            self.record.progress.merge = Some(Merge { actor, tree: update.tree.clone() });
            self.record.progress.update = Some(update);
            self.record.progress.phase = Phase::Updating;
        }
        self.record.task.merge_error = None;
        Ok(())
    }

    /// Takes the next step of a merge that is under way, for a task that is ready.
    pub(super) async fn go_on_merging(&mut self) -> Next {
        self.record.progress.phase = Phase::Idle;
        let Some(Merge { actor, tree }) = self.record.progress.merge.clone() else { return Next::Again };
        if self.record.task.tree.as_ref() != Some(&tree) {
            self.give_up_merge("its files changed while they were checked; review them again");
        } else if let Err(error) = self.begin_merge(tree, actor).await {
            self.give_up_merge(&error.to_string());
        }
        Next::Again
    }

    pub(super) async fn land(&mut self, commit: ObjectId) -> Result<Next, Error> {
        // Another node has failed or discarded it while this one was away, and could not tell whether git had run.
        let task = &self.record.task;
        if task.state != TaskState::Ready
            && !self.checkout.has_landed(&task.base_commit, &commit).await.is_ok_and(|has| has)
        {
            return Ok(self.begin_halt(Halt { state: task.state, reason: task.reason, error: task.error.clone() }));
        }
        match self.checkout.land(&self.record.task.base_commit, &commit).await {
            Ok(Landing::Landed) => {}
            Ok(Landing::BaseMoved) => return Ok(self.go_on_merging().await),
            Err(error) => {
                self.record.progress.phase = Phase::Idle;
                self.give_up_merge(&error.to_string());
                return Ok(Next::Again);
            }
        }
        let Record { task, progress } = &mut self.record;
        let actor = progress.merge.take().map(|merge| merge.actor).unwrap_or_default();
        task.enter(TaskState::Merged);
        task.commit = Some(commit);
        progress.phase = Phase::Closing;
        self.save(Effects::audited(&actor, "task.merge")).await?;
        Ok(Next::Again)
    }

    /// Ends the merge that is under way, if one is. `cause` completes "it was not merged, because".
    pub(super) fn give_up_merge(&mut self, cause: &str) {
        if self.record.progress.merge.take().is_none() {
            return;
        }
        self.record.task.merge_error = Some(cause.into());
        if self.awaits_merge {
            self.refusal = Some(not_merged(self.id(), cause));
        }
    }

    pub(super) async fn push(&mut self, tree: ObjectId) -> Result<(), Error> {
        let task = &self.record.task;
        let pushing = self.checkout.push(&task.base_commit, &tree, &prompts::commit_message(task)).await;
        let pushed = pushing.map_err(from_git)?;
        self.record.task.push = Some(Push { remote: pushed.remote, commit: pushed.commit, tree, said: pushed.said });
        Ok(())
    }
}
