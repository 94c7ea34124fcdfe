//! The evidence. A task is ready only if its files are the same tree before its check and after it, when no process of its
//! agent is left to change them.

use jiff::Timestamp;
use towline_base::Error;
use towline_git::ObjectId;
use towline_notify::Notice;
use towline_runs::{Handle, Reason, State};

use super::prepare::CommandProgress;
use super::talk::is_at_work;
use super::{Effects, Next, Worker};
use crate::record::{Check, Halt, Phase};
use crate::review::changed_files;
use crate::{Changes, Evidence, TaskReason, TaskState, prompts};

/// A check that makes a lock file, or formats the code, passes on the same tree the second time.
const MAX_RERUNS: u32 = 2;
/// A shell exits with this if it finds no such program.
const NOT_FOUND: i32 = 127;

/// Why a task's files are not fit to be merged.
struct Failure {
    /// These words are for a person, and follow the task's name.
    cause: String,
    /// These are for the agent.
    prompt: String,
}

impl Worker {
    /// Takes the tree of the task's files, and notes how it differs from the base.
    pub(super) async fn take_tree(&mut self) -> Result<ObjectId, towline_git::Error> {
        let tree = self.checkout.snapshot().await?;
        if self.record.task.tree.as_ref() != Some(&tree) {
            self.note_tree(tree.clone()).await?;
        }
        Ok(tree)
    }

    pub(super) async fn note_tree(&mut self, tree: ObjectId) -> Result<(), towline_git::Error> {
        let files = changed_files(&self.checkout, &self.record.task, &tree).await?;
        let task = &mut self.record.task;
        task.changes = Some(Changes::of(&files));
        task.evidence.take_if(|evidence| evidence.tree != tree);
        task.tree = Some(tree);
        Ok(())
    }

    /// With `hands_back`, a failure goes to the agent.
    pub(super) async fn begin_check(&mut self, hands_back: bool) -> Result<Next, Error> {
        self.read_configured_commands().await?;
        self.record.task.evidence = None;
        let tree = match self.take_tree().await {
            Ok(tree) => tree,
            Err(error) => return self.fail_on_files(error, hands_back).await,
        };
        if !self.record.progress.conflicts.is_empty() {
            let unresolved = match self.checkout.unresolved(&tree, &self.record.progress.conflicts).await {
                Ok(unresolved) => unresolved,
                Err(error) => return self.fail_on_files(error, hands_back).await,
            };
            if let Some(first) = unresolved.first() {
                let cause = format!("{first:?} still holds conflict markers");
                return self
                    .hand_back(Failure { cause, prompt: prompts::conflicts_remain(&unresolved) }, hands_back)
                    .await;
            }
            self.record.progress.conflicts.clear();
        }
        let state = if self.record.task.check.is_some() { TaskState::Checking } else { TaskState::Working };
        self.record.task.enter(state);
        self.record.progress.phase = Phase::Checking(Check { tree, reruns: 0, hands_back });
        Ok(Next::Again)
    }

    pub(super) async fn check(&mut self, check: Check) -> Result<Next, Error> {
        let is_agent_at_work = self.read_agent().is_some_and(|agent| is_at_work(&agent));
        let has_had_turn = self.record.task.turns() > self.record.progress.turns_seen;
        if is_agent_at_work || has_had_turn || self.has_new_message().await? {
            self.cancel_command().await?;
            return Ok(self.go_back_to_talking());
        }
        let Some(command) = self.record.task.check.clone() else { return self.conclude(check, None).await };
        if !self.has_place() {
            return Ok(Next::Wait);
        }
        let is_named = self.record.progress.names_check;
        let handle = match self.run_command(command, is_named, TaskState::Checking).await? {
            CommandProgress::Pending => return Ok(Next::Wait),
            CommandProgress::NotStarted(cause) => {
                return Ok(self.fail(TaskReason::Check, format!("its check did not run: {cause}")));
            }
            CommandProgress::Ended(handle) => handle,
        };
        self.judge_run(check, &handle).await
    }

    /// The agent has a new message, or has gone on by itself. Its files are checked again when it is done.
    fn go_back_to_talking(&mut self) -> Next {
        self.give_up_merge("its agent has gone back to work");
        self.record.progress.resumes_check = true;
        self.take_up();
        Next::Again
    }

