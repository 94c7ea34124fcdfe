//! The session with a remote server of the old era: opening it, listening to it, replacing it and ending it.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::HeaderValue;
use reqwest::{Method, Url};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use towline_wire::{Message, Object};

use super::fault::{Cause, Fault};
use super::stream::Events;
use super::{Carrier, ERRAND};
use crate::RemoteKind;

/// How long calls wait for the session's own stream to open. Some servers send no headers until they have an event.
const OPENING: Duration = Duration::from_millis(500);
const CLOSING: Duration = Duration::from_secs(1);
/// How often in a row the session's own stream may fail to open before the server counts as down.
const ATTEMPTS: u32 = 3;

#[derive(Default)]
pub(super) struct Session {
    pub(super) id: Option<HeaderValue>,
    pub(super) version: Option<HeaderValue>,
    /// Where messages go on the HTTP+SSE transport.
    pub(super) endpoint: Option<Url>,
    /// The request that opened it.
    initialize: Option<Message>,
    listener: Option<AbortOnDropHandle<()>>,
}

impl Carrier {
    /// Sends `initialize` by the transport that the server speaks.
    pub(super) async fn initialize(self: &Arc<Self>, request: &Message) -> Result<Option<Message>, Fault> {
        let refused = match self.kind {
            RemoteKind::Sse => None,
            kind => match self.post(request).await {
                Err(fault) if kind == RemoteKind::Auto && fault.cause == Cause::Unsupported => Some(fault),
                outcome => {
                    let reply = outcome?;
                    let result = reply.as_ref().and_then(|reply| reply.outcome().ok()).unwrap_or_default();
                    let version = Object::or_empty(result).string("protocolVersion").and_then(|it| it.parse().ok());
                    let mut session = self.session.lock();
                    (session.version, session.initialize) = (version, Some(request.clone()));
                    return Ok(reply);
                }
            },
        };
        let events = self.get(None).await.map_err(|fault| match refused.filter(|_| fault.cause != Cause::SignIn) {
            Some(first) => Fault::new(Cause::Other, format!("{}; check that its url is an MCP endpoint", first.what)),
            None => fault,
        })?;
        self.follow_old_stream(events).await?;
        self.post(request).await
    }

    /// Reads the one stream of the HTTP+SSE transport, which says where to post and brings all that the server sends.
    async fn follow_old_stream(self: &Arc<Self>, mut events: Events) -> Result<(), Fault> {
        let endpoint = loop {
            match events.next().await? {
                Some(event) if event.name.as_deref() == Some("endpoint") => break event.data,
                Some(_) => {}
                None => return Err(Fault::new(Cause::Other, "closed its event stream before it named an endpoint")),
            }
        };
        let endpoint = self.url.join(String::from_utf8_lossy(&endpoint).trim()).ok();
        let endpoint = endpoint.filter(|endpoint| endpoint.origin() == self.url.origin());
        let foreign = || Fault::new(Cause::Other, "named an endpoint on another origin, which would get its headers");
        let carrier = self.clone();
        let mut session = self.session.lock();
        session.endpoint = Some(endpoint.ok_or_else(foreign)?);
        session.listener = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let ended = carrier.read_events(&mut events, None).await;
            carrier.connection.close(&ended.map_or_else(|fault| fault.what, |_| "closed its event stream".into()));
        })));
        Ok(())
    }

    /// Sends `notifications/initialized`, and starts to listen for what belongs to no request.
    pub(super) async fn begin_session(self: &Arc<Self>, initialized: &Message) {
        self.errand(initialized).await;
        if self.session.lock().endpoint.is_none() {
            let (opened, opening) = oneshot::channel();
            self.session.lock().listener = Some(AbortOnDropHandle::new(self.spawn_listener(opened)));
            timeout(OPENING, opening).await.ok();
        }
    }

    /// Not an `async fn`, since a new session's listener is of the same type as the one that asked for it.
    fn spawn_listener(self: &Arc<Self>, opened: oneshot::Sender<()>) -> tokio::task::JoinHandle<()> {
        tokio::spawn(self.clone().listen(opened))
    }

    /// Drops `opened` after the first attempt.
    async fn listen(self: Arc<Self>, opened: oneshot::Sender<()>) {
        let (mut opened, mut earlier, mut failures) = (Some(opened), None::<Events>, 0);
        loop {
            let attempt = self.get(earlier.as_ref()).await;
            opened.take();
            match attempt {
                Ok(events) => {
                    failures = 0;
                    if let Err(Fault { what, .. }) = self.read_events(earlier.insert(events), None).await {
                        tracing::debug!(server = &*self.connection.server, "the server {what}");
                    }
                }
                Err(Fault { cause: Cause::SessionLost(lost), .. }) if earlier.is_some() => {
                    // A failure has ended the connection, which reports it.
                    return drop(self.renew_session(lost).await);
                }
                Err(Fault { cause: Cause::Unsent | Cause::Unavailable | Cause::Passing, what }) => {
                    failures += 1;
                    if failures >= ATTEMPTS && earlier.is_some() && !self.connection.serves_others("") {
                        return self.connection.close(&what);
                    }
                }
                // It may have forgotten where the stream stood.
                Err(_) if earlier.as_mut().is_some_and(|events| events.last_id.take().is_some()) => {}
                // A server need not offer this stream.
                Err(Fault { what, .. }) => {
                    return tracing::debug!(
                        server = &*self.connection.server,
                        "it has no stream of its own: it {what}"
                    );
                }
            }
            sleep(Events::pause(earlier.as_ref()).saturating_mul(1 << failures.min(8))).await;
        }
    }

    /// Replaces a session that the server no longer knows, once for all the requests that found it gone. If that
    /// fails, the connection ends.
    pub(super) async fn renew_session(self: &Arc<Self>, lost: HeaderValue) -> Result<(), Fault> {
        let carrier = self.clone();
        // As a task, so that a cancelled request does not leave it half done.
        let renewal = tokio::spawn(async move {
            let _renewing = carrier.renewing.write().await;
            let renewed = timeout(ERRAND, carrier.replace_session(&lost)).await;
            let renewed = renewed.unwrap_or_else(|_| Err(Fault::silence(ERRAND)));
            renewed.inspect_err(|fault| carrier.connection.close(&fault.what))
        });
        renewal.await.unwrap_or_else(|error| Err(Fault::new(Cause::Other, format!("lost its session: {error}"))))
    }

    async fn replace_session(self: &Arc<Self>, lost: &HeaderValue) -> Result<(), Fault> {
        let old = match &mut *self.session.lock() {
            session if session.id.as_ref() == Some(lost) => std::mem::take(session),
            _ => return Ok(()),
        };
        let refused = || Fault::new(Cause::Other, "lost its session, and refused to open another");
        let reply = self.initialize(old.initialize.as_ref().ok_or_else(refused)?).await?;
        reply.filter(|reply| reply.outcome().is_ok()).ok_or_else(refused)?;
        let initialized = Message::parse(Message::compose(None, "notifications/initialized", "{}"));
        self.begin_session(&initialized.map_err(|_| refused())?).await;
        tracing::info!(server = &*self.connection.server, "the server lost its session, and has a new one");
        self.connection.begin_again();
        Ok(())
    }

    pub(super) async fn end_session(&self) {
        let (request, id) = self.request(Method::DELETE);
        drop(std::mem::take(&mut *self.session.lock()));
        // A server that misses this expires the session by itself.
        if id.is_some() && !matches!(timeout(CLOSING, request.send()).await, Ok(Ok(_))) {
            tracing::debug!(server = &*self.connection.server, "could not end a remote session");
        }
    }
}
