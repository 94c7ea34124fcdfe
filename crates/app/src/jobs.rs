//! Approvals that are acted on with no caller waiting: tasks, proposals and writes to plans. The job is stored with the
//! approval, so the next daemon picks it up.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use towline_gate::Use;

use crate::held::TaskJob;
use crate::{App, Error};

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

    async fn do_job(self: &Arc<Self>, id: &str) -> Result<(), Error> {
        let Some(ticket) = self.gate.begin_use(id).await? else {
            // Nobody comes back for the outcome of a write, so the same again is a new request.
            if self.gate.approval(id).await?.action == "prp:write" {
                self.gate.close(id).await?;
            }
            return Ok(());
        };
        match serde_json::from_str(ticket.job.as_deref().unwrap_or_default()) {
            Ok(Job::Task(job)) => self.run_task(ticket, job).await,
            Ok(Job::Prp) => {
                self.apply_write(ticket).await;
                self.gate.delivered(id.into());
            }
            Ok(Job::Proposal { queue }) => self.apply_proposal(ticket, queue).await,
            Err(error) => {
                self.gate.end_use(ticket, Use::Finished, None, Some(format!("its job can't be read: {error}"))).await
            }
        }
        Ok(())
    }
}
