//! Validates JSON and finds where its values stand, without decoding them.
//!
//! It accepts what `serde_json` accepts when it skips a value, which a property test holds it to. It exists because
//! `serde_json`'s raw values were a third of the daemon's instructions on a small call. It doesn't say why a text is
//! invalid; `serde_json` is asked for that.

use std::ops::Range;

/// Where one member's key (without its quotes) and value stand in the object's text.
#[derive(Debug, Clone)]
pub(crate) struct Member {
    pub(crate) key: Range<usize>,
    pub(crate) value: Range<usize>,
    /// The key is ASCII with no escapes, so its bytes are its text.
    pub(crate) plain: bool,
}

/// Returns the members of the object that is all of `text`, or `None` when it is anything else.
pub(crate) fn object(text: &str) -> Option<Vec<Member>> {
    let mut scanner = Scanner { bytes: text.as_bytes(), at: 0 };
    scanner.expect(b'{')?;
    let mut members = Vec::with_capacity(4);
    if !scanner.eat(b'}') {
        loop {
            members.push(scanner.member()?);
            if !scanner.eat(b',') {
                break;
            }
        }
        scanner.expect(b'}')?;
    }
    match scanner.peek() {
        None => Some(members),
        Some(_) => None,
    }
}

/// Whether `text` starts with an array of more than `most` elements.
pub(crate) fn has_more_than(text: &str, most: usize) -> bool {
    let mut scanner = Scanner { bytes: text.as_bytes(), at: 0 };
    if !scanner.eat(b'[') {
        return false;
    }
    for _ in 0..most {
        if scanner.value().is_none() || !scanner.eat(b',') {
            return false;
        }
    }
    true
}

/// The brackets that are open, as a stack of bits in which a set bit is an object. The first 64 levels fit in one word,
/// so that scanning a usual value allocates nothing.
#[derive(Default)]
struct OpenBrackets {
    depth: usize,
    innermost: u64,
    outer: Vec<u64>,
}

impl OpenBrackets {
    fn push(&mut self, is_object: bool) {
        if self.depth > 0 && self.depth.is_multiple_of(64) {
            self.outer.push(self.innermost);
        }
        self.depth += 1;
        self.innermost = (self.innermost << 1) | u64::from(is_object);
    }

    fn pop(&mut self) {
        self.depth -= 1;
        if self.depth.is_multiple_of(64) {
            self.innermost = self.outer.pop().unwrap_or(0);
        } else {
            self.innermost >>= 1;
        }
    }

    fn in_object(&self) -> bool {
        self.innermost & 1 == 1
    }
}

