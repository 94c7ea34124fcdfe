//! A client's session, in the revisions that have them. Towline owns it, so it outlives any server process.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;
use towline_wire::{LogLevel, Message, Profile, Reply, RpcError};

use super::{ClientId, Outbox, Owner, Reader};

/// How long an ended stream can be resumed. One that was sent whole may still have been lost on the way.
const KEEP_SENT: Duration = Duration::from_secs(60);
const KEEP_UNSENT: Duration = Duration::from_secs(600);
/// The bytes of ended streams that a session keeps, newest first. One stream may be larger.
const KEEP_BYTES: usize = 8 << 20;

pub struct Session {
    id: Arc<str>,
    owner: Owner,
    endpoint: String,
    profile: Profile,
    /// The GET stream carries all that belongs to no request.
    main: Arc<Outbox>,
    /// How long the client may take over a question.
    answer_timeout: Duration,
    state: Mutex<State>,
}

struct State {
    /// Both streams and questions are numbered from this.
    serial: u64,
    /// A client may use one request id twice, so the key is the number of the call's stream.
    calls: BTreeMap<u64, OpenCall>,
    resumable: BTreeMap<u64, Arc<Outbox>>,
    questions: HashMap<u64, oneshot::Sender<Message>>,
    log_level: Option<LogLevel>,
    /// When a sweep first found it unused.
    idle_since: Option<Instant>,
    ended: bool,
}

struct OpenCall {
    /// The request's id, as raw JSON.
    id: Arc<str>,
    outbox: Arc<Outbox>,
}

impl State {
    /// Forgets the ended streams that are too old, or that don't fit in `KEEP_BYTES`.
    fn expire_streams(&mut self) {
        let mut newer_bytes = 0;
        let mut expired = Vec::new();
        for (number, outbox) in self.resumable.iter().rev() {
            let Some(ended) = outbox.ended() else { continue };
            let keep_for = if ended.all_sent { KEEP_SENT } else { KEEP_UNSENT };
            if newer_bytes >= KEEP_BYTES || ended.since.elapsed() >= keep_for {
                expired.push(*number);
            }
            newer_bytes += ended.bytes;
        }
        for number in expired {
            self.resumable.remove(&number);
        }
    }
}

