//! Runs of other nodes. A handle on one gets its view and its log from the owner, or from the database while the owner is
//! away, so that every door reads it like a run of this node.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use towline_gate::Caller;
use towline_keeper::run::{Position, Stream};
use towline_store::RunRow;

use crate::agents::Steer;
use crate::live::View;
use crate::{Control, Error, Handle, Input, Run, Runs, State};

/// How long an owner holds a question back while nothing changes.
const HOLD: Duration = Duration::from_secs(5);
/// Between two looks at a run whose owner is away.
const RETRY: Duration = Duration::from_millis(500);

/// What a node asks of the one that owns a run or an agent.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeCall {
    Run(Question),
    Control { run: String, control: Control },
    Input { run: String, id: Option<String>, base64: String, eof: bool },
    Steer { agent: String, steer: Steer },
}

impl NodeCall {
    pub fn input(run: String, Input { id, data, eof }: Input) -> Self {
        Self::Input { run, id, base64: BASE64_STANDARD.encode(data), eof }
    }
}

/// What one node asks another about a run of its own. The node that asks has checked its caller.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// Its view, once that differs from the one with this stamp.
    View {
        run: String,
        known: Option<Stamp>,
    },
    /// Whole records of its log.
    Records {
        run: String,
        from: u64,
        end: u64,
    },
    Seek {
        run: String,
        stream: Stream,
        offset: u64,
    },
}

type Stamp = (State, Option<u32>, u64, u64);

impl View {
    fn stamp(&self) -> Stamp {
        (self.run.state, self.run.pid, self.log_end, self.revision)
    }
}

impl Runs {
    /// The body of the answer to another node.
    pub async fn answer(self: &Arc<Self>, question: Question) -> Result<Vec<u8>, Error> {
        let (Question::View { run, .. } | Question::Records { run, .. } | Question::Seek { run, .. }) = &question;
        let handle = self.find_own(run).await?;
        let json = |value: serde_json::Value| value.to_string().into_bytes();
        match question {
            Question::View { known, .. } => {
                let mut view = handle.view.clone();
                let change =
                    view.wait_for(|view| view.run.state.is_final() || (view.heard && Some(view.stamp()) != known));
                if let Ok(Err(_)) = timeout(HOLD, change).await {
                    return Err(crate::live::shutting_down());
                }
                Ok(json(serde_json::json!(*handle.view.borrow())))
            }
            Question::Records { from, end, .. } => {
                let end = end.min(handle.view.borrow().log_end);
                handle.records(from, end).await
            }
            Question::Seek { stream, offset, .. } => Ok(json(serde_json::json!(handle.seek(stream, offset).await?))),
        }
    }

    /// The handle is kept up to date for as long as anyone holds it.
    pub(crate) async fn elsewhere(self: &Arc<Self>, row: RunRow) -> Result<Handle, Error> {
        let (caller_id, run) = (row.caller_id.clone(), Run::from_row(&row)?);
        if run.state.is_final() {
            return Ok(self.finished(run, row));
        }
        let (view, receiver) = watch::channel(self.look(&run.id, row, None).await?);
        let runs = self.clone();
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(async move {
            tokio::select! {
                () = view.closed() => {}
                () = runs.mirror(&view) => {}
            }
        }));
        Ok(self.handle(&run.id, &caller_id, receiver))
    }

    async fn mirror(self: &Arc<Self>, view: &watch::Sender<View>) {
        // Most handles are dropped before anything could change.
        sleep(Duration::from_millis(5)).await;
        while !view.borrow().run.state.is_final() {
            let (Run { id, node, unreachable, .. }, known) = (view.borrow().run.clone(), view.borrow().stamp());
            let asking = async {
                if !unreachable && let Ok(next) = self.view_at(&node, &id, Some(known)).await {
                    return Ok(next);
                }
                sleep(RETRY).await;
                self.look(&id, self.row(&id, None).await?, Some(known)).await
            };
            match asking.await {
                // The copy may be behind what the owner had shown.
                Ok(next) => view.send_modify(|view| {
                    let seen = if next.run.state.is_final() { 0 } else { view.log_end };
                    *view = View { log_end: next.log_end.max(seen), ..next };
                }),
                Err(Error::NotFound(_)) => return,
                Err(error) => tracing::warn!(run = id, %error, "could not follow another node's run; trying again"),
            }
        }
    }

    async fn view_at(self: &Arc<Self>, node: &str, id: &str, known: Option<Stamp>) -> Result<View, Error> {
        let question = Question::View { run: id.into(), known };
        // This node has inherited it.
        if node == self.node.id {
            let view = Box::pin(self.answer(question)).await?;
            return serde_json::from_slice(&view).map_err(|error| Error::Unavailable(error.to_string()));
        }
        self.cluster.ask(node, &Caller::daemon(), &NodeCall::Run(question)).await
    }

    /// The owner's view, or else what the database has.
    async fn look(self: &Arc<Self>, id: &str, row: RunRow, known: Option<Stamp>) -> Result<View, Error> {
        let run = Run::from_row(&row)?;
        if run.state.is_final() {
            return Ok(View::finished(run, &row));
        }
        match self.view_at(&row.node, id, known).await {
            Ok(view) => Ok(view),
            Err(error) => {
                tracing::debug!(run = id, %error, "a run is served from its copy");
                let log_end = self.store.copied_log_end(id).await?.map_or(Position::START.log, i64::cast_unsigned);
                Ok(View { log_end, heard: true, ..View::new(Run { unreachable: true, ..run }) })
            }
        }
    }

    /// Whole records from the byte `from` of the log of a run that `node` owns.
    pub(crate) async fn records_at(&self, node: &str, id: &str, from: u64, end: u64) -> Result<Vec<u8>, Error> {
        let question = NodeCall::Run(Question::Records { run: id.into(), from, end });
        let why = match node == self.node.id {
            true => "its node no longer has the log".to_owned(),
            false => match self.cluster.call(node, &Caller::daemon(), &question).await {
                Ok(records) => return Ok(records.into()),
                Err(error) => error.to_string(),
            },
        };
        let mut copy = self.store.copied_log(id, from.cast_signed()).await?.ok_or_else(|| {
            Error::Unavailable(format!(
                "the database has only the first {from} bytes of the run's log (cluster.log_copy), and {why}"
            ))
        })?;
        copy.truncate(usize::try_from(end - from).unwrap_or(usize::MAX));
        Ok(copy)
    }

    /// The start is always right, and only slower.
    pub(crate) async fn seek_at(&self, node: &str, id: &str, stream: Stream, offset: u64) -> Position {
        let question = NodeCall::Run(Question::Seek { run: id.into(), stream, offset });
        self.cluster.ask(node, &Caller::daemon(), &question).await.unwrap_or(Position::START)
    }
}
