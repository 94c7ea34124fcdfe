//! Sending messages, and what a person does with them. Delivering them is each agent's driver's work.

use std::collections::HashMap;

use jiff::Timestamp;
use sha2::{Digest, Sha256};
use towline_gate::{Caller, Effect, Permit, Scope, agent_of, redact};
use towline_store::{AuditEntry, Feed, MessageFilter, Sending};

use super::{Agent, AgentState, Agents, Message, MessageRequest, MessageState, sender};
use crate::Error;

/// Bytes of a text as JSON, so that its prompt fits in one input.
const MAX_TEXT: usize = 512 << 10;

/// A request whose agents are chosen. No other is taken until this is committed or dropped.
pub struct Outgoing<'a> {
    agents: &'a Agents,
    caller: &'a Caller,
    request: Option<String>,
    digest: String,
    /// Each is held until it is permitted.
    pub messages: Vec<Message>,
    _alone: tokio::sync::MutexGuard<'a, ()>,
}

fn request_key(caller: &Caller, key: &str) -> String {
    hash(serde_json::json!([sender(caller), key]))
}

fn hash(value: serde_json::Value) -> String {
    hex::encode(Sha256::digest(value.to_string()))
}

/// The text as it is stored, if a message can have it.
pub fn checked_text(text: &str) -> Result<String, Error> {
    if text.trim().is_empty() || towline_wire::json::quote(text).len() > MAX_TEXT {
        return Err(Error::Invalid("a message needs a text, of at most 512 KiB; put more in a file".into()));
    }
    Ok(redact(text).into())
}

impl Outgoing<'_> {
    pub fn permit(&mut self, index: usize, _: Permit) {
        self.messages[index].state = MessageState::Queued;
    }

    pub async fn commit(self) -> Result<Vec<Message>, Error> {
        let sending =
            Sending { caller_id: sender(self.caller), request: self.request.as_deref(), digest: &self.digest };
        let records: Vec<_> = self.messages.iter().map(Message::record).collect();
        if !self.agents.host.runs.store.create_messages(&records, &sending).await? {
            return Err(Error::Busy(
                "another node has just taken this Idempotency-Key; send it again for the answer".into(),
            ));
        }
        self.messages.iter().for_each(|message| self.agents.nudge(message));
        Ok(self.messages)
    }
}

impl Agents {
    /// The messages that `caller` has made with this idempotency key.
    pub async fn sent_with(&self, caller: &Caller, key: &str) -> Result<Vec<Message>, Error> {
        let rows = self.host.runs.store.messages_of_request(&request_key(caller, key)).await?;
        Ok(rows.iter().map(Message::read).collect::<Result<_, _>>()?)
    }

