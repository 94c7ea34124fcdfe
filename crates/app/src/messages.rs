//! Messages to agents, for every door.
//!
//! The scope `messages` sends them, and reads, retries and discards those that its key sent. `read` sees everyone's, so
//! with both a key can retry and discard everyone's.

use std::sync::Arc;
use std::time::Duration;

use towline_gate::{Action, Approval, Ask, Caller, Judgement, Outcome, Scope, Use};
use towline_runs::agents::{Message, MessageRequest, MessageState, Outgoing, checked_text, sender};
use towline_store::MessageFilter;

use crate::{App, Door, Error, Page, Paging};

fn visible(caller: &Caller) -> Result<Option<&str>, Error> {
    Ok(crate::visible(caller, Scope::Messages)?.map(|_| sender(caller)))
}

/// The text of a message's arguments, which an approver has edited.
pub(crate) fn edited_text(approval: &Approval, edited: &str) -> Result<String, Error> {
    let read = |raw| {
        towline_wire::json::read::<MessageRequest>(raw)
            .map_err(|error| Error::Invalid(format!("these are not a message's arguments: {error}")))
    };
    let (asked, edited) = (read(approval.arguments.get())?, read(edited)?);
    let problem = || Error::Invalid("only a message's text can be edited; reject it and send another".into());
    checked_text(((asked.to, asked.role) == (edited.to, edited.role)).then_some(&edited.text).ok_or_else(problem)?)
}

impl App {
    /// Records a message for each agent that the request stands for. A repeat with the same `key` returns those.
    pub async fn send_message(
        self: &Arc<Self>,
        caller: &Caller,
        request: MessageRequest,
        key: Option<String>,
        door: Door,
    ) -> Result<Vec<Message>, Error> {
        caller.require(Scope::Messages)?;
        let (app, caller) = (self.clone(), caller.clone());
        crate::finish(async move {
            let arguments = &serde_json::json!(request).to_string();
            let effect = |agent: &str| app.gate.effect(&caller, &Action::Message { agent, arguments });
            let mut outgoing = match app.agents.address(&caller, &request, key.as_deref(), effect).await? {
                Ok(outgoing) => outgoing,
                Err(earlier) => return Ok(earlier),
            };
            let passed = app.pass_all(&caller, &mut outgoing, arguments, door).await;
            let asked: Vec<_> = outgoing.messages.iter().filter_map(|message| message.approval_id.clone()).collect();
            let sent = async { passed.and(Ok(outgoing))?.commit().await }.await;
            for id in asked.iter().filter(|_| sent.is_err()) {
                app.gate.withdraw(id).await?;
            }
            sent.inspect(|messages| messages.iter().for_each(|message| app.await_release(message)))
        })
        .await
    }

    /// If one is denied, none is sent and nobody is asked.
    async fn pass_all(
        &self,
        caller: &Caller,
        outgoing: &mut Outgoing<'_>,
        arguments: &str,
        door: Door,
    ) -> Result<(), Error> {
        let judge =
            |message: &Message| self.gate.judge(caller, &Action::Message { agent: &message.agent, arguments }, None);
        let judgements: Vec<_> = outgoing.messages.iter().map(judge).collect::<Result<_, _>>()?;
        for (index, judgement) in judgements.into_iter().enumerate() {
            let action = Action::Message { agent: &outgoing.messages[index].agent, arguments };
            match self.pass(caller, action, judgement, door).await? {
                Outcome::Granted(permit) => outgoing.permit(index, permit),
                Outcome::Held(approval) => outgoing.messages[index].approval_id = Some(approval.id),
            }
        }
        Ok(())
    }

    async fn pass(
        &self,
        caller: &Caller,
        action: Action<'_>,
        judgement: Judgement,
        door: Door,
    ) -> Result<Outcome, Error> {
        let (by_agent, distinction) = (door == Door::Agent, &towline_store::new_id());
        self.gate.pass(judgement, Ask { by_agent, distinction, ..Ask::new(caller, action, None) }).await
    }

    /// Goes on waiting for the approvals of the messages that another daemon held, or for `only` that approval.
    pub(crate) async fn recover_messages(self: &Arc<Self>, only: Option<&str>) -> Result<(), Error> {
        let mut filter = MessageFilter { state: Some(MessageState::Held.as_str()), ..MessageFilter::default() };
        loop {
            let (held, next) = self.agents.messages(&filter, 100).await?;
            let wanted = held.iter().filter(|message| only.is_none() || message.approval_id.as_deref() == only);
            wanted.for_each(|message| self.await_release(message));
            let Some(next) = next else { return Ok(()) };
            filter.before = Some(next);
        }
    }

