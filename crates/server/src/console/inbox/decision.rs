//! The form that decides. It has one button that approves, which takes any edit along, so an edit is never left behind.

use axum::extract::Path;
use maud::{Markup, html};
use sha2::{Digest, Sha256};
use towline_app::draft;
use towline_gate::{Approval, Decision, Verdict};

use crate::console::device::{Device, Fields, invalid};
use crate::console::layout::back_to;
use crate::console::{Reply, show};

const HOUR: u64 = 3600;

/// Tells one diff from another. A proposal's is made anew when its file changes, and only the one that was shown is approved.
pub(super) fn diff_mark(approval: &Approval) -> String {
    hex::encode(&Sha256::digest(approval.diff.as_deref().unwrap_or_default())[..8])
}

pub(super) fn form(approval: &Approval, has_draft: bool) -> Markup {
    let (page, is_question) = (format!("/approvals/{}", approval.id), approval.is_question());
    let is_editable = towline_app::draft::check_editable(approval).is_ok();
    let label = if is_question { "Your answer" } else { "Note (optional)" };
    html! {
        form.decide id={ "decide-" (approval.id) } method="post" action=(page) autocomplete="off" data-keep {
            input type="hidden" name="diff" value=(diff_mark(approval));
            @if is_editable && has_draft {
                details {
                    summary { "Edit" }
                    textarea.mono name="draft" rows="8" aria-label=(if approval.is_proposal() { "The file" } else { "The arguments, as JSON" })
                        autocapitalize="off" autocorrect="off" spellcheck="false" { "\n" (draft::text(approval)) }
                }
            } @else if is_editable {
                a href=(page) { "Edit" }
            }
            textarea name="notes" rows="1" required[is_question] placeholder=(label) aria-label=(label) {}
            @if approval.can_be_granted() {
                label.check { input type="checkbox" name="grant"; "For an hour, allow " (approval.grant_wording()) }
            }
            @if !approval.choices.is_empty() {
                select name="choice" required aria-label="The way to approve it" {
                    option value="" { "Choose how to approve it" }
                    @for choice in &approval.choices { option value=(choice.id) { (show::brief(&choice.label, 300)) } }
                }
            }
            div.buttons {
                button.danger name="verdict" value="reject" formnovalidate { "Reject" }
                button.primary name="verdict" value="approve" data-edited="Approve edited" { @if is_question { "Answer" } @else { "Approve" } }
            }
        }
    }
}

/// What a person has changed the text to, if anything. A text field has only `\n`, and can't hold NUL.
fn edited(original: &str, typed: &str) -> Option<String> {
    let as_shown = original.replace("\r\n", "\n").replace('\r', "\n").replace('\0', "\u{fffd}");
    (typed != as_shown).then(|| if original.contains("\r\n") { typed.replace('\n', "\r\n") } else { typed.into() })
}

pub(super) async fn decide(device: Device, Path(id): Path<String>, fields: Fields) -> Reply {
    let approval = device.app.approval(&device, &id).await?;
    let mut decision = Decision { notes: fields.filled("notes"), ..Verdict::Rejected.into() };
    match fields.get("verdict") {
        Some("reject") => {}
        Some("approve") if fields.get("diff").is_some_and(|shown| shown != diff_mark(&approval)) => {
            return Err(towline_app::Error::Conflict(
                "nothing was decided, since the diff has changed; review it anew".into(),
            )
            .into());
        }
        Some("approve") => {
            let text = fields.get("draft").and_then(|typed| edited(&draft::text(&approval), typed));
            let arguments = text.map(|text| draft::arguments(&approval, &text)).transpose();
            decision.arguments = arguments
                .map_err(|error| invalid(format!("nothing was decided, since the edit is not JSON: {error}")))?;
            decision.status = Verdict::Approved;
            decision.allow_for = fields.get("grant").map(|_| HOUR);
            decision.choice = fields.filled("choice");
        }
        _ => return Err(invalid("press Approve or Reject")),
    }
    device.app.decide(&device, &approval.id, decision).await?;
    back_to("/")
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
