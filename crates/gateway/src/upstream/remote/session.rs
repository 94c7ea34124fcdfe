//! The session with a remote server of the old era: opening it, listening to it, replacing it and ending it.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::HeaderValue;
use reqwest::{Method, Url};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use towline_base::retry::Backoff;
use towline_wire::{Message, Object};

use super::fault::{Cause, Fault};
use super::stream::EventStream;
use super::{BACKGROUND_TIMEOUT, HttpTransport};
use crate::RemoteKind;
use crate::upstream::Failure;

/// How long calls wait for the session's own stream to open. Some servers send no headers until they have an event.
const OPENING: Duration = Duration::from_millis(500);
const CLOSING: Duration = Duration::from_secs(1);
/// How often in a row the session's own stream may fail to open before the server counts as down.
const ATTEMPTS: u32 = 3;
/// A stream that has lasted this long was working, even if it brought no message.
const STEADY: Duration = Duration::from_secs(5);
/// While that stream fails to open or ends at once, the pause grows to this many times the usual one.
const MAX_PAUSE_FACTOR: u32 = 256;

#[derive(Default)]
pub(super) struct RemoteSession {
    pub(super) id: Option<HeaderValue>,
    pub(super) version: Option<HeaderValue>,
    /// Where messages go on the HTTP+SSE transport.
    pub(super) endpoint: Option<Url>,
    /// The request that opened it.
    initialize: Option<Message>,
    listener: Option<AbortOnDropHandle<()>>,
}

impl HttpTransport {
    /// Sends `initialize` by the transport that the server speaks.
    pub(super) async fn initialize(self: &Arc<Self>, request: &Message) -> Result<Option<Message>, Fault> {
        if self.session.lock().endpoint.is_some() {
            // The server has refused one revision, and its stream is open for the next try.
            return self.post(request).await;
        }
        if self.kind == RemoteKind::Sse {
            let events = self.get(None).await?;
            return self.initialize_over_sse(events, request).await;
        }
        let refusal = match self.post(request).await {
            Ok(reply) => {
                let mut session = self.session.lock();
                session.version = reply.as_ref().and_then(agreed_version);
                session.initialize = Some(request.clone());
                return Ok(reply);
            }
            Err(fault) if self.kind == RemoteKind::Auto && fault.cause == Cause::Unsupported => fault,
            Err(fault) => return Err(fault),
        };
        match self.get(None).await {
            Ok(events) => self.initialize_over_sse(events, request).await,
            Err(fault) if fault.cause == Cause::SignIn => Err(fault),
            Err(_) => Err(Fault::new(Cause::Other, format!("{}; check that its url is an MCP endpoint", refusal.what))),
        }
    }

    /// Sends `initialize` by the HTTP+SSE transport. Its one stream says where to post, and brings all that the server
    /// sends.
    async fn initialize_over_sse(
        self: &Arc<Self>,
        mut events: EventStream,
        request: &Message,
    ) -> Result<Option<Message>, Fault> {
        let endpoint = self.read_endpoint(&mut events).await?;
        let reading = tokio::spawn(self.clone().read_until_closed(events));
        {
            let mut session = self.session.lock();
            session.endpoint = Some(endpoint);
            session.listener = Some(AbortOnDropHandle::new(reading));
        }
        self.post(request).await
    }

    async fn read_endpoint(&self, events: &mut EventStream) -> Result<Url, Fault> {
        while let Some(event) = events.next().await? {
            if event.name.as_deref() != Some("endpoint") {
                continue;
            }
            return match self.url.join(String::from_utf8_lossy(&event.data).trim()) {
                Ok(endpoint) if endpoint.origin() == self.url.origin() => Ok(endpoint),
                _ => Err(Fault::new(Cause::Other, "named an endpoint on another origin, which would get its headers")),
            };
        }
        Err(Fault::new(Cause::Other, "closed its event stream before it named an endpoint"))
    }

    /// Reads the stream of the HTTP+SSE transport, whose end is the end of the connection.
    async fn read_until_closed(self: Arc<Self>, mut events: EventStream) {
        let failure = match self.read_events(&mut events, None).await {
            Ok(_) => Failure::new("closed its event stream"),
            Err(fault) => fault.to_failure(),
        };
        self.connection.close(failure);
    }

    /// Sends `notifications/initialized`, and starts to listen for what belongs to no request.
    pub(super) async fn begin_session(self: &Arc<Self>, initialized: &Message) {
        self.post_unawaited(initialized).await;
        if self.session.lock().endpoint.is_none() {
            let (opened, opening) = oneshot::channel();
            self.session.lock().listener = Some(AbortOnDropHandle::new(self.spawn_listener(opened)));
            let _ = timeout(OPENING, opening).await;
        }
    }

    /// A listener may renew the session, which starts a listener. This plain function keeps that future's type from
    /// containing itself.
    fn spawn_listener(self: &Arc<Self>, opened: oneshot::Sender<()>) -> tokio::task::JoinHandle<()> {
        tokio::spawn(self.clone().listen(opened))
    }

