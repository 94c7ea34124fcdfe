//! A held call as a task, for a client that declares the tasks extension of 2026-07-28. The task is the approval: it
//! runs when it is approved, with nobody waiting, and its result is kept until the approval expires.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use towline_gate::{Approval, Caller, Settled, State, Use, UseTicket};
use towline_gateway::{Client, Outbox, Server};
use towline_wire::meta::TASKS_EXTENSION;
use towline_wire::{Era, Message, Object, Profile, Reply, Revision, RpcError, json, translate};

use super::Call;
use super::using::answer;
use crate::App;
use crate::jobs::Job;

/// Tells Towline's tasks from a server's own.
const PREFIX: &str = "towline-";

#[derive(Serialize, Deserialize)]
pub(crate) struct TaskJob {
    server: String,
    request: String,
}

pub(super) fn is_declared(client: &Client, request: &Message) -> bool {
    let declared = || Object::or_empty(&client.profile().capabilities).child("extensions").has(TASKS_EXTENSION);
    client.era() == Era::Modern && request.method() == "tools/call" && declared()
}

/// The call as it will be sent. Nobody is there to answer a question, so it declares no capability.
pub(super) fn job(server: &Server, client: &Client, request: &Message) -> String {
    let profile = Profile { capabilities: "{}".into(), ..client.profile().clone() };
    let request = request.rewrite(None, Some(&translate::stateless_params(request.params().text(), &profile)));
    Job::Task(TaskJob { server: server.name().into(), request }).to_text()
}

/// The approval that a request is about, if it names one of Towline's tasks.
pub(crate) fn task_id(request: &Message) -> Option<String> {
    request.method().starts_with("tasks/").then(|| request.subject()?.strip_prefix(PREFIX).map(str::to_owned)).flatten()
}

/// The raw result of `server/discover`, with the extension among its capabilities.
pub(crate) fn advertise_tasks(result: &Object) -> String {
    let capabilities = result.child("capabilities");
    let extensions = capabilities.child("extensions").edit().default(TASKS_EXTENSION, "{}").finish();
    result.edit().set("capabilities", capabilities.edit().set("extensions", extensions).finish()).finish()
}

fn task(result_type: &str, approval: &Approval, status: &str) -> String {
    let message = match (approval.state, approval.r#use) {
        (State::Pending, _) => format!("Waiting for a person to decide (approval {}).", approval.id),
        (state, _) => format!("The approval is {}.", state.as_str()),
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
    Reply::result(request.id(), &task("task", approval, "working"))
}

impl App {
    /// Serves `tasks/get`, `tasks/cancel` and `tasks/update`. Someone else's task is as unknown as none.
    pub(crate) async fn serve_task(
        &self,
        caller: &Caller,
        client: &Client,
        request: &Message,
        id: &str,
        outbox: &Outbox,
    ) -> Result<Reply, RpcError> {
        let unknown = || RpcError::invalid_params("there is no such task, or it has expired");
        let settled = match self.gate.peek(id).await {
            Ok(settled) if settled.caller.id == caller.id && settled.approval.id == id => settled,
            Err(error @ towline_gate::Error::Store(_)) => return Err(RpcError::internal(error.to_string())),
            _ => return Err(unknown()),
        };
        let Settled { approval, result, .. } = &settled;
        let result = match (request.method(), approval.state, approval.r#use) {
            ("tasks/cancel", ..) => {
                self.gate.withdraw(id).await.map_err(|error| RpcError::internal(error.to_string()))?;
                r#"{"resultType":"complete"}"#.into()
            }
            ("tasks/update", ..) => r#"{"resultType":"complete"}"#.into(),
            ("tasks/get", State::Withdrawn, _) => task("complete", approval, "cancelled"),
            ("tasks/get", State::Pending | State::Approved | State::Modified, Use::Unused | Use::Started) => {
                task("complete", approval, "working")
            }
            ("tasks/get", _, Use::Finished) if result.is_none() => return Err(unknown()),
            ("tasks/get", ..) => {
                let call =
                    Message::parse(Message::compose(Some("0"), "tools/call", "{}")).map_err(|invalid| invalid.error)?;
                let reply = answer(client, &call, &settled);
                let (status, member) =
                    if reply.error_code.is_some() { ("failed", "error") } else { ("completed", "result") };
                let delivery = self.gate.begin_delivery(id).await;
                let delivery = delivery.map_err(|error| RpcError::internal(error.to_string()))?;
                outbox.on_delivery(move || delivery.arrived());
                Object::or_empty(&task("complete", approval, status))
                    .edit()
                    .put(member, Object::or_empty(&reply.text).get(member))
                    .finish()
            }
            (method, ..) => return Err(RpcError::method_not_found(method)),
        };
        Ok(Reply::result(request.id(), &result))
    }

    pub(crate) async fn run_task(self: &Arc<Self>, ticket: UseTicket, job: TaskJob) {
        let (Some(server), Ok(request)) = (self.gateway.server(&job.server), Message::parse(job.request)) else {
            let error = RpcError::internal(format!("the server {} is no longer configured", json::quote(&job.server)));
            return self
                .gate
                .end_use(ticket, Use::Finished, Some(Reply::error("0", &error).text), Some(error.message))
                .await;
        };
        let client = Client::stateless(crate::mcp::owner(&ticket.caller), Profile::towline(Revision::MODERN), None);
        let (_never, stopped) = tokio::sync::oneshot::channel();
        self.carry_out(
            ticket,
            Call { server: &server, client: &client, request: &request, outbox: &Outbox::discarding() },
            stopped,
        )
        .await;
    }
}
