//! The task that owns one agent. It compares where things stand with what is wanted, takes the next step, and waits.
//! What a step depends on is committed before the step, so being cut off anywhere loses nothing.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use jiff::Timestamp;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};
use towline_gate::Caller;
use towline_store::{Alongside, AuditEntry};
use towline_wire::Object;

use super::life::{Life, Overdue};
use super::setup::Setup;
use super::status::{Ending, Record};
use super::turn::LONGEST_DELAY;
use super::{
    Agent, AgentState, Command, Decision, Host, KnownAgent, Member, Message, MessageState, Nudges, Settings, Steer,
};
use crate::{Control, Error, Handle, Plan};

/// The pause before what failed for want of the database or a keeper is tried again.
pub(super) const RETRY: Duration = Duration::from_secs(1);
/// How often figures that change all the time are announced.
const THROTTLE: Duration = Duration::from_secs(1);

pub(super) struct Driver {
    pub(super) host: Arc<Host>,
    pub(super) settings: watch::Receiver<Option<Arc<Settings>>>,
    /// As it is, and as it was last committed.
    pub(super) record: Record,
    saved: Record,
    saved_at: Instant,
    status: watch::Sender<(Agent, Option<Handle>)>,
    hook_answers: watch::Sender<Vec<(String, Decision)>>,
    pub(super) life: Option<Life>,
    /// The agent that its command turned out to start, where the command did not tell.
    recognized: Option<KnownAgent>,
    /// The record's `retry_at`, with the same moment on a clock that nobody can set.
    retry: Option<(Timestamp, Instant)>,
    /// The message whose turn it is, and the one that is next.
    pub(super) current: Option<Message>,
    pub(super) next: Option<Message>,
    /// What may have changed since it was last read.
    pub(super) queue_is_stale: bool,
    approvals_are_stale: bool,
    /// When the newest of the pending approvals that it may be waiting for was asked.
    asked_at: Option<Timestamp>,
}

/// What is committed together with the agent.
#[derive(Default)]
pub(super) struct With {
    /// A message as it is to be, and the state that it must be in.
    pub(super) message: Option<(Message, MessageState)>,
    /// The actor and the action.
    pub(super) audit: Option<(String, &'static str)>,
    /// Tells people of the agent's error.
    pub(super) alarm: bool,
}

impl Driver {
    pub(super) fn spawn(host: &Arc<Host>, mut record: Record, settings: Option<Settings>) -> Member {
        record.agent.role = settings.as_ref().and_then(|settings| settings.role.clone());
        let saved = record.clone();
        record.agent.node.clone_from(&host.runs.node.id);
        let (settings, (commands, received)) = (watch::Sender::new(settings.map(Arc::new)), mpsc::channel(16));
        let (status, nudges) = (watch::Sender::new((record.agent.clone(), None)), Arc::<Nudges>::default());
        let (hook_answers, answers) = watch::channel(Vec::new());
        let member =
            Member { status: status.subscribe(), hook_answers: answers, settings, commands, nudges: nudges.clone() };
        let driver = Self {
            host: host.clone(),
            settings: member.settings.subscribe(),
            saved,
            saved_at: Instant::now(),
            record,
            status,
            hook_answers,
            life: None,
            recognized: None,
            retry: None,
            current: None,
            next: None,
            queue_is_stale: true,
            approvals_are_stale: true,
            asked_at: None,
        };
        tokio::spawn(host.runs.stopping.clone().run_until_cancelled_owned(driver.run(received, nudges)));
        member
    }

    async fn run(mut self, mut commands: mpsc::Receiver<Command>, nudges: Arc<Nudges>) {
        loop {
            let due = match self.step().await {
                Ok(due) => due,
                Err(error) => Some(self.stumble(&error).await),
            };
            tokio::select! {
                biased;
                // Whoever asked may have left.
                Some((steer, by, begun)) = commands.recv() => drop(begun.send(self.obey(steer, by).await)),
                Ok(()) = self.settings.changed() => {
                    self.recognized = None;
                    self.try_again();
                }
                () = nudges.queue.notified() => self.queue_is_stale = true,
                () = nudges.approvals.notified() => self.approvals_are_stale = true,
                Some(read) = OptionFuture::from(self.life.as_mut().map(Life::next)) => {
                    let taken = match (read, &mut self.life) {
                        (Ok(Some(answer)), Some(life)) => life.answer(answer).await,
                        (read, _) => read.map(drop),
                    };
                    if let Err(error) = taken {
                        self.stumble(&error).await;
                    }
                }
                Some(()) = OptionFuture::from(due.map(sleep_until)) => {}
            }
        }
    }

