//! Works out an agent's status from its conversation, commits it, and shows it to the rest of the daemon.

use tokio::time::Instant;
use towline_base::Error;
use towline_notify::{AgentSubject, Notice};
use towline_store::{Alongside, AuditEntry};
use towline_wire::Object;

use super::{Driver, THROTTLE};
use crate::status::Record;
use crate::{AgentState, Message, MessageState, Status, Tokens};

/// What is committed together with the agent.
#[derive(Default)]
pub(crate) struct SideEffects {
    pub(crate) messages: Vec<MessageUpdate>,
    pub(crate) audit: Option<Audit>,
    /// People are told of the agent's error.
    pub(crate) alarm: bool,
    /// People are told of this, unless there is an alarm.
    pub(crate) notice: Option<Notice>,
}

impl SideEffects {
    pub(crate) fn updating(message: Message, from: MessageState) -> Self {
        Self { messages: vec![MessageUpdate { message, from }], ..Self::default() }
    }
}

pub(crate) struct MessageUpdate {
    pub(crate) message: Message,
    /// The stored message must be in this state.
    pub(crate) from: MessageState,
}

pub(crate) struct Audit {
    pub(crate) actor: String,
    pub(crate) action: &'static str,
}

impl Driver {
    /// Commits what is news at once, and the figures now and then. Returns whether some are left to commit.
    pub(super) async fn save_if_due(&mut self) -> Result<bool, Error> {
        self.update_status();
        let has_changed = self.record.agent != self.saved.agent;
        if self.record.is_news_to(&self.saved) || (has_changed && self.saved_at.elapsed() >= THROTTLE) {
            self.save(SideEffects::default()).await?;
            return Ok(false);
        }
        self.publish();
        Ok(has_changed)
    }

    /// Returns false when someone else has changed one of the messages meanwhile. The agent is then as it was last committed.
    pub(crate) async fn save(&mut self, effects: SideEffects) -> Result<bool, Error> {
        self.update_status();
        self.record.agent.measure(self.process.as_ref().map(|process| &process.handle));

        let host = &self.host;
        let agent = &self.record.agent;
        let mut alongside = Alongside::default();
        if let Some(Audit { actor, action }) = &effects.audit {
            let detail = serde_json::json!({"run": agent.run_id});
            alongside.audit = Some(AuditEntry { actor, action, subject: &agent.id, detail });
        }
        // A task tells of its own failure, once that is final.
        let is_alarming = effects.alarm && self.task.is_none();
        let notice = if is_alarming { Some(Notice::AgentFailed { agent: agent.id.clone() }) } else { effects.notice };
        alongside.notify = notice.as_ref().map(|notice| host.gate.notifier.prepare(notice));
        let changes: Vec<_> = effects.messages.iter().map(|update| update.message.change(update.from)).collect();
        let row = self.record.row();
        let was_saved = match &self.task {
            Some(task) => host.store.save_task_agent(&task.id, &row, &changes, alongside).await?,
            None => host.store.save_agent(&row, &host.node, &changes, alongside).await?,
        };
        if !was_saved {
            self.record = self.saved.clone();
            self.queue_is_stale = true;
            return Ok(false);
        }

        if is_alarming {
            tracing::warn!(
                agent = agent.id,
                error = agent.error,
                "an agent has failed (\"towline agent list\" shows its stderr)"
            );
        }
        if notice.is_some() {
            host.gate.notifier.wake();
        }
        self.saved = self.record.clone();
        self.saved_at = Instant::now();
        self.publish();
        Ok(true)
    }

    pub(crate) fn subject(&self) -> AgentSubject {
        AgentSubject { agent: self.record.agent.id.clone(), task: self.task.as_ref().map(|task| task.id.clone()) }
    }

    /// Takes on the cost that the agent has reported, which must be done before its process is let go.
    pub(super) fn note_cost(&mut self) {
        let Record { agent, supervision } = &mut self.record;
        let Some(process) = &self.process else { return };
        let Some(run) = &agent.run_id else { return };
        let conversation = &process.conversation;
        if conversation.cost.is_none() && conversation.call_cost.is_none() {
            return;
        }
        if let Some(totals) = conversation.cost {
            supervision.cost.count(run, conversation.session().unwrap_or_default(), totals);
        }
        if let Some(sum) = conversation.call_cost {
            supervision.call_cost.count_from_zero(run, sum);
        }
        // Both count the same calls, and either may be behind.
        agent.cost_usd = Some(supervision.cost.total().max(supervision.call_cost.total()));
    }

