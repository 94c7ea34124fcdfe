//! Sends MCP messages to the daemon over Streamable HTTP, and reads what comes back.

use std::collections::{HashMap, VecDeque};

use anyhow::{Context, bail};
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use towline_wire::headers::{self, Mirrored};
use towline_wire::{Kind, Message, Object, Payload, code, json, sse};

use super::Client;
use super::response::send;

/// The daemon has its own limit on messages; this one only bounds a stream that has gone wrong.
const MAX_MESSAGE: usize = 1 << 30;
/// This bounds the pages of a list, since a server may repeat a cursor.
const MAX_PAGES: usize = 1000;

/// A session's id, and the revision that it settled on.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Session {
    pub(crate) id: String,
    pub(crate) version: String,
}

/// The daemon's MCP endpoint for one server, or for all of them.
pub(crate) struct Endpoint {
    client: Client,
    server: Option<String>,
    /// The client searches for tools, in place of listing them all.
    searches: bool,
    /// The value of the header that names the client's folder.
    workspace: Option<String>,
    /// The arguments that each tool wants as headers, learned when the daemon first misses one.
    mirrored: Mutex<HashMap<String, Mirrored>>,
}

impl Endpoint {
    pub(crate) fn new(client: Client, server: Option<String>) -> Self {
        Self { client, server, searches: false, workspace: None, mirrored: Mutex::default() }
    }

    /// Uses `/mcp?tools=search`.
    pub(crate) fn use_search(&mut self) {
        self.searches = true;
    }

    /// Tells the daemon with each request that the client works in `folder`.
    pub(crate) fn set_workspace(&mut self, folder: &str) {
        self.workspace = Some(headers::encode(folder).into_owned());
    }

    pub(crate) fn request(&self, method: Method, session: Option<&Session>) -> anyhow::Result<RequestBuilder> {
        let mut path = vec!["mcp"];
        if let Some(server) = &self.server {
            path.push(server);
        }
        let mut request = self.client.request(method, &path)?.header(ACCEPT, "application/json, text/event-stream");
        if self.searches {
            request = request.query(&[("tools", "search")]);
        }
        if let Some(workspace) = &self.workspace {
            request = request.header(headers::WORKSPACE, workspace);
        }
        if let Some(session) = session {
            request = request.header(headers::SESSION, &session.id).header(headers::VERSION, &session.version);
        }
        Ok(request)
    }

    fn post_request(&self, session: Option<&Session>, text: &str) -> anyhow::Result<RequestBuilder> {
        let request = self.request(Method::POST, session)?;
        Ok(request.header(CONTENT_TYPE, "application/json").body(text.to_owned()))
    }

    /// Returns the daemon's `limits.message`, if one answers.
    pub(crate) async fn message_limit(&self) -> Option<usize> {
        let request = self.request(Method::GET, None).ok()?;
        let response = send(request).await.ok()?;
        header(&response, headers::MESSAGE_LIMIT)?.parse().ok()
    }

    /// Posts a message or a batch, in a session or to open one.
    pub(crate) async fn post(&self, session: Option<&Session>, text: &str) -> anyhow::Result<Incoming> {
        Incoming::send(self.post_request(session, text)?).await
    }

    /// Posts a message that stands alone, with the headers that mirror it.
    pub(crate) async fn post_stateless(&self, message: &Message) -> anyhow::Result<Incoming> {
        let incoming = self.post_mirrored(message).await?;
        if message.method() == "tools/call" && incoming.is_header_mismatch() {
            self.learn_mirrored_arguments(message).await?;
            return self.post_mirrored(message).await;
        }
        Ok(incoming)
    }

