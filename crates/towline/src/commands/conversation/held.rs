//! What an agent waits for while a person follows its turn. On a terminal they decide it there, and elsewhere they are
//! told how to.

use std::collections::HashSet;

use towline_agents::Message;
use towline_base::ApprovalId;
use towline_gate::Action;
use towline_identity::agent_of;

use super::printer::Printer;
use crate::client::Client;
use crate::commands::approvals::{self, Asked};
use crate::output;

#[derive(Default)]
pub(super) struct HeldRequests {
    seen: HashSet<ApprovalId>,
    /// The person wants no more questions.
    has_quit: bool,
}

impl HeldRequests {
    /// Shows each request and tool call that has been held in the conversation of `message`, and is new.
    pub(super) async fn show(
        &mut self,
        client: &Client,
        message: &Message,
        printer: &mut Printer,
    ) -> anyhow::Result<()> {
        for approval in client.pending_approvals().await?.iter().rev() {
            let is_own = agent_of(&approval.caller) == Some(&message.agent) && approval.task == message.task;
            // The agent does not wait for a message that it has sent.
            let is_awaited = !matches!(approval.action, Action::Message { .. });
            if !is_own || !is_awaited || !self.seen.insert(approval.id.clone()) {
                continue;
            }
            printer.end_line()?;
            if !self.has_quit && approvals::can_ask_aside() {
                match approvals::ask_aside(client, &approval.id).await? {
                    Asked::Decided => continue,
                    Asked::Skipped => {}
                    Asked::Quit => self.has_quit = true,
                }
            } else {
                output::write_aside(&approvals::card(approval))?;
            }
            let id = &approval.id;
            output::note(format_args!("Waiting for a decision: \"towline approve {id}\" or \"towline reject {id}\""));
        }
        Ok(())
    }
}