    /// Takes on the tokens of the current turn, in place of what was known of them before.
    pub(super) fn note_tokens(&mut self) {
        let Some(process) = &self.process else { return };
        let Some(turn) = self.current.as_ref().and_then(|message| process.turn(message)) else { return };
        let used = turn.tokens(process.setup.known);
        if used == Tokens::default() {
            return;
        }
        let Record { agent, supervision } = &mut self.record;
        let tokens = agent.tokens.get_or_insert_default();
        let earlier = *supervision.tokens_before_turn.get_or_insert(*tokens);
        *tokens = Tokens { context: tokens.context, ..earlier };
        tokens.add(used);
    }

    /// Hands the status, and the answers to the agent's hook, to whoever watches them.
    fn publish(&self) {
        let answers = match &self.process {
            Some(process) => process.conversation.hook_answers.as_slice(),
            None => &[],
        };
        if self.hook_answers.borrow().last() != answers.last() {
            self.hook_answers.send_replace(answers.to_vec());
        }
        self.status.send_replace(Status {
            agent: self.record.agent.clone(),
            run: self.process.as_ref().map(|process| process.handle.clone()),
            is_wanted: self.record.supervision.wanted,
            has_spent_allowance: self.process.as_ref().is_some_and(|process| process.conversation.has_spent_allowance),
        });
    }

    fn update_status(&mut self) {
        self.record.agent.node.clone_from(&self.host.node.id);
        self.update_from_conversation();
        self.update_warnings();
        self.record.agent.state = self.state();
    }

    fn update_from_conversation(&mut self) {
        let Record { agent, supervision } = &mut self.record;
        let Some(process) = &self.process else {
            agent.mode = None;
            agent.model = None;
            agent.activity = None;
            return;
        };
        let conversation = &process.conversation;
        // The name can't change in mid-turn, so the many pieces of a reply are spared parsing it.
        if self.saved.agent.state != AgentState::Working
            && let Some(hello) = &conversation.handshake.hello
        {
            agent.implementation = implementation(hello);
        }
        // It has come back from a failure that cost it its run.
        if process.is_ready() && supervision.wanted && supervision.ending.is_none() && agent.retry_at.is_none() {
            agent.clear_error();
        }
        supervision.note_session(conversation);
        if conversation.handshake.has_left_plan(&process.setup) {
            supervision.has_left_plan = true;
        }
        if let Some(used) = conversation.context_tokens {
            agent.tokens.get_or_insert_default().context = Some(used);
        }
        agent.last_activity = process.last_output_at.or(agent.last_activity);
        agent.mode = conversation.handshake.mode.as_ref().map(|mode| format!("{mode:.100}"));
        agent.model = conversation.handshake.model.current.as_ref().map(|model| format!("{model:.100}"));
        agent.activity = conversation.activity();
    }

    /// Notes which known agent it is, and why it may act without asking.
    fn update_warnings(&mut self) {
        let Some(settings) = &*self.settings.borrow() else { return };
        let agent = &mut self.record.agent;
        agent.known = match &self.process {
            Some(process) => process.setup.known,
            None => self.recognized.or(settings.known()),
        };
        agent.warnings.clear();
        agent.warnings.extend(settings.caveat(agent.known));
        if let Some(process) = &self.process {
            agent.warnings.extend(process.warnings());
        }
    }

    fn state(&self) -> AgentState {
        let Record { agent, supervision } = &self.record;
        let is_restarting = supervision.wanted && supervision.ending.is_some();
        match &self.process {
            Some(process) if process.conversation.paused => AgentState::Paused,
            _ if agent.error.is_some() => AgentState::Error,
            _ if self.is_waiting() => AgentState::Waiting,
            _ if agent.message_id.is_some() => AgentState::Working,
            _ if supervision.ending.is_none() && self.occupation().is_some() => AgentState::Working,
            Some(process) if process.is_ready() && !is_restarting => AgentState::Idle,
            None if !supervision.wanted => AgentState::Offline,
            _ => AgentState::Starting,
        }
    }
}

/// Returns the name and version that an agent gives itself in its answer to `initialize`.
fn implementation(hello: &str) -> Option<String> {
    let info = Object::or_empty(hello).child("agentInfo");
    let name = info.string("name")?;
    let version = info.string("version").unwrap_or_default();
    Some(format!("{name:.100} {version:.40}"))
}
