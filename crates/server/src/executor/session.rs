//! One connection to `/ws/mcp`, which follows one run at a time.
//!
//! Output, control and input each go at their own pace, so a client that reads nothing, or a command that reads no
//! input, can still be cancelled.

use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt, OptionFuture};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc};
use towline_app::{App, Door, Error};
use towline_gate::Access;
use towline_runs::{Handle, Input, Piece, Run, State, TextPiece, Tie};
use towline_wire::{Reply, RpcError};

use super::messages::{self, Call};
use crate::socket::Socket;

/// How many controls, and how many inputs, may wait their turn.
const QUEUE: usize = 4096;
/// How many bytes of input may.
const QUEUED_BYTES: usize = 16 << 20;

/// A request's raw id, and the work that answers it.
type Job<'a> = (Option<String>, BoxFuture<'a, Result<Run, Error>>);

struct Session {
    app: Arc<App>,
    access: Arc<Access>,
    outgoing: mpsc::Sender<bytes::Bytes>,
    /// The id of the run that is being followed, or was last.
    current: Mutex<Option<(String, Following)>>,
    input_room: Semaphore,
    /// The run of which an input was turned away at the queue, and the one of which a queued input failed. No later
    /// input may reach such a run, or its stdin would have a gap.
    turned_away: Mutex<String>,
    failed: Mutex<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Following {
    Still,
    NoMore,
}

pub(super) async fn serve(app: Arc<App>, access: Arc<Access>, Socket { incoming, outgoing }: Socket) {
    let (current, turned_away, failed) = Default::default();
    let session =
        Session { app, access, outgoing, current, input_room: Semaphore::new(QUEUED_BYTES), turned_away, failed };
    session
        .send(messages::notification("connected", &json!({"sessionId": format!("{:032x}", fastrand::u128(..))})))
        .await;
    let ((controls, queued_controls), (inputs, queued_inputs), (follow, to_follow)) =
        (mpsc::channel(QUEUE), mpsc::channel(QUEUE), mpsc::channel(1));
    tokio::select! {
        () = session.listen(incoming, follow, controls, inputs) => {}
        () = session.follow_each(to_follow) => {}
        () = session.work(queued_controls) => {}
        () = session.work(queued_inputs) => {}
    }
}

impl Session {
    /// If this fails the socket has closed, and the session is about to be dropped.
    async fn send(&self, text: String) {
        self.outgoing.send(text.into()).await.ok();
    }

    async fn answer(&self, id: Option<String>, outcome: Result<Value, RpcError>) {
        if let Err(error) = &outcome {
            self.send(messages::error(&error.message, None)).await;
        }
        let reply = |id: String| {
            outcome.map_or_else(|error| Reply::error(&id, &error), |result| Reply::result(&id, &result.to_string()))
        };
        OptionFuture::from(id.map(|id| self.send(reply(id).text))).await;
    }

    async fn listen<'a>(
        &'a self,
        mut incoming: mpsc::Receiver<bytes::Bytes>,
        follow: mpsc::Sender<BoxFuture<'a, ()>>,
        controls: mpsc::Sender<Job<'a>>,
        inputs: mpsc::Sender<Job<'a>>,
    ) {
        let caller = &*self.access.caller;
        while let Some(bytes) = incoming.recv().await {
            let (id, call) = messages::parse(&bytes);
            // Input is held back by its queue, and refusing one part of it for speed would spoil the rest.
            let allowed = if matches!(call, Ok(Call::Input(_))) { Ok(()) } else { self.access.spend() };
            let current = self.current.lock().clone();
            let refusal = match (
                allowed.map_err(|refusal| RpcError::invalid_request(refusal.to_string())).and(call),
                current,
            ) {
                (Err(error), _) => error,
                (Ok(Call::Execute { .. } | Call::Attach { .. }), Some((_, Following::Still))) => {
                    RpcError::invalid_request("A task is already running for this session.")
                }
                (Ok(Call::Execute { request, detach }), _) => {
                    let started =
                        self.app.start_run(caller, *request, if detach { Door::Direct } else { Door::Tied }).await;
                    self.begin(id, started, None, &follow).await;
                    continue;
                }
                (Ok(Call::Attach { run, cursor }), _) => {
                    self.begin(
                        id,
                        self.app.run_output(caller, &run).await.map(|handle| (handle, None)),
                        cursor,
                        &follow,
                    )
                    .await;
                    continue;
                }
                (Ok(_), None) => RpcError::invalid_request("No task is running for this session."),
                (Ok(Call::Control(control)), Some((run, _))) => {
                    match controls.try_send((
                        id.clone(),
                        async move { self.app.control_run(caller, &run, control).await }.boxed(),
                    )) {
                        Ok(()) => continue,
                        Err(_) => RpcError::invalid_request("too many controls are waiting their turn"),
                    }
                }
                (Ok(Call::Input(input)), Some((run, _))) => {
                    let room = self.input_room.try_acquire_many(u32::try_from(input.data.len()).unwrap_or(u32::MAX));
                    let mut turned_away = self.turned_away.lock();
                    if let (Ok(room), Ok(place), false) = (room, inputs.try_reserve(), *turned_away == run) {
                        place.send((id, self.feed(run, input).inspect(move |_| drop(room)).boxed()));
                        continue;
                    }
                    *turned_away = run;
                    RpcError::invalid_request(
                        "over 16 MiB or 4,096 inputs were waiting for the command to read, so this connection sends it no more",
                    )
                }
            };
            self.answer(id, Err(refusal)).await;
        }
    }

