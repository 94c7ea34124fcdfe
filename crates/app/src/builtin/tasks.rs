//! The tools with which an agent starts tasks, and sees them through.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Value, json};
use towline_base::{Error, Paging};
use towline_gate::Door;
use towline_identity::Caller;
use towline_tasks::{Task, TaskMessageRequest, TaskRequest, TaskStep};

use super::{Builtin, arguments, patience, without_nulls};

/// How many bytes of a diff a model is given.
const MAX_DIFF: usize = 48 << 10;

pub(super) static DEFINITIONS: LazyLock<Vec<Value>> =
    LazyLock::new(|| serde_json::from_str(include_str!("tasks.json")).expect("the definitions are JSON"));

/// Returns `None` when no tool has that name.
pub(super) async fn call(builtin: &Builtin, caller: &Caller, tool: &str, raw: &str) -> Option<Result<Value, Error>> {
    Some(match tool {
        "task_start" => start(builtin, caller, raw).await,
        "task_list" => list(builtin, caller).await,
        "task_wait" => wait(builtin, caller, raw).await,
        "task_diff" => diff(builtin, caller, raw).await,
        "task_send" => send(builtin, caller, raw).await,
        "task_step" => step(builtin, caller, raw).await,
        _ => return None,
    })
}

async fn start(builtin: &Builtin, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        text: String,
        agent: Option<String>,
        repo: Option<String>,
        base: Option<String>,
        check: Option<String>,
        model: Option<String>,
        budget: Option<f64>,
        token_budget: Option<u64>,
        idempotency_key: Option<String>,
    }
    let Arguments { text, agent, repo, base, check, model, budget, token_budget, idempotency_key } = arguments(raw)?;
    let request = TaskRequest { text, agent, repo, base, check, model, budget, token_budget, ..TaskRequest::default() };
    builtin.tasks.start(caller, request, idempotency_key, Door::Agent).await.map(summary)
}

async fn list(builtin: &Builtin, caller: &Caller) -> Result<Value, Error> {
    let page = builtin.tasks.list(caller, None, &Paging::default()).await?;
    Ok(json!({"items": page.items.into_iter().map(summary).collect::<Vec<_>>()}))
}

async fn wait(builtin: &Builtin, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        id: String,
        wait: Option<f64>,
    }
    let Arguments { id, wait } = arguments(raw)?;
    builtin.tasks.wait(caller, &id, None, patience(wait)).await.map(summary)
}

async fn diff(builtin: &Builtin, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        id: String,
        path: Option<String>,
    }
    let Arguments { id, path } = arguments(raw)?;
    let diff = builtin.tasks.diff(caller, &id, path.into_iter().collect(), MAX_DIFF).await?;
    Ok(json!({"tree": diff.tree, "diff": diff.text(), "is_cut": diff.is_cut}))
}

async fn send(builtin: &Builtin, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        id: String,
        text: String,
        idempotency_key: Option<String>,
    }
    let Arguments { id, text, idempotency_key } = arguments(raw)?;
    let request = TaskMessageRequest { text, ..TaskMessageRequest::default() };
    let message = builtin.tasks.send(caller, &id, request, idempotency_key, Door::Agent).await?;
    Ok(without_nulls(json!({"id": message.id, "state": message.state, "approval_id": message.approval_id})))
}

async fn step(builtin: &Builtin, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        id: String,
        step: TaskStep,
        tree: Option<String>,
    }
    let Arguments { id, step, tree } = arguments(raw)?;
    builtin.tasks.step(caller, &id, step, tree, Door::Agent).await.map(summary)
}

fn summary(task: Task) -> Value {
    without_nulls(json!({
        "id": task.id,
        "state": task.state,
        "title": task.title,
        "agent": task.agent,
        "branch": task.branch,
        "reason": task.reason,
        "error": task.error,
        "check": task.check,
        "tree": task.tree,
        "changes": task.changes,
        "cost_usd": task.cost_usd,
        "approval_id": task.approval_id,
        "merging": task.merging.then_some(true),
        "merge_error": task.merge_error,
        "commit": task.commit,
        "push": task.push,
    }))
}