    /// Goes back to what is committed, and returns when to go on.
    async fn stumble(&mut self, error: &Error) -> Instant {
        tracing::error!(agent = self.record.agent.id, %error, "could not drive an agent; trying again");
        (self.record, self.current, self.queue_is_stale) = (self.saved.clone(), None, true);
        sleep(RETRY).await;
        Instant::now()
    }

    /// Takes the steps that are due, and returns when the next is.
    async fn step(&mut self) -> Result<Option<Instant>, Error> {
        let settings = self.settings.borrow().clone();
        self.catch_up().await?;
        if settings.is_none() && self.record.intent.wanted {
            self.stop("it was removed from the config".into());
        }
        self.finish_turn().await?;
        if self.life.as_ref().is_some_and(|life| life.ended.is_some()) {
            self.finish_life().await?;
        }
        self.catch_up().await?;
        if let Some(settings) = &settings {
            self.recognize(settings);
        }
        let pause_ends = self.pause_ends();
        let intent = &mut self.record.intent;
        if !intent.wanted && intent.caller.is_some() {
            intent.ending.get_or_insert(Ending::Stopped("it was given up".into()));
        }
        let may_go_on = intent.wanted && intent.ending.is_none() && pause_ends.is_none();
        match (&settings, &self.life) {
            (Some(settings), None) if may_go_on => self.start(settings).await?,
            // Its log may still show a session, but a message would only be cut off.
            (_, Some(life)) if life.handle.view.borrow().is_over => {}
            (_, Some(life)) if may_go_on && life.is_ready() && !life.conversation.paused => self.begin_turn().await?,
            _ => {}
        }
        if let Some(settings) = &settings {
            self.check(settings);
        }
        let has_changed = self.save_if_due().await?;
        self.converse().await?;

        let mut dues = Vec::from_iter(pause_ends);
        if let Some(life) = &self.life {
            if let Some(settings) = &settings
                && self.record.intent.ending.is_none()
            {
                dues.extend(life.due(settings, self.is_working()));
            }
            if self.current.as_ref().and_then(|message| life.turn(message)).is_some_and(|turn| turn.end.is_some()) {
                dues.push(life.tail_ends().unwrap_or_else(Instant::now));
            }
        } else if self.record.intent.wanted {
            dues.push(self.pause_ends().unwrap_or_else(Instant::now));
        }
        if has_changed {
            dues.push(self.saved_at + THROTTLE);
        }
        Ok(dues.into_iter().min())
    }

    /// When its pause after a failure ends, unless it has. The wall clock is read once for each pause, so setting that
    /// clock back does not make the pause longer.
    fn pause_ends(&mut self) -> Option<Instant> {
        let at = self.record.agent.retry_at?;
        let ends = match self.retry {
            Some((known, ends)) if known == at => ends,
            _ => {
                let left = Duration::try_from(at.duration_since(Timestamp::now())).unwrap_or_default();
                let longest = towline_gate::retry::longest_backoff(self.record.intent.failures, LONGEST_DELAY);
                Instant::now() + left.min(longest)
            }
        };
        self.retry = Some((at, ends));
        (ends > Instant::now()).then_some(ends)
    }

