//! The form that decides. It has one button that approves, which takes any edit along, so an edit is never left behind.

use axum::extract::Path;
use maud::{Markup, html};
use sha2::{Digest, Sha256};
use towline_app::draft;
use towline_base::Error;
use towline_gate::{Approval, Decision, Verdict};

use super::question;
use crate::Problem;
use crate::console::device::{Device, Fields};
use crate::console::layout::redirect;
use crate::console::{Reply, show};

/// A grant that is made on this form lasts for an hour, or until it is revoked.
const GRANT_SECONDS: u64 = 3600;

/// Tells one diff from another. A proposal's is made anew when its file changes, and only the one that was shown is
/// approved.
pub(super) fn diff_hash(approval: &Approval) -> String {
    let diff = approval.diff.as_deref().unwrap_or_default();
    hex::encode(&Sha256::digest(diff)[..8])
}

pub(super) fn form(approval: &Approval, has_draft: bool) -> Markup {
    if approval.is_agent_question() {
        return question::form(approval);
    }
    let page = format!("/approvals/{}", approval.id);
    let is_question = approval.is_question();
    let is_editable = approval.action.check_editable().is_ok();
    let draft_label = if approval.is_proposal() { "The file" } else { "The arguments, as JSON" };
    let label = if is_question { "Your answer" } else { "Note (optional)" };
    html! {
        form.decide id={ "decide-" (approval.id) } method="post" action=(page) autocomplete="off" data-keep {
            input type="hidden" name="diff" value=(diff_hash(approval));
            @if is_editable && has_draft {
                details {
                    summary { "Edit" }
                    textarea.mono name="draft" rows="8" aria-label=(draft_label)
                        autocapitalize="off" autocorrect="off" spellcheck="false" { "\n" (draft::text(approval)) }
                }
            } @else if is_editable {
                a href=(page) { "Edit" }
            }
            textarea name="notes" rows="1" required[is_question] placeholder=(label) aria-label=(label) {}
            @if approval.can_be_granted() { (grant_fields(approval)) }
            @if !approval.choices.is_empty() {
                select name="choice" required aria-label="The way to approve it" {
                    option value="" { "Choose how to approve it" }
                    @for choice in &approval.choices {
                        option value=(choice.id) { (show::brief(&choice.label, 300)) }
                    }
                }
            }
            div.buttons {
                button.danger name="verdict" value="reject" formnovalidate { "Reject" }
                button.primary name="verdict" value="approve" data-edited="Approve edited" {
                    @if is_question { "Answer" } @else { "Approve" }
                }
            }
        }
    }
}

fn grant_fields(approval: &Approval) -> Markup {
    let is_connection = matches!(approval.action, towline_gate::Action::Net(_));
    let shortest = if is_connection { "Allow until it ends" } else { "Allow just this once" };
    html! {
        div.grant {
            select name="grant" aria-label="How long to allow it" {
                option value="" { (shortest) }
                option value="hour" { "Allow for an hour" }
                option value="always" { "Allow always" }
            }
            p.note { "For an hour or always, " (approval.caller) " is allowed:" }
            ul.note { @for cover in &approval.grant { li { (show::text(cover)) } } }
        }
    }
}

/// What a person has changed the text to, if anything. A text field has only `\n`, and can't hold NUL.
fn edited(original: &str, typed: &str) -> Option<String> {
    let as_shown = original.replace("\r\n", "\n").replace('\r', "\n").replace('\0', "\u{fffd}");
    if typed == as_shown {
        return None;
    }
    Some(if original.contains("\r\n") { typed.replace('\n', "\r\n") } else { typed.into() })
}

pub(super) async fn decide(device: Device, Path(id): Path<String>, fields: Fields) -> Reply {
    let approval = device.app.approvals.get(&device, &id).await?;
    let mut decision = match fields.get("verdict") {
        Some("reject") => Verdict::Rejected.into(),
        // The button of one of a question's options has no verdict.
        Some("approve") | None if approval.is_agent_question() => {
            Decision { answers: question::answers(&approval, &fields), ..Verdict::Approved.into() }
        }
        Some("approve") => approving_decision(&approval, &fields)?,
        _ => return Err(Problem::bad_request("press Approve or Reject")),
    };
    decision.notes = fields.non_empty("notes");
    device.app.approvals.decide(&device, &approval.id, decision).await?;
    redirect("/")
}

/// The decision to approve, with the edit, the grant and the choice that the form holds.
fn approving_decision(approval: &Approval, fields: &Fields) -> Result<Decision, Problem> {
    if fields.get("diff").is_some_and(|shown| shown != diff_hash(approval)) {
        return Err(Error::Conflict("nothing was decided, since the diff has changed; review it anew".into()).into());
    }
    let mut decision = Decision::from(Verdict::Approved);
    if let Some(typed) = fields.get("draft")
        && let Some(text) = edited(&draft::text(approval), typed)
    {
        let arguments = draft::arguments(approval, &text).map_err(|error| {
            Problem::bad_request(format!("nothing was decided, since the edit is not JSON: {error}"))
        })?;
        decision.arguments = Some(arguments);
    }
    match fields.get("grant") {
        None | Some("") => {}
        Some("hour") => decision.allow_for = Some(GRANT_SECONDS),
        Some("always") => decision.always = true,
        Some(_) => return Err(Problem::bad_request("choose how long to allow it; reload the page")),
    }
    decision.choice = fields.non_empty("choice");
    Ok(decision)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_text_field_does_to_line_ends_is_no_edit() {
        assert_eq!(edited("a\r\nb\rc\0", "a\nb\nc\u{fffd}"), None);
        assert_eq!(edited("a\r\n", "a\nb\n").unwrap(), "a\r\nb\r\n");
    }
}
