//! The HTTP headers that mirror a stateless request's body: `Mcp-Name` and `Mcp-Param-*`.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{Message, Object, Revision, RpcError, code, json, meta};

pub const SESSION: &str = "mcp-session-id";
pub const VERSION: &str = "mcp-protocol-version";
pub const METHOD: &str = "mcp-method";
pub const NAME: &str = "mcp-name";
/// Towline's own: the daemon's `limits.message`, in its answer to a GET that names no session.
pub const MESSAGE_LIMIT: &str = "x-towline-message-limit";
pub const PARAM_PREFIX: &str = "mcp-param-";
pub const LAST_EVENT_ID: &str = "last-event-id";

/// How deep in a tool's arguments a mirrored one is looked for.
const MAX_DEPTH: usize = 16;

fn sentinel(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// `value` as a header can carry it.
pub fn encode(value: &str) -> Cow<'_, str> {
    let plain = value.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && value.trim() == value;
    if plain && sentinel(value).is_none() {
        value.into()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(value)).into()
    }
}

/// What a header's value stands for; `None` when it is malformed.
pub fn decode(header: &[u8]) -> Option<Cow<'_, str>> {
    let value = str::from_utf8(header).ok().filter(|value| value.is_ascii())?;
    match sentinel(value) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(value.into()),
    }
}

pub fn mismatch(header: &str, problem: &str) -> RpcError {
    RpcError::new(code::HEADER_MISMATCH, format!("Header mismatch: {header} {problem}"))
}

/// The headers that a client sends with a stateless message. `mirrored` is of the tool that it calls.
pub fn mirroring(message: &Message, mirrored: &Mirrored) -> Vec<(String, String)> {
    let version = message.meta().string(meta::VERSION).unwrap_or(Revision::MODERN.as_str().into());
    let standard = [(VERSION, Some(version)), (METHOD, Some(message.method().into())), (NAME, message.subject())];
    let standard =
        standard.into_iter().filter_map(|(name, value)| Some((name.to_owned(), encode(&value?).into_owned())));
    standard.chain(mirrored.headers(&message.params())).collect()
}

const ANNOTATION: &str = "x-mcp-header";

/// The arguments that one tool wants mirrored, each with its header's name in lower case.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Mirrored(Vec<(String, Vec<String>)>);

/// How many annotations there are anywhere in a schema.
fn annotations(schema: &serde_json::Value) -> usize {
    use serde_json::Value;
    match schema {
        Value::Array(items) => items.iter().map(annotations).sum(),
        Value::Object(members) => {
            usize::from(members.get(ANNOTATION).is_some_and(Value::is_string))
                + members.values().map(annotations).sum::<usize>()
        }
        _ => 0,
    }
}

impl Mirrored {
    /// Reads the `x-mcp-header` annotations of a tool's definition, and skips those that are not valid.
    pub fn of(tool: &Object) -> Self {
        // The specification rules out "number" too, but JavaScript's schema libraries write it for any number.
        Self::without(tool, &["object", "array", "null"])
    }

    /// Skips the properties of these types.
    fn without(tool: &Object, types: &[&str]) -> Self {
        let mut found = Self::default();
        if tool.text().contains(ANNOTATION) {
            found.collect(&tool.child("inputSchema"), &mut Vec::new(), types);
        }
        found
    }

    /// The same, but the error says that some are not valid.
    pub fn checked(tool: &Object) -> Result<Self, &'static str> {
        let schema = tool.get("inputSchema").filter(|schema| schema.contains(ANNOTATION));
        let count = schema.and_then(|schema| json::read(schema).ok()).map_or(0, |schema| annotations(&schema));
        Some(Self::without(tool, &["object", "array", "null", "number"])).filter(|found| found.0.len() >= count).ok_or(
            "each x-mcp-header must be a header's name of its own, on a plain string, integer or boolean property",
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn collect(&mut self, schema: &Object, path: &mut Vec<String>, skipped: &[&str]) {
        for (name, property) in schema.child("properties").iter() {
            let property = Object::or_empty(property);
            path.push(name.into_owned());
            let is_token = |name: &Cow<str>| {
                !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&b))
            };
            let is_primitive = property.string("type").is_none_or(|kind| !skipped.contains(&&*kind));
            let header = property.string(ANNOTATION).filter(is_token).filter(|_| is_primitive);
            let header = header.map(|header| format!("{PARAM_PREFIX}{}", header.to_ascii_lowercase()));
            if let Some(header) = header.filter(|header| self.0.iter().all(|(earlier, _)| earlier != header)) {
                self.0.push((header, path.clone()));
            }
            if path.len() < MAX_DEPTH {
                self.collect(&property, path, skipped);
            }
            path.pop();
        }
    }

    /// Each header's name, with the raw argument that it mirrors if the call has one that a header can hold.
    fn values<'a>(&'a self, params: &Object<'a>) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
        self.0.iter().map(|(header, path)| {
            let value = params
                .get("arguments")
                .and_then(|all| path.iter().try_fold(all, |at, key| Object::parse(at).ok()?.get(key)));
            (header.as_str(), value.filter(|value| *value != "null" && !value.starts_with(['{', '['])))
        })
    }

    fn headers(&self, params: &Object) -> Vec<(String, String)> {
        let text = |raw| encode(&json::string(raw).unwrap_or(raw.into())).into_owned();
        self.values(params).filter_map(|(header, raw)| Some((header.to_owned(), text(raw?)))).collect()
    }

    /// Checks the headers that came with a call against its arguments.
    pub fn check(&self, params: &Object, headers: &[(String, Vec<u8>)]) -> Result<(), RpcError> {
        for (name, raw) in self.values(params) {
            let mut sent =
                headers.iter().filter(|(header, _)| header == name).map(|(_, value)| decode(value)).peekable();
            let agrees = |sent: &str, raw: &str| match json::string(raw) {
                Some(text) => text == sent,
                None => sent == raw || matches!((sent.parse::<f64>(), raw.parse::<f64>()), (Ok(a), Ok(b)) if a == b),
            };
            if raw.is_some() && sent.peek().is_none() {
                return Err(mismatch(name, "is missing; list the tools again to see which arguments need a header"));
            }
            if !sent.all(|sent| sent.zip(raw).is_some_and(|(sent, raw)| agrees(&sent, raw))) {
                return Err(mismatch(name, "does not match the argument in the body"));
            }
        }
        Ok(())
    }
}

/// The address that a `Host` or a URL's host spells out, if it does.
pub fn address(host: &str) -> Option<std::net::IpAddr> {
    host.trim_start_matches('[').trim_end_matches(']').parse().ok()
}

pub fn is_loopback(host: &str) -> bool {
    host == "127.0.0.1" || host.eq_ignore_ascii_case("localhost") || address(host).is_some_and(|it| it.is_loopback())
}
