//! An agent's request for permission, through the gate. Deciding it again after a restart finds the same approval, and
//! comes to the same answer.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use towline_activity::Verdict;
use towline_base::{ApprovalId, Error, retry};
use towline_gate::{
    Act, Acted, Action, Admission, AfterCrash, Approval, Ask, Attempt, Choice, Door, Effect, Gate, Interruption,
    Judgement, Kind, Permit, Ruling, Use,
};
use towline_identity::Caller;
use towline_wire::acp::{self, ToolCall};
use towline_wire::{Message, Object, Reply, json};
use utoipa::ToSchema;

use crate::conversation::{Request, Source};
use crate::hook;
use crate::known::ServerNames;
use crate::presentation::Presentation;
use crate::setup::Setup;

/// Where an answer over ACP says how it came about, for the transcript.
pub(crate) const META: &str = "towline/decision";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = AgentDecision)]
pub struct Decision {
    pub allowed: bool,
    /// The title of the tool call.
    pub title: String,
    /// Who or what decided, in words.
    pub why: String,
    #[schema(value_type = Option<String>)]
    pub approval_id: Option<ApprovalId>,
    /// The request was taken back, as by an interrupt.
    #[serde(default)]
    #[schema(required)]
    pub withdrawn: bool,
    /// In a transcript, the `id` of the request that it answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
}

impl Decision {
    fn allowed(why: &str) -> Self {
        Self { allowed: true, why: why.into(), ..Self::default() }
    }

    fn refused(why: &str) -> Self {
        Self { why: why.into(), ..Self::default() }
    }

    /// The decision in a message that Towline sent to an agent, if that is the answer to a request for permission.
    pub(crate) fn in_answer(sent: &Message) -> Option<Self> {
        let raw = if sent.method() == hook::ANSWER {
            sent.params().get("decision")?
        } else {
            Object::or_empty(sent.outcome().ok()?).child("_meta").get(META)?
        };
        serde_json::from_str(raw).ok()
    }
}

/// A decision, with the option that a person picked if there were several ways to say yes.
type Picked = (Decision, Option<String>);

pub(crate) struct PermissionRequest {
    pub(crate) gate: Arc<Gate>,
    pub(crate) caller: Caller,
    pub(crate) setup: Setup,
    pub(crate) own_servers: ServerNames,
    pub(crate) cwd: PathBuf,
    /// The same for the same request of the same run, and for no other.
    pub(crate) name: String,
    pub(crate) request: Request,
    pub(crate) withdrawn: CancellationToken,
}

/// What the rules make of a request that they don't deny.
enum Outcome {
    /// With the reason, in words.
    Allow(&'static str),
    /// A `doubt` is what keeps the rules from deciding, and so a grant too.
    Ask { kind: &'static str, ruling: Box<Ruling>, doubt: Option<&'static str> },
}

fn action(kind: &str) -> Action {
    Action::Agent { kind: kind.into() }
}

impl PermissionRequest {
    /// The message to send to the agent.
    pub(crate) async fn answer(self) -> String {
        let (mut decision, picked) = loop {
            match self.decide().await {
                Ok(decided) => break decided,
                // A decision may be waiting in the database, so this is no denial.
                Err(Error::Store(error)) => {
                    tracing::error!(%error, "could not decide an agent's request; trying again")
                }
                Err(error) => break (Decision::refused(&error.to_string()), None),
            }
            tokio::time::sleep(retry::PAUSE).await;
        };
        decision.title = format!("{:.200}", self.call().0.string("title").unwrap_or_default());
        let is_withdrawn = self.withdrawn.is_cancelled();
        decision.withdrawn = is_withdrawn;
        if decision.allowed && is_withdrawn {
            decision.allowed = false;
            decision.why += ", but it was withdrawn";
        }
        let request = match &self.request.source {
            Source::Hook(id) => return hook::answer(id, &decision),
            Source::Acp(request) => request,
        };

        // Never "always", so that the agent keeps asking.
        let offered = acp::options(request, if decision.allowed { "allow_once" } else { "reject_once" });
        let option =
            offered.iter().find(|option| !decision.allowed || picked.as_ref().is_none_or(|id| *id == option.id));
        if decision.allowed && option.is_none() {
            decision.allowed = false;
            decision.why += ", but it can't be allowed just once";
        }
        let outcome = match option {
            Some(option) if !is_withdrawn => acp::selected(&option.id),
            _ => acp::CANCELLED.into(),
        };
        let meta = json::object([(META, serde_json::json!(decision).to_string())]);
        Reply::result(request.id(), &json::object([("outcome", outcome), ("_meta", meta)])).text
    }

