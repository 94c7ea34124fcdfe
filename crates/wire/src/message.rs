//! The JSON-RPC envelope. A `Message` is valid, unambiguous and on one line.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::content::MAX_VALUES;
use crate::json::{self, Object};
use crate::scan::Member;
use crate::{RpcError, code};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Request,
    Notification,
    Response,
}

#[derive(Debug, Clone)]
pub struct Message {
    text: String,
    kind: Kind,
    members: Vec<Member>,
    id: Option<Range<usize>>,
    /// It is a response with an error.
    failed: bool,
    method: String,
    params: Option<Params>,
}

/// Where `params` stands in a message's text, and the index of its members.
#[derive(Debug, Clone)]
struct Params {
    span: Range<usize>,
    members: Vec<Member>,
}

impl Params {
    /// The error says what is wrong with the params.
    fn index(text: &str, span: Range<usize>) -> Result<Self, String> {
        let object = Object::parse(&text[span.clone()]).map_err(|_| "\"params\" must be an object")?;
        if let Some(fault) = ambiguity(&object) {
            return Err(format!("{fault} in \"params\""));
        }
        Ok(Self { span, members: object.into_index() })
    }
}

/// Why some text is not a message, with its id where that could be read.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{error}")]
pub struct Invalid {
    pub id: Option<String>,
    pub error: RpcError,
    pub text: Vec<u8>,
}

impl Invalid {
    fn syntax(cause: impl std::fmt::Display) -> Self {
        Self { id: None, error: RpcError::new(code::PARSE, format!("Parse error: {cause}")), text: Vec::new() }
    }

    fn shape(id: Option<&str>, cause: impl std::fmt::Display) -> Self {
        Self {
            id: id.map(str::to_owned),
            error: RpcError::invalid_request(format!("Invalid request: {cause}")),
            text: Vec::new(),
        }
    }

    /// Says why `text` could not be read as an object.
    fn no_object(text: &str) -> Self {
        match serde_json::from_str::<serde::de::IgnoredAny>(text) {
            Ok(_) => Self::shape(None, "a message is a JSON object"),
            Err(error) => Self::syntax(error),
        }
    }

    fn with_text(self, text: impl Into<Vec<u8>>) -> Self {
        Self { text: text.into(), ..self }
    }

    pub fn reply(&self) -> Reply {
        Reply::error(self.id.as_deref().unwrap_or("null"), &self.error)
    }
}

/// What one HTTP body or line holds.
pub enum Payload {
    One(Message),
    Batch(Vec<Result<Message, Invalid>>),
}

impl Payload {
    /// The most messages in one batch.
    pub const MAX_BATCH: usize = 1000;

    pub fn parse(bytes: Vec<u8>) -> Result<Self, Invalid> {
        let mut text = String::from_utf8(bytes)
            .map_err(|error| Invalid::syntax(error.utf8_error()).with_text(error.into_bytes()))?;
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        if !text.trim_ascii_start().starts_with('[') {
            return Message::parse(text).map(Self::One);
        }
        let elements = Self::batch(&text).map_err(|invalid| invalid.with_text(text.as_str()))?;
        Ok(Self::Batch(elements.into_iter().map(|element| Message::parse(element.to_owned())).collect()))
    }

    /// Returns the raw elements of a batch.
    pub fn batch(text: &str) -> Result<Vec<&str>, Invalid> {
        let wrong_size = || Invalid::shape(None, format_args!("a batch holds 1 to {} messages", Self::MAX_BATCH));
        if crate::scan::has_more_than(text, Self::MAX_BATCH) {
            return Err(wrong_size());
        }
        let elements = json::elements(text).map_err(Invalid::syntax)?;
        if elements.is_empty() {
            return Err(wrong_size());
        }
        Ok(elements)
    }

    pub fn into_messages(self) -> Vec<Result<Message, Invalid>> {
        match self {
            Self::One(message) => vec![Ok(message)],
            Self::Batch(messages) => messages,
        }
    }
}

impl Message {
    pub fn parse(mut text: String) -> Result<Self, Invalid> {
        let index = match Self::index(&text) {
            Ok(index) => index,
            Err(invalid) => return Err(invalid.with_text(text)),
        };
        // In valid JSON a line break stands between tokens, so a space means the same and moves no offset.
        if memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some() {
            text.truncate(text.trim_ascii_end().len());
            text = text.replace(['\n', '\r'], " ");
        }
        Ok(Self { text, ..index })
    }

