//! The task that owns one agent. It compares where things stand with what is wanted, takes the next step, and waits.
//! What a step depends on is committed before the step, so being cut off anywhere loses nothing.

mod commit;
mod join;
mod steer;
mod watching;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use jiff::Timestamp;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};
use towline_base::Error;
use towline_gate::Action;
use towline_identity::{Caller, TaskSite};
use towline_runs::RunSpec;

pub(crate) use self::commit::{MessageUpdate, SideEffects};
pub(crate) use self::steer::{Command, Order};
use crate::process::{AgentProcess, Answer, Overdue};
use crate::setup::Setup;
use crate::status::{Ending, Record, Supervision};
use crate::turn::{QUOTA_BACKOFF, RESTART_BACKOFF};
use crate::{AgentState, Decision, DriverHandle, Host, KnownAgent, Message, Settings, Status, Wakeups, task_queue};

/// The pause before what failed for want of the database or a keeper is tried again.
pub(crate) const RETRY: Duration = towline_base::retry::PAUSE;
/// How often figures that change all the time are announced.
const THROTTLE: Duration = Duration::from_secs(1);

pub(crate) struct Driver {
    pub(crate) host: Arc<Host>,
    /// With none, it has the agent's standing conversation.
    pub(crate) task: Option<TaskSite>,
    /// It is to end once its agent has no run.
    is_closing: bool,
    pub(crate) settings: watch::Receiver<Option<Arc<Settings>>>,
    /// This is the agent as it now is.
    pub(crate) record: Record,
    /// This is the agent as it was last committed.
    saved: Record,
    saved_at: Instant,
    status: watch::Sender<Status>,
    hook_answers: watch::Sender<Vec<(String, Decision)>>,
    pub(crate) process: Option<AgentProcess>,
    /// This is the agent that its command turned out to start, where the command did not tell.
    recognized: Option<KnownAgent>,
    pause: Option<Pause>,
    /// This is the message whose turn it is.
    pub(crate) current: Option<Message>,
    /// This is the first message in its queue.
    pub(crate) next: Option<Message>,
    /// This is the first of those in its queue that steer.
    pub(crate) next_steering: Option<Message>,
    /// These are the messages that the record names as joining its turn.
    joining: Vec<Message>,
    /// The reply of its latest turn had so many pieces when it was last stored.
    pub(crate) saved_pieces: u64,
    was_waiting: bool,
    /// The queue may have changed since it was last read.
    pub(crate) queue_is_stale: bool,
    approvals_are_stale: bool,
    /// This step has put off a turn, because the agent may still be replaying its history.
    awaits_replay: bool,
    /// This step has found the agent going on after its turn.
    awaits_own_work: bool,
    /// This is when the newest of the pending approvals that it may be waiting for was asked.
    asked_at: Option<Timestamp>,
}

/// The pause after a failure.
#[derive(Clone, Copy)]
struct Pause {
    /// This is the record's `retry_at`.
    retry_at: Timestamp,
    /// This is the same moment on a clock that nobody can set.
    ends: Instant,
}

impl Driver {
    pub(crate) fn spawn(
        host: &Arc<Host>,
        mut record: Record,
        task: Option<TaskSite>,
        settings: Option<Settings>,
    ) -> DriverHandle {
        record.agent.role = settings.as_ref().and_then(|settings| settings.role.clone());
        let saved = record.clone();
        // If the node differs from the saved one, the first step commits that.
        record.agent.node.clone_from(&host.node.id);

        let (command_sender, commands) = mpsc::channel(16);
        let is_wanted = record.supervision.wanted;
        let status = watch::Sender::new(Status {
            agent: record.agent.clone(),
            run: None,
            is_wanted,
            has_spent_allowance: false,
        });
        let hook_answers = watch::Sender::new(Vec::new());
        let wakeups = Arc::new(Wakeups::default());
        let member = DriverHandle {
            settings: watch::Sender::new(settings.map(Arc::new)),
            status: status.subscribe(),
            hook_answers: hook_answers.subscribe(),
            commands: command_sender,
            wakeups: wakeups.clone(),
        };
        let driver = Self {
            host: host.clone(),
            task,
            is_closing: false,
            settings: member.settings.subscribe(),
            record,
            saved,
            saved_at: Instant::now(),
            status,
            hook_answers,
            process: None,
            recognized: None,
            pause: None,
            current: None,
            next: None,
            next_steering: None,
            joining: Vec::new(),
            saved_pieces: 0,
            was_waiting: false,
            queue_is_stale: true,
            approvals_are_stale: true,
            awaits_replay: false,
            awaits_own_work: false,
            asked_at: None,
        };
        host.spawn_until_stopped(driver.run(commands, wakeups));
        member
    }

