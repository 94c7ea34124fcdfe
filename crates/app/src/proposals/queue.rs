//! Queue folders. One is written by the sandboxed agent, so a decision only ever flows into it. A response that is found
//! there means nothing.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use towline_base::{Error, blocking};
use towline_identity::{Caller, Scope};
use towline_proposals::{Proposal, Queue};

use super::{Proposals, QueueOrigin, Submission, decision};

const SCAN: Duration = Duration::from_millis(250);
/// How many of a folder's bad files the warnings name.
const MAX_SKIPPED: usize = 20;

fn unavailable(error: impl ToString) -> Error {
    Error::Unavailable(error.to_string())
}

impl Proposals {
    /// Starts on the config's queue folders that are not being served yet.
    pub(crate) fn serve_queues(self: &Arc<Self>) {
        for folder in &self.config.get().proposals.queues {
            if self.queues.lock().insert(folder.clone()) {
                self.shutdown.background(self.clone().serve_queue(folder.clone()));
            }
        }
    }

    /// Brings a queue folder's proposals into the inbox, and writes their responses, while the config has it.
    async fn serve_queue(self: Arc<Self>, folder: PathBuf) {
        let name = format!("queue:{}", folder.display());
        let caller = Caller::named(&name, [Scope::Tools].into());
        while self.config.get().proposals.queues.contains(&folder) {
            match self.scan_queue(&caller, &folder).await {
                Ok(problems) => self.warnings.set(&name, problems),
                Err(error) => self.warnings.set(&name, [format!("{name} can't be read: {error}")]),
            }
            tokio::time::sleep(SCAN).await;
        }
        self.queues.lock().remove(&folder);
        self.warnings.clear(&name);
    }

    /// Serves each proposal that is in the folder now, and returns the problems that it met.
    async fn scan_queue(self: &Arc<Self>, caller: &Caller, folder: &Path) -> Result<Vec<String>, Error> {
        let path = folder.to_owned();
        let scanning = blocking(move || {
            let queue = Queue::open(&path).map_err(unavailable)?;
            let scan = queue.scan().map_err(unavailable)?;
            Ok::<_, Error>((scan, Arc::new(queue)))
        });
        let (scan, queue) = scanning.await??;
        let name = &caller.name;
        let mut problems = Vec::new();
        for (file, why) in scan.skipped.iter().take(MAX_SKIPPED) {
            problems.push(format!("{name} skips {file:?}: {why}"));
        }
        for proposal in &scan.proposals {
            if let Err(error) = self.serve_proposal(caller, folder, &queue, proposal).await {
                problems.push(format!("{name} can't serve a proposal: {error}"));
            }
        }
        Ok(problems)
    }

    async fn serve_proposal(
        self: &Arc<Self>,
        caller: &Caller,
        folder: &Path,
        queue: &Arc<Queue>,
        proposal: &Proposal,
    ) -> Result<(), Error> {
        let origin = QueueOrigin { folder, id: &proposal.id };
        let submission = Submission::new(caller, &proposal.request, Some(origin));
        let Some((approval, is_open)) = self.gate.find(&submission.ask()).await? else {
            if !self.gate.has_room(caller, false).await? {
                return Err(unavailable("it waits until fewer are pending (limits.approvals)"));
            }
            self.propose(&submission).await?;
            return Ok(());
        };
        if is_open && let Some(decision) = decision(&approval) {
            let queue = queue.clone();
            let id = proposal.id.clone();
            blocking(move || queue.respond(&id, &decision)).await?.map_err(unavailable)?;
            self.gate.close(&approval.id).await?;
        }
        Ok(())
    }
}
