//! Why an HTTP exchange failed, in the terms that decide whether to try again. No text holds the URL, which may be a
//! secret.

use std::time::Duration;

use reqwest::Response;
use reqwest::header::HeaderValue;
use towline_wire::{Kind, Message, Object, Payload};

use super::Carrier;

/// How the failure of a server that wants credentials begins.
pub(crate) const SIGN_IN: &str = "wants sign-in";

pub(super) struct Fault {
    /// What the server did.
    pub(super) what: String,
    pub(super) cause: Cause,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Cause {
    /// No connection was made, so nothing ran.
    Unsent,
    /// A proxy says that the server is down.
    Unavailable,
    /// It may do better next time, and may have acted this time.
    Passing,
    SignIn,
    /// It does not know this session, and so did not act.
    SessionLost(HeaderValue),
    /// The URL does not take this kind of request.
    Unsupported,
    Other,
}

pub(super) fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

impl Fault {
    pub(super) fn new(cause: Cause, what: impl Into<String>) -> Self {
        Self { what: what.into(), cause }
    }

    pub(super) fn silence(limit: Duration) -> Self {
        Self::new(Cause::Passing, format!("did not answer within {} s", limit.as_secs()))
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        match error.is_connect() {
            true => Self::new(Cause::Unsent, format!("can't be reached: {}", root_cause(error))),
            false => Self::new(Cause::Passing, format!("broke off before it had answered: {}", root_cause(error))),
        }
    }
}

impl Carrier {
    /// Reads an error status. It is the reply to `sent` when it brings a JSON-RPC error that says all there is to say.
    pub(super) async fn refusal(
        &self,
        response: Response,
        session: Option<HeaderValue>,
        sent: Option<&Message>,
    ) -> Result<Message, Fault> {
        let status = response.status();
        // The status says enough if the body can't be read.
        let body = self.read_body(response).await.unwrap_or_default();
        let error = match Payload::parse(body.clone()) {
            Ok(Payload::One(reply)) if reply.kind() == Kind::Response && reply.outcome().is_err() => Some(reply),
            _ => None,
        };
        let text = self.stderr.redact(&body);
        let object = Object::or_empty(&text);
        let said = object.child("error").string("message").unwrap_or(text.as_str().into());
        let said = said.lines().next().filter(|line| !line.starts_with('<')).unwrap_or_default().trim();
        let answered =
            if said.is_empty() { format!("answered {status}") } else { format!("answered {status}: {said:.200}") };
        let request = sent.filter(|sent| sent.kind() == Kind::Request);
        let is_reply = error.as_ref().zip(request).is_some_and(|(error, request)| error.id() == request.id());
        // The specification says 404. The official TypeScript examples, and so many servers, say 400. One that answers
        // the request's own id about something else may have run it.
        let names_session = said.to_ascii_lowercase().contains("session");
        let is_lost = (status == 404 && (names_session || !is_reply)) || (status == 400 && names_session && !is_reply);
        let (cause, what) = match (status.as_u16(), session, error.zip(request)) {
            (401, ..) => {
                let advice = "Towline can't sign in by OAuth, so give it a valid token in the server's headers";
                (Cause::SignIn, format!("{SIGN_IN} ({status}); {advice}"))
            }
            (_, Some(session), _) if is_lost => (Cause::SessionLost(session), answered),
            (502..=504, ..) => (Cause::Unavailable, answered),
            (408 | 429, ..) => (Cause::Passing, answered),
            (.., Some((error, request))) if is_reply || status == 400 => {
                return Message::parse(error.rewrite(Some(request.id()), None))
                    .map_err(|_| Fault::new(Cause::Other, answered));
            }
            (300..400, ..) => (Cause::Other, format!("answered {status}; set its url to where that leads")),
            (400 | 404 | 405, ..) => (Cause::Unsupported, answered),
            (500, ..) => (Cause::Passing, answered),
            _ => (Cause::Other, answered),
        };
        Err(Fault { what, cause })
    }
}
