//! Where a conversation with an agent stands, folded from its run's log. No I/O, and bounded whatever the agent sends.

mod turn;

use std::collections::BTreeMap;

use towline_keeper::run::Stream;
use towline_runs::Piece;
use towline_wire::acp::{self, ToolCall};
use towline_wire::{Kind, Line, Lines, Message, Object, RpcError, code};

pub(crate) use self::turn::Turn;
use crate::handshake::{self, Handshake};
use crate::injection::Outcome;
use crate::known::{OPENCODE_USAGE, Spending, claude_spending};
use crate::own_work::{Open, OwnWork, Report};
use crate::usage::Totals;
use crate::{Decision, KnownAgent, Tokens, hook};

/// Bytes that are kept of the open requests, and of the tool calls that have not ended.
const MAX_REQUESTS: usize = 16 << 20;
const MAX_TOOL_CALLS: usize = 64 << 20;
/// Bytes that are kept of a turn's reply, and of stderr.
const MAX_REPLY: usize = 256 << 10;
const MAX_STDERR: usize = 4 << 10;
/// How many tool calls are remembered until they end, and how many requests may be open.
const MAX_OPEN: usize = 256;
/// How many lines in a row may be something other than a message, as a banner is.
const MAX_JUNK: u32 = 100;

/// One line of the conversation.
pub(crate) enum Said {
    Sent(Message),
    Heard(Message),
    /// The start of a line that is no message.
    Junk(String),
    /// A line over the limit, as the error that says so.
    TooLong(String),
}

#[derive(Default)]
pub(crate) struct Decoder {
    lines: Lines,
    limit: usize,
    /// The agent's output so far ends in the middle of a line.
    pub(crate) in_line: bool,
}

impl Decoder {
    /// `limit` is the bytes of one line.
    pub(crate) fn new(limit: usize) -> Self {
        Self { lines: Lines::new(limit), limit, in_line: false }
    }

    pub(crate) fn decode(&mut self, piece: Piece) -> Vec<Said> {
        let mut said = Vec::new();
        match piece {
            Piece::Input(bytes) => {
                if let Ok(message) = parse_line(bytes) {
                    said.push(Said::Sent(message));
                }
            }
            Piece::Output(Stream::Stdout, bytes) => {
                let mut rest = bytes.as_slice();
                self.in_line = !rest.ends_with(b"\n");
                while let Some(line) = self.lines.next(&mut rest) {
                    said.push(match line {
                        Line::Whole(bytes) => parse_line(bytes).map_or_else(Said::Junk, Said::Heard),
                        Line::TooLong(_) => Said::TooLong(Line::too_long("a message of its", self.limit).message),
                    });
                }
            }
            _ => {}
        }
        said
    }
}

/// The error is the start of a line that is no message.
fn parse_line(bytes: Vec<u8>) -> Result<Message, String> {
    let text = String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
    Message::parse(text).map_err(|invalid| format!("{:.200}", String::from_utf8_lossy(invalid.text.trim_ascii())))
}

/// The way by which a request came, and by which its answer goes.
#[derive(Clone)]
pub(crate) enum Source {
    Acp(Message),
    /// With the id that the hook gave it.
    Hook(String),
}

/// A request of the agent's that has no answer yet.
#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) source: Source,
    /// Raw JSON: all that is known of the tool call that it is about.
    pub(crate) tool_call: String,
    /// Its turn was cancelled or has failed, or the agent took it back.
    pub(crate) withdrawn: bool,
    /// The decision that allowed this very command a moment ago, when the agent's hook asked about it.
    pub(crate) cleared: Option<Decision>,
}

impl Request {
    /// Whether nobody waits for its answer once its turn has ended.
    fn ends_with_turn(&self, known: Option<KnownAgent>) -> bool {
        match &self.source {
            // A hook's process does not outlive its turn.
            Source::Hook(_) => true,
            Source::Acp(request) => {
                request.method() == acp::ELICIT && !known.is_some_and(|known| known.asks_in_passing(request))
            }
        }
    }

    fn acp_id(&self) -> Option<&str> {
        if let Source::Acp(message) = &self.source { Some(message.id()) } else { None }
    }
}

