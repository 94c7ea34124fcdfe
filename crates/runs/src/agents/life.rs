//! One run of an agent: reading its log, and sending what the agent is owed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use towline_gate::Caller;
use towline_keeper::run::Stream;
use towline_wire::{Object, Reply, RpcError, acp};

use super::conversation::{Conversation, Source, Turn};
use super::handshake::Step;
use super::known::LIST_HOOKS;
use super::permission::Question;
use super::setup::Setup;
use super::{Host, KnownAgent, Message, Settings};
use crate::{Error, From, Handle, Input, Piece, Run, Viewer};

/// How long it may go on after a line that is no message where an answer is due, or after it has refused an input.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(10);

/// Some agents send the last pieces of a reply after its turn's end. So a turn is over only once the agent has been
/// quiet for the first of these, or at the latest after the second.
const TAIL_QUIET: Duration = Duration::from_millis(200);
const TAIL_LONGEST: Duration = Duration::from_secs(2);

pub(super) struct Life {
    pub(super) handle: Handle,
    pub(super) setup: Setup,
    pub(super) conversation: Conversation,
    /// Set when all of the log has been read.
    pub(super) ended: Option<Box<Run>>,
    /// When the agent last wrote to its stdout.
    pub(super) heard: Option<Timestamp>,
    pub(super) born: Instant,
    host: Arc<Host>,
    caller: Caller,
    /// Until it has been handed over. A daemon that comes back before that does not have it.
    token: Option<String>,
    viewer: Viewer,
    /// The ids of the inputs that may not have come round through the log yet.
    sent: HashSet<String>,
    /// Withdraws each request that is being decided.
    deciding: HashMap<u64, CancellationToken>,
    answers: JoinSet<(u64, String)>,
    /// When anything last happened, when it started or was resumed, and when its turn was cancelled. A pause restarts
    /// them all.
    stirred: Instant,
    since: Instant,
    cancelled: Option<Instant>,
    /// When this daemon read the end of its latest turn.
    turn_ended: Option<Instant>,
    /// When it refused an input, as a run does that is ending or does not read.
    stalled: Option<Instant>,
    /// It has been told to end.
    abandoned: bool,
}

/// What an agent has only so long for.
#[derive(Clone, Copy)]
enum Limit {
    /// To open a session, or to say something that is ACP.
    Sense,
    Input,
    Interrupt,
    Silence,
}

/// A time limit that has run out.
pub(super) enum Overdue {
    Fault(String),
    Silence(String),
}

impl Life {
    /// Reads all that has been said so far.
    pub(super) async fn attach(
        host: Arc<Host>,
        handle: Handle,
        caller: Caller,
        setup: Setup,
        token: Option<String>,
    ) -> Result<Self, Error> {
        let (mut past, mut conversation) =
            (handle.view(From::Start, false).await?.with_input(), Conversation::new(host.runs.settings.max_message));
        while let Some(piece) = past.next().await? {
            conversation.take(piece);
        }
        let (viewer, now) = (handle.view(From::Cursor(&past.cursor()), true).await?.with_input(), Instant::now());
        // Pieces carry no times, but the file has that of its last record.
        let written = handle.folder.log().and_then(|log| log.written()).ok().filter(|_| token.is_none());
        let (sent, deciding, answers) = Default::default();
        Ok(Self {
            heard: written.and_then(|time| time.try_into().ok()),
            handle,
            setup,
            conversation,
            ended: None,
            born: now,
            host,
            caller,
            token,
            viewer,
            sent,
            deciding,
            answers,
            stirred: now,
            since: now,
            cancelled: None,
            turn_ended: None,
            stalled: None,
            abandoned: false,
        })
    }

    /// Waits for more of the log, or for a decision, which is returned. Safe to cancel.
    pub(super) async fn next(&mut self) -> Result<Option<(u64, String)>, Error> {
        tokio::select! {
            biased;
            Some(answer) = self.answers.join_next() => answer.map(Some).map_err(|error| Error::Unavailable(error.to_string())),
            piece = self.viewer.next(), if self.ended.is_none() => {
                piece?.into_iter().for_each(|piece| self.take(piece));
                Ok(None)
            }
            else => std::future::pending().await,
        }
    }

    fn take(&mut self, piece: Piece) {
        let now = Instant::now();
        match piece {
            Piece::Ended(run) => return self.ended = Some(run),
            Piece::Output(Stream::Stdout, _) => (self.heard, self.stirred) = (Some(Timestamp::now()), now),
            Piece::Input(_) => self.stirred = now,
            Piece::Resumed => (self.stirred, self.since, self.cancelled) = (now, now, None),
            _ => {}
        }
        self.conversation.take(piece);
        if self.conversation.turn.as_ref().is_some_and(|turn| turn.end.is_some()) {
            self.turn_ended.get_or_insert(now);
        } else {
            self.turn_ended = None;
        }
    }