    async fn run(mut self, mut commands: mpsc::Receiver<Command>, wakeups: Arc<Wakeups>) {
        loop {
            let due = match self.step().await {
                Ok(_) if self.is_closing && !self.record.supervision.has_run() => return,
                Ok(due) => due,
                Err(error) => {
                    self.recover_from(&error).await;
                    Some(Instant::now())
                }
            };
            tokio::select! {
                biased;
                Some(command) = commands.recv() => {
                    let outcome = self.obey(command.order).await;
                    // Whoever asked may have left.
                    let _ = command.begun.send(outcome);
                }
                Ok(()) = self.settings.changed() => {
                    self.recognized = None;
                    self.forget_failures();
                }
                () = wakeups.queue.notified() => self.queue_is_stale = true,
                () = wakeups.approvals.notified() => self.approvals_are_stale = true,
                Some(news) = OptionFuture::from(self.process.as_mut().map(AgentProcess::next)) => {
                    if let Err(error) = self.pass_on_answer(news).await {
                        self.recover_from(&error).await;
                    }
                }
                Some(()) = OptionFuture::from(due.map(sleep_until)) => {}
            }
        }
    }

    /// Sends the agent the answer to one of its requests, if that is the `news` from its process.
    async fn pass_on_answer(&mut self, news: Result<Option<Answer>, Error>) -> Result<(), Error> {
        let Some(answer) = news? else { return Ok(()) };
        // A note follows its rejection at once, so that the model gets the two together.
        let prepared = if answer.has_note { self.prepare_note().await } else { Ok(()) };
        if let Some(process) = &mut self.process {
            process.send_answer(answer).await?;
        }
        prepared?;
        self.send_joining().await
    }

    async fn prepare_note(&mut self) -> Result<(), Error> {
        self.queue_is_stale = true;
        self.catch_up().await?;
        self.begin_joining().await
    }

    /// Goes back to what is committed, and pauses.
    async fn recover_from(&mut self, error: &Error) {
        tracing::error!(agent = self.record.agent.id, %error, "could not drive an agent; trying again");
        self.record = self.saved.clone();
        self.current = None;
        self.joining.clear();
        self.queue_is_stale = true;
        sleep(RETRY).await;
    }

    /// Takes the steps that are due, and returns when the next is.
    async fn step(&mut self) -> Result<Option<Instant>, Error> {
        let settings = self.settings.borrow().clone();
        let settings = settings.as_deref();

        // First, what has ended is committed.
        self.catch_up().await?;
        if settings.is_none() && self.record.supervision.wanted {
            self.stop("it was removed from the config".into());
        }
        self.watch_waiting();
        self.note_cost();
        self.note_tokens();
        self.finish_turn().await?;
        self.complete_last_reply().await?;
        if self.process.as_ref().is_some_and(|process| process.ended.is_some()) {
            self.finish_process().await?;
        }

        // Then what can begin is begun.
        self.catch_up().await?;
        if let Some(settings) = settings {
            self.recognize(settings);
        }
        self.awaits_replay = false;
        self.awaits_own_work = false;
        let pause_ends = self.pause_ends();
        let supervision = &mut self.record.supervision;
        if !supervision.wanted && supervision.has_run() {
            supervision.ending.get_or_insert(Ending::Stopped("it was given up".into()));
        }
        if supervision.wanted && supervision.ending.is_none() && pause_ends.is_none() {
            self.begin_work(settings).await?;
        }
        if let Some(settings) = settings {
            self.check_for_faults(settings);
        }
        self.begin_joining().await?;
        self.watch_silence().await?;

        // Nothing is sent before it is committed.
        let has_unsaved_figures = self.save_if_due().await?;
        self.send_what_is_owed().await?;

        let mut deadlines = self.deadlines(settings);
        deadlines.extend(pause_ends);
        if self.queue_is_stale {
            deadlines.push(Instant::now());
        }
        if has_unsaved_figures {
            deadlines.push(self.saved_at + THROTTLE);
        }
        Ok(deadlines.into_iter().min())
    }

    /// Starts the agent, or else the next turn if the agent is ready for one.
    async fn begin_work(&mut self, settings: Option<&Settings>) -> Result<(), Error> {
        if let Some(process) = &self.process {
            // The log of a run that is over may still show a session, but a message would only be cut off.
            self.awaits_replay = process.replay_ends().is_some();
            self.awaits_own_work = self.own_work_holds_until().is_some();
            let is_listening = !process.conversation.paused && !self.awaits_replay && !self.awaits_own_work;
            if !process.handle.is_over() && process.is_ready() && is_listening {
                self.begin_turn().await?;
            }
        } else if let Some(settings) = settings {
            self.start(settings).await?;
        }
        Ok(())
    }