    async fn judge_run(&mut self, check: Check, handle: &Handle) -> Result<Next, Error> {
        let run = handle.run();
        let cause = async || Ok::<_, Error>(format!("its check {}", prompts::describe_failure(handle).await?));
        match (run.state, run.reason) {
            (State::Completed, _) if run.exit_code == Some(0) => {
                let passed_at = run.finished_at.unwrap_or_else(Timestamp::now);
                let evidence = Evidence { tree: check.tree.clone(), command: run.command, run_id: run.id, passed_at };
                self.conclude(check, Some(evidence)).await
            }
            (State::Cancelled, _) => {
                Ok(self.begin_halt(Halt::new(TaskState::Stopped, TaskReason::Stopped, "its check was cancelled")))
            }
            (_, Some(Reason::Lost)) if check.reruns < MAX_RERUNS => {
                self.record.progress.phase = Phase::Checking(Check { reruns: check.reruns + 1, ..check });
                Ok(Next::Again)
            }
            // The agent can do nothing about these.
            (_, Some(Reason::Lost | Reason::Spawn)) => Ok(self.fail(TaskReason::Check, cause().await?)),
            _ => {
                // The agent may have removed the program, but more likely its name is mistyped.
                let is_still_missing = run.exit_code == Some(NOT_FOUND) && self.record.task.failed_checks > 0;
                let failure = Failure { cause: cause().await?, prompt: prompts::check_failed(handle).await? };
                self.hand_back(failure, check.hands_back && !is_still_missing).await
            }
        }
    }

    /// Makes the task ready, if its files are still the ones that `check` began with.
    async fn conclude(&mut self, check: Check, evidence: Option<Evidence>) -> Result<Next, Error> {
        // The files are compared before the agent is ended too, since it may yet have to mend something.
        loop {
            let tree = match self.take_tree().await {
                Ok(tree) => tree,
                Err(error) => return self.fail_on_files(error, check.hands_back).await,
            };
            if tree != check.tree && evidence.is_some() {
                return self.check_again(check, tree).await;
            }
            let Some(agent) = &mut self.agent else { break };
            if !agent.close_if_idle().await? {
                return Ok(self.go_back_to_talking());
            }
            self.forget_agent();
        }

        self.record.task.evidence = evidence;
        self.record.task.failed_checks = 0;
        self.record.progress.phase = Phase::Idle;
        if self.has_new_message().await? {
            return Ok(self.go_back_to_talking());
        }
        self.record.task.enter(TaskState::Ready);
        if self.record.progress.merge.is_some() {
            return Ok(self.go_on_merging().await);
        }
        // A person who has edited the files, or asked for the check, needs no word of that.
        let notice = if check.hands_back { Some(Notice::TaskReady(self.record.task.subject())) } else { None };
        self.save(Effects { notice, ..Effects::default() }).await?;
        Ok(Next::Again)
    }

    /// The files have become `tree` while the check ran.
    async fn check_again(&mut self, check: Check, tree: ObjectId) -> Result<Next, Error> {
        if check.reruns < MAX_RERUNS {
            self.record.progress.phase = Phase::Checking(Check { tree, reruns: check.reruns + 1, ..check });
            return Ok(Next::Again);
        }
        let paths: Vec<_> = match self.checkout.changes(&check.tree, &tree).await {
            Ok(changes) => changes.into_iter().map(|change| change.path).collect(),
            Err(error) => return self.fail_on_files(error, check.hands_back).await,
        };
        let first = paths.first().map(String::as_str).unwrap_or_default();
        let cause = format!("its files, such as {first:?}, change each time that its check runs; have git ignore them");
        self.hand_back(Failure { cause, prompt: prompts::files_keep_changing(&paths) }, check.hands_back).await
    }

    /// Git can't make a tree of the files. The agent can mend what it has put there, but not a full disk.
    async fn fail_on_files(&mut self, error: towline_git::Error, hands_back: bool) -> Result<Next, Error> {
        let cause = format!("its files can't be taken as they are: {error}");
        match error {
            towline_git::Error::Conflict(why) => {
                self.hand_back(Failure { cause, prompt: prompts::files_are_unusable(&why) }, hands_back).await
            }
            _ => Ok(self.fail(TaskReason::Checkout, cause)),
        }
    }

    /// Gives a failure to the agent while it has attempts left, and otherwise fails the task.
    async fn hand_back(&mut self, failure: Failure, may_hand_back: bool) -> Result<Next, Error> {
        let base = &self.record.task.base;
        self.give_up_merge(&format!("together with the latest {base}, {}", failure.cause));
        let task = &mut self.record.task;
        if !may_hand_back || task.failed_checks >= task.check_attempts || task.budget_problem().is_some() {
            return Ok(self.fail(TaskReason::Check, failure.cause));
        }
        task.failed_checks += 1;
        task.enter(TaskState::Working);
        self.record.progress.phase = Phase::Talking;
        self.save(Effects::prompting(failure.prompt)).await?;
        Ok(Next::Again)
    }
}