    fn call(&self) -> ToolCall<'_> {
        ToolCall(Object::or_empty(&self.request.tool_call))
    }

    async fn present(&self) -> Result<Presentation, Error> {
        let agent = towline_identity::agent_of(&self.caller.name).unwrap_or_default().to_owned();
        let cwd = self.cwd.clone();
        let tool_call = self.request.tool_call.clone();
        let presenting = tokio::task::spawn_blocking(move || Presentation::new(&agent, &cwd, &tool_call));
        presenting.await.map_err(|_| Error::Unavailable("Towline failed on it; see its log".into()))
    }

    /// The ways to say yes, if there are several.
    fn choices(&self) -> Vec<Choice> {
        let Source::Acp(request) = &self.request.source else { return Vec::new() };
        let options = acp::options(request, "allow_once");
        if options.len() < 2 {
            return Vec::new();
        }
        options.into_iter().map(|option| Choice { id: option.id, label: option.name }).collect()
    }

    async fn decide(&self) -> Result<Picked, Error> {
        let choices = self.choices();
        if let Some(decision) = &self.request.cleared
            && choices.is_empty()
        {
            return Ok((decision.clone(), None));
        }
        let shown = self.present().await?;
        let mut kinds = self.call().kinds();
        kinds.push(self.call().declared_kind());
        kinds.dedup();
        for kind in kinds {
            if let Some((approval, _)) = self.gate.find(&self.ask(&action(kind), &shown)).await? {
                return self.await_person(&approval.id).await;
            }
        }
        if self.withdrawn.is_cancelled() {
            self.gate.record_verdict(self.attempt(&action(self.call().kinds()[0]), &shown), Verdict::Withdrawn);
            return Ok((Decision::refused("it was withdrawn"), None));
        }
        if choices.is_empty()
            && let Some(why) = self.why_decided_later()
        {
            return Ok((Decision::allowed(why), None));
        }
        match self.apply_rules(&shown, !choices.is_empty()).await? {
            Outcome::Allow(why) => Ok((Decision::allowed(why), None)),
            Outcome::Ask { kind, ruling, doubt } => {
                let action = action(kind);
                let ask =
                    Ask { ruling: *ruling, doubt, choices, diff: shown.diff.clone(), ..self.ask(&action, &shown) };
                match self.gate.ask(ask).await? {
                    Admission::Allowed(_) => Ok((Decision::allowed("a grant allows it"), None)),
                    Admission::Held(approval) => self.await_person(&approval.id).await,
                }
            }
        }
    }