    /// Returns the times at which its process, or the lack of one, needs another step.
    fn deadlines(&mut self, settings: Option<&Settings>) -> Vec<Instant> {
        let mut deadlines = Vec::new();
        let Some(process) = &self.process else {
            if self.record.supervision.wanted {
                deadlines.push(self.pause_ends().unwrap_or_else(Instant::now));
            }
            return deadlines;
        };
        if let Some(settings) = settings
            && self.record.supervision.ending.is_none()
        {
            deadlines.extend(process.due(settings, self.is_working()));
        }
        if self.awaits_replay {
            deadlines.push(process.replay_ends().unwrap_or_else(Instant::now));
        }
        if let Some(message) = &self.current
            && let Some(turn) = process.turn(message)
            && turn.end.is_some()
        {
            deadlines.push(self.turn_lingers_until().unwrap_or_else(Instant::now));
        }
        let agent = &self.record.agent;
        let shows_own_work = agent.message_id.is_none() && agent.state == AgentState::Working;
        match self.occupation() {
            Some((_, ends)) => deadlines.push(ends),
            // It has run out during this step.
            None if self.awaits_own_work || shows_own_work => deadlines.push(Instant::now()),
            None => {}
        }
        if self.record.agent.silent_since.is_none() {
            deadlines.extend(self.silence_due());
        }
        deadlines
    }

    /// Returns when its pause after a failure ends, unless it has. The wall clock is read once for each pause, so setting
    /// that clock back does not make the pause longer.
    fn pause_ends(&mut self) -> Option<Instant> {
        let retry_at = self.record.agent.retry_at?;
        let ends = match self.pause {
            Some(pause) if pause.retry_at == retry_at => pause.ends,
            _ => {
                let left = Duration::try_from(retry_at.duration_since(Timestamp::now())).unwrap_or_default();
                let Supervision { failures, quota_waits, .. } = self.record.supervision;
                let longest = RESTART_BACKOFF.longest_pause(failures).max(QUOTA_BACKOFF.longest_pause(quota_waits));
                Instant::now() + left.min(longest)
            }
        };
        self.pause = Some(Pause { retry_at, ends });
        if ends > Instant::now() { Some(ends) } else { None }
    }

    /// Acts on the name that the agent has given itself, where its run was not set up for an agent of that name.
    fn recognize(&mut self, settings: &Settings) {
        let Some(process) = &mut self.process else { return };
        let supervision = &mut self.record.supervision;
        let known = process.conversation.handshake.known;
        let has_session = process.conversation.handshake.session.is_some();

        // Towline 0.1.0 has started this run, and stored no setup.
        if supervision.setup.is_none() {
            if has_session {
                process.setup = Setup::belated(settings, known);
                supervision.setup = Some(process.setup.clone());
            }
            return;
        }
        if known.is_none() || known == process.setup.known {
            return;
        }
        // Until it has a session, opencode holds a lock that would keep its next process waiting for a minute.
        if known == Some(KnownAgent::Opencode) && !has_session {
            return;
        }
        self.recognized = known;
        let setup = Setup::following(supervision, settings, known);
        if setup.gated().is_some_and(KnownAgent::needs_preparing) {
            supervision.ending.get_or_insert(Ending::Stopped("it was restarted, to make it ask".into()));
            return;
        }
        supervision.setup = Some(setup.clone());
        process.setup = setup;
    }

    /// Reads what others may have changed, and after a restart what this agent was in the middle of.
    async fn catch_up(&mut self) -> Result<(), Error> {
        if self.current.is_none()
            && let Some(id) = &self.record.agent.message_id
        {
            let rows = self.host.store.find_messages(id, None).await?;
            self.current = rows.first().map(Message::read).transpose()?;
        }
        self.read_joining().await?;
        if self.process.is_none() {
            match self.reattach().await {
                Ok(process) => self.process = process,
                Err(Error::NotFound(_)) => return self.forget_process("its run was lost".into()).await,
                Err(error) => return Err(error),
            }
        }
        if self.approvals_are_stale {
            self.read_approvals().await?;
        }
        if self.queue_is_stale {
            self.read_queue().await?;
        }
        Ok(())
    }

    /// Attaches to the run that the record names, if the agent has one.
    async fn reattach(&mut self) -> Result<Option<AgentProcess>, Error> {
        let Record { agent, supervision } = &self.record;
        let Some(caller) = &supervision.caller else { return Ok(None) };
        let Some(run_id) = &agent.run_id else { return Ok(None) };
        let setup = supervision.setup.clone().unwrap_or_default();
        let handle = self.host.runs.find(run_id, None).await?;
        let process = AgentProcess::attach(self.host.clone(), handle, caller.clone(), setup, None).await?;
        Ok(Some(process))
    }

