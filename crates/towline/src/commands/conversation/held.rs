//! What an agent waits for while a person follows its turn. On a terminal they decide it there, and elsewhere they are
//! told how to.

use std::collections::HashSet;

use towline_agents::Message;
use towline_base::ApprovalId;
use towline_gate::{Action, Approval, State};
use towline_identity::agent_of;

use super::follow::is_hidden;
use super::printer::Printer;
use crate::client::Client;
use crate::commands::approvals::{self, Asked};
use crate::output;

#[derive(Default)]
pub(crate) struct HeldRequests {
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
            if is_own && is_awaited && self.seen.insert(approval.id.clone()) {
                printer.end_paragraph()?;
                self.show_one(client, approval).await?;
            }
        }
        Ok(())
    }

    /// Shows one approval, if it is new and still waits.
    pub(crate) async fn show_by_id(&mut self, client: &Client, id: &ApprovalId) -> anyhow::Result<()> {
        if !self.seen.insert(id.clone()) {
            return Ok(());
        }
        match client.approval(id).await {
            Ok(approval) if approval.state == State::Pending => self.show_one(client, &approval).await?,
            Err(error) if is_hidden(&error) => note_that_it_waits(id),
            decided => drop(decided?),
        }
        Ok(())
    }

    async fn show_one(&mut self, client: &Client, approval: &Approval) -> anyhow::Result<()> {
        if !self.has_quit && approvals::can_ask_aside() && !client.prints_json() {
            match approvals::ask_aside(client, &approval.id).await? {
                Asked::Decided => return Ok(()),
                Asked::Skipped => {}
                Asked::Quit => self.has_quit = true,
            }
        } else {
            output::write_aside(&approvals::card(approval))?;
        }
        note_that_it_waits(&approval.id);
        Ok(())
    }
}

fn note_that_it_waits(id: &ApprovalId) {
    output::note(format_args!("Waiting for a decision: \"towline approve {id}\" or \"towline reject {id}\""));
}
