//! An agent's run as a person reads it: prompts, replies, tool calls and decisions. It is made from the run's log, a page
//! at a time. Each entry follows from one line and the cursor, so a page needs nothing from the pages before it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use towline_base::{Error, MessageId, may_end_in_token, redact};
use towline_runs::{Handle, Piece, Stream, ViewStart, Viewer};
use towline_wire::acp::{self, ToolCall};
use towline_wire::{Kind, Message, Object};
use utoipa::ToSchema;

use crate::conversation::{Decoder, Said, describe};
use crate::message::of_turn;
use crate::{Decision, hook};

/// A page ends at the first whole line after this many bytes of the log.
const PAGE: usize = 512 << 10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum TranscriptEntry {
    Prompt {
        #[schema(value_type = String)]
        message_id: MessageId,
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
        #[schema(value_type = String)]
        message_id: MessageId,
        stop_reason: Option<String>,
        error: Option<String>,
    },
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Transcript {
    pub items: Vec<TranscriptEntry>,
    /// The cursor of the next page, if there may be one already.
    pub next: Option<String>,
    /// Where whatever comes later starts.
    pub cursor: String,
    /// The run has ended, and this is its last page.
    pub ended: bool,
}

/// Returns every string in some raw JSON, in order.
fn strings(raw: &str) -> Vec<String> {
    let Ok(root) = towline_wire::json::read(raw) else { return Vec::new() };
    let mut found = Vec::new();
    // A stack stands in for recursion, since the JSON may be nested deeply.
    let mut stack = vec![root];
    while let Some(value) = stack.pop() {
        match value {
            Value::String(text) => found.push(text),
            Value::Array(items) => stack.extend(items.into_iter().rev()),
            Value::Object(members) => stack.extend(members.into_values().rev()),
            _ => {}
        }
    }
    found
}

/// Puts each part that is not empty on a line of its own.
fn join_lines(mut parts: Vec<String>) -> Option<String> {
    parts.retain(|part| !part.is_empty());
    if parts.is_empty() { None } else { Some(parts.join("\n")) }
}

fn tool_call_entry(call: &ToolCall) -> TranscriptEntry {
    let fields = &call.0;
    let status = fields.string("status").map(String::from);
    let mut input = fields.get("rawInput").map(strings).unwrap_or_default();
    input.extend(call.diffs().map(|diff| diff.new.into_owned()));

    // What a call shows is about its input until it is over, and then about its output.
    let mut output = Vec::new();
    if matches!(status.as_deref(), Some("completed" | "failed")) {
        output.push(call.shown());
    } else {
        input.push(call.shown());
    }
    if output.iter().all(String::is_empty)
        && let Some(raw) = fields.get("rawOutput")
    {
        output = strings(&without_command(raw));
    }
    for name in ["terminal_output", "terminal_output_delta"] {
        if let Some(data) = fields.child("_meta").child(name).string("data") {
            output.push(data.into());
        }
    }
    TranscriptEntry::ToolCall {
        id: call.id().into(),
        title: fields.string("title").map(String::from),
        kind: fields.string("kind").map(String::from),
        status,
        input: join_lines(input),
        output: join_lines(output),
    }
}

/// Some agents repeat the command beside its result.
fn without_command(raw_output: &str) -> String {
    match Object::parse(raw_output) {
        Ok(output) => output.edit().remove("command").remove("parsed_cmd").finish(),
        Err(_) => raw_output.into(),
    }
}

/// Returns the entry for one line of the conversation, if a person would want to read it.
fn entry(said: &Said, turn: Option<&MessageId>) -> Option<TranscriptEntry> {
    match said {
        Said::Sent(message) => entry_from_towline(message),
        Said::Heard(message) if message.kind() == Kind::Response => turn_end_entry(message, turn),
        Said::Heard(message) => entry_from_agent(message),
        _ => None,
    }
}

fn entry_from_towline(message: &Message) -> Option<TranscriptEntry> {
    match (message.kind(), message.method()) {
        (_, acp::PROMPT | acp::STEER) => {
            let blocks = message.params().elements("prompt");
            let text = acp::text(&Object::or_empty(blocks.first()?)).into();
            Some(TranscriptEntry::Prompt { message_id: message_id(message)?, text })
        }
        (Kind::Response, _) | (_, hook::ANSWER) => Decision::in_answer(message).map(TranscriptEntry::Decision),
        (_, hook::REQUEST) => Some(request_entry(message)),
        _ => None,
    }
}

fn entry_from_agent(message: &Message) -> Option<TranscriptEntry> {
    match (message.kind(), message.method()) {
        (Kind::Request, acp::ELICIT) => {
            Some(TranscriptEntry::Request { title: message.params().string("message").unwrap_or_default().into() })
        }
        (Kind::Request, acp::REQUEST_PERMISSION) => Some(request_entry(message)),
        (_, acp::UPDATE) => update_entry(message.params().child("update")),
        _ => None,
    }
}

/// Returns the id of the message that a prompt is for. In a run of Towline 0.1.0, the response to one has that too.
fn message_id(message: &Message) -> Option<MessageId> {
    of_turn(&acp::delivery_of(message)).map(MessageId::new)
}

fn request_entry(message: &Message) -> TranscriptEntry {
    TranscriptEntry::Request { title: message.params().child("toolCall").string("title").unwrap_or_default().into() }
}

/// `turn` is the message whose prompt has no answer yet.
fn turn_end_entry(response: &Message, turn: Option<&MessageId>) -> Option<TranscriptEntry> {
    let message_id = if acp::answers_prompt(response) { turn?.clone() } else { message_id(response)? };
    match response.outcome() {
        Ok(result) => {
            let stop_reason = Object::or_empty(result).string("stopReason").map(String::from);
            Some(TranscriptEntry::TurnEnd { message_id, stop_reason, error: None })
        }
        Err(error) => Some(TranscriptEntry::TurnEnd { message_id, stop_reason: None, error: Some(describe(&error)) }),
    }
}

fn update_entry(update: Object) -> Option<TranscriptEntry> {
    match &*update.string("sessionUpdate")? {
        "agent_message_chunk" => Some(TranscriptEntry::Reply { text: acp::text(&update.child("content")).into() }),
        "agent_thought_chunk" => Some(TranscriptEntry::Thought { text: acp::text(&update.child("content")).into() }),
        "tool_call" | "tool_call_update" => Some(tool_call_entry(&ToolCall(update))),
        _ => None,
    }
}

/// Adds `entry`, as part of the last one where it goes on with that.
fn append(entries: &mut Vec<TranscriptEntry>, entry: TranscriptEntry) {
    match (entries.last_mut(), entry) {
        (Some(TranscriptEntry::Reply { text }), TranscriptEntry::Reply { text: more })
        | (Some(TranscriptEntry::Thought { text }), TranscriptEntry::Thought { text: more }) => text.push_str(&more),
        (_, entry) => entries.push(entry),
    }
}

impl crate::Agents {
    /// Returns the page from `cursor`, or from the start. If that is empty, it waits up to `patience` for more.
    pub async fn transcript(
        &self,
        handle: &Handle,
        cursor: Option<&str>,
        patience: Duration,
    ) -> Result<Transcript, Error> {
        let run = handle.run();
        if crate::agent_of(&run.runner).is_none() {
            return Err(Error::NotFound(format!(
                "the run {} is not an agent's, so it has output and no transcript",
                run.id
            )));
        }
        let Start { from, skip, is_replay, turn } = Start::parse(cursor)?;
        let mut viewer = handle.view(from, true).await?.with_input();
        let cursor = cursor.map_or_else(|| viewer.cursor(), String::from);
        let mut pager = Pager {
            page: Transcript { items: Vec::new(), next: None, cursor, ended: false },
            decoder: Decoder::new(self.host.max_message),
            pending: Vec::new(),
            bytes_read: 0,
            skip,
            is_replay,
            turn,
        };
        let deadline = Instant::now() + patience;
        while pager.page.next.is_none() && !pager.page.ended {
            let before = viewer.cursor();
            let may_wait = pager.page.items.is_empty();
            match next_piece(&mut viewer, may_wait, deadline).await? {
                Some(Piece::Output(Stream::Stdout, bytes)) => pager.take_stdout(&bytes, &before, viewer.cursor()),
                Some(piece) => pager.take(piece, viewer.cursor()),
                None => break,
            }
        }
        Ok(pager.page)
    }
}

/// Returns the next piece if the log has one. Otherwise, if it `may_wait`, it waits for one until `deadline`.
async fn next_piece(viewer: &mut Viewer, may_wait: bool, deadline: Instant) -> Result<Option<Piece>, Error> {
    if viewer.has_more() {
        viewer.next().await
    } else if may_wait {
        timeout_at(deadline, viewer.next()).await.unwrap_or(Ok(None))
    } else {
        Ok(None)
    }
}

const REPLAY_MARK: &str = ".history";
/// Within a turn, a cursor ends in this and the id of the turn's message, since the line that ends a turn does not name that.
const TURN_MARK: &str = ".turn-";

/// Where a page starts. A piece of the log may end within a line, so a transcript's cursor is a viewer's cursor, and
/// perhaps a dot and a number of bytes to `skip` in the output that follows. It ends in [`REPLAY_MARK`] within the history
/// that a loaded session replays.
struct Start<'a> {
    from: ViewStart<'a>,
    skip: usize,
    is_replay: bool,
    turn: Option<MessageId>,
}

