//! The tools for runs. What they return is sized for a model's context, and says how to get the rest.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::{Value, json};
use towline_gate::Caller;
use towline_runs::{Control, Handle, Input, Run, RunRequest, State, Stream};
use towline_wire::Object;

use super::{arguments, patience, without_nulls};
use crate::{App, Door, Error, Page, Paging};

/// Bytes of each stream that come with a run's state.
const TAIL: u64 = 4 << 10;
const DEFAULT_PAGE: usize = 16 << 10;
const MAX_PAGE: usize = 64 << 10;

pub(super) static DEFINITIONS: LazyLock<Vec<Value>> =
    LazyLock::new(|| serde_json::from_str(include_str!("runs.json")).expect("the definitions are JSON"));

/// `None` when no tool has that name.
pub(super) async fn call(app: &Arc<App>, caller: &Caller, tool: &str, raw: &str) -> Option<Result<Value, Error>> {
    Some(match tool {
        "run_start" => start(app, caller, raw).await,
        "run_wait" => wait(app, caller, raw).await,
        "run_read" => read(app, caller, raw).await,
        "run_control" => control(app, caller, raw).await,
        "run_input" => input(app, caller, raw).await,
        "run_list" => list(app, caller, raw).await,
        _ => return None,
    })
}

async fn start(app: &Arc<App>, caller: &Caller, raw: &str) -> Result<Value, Error> {
    let given = Object::or_empty(raw);
    let seconds = arguments(given.get("wait").unwrap_or("null"))?;
    let request: RunRequest = arguments(&given.edit().remove("wait").finish())?;
    let (handle, _) = app.start_run(caller, request, Door::Agent).await?;
    handle.started().await?;
    report(&handle, seconds).await
}

async fn wait(app: &App, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        id: String,
        wait: Option<f64>,
    }
    let Arguments { id, wait } = arguments(raw)?;
    report(&app.run_output(caller, &id).await?, wait).await
}

async fn read(app: &App, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        id: String,
        stream: Option<Stream>,
        offset: Option<i64>,
        limit: Option<usize>,
    }
    let Arguments { id, stream, offset, limit } = arguments(raw)?;
    let (handle, stream) = (app.run_output(caller, &id).await?, stream.unwrap_or(Stream::Stdout));
    let run = handle.started().await?;
    let offset = offset.unwrap_or(0);
    let offset = u64::try_from(offset).unwrap_or_else(|_| run.stream(stream).bytes.saturating_add_signed(offset));
    let mut page = json!(handle.page(stream, offset, limit.unwrap_or(DEFAULT_PAGE).clamp(4, MAX_PAGE)).await?);
    page["state"] = json!(run.state);
    if run.unreachable {
        page["unreachable"] = true.into();
    }
    Ok(page)
}

async fn control(app: &App, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        id: String,
        action: Control,
    }
    let Arguments { id, action } = arguments(raw)?;
    Ok(summary(&app.control_run(caller, &id, action).await?))
}

async fn input(app: &App, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        id: String,
        data: Option<String>,
        eof: Option<bool>,
    }
    let Arguments { id, data, eof } = arguments(raw)?;
    let input = Input { id: None, data: data.unwrap_or_default().into(), eof: eof.unwrap_or(false) };
    Ok(summary(&app.send_input(caller, &id, input).await?))
}

async fn list(app: &App, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        state: Option<State>,
        cursor: Option<String>,
    }
    let Arguments { state, cursor } = arguments(raw)?;
    let Page { items: runs, next } = app.list_runs(caller, state, &Paging { cursor, limit: Some(20) }).await?;
    Ok(json!({"items": runs.iter().map(summary).collect::<Vec<_>>(), "next": next}))
}

/// Waits up to `seconds` for the run to end, and returns its state with the last of each stream.
async fn report(handle: &Handle, seconds: Option<f64>) -> Result<Value, Error> {
    let run = tokio::time::timeout(patience(seconds), handle.ended()).await.unwrap_or_else(|_| Ok(handle.run()))?;
    let mut report = summary(&run);
    for (name, stream) in [("stdout", Stream::Stdout), ("stderr", Stream::Stderr)] {
        report[name] = json!(handle.page(stream, run.stream(stream).bytes.saturating_sub(TAIL), TAIL as usize).await?);
    }
    Ok(report)
}

fn summary(run: &Run) -> Value {
    let Run { id, state, exit_code, reason, error, command, approval_id, .. } = run;
    without_nulls(
        json!({"id": id, "state": state, "exit_code": exit_code, "reason": reason, "error": error, "approval_id": approval_id, "unreachable": run.unreachable.then_some(true), "command": format!("{command:.200}")}),
    )
}
