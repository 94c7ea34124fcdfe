//! Why an HTTP exchange failed, in the terms that decide whether to try again. No text holds the URL, which may be a
//! secret.

use std::time::Duration;

use reqwest::header::HeaderValue;
use reqwest::{Response, StatusCode};
use towline_base::http;
use towline_wire::{Kind, Message, Object, Payload};

use super::HttpTransport;
use crate::Challenge;
use crate::upstream::Failure;

/// The longest that a `Retry-After` makes Towline wait.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub(super) struct Fault {
    /// This says what the server did.
    pub(super) what: String,
    pub(super) cause: Cause,
    /// How long the server has asked to be left alone.
    pub(super) retry_after: Duration,
    /// This is for the server's account, if the answer was 401 or 403.
    pub(super) challenge: Option<Box<Challenge>>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Cause {
    /// No connection was made, so nothing ran.
    Unsent,
    /// A proxy says that the server is down.
    Unavailable,
    /// It may do better next time, and may have acted this time.
    Transient,
    SignIn,
    /// It does not know this session, and so did not act.
    SessionLost(HeaderValue),
    /// The URL does not take this kind of request.
    Unsupported,
    Other,
}

impl Fault {
    pub(super) fn new(cause: Cause, what: impl Into<String>) -> Self {
        Self { what: what.into(), cause, retry_after: Duration::ZERO, challenge: None }
    }

    /// Lengthens the `usual` pause before the next attempt to what the server has asked for.
    pub(super) fn pause(&self, usual: Duration) -> Duration {
        usual.max(self.retry_after.min(LONGEST_WAIT))
    }

    pub(super) fn timed_out(limit: Duration) -> Self {
        Self::new(Cause::Transient, format!("did not answer within {} s", limit.as_secs()))
    }

    /// Whether the same may work when it is tried again. This does not say that trying again is safe.
    pub(super) fn may_pass(&self) -> bool {
        matches!(self.cause, Cause::Unsent | Cause::Unavailable | Cause::Transient)
    }

    /// Makes this the reason for which a connection ends.
    pub(super) fn to_failure(&self) -> Failure {
        Failure {
            what: self.what.clone(),
            wants_sign_in: self.cause == Cause::SignIn,
            retry_after: self.pause(Duration::ZERO),
        }
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        if error.is_connect() {
            Self::new(Cause::Unsent, format!("can't be reached: {}", http::cause(error)))
        } else {
            Self::new(Cause::Transient, format!("broke off before it had answered: {}", http::cause(error)))
        }
    }
}

/// An HTTP response with an error status.
pub(super) struct Refusal {
    status: StatusCode,
    retry_after: Duration,
    /// This is the first line of what the body says, without secrets. It may be empty.
    reason: String,
    /// This is the body, if that is a JSON-RPC error.
    rpc_error: Option<Message>,
    challenge: Option<Box<Challenge>>,
}

impl HttpTransport {
    pub(super) async fn read_refusal(&self, response: Response) -> Refusal {
        let status = response.status();
        let retry_after = http::retry_after(&response);
        let challenge = response.extensions().get::<Challenge>().cloned().map(Box::new);
        // The status says enough if the body can't be read.
        let mut body = self.read_body(response).await.unwrap_or_default();
        self.mask(&mut body);
        let reason = reason_in(&self.stderr.redact(&body));
        let rpc_error = match Payload::parse(body) {
            Ok(Payload::One(reply)) if reply.kind() == Kind::Response && reply.outcome().is_err() => Some(reply),
            _ => None,
        };
        Refusal { status, retry_after, reason, rpc_error, challenge }
    }
}

/// Returns the first line of a body's JSON-RPC error message or plain text. A page of HTML gives nothing.
fn reason_in(body: &str) -> String {
    let message = Object::or_empty(body).child("error").string("message");
    let first_line = message.as_deref().unwrap_or(body).lines().next().unwrap_or_default();
    if first_line.starts_with('<') { String::new() } else { first_line.trim().to_owned() }
}

impl Refusal {
    /// Makes the reply to `sent`, if the body is a JSON-RPC error that says all there is to say. `session` is the id
    /// that `sent` went with.
    pub(super) fn into_reply(self, sent: &Message, session: Option<HeaderValue>) -> Result<Message, Fault> {
        let rpc_error = match &self.rpc_error {
            Some(error) if sent.kind() == Kind::Request => error,
            _ => return Err(self.into_fault(session)),
        };
        let answers_request = rpc_error.id() == sent.id();
        if let Some(fault) = self.transport_fault(session, answers_request) {
            return Err(fault);
        }
        if !answers_request && self.status != StatusCode::BAD_REQUEST {
            return Err(self.status_fault());
        }
        Message::parse(rpc_error.rewrite(Some(sent.id()), None)).map_err(|_| self.fault(Cause::Other))
    }

    /// Judges a refusal that is no request's reply.
    pub(super) fn into_fault(self, session: Option<HeaderValue>) -> Fault {
        self.transport_fault(session, false).unwrap_or_else(|| self.status_fault())
    }

    /// Returns the faults that count even when the body is a JSON-RPC error.
    fn transport_fault(&self, session: Option<HeaderValue>, answers_request: bool) -> Option<Fault> {
        if self.status == StatusCode::UNAUTHORIZED {
            let advice = "put a valid token in its headers, or remove Authorization from them to sign in with OAuth";
            let what = format!("wants sign-in ({}); {advice}", self.status);
            return Some(Fault { what, ..self.fault(Cause::SignIn) });
        }
        if self.challenge.as_ref().is_some_and(|challenge| !challenge.headers.is_empty()) {
            return Some(self.fault(Cause::Other));
        }
        if let Some(session) = session
            && self.means_lost_session(answers_request)
        {
            return Some(self.fault(Cause::SessionLost(session)));
        }
        match self.status.as_u16() {
            502..=504 => Some(self.fault(Cause::Unavailable)),
            408 | 429 => Some(self.fault(Cause::Transient)),
            _ => None,
        }
    }

    /// The specification says 404. The official TypeScript examples, and so many servers, say 400, and only their words
    /// tell that from any other bad request. A server that answers the request's own id about something else may have
    /// run it.
    fn means_lost_session(&self, answers_request: bool) -> bool {
        let names_session = self.reason.to_ascii_lowercase().contains("session");
        match self.status {
            StatusCode::NOT_FOUND => names_session || !answers_request,
            StatusCode::BAD_REQUEST => names_session && !answers_request,
            _ => false,
        }
    }

    fn status_fault(&self) -> Fault {
        match self.status.as_u16() {
            300..400 => Fault::new(Cause::Other, format!("answered {}; set its url to where that leads", self.status)),
            400 | 404 | 405 => self.fault(Cause::Unsupported),
            500 => self.fault(Cause::Transient),
            _ => self.fault(Cause::Other),
        }
    }

    fn fault(&self, cause: Cause) -> Fault {
        let Self { status, reason, .. } = self;
        let mut what = format!("answered {status}");
        if !reason.is_empty() {
            what += &format!(": {reason:.200}");
        }
        if !self.retry_after.is_zero() {
            what += &format!("; try again in {} s", self.retry_after.as_secs().max(1));
        }
        Fault { what, cause, retry_after: self.retry_after, challenge: self.challenge.clone() }
    }
}
