//! Messages to agents, through the gate, for every door.
//!
//! The scope `messages` sends them, and reads, retries and discards those that its key sent. `read` sees everyone's, so
//! with both a key can retry and discard everyone's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::value::RawValue;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use towline_activity::Recording;
use towline_base::{ApprovalId, Error, MessageId, Page, Paging, Shutdown, TaskId, finish, redact};
use towline_gate::{
    Act, Acted, Action, Admission, Approval, Ask, Attempt, Door, Gate, Judgement, Kind, Permit, State, Use, Verdict,
};
use towline_identity::{Caller, Scope};
use towline_store::MessageFilter;

use crate::attachment::Files;
use crate::queue::{Addressed, Arguments, Outgoing, Queues, TaskAddress, checked_text};
use crate::{Agents, Attachment, AttachmentInfo, Message, MessageRequest, MessageState, task_queue};

pub struct Messages {
    agents: Arc<Agents>,
    queues: Queues,
    gate: Arc<Gate>,
    shutdown: Shutdown,
}

/// The sender whose messages the caller sees, or `None` if it sees everyone's.
fn visible_sender(caller: &Caller) -> Result<Option<String>, Error> {
    Ok(caller.visible_owner(Scope::Messages)?.map(|_| caller.owner()))
}

/// Each message gets an approval of its own, also one with the same text as another.
fn ask(attempt: Attempt, door: Door) -> Ask {
    Ask { dedup_key: towline_base::new_id(), ..Ask::new(attempt, door) }
}

impl Messages {
    /// `max_queued` is how many messages may wait for one agent.
    pub fn new(agents: Arc<Agents>, max_queued: usize, shutdown: Shutdown) -> Self {
        Self { gate: agents.host.gate.clone(), queues: Queues::new(agents.clone(), max_queued), agents, shutdown }
    }

    /// Records a message for each agent that the request stands for. A repeat with the same idempotency key returns those.
    pub async fn send(
        self: &Arc<Self>,
        caller: &Caller,
        request: MessageRequest,
        idempotency_key: Option<String>,
        door: Door,
    ) -> Result<Vec<Message>, Error> {
        if let Err(denial) = caller.require(Scope::Messages) {
            let action = Action::Message { agent: request.to.clone() };
            let arguments = request.arguments(&Files::default());
            return Err(self.gate.refuse(Attempt::new(caller, &action, &arguments), denial).into());
        }
        let this = self.clone();
        let caller = caller.clone();
        finish(async move { this.record(&caller, &request, None, idempotency_key.as_deref(), None, door).await }).await
    }

    /// Records a message to a task, which meets the rules as one to its agent does.
    pub async fn send_to_task(
        self: &Arc<Self>,
        caller: &Caller,
        to: TaskAddress,
        request: MessageRequest,
        idempotency_key: Option<String>,
        door: Door,
    ) -> Result<Message, Error> {
        caller.require(Scope::Agents)?;
        let this = self.clone();
        let mut caller = caller.clone();
        // The scope that starts a task also covers writing to it.
        caller.scopes.insert(Scope::Messages);
        finish(async move {
            let sent = this.record(&caller, &request, Some(&to), idempotency_key.as_deref(), None, door).await?;
            sent.into_iter().next().ok_or_else(|| Error::Unavailable("no message was recorded".into()))
        })
        .await
    }

    /// Gives up all messages that a task has not finished. Its agent must have no process.
    pub async fn discard_all_of(&self, task: &TaskId, actor: &str) -> Result<(), Error> {
        let queue = task_queue(task);
        for state in [MessageState::Held, MessageState::Queued, MessageState::Delivered, MessageState::Dead] {
            let filter = MessageFilter { agent: Some(&queue), state: Some(state.as_str()), ..MessageFilter::default() };
            while let Some(message) = self.queues.list(&filter, 1).await?.0.pop() {
                let message = self.queues.give_up(actor, message).await?;
                if let Some(approval) = &message.approval_id {
                    self.gate.withdraw(approval).await?;
                }
            }
        }
        Ok(())
    }

