//! The messages of `/ws/mcp`.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use towline_runs::{Control, Input, Run, RunRequest, State, Stream};
use towline_wire::{Message, Object, RpcError, code};

pub(super) enum Call {
    Execute { request: Box<RunRequest>, detach: bool },
    Attach { run: String, cursor: Option<String> },
    Control(Control),
    Input(Input),
}

/// The raw id of a client's message, if it has one, and what it asks for. `jsonrpc` is not insisted on.
pub(super) fn parse(bytes: &[u8]) -> (Option<String>, Result<Call, RpcError>) {
    let message = str::from_utf8(bytes)
        .map_err(|error| error.to_string())
        .and_then(|text| Object::parse(text).map_err(|error| error.to_string()));
    match message {
        Ok(message) => (message.get("id").filter(|id| *id != "null").map(str::to_owned), call(&message)),
        Err(error) => (None, Err(RpcError::new(code::PARSE, format!("Invalid JSON: {error}")))),
    }
}

fn call(message: &Object) -> Result<Call, RpcError> {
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
    fn read<T: DeserializeOwned>(params: &str) -> Result<T, RpcError> {
        towline_wire::json::read(params)
            .map_err(|error| RpcError::invalid_params(format!("Invalid params: {:.300}", error.to_string())))
    }
    let params = message.child("params");
    Ok(match message.string("method").as_deref() {
        Some("execute") => {
            // Existing clients send members of their own.
            let known = ["command", "runner", "cwd", "env", "stdin", "timeout", "silence_timeout"];
            let request =
                read(&towline_wire::json::object(params.iter().filter(|(name, _)| known.contains(&&**name))))?;
            Call::Execute {
                request,
                detach: read::<Option<bool>>(params.get("detach").unwrap_or("null"))?.unwrap_or(false),
            }
        }
        Some("attach") => read(params.text()).map(|Attach { run_id, cursor }| Call::Attach { run: run_id, cursor })?,
        Some("control") => Call::Control(read::<Steer>(params.text())?.r#type),
        Some("input") => {
            let Write { data, eof, id } = read(params.text())?;
            Call::Input(Input { id, data: data.unwrap_or_default().into(), eof: eof.unwrap_or(false) })
        }
        Some(method) => return Err(RpcError::method_not_found(method)),
        None => return Err(RpcError::invalid_request("a message needs \"method\"")),
    })
}

pub(super) fn notification(method: &str, params: &Value) -> String {
    Message::compose(None, method, &params.to_string())
}

pub(super) fn error(message: &str, run: Option<&str>) -> String {
    notification(
        "error",
        &run.map_or_else(|| json!({"message": message}), |run| json!({"message": message, "runId": run})),
    )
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

/// Written by hand, because a model would copy the content twice.
pub(super) fn output(run: &str, stream: Stream, content: &str, cursor: &str) -> String {
    let stream = if stream == Stream::Stdout { "stdout" } else { "stderr" };
    let mut text = String::with_capacity(content.len() + content.len() / 4 + 200);
    text.extend([r#"{"jsonrpc":"2.0","method":"output","params":{"type":""#, stream, r#"","content":"#]);
    towline_wire::json::push_quoted(&mut text, content);
    text.extend([r#","runId":""#, run, r#"","cursor":""#, cursor, r#""}}"#]);
    text
}
