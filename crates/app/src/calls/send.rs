//! The only place where a caller's message is sent to a server. It takes a permit, and sends what that allows.

use std::borrow::Cow;
use std::sync::Arc;

use towline_activity::Outcome;
use towline_base::redact;
use towline_gate::{Acted, Action, Permit, failure_in_reply};
use towline_gateway::{Client, Outbox, Server};
use towline_wire::{Message, Object, Reply, RpcError, canonical, code};

/// The members of a request's params that belong to one sending of it, and not to what was approved.
const PER_SENDING: [&str; 3] = ["_meta", "requestState", "inputResponses"];

/// One request at a server.
#[derive(Clone, Copy)]
pub(crate) struct ServerCall<'a> {
    pub(crate) server: &'a Arc<Server>,
    pub(crate) client: &'a Client,
    pub(crate) request: &'a Message,
    pub(crate) outbox: &'a Arc<Outbox>,
}

pub(crate) fn no_such_tool(server: &Server, tool: &str) -> RpcError {
    RpcError::invalid_params(format!("the server \"{}\" offers no tool \"{tool:.100}\"", server.name()))
}

/// Returns the tool that a request calls, if it calls one. It is an error if the config hides that tool.
pub(crate) fn offered_tool<'a>(server: &Server, request: &'a Message) -> Result<Option<Cow<'a, str>>, RpcError> {
    if request.method() != "tools/call" {
        return Ok(None);
    }
    let params = request.params();
    // Some servers would take "Arguments" for what the gate never saw.
    let is_misspelled = !params.has("arguments") && params.iter().any(|(key, _)| key.to_uppercase() == "ARGUMENTS");
    match params.string("name") {
        Some(name) if !is_misspelled && server.exposure().offers(&name) => Ok(Some(name)),
        Some(name) if !is_misspelled => Err(no_such_tool(server, &name)),
        _ => {
            Err(RpcError::invalid_params("tools/call needs the string \"name\", and its arguments under \"arguments\""))
        }
    }
}

/// The action that a message to a server stands for. `tool` is the one that it calls, if it calls one.
pub(crate) fn action_of(server: &Server, message: &Message, tool: Option<&str>) -> Action {
    match tool {
        Some(tool) => Action::Tool { server: server.name().into(), tool: tool.into() },
        None => Action::Mcp { server: server.name().into(), method: message.method().into() },
    }
}

/// The raw JSON in a message that is the arguments of its action.
pub(crate) fn arguments_of<'a>(action: &Action, message: &'a Message) -> &'a str {
    match action {
        Action::Tool { .. } => message.params().get("arguments").filter(|raw| *raw != "null").unwrap_or("{}"),
        _ => message.params().text(),
    }
}

/// An approval stores arguments with Towline's tokens masked, and a repeat of the call may spell them otherwise.
fn is_unedited(own: &str, permitted: &str) -> bool {
    own == permitted
        || canonical(&redact(own)).is_ok_and(|own| canonical(permitted).is_ok_and(|permitted| own == permitted))
}

/// Gives a message the permit's arguments. They differ from its own after an edit.
fn as_permitted<'a>(permit: &Permit, server: &Server, message: &'a Message) -> Result<Cow<'a, Message>, RpcError> {
    let action = permit.action();
    if !matches!(action, Action::Tool { server: name, .. } | Action::Mcp { server: name, .. } if name == server.name())
    {
        return Err(RpcError::internal(format!("{action:.200} is no call of this server")));
    }
    if is_unedited(arguments_of(action, message), permit.arguments()) {
        return Ok(Cow::Borrowed(message));
    }
    let own = message.params();
    let params = if matches!(action, Action::Tool { .. }) {
        own.edit().set("arguments", permit.arguments()).finish()
    } else {
        let permitted = Object::or_empty(permit.arguments());
        let mut edit = permitted.edit();
        for name in PER_SENDING {
            edit = edit.put(name, own.get(name));
        }
        edit.finish()
    };
    Message::parse(message.rewrite(None, Some(&params))).map(Cow::Owned).map_err(|invalid| invalid.error)
}

#[allow(clippy::disallowed_methods, reason = "this is the one way to notify a server, and it takes a Permit")]
pub(crate) async fn notify(
    mut permit: Permit<'_>,
    server: &Server,
    client: &Client,
    message: &Message,
) -> Result<(), RpcError> {
    let sent = server.notify(client, &*as_permitted(&permit, server, message)?).await;
    permit.recording().finish_with(&sent);
    sent
}

impl ServerCall<'_> {
    #[allow(clippy::disallowed_methods, reason = "this is the one way to call a server, and it takes a Permit")]
    async fn send(self, permit: &Permit<'_>) -> Result<Reply, RpcError> {
        let request = as_permitted(permit, self.server, self.request)?;
        self.server.call(self.client, &request, self.outbox).await
    }

    /// Sends a call that has not waited, and records how it ends. If this is dropped, the call counts as cancelled.
    pub(crate) async fn send_recorded(self, mut permit: Permit<'_>) -> Result<Reply, RpcError> {
        let sent = self.send(&permit).await;
        let recording = permit.recording();
        match &sent {
            Ok(reply) if reply.error_code.is_some() || reply.is_tool_error() => {
                recording.finish(Outcome::Failed, Some(&failure_in_reply(&reply.text).unwrap_or_default()));
            }
            Ok(_) => recording.finish(Outcome::Ok, None),
            Err(error) => recording.finish(Outcome::Failed, Some(&error.message)),
        }
        sent
    }

    /// Sends a call that has waited, during which a reload may have excluded its tool, or its server changed it.
    pub(super) async fn send_approved(self, permit: &Permit<'_>) -> Result<Reply, RpcError> {
        if let Some(tool) = offered_tool(self.server, self.request)?
            && let Some(why) = self.server.why_withheld(self.client, &tool).await?
        {
            return Err(RpcError::invalid_request(why));
        }
        self.send(permit).await
    }

    /// Whether the server has never seen this call, in this round or an earlier one.
    pub(super) fn is_unsent(self) -> bool {
        !self.outbox.was_forwarded() && !self.request.params().has("requestState")
    }

    /// What it means for its approval that it has ended in `error`, where it is not to be sent again.
    pub(super) fn failure(self, error: RpcError) -> Acted {
        if self.outbox.was_forwarded() && error.code == code::INTERNAL {
            return Acted::Unknown { error: error.message };
        }
        Acted::Failed { result: Some(Reply::error(self.request.id(), &error).text), error: error.message }
    }
}