    /// Lists the tools with the `_meta` of `call`, and notes which arguments each wants as headers.
    async fn learn_mirrored_arguments(&self, call: &Message) -> anyhow::Result<()> {
        let first_params = json::object([("_meta", call.meta().text())]);
        let mut cursor = None;
        for _ in 0..MAX_PAGES {
            let params = Object::or_empty(&first_params).edit().put("cursor", cursor).finish();
            let request = Message::parse(Message::compose(Some("0"), "tools/list", &params))?;
            let reply = self.post_mirrored(&request).await?.reply().await?;
            let page = Object::or_empty(reply.outcome()?);
            for tool in page.elements("tools") {
                let tool = Object::or_empty(tool);
                if let Some(name) = tool.string("name") {
                    self.mirrored.lock().insert(name.into(), Mirrored::of(&tool));
                }
            }
            let Some(next) = page.string("nextCursor").filter(|next| !next.is_empty()) else { break };
            cursor = Some(json::quote(&next));
        }
        Ok(())
    }

    async fn post_mirrored(&self, message: &Message) -> anyhow::Result<Incoming> {
        let mirrored = self.mirrored_arguments(message).unwrap_or_default();
        let mut request = self.post_request(None, message.text())?;
        for (name, value) in headers::mirroring(message, &mirrored) {
            request = request.header(name, value);
        }
        Incoming::send(request).await
    }

    fn mirrored_arguments(&self, message: &Message) -> Option<Mirrored> {
        if message.method() != "tools/call" {
            return None;
        }
        let tool = message.subject()?;
        self.mirrored.lock().get(&*tool).cloned()
    }
}

/// The messages of one HTTP response, whether it is JSON or an event stream.
pub(crate) struct Incoming {
    pub(crate) status: StatusCode,
    pub(crate) session_id: Option<String>,
    /// The id of the event after which the stream can be resumed.
    pub(crate) last_event: Option<String>,
    ready: VecDeque<Message>,
    stream: Option<EventStream>,
}

struct EventStream {
    response: Response,
    parser: sse::Parser,
}

impl Incoming {
    pub(crate) async fn send(request: RequestBuilder) -> anyhow::Result<Self> {
        let response = send(request).await?;
        let status = response.status();
        let session_id = header(&response, headers::SESSION).map(str::to_owned);
        let mut incoming = Self { status, session_id, last_event: None, ready: VecDeque::new(), stream: None };

        let content_type = header(&response, CONTENT_TYPE.as_str()).unwrap_or_default();
        if content_type.starts_with("text/event-stream") {
            incoming.stream = Some(EventStream { response, parser: sse::Parser::new(MAX_MESSAGE) });
        } else if content_type.starts_with("application/json") {
            let body = response.bytes().await.context("the daemon's answer was cut off")?;
            incoming.ready.extend(parse(body.into())?);
        } else if !status.is_success() {
            let body = response.text().await.unwrap_or_default();
            bail!("the daemon answered {status}: {body:.300}");
        }
        Ok(incoming)
    }

    /// Returns the next message, or `None` at the end. This is safe to cancel.
    pub(crate) async fn next(&mut self) -> anyhow::Result<Option<Message>> {
        while self.ready.is_empty() {
            let Some(stream) = &mut self.stream else { break };
            let chunk = stream.response.chunk().await.context("the connection to the daemon broke")?;
            let Some(chunk) = chunk else { break };
            let mut rest = &*chunk;
            while let Some(event) = stream.parser.next(&mut rest)? {
                if event.id.is_some() {
                    self.last_event = event.id;
                }
                if !event.data.is_empty() {
                    self.ready.extend(parse(event.data)?);
                }
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Returns the response, and skips all that comes before it.
    pub(crate) async fn reply(&mut self) -> anyhow::Result<Message> {
        while let Some(message) = self.next().await? {
            if message.kind() == Kind::Response {
                return Ok(message);
            }
        }
        bail!("the daemon ended its answer without a reply")
    }

    fn is_header_mismatch(&self) -> bool {
        let Some(reply) = self.ready.front() else { return false };
        reply.outcome().is_err_and(|error| error.code == code::HEADER_MISMATCH)
    }
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn parse(bytes: Vec<u8>) -> anyhow::Result<Vec<Message>> {
    let messages = Payload::parse(bytes).and_then(|payload| payload.into_messages().into_iter().collect());
    messages.context("the answer is not MCP; is that Towline?")
}