    /// Until when more of the reply may come, if its turn has just ended.
    pub(super) fn tail_ends(&self) -> Option<Instant> {
        let ends = (self.stirred + TAIL_QUIET).min(self.turn_ended? + TAIL_LONGEST);
        (self.ended.is_none() && ends > Instant::now()).then_some(ends)
    }

    pub(super) fn cursor(&self) -> String {
        self.viewer.cursor()
    }

    /// The turn for this delivery of `message`, once its prompt is in the log.
    pub(super) fn turn(&self, message: &Message) -> Option<&Turn> {
        self.conversation.turn.as_ref().filter(|turn| turn.id == message.turn_id())
    }

    /// Whether it has a session, in the right mode.
    pub(super) fn is_ready(&self) -> bool {
        self.conversation.handshake.step(&self.setup) == Step::Ready
    }

    /// Whether it can still be given a session.
    pub(super) fn can_be_greeted(&self) -> bool {
        self.token.is_some() || !self.conversation.handshake.needs_token()
    }

    /// What it did that leaves no way to go on.
    pub(super) fn fault(&self) -> Option<String> {
        match self.conversation.handshake.step(&self.setup) {
            Step::Fail(fault) => Some(fault),
            _ => self.conversation.fault.clone(),
        }
    }

    /// What an operator should know of this run. Each follows the agent's name.
    pub(super) fn warnings(&self) -> Vec<String> {
        let handshake = &self.conversation.handshake;
        let mut warnings = Vec::from_iter(self.setup.weakness.clone());
        if let Some(wanted) = self.setup.mode.as_ref().or(handshake.first_mode.as_ref())
            && let Some(mode) = &handshake.mode
            && mode != wanted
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
    async fn send(&mut self, id: String, text: impl FnOnce(&Self) -> String) -> Result<(), Error> {
        if !self.sent.contains(&id) {
            self.write(id.clone(), text(self)).await?;
            self.sent.insert(id);
        }
        Ok(())
    }

    async fn write(&mut self, id: String, text: String) -> Result<(), Error> {
        if self.stalled.is_none() {
            match self.handle.input(Input { id: Some(id), data: (text + "\n").into(), eof: false }).await {
                Err(Error::Busy(_) | Error::Conflict(_)) => self.stalled = Some(Instant::now()),
                written => written?,
            }
        }
        Ok(())
    }

    /// Has its run end.
    pub(super) async fn end(&mut self) {
        if !std::mem::replace(&mut self.abandoned, true) {
            // No answer would reach it any more.
            self.deciding.values().for_each(CancellationToken::cancel);
            self.handle.abandon().await;
        }
    }

    /// Sends the next request of the handshake, if one is due.
    pub(super) async fn greet(&mut self) -> Result<(), Error> {
        let handshake = &self.conversation.handshake;
        let cwd = || self.handle.run().cwd.unwrap_or_default();
        let session = handshake.session.as_deref().unwrap_or_default();
        let request = match handshake.step(&self.setup) {
            Step::Initialize => acp::initialize(),
            Step::ListHooks => acp::once(LIST_HOOKS, &json!({"cwd": cwd()}).to_string()),
            Step::NewSession => {
                let servers = self.mcp_servers(handshake.hello.as_deref().unwrap_or_default())?;
                let meta = self.setup.gated().and_then(KnownAgent::session_meta);
                acp::new_session(&cwd(), &servers, meta.as_deref())
            }
            Step::Authenticate(method) => acp::authenticate(&method),
            Step::SetMode(mode) => match &handshake.mode_option {
                Some(option) => acp::set_config_option(session, option, &mode),
                None => acp::set_mode(session, &mode),
            },
            Step::Wait | Step::Ready | Step::Fail(_) => return Ok(()),
        };
        self.send(format!("handshake.{}", handshake.sent), |_| request).await
    }

    /// Towline's two endpoints, by HTTP for an agent that can, and otherwise by `towline stdio`.
    fn mcp_servers(&self, hello: &str) -> Result<String, Error> {
        let (url, token) = (&self.host.url, self.token.as_deref().unwrap_or_default());
        let has_http = Object::or_empty(hello).child("agentCapabilities").child("mcpCapabilities").is_true("http");
        let binary = towline_keeper::installed_binary().map_err(|error| Error::Unavailable(error.to_string()))?;
        let server = |(name, path): (&str, Option<&str>)| match has_http {
            true => {
                let url = [url.as_str(), "mcp"].into_iter().chain(path).collect::<Vec<_>>().join("/");
                json!({"type": "http", "name": name, "url": url, "headers": [{"name": "Authorization", "value": format!("Bearer {token}")}]})
            }
            false => {
                let env = json!([{"name": "TOWLINE_URL", "value": url}, {"name": "TOWLINE_TOKEN", "value": token}]);
                json!({"name": name, "command": binary.to_string_lossy(), "args": (["stdio"].into_iter().chain(path).collect::<Vec<_>>()), "env": env})
            }
        };
        Ok(json!([("tools", None), ("towline", Some("towline"))].map(server)).to_string())
    }

    /// Sends the prompt for `message`, or with `interrupted` its cancellation, whichever is owed.
    pub(super) async fn deliver(&mut self, message: &Message, interrupted: bool) -> Result<(), Error> {
        let session = |life: &Self| life.conversation.session().unwrap_or_default().to_owned();
        match self.turn(message) {
            None => {
                let id = message.turn_id();
                self.sent.retain(|sent| *sent == id);
                self.cancelled = None;
                self.send(id.clone(), |life| acp::prompt(&id, &session(life), &life.setup.prompt(message))).await
            }
            Some(Turn { end: None, cancelled, .. }) if interrupted => {
                let is_owed = !cancelled;
                self.cancelled.get_or_insert_with(Instant::now);
                // At once, so that no decision made from now on allows anything.
                self.deciding.values().for_each(CancellationToken::cancel);
                match is_owed {
                    true => {
                        self.send(format!("cancel.{}", message.turn_id()), |life| acp::cancel(&session(life))).await
                    }
                    false => Ok(()),
                }
            }
            Some(_) => Ok(()),
        }
    }

    /// Starts to decide each request that is new, and withdraws those that are no longer wanted.
    pub(super) fn attend(&mut self) {
        let requests = &self.conversation.requests;
        self.deciding.retain(|number, _| requests.contains_key(number));
        for (&number, request) in requests {
            let is_new = !self.deciding.contains_key(&number);
            let withdrawn = self.deciding.entry(number).or_default().clone();
            if request.withdrawn || self.ended.is_some() {
                withdrawn.cancel();
            }
            if !is_new {
                continue;
            }
            if let Source::Acp(message) = &request.source
                && message.method() != acp::REQUEST_PERMISSION
            {
                let refusal = Reply::error(message.id(), &RpcError::method_not_found(message.method()));
                self.answers.spawn(std::future::ready((number, refusal.text)));
                continue;
            }
            let run = self.handle.run();
            let question = Question {
                gate: self.host.gate.clone(),
                caller: self.caller.clone(),
                setup: self.setup.clone(),
                cwd: run.cwd.unwrap_or_default().into(),
                name: format!("{}.{number}", run.id),
                request: request.clone(),
                withdrawn,
            };
            self.answers.spawn(async move { (number, question.answer().await) });
        }
    }

    pub(super) async fn answer(&mut self, (number, text): (u64, String)) -> Result<(), Error> {
        // If this fails, it is decided again.
        self.write(format!("answer.{number}"), text).await.inspect_err(|_| drop(self.deciding.remove(&number)))
    }

    /// Withdraws what the agent had asked before its run ended.
    pub(super) async fn close(&mut self) {
        self.attend();
        while self.answers.join_next().await.is_some() {}
    }

    /// The limit that runs out first: when, and how long it is. `working` is false while the agent has no turn or waits
    /// for a person.
    fn limit(&self, settings: &Settings, working: bool) -> Option<(Instant, Limit, Duration)> {
        let Conversation { junk, paused, turn, .. } = &self.conversation;
        let is_greeted = self.is_ready();
        let is_open = turn.as_ref().is_some_and(|turn| turn.end.is_none());
        // A command's stray output may come before a long silence, but a message that is broken was perhaps the answer.
        let is_garbled = junk.as_ref().is_some_and(|(line, _)| !is_greeted || (working && line.starts_with('{')));
        let silence = settings.silence_timeout.filter(|_| working && self.cancelled.is_none());
        let limits = [
            (!is_greeted).then_some((self.since, Limit::Sense, settings.start_timeout)),
            is_garbled.then_some((self.stirred, Limit::Sense, BENEFIT_OF_DOUBT)),
            self.stalled.map(|since| (since, Limit::Input, BENEFIT_OF_DOUBT)),
            self.cancelled.filter(|_| is_open).map(|since| (since, Limit::Interrupt, settings.interrupt_timeout)),
            silence.map(|length| (self.stirred, Limit::Silence, length)),
        ];
        let limits = limits.into_iter().flatten().map(|(since, limit, length)| (since + length, limit, length));
        limits.min_by_key(|(due, ..)| *due).filter(|_| !paused)
    }

    pub(super) fn due(&self, settings: &Settings, working: bool) -> Option<Instant> {
        self.limit(settings, working).map(|(due, ..)| due)
    }

    pub(super) fn overdue(&self, settings: &Settings, working: bool) -> Option<Overdue> {
        let (_, limit, length) = self.limit(settings, working).filter(|(due, ..)| *due <= Instant::now())?;
        let seconds = length.as_secs_f64();
        Some(Overdue::Fault(match limit {
            Limit::Sense => self.conversation.nonsense().unwrap_or_else(|| {
                format!("it opened no session within {seconds} s; check that it speaks ACP, or raise start_timeout")
            }),
            Limit::Input => "it does not read its input".into(),
            Limit::Interrupt => format!("it did not end its turn within {seconds} s of the interrupt, and was killed"),
            Limit::Silence => {
                return Some(Overdue::Silence(format!("it was silent for {seconds} s (silence_timeout)")));
            }
        }))
    }
}
