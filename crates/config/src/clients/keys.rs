//! Translates each key of a client's server into one of Towline's. Few of the clients' keys clash, so one reading
//! serves all clients.

use std::collections::BTreeSet;
use std::time::Duration;

use toml::{Table, Value};

use super::Source;
use super::client::Client;
use super::node::Node;
use super::variables::Variables;
use crate::ConfigError;
use crate::expand::literal;

/// These keys only describe a server, or are read among its restrictions.
const HARMLESS_KEYS: [&str; 9] = [
    "description",
    "name",
    "version",
    "gallery",
    "source",
    "$schema",
    "$comment",
    "sandboxEnabled",
    "default_tools_approval_mode",
];

// These are the units in which clients give times, in seconds.
const SECONDS: f64 = 1.0;
const MILLISECONDS: f64 = 0.001;

/// What one of a client's keys means for Towline's table.
pub(super) enum Translation {
    /// It gives this key of Towline's a value.
    Set(&'static str, Value),
    /// It gives the command and its arguments as one list.
    CommandLine(Value),
    /// It switches the server off.
    Disable,
    /// It names a transport that Towline does not speak.
    UnknownType(String),
    /// It needs no counterpart.
    Nothing,
    /// It has no counterpart, which the user should hear of.
    Lost,
}

pub(super) struct KeyReader<'a> {
    pub(super) client: Client,
    pub(super) source: &'a Source<'a>,
    pub(super) variables: &'a Variables<'a>,
    /// Whatever keeps a variable from having a value is added here.
    pub(super) obstacles: &'a mut BTreeSet<String>,
    /// Whether an earlier key gave the server's URL.
    pub(super) has_url: bool,
}