impl Session {
    pub(crate) fn new(
        id: String,
        owner: Owner,
        endpoint: &str,
        profile: Profile,
        answer_timeout: Duration,
    ) -> Arc<Self> {
        let state = Mutex::new(State {
            // The start is random, so that an answer meant for an earlier session matches no question of this one.
            serial: fastrand::u64(..1 << 30),
            calls: BTreeMap::new(),
            resumable: BTreeMap::new(),
            questions: HashMap::new(),
            log_level: None,
            idle_since: None,
            ended: false,
        });
        Arc::new(Self {
            id: id.into(),
            owner,
            endpoint: endpoint.into(),
            profile,
            main: Outbox::new(Some(0)),
            answer_timeout,
            state,
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    pub(crate) fn owner(&self) -> &Owner {
        &self.owner
    }

    pub(crate) fn client_id(&self) -> ClientId {
        ClientId::Session(self.id.clone())
    }

    pub(crate) fn endpoint(&self) -> &str {
        &self.endpoint
    }

    pub(crate) fn belongs_to(&self, owner: &Owner, endpoint: &str) -> bool {
        self.owner == *owner && self.endpoint == endpoint
    }

    pub(crate) fn main(&self) -> &Arc<Outbox> {
        &self.main
    }

    pub(crate) fn log_level(&self) -> Option<LogLevel> {
        self.state.lock().log_level
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.state.lock().ended
    }

    /// Answers the requests that concern the session itself.
    pub fn answer_own(&self, request: &Message) -> Option<Result<Reply, RpcError>> {
        match request.method() {
            "ping" => Some(Ok(Reply::result(request.id(), "{}"))),
            "logging/setLevel" => Some(self.set_log_level(request)),
            _ => None,
        }
    }

    fn set_log_level(&self, request: &Message) -> Result<Reply, RpcError> {
        let level = LogLevel::read(request.params().get("level").unwrap_or("null"))?;
        self.state.lock().log_level = Some(level);
        Ok(Reply::result(request.id(), "{}"))
    }

    pub(super) fn call_began(&self, id: &Arc<str>) -> Arc<Outbox> {
        let mut state = self.state.lock();
        state.serial += 1;
        let number = state.serial;
        let outbox = Outbox::new(Some(number));
        state.calls.insert(number, OpenCall { id: id.clone(), outbox: outbox.clone() });
        if state.ended {
            outbox.cancel(None);
        }
        outbox
    }

    pub(super) fn call_ended(&self, outbox: &Outbox) {
        let mut state = self.state.lock();
        state.idle_since = None;
        state.calls.remove(&outbox.number().unwrap_or_default());
    }

    pub(super) fn keep_stream(&self, outbox: &Arc<Outbox>) {
        self.state.lock().resumable.insert(outbox.number().unwrap_or_default(), outbox.clone());
    }

    /// Acts on a `notifications/cancelled`.
    pub fn cancel(&self, notice: &Message) {
        let Some(target) = notice.params().get("requestId").filter(|id| *id != "null") else { return };
        let outboxes: Vec<_> = {
            let state = self.state.lock();
            state.calls.values().filter(|call| *call.id == *target).map(|call| call.outbox.clone()).collect()
        };
        for outbox in outboxes {
            outbox.cancel(Some(notice));
        }
    }

    /// Reads the GET stream, or resumes any stream after the event `last`. `None` when that stream is not kept.
    pub fn reader(&self, last: Option<&str>) -> Option<Reader> {
        let Some(last) = last else { return Some(self.main.reader(None)) };
        let (stream, after) = last.split_once('-')?;
        let stream: u64 = stream.parse().ok()?;
        let after: u64 = after.parse().ok()?;
        let outbox = if stream == 0 { self.main.clone() } else { self.state.lock().resumable.get(&stream)?.clone() };
        Some(outbox.reader(Some(after)))
    }

    /// Sends a request to the client: on `outbox` while that is open, else on the GET stream. `text` makes the request
    /// for the raw id that it is given.
    pub(crate) fn ask(self: &Arc<Self>, outbox: &Arc<Outbox>, text: impl FnOnce(&str) -> String) -> Question {
        let (sender, answer) = oneshot::channel();
        let mut state = self.state.lock();
        state.serial += 1;
        let id = state.serial;
        let request = text(&id.to_string());
        let sent = outbox.send(request).or_else(|request| self.main.send(request));
        if sent.is_ok() {
            state.questions.insert(id, sender);
        }
        Question { session: self.clone(), outbox: outbox.clone(), id, answer }
    }

    /// Takes the client's response to a question. One that nobody waits for any more is of no use to anyone.
    pub fn answered(&self, response: Message) {
        let waiting = response.id().parse().ok().and_then(|id| self.state.lock().questions.remove(&id));
        let delivered = waiting.is_some_and(|waiting| waiting.send(response).is_ok());
        if !delivered {
            tracing::debug!("a client answered a question that is not open");
        }
    }

    /// Forgets old streams, and returns how long the session has had no client connected.
    pub(crate) fn sweep(&self) -> Duration {
        let mut state = self.state.lock();
        if self.main.is_attached() || state.calls.values().any(|call| call.outbox.is_attached()) {
            state.idle_since = None;
        }
        state.expire_streams();
        state.idle_since.get_or_insert_with(Instant::now).elapsed()
    }

    pub(crate) fn close_main_stream(&self) {
        self.main.cancel(None);
    }

    pub(crate) fn end(&self) {
        let mut state = self.state.lock();
        state.ended = true;
        state.questions.clear();
        state.resumable.clear();
        let calls = std::mem::take(&mut state.calls);
        drop(state);
        for call in calls.values() {
            call.outbox.cancel(None);
        }
        self.close_main_stream();
    }
}

/// A request to a client. Dropping it unanswered tells the client that it is cancelled.
pub(crate) struct Question {
    session: Arc<Session>,
    outbox: Arc<Outbox>,
    id: u64,
    answer: oneshot::Receiver<Message>,
}

impl Question {
    pub(crate) async fn answer(mut self) -> Result<Message, RpcError> {
        match tokio::time::timeout(self.session.answer_timeout, &mut self.answer).await {
            Ok(answer) => answer.map_err(|_| RpcError::internal("the client's session ended before it answered")),
            Err(_) => Err(RpcError::internal("the client did not answer within limits.session_idle")),
        }
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        if self.session.state.lock().questions.remove(&self.id).is_some() {
            let notice = Message::compose(None, "notifications/cancelled", &format!(r#"{{"requestId":{}}}"#, self.id));
            if let Err(notice) = self.outbox.send(notice) {
                self.session.main.notify(notice);
            }
        }
    }
}
