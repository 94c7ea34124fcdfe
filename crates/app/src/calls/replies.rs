//! What the caller of a held call is told.

use towline_base::ApprovalId;
use towline_gate::{Action, Approval, Outcome, State, Use};
use towline_gateway::Client;
use towline_wire::{Era, Message, Object, Reply, RpcError, canonical, json, translate};

/// The answer to a request that does not run, or not yet. For a tool it is text alone, which a model reads and a client
/// doesn't check against the tool's output schema.
pub(crate) fn refusal(client: &Client, request: &Message, text: &str) -> Reply {
    if request.method() != "tools/call" {
        return Reply::error(request.id(), &RpcError::invalid_request(text));
    }
    let result = json::object([("content", json::array([translate::text_block(text)]).as_str()), ("isError", "true")]);
    Reply::result(request.id(), &translate::own_result("tools/call", &result, client.era()))
}

pub(super) const UNDECIDED: &str = "is pending: a person must approve it first, and it has not run";
pub(super) const RUNNING: &str = "is approved and still running; its result is pending";

/// `state` is [`UNDECIDED`] or [`RUNNING`].
pub(super) fn pending(id: &ApprovalId, action: &Action, state: &str) -> String {
    format!(
        "{action:.200} {state} (approval {id}). Repeat this call with the same arguments to go on waiting. It runs at most once."
    )
}

fn unknown(approval: &Approval) -> String {
    let Approval { id, action, .. } = approval;
    let why = approval.error.as_deref().unwrap_or_default();
    format!(
        "The outcome of {action:.200} is unknown (approval {id}): it was approved and sent, but {why}. Check whether it took effect; calling it again is a new request."
    )
}

/// The blocks by which the model learns that something else ran than it asked for, and what the approver said.
fn remarks(approval: &Approval) -> Vec<String> {
    let mut remarks = Vec::new();
    if approval.state == State::Modified {
        let edited = approval.effective_arguments();
        let edited = canonical(edited).unwrap_or_else(|_| edited.into());
        remarks.push(translate::text_block(&format!("The approver changed the arguments to {edited}")));
    }
    if let Some(notes) = &approval.notes {
        remarks.push(translate::text_block(&format!("Notes from the approver: {notes}")));
    }
    remarks
}

/// The reply that tells a caller how its approval ended.
pub(super) fn final_reply(client: &Client, request: &Message, Outcome { approval, result, .. }: &Outcome) -> Reply {
    let Some(response) = result.clone().and_then(|text| Message::parse(text).ok()) else {
        let text = if approval.r#use == Use::Unused { approval.refusal() } else { unknown(approval) };
        return refusal(client, request, &text);
    };
    let Ok(result) = response.outcome().map(Object::or_empty) else { return response.reply_to(request.id(), None) };
    let mut edit = result.edit();
    let remarks = remarks(approval);
    if result.has("content") && !remarks.is_empty() {
        let blocks = result.elements("content").into_iter().chain(remarks.iter().map(String::as_str));
        edit = edit.set("content", json::array(blocks));
    }
    // The repeat may come from a client of the other era.
    if client.era() == Era::Modern {
        edit = edit.default("resultType", r#""complete""#);
    }
    response.reply_to(request.id(), Some(&edit.finish()))
}
