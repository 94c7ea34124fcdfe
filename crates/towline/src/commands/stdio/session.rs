//! The client's session with the daemon, and what it takes to open it again.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use reqwest::{Method, StatusCode};
use towline_wire::{Hello, Message, Object, headers};

use super::relay::{RETRY, Relay};
use crate::client::mcp::{Incoming, Session};

#[derive(Default)]
pub(super) struct Sessions {
    state: Mutex<State>,
    /// Held while a session is opened again, so that the requests that find it gone open only one.
    renewing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    current: Option<Session>,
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
        let (settings, uri) = (&mut self.state.lock().settings, request.params().string("uri").map(Into::into));
        match request.method() {
            _ if reply.outcome().is_err() => None,
            "resources/subscribe" | "logging/setLevel" => settings.insert(uri, request.text().to_owned()),
            "resources/unsubscribe" => settings.remove(&uri),
            _ => None,
        };
    }
}

impl Relay {
    /// Serves the client's `initialize`, and returns the reply.
    pub(super) async fn open_session(self: &Arc<Self>, request: &Message) -> anyhow::Result<String> {
        let (reply, session) = self.initialize(request.text()).await?;
        if session.is_some() {
            self.end_session().await?;
            let fresh = State { current: session, initialize: request.text().to_owned(), settings: [].into() };
            if std::mem::replace(&mut *self.sessions.state.lock(), fresh).initialize.is_empty() {
                tokio::spawn(self.ending.clone().run_until_cancelled_owned(self.clone().follow()));
            }
        }
        Ok(reply.rewrite(Some(request.id()), None))
    }

    async fn initialize(&self, request: &str) -> anyhow::Result<(Message, Option<Session>)> {
        let mut incoming = self.patiently(async || self.endpoint.post(None, request).await).await?;
        let reply = incoming.reply().await?;
        let version =
            reply.outcome().ok().and_then(|result| Object::or_empty(result).string("protocolVersion")).map(Into::into);
        Ok((reply, incoming.session_id.zip(version).map(|(id, version)| Session { id, version })))
    }

    /// Replaces a session that the daemon no longer knows.
    pub(super) async fn renew_session(&self, lost: &Session) -> anyhow::Result<()> {
        let _renewing = self.sessions.renewing.lock().await;
        let (initialize, settings) = match &*self.sessions.state.lock() {
            state if state.current.as_ref() == Some(lost) => (state.initialize.clone(), state.settings.clone()),
            _ => return Ok(()),
        };
        let (reply, session) = self.initialize(&initialize).await?;
        let hello = Hello::from_initialize(reply.outcome()?);
        let (session, hello) = session.zip(hello).context("the daemon opened no session")?;
        for setting in settings.values() {
            if let Err(error) = self.endpoint.post(Some(&session), setting).await?.reply().await?.outcome() {
                crate::output::note(format_args!(
                    "towline: a subscription or log level was lost in a restart: {error}"
                ));
            }
        }
        self.sessions.state.lock().current = Some(session);
        // The daemon may have come back with another config.
        for list in ["tools", "prompts", "resources"].into_iter().filter(|list| hello.offers_flag(list, "listChanged"))
        {
            self.emit(Message::compose(None, &format!("notifications/{list}/list_changed"), "{}")).await;
        }
        Ok(())
    }

    /// Opens the session's own stream, or the rest of any stream after the event `last`.
    pub(super) async fn stream(&self, session: &Session, last: Option<&String>) -> anyhow::Result<Incoming> {
        let request = self.endpoint.request(Method::GET, Some(session))?;
        let mut incoming = Incoming::send(
            last.into_iter().fold(request, |request, last| request.header(headers::LAST_EVENT_ID, last)),
        )
        .await?;
        incoming.last_event = last.cloned();
        Ok(incoming)
    }

    /// Passes on what the daemon sends outside any request. It never gives up: failures surface with the next request.
    async fn follow(self: Arc<Self>) {
        let (mut position, mut pause): (Option<(Session, String)>, _) = (None, RETRY);
        loop {
            if let Some(session) = self.sessions.current() {
                let last = position.as_ref().filter(|(of, _)| *of == session).map(|(_, last)| last);
                match self.stream(&session, last).await {
                    Ok(incoming)
                        if incoming.status == StatusCode::NOT_FOUND && self.renew_session(&session).await.is_ok() =>
                    {
                        pause = RETRY
                    }
                    Ok(mut incoming) if incoming.status == StatusCode::OK => {
                        while let Ok(Some(message)) = incoming.next().await {
                            self.forward(message).await;
                        }
                        (position, pause) = (incoming.last_event.map(|last| (session, last)), RETRY);
                    }
                    _ => pause = (2 * pause).min(20 * RETRY),
                }
            }
            tokio::time::sleep(pause).await;
        }
    }

    pub(super) async fn end_session(&self) -> anyhow::Result<()> {
        let Some(session) = self.sessions.state.lock().current.take() else { return Ok(()) };
        match async { Incoming::send(self.endpoint.request(Method::DELETE, Some(&session))?).await }.await {
            // With the daemon, the session has gone too.
            Err(error) if error.is::<crate::client::Unreachable>() => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}
