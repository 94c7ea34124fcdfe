//! An agent's run as a person reads it: prompts, replies, tool calls and decisions. It is made from the run's log, a page
//! at a time. Each entry follows from one line, so a page needs nothing from the pages before it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};
use towline_gate::{may_end_in_token, redact};
use towline_wire::acp::{self, ToolCall};
use towline_wire::{Kind, Message, Object};
use utoipa::ToSchema;

use super::conversation::{Decoder, Said, describe};
use super::message::of_turn;
use super::{Decision, hook};
use crate::{Error, From, Handle, Piece, Stream};

/// A page ends at the first whole line after this many bytes of the log.
const PAGE: usize = 512 << 10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schema(as = TranscriptEntry)]
pub enum Entry {
    Prompt {
        message_id: String,
        text: String,
    },
    /// A reply or a thought may go on in the next page's first entry.
    Reply {
        text: String,
    },
    Thought {
        text: String,
    },
    /// A tool call, or a change to the one with this id. Only what is new is given.
    ToolCall {
        id: String,
        title: Option<String>,
        kind: Option<String>,
        status: Option<String>,
        /// What the agent gave the tool or said of it, and what the tool gave back.
        input: Option<String>,
        output: Option<String>,
    },
    /// The agent asks for permission.
    Request {
        title: String,
    },
    Decision(Decision),
    TurnEnd {
        message_id: String,
        stop_reason: Option<String>,
        error: Option<String>,
    },
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Transcript {
    pub items: Vec<Entry>,
    /// The cursor of the next page, if there may be one already.
    pub next: Option<String>,
    /// Where whatever comes later starts.
    pub cursor: String,
    /// The run has ended, and this is its last page.
    pub ended: bool,
}

/// Every string in some raw JSON, one to a line.
fn strings(raw: Option<&str>) -> Vec<String> {
    use serde_json::Value;
    let (mut open, mut found) = (Vec::from_iter(raw.and_then(|raw| towline_wire::json::read(raw).ok())), Vec::new());
    while let Some(value) = open.pop() {
        match value {
            Value::String(text) => found.push(text),
            Value::Array(items) => open.extend(items.into_iter().rev()),
            Value::Object(members) => open.extend(members.into_values().rev()),
            _ => {}
        }
    }
    found
}

fn tool_call(call: &ToolCall) -> Entry {
    let [title, kind, status] = ["title", "kind", "status"].map(|name| call.0.string(name).map(String::from));
    let joined = |mut parts: Vec<String>| {
        parts.retain(|part| !part.is_empty());
        (!parts.is_empty()).then(|| parts.join("\n"))
    };
    let (mut input, mut output) = (strings(call.0.get("rawInput")), Vec::new());
    input.extend(call.diffs().map(|diff| diff.new.into_owned()));
    if matches!(status.as_deref(), Some("completed" | "failed")) { &mut output } else { &mut input }.push(call.shown());
    if output.iter().all(String::is_empty) {
        // Some agents repeat the command beside its result.
        output = strings(call.0.get("rawOutput").map(without_input).as_deref());
    }
    let terminal =
        ["terminal_output", "terminal_output_delta"].map(|name| call.0.child("_meta").child(name).string("data"));
    output.extend(terminal.into_iter().flatten().map(String::from));
    Entry::ToolCall { id: call.id().into(), title, kind, status, input: joined(input), output: joined(output) }
}

fn without_input(raw: &str) -> String {
    Object::parse(raw)
        .map_or_else(|_| raw.into(), |output| output.edit().remove("command").remove("parsed_cmd").finish())
}

fn entry(said: &Said) -> Option<Entry> {
    let message_id = |message: &Message| of_turn(message.id().trim_matches('"')).map(String::from);
    let (Said::Sent(message) | Said::Heard(message)) = said else { return None };
    let (params, is_own) = (message.params(), matches!(said, Said::Sent(_)));
    Some(match (is_own, message.kind(), message.method()) {
        (true, _, acp::PROMPT) => {
            let text = acp::text(&Object::or_empty(params.elements("prompt").first()?)).into();
            Entry::Prompt { message_id: message_id(message)?, text }
        }
        (true, Kind::Response, _) | (true, _, hook::ANSWER) => Entry::Decision(Decision::in_answer(message)?),
        (false, Kind::Response, _) => {
            let outcome = message.outcome();
            let stop_reason = outcome.as_ref().ok().and_then(|result| Object::or_empty(result).string("stopReason"));
            let (stop_reason, error) = (stop_reason.map(Into::into), outcome.as_ref().err().map(describe));
            Entry::TurnEnd { message_id: message_id(message)?, stop_reason, error }
        }
        (false, Kind::Request, acp::REQUEST_PERMISSION) | (true, _, hook::REQUEST) => {
            Entry::Request { title: params.child("toolCall").string("title").unwrap_or_default().into() }
        }
        (false, _, acp::UPDATE) => {
            let update = params.child("update");
            let text = || acp::text(&update.child("content")).into();
            match &*update.string("sessionUpdate")? {
                "agent_message_chunk" => Entry::Reply { text: text() },
                "agent_thought_chunk" => Entry::Thought { text: text() },
                "tool_call" | "tool_call_update" => tool_call(&ToolCall(update.clone())),
                _ => return None,
            }
        }
        _ => return None,
    })
}

/// Adds `entry`, as part of the last one where it goes on with that.
fn append(entries: &mut Vec<Entry>, entry: Entry) {
    match (entries.last_mut(), entry) {
        (Some(Entry::Reply { text }), Entry::Reply { text: more })
        | (Some(Entry::Thought { text }), Entry::Thought { text: more }) => text.push_str(&more),
        (_, entry) => entries.push(entry),
    }
}

impl Handle {
    /// The page from `cursor`, or from the start. If that is empty, it waits up to `patience` for more.
    pub async fn transcript(&self, cursor: Option<&str>, patience: Duration) -> Result<Transcript, Error> {
        let run = self.run();
        if super::agent_of(&run.runner).is_none() {
            return Err(Error::NotFound(format!(
                "the run {} is not an agent's, so it has output and no transcript",
                run.id
            )));
        }
        // A read of the log may end within a line, so a cursor can go on for some bytes into the output that follows.
        let (start, skip) =
            cursor.and_then(|cursor| cursor.split_once('.')).map_or((cursor, "0"), |(at, skip)| (Some(at), skip));
        let mut skip: usize = skip.parse().map_err(|_| crate::viewer::bad_cursor())?;
        let mut viewer = self.view(start.map_or(From::Start, From::Cursor), true).await?.with_input();
        let cursor = cursor.map_or_else(|| viewer.cursor(), Into::into);
        let page = Transcript { items: Vec::new(), next: None, cursor, ended: false };
        let decoder = Decoder::new(self.runs.upgrade().ok_or_else(crate::live::shutting_down)?.settings.max_message);
        let (mut pager, deadline) = (Pager { page, decoder, unsure: Vec::new(), bytes: 0 }, Instant::now() + patience);
        while pager.page.next.is_none() && !pager.page.ended {
            let before = viewer.cursor();
            let piece = match viewer.has_more() {
                true => viewer.next().await?,
                false if pager.page.items.is_empty() => {
                    timeout_at(deadline, viewer.next()).await.unwrap_or(Ok(None))?
                }
                false => None,
            };
            match piece {
                Some(Piece::Output(Stream::Stdout, bytes)) => {
                    let start = skip.min(bytes.len());
                    let end = memchr::memrchr(b'\n', &bytes[start..]).map_or(start, |at| start + at + 1);
                    skip -= start;
                    for (part, cursor) in [(start..end, format!("{before}.{end}")), (end..bytes.len(), viewer.cursor())]
                    {
                        if !part.is_empty() {
                            pager.take(Piece::Output(Stream::Stdout, bytes[part].into()), cursor);
                        }
                    }
                }
                Some(piece) => pager.take(piece, viewer.cursor()),
                None => break,
            }
        }
        Ok(pager.page)
    }
}

struct Pager {
    page: Transcript,
    decoder: Decoder,
    /// What has been read since the last place at which a page can end.
    unsure: Vec<Entry>,
    bytes: usize,
}

impl Pager {
    /// `cursor` is where what follows the piece starts.
    fn take(&mut self, piece: Piece, cursor: String) {
        let Self { page, decoder, unsure, bytes } = self;
        *bytes += if let Piece::Output(_, read) | Piece::Input(read) = &piece { read.len() } else { 0 };
        page.ended = matches!(piece, Piece::Ended(_));
        decoder.decode(piece).iter().filter_map(entry).for_each(|entry| append(unsure, entry));
        // The keeper masks the agent's token where it stands whole, but a model writes in pieces.
        let in_token =
            matches!(unsure.last(), Some(Entry::Reply { text } | Entry::Thought { text }) if may_end_in_token(text));
        if page.ended || !(decoder.in_line || in_token) {
            for mut entry in unsure.drain(..) {
                if let Entry::Reply { text } | Entry::Thought { text } = &mut entry {
                    *text = redact(text).into();
                }
                append(&mut page.items, entry);
            }
            page.next = (*bytes >= PAGE && !page.ended).then(|| cursor.clone());
            page.cursor = cursor;
        }
    }
}
