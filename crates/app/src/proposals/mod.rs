//! File proposals, from `/mcp/supervise` and from queue folders. Each is an approval, and its use is the operator's
//! `apply` command.

mod apply;
mod diff;
mod queue;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use towline_base::{ApprovalId, Error, Shutdown, Warnings};
use towline_gate::{Action, Admission, Approval, Ask, Attempt, Door, Gate, State, Use};
use towline_gateway::Outbox;
use towline_identity::{Caller, Scope};
use towline_proposals::{Decision, Request, Status, Tool, pending_result};
use towline_runs::Runs;
use towline_wire::{Object, RpcError};

use self::apply::Job;
use crate::LiveConfig;
use crate::withdrawal::WithdrawOnCancel;

const CHECK: &str = "check-proposal";

pub(crate) struct Proposals {
    gate: Arc<Gate>,
    runs: Arc<Runs>,
    config: Arc<LiveConfig>,
    warnings: Warnings,
    shutdown: Shutdown,
    /// The queue folders that are being served.
    queues: Mutex<HashSet<PathBuf>>,
}

/// A proposal as the gate is asked about it.
struct Submission<'a> {
    caller: &'a Caller,
    request: &'a Request,
    action: Action,
    arguments: String,
    /// This is set if it came through a queue folder.
    origin: Option<QueueOrigin<'a>>,
}

#[derive(Clone, Copy)]
struct QueueOrigin<'a> {
    folder: &'a Path,
    /// The proposal's id in that folder.
    id: &'a str,
}

impl<'a> Submission<'a> {
    fn new(caller: &'a Caller, request: &'a Request, origin: Option<QueueOrigin<'a>>) -> Self {
        let action = Action::Proposal { tool: request.tool.name().into() };
        Self { caller, request, action, arguments: request.arguments(), origin }
    }

    fn ask(&self) -> Ask<'_> {
        let dedup_key = self.origin.map(|origin| origin.id.to_owned()).unwrap_or_default();
        Ask { dedup_key, ..Ask::new(Attempt::new(self.caller, &self.action, &self.arguments), Door::Agent) }
    }
}

pub(crate) fn tools() -> Vec<Value> {
    let check = json!({
        "name": CHECK,
        "description": "Get the decision on a proposal that was still pending.",
        "inputSchema": {
            "type": "object",
            "properties": {"proposal_id": {"type": "string"}},
            "required": ["proposal_id"],
            "additionalProperties": false,
        },
        "annotations": {"readOnlyHint": true},
    });
    Tool::ALL.map(Tool::definition).into_iter().chain([check]).collect()
}

/// Reads the raw arguments of the action `proposal:TOOL`.
fn read_request(action: &Action, arguments: &str) -> Result<Request, Error> {
    match action {
        Action::Proposal { tool } => Request::from_call(tool, arguments).map_err(Error::Invalid),
        other => Err(Error::Invalid(format!("{other:.200} is no proposal"))),
    }
}

/// What the agent is told, once there is something to tell.
fn decision(approval: &Approval) -> Option<Decision> {
    let mut notes = Vec::from_iter(approval.notes.clone());
    let mut final_file = None;
    let status = match (approval.state, approval.r#use, &approval.error) {
        (State::Pending, ..) | (State::Approved | State::Modified, Use::Unused | Use::Started, _) => return None,
        // The agent must not go on as if the file had changed.
        (State::Approved | State::Modified, ended, Some(error)) => {
            let how = if ended == Use::Unknown { "whether it was applied is unknown" } else { "applying it failed" };
            notes.push(format!("It was approved, but {how}: {error}"));
            Status::Rejected
        }
        (State::Approved, ..) => Status::Approved,
        (State::Modified, ..) => {
            final_file =
                read_request(&approval.action, approval.effective_arguments()).ok().map(|request| request.file);
            Status::Modified
        }
        (State::Rejected, ..) => Status::Rejected,
        (State::Expired | State::Withdrawn, ..) => {
            notes.push(approval.refusal());
            Status::Rejected
        }
    };
    Some(Decision { status, notes: notes.join(" "), final_file })
}

fn internal(error: impl ToString) -> RpcError {
    RpcError::internal(error.to_string())
}

impl Proposals {
    pub(crate) fn new(
        gate: Arc<Gate>,
        runs: Arc<Runs>,
        config: Arc<LiveConfig>,
        warnings: Warnings,
        shutdown: Shutdown,
    ) -> Self {
        Self { gate, runs, config, warnings, shutdown, queues: Mutex::default() }
    }

    /// Serves a call at `/mcp/supervise`.
    pub(crate) async fn call_tool(
        self: &Arc<Self>,
        caller: &Caller,
        tool: &str,
        arguments: &str,
        outbox: &Outbox,
    ) -> Result<Value, RpcError> {
        self.gate.require_scope(caller, Scope::Tools, || Action::Proposal { tool: tool.into() }).map_err(internal)?;
        if tool == CHECK {
            let prefix = Object::or_empty(arguments).string("proposal_id").unwrap_or_default();
            return match self.gate.outcome(&prefix).await {
                Ok(own) if own.caller.id == caller.id && own.approval.is_proposal() => {
                    self.report(&own.approval, outbox).await
                }
                _ => Err(RpcError::invalid_params("proposal_id names none of this key's proposals")),
            };
        }
        let request = Request::from_call(tool, arguments).map_err(RpcError::invalid_params)?;
        let id = self.propose(&Submission::new(caller, &request, None)).await.map_err(internal)?;
        let _withdrawal = WithdrawOnCancel::new(&self.gate, &id, outbox);
        // However the wait ends, what counts is the state after it.
        tokio::time::timeout(self.config.get().hold, self.shutdown.interrupt(self.gate.over(&id))).await.ok();
        self.report(&self.gate.approval(&id).await.map_err(internal)?, outbox).await
    }

    async fn report(&self, approval: &Approval, outbox: &Outbox) -> Result<Value, RpcError> {
        let Some(decision) = decision(approval) else { return Ok(pending_result(&approval.id)) };
        let delivery = self.gate.begin_delivery(&approval.id).await.map_err(internal)?;
        outbox.on_delivery(move || delivery.arrived());
        Ok(decision.result())
    }

    async fn propose(self: &Arc<Self>, submission: &Submission<'_>) -> Result<ApprovalId, Error> {
        let queue = submission.origin.map(|origin| origin.folder.to_string_lossy().into_owned());
        let job = Job::Proposal { queue };
        let diff = self.diff(submission.request, &submission.caller.name).await?;
        let ask = Ask { job: Some(json!(job).to_string()), diff, ..submission.ask() };
        let Admission::Held(approval) = self.gate.ask(ask).await? else {
            return Err(Error::Unavailable("a proposal can't be granted".into()));
        };
        self.hold(&approval, job);
        Ok(approval.id)
    }
}