    async fn read_approvals(&mut self) -> Result<(), Error> {
        let mut pending = Vec::new();
        if let Some(caller) = &self.record.supervision.caller {
            pending = self.host.gate.pending_of(caller).await?;
            pending.extend(self.host.gate.pending_of(&Caller::of_sandbox(&caller.name, self.task.clone())).await?);
        }
        // Sending a message does not wait for its approval.
        let awaited = pending.iter().filter(|approval| !matches!(approval.action, Action::Message { .. }));
        self.asked_at = awaited.map(|approval| approval.created_at).max();
        self.approvals_are_stale = false;
        Ok(())
    }

    async fn read_queue(&mut self) -> Result<(), Error> {
        let Record { agent, supervision } = &mut self.record;
        let name = self.task.as_ref().map_or_else(|| agent.id.clone(), |task| task_queue(&task.id));
        let queue = self.host.store.queue(&name).await?;
        self.next = queue.first.as_ref().map(Message::read).transpose()?;
        self.next_steering = queue.first_steering.as_ref().map(Message::read).transpose()?;
        agent.queued = queue.length as u64;
        self.queue_is_stale = false;
        // A new message starts the agent, even one that was given up. A task starts its agent itself.
        if self.task.is_none() && queue.newest > supervision.newest {
            if !supervision.wanted {
                supervision.failures = 0;
            }
            supervision.newest = queue.newest;
            supervision.wanted = true;
        }
        Ok(())
    }

    async fn start(&mut self, settings: &Settings) -> Result<(), Error> {
        let keys = &self.host.gate.keys;
        let (caller, token) = keys.issue(&self.record.agent.id, self.task.as_ref(), &settings.scopes).await?;
        let setup = Setup::following(&self.record.supervision, settings, self.recognized.or(settings.known()));
        self.record.agent.retry_at = None;
        self.record.supervision.caller = Some(caller.clone());
        self.record.supervision.setup = Some(setup.clone());

        let mut spec = match setup.program(settings, &self.host.url, &token) {
            Ok(program) => RunSpec::of_agent(&caller.name, program, token.clone()),
            Err(cause) => return self.forget_process(format!("it could not start: {cause}")).await,
        };
        spec.task = caller.task_id().cloned();
        self.record.agent.run_id = Some(spec.id.clone());
        self.save(SideEffects::default()).await?;

        let handle = match self.host.runs.start_own(&Caller::daemon(), spec, None).await {
            Ok(handle) => handle,
            Err(error) => return self.forget_process(format!("it could not start: {error}")).await,
        };
        self.process = Some(AgentProcess::attach(self.host.clone(), handle, caller, setup, Some(token)).await?);
        Ok(())
    }

    /// Whether it owes the answer to a prompt, and waits for nobody.
    fn is_working(&self) -> bool {
        let Some(message) = &self.current else { return false };
        let turn = self.process.as_ref().and_then(|process| process.turn(message));
        turn.is_none_or(|turn| turn.end.is_none()) && !self.is_waiting()
    }

    /// Whether it waits for a person. What an earlier turn left pending does not count.
    fn is_waiting(&self) -> bool {
        let Some(asked_at) = self.asked_at else { return false };
        let has_request = self.process.as_ref().is_some_and(|process| !process.conversation.requests.is_empty());
        let turn_began = self.current.as_ref().and_then(|message| message.delivered_at);
        has_request || turn_began.is_some_and(|began| began <= asked_at)
    }

    /// Acts on what has gone wrong in the conversation.
    fn check_for_faults(&mut self, settings: &Settings) {
        let Some(process) = &self.process else { return };
        if self.record.supervision.ending.is_some() {
            return;
        }
        let overdue = process.overdue(settings, self.is_working());
        let supervision = &mut self.record.supervision;
        let mut fault = process.fault();
        match overdue {
            Some(Overdue::Fault(why)) => fault = fault.or(Some(why)),
            Some(Overdue::Silence(why)) => {
                supervision.interruption.get_or_insert(why);
            }
            None => {}
        }
        if let Some(fault) = fault {
            supervision.ending = Some(Ending::Failed(fault));
        } else if !process.can_open_session() {
            supervision.ending = Some(Ending::Stopped("the daemon restarted while it was starting".into()));
        }
    }

    async fn send_what_is_owed(&mut self) -> Result<(), Error> {
        let Some(process) = &mut self.process else { return Ok(()) };
        let supervision = &self.record.supervision;
        if supervision.ending.is_some() {
            process.end().await;
            return Ok(());
        }
        process.decide_requests();
        // This is read as late as can be, since a task's new budget follows the message that starts its agent.
        let budget = self.settings.borrow().as_ref().and_then(|settings| settings.budget);
        let allowance = budget.map(|budget| budget - self.record.agent.cost_usd.unwrap_or(0.0));
        process.advance_handshake(allowance).await?;
        if let Some(message) = &self.current {
            process.deliver(message, supervision.interruption.is_some()).await?;
        }
        self.send_joining().await
    }
}
