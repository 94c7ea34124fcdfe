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
        Self::scan(text).ok_or_else(|| {
            serde_json::from_str::<IgnoredAny>(text).err().unwrap_or_else(|| Error::custom("it is not an object"))
        })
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

    /// The spans of several members, in one pass.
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

    /// A key that stands twice, ignoring case because some parsers (Go's) do.
    pub fn repeated_key(&self) -> Option<Cow<'a, str>> {
        let members = &*self.members;
        if members.len() <= 8 && members.iter().all(|member| member.plain) {
            let key = |member: &Member| &self.text.as_bytes()[member.key.clone()];
            let repeats =
                |at: &usize| members[..*at].iter().any(|earlier| key(earlier).eq_ignore_ascii_case(key(&members[*at])));
            return (1..members.len()).find(repeats).map(|at| self.key(&members[at]));
        }
        let mut seen = HashSet::new();
        members.iter().map(|member| self.key(member)).find(|key| !seen.insert(key.to_lowercase().to_uppercase()))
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
        member.key.len() == name.len()
            && self.text.as_bytes()[member.key.clone()].iter().zip(name.bytes()).all(|(a, b)| *a == b)
    }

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
    changes: Vec<(&'a str, Option<Cow<'a, str>>)>,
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
        self.changes.retain(|(earlier, _)| *earlier != name);
        self.changes.push((name, value.map(Into::into)));
        self
    }

    /// Sets the member unless the object has it.
    pub fn default(self, name: &'a str, value: impl Into<Cow<'a, str>>) -> Self {
        if self.object.has(name) { self } else { self.set(name, value) }
    }

    pub fn finish(self) -> String {
        let Object { text, members } = self.object;
        let added: usize = self.changes.iter().map(|(name, v)| name.len() + v.as_deref().map_or(0, str::len) + 4).sum();
        // The spare byte lets a transport end the line without moving the text.
        let mut out = String::with_capacity(text.len() + added + 1);
        let after_space = |at: usize| text.len() - text[at..].trim_ascii_start().len();
        let mut at = after_space(0) + 1;
        out.push_str(&text[..at]);
        let mut separator = "";
        for (index, member) in members.iter().enumerate() {
            let start = at + usize::from(index > 0);
            at = after_space(member.value.end);
            let value = match self.changes.iter().find(|(name, _)| self.object.is_named(member, name)) {
                Some((_, Some(value))) => value,
                Some((_, None)) => continue,
                None => &text[member.value.clone()],
            };
            out.extend([separator, &text[start..member.value.start], value, &text[member.value.end..at]]);
            separator = ",";
        }
        for (name, value) in &self.changes {
            if let (Some(value), None) = (value, self.object.span(name)) {
                out.extend([separator, &quote(name), ":", value]);
                separator = ",";
            }
        }
        out.push_str(&text[at..]);
        out
    }
}

/// The text of a valid, raw JSON value if it is a string.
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

/// The same for bytes, which must be UTF-8.
pub fn read_bytes<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    match str::from_utf8(bytes) {
        Ok(text) => read(text),
        // This gives the error, with its line and column.
        Err(_) => serde_json::from_slice(bytes),
    }
}

/// `text` as a raw JSON string.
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
        match rest.as_bytes().first() {
            None => return out.push('"'),
            Some(b'"') => out.push_str("\\\""),
            Some(b'\\') => out.push_str("\\\\"),
            Some(b'\n') => out.push_str("\\n"),
            Some(b'\r') => out.push_str("\\r"),
            Some(b'\t') => out.push_str("\\t"),
            Some(control) => out.extend("\\u00".chars().chain(
                [control >> 4, control & 15].into_iter().filter_map(|digit| char::from_digit(digit.into(), 16)),
            )),
        }
        text = &rest[1..];
    }
}

/// The raw elements of a JSON array.
pub fn elements(raw: &str) -> serde_json::Result<Vec<&str>> {
    Ok(serde_json::from_str::<Vec<&RawValue>>(raw)?.into_iter().map(RawValue::get).collect())
}

/// A raw JSON array of raw elements.
pub fn array<T: AsRef<str>>(elements: impl IntoIterator<Item = T>) -> String {
    let mut out = String::from("[");
    for element in elements {
        out.extend([if out.len() > 1 { "," } else { "" }, element.as_ref()]);
    }
    out + "]"
}

/// A raw JSON object of names and raw values.
pub fn object<K: AsRef<str>, V: AsRef<str>>(members: impl IntoIterator<Item = (K, V)>) -> String {
    let mut out = String::from("{");
    for (name, value) in members {
        out.extend([if out.len() > 1 { "," } else { "" }, &quote(name.as_ref()), ":", value.as_ref()]);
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
