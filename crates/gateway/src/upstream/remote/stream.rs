//! Reads what a remote server sends: a JSON body, or an event stream that may be resumed.

use std::time::Duration;

use backon::Retryable;
use bytes::{Buf, Bytes};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, Response};
use tokio::time::sleep;
use towline_wire::{Kind, Line, Message, Payload, headers, sse};

use super::fault::{Cause, Fault};
use super::{HttpTransport, retries};

const EVENT_STREAM: &str = "text/event-stream";
/// The pause before a stream is opened again, unless the server names one.
const PAUSE: Duration = Duration::from_millis(250);
/// A pause that the server names is held between these two.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(super) struct EventStream {
    response: Response,
    parser: sse::Parser,
    limit: usize,
    unparsed: Bytes,
    pub(super) last_id: Option<String>,
    retry: Option<Duration>,
    pub(super) has_had_data: bool,
}

fn content_type(response: &Response) -> String {
    let value = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    value.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn too_large(limit: usize) -> Fault {
    Fault::new(Cause::Other, Line::too_long("sent a message that", limit).message)
}

fn not_mcp(response: &Response) -> Fault {
    let kind = content_type(response);
    Fault::new(Cause::Other, format!("answered with \"{kind:.100}\", not MCP; check that its url is an MCP endpoint"))
}

impl EventStream {
    /// `earlier` is the stream that this one resumes.
    fn new(response: Response, limit: usize, earlier: Option<&Self>) -> Self {
        let last_id = earlier.and_then(|earlier| earlier.last_id.clone());
        let retry = earlier.and_then(|earlier| earlier.retry);
        Self {
            response,
            parser: sse::Parser::new(limit),
            limit,
            unparsed: Bytes::new(),
            last_id,
            retry,
            has_had_data: false,
        }
    }

    pub(super) fn names_pause(&self) -> bool {
        self.retry.is_some()
    }

    /// How long to wait before the stream that follows `earlier` is opened.
    pub(super) fn pause(earlier: Option<&Self>) -> Duration {
        match earlier.and_then(|events| events.retry) {
            Some(named) => named.clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
            None => PAUSE,
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<sse::Event>, Fault> {
        loop {
            let mut rest = &*self.unparsed;
            let event = self.parser.next(&mut rest).map_err(|_| too_large(self.limit))?;
            self.unparsed.advance(self.unparsed.len() - rest.len());
            if let Some(event) = event {
                if let Some(id) = &event.id {
                    self.last_id = Some(id.clone());
                }
                if let Some(millis) = event.retry {
                    self.retry = Some(Duration::from_millis(millis));
                }
                if !event.data.is_empty() {
                    self.has_had_data = true;
                }
                return Ok(Some(event));
            }
            // In a flood, the calls get to empty their mailboxes before more arrives.
            tokio::task::consume_budget().await;
            let Some(chunk) = self.response.chunk().await? else { return Ok(None) };
            self.unparsed = chunk;
        }
    }
}

impl HttpTransport {
    /// Opens the session's own stream, or the rest of `earlier`.
    pub(super) async fn get(&self, earlier: Option<&EventStream>) -> Result<EventStream, Fault> {
        let (mut request, session_id) = self.request(Method::GET);
        if let Some(last_id) = earlier.and_then(|events| events.last_id.as_ref()) {
            request = request.header(headers::LAST_EVENT_ID, last_id);
        }
        let response = self.send(request.header(ACCEPT, EVENT_STREAM)).await?;
        if !response.status().is_success() {
            return Err(self.read_refusal(response).await.into_fault(session_id));
        }
        if content_type(&response) != EVENT_STREAM {
            return Err(not_mcp(&response));
        }
        Ok(EventStream::new(response, self.limit, earlier))
    }

    pub(super) async fn read_body(&self, mut response: Response) -> Result<Vec<u8>, Fault> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > self.limit {
                return Err(too_large(self.limit));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// Reads the answer to the request with the raw id `id`, up to its reply.
    pub(super) async fn read_answer(&self, response: Response, id: &str) -> Result<Message, Fault> {
        let unanswered = || Fault::new(Cause::Transient, "ended its answer without a reply");
        let mut events = match content_type(&response).as_str() {
            EVENT_STREAM => EventStream::new(response, self.limit, None),
            "application/json" => {
                let body = self.read_body(response).await?;
                return self.receive_payload(body, Some(id))?.ok_or_else(unanswered);
            }
            _ => return Err(not_mcp(&response)),
        };
        loop {
            let fault = match self.read_events(&mut events, Some(id)).await {
                Ok(Some(reply)) => return Ok(reply),
                Ok(None) => unanswered(),
                Err(fault) => fault,
            };
            let can_resume = events.last_id.is_some() && !self.connection.is_stateless();
            if fault.cause != Cause::Transient || !can_resume {
                return Err(fault);
            }
            events = self.resume(&events).await.ok_or(fault)?;
        }
    }

    /// Returns `None` when the stream is lost. Whatever the cause, the request may have run, so it must not be sent
    /// again.
    async fn resume(&self, earlier: &EventStream) -> Option<EventStream> {
        let attempt = || async {
            sleep(EventStream::pause(Some(earlier))).await;
            self.get(Some(earlier)).await
        };
        let as_asked = |fault: &Fault, pause: Option<Duration>| pause.map(|pause| fault.pause(pause));
        attempt.retry(retries()).when(Fault::may_pass).adjust(as_asked).await.ok()
    }

    /// Passes a stream's messages on, until it ends or brings the reply to the request `id`.
    pub(super) async fn read_events(
        &self,
        events: &mut EventStream,
        id: Option<&str>,
    ) -> Result<Option<Message>, Fault> {
        while let Some(event) = events.next().await? {
            if event.data.is_empty() || event.name.is_some_and(|name| name != "message") {
                continue;
            }
            match self.receive_payload(event.data, id) {
                Ok(None) => {}
                Ok(reply) => return Ok(reply),
                Err(Fault { what, .. }) => tracing::warn!(server = &*self.connection.server, "the server {what}"),
            }
        }
        Ok(None)
    }

    /// Passes on the messages in `bytes`, except for the reply to the request `id`, on whose stream they came.
    fn receive_payload(&self, mut bytes: Vec<u8>, id: Option<&str>) -> Result<Option<Message>, Fault> {
        self.mask(&mut bytes);
        let messages = match Payload::parse(bytes) {
            Ok(payload) => payload.into_messages(),
            Err(invalid) => vec![Err(invalid)],
        };
        let mut reply = None;
        for message in messages {
            match message {
                Ok(message) if message.kind() == Kind::Response && Some(message.id().trim_matches('"')) == id => {
                    reply = Some(message);
                }
                Ok(message) if message.is_unaddressed_error() && id.is_some() => {
                    reply = Message::parse(message.rewrite(id, None)).ok();
                }
                Ok(message) => self.connection.receive(message, id.and_then(|id| id.parse().ok())),
                Err(invalid) => {
                    let what = format!("sent an invalid message: {invalid}");
                    self.connection.skip(&invalid.text, self.connection.error(&what));
                    return Err(Fault::new(Cause::Other, what));
                }
            }
        }
        Ok(reply)
    }
}
