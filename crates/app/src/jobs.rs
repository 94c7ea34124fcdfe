//! Approvals that are acted on with no caller waiting: tasks, proposals and writes to plans. The job is stored with the
//! approval, so the next daemon picks it up.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use towline_gate::Use;
use towline_gate::retry::backoff;

use crate::held::TaskJob;
use crate::{App, Error};

/// The longest pause before a job that could not begin is tried again.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Job {
    Task(TaskJob),
    /// Its arguments say what to write.
    Prp,
    /// With the queue folder that it came from, if it did.
    Proposal {
        queue: Option<String>,
    },
}

impl Job {
    pub(crate) fn to_text(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

impl App {
    /// Has the approval's job done once it is approved. A repeat changes nothing.
    pub(crate) fn run_job(self: &Arc<Self>, id: String) {
        self.once_decided(id, async |app, id| app.do_job(&id).await);
    }

    /// Waits for the approval `id` to be decided, unless something does already, and then repeats `act` until it works.
    pub(crate) fn once_decided<F>(
        self: &Arc<Self>,
        id: String,
        act: impl Fn(Arc<Self>, String) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<(), Error>> + Send,
    {
        if !self.jobs.lock().insert(id.clone()) {
            return;
        }
        let app = self.clone();
        self.uses.spawn(async move {
            let attempt = async || {
                let Some(decided) = app.draining.run_until_cancelled(app.gate.decided(&id)).await else {
                    return Ok(());
                };
                drop(decided?);
                act(app.clone(), id.clone()).await
            };
            towline_gate::retry::persist("act on an approval", &id, attempt).await;
            app.jobs.lock().remove(&id);
        });
    }

    /// A job that could not begin, for want of its server or of room, waits and is tried again until its approval expires.
    async fn do_job(self: &Arc<Self>, id: &str) -> Result<(), Error> {
        for tries in 0.. {
            let approval = self.gate.approval(id).await?;
            let mut place = None;
            if approval.state.allows() && approval.r#use == Use::Unused {
                let waiting = async {
                    if tries > 0 {
                        tokio::time::sleep(backoff(tries - 1, LONGEST_PAUSE)).await;
                    }
                    if self.is_applied_by_run(&approval) { self.runs.reserve().await.map(Some) } else { Ok(None) }
                };
                let Some(reserved) = self.draining.run_until_cancelled(waiting).await else { break };
                place = reserved?;
            }
            let Some(ticket) = self.gate.begin_use(id).await? else {
                // Nobody comes back for the outcome of a write, so the same again is a new request.
                if approval.action == "prp:write" {
                    self.gate.close(id).await?;
                }
                break;
            };
            match serde_json::from_str(ticket.job.as_deref().unwrap_or_default()) {
                Ok(Job::Task(job)) => self.run_task(ticket, job).await,
                Ok(Job::Prp) => self.apply_write(ticket).await,
                Ok(Job::Proposal { queue }) => self.apply_proposal(ticket, queue, place).await,
                Err(error) => {
                    let error = format!("its job can't be read: {error}");
                    self.gate.end_use(ticket, Use::Finished, None, Some(error)).await;
                }
            }
        }
        Ok(())
    }
}
