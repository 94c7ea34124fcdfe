//! Reads what a remote server sends: a JSON body, or an event stream that may be resumed.

use std::time::Duration;

use bytes::{Buf, Bytes};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, Response};
use tokio::time::sleep;
use towline_wire::{Kind, Line, Message, Payload, headers, sse};

use super::fault::{Cause, Fault};
use super::{Carrier, RETRIES};

const EVENT_STREAM: &str = "text/event-stream";
/// The pause before a stream is opened again, unless the server names one, and the range in which it may.
const PAUSE: Duration = Duration::from_millis(250);
const PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(60));

pub(super) struct Events {
    response: Response,
    parser: sse::Parser,
    limit: usize,
    unparsed: Bytes,
    pub(super) last_id: Option<String>,
    retry: Option<Duration>,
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

impl Events {
    /// `earlier` is the stream that this one resumes.
    fn new(response: Response, limit: usize, earlier: Option<&Self>) -> Self {
        let (last_id, retry) = earlier.map(|earlier| (earlier.last_id.clone(), earlier.retry)).unwrap_or_default();
        Self { response, parser: sse::Parser::new(limit), limit, unparsed: Bytes::new(), last_id, retry }
    }

    pub(super) fn pause(earlier: Option<&Self>) -> Duration {
        earlier.and_then(|events| events.retry).map_or(PAUSE, |retry| retry.clamp(PAUSES.0, PAUSES.1))
    }

    pub(super) async fn next(&mut self) -> Result<Option<sse::Event>, Fault> {
        loop {
            let mut rest = &*self.unparsed;
            let event = self.parser.next(&mut rest).map_err(|_| too_large(self.limit))?;
            self.unparsed.advance(self.unparsed.len() - rest.len());
            if let Some(event) = event {
                self.last_id = event.id.clone().or(self.last_id.take());
                self.retry = event.retry.map(Duration::from_millis).or(self.retry);
                return Ok(Some(event));
            }
            // In a flood, the calls get to empty their mailboxes before more arrives.
            tokio::task::consume_budget().await;
            let Some(chunk) = self.response.chunk().await? else { return Ok(None) };
            self.unparsed = chunk;
        }
    }
}

impl Carrier {
    /// Opens the session's own stream, or the rest of `earlier`.
    pub(super) async fn get(&self, earlier: Option<&Events>) -> Result<Events, Fault> {
        let (request, session) = self.request(Method::GET);
        let last_id = earlier.and_then(|events| events.last_id.as_ref());
        let request = last_id.into_iter().fold(request, |request, id| request.header(headers::LAST_EVENT_ID, id));
        let response = request.header(ACCEPT, EVENT_STREAM).send().await?;
        if !response.status().is_success() {
            return Err(self.refusal(response, session, None).await.err().unwrap_or_else(|| too_large(self.limit)));
        }
        if content_type(&response) != EVENT_STREAM {
            return Err(not_mcp(&response));
        }
        Ok(Events::new(response, self.limit, earlier))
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
        let unanswered = || Fault::new(Cause::Passing, "ended its answer without a reply");
        let mut events = match content_type(&response).as_str() {
            EVENT_STREAM => Events::new(response, self.limit, None),
            "application/json" => return self.take(self.read_body(response).await?, Some(id))?.ok_or_else(unanswered),
            _ => return Err(not_mcp(&response)),
        };
        loop {
            let fault = match self.read_events(&mut events, Some(id)).await {
                Ok(Some(reply)) => return Ok(reply),
                Ok(None) => unanswered(),
                Err(fault) => fault,
            };
            if fault.cause != Cause::Passing || events.last_id.is_none() || self.connection.is_stateless() {
                return Err(fault);
            }
            events = self.resume(&events).await.ok_or(fault)?;
        }
    }

    /// `None` when the stream is lost. Whatever the cause, the request may have run, so it must not be sent again.
    async fn resume(&self, earlier: &Events) -> Option<Events> {
        for extra in [Duration::ZERO].into_iter().chain(RETRIES) {
            sleep(Events::pause(Some(earlier)) + extra).await;
            match self.get(Some(earlier)).await {
                Err(Fault { cause: Cause::Unsent | Cause::Unavailable | Cause::Passing, .. }) => {}
                resumed => return resumed.ok(),
            }
        }
        None
    }

    /// Passes a stream's messages on, until it ends or brings the reply to the request `id`.
    pub(super) async fn read_events(&self, events: &mut Events, id: Option<&str>) -> Result<Option<Message>, Fault> {
        while let Some(event) = events.next().await? {
            if event.data.is_empty() || event.name.is_some_and(|name| name != "message") {
                continue;
            }
            match self.take(event.data, id) {
                Ok(None) => {}
                Ok(reply) => return Ok(reply),
                Err(Fault { what, .. }) => tracing::warn!(server = &*self.connection.server, "the server {what}"),
            }
        }
        Ok(None)
    }

    /// Passes on the messages in `bytes`, except for the reply to the request `id`, on whose stream they came.
    fn take(&self, bytes: Vec<u8>, id: Option<&str>) -> Result<Option<Message>, Fault> {
        let mut reply = None;
        for message in Payload::parse(bytes).map_or_else(|invalid| vec![Err(invalid)], Payload::into_messages) {
            match message {
                Ok(message) if message.kind() == Kind::Response && Some(message.id().trim_matches('"')) == id => {
                    reply = Some(message);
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
