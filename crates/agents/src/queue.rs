//! The agents' queues of messages, as they are stored. Delivering a message is the work of its agent's driver.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use towline_base::{ApprovalId, Error, MessageId, Paged, TaskId, only_one, redact};
use towline_gate::{Action, Approval, Effect, Permit, TaskAction};
use towline_identity::{Caller, Scope, agent_of};
use towline_store::{AuditEntry, Feed, MESSAGE_EVENT, MessageFilter, MessageRecord, MessageRow, Sending, Store};

use crate::attachment::{Files, MAX_DEAD_BYTES};
use crate::{Agent, AgentState, Agents, AttachmentInfo, Message, MessageRequest, MessageState, task_queue};

/// The most bytes that a text may have as JSON.
const MAX_TEXT: usize = 512 << 10;

pub(crate) struct Queues {
    agents: Arc<Agents>,
    store: Store,
    /// How many messages may wait for one agent.
    max_queued: usize,
    /// This is held from choosing a message's agent until the message is recorded.
    sending: tokio::sync::Mutex<()>,
}

pub(crate) enum Addressed<'a> {
    New(Outgoing<'a>),
    /// The same caller has made these messages with the same idempotency key before.
    Repeat(Vec<Message>),
}

/// A request whose agents are chosen. No other is taken until this is committed or dropped.
pub(crate) struct Outgoing<'a> {
    queues: &'a Queues,
    caller: &'a Caller,
    request_key: Option<String>,
    digest: String,
    files: &'a Files,
    /// Each is held until it is permitted.
    pub(crate) messages: Vec<Message>,
    _alone: tokio::sync::MutexGuard<'a, ()>,
}

/// The task that a message is for, with its agent.
#[derive(Clone)]
pub struct TaskAddress {
    pub task: TaskId,
    pub agent: String,
}

/// A message that is committed together with its task. No rule is asked about it, so it is the text that the gate has let
/// the task start with, or Towline's own.
pub struct TaskMessage {
    pub message: Message,
    sender: String,
    request_key: Option<String>,
    digest: String,
    files: Files,
}

impl TaskMessage {
    /// `repeat` is the idempotency key of the request that starts the task, and all that this request says.
    pub fn new(
        caller: &Caller,
        to: &TaskAddress,
        request: &MessageRequest,
        repeat: Option<(&str, serde_json::Value)>,
    ) -> Result<Self, Error> {
        let files = Files::check(&request.attachments)?;
        let held = Message::held(caller, request, &files, to.agent.clone(), checked_text(&request.text)?);
        let message = Message { state: MessageState::Queued, task: Some(to.task.clone()), ..held };
        let request_key = repeat.as_ref().map(|(key, _)| request_key(caller, key));
        let digest = repeat.map(|(_, said)| hash(said)).unwrap_or_default();
        Ok(Self { message, sender: caller.owner(), request_key, digest, files })
    }

    pub fn stored(&self) -> (MessageRecord<'_>, Sending<'_>) {
        let sending = Sending {
            caller_id: &self.sender,
            request: self.request_key.as_deref(),
            digest: &self.digest,
            attachments: &self.files.contents,
        };
        (self.message.record(), sending)
    }

    /// Returns the raw `arguments` of its task's start, with its attachments as part of their `text`.
    pub fn full_arguments(&self, arguments: &str) -> Option<String> {
        self.files.full_arguments(arguments)
    }

    /// Returns the task that an earlier request with the same idempotency key has started.
    pub async fn earlier_task(&self, store: &Store) -> Result<Option<TaskId>, Error> {
        let Some(key) = &self.request_key else { return Ok(None) };
        let Some(earlier) = store.messages_of_request(key).await?.pop() else { return Ok(None) };
        if earlier.digest != self.digest {
            return Err(Error::Conflict("this Idempotency-Key was used for another request; use a new one".into()));
        }
        Ok(Message::read(&earlier)?.task)
    }
}

fn request_key(caller: &Caller, idempotency_key: &str) -> String {
    hash(json!([caller.owner(), idempotency_key]))
}

fn hash(value: serde_json::Value) -> String {
    hex::encode(Sha256::digest(value.to_string()))
}

fn read_all(rows: &[MessageRow]) -> Result<Vec<Message>, Error> {
    Ok(rows.iter().map(Message::read).collect::<Result<_, _>>()?)
}

