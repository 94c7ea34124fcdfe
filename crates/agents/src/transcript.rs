//! An agent's run as a person reads it: prompts, replies, tool calls and decisions. It is made from the run's log, a page
//! at a time. Each entry follows from one line and the cursor, so a page needs nothing from the pages before it.

mod tool_call;

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};
use towline_base::{Error, MessageId, blocking, may_end_in_token, redact};
use towline_runs::{Handle, Piece, Stream, ViewStart, Viewer};
use towline_wire::acp::{self, ToolCall};
use towline_wire::{Kind, Message, Object, code};
use utoipa::ToSchema;

use self::tool_call::{request_entry, tool_call_entry};
use crate::conversation::{Decoder, Said, describe};
use crate::injection::Outcome;
use crate::message::of_turn;
use crate::prompt::{LABEL_META, Label};
use crate::view::Coloured;
use crate::{Decision, hook};

/// A page ends at the first whole line after this many bytes of the log.
const PAGE: usize = 512 << 10;

/// The id of a request that came through the agent's hook starts with this. That of any other is raw JSON.
pub(crate) const HOOK_ID: &str = "hook:";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum TranscriptEntry {
    Prompt {
        #[schema(value_type = String)]
        message_id: MessageId,
        text: String,
        /// The names of the files and images that came with it.
        #[serde(default)]
        #[schema(required)]
        attachments: Vec<String>,
    },
    /// A message that was sent into a turn while that ran. A `steering_answer` says whether the agent took it.
    Steering {
        #[schema(value_type = String)]
        message_id: MessageId,
        /// The name of the key that sent it.
        sender: String,
        text: String,
        attachments: Vec<String>,
    },
    /// A message that was not taken gets a prompt of its own later.
    SteeringAnswer {
        #[schema(value_type = String)]
        message_id: MessageId,
        taken: bool,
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
        /// The tool's arguments, as the JSON text that the agent sent.
        arguments: Option<String>,
        /// What it changes in files, as a unified diff.
        diff: Option<String>,
        /// What the agent shows of a call that has not ended: a description, or the output so far.
        shown: Option<String>,
        /// This `output` is only the next part, after those of the call's earlier entries.
        #[serde(default)]
        #[schema(required)]
        output_continues: bool,
    },
    /// The agent's whole plan for its work, as it now stands.
    Plan {
        items: Vec<PlanItem>,
    },
    /// The agent asks for permission, or asks a question.
    Request {
        title: String,
        /// Its decision has this as `request_id`. A later request may have the same id.
        #[serde(default)]
        #[schema(required)]
        id: String,
        #[serde(default)]
        #[schema(required)]
        tool_call_id: String,
        /// These two are as in a tool call, if the request has them.
        arguments: Option<String>,
        diff: Option<String>,
    },
    Decision(Decision),
    TurnEnd {
        #[schema(value_type = String)]
        message_id: MessageId,
        stop_reason: Option<String>,
        error: Option<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = AgentPlanItem)]
pub struct PlanItem {
    pub text: String,
    /// `pending`, `in_progress` or `completed`.
    pub status: String,
}

/// Which page of a transcript is wanted.
#[derive(Clone, Copy, Default)]
pub struct TranscriptRequest<'a> {
    /// With none, the page is the first.
    pub cursor: Option<&'a str>,
    /// If the page would be empty, it waits this long for more.
    pub patience: Duration,
    /// The page ends with the first prompt that is not its first entry, so little is read beyond one turn.
    pub by_turn: bool,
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

/// Returns the entry for one line of the conversation, if a person would want to read it.
fn entry(said: &Said, awaited: &Awaited) -> Option<TranscriptEntry> {
    match said {
        Said::Sent(message) => entry_from_towline(message),
        Said::Heard(message) if message.kind() == Kind::Response => response_entry(message, awaited),
        Said::Heard(message) => entry_from_agent(message),
        _ => None,
    }
}

