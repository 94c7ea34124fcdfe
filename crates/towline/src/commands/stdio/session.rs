//! The client's session with the daemon, and what it takes to open it again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use parking_lot::Mutex;
use reqwest::{Method, StatusCode};
use towline_base::retry::Backoff;
use towline_wire::{Hello, Message, Object, headers};

use super::relay::Relay;
use crate::client::Unreachable;
use crate::client::mcp::{Incoming, Session};
use crate::output;

/// The pauses before the session's own stream is opened again.
const REOPEN_STREAM: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(2) };

#[derive(Default)]
pub(super) struct Sessions {
    state: Mutex<State>,
    /// This is held while a session is opened again, so that the requests that find it gone open only one.
    renewing: tokio::sync::Mutex<()>,
}

#[derive(Clone, Default)]
struct State {
    current: Option<Session>,
    /// The client's `initialize` request, which is empty until it has opened a session.
    initialize: String,
    /// The requests that set the session's state: a subscription by its URI, the log level under no name.
    settings: BTreeMap<Option<String>, String>,
}

impl Sessions {
    pub(super) fn current(&self) -> Option<Session> {
        self.state.lock().current.clone()
    }

    /// Notes a request that a new session would need again.
    pub(super) fn remember(&self, request: &Message, reply: &Message) {
        if reply.outcome().is_err() {
            return;
        }
        let uri = request.params().string("uri").map(String::from);
        match request.method() {
            "resources/subscribe" | "logging/setLevel" => {
                self.state.lock().settings.insert(uri, request.text().to_owned());
            }
            "resources/unsubscribe" => {
                self.state.lock().settings.remove(&uri);
            }
            _ => {}
        }
    }
}

/// The daemon's answer to `initialize`.
struct Initialized {
    reply: Message,
    session: Option<Session>,
}

/// How far a session's own stream has been read.
struct StreamPosition {
    session: Session,
    last_event: String,
}

impl Relay {
    /// Serves the client's `initialize`, and returns the reply.
    pub(super) async fn open_session(self: &Arc<Self>, request: &Message) -> anyhow::Result<String> {
        let Initialized { reply, session } = self.initialize(request.text()).await?;
        if session.is_some() {
            self.end_session().await?;
            let fresh = State { current: session, initialize: request.text().to_owned(), settings: BTreeMap::new() };
            let earlier = std::mem::replace(&mut *self.sessions.state.lock(), fresh);
            let is_first_session = earlier.initialize.is_empty();
            if is_first_session {
                let following = self.clone().follow_session_stream();
                tokio::spawn(self.input_ended.clone().run_until_cancelled_owned(following));
            }
        }
        Ok(reply.rewrite(Some(request.id()), None))
    }

    async fn initialize(&self, request: &str) -> anyhow::Result<Initialized> {
        let mut incoming = self.when_daemon_is_ready(|| self.endpoint.post(None, request)).await?;
        let reply = incoming.reply().await?;
        let session = match (incoming.session_id, protocol_version(&reply)) {
            (Some(id), Some(version)) => Some(Session { id, version }),
            _ => None,
        };
        Ok(Initialized { reply, session })
    }

    /// Replaces a session that the daemon no longer knows.
    pub(super) async fn renew_session(&self, lost: &Session) -> anyhow::Result<()> {
        let _renewing = self.sessions.renewing.lock().await;
        let state = self.sessions.state.lock().clone();
        if state.current.as_ref() != Some(lost) {
            return Ok(());
        }
        let Initialized { reply, session } = self.initialize(&state.initialize).await?;
        let hello = Hello::from_initialize(reply.outcome()?);
        let (Some(session), Some(hello)) = (session, hello) else { bail!("the daemon opened no session") };
        for setting in state.settings.values() {
            let reply = self.endpoint.post(Some(&session), setting).await?.reply().await?;
            if let Err(error) = reply.outcome() {
                output::note(format_args!("towline: a subscription or log level was lost in a restart: {error}"));
            }
        }
        self.sessions.state.lock().current = Some(session);
        // The daemon may have come back with another config.
        for list in ["tools", "prompts", "resources"] {
            if hello.offers_flag(list, "listChanged") {
                self.emit(Message::compose(None, &format!("notifications/{list}/list_changed"), "{}")).await;
            }
        }
        Ok(())
    }

    /// Opens the session's own stream, or the rest of any stream after `last_event`.
    pub(super) async fn open_stream(&self, session: &Session, last_event: Option<&str>) -> anyhow::Result<Incoming> {
        let mut request = self.endpoint.request(Method::GET, Some(session))?;
        if let Some(last_event) = last_event {
            request = request.header(headers::LAST_EVENT_ID, last_event);
        }
        let mut incoming = Incoming::send(request).await?;
        incoming.last_event = last_event.map(str::to_owned);
        Ok(incoming)
    }

    /// Passes on what the daemon sends outside any request. It never gives up: failures surface with the next request.
    async fn follow_session_stream(self: Arc<Self>) {
        let mut position = None;
        let mut failures: u32 = 0;
        loop {
            if let Some(session) = self.sessions.current() {
                match self.forward_session_stream(session, &mut position).await {
                    Ok(()) => failures = 0,
                    Err(_) => failures = failures.saturating_add(1),
                }
            }
            tokio::time::sleep(REOPEN_STREAM.pause(failures)).await;
        }
    }

    /// Forwards the session's own stream from `position` until it ends, or renews the session if it is gone.
    async fn forward_session_stream(
        &self,
        session: Session,
        position: &mut Option<StreamPosition>,
    ) -> anyhow::Result<()> {
        let last_event = match position {
            Some(position) if position.session == session => Some(position.last_event.as_str()),
            _ => None,
        };
        let mut incoming = self.open_stream(&session, last_event).await?;
        match incoming.status {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return self.renew_session(&session).await,
            status => bail!("the daemon answered {status}"),
        }
        while let Ok(Some(message)) = incoming.next().await {
            self.forward(message).await;
        }
        *position = incoming.last_event.map(|last_event| StreamPosition { session, last_event });
        Ok(())
    }

    pub(super) async fn end_session(&self) -> anyhow::Result<()> {
        let Some(session) = self.sessions.state.lock().current.take() else { return Ok(()) };
        match self.delete_session(&session).await {
            // With the daemon, the session has gone too.
            Err(error) if error.is::<Unreachable>() => Ok(()),
            outcome => outcome,
        }
    }

    async fn delete_session(&self, session: &Session) -> anyhow::Result<()> {
        let request = self.endpoint.request(Method::DELETE, Some(session))?;
        Incoming::send(request).await?;
        Ok(())
    }
}

fn protocol_version(reply: &Message) -> Option<String> {
    let result = Object::or_empty(reply.outcome().ok()?);
    result.string("protocolVersion").map(String::from)
}
