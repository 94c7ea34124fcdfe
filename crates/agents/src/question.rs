//! An agent's own question, which only a person can answer. Asking it again after a restart finds the same approval.

use std::sync::Arc;

use serde_json::json;
use tokio_util::sync::CancellationToken;
use towline_base::{Error, redact, retry};
use towline_gate::{
    Act, Acted, Action, Admission, Approval, Ask, Attempt, Door, Gate, Interruption, Permit, State, Use,
};
use towline_identity::{Caller, agent_of};
use towline_wire::{Message, Object, Reply, RpcError};

use crate::Decision;
use crate::form::Form;
use crate::permission::META;

pub(crate) struct AgentQuestion {
    pub(crate) gate: Arc<Gate>,
    pub(crate) caller: Caller,
    /// The same for the same request of the same run, and for no other.
    pub(crate) name: String,
    pub(crate) request: Message,
    pub(crate) withdrawn: CancellationToken,
}

impl AgentQuestion {
    /// Returns the message to send to the agent.
    pub(crate) async fn answer(self) -> String {
        let form = match Form::read(&Object::or_empty(&redact(self.request.params().text()))) {
            Ok(form) => form,
            Err(why) => return Reply::error(self.request.id(), &RpcError::invalid_params(why)).text,
        };
        let mut decision = Decision { title: format!("{:.200}", form.message), ..Decision::default() };
        let mut result = json!({"action": "cancel"});
        match self.ask_until_stored(&form).await {
            Ok(Some(approval)) => {
                let by = approval.decided_by.as_deref().unwrap_or_default();
                if approval.r#use != Use::Unused {
                    decision.allowed = true;
                    let said: Vec<_> = approval.answers.values().map(|answer| answer.join(", ")).collect();
                    decision.why = format!("{by} answered: {:.500}", said.join("; "));
                    result = json!({"action": "accept", "content": form.content(&approval.answers)});
                } else if approval.state == State::Rejected {
                    decision.why = format!("{by} declined to answer.{}", approval.notes_suffix());
                    result = json!({"action": "decline"});
                } else if approval.state == State::Expired {
                    decision.why = "nobody answered in time".into();
                    result = json!({"action": "decline"});
                } else {
                    decision.why = "it was withdrawn".into();
                }
                decision.approval_id = Some(approval.id);
            }
            Ok(None) => decision.why = "it was withdrawn".into(),
            Err(error) => decision.why = error.to_string(),
        }
        decision.withdrawn = !decision.allowed && self.withdrawn.is_cancelled();
        result["_meta"] = json!({META: decision});
        Reply::result(self.request.id(), &result.to_string()).text
    }

    /// An answer may be waiting in the database, so a failure of that is no reason to give up.
    async fn ask_until_stored(&self, form: &Form) -> Result<Option<Approval>, Error> {
        loop {
            match self.ask(form).await {
                Err(Error::Store(error)) => tracing::error!(%error, "could not ask an agent's question; trying again"),
                asked => return asked,
            }
            tokio::time::sleep(retry::PAUSE).await;
        }
    }

    /// Returns its approval once that is over, or `None` if it was withdrawn before anyone was asked.
    async fn ask(&self, form: &Form) -> Result<Option<Approval>, Error> {
        let action = Action::Question { agent: agent_of(&self.caller.name).unwrap_or_default().into() };
        let arguments = json!({"message": form.message}).to_string();
        let questions = form.questions();
        let choices = match questions.as_slice() {
            [only] if !only.multiple => only.options.clone(),
            _ => Vec::new(),
        };
        let attempt = Attempt::new(&self.caller, &action, &arguments);
        let ask = Ask { dedup_key: self.name.clone(), questions, choices, ..Ask::new(attempt, Door::Agent) };
        let id = match self.gate.find(&ask).await? {
            Some((approval, _)) => approval.id,
            None if self.withdrawn.is_cancelled() => return Ok(None),
            None => match self.gate.ask(ask).await? {
                Admission::Held(approval) => approval.id,
                Admission::Allowed(_) => return Err(Error::Unavailable("a grant can't answer a question".into())),
            },
        };
        let interruption = async {
            self.withdrawn.cancelled().await;
            Interruption::Withdraw
        };
        self.gate.hold(&id, &mut HeldQuestion, interruption).await
    }
}

/// The answer is read from the approval, and the run's log keeps it from being given twice.
struct HeldQuestion;

impl Act for HeldQuestion {
    async fn act(&mut self, _: Permit<'_>, _: &Approval) -> Acted {
        Acted::DONE
    }
}