fn entry_from_towline(message: &Message) -> Option<TranscriptEntry> {
    match (message.kind(), message.method()) {
        (_, acp::PROMPT) => {
            let (text, Label { attachments, .. }) = read_prompt(message);
            Some(TranscriptEntry::Prompt { message_id: message_id(message)?, text, attachments })
        }
        (_, acp::STEER) => {
            let (text, Label { sender, attachments }) = read_prompt(message);
            Some(TranscriptEntry::Steering { message_id: message_id(message)?, sender, text, attachments })
        }
        (Kind::Response, _) | (_, hook::ANSWER) => {
            let decision = Decision::in_answer(message).or_else(|| refused_question(message))?;
            Some(TranscriptEntry::Decision(Decision { request_id: Some(request_id(message)), ..decision }))
        }
        (_, hook::REQUEST) => Some(permission_entry(message)),
        _ => None,
    }
}

fn entry_from_agent(message: &Message) -> Option<TranscriptEntry> {
    match (message.kind(), message.method()) {
        (Kind::Request, acp::ELICIT) => Some(question_entry(message)),
        (Kind::Request, acp::REQUEST_PERMISSION) => Some(permission_entry(message)),
        (_, acp::UPDATE) => update_entry(message.params().child("update")),
        _ => None,
    }
}

/// Returns the id of the message that a prompt is for. In a run of Towline 0.1.0, the response to one has that too.
fn message_id(message: &Message) -> Option<MessageId> {
    of_turn(&acp::delivery_of(message)).map(MessageId::new)
}

/// Returns the first text of a prompt, which is its message's, and its label. A prompt of Towline 0.1.0 has no label.
fn read_prompt(message: &Message) -> (String, Label) {
    let blocks = message.params().elements("prompt");
    let text = blocks.first().and_then(|block| Object::or_empty(block).string("text"));
    let label = message.meta().get(LABEL_META).and_then(|raw| serde_json::from_str(raw).ok());
    (text.unwrap_or_default().into(), label.unwrap_or_default())
}

/// Towline answers with this error when it can't put a question to a person.
fn refused_question(answer: &Message) -> Option<Decision> {
    let error = answer.outcome().err().filter(|error| error.code == code::INVALID_PARAMS)?;
    Some(Decision { why: masked(&error.message), ..Decision::default() })
}

/// Returns what a request for permission and its answer have in common.
fn request_id(message: &Message) -> String {
    match message.method() {
        hook::REQUEST | hook::ANSWER => format!("{HOOK_ID}{}", message.params().string("id").unwrap_or_default()),
        _ => message.id().into(),
    }
}

fn permission_entry(request: &Message) -> TranscriptEntry {
    request_entry(request_id(request), &ToolCall(request.params().child("toolCall")))
}

fn question_entry(request: &Message) -> TranscriptEntry {
    let params = request.params();
    TranscriptEntry::Request {
        title: masked(&params.string("message").unwrap_or_default()),
        id: request_id(request),
        tool_call_id: params.string("toolCallId").unwrap_or_default().into(),
        arguments: None,
        diff: None,
    }
}

fn response_entry(response: &Message, awaited: &Awaited) -> Option<TranscriptEntry> {
    if response.is_unaddressed_error() {
        // Only the whole conversation tells what it is about. If it fails a turn, that turn's message has it.
        return None;
    }
    if acp::answers_prompt(response) {
        return Some(turn_end_entry(response, awaited.turn.clone()?));
    }
    if let Some(message_id) = awaited.steering.clone() {
        let taken = Outcome::of(&response.outcome()) != Outcome::Declined;
        return Some(TranscriptEntry::SteeringAnswer { message_id, taken });
    }
    Some(turn_end_entry(response, message_id(response)?))
}

fn turn_end_entry(response: &Message, message_id: MessageId) -> TranscriptEntry {
    match response.outcome() {
        Ok(result) => {
            let stop_reason = Object::or_empty(result).string("stopReason").map(String::from);
            TranscriptEntry::TurnEnd { message_id, stop_reason, error: None }
        }
        Err(error) => TranscriptEntry::TurnEnd { message_id, stop_reason: None, error: Some(describe(&error)) },
    }
}

