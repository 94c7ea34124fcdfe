//! Towline's own MCP servers, at `/mcp/towline` and `/mcp/supervise`. Their tools are one more door to the app's calls,
//! so each needs the scope of what it does, and a caller is shown only those that it could use.

mod agents;
mod prps;
mod runs;
mod tasks;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use towline_agents::{Agents, Messages};
use towline_base::Error;
use towline_gateway::{Client, Outbox};
use towline_identity::{Caller, Scope};
use towline_prp::Plans;
use towline_tasks::Tasks;
use towline_wire::meta::TOWLINE_INFO;
use towline_wire::{Era, Hello, Message, Reply, Revision, RpcError, translate};

use crate::proposals::Proposals;
use crate::{HookAnswer, HookDecision, HookRequest, Hooks, RunService};

pub(crate) struct Builtin {
    pub(crate) runs: Arc<RunService>,
    pub(crate) agents: Arc<Agents>,
    pub(crate) messages: Arc<Messages>,
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) plans: Arc<Plans>,
    pub(crate) hooks: Arc<Hooks>,
    pub(crate) proposals: Arc<Proposals>,
}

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
    let families = [
        (&*runs::DEFINITIONS, Scope::Run),
        (&*agents::DEFINITIONS, Scope::Messages),
        (&*tasks::DEFINITIONS, Scope::Agents),
        (&*prps::DEFINITIONS, Scope::Prps),
    ];
    let mut usable = Vec::new();
    for (definitions, scope) in families {
        for tool in definitions {
            let is_read_only = tool["annotations"]["readOnlyHint"] == true;
            if has(scope) || (is_read_only && has(Scope::Read)) {
                usable.push(tool.clone());
            }
        }
    }
    if has(Scope::Tools) {
        usable.push(permission_prompt_definition());
    }
    usable
}

fn permission_prompt_definition() -> Value {
    json!({
        "name": PERMISSION_PROMPT,
        "description": "For Claude Code's --permission-prompt-tool: asks Towline's rules, and then a person, whether a tool may run.",
        "inputSchema": {
            "type": "object",
            "properties": {"tool_name": {"type": "string"}, "input": {"type": "object"}, "tool_use_id": {"type": "string"}},
            "required": ["tool_name", "input"],
        },
    })
}

/// Returns the one text that Claude Code expects. Whatever fails, the answer is no.
async fn permission_prompt(builtin: &Builtin, caller: &Caller, client: &Client, raw: &str, outbox: &Outbox) -> String {
    let mut request: HookRequest = match arguments(raw) {
        Ok(request) => request,
        Err(error) => return denial(&error.to_string()),
    };
    // Claude Code names no folder here, so without a workspace a grant is bound to its session. The id itself would
    // let others join that.
    if request.cwd.is_none()
        && caller.origin.workspace.is_none()
        && let Some(session) = client.session()
    {
        request.project = Some(format!("MCP session {:.12}", hex::encode(Sha256::digest(session.id()))));
    }
    let answer = builtin.hooks.prompt(caller, &request, PROMPT_HOLD, outbox).await;
    match answer {
        Ok(HookAnswer { decision: HookDecision::Allow, updated_input, .. }) => {
            let input = updated_input.unwrap_or(request.tool_input);
            format!(r#"{{"behavior":"allow","updatedInput":{input}}}"#)
        }
        Ok(answer) => denial(&answer.reason),
        Err(error) => denial(&error.to_string()),
    }
}

fn denial(message: &str) -> String {
    json!({"behavior": "deny", "message": message}).to_string()
}

impl Builtin {
    pub(crate) async fn serve(
        &self,
        server: &str,
        caller: &Caller,
        client: &Client,
        request: &Message,
        outbox: &Outbox,
    ) -> Result<Reply, RpcError> {
        let name = request.subject().unwrap_or_default();
        let given = request.params().child("arguments").text();
        let method = request.method();
        let hello = HELLO.as_ref().ok_or_else(|| RpcError::internal("Towline can't greet"))?;
        if let Some(reply) = client.session().and_then(|session| session.answer_own(request)) {
            return reply;
        }
        let result = match (method, client.era()) {
            ("initialize", Era::Legacy) => {
                return Ok(Reply::result(request.id(), &hello.initialize_result(client.profile().revision)));
            }
            ("server/discover", Era::Modern) => return Ok(Reply::result(request.id(), &hello.discover_result())),
            ("tools/list", _) => json!({"tools": tools(server, caller)}),
            ("tools/call", _) if server == SUPERVISE => self.proposals.call_tool(caller, &name, given, outbox).await?,
            ("tools/call", _) if name == PERMISSION_PROMPT => {
                let text = permission_prompt(self, caller, client, given, outbox).await;
                json!({"content": [{"type": "text", "text": text}]})
            }
            ("tools/call", _) => self.call_tool(caller, &name, given).await?,
            _ => return Err(RpcError::method_not_found(method)),
        };
        Ok(Reply::result(request.id(), &translate::own_result(method, &result.to_string(), client.era())))
    }

    async fn call_tool(&self, caller: &Caller, name: &str, raw: &str) -> Result<Value, RpcError> {
        let outcome = match name.split('_').next() {
            Some("run") => runs::call(self, caller, name, raw).await,
            Some("task") => tasks::call(self, caller, name, raw).await,
            Some("prp") => prps::call(self, caller, name, raw).await,
            _ => agents::call(self, caller, name, raw).await,
        };
        match outcome {
            Some(Ok(value)) => {
                Ok(json!({"content": [{"type": "text", "text": value.to_string()}], "structuredContent": value}))
            }
            // A failure is sent as a result, so that the model reads it.
            Some(Err(error)) => Ok(json!({"content": [{"type": "text", "text": error.to_string()}], "isError": true})),
            None => Err(RpcError::invalid_params(format!("there is no tool \"{name:.100}\""))),
        }
    }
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
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}
