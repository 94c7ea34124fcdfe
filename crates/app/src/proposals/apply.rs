//! The use of an approved proposal: the operator's `apply` command, as a run.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;
use towline_base::{Error, RunId};
use towline_gate::{Act, Acted, AfterCrash, Approval, Kind, Permit, Verdict};
use towline_identity::Caller;
use towline_keeper::Program;
use towline_proposals::Request;
use towline_runs::{Handle, RunSpec, Slot, Stream};

use super::{Proposals, read_request};

const APPLY_TIMEOUT: Duration = Duration::from_secs(600);
/// How much of a failed command's stderr the approval shows, in bytes.
const STDERR_SHOWN: usize = 1000;

/// What is stored with a proposal's approval.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Job {
    Proposal { queue: Option<String> },
}

struct HeldProposal {
    proposals: Arc<Proposals>,
    /// The queue folder that it came from, if it did.
    queue: Option<String>,
    slot: Option<Slot>,
}

/// The run takes its approval's id, so that the next daemon can find it.
fn run_id(approval: &Approval) -> RunId {
    RunId::new(approval.id.as_str())
}

impl HeldProposal {
    /// Starts the tool's `apply` command, if it has one, with the approved text on stdin.
    async fn start(&mut self, permit: &Permit<'_>, id: RunId) -> Result<Option<Handle>, Error> {
        let slot = self.slot.take();
        let request = read_request(permit.action(), permit.arguments())?;
        let Some(mut program) = self.proposals.apply_command(&request, &permit.caller().name) else { return Ok(None) };
        if let Some(queue) = &self.queue {
            program.env.insert("TOWLINE_QUEUE".into(), queue.clone());
        }
        let mut spec = RunSpec::of_program(&permit.action().name(), program, request.file, APPLY_TIMEOUT);
        spec.id = id;
        // The operator's command is not the agent's to read or to steer.
        self.proposals.runs.start_own(&Caller::daemon(), spec, slot).await.map(Some)
    }
}

impl Act for HeldProposal {
    async fn prepare(&mut self, approval: &Approval) -> Result<(), Error> {
        if self.slot.is_none() && self.proposals.has_apply_command(approval) {
            self.slot = Some(self.proposals.runs.reserve().await?);
        }
        Ok(())
    }

    async fn act(&mut self, permit: Permit<'_>, approval: &Approval) -> Acted {
        match self.start(&permit, run_id(approval)).await {
            Ok(Some(handle)) => follow(handle).await,
            Ok(None) => Acted::DONE,
            Err(error) if error.may_pass() => Acted::TryAgain { error: error.to_string() },
            Err(error) => Acted::Unknown { error: error.to_string() },
        }
    }
}

/// Waits for the end of an `apply` command.
async fn follow(handle: Handle) -> Acted {
    match outcome_of(handle).await {
        Ok(acted) => acted,
        Err(error) => Acted::Unknown { error: error.to_string() },
    }
}

async fn outcome_of(handle: Handle) -> Result<Acted, Error> {
    let run = handle.ended().await?;
    let how = match (run.exit_code, run.error) {
        (Some(0), _) => return Ok(Acted::DONE),
        (Some(code), _) => format!("exited with status {code}"),
        (None, Some(error)) => error,
        (None, None) => "was cancelled".into(),
    };
    let start = run.stderr.bytes.saturating_sub(STDERR_SHOWN as u64);
    let stderr = handle.page(Stream::Stderr, start, STDERR_SHOWN).await?;
    Ok(Acted::failed(format!("the apply command (run {}) {how}: {}", run.id, stderr.text.trim())))
}

impl Proposals {
    pub(super) fn hold(self: &Arc<Self>, approval: &Approval, Job::Proposal { queue }: Job) {
        let held = HeldProposal { proposals: self.clone(), queue, slot: None };
        self.gate.hold_in_background(approval.id.clone(), held, CancellationToken::new());
    }

    fn apply_command(&self, request: &Request, caller: &str) -> Option<Program> {
        self.config.get().proposals.of(request.tool, caller).apply
    }

    fn has_apply_command(&self, approval: &Approval) -> bool {
        let request = read_request(&approval.action, approval.effective_arguments());
        request.is_ok_and(|request| self.apply_command(&request, &approval.caller).is_some())
    }
}

impl Kind for Proposals {
    fn before_decision<'a>(
        self: Arc<Self>,
        approval: &'a Approval,
        verdict: Verdict,
    ) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move { if verdict == Verdict::Rejected { Ok(()) } else { self.check_diff(approval).await } })
    }

    fn check_edit(&self, approval: &Approval, edited: Box<RawValue>) -> Result<Box<RawValue>, Error> {
        read_request(&approval.action, edited.get())?;
        Ok(edited)
    }

    /// The command's run has outlived the daemon, and knows how it went.
    fn after_crash(self: Arc<Self>, approval: &Approval) -> AfterCrash {
        let id = run_id(approval);
        let has_command = self.has_apply_command(approval);
        AfterCrash::Follow(Box::pin(async move {
            match self.runs.find(&id, None).await {
                Ok(handle) => follow(handle).await,
                Err(Error::NotFound(_)) if has_command => {
                    Acted::failed("the daemon stopped before the apply command began")
                }
                Err(Error::NotFound(_)) => Acted::DONE,
                Err(error) => Acted::Unknown { error: error.to_string() },
            }
        }))
    }

    fn resume(self: Arc<Self>, approval: &Approval, job: &str) -> Result<(), Error> {
        self.hold(approval, towline_store::read("a proposal's job", job)?);
        Ok(())
    }
}
