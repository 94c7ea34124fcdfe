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

/// The members of the object that is all of `text`; `None` when it is anything else.
pub(crate) fn object(text: &str) -> Option<Vec<Member>> {
    let mut scanner = Scanner { bytes: text.as_bytes(), at: 0 };
    scanner.expect(b'{')?;
    let mut members = Vec::with_capacity(4);
    let mut more = scanner.peek()? != b'}';
    while more {
        let (key, plain) = scanner.plain_key().map(|key| (key, true)).or_else(|| Some((scanner.key()?, false)))?;
        scanner.peek()?;
        let start = scanner.at;
        scanner.value()?;
        members.push(Member { key, value: start..scanner.at, plain });
        more = scanner.expect(b',').is_some();
    }
    scanner.expect(b'}')?;
    scanner.peek().is_none().then_some(members)
}

/// Whether `text` starts with an array of more than `most` elements.
pub(crate) fn has_more_than(text: &str, most: usize) -> bool {
    let mut scanner = Scanner { bytes: text.as_bytes(), at: 0 };
    scanner.expect(b'[').is_some() && (0..most).all(|_| scanner.value().and_then(|()| scanner.expect(b',')).is_some())
}

struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Scanner<'_> {
    /// The next byte that isn't white space, which is not consumed.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    /// Consumes the very next byte if it is one of `bytes`.
    fn take(&mut self, bytes: &[u8]) -> bool {
        let found = self.bytes.get(self.at).is_some_and(|byte| bytes.contains(byte));
        self.at += usize::from(found);
        found
    }

    /// Consumes a key and its colon if the key is plain, and otherwise nothing.
    fn plain_key(&mut self) -> Option<Range<usize>> {
        let mut ahead = Scanner { bytes: self.bytes, at: self.at };
        ahead.expect(b'"')?;
        let start = ahead.at;
        let end = start
            + self.bytes[start..].iter().position(|byte| !matches!(byte, b' ' | b'!' | b'#'..=b'[' | b']'..=b'~'))?;
        ahead.at = end + 1;
        (self.bytes[end] == b'"').then(|| ahead.expect(b':'))??;
        self.at = ahead.at;
        Some(start..end)
    }

    /// Consumes a key and its colon.
    fn key(&mut self) -> Option<Range<usize>> {
        self.expect(b'"')?;
        let start = self.at;
        self.rest_of_string()?;
        let key = start..self.at - 1;
        self.expect(b':').map(|()| key)
    }

    /// Consumes a value of any depth, without recursion.
    fn value(&mut self) -> Option<()> {
        // One bit for each open bracket, set for an object. Every 64 levels, the word moves to the heap.
        let (mut depth, mut objects, mut outer) = (0_usize, 0_u64, Vec::new());
        loop {
            let first = self.peek()?;
            self.at += 1;
            match first {
                b'"' => self.rest_of_string()?,
                // In ASCII, each closing bracket is two after its opening one.
                b'{' | b'[' if self.expect(first + 2).is_some() => {}
                b'{' | b'[' => {
                    if depth > 0 && depth % 64 == 0 {
                        outer.push(objects);
                    }
                    (depth, objects) = (depth + 1, objects << 1 | u64::from(first == b'{'));
                    if first == b'{' {
                        self.key()?;
                    }
                    continue;
                }
                b't' => self.literal(b"rue")?,
                b'f' => self.literal(b"alse")?,
                b'n' => self.literal(b"ull")?,
                _ => self.number()?,
            }
            loop {
                if depth == 0 {
                    return Some(());
                }
                let in_object = objects & 1 == 1;
                if self.expect(b',').is_some() {
                    if in_object {
                        self.key()?;
                    }
                    break;
                }
                self.expect(if in_object { b'}' } else { b']' })?;
                depth -= 1;
                objects = if depth % 64 == 0 { outer.pop().unwrap_or(0) } else { objects >> 1 };
            }
        }
    }

    fn literal(&mut self, rest: &[u8]) -> Option<()> {
        self.bytes[self.at..].starts_with(rest).then(|| self.at += rest.len())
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
        (count > 0).then(|| self.at += count)
    }

    #[inline(always)]
    fn rest_of_string(&mut self) -> Option<()> {
        loop {
            self.at += plain_run(&self.bytes[self.at..]);
            self.at += match self.bytes[self.at..] {
                [b'"', ..] => {
                    self.at += 1;
                    return Some(());
                }
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
                _ => return None,
            };
        }
    }
}

/// How many bytes come before the first quote, backslash or control character. It looks at eight at a time.
#[inline(always)]
pub(crate) fn plain_run(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // The lowest byte of `word` that is below `limit` gets its high bit set; no lower byte does.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let (words, rest) = bytes.as_chunks();
    for (index, word) in words.iter().map(|word| u64::from_le_bytes(*word)).enumerate() {
        let found =
            below(word, b' ') | below(word ^ (ONES * u64::from(b'"')), 1) | below(word ^ (ONES * u64::from(b'\\')), 1);
        if found != 0 {
            return 8 * index + found.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len() + rest.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).count()
}