    async fn record(
        self: &Arc<Self>,
        caller: &Caller,
        request: &MessageRequest,
        task: Option<&TaskAddress>,
        idempotency_key: Option<&str>,
        replaced: Option<Message>,
        door: Door,
    ) -> Result<Vec<Message>, Error> {
        let files = Files::check(&request.attachments)?;
        let arguments = request.arguments(&files);
        let full_arguments = files.full_arguments(&arguments);
        let effect = |agent: &str| {
            let action = Action::Message { agent: agent.into() };
            let effect_of = |arguments: &str| self.gate.effect(Attempt::new(caller, &action, arguments));
            effect_of(&arguments).max(full_arguments.as_deref().and_then(effect_of))
        };
        let mut outgoing = match self.queues.address(caller, request, &files, task, idempotency_key, effect).await? {
            Addressed::New(outgoing) => outgoing,
            Addressed::Repeat(earlier) => return Ok(earlier),
        };
        if replaced.is_none() {
            outgoing.check_room_for_attachments().await?;
        }
        let admitted = self.admit_all(caller, &mut outgoing, &arguments, full_arguments.as_deref(), door).await;
        let approvals: Vec<_> = outgoing.messages.iter().filter_map(|message| message.approval_id.clone()).collect();
        let committed = match admitted {
            Ok(recordings) => {
                let committed = outgoing.commit(replaced).await;
                for recording in recordings {
                    recording.finish_with(&committed);
                }
                committed
            }
            Err(error) => Err(error),
        };
        match &committed {
            Ok(messages) => {
                for message in messages {
                    self.hold(message);
                }
            }
            Err(_) => {
                for approval in &approvals {
                    self.gate.withdraw(approval).await?;
                }
            }
        }
        committed
    }

    /// All are judged first, so that if one is denied, none is sent and nobody is asked. Returns the activity records of those that
    /// are allowed.
    async fn admit_all(
        &self,
        caller: &Caller,
        outgoing: &mut Outgoing<'_>,
        arguments: &str,
        full_arguments: Option<&str>,
        door: Door,
    ) -> Result<Vec<Recording>, Error> {
        let actions: Vec<_> =
            outgoing.messages.iter().map(|message| Action::Message { agent: message.agent.clone() }).collect();
        let mut judged = Vec::new();
        for action in &actions {
            let attempt = Attempt::new(caller, action, arguments);
            judged.push((attempt, self.gate.judge_in_full(attempt, full_arguments).await?));
        }
        let mut recordings = Vec::new();
        for (message, (attempt, judgement)) in outgoing.messages.iter_mut().zip(judged) {
            let admission = match judgement {
                Judgement::Allow(permit) => Admission::Allowed(permit),
                asking => self.gate.ask(Ask { ruling: asking.ruling(), ..ask(attempt, door) }).await?,
            };
            match admission {
                Admission::Allowed(mut permit) => {
                    *message = message.clone().permitted(&permit)?;
                    recordings.push(permit.recording());
                }
                Admission::Held(approval) => message.approval_id = Some(approval.id),
            }
        }
        Ok(recordings)
    }

    /// Queues or ends a held message once its approval is decided.
    fn hold(self: &Arc<Self>, message: &Message) {
        if message.state == MessageState::Held
            && let Some(approval) = &message.approval_id
        {
            let held = HeldMessage { messages: self.clone(), id: message.id.clone() };
            self.gate.hold_in_background(approval.clone(), held, CancellationToken::new());
        }
    }

    /// Goes on holding the messages that another daemon held, or `only` the one with this approval.
    pub async fn resume_held(self: &Arc<Self>, only: Option<&ApprovalId>) -> Result<(), Error> {
        let mut filter = MessageFilter { state: Some(MessageState::Held.as_str()), ..MessageFilter::default() };
        loop {
            let (held, next) = self.queues.list(&filter, 100).await?;
            for message in held.iter().filter(|message| only.is_none() || message.approval_id.as_ref() == only) {
                self.hold(message);
            }
            if next.is_none() {
                return Ok(());
            }
            filter.before = next;
        }
    }

    /// Finds the message whose id starts with `prefix`.
    pub async fn get(&self, caller: &Caller, prefix: &str) -> Result<Message, Error> {
        self.queues.find(prefix, visible_sender(caller)?.as_deref()).await
    }

    /// Returns an attachment that waits for an approval, as its agent would get it. The first has the `number` 0.
    pub async fn held_attachment(
        &self,
        caller: &Caller,
        approval_prefix: &str,
        number: usize,
    ) -> Result<(AttachmentInfo, Vec<u8>), Error> {
        caller.require(Scope::Approve)?;
        let approval = self.gate.approval(approval_prefix).await?;
        let missing = || {
            Error::NotFound(format!(
                "no attachment {number} waits for the approval {}; the first is 0, and each is shown only until the \
                 decision",
                approval.id
            ))
        };
        let info = AttachmentInfo::held_by(&approval).into_iter().nth(number).ok_or_else(missing)?;
        let message = self.queues.held_by(&approval).await?.ok_or_else(missing)?;
        let contents = self.agents.host.store.attachments(&message.id).await?;
        let mut content = contents.into_iter().nth(number).ok_or_else(missing)?;
        if !info.is_image() {
            content = redact(&String::from_utf8_lossy(&content)).as_bytes().to_vec();
        }
        Ok((info, content))
    }

