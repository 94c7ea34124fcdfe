//! What comes before the agent: the approval of the task's start, its checkout, and its set-up command.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use towline_base::{ApprovalId, Error, RunId, retry};
use towline_gate::{Act, Acted, Approval, Interruption, Permit, Use};
use towline_identity::Caller;
use towline_runs::{Handle, State, TaskShell};

use super::{Effects, Next, Worker};
use crate::command::{Launch, RunningCommand};
use crate::prompts::describe_failure;
use crate::record::{Halt, Phase, PlannedRun};
use crate::{TaskReason, TaskState, Tasks};

/// The wait for the approval of a task's start.
pub(super) struct Admission(CancellationToken);

impl Admission {
    fn begin(tasks: &Arc<Tasks>, id: ApprovalId) -> Self {
        let ended = CancellationToken::new();
        let guard = ended.clone().drop_guard();
        let gate = tasks.host.gate.clone();
        tasks.spawn(async move {
            let hold = || async { gate.hold(&id, &mut HeldStart, std::future::pending::<Interruption>()).await };
            retry::persist("act on an approval", &id, hold).await;
            drop(guard);
        });
        Self(ended)
    }

    pub(super) async fn ended(&mut self) {
        self.0.cancelled().await;
    }
}

/// The task is stored already, and its request can't be edited. So the use of the approval only lets the worker go on.
struct HeldStart;

impl Act for HeldStart {
    async fn act(&mut self, _: Permit<'_>, _: &Approval) -> Acted {
        Acted::DONE
    }
}

/// How a set-up command or a check stands.
pub(super) enum CommandProgress {
    Pending,
    Ended(Handle),
    /// It has no run, for this cause.
    NotStarted(String),
}

impl Worker {
    pub(super) async fn await_approval(&mut self, id: &ApprovalId) -> Result<Next, Error> {
        let admission = self.admission.get_or_insert_with(|| Admission::begin(&self.tasks, id.clone()));
        if !admission.0.is_cancelled() {
            return Ok(Next::Wait);
        }
        let approval = self.tasks.host.gate.approval(id).await?;
        self.admission = None;
        self.record.task.approval_id = None;
        if approval.r#use == Use::Unused {
            return Ok(self.begin_halt(Halt::new(TaskState::Discarded, TaskReason::Denied, approval.refusal())));
        }
        self.take_up();
        Ok(Next::Again)
    }

    pub(super) async fn make_checkout(&mut self) -> Result<Next, Error> {
        if let Err(error) = self.checkout.create().await {
            return Ok(self.fail(TaskReason::Checkout, format!("its checkout could not be made: {error}")));
        }
        self.record.progress.has_checkout = true;
        self.record.progress.phase = Phase::SetUp;
        Ok(Next::Again)
    }

    pub(super) async fn set_up(&mut self) -> Result<Next, Error> {
        if self.record.progress.run.is_none() {
            self.read_configured_commands().await?;
        }
        let Some(command) = self.record.task.setup.clone() else { return Ok(self.finish_setup()) };
        if !self.has_place() {
            return Ok(Next::Wait);
        }
        let is_named = self.record.progress.names_setup;
        let progress = self.run_command(command, is_named, TaskState::Working).await?;
        let handle = match progress {
            CommandProgress::Pending => return Ok(Next::Wait),
            CommandProgress::NotStarted(cause) => {
                return Ok(self.fail(TaskReason::Setup, format!("its set-up command did not run: {cause}")));
            }
            CommandProgress::Ended(handle) => handle,
        };
        let run = handle.run();
        if run.state == State::Completed && run.exit_code == Some(0) {
            return Ok(self.finish_setup());
        }
        let cause = format!("its set-up command {}", describe_failure(&handle).await?);
        Ok(self.fail(TaskReason::Setup, cause))
    }

    fn finish_setup(&mut self) -> Next {
        self.record.progress.is_set_up = true;
        self.record.progress.phase = Phase::Talking;
        Next::Again
    }

    /// A command that the request did not name is the one that the config has now, so a mistake there can be mended.
    pub(super) async fn read_configured_commands(&mut self) -> Result<(), Error> {
        let Some(repo) = self.tasks.repo_of(&self.record.progress.source).await? else { return Ok(()) };
        if !self.record.progress.names_setup && !self.record.progress.is_set_up {
            self.record.task.setup = repo.setup;
        }
        if !self.record.progress.names_check {
            self.record.task.check = repo.check;
        }
        Ok(())
    }

    /// Starts the command of this phase unless that has been done, and says how it stands. Meanwhile the task is in `state`.
    pub(super) async fn run_command(
        &mut self,
        command: String,
        is_named: bool,
        state: TaskState,
    ) -> Result<CommandProgress, Error> {
        if self.command.is_none() {
            if !self.tasks.configured().agents.contains_key(&self.record.task.agent) {
                return Ok(CommandProgress::NotStarted(self.missing_agent()));
            }
            if self.record.progress.run.is_none() {
                let id = RunId::random();
                if self.record.progress.phase == Phase::SetUp {
                    self.record.task.setup_run_id = Some(id.clone());
                } else {
                    self.record.task.check_run_id = Some(id.clone());
                }
                self.record.progress.run = Some(PlannedRun { id, command, is_named });
                self.record.task.enter(state);
                self.save(Effects::default()).await?;
            }
            self.command = self.launch().map(|launch| RunningCommand::start(launch, false));
        }
        let Some(running) = &mut self.command else { return Ok(CommandProgress::Pending) };
        let Some(end) = running.take_end() else {
            let task = &mut self.record.task;
            task.approval_id = running.approval();
            task.enter(if task.approval_id.is_some() { TaskState::Waiting } else { state });
            return Ok(CommandProgress::Pending);
        };

        self.command = None;
        self.record.task.approval_id = None;
        let progress = match end {
            Ok(handle) => CommandProgress::Ended(handle),
            Err(error) if error.may_pass() => return Err(error),
            Err(error) => {
                let never_ran = self.record.progress.run.as_ref().map(|planned| &planned.id);
                self.record.task.setup_run_id.take_if(|id| Some(&*id) == never_ran);
                self.record.task.check_run_id.take_if(|id| Some(&*id) == never_ran);
                CommandProgress::NotStarted(error.to_string())
            }
        };
        self.record.progress.run = None;
        Ok(progress)
    }

    /// Ends the set-up command or the check, if one is under way.
    pub(super) async fn cancel_command(&mut self) -> Result<(), Error> {
        let running = self.command.take().or_else(|| self.launch().map(|launch| RunningCommand::start(launch, true)));
        if let Some(running) = running {
            running.cancel().await?;
        }
        self.record.progress.run = None;
        self.record.task.approval_id = None;
        Ok(())
    }

    /// Returns what runs the planned command, if there is one.
    fn launch(&self) -> Option<Launch> {
        let progress = &self.record.progress;
        let planned = progress.run.clone()?;
        let config = self.tasks.configured();
        // Without its agent in the config, a command is only ever cancelled.
        let agent = config.agents.get(&self.record.task.agent).map(|agent| agent.program.clone()).unwrap_or_default();
        let shell = TaskShell {
            run: planned.id.clone(),
            task: self.id().clone(),
            program: self.workplace().shell(&agent),
            timeout: config.settings.timeout,
        };
        let caller = Caller { task: Some(Arc::new(self.site())), ..progress.caller.clone() };
        Some(Launch { tasks: self.tasks.clone(), planned, shell, caller, door: progress.door })
    }

    pub(super) fn missing_agent(&self) -> String {
        format!("the config no longer has the agent \"{}\"; put it back, and reload", self.record.task.agent)
    }
}
