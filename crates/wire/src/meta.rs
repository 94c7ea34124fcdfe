//! What a client says about itself: in `initialize` once, or in the `_meta` of every request.

use std::borrow::Cow;

use crate::{Era, Message, Object, Revision, RpcError, json};

pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
pub const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
pub const PROGRESS_TOKEN: &str = "progressToken";
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// How Towline names itself where it is the client or the server.
pub const TOWLINE_INFO: &str = concat!(r#"{"name":"towline","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogLevel(usize);

impl LogLevel {
    const NAMES: [&str; 8] = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
    pub const DEBUG: Self = Self(0);

    /// Reads a raw JSON value.
    pub fn read(raw: &str) -> Result<Self, RpcError> {
        let name = json::string(raw).unwrap_or_default();
        let Some(rank) = Self::NAMES.iter().position(|known| *known == name) else {
            let names = Self::NAMES.join(", ");
            return Err(RpcError::invalid_params(format!("{raw:.100} is not a log level; use one of {names}")));
        };
        Ok(Self(rank))
    }

    pub fn to_json(self) -> String {
        json::quote(Self::NAMES[self.0])
    }
}

/// A client's revision, with its raw capabilities and implementation info.
#[derive(Debug, Clone)]
pub struct Profile {
    pub revision: Revision,
    pub capabilities: String,
    pub info: Option<String>,
}

impl Profile {
    /// Towline as a client that offers nothing.
    pub fn towline(revision: Revision) -> Self {
        Self { revision, capabilities: "{}".into(), info: Some(TOWLINE_INFO.into()) }
    }

    /// Settles a session's revision: the one asked for if it has sessions, else the last that has.
    pub fn from_initialize(request: &Message) -> Result<Self, RpcError> {
        let params = request.params();
        let Some(asked) = params.string("protocolVersion") else {
            return Err(RpcError::invalid_params("initialize needs the string \"protocolVersion\""));
        };
        Ok(Self {
            revision: Revision::for_session(&asked),
            capabilities: params.child("capabilities").text().to_owned(),
            info: params.object("clientInfo").map(|info| info.text().to_owned()),
        })
    }

    /// Reads the `_meta` of a request that stands alone.
    pub fn from_meta(meta: &Object) -> Result<Self, RpcError> {
        let missing = |name| RpcError::invalid_params(format!("params._meta needs \"{name}\""));
        let version = meta.string(VERSION).ok_or_else(|| missing(VERSION))?;
        let revision = Revision::parse(&version).filter(|revision| revision.era() == Era::Modern);
        Ok(Self {
            revision: revision.ok_or_else(|| Revision::unsupported(&version))?,
            capabilities: meta.object(CAPABILITIES).ok_or_else(|| missing(CAPABILITIES))?.text().to_owned(),
            info: meta.get(CLIENT_INFO).map(str::to_owned),
        })
    }

    /// The name that the client gives itself.
    pub fn name(&self) -> Option<Cow<'_, str>> {
        Object::or_empty(self.info.as_deref()?).string("name")
    }

    /// The raw params of an `initialize` request that says the same.
    pub fn initialize_params(&self) -> String {
        let info = self.info.as_deref().unwrap_or(TOWLINE_INFO);
        let version = self.revision.to_json();
        json::object([("protocolVersion", &*version), ("capabilities", &self.capabilities), ("clientInfo", info)])
    }

    /// Returns the raw capability that this client would need, and lacks, to answer a server's request.
    pub fn lacks(&self, method: &str, params: &Object) -> Option<&'static str> {
        let capabilities = Object::or_empty(&self.capabilities);
        match method {
            "roots/list" if !capabilities.has("roots") => Some(r#"{"roots":{}}"#),
            "sampling/createMessage" => missing_for_sampling(capabilities.object("sampling"), params),
            "elicitation/create" => missing_for_elicitation(capabilities.object("elicitation"), params),
            _ => None,
        }
    }
}

fn missing_for_sampling(declared: Option<Object>, params: &Object) -> Option<&'static str> {
    if params.has("tools") {
        let has_tools = declared.is_some_and(|sampling| sampling.has("tools"));
        return if has_tools { None } else { Some(r#"{"sampling":{"tools":{}}}"#) };
    }
    if declared.is_some() { None } else { Some(r#"{"sampling":{}}"#) }
}

fn missing_for_elicitation(declared: Option<Object>, params: &Object) -> Option<&'static str> {
    if params.string("mode").as_deref() == Some("url") {
        let has_url = declared.is_some_and(|modes| modes.has("url"));
        return if has_url { None } else { Some(r#"{"elicitation":{"url":{}}}"#) };
    }
    // A client that names no mode has forms, which were once the only one.
    let has_form = declared.is_some_and(|modes| modes.has("form") || !modes.has("url"));
    if has_form { None } else { Some(r#"{"elicitation":{"form":{}}}"#) }
}