    /// Acts on the name that the agent has given itself, where its run was not set up for an agent of that name.
    fn recognize(&mut self, settings: &Settings) {
        let (Some(life), intent) = (&mut self.life, &mut self.record.intent) else { return };
        let handshake = &life.conversation.handshake;
        let known = handshake.known;
        if intent.setup.is_none() && handshake.session.is_some() {
            life.setup = Setup::belated(settings, known);
        } else if intent.setup.is_some() && known.is_some() && known != life.setup.known {
            // Until it has a session, opencode holds a lock that would keep its next process waiting for a minute.
            if known == Some(KnownAgent::Opencode) && handshake.session.is_none() {
                return;
            }
            self.recognized = known;
            let setup = Setup::new(settings, known);
            if setup.gated().is_some_and(KnownAgent::needs_preparing) {
                intent.ending.get_or_insert(Ending::Stopped("it was restarted, to make it ask".into()));
                return;
            }
            life.setup = setup;
        } else {
            return;
        }
        intent.setup = Some(life.setup.clone());
    }

    /// Reads what others may have changed, and after a restart what this agent was in the middle of.
    async fn catch_up(&mut self) -> Result<(), Error> {
        let (host, Record { agent, intent }) = (self.host.clone(), &mut self.record);
        let store = &host.runs.store;
        if let (Some(id), None) = (&agent.message_id, &self.current) {
            self.current = store.find_messages(id, None).await?.first().map(Message::read).transpose()?;
        }
        if let (Some(caller), Some(id), None) = (&intent.caller, &agent.run_id, &self.life) {
            let setup = intent.setup.clone().unwrap_or_default();
            let attaching = async {
                let handle = host.runs.find(id, None).await?;
                Life::attach(host.clone(), handle, caller.clone(), setup, None).await
            };
            match attaching.await {
                Err(Error::NotFound(_)) => return self.forget_life("its run was lost".into()).await,
                life => self.life = Some(life?),
            }
        }
        if self.approvals_are_stale {
            let pending = OptionFuture::from(intent.caller.as_ref().map(|caller| host.gate.pending_of(caller))).await;
            let pending = pending.transpose()?.into_iter().flatten();
            // Sending a message does not wait for its approval.
            self.asked_at = pending.filter(|it| !it.action.starts_with("message:")).map(|it| it.created_at).max();
            self.approvals_are_stale = false;
        }
        if self.queue_is_stale {
            let queue = store.queue(&agent.id).await?;
            (self.next, agent.queued) = (queue.first.as_ref().map(Message::read).transpose()?, queue.length as u64);
            self.queue_is_stale = false;
            if queue.newest > intent.newest {
                intent.failures *= u32::from(intent.wanted);
                (intent.newest, intent.wanted) = (queue.newest, true);
            }
        }
        Ok(())
    }

    /// Forgets its failures, since their cause may have been mended.
    fn try_again(&mut self) {
        let Record { agent, intent } = &mut self.record;
        if agent.error.is_some() {
            // Its process may hold the key or the settings that were wrong.
            intent.ending =
                intent.ending.take().or(intent.caller.as_ref().map(|_| Ending::Stopped("it was restarted".into())));
            intent.wanted = true;
        }
        (intent.failures, intent.failed_turns, agent.retry_at) = (0, 0, None);
        agent.role = self.settings.borrow().as_ref().and_then(|settings| settings.role.clone());
    }

    fn stop(&mut self, why: String) {
        let Record { agent, intent } = &mut self.record;
        (intent.wanted, intent.failures, agent.error, agent.stderr, agent.retry_at) = (false, 0, None, None, None);
        intent.ending = intent.caller.is_some().then_some(Ending::Stopped(why));
    }

