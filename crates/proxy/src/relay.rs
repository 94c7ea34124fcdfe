//! What all the HTTP services share: passing a request on and its response back, and answering with a failure.

use std::fmt::Display;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE, HeaderName, UPGRADE};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio_util::task::TaskTracker;

use crate::Destination;

type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Body = UnsyncBoxBody<Bytes, BoxError>;
pub(crate) type Request = http::Request<Incoming>;
pub(crate) type Response = http::Response<Body>;

/// These headers are about one connection, and don't travel on.
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// Most programs show only the status line when a tunnel is refused, and only so much of it is useful.
const MAX_REASON_PHRASE: usize = 500;

/// Why a request goes nowhere, in words that an agent can pass on.
#[derive(Debug)]
pub(crate) struct Failure {
    status: StatusCode,
    text: String,
}

impl Failure {
    pub(crate) fn new(status: StatusCode, text: impl Into<String>) -> Self {
        Self { status, text: text.into() }
    }

    /// `why` is a sentence that starts in lower case.
    pub(crate) fn refused(destination: &Destination, why: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, format!("Towline's sandbox refused the connection to {destination}: {why}"))
    }

    pub(crate) fn unreachable(what: impl Display, error: impl Display) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, format!("Towline's sandbox could not reach {what}: {error}"))
    }

    pub(crate) fn malformed(problem: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, format!("Towline's sandbox can't read this request: {problem}"))
    }

    pub(crate) fn into_response(self) -> Response {
        let printable = self.text.chars().map(|it| if it.is_ascii_graphic() { it } else { ' ' });
        let phrase: String = printable.take(MAX_REASON_PHRASE).collect();
        let mut response = Response::new(body_of(self.text + "\n"));
        *response.status_mut() = self.status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        if let Ok(phrase) = hyper::ext::ReasonPhrase::try_from(phrase) {
            response.extensions_mut().insert(phrase);
        }
        response
    }
}

pub(crate) fn body_of(text: impl Into<Bytes>) -> Body {
    Full::new(text.into()).map_err(BoxError::from).boxed_unsync()
}

/// Removes the headers that are about one connection, apart from the wish to upgrade it.
fn strip_hop_by_hop(headers: &mut HeaderMap) {
    let upgrade = headers.get(UPGRADE).cloned();
    let connection = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<_> =
        connection.flat_map(|list| list.split(',')).filter_map(|name| name.trim().parse().ok()).collect();
    for name in named.into_iter().chain(HOP_BY_HOP.map(HeaderName::from_static)) {
        headers.remove(name);
    }
    if let Some(upgrade) = upgrade.filter(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(UPGRADE, upgrade);
    }
}

/// The way back for one request.
pub(crate) struct WayBack {
    upgrade: OnUpgrade,
    tasks: TaskTracker,
}

impl WayBack {
    /// Makes `request` fit to travel on.
    pub(crate) fn of(request: &mut Request, tasks: &TaskTracker) -> Self {
        strip_hop_by_hop(request.headers_mut());
        Self { upgrade: hyper::upgrade::on(request), tasks: tasks.clone() }
    }

    /// Passes a response back as its body comes. After a switch to WebSocket, it joins the two connections.
    pub(crate) fn pass<B>(self, mut response: http::Response<B>) -> Response
    where
        B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let far = hyper::upgrade::on(&mut response);
            self.tasks.spawn(async move {
                if let (Ok(near), Ok(far)) = tokio::join!(self.upgrade, far) {
                    // Either side learns of a failure by the end of its connection.
                    tokio::io::copy_bidirectional(&mut TokioIo::new(near), &mut TokioIo::new(far)).await.ok();
                }
            });
        }
        strip_hop_by_hop(response.headers_mut());
        *response.version_mut() = http::Version::HTTP_11;
        response.map(|body| body.map_err(Into::into).boxed_unsync())
    }
}

/// Sends one request over a new connection, which ends with its response.
pub(crate) async fn send<B>(stream: TcpStream, request: http::Request<B>) -> hyper::Result<http::Response<Incoming>>
where
    B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    // Its failure reaches the response, or that response's body.
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await
}
