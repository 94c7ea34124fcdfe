//! `/ws`: typed messages, for apps that don't speak MCP. Every request gets one answer, which repeats its `id`.

use std::sync::Arc;
use std::time::SystemTime;

use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, future};
use towline_app::{App, TypedCall};
use towline_gateway::Reader;
use towline_identity::Access;
use towline_wire::{Message, Object, Payload, code, json};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::authenticated::Authenticated;
use crate::session_guard::SessionGuard;
use crate::socket::multiplex::{Protocol, Replies};
use crate::socket::{self, Traffic};
use crate::{Context, Problem, State};

pub(crate) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new().routes(routes!(typed_socket))
}

/// Call tools by the message types that the config maps to them.
#[utoipa::path(
    get,
    path = "/ws",
    tag = "Typed messages",
    security(("key" = ["tools"])),
    responses((status = SWITCHING_PROTOCOLS, description = "JSON objects with a `type`, starting with `connection`."))
)]
async fn typed_socket(context: State, caller: Authenticated, request: Request) -> Result<Response, Problem> {
    let session = context.app.typed.open(&caller)?;
    let guard = SessionGuard::new(context.app.clone(), session);
    let mut replies = Replies::new(context.draining.clone());
    replies.send(r#"{"type":"connection","status":"connected","message":"Connected to Towline"}"#);
    if let Some(reader) = guard.session().reader(None) {
        let notices = reader.into_stream().filter_map(|event| future::ready(notice(&event.data, None)));
        replies.send_stream(notices.map(Bytes::from).boxed());
    }
    let protocol = TypedSocket { app: context.app.clone(), access: caller.access.clone(), guard };
    socket::accept(&context, &caller.access, request, Traffic::Requests, replies.into_handler(protocol))
}

struct TypedSocket {
    app: Arc<App>,
    access: Arc<Access>,
    guard: SessionGuard,
}

/// A request brings any number of notices, and then its answer.
enum Update {
    Notice(String),
    Answer(String),
}

type Updates = BoxStream<'static, Update>;

impl Protocol for TypedSocket {
    async fn receive(&mut self, message: Bytes, replies: &mut Replies) {
        let Ok(text) = str::from_utf8(&message) else {
            replies.send(error(None, "Invalid JSON message: it is not UTF-8"));
            return;
        };
        let text = text.trim_start_matches('\u{feff}').trim_ascii();
        if !text.starts_with('[') {
            self.receive_one(text, replies);
            return;
        }
        match Payload::batch(text) {
            Ok(batch) => self.receive_batch(&batch, replies),
            // It gets the same error as any other text that is not JSON.
            Err(invalid) if invalid.error.code == code::PARSE => self.receive_one(text, replies),
            Err(_) => replies.send(error(None, &format!("A batch holds 1 to {} messages", Payload::MAX_BATCH))),
        }
    }
}

impl TypedSocket {
    fn receive_one(&self, text: &str, replies: &mut Replies) {
        let messages = self.start(text, replies).map(|update| match update {
            Update::Notice(text) | Update::Answer(text) => Bytes::from(text),
        });
        replies.send_stream(messages.boxed());
    }

    /// Notices are sent as they come, and the answers in one array, in the order of their requests.
    fn receive_batch(&self, batch: &[&str], replies: &mut Replies) {
        let mut requests = Vec::new();
        for (index, text) in batch.iter().enumerate() {
            requests.push(self.start(text, replies).map(move |update| (index, update)));
        }
        let mut answers = vec![String::new(); batch.len()];
        let mut unanswered = batch.len();
        let messages = stream::select_all(requests).filter_map(move |(index, update)| {
            let message = match update {
                Update::Notice(text) => Some(text),
                Update::Answer(text) => {
                    answers[index] = text;
                    unanswered -= 1;
                    if unanswered == 0 { Some(json::array(&answers)) } else { None }
                }
            };
            future::ready(message.map(Bytes::from))
        });
        replies.send_stream(messages.boxed());
    }

    /// Starts one request. If it is refused, that is its answer.
    fn start(&self, text: &str, replies: &mut Replies) -> Updates {
        let message = Object::parse(text);
        let id = message.as_ref().ok().and_then(|message| message.get("id"));
        if let Err(refusal) = replies.admit(&self.access) {
            return only_answer(error(id, &refusal));
        }
        let message = match message {
            Ok(message) => message,
            Err(cause) => return only_answer(error(id, &format!("Invalid JSON message: {cause}"))),
        };
        let Some(kind) = message.string("type") else {
            return only_answer(error(id, "A message needs the string \"type\""));
        };
        if kind == "ping" {
            return only_answer(pong(id));
        }
        match self.app.typed.request(&self.access.caller, self.guard.session(), &kind, &message) {
            Ok(call) => PendingCall::new(call, id).updates().flatten_stream().boxed(),
            Err(refusal) => only_answer(error(id, &refusal.to_string())),
        }
    }
}

fn only_answer(text: String) -> Updates {
    stream::iter([Update::Answer(text)]).boxed()
}

/// A tool call that has not been answered yet.
struct PendingCall {
    reader: Reader,
    /// This is the raw answer, less its id and data.
    reply: String,
    id: Option<String>,
}

impl PendingCall {
    fn new(call: TypedCall, id: Option<&str>) -> Self {
        Self { reader: call.exchange.into_reader(), reply: call.reply, id: id.map(str::to_owned) }
    }

    async fn updates(self) -> Updates {
        let mut held_notice = None;
        if self.reader.is_held().await {
            let content = json::quote("Waiting for a person to approve this request.");
            held_notice = Some(Update::Notice(compose("system", self.id.as_deref(), &[("content", Some(&content))])));
        }
        let rest = stream::unfold(Some(self), |call| async move {
            let mut call = call?;
            let update = call.next().await;
            match update {
                Update::Notice(_) => Some((update, Some(call))),
                Update::Answer(_) => Some((update, None)),
            }
        });
        stream::iter(held_notice).chain(rest).boxed()
    }

    async fn next(&mut self) -> Update {
        let id = self.id.as_deref();
        while let Some(event) = self.reader.next().await {
            if event.is_reply {
                return Update::Answer(answer(&event.data, &self.reply, id));
            }
            if let Some(text) = notice(&event.data, id) {
                return Update::Notice(text);
            }
        }
        Update::Answer(error(id, "the request was cancelled"))
    }
}

/// A message of type `kind`, for the request with the raw id `id`. Its `members` are raw JSON, and those with no value
/// are left out.
fn compose(kind: &str, id: Option<&str>, members: &[(&str, Option<&str>)]) -> String {
    let kind = json::quote(kind);
    let envelope = [("type", Some(kind.as_str())), ("id", id)];
    let all = envelope.iter().chain(members);
    json::object(all.filter_map(|&(name, value)| Some((name, value?))))
}

fn error(id: Option<&str>, text: &str) -> String {
    compose("error", id, &[("message", Some(&json::quote(text)))])
}

fn pong(id: Option<&str>) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    compose("pong", id, &[("timestamp", Some(&now.as_secs_f64().to_string()))])
}

/// What a server's notification means to the app, if anything.
fn notice(notification: &[u8], id: Option<&str>) -> Option<String> {
    let notification = Message::parse(String::from_utf8_lossy(notification).into()).ok()?;
    let params = notification.params();
    match notification.method() {
        "notifications/progress" => {
            let members = ["progress", "total", "message"].map(|name| (name, params.get(name)));
            Some(compose("progress", id, &members))
        }
        "notifications/message" => {
            let data = params.get("data")?;
            let content = if data.starts_with('"') { data.into() } else { json::quote(data) };
            Some(compose("system", id, &[("content", Some(&content)), ("level", params.get("level"))]))
        }
        _ => None,
    }
}

/// Turns a server's response into the answer, by adding the id and the data to `reply`.
fn answer(response: &[u8], reply: &str, id: Option<&str>) -> String {
    let fault = match Message::parse(String::from_utf8_lossy(response).into()) {
        Ok(response) => match response.outcome() {
            Ok(result) => return Object::or_empty(reply).edit().put("id", id).set("data", result).finish(),
            Err(fault) => fault,
        },
        Err(invalid) => invalid.error,
    };
    compose("error", id, &[("message", Some(&json::quote(&fault.message))), ("data", fault.data.as_deref())])
}
