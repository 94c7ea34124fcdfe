//! Reads a plan's bytes as text, and puts lines into them without touching another byte.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::Error;

/// A plan's file as text.
pub(crate) struct Decoded {
    /// This has no byte-order mark, and has `\n` for every line ending.
    pub(crate) text: String,
    pub(crate) encoding: &'static Encoding,
    /// Some bytes were not valid in the encoding that the byte-order mark names, and were replaced.
    pub(crate) is_malformed: bool,
}

/// A byte-order mark names the encoding. Without one, a file is UTF-8, or Windows-1252 if it is not valid UTF-8.
pub(crate) fn decode(bytes: &[u8]) -> Result<Decoded, Error> {
    // Read as any other encoding, such a file would seem to have no signals, and an edit would spoil it.
    if matches!(bytes, [1..=127, 0, ..] | [0, 1..=127, ..]) {
        let problem = "it looks like UTF-16 without a byte-order mark; save it as UTF-8, or as UTF-16 with that mark";
        return Err(Error::Conflict(problem.into()));
    }
    let unmarked = if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    let (text, encoding, is_malformed) = unmarked.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    Ok(Decoded { text, encoding, is_malformed })
}

fn encode(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    // The library reads UTF-16, but does not write it.
    if encoding == UTF_16LE {
        return text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    }
    if encoding == UTF_16BE {
        return text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    }
    // A character that the encoding lacks becomes a reference such as `&#10003;`, which Markdown understands.
    let (bytes, _, _) = encoding.encode(text);
    bytes.into_owned()
}

/// One or more lines to put into a plan.
pub(crate) struct Insertion {
    /// Lines are counted from 1.
    pub(crate) after_line: usize,
    /// This has `\n` between its lines, and none at its end.
    pub(crate) text: String,
}

/// Where the lines of a file end, in bytes.
struct LineEnds {
    /// Each offset is just after a line ending.
    offsets: Vec<usize>,
    /// The first line has this ending.
    newline: &'static str,
    /// This is the file's length, less any half character that UTF-16 ends with.
    text_end: usize,
}

impl LineEnds {
    fn find(bytes: &[u8], encoding: &'static Encoding) -> Self {
        let endings = ["\r\n", "\r", "\n"].map(|ending| (ending, encode(ending, encoding)));
        let unit = encode("\n", encoding).len();
        let mut offsets = Vec::new();
        let mut newline = "\n";
        let mut at = 0;
        while at + unit <= bytes.len() {
            let Some((ending, encoded)) = endings.iter().find(|(_, encoded)| bytes[at..].starts_with(encoded)) else {
                at += unit;
                continue;
            };
            if offsets.is_empty() {
                newline = ending;
            }
            at += encoded.len();
            offsets.push(at);
        }
        Self { offsets, newline, text_end: at }
    }

    fn end_of(&self, line: usize) -> usize {
        self.offsets.get(line.saturating_sub(1)).copied().unwrap_or(self.text_end)
    }

    fn lacks_final_newline(&self) -> bool {
        self.text_end > 0 && self.offsets.last() != Some(&self.text_end)
    }
}

/// Returns `bytes` with the insertions, in the file's own encoding and with its own line endings. The insertions must be
/// in the order of their lines.
pub(crate) fn insert(bytes: &[u8], encoding: &'static Encoding, insertions: &[Insertion]) -> Vec<u8> {
    let lines = LineEnds::find(bytes, encoding);
    let mut lacks_final_newline = lines.lacks_final_newline();
    let mut edited = Vec::new();
    let mut copied = 0;
    for insertion in insertions {
        let at = lines.end_of(insertion.after_line);
        edited.extend_from_slice(&bytes[copied..at]);
        copied = at;
        if at == lines.text_end && lacks_final_newline {
            edited.extend(encode(lines.newline, encoding));
            lacks_final_newline = false;
        }
        let text = format!("{}\n", insertion.text).replace('\n', lines.newline);
        edited.extend(encode(&text, encoding));
    }
    edited.extend_from_slice(&bytes[copied..]);
    edited
}