    async fn obey(&mut self, steer: Steer, by: String) -> Result<(), Error> {
        self.catch_up().await?;
        let name = &self.record.agent.id;
        let offline = || {
            Error::Conflict(format!("the agent \"{name}\" is not running; \"towline agent start {name}\" starts it"))
        };
        let (handle, action) = (self.life.as_ref().map(|life| life.handle.clone()), steer.action());
        match steer {
            Steer::Start => {
                self.try_again();
                (self.record.intent.wanted, self.record.agent.error, self.record.agent.stderr) = (true, None, None);
            }
            Steer::Stop => self.stop(format!("it was stopped by {by}")),
            Steer::Interrupt if self.current.is_none() => {
                return Err(Error::Conflict(format!("the agent \"{name}\" has no turn to interrupt")));
            }
            Steer::Interrupt => {
                // A paused agent could not hear it.
                if let Some(paused) = handle.filter(|handle| handle.run().state == crate::State::Paused) {
                    paused.control(Control::Resume).await?;
                    self.life.iter_mut().for_each(|life| life.conversation.paused = false);
                }
                self.record.intent.interruption.get_or_insert(format!("it was interrupted by {by}"));
            }
            Steer::Pause => drop(handle.ok_or_else(offline)?.control(Control::Pause).await?),
            Steer::Resume => drop(handle.ok_or_else(offline)?.control(Control::Resume).await?),
        }
        let saved = self.save(With { audit: Some((by, action)), ..With::default() }).await;
        saved.inspect_err(|_| self.record = self.saved.clone()).map(drop)
    }

    async fn start(&mut self, settings: &Settings) -> Result<(), Error> {
        let name = format!("{}{}", towline_gate::AGENT, self.record.agent.id);
        let (caller, token) = self.host.gate.keys.issue(&name, &settings.scopes).await?;
        let setup = Setup::new(settings, self.recognized.or(settings.known()));
        let program = setup.program(settings, &self.host.url, &token);
        let Record { agent, intent } = &mut self.record;
        agent.retry_at = None;
        intent.caller = Some(caller.clone());
        intent.setup = Some(setup.clone());
        let plan = match program {
            Ok(program) => Plan::of_agent(&name, program, token.clone()),
            Err(cause) => return self.forget_life(format!("it could not start: {cause}")).await,
        };
        agent.run_id = Some(plan.id.clone());
        self.save(With::default()).await?;
        match self.host.runs.begin(&Caller::daemon(), plan).await {
            Ok(handle) => self.life = Some(Life::attach(self.host.clone(), handle, caller, setup, Some(token)).await?),
            Err(error) => self.forget_life(format!("it could not start: {error}")).await?,
        }
        Ok(())
    }

    fn is_working(&self) -> bool {
        self.current.is_some() && !self.is_waiting()
    }

    /// What an earlier turn left pending does not count.
    fn is_waiting(&self) -> bool {
        let has_request = self.life.as_ref().is_some_and(|life| !life.conversation.requests.is_empty());
        let turn = self.current.as_ref().and_then(|message| message.delivered_at);
        self.asked_at.is_some_and(|asked| has_request || turn.is_some_and(|began| began <= asked))
    }

    /// Acts on what has gone wrong in the conversation.
    fn check(&mut self, settings: &Settings) {
        let Some(life) = self.life.as_ref().filter(|_| self.record.intent.ending.is_none()) else { return };
        let overdue = life.overdue(settings, self.is_working());
        let mut fault = life.fault();
        let intent = &mut self.record.intent;
        match overdue {
            Some(Overdue::Fault(overdue)) => fault = fault.or(Some(overdue)),
            Some(Overdue::Silence(why)) => drop(intent.interruption.get_or_insert(why)),
            None => {}
        }
        let restart =
            (!life.can_be_greeted()).then(|| Ending::Stopped("the daemon restarted while it was starting".into()));
        intent.ending = fault.map(Ending::Failed).or(restart);
    }

    /// Sends what the agent is owed.
    async fn converse(&mut self) -> Result<(), Error> {
        let (Some(life), intent) = (&mut self.life, &mut self.record.intent) else { return Ok(()) };
        if intent.ending.is_some() {
            life.end().await;
            return Ok(());
        }
        life.attend();
        life.greet().await?;
        match &self.current {
            Some(message) => life.deliver(message, intent.interruption.is_some()).await,
            None => Ok(()),
        }
    }

