//! Carries a connection over HTTP: Streamable HTTP in either era, or the older HTTP+SSE.
//!
//! Each message is a POST of its own. A request is sent again only when that is safe: it never left, the server refused
//! it unread, or it only reads. When the server is down the connection ends as a process would, so the supervisor's
//! backoff and breaker apply.

mod fault;
mod mirror;
mod session;
mod stream;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use reqwest::redirect::Policy;
use reqwest::{Method, RequestBuilder, Url};
use tokio::sync::{RwLock, mpsc};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use towline_wire::{Kind, Message, code, headers};

pub(crate) use self::fault::SIGN_IN;
use self::fault::{Cause, Fault};
use self::mirror::Mirrors;
use self::session::Session;
use super::{Connection, Link, Stderr};
use crate::{List, Remote, RemoteKind};

const CONNECT: Duration = Duration::from_secs(10);
/// The time limit of what has no call to bring its own: a notification, an answer, a new session.
const ERRAND: Duration = Duration::from_secs(30);
/// The longest pause before each further attempt.
const RETRIES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];

struct Carrier {
    connection: Arc<Connection>,
    http: reqwest::Client,
    url: Url,
    headers: HeaderMap,
    kind: RemoteKind,
    limit: usize,
    stderr: Arc<Stderr>,
    session: Mutex<Session>,
    /// Held for writing while a lost session is replaced.
    renewing: RwLock<()>,
    mirrors: Mirrors,
}

/// The HTTP client for one server. This blocks, since it reads the system's certificates.
pub(crate) fn client(remote: &Remote) -> Result<reqwest::Client, String> {
    let origin = remote.url.origin();
    // Another origin would get the headers, and the other statuses turn a POST into a GET.
    let redirects = Policy::custom(move |next| {
        let harmless = next.url().origin() == origin && matches!(next.status().as_u16(), 307 | 308);
        if harmless && next.previous().len() < 5 { next.follow() } else { next.stop() }
    });
    let builder = reqwest::Client::builder().connect_timeout(CONNECT).redirect(redirects);
    let builder = builder.user_agent(concat!("towline/", env!("CARGO_PKG_VERSION")));
    let builder = if remote.url.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
    let builder = if remote.is_loopback() { builder.no_proxy() } else { builder };
    builder.build().map_err(fault::root_cause)
}

pub(crate) fn open(
    (connection, outgoing): (Arc<Connection>, mpsc::Receiver<String>),
    remote: &Remote,
    http: reqwest::Client,
    limit: usize,
    stderr: Arc<Stderr>,
) -> Link {
    let Remote { url, headers, kind } = remote.clone();
    let (session, renewing, mirrors) = Default::default();
    let carrier =
        Carrier { connection: connection.clone(), http, url, headers, kind, limit, stderr, session, renewing, mirrors };
    Link { connection, pid: None, task: tokio::spawn(Arc::new(carrier).carry(outgoing)) }
}

/// Whether sending a request twice does no more than sending it once.
fn only_reads(request: &Message) -> bool {
    let method = request.method();
    let reads = matches!(method, "resources/read" | "prompts/get" | "completion/complete" | "tasks/get" | "tasks/list");
    (reads || List::asked_by(method).is_some()) && !request.params().has("requestState")
}

impl Carrier {
    async fn carry(self: Arc<Self>, outgoing: mpsc::Receiver<String>) {
        tokio::select! {
            () = self.dispatch(outgoing) => {}
            _ = self.connection.closed() => {}
        }
        self.end_session().await;
    }

    async fn dispatch(self: &Arc<Self>, mut outgoing: mpsc::Receiver<String>) {
        let (mut posts, mut requests) = (JoinSet::new(), HashMap::<String, AbortHandle>::new());
        loop {
            let text = tokio::select! {
                Some(done) = posts.join_next() => {
                    done.ok().and_then(|id: String| requests.remove(&id));
                    continue;
                }
                Some(text) = outgoing.recv(), if posts.len() < self.connection.max_calls.saturating_mul(2) => text,
                else => return,
            };
            let message = match Message::parse(text) {
                Ok(message) => message,
                Err(invalid) => {
                    tracing::error!(server = &*self.connection.server, %invalid, "a message could not be sent");
                    continue;
                }
            };
            match message.method() {
                // What follows these must not overtake them.
                "notifications/initialized" => self.begin_session(&message).await,
                "logging/setLevel" => self.errand(&message).await,
                method => {
                    if method == "notifications/cancelled" {
                        message.params().get("requestId").and_then(|id| requests.remove(id)).inspect(|it| it.abort());
                        // Without sessions, closing the request's stream is the cancellation.
                        if self.connection.is_stateless() {
                            continue;
                        }
                    }
                    let (carrier, id) = (self.clone(), (message.kind() == Kind::Request).then(|| message.id().into()));
                    let post = posts.spawn(async move {
                        if message.kind() == Kind::Request && carrier.connection.waits_for(message.id()) {
                            carrier.call(&message).await;
                        } else {
                            carrier.errand(&message).await;
                        }
                        if message.kind() == Kind::Request { message.id().to_owned() } else { String::new() }
                    });
                    requests.extend(id.map(|id| (id, post)));
                }
            }
        }
    }

