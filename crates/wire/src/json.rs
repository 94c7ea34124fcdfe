//! Reads and edits one level of a JSON object in place. Values stay raw text.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use serde::de::{DeserializeOwned, Error, IgnoredAny};
use serde_json::value::RawValue;

use crate::scan::{self, Member};
pub use crate::surrogates::well_formed;

/// A valid JSON object with an index of its members.
#[derive(Debug, Clone)]
pub struct Object<'a> {
    text: &'a str,
    members: Cow<'a, [Member]>,
}

impl<'a> Object<'a> {
    pub const EMPTY: Object<'static> = Object { text: "{}", members: Cow::Borrowed(&[]) };

    /// Validates all of `text`, at any depth, and indexes its top level.
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        if let Some(object) = Self::scan(text) {
            return Ok(object);
        }
        // The scanner doesn't say what is wrong with a text, so `serde_json` is asked.
        serde_json::from_str::<IgnoredAny>(text)?;
        Err(Error::custom("it is not an object"))
    }

    fn scan(text: &'a str) -> Option<Self> {
        scan::object(text).map(|members| Self { text, members: Cow::Owned(members) })
    }

    /// The object in `text`, or an empty one when it holds anything else.
    pub fn or_empty(text: &'a str) -> Self {
        Self::scan(text).unwrap_or(Object::EMPTY)
    }

    pub(crate) fn indexed(text: &'a str, members: &'a [Member]) -> Self {
        Self { text, members: Cow::Borrowed(members) }
    }

    pub(crate) fn into_index(self) -> Vec<Member> {
        self.members.into_owned()
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// The raw value of a member. Of repeated keys the last counts, as it does for most parsers.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.span(name).map(|span| &self.text[span])
    }

    pub(crate) fn span(&self, name: &str) -> Option<Range<usize>> {
        self.members.iter().rev().find(|member| self.is_named(member, name)).map(|member| member.value.clone())
    }

    /// Finds several members in one pass. Every message needs six, and one pass reads each key only once.
    #[inline(always)]
    pub(crate) fn spans<const N: usize>(&self, names: [&str; N]) -> [Option<Range<usize>>; N] {
        let mut spans = [const { None }; N];
        for member in self.members.iter() {
            let key = if member.plain { self.text[member.key.clone()].into() } else { self.key(member) };
            if let Some(at) = names.iter().position(|name| key == *name) {
                spans[at] = Some(member.value.clone());
            }
        }
        spans
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value != "null")
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name) == Some("true")
    }

    pub fn string(&self, name: &str) -> Option<Cow<'a, str>> {
        string(self.get(name)?)
    }

    pub fn object(&self, name: &str) -> Option<Object<'a>> {
        Object::scan(self.get(name)?)
    }

    /// The object under `name`, or an empty one.
    pub fn child(&self, name: &str) -> Object<'a> {
        self.object(name).unwrap_or(Object::EMPTY)
    }

    /// The raw elements of the array under `name`; none when it is anything else.
    pub fn elements(&self, name: &str) -> Vec<&'a str> {
        self.get(name).and_then(|raw| elements(raw).ok()).unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Cow<'a, str>, &'a str)> + '_ {
        self.members.iter().map(|member| (self.key(member), &self.text[member.value.clone()]))
    }

    /// Finds a key that stands twice, ignoring case because some parsers (Go's) do.
    pub fn repeated_key(&self) -> Option<Cow<'a, str>> {
        // Every message is checked twice, and nearly all have a few plain keys. Those need no allocation.
        if self.members.len() <= 8 && self.members.iter().all(|member| member.plain) {
            return self.repeated_plain_key();
        }
        let mut seen = HashSet::new();
        for member in self.members.iter() {
            let key = self.key(member);
            if !seen.insert(key.to_lowercase().to_uppercase()) {
                return Some(key);
            }
        }
        None
    }

    fn repeated_plain_key(&self) -> Option<Cow<'a, str>> {
        for (index, member) in self.members.iter().enumerate() {
            let key = self.key_bytes(member);
            if self.members[..index].iter().any(|earlier| self.key_bytes(earlier).eq_ignore_ascii_case(key)) {
                return Some(self.key(member));
            }
        }
        None
    }

    pub fn edit(&self) -> Edit<'_> {
        Edit { object: self, changes: Vec::new() }
    }

    #[inline(always)]
    fn is_named(&self, member: &Member, name: &str) -> bool {
        if !member.plain {
            return self.key(member) == name;
        }
        // Keys are short and mostly differ at once, so this beats a call to `memcmp`.
        member.key.len() == name.len() && self.key_bytes(member).iter().zip(name.bytes()).all(|(a, b)| *a == b)
    }

    /// Returns a key as it is written, without its quotes.
    fn key_bytes(&self, member: &Member) -> &'a [u8] {
        &self.text.as_bytes()[member.key.clone()]
    }

    /// Decodes a key. Few keys need that, so it is kept out of the loops that look members up.
    #[inline(never)]
    fn key(&self, member: &Member) -> Cow<'a, str> {
        let quoted = &self.text[member.key.start - 1..member.key.end + 1];
        string(quoted).unwrap_or(Cow::Borrowed(quoted))
    }
}

