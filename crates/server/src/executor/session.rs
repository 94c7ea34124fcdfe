//! One connection to `/ws/mcp`, which follows one run at a time.
//!
//! Output, control and input each go at their own pace, so a client that reads nothing, or a command that reads no
//! input, can still be cancelled.

use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use towline_app::App;
use towline_base::retry::Backoff;
use towline_base::{Error, RunId};
use towline_gate::Door;
use towline_identity::Access;
use towline_runs::{CancelOnDrop, Control, Handle, Input, Piece, Run, State, TextPiece, TextViewer};
use towline_wire::{Reply, RpcError};

use super::messages::{self, ClientRequest, Request};
use crate::socket::Socket;

/// How many controls, and how many inputs, may wait their turn.
const MAX_QUEUED: usize = 4096;
/// How many bytes of input may wait.
const MAX_QUEUED_BYTES: usize = 16 << 20;
/// The pause before an input is offered again to a command that had no room for it.
const INPUT_PAUSE: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_millis(100) };

/// A request's raw id. A request that has none gets no response.
type RequestId = Option<String>;

struct Session {
    app: Arc<App>,
    access: Arc<Access>,
    outgoing: mpsc::Sender<Bytes>,
    followed: mpsc::Sender<FollowedRun>,
    controls: mpsc::Sender<QueuedControl>,
    inputs: mpsc::Sender<QueuedInput>,
    /// This has a permit for each byte of input that may still be queued.
    input_room: Arc<Semaphore>,
    current: Mutex<Option<CurrentRun>>,
    /// The run for which an input did not fit into the queue. It takes no new input, or its stdin would have a gap.
    overflowed_run: Mutex<Option<RunId>>,
}

/// The run that is being followed, or was last.
struct CurrentRun {
    id: RunId,
    is_followed: bool,
}

struct FollowedRun {
    run: Run,
    viewer: TextViewer,
    /// A run that is not detached is cancelled when this is dropped.
    _cancel_on_drop: Option<CancelOnDrop>,
}

struct QueuedControl {
    id: RequestId,
    run_id: RunId,
    control: Control,
}

struct QueuedInput {
    id: RequestId,
    run_id: RunId,
    input: Input,
    room: OwnedSemaphorePermit,
}

pub(super) async fn serve(app: Arc<App>, access: Arc<Access>, socket: Socket) {
    let (followed, queued_runs) = mpsc::channel(1);
    let (controls, queued_controls) = mpsc::channel(MAX_QUEUED);
    let (inputs, queued_inputs) = mpsc::channel(MAX_QUEUED);
    let session = Session {
        app,
        access,
        outgoing: socket.outgoing,
        followed,
        controls,
        inputs,
        input_room: Arc::new(Semaphore::new(MAX_QUEUED_BYTES)),
        current: Mutex::new(None),
        overflowed_run: Mutex::new(None),
    };
    let session_id = format!("{:032x}", fastrand::u128(..));
    session.send(messages::notification("connected", &json!({"sessionId": session_id}))).await;
    tokio::select! {
        () = session.read_requests(socket.incoming) => {}
        () = session.follow_runs(queued_runs) => {}
        () = session.apply_controls(queued_controls) => {}
        () = session.deliver_inputs(queued_inputs) => {}
    }
}

impl Session {
    async fn read_requests(&self, mut incoming: mpsc::Receiver<Bytes>) {
        while let Some(bytes) = incoming.recv().await {
            let Request { id, call } = messages::parse(&bytes);
            if let Err(error) = self.dispatch(id.clone(), call).await {
                self.answer(id, Err(error)).await;
            }
        }
    }