/// Each method that returns an `Option` gives `None` when the text is not valid there.
struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Scanner<'_> {
    /// Skips white space, and returns the next byte without consuming it.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                // Most JSON has no white space, and this settles it in one comparison.
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Skips white space, and consumes the next byte if it is `byte`.
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        if found {
            self.at += 1;
        }
        found
    }

    fn expect(&mut self, byte: u8) -> Option<()> {
        if self.eat(byte) { Some(()) } else { None }
    }

    /// Consumes the very next byte if it is one of `bytes`.
    fn take(&mut self, bytes: &[u8]) -> bool {
        let found = self.bytes.get(self.at).is_some_and(|byte| bytes.contains(byte));
        if found {
            self.at += 1;
        }
        found
    }

    /// Consumes a key, its colon and its value.
    fn member(&mut self) -> Option<Member> {
        let plain_key = self.plain_key();
        let plain = plain_key.is_some();
        let key = match plain_key {
            Some(key) => key,
            None => self.key()?,
        };
        self.peek()?;
        let start = self.at;
        self.value()?;
        Some(Member { key, value: start..self.at, plain })
    }

    /// Consumes a key and its colon if the key is plain, and otherwise nothing. One pass both finds the key's end and
    /// shows that no later look-up has to decode it.
    fn plain_key(&mut self) -> Option<Range<usize>> {
        let mut ahead = Scanner { bytes: self.bytes, at: self.at };
        ahead.expect(b'"')?;
        let start = ahead.at;
        let length = self.bytes[start..].iter().position(|byte| !is_plain(*byte))?;
        let end = start + length;
        if self.bytes[end] != b'"' {
            return None;
        }
        ahead.at = end + 1;
        ahead.expect(b':')?;
        self.at = ahead.at;
        Some(start..end)
    }

    /// Consumes a key and its colon.
    fn key(&mut self) -> Option<Range<usize>> {
        self.expect(b'"')?;
        let start = self.at;
        self.rest_of_string()?;
        let key = start..self.at - 1;
        self.expect(b':')?;
        Some(key)
    }

    /// Consumes a value of any depth, without recursion.
    fn value(&mut self) -> Option<()> {
        let mut open = OpenBrackets::default();
        loop {
            let first = self.peek()?;
            self.at += 1;
            match first {
                b'"' => self.rest_of_string()?,
                b'{' => {
                    if !self.eat(b'}') {
                        open.push(true);
                        self.key()?;
                        continue;
                    }
                }
                b'[' => {
                    if !self.eat(b']') {
                        open.push(false);
                        continue;
                    }
                }
                b't' => self.literal(b"rue")?,
                b'f' => self.literal(b"alse")?,
                b'n' => self.literal(b"ull")?,
                _ => self.number()?,
            }
            // A value has ended. Brackets close until a comma announces the next one.
            while open.depth > 0 && !self.eat(b',') {
                self.expect(if open.in_object() { b'}' } else { b']' })?;
                open.pop();
            }
            if open.depth == 0 {
                return Some(());
            }
            if open.in_object() {
                self.key()?;
            }
        }
    }

    fn literal(&mut self, rest: &[u8]) -> Option<()> {
        if !self.bytes[self.at..].starts_with(rest) {
            return None;
        }
        self.at += rest.len();
        Some(())
    }

    /// Consumes a number whose first byte was consumed already.
    fn number(&mut self) -> Option<()> {
        self.at -= 1;
        self.take(b"-");
        if !self.take(b"0") {
            self.digits()?;
        }
        if self.take(b".") {
            self.digits()?;
        }
        if self.take(b"eE") {
            self.take(b"+-");
            self.digits()?;
        }
        Some(())
    }

    fn digits(&mut self) -> Option<()> {
        let count = self.bytes[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        if count == 0 {
            return None;
        }
        self.at += count;
        Some(())
    }

    /// Consumes a string whose opening quote was consumed already.
    #[inline(always)]
    fn rest_of_string(&mut self) -> Option<()> {
        loop {
            self.at += plain_run(&self.bytes[self.at..]);
            match self.bytes[self.at..] {
                [b'"', ..] => {
                    self.at += 1;
                    return Some(());
                }
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => self.at += 2,
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => self.at += 6,
                _ => return None,
            }
        }
    }
}

/// Whether a byte is printable ASCII other than a quote or a backslash.
fn is_plain(byte: u8) -> bool {
    matches!(byte, b' ' | b'!' | b'#'..=b'[' | b']'..=b'~')
}

/// Counts the bytes before the first quote, backslash or control character. It looks at eight at a time, since long
/// strings make up nearly all of a large message.
#[inline(always)]
pub(crate) fn plain_run(bytes: &[u8]) -> usize {
    let (words, rest) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let marks = mark_below(word, b' ') | mark_equal(word, b'"') | mark_equal(word, b'\\');
        if marks != 0 {
            let first_marked = marks.trailing_zeros() as usize / 8;
            return 8 * index + first_marked;
        }
    }
    8 * words.len() + rest.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).count()
}

/// Multiplying a byte by this repeats it in all eight bytes of a word.
const EVERY_BYTE: u64 = 0x0101_0101_0101_0101;

/// Sets the high bit of the lowest byte of `word` that is below `limit`, and of no lower byte.
#[inline(always)]
fn mark_below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(EVERY_BYTE * u64::from(limit)) & !word & (EVERY_BYTE * 0x80)
}

/// Sets the high bit of the lowest byte of `word` that equals `byte`, and of no lower byte.
#[inline(always)]
fn mark_equal(word: u64, byte: u8) -> u64 {
    mark_below(word ^ (EVERY_BYTE * u64::from(byte)), 1)
}