/// Changes to an object's members. Values are raw JSON; all that isn't named is copied as it stands.
#[must_use]
pub struct Edit<'a> {
    object: &'a Object<'a>,
    changes: Vec<Change<'a>>,
}

struct Change<'a> {
    name: &'a str,
    /// `None` removes the member.
    value: Option<Cow<'a, str>>,
}

impl Change<'_> {
    /// The most bytes that this adds: its name and value, two quotes, a colon and a comma.
    fn added_bytes(&self) -> usize {
        self.name.len() + self.value.as_deref().map_or(0, str::len) + 4
    }
}

impl<'a> Edit<'a> {
    pub fn set(self, name: &'a str, value: impl Into<Cow<'a, str>>) -> Self {
        self.put(name, Some(value))
    }

    pub fn remove(self, name: &'a str) -> Self {
        self.put(name, None::<&str>)
    }

    /// Sets the member, or removes it when there is no value.
    pub fn put(mut self, name: &'a str, value: Option<impl Into<Cow<'a, str>>>) -> Self {
        self.changes.retain(|earlier| earlier.name != name);
        self.changes.push(Change { name, value: value.map(Into::into) });
        self
    }

    /// Sets the member unless the object has it.
    pub fn default(self, name: &'a str, value: impl Into<Cow<'a, str>>) -> Self {
        if self.object.has(name) { self } else { self.set(name, value) }
    }

    pub fn finish(self) -> String {
        let Object { text, members } = self.object;
        let added: usize = self.changes.iter().map(Change::added_bytes).sum();
        // The spare byte lets a transport end the line without moving the text.
        let mut out = String::with_capacity(text.len() + added + 1);

        // Everything before `at` has been dealt with. It starts after the opening brace.
        let mut at = skip_space(text, 0) + 1;
        out.push_str(&text[..at]);
        let mut separator = "";
        for (index, member) in members.iter().enumerate() {
            // The comma before a member is written anew, since the member before it may be gone.
            let start = if index == 0 { at } else { at + 1 };
            at = skip_space(text, member.value.end);
            let value = match self.changes.iter().find(|change| self.object.is_named(member, change.name)) {
                Some(Change { value: Some(value), .. }) => value,
                Some(Change { value: None, .. }) => continue,
                None => &text[member.value.clone()],
            };
            let key_and_colon = &text[start..member.value.start];
            let space_after = &text[member.value.end..at];
            out.extend([separator, key_and_colon, value, space_after]);
            separator = ",";
        }

        for change in &self.changes {
            if let Some(value) = &change.value
                && self.object.span(change.name).is_none()
            {
                out.push_str(separator);
                push_quoted(&mut out, change.name);
                out.push(':');
                out.push_str(value);
                separator = ",";
            }
        }
        out.push_str(&text[at..]);
        out
    }
}

/// Returns the offset of the first byte from `at` on that is not white space.
fn skip_space(text: &str, at: usize) -> usize {
    text.len() - text[at..].trim_ascii_start().len()
}

/// Returns the text of a valid, raw JSON value if it is a string.
pub fn string(raw: &str) -> Option<Cow<'_, str>> {
    let inner = raw.strip_prefix('"')?.strip_suffix('"')?;
    if inner.as_bytes().contains(&b'\\') { read(raw).ok().map(Cow::Owned) } else { Some(inner.into()) }
}