impl KeyReader<'_> {
    pub(super) fn translate(&mut self, key: &str, node: &Node) -> Result<Translation, ConfigError> {
        use Translation::{CommandLine, Disable, Lost, Nothing, Set, UnknownType};
        let source = self.source;
        let client = self.client;
        Ok(match key {
            "command" if client == Client::Opencode => CommandLine(self.text_list(node)?),
            "path" if client == Client::Zed => Set("command", self.text(node)?),
            "environment" if client == Client::Opencode => Set("env", self.text_table(node)?),
            // These ask for nothing.
            "oauth" | "remote" if node.text() == Some("false") => Nothing,
            "autoApprove" | "alwaysAllow" if node.is_list() && node.items().is_empty() => Nothing,
            "settings" if client == Client::Zed && !node.has_members() => Nothing,
            "metadata" | "remoteConfigured" if client == Client::Cline => Nothing,
            "command" => Set("command", self.text(node)?),
            "args" => Set("args", self.text_list(node)?),
            "cwd" => Set("cwd", self.text(node)?),
            "env" => Set("env", self.text_table(node)?),
            "env_vars" => Set("inherit_env", self.variable_names(node)?),
            "envFile" => Set("env_file", self.text(node)?),
            "url" | "httpUrl" | "serverUrl" if self.has_url => Lost,
            "url" | "httpUrl" | "serverUrl" => Set("url", self.text(node)?),
            "headers" | "http_headers" => Set("headers", self.text_table(node)?),
            "bearer_token_env_var" => Set("headers", self.bearer_header(node)?),
            "env_http_headers" => Set("headers", self.headers_from_variables(node)?),
            // Codex has a table here, which is read among its restrictions. Copilot lists the only tools to offer.
            "tools" if node.has_members() => Nothing,
            "tools" if node.items().iter().any(|tool| tool.text() == Some("*")) => Nothing,
            "tools" if node.is_list() => Set("include", self.tool_globs(node)?),
            "includeTools" | "enabled_tools" => Set("include", self.tool_globs(node)?),
            "excludeTools" | "disabled_tools" | "disabledTools" => Set("exclude", self.tool_globs(node)?),
            "timeout" if client == Client::Opencode && node.has_members() => Lost,
            // To some clients, zero means their default.
            "timeout" if node.require_number(source)? == 0.0 => Lost,
            "timeout" if matches!(client, Client::Cline | Client::LikeCline | Client::Roo | Client::Zed) => {
                Set("timeout", self.duration(node, SECONDS)?)
            }
            "timeout" => Set("timeout", self.duration(node, MILLISECONDS)?),
            "tool_timeout_sec" => Set("timeout", self.duration(node, SECONDS)?),
            "startup_timeout_ms" => Set("start_timeout", self.duration(node, MILLISECONDS)?),
            "startup_timeout_sec" => Set("start_timeout", self.duration(node, SECONDS)?),
            "enabled" if !node.require_bool(source)? => Disable,
            "disabled" if node.require_bool(source)? => Disable,
            "enabled" | "disabled" => Nothing,
            "transport" if node.text().is_none() => Lost,
            "type" | "transport" | "transportType" => match node.require_text(source)? {
                // Cursor and VS Code find out the transport, whatever the type says.
                "sse" if key != "transportType" && !matches!(client, Client::Cursor | Client::VsCode) => {
                    Set("transport", "sse".into())
                }
                "local" | "remote" => Nothing,
                // Clients take "http" for whichever transport the server has.
                "stdio" | "http" | "streamable-http" | "streamableHttp" | "sse" => Nothing,
                other => UnknownType(other.to_owned()),
            },
            _ if HARMLESS_KEYS.contains(&key) => Nothing,
            _ => Lost,
        })
    }

    /// Reads a string, with its variables in Towline's syntax.
    fn text(&mut self, node: &Node) -> Result<Value, ConfigError> {
        let text = node.require_text(self.source)?;
        Ok(self.variables.rewrite(text, self.obstacles).into())
    }

    fn text_list(&mut self, node: &Node) -> Result<Value, ConfigError> {
        let mut list = Vec::new();
        for item in node.require_list(self.source)? {
            list.push(self.text(item)?);
        }
        Ok(list.into())
    }

    fn text_table(&mut self, node: &Node) -> Result<Value, ConfigError> {
        let source = self.source;
        let mut table = Table::new();
        for (name, value) in node.require_map(source)? {
            table.insert(name.to_owned(), self.text(value)?);
        }
        Ok(table.into())
    }

    /// Reads Codex's list of variables, in which each is a name or a table with a `name`.
    fn variable_names(&self, node: &Node) -> Result<Value, ConfigError> {
        let mut names = Vec::new();
        for item in node.require_list(self.source)? {
            let name = item.get("name").unwrap_or(item).require_text(self.source)?;
            names.push(literal(name));
        }
        Ok(names.into())
    }

    fn bearer_header(&mut self, node: &Node) -> Result<Value, ConfigError> {
        let token = self.variables.reference(node.require_text(self.source)?, self.obstacles);
        let mut headers = Table::new();
        headers.insert("Authorization".into(), format!("Bearer {token}").into());
        Ok(headers.into())
    }

    fn headers_from_variables(&mut self, node: &Node) -> Result<Value, ConfigError> {
        let source = self.source;
        let mut headers = Table::new();
        for (header, variable) in node.require_map(source)? {
            // Codex does without a header whose variable is not set, so each gets an empty default.
            let with_default = format!("{}:-", variable.require_text(source)?);
            let value = self.variables.reference(&with_default, self.obstacles);
            headers.insert(header.to_owned(), value.into());
        }
        Ok(headers.into())
    }

    fn tool_globs(&self, node: &Node) -> Result<Value, ConfigError> {
        let mut globs = Vec::new();
        for name in node.require_list(self.source)? {
            globs.push(exact_glob(name.require_text(self.source)?));
        }
        Ok(globs.into())
    }

    fn duration(&self, node: &Node, unit: f64) -> Result<Value, ConfigError> {
        let seconds = node.require_number(self.source)? * unit;
        let duration = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::ZERO);
        if duration.as_millis() == 0 {
            return Err(self.source.error(node, "expected a time above zero"));
        }
        if duration.subsec_millis() == 0 {
            return Ok(format!("{}s", duration.as_secs()).into());
        }
        Ok(format!("{}ms", duration.as_millis()).into())
    }
}

/// Returns the glob that matches only this tool's name, as Towline's config has it.
pub(super) fn exact_glob(tool: &str) -> String {
    literal(&globset::escape(tool))
}
