//! The process of one run of an agent: reading its log, and sending it what it is owed.

mod prompts;
mod requests;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use towline_base::Error;
use towline_identity::Caller;
use towline_keeper::run::Stream;
use towline_runs::{Handle, Input, Piece, Run, ViewStart, Viewer};
use towline_wire::{Object, acp};

pub(crate) use self::requests::Answer;
use crate::conversation::{Conversation, Turn};
use crate::handshake::Step;
use crate::known::{LIST_HOOKS, ServerNames};
use crate::own_work::Occupation;
use crate::setup::Setup;
use crate::{Host, Message, Settings};

/// How long it may go on after a line that is no message where an answer is due, or after it has refused an input.
const GRACE_PERIOD: Duration = Duration::from_secs(10);

/// Some agents send the last pieces of a reply after its turn's end. So a turn is over only once the agent has been
/// quiet for the first of these, or at the latest after the second.
const TAIL_QUIET: Duration = Duration::from_millis(200);
const TAIL_LONGEST: Duration = Duration::from_secs(2);

/// An agent that is never quiet gets its first prompt this long after its start.
const REPLAY_LONGEST: Duration = Duration::from_secs(120);

pub(crate) struct AgentProcess {
    pub(crate) handle: Handle,
    pub(crate) setup: Setup,
    pub(crate) conversation: Conversation,
    /// This is set when all of the log has been read.
    pub(crate) ended: Option<Box<Run>>,
    /// This is when the agent last wrote to its stdout.
    pub(crate) last_output_at: Option<Timestamp>,
    pub(crate) attached_at: Instant,
    host: Arc<Host>,
    caller: Caller,
    /// The token of its key is handed over in the handshake. A daemon that comes back does not have it.
    token: Option<String>,
    viewer: Viewer,
    /// These are the ids of the inputs that may not have come round through the log yet.
    sent: HashSet<String>,
    /// Each request that is being decided has a token here, which withdraws it.
    deciding: HashMap<u64, CancellationToken>,
    answers: JoinSet<Answer>,
    /// This is when it last wrote, was written to, or was resumed.
    last_event_at: Instant,
    /// This is when it was attached or last resumed.
    running_since: Instant,
    /// This is when its turn was cancelled. Resuming it starts that time anew.
    cancelled_at: Option<Instant>,
    /// This is when this daemon read the end of its latest turn.
    turn_ended_at: Option<Instant>,
    /// A run refuses an input when it is ending or does not read.
    input_refused_at: Option<Instant>,
    was_told_to_end: bool,
}

/// What an agent has only so long for.
#[derive(Clone, Copy)]
enum Limit {
    /// It must open a session, or say something that is ACP.
    Protocol,
    Input,
    Interrupt,
    Silence,
}

/// A time limit that is running.
struct Deadline {
    limit: Limit,
    since: Instant,
    length: Duration,
}

impl Deadline {
    fn due(&self) -> Instant {
        self.since + self.length
    }
}

/// A time limit that has run out.
pub(crate) enum Overdue {
    Fault(String),
    Silence(String),
}

impl AgentProcess {
    /// Reads all that has been said so far.
    pub(crate) async fn attach(
        host: Arc<Host>,
        handle: Handle,
        caller: Caller,
        setup: Setup,
        token: Option<String>,
    ) -> Result<Self, Error> {
        let mut conversation = Conversation::new(host.max_message);
        let mut past = handle.view(ViewStart::Start, false).await?.with_input();
        while let Some(piece) = past.next().await? {
            conversation.take(piece);
        }
        let viewer = handle.view(ViewStart::Cursor(&past.cursor()), true).await?.with_input();

        // For a run that an earlier daemon started, the time of the log's last record stands in, since pieces have none.
        let mut last_output_at = None;
        if token.is_none()
            && let Ok(written) = handle.last_written()
        {
            last_output_at = Timestamp::try_from(written).ok();
        }
        let now = Instant::now();
        Ok(Self {
            handle,
            setup,
            conversation,
            ended: None,
            last_output_at,
            attached_at: now,
            host,
            caller,
            token,
            viewer,
            sent: HashSet::new(),
            deciding: HashMap::new(),
            answers: JoinSet::new(),
            last_event_at: now,
            running_since: now,
            cancelled_at: None,
            turn_ended_at: None,
            input_refused_at: None,
            was_told_to_end: false,
        })
    }

