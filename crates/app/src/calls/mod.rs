//! Sends MCP requests to their servers, and holds those that wait for a person.
//!
//! The caller's stream opens at once. If no decision comes within `approvals.hold`, it is told to repeat the call, and the
//! repeat joins the same approval. The tool runs only for a caller that is still there, or for an MCP task. Once it has
//! begun it belongs to the approval and not to the connection: its result is stored, and goes to whoever repeats the call
//! until it has been delivered.

mod live;
mod replies;
mod send;
mod tasks;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use towline_base::{ApprovalId, Error, Shutdown};
use towline_gate::{Admission, Ask, Gate};
use towline_gateway::Gateway;
use towline_wire::Reply;

use self::live::Paused;
pub(crate) use self::replies::refusal;
pub(crate) use self::send::{ServerCall, action_of, arguments_of, no_such_tool, notify, offered_tool};
pub(crate) use self::tasks::{advertise_tasks, task_id};
use crate::LiveConfig;

pub(crate) struct HeldCalls {
    gateway: Arc<Gateway>,
    gate: Arc<Gate>,
    config: Arc<LiveConfig>,
    shutdown: Shutdown,
    /// The approved calls whose server has asked their caller for input.
    paused: Mutex<HashMap<ApprovalId, Paused>>,
}

pub(crate) enum Held<'a> {
    /// A grant allows the call, so it is sent as any other.
    Granted(towline_gate::Permit<'a>),
    Answered(Reply),
}

impl HeldCalls {
    pub(crate) fn new(gateway: Arc<Gateway>, gate: Arc<Gate>, config: Arc<LiveConfig>, shutdown: Shutdown) -> Self {
        Self { gateway, gate, config, shutdown, paused: Mutex::default() }
    }

    /// Asks a person about a call, and answers its caller.
    pub(crate) async fn hold<'a>(self: &Arc<Self>, call: ServerCall<'_>, mut ask: Ask<'a>) -> Result<Held<'a>, Error> {
        let arrived = tokio::time::Instant::now();
        let task = tasks::McpTask::for_call(&call);
        ask.job = task.as_ref().map(tasks::McpTask::to_job);
        let approval = match self.gate.ask(ask).await? {
            Admission::Allowed(permit) => return Ok(Held::Granted(permit)),
            Admission::Held(approval) => approval,
        };
        let reply = match task {
            Some(task) => {
                self.hold_task(&approval, task);
                tasks::created(call.request, &approval)
            }
            None => self.hold_live(call, approval, arrived).await?,
        };
        Ok(Held::Answered(reply))
    }
}