    /// Queues or ends a held message once its approval is decided.
    fn await_release(self: &Arc<Self>, message: &Message) {
        let Some(approval) = message.approval_id.clone().filter(|_| message.state == MessageState::Held) else {
            return;
        };
        let id = message.id.clone();
        self.once_decided(approval, move |app, approval| {
            let id = id.clone();
            async move { app.release(&id, &approval).await }
        });
    }

    async fn release(&self, id: &str, approval: &str) -> Result<(), Error> {
        let message = self.agents.message(id, None).await?;
        if message.state != MessageState::Held {
            return Ok(());
        }
        let Some(ticket) = self.gate.begin_use(approval).await? else {
            // Another node may be queuing it.
            let approval = self.gate.use_ended(approval).await?.approval;
            if self.agents.message(id, None).await?.state != MessageState::Held {
                return Ok(());
            }
            let cut_off = "it was approved, but the daemon stopped before it was queued; retry it";
            let reason = match approval.r#use {
                Use::Unused => approval.refusal(),
                Use::Finished => approval.error.unwrap_or(cut_off.into()),
                _ => cut_off.into(),
            };
            return self.agents.turn_away(message, reason).await.map(drop);
        };
        let queuing = async {
            let edited = ticket.approval.final_arguments.as_ref().map(|it| edited_text(&ticket.approval, it.get()));
            self.agents.enqueue(ticket.permit(), "", message, edited.transpose()?.as_deref()).await
        };
        let queued = queuing.await;
        self.gate.end_use(ticket, Use::Finished, None, queued.as_ref().err().map(ToString::to_string)).await;
        queued.map(drop)
    }

    /// The message whose id starts with `id`.
    pub async fn message(&self, caller: &Caller, id: &str) -> Result<Message, Error> {
        self.agents.message(id, visible(caller)?).await
    }

    /// The same, after waiting up to `patience` for it to leave `state`, or with none to be settled.
    pub async fn await_message(
        &self,
        caller: &Caller,
        id: &str,
        state: Option<MessageState>,
        patience: Duration,
    ) -> Result<Message, Error> {
        let id = self.message(caller, id).await?.id;
        let reached = |message: &Message| state.map_or(message.state.is_settled(), |state| message.state != state);
        match self.unless_draining(tokio::time::timeout(patience, self.agents.until(&id, reached))).await? {
            Ok(message) => Ok(message?),
            Err(_) => self.message(caller, &id).await,
        }
    }

    /// Newest first.
    pub async fn messages(
        &self,
        caller: &Caller,
        agent: Option<&str>,
        state: Option<MessageState>,
        paging: &Paging,
    ) -> Result<Page<Message>, Error> {
        let (caller_id, state) = (visible(caller)?, state.map(MessageState::as_str));
        let filter = MessageFilter { agent, caller_id, state, before: paging.before()? };
        Ok(self.agents.messages(&filter, paging.size()).await?.into())
    }

    /// Sends a dead message again. It meets the rules as if `caller` had written it.
    pub async fn retry_message(self: &Arc<Self>, caller: &Caller, id: &str) -> Result<Message, Error> {
        caller.require(Scope::Messages)?;
        let app = self.clone();
        let mut message = self.message(caller, id).await?;
        let caller = caller.clone();
        message.may_command &= caller.scopes.contains(&Scope::Agents);
        if message.state != MessageState::Dead {
            let (id, state) = (&message.id, message.state.as_str());
            return Err(Error::Conflict(format!("the message {id} is {state}, and only a dead one can be retried")));
        }
        self.agents.get(&message.agent)?;
        crate::finish(async move {
            let request =
                MessageRequest { to: message.to.clone(), text: message.text.clone(), role: message.role.clone() };
            let action = Action::Message { agent: &message.agent, arguments: &serde_json::json!(request).to_string() };
            let message = match app.pass(&caller, action, app.gate.judge(&caller, &action, None)?, Door::Direct).await?
            {
                Outcome::Granted(permit) => app.agents.enqueue(permit, &caller.name, message, None).await?,
                Outcome::Held(approval) => app.agents.hold_again(&caller.name, message, approval.id).await?,
            };
            app.await_release(&message);
            Ok(message)
        })
        .await
    }

    /// Gives up a message that is held, queued or dead.
    pub async fn discard_message(self: &Arc<Self>, caller: &Caller, id: &str) -> Result<Message, Error> {
        caller.require(Scope::Messages)?;
        let (app, message, actor) = (self.clone(), self.message(caller, id).await?, caller.name.clone());
        crate::finish(async move {
            let message = app.agents.discard(&actor, message).await?;
            if let Some(approval) = &message.approval_id {
                app.gate.withdraw(approval).await?;
            }
            Ok(message)
        })
        .await
    }
}