    /// Waits for more of the log, or for an answer to be decided, which is returned. This is safe to cancel.
    pub(crate) async fn next(&mut self) -> Result<Option<Answer>, Error> {
        tokio::select! {
            biased;
            Some(decided) = self.answers.join_next() => {
                let answer = decided.map_err(|error| Error::Unavailable(error.to_string()))?;
                Ok(Some(answer))
            }
            piece = self.viewer.next(), if self.ended.is_none() => {
                if let Some(piece) = piece? {
                    self.take(piece);
                }
                Ok(None)
            }
            else => std::future::pending().await,
        }
    }

    fn take(&mut self, piece: Piece) {
        let now = Instant::now();
        let was_turn_over = self.turn_ended_at.is_some() && self.tail_ends().is_none();
        let pieces_before = self.reply_pieces();
        match piece {
            Piece::Ended(run) => {
                self.ended = Some(run);
                return;
            }
            Piece::Output(Stream::Stdout, _) => {
                self.last_output_at = Some(Timestamp::now());
                self.last_event_at = now;
            }
            Piece::Input(_) => self.last_event_at = now,
            Piece::Resumed => {
                self.last_event_at = now;
                self.running_since = now;
                self.cancelled_at = None;
            }
            _ => {}
        }
        self.conversation.take(piece);
        if was_turn_over && self.reply_pieces() > pieces_before {
            self.conversation.own_work.presume();
        }
        if self.conversation.turn.as_ref().is_some_and(|turn| turn.end.is_some()) {
            self.turn_ended_at.get_or_insert(now);
        } else {
            self.turn_ended_at = None;
        }
    }

    fn reply_pieces(&self) -> u64 {
        self.conversation.turn.as_ref().map_or(0, |turn| turn.pieces)
    }

    /// Returns what it goes on with after the end of its latest turn, and until when that counts.
    pub(crate) fn occupation(&self, settings: &Settings) -> Option<(Occupation, Instant)> {
        let Conversation { turn, own_work, requests, .. } = &self.conversation;
        if self.ended.is_some() || !matches!(turn.as_ref()?.end, Some(Ok(_))) {
            return None;
        }
        // Waiting for a person is no silence.
        let last_heard = if requests.is_empty() { self.last_event_at } else { Instant::now() };
        let turn_ended_at = self.turn_ended_at.unwrap_or(self.attached_at);
        own_work.occupation(last_heard, turn_ended_at, self.conversation.open(), settings.background_timeout)
    }

    /// Has it stop what it goes on with after its turn.
    pub(crate) async fn cancel_own_work(&mut self) -> Result<(), Error> {
        self.withdraw_requests();
        self.write(towline_base::new_id(), acp::cancel(self.session())).await
    }

    pub(crate) fn silent_since(&self) -> Instant {
        self.last_event_at
    }

    /// Has a silence begin now at the earliest.
    pub(crate) fn note_end_of_wait(&mut self) {
        self.last_event_at = Instant::now();
    }

    /// Returns until when more of the reply may come, if its turn has just ended.
    pub(crate) fn tail_ends(&self) -> Option<Instant> {
        if self.ended.is_some() {
            return None;
        }
        let quiet_at = self.last_event_at + TAIL_QUIET;
        let latest = self.turn_ended_at? + TAIL_LONGEST;
        let ends = quiet_at.min(latest);
        if ends > Instant::now() { Some(ends) } else { None }
    }

    /// Returns until when more of a loaded session's history may come. Gemini CLI sends that after its answer, where it would
    /// pass for the reply to a prompt.
    pub(crate) fn replay_ends(&self) -> Option<Instant> {
        if !self.conversation.is_replaying() || !self.is_ready() {
            return None;
        }
        let ends = (self.last_event_at + TAIL_QUIET).min(self.attached_at + REPLAY_LONGEST);
        if ends > Instant::now() { Some(ends) } else { None }
    }

    pub(crate) fn cursor(&self) -> String {
        self.viewer.cursor()
    }

    /// Returns the turn for this delivery of `message`, once its prompt is in the log.
    pub(crate) fn turn(&self, message: &Message) -> Option<&Turn> {
        self.conversation.turn.as_ref().filter(|turn| turn.id == message.turn_id())
    }

    /// Whether it has a session, in the right mode.
    pub(crate) fn is_ready(&self) -> bool {
        self.conversation.handshake.step(&self.setup) == Step::Ready
    }

    /// Whether it can still be given a session.
    pub(crate) fn can_open_session(&self) -> bool {
        self.token.is_some() || !self.conversation.handshake.needs_token()
    }

