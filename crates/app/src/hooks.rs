//! Questions from an agent that runs elsewhere and acts by itself on the answer, through a hook or Claude Code's
//! permission-prompt tool. For these, the use of an approval is handing the answer over.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use towline_base::{Denial, Error, Shutdown, finish};
use towline_gate::{
    Act, Acted, Action, Admission, Approval, Ask, Attempt, Door, Effect, Gate, Interruption, Judgement, Kind, Permit,
    Rules, State,
};
use towline_gateway::Outbox;
use towline_identity::{Caller, Role};
use towline_wire::{Object, json};
use utoipa::ToSchema;

use crate::LiveConfig;
use crate::withdrawal::WithdrawOnCancel;

/// An agent that its user starts, and whose hook asks Towline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HookAgent {
    Claude,
    Codex,
    Gemini,
}

impl HookAgent {
    /// Its name in commands, in routes and on approvals.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    /// Makes this agent the client of a caller.
    fn using(self, mut caller: Caller) -> Caller {
        caller.origin.name_client(self.name());
        caller
    }
}

/// What an agent gives its hook before it uses a tool. Other members are ignored.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct HookRequest {
    pub tool_name: String,
    #[serde(alias = "input")]
    #[schema(value_type = Object)]
    pub tool_input: Box<RawValue>,
    pub cwd: Option<String>,
    /// The session's project, which is its workspace and to which a grant is bound; by default `cwd`.
    pub project: Option<String>,
}

impl HookRequest {
    fn action(&self) -> Action {
        Action::Hook { tool: self.tool_name.clone() }
    }

    /// Gives a caller the session's project as its workspace.
    fn of_session(&self, mut caller: Caller) -> Caller {
        if let Some(project) = self.project.as_ref().or(self.cwd.as_ref()) {
            caller.origin.workspace = Some(project.into());
        }
        caller
    }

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
    pub fn answer_alone(&self, agent: HookAgent, rules: &Rules) -> Result<HookAnswer, Error> {
        let arguments = self.arguments()?;
        let action = self.action();
        let caller = self.of_session(agent.using(Caller::named("agent", Role::Agent.scopes())));
        let ruling = rules.decide(Attempt::new(&caller, &action, &arguments), None);
        Ok(match ruling.effect {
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

/// The kind of action `hook:TOOL`.
pub(crate) struct HookRequests;

impl Kind for HookRequests {}

struct HeldHook {
    /// The tool's input had a `cwd` of its own, so an edited one keeps it.
    has_own_cwd: bool,
    /// This is set if it was this request that used the approval. The agent acts on each "allow", so of several that wait
    /// for the same approval only one gets it.
    allowed: Option<HookAnswer>,
}

impl Act for HeldHook {
    async fn act(&mut self, permit: Permit<'_>, approval: &Approval) -> Acted {
        let by = approval.decided_by.as_deref().unwrap_or_default();
        let mut allowed =
            answer(HookDecision::Allow, format!("Approved in Towline by {by}.{}", approval.notes_suffix()));
        if approval.state == State::Modified {
            let arguments = Object::or_empty(permit.arguments());
            let input = if self.has_own_cwd { arguments.edit() } else { arguments.edit().remove("cwd") };
            match RawValue::from_string(input.finish()) {
                Ok(input) => allowed.updated_input = Some(input),
                Err(error) => return Acted::failed(error),
            }
        }
        self.allowed = Some(allowed);
        Acted::DONE
    }
}

pub struct Hooks {
    pub(crate) gate: Arc<Gate>,
    pub(crate) config: Arc<LiveConfig>,
    pub(crate) shutdown: Shutdown,
}

impl Hooks {
    /// Answers a hook. Where a rule asks for a person, it waits up to `approvals.hold`.
    pub async fn consult(&self, caller: &Caller, agent: HookAgent, request: &HookRequest) -> Result<HookAnswer, Error> {
        let caller = agent.using(caller.clone());
        refusal_as_answer(self.decide(&caller, request, self.config.get().hold, None).await)
    }

    /// Answers a permission prompt. The agent calls that only when it wants a person, so no rule means asking.
    pub(crate) async fn prompt(
        &self,
        caller: &Caller,
        request: &HookRequest,
        hold: Duration,
        outbox: &Outbox,
    ) -> Result<HookAnswer, Error> {
        refusal_as_answer(self.decide(caller, request, hold, Some(outbox)).await)
    }

    async fn decide(
        &self,
        caller: &Caller,
        request: &HookRequest,
        hold: Duration,
        prompt: Option<&Outbox>,
    ) -> Result<HookAnswer, Error> {
        let action = request.action();
        let arguments = request.arguments()?;
        let caller = &request.of_session(caller.clone());
        let attempt = Attempt::new(caller, &action, &arguments);
        let default = if prompt.is_some() { Some(Effect::Ask) } else { None };
        let ruling = match self.gate.judge_with_default(attempt, default).await? {
            Judgement::Allow(_) => return Ok(answer(HookDecision::Allow, "Allowed by one of Towline's rules.")),
            Judgement::NoOpinion => {
                self.gate.record_verdict(attempt, towline_activity::Verdict::NoOpinion);
                return Ok(answer(HookDecision::None, "No rule matches."));
            }
            Judgement::Ask(ruling) => *ruling,
        };
        let is_incomplete = ruling.is_incomplete();
        match self.gate.ask(Ask { ruling, ..Ask::new(attempt, Door::Agent) }).await? {
            // The agent's own permissions must still see the rest.
            Admission::Allowed(_) if is_incomplete => {
                Ok(answer(HookDecision::None, "A grant covers only a part of it."))
            }
            Admission::Allowed(_) => Ok(answer(HookDecision::Allow, "Allowed for now, by a grant in Towline.")),
            Admission::Held(approval) => {
                let _withdrawal = prompt.map(|outbox| WithdrawOnCancel::new(&self.gate, &approval.id, outbox));
                self.hold(request, *approval, hold).await
            }
        }
    }

    async fn hold(
        &self,
        request: &HookRequest,
        Approval { id, state, .. }: Approval,
        hold: Duration,
    ) -> Result<HookAnswer, Error> {
        let mut held = HeldHook { has_own_cwd: Object::or_empty(request.tool_input.get()).has("cwd"), allowed: None };
        let gate = self.gate.clone();
        let shutdown = self.shutdown.clone();
        let caller_left = CancellationToken::new();
        let _while_waiting = caller_left.clone().drop_guard();
        let interruption = async move {
            tokio::select! {
                // One that is decided already gets its answer, however short the hold.
                () = sleep(hold), if state == State::Pending => {}
                () = caller_left.cancelled() => {}
                () = shutdown.begun() => {}
            }
            Interruption::Leave
        };
        finish(async move {
            let Some(approval) = gate.hold(&id, &mut held, interruption).await? else {
                let advice = format!("The approval {id} is still pending in Towline. Try the same again later.");
                return Ok(answer(HookDecision::Pending, advice));
            };
            Ok(match held.allowed {
                Some(allowed) => allowed,
                None if approval.state.allows() => {
                    answer(HookDecision::Deny, format!("The approval {id} has been used. Try again to ask anew."))
                }
                None => answer(HookDecision::Deny, approval.refusal()),
            })
        })
        .await
    }
}

fn refusal_as_answer(outcome: Result<HookAnswer, Error>) -> Result<HookAnswer, Error> {
    match outcome {
        Err(Error::Denied(Denial::Refused(why))) => Ok(answer(HookDecision::Deny, why)),
        outcome => outcome,
    }
}
