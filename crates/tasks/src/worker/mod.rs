//! The worker that owns one task. It takes the step that the task's phase calls for, again and again, until it has to wait.
//! Only then does it take an order, so no order finds a merge or an update half done.

mod check;
mod commit;
mod halt;
mod merge;
mod prepare;
mod steer;
mod talk;

use std::sync::Arc;

use futures_util::future::OptionFuture;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use towline_agents::{TaskAgent, task_queue};
use towline_base::{Error, TaskId, retry};
use towline_git::Checkout;
use towline_identity::TaskSite;

use self::commit::Effects;
pub(crate) use self::steer::{Order, Steer};
use crate::command::RunningCommand;
use crate::confinement::Workplace;
use crate::record::{Phase, Record};
use crate::{Configured, Task, TaskReason, TaskState, Tasks};

pub(crate) struct Command {
    pub(crate) order: Order,
    pub(crate) answer: Option<Answer>,
}

type Answer = oneshot::Sender<Result<Task, Error>>;

/// What follows a step.
#[derive(PartialEq)]
enum Next {
    /// The phase has changed, so there is another step to take.
    Again,
    Wait,
}

/// A task's claim to one of the node's places.
enum Place {
    Unwanted,
    InLine(AbortOnDropHandle<Option<OwnedSemaphorePermit>>),
    /// There is no permit for a task that was at work when the daemon started, and found all places taken.
    Taken {
        _permit: Option<OwnedSemaphorePermit>,
    },
}

pub(crate) struct Worker {
    tasks: Arc<Tasks>,
    config: watch::Receiver<Arc<Configured>>,
    /// This is the task as it now is.
    record: Record,
    /// This is the task as it was last committed.
    saved: Record,
    saved_at: Instant,
    checkout: Checkout,
    place: Place,
    agent: Option<TaskAgent>,
    command: Option<RunningCommand>,
    /// This waits for the approval of the task's start.
    admission: Option<prepare::Admission>,
    /// Whoever gave the latest order waits here.
    answer: Option<Answer>,
    /// This is why that order has come to nothing. It is told once the task has been committed as it is afterwards.
    refusal: Option<Error>,
    /// That order is a merge, and so has failed if the merge is given up.
    awaits_merge: bool,
}

impl Worker {
    pub(crate) async fn load(tasks: Arc<Tasks>, id: &TaskId) -> Result<Self, Error> {
        let record = tasks.record(id, None).await?;
        if !tasks.is_own(&record.task.node) {
            return Err(Error::Conflict(format!("the task {id} is on the node {}", record.task.node)));
        }
        let mut worker = Self {
            config: tasks.config.subscribe(),
            checkout: tasks.checkout(&record),
            saved: record.clone(),
            saved_at: Instant::now(),
            record,
            tasks,
            place: Place::Unwanted,
            agent: None,
            command: None,
            admission: None,
            answer: None,
            refusal: None,
            awaits_merge: false,
        };
        if worker.record.progress.has_agent || worker.record.progress.run.is_some() {
            worker.place = Place::Taken { _permit: worker.tasks.places.clone().try_acquire_owned().ok() };
        }
        if worker.record.progress.has_agent {
            worker.open_agent().await?;
        }
        Ok(worker)
    }

    pub(crate) async fn load_and_run(tasks: Arc<Tasks>, id: TaskId, mut commands: mpsc::Receiver<Command>) {
        let cause = loop {
            match Self::load(tasks.clone(), &id).await {
                Ok(worker) => return worker.run(commands).await,
                Err(error) if error.may_pass() => {
                    tracing::error!(task = id.as_str(), %error, "could not read a task; trying again");
                    sleep(retry::PAUSE).await;
                }
                Err(error) => break error.to_string(),
            }
        };
        while !tasks.dismiss(&id, &commands) {
            if let Ok(Command { answer: Some(answer), .. }) = commands.try_recv() {
                // Whoever asked may have left.
                answer.send(Err(Error::Conflict(cause.clone()))).ok();
            }
        }
    }

    pub(crate) async fn run(mut self, mut commands: mpsc::Receiver<Command>) {
        loop {
            let save_due = match self.advance().await {
                Ok(save_due) => save_due,
                Err(error) => {
                    self.recover(error, &mut commands).await;
                    continue;
                }
            };
            let outcome = self.refusal.take().map_or_else(|| Ok(self.record.task.clone()), Err);
            self.answer(outcome);
            if self.record.progress.phase == Phase::Idle && self.tasks.dismiss(self.id(), &commands) {
                return;
            }
            if let Some(Command { order, answer }) = self.wait(&mut commands, save_due).await {
                self.answer = answer;
                self.awaits_merge = matches!(order, Order::Merge { .. });
                if let Err(error) = self.obey(order).await {
                    self.record = self.saved.clone();
                    self.answer(Err(error));
                }
            }
        }
    }

    /// Goes back to what was committed. An error that won't pass fails the task, and after any other the step is tried again.
    async fn recover(&mut self, error: Error, commands: &mut mpsc::Receiver<Command>) {
        tracing::error!(task = self.id().as_str(), %error, "could not go on with a task");
        self.record = self.saved.clone();
        let cause = error.to_string();
        // A start that waits for approval can't fail, since a message takes up a task that has.
        let can_fail = matches!(self.record.progress.phase, Phase::SetUp | Phase::Talking | Phase::Checking(_));
        let is_lasting = !error.may_pass() && !matches!(error, Error::Unavailable(_));
        self.answer(Err(error));
        if can_fail && is_lasting {
            self.fail(TaskReason::Error, cause);
            return;
        }
        sleep(retry::PAUSE).await;
        while let Ok(Command { answer, .. }) = commands.try_recv() {
            self.answer = answer;
            self.answer(Err(Error::Unavailable(format!("the task {} can't go on for now: {cause}", self.id()))));
        }
    }

