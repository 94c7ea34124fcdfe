//! A run's output as text. A character is never split, not even across a cursor; bytes that aren't UTF-8 are replaced.

use towline_base::Error;
use towline_keeper::run::Stream;

use crate::viewer::bad_cursor;
use crate::{Handle, Piece, ViewStart, Viewer};

/// A character has at most four bytes, so at most this many can be cut from it.
const MAX_PARTIAL: usize = 3;

pub enum TextPiece {
    Text(Stream, String),
    /// This is anything but output.
    Other(Piece),
}

pub struct TextViewer {
    viewer: Viewer,
    /// This holds the start of each stream's last character, while the rest is missing.
    partial: [Vec<u8>; 2],
    /// The run's end is held back here while the partial characters are flushed.
    ended: Option<Piece>,
}

/// A bounded part of one stream.
#[derive(Debug, serde::Serialize)]
pub struct TextPage {
    pub text: String,
    /// Bytes of the stream: where this page starts, where the next does, and how many there are so far.
    pub offset: u64,
    pub next_offset: u64,
    pub total: u64,
}

impl Handle {
    /// Returns up to `limit` bytes of a stream from about `offset`, in whole characters.
    pub async fn page(&self, stream: Stream, offset: u64, limit: usize) -> Result<TextPage, Error> {
        let mut viewer = self.view(ViewStart::Offset(stream, offset), false).await?;
        let mut bytes = Vec::new();
        while bytes.len() <= limit {
            match viewer.next().await? {
                Some(Piece::Output(_, more)) => bytes.extend(more),
                Some(_) => {}
                None => break,
            }
        }

        let run = self.run();
        let mut total = run.stream(stream).bytes;
        if !bytes.is_empty() {
            // The record of a run whose node is away is behind its log.
            total = total.max(offset + bytes.len() as u64);
        }

        let may_go_on = bytes.len() > limit || !run.state.is_final();
        bytes.truncate(limit);
        let end = if may_go_on { bytes.len() - unfinished(&bytes) } else { bytes.len() };
        // An offset that was counted from the end may point into a character.
        let start = if offset > 0 { leading_continuations(&bytes[..end]) } else { 0 };
        let text = String::from_utf8_lossy(&bytes[start..end]).into_owned();
        let offset = offset.min(total);
        Ok(TextPage { text, offset: offset + start as u64, next_offset: offset + end as u64, total })
    }

    /// Returns a text viewer's cursor that leaves about `bytes` of the longer stream to read, or `None` if that is all of it.
    pub async fn cursor_near_end(&self, bytes: u64) -> Result<Option<String>, Error> {
        let run = self.run();
        let longer = if run.stderr.bytes > run.stdout.bytes { Stream::Stderr } else { Stream::Stdout };
        let Some(offset) = run.stream(longer).bytes.checked_sub(bytes) else { return Ok(None) };
        let viewer = self.view(ViewStart::Offset(longer, offset), false).await?;
        Ok(Some(TextViewer::new(viewer).cursor()))
    }

    /// Follows the run from the start, or from a cursor of an earlier text viewer.
    pub async fn view_text(&self, cursor: Option<&str>) -> Result<TextViewer, Error> {
        let Some(cursor) = cursor else { return Ok(TextViewer::new(self.view(ViewStart::Start, true).await?)) };
        let parts: Vec<&str> = cursor.split('.').collect();
        let [position, stdout, stderr] = parts[..] else { return Err(bad_cursor()) };
        let partial = [parse_partial(stdout)?, parse_partial(stderr)?];
        let viewer = self.view(ViewStart::Cursor(position), true).await?;
        Ok(TextViewer { viewer, partial, ended: None })
    }
}

impl TextViewer {
    fn new(viewer: Viewer) -> Self {
        Self { viewer, partial: [Vec::new(), Vec::new()], ended: None }
    }

    /// Returns `None` at the end. This is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<TextPiece>, Error> {
        while self.ended.is_none() {
            match self.viewer.next().await? {
                Some(Piece::Output(stream, bytes)) => {
                    let text = decode(&mut self.partial[stream as usize], bytes);
                    if !text.is_empty() {
                        return Ok(Some(TextPiece::Text(stream, text)));
                    }
                }
                Some(ended @ Piece::Ended(_)) => self.ended = Some(ended),
                other => return Ok(other.map(TextPiece::Other)),
            }
        }
        // The run has ended, so a partial character will never be completed.
        for stream in [Stream::Stdout, Stream::Stderr] {
            let partial = &mut self.partial[stream as usize];
            if !partial.is_empty() {
                partial.clear();
                return Ok(Some(TextPiece::Text(stream, char::REPLACEMENT_CHARACTER.into())));
            }
        }
        Ok(self.ended.take().map(TextPiece::Other))
    }

    /// Returns an opaque cursor, from which another text viewer can go on.
    pub fn cursor(&self) -> String {
        format!("{}.{}.{}", self.viewer.cursor(), hex::encode(&self.partial[0]), hex::encode(&self.partial[1]))
    }
}

/// Reads the partial character of one stream from a cursor.
fn parse_partial(digits: &str) -> Result<Vec<u8>, Error> {
    if digits.len() > 2 * MAX_PARTIAL {
        return Err(bad_cursor());
    }
    hex::decode(digits).map_err(|_| bad_cursor())
}

/// Returns how many bytes at the start are the rest of a character that began earlier.
fn leading_continuations(bytes: &[u8]) -> usize {
    bytes.iter().take(MAX_PARTIAL).take_while(|byte| **byte & 0xC0 == 0x80).count()
}

/// Returns how many bytes at the end are the start of a character that is not complete.
fn unfinished(bytes: &[u8]) -> usize {
    for start in bytes.len().saturating_sub(MAX_PARTIAL)..bytes.len() {
        // An error without a length means that the input has ended too soon.
        if let Err(error) = str::from_utf8(&bytes[start..])
            && error.valid_up_to() == 0
            && error.error_len().is_none()
        {
            return bytes.len() - start;
        }
    }
    0
}

/// Decodes `partial` and then `bytes`, and leaves in `partial` the start of a character that they end with.
fn decode(partial: &mut Vec<u8>, mut bytes: Vec<u8>) -> String {
    bytes.splice(..0, partial.drain(..));
    *partial = bytes.split_off(bytes.len() - unfinished(&bytes));
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn text_does_not_depend_on_where_reads_end(text in "[aé€🦀]{0,12}", at: prop::sample::Index, junk: Option<u8>, size in 1..6_usize) {
            let mut bytes = (text + ".").into_bytes();
            bytes.splice(at.index(bytes.len())..at.index(bytes.len()), junk);
            let mut partial = Vec::new();
            let decoded: String = bytes.chunks(size).map(|chunk| decode(&mut partial, chunk.to_vec())).collect();
            prop_assert_eq!(decoded, String::from_utf8_lossy(&bytes));
        }
    }
}