fn update_entry(update: Object) -> Option<TranscriptEntry> {
    match &*update.string("sessionUpdate")? {
        "agent_message_chunk" => Some(TranscriptEntry::Reply { text: acp::text(&update.child("content")).into() }),
        "agent_thought_chunk" => Some(TranscriptEntry::Thought { text: acp::text(&update.child("content")).into() }),
        "tool_call" | "tool_call_update" => Some(tool_call_entry(&ToolCall(update))),
        "plan" => {
            Some(TranscriptEntry::Plan { items: update.elements("entries").into_iter().map(plan_item).collect() })
        }
        _ => None,
    }
}

fn plan_item(raw: &str) -> PlanItem {
    let item = Object::or_empty(raw);
    let member = |name| masked(&item.string(name).unwrap_or_default());
    PlanItem { text: member("content"), status: member("status") }
}

/// Takes the agent's token out of a text. The keeper misses one that is written with JSON's escapes, or that has colour
/// codes in it, as after `grep`. A text with the latter loses its colours.
fn masked(text: &str) -> String {
    let text = redact(text);
    if text.contains('\x1b')
        && let Cow::Owned(plain) = redact(&Coloured::parse(&text).text)
    {
        return plain;
    }
    text.into()
}

/// Returns the last reply or thought, if it may stop in the middle of a token. The keeper masks the agent's token where
/// it stands whole, but a model writes in pieces. A plan or a person's message may come between two of them.
fn text_in_token(entries: &mut [TranscriptEntry]) -> Option<&mut TranscriptEntry> {
    let is_aside = |entry: &TranscriptEntry| {
        matches!(
            entry,
            TranscriptEntry::Plan { .. } | TranscriptEntry::Steering { .. } | TranscriptEntry::SteeringAnswer { .. }
        )
    };
    let last = entries.iter_mut().rev().find(|entry| !is_aside(entry))?;
    match last {
        TranscriptEntry::Reply { text } | TranscriptEntry::Thought { text } if may_end_in_token(text) => Some(last),
        _ => None,
    }
}

/// Adds `entry`, as part of the last one where it goes on with that.
fn append(entries: &mut Vec<TranscriptEntry>, entry: TranscriptEntry) {
    let last = if text_in_token(entries).is_some() { text_in_token(entries) } else { entries.last_mut() };
    match (last, entry) {
        (Some(TranscriptEntry::Reply { text }), TranscriptEntry::Reply { text: more })
        | (Some(TranscriptEntry::Thought { text }), TranscriptEntry::Thought { text: more }) => text.push_str(&more),
        (_, entry) => entries.push(entry),
    }
}

