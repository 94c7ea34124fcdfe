//! The tools for plans. What they return is sized for a model's context, which can read the file for more.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Value, json};
use towline_base::{Error, Page, Paging};
use towline_gate::Door;
use towline_identity::Caller;
use towline_prp::{Plan, Status, Written};
use towline_wire::Object;

use super::{Builtin, arguments};

/// How many of a plan's signals, and of its progress lines, are given.
const SHOWN: usize = 30;

pub(super) static DEFINITIONS: LazyLock<Vec<Value>> =
    LazyLock::new(|| serde_json::from_str(include_str!("prps.json")).expect("the definitions are JSON"));

/// Returns `None` when no tool has that name.
pub(super) async fn call(builtin: &Builtin, caller: &Caller, tool: &str, raw: &str) -> Option<Result<Value, Error>> {
    Some(match tool {
        "prp_list" => list(builtin, caller, raw).await,
        "prp_show" => show(builtin, caller, raw).await,
        "prp_create" => create(builtin, caller, raw).await,
        "prp_note" => note(builtin, caller, raw).await,
        _ => return None,
    })
}

fn name(raw: &str) -> Result<String, Error> {
    let name = Object::or_empty(raw).string("prp").map(Into::into);
    name.ok_or_else(|| Error::Invalid("the arguments need \"prp\": a plan's id or its file".into()))
}

async fn list(builtin: &Builtin, caller: &Caller, raw: &str) -> Result<Value, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        status: Option<Status>,
        cursor: Option<String>,
    }
    let Arguments { status, cursor } = arguments(raw)?;
    let Page { items: plans, next } = builtin.plans.list(caller, status, &Paging { cursor, limit: None }).await?;
    Ok(json!({"items": Vec::from_iter(plans.iter().map(summary)), "next": next}))
}

async fn show(builtin: &Builtin, caller: &Caller, raw: &str) -> Result<Value, Error> {
    builtin.plans.get(caller, &name(raw)?).await.map(details)
}

async fn create(builtin: &Builtin, caller: &Caller, raw: &str) -> Result<Value, Error> {
    builtin.plans.create(caller, arguments(raw)?, Door::Agent).await.map(outcome)
}

async fn note(builtin: &Builtin, caller: &Caller, raw: &str) -> Result<Value, Error> {
    let note = arguments(&Object::or_empty(raw).edit().remove("prp").finish())?;
    builtin.plans.add_progress(caller, &name(raw)?, note, Door::Agent).await.map(outcome)
}

fn summary(Plan { id, path, title, status, urgency, checklist, .. }: &Plan) -> Value {
    json!({"id": id, "path": path, "title": title, "status": status, "urgency": urgency, "checklist": checklist})
}

fn details(mut plan: Plan) -> Value {
    let mut details = summary(&plan);
    plan.signals.retain(|signal| signal.is_open() || signal.answer.is_some());
    plan.signals.sort_by_key(|signal| std::cmp::Reverse((signal.priority, signal.line)));
    details["goal"] = json!(plan.goal);
    details["signals"] = json!(plan.signals[..plan.signals.len().min(SHOWN)]);
    details["progress"] = json!(plan.progress[plan.progress.len().saturating_sub(SHOWN)..]);
    details["warnings"] = json!(plan.warnings);
    details
}

fn outcome(written: Written) -> Value {
    match written {
        Written::Done(plan) => summary(&plan),
        Written::Held(approval) => {
            json!({"approval_id": approval.id, "state": "It is written once a person has approved it."})
        }
    }
}