    /// Waits up to `patience` for a message to leave `state`, or with none to be settled. Returns it as it then is.
    pub async fn wait(
        &self,
        caller: &Caller,
        prefix: &str,
        state: Option<MessageState>,
        patience: Duration,
    ) -> Result<Message, Error> {
        let id = self.get(caller, prefix).await?.id;
        let reached = |message: &Message| match state {
            Some(state) => message.state != state,
            None => message.state.is_settled(),
        };
        match self.shutdown.interrupt(timeout(patience, self.queues.until(&id, reached))).await? {
            Ok(message) => message,
            Err(_) => self.get(caller, &id).await,
        }
    }

    /// Waits for as long as it takes until a message is no longer in `state`.
    pub async fn until_it_leaves(&self, id: &MessageId, state: MessageState) -> Result<Message, Error> {
        self.queues.until(id, |message| message.state != state).await
    }

    /// Finds the messages that `caller` has made with this idempotency key.
    pub async fn sent_with(&self, caller: &Caller, idempotency_key: &str) -> Result<Vec<Message>, Error> {
        self.queues.sent_with(caller, idempotency_key).await
    }

    /// Lists messages, newest first.
    pub async fn list(
        &self,
        caller: &Caller,
        agent: Option<&str>,
        state: Option<MessageState>,
        paging: &Paging,
    ) -> Result<Page<Message>, Error> {
        let sender = visible_sender(caller)?;
        let caller_id = sender.as_deref();
        let filter =
            MessageFilter { agent, caller_id, state: state.map(MessageState::as_str), before: paging.before()? };
        Ok(self.queues.list(&filter, paging.size()).await?.into())
    }

    /// Sends a dead message again. It meets the rules as if `caller` had written it.
    pub async fn retry(self: &Arc<Self>, caller: &Caller, prefix: &str) -> Result<Message, Error> {
        caller.require(Scope::Messages)?;
        let mut message = self.get(caller, prefix).await?;
        if message.state != MessageState::Dead {
            let Message { id, state, .. } = message;
            return Err(Error::Conflict(format!(
                "the message {id} is {}, and only a dead one can be retried",
                state.as_str()
            )));
        }
        if self.agents.get(&message.agent).is_err() {
            let Message { id, agent, .. } = message;
            return Err(Error::NotFound(format!(
                "the agent \"{agent}\" is no longer in the config; \"towline agent retry {id} --to NAME\" sends the \
                 message on to another"
            )));
        }
        if message.task.is_some() {
            caller.require(Scope::Agents)?;
        }
        if !caller.scopes.contains(&Scope::Agents) {
            message.may_command = false;
        }
        let this = self.clone();
        let caller = caller.clone();
        finish(async move {
            let action = Action::Message { agent: message.agent.clone() };
            let arguments = message.arguments();
            let contents = this.agents.host.store.attachments(&message.id).await?;
            let full_arguments = Files { infos: message.attachments.clone(), contents }.full_arguments(&arguments);
            let attempt = Attempt::new(&caller, &action, &arguments);
            let message = match this.gate.admit(Ask { full_arguments, ..ask(attempt, Door::Direct) }).await? {
                Admission::Allowed(mut permit) => {
                    let recording = permit.recording();
                    let queued = this.queues.enqueue(permit, message).await;
                    recording.finish_with(&queued);
                    queued?
                }
                Admission::Held(approval) => this.queues.hold_again(&caller.name, message, approval.id).await?,
            };
            this.hold(&message);
            Ok(message)
        })
        .await
    }