impl crate::Agents {
    pub async fn transcript(&self, handle: &Handle, request: TranscriptRequest<'_>) -> Result<Transcript, Error> {
        let TranscriptRequest { cursor, patience, by_turn } = request;
        let run = handle.run();
        if crate::agent_of(&run.runner).is_none() {
            return Err(Error::NotFound(format!(
                "the run {} is not an agent's, so it has output and no transcript",
                run.id
            )));
        }
        let Start { from, skip, is_replay, awaited } = Start::parse(cursor)?;
        let mut viewer = handle.view(from, true).await?.with_input();
        let cursor = cursor.map_or_else(|| viewer.cursor(), String::from);
        let mut pager = Pager { skip, is_replay, awaited, by_turn, ..Pager::new(cursor, self.host.max_message) };
        let deadline = Instant::now() + patience;
        while pager.page.next.is_none() && !pager.page.ended {
            let before = viewer.cursor();
            let may_wait = pager.page.items.is_empty();
            let Some(piece) = next_piece(&mut viewer, may_wait, deadline).await? else { break };
            let after = viewer.cursor();
            // A long line or a diff would hold up every other client.
            let taking = blocking(move || {
                match piece {
                    Piece::Output(Stream::Stdout, bytes) => pager.take_stdout(&bytes, &before, after),
                    piece => pager.take(piece, after),
                }
                pager
            });
            pager = taking.await?;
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
/// This and a message's id follow, until the agent has said whether it takes that message into its turn.
const STEERING_MARK: &str = ".steering-";

/// The messages whose requests have no answer yet.
#[derive(Default)]
struct Awaited {
    /// This is the one whose turn is under way. A page that starts within a turn may know only one that has joined it.
    turn: Option<MessageId>,
    /// Messages are sent into a turn one at a time.
    steering: Option<MessageId>,
}

impl Awaited {
    fn note(&mut self, entry: &TranscriptEntry) {
        match entry {
            TranscriptEntry::Prompt { message_id, .. } => {
                self.turn = Some(message_id.clone());
                self.steering = None;
            }
            TranscriptEntry::Steering { message_id, .. } => {
                self.turn.get_or_insert_with(|| message_id.clone());
                self.steering = Some(message_id.clone());
            }
            TranscriptEntry::SteeringAnswer { .. } => self.steering = None,
            TranscriptEntry::TurnEnd { .. } => self.turn = None,
            _ => {}
        }
    }
}

/// Takes a mark and the id that follows it off the end of a cursor.
fn split_mark<'a>(cursor: &'a str, mark: &str) -> (&'a str, Option<MessageId>) {
    match cursor.split_once(mark) {
        Some((cursor, message)) => (cursor, Some(MessageId::new(message))),
        None => (cursor, None),
    }
}

/// Where a page starts. A piece of the log may end within a line, so a transcript's cursor is a viewer's cursor, and
/// perhaps a dot and a number of bytes to `skip` in the output that follows. It ends in [`REPLAY_MARK`] within the history
/// that a loaded session replays.
struct Start<'a> {
    from: ViewStart<'a>,
    skip: usize,
    is_replay: bool,
    awaited: Awaited,
}

impl<'a> Start<'a> {
    fn parse(cursor: Option<&'a str>) -> Result<Self, Error> {
        let Some(cursor) = cursor else {
            return Ok(Self { from: ViewStart::Start, skip: 0, is_replay: false, awaited: Awaited::default() });
        };
        let (cursor, steering) = split_mark(cursor, STEERING_MARK);
        let (cursor, turn) = split_mark(cursor, TURN_MARK);
        let is_replay = cursor.ends_with(REPLAY_MARK);
        let cursor = cursor.strip_suffix(REPLAY_MARK).unwrap_or(cursor);
        let (position, skip) = cursor.split_once('.').unwrap_or((cursor, "0"));
        let skip = skip.parse().map_err(|_| towline_runs::bad_cursor())?;
        Ok(Self { from: ViewStart::Cursor(position), skip, is_replay, awaited: Awaited { turn, steering } })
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
    awaited: Awaited,
    by_turn: bool,
}

impl Pager {
    fn new(cursor: String, max_message: usize) -> Self {
        Self {
            page: Transcript { items: Vec::new(), next: None, cursor, ended: false },
            decoder: Decoder::new(max_message),
            pending: Vec::new(),
            bytes_read: 0,
            skip: 0,
            is_replay: false,
            awaited: Awaited::default(),
            by_turn: false,
        }
    }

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
            if let Some(entry) = entry(&said, &self.awaited) {
                self.awaited.note(&entry);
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
        if let Some(message) = &self.awaited.turn {
            cursor += &format!("{TURN_MARK}{message}");
        }
        if let Some(message) = &self.awaited.steering {
            cursor += &format!("{STEERING_MARK}{message}");
        }
        let has_next_prompt = matches!(self.page.items[..], [_, .., TranscriptEntry::Prompt { .. }]);
        let is_full = self.bytes_read >= PAGE || (self.by_turn && has_next_prompt);
        if is_full && !self.page.ended {
            self.page.next = Some(cursor.clone());
        }
        self.page.cursor = cursor;
    }

    fn can_end_here(&mut self) -> bool {
        self.page.ended || !(self.decoder.in_line || text_in_token(&mut self.pending).is_some())
    }
}

#[cfg(test)]
mod tests;