    /// Answers whoever gave the latest order, unless they have left.
    fn answer(&mut self, outcome: Result<Task, Error>) {
        self.refusal = None;
        if let Some(answer) = self.answer.take() {
            answer.send(outcome).ok();
        }
    }

    /// Takes every step that is due. Returns when the figures that are not committed yet should be.
    async fn advance(&mut self) -> Result<Option<Instant>, Error> {
        while self.step().await? == Next::Again {
            self.save(Effects::default()).await?;
        }
        self.save_if_due().await
    }

    async fn step(&mut self) -> Result<Next, Error> {
        match self.record.progress.phase.clone() {
            Phase::Approval(id) => self.await_approval(&id).await,
            Phase::Checkout => self.make_checkout().await,
            Phase::SetUp => self.set_up().await,
            Phase::Talking => self.talk().await,
            Phase::Checking(check) => self.check(check).await,
            Phase::Updating => self.apply_update().await,
            Phase::Landing(commit) => self.land(commit).await,
            Phase::Halting(halt) => self.halt(halt).await,
            Phase::Closing => self.close().await,
            Phase::Idle => self.rest().await,
        }
    }

    /// Waits until something may have changed, and returns the order if that is what it was.
    async fn wait(&mut self, commands: &mut mpsc::Receiver<Command>, save_due: Option<Instant>) -> Option<Command> {
        let in_line = match &mut self.place {
            Place::InLine(claim) => Some(claim),
            _ => None,
        };
        tokio::select! {
            biased;
            Some(command) = commands.recv() => return Some(command),
            Ok(()) = self.config.changed() => {
                self.checkout = self.tasks.checkout(&self.record);
                if let Some(agent) = &self.agent {
                    agent.configure(self.agent_settings());
                }
            }
            Some(permit) = OptionFuture::from(in_line) => self.place = Place::Taken { _permit: permit.ok().flatten() },
            Some(()) = OptionFuture::from(self.command.as_mut().map(RunningCommand::changed)) => {}
            Some(()) = OptionFuture::from(self.admission.as_mut().map(prepare::Admission::ended)) => {}
            Some(Ok(())) = OptionFuture::from(self.agent.as_mut().map(TaskAgent::changed)) => {}
            Some(()) = OptionFuture::from(save_due.map(sleep_until)) => {}
        }
        None
    }

    /// An idle task waits for a message.
    async fn rest(&mut self) -> Result<Next, Error> {
        self.place = Place::Unwanted;
        if !self.has_new_message().await? {
            return Ok(Next::Wait);
        }
        if self.record.task.state.is_final() {
            self.tasks.host.messages.discard_all_of(self.id(), towline_identity::Caller::DAEMON).await?;
            return Ok(Next::Wait);
        }
        // The message may have been approved or retried, and so have brought no new budget.
        if self.record.task.budget_problem().is_some() {
            return Ok(Next::Wait);
        }
        self.take_up();
        Ok(Next::Again)
    }

    /// Has the task work on its messages, after whatever must come first.
    fn take_up(&mut self) {
        let Record { task, progress } = &mut self.record;
        task.enter(TaskState::Working);
        task.evidence = None;
        task.failed_checks = 0;
        progress.crashes = 0;
        progress.phase = if !progress.has_checkout {
            Phase::Checkout
        } else if progress.update.is_some() {
            Phase::Updating
        } else if !progress.is_set_up {
            Phase::SetUp
        } else {
            Phase::Talking
        };
    }

    async fn has_new_message(&self) -> Result<bool, Error> {
        Ok(self.tasks.host.store.queue(&task_queue(self.id())).await?.newest > self.record.progress.left_until)
    }

    /// Whether it may start processes. If not, it is now in line for that.
    fn has_place(&mut self) -> bool {
        if matches!(self.place, Place::Unwanted) {
            let places = self.tasks.places.clone();
            self.place = match places.clone().try_acquire_owned() {
                Ok(permit) => Place::Taken { _permit: Some(permit) },
                Err(_) => {
                    Place::InLine(AbortOnDropHandle::new(tokio::spawn(async { places.acquire_owned().await.ok() })))
                }
            };
        }
        let is_taken = matches!(self.place, Place::Taken { .. });
        if !is_taken {
            self.record.task.enter(TaskState::Queued);
        }
        is_taken
    }

    fn id(&self) -> &TaskId {
        &self.record.task.id
    }

    fn site(&self) -> TaskSite {
        TaskSite { id: self.id().clone(), folder: self.checkout.path() }
    }

    fn workplace(&self) -> Workplace<'_> {
        Workplace {
            task: &self.record.task,
            source: &self.record.progress.source,
            checkout: self.checkout.path(),
            shared_objects: self.checkout.shared_objects(),
        }
    }

    /// Returns the settings of its agent, unless the config no longer has that.
    fn agent_settings(&self) -> Option<towline_agents::Settings> {
        self.tasks.configured().agents.get(&self.record.task.agent).map(|configured| self.workplace().agent(configured))
    }
}
