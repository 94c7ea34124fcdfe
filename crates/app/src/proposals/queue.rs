//! Queue folders. One is written by the sandboxed agent, so a decision only ever flows into it. A response that is found
//! there means nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use towline_gate::{Caller, Scope};
use towline_proposals::{Proposal, Queue};

use super::{asking, decision};
use crate::{App, Error};

const SCAN: Duration = Duration::from_millis(250);

impl App {
    /// Starts on the config's queue folders that are not being served yet.
    pub(crate) fn serve_queues(self: &Arc<Self>) {
        for folder in
            self.config().proposals.queues.iter().filter(|folder| self.queues.lock().insert((*folder).clone()))
        {
            self.background(self.clone().serve_queue(folder.clone()));
        }
    }

    /// Brings a queue folder's proposals into the inbox, and writes their responses, while the config has it.
    async fn serve_queue(self: Arc<Self>, folder: PathBuf) {
        let name = format!("queue:{}", folder.display());
        let caller = Caller::named(&name, [Scope::Tools].into());
        while self.config().proposals.queues.contains(&folder) {
            let path = folder.clone();
            let mut problems = BTreeSet::new();
            match crate::blocking(move || Queue::open(&path).and_then(|queue| Ok((queue.scan()?, Arc::new(queue)))))
                .await
            {
                Ok(Ok((scan, queue))) => {
                    problems.extend(
                        scan.skipped.iter().take(20).map(|(file, why)| format!("{name} skips {file:?}: {why}")),
                    );
                    for proposal in scan.proposals {
                        if let Err(error) = self.serve_proposal(&caller, &folder, &queue, &proposal).await {
                            problems.insert(format!("{name} can't serve a proposal: {error}"));
                        }
                    }
                }
                Ok(Err(error)) => drop(problems.insert(format!("{name} can't be read: {error}"))),
                Err(error) => drop(problems.insert(format!("{name} can't be read: {error}"))),
            }
            self.warn(&name, problems);
            tokio::time::sleep(SCAN).await;
        }
        self.queues.lock().remove(&folder);
        self.warn(&name, [].into());
    }

    async fn serve_proposal(
        self: &Arc<Self>,
        caller: &Caller,
        folder: &Path,
        queue: &Arc<Queue>,
        proposal: &Proposal,
    ) -> Result<(), Error> {
        let Proposal { id, request, .. } = proposal;
        let arguments = request.arguments();
        match self.gate.find(&asking(caller, request, &arguments, id)).await? {
            None if !self.gate.has_room(caller, false).await? => {
                return Err(Error::Unavailable("it waits until fewer are pending (limits.approvals)".into()));
            }
            None => drop(self.propose(caller, request, Some((folder, id))).await?),
            Some((approval, true)) => {
                let Some(decision) = decision(&approval) else { return Ok(()) };
                let (queue, id) = (queue.clone(), id.clone());
                crate::blocking(move || queue.respond(&id, &decision))
                    .await?
                    .map_err(|error| Error::Unavailable(error.to_string()))?;
                self.gate.close(&approval.id).await?;
            }
            Some((_, false)) => {}
        }
        Ok(())
    }
}