    /// Delivers one input, however long the command takes to make room for it.
    async fn feed(&self, run: String, input: Input) -> Result<Run, Error> {
        if *self.failed.lock() == run {
            return Err(Error::Conflict("an earlier input failed, so this connection sends the run no more".into()));
        }
        loop {
            match self.app.send_input(&self.access.caller, &run, input.clone()).await {
                Err(Error::Busy(_)) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
                sent => return sent.inspect_err(|_| *self.failed.lock() = run),
            }
        }
    }

    /// Answers `execute` or `attach`, and has the run followed.
    async fn begin<'a>(
        &'a self,
        id: Option<String>,
        found: Result<(Handle, Option<Tie>), Error>,
        cursor: Option<String>,
        follow: &mpsc::Sender<BoxFuture<'a, ()>>,
    ) {
        let viewing = async {
            let (handle, tie) = found?;
            Ok::<_, Error>((handle.view_text(cursor.as_deref()).await?, handle.run(), tie))
        };
        let (viewer, run, tie) = match viewing.await {
            Ok(viewing) => viewing,
            Err(error) => return self.answer(id, Err(rpc_error(&error))).await,
        };
        *self.current.lock() = Some((run.id.clone(), Following::Still));
        self.answer(id, Ok(json!({"runId": run.id}))).await;
        // From the start, the log itself tells each state in its turn.
        if run.state == State::Waiting || (cursor.is_some() && !run.state.is_final()) {
            self.send(messages::notification("statusUpdate", &messages::status(&run))).await;
        }
        drop(follow.send(self.follow(run, viewer, tie).boxed()).await);
    }

    async fn follow_each(&self, mut runs: mpsc::Receiver<BoxFuture<'_, ()>>) {
        while let Some(following) = runs.recv().await {
            following.await;
        }
    }

    /// Sends all of a run's output and then its one final status.
    async fn follow(&self, run: Run, mut viewer: towline_runs::TextViewer, _tie: Option<Tie>) {
        let (id, mut pid) = (run.id.as_str(), run.pid);
        let status = |params: Value| messages::notification("statusUpdate", &params);
        let last = loop {
            let text = match viewer.next().await {
                Ok(Some(TextPiece::Text(stream, text))) => messages::output(id, stream, &text, &viewer.cursor()),
                Ok(Some(TextPiece::Other(Piece::Started { pid: started }))) => {
                    status(messages::live_status(id, State::Running, Some(*pid.insert(started))))
                }
                Ok(Some(TextPiece::Other(Piece::Paused))) => status(messages::live_status(id, State::Paused, pid)),
                Ok(Some(TextPiece::Other(Piece::Ended(run)))) => {
                    OptionFuture::from(run.error.as_ref().map(|error| self.send(messages::error(error, Some(id)))))
                        .await;
                    break status(messages::status(&run));
                }
                Ok(Some(_)) => status(messages::live_status(id, State::Running, pid)),
                Ok(None) => break messages::error("the run's log ended without a status", Some(id)),
                Err(error) => break messages::error(&error.to_string(), Some(id)),
            };
            self.send(text).await;
        };
        // A client may start its next run the moment it has this, but nothing of that run may come before it.
        if let Ok(room) = self.outgoing.reserve().await {
            *self.current.lock() = Some((id.to_owned(), Following::NoMore));
            room.send(last.into());
        }
    }

    async fn work(&self, mut jobs: mpsc::Receiver<Job<'_>>) {
        while let Some((id, work)) = jobs.recv().await {
            self.answer(id, work.await.map(|run| messages::status(&run)).map_err(|error| rpc_error(&error))).await;
        }
    }
}

fn rpc_error(error: &Error) -> RpcError {
    match error {
        Error::Invalid(_) | Error::NotFound(_) => RpcError::invalid_params(error.to_string()),
        Error::Denied(_) | Error::Conflict(_) => RpcError::invalid_request(error.to_string()),
        _ => RpcError::internal(error.to_string()),
    }
}
