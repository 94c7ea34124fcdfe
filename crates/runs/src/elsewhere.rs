//! Runs of other nodes. A handle on one gets its view and its log from the owner, or from the database while the owner is
//! away, so that every door reads it like a run of this node.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use towline_base::{NodeId, RunId};
use towline_identity::Caller;
use towline_keeper::run::{Position, Stream};
use towline_store::RunRow;

use crate::live::View;
use crate::{Control, Error, Handle, Input, Run, Runs, State};

/// How long an owner holds a question back while nothing changes.
const HOLD: Duration = Duration::from_secs(5);
/// The pause between two looks at a run whose owner is away.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// What a node asks of the one that owns a run.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeCall {
    Run(Question),
    Control { run: RunId, control: Control },
    Input { run: RunId, id: Option<String>, base64: String, eof: bool },
}

impl NodeCall {
    pub fn input(run: RunId, Input { id, data, eof }: Input) -> Self {
        Self::Input { run, id, base64: BASE64_STANDARD.encode(data), eof }
    }
}

/// What one node asks another about a run of its own. The node that asks has checked its caller.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// Asks for its view, once that differs from the one with this stamp.
    View { run: RunId, known: Option<Stamp> },
    /// Asks for whole records of its log.
    Records { run: RunId, from: u64, end: u64 },
    /// Asks where in its log to start reading for this byte of a stream.
    Seek { run: RunId, stream: Stream, offset: u64 },
}

/// The parts of a view whose change another node waits for: the state, the pid, the end of the log, and the revision.
/// Nodes send it to each other as an array.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp(State, Option<u32>, u64, u64);

impl View {
    fn stamp(&self) -> Stamp {
        Stamp(self.run.state, self.run.pid, self.log_end, self.revision)
    }
}

impl Runs {
    /// Returns the body of the answer to another node.
    pub async fn answer(self: &Arc<Self>, question: Question) -> Result<Vec<u8>, Error> {
        match question {
            Question::View { run, known } => {
                let view = self.own_view(&run, known).await?;
                Ok(serde_json::json!(view).to_string().into_bytes())
            }
            Question::Records { run, from, end } => {
                let handle = self.find_own(&run).await?;
                let end = end.min(handle.view.borrow().log_end);
                handle.records(from, end).await
            }
            Question::Seek { run, stream, offset } => {
                let position = self.find_own(&run).await?.seek(stream, offset).await?;
                Ok(serde_json::json!(position).to_string().into_bytes())
            }
        }
    }

    /// Returns the view of one of this node's runs once it differs from the `known` one, or after [`HOLD`].
    async fn own_view(self: &Arc<Self>, id: &RunId, known: Option<Stamp>) -> Result<View, Error> {
        let handle = self.find_own(id).await?;
        let has_changed = |view: &View| view.heard && Some(view.stamp()) != known;
        if let Ok(Err(error)) = timeout(HOLD, handle.until(has_changed)).await {
            return Err(error);
        }
        Ok(handle.view.borrow().clone())
    }

    /// Makes a handle on another node's run. It is kept up to date for as long as anyone holds it.
    pub(crate) async fn elsewhere(self: &Arc<Self>, row: RunRow) -> Result<Handle, Error> {
        let caller_id = row.caller_id.clone();
        let run = Run::from_row(&row)?;
        if run.state.is_final() {
            return Ok(self.finished(run, row));
        }
        let (view, receiver) = watch::channel(self.view_or_copy(row, None).await?);
        let runs = self.clone();
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(async move {
            tokio::select! {
                () = view.closed() => {}
                () = runs.mirror(&view) => {}
            }
        }));
        Ok(self.handle(&run.id, &caller_id, receiver))
    }

    /// Keeps `view` like the owner's until the run ends.
    async fn mirror(self: &Arc<Self>, view: &watch::Sender<View>) {
        // Most handles are dropped before anything could change, and this spares those a hop.
        sleep(Duration::from_millis(5)).await;
        loop {
            let current = view.borrow().clone();
            if current.run.state.is_final() {
                return;
            }
            match self.next_view(&current).await {
                Ok(mut next) => {
                    // The copy may be behind what the owner had shown.
                    if !next.run.state.is_final() {
                        next.log_end = next.log_end.max(current.log_end);
                    }
                    view.send_replace(next);
                }
                Err(Error::NotFound(_)) => return,
                Err(error) => {
                    tracing::warn!(run = current.run.id.as_str(), %error, "could not follow another node's run; trying again");
                }
            }
        }
    }

    async fn next_view(self: &Arc<Self>, current: &View) -> Result<View, Error> {
        let run = &current.run;
        let known = Some(current.stamp());
        if !run.unreachable
            && let Ok(next) = self.view_at(&run.node, &run.id, known).await
        {
            return Ok(next);
        }
        // The owner is away. The row tells whether the run has ended or moved meanwhile.
        sleep(POLL_INTERVAL).await;
        let row = self.row(&run.id, None).await?;
        self.view_or_copy(row, known).await
    }

    async fn view_at(self: &Arc<Self>, node: &NodeId, id: &RunId, known: Option<Stamp>) -> Result<View, Error> {
        // This node has inherited it.
        if *node == self.node.id {
            return self.own_view(id, known).await;
        }
        let question = NodeCall::Run(Question::View { run: id.clone(), known });
        self.cluster.ask(node, &Caller::daemon(), &question).await
    }

    /// Returns the owner's view, or else what the database has.
    async fn view_or_copy(self: &Arc<Self>, row: RunRow, known: Option<Stamp>) -> Result<View, Error> {
        let run = Run::from_row(&row)?;
        if run.state.is_final() {
            return Ok(View::finished(run, &row));
        }
        match self.view_at(&row.node, &run.id, known).await {
            Ok(view) => Ok(view),
            Err(error) => {
                tracing::debug!(run = run.id.as_str(), %error, "a run is served from its copy");
                let log_end = self.copy_end(&run.id).await?;
                Ok(View { log_end, heard: true, ..View::new(Run { unreachable: true, ..run }) })
            }
        }
    }

    /// Returns whole records from the byte `from` of the log of a run that `node` owns.
    pub(crate) async fn records_at(&self, node: &NodeId, id: &RunId, from: u64, end: u64) -> Result<Vec<u8>, Error> {
        let why = if *node == self.node.id {
            "its node no longer has the log".to_owned()
        } else {
            let question = NodeCall::Run(Question::Records { run: id.clone(), from, end });
            match self.cluster.call(node, &Caller::daemon(), &question).await {
                Ok(records) => return Ok(records.into()),
                Err(error) => error.to_string(),
            }
        };
        let Some(mut copy) = self.store.copied_log(id, from.cast_signed()).await? else {
            return Err(Error::Unavailable(format!(
                "the database has only the first {from} bytes of the run's log (cluster.log_copy), and {why}"
            )));
        };
        copy.truncate(usize::try_from(end - from).unwrap_or(usize::MAX));
        Ok(copy)
    }

    /// Asks `node` where to start reading. If it does not say, the start of the log is just as right, and only slower.
    pub(crate) async fn seek_at(&self, node: &NodeId, id: &RunId, stream: Stream, offset: u64) -> Position {
        let question = NodeCall::Run(Question::Seek { run: id.clone(), stream, offset });
        self.cluster.ask(node, &Caller::daemon(), &question).await.unwrap_or(Position::START)
    }
}
