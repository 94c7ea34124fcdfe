//! The stateless revisions, from 2026-07-28: headers must mirror the body, and some errors have an HTTP status.

use axum::http::StatusCode;
use axum::response::Response;
use towline_app::Peer;
use towline_gateway::Answer;
use towline_wire::{Era, Kind, LogLevel, Message, Profile, Revision, RpcError, code, headers, meta, translate};

use super::{McpRequest, accepted, json, refuse, stream, unanswered};

/// How a header may spell the value that it mirrors.
#[derive(Clone, Copy)]
enum Spelling {
    Exact,
    MaybeEncoded,
}

impl McpRequest<'_> {
    pub(super) fn names_stateless_revision(&self) -> bool {
        self.version.and_then(Revision::parse).is_some_and(|revision| revision.era() == Era::Modern)
    }

    pub(super) fn is_stateless(&self, message: &Message) -> bool {
        // An `initialize` with nothing stateless in its body asks for a session, whichever revision it hopes for.
        message.meta().has(meta::VERSION) || (self.names_stateless_revision() && message.method() != "initialize")
    }

    pub(super) async fn post_stateless(self, message: Message) -> Response {
        let app = &self.context.app;
        if message.kind() != Kind::Request {
            let profile = Profile::from_meta(&message.meta()).unwrap_or_else(|_| Profile::towline(Revision::MODERN));
            let peer = Peer::stateless(self.caller.clone(), self.endpoint, profile, None);
            return accepted(Box::pin(app.mcp.deliver(&peer, message)).await);
        }
        let (profile, log_level) = match self.check(&message) {
            Ok(checked) => checked,
            Err(error) => return refuse(StatusCode::BAD_REQUEST, message.id(), &error),
        };
        let peer = Peer::stateless(self.caller.clone(), self.endpoint.clone(), profile, log_level);
        let exchange = app.mcp.request(self.traced(peer), message, Some(self.mirrored_params()));
        match self.await_answer(exchange).await {
            Some(Answer::Whole { body, error_code }) => json(status(error_code), body),
            Some(Answer::Stream(reader)) => stream::respond(self.access, reader, false),
            None => unanswered(),
        }
    }

    /// The headers that mirror a tool's arguments. The app checks them, since it knows the tool's schema.
    fn mirrored_params(&self) -> Vec<(String, Vec<u8>)> {
        self.headers
            .iter()
            .filter(|(name, _)| name.as_str().starts_with(headers::PARAM_PREFIX))
            .map(|(name, value)| (name.to_string(), value.as_bytes().to_vec()))
            .collect()
    }

    /// Checks that the headers mirror the body, and reads what the client says of itself.
    fn check(&self, request: &Message) -> Result<(Profile, Option<LogLevel>), RpcError> {
        let meta = request.meta();
        if let Some(version) = meta.string(meta::VERSION) {
            self.require_header("MCP-Protocol-Version", &version, Spelling::Exact)?;
        }
        let profile = Profile::from_meta(&meta)?;
        self.require_header("Mcp-Method", request.method(), Spelling::Exact)?;
        let needs_name = translate::takes_input(request.method()) || self.headers.contains_key(headers::NAME);
        if needs_name && let Some(subject) = request.subject() {
            self.require_header("Mcp-Name", &subject, Spelling::MaybeEncoded)?;
        }
        let log_level = meta.get(meta::LOG_LEVEL).map(LogLevel::read).transpose()?;
        Ok((profile, log_level))
    }

    fn require_header(&self, header: &str, expected: &str, spelling: Spelling) -> Result<(), RpcError> {
        let agrees = |value: &[u8]| match spelling {
            Spelling::Exact => value == expected.as_bytes(),
            Spelling::MaybeEncoded => headers::decode(value).as_deref() == Some(expected),
        };
        let mut values = self.headers.get_all(header).iter().peekable();
        if values.peek().is_none() {
            return Err(headers::mismatch(header, &format!("is missing; send it with the value \"{expected:.100}\"")));
        }
        if !values.all(|value| agrees(value.as_bytes())) {
            return Err(headers::mismatch(header, &format!("must be \"{expected:.100}\", as in the body")));
        }
        Ok(())
    }
}

fn status(error_code: Option<i64>) -> StatusCode {
    match error_code {
        Some(code::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}
