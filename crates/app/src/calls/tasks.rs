//! A held call as an MCP task, for a client that declares the tasks extension of 2026-07-28. The task is the approval: it
//! runs when it is approved, with nobody waiting, and its result is kept until the approval expires.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use towline_base::Error;
use towline_gate::{Act, Acted, Approval, Kind, Outcome, Permit, State, Use};
use towline_gateway::{Client, Gateway, Outbox};
use towline_identity::Caller;
use towline_wire::meta::TASKS_EXTENSION;
use towline_wire::{Era, Message, Object, Profile, Reply, RpcError, code, json, translate};

use super::replies::final_reply;
use super::{HeldCalls, ServerCall};
use crate::servers::client_for;

/// Tells Towline's tasks from a server's own.
const PREFIX: &str = "towline-";
const COMPLETE: &str = r#"{"resultType":"complete"}"#;

/// The call as it will be sent.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct McpTask {
    server: String,
    request: String,
}

/// The form in which a task is stored with its approval.
#[derive(Serialize, Deserialize)]
struct Job {
    task: McpTask,
}

impl McpTask {
    /// Makes a task of a call, if its client has declared the extension.
    pub(super) fn for_call(&ServerCall { server, client, request, .. }: &ServerCall) -> Option<Self> {
        let is_declared = Object::or_empty(&client.profile().capabilities).child("extensions").has(TASKS_EXTENSION);
        if !is_declared || client.era() != Era::Modern || request.method() != "tools/call" {
            return None;
        }
        // Nobody will be there to answer a question, so it declares no capability.
        let profile = Profile { capabilities: "{}".into(), ..client.profile().clone() };
        let params = translate::stateless_params(request.params().text(), &profile);
        Some(Self { server: server.name().into(), request: request.rewrite(None, Some(&params)) })
    }

    pub(super) fn to_job(&self) -> String {
        serde_json::json!(Job { task: self.clone() }).to_string()
    }
}

struct HeldTask {
    gateway: Arc<Gateway>,
    task: McpTask,
}

impl Act for HeldTask {
    async fn act(&mut self, permit: Permit<'_>, _: &Approval) -> Acted {
        let McpTask { server, request } = &self.task;
        let (Some(server), Ok(request)) = (self.gateway.server(server), Message::parse(request.clone())) else {
            let error = RpcError::internal(format!("the server {} is no longer configured", json::quote(server)));
            return Acted::Failed { result: Some(Reply::error("0", &error).text), error: error.message };
        };
        let client = client_for(permit.caller());
        let call = ServerCall { server: &server, client: &client, request: &request, outbox: &Outbox::discarding() };
        match call.send_approved(&permit).await {
            Ok(reply) => Acted::Done { result: Some(reply.text) },
            // It is tried again only for want of its server, since nobody is there to mend anything else.
            Err(error) if call.is_unsent() && error.code == code::INTERNAL => Acted::TryAgain { error: error.message },
            Err(error) => call.failure(error),
        }
    }
}

impl Kind for HeldCalls {
    fn resume(self: Arc<Self>, approval: &Approval, job: &str) -> Result<(), Error> {
        let Job { task } = towline_store::read("an MCP task", job)?;
        self.hold_task(approval, task);
        Ok(())
    }
}

/// The id of the approval that a request is about, if it names one of Towline's tasks.
pub(crate) fn task_id(request: &Message) -> Option<String> {
    if !request.method().starts_with("tasks/") {
        return None;
    }
    request.subject()?.strip_prefix(PREFIX).map(str::to_owned)
}

/// Adds the extension to the capabilities in the raw result of `server/discover`.
pub(crate) fn advertise_tasks(result: &Object) -> String {
    let capabilities = result.child("capabilities");
    let extensions = capabilities.child("extensions").edit().default(TASKS_EXTENSION, "{}").finish();
    result.edit().set("capabilities", capabilities.edit().set("extensions", extensions).finish()).finish()
}

fn describe(result_type: &str, approval: &Approval, status: &str) -> String {
    let message = match approval.state {
        State::Pending => format!("Waiting for a person to decide (approval {}).", approval.id),
        state => format!("The approval is {}.", state.as_str()),
    };
    serde_json::json!({
        "resultType": result_type,
        "taskId": format!("{PREFIX}{}", approval.id),
        "status": status,
        "statusMessage": message,
        "createdAt": approval.created_at,
        "lastUpdatedAt": approval.decided_at.unwrap_or(approval.created_at),
        "ttlMs": approval.expires_at.as_millisecond() - approval.created_at.as_millisecond(),
        "pollIntervalMs": 1000,
    })
    .to_string()
}

pub(super) fn created(request: &Message, approval: &Approval) -> Reply {
    Reply::result(request.id(), &describe("task", approval, "working"))
}

fn no_such_task() -> RpcError {
    RpcError::invalid_params("there is no such task, or it has expired")
}

fn internal(error: Error) -> RpcError {
    RpcError::internal(error.to_string())
}

impl HeldCalls {
    pub(super) fn hold_task(&self, approval: &Approval, task: McpTask) {
        let held = HeldTask { gateway: self.gateway.clone(), task };
        self.gate.hold_in_background(approval.id.clone(), held, CancellationToken::new());
    }

    /// Serves `tasks/get`, `tasks/cancel` and `tasks/update`. Someone else's task is as unknown as none.
    pub(crate) async fn serve_task(
        &self,
        caller: &Caller,
        client: &Client,
        request: &Message,
        id: &str,
        outbox: &Outbox,
    ) -> Result<Reply, RpcError> {
        let outcome = match self.gate.outcome(id).await {
            Ok(outcome) if outcome.caller.id == caller.id && outcome.approval.id.as_str() == id => outcome,
            Err(error @ Error::Store(_)) => return Err(internal(error)),
            _ => return Err(no_such_task()),
        };
        let result = match request.method() {
            "tasks/get" => self.get_task(client, &outcome, outbox).await?,
            "tasks/cancel" => {
                self.gate.withdraw(&outcome.approval.id).await.map_err(internal)?;
                COMPLETE.into()
            }
            "tasks/update" => COMPLETE.into(),
            method => return Err(RpcError::method_not_found(method)),
        };
        Ok(Reply::result(request.id(), &result))
    }

    async fn get_task(&self, client: &Client, outcome: &Outcome, outbox: &Outbox) -> Result<String, RpcError> {
        let approval = &outcome.approval;
        match (approval.state, approval.r#use) {
            (State::Withdrawn, _) => return Ok(describe("complete", approval, "cancelled")),
            (State::Pending | State::Approved | State::Modified, Use::Unused | Use::Started) => {
                return Ok(describe("complete", approval, "working"));
            }
            (_, Use::Finished) if outcome.result.is_none() => return Err(no_such_task()),
            _ => {}
        }
        let call = Message::parse(Message::compose(Some("0"), "tools/call", "{}")).map_err(|invalid| invalid.error)?;
        let reply = final_reply(client, &call, outcome);
        let (status, member) = if reply.error_code.is_some() { ("failed", "error") } else { ("completed", "result") };
        let delivery = self.gate.begin_delivery(&approval.id).await.map_err(internal)?;
        outbox.on_delivery(move || delivery.arrived());
        let task = describe("complete", approval, status);
        Ok(Object::or_empty(&task).edit().put(member, Object::or_empty(&reply.text).get(member)).finish())
    }
}