    /// Why it needs no decision now, if what it asks for meets the rules at a later step.
    fn why_decided_later(&self) -> Option<&'static str> {
        let known = self.setup.known?;
        match &self.request.source {
            Source::Acp(request) if known.asks_to_call_towline(request, &self.call(), &self.own_servers) => {
                Some("the rules decide when the call reaches Towline")
            }
            Source::Hook(_) if known.will_ask_as_edit(&self.call()) => Some("the rules decide about it as an edit"),
            _ => None,
        }
    }

    fn attempt<'a>(&'a self, action: &'a Action, shown: &'a Presentation) -> Attempt<'a> {
        Attempt::new(&self.caller, action, &shown.arguments)
    }

    fn ask<'a>(&'a self, action: &'a Action, shown: &'a Presentation) -> Ask<'a> {
        Ask { dedup_key: self.name.clone(), ..Ask::new(self.attempt(action, shown), Door::Agent) }
    }

    /// A request that does several kinds of thing meets the rules as each, and the strictest result counts.
    async fn apply_rules(&self, shown: &Presentation, has_choices: bool) -> Result<Outcome, Error> {
        let kinds = self.call().kinds();
        let mut why = "a rule allows it";
        let mut held = Vec::new();
        // The request gets one activity record, once every kind has been judged.
        let mut allowed_by = None;
        for &kind in &kinds {
            match self.gate.judge(self.attempt(&action(kind), shown)).await? {
                Judgement::Allow(mut permit) => allowed_by = allowed_by.or(permit.recording().discard()),
                Judgement::Ask(ruling) if ruling.rule.is_none() && self.is_routine(shown) => {
                    why = "it only looks at its own folder or notes"
                }
                asking => held.push((kind, Box::new(asking.ruling()))),
            }
        }
        let doubt = if has_choices {
            Some("the agent offers several ways to say yes, and only a person picks one")
        } else if held.len() > 1 {
            Some("it does several kinds of thing that need a decision")
        } else {
            self.doubt_about_arguments(shown, &kinds, !held.is_empty())
        };
        Ok(match (held.into_iter().next(), doubt) {
            (Some((kind, ruling)), _) => Outcome::Ask { kind, ruling, doubt },
            (None, Some(_)) => Outcome::Ask { kind: kinds[0], ruling: Box::default(), doubt },
            (None, None) => {
                let rule = allowed_by.unwrap_or_else(|| why.into());
                self.gate.record_activity(self.attempt(&action(kinds[0]), shown), Verdict::Allowed, Some(&rule));
                Outcome::Allow(why)
            }
        })
    }

    fn is_routine(&self, shown: &Presentation) -> bool {
        self.setup.gated().is_some_and(|known| known.is_routine(&self.cwd, &shown.arguments))
    }

    /// Why the rules can't be trusted with a request that may do more than its arguments say.
    fn doubt_about_arguments(
        &self,
        shown: &Presentation,
        kinds: &[&'static str],
        is_held: bool,
    ) -> Option<&'static str> {
        let rules = self.gate.rules();
        let goes_by_paths = |kind| rules.go_by("paths", self.attempt(&action(kind), shown));
        let lacks_command = kinds.contains(&"execute") && self.call().command().is_none_or(|text| text.is_empty());
        if lacks_command && (is_held || rules.go_by("command", self.attempt(&action("execute"), shown))) {
            return Some("it runs a command that Towline can't read");
        }
        let is_about_files = kinds.iter().any(|kind| ["read", "edit", "delete", "move"].contains(kind));
        if is_about_files && shown.paths.is_empty() && kinds.iter().copied().any(goes_by_paths) {
            return Some("it names no file, and a rule goes by its paths");
        }
        if kinds.contains(&"search") {
            let guards_paths = |kind| rules.restrict_by("paths", self.attempt(&action(kind), shown));
            let has_own_rule = rules.decide_whole(self.attempt(&action("search"), shown)).rule.is_some();
            if guards_paths("search") || (guards_paths("read") && !has_own_rule) {
                return Some("a search reads files that it does not name, and a rule guards some paths");
            }
        }
        if self.setup.known.is_some_and(|known| known.may_hide_changes(&self.call())) {
            let is_free = |kind| {
                !goes_by_paths(kind)
                    && !rules.guard_writes(&action(kind))
                    && self.gate.effect(self.attempt(&action(kind), shown)) == Some(Effect::Allow)
            };
            if !["edit", "delete", "move"].into_iter().all(is_free) {
                return Some("it shows no diff for one of its files, so it may delete that file or move it anywhere");
            }
        }
        None
    }

    async fn await_person(&self, id: &ApprovalId) -> Result<Picked, Error> {
        let interruption = async {
            self.withdrawn.cancelled().await;
            Interruption::Withdraw
        };
        let ended = self.gate.hold(id, &mut HeldRequest(self), interruption).await?;
        let approval = ended.ok_or_else(towline_runs::shutting_down)?;
        let by = approval.decided_by.as_deref().unwrap_or_default();
        let decision = match &approval.error {
            _ if approval.r#use == Use::Unused => Decision::refused(&approval.refusal()),
            Some(error) => Decision::refused(&format!("{by} approved it, but {error}")),
            None => Decision::allowed(&format!("{by} approved it")),
        };
        Ok((Decision { approval_id: Some(approval.id), ..decision }, approval.choice))
    }
}

/// The agent acts by itself, so the use of its approval is only a last check. The run's log keeps the answer from being
/// given twice.
struct HeldRequest<'a>(&'a PermissionRequest);

impl Act for HeldRequest<'_> {
    async fn act(&mut self, permit: Permit<'_>, _: &Approval) -> Acted {
        match self.0.present().await {
            Ok(now) if now.leads_where(permit.arguments()) => Acted::DONE,
            Ok(_) => Acted::failed("one of its paths has come to lead elsewhere, so it was refused"),
            Err(error) => Acted::failed(error),
        }
    }
}

/// The kinds of action `agent:KIND` and `question:AGENT`.
pub struct AgentRequests;

impl Kind for AgentRequests {
    /// The next daemon gives the agent its answer.
    fn after_crash(self: Arc<Self>, _: &Approval) -> AfterCrash {
        AfterCrash::Done
    }
}