    /// Starts or queues what a request asks for. Unless this fails, the request has been answered or will be.
    async fn dispatch(&self, id: RequestId, call: Result<ClientRequest, RpcError>) -> Result<(), RpcError> {
        // Input is held back by its queue, and refusing one part of it for speed would spoil the rest.
        if !matches!(call, Ok(ClientRequest::Input(_))) {
            self.access.spend().map_err(|refusal| RpcError::invalid_request(refusal.to_string()))?;
        }
        let caller = &self.access.caller;
        match call? {
            ClientRequest::Execute { request, detach } => {
                self.require_idle()?;
                if detach {
                    let handle = self.app.runs.start(caller, *request, Door::Direct).await.map_err(rpc_error)?;
                    self.begin_following(id, handle, None, None).await
                } else {
                    let (handle, cancel_on_drop) =
                        self.app.runs.start_tied(caller, *request).await.map_err(rpc_error)?;
                    self.begin_following(id, handle, Some(cancel_on_drop), None).await
                }
            }
            ClientRequest::Attach { run_id, cursor } => {
                self.require_idle()?;
                let handle = self.app.runs.output(caller, &run_id).await.map_err(rpc_error)?;
                self.begin_following(id, handle, None, cursor.as_deref()).await
            }
            ClientRequest::Control(control) => {
                let queued = QueuedControl { id, run_id: self.current_run_id()?, control };
                let sent = self.controls.try_send(queued);
                sent.map_err(|_| RpcError::invalid_request("too many controls are waiting their turn"))
            }
            ClientRequest::Input(input) => self.queue_input(id, self.current_run_id()?, input),
        }
    }

    fn require_idle(&self) -> Result<(), RpcError> {
        if self.current.lock().as_ref().is_some_and(|run| run.is_followed) {
            return Err(RpcError::invalid_request("A task is already running for this session."));
        }
        Ok(())
    }

    fn current_run_id(&self) -> Result<RunId, RpcError> {
        match &*self.current.lock() {
            Some(run) => Ok(run.id.clone()),
            None => Err(RpcError::invalid_request("No task is running for this session.")),
        }
    }

    /// Answers `execute` or `attach`, and has the run followed.
    async fn begin_following(
        &self,
        id: RequestId,
        handle: Handle,
        cancel_on_drop: Option<CancelOnDrop>,
        cursor: Option<&str>,
    ) -> Result<(), RpcError> {
        let viewer = handle.view_text(cursor).await.map_err(rpc_error)?;
        let run = handle.run();
        *self.current.lock() = Some(CurrentRun { id: run.id.clone(), is_followed: true });
        self.answer(id, Ok(json!({"runId": run.id}))).await;
        // From the start, the log itself tells each state in its turn.
        if run.state == State::Waiting || (cursor.is_some() && !run.state.is_final()) {
            self.send(messages::status_update(&messages::status(&run))).await;
        }
        // The receiver lasts as long as the session.
        let _ = self.followed.send(FollowedRun { run, viewer, _cancel_on_drop: cancel_on_drop }).await;
        Ok(())
    }

    async fn follow_runs(&self, mut runs: mpsc::Receiver<FollowedRun>) {
        while let Some(mut followed) = runs.recv().await {
            let last_message = self.send_log(&followed.run, &mut followed.viewer).await;
            // A client may start its next run the moment it has this, but nothing of that run may come before it.
            if let Ok(permit) = self.outgoing.reserve().await {
                *self.current.lock() = Some(CurrentRun { id: followed.run.id.clone(), is_followed: false });
                permit.send(last_message.into());
            }
        }
    }

    /// Sends all of a run's output and its changes of state. Returns the final message, which is not sent yet.
    async fn send_log(&self, run: &Run, viewer: &mut TextViewer) -> String {
        let id = run.id.as_str();
        let mut pid = run.pid;
        loop {
            let piece = match viewer.next().await {
                Ok(Some(piece)) => piece,
                Ok(None) => return messages::error("the run's log ended without a status", Some(id)),
                Err(error) => return messages::error(&error.to_string(), Some(id)),
            };
            let state = match piece {
                TextPiece::Text(stream, text) => {
                    self.send(messages::output(id, stream, &text, &viewer.cursor())).await;
                    continue;
                }
                TextPiece::Other(Piece::Ended(ended)) => {
                    if let Some(error) = &ended.error {
                        self.send(messages::error(error, Some(id))).await;
                    }
                    return messages::status_update(&messages::status(&ended));
                }
                TextPiece::Other(Piece::Started { pid: started }) => {
                    pid = Some(started);
                    State::Running
                }
                TextPiece::Other(Piece::Paused) => State::Paused,
                TextPiece::Other(_) => State::Running,
            };
            self.send(messages::status_update(&messages::live_status(id, state, pid))).await;
        }
    }

