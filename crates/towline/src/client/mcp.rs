//! Sends MCP messages to the daemon over Streamable HTTP, and reads what comes back.

use std::collections::{HashMap, VecDeque};

use anyhow::{Context, bail};
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use towline_wire::headers::{self, Mirrored};
use towline_wire::{Kind, Message, Object, Payload, code, json, sse};

use super::{Client, send};

/// The daemon has its own limit on messages; this one only bounds a stream that has gone wrong.
const MAX_MESSAGE: usize = 1 << 30;
/// Of a list, since a server may repeat a cursor.
const MAX_PAGES: usize = 1000;

/// A session's id, and the revision that it settled on.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Session {
    pub(crate) id: String,
    pub(crate) version: String,
}

pub(crate) struct Endpoint {
    client: Client,
    server: Option<String>,
    /// The arguments that each tool wants as headers, learned when the daemon first misses one.
    mirrored: Mutex<HashMap<String, Mirrored>>,
}

impl Endpoint {
    pub(crate) fn new(client: Client, server: Option<String>) -> Self {
        Self { client, server, mirrored: Mutex::default() }
    }

    pub(crate) fn request(&self, method: Method, session: Option<&Session>) -> anyhow::Result<RequestBuilder> {
        let path: Vec<_> = ["mcp"].into_iter().chain(self.server.as_deref()).collect();
        let request = self.client.request(method, &path)?.header(ACCEPT, "application/json, text/event-stream");
        Ok(match session {
            Some(session) => request.header(headers::SESSION, &session.id).header(headers::VERSION, &session.version),
            None => request,
        })
    }

    /// The daemon's `limits.message`, if one answers.
    pub(crate) async fn message_limit(&self) -> Option<usize> {
        let response = send(self.request(Method::GET, None).ok()?).await.ok()?;
        response.headers().get(headers::MESSAGE_LIMIT)?.to_str().ok()?.parse().ok()
    }

    /// Posts a message or a batch, in a session or to open one.
    pub(crate) async fn post(&self, session: Option<&Session>, text: &str) -> anyhow::Result<Incoming> {
        Incoming::send(
            self.request(Method::POST, session)?.header(CONTENT_TYPE, "application/json").body(text.to_owned()),
        )
        .await
    }

    /// Posts a message that stands alone, with the headers that mirror it.
    pub(crate) async fn post_stateless(&self, message: &Message) -> anyhow::Result<Incoming> {
        let incoming = self.post_mirrored(message).await?;
        let mismatch = incoming
            .ready
            .front()
            .is_some_and(|reply| reply.outcome().is_err_and(|error| error.code == code::HEADER_MISMATCH));
        if !mismatch || message.method() != "tools/call" {
            return Ok(incoming);
        }
        let mut cursor = None;
        for _ in 0..MAX_PAGES {
            let params = json::object([("_meta", message.meta().text())]);
            let params = Object::or_empty(&params).edit().put("cursor", cursor).finish();
            let request = Message::parse(Message::compose(Some("0"), "tools/list", &params))?;
            let reply = self.post_mirrored(&request).await?.reply().await?;
            let page = Object::or_empty(reply.outcome()?);
            let tools = page.elements("tools").into_iter().map(Object::or_empty);
            self.mirrored
                .lock()
                .extend(tools.filter_map(|tool| Some((tool.string("name")?.into(), Mirrored::of(&tool)))));
            cursor = page.string("nextCursor").map(|cursor| json::quote(&cursor));
            if cursor.is_none() {
                break;
            }
        }
        self.post_mirrored(message).await
    }

    async fn post_mirrored(&self, message: &Message) -> anyhow::Result<Incoming> {
        let tool = message.subject().filter(|_| message.method() == "tools/call");
        let mirrored = tool.and_then(|tool| self.mirrored.lock().get(&*tool).cloned()).unwrap_or_default();
        let mirrors = headers::mirroring(message, &mirrored);
        let request =
            self.request(Method::POST, None)?.header(CONTENT_TYPE, "application/json").body(message.text().to_owned());
        Incoming::send(mirrors.into_iter().fold(request, |request, (name, value)| request.header(name, value))).await
    }
}

/// The messages of one HTTP response, whether it is JSON or an event stream.
pub(crate) struct Incoming {
    pub(crate) status: StatusCode,
    pub(crate) session_id: Option<String>,
    /// What to resume the stream after.
    pub(crate) last_event: Option<String>,
    ready: VecDeque<Message>,
    stream: Option<(Response, sse::Parser)>,
}

impl Incoming {
    pub(crate) async fn send(request: RequestBuilder) -> anyhow::Result<Self> {
        let response = send(request).await?;
        let header = |name: &str| response.headers().get(name).and_then(|value| value.to_str().ok()).map(str::to_owned);
        let (status, kind) = (response.status(), header(CONTENT_TYPE.as_str()).unwrap_or_default());
        let mut incoming =
            Self { status, session_id: header(headers::SESSION), last_event: None, ready: [].into(), stream: None };
        if kind.starts_with("text/event-stream") {
            incoming.stream = Some((response, sse::Parser::new(MAX_MESSAGE)));
        } else if kind.starts_with("application/json") {
            incoming.ready = parse(response.bytes().await.context("the daemon's answer was cut off")?.into())?.into();
        } else if !status.is_success() {
            bail!("the daemon answered {status}: {:.300}", response.text().await.unwrap_or_default());
        }
        Ok(incoming)
    }

    /// `None` at the end. Safe to cancel.
    pub(crate) async fn next(&mut self) -> anyhow::Result<Option<Message>> {
        while let (true, Some((response, parser))) = (self.ready.is_empty(), &mut self.stream) {
            let Some(chunk) = response.chunk().await.context("the connection to the daemon broke")? else { break };
            let mut rest = &*chunk;
            while let Some(event) = parser.next(&mut rest)? {
                self.last_event = event.id.or(self.last_event.take());
                if !event.data.is_empty() {
                    self.ready.extend(parse(event.data)?);
                }
            }
        }
        Ok(self.ready.pop_front())
    }

    /// The response, with all before it skipped.
    pub(crate) async fn reply(&mut self) -> anyhow::Result<Message> {
        while let Some(message) = self.next().await? {
            if message.kind() == Kind::Response {
                return Ok(message);
            }
        }
        bail!("the daemon ended its answer without a reply")
    }
}

fn parse(bytes: Vec<u8>) -> anyhow::Result<Vec<Message>> {
    let messages = Payload::parse(bytes).and_then(|payload| payload.into_messages().into_iter().collect());
    messages.context("the answer is not MCP; is that Towline?")
}
