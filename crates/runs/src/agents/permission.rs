//! An agent's request for permission, through the gate. Deciding it again after a restart finds the same approval, and
//! comes to the same answer.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use towline_gate::{Action, Ask, Caller, Error, Gate, Judgement, Outcome, Use};
use towline_wire::acp::{self, ToolCall};
use towline_wire::{Object, Reply, json};
use utoipa::ToSchema;

use super::conversation::Request;

/// Where an answer says how it came about, for the transcript.
pub(super) const META: &str = "towline/decision";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = AgentDecision)]
pub struct Decision {
    pub allowed: bool,
    /// The title of the tool call.
    pub title: String,
    /// Who or what decided, in words.
    pub why: String,
    pub approval_id: Option<String>,
}

pub(super) struct Question {
    pub(super) gate: Arc<Gate>,
    pub(super) caller: Caller,
    pub(super) cwd: PathBuf,
    /// The same for the same request of the same run, and for no other.
    pub(super) name: String,
    pub(super) request: Request,
    pub(super) withdrawn: CancellationToken,
}

/// Where a path leads, with links and `..` followed as far as it exists, so that a rule about a folder can't be passed
/// with either. This blocks.
fn real_path(path: &Path, links: u32) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut real, part| {
        if part == Component::ParentDir {
            real.pop();
            return real;
        }
        let next = real.join(part);
        // A link that leads nowhere is followed too, since writing to it creates its target.
        let dangling =
            || next.read_link().ok().filter(|_| links > 0).map(|target| real_path(&real.join(target), links - 1));
        next.canonicalize().ok().or_else(dangling).unwrap_or(next)
    })
}

/// The raw arguments that rules and people see, the same for every agent, and the diff of an edit. This blocks.
fn present(agent: &str, cwd: &Path, tool_call: &str) -> (String, Option<String>) {
    let call = ToolCall(Object::or_empty(tool_call));
    let real = |path: &str| match path.strip_prefix("file://").unwrap_or(path) {
        // Only the agent knows which home that is.
        path if path.starts_with('~') => path.to_owned(),
        path => real_path(&cwd.join(path), 8).to_string_lossy().into_owned(),
    };
    let paths: std::collections::BTreeSet<_> = call.paths().iter().map(|path| real(path)).collect();
    let arguments = json::object([
        ("agent", json::quote(agent)),
        ("title", json::quote(&call.0.string("title").unwrap_or_default())),
        ("command", json::quote(&call.command().unwrap_or_default())),
        ("cwd", json::quote(&real(&call.cwd().unwrap_or_default()))),
        ("paths", json::array(paths.iter().map(|path| json::quote(path)))),
        ("raw", call.0.text().into()),
    ]);
    let diffs = call.diffs().map(|diff| {
        let (path, mut config) = (real(&diff.path), similar::TextDiff::configure());
        // Claude Code gives no old text for a file that it overwrites. That is not read here, since it may be a secret.
        let replaced = std::fs::metadata(&path).ok().filter(|file| diff.old.is_empty() && file.len() > 0);
        let old = replaced.map_or(path.clone(), |file| format!("{path} (replaces all of its {} bytes)", file.len()));
        let lines = config.timeout(Duration::from_secs(1)).diff_lines(&*diff.old, &*diff.new);
        lines.unified_diff().missing_newline_hint(false).header(&old, &path).to_string()
    });
    (arguments, diffs.reduce(|all, diff| all + &diff))
}

impl Question {
    /// The response to send.
    pub(super) async fn answer(self) -> String {
        let (agent, cwd) = (super::agent_of(&self.caller.name).unwrap_or_default().to_owned(), self.cwd.clone());
        let tool_call = self.request.tool_call.clone();
        let presented = tokio::task::spawn_blocking(move || present(&agent, &cwd, &tool_call)).await;
        let mut decision = loop {
            let Ok((arguments, diff)) = &presented else { break refused("Towline failed on it; see its log") };
            match self.decide(arguments, diff).await {
                Ok(decision) => break decision,
                // A decision may be waiting in the database, so this is no denial.
                Err(Error::Store(error)) => {
                    tracing::error!(%error, "could not decide an agent's request; trying again")
                }
                Err(error) => break refused(&error.to_string()),
            }
            tokio::time::sleep(super::driver::RETRY).await;
        };
        let Request { message, tool_call, .. } = &self.request;
        decision.title = format!("{:.200}", Object::or_empty(tool_call).string("title").unwrap_or_default());
        // Never "always", so that the agent keeps asking.
        let outcome = acp::selected(message, if decision.allowed { "allow_once" } else { "reject_once" });
        let outcome = outcome.filter(|_| !self.withdrawn.is_cancelled());
        if decision.allowed && outcome.is_none() {
            decision.allowed = false;
            decision.why += ", but it was withdrawn or can't be allowed just once";
        }
        let meta = json::object([(META, serde_json::json!(decision).to_string())]);
        let result = json::object([("outcome", outcome.as_deref().unwrap_or(acp::CANCELLED)), ("_meta", &meta)]);
        Reply::result(message.id(), &result).text
    }

    async fn decide(&self, arguments: &str, diff: &Option<String>) -> Result<Decision, Error> {
        let Self { gate, caller, .. } = self;
        let action = Action::Agent { kind: ToolCall(Object::or_empty(&self.request.tool_call)).kind(), arguments };
        let ask = |rule| Ask { distinction: &self.name, diff: diff.clone(), ..Ask::new(caller, action, rule) };
        let allowed = |why: &str| Ok(Decision { allowed: true, ..refused(why) });
        let id = match gate.find(&ask(None)).await? {
            Some((approval, _)) => approval.id,
            None if self.withdrawn.is_cancelled() => return Ok(refused("it was withdrawn")),
            None => match gate.judge(caller, &action, None)? {
                Judgement::Allow(_) => return allowed("a rule allows it"),
                asking => match gate.ask(ask(asking.rule())).await? {
                    Outcome::Granted(_) => return allowed("a grant allows it"),
                    Outcome::Held(approval) => approval.id,
                },
            },
        };
        match self.withdrawn.run_until_cancelled(gate.decided(&id)).await {
            Some(decided) => drop(decided?),
            None => drop(gate.withdraw(&id).await?),
        }
        // The use is the answer, which the run's log keeps from being given twice.
        if let Some(ticket) = gate.begin_use(&id).await? {
            gate.end_use(ticket, Use::Finished, None, None).await;
        }
        let approval = gate.approval(&id).await?;
        let allowed = approval.state.allows() && approval.r#use != Use::Unused;
        let by = approval.decided_by.as_deref().unwrap_or_default();
        let why = if allowed { format!("{by} approved it") } else { approval.refusal() };
        Ok(Decision { allowed, approval_id: Some(id), ..refused(&why) })
    }
}

fn refused(why: &str) -> Decision {
    Decision { why: why.into(), ..Decision::default() }
}