    /// Sends a message for which nobody waits.
    async fn errand(self: &Arc<Self>, message: &Message) {
        let outcome = timeout(ERRAND, self.post(message)).await.unwrap_or_else(|_| Err(Fault::silence(ERRAND)));
        if let Err(Fault { what, .. }) = outcome {
            tracing::warn!(server = &*self.connection.server, method = message.method(), "the server {what}");
        }
    }

    /// Sends a request and settles its flight, which is what limits its time.
    async fn call(self: &Arc<Self>, request: &Message) {
        let outcome = match request.method() {
            "initialize" => self.initialize(request).await,
            "server/discover" => self.post(request).await,
            _ => self.persist(request).await,
        };
        let Fault { what, cause } = match outcome {
            Ok(reply) => return reply.into_iter().for_each(|reply| self.connection.receive(reply, None)),
            Err(fault) => fault,
        };
        // Other calls may be doing well, and the last of them to fail will end it.
        let is_down = matches!(cause, Cause::Unsent | Cause::Unavailable | Cause::SignIn);
        if (is_down && !self.connection.serves_others(request.id())) || request.method() == "initialize" {
            self.connection.close(&what);
        } else {
            self.connection.reject(request.id(), self.connection.error(&what));
        }
    }

    /// Posts a request, again where that is safe.
    async fn persist(self: &Arc<Self>, request: &Message) -> Result<Option<Message>, Fault> {
        let (mut pauses, mut may_renew, mut may_relist) = (RETRIES.into_iter(), true, request.method() == "tools/call");
        loop {
            drop(self.renewing.read().await);
            let fault = match self.post(request).await {
                Ok(Some(reply)) if self.connection.is_stateless() => {
                    let mismatch = reply.outcome().is_err_and(|error| error.code == code::HEADER_MISMATCH);
                    if mismatch && std::mem::take(&mut may_relist) && self.relist().await {
                        continue;
                    }
                    return Ok(Some(self.mirrors.learn(&self.connection.server, request, reply)));
                }
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            let is_safe = match &fault.cause {
                Cause::SessionLost(lost) if std::mem::take(&mut may_renew) => {
                    self.renew_session(lost.clone()).await?;
                    continue;
                }
                Cause::Unsent => true,
                Cause::Unavailable | Cause::Passing => only_reads(request),
                _ => false,
            };
            let Some(pause) = pauses.next().filter(|_| is_safe) else { return Err(fault) };
            sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }

    /// Reads the tools again, to learn which arguments they want as headers.
    async fn relist(&self) -> bool {
        self.connection.read_list(List::Tools, self.limit).await.is_ok()
    }

    /// One attempt. It returns a request's reply, unless that is to come on another stream.
    async fn post(self: &Arc<Self>, message: &Message) -> Result<Option<Message>, Fault> {
        let (mut request, session) = self.request(Method::POST);
        request =
            request.header(CONTENT_TYPE, "application/json").header(ACCEPT, "application/json, text/event-stream");
        if self.connection.is_stateless() || message.method() == "server/discover" {
            let mirrors = headers::mirroring(message, &self.mirrors.of(message));
            request = mirrors.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        }
        // A server that is traced at its HTTP layer does not look into the body.
        let meta = message.meta();
        let trace =
            ["traceparent", "tracestate"].into_iter().filter_map(|name| Some((name, meta.string(name)?.parse().ok()?)));
        request = trace
            .fold(request, |request, (name, value): (_, reqwest::header::HeaderValue)| request.header(name, value));
        let response = request.body(message.text().to_owned()).send().await?;
        if !response.status().is_success() {
            return self.refusal(response, session, Some(message)).await.map(Some);
        }
        if message.method() == "initialize" {
            self.session.lock().id = response.headers().get(headers::SESSION).cloned();
        }
        if message.kind() != Kind::Request || response.status() == 202 || self.session.lock().endpoint.is_some() {
            return Ok(None);
        }
        self.read_answer(response, message.id()).await.map(Some)
    }

    /// A request with the configured headers and those of the session, whose id is returned too.
    fn request(&self, method: Method) -> (RequestBuilder, Option<reqwest::header::HeaderValue>) {
        let Session { id, version, endpoint, .. } = &*self.session.lock();
        let mut all = self.headers.clone();
        all.extend(id.clone().map(|id| (reqwest::header::HeaderName::from_static(headers::SESSION), id)));
        all.extend(
            version.clone().map(|version| (reqwest::header::HeaderName::from_static(headers::VERSION), version)),
        );
        (self.http.request(method, endpoint.as_ref().unwrap_or(&self.url).clone()).headers(all), id.clone())
    }
}
