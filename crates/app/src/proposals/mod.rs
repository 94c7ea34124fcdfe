//! File proposals, from `/mcp/supervise` and from queue folders. Each is an approval, and its use is the operator's
//! `apply` command.

mod apply;
mod queue;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use towline_gate::{Action, Approval, Ask, Caller, Outcome, Scope, State, Use};
use towline_gateway::Outbox;
use towline_keeper::Program;
use towline_proposals::{Decision, MAX_FILE, Request, Status, Tool, pending_result};
use towline_wire::RpcError;

use crate::held::Cancelling;
use crate::jobs::Job;
use crate::{App, Error};

const CHECK: &str = "check-proposal";

#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub(crate) queues: Vec<PathBuf>,
    pub(crate) tools: BTreeMap<Tool, ToolSettings>,
}

#[derive(Clone)]
pub(crate) struct ToolSettings {
    /// The file as it is now, for a diff.
    pub(crate) current: Option<PathBuf>,
    pub(crate) apply: Option<Program>,
}

pub(crate) fn tools() -> Vec<Value> {
    let schema = json!({"type": "object", "properties": {"proposal_id": {"type": "string"}}, "required": ["proposal_id"], "additionalProperties": false});
    let check = json!({"name": CHECK, "description": "Get the decision on a proposal that was still pending.", "inputSchema": schema, "annotations": {"readOnlyHint": true}});
    Tool::ALL.map(Tool::definition).into_iter().chain([check]).collect()
}

/// What the agent is told, once there is something to tell.
fn decision(approval: &Approval) -> Option<Decision> {
    let how = if approval.r#use == Use::Unknown { "whether it was applied is unknown" } else { "applying it failed" };
    let failure = approval.error.as_ref().map(|error| format!("It was approved, but {how}: {error}"));
    let (status, remark) = match (approval.state, approval.r#use) {
        (State::Pending, _) | (State::Approved | State::Modified, Use::Unused | Use::Started) => return None,
        // The agent must not go on as if the file had changed.
        (State::Approved | State::Modified, _) if failure.is_some() => (Status::Rejected, failure),
        (State::Approved, _) => (Status::Approved, None),
        (State::Modified, _) => (Status::Modified, None),
        (State::Rejected, _) => (Status::Rejected, None),
        (State::Expired | State::Withdrawn, _) => (Status::Rejected, Some(approval.refusal())),
    };
    let final_file = approved(approval).ok().filter(|_| status == Status::Modified).map(|request| request.file);
    Some(Decision {
        status,
        notes: approval.notes.iter().cloned().chain(remark).collect::<Vec<_>>().join(" "),
        final_file,
    })
}

/// `id` is the proposal's in its queue folder, or empty.
fn asking<'a>(caller: &'a Caller, request: &Request, arguments: &'a str, id: &'a str) -> Ask<'a> {
    Ask { distinction: id, ..Ask::new(caller, Action::Proposal { tool: request.tool.name(), arguments }, None) }
}

fn approved(approval: &Approval) -> Result<Request, String> {
    Request::from_call(approval.action.trim_start_matches("proposal:"), approval.effective_arguments())
}

/// Its first line names the current file and the digest of its text. This blocks.
fn diff(current: &Path, proposed: &str) -> String {
    let mut bytes = Vec::new();
    match std::fs::File::open(current).and_then(|file| file.take(MAX_FILE as u64).read_to_end(&mut bytes)) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            format!("{} can't be read: {error}\n", current.display())
        }
        _ => {
            let old = String::from_utf8_lossy(&bytes);
            let name = format!("{} ({:.12})", current.display(), hex::encode(Sha256::digest(&bytes)));
            similar::TextDiff::configure()
                .timeout(Duration::from_secs(1))
                .diff_lines(&*old, proposed)
                .unified_diff()
                .header(&name, "proposed")
                .to_string()
        }
    }
}

impl App {
    /// Serves a call at `/mcp/supervise`.
    pub(crate) async fn supervise(
        self: &Arc<Self>,
        caller: &Caller,
        tool: &str,
        arguments: &str,
        outbox: &Outbox,
    ) -> Result<Value, RpcError> {
        let failed = |error: Error| RpcError::internal(error.to_string());
        caller.require(Scope::Tools).map_err(|denial| failed(denial.into()))?;
        let (id, hold) = if tool == CHECK {
            let id = towline_wire::Object::or_empty(arguments).string("proposal_id").unwrap_or_default();
            let own =
                self.gate.peek(&id).await.ok().filter(|it| it.caller.id == caller.id && it.approval.is_proposal());
            (
                own.ok_or_else(|| RpcError::invalid_params("proposal_id names none of this key's proposals"))?
                    .approval
                    .id,
                Duration::ZERO,
            )
        } else {
            let request = Request::from_call(tool, arguments).map_err(RpcError::invalid_params)?;
            (self.propose(caller, &request, None).await.map_err(failed)?, self.config().hold)
        };
        let _cancelling = (tool != CHECK)
            .then(|| Cancelling { app: self, id: id.clone(), outbox, using: None })
            .inspect(|_| outbox.open());
        if !hold.is_zero() {
            // However the wait ends, what counts is the state after it.
            tokio::time::timeout(hold, self.draining.run_until_cancelled(self.gate.settled(&id))).await.ok();
        }
        let approval = self.gate.approval(&id).await.map_err(failed)?;
        let Some(decision) = decision(&approval) else { return Ok(pending_result(&id)) };
        let delivery = self.gate.begin_delivery(&approval.id).await.map_err(failed)?;
        outbox.on_delivery(move || delivery.arrived());
        Ok(decision.result())
    }

    /// The id of the approval for a proposal. `origin` is its queue folder and its id there.
    async fn propose(
        self: &Arc<Self>,
        caller: &Caller,
        request: &Request,
        origin: Option<(&Path, &str)>,
    ) -> Result<String, Error> {
        let arguments = request.arguments();
        let mut ask = asking(caller, request, &arguments, origin.map_or("", |(_, id)| id));
        ask.job =
            Some(Job::Proposal { queue: origin.map(|(queue, _)| queue.to_string_lossy().into_owned()) }.to_text());
        ask.diff = self.diff_of(request).await?;
        let Outcome::Held(approval) = self.gate.ask(ask).await? else {
            return Err(Error::Unavailable("a proposal can't be granted".into()));
        };
        self.run_job(approval.id.clone());
        Ok(approval.id)
    }

    async fn diff_of(&self, request: &Request) -> Result<Option<String>, Error> {
        let Some(current) = self.config().proposals.tools.get(&request.tool).and_then(|tool| tool.current.clone())
        else {
            return Ok(None);
        };
        let file = request.file.clone();
        crate::blocking(move || Some(diff(&current, &file))).await
    }

    /// Refuses to approve a proposal by a diff from an older file, which would hide what it reverts.
    pub(crate) async fn check_diff(&self, approval: &Approval) -> Result<(), Error> {
        let Some(shown) = approval.diff.as_ref().filter(|_| approval.is_proposal() && approval.state == State::Pending)
        else {
            return Ok(());
        };
        let fresh = self.diff_of(&approved(approval).map_err(Error::Invalid)?).await?;
        let Some(fresh) = fresh.filter(|fresh| fresh.lines().next() != shown.lines().next()) else { return Ok(()) };
        self.gate.renew_diff(&approval.id, &fresh).await?;
        Err(Error::Conflict(
            "the current file has changed, so the proposal has a new diff; read that, and decide again".into(),
        ))
    }
}
