//! The messages of `/ws/mcp`.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use towline_runs::{Control, Input, Run, RunRequest, State, Stream};
use towline_wire::{Message, Object, RpcError, code};

/// What `execute` may say of its run. Existing clients send members of their own too, which are ignored.
const RUN_MEMBERS: [&str; 7] = ["command", "runner", "cwd", "env", "stdin", "timeout", "silence_timeout"];

/// One message from a client.
pub(super) struct Request {
    /// The raw id, if the client wants a response.
    pub(super) id: Option<String>,
    pub(super) call: Result<ClientRequest, RpcError>,
}

pub(super) enum ClientRequest {
    Execute { request: Box<RunRequest>, detach: bool },
    Attach { run_id: String, cursor: Option<String> },
    Control(Control),
    Input(Input),
}

// An error about these three may name the type, so each keeps the name that clients have seen.

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attach {
    run_id: String,
    cursor: Option<String>,
}

#[derive(Deserialize)]
struct Steer {
    r#type: Control,
}

#[derive(Deserialize)]
struct Write {
    data: Option<String>,
    eof: Option<bool>,
    id: Option<String>,
}

/// Reads a client's message, which need not have the member `jsonrpc`.
pub(super) fn parse(bytes: &[u8]) -> Request {
    match parse_object(bytes) {
        Ok(message) => {
            let id = message.get("id").filter(|id| *id != "null").map(str::to_owned);
            Request { id, call: parse_call(&message) }
        }
        Err(cause) => Request { id: None, call: Err(RpcError::new(code::PARSE, format!("Invalid JSON: {cause}"))) },
    }
}

fn parse_object(bytes: &[u8]) -> Result<Object<'_>, String> {
    let text = str::from_utf8(bytes).map_err(|error| error.to_string())?;
    Object::parse(text).map_err(|error| error.to_string())
}

fn parse_call(message: &Object) -> Result<ClientRequest, RpcError> {
    let Some(method) = message.string("method") else {
        return Err(RpcError::invalid_request("a message needs \"method\""));
    };
    let params = message.child("params");
    match method.as_ref() {
        "execute" => {
            let members = params.iter().filter(|(name, _)| RUN_MEMBERS.contains(&name.as_ref()));
            let request = read_params(&towline_wire::json::object(members))?;
            let detach: Option<bool> = read_params(params.get("detach").unwrap_or("null"))?;
            Ok(ClientRequest::Execute { request, detach: detach.unwrap_or(false) })
        }
        "attach" => {
            let Attach { run_id, cursor } = read_params(params.text())?;
            Ok(ClientRequest::Attach { run_id, cursor })
        }
        "control" => {
            let Steer { r#type } = read_params(params.text())?;
            Ok(ClientRequest::Control(r#type))
        }
        "input" => {
            let Write { data, eof, id } = read_params(params.text())?;
            Ok(ClientRequest::Input(Input { id, data: data.unwrap_or_default().into(), eof: eof.unwrap_or(false) }))
        }
        other => Err(RpcError::method_not_found(other)),
    }
}

fn read_params<T: DeserializeOwned>(params: &str) -> Result<T, RpcError> {
    towline_wire::json::read(params)
        .map_err(|error| RpcError::invalid_params(format!("Invalid params: {:.300}", error.to_string())))
}

pub(super) fn notification(method: &str, params: &Value) -> String {
    Message::compose(None, method, &params.to_string())
}

pub(super) fn error(message: &str, run: Option<&str>) -> String {
    let params = match run {
        Some(run) => json!({"message": message, "runId": run}),
        None => json!({"message": message}),
    };
    notification("error", &params)
}

pub(super) fn status_update(params: &Value) -> String {
    notification("statusUpdate", params)
}

/// The params of a `statusUpdate` for a run that is live.
pub(super) fn live_status(run: &str, state: State, pid: Option<u32>) -> Value {
    json!({"status": state.as_str().to_uppercase(), "pid": pid, "runId": run})
}

/// The params of a `statusUpdate`.
pub(super) fn status(run: &Run) -> Value {
    let mut params = live_status(&run.id, run.state, run.pid);
    match run.state {
        State::Completed => params["exit_code"] = json!(run.exit_code),
        State::Failed => params["reason"] = json!(run.reason),
        _ => {}
    }
    params
}

/// An `output` notification. It is written by hand, because going through a `Value` would copy all output twice more.
pub(super) fn output(run: &str, stream: Stream, content: &str, cursor: &str) -> String {
    let stream = if stream == Stream::Stdout { "stdout" } else { "stderr" };
    let mut text = String::with_capacity(content.len() + content.len() / 4 + 200);
    text.extend([r#"{"jsonrpc":"2.0","method":"output","params":{"type":""#, stream, r#"","content":"#]);
    towline_wire::json::push_quoted(&mut text, content);
    text.extend([r#","runId":""#, run, r#"","cursor":""#, cursor, r#""}}"#]);
    text
}
