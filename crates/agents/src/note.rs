//! A rejection's note. ACP's answer has no place for one, so it becomes a message from the person who wrote it.

use towline_base::{Error, retry};
use towline_gate::State;
use towline_identity::{Caller, Scopes, agent_of};
use towline_store::Sending;

use crate::attachment::Files;
use crate::{Decision, Host, Message, MessageRequest, MessageState, task_queue};

/// Queues the note of the rejection that `answer` is about to give `asker`. Returns whether there is one.
pub(crate) async fn queue(host: &Host, asker: &Caller, answer: &str) -> bool {
    let answer = towline_wire::Message::parse(answer.into()).ok();
    let Some(decision) = answer.as_ref().and_then(Decision::in_answer) else { return false };
    let Some(id) = decision.approval_id.as_ref().filter(|_| !decision.allowed) else { return false };
    retry::persist("pass a rejection's note on", id, || try_queue(host, asker, id, &decision.title)).await
}

async fn try_queue(host: &Host, asker: &Caller, approval: &str, title: &str) -> Result<bool, Error> {
    let approval = match host.gate.approval(approval).await {
        Err(Error::NotFound(_)) => return Ok(false),
        found => found?,
    };
    let (State::Rejected, Some(notes), Some(by)) = (approval.state, &approval.notes, &approval.decided_by) else {
        return Ok(false);
    };
    let what = if approval.is_agent_question() { "declined your question" } else { "rejected your request" };
    let text = towline_base::redact(&format!("{by} {what} {title:?}, and says:\n\n{notes}")).into();

    let agent = agent_of(&asker.name).unwrap_or_default();
    let task = asker.task_id().cloned();
    let to = task.as_ref().map_or_else(|| agent.into(), task_queue);
    let request = MessageRequest { to, steer: true, ..MessageRequest::default() };
    // With no scopes, nothing in a note is a command.
    let approver = Caller::named(by, Scopes::new());
    let message = Message {
        state: MessageState::Queued,
        task,
        note_of: Some(approval.id.clone()),
        ..Message::held(&approver, &request, &Files::default(), agent.into(), text)
    };
    // A daemon that comes back finds this request taken, and adds nothing.
    let key = format!("note.{}", approval.id);
    let sending = Sending { caller_id: Caller::DAEMON, request: Some(&key), digest: "", attachments: &[] };
    host.store.create_messages(&[message.record()], &sending).await?;
    Ok(true)
}
