//! The stateless revisions, from 2026-07-28: headers must mirror the body, and some errors have an HTTP status.

use axum::http::StatusCode;
use axum::response::Response;
use towline_app::Peer;
use towline_gateway::Answer;
use towline_wire::{Era, Kind, LogLevel, Message, Profile, Revision, RpcError, code, headers, meta, translate};

use super::{Visit, accepted, json, refuse, stream};

impl Visit<'_> {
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
            let peer = Peer::stateless(self.access.caller.clone(), self.endpoint, profile, None);
            return accepted(Box::pin(app.deliver(&peer, message)).await);
        }
        let (profile, log_level) = match self.check(&message) {
            Ok(checked) => checked,
            Err(error) => return refuse(StatusCode::BAD_REQUEST, message.id(), &error),
        };
        let mirrors = self.headers.iter().filter(|(name, _)| name.as_str().starts_with(headers::PARAM_PREFIX));
        let mirrors = mirrors.map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect();
        let peer = self.traced(Peer::stateless(self.access.caller.clone(), self.endpoint.clone(), profile, log_level));
        match app.request(peer, message, Some(mirrors)).answer().await {
            Answer::Whole { body, error_code } => json(status(error_code), body),
            Answer::Stream(reader) => stream::respond(self.access, reader, false),
        }
    }

    fn check(&self, request: &Message) -> Result<(Profile, Option<LogLevel>), RpcError> {
        let meta = request.meta();
        if let Some(version) = meta.string(meta::VERSION) {
            self.mirrors("MCP-Protocol-Version", &version, false)?;
        }
        let profile = Profile::from_meta(&meta)?;
        self.mirrors("Mcp-Method", request.method(), false)?;
        let named = translate::takes_input(request.method()) || self.headers.contains_key(headers::NAME);
        if let Some(subject) = request.subject().filter(|_| named) {
            self.mirrors("Mcp-Name", &subject, true)?;
        }
        Ok((profile, meta.get(meta::LOG_LEVEL).map(LogLevel::read).transpose()?))
    }

    fn mirrors(&self, header: &str, expected: &str, may_be_encoded: bool) -> Result<(), RpcError> {
        let agrees = |value: &[u8]| {
            if may_be_encoded {
                headers::decode(value).as_deref() == Some(expected)
            } else {
                value == expected.as_bytes()
            }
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