/// The arguments of the action `message:AGENT`. They are the request without the contents of its attachments.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Arguments {
    to: String,
    pub(crate) text: String,
    role: Option<String>,
    #[serde(default)]
    steer: bool,
    #[serde(default)]
    attachments: Vec<AttachmentInfo>,
}

impl Arguments {
    pub(crate) fn read(raw: &str) -> Result<Self, Error> {
        towline_wire::json::read(raw)
            .map_err(|error| Error::Invalid(format!("these are not a message's arguments: {error}")))
    }
}

impl MessageRequest {
    /// Returns the raw arguments with which it meets the rules.
    pub(crate) fn arguments(&self, files: &Files) -> String {
        let arguments = Arguments {
            to: self.to.clone(),
            text: self.text.clone(),
            role: self.role.clone(),
            steer: self.steer,
            attachments: files.infos.clone(),
        };
        json!(arguments).to_string()
    }
}

/// Returns a text as it is stored, if a message can have it.
pub(crate) fn checked_text(text: &str) -> Result<String, Error> {
    if text.trim().is_empty() {
        return Err(Error::Invalid("a message needs a text; say what the agent is to do".into()));
    }
    if towline_wire::json::quote(text).len() > MAX_TEXT {
        return Err(Error::Invalid("a message needs a text, of at most 512 KiB; put more in a file".into()));
    }
    Ok(redact(text).into())
}

impl Message {
    pub(crate) fn held(caller: &Caller, request: &MessageRequest, files: &Files, agent: String, text: String) -> Self {
        Self {
            id: MessageId::random(),
            state: MessageState::Held,
            to: request.to.clone(),
            role: request.role.clone(),
            agent,
            task: None,
            text,
            attachments: files.infos.clone(),
            steer: request.steer,
            joined: None,
            note_of: None,
            continues_in: None,
            caller: caller.name.clone(),
            may_command: caller.scopes.contains(&Scope::Agents),
            reply: None,
            stop_reason: None,
            reason: None,
            attempts: 0,
            approval_id: None,
            run_id: None,
            cursor: None,
            earlier_deliveries: Vec::new(),
            created_at: Timestamp::now(),
            delivered_at: None,
            finished_at: None,
        }
    }

    /// Makes it ready for its agent, with the text that the gate has let through.
    pub(crate) fn permitted(self, permit: &Permit) -> Result<Self, Error> {
        let text = checked_text(&Arguments::read(permit.arguments())?.text)?;
        Ok(Self { text, joined: None, continues_in: None, ..self.renewed(MessageState::Queued) })
    }

    /// Returns the raw arguments with which it meets the rules again.
    pub(crate) fn arguments(&self) -> String {
        let Self { to, text, role, steer, attachments, .. } = self.clone();
        json!(Arguments { to, text, role, steer, attachments }).to_string()
    }
}

impl Outgoing<'_> {
    /// Dead letters never expire, so their attachments would fill the database.
    pub(crate) async fn check_room_for_attachments(&self) -> Result<(), Error> {
        if self.files.infos.is_empty() {
            return Ok(());
        }
        for message in &self.messages {
            if self.queues.store.dead_attachment_bytes(&message.queue()).await? >= MAX_DEAD_BYTES {
                return Err(Error::Conflict(format!(
                    "the dead messages for \"{}\" hold {} MiB of attachments or more, so it takes no others; retry or \
                     discard those messages first",
                    message.agent,
                    MAX_DEAD_BYTES >> 20
                )));
            }
        }
        Ok(())
    }

    /// The message that is `replaced` is discarded in the same transaction.
    pub(crate) async fn commit(self, replaced: Option<Message>) -> Result<Vec<Message>, Error> {
        let sender = self.caller.owner();
        let sending = Sending {
            caller_id: &sender,
            request: self.request_key.as_deref(),
            digest: &self.digest,
            attachments: &self.files.contents,
        };
        let records: Vec<_> = self.messages.iter().map(Message::record).collect();
        let store = &self.queues.store;
        if let Some(old) = replaced {
            let from = old.state;
            let reason = old.reason.clone();
            let old = old.ended(MessageState::Discarded, reason);
            let detail = json!({"agent": old.agent});
            let audit = AuditEntry { actor: &self.caller.name, action: "message.discard", subject: &old.id, detail };
            if !store.replace_message(&old.change(from), &records, &sending, audit).await? {
                return Err(no_longer(&old.id, from));
            }
            self.queues.agents.queue_changed(&old.queue());
        } else if !store.create_messages(&records, &sending).await? {
            return Err(Error::Busy(
                "another node has just taken this Idempotency-Key; send it again for the answer".into(),
            ));
        }
        for message in &self.messages {
            self.queues.agents.queue_changed(&message.queue());
        }
        Ok(self.messages)
    }
}

