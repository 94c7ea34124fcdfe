//! Cuts a byte stream into lines, in bounded memory. Bytes are framed first and decoded later, so a character may be
//! split across reads. Terminal escapes at the start of a line are dropped, since shells and launchers print them.

use crate::{Message, Object, RpcError};

#[derive(Debug, PartialEq, Eq)]
pub enum Line {
    Whole(Vec<u8>),
    /// A line over the limit, of which only the `outline` is left.
    TooLong(Vec<u8>),
}

#[derive(Default)]
pub struct Lines {
    limit: usize,
    line: Vec<u8>,
    /// This is set while the rest of a line over the limit is being skipped.
    skipping: Option<Outline>,
}

impl Lines {
    pub fn new(limit: usize) -> Self {
        Self { limit, line: Vec::new(), skipping: None }
    }

    /// Takes bytes from the front of `input` up to the end of the next line that isn't blank, or all of them.
    pub fn next(&mut self, input: &mut &[u8]) -> Option<Line> {
        while !input.is_empty() {
            let end = memchr::memchr(b'\n', input);
            let (part, rest) = input.split_at(end.unwrap_or(input.len()));
            *input = rest.get(1..).unwrap_or_default();
            if self.skipping.is_none() && self.line.len() + part.len() > self.limit {
                let mut outline = Outline::default();
                outline.feed(&std::mem::take(&mut self.line));
                self.skipping = Some(outline);
            }
            match &mut self.skipping {
                Some(outline) => outline.feed(part),
                None => self.line.extend_from_slice(part),
            }
            if end.is_some()
                && let Some(line) = self.finish()
            {
                return Some(line);
            }
        }
        None
    }

    /// The bytes that are held of the line that has not ended.
    pub fn held(&self) -> usize {
        self.line.len()
    }

    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// Ends the current line, as at the end of the stream.
    pub fn finish(&mut self) -> Option<Line> {
        if let Some(outline) = self.skipping.take() {
            return Some(Line::TooLong(outline.kept));
        }
        let mut line = std::mem::take(&mut self.line);
        let mut rest = line.as_slice();
        while let Some(after) = after_escape(rest) {
            rest = after;
        }
        let escapes = line.len() - rest.len();
        line.drain(..escapes);
        if line.trim_ascii().is_empty() { None } else { Some(Line::Whole(line)) }
    }
}

/// Returns what follows the terminal escape that `text` starts with, if it starts with a whole one.
fn after_escape(text: &[u8]) -> Option<&[u8]> {
    const BELL: u8 = 0x07;
    const ESCAPE: u8 = 0x1b;
    match text.trim_ascii_start() {
        // A command such as a window's title ends at a bell, or at `ESC \`, which is an escape of its own.
        [ESCAPE, b']', rest @ ..] => {
            let end = memchr::memchr2(BELL, ESCAPE, rest)?;
            if rest[end] == BELL { Some(&rest[end + 1..]) } else { Some(&rest[end..]) }
        }
        [ESCAPE, b'[', rest @ ..] => {
            let last = rest.iter().position(|byte| !(0x20..=0x3f).contains(byte))?;
            Some(&rest[last + 1..])
        }
        [ESCAPE, rest @ ..] => {
            let last = rest.iter().position(|byte| !(0x20..=0x2f).contains(byte))?;
            Some(&rest[last + 1..])
        }
        _ => None,
    }
}

/// The top level of a JSON object with everything nested left out: enough to learn the id of a message that is too
/// long to keep or too broken to parse, wherever in the message the id stands.
#[derive(Default)]
struct Outline {
    kept: Vec<u8>,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Outline {
    const MAX_KEPT: usize = 4096;

    fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let before = self.depth;
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' if !self.in_string => self.depth += 1,
                b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            // The brackets of a nested value belong to the top level, so that it is left empty.
            let is_top_level = before <= 1 || self.depth <= 1;
            if is_top_level && self.kept.len() < Self::MAX_KEPT {
                self.kept.push(byte);
            }
        }
    }
}

/// The envelope of a line that can't be used, if it has one: `{"result":{},"id":4}` of `{"result":{…},"id":4}`.
pub fn outline(line: &[u8]) -> Option<Message> {
    let mut outline = Outline::default();
    // A server may have printed something with no line break just before.
    let start = memchr::memchr(b'{', line)?;
    outline.feed(&line[start..]);
    let text = String::from_utf8(outline.kept).ok()?;
    let envelope = Object::parse(&text).ok()?;
    let mended = envelope.edit().set("jsonrpc", r#""2.0""#).remove("params").finish();
    Message::parse(mended).ok()
}

impl Line {
    /// The error for a line over `limit`.
    pub fn too_long(what: &str, limit: usize) -> RpcError {
        RpcError::invalid_request(format!(
            "{what} is larger than the limit of {limit} bytes; raise limits.message to allow it"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_over_the_limit_keeps_its_id_and_spares_the_next() {
        let long = format!(r#"{{"result":{{"id":1,"text":"}}\"{}"}},"id":4}}"#, "x".repeat(10_000));
        let stream = format!("{long}\n\r\nnext\n");
        let mut lines = Lines::new(100);
        let mut input = stream.as_bytes();
        let Some(Line::TooLong(kept)) = lines.next(&mut input) else { panic!("the line is over the limit") };
        assert_eq!(outline(&kept).unwrap().id(), "4");
        assert_eq!(lines.next(&mut input), Some(Line::Whole(b"next".to_vec())));
    }
}