    /// Checks `text`, and returns the message with an empty text in its place.
    fn index(text: &str) -> Result<Self, Invalid> {
        let envelope = Object::parse(text).map_err(|_| Invalid::no_object(text))?;
        let [id_span, version, method, params, error, result] =
            envelope.spans(["id", "jsonrpc", "method", "params", "error", "result"]);
        let raw = |span: &Option<Range<usize>>| span.clone().map(|span| &text[span]);
        let has_id = id_span.is_some();
        let id_span = id_span.filter(|span| is_string_or_number(&text[span.clone()]));
        let id = raw(&id_span);
        let failed = raw(&error).is_some_and(|error| error != "null");

        if let Some(fault) = ambiguity(&envelope) {
            return Err(Invalid::shape(id, fault));
        }
        if raw(&version).and_then(json::string).as_deref() != Some("2.0") {
            return Err(Invalid::shape(id, "\"jsonrpc\" must be \"2.0\""));
        }
        let method = match raw(&method) {
            Some(raw) => Some(json::string(raw).ok_or_else(|| Invalid::shape(id, "\"method\" must be a string"))?),
            None => None,
        };
        let kind = match method {
            Some(_) if id.is_some() => Kind::Request,
            Some(_) if has_id => return Err(Invalid::shape(id, "\"id\" must be a string or a number")),
            Some(_) => Kind::Notification,
            None if failed || result.is_some() => Kind::Response,
            None => return Err(Invalid::shape(id, "a message needs \"method\", \"result\" or \"error\"")),
        };
        let params = match params {
            Some(span) if &text[span.clone()] != "null" => {
                Some(Params::index(text, span).map_err(|fault| Invalid::shape(id, fault))?)
            }
            _ => None,
        };
        let method = method.unwrap_or_default().into_owned();
        Ok(Self { text: String::new(), kind, members: envelope.into_index(), id: id_span, failed, method, params })
    }

    /// Makes the text of a request, or of a notification when there is no id. `id` and `params` are raw JSON.
    pub fn compose(id: Option<&str>, method: &str, params: &str) -> String {
        let id = id.map(|id| format!("\"id\":{id},")).unwrap_or_default();
        format!(r#"{{"jsonrpc":"2.0",{id}"method":{},"params":{params}}}"#, json::quote(method))
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn into_text(self) -> String {
        self.text
    }

    /// Returns the raw id, or `null` when there is none.
    pub fn id(&self) -> &str {
        self.id.clone().map_or("null", |span| &self.text[span])
    }

    /// This is empty for a response.
    pub fn method(&self) -> &str {
        &self.method
    }

    pub fn params(&self) -> Object<'_> {
        match &self.params {
            Some(params) => Object::indexed(&self.text[params.span.clone()], &params.members),
            None => Object::EMPTY,
        }
    }

    /// Returns `params._meta`.
    pub fn meta(&self) -> Object<'_> {
        self.params().child("_meta")
    }

    /// What a response says: its raw result, or its error.
    pub fn outcome(&self) -> Result<&str, RpcError> {
        if self.failed {
            return Err(self.error());
        }
        Ok(self.envelope().get("result").unwrap_or("null"))
    }

    /// Whether this is an error that names no request, as from a peer that could not read the request's id.
    pub fn is_unaddressed_error(&self) -> bool {
        self.kind == Kind::Response && self.failed && self.id.is_none()
    }

    fn error(&self) -> RpcError {
        RpcError::read(&self.envelope().child("error"))
    }

    /// Returns the text with another raw id and other raw params, where given.
    pub fn rewrite(&self, id: Option<&str>, params: Option<&str>) -> String {
        self.replace(id, "params", params)
    }

    /// Makes this response the answer to the request `id`, with another raw result where given.
    pub fn reply_to(&self, id: &str, result: Option<&str>) -> Reply {
        let text = self.replace(Some(id), "result", result);
        let error_code = if self.failed { Some(self.error().code) } else { None };
        Reply { text, error_code }
    }

    fn replace(&self, id: Option<&str>, member: &str, value: Option<&str>) -> String {
        // Nearly every message changes in its id alone, which takes one allocation and no walk over the members.
        if value.is_none()
            && let Some(id) = id
            && let Some(span) = &self.id
        {
            // The spare byte is for a transport's line break.
            let mut text = String::with_capacity(self.text.len() + id.len() + 1);
            text.push_str(&self.text[..span.start]);
            text.push_str(id);
            text.push_str(&self.text[span.end..]);
            return text;
        }
        let envelope = self.envelope();
        let mut edit = envelope.edit();
        if let Some(id) = id {
            edit = edit.set("id", id);
        }
        if let Some(value) = value {
            edit = edit.set(member, value);
        }
        edit.finish()
    }