impl<'a> Start<'a> {
    fn parse(cursor: Option<&'a str>) -> Result<Self, Error> {
        let Some(cursor) = cursor else {
            return Ok(Self { from: ViewStart::Start, skip: 0, is_replay: false, turn: None });
        };
        let (cursor, turn) = match cursor.split_once(TURN_MARK) {
            Some((cursor, message)) => (cursor, Some(MessageId::new(message))),
            None => (cursor, None),
        };
        let is_replay = cursor.ends_with(REPLAY_MARK);
        let cursor = cursor.strip_suffix(REPLAY_MARK).unwrap_or(cursor);
        let (position, skip) = cursor.split_once('.').unwrap_or((cursor, "0"));
        let skip = skip.parse().map_err(|_| towline_runs::bad_cursor())?;
        Ok(Self { from: ViewStart::Cursor(position), skip, is_replay, turn })
    }
}

/// Builds one page from the pieces of a log.
struct Pager {
    page: Transcript,
    decoder: Decoder,
    /// These have been read since the last place at which a page can end.
    pending: Vec<TranscriptEntry>,
    bytes_read: usize,
    /// So many bytes of stdout are still to be skipped, since the page before had them.
    skip: usize,
    /// The agent is replaying what earlier runs' transcripts have already.
    is_replay: bool,
    /// This is the message whose turn is under way. A page that starts within a turn may know only one that has joined it.
    turn: Option<MessageId>,
}