    async fn apply_controls(&self, mut controls: mpsc::Receiver<QueuedControl>) {
        while let Some(QueuedControl { id, run_id, control }) = controls.recv().await {
            let outcome = self.app.runs.control(&self.access.caller, &run_id, control).await;
            self.answer_with_status(id, outcome).await;
        }
    }

    fn queue_input(&self, id: RequestId, run_id: RunId, input: Input) -> Result<(), RpcError> {
        let size = u32::try_from(input.data.len()).unwrap_or(u32::MAX);
        let mut overflowed_run = self.overflowed_run.lock();
        if overflowed_run.as_ref() != Some(&run_id)
            && let Ok(room) = self.input_room.clone().try_acquire_many_owned(size)
            && let Ok(place) = self.inputs.try_reserve()
        {
            place.send(QueuedInput { id, run_id, input, room });
            return Ok(());
        }
        *overflowed_run = Some(run_id);
        Err(RpcError::invalid_request(
            "over 16 MiB or 4,096 inputs were waiting for the command to read, so this connection sends it no more",
        ))
    }

    async fn deliver_inputs(&self, mut inputs: mpsc::Receiver<QueuedInput>) {
        // Once an input has failed, no later one may reach that run, or its stdin would have a gap.
        let mut failed_run = None;
        while let Some(QueuedInput { id, run_id, input, room }) = inputs.recv().await {
            let outcome = if failed_run.as_ref() == Some(&run_id) {
                Err(Error::Conflict("an earlier input failed, so this connection sends the run no more".into()))
            } else {
                self.deliver_input(&run_id, input).await
            };
            drop(room);
            if outcome.is_err() {
                failed_run = Some(run_id);
            }
            self.answer_with_status(id, outcome).await;
        }
    }

    /// Delivers one input, however long the command takes to make room for it.
    async fn deliver_input(&self, run_id: &str, input: Input) -> Result<Run, Error> {
        let attempt = || self.app.runs.input(&self.access.caller, run_id, input.clone());
        attempt.retry(INPUT_PAUSE.builder()).when(|error| matches!(error, Error::Busy(_))).await
    }

    async fn answer_with_status(&self, id: RequestId, outcome: Result<Run, Error>) {
        let outcome = outcome.map(|run| messages::status(&run)).map_err(rpc_error);
        self.answer(id, outcome).await;
    }

    /// An error is sent as a notification too, so that a client which sends no ids learns of it.
    async fn answer(&self, id: RequestId, outcome: Result<Value, RpcError>) {
        if let Err(error) = &outcome {
            self.send(messages::error(&error.message, None)).await;
        }
        let Some(id) = id else { return };
        let reply = match outcome {
            Ok(result) => Reply::result(&id, &result.to_string()),
            Err(error) => Reply::error(&id, &error),
        };
        self.send(reply.text).await;
    }

    async fn send(&self, text: String) {
        // If this fails the socket has closed, and the session is about to be dropped.
        let _ = self.outgoing.send(text.into()).await;
    }
}

fn rpc_error(error: Error) -> RpcError {
    match error {
        Error::Invalid(_) | Error::NotFound(_) => RpcError::invalid_params(error.to_string()),
        Error::Denied(_) | Error::Conflict(_) => RpcError::invalid_request(error.to_string()),
        _ => RpcError::internal(error.to_string()),
    }
}
