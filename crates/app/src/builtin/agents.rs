//! The tools with which one agent hands work to another.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::{Value, json};
use towline_gate::{Caller, Scope};
use towline_runs::agents::{Agent, Message, MessageRequest};

use super::{arguments, patience};
use crate::{App, Door, Error};

/// Bytes of a reply that a model is given.
const REPLY: usize = 16 << 10;

pub(super) static DEFINITIONS: LazyLock<Vec<Value>> =
    LazyLock::new(|| serde_json::from_str(include_str!("agents.json")).expect("the definitions are JSON"));

/// `None` when no tool has that name.
pub(super) async fn call(app: &Arc<App>, caller: &Caller, tool: &str, raw: &str) -> Option<Result<Value, Error>> {
    Some(match tool {
        "agent_list" => list(app, caller),
        "message_send" => send(app, caller, raw).await,
        "message_wait" => wait(app, caller, raw).await,
        _ => return None,
    })
}

/// Only what a sender needs, since it may lack the scope `read`.
fn list(app: &App, caller: &Caller) -> Result<Value, Error> {
    crate::visible(caller, Scope::Messages)?;
    let summary =
        |Agent { id, role, state, queued, .. }| json!({"name": id, "role": role, "state": state, "queued": queued});
    Ok(json!({"items": app.agents.list().into_iter().map(summary).collect::<Vec<_>>()}))
}

async fn send(app: &Arc<App>, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        to: String,
        text: String,
        role: Option<String>,
        idempotency_key: Option<String>,
    }
    let Arguments { to, text, role, idempotency_key } = arguments(raw)?;
    let messages = app.send_message(caller, MessageRequest { to, text, role }, idempotency_key, Door::Agent).await?;
    Ok(json!({"items": messages.into_iter().map(summary).collect::<Vec<_>>()}))
}

async fn wait(app: &App, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        id: String,
        wait: Option<f64>,
    }
    let Arguments { id, wait } = arguments(raw)?;
    app.await_message(caller, &id, None, patience(wait)).await.map(summary)
}

fn summary(Message { id, state, agent, reply, reason, approval_id, .. }: Message) -> Value {
    let reply = reply.map(|reply| match reply.ceil_char_boundary(reply.len().saturating_sub(REPLY)) {
        0 => reply,
        cut => format!("[the first {cut} bytes are left out]\n{}", &reply[cut..]),
    });
    super::without_nulls(
        json!({"id": id, "state": state, "agent": agent, "reply": reply, "reason": reason, "approval_id": approval_id}),
    )
}