    /// Keeps the session's own stream open. It drops `opened` after the first attempt.
    async fn listen(self: Arc<Self>, opened: oneshot::Sender<()>) {
        let mut attempt = self.get(None).await;
        drop(opened);
        let mut last_stream = None;
        let mut failures = 0;
        let mut fruitless_streams: u32 = 0;
        loop {
            let asked_pause = attempt.as_ref().err().map_or(Duration::ZERO, |fault| fault.pause(Duration::ZERO));
            match attempt {
                Ok(events) => {
                    failures = 0;
                    let opened_at = Instant::now();
                    let events = last_stream.insert(events);
                    if let Err(fault) = self.read_events(events, None).await {
                        tracing::debug!(server = &*self.connection.server, "the server {}", fault.what);
                    }
                    if events.has_had_data || events.names_pause() || opened_at.elapsed() >= STEADY {
                        fruitless_streams = 0;
                    } else {
                        fruitless_streams = fruitless_streams.saturating_add(1);
                    }
                }
                Err(Fault { cause: Cause::SessionLost(lost), .. }) if last_stream.is_some() => {
                    // A failure to renew ends the connection, which reports it.
                    let _ = self.renew_session(lost).await;
                    return;
                }
                Err(fault) if fault.may_pass() => {
                    failures += 1;
                    if failures >= ATTEMPTS && last_stream.is_some() && !self.connection.has_calls(None) {
                        self.connection.close(fault.to_failure());
                        return;
                    }
                }
                Err(fault) => match &mut last_stream {
                    // The server may have forgotten where the stream stood.
                    Some(events) if events.last_id.is_some() => events.last_id = None,
                    // A server need not offer this stream.
                    _ => {
                        let server = &*self.connection.server;
                        tracing::debug!(server, "it has no stream of its own: it {}", fault.what);
                        return;
                    }
                },
            }
            let usual = EventStream::pause(last_stream.as_ref());
            sleep(reopening_pause(usual, failures.max(fruitless_streams)).max(asked_pause)).await;
            attempt = self.get(last_stream.as_ref()).await;
        }
    }

    /// Replaces a session that the server no longer knows, once for all the requests that found it gone. If that
    /// fails, the connection ends.
    pub(super) async fn renew_session(self: &Arc<Self>, lost: HeaderValue) -> Result<(), Fault> {
        let transport = self.clone();
        // This is a task, so that a cancelled request does not leave it half done.
        let renewal = tokio::spawn(async move {
            let _renewing = transport.renewing.write().await;
            let fault = match timeout(BACKGROUND_TIMEOUT, transport.replace_session(&lost)).await {
                Ok(Ok(())) => return Ok(()),
                Ok(Err(fault)) => fault,
                Err(_) => Fault::timed_out(BACKGROUND_TIMEOUT),
            };
            transport.connection.close(fault.to_failure());
            Err(fault)
        });
        renewal.await.unwrap_or_else(|error| Err(Fault::new(Cause::Other, format!("lost its session: {error}"))))
    }

    async fn replace_session(self: &Arc<Self>, lost: &HeaderValue) -> Result<(), Fault> {
        // The old session lives to the end of this function, and its listener with it.
        let old = {
            let mut session = self.session.lock();
            if session.id.as_ref() != Some(lost) {
                // Another request has replaced it already.
                return Ok(());
            }
            std::mem::take(&mut *session)
        };
        let refused = || Fault::new(Cause::Other, "lost its session, and refused to open another");
        let request = old.initialize.as_ref().ok_or_else(refused)?;
        let reply = self.initialize(request).await?.ok_or_else(refused)?;
        if reply.outcome().is_err() {
            return Err(refused());
        }
        let initialized = Message::compose(None, "notifications/initialized", "{}");
        let initialized = Message::parse(initialized).map_err(|_| refused())?;
        self.begin_session(&initialized).await;
        tracing::info!(server = &*self.connection.server, "the server lost its session, and has a new one");
        self.connection.begin_again();
        Ok(())
    }

    pub(super) async fn end_session(&self) {
        let (request, session_id) = self.request(Method::DELETE);
        *self.session.lock() = RemoteSession::default();
        if session_id.is_none() {
            return;
        }
        // A server that misses this expires the session by itself.
        let outcome = timeout(CLOSING, self.send(request)).await;
        if !matches!(outcome, Ok(Ok(_))) {
            tracing::debug!(server = &*self.connection.server, "could not end a remote session");
        }
    }
}

/// Lengthens the `usual` pause after so many `setbacks` in a row. The server may have named it, so there is no jitter.
fn reopening_pause(usual: Duration, setbacks: u32) -> Duration {
    Backoff { first: usual, longest: usual * MAX_PAUSE_FACTOR }.longest_pause(setbacks)
}

/// Returns the revision in a reply to `initialize`, as the header that later requests carry.
fn agreed_version(reply: &Message) -> Option<HeaderValue> {
    let result = Object::or_empty(reply.outcome().ok()?);
    result.string("protocolVersion")?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_that_keeps_ending_at_once_is_opened_less_and_less_often() {
        let pauses = [0, 1, 2, 8, u32::MAX].map(|setbacks| reopening_pause(EventStream::pause(None), setbacks));
        assert_eq!(pauses.map(|pause| pause.as_millis()), [250, 500, 1000, 64_000, 64_000]);
    }
}