impl Pager {
    /// Takes the whole lines of some output apart from the rest, so that the page can end between the two. `before` and
    /// `after` are the viewer's cursors around the output.
    fn take_stdout(&mut self, bytes: &[u8], before: &str, after: String) {
        let start = self.skip.min(bytes.len());
        self.skip -= start;
        let mut lines_end = start;
        if let Some(last_newline) = memchr::memrchr(b'\n', &bytes[start..]) {
            lines_end = start + last_newline + 1;
            self.take(Piece::Output(Stream::Stdout, bytes[start..lines_end].into()), format!("{before}.{lines_end}"));
        }
        if lines_end < bytes.len() {
            self.take(Piece::Output(Stream::Stdout, bytes[lines_end..].into()), after);
        }
    }

    /// `cursor` is where what follows the piece starts.
    fn take(&mut self, piece: Piece, mut cursor: String) {
        if let Piece::Output(_, bytes) | Piece::Input(bytes) = &piece {
            self.bytes_read += bytes.len();
        }
        self.page.ended = matches!(piece, Piece::Ended(_));
        for said in self.decoder.decode(piece) {
            match &said {
                Said::Sent(message) if message.method() == acp::LOAD_SESSION => self.is_replay = true,
                Said::Sent(message) if message.method() == acp::PROMPT => self.is_replay = false,
                Said::Heard(message) if self.is_replay && message.method() == acp::UPDATE => continue,
                _ => {}
            }
            if let Some(entry) = entry(&said, self.turn.as_ref()) {
                self.note_turn(&said, &entry);
                append(&mut self.pending, entry);
            }
        }
        if !self.can_end_here() {
            return;
        }
        for mut entry in self.pending.drain(..) {
            if let TranscriptEntry::Reply { text } | TranscriptEntry::Thought { text } = &mut entry {
                *text = redact(text).into();
            }
            append(&mut self.page.items, entry);
        }
        if self.is_replay {
            cursor += REPLAY_MARK;
        }
        if let Some(message) = &self.turn {
            cursor += &format!("{TURN_MARK}{message}");
        }
        if self.bytes_read >= PAGE && !self.page.ended {
            self.page.next = Some(cursor.clone());
        }
        self.page.cursor = cursor;
    }

    fn note_turn(&mut self, said: &Said, entry: &TranscriptEntry) {
        let begins_turn = matches!(said, Said::Sent(message) if message.method() == acp::PROMPT);
        match entry {
            TranscriptEntry::Prompt { message_id, .. } if begins_turn || self.turn.is_none() => {
                self.turn = Some(message_id.clone());
            }
            TranscriptEntry::TurnEnd { .. } => self.turn = None,
            _ => {}
        }
    }

    fn can_end_here(&self) -> bool {
        // The keeper masks the agent's token where it stands whole, but a model writes in pieces.
        let in_token = match self.pending.last() {
            Some(TranscriptEntry::Reply { text } | TranscriptEntry::Thought { text }) => may_end_in_token(text),
            _ => false,
        };
        self.page.ended || !(self.decoder.in_line || in_token)
    }
}