    /// What `tools/call`, `prompts/get` and `resources/read` act on, or the task of a `tasks/*` request.
    pub fn subject(&self) -> Option<Cow<'_, str>> {
        let member = match self.method() {
            "tools/call" | "prompts/get" => "name",
            "resources/read" => "uri",
            method if method.starts_with("tasks/") => "taskId",
            _ => return None,
        };
        self.params().string(member)
    }

    fn envelope(&self) -> Object<'_> {
        Object::indexed(&self.text, &self.members)
    }
}

fn is_string_or_number(raw: &str) -> bool {
    raw.starts_with(|first| matches!(first, '"' | '-' | '0'..='9'))
}

/// Says why an object can't be read in only one way, if it can't. With a repeated key, Towline and the server could
/// each act on a different value.
fn ambiguity(object: &Object) -> Option<String> {
    if object.len() > MAX_VALUES {
        return Some(format!("there are more members than the limit of {MAX_VALUES}"));
    }
    object.repeated_key().map(|key| format!("the key \"{key:.100}\" is repeated"))
}

/// A response that is ready to send.
#[derive(Debug, Clone)]
pub struct Reply {
    pub text: String,
    pub error_code: Option<i64>,
}

impl Reply {
    /// Whether it is a tool's result that reports an error.
    pub fn is_tool_error(&self) -> bool {
        self.mentions_tool_error() && Object::or_empty(&self.text).child("result").is_true("isError")
    }

    /// Searches the text for `"isError":true` at any depth, which spares most replies a second parse.
    fn mentions_tool_error(&self) -> bool {
        const KEY: &str = "\"isError\"";
        static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(KEY));
        FINDER.find_iter(self.text.as_bytes()).any(|at| {
            let after_key = &self.text[at + KEY.len()..];
            after_key.trim_start_matches([':', ' ', '\t']).starts_with("true")
        })
    }

    pub fn result(id: &str, result: &str) -> Self {
        Self { text: format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#), error_code: None }
    }

    pub fn error(id: &str, error: &RpcError) -> Self {
        let text = format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{}}}"#, error.to_json());
        Self { text, error_code: Some(error.code) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str, expected: Result<Kind, i64>) {
        let got = Message::parse(text.to_owned());
        assert_eq!(got.map(|message| message.kind()).map_err(|invalid| invalid.error.code), expected, "{text}");
    }

    #[test]
    fn messages_are_told_apart_and_faults_get_their_code() {
        check(r#"{"jsonrpc":"2.0","id":0,"method":"a"}"#, Ok(Kind::Request));
        check(r#"{"jsonrpc":"2.0","method":"a","params":null}"#, Ok(Kind::Notification));
        check(r#"{"jsonrpc":"2.0","id":null,"error":{"code":1}}"#, Ok(Kind::Response));
        check(r#"{"jsonrpc":"2.0","id":1,"result":{},"error":null}"#, Ok(Kind::Response));
        check(r#"{"jsonrpc":"2.0","id":1,"method":"a""#, Err(code::PARSE));
        check("{\"jsonrpc\":\"2.0\",\"method\":\"a\nb\"}", Err(code::PARSE));
        check("", Err(code::PARSE));
        check("7", Err(code::INVALID_REQUEST));
        check(r#"{"id":1,"method":"a"}"#, Err(code::INVALID_REQUEST));
        check(r#"{"jsonrpc":"2.0","id":null,"method":"a"}"#, Err(code::INVALID_REQUEST));
        check(r#"{"jsonrpc":"2.0","id":1,"method":"a","params":[]}"#, Err(code::INVALID_REQUEST));
        check(r#"{"jsonrpc":"2.0","id":1,"method":"a","params":{"name":1,"name":2}}"#, Err(code::INVALID_REQUEST));
        check(r#"{"jsonrpc":"2.0","id":1}"#, Err(code::INVALID_REQUEST));
    }

    #[test]
    fn line_breaks_between_tokens_become_spaces() {
        let message = Message::parse("{\r\n\"jsonrpc\":\"2.0\",\n\"id\":1,\"method\":\"a\\nb\"}\n".into()).unwrap();
        assert_eq!(message.rewrite(Some("2"), None), r#"{  "jsonrpc":"2.0", "id":2,"method":"a\nb"}"#);
    }
}
