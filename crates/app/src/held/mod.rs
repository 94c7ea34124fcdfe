//! MCP requests that wait for a person.
//!
//! The caller's stream opens at once. If no decision comes within `hold`, it is told to repeat the call, and the repeat
//! joins the same approval. The tool runs only for a caller that is still there, or for a task. Once it has begun it is
//! the approval's, not the connection's: its result is stored, and goes to whoever repeats the call until it has been
//! delivered.

mod tasks;
mod using;

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};
use towline_gate::{Approval, Ask, Outcome, Permit, State};
use towline_gateway::{Client, Outbox, Server};
use towline_wire::{Message, Reply, RpcError, json, translate};

pub(crate) use self::tasks::{TaskJob, advertise_tasks, task_id};
pub(crate) use self::using::Continuations;
use crate::{App, Error};

/// One request at a server.
pub(crate) struct Call<'a> {
    pub(crate) server: &'a Arc<Server>,
    pub(crate) client: &'a Client,
    pub(crate) request: &'a Message,
    pub(crate) outbox: &'a Arc<Outbox>,
}

pub(crate) enum Held {
    Granted(Permit),
    Answered(Reply),
}

/// Withdraws the approval, or stops its use, if the client cancels in so many words.
pub(crate) struct Cancelling<'a> {
    pub(crate) app: &'a Arc<App>,
    pub(crate) id: String,
    pub(crate) outbox: &'a Outbox,
    pub(crate) using: Option<oneshot::Sender<()>>,
}

impl Drop for Cancelling<'_> {
    fn drop(&mut self) {
        if self.outbox.cancellation().is_some() {
            self.using.take().map(|using| using.send(()));
            let (gate, id) = (self.app.gate.clone(), std::mem::take(&mut self.id));
            tokio::spawn(async move {
                gate.withdraw(&id)
                    .await
                    .inspect_err(|error| tracing::error!(approval = id, %error, "could not withdraw"))
            });
        }
    }
}

/// The answer to a request that does not run, or not yet. For a tool it is text alone, which a model reads and a client
/// doesn't check against the tool's output schema.
pub(crate) fn refusal(client: &Client, request: &Message, text: &str) -> Reply {
    if request.method() != "tools/call" {
        return Reply::error(request.id(), &RpcError::invalid_request(text));
    }
    let result = json::object([("content", json::array([translate::text_block(text)]).as_str()), ("isError", "true")]);
    Reply::result(request.id(), &translate::own_result("tools/call", &result, client.era()))
}

fn pending(approval: &Approval, running: bool) -> String {
    let (id, action) = (&approval.id, &approval.action);
    let state = if running {
        "is approved and still running; its result is pending"
    } else {
        "is pending: a person must approve it first, and it has not run"
    };
    format!(
        "{action:.200} {state} (approval {id}). Repeat this call with the same arguments to go on waiting. It runs at most once."
    )
}

pub(crate) fn unknown(approval: &Approval) -> String {
    let (id, action, why) = (&approval.id, &approval.action, approval.error.as_deref().unwrap_or_default());
    format!(
        "The outcome of {action:.200} is unknown (approval {id}): it was approved and sent, but {why}. Check whether it took effect; calling it again is a new request."
    )
}

impl App {
    pub(crate) async fn hold(self: &Arc<Self>, call: Call<'_>, mut ask: Ask<'_>) -> Result<Held, Error> {
        let (Call { client, request, outbox, .. }, arrived) = (&call, Instant::now());
        let as_task = tasks::is_declared(client, request);
        ask.job = as_task.then(|| tasks::job(call.server, client, request));
        let approval = match self.gate.ask(ask).await? {
            Outcome::Granted(permit) => return Ok(Held::Granted(permit)),
            Outcome::Held(approval) => *approval,
        };
        if as_task {
            self.run_job(approval.id.clone());
            return Ok(Held::Answered(tasks::created(request, &approval)));
        }
        outbox.open();
        let (id, still) =
            (approval.id.clone(), [false, true].map(|running| refusal(client, request, &pending(&approval, running))));
        let ([undecided, running], cancelling) = (still, Cancelling { app: self, id: id.clone(), outbox, using: None });
        // One that is decided already gets its answer, however short the hold.
        let is_pending = approval.state == State::Pending;
        drop(approval);
        tokio::select! {
            biased;
            () = outbox.unattended() => return Ok(Held::Answered(undecided)),
            decided = self.gate.decided(&id) => drop(decided?),
            () = sleep_until(arrived + self.config().hold), if is_pending => return Ok(Held::Answered(undecided)),
            () = self.draining.cancelled() => return Ok(Held::Answered(undecided)),
        }

        self.use_approval(&call, cancelling, arrived, running).await
    }
}