    /// Brings what is shown up to date, from the conversation.
    fn observe(&mut self) {
        let is_waiting = self.is_waiting();
        let (Record { agent, intent }, life) = (&mut self.record, self.life.as_ref());
        let is_ready = life.is_some_and(Life::is_ready);
        if let Some(Life { conversation, heard, .. }) = life {
            if let Some(hello) = &conversation.handshake.hello
                && self.saved.agent.state != AgentState::Working
            {
                let info = Object::or_empty(hello).child("agentInfo");
                let version = info.string("version").unwrap_or_default();
                agent.implementation = info.string("name").map(|name| format!("{name:.100} {version:.40}"));
            }
            // It has come back from a failure that cost it its run.
            if is_ready && intent.wanted && intent.ending.is_none() && agent.retry_at.is_none() {
                (agent.error, agent.stderr) = (None, None);
            }
            conversation.context_tokens.inspect(|used| agent.tokens.get_or_insert_default().context = Some(*used));
            agent.last_activity = heard.or(agent.last_activity);
        }
        agent.node.clone_from(&self.host.runs.node.id);
        if let Some(settings) = &*self.settings.borrow() {
            agent.known = life.map_or_else(|| self.recognized.or(settings.known()), |life| life.setup.known);
            agent.warnings = Vec::from_iter(settings.caveat(agent.known));
            agent.warnings.extend(life.into_iter().flat_map(Life::warnings));
        }
        let mode = life.and_then(|life| life.conversation.handshake.mode.as_ref());
        agent.mode = mode.map(|mode| format!("{mode:.100}"));
        agent.activity = life.and_then(|life| life.conversation.activity());
        agent.state = match life.map(|life| &life.conversation) {
            Some(conversation) if conversation.paused => AgentState::Paused,
            _ if agent.error.is_some() => AgentState::Error,
            _ if is_waiting => AgentState::Waiting,
            _ if agent.message_id.is_some() => AgentState::Working,
            Some(_) if is_ready && (intent.ending.is_none() || !intent.wanted) => AgentState::Idle,
            None if !intent.wanted => AgentState::Offline,
            _ => AgentState::Starting,
        };
    }

    /// Commits what is news at once, and the figures now and then. True when some are left to commit.
    async fn save_if_due(&mut self) -> Result<bool, Error> {
        self.observe();
        let has_changed = self.record.agent != self.saved.agent;
        if self.record.is_news_to(&self.saved) || (has_changed && self.saved_at.elapsed() >= THROTTLE) {
            return self.save(With::default()).await.map(|_| false);
        }
        self.show();
        Ok(has_changed)
    }

    fn show(&self) {
        let answers = self.life.as_ref().map_or(&[][..], |life| &life.conversation.hook_answers);
        if self.hook_answers.borrow().last() != answers.last() {
            self.hook_answers.send_replace(answers.to_vec());
        }
        self.status.send_replace((self.record.agent.clone(), self.life.as_ref().map(|life| life.handle.clone())));
    }

    /// False, and the agent is as it was last committed, when someone else has changed the message meanwhile.
    pub(super) async fn save(&mut self, With { message, audit, alarm }: With) -> Result<bool, Error> {
        self.observe();
        self.record.agent =
            std::mem::take(&mut self.record.agent).measured(self.life.as_ref().map(|life| &life.handle));
        let (Host { runs, gate, .. }, Agent { id, error, run_id, .. }) = (&*self.host, &self.record.agent);
        let detail = serde_json::json!({"run": run_id});
        let audit = audit.as_ref().map(|(actor, action)| AuditEntry { actor, action, subject: id, detail });
        let alongside = Alongside { audit, grant: None, notify: alarm.then(|| gate.agent_notification(id)) };
        let change = message.as_ref().map(|(message, from)| message.change(*from));
        if !runs.store.save_agent(&self.record.row(), &runs.node, change.as_ref(), alongside).await? {
            (self.record, self.queue_is_stale) = (self.saved.clone(), true);
            return Ok(false);
        }
        if alarm {
            tracing::warn!(agent = id, error, "an agent has failed (\"towline agent list\" shows its stderr)");
            gate.send_notifications();
        }
        (self.saved, self.saved_at) = (self.record.clone(), Instant::now());
        self.show();
        Ok(true)
    }
}

impl Steer {
    fn action(self) -> &'static str {
        ["agent.start", "agent.stop", "agent.interrupt", "agent.pause", "agent.resume"][self as usize]
    }
}
