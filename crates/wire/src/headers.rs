//! The HTTP headers that mirror a stateless request's body: `Mcp-Name` and `Mcp-Param-*`.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::{Message, Object, Revision, RpcError, code, json, meta};

pub const SESSION: &str = "mcp-session-id";
pub const VERSION: &str = "mcp-protocol-version";
pub const METHOD: &str = "mcp-method";
pub const NAME: &str = "mcp-name";
/// Towline's own: the daemon's `limits.message`, in its answer to a GET that names no session.
pub const MESSAGE_LIMIT: &str = "x-towline-message-limit";
/// Towline's own: the absolute path of the folder that the client works in, as [`encode`] writes it.
pub const WORKSPACE: &str = "x-towline-workspace";
pub const PARAM_PREFIX: &str = "mcp-param-";
pub const LAST_EVENT_ID: &str = "last-event-id";

/// How deep in a tool's arguments a mirrored one is looked for.
const MAX_DEPTH: usize = 16;

/// Returns the Base64 inside a header's value, if it is wrapped as such.
fn wrapped_base64(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// Returns `value` as a header can carry it.
pub fn encode(value: &str) -> Cow<'_, str> {
    let plain = value.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && value.trim() == value;
    if plain && wrapped_base64(value).is_none() {
        value.into()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(value)).into()
    }
}

/// Returns what a header's value stands for, or `None` when it is malformed.
pub fn decode(header: &[u8]) -> Option<Cow<'_, str>> {
    if !header.is_ascii() {
        return None;
    }
    let value = str::from_utf8(header).ok()?;
    let Some(encoded) = wrapped_base64(value) else { return Some(value.into()) };
    let bytes = BASE64_STANDARD.decode(encoded).ok()?;
    String::from_utf8(bytes).ok().map(Cow::Owned)
}

pub fn mismatch(header: &str, problem: &str) -> RpcError {
    RpcError::new(code::HEADER_MISMATCH, format!("Header mismatch: {header} {problem}"))
}

/// Returns the headers that a client sends with a stateless message. `mirrored` belongs to the tool that it calls.
pub fn mirroring(message: &Message, mirrored: &Mirrored) -> Vec<(String, String)> {
    let header = |name: &str, value: &str| (name.to_owned(), encode(value).into_owned());
    let version = message.meta().string(meta::VERSION).unwrap_or(Revision::MODERN.as_str().into());
    let mut headers = vec![header(VERSION, &version), header(METHOD, message.method())];
    if let Some(subject) = message.subject() {
        headers.push(header(NAME, &subject));
    }
    let params = message.params();
    for argument in &mirrored.0 {
        if let Some(raw) = argument.value_in(&params) {
            let text = json::string(raw).unwrap_or(raw.into());
            headers.push(header(&argument.header, &text));
        }
    }
    headers
}

const ANNOTATION: &str = "x-mcp-header";

/// The arguments that one tool wants mirrored.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Mirrored(Vec<MirroredArgument>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct MirroredArgument {
    /// The header's name is in lower case.
    header: String,
    /// These keys lead from a call's `arguments` to the value.
    path: Vec<String>,
}

impl MirroredArgument {
    /// Returns the raw argument, if the call has one that a header can hold.
    fn value_in<'a>(&self, params: &Object<'a>) -> Option<&'a str> {
        let mut value = params.get("arguments")?;
        for key in &self.path {
            value = Object::parse(value).ok()?.get(key)?;
        }
        if value == "null" || value.starts_with(['{', '[']) { None } else { Some(value) }
    }
}

/// How many annotations there are anywhere in a schema.
fn count_annotations(schema: &Value) -> usize {
    match schema {
        Value::Array(items) => items.iter().map(count_annotations).sum(),
        Value::Object(members) => {
            let below = members.values().map(count_annotations).sum();
            if members.get(ANNOTATION).is_some_and(Value::is_string) { below + 1 } else { below }
        }
        _ => 0,
    }
}

/// Returns the name of the header that a property asks for, if that is valid and the property's type is not skipped.
fn header_of(property: &Object, skipped_types: &[&str]) -> Option<String> {
    let name = property.string(ANNOTATION)?;
    let is_skipped = property.string("type").is_some_and(|kind| skipped_types.contains(&&*kind));
    if is_skipped || !is_http_token(&name) {
        return None;
    }
    Some(format!("{PARAM_PREFIX}{}", name.to_ascii_lowercase()))
}

fn is_http_token(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
}

/// Whether a header's value stands for the raw argument. A number may be spelled in another way.
fn agrees(header: &[u8], argument: &str) -> bool {
    let Some(sent) = decode(header) else { return false };
    if let Some(text) = json::string(argument) {
        return text == sent;
    }
    if sent == argument {
        return true;
    }
    match (sent.parse::<f64>(), argument.parse::<f64>()) {
        (Ok(sent), Ok(argument)) => sent == argument,
        _ => false,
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

    /// Reads the annotations too, but fails if any is not valid.
    pub fn checked(tool: &Object) -> Result<Self, &'static str> {
        let valid = Self::without(tool, &["object", "array", "null", "number"]);
        if let Some(schema) = tool.get("inputSchema")
            && schema.contains(ANNOTATION)
            && let Ok(schema) = json::read(schema)
            && count_annotations(&schema) > valid.0.len()
        {
            return Err(
                "each x-mcp-header must be a header's name of its own, on a plain string, integer or boolean property",
            );
        }
        Ok(valid)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn collect(&mut self, schema: &Object, path: &mut Vec<String>, skipped_types: &[&str]) {
        for (name, property) in schema.child("properties").iter() {
            let property = Object::or_empty(property);
            path.push(name.into_owned());
            if let Some(header) = header_of(&property, skipped_types)
                && self.0.iter().all(|earlier| earlier.header != header)
            {
                self.0.push(MirroredArgument { header, path: path.clone() });
            }
            if path.len() < MAX_DEPTH {
                self.collect(&property, path, skipped_types);
            }
            path.pop();
        }
    }

    /// Checks the headers that came with a call against its arguments.
    pub fn check(&self, params: &Object, headers: &[(String, Vec<u8>)]) -> Result<(), RpcError> {
        for argument in &self.0 {
            let name = &argument.header;
            let value = argument.value_in(params);
            let mut was_sent = false;
            for (_, sent) in headers.iter().filter(|(header, _)| header == name) {
                if !value.is_some_and(|value| agrees(sent, value)) {
                    return Err(mismatch(name, "does not match the argument in the body"));
                }
                was_sent = true;
            }
            if value.is_some() && !was_sent {
                return Err(mismatch(name, "is missing; list the tools again to see which arguments need a header"));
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
    host.eq_ignore_ascii_case("localhost") || address(host).is_some_and(|address| address.is_loopback())
}
