//! The JSON-RPC envelope. A `Message` is valid, unambiguous and on one line.

use std::borrow::Cow;
use std::ops::Range;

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
    params: Option<(Range<usize>, Vec<Member>)>,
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

    fn of(self, text: impl Into<Vec<u8>>) -> Self {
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
        let mut text =
            String::from_utf8(bytes).map_err(|error| Invalid::syntax(error.utf8_error()).of(error.into_bytes()))?;
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        if !text.trim_ascii_start().starts_with('[') {
            return Message::parse(text).map(Self::One);
        }
        let elements = Self::batch(&text).map_err(|invalid| invalid.of(text.as_str()))?;
        Ok(Self::Batch(elements.into_iter().map(|element| Message::parse(element.to_owned())).collect()))
    }

    /// The raw elements of a batch.
    pub fn batch(text: &str) -> Result<Vec<&str>, Invalid> {
        let bounds = || Invalid::shape(None, format_args!("a batch holds 1 to {} messages", Self::MAX_BATCH));
        if crate::scan::has_more_than(text, Self::MAX_BATCH) {
            return Err(bounds());
        }
        Some(json::elements(text).map_err(Invalid::syntax)?).filter(|elements| !elements.is_empty()).ok_or_else(bounds)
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
            Err(invalid) => return Err(invalid.of(text)),
        };
        // In valid JSON a line break stands between tokens, so a space means the same and moves no offset.
        if memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some() {
            text.truncate(text.trim_ascii_end().len());
            text = text.replace(['\n', '\r'], " ");
        }
        Ok(Self { text, ..index })
    }

    /// The message, less its text.
    fn index(text: &str) -> Result<Self, Invalid> {
        let envelope = Object::parse(text).map_err(|_| match serde_json::from_str::<serde::de::IgnoredAny>(text) {
            Ok(_) => Invalid::shape(None, "a message is a JSON object"),
            Err(error) => Invalid::syntax(error),
        })?;
        let [id_span, version, method, params, error, result] =
            envelope.spans(["id", "jsonrpc", "method", "params", "error", "result"]);
        let raw = |span: &Option<Range<usize>>| span.clone().map(|span| &text[span]);
        let (raw_id, failed) = (raw(&id_span), raw(&error).is_some_and(|error| error != "null"));
        let id = raw_id.filter(|id| id.starts_with(|first: char| matches!(first, '"' | '-' | '0'..='9')));
        let invalid = |cause: &str| Invalid::shape(id, cause);
        if let Some(fault) = ambiguity(&envelope) {
            return Err(invalid(&fault));
        }
        if raw(&version).and_then(json::string).as_deref() != Some("2.0") {
            return Err(invalid("\"jsonrpc\" must be \"2.0\""));
        }
        let (kind, method) = match raw(&method).map(json::string) {
            Some(None) => return Err(invalid("\"method\" must be a string")),
            Some(Some(_)) if raw_id != id => return Err(invalid("\"id\" must be a string or a number")),
            Some(Some(method)) if id.is_some() => (Kind::Request, method.into_owned()),
            Some(Some(method)) => (Kind::Notification, method.into_owned()),
            None if failed || result.is_some() => (Kind::Response, String::new()),
            None => return Err(invalid("a message needs \"method\", \"result\" or \"error\"")),
        };
        let params = match params.filter(|span| &text[span.clone()] != "null") {
            Some(span) => {
                let params = Object::parse(&text[span.clone()]).map_err(|_| invalid("\"params\" must be an object"))?;
                if let Some(fault) = ambiguity(&params) {
                    return Err(invalid(&format!("{fault} in \"params\"")));
                }
                Some((span, params.into_index()))
            }
            None => None,
        };
        let id = id.and(id_span);
        Ok(Self { text: String::new(), kind, members: envelope.into_index(), id, failed, method, params })
    }

    /// The text of a request, or of a notification when there is no id. `id` and `params` are raw JSON.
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

    /// The raw id; `null` when there is none.
    pub fn id(&self) -> &str {
        self.id.clone().map_or("null", |span| &self.text[span])
    }

    /// Empty for a response.
    pub fn method(&self) -> &str {
        &self.method
    }

    pub fn params(&self) -> Object<'_> {
        self.params.as_ref().map_or(Object::EMPTY, |(span, members)| Object::indexed(&self.text[span.clone()], members))
    }

    /// `params._meta`.
    pub fn meta(&self) -> Object<'_> {
        self.params().child("_meta")
    }

    /// What a response says: its raw result, or its error.
    pub fn outcome(&self) -> Result<&str, RpcError> {
        let envelope = self.envelope();
        if self.failed {
            return Err(RpcError::read(&envelope.child("error")));
        }
        Ok(envelope.get("result").unwrap_or("null"))
    }

    /// The text with another raw id and other raw params, where given.
    pub fn rewrite(&self, id: Option<&str>, params: Option<&str>) -> String {
        self.replace(id, "params", params)
    }

    /// This response as the answer to the request `id`, with another raw result where given.
    pub fn reply_to(&self, id: &str, result: Option<&str>) -> Reply {
        Reply {
            text: self.replace(Some(id), "result", result),
            error_code: self.failed.then(|| RpcError::read(&self.envelope().child("error")).code),
        }
    }

    fn replace(&self, id: Option<&str>, member: &str, value: Option<&str>) -> String {
        // Nearly every message changes in its id alone. The spare byte is for a transport's line break.
        if let (Some(id), Some(span), None) = (id, &self.id, value) {
            let mut text = String::with_capacity(self.text.len() + id.len() + 1);
            text.push_str(&self.text[..span.start]);
            text.push_str(id);
            text.push_str(&self.text[span.end..]);
            return text;
        }
        let envelope = self.envelope();
        let changes = [("id", id), (member, value)].into_iter().filter_map(|(name, value)| Some((name, value?)));
        changes.fold(envelope.edit(), |edit, (name, value)| edit.set(name, value)).finish()
    }

    /// What `tools/call`, `prompts/get` and `resources/read` act on, or the task of a `tasks/*` request.
    pub fn subject(&self) -> Option<Cow<'_, str>> {
        self.params().string(match self.method() {
            "tools/call" | "prompts/get" => "name",
            "resources/read" => "uri",
            method if method.starts_with("tasks/") => "taskId",
            _ => return None,
        })
    }

    fn envelope(&self) -> Object<'_> {
        Object::indexed(&self.text, &self.members)
    }
}

/// With a repeated key, Towline and the server could each act on a different value.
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
    /// Whether it is a tool's result that reports an error. Most are told apart without being parsed.
    pub fn is_tool_error(&self) -> bool {
        const NAME: &str = "\"isError\"";
        static FINDER: std::sync::LazyLock<memchr::memmem::Finder> =
            std::sync::LazyLock::new(|| memchr::memmem::Finder::new(NAME));
        let is_true = |at: usize| self.text[at + NAME.len()..].trim_start_matches([':', ' ', '\t']).starts_with("true");
        FINDER.find_iter(self.text.as_bytes()).any(is_true)
            && Object::or_empty(&self.text).child("result").is_true("isError")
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
