//! The tools for runs. What they return is sized for a model's context, and says how to get the rest.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Value, json};
use towline_base::{Error, Page, Paging};
use towline_gate::Door;
use towline_identity::Caller;
use towline_runs::{Control, Handle, Input, Run, RunRequest, State, Stream};
use towline_wire::Object;

use super::{Builtin, arguments, patience, without_nulls};

/// How many bytes of each stream come with a run's state.
const TAIL: u64 = 4 << 10;
const DEFAULT_PAGE: usize = 16 << 10;
const MAX_PAGE: usize = 64 << 10;

pub(super) static DEFINITIONS: LazyLock<Vec<Value>> =
    LazyLock::new(|| serde_json::from_str(include_str!("runs.json")).expect("the definitions are JSON"));

/// Returns `None` when no tool has that name.
pub(super) async fn call(builtin: &Builtin, caller: &Caller, tool: &str, raw: &str) -> Option<Result<Value, Error>> {
    Some(match tool {
        "run_start" => start(builtin, caller, raw).await,
        "run_wait" => wait(builtin, caller, raw).await,
        "run_read" => read(builtin, caller, raw).await,
        "run_control" => control(builtin, caller, raw).await,
        "run_input" => input(builtin, caller, raw).await,
        "run_list" => list(builtin, caller, raw).await,
        _ => return None,
    })
}

async fn start(builtin: &Builtin, caller: &Caller, raw: &str) -> Result<Value, Error> {
    let given = Object::or_empty(raw);
    let seconds = arguments(given.get("wait").unwrap_or("null"))?;
    let request: RunRequest = arguments(&given.edit().remove("wait").finish())?;
    let handle = builtin.runs.start(caller, request, Door::Agent).await?;
    handle.started().await?;
    report(&handle, seconds).await
}

async fn wait(builtin: &Builtin, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        id: String,
        wait: Option<f64>,
    }
    let Arguments { id, wait } = arguments(raw)?;
    report(&builtin.runs.output(caller, &id).await?, wait).await
}

async fn read(builtin: &Builtin, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        id: String,
        stream: Option<Stream>,
        offset: Option<i64>,
        limit: Option<usize>,
    }
    let Arguments { id, stream, offset, limit } = arguments(raw)?;
    let handle = builtin.runs.output(caller, &id).await?;
    let stream = stream.unwrap_or(Stream::Stdout);
    let run = handle.started().await?;
    let offset = offset.unwrap_or(0);
    // A negative offset counts from the end.
    let start = if offset < 0 { run.stream(stream).bytes.saturating_add_signed(offset) } else { offset as u64 };
    let limit = limit.unwrap_or(DEFAULT_PAGE).clamp(4, MAX_PAGE);
    let mut page = json!(handle.page(stream, start, limit).await?);
    page["state"] = json!(run.state);
    if run.unreachable {
        page["unreachable"] = true.into();
    }
    Ok(page)
}

async fn control(builtin: &Builtin, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        id: String,
        action: Control,
    }
    let Arguments { id, action } = arguments(raw)?;
    Ok(summary(&builtin.runs.control(caller, &id, action).await?))
}

async fn input(builtin: &Builtin, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        id: String,
        data: Option<String>,
        eof: Option<bool>,
    }
    let Arguments { id, data, eof } = arguments(raw)?;
    let input = Input { id: None, data: data.unwrap_or_default().into(), eof: eof.unwrap_or(false) };
    Ok(summary(&builtin.runs.input(caller, &id, input).await?))
}

async fn list(builtin: &Builtin, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        state: Option<State>,
        cursor: Option<String>,
    }
    let Arguments { state, cursor } = arguments(raw)?;
    let Page { items: runs, next } = builtin.runs.list(caller, state, &Paging { cursor, limit: Some(20) }).await?;
    Ok(json!({"items": runs.iter().map(summary).collect::<Vec<_>>(), "next": next}))
}

/// Waits up to `seconds` for the run to end, and returns its state with the last of each stream.
async fn report(handle: &Handle, seconds: Option<f64>) -> Result<Value, Error> {
    let run = match tokio::time::timeout(patience(seconds), handle.ended()).await {
        Ok(ended) => ended?,
        Err(_) => handle.run(),
    };
    let mut report = summary(&run);
    for (name, stream) in [("stdout", Stream::Stdout), ("stderr", Stream::Stderr)] {
        let start = run.stream(stream).bytes.saturating_sub(TAIL);
        report[name] = json!(handle.page(stream, start, TAIL as usize).await?);
    }
    Ok(report)
}

fn summary(run: &Run) -> Value {
    let unreachable = if run.unreachable { Some(true) } else { None };
    without_nulls(json!({
        "id": run.id,
        "state": run.state,
        "exit_code": run.exit_code,
        "reason": run.reason,
        "error": run.error,
        "approval_id": run.approval_id,
        "unreachable": unreachable,
        "command": format!("{:.200}", run.command),
    }))
}
