//! JSON-RPC errors.

use crate::{Object, json};

pub mod code {
    pub const PARSE: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;
    /// Revisions after 2025-11-25 use `INVALID_PARAMS` in its place.
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    /// Only 2025-11-25 has this code.
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    /// This is raw JSON.
    pub data: Option<String>,
}

impl RpcError {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(code::INVALID_REQUEST, message)
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(code::INVALID_PARAMS, message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(code::INTERNAL, message)
    }

    pub fn method_not_found(method: &str) -> Self {
        Self::new(code::METHOD_NOT_FOUND, format!("Method not found: {method:.200}"))
    }

    /// `required` is a raw `ClientCapabilities` object.
    pub fn missing_capability(required: &str) -> Self {
        Self::new(code::MISSING_CAPABILITY, format!("this needs a client that declares the capability {required}"))
            .with_data(json::object([("requiredCapabilities", required)]))
    }

    #[must_use]
    pub fn with_data(self, data: String) -> Self {
        Self { data: Some(data), ..self }
    }

    pub(crate) fn read(error: &Object) -> Self {
        Self {
            code: error.get("code").and_then(|code| code.parse().ok()).unwrap_or(code::INTERNAL),
            message: error.string("message").unwrap_or_default().into_owned(),
            data: error.get("data").map(str::to_owned),
        }
    }

    pub(crate) fn to_json(&self) -> String {
        Object::EMPTY
            .edit()
            .set("code", self.code.to_string())
            .set("message", json::quote(&self.message))
            .put("data", self.data.as_deref())
            .finish()
    }
}