    /// Sends the text of a message that is stuck to the agent `to`, and discards the message. Returns the new one.
    pub async fn forward(self: &Arc<Self>, caller: &Caller, prefix: &str, to: &str) -> Result<Message, Error> {
        caller.require(Scope::Messages)?;
        let stuck = self.get(caller, prefix).await?;
        let id = &stuck.id;
        if stuck.task.is_some() {
            return Err(Error::Conflict(format!("the message {id} belongs to a task; retry or discard it")));
        }
        let has_no_agent = stuck.state == MessageState::Queued && self.agents.get(&stuck.agent).is_err();
        if stuck.state != MessageState::Dead && !has_no_agent {
            let state = stuck.state.as_str();
            return Err(Error::Conflict(format!("the message {id} is {state}, and only a dead one can be sent on")));
        }
        let contents = self.agents.host.store.attachments(id).await?;
        let request = MessageRequest {
            to: self.agents.get(to)?.id,
            text: stuck.text.clone(),
            attachments: stuck.attachments.iter().zip(contents).map(Attachment::stored).collect(),
            ..MessageRequest::default()
        };
        let this = self.clone();
        let mut caller = caller.clone();
        // What was sent as plain text does not become a command.
        if !stuck.may_command {
            caller.scopes.remove(&Scope::Agents);
        }
        finish(async move {
            let sent = this.record(&caller, &request, None, None, Some(stuck), Door::Direct).await?;
            sent.into_iter().next().ok_or_else(|| Error::Unavailable("no message was recorded".into()))
        })
        .await
    }

    /// Counts the messages in `state` for each agent's own queue, also that of an agent which is no longer in the config.
    pub async fn count_by_agent(&self, caller: &Caller, state: MessageState) -> Result<BTreeMap<String, u64>, Error> {
        caller.require(Scope::Read)?;
        let counts = self.agents.host.store.count_messages([state.as_str(); 2]).await?;
        let of_agents = counts.into_iter().filter(|(queue, _)| !queue.contains(':'));
        Ok(of_agents.map(|(agent, count)| (agent, count as u64)).collect())
    }

    /// Gives up a message that is held, queued or dead.
    pub async fn discard(self: &Arc<Self>, caller: &Caller, prefix: &str) -> Result<Message, Error> {
        caller.require(Scope::Messages)?;
        let message = self.get(caller, prefix).await?;
        let this = self.clone();
        let actor = caller.name.clone();
        finish(async move {
            let message = this.queues.discard(&actor, message).await?;
            if let Some(approval) = &message.approval_id {
                this.gate.withdraw(approval).await?;
            }
            Ok(message)
        })
        .await
    }
}

struct HeldMessage {
    messages: Arc<Messages>,
    id: MessageId,
}

impl HeldMessage {
    /// Returns the message, if it still waits for this approval.
    async fn waiting_for(&self, approval: &Approval) -> Result<Option<Message>, Error> {
        let message = match self.messages.queues.find(&self.id, None).await {
            Err(Error::NotFound(_)) => return Ok(None),
            found => found?,
        };
        let is_waiting = message.state == MessageState::Held && message.approval_id.as_ref() == Some(&approval.id);
        if is_waiting { Ok(Some(message)) } else { Ok(None) }
    }
}

impl Act for HeldMessage {
    async fn act(&mut self, permit: Permit<'_>, approval: &Approval) -> Acted {
        match self.waiting_for(approval).await {
            Ok(Some(message)) => Acted::of(self.messages.queues.enqueue(permit, message).await),
            Ok(None) => Acted::failed("its message was discarded"),
            Err(error) => Acted::TryAgain { error: error.to_string() },
        }
    }

    /// A message that is still held by now will never be queued, and so becomes a dead letter.
    async fn conclude(&mut self, approval: &Approval) -> Result<(), Error> {
        let Some(message) = self.waiting_for(approval).await? else { return Ok(()) };
        let reason = match (approval.r#use, &approval.error) {
            (Use::Unused, _) => approval.refusal(),
            (Use::Finished, Some(error)) => error.clone(),
            _ => "it was approved, but the daemon stopped before it was queued; retry it".into(),
        };
        self.messages.queues.turn_away(message, reason).await?;
        Ok(())
    }
}

impl Kind for Messages {
    /// The node that took the message may be away, so the one that takes the decision holds it too.
    fn before_decision<'a>(self: Arc<Self>, approval: &'a Approval, _: Verdict) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            if self.agents.host.cluster.is_shared() && approval.state == State::Pending {
                self.resume_held(Some(&approval.id)).await?;
            }
            Ok(())
        })
    }

    fn check_edit(&self, approval: &Approval, edited: Box<RawValue>) -> Result<Box<RawValue>, Error> {
        let mut asked = Arguments::read(approval.arguments.get())?;
        let changed = Arguments::read(edited.get())?;
        asked.text.clone_from(&changed.text);
        if changed != asked {
            return Err(Error::Invalid("only a message's text can be edited; reject it and send another".into()));
        }
        checked_text(&changed.text)?;
        Ok(edited)
    }
}
