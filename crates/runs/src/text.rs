//! A run's output as text. A character is never split, not even across a cursor; bytes that aren't UTF-8 are replaced.

use towline_keeper::run::Stream;

use crate::viewer::bad_cursor;
use crate::{Error, From, Handle, Piece, Viewer};

pub enum TextPiece {
    Text(Stream, String),
    /// Anything but output.
    Other(Piece),
}

pub struct TextViewer {
    viewer: Viewer,
    /// The start of each stream's last character, while the rest is missing.
    partial: [Vec<u8>; 2],
    /// The end, while what was partial is being flushed.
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
    /// Up to `limit` bytes of a stream from about `offset`, in whole characters.
    pub async fn page(&self, stream: Stream, offset: u64, limit: usize) -> Result<TextPage, Error> {
        let (mut viewer, mut bytes) = (self.view(From::Offset(stream, offset), false).await?, Vec::new());
        while bytes.len() <= limit {
            match viewer.next().await? {
                Some(Piece::Output(_, more)) => bytes.extend(more),
                Some(_) => {}
                None => break,
            }
        }
        // The record of a run whose node is away is behind its log.
        let (run, known) = (self.run(), if bytes.is_empty() { 0 } else { offset + bytes.len() as u64 });
        let (total, goes_on) = (run.stream(stream).bytes.max(known), bytes.len() > limit || !run.state.is_final());
        bytes.truncate(limit);
        let end = bytes.len() - if goes_on { unfinished(&bytes) } else { 0 };
        // An offset that was counted from the end may point into a character.
        let start = bytes[..end].iter().take(3).take_while(|byte| offset > 0 && **byte & 0xC0 == 0x80).count();
        let (text, offset) = (String::from_utf8_lossy(&bytes[start..end]).into_owned(), offset.min(total));
        Ok(TextPage { text, offset: offset + start as u64, next_offset: offset + end as u64, total })
    }

    /// A text viewer's cursor that leaves about `bytes` of the longer stream to read. `None` if that is all of it.
    pub async fn cursor_near_end(&self, bytes: u64) -> Result<Option<String>, Error> {
        let run = self.run();
        let longer = if run.stderr.bytes > run.stdout.bytes { Stream::Stderr } else { Stream::Stdout };
        let Some(offset) = run.stream(longer).bytes.checked_sub(bytes) else { return Ok(None) };
        let viewer = self.view(From::Offset(longer, offset), false).await?;
        Ok(Some(TextViewer { viewer, partial: Default::default(), ended: None }.cursor()))
    }

    /// Follows the run from the start, or from a cursor of an earlier text viewer.
    pub async fn view_text(&self, cursor: Option<&str>) -> Result<TextViewer, Error> {
        let (from, partial) = match cursor.map(|cursor| cursor.split('.').collect::<Vec<_>>()).as_deref() {
            None => (From::Start, Default::default()),
            Some(&[position, stdout, stderr]) if stdout.len().max(stderr.len()) <= 6 => {
                let decode = |partial| hex::decode(partial).map_err(|_| bad_cursor());
                (From::Cursor(position), [decode(stdout)?, decode(stderr)?])
            }
            Some(_) => return Err(bad_cursor()),
        };
        Ok(TextViewer { viewer: self.view(from, true).await?, partial, ended: None })
    }
}

impl TextViewer {
    /// `None` at the end. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<TextPiece>, Error> {
        while self.ended.is_none() {
            match self.viewer.next().await? {
                Some(Piece::Output(stream, bytes)) => match decode(&mut self.partial[stream as usize], bytes) {
                    text if text.is_empty() => {}
                    text => return Ok(Some(TextPiece::Text(stream, text))),
                },
                Some(ended @ Piece::Ended(_)) => self.ended = Some(ended),
                other => return Ok(other.map(TextPiece::Other)),
            }
        }
        let cut = [Stream::Stdout, Stream::Stderr]
            .into_iter()
            .find(|stream| !std::mem::take(&mut self.partial[*stream as usize]).is_empty());
        Ok(cut
            .map(|stream| TextPiece::Text(stream, char::REPLACEMENT_CHARACTER.into()))
            .or_else(|| self.ended.take().map(TextPiece::Other)))
    }

    /// Opaque.
    pub fn cursor(&self) -> String {
        format!("{}.{}.{}", self.viewer.cursor(), hex::encode(&self.partial[0]), hex::encode(&self.partial[1]))
    }
}

/// How many bytes at the end are the start of a character that is not complete.
fn unfinished(bytes: &[u8]) -> usize {
    let tail = &bytes[bytes.len().saturating_sub(3)..];
    let is_start = |at: &usize| {
        str::from_utf8(&tail[*at..]).is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (0..tail.len()).find(is_start).map_or(0, |at| tail.len() - at)
}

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
