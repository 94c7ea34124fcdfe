//! Questions from an agent that runs elsewhere and acts by itself on the answer, as Claude Code does through a hook or a
//! permission-prompt tool. For these, the use of an approval is handing the answer over.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use towline_gate::{Action, Ask, Caller, Denial, Effect, Judgement, Outcome, Role, Rules, State, Use};
use towline_gateway::Outbox;
use towline_wire::{Object, json};
use utoipa::ToSchema;

use crate::held::Cancelling;
use crate::{App, Error};

/// What Claude Code gives a `PreToolUse` hook. Other members are ignored.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct HookRequest {
    pub tool_name: String,
    #[serde(alias = "input")]
    #[schema(value_type = Object)]
    pub tool_input: Box<RawValue>,
    pub cwd: Option<String>,
    /// The session's project, to which a grant is bound; by default `cwd`.
    pub project: Option<String>,
}

impl HookRequest {
    /// The raw arguments that rules and people see.
    fn arguments(&self) -> Result<String, Error> {
        let input = Object::parse(self.tool_input.get())
            .map_err(|_| Error::Invalid("the tool's input must be a JSON object".into()))?;
        Ok(match &self.cwd {
            Some(cwd) => input.edit().default("cwd", json::quote(cwd)).finish(),
            None => input.edit().finish(),
        })
    }

    /// The answer where there is no daemon. What a rule holds is denied, since nobody can be asked.
    pub fn answer_alone(&self, rules: &Rules) -> Result<HookAnswer, Error> {
        let arguments = self.arguments()?;
        let action = Action::Hook { tool: &self.tool_name, arguments: &arguments }.name();
        let ruling = rules.decide(&action, &Caller::named("agent", Role::Agent.scopes()), &arguments, None);
        Ok(match ruling.decision {
            Some(Effect::Deny) => answer(HookDecision::Deny, format!("{action:.200} is denied, because {ruling}")),
            Some(Effect::Ask) => {
                let advice = "Towline is not running, so nobody can be asked; start it with \"towline serve\"";
                answer(HookDecision::Deny, format!("{action:.200} needs approval, because {ruling}. {advice}."))
            }
            Some(Effect::Allow) | None => answer(HookDecision::None, "No rule holds it."),
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HookDecision {
    Allow,
    Deny,
    /// Nobody has decided yet; send the same request again.
    Pending,
    /// No rule matches.
    None,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct HookAnswer {
    pub decision: HookDecision,
    pub reason: String,
    /// The input to run with, if the approver changed it.
    #[schema(value_type = Option<Object>)]
    pub updated_input: Option<Box<RawValue>>,
}

fn answer(decision: HookDecision, reason: impl Into<String>) -> HookAnswer {
    HookAnswer { decision, reason: reason.into(), updated_input: None }
}

impl App {
    /// Waits up to `hold` for a person, where a rule asks for one.
    pub async fn hook(self: &Arc<Self>, caller: &Caller, request: &HookRequest) -> Result<HookAnswer, Error> {
        self.consult(caller, request, self.config().hold, None).await
    }

    /// With the `outbox` of a permission prompt, which the agent calls only when it wants a person, no rule means asking.
    pub(crate) async fn consult(
        self: &Arc<Self>,
        caller: &Caller,
        request: &HookRequest,
        hold: Duration,
        outbox: Option<&Outbox>,
    ) -> Result<HookAnswer, Error> {
        match self.consult_gate(caller, request, hold, outbox).await {
            Err(Error::Denied(Denial::Refused(why))) => Ok(answer(HookDecision::Deny, why)),
            answer => answer,
        }
    }

    async fn consult_gate(
        self: &Arc<Self>,
        caller: &Caller,
        request: &HookRequest,
        hold: Duration,
        outbox: Option<&Outbox>,
    ) -> Result<HookAnswer, Error> {
        let arguments = request.arguments()?;
        let action = Action::Hook { tool: &request.tool_name, arguments: &arguments };
        let rule = match self.gate.judge(caller, &action, None)? {
            Judgement::Allow(_) => return Ok(answer(HookDecision::Allow, "Allowed by one of Towline's rules.")),
            Judgement::NoOpinion if outbox.is_none() => return Ok(answer(HookDecision::None, "No rule matches.")),
            asking => asking.rule(),
        };
        let project = request.project.as_deref().or(request.cwd.as_deref());
        let (id, hold) = match self.gate.ask(Ask { project, ..Ask::new(caller, action, rule) }).await? {
            Outcome::Granted(_) => return Ok(answer(HookDecision::Allow, "Allowed for now, by a grant in Towline.")),
            // One that is decided already gets its answer, however short the hold.
            Outcome::Held(approval) => {
                (approval.id, if approval.state == State::Pending { hold } else { Duration::MAX })
            }
        };
        let _cancelling = outbox.inspect(|outbox| outbox.open()).map(|outbox| Cancelling {
            app: self,
            id: id.clone(),
            outbox,
            using: None,
        });
        let Ok(Some(decided)) =
            tokio::time::timeout(hold, self.draining.run_until_cancelled(self.gate.decided(&id))).await
        else {
            return Ok(answer(
                HookDecision::Pending,
                format!("The approval {id} is still pending in Towline. Try the same again later."),
            ));
        };
        drop(decided?);
        let gate = self.gate.clone();
        let had_cwd = Object::or_empty(request.tool_input.get()).has("cwd");
        crate::finish(async move {
            // The agent acts on each "allow", so only one of several who wait gets it.
            let Some(ticket) = gate.begin_use(&id).await? else {
                let approval = gate.settled(&id).await?;
                gate.close(&id).await?;
                let used = format!("The approval {} has been used. Try again to ask anew.", approval.id);
                return Ok(answer(HookDecision::Deny, if approval.state.allows() { used } else { approval.refusal() }));
            };
            let approval = ticket.approval.clone();
            gate.end_use(ticket, Use::Finished, None, None).await;
            gate.close(&id).await?;
            let edited = Object::or_empty(approval.effective_arguments());
            let edited = if had_cwd { edited.edit() } else { edited.edit().remove("cwd") }.finish();
            let notes = approval.notes.as_ref().map(|notes| format!(" Notes: {notes}")).unwrap_or_default();
            let reason =
                format!("Approved in Towline by {}.{notes}", approval.decided_by.as_deref().unwrap_or_default());
            Ok(HookAnswer {
                updated_input: RawValue::from_string(edited).ok().filter(|_| approval.state == State::Modified),
                ..answer(HookDecision::Allow, reason)
            })
        })
        .await
    }
}
