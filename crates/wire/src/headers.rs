//! The HTTP headers that mirror a stateless request's body: `Mcp-Name` and `Mcp-Param-*`.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{Object, RpcError, code, json};

pub const SESSION: &str = "mcp-session-id";
pub const VERSION: &str = "mcp-protocol-version";
pub const METHOD: &str = "mcp-method";
pub const NAME: &str = "mcp-name";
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

/// The arguments that one tool wants mirrored, each with its header's name in lower case.
#[derive(Debug, Clone, Default)]
pub struct Mirrored(Vec<(String, Vec<String>)>);

impl Mirrored {
    /// Reads the `x-mcp-header` annotations of a tool's definition.
    pub fn of(tool: &Object) -> Self {
        let mut found = Self::default();
        found.collect(&tool.child("inputSchema"), &mut Vec::new());
        found
    }

    fn collect(&mut self, schema: &Object, path: &mut Vec<String>) {
        for (name, property) in schema.child("properties").iter() {
            let property = Object::or_empty(property);
            path.push(name.into_owned());
            let is_token = |name: &Cow<str>| {
                !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&b))
            };
            if let Some(header) = property.string("x-mcp-header").filter(is_token) {
                self.0.push((format!("{PARAM_PREFIX}{}", header.to_ascii_lowercase()), path.clone()));
            }
            if path.len() < MAX_DEPTH {
                self.collect(&property, path);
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

    /// The headers that a client sends with a call.
    pub fn headers(&self, params: &Object) -> Vec<(String, String)> {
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