/// The id and the folder of a tool call that runs a command. Its text is left out, since Codex rewrites that for ACP.
#[derive(PartialEq, Eq)]
struct CommandCall {
    id: String,
    cwd: String,
}

/// A tool call that has not ended.
struct OpenToolCall {
    id: String,
    /// All that is known of it, as raw JSON.
    json: String,
}

fn command_call(tool_call: &str) -> Option<CommandCall> {
    let call = ToolCall(Object::or_empty(tool_call));
    // A patch passes the hook with no decision, so that must clear nothing.
    if crate::is_codex_patch(&call.command()?) {
        return None;
    }
    Some(CommandCall { id: call.id().into(), cwd: call.cwd()?.into() })
}

#[derive(Default)]
pub(crate) struct Conversation {
    decoder: Decoder,
    pub(crate) handshake: Handshake,
    /// The latest.
    pub(crate) turn: Option<Turn>,
    /// By their number among all the agent's requests, since it may use an id again.
    pub(crate) requests: BTreeMap<u64, Request>,
    numbered: u64,
    /// These count the requests that the agent was sent, and the messages that it has sent itself.
    pub(crate) requests_sent: u64,
    pub(crate) messages_heard: u64,
    pub(crate) own_work: OwnWork,
    pub(crate) cost: Option<Totals>,
    /// This is the cost of the model's calls in this run, if the agent tells of each.
    pub(crate) call_cost: Option<f64>,
    /// These are the ids of the latest calls whose tokens have been counted.
    counted_calls: Vec<String>,
    pub(crate) has_spent_allowance: bool,
    /// The latest answers to its hook, by the ids of their requests.
    pub(crate) hook_answers: Vec<(String, Decision)>,
    /// The commands that its hook was allowed in this turn, and that it may yet ask about over ACP.
    cleared: Vec<(CommandCall, Decision)>,
    /// The oldest comes first.
    tool_calls: Vec<OpenToolCall>,
    pub(crate) context_tokens: Option<u64>,
    pub(crate) paused: bool,
    /// The last line, and how many in a row, while they are no messages.
    pub(crate) junk: Option<(String, u32)>,
    /// What it did that leaves no way to go on.
    pub(crate) fault: Option<String>,
    stderr: Vec<u8>,
}

/// An agent's error in one text, with the details that some keep in `data`.
pub(crate) fn describe(error: &RpcError) -> String {
    match error.data.as_deref() {
        None | Some("null" | "{}") => format!("{:.500}", error.message),
        Some(data) => format!("{:.500} {data:.500}", error.message),
    }
}

impl Conversation {
    pub(crate) fn new(max_message: usize) -> Self {
        Self { decoder: Decoder::new(max_message), ..Self::default() }
    }

    pub(crate) fn take(&mut self, piece: Piece) {
        match &piece {
            Piece::Paused => self.paused = true,
            Piece::Resumed => self.paused = false,
            // Nothing that it says counts any more, and a flood would take far longer to parse than it took to print.
            Piece::Output(Stream::Stdout, _) if self.fault.is_some() => return,
            Piece::Output(Stream::Stderr, bytes) => {
                self.stderr.extend(&bytes[bytes.len().saturating_sub(MAX_STDERR)..]);
                self.stderr.drain(..self.stderr.len().saturating_sub(MAX_STDERR));
            }
            _ => {}
        }
        for said in self.decoder.decode(piece) {
            match said {
                Said::Sent(message) => self.sent(&message),
                // Otherwise a turn that has lost a line could still end as done, if its end came in the same read.
                Said::Heard(_) if self.fault.is_some() => {}
                Said::Heard(message) => self.heard(message),
                // It may have been a turn's end, or a request that the agent now waits on.
                Said::TooLong(error) => {
                    self.fault.get_or_insert(error);
                }
                Said::Junk(line) => self.heard_junk(line),
            }
        }
    }

