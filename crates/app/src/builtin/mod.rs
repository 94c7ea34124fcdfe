//! Towline's own MCP servers, at `/mcp/towline` and `/mcp/supervise`. Their tools are one more door to the app's calls, so each needs the
//! scope of what it does, and a caller is shown only those that it could use.

mod agents;
mod prps;
mod runs;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use towline_gate::{Caller, Scope};
use towline_gateway::{Client, Outbox};
use towline_wire::meta::TOWLINE_INFO;
use towline_wire::{Era, Hello, Message, Reply, Revision, RpcError, translate};

use crate::{App, Error, HookAnswer, HookDecision, HookRequest};

const SUPERVISE: &str = "supervise";
pub(crate) const NAMES: [&str; 2] = ["towline", SUPERVISE];

const PERMISSION_PROMPT: &str = "permission_prompt";
/// How long it waits for a person. Claude Code gives up on a tool after five minutes without a reply.
const PROMPT_HOLD: Duration = Duration::from_secs(280);

static HELLO: LazyLock<Option<Hello>> = LazyLock::new(|| {
    let version = Revision::LAST_LEGACY.to_json();
    Hello::from_initialize(&format!(
        r#"{{"protocolVersion":{version},"capabilities":{{"tools":{{}}}},"serverInfo":{TOWLINE_INFO}}}"#
    ))
});

/// The definitions of the tools at the server `name` that `caller` could use.
pub(crate) fn tools(name: &str, caller: &Caller) -> Vec<Value> {
    let has = |scope| caller.scopes.contains(&scope);
    if name == SUPERVISE {
        return if has(Scope::Tools) { crate::proposals::tools() } else { Vec::new() };
    }
    let prompt = json!({
        "name": PERMISSION_PROMPT,
        "description": "For Claude Code's --permission-prompt-tool: asks Towline's rules, and then a person, whether a tool may run.",
        "inputSchema": {
            "type": "object",
            "properties": {"tool_name": {"type": "string"}, "input": {"type": "object"}, "tool_use_id": {"type": "string"}},
            "required": ["tool_name", "input"],
        },
    });
    let families = [
        (&*runs::DEFINITIONS, Scope::Run),
        (&*agents::DEFINITIONS, Scope::Messages),
        (&*prps::DEFINITIONS, Scope::Prps),
    ];
    let usable = families.into_iter().flat_map(|(tools, scope)| {
        tools.iter().filter(move |tool| has(scope) || (has(Scope::Read) && tool["annotations"]["readOnlyHint"] == true))
    });
    usable.cloned().chain(has(Scope::Tools).then_some(prompt)).collect()
}

/// The one text that Claude Code expects. Whatever fails, the answer is no.
async fn permission_prompt(app: &Arc<App>, caller: &Caller, client: &Client, raw: &str, outbox: &Outbox) -> String {
    let asking = async {
        let mut request: HookRequest = arguments(raw)?;
        // Claude Code names no folder here, so a grant is bound to its session. The id itself would let others join that.
        if let (None, Some(session)) = (&request.cwd, client.session()) {
            request.project = Some(format!("MCP session {:.12}", hex::encode(Sha256::digest(session.id()))));
        }
        Ok::<_, Error>((app.consult(caller, &request, PROMPT_HOLD, Some(outbox)).await?, request.tool_input))
    };
    match asking.await {
        Ok((HookAnswer { decision: HookDecision::Allow, updated_input, .. }, input)) => {
            format!(r#"{{"behavior":"allow","updatedInput":{}}}"#, updated_input.unwrap_or(input))
        }
        refused => json!({"behavior": "deny", "message": refused.map_or_else(|error| error.to_string(), |(answer, _)| answer.reason)}).to_string(),
    }
}

pub(crate) async fn serve(
    app: &Arc<App>,
    server: &str,
    caller: &Caller,
    client: &Client,
    request: &Message,
    outbox: &Outbox,
) -> Result<Reply, RpcError> {
    let (name, given) = (request.subject().unwrap_or_default(), request.params().child("arguments").text());
    let (method, hello) = (request.method(), HELLO.as_ref().ok_or_else(|| RpcError::internal("Towline can't greet"))?);
    if let Some(reply) = client.session().and_then(|session| session.answer_own(request)) {
        return reply;
    }
    let result = match (method, client.era()) {
        ("initialize", Era::Legacy) => {
            return Ok(Reply::result(request.id(), &hello.initialize_result(client.profile().revision)));
        }
        ("server/discover", Era::Modern) => return Ok(Reply::result(request.id(), &hello.discover_result())),
        ("tools/list", _) => json!({"tools": tools(server, caller)}),
        ("tools/call", _) if server == SUPERVISE => app.supervise(caller, &name, given, outbox).await?,
        ("tools/call", _) if name == PERMISSION_PROMPT => {
            json!({"content": [{"type": "text", "text": permission_prompt(app, caller, client, given, outbox).await}]})
        }
        ("tools/call", _) => {
            let outcome = match name.split('_').next() {
                Some("run") => runs::call(app, caller, &name, given).await,
                Some("prp") => prps::call(app, caller, &name, given).await,
                _ => agents::call(app, caller, &name, given).await,
            };
            match outcome.ok_or_else(|| RpcError::invalid_params(format!("there is no tool \"{name:.100}\"")))? {
                Ok(value) => {
                    json!({"content": [{"type": "text", "text": value.to_string()}], "structuredContent": value})
                }
                // As a result, so that the model reads it.
                Err(error) => json!({"content": [{"type": "text", "text": error.to_string()}], "isError": true}),
            }
        }
        _ => return Err(RpcError::method_not_found(method)),
    };
    Ok(Reply::result(request.id(), &translate::own_result(method, &result.to_string(), client.era())))
}

fn arguments<T: DeserializeOwned>(raw: &str) -> Result<T, Error> {
    towline_wire::json::read(raw)
        .map_err(|error| Error::Invalid(format!("the arguments are not valid: {:.300}", error.to_string())))
}

/// How long a tool waits when it is asked for `seconds`. Common clients give up on a call after 60.
fn patience(seconds: Option<f64>) -> Duration {
    Duration::from_secs_f64(seconds.unwrap_or(20.0).clamp(0.0, 50.0))
}

fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
    object
}