    /// Returns what it did that leaves no way to go on.
    pub(crate) fn fault(&self) -> Option<String> {
        match self.conversation.handshake.step(&self.setup) {
            Step::Fail(fault) | Step::Refuse(fault) => Some(fault),
            _ => self.conversation.fault.clone(),
        }
    }

    /// Whether it can't have its mode or its model.
    pub(crate) fn refuses_settings(&self) -> bool {
        matches!(self.conversation.handshake.step(&self.setup), Step::Refuse(_))
    }

    /// Returns what an operator should know of this run. Each follows the agent's name.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let handshake = &self.conversation.handshake;
        let mut warnings = Vec::new();
        warnings.extend(self.setup.weakness.clone());
        if self.setup.earlier_session.is_some() && handshake.session.is_some() && handshake.resuming_method().is_none()
        {
            warnings
                .push("can't resume a conversation, so it has forgotten what was said before its last start".into());
        }
        if let Some(wanted) = self.setup.mode.as_ref().or(handshake.first_mode.as_ref())
            && let Some(mode) = &handshake.mode
            && mode != wanted
            && self.setup.gated().is_none_or(|known| known.asking_mode() != mode)
            && self.is_ready()
        {
            warnings.push(format!(
                "has changed its mode from \"{wanted:.100}\" to \"{mode:.100}\", in which it may ask less; a new start \
                 puts it back"
            ));
        }
        warnings
    }

    /// Sends the input `id`, unless it has been sent.
    async fn send_once(&mut self, id: String, text: String) -> Result<(), Error> {
        if !self.sent.contains(&id) {
            self.write(id.clone(), text).await?;
            self.sent.insert(id);
        }
        Ok(())
    }

    async fn write(&mut self, id: String, text: String) -> Result<(), Error> {
        if self.input_refused_at.is_some() {
            return Ok(());
        }
        let input = Input { id: Some(id), data: (text + "\n").into(), eof: false };
        match self.handle.own_input(input).await {
            Ok(()) => {}
            Err(Error::Busy(_) | Error::Conflict(_)) => self.input_refused_at = Some(Instant::now()),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Has its run end.
    pub(crate) async fn end(&mut self) {
        if self.was_told_to_end {
            return;
        }
        self.was_told_to_end = true;
        // No answer would reach it any more.
        self.withdraw_requests();
        self.handle.abandon().await;
    }

    fn withdraw_requests(&self) {
        for withdrawn in self.deciding.values() {
            withdrawn.cancel();
        }
    }

    /// Sends the next request of the handshake, if one is due.
    pub(crate) async fn advance_handshake(&mut self, allowance: Option<f64>) -> Result<(), Error> {
        let handshake = &self.conversation.handshake;
        let cwd = || self.handle.run().cwd.unwrap_or_default();
        let session = handshake.session.as_deref().unwrap_or_default();
        let request = match handshake.step(&self.setup) {
            Step::Initialize => acp::initialize(),
            Step::ListHooks => acp::Call { method: LIST_HOOKS, params: json!({"cwd": cwd()}).to_string() },
            Step::NewSession => self.open_session(acp::NEW_SESSION, None, &cwd(), allowance)?,
            Step::Resume(method) => {
                self.open_session(method, self.setup.earlier_session.as_deref(), &cwd(), allowance)?
            }
            Step::Authenticate(method) => acp::authenticate(&method),
            Step::SetMode(mode) => acp::set_mode(session, &mode),
            Step::SetModel(model) => acp::set_model(session, &model),
            Step::SetOption { id, value } => acp::set_config_option(session, &id, &value),
            Step::Wait | Step::Ready | Step::Fail(_) | Step::Refuse(_) => return Ok(()),
        };
        self.call_once(format!("handshake.{}", handshake.sent), &request).await
    }

    /// Sends a request as the input `id`. Each follows only once the one before is in the log, so that gives it its number.
    async fn call_once(&mut self, id: String, call: &acp::Call) -> Result<(), Error> {
        self.send_once(id, call.after(self.conversation.requests_sent)).await
    }

    /// A session that is resumed gets its servers, its new key and what makes it ask, just as a new one does.
    fn open_session(
        &self,
        method: &'static str,
        earlier: Option<&str>,
        cwd: &str,
        allowance: Option<f64>,
    ) -> Result<acp::Call, Error> {
        let servers = self.mcp_servers(self.conversation.handshake.hello.as_deref().unwrap_or_default())?;
        let meta = self.setup.known.and_then(|known| known.session_meta(self.setup.is_gated, allowance));
        Ok(acp::open_session(method, earlier, cwd, &servers, meta.as_deref()))
    }

    /// Lists Towline's two endpoints, by HTTP for an agent that can, and otherwise by `towline stdio`.
    fn mcp_servers(&self, hello: &str) -> Result<String, Error> {
        let names = ServerNames::new(self.setup.known, &self.handle.run().id);
        let url = self.setup.daemon_url.as_ref().unwrap_or(&self.host.url);
        let token = self.token.as_deref().unwrap_or_default();
        let has_http = Object::or_empty(hello).child("agentCapabilities").child("mcpCapabilities").is_true("http");
        let binary = towline_keeper::installed_binary().map_err(|error| Error::Unavailable(error.to_string()))?;
        let servers = if has_http {
            let query = if self.setup.searches_tools { "?tools=search" } else { "" };
            let headers = json!([{"name": "Authorization", "value": format!("Bearer {token}")}]);
            json!([
                {"type": "http", "name": names.merged, "url": format!("{url}/mcp{query}"), "headers": headers},
                {"type": "http", "name": names.builtin, "url": format!("{url}/mcp/towline"), "headers": headers},
            ])
        } else {
            let command = binary.to_string_lossy();
            let args = if self.setup.searches_tools { json!(["stdio", "--search"]) } else { json!(["stdio"]) };
            let env = json!([{"name": "TOWLINE_URL", "value": url}, {"name": "TOWLINE_TOKEN", "value": token}]);
            json!([
                {"name": names.merged, "command": command, "args": args, "env": env},
                {"name": names.builtin, "command": command, "args": ["stdio", "towline"], "env": env},
            ])
        };
        Ok(servers.to_string())
    }

    fn session(&self) -> &str {
        self.conversation.session().unwrap_or_default()
    }

    /// Returns the time limit that runs out first. `working` is false while the agent has no turn or waits for a person.
    fn first_deadline(&self, settings: &Settings, working: bool) -> Option<Deadline> {
        let Conversation { junk, paused, turn, .. } = &self.conversation;
        if *paused {
            return None;
        }
        let is_ready = self.is_ready();
        let mut deadlines = Vec::new();
        if !is_ready {
            deadlines.push(Deadline {
                limit: Limit::Protocol,
                since: self.running_since,
                length: settings.start_timeout,
            });
        }
        // A command's stray output may come before a long silence, but a message that is broken was perhaps the answer.
        if let Some((line, _)) = junk
            && (!is_ready || (working && line.starts_with('{')))
        {
            deadlines.push(Deadline { limit: Limit::Protocol, since: self.last_event_at, length: GRACE_PERIOD });
        }
        if let Some(since) = self.input_refused_at {
            deadlines.push(Deadline { limit: Limit::Input, since, length: GRACE_PERIOD });
        }
        if let Some(since) = self.cancelled_at {
            if turn.as_ref().is_some_and(|turn| turn.end.is_none()) {
                deadlines.push(Deadline { limit: Limit::Interrupt, since, length: settings.interrupt_timeout });
            }
        } else if working && let Some(length) = settings.silence_timeout {
            deadlines.push(Deadline { limit: Limit::Silence, since: self.last_event_at, length });
        }
        deadlines.into_iter().min_by_key(Deadline::due)
    }

    pub(crate) fn due(&self, settings: &Settings, working: bool) -> Option<Instant> {
        self.first_deadline(settings, working).map(|deadline| deadline.due())
    }

    pub(crate) fn overdue(&self, settings: &Settings, working: bool) -> Option<Overdue> {
        let deadline = self.first_deadline(settings, working)?;
        if deadline.due() > Instant::now() {
            return None;
        }
        let seconds = deadline.length.as_secs_f64();
        let overdue = match deadline.limit {
            Limit::Protocol => Overdue::Fault(self.conversation.nonsense().unwrap_or_else(|| {
                format!("it opened no session within {seconds} s; check that it speaks ACP, or raise start_timeout")
            })),
            Limit::Input => Overdue::Fault("it does not read its input".into()),
            Limit::Interrupt => {
                Overdue::Fault(format!("it did not end its turn within {seconds} s of the interrupt, and was killed"))
            }
            Limit::Silence => Overdue::Silence(format!("it was silent for {seconds} s (silence_timeout)")),
        };
        Some(overdue)
    }
}
