//! `/ws`: typed messages, for apps that don't speak MCP. Every request gets one answer, which repeats its `id`.

use std::sync::Arc;
use std::time::SystemTime;

use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, future};
use towline_app::TypedCall;
use towline_gate::Access;
use towline_wire::{Message, Object, Payload, json};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::edge::Authenticated;
use crate::socket::overlap::{Answers, Dialect};
use crate::socket::{self, Traffic};
use crate::tied::Tied;
use crate::{Context, Problem, State};

pub(crate) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new().routes(routes!(typed_socket))
}

/// Call tools by the message types that the config maps to them.
#[utoipa::path(get, path = "/ws", tag = "Typed messages", security(("key" = ["tools"])),
    responses((status = SWITCHING_PROTOCOLS, description = "JSON objects with a `type`, starting with `connection`.")))]
async fn typed_socket(context: State, caller: Authenticated, request: Request) -> Result<Response, Problem> {
    let session = Tied(context.app.clone(), context.app.open_typed(&caller)?);
    let mut answers = Answers::new(context.draining.clone());
    answers.say(r#"{"type":"connection","status":"connected","message":"Connected to Towline"}"#);
    if let Some(reader) = session.1.reader(None) {
        answers
            .follow(reader.into_stream().filter_map(|event| future::ready(notice(&event.data, None).map(Bytes::from))));
    }
    let connection = Connection { access: caller.0.clone(), session };
    socket::accept(&context, &caller.0, request, Traffic::Requests, |socket| answers.serve(socket, connection))
}

struct Connection {
    access: Arc<Access>,
    session: Tied,
}

/// What a request brings: any number of notices, then its answer.
enum Said {
    Notice(String),
    Answer(String),
}

/// A message of type `kind`, for the request with the raw id `id`. Its `members` are raw JSON.
fn typed<const N: usize>(kind: &str, id: Option<&str>, members: [(&str, Option<&str>); N]) -> String {
    let kind = json::quote(kind);
    let members = [("type", Some(kind.as_str())), ("id", id)].into_iter().chain(members);
    json::object(members.filter_map(|(name, value)| Some((name, value?))))
}

fn error(id: Option<&str>, text: &str) -> String {
    typed("error", id, [("message", Some(&json::quote(text)))])
}

/// What a server's notification means to the app, if anything.
fn notice(notification: &[u8], id: Option<&str>) -> Option<String> {
    let notification = Message::parse(String::from_utf8_lossy(notification).into()).ok()?;
    let params = notification.params();
    match notification.method() {
        "notifications/progress" => {
            Some(typed("progress", id, ["progress", "total", "message"].map(|it| (it, params.get(it)))))
        }
        "notifications/message" => {
            let data = params.get("data")?;
            let content = if data.starts_with('"') { data.into() } else { json::quote(data) };
            Some(typed("system", id, [("content", Some(&content)), ("level", params.get("level"))]))
        }
        _ => None,
    }
}

/// `reply` is the raw answer, less its id and data.
fn answer(response: &[u8], reply: &str, id: Option<&str>) -> String {
    let response = Message::parse(String::from_utf8_lossy(response).into()).map_err(|invalid| invalid.error);
    match response.as_ref().map_err(Clone::clone).and_then(Message::outcome) {
        Ok(result) => Object::or_empty(reply).edit().put("id", id).set("data", result).finish(),
        Err(fault) => {
            typed("error", id, [("message", Some(&json::quote(&fault.message))), ("data", fault.data.as_deref())])
        }
    }
}

fn follow(TypedCall { exchange, reply }: TypedCall, id: Option<String>) -> BoxStream<'static, Said> {
    let reader = exchange.into_reader();
    let said = async move {
        let waiting = json::quote("Waiting for a person to approve this request.");
        let held =
            reader.is_held().await.then(|| Said::Notice(typed("system", id.as_deref(), [("content", Some(&waiting))])));
        let rest = stream::unfold(Some((reader, reply, id)), |state| async move {
            let (mut reader, reply, id) = state?;
            Some(match reader.next().await {
                Some(event) if event.is_reply => (Some(Said::Answer(answer(&event.data, &reply, id.as_deref()))), None),
                Some(event) => (notice(&event.data, id.as_deref()).map(Said::Notice), Some((reader, reply, id))),
                None => (Some(Said::Answer(error(id.as_deref(), "the request was cancelled"))), None),
            })
        });
        stream::iter(held).chain(rest.filter_map(future::ready))
    };
    said.flatten_stream().boxed()
}

impl Connection {
    fn start(&self, text: &str, answers: &mut Answers) -> BoxStream<'static, Said> {
        let message = Object::parse(text);
        let id = message.as_ref().ok().and_then(|message| message.get("id"));
        let mut starting = || {
            answers.admit(&self.access)?;
            let message = message.as_ref().map_err(|error| format!("Invalid JSON message: {error}"))?;
            let kind = message.string("type").ok_or("A message needs the string \"type\"")?;
            if kind == "ping" {
                let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64().to_string();
                return Ok(stream::iter([Said::Answer(typed("pong", id, [("timestamp", Some(&now))]))]).boxed());
            }
            let Tied(app, session) = &self.session;
            let call = app.typed_request(&self.access.caller, session, &kind, message);
            Ok::<_, String>(follow(call.map_err(|error| error.to_string())?, id.map(Into::into)))
        };
        starting().unwrap_or_else(|refusal| stream::iter([Said::Answer(error(id, &refusal))]).boxed())
    }
}

impl Dialect for Connection {
    async fn take(&mut self, message: Bytes, answers: &mut Answers) {
        let Ok(text) = str::from_utf8(&message).map(|text| text.trim_start_matches('\u{feff}').trim_ascii()) else {
            return answers.say(error(None, "Invalid JSON message: it is not UTF-8"));
        };
        let batch = match text.starts_with('[').then(|| Payload::batch(text)) {
            Some(Ok(batch)) => batch,
            Some(Err(invalid)) if invalid.error.code != towline_wire::code::PARSE => {
                return answers.say(error(None, &format!("A batch holds 1 to {} messages", Payload::MAX_BATCH)));
            }
            _ => {
                let said = self.start(text, answers);
                return answers.follow(said.map(|(Said::Notice(text) | Said::Answer(text))| text.into()));
            }
        };
        let parts =
            batch.iter().enumerate().map(|(place, text)| self.start(text, answers).map(move |said| (place, said)));
        let (parts, mut all, mut owed) = (stream::select_all(parts), vec![String::new(); batch.len()], batch.len());
        answers.follow(parts.filter_map(move |(place, said)| {
            future::ready(match said {
                Said::Notice(text) => Some(text.into()),
                Said::Answer(text) => {
                    (all[place], owed) = (text, owed - 1);
                    (owed == 0).then(|| json::array(&all).into())
                }
            })
        }));
    }
}
