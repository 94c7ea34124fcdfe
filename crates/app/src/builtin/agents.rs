//! The tools with which one agent hands work to another.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Value, json};
use towline_agents::{Agent, Message, MessageRequest};
use towline_base::Error;
use towline_gate::Door;
use towline_identity::{Caller, Scope};

use super::{Builtin, arguments, patience};

/// How many bytes of a reply a model is given.
const REPLY: usize = 16 << 10;

pub(super) static DEFINITIONS: LazyLock<Vec<Value>> =
    LazyLock::new(|| serde_json::from_str(include_str!("agents.json")).expect("the definitions are JSON"));

/// Returns `None` when no tool has that name.
pub(super) async fn call(builtin: &Builtin, caller: &Caller, tool: &str, raw: &str) -> Option<Result<Value, Error>> {
    Some(match tool {
        "agent_list" => list(builtin, caller),
        "message_send" => send(builtin, caller, raw).await,
        "message_wait" => wait(builtin, caller, raw).await,
        _ => return None,
    })
}

/// Gives only what a sender needs, since it may lack the scope `read`.
fn list(builtin: &Builtin, caller: &Caller) -> Result<Value, Error> {
    caller.visible_owner(Scope::Messages)?;
    let mut items = Vec::new();
    for Agent { id, role, state, queued, .. } in builtin.agents.list() {
        items.push(json!({"name": id, "role": role, "state": state, "queued": queued}));
    }
    Ok(json!({"items": items}))
}

async fn send(builtin: &Builtin, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        to: String,
        text: String,
        role: Option<String>,
        idempotency_key: Option<String>,
    }
    let Arguments { to, text, role, idempotency_key } = arguments(raw)?;
    let messages = builtin
        .messages
        .send(caller, MessageRequest { to, text, role, ..MessageRequest::default() }, idempotency_key, Door::Agent)
        .await?;
    Ok(json!({"items": messages.into_iter().map(summary).collect::<Vec<_>>()}))
}

async fn wait(builtin: &Builtin, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        id: String,
        wait: Option<f64>,
    }
    let Arguments { id, wait } = arguments(raw)?;
    builtin.messages.wait(caller, &id, None, patience(wait)).await.map(summary)
}

/// Keeps the end of a long reply.
fn shorten(reply: String) -> String {
    let cut = reply.ceil_char_boundary(reply.len().saturating_sub(REPLY));
    if cut == 0 {
        return reply;
    }
    format!("[the first {cut} bytes are left out]\n{}", &reply[cut..])
}

fn summary(Message { id, state, agent, reply, reason, approval_id, .. }: Message) -> Value {
    let reply = reply.map(shorten);
    super::without_nulls(
        json!({"id": id, "state": state, "agent": agent, "reply": reply, "reason": reason, "approval_id": approval_id}),
    )
}
