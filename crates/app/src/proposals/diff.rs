//! The diff from the current file to a proposed one.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;
use std::time::Duration;

use sha2::{Digest, Sha256};
use towline_base::{Error, blocking};
use towline_gate::{Approval, State};
use towline_proposals::{MAX_FILE, Request};

use super::{Proposals, read_request};

/// Returns a unified diff, whose first line names the current file and the digest of its text. This blocks.
fn diff_from(current: &Path, proposed: &str) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = File::open(current).and_then(|file| file.take(MAX_FILE as u64).read_to_end(&mut bytes))
        && error.kind() != ErrorKind::NotFound
    {
        return format!("{} can't be read: {error}\n", current.display());
    }
    let old = String::from_utf8_lossy(&bytes);
    let name = format!("{} ({:.12})", current.display(), hex::encode(Sha256::digest(&bytes)));
    let lines = similar::TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&*old, proposed);
    lines.unified_diff().header(&name, "proposed").to_string()
}

impl Proposals {
    /// There is a diff only where the config names the current file.
    pub(super) async fn diff(&self, request: &Request, caller: &str) -> Result<Option<String>, Error> {
        let current = self.config.get().proposals.of(request.tool, caller).current;
        let Some(current) = current else { return Ok(None) };
        let proposed = request.file.clone();
        blocking(move || Some(diff_from(&current, &proposed))).await
    }

    /// Refuses to approve a proposal by a diff from an older file, which would hide what it reverts.
    pub(super) async fn check_diff(&self, approval: &Approval) -> Result<(), Error> {
        if approval.state != State::Pending {
            return Ok(());
        }
        let Some(shown) = &approval.diff else { return Ok(()) };
        let request = read_request(&approval.action, approval.effective_arguments())?;
        let Some(fresh) = self.diff(&request, &approval.caller).await? else { return Ok(()) };
        if fresh.lines().next() == shown.lines().next() {
            return Ok(());
        }
        self.gate.renew_diff(&approval.id, &fresh).await?;
        Err(Error::Conflict(
            "the current file has changed, so the proposal has a new diff; read that, and decide again".into(),
        ))
    }
}
