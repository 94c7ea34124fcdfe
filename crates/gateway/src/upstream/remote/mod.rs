//! Carries a connection over HTTP: Streamable HTTP in either era, or the older HTTP+SSE.
//!
//! Each message is a POST of its own. A request is sent again only when that is safe: it never left, the server refused
//! it unread, or it only reads. When the server is down the connection ends as a process would, so the supervisor's
//! backoff and breaker apply.

mod fault;
mod mirror;
mod session;
mod signed;
mod stream;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use tokio::sync::{RwLock, mpsc};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use towline_base::http;
use towline_base::retry::Backoff;
use towline_wire::{Kind, Message, code, headers};

use self::fault::{Cause, Fault, LONGEST_WAIT};
use self::mirror::MirroredByTool;
use self::session::RemoteSession;
use super::{Connection, Link, Stderr};
use crate::{Account, Challenge, List, Remote, RemoteKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The time limit of what has no call to bring its own: a notification, an answer, or a new session.
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;

/// The pauses before the second and the third attempt, which are at most 200 ms and 800 ms.
fn retries() -> ExponentialBuilder {
    let backoff = Backoff { first: Duration::from_millis(200), longest: Duration::from_millis(800) };
    backoff.builder().with_factor(4.0).with_max_times(2)
}

struct HttpTransport {
    connection: Arc<Connection>,
    http: reqwest::Client,
    url: Url,
    headers: HeaderMap,
    account: Option<Arc<dyn Account>>,
    /// This is how the server refused `server/discover`, if that was with a challenge.
    refused_probe: Mutex<Option<Box<Challenge>>>,
    kind: RemoteKind,
    /// The most bytes in one message.
    limit: usize,
    stderr: Arc<Stderr>,
    session: Mutex<RemoteSession>,
    /// This is held for writing while a lost session is replaced.
    renewing: RwLock<()>,
    mirrored: MirroredByTool,
}

/// Builds an HTTP client for one server, with cookies of its own. The limits on an answer count its bytes once they are
/// decompressed.
pub(crate) async fn client(url: &Url) -> Result<reqwest::Client, String> {
    let builder = http::builder(url.as_str())
        .redirect(same_origin_redirects(url))
        .cookie_store(true)
        .gzip(true)
        .deflate(true)
        .brotli(true)
        .zstd(true)
        .connect_timeout(CONNECT_TIMEOUT)
        .user_agent(concat!("towline/", env!("CARGO_PKG_VERSION")));
    http::build(builder).await
}

/// Follows only 307 and 308 within the origin of `url`. Another origin would get the headers, and the other statuses
/// turn a POST into a GET.
fn same_origin_redirects(url: &Url) -> Policy {
    let origin = url.origin();
    Policy::custom(move |next| {
        let keeps_method = matches!(next.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        if keeps_method && next.url().origin() == origin && next.previous().len() < MAX_REDIRECTS {
            next.follow()
        } else {
            next.stop()
        }
    })
}

pub(crate) fn open(
    connection: Arc<Connection>,
    outgoing: mpsc::Receiver<String>,
    remote: &Remote,
    account: Option<Arc<dyn Account>>,
    http: reqwest::Client,
    limit: usize,
    stderr: Arc<Stderr>,
) -> Link {
    let transport = Arc::new(HttpTransport {
        connection: connection.clone(),
        http,
        url: remote.url.clone(),
        headers: remote.headers.clone(),
        account,
        refused_probe: Mutex::default(),
        kind: remote.kind,
        limit,
        stderr,
        session: Mutex::default(),
        renewing: RwLock::default(),
        mirrored: MirroredByTool::default(),
    });
    Link { connection, pid: None, task: tokio::spawn(transport.run(outgoing)) }
}

/// Whether sending a request twice does no more than sending it once.
fn only_reads(request: &Message) -> bool {
    let method = request.method();
    let reads = matches!(method, "resources/read" | "prompts/get" | "completion/complete" | "tasks/get" | "tasks/list");
    (reads || List::asked_by(method).is_some()) && !request.params().has("requestState")
}

/// The POSTs that are under way. Dropping this aborts them.
#[derive(Default)]
struct Posts {
    /// Each task returns the raw id of its request, if it has sent one.
    tasks: JoinSet<Option<String>>,
    by_request_id: HashMap<String, AbortHandle>,
}

impl Posts {
    fn spawn(&mut self, transport: Arc<HttpTransport>, message: Message) {
        if message.kind() != Kind::Request {
            self.tasks.spawn(async move {
                transport.post_unawaited(&message).await;
                None
            });
            return;
        }
        let id = message.id().to_owned();
        let task = self.tasks.spawn(async move {
            if transport.connection.waits_for(message.id()) {
                transport.call(&message).await;
            } else {
                transport.post_unawaited(&message).await;
            }
            Some(message.id().to_owned())
        });
        self.by_request_id.insert(id, task);
    }

    /// Aborts the POST that a `notifications/cancelled` names.
    fn cancel(&mut self, notice: &Message) {
        if let Some(id) = notice.params().get("requestId")
            && let Some(task) = self.by_request_id.remove(id)
        {
            task.abort();
        }
    }
}

impl HttpTransport {
    async fn run(self: Arc<Self>, outgoing: mpsc::Receiver<String>) {
        tokio::select! {
            () = self.send_all(outgoing) => {}
            _ = self.connection.closed() => {}
        }
        self.end_session().await;
    }

    async fn send_all(self: &Arc<Self>, mut outgoing: mpsc::Receiver<String>) {
        let mut posts = Posts::default();
        let max_posts = self.connection.max_calls.saturating_mul(2);
        loop {
            tokio::select! {
                Some(finished) = posts.tasks.join_next() => {
                    if let Ok(Some(id)) = finished {
                        posts.by_request_id.remove(&id);
                    }
                }
                Some(text) = outgoing.recv(), if posts.tasks.len() < max_posts => self.dispatch(text, &mut posts).await,
                else => return,
            }
        }
    }

    async fn dispatch(self: &Arc<Self>, text: String, posts: &mut Posts) {
        let message = match Message::parse(text) {
            Ok(message) => message,
            Err(invalid) => {
                tracing::error!(server = &*self.connection.server, %invalid, "a message could not be sent");
                return;
            }
        };
        match message.method() {
            // These two are awaited here, since what follows must not overtake them.
            "notifications/initialized" => self.begin_session(&message).await,
            "logging/setLevel" => self.post_unawaited(&message).await,
            "notifications/cancelled" => {
                posts.cancel(&message);
                // Without sessions, closing the request's stream is the cancellation.
                if !self.connection.is_stateless() {
                    posts.spawn(self.clone(), message);
                }
            }
            _ => posts.spawn(self.clone(), message),
        }
    }

    /// Sends a message for whose outcome no call waits, so a failure is only logged.
    async fn post_unawaited(self: &Arc<Self>, message: &Message) {
        let fault = match timeout(BACKGROUND_TIMEOUT, self.post(message)).await {
            Ok(Ok(_)) => return,
            Ok(Err(fault)) => fault,
            Err(_) => Fault::timed_out(BACKGROUND_TIMEOUT),
        };
        tracing::warn!(server = &*self.connection.server, method = message.method(), "the server {}", fault.what);
    }

    /// Sends a request, and gives the outcome to the call that waits for it. That call is what limits its time.
    async fn call(self: &Arc<Self>, request: &Message) {
        let mut outcome = match request.method() {
            "initialize" => self.initialize(request).await,
            "server/discover" => self.post(request).await,
            _ => self.post_with_retries(request).await,
        };
        self.settle_sign_in(request, &mut outcome).await;
        match outcome {
            Ok(Some(reply)) => self.connection.receive(reply, None),
            Ok(None) => {}
            Err(fault) => self.fail(request, &fault),
        }
    }

    /// Fails one request, or the whole connection if the server is down.
    fn fail(&self, request: &Message, fault: &Fault) {
        let seems_down = matches!(fault.cause, Cause::Unsent | Cause::Unavailable | Cause::SignIn);
        // Some servers, and the proxies before them, answer like this to any method that they don't know.
        let may_be_legacy =
            request.method() == "server/discover" && fault.cause != Cause::Unsent && self.connection.is_probed();
        // Other calls may be doing well, and the last of them to fail will end the connection.
        let is_down = seems_down && !may_be_legacy && !self.connection.has_calls(Some(request.id()));
        if is_down || request.method() == "initialize" {
            self.connection.close(fault.to_failure());
        } else {
            self.connection.reject(request.id(), self.connection.error(&fault.what));
        }
    }

    /// Posts a request, and again where that is safe. Besides the retries, it gets one new session and one fresh list
    /// of the tools.
    async fn post_with_retries(self: &Arc<Self>, request: &Message) -> Result<Option<Message>, Fault> {
        let mut pauses = retries().build();
        let mut may_renew = true;
        let mut may_relist = request.method() == "tools/call";
        loop {
            self.wait_for_renewal().await;
            match self.post(request).await {
                Ok(Some(reply)) if self.connection.is_stateless() => {
                    if may_relist && reply.outcome().is_err_and(|error| error.code == code::HEADER_MISMATCH) {
                        may_relist = false;
                        // Reading the tools again teaches which arguments they want as headers.
                        if self.connection.read_list(List::Tools, self.limit).await.is_ok() {
                            continue;
                        }
                    }
                    return Ok(Some(self.mirrored.learn(&self.connection.server, request, reply)));
                }
                Ok(reply) => return Ok(reply),
                Err(Fault { cause: Cause::SessionLost(lost), .. }) if may_renew => {
                    may_renew = false;
                    self.renew_session(lost).await?;
                }
                Err(fault) => {
                    let is_safe = fault.cause == Cause::Unsent || (fault.may_pass() && only_reads(request));
                    match pauses.next() {
                        Some(pause) if is_safe && fault.retry_after <= LONGEST_WAIT => sleep(fault.pause(pause)).await,
                        _ => return Err(fault),
                    }
                }
            }
        }
    }

    async fn wait_for_renewal(&self) {
        let _not_renewing = self.renewing.read().await;
    }

    /// Makes one attempt. It returns a request's reply, unless that is to come on another stream.
    async fn post(self: &Arc<Self>, message: &Message) -> Result<Option<Message>, Fault> {
        let (request, session_id) = self.request(Method::POST);
        let response = self.send(self.with_message(request, message)).await?;
        if !response.status().is_success() {
            let refusal = self.read_refusal(response).await;
            return refusal.into_reply(message, session_id).map(Some);
        }
        if message.method() == "initialize" {
            self.session.lock().id = response.headers().get(headers::SESSION).cloned();
        }
        let has_reply = message.kind() == Kind::Request
            && response.status() != StatusCode::ACCEPTED
            && self.session.lock().endpoint.is_none();
        if !has_reply {
            return Ok(None);
        }
        self.read_answer(response, message.id()).await.map(Some)
    }

    /// Adds a message to a request as its body, with the headers that go with it.
    fn with_message(&self, request: RequestBuilder, message: &Message) -> RequestBuilder {
        let mut request =
            request.header(CONTENT_TYPE, "application/json").header(ACCEPT, "application/json, text/event-stream");
        if self.connection.is_stateless() || message.method() == "server/discover" {
            for (name, value) in headers::mirroring(message, &self.mirrored.of(message)) {
                request = request.header(name, value);
            }
        }
        // A server that is traced at its HTTP layer does not look into the body.
        let meta = message.meta();
        for name in ["traceparent", "tracestate"] {
            if let Some(text) = meta.string(name)
                && let Ok(value) = HeaderValue::from_str(&text)
            {
                request = request.header(name, value);
            }
        }
        request.body(message.text().to_owned())
    }

    /// Starts a request with the configured headers and those of the session. Also returns the session's id.
    fn request(&self, method: Method) -> (RequestBuilder, Option<HeaderValue>) {
        let session = self.session.lock();
        let mut all_headers = self.headers.clone();
        if let Some(id) = &session.id {
            all_headers.insert(headers::SESSION, id.clone());
        }
        if let Some(version) = &session.version {
            all_headers.insert(headers::VERSION, version.clone());
        }
        let url = session.endpoint.as_ref().unwrap_or(&self.url);
        let request = self.http.request(method, url.clone()).headers(all_headers);
        (request, session.id.clone())
    }
}