impl Queues {
    pub(crate) fn new(agents: Arc<Agents>, max_queued: usize) -> Self {
        Self { store: agents.host.store.clone(), agents, max_queued, sending: Default::default() }
    }

    /// Finds the messages that `caller` has made with this idempotency key.
    pub(crate) async fn sent_with(&self, caller: &Caller, idempotency_key: &str) -> Result<Vec<Message>, Error> {
        read_all(&self.store.messages_of_request(&request_key(caller, idempotency_key)).await?)
    }

    /// Chooses the agents for a request, unless it is for a `task`. The orchestrator prefers those on which the rules have the mildest `effect`.
    pub(crate) async fn address<'a>(
        &'a self,
        caller: &'a Caller,
        request: &MessageRequest,
        files: &'a Files,
        task: Option<&TaskAddress>,
        idempotency_key: Option<&str>,
        effect: impl Fn(&str) -> Option<Effect>,
    ) -> Result<Addressed<'a>, Error> {
        let text = checked_text(&request.text)?;
        let alone = self.sending.lock().await;
        let request_key = idempotency_key.map(|key| request_key(caller, key));
        let digest = hash(json!(request));
        if let Some(key) = &request_key {
            let earlier = self.store.messages_of_request(key).await?;
            if earlier.iter().any(|row| row.digest != digest) {
                return Err(Error::Conflict("this Idempotency-Key was used for another message; use a new one".into()));
            }
            if !earlier.is_empty() {
                return Ok(Addressed::Repeat(read_all(&earlier)?));
            }
        }

        let loads: HashMap<_, _> = self.store.count_messages(["queued", "delivered"]).await?.into_iter().collect();
        let load = |queue: &str| loads.get(queue).map_or(0, |count| *count as usize);
        let mut messages = Vec::new();
        if let Some(TaskAddress { task, agent }) = task {
            let message = Message::held(caller, request, files, agent.clone(), text);
            messages.push(Message { to: task_queue(task), task: Some(task.clone()), ..message });
        } else {
            let mut chosen = self.recipients(caller, request)?;
            if request.to == "orchestrator" {
                chosen.sort_by_cached_key(|agent| {
                    (effect(&agent.id), is_stuck(agent), load(&agent.id), agent.state == AgentState::Offline)
                });
                chosen.truncate(1);
            }
            messages
                .extend(chosen.into_iter().map(|agent| Message::held(caller, request, files, agent.id, text.clone())));
        }
        if let Some(Message { agent, .. }) = messages.iter().find(|message| load(&message.queue()) >= self.max_queued) {
            let limit = self.max_queued;
            return Err(Error::Busy(format!(
                "the agent \"{agent}\" has {limit} messages to work on (limits.messages); try later"
            )));
        }
        Ok(Addressed::New(Outgoing { queues: self, caller, request_key, digest, files, messages, _alone: alone }))
    }

    /// An agent that writes to several is not among them.
    fn recipients(&self, caller: &Caller, request: &MessageRequest) -> Result<Vec<Agent>, Error> {
        let MessageRequest { to, role, .. } = request;
        let mut agents = match to.as_str() {
            "all" | "orchestrator" => {
                self.agents.list().into_iter().filter(|agent| Some(&*agent.id) != agent_of(&caller.name)).collect()
            }
            name => vec![self.agents.get(name)?],
        };
        agents.retain(|agent| role.is_none() || agent.role == *role);
        if agents.is_empty() {
            let of_role = role.as_ref().map(|role| format!(" of the role \"{role:.100}\"")).unwrap_or_default();
            return Err(Error::NotFound(format!(
                "\"{to}\" stands for no agent{of_role}; \"towline agent list\" shows them"
            )));
        }
        Ok(agents)
    }

    /// Finds the message whose id starts with `prefix`, among those of one sender if one is given.
    pub(crate) async fn find(&self, prefix: &str, sender: Option<&str>) -> Result<Message, Error> {
        let found = self.store.find_messages(prefix, sender).await?;
        Ok(Message::read(&only_one(found, "message", prefix, "agent messages")?)?)
    }

    /// Lists messages, newest first.
    pub(crate) async fn list(&self, filter: &MessageFilter<'_>, limit: usize) -> Result<Paged<Message>, Error> {
        let (rows, next) = self.store.list_messages(filter, limit).await?;
        Ok((read_all(&rows)?, next))
    }

    /// Finds the message that waits for a pending approval. If that is a task's start, it is the task's first.
    pub(crate) async fn held_by(&self, approval: &Approval) -> Result<Option<Message>, Error> {
        let mut filter = MessageFilter::default();
        let queue = approval.task.as_ref().map(task_queue);
        let is_start = matches!(approval.action, Action::Task(TaskAction::Start));
        if is_start {
            let Some(queue) = &queue else { return Ok(None) };
            filter.agent = Some(queue);
        } else {
            filter.state = Some(MessageState::Held.as_str());
        }
        loop {
            let (mut messages, next) = self.list(&filter, 100).await?;
            if !is_start {
                messages.retain(|message| message.approval_id.as_ref() == Some(&approval.id));
            }
            if next.is_none() || (!is_start && !messages.is_empty()) {
                return Ok(messages.pop());
            }
            filter.before = next;
        }
    }

    /// Waits until the message is as `reached` wants it.
    pub(crate) async fn until(&self, id: &MessageId, reached: impl Fn(&Message) -> bool) -> Result<Message, Error> {
        let mut events = self.store.follow(None).await?;
        loop {
            let message = self.find(id, None).await?;
            if reached(&message) {
                return Ok(message);
            }
            while let Feed::Event(event) = events.next().await? {
                if event.kind == MESSAGE_EVENT && event.data.contains(id.as_str()) {
                    break;
                }
            }
        }
    }

    /// Puts a held or a dead message at the end of its agent's queue.
    pub(crate) async fn enqueue(&self, permit: Permit<'_>, message: Message) -> Result<Message, Error> {
        let from = message.state;
        let audit = if from == MessageState::Dead { Some((&*permit.caller().name, "message.retry")) } else { None };
        self.apply(message.permitted(&permit)?, from, audit).await
    }

    /// Has a dead message wait for another approval.
    pub(crate) async fn hold_again(
        &self,
        actor: &str,
        message: Message,
        approval: ApprovalId,
    ) -> Result<Message, Error> {
        let held = Message { approval_id: Some(approval), ..message.renewed(MessageState::Held) };
        self.apply(held, MessageState::Dead, Some((actor, "message.retry"))).await
    }

    /// Makes a dead letter of a held message.
    pub(crate) async fn turn_away(&self, message: Message, reason: String) -> Result<Message, Error> {
        self.apply(message.ended(MessageState::Dead, Some(reason)), MessageState::Held, None).await
    }

    /// Gives up a message whose turn is neither under way nor done.
    pub(crate) async fn discard(&self, actor: &str, message: Message) -> Result<Message, Error> {
        let id = &message.id;
        match message.state {
            MessageState::Discarded => Ok(message),
            MessageState::Delivered => {
                Err(Error::Conflict(format!("the message {id} is being worked on; interrupt its agent")))
            }
            MessageState::Done => Err(Error::Conflict(format!("the message {id} is done"))),
            _ => self.give_up(actor, message).await,
        }
    }

    /// Discards a message, whatever its state.
    pub(crate) async fn give_up(&self, actor: &str, message: Message) -> Result<Message, Error> {
        let from = message.state;
        let reason = message.reason.clone();
        self.apply(message.ended(MessageState::Discarded, reason), from, Some((actor, "message.discard"))).await
    }

    /// Stores a message that must be in the state `from` until now. `audit` is the actor and the action.
    async fn apply(&self, message: Message, from: MessageState, audit: Option<(&str, &str)>) -> Result<Message, Error> {
        let detail = json!({"agent": message.agent});
        let audit = audit.map(|(actor, action)| AuditEntry { actor, action, subject: &message.id, detail });
        if !self.store.update_message(&message.change(from), audit).await? {
            return Err(no_longer(&message.id, from));
        }
        self.agents.queue_changed(&message.queue());
        Ok(message)
    }
}

fn no_longer(id: &MessageId, state: MessageState) -> Error {
    Error::Conflict(format!("the message {id} is no longer {}", state.as_str()))
}

fn is_stuck(agent: &Agent) -> bool {
    agent.unreachable || matches!(agent.state, AgentState::Error | AgentState::Paused | AgentState::Waiting)
}