    /// Chooses the agents for a request; the orchestrator among those on which the rules have the mildest `effect`. The
    /// inner error has the messages that the same caller made with this idempotency `key` before.
    pub async fn address<'a>(
        &'a self,
        caller: &'a Caller,
        request: &MessageRequest,
        key: Option<&str>,
        effect: impl Fn(&str) -> Option<Effect>,
    ) -> Result<Result<Outgoing<'a>, Vec<Message>>, Error> {
        let (text, store, _alone) = (checked_text(&request.text)?, &self.host.runs.store, self.sending.lock().await);

        let (key, digest) = (key.map(|key| request_key(caller, key)), hash(serde_json::json!(request)));
        if let Some(key) = &key {
            let earlier = store.messages_of_request(key).await?;
            if earlier.iter().any(|row| row.digest != digest) {
                return Err(Error::Conflict("this Idempotency-Key was used for another message; use a new one".into()));
            }
            if !earlier.is_empty() {
                return Ok(Err(earlier.iter().map(Message::read).collect::<Result<_, _>>()?));
            }
        }
        let load: HashMap<_, _> = store.count_messages(["queued", "delivered"]).await?.into_iter().collect();
        let load = |agent: &Agent| load.get(&agent.id).map_or(0, |count| *count as usize);
        let mut chosen = self.recipients(caller, request)?;
        if request.to == "orchestrator" {
            let is_stuck = |agent: &Agent| {
                agent.unreachable || matches!(agent.state, AgentState::Error | AgentState::Paused | AgentState::Waiting)
            };
            chosen.sort_by_key(|it| (effect(&it.id), is_stuck(it), load(it), it.state == AgentState::Offline));
            chosen.truncate(1);
        }
        if let Some(Agent { id, .. }) = chosen.iter().find(|agent| load(agent) >= self.max_queued) {
            let limit = self.max_queued;
            return Err(Error::Busy(format!(
                "the agent \"{id}\" has {limit} messages to work on (limits.messages); try later"
            )));
        }
        let message = |agent: Agent| Message {
            id: towline_store::new_id(),
            state: MessageState::Held,
            to: request.to.clone(),
            role: request.role.clone(),
            agent: agent.id,
            text: text.clone(),
            caller: caller.name.clone(),
            may_command: caller.scopes.contains(&Scope::Agents),
            reply: None,
            stop_reason: None,
            reason: None,
            attempts: 0,
            approval_id: None,
            run_id: None,
            cursor: None,
            created_at: Timestamp::now(),
            delivered_at: None,
            finished_at: None,
        };
        let messages = chosen.into_iter().map(message).collect();
        Ok(Ok(Outgoing { agents: self, caller, request: key, digest, messages, _alone }))
    }

    /// An agent that writes to several is not among them.
    fn recipients(
        &self,
        caller: &Caller,
        MessageRequest { to, role, .. }: &MessageRequest,
    ) -> Result<Vec<Agent>, Error> {
        let mut agents = match to.as_str() {
            "all" | "orchestrator" => {
                self.list().into_iter().filter(|it| Some(&*it.id) != agent_of(&caller.name)).collect()
            }
            name => vec![self.get(name)?],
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

    fn nudge(&self, message: &Message) {
        self.members.lock().get(&message.agent).inspect(|member| member.nudges.queue.notify_one());
    }

    /// The message whose id starts with `prefix`, among one caller's if one is given.
    pub async fn message(&self, prefix: &str, caller_id: Option<&str>) -> Result<Message, Error> {
        let found = self.host.runs.store.find_messages(prefix, caller_id).await?;
        Ok(Message::read(&towline_gate::only_one(found, "message", prefix, "agent messages")?)?)
    }

    /// Newest first, with the position of the next page if there is one.
    pub async fn messages(
        &self,
        filter: &MessageFilter<'_>,
        limit: usize,
    ) -> Result<towline_store::Paged<Message>, Error> {
        let (rows, next) = self.host.runs.store.list_messages(filter, limit).await?;
        Ok((rows.iter().map(Message::read).collect::<Result<_, _>>()?, next))
    }

    /// The message, once it is as `reached` wants it. `id` is whole.
    pub async fn until(&self, id: &str, reached: impl Fn(&Message) -> bool) -> Result<Message, Error> {
        let mut events = self.host.runs.store.follow(None).await?;
        loop {
            let message = self.message(id, None).await?;
            if reached(&message) {
                return Ok(message);
            }
            let is_other =
                |event: &towline_store::Event| event.kind != towline_store::MESSAGE_EVENT || !event.data.contains(id);
            while matches!(events.next().await?, Feed::Event(event) if is_other(&event)) {}
        }
    }

    /// Puts a held or a dead message at the end of its agent's queue, with another text if one is given.
    pub async fn enqueue(
        &self,
        _: Permit,
        actor: &str,
        message: Message,
        text: Option<&str>,
    ) -> Result<Message, Error> {
        let (from, text) = (message.state, text.map(checked_text).transpose()?.unwrap_or_else(|| message.text.clone()));
        let audit = (from == MessageState::Dead).then_some((actor, "message.retry"));
        self.apply(Message { text, ..message.renewed(MessageState::Queued) }, from, audit).await
    }

    /// Has a dead message wait for another approval.
    pub async fn hold_again(&self, actor: &str, message: Message, approval: String) -> Result<Message, Error> {
        let held = Message { approval_id: Some(approval), ..message.renewed(MessageState::Held) };
        self.apply(held, MessageState::Dead, Some((actor, "message.retry"))).await
    }

    /// Makes a dead letter of a held message.
    pub async fn turn_away(&self, message: Message, reason: String) -> Result<Message, Error> {
        self.apply(message.ended(MessageState::Dead, Some(reason)), MessageState::Held, None).await
    }

    /// Gives up a message whose turn is not under way or done.
    pub async fn discard(&self, actor: &str, message: Message) -> Result<Message, Error> {
        let (id, reason) = (&message.id, message.reason.clone());
        match message.state {
            MessageState::Discarded => Ok(message),
            MessageState::Delivered => {
                Err(Error::Conflict(format!("the message {id} is being worked on; interrupt its agent")))
            }
            MessageState::Done => Err(Error::Conflict(format!("the message {id} is done"))),
            from => {
                self.apply(message.ended(MessageState::Discarded, reason), from, Some((actor, "message.discard"))).await
            }
        }
    }

    /// `audit` is the actor and the action.
    async fn apply(&self, message: Message, from: MessageState, audit: Option<(&str, &str)>) -> Result<Message, Error> {
        let detail = serde_json::json!({"agent": message.agent});
        let audit = audit.map(|(actor, action)| AuditEntry { actor, action, subject: &message.id, detail });
        if !self.host.runs.store.update_message(&message.change(from), audit).await? {
            return Err(Error::Conflict(format!("the message {} is no longer {}", message.id, from.as_str())));
        }
        self.nudge(&message);
        Ok(message)
    }
}