    fn heard_junk(&mut self, line: String) {
        let count = match &self.junk {
            Some((_, earlier)) => earlier.saturating_add(1),
            None => 1,
        };
        self.junk = Some((line, count));
        if self.fault.is_none() && count >= MAX_JUNK {
            self.fault = self.nonsense();
        }
    }

    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.stderr).into()
    }

    /// What is wrong with its last line, if that was no message.
    pub(crate) fn nonsense(&self) -> Option<String> {
        self.junk.as_ref().map(|(line, _)| format!("it does not speak ACP: it printed {line:?}"))
    }

    pub(crate) fn session(&self) -> Option<&str> {
        self.handshake.session.as_deref()
    }

    /// The title of the newest tool call that has not ended.
    pub(crate) fn activity(&self) -> Option<String> {
        let newest = self.tool_calls.last()?;
        let title = Object::or_empty(&newest.json).string("title")?;
        Some(format!("{title:.200}"))
    }

    pub(crate) fn open(&self) -> Open {
        if !self.requests.is_empty() {
            Open::Request
        } else if !self.tool_calls.is_empty() {
            Open::ToolCall
        } else {
            Open::Nothing
        }
    }

    /// Whether what the agent says now is the history of a session that it has loaded.
    pub(crate) fn is_replaying(&self) -> bool {
        self.handshake.replays_history && self.turn.is_none()
    }

    fn open_turn(&mut self) -> Option<&mut Turn> {
        self.turn.as_mut().filter(|turn| turn.end.is_none())
    }

    fn sent(&mut self, message: &Message) {
        if message.kind() == Kind::Request {
            self.requests_sent += 1;
        }
        match message.method() {
            method if handshake::METHODS.contains(&method) => self.handshake.note_sent(message),
            acp::PROMPT => {
                self.turn = Some(Turn::new(message));
                self.own_work.note_prompt();
            }
            acp::STEER => {
                if let Some(turn) = &mut self.turn {
                    turn.injections.note_sent(message);
                }
            }
            acp::CANCEL => {
                self.own_work.note_cancel();
                if let Some(turn) = self.open_turn() {
                    turn.cancelled = true;
                }
                for request in self.requests.values_mut() {
                    request.withdrawn = true;
                }
            }
            hook::REQUEST => {
                let params = message.params();
                let source = Source::Hook(params.string("id").unwrap_or_default().into());
                self.open_request(source, params.child("toolCall").text().into());
            }
            _ => self.close_request(message),
        }
    }

    fn open_request(&mut self, source: Source, tool_call: String) {
        let bytes: usize = self.requests.values().map(|request| request.tool_call.len()).sum();
        if self.requests.len() >= MAX_OPEN || bytes > MAX_REQUESTS {
            self.fault = Some(format!("it has over {MAX_OPEN} requests open, or over 16 MiB of them"));
            return;
        }
        let mut withdrawn = false;
        if let Some(turn) = self.open_turn() {
            turn.acted = true;
            turn.injections.note_output();
            withdrawn = turn.cancelled;
        }
        let mut cleared = None;
        if matches!(source, Source::Acp(_))
            && let Some(command) = command_call(&tool_call)
            && let Some(index) = self.cleared.iter().position(|(allowed, _)| *allowed == command)
        {
            cleared = Some(self.cleared.remove(index).1);
        }
        self.numbered += 1;
        self.requests.insert(self.numbered, Request { source, tool_call, withdrawn, cleared });
    }

    /// Takes Towline's answer to one of the open requests.
    fn close_request(&mut self, answer: &Message) {
        let hook_id = answer.params().string("id");
        let is_answered = |request: &Request| match &request.source {
            Source::Acp(message) => answer.kind() == Kind::Response && message.id() == answer.id(),
            Source::Hook(id) => hook_id.as_deref() == Some(id),
        };
        let Some((_, request)) = self.requests.extract_if(.., |_, request| is_answered(request)).next() else { return };
        let Some(decision) = Decision::in_answer(answer) else { return };
        self.own_work.note_progress();
        if let Some(turn) = self.open_turn() {
            turn.is_silent_after_refusal = !decision.allowed;
        }
        let Source::Hook(id) = request.source else { return };
        if decision.allowed
            && let Some(command) = command_call(&request.tool_call)
        {
            push_bounded(&mut self.cleared, (command, decision.clone()));
        }
        push_bounded(&mut self.hook_answers, (id, decision));
    }

    fn heard(&mut self, message: Message) {
        self.junk = None;
        self.messages_heard += 1;
        if let Some(report) = self.handshake.known.and_then(|known| known.own_work_report(&message)) {
            self.note_report(report);
        }
        if let Some(spending) = claude_spending(&message) {
            self.note_spending(spending);
        }
        match (message.kind(), message.method()) {
            (Kind::Response, _) if message.is_unaddressed_error() => self.heard_unaddressed_error(&message),
            (Kind::Response, _) => self.answered(message.id(), message.outcome()),
            (Kind::Request, _) if self.requests.values().any(|open| open.acp_id() == Some(message.id())) => {
                self.fault = Some(format!("it has two open requests with the id {:.40}", message.id()));
            }
            (Kind::Request, _) => {
                let tool_call = self.merged(&ToolCall(message.params().child("toolCall")));
                self.open_request(Source::Acp(message), tool_call);
            }
            (_, acp::UPDATE) => self.update(message.params().child("update")),
            (_, OPENCODE_USAGE) => self.note_opencode_call(&message.params()),
            (_, "$/cancel_request") => {
                let Some(id) = message.params().get("requestId") else { return };
                for request in self.requests.values_mut() {
                    if request.acp_id() == Some(id) {
                        request.withdrawn = true;
                    }
                }
            }
            // Agents send notifications of their own, which a client may ignore.
            _ => {}
        }
    }

    fn note_report(&mut self, report: Report) {
        if matches!(report, Report::Busy(true))
            && let Some(turn) = &mut self.turn
            && turn.end.is_some()
        {
            turn.break_paragraph();
        }
        self.own_work.note(report);
    }

    fn note_spending(&mut self, spending: Spending) {
        match spending {
            Spending::AllowanceSpent => self.has_spent_allowance = true,
            Spending::Call { id, .. } if self.counted_calls.contains(&id) => {}
            Spending::Call { id, tokens, is_subagent } => {
                push_bounded(&mut self.counted_calls, id);
                match &mut self.turn {
                    Some(turn) if is_subagent || turn.end.is_some() => turn.side_tokens.add(tokens),
                    _ => self.count_call(tokens),
                }
            }
        }
    }

    fn note_opencode_call(&mut self, usage: &Object) {
        self.count_call(Tokens::of_usage(usage));
        let cost = usage.get("cost").and_then(|cost| cost.parse::<f64>().ok());
        if let Some(cost) = cost.filter(|cost| (0.0..1e12).contains(cost)) {
            *self.call_cost.get_or_insert(0.0) += cost;
        }
    }

    fn count_call(&mut self, tokens: Tokens) {
        if let Some(turn) = &mut self.turn {
            turn.call_tokens.add(tokens);
        }
    }

    /// Gives an error that has no id to the only request that the agent may have failed to read.
    fn heard_unaddressed_error(&mut self, message: &Message) {
        let Err(error) = message.outcome() else { return };
        // An agent that could read a method could read its id, so that error is about a notification.
        if error.code == code::METHOD_NOT_FOUND {
            return;
        }
        let prompt = self.turn.as_ref().filter(|turn| turn.may_be_unread()).map(|turn| turn.request_id.as_str());
        if let (Some(id), None) | (None, Some(id)) = (self.handshake.awaited(), prompt) {
            let id = id.to_owned();
            self.answered(&id, Err(error));
        }
    }

    fn answered(&mut self, id: &str, outcome: Result<&str, RpcError>) {
        if self.handshake.awaited() == Some(id) {
            return self.handshake.note_answer(outcome);
        }
        if let Some(turn) = &mut self.turn
            && turn.injections.note_answer(id, &outcome) == Some(Outcome::StartedNewTurn)
        {
            turn.break_paragraph();
            self.own_work.presume();
        }
        let Some(turn) = self.open_turn().filter(|turn| turn.request_id == id) else { return };
        let has_failed = outcome.is_err();
        turn.end = Some(outcome.map(Into::into));
        for request in self.requests.values_mut() {
            if has_failed || request.ends_with_turn(self.handshake.known) {
                request.withdrawn = true;
            }
        }
        self.tool_calls.clear();
        self.cleared.clear();
    }

    fn merged(&self, update: &ToolCall) -> String {
        match self.tool_calls.iter().find(|open| open.id == update.id()) {
            Some(open) => ToolCall(Object::or_empty(&open.json)).updated(&update.0),
            None => update.0.text().into(),
        }
    }

    fn update(&mut self, update: Object) {
        match update.string("sessionUpdate").as_deref() {
            Some("agent_message_chunk") => self.write(&acp::text(&update.child("content"))),
            Some("tool_call" | "tool_call_update") if self.is_replaying() => {}
            Some("tool_call") => {
                self.note_step();
                self.update_tool_call(&ToolCall(update));
            }
            Some("tool_call_update") => self.update_tool_call(&ToolCall(update)),
            Some("agent_thought_chunk" | "plan") => self.note_step(),
            Some("usage_update") => self.note_usage(&update),
            Some("current_mode_update") => {
                if let Some(mode) = update.string("currentModeId") {
                    self.handshake.mode = Some(mode.into());
                }
            }
            Some("config_option_update") => self.handshake.note_options(&update),
            _ => {}
        }
    }

    /// Notes that the model has thought, planned or called a tool.
    fn note_step(&mut self) {
        let Some(turn) = &mut self.turn else { return };
        turn.injections.note_output();
        if turn.end.is_none() {
            turn.acted = true;
        } else {
            turn.break_paragraph();
            self.own_work.presume();
        }
    }

    fn note_usage(&mut self, update: &Object) {
        self.context_tokens = update.get("used").and_then(|used| used.parse().ok());
        Totals::note(&mut self.cost, &update.child("cost"));
        if let Some(turn) = &mut self.turn {
            turn.injections.note_gap();
        }
        // The figure holds the call's output too, and does not say how much of it that is.
        if self.handshake.known.is_some_and(KnownAgent::reports_each_call) {
            self.count_call(Tokens { input: self.context_tokens, ..Tokens::default() });
        }
    }

    /// Adds to the latest turn's reply, also after its end: some agents send the last pieces behind that.
    fn write(&mut self, text: &str) {
        if let Some(mode) = self.handshake.known.and_then(|known| known.announced_mode(text)) {
            self.handshake.mode = Some(mode.into());
        }
        let Some(turn) = &mut self.turn else { return };
        if !text.trim().is_empty() {
            turn.is_silent_after_refusal = false;
        }
        turn.injections.note_output();
        self.own_work.note_progress();
        turn.pieces += 1;
        turn.reply.push_str(text);
        if turn.reply.len() > 2 * MAX_REPLY {
            turn.reply.drain(..turn.reply.ceil_char_boundary(turn.reply.len() - MAX_REPLY));
        }
    }

    fn update_tool_call(&mut self, call: &ToolCall) {
        self.own_work.note_progress();
        let has_ended = matches!(call.0.string("status").as_deref(), Some("completed" | "failed"));
        let merged = if has_ended { None } else { Some(self.merged(call)) };
        self.tool_calls.retain(|open| open.id != call.id());
        if let Some(json) = merged {
            self.tool_calls.push(OpenToolCall { id: call.id().into(), json });
        }
        while self.tool_calls.len() > MAX_OPEN
            || self.tool_calls.iter().map(|open| open.json.len()).sum::<usize>() > MAX_TOOL_CALLS
        {
            self.tool_calls.remove(0);
        }
        let Some(turn) = self.open_turn() else { return };
        turn.acted = true;
        turn.break_paragraph();
        if has_ended {
            turn.injections.note_gap();
        }
    }
}