/// Reads JSON that another program wrote. A lone surrogate reads as U+FFFD.
pub fn read<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    // The text is tried as it is first, which costs nothing more and leaves the raw members of `T` as they were sent.
    serde_json::from_str(text).or_else(|error| match well_formed(text) {
        Cow::Owned(mended) => serde_json::from_str(&mended),
        Cow::Borrowed(_) => Err(error),
    })
}

/// Does the same for bytes, which must be UTF-8.
pub fn read_bytes<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    match str::from_utf8(bytes) {
        Ok(text) => read(text),
        // This gives the error, with its line and column.
        Err(_) => serde_json::from_slice(bytes),
    }
}

/// Returns `text` as a raw JSON string.
pub fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    push_quoted(&mut quoted, text);
    quoted
}

/// Appends `text` as a raw JSON string.
pub fn push_quoted(out: &mut String, mut text: &str) {
    out.push('"');
    loop {
        let (plain, rest) = text.split_at(scan::plain_run(text.as_bytes()));
        out.push_str(plain);
        let Some(special) = rest.bytes().next() else { break };
        push_escape(out, special);
        text = &rest[1..];
    }
    out.push('"');
}

/// Appends the escape for a quote, a backslash or a control character.
fn push_escape(out: &mut String, byte: u8) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    match byte {
        b'"' => out.push_str("\\\""),
        b'\\' => out.push_str("\\\\"),
        b'\n' => out.push_str("\\n"),
        b'\r' => out.push_str("\\r"),
        b'\t' => out.push_str("\\t"),
        control => {
            out.push_str("\\u00");
            out.push(char::from(HEX[usize::from(control / 16)]));
            out.push(char::from(HEX[usize::from(control % 16)]));
        }
    }
}

/// The raw elements of a JSON array.
pub fn elements(raw: &str) -> serde_json::Result<Vec<&str>> {
    let elements: Vec<&RawValue> = serde_json::from_str(raw)?;
    Ok(elements.into_iter().map(RawValue::get).collect())
}

/// Makes a raw JSON array of raw elements.
pub fn array<T: AsRef<str>>(elements: impl IntoIterator<Item = T>) -> String {
    let mut out = String::from("[");
    for element in elements {
        if out.len() > 1 {
            out.push(',');
        }
        out.push_str(element.as_ref());
    }
    out + "]"
}

/// Makes a raw JSON object of names and raw values.
pub fn object<K: AsRef<str>, V: AsRef<str>>(members: impl IntoIterator<Item = (K, V)>) -> String {
    let mut out = String::from("{");
    for (name, value) in members {
        if out.len() > 1 {
            out.push(',');
        }
        push_quoted(&mut out, name.as_ref());
        out.push(':');
        out.push_str(value.as_ref());
    }
    out + "}"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_every_other_byte() {
        let check = |text: &str, expected: &str| {
            let object = Object::parse(text).unwrap();
            assert_eq!(object.edit().set("id", "7").remove("x").finish(), expected);
        };
        check(r#" { "n" : 1.10e2 , "id" : "a" } "#, r#" { "n" : 1.10e2 , "id" : 7 } "#);
        check(r#"{"x":1,"big":9223372036854775807}"#, r#"{"big":9223372036854775807,"id":7}"#);
        check(r#"{"a":{"x":"\ud800"}, "x":[]}"#, r#"{"a":{"x":"\ud800"},"id":7}"#);
        check(r#"{"\u0069d":1,"id":2}"#, r#"{"\u0069d":7,"id":7}"#);
        check("{ }", r#"{"id":7 }"#);
    }

    #[test]
    fn a_repeated_key_is_found_however_it_is_spelled() {
        let repeats = |text: &str| Object::parse(text).unwrap().repeated_key().is_some();
        assert!(repeats(r#"{"name":1,"na\u006de":2}"#));
        assert!(repeats(r#"{"name":1,"Name":2}"#));
        assert!(repeats(r#"{"params":1,"paramſ":2}"#));
        assert!(!repeats(r#"{"name":1,"names":{"name":2}}"#));
    }
}
