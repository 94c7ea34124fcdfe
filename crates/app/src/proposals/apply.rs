//! The use of an approved proposal: the operator's `apply` command, as a run.

use std::sync::Arc;
use std::time::Duration;

use towline_gate::{Approval, Caller, Use, UseTicket};
use towline_keeper::Program;
use towline_proposals::Request;
use towline_runs::{Handle, Place, Stream};

use super::approved;
use crate::{App, Error};

const APPLY_TIMEOUT: Duration = Duration::from_secs(600);

impl App {
    fn apply_command(&self, request: &Request) -> Option<Program> {
        self.config().proposals.tools.get(&request.tool).and_then(|tool| tool.apply.clone())
    }

    /// Whether using this approval starts a run.
    pub(crate) fn is_applied_by_run(&self, approval: &Approval) -> bool {
        approval.is_proposal() && approved(approval).is_ok_and(|request| self.apply_command(&request).is_some())
    }

    /// Runs the tool's `apply` command with the approved text on stdin. The run takes the approval's id, so that the
    /// next daemon can find it.
    pub(crate) async fn apply_proposal(&self, ticket: UseTicket, queue: Option<String>, place: Option<Place>) {
        let starting = async {
            let request = approved(&ticket.approval).map_err(Error::Invalid)?;
            let Some(mut program) = self.apply_command(&request) else { return Ok(None) };
            program.env.extend(queue.map(|queue| ("TOWLINE_QUEUE".into(), queue)));
            let mut plan =
                towline_runs::Plan::of_program(&ticket.approval.action, program, request.file, APPLY_TIMEOUT);
            plan.id.clone_from(&ticket.approval.id);
            plan.place = place;
            // The operator's command is not the agent's to read or to steer.
            Ok(Some(self.runs.start(ticket.permit(), &Caller::daemon(), plan).await?))
        };
        let run: Result<_, Error> = starting.await;
        match run {
            Err(error) if error.may_pass() => {
                self.gate.end_use(ticket, Use::Unused, None, Some(error.to_string())).await
            }
            run => self.finish_applying(ticket, run).await,
        }
    }

    /// Takes over from a daemon that stopped while it was applying.
    pub(crate) async fn resume_applying(self: Arc<Self>, ticket: UseTicket) {
        let has_command = self.is_applied_by_run(&ticket.approval);
        match self.runs.find(&ticket.approval.id, None).await {
            Err(Error::NotFound(_)) => {
                let error = has_command.then(|| "the daemon stopped before the apply command began".into());
                self.gate.end_use(ticket, Use::Finished, None, error).await;
            }
            found => self.finish_applying(ticket, found.map(Some)).await,
        }
    }

    async fn finish_applying(&self, ticket: UseTicket, run: Result<Option<Handle>, Error>) {
        let failure = async {
            let Some(handle) = run? else { return Ok(None) };
            let run = handle.ended().await?;
            let said = handle.page(Stream::Stderr, run.stderr.bytes.saturating_sub(1000), 1000).await?.text;
            let how = run
                .exit_code
                .map(|code| format!("exited with status {code}"))
                .or(run.error)
                .unwrap_or("was cancelled".into());
            Ok::<_, Error>(
                (run.exit_code != Some(0))
                    .then(|| format!("the apply command (run {}) {how}: {}", run.id, said.trim())),
            )
        };
        let (ended, error) = match failure.await {
            Ok(error) => (Use::Finished, error),
            Err(error) => (Use::Unknown, Some(error.to_string())),
        };
        self.gate.end_use(ticket, ended, None, error).await;
    }
}