/// Adds an item, and drops the oldest beyond [`MAX_OPEN`].
fn push_bounded<T>(items: &mut Vec<T>, item: T) {
    if items.len() >= MAX_OPEN {
        items.remove(0);
    }
    items.push(item);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const OUTPUT: &str = r#"banner
{"jsonrpc":"2.0","method":"session/update","params":{"update":{"sessionUpdate":"agent_message_chunk","content":{"text":"é"}}}}
{"jsonrpc":"2.0","method":"session/update","params":{"update":{"sessionUpdate":"tool_call","toolCallId":"t","title":"ls"}}}
{"jsonrpc":"2.0","id":0,"method":"session/request_permission","params":{"toolCall":{"toolCallId":"t","kind":"execute"}}}
{"jsonrpc":"2.0","method":"session/update","params":{"update":{"sessionUpdate":"agent_message_chunk","content":{"text":"b"}}}}
{"jsonrpc":"2.0","id":2,"result":{"stopReason":"end_turn"}}
"#;

    fn after(output: &[u8], size: usize) -> Conversation {
        let mut conversation = Conversation::new(32 << 20);
        conversation.take(Piece::Input(acp::prompt("m.1", "s", &[]).after(0).into()));
        output.chunks(size).for_each(|chunk| conversation.take(Piece::Output(Stream::Stdout, chunk.into())));
        conversation
    }

    #[test]
    fn a_turn_that_the_first_release_began_is_picked_up() {
        let mut conversation = Conversation::new(200);
        for (id, method, result) in [
            ("initialize", "initialize", r#"{"protocolVersion":1}"#),
            ("session/new", "session/new", r#"{"sessionId":"s"}"#),
            ("m.1", "session/prompt", r#"{"stopReason":"end_turn"}"#),
        ] {
            let request = format!(r#"{{"jsonrpc":"2.0","id":"{id}","method":"{method}","params":{{}}}}"#);
            let response = format!(r#"{{"jsonrpc":"2.0","id":"{id}","result":{result}}}"#) + "\n";
            conversation.take(Piece::Input(request.into()));
            conversation.take(Piece::Output(Stream::Stdout, response.into()));
        }
        assert_eq!(conversation.session(), Some("s"));
        assert!(conversation.turn.is_some_and(|turn| turn.id == "m.1" && turn.end.is_some()));
    }

    #[test]
    fn an_error_with_no_id_ends_a_turn_only_if_the_agent_may_not_have_read_its_prompt() {
        let error =
            |code| format!(r#"{{"jsonrpc":"2.0","id":null,"error":{{"code":{code},"message":"too deep"}}}}"#) + "\n";
        let end = |output: String| after(output.as_bytes(), 50).turn.unwrap().end;
        assert_eq!(end(error(-32700)).unwrap().unwrap_err().message, "too deep");
        assert!(end(error(-32601)).is_none());
        for begun in OUTPUT.lines().skip(1).take(3) {
            assert!(end(format!("{begun}\n{}", error(-32700))).is_none(), "{begun}");
        }

        let mut starting = Conversation::new(200);
        starting.take(Piece::Input(acp::initialize().after(0).into()));
        assert!(starting.handshake.awaited().is_some());
        starting.take(Piece::Output(Stream::Stdout, error(-32600).into()));
        assert!(starting.handshake.awaited().is_none());
    }

    #[test]
    fn the_rest_of_a_flood_is_not_parsed() {
        let Conversation { fault, junk, .. } = after("y\n".repeat(10_000).as_bytes(), 2);
        assert!(fault.is_some_and(|fault| fault.contains("does not speak ACP")));
        assert_eq!(junk, Some(("y".into(), MAX_JUNK)));
    }

    #[test]
    fn a_turn_that_lost_a_line_does_not_end_with_the_line_that_follows_in_the_same_read() {
        let mut conversation = Conversation::new(200);
        conversation.take(Piece::Input(acp::prompt("m.1", "s", &[]).after(0).into()));
        conversation.take(Piece::Output(Stream::Stdout, format!("{}\n{OUTPUT}", "x".repeat(201)).into()));
        assert!(conversation.fault.is_some() && conversation.turn.unwrap().end.is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn where_it_stands_does_not_depend_on_where_reads_end(size in 1..OUTPUT.len()) {
            let Conversation { turn, requests, fault, .. } = after(OUTPUT.as_bytes(), size);
            let turn = turn.unwrap();
            prop_assert!(turn.reply() == "é\n\nb" && turn.end.is_some() && fault.is_none());
            prop_assert_eq!(ToolCall(Object::or_empty(&requests[&1].tool_call)).command(), Some("ls".into()));
        }

        #[test]
        fn a_damaged_line_costs_that_line_alone(at: prop::sample::Index, byte: u8) {
            let mut output = OUTPUT.as_bytes().to_vec();
            output[at.index(OUTPUT.trim_end().rfind('\n').unwrap())] = byte;
            prop_assert!(after(&output, 50).turn.unwrap().end.is_some());
        }
    }
}
