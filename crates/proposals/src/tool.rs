//! The three tools, and what makes a call to one valid.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use towline_wire::{Object, content};

/// The most bytes in a proposed file.
pub const MAX_FILE: usize = 1 << 20;
const MAX_JUSTIFICATION: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tool {
    CredProxyBlock,
    PipelockBlock,
    CapabilityBlock,
}

impl Tool {
    pub const ALL: [Self; 3] = [Self::CredProxyBlock, Self::PipelockBlock, Self::CapabilityBlock];

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::CredProxyBlock => "cred-proxy-block",
            Self::PipelockBlock => "pipelock-block",
            Self::CapabilityBlock => "capability-block",
        }
    }

    /// Returns the name of the argument that holds the proposed file.
    pub fn file_argument(self) -> &'static str {
        match self {
            Self::CredProxyBlock => "routes",
            Self::PipelockBlock => "allowlist",
            Self::CapabilityBlock => "dockerfile",
        }
    }

    fn purpose(self) -> &'static str {
        match self {
            Self::CredProxyBlock => "Propose new routes when the credential proxy refuses a request that you need.",
            Self::PipelockBlock => "Propose a new allowlist when the egress proxy refuses a host that you need.",
            Self::CapabilityBlock => {
                "Propose a new Dockerfile when the sandbox lacks a program, package or permission that you need."
            }
        }
    }

    fn file_description(self) -> &'static str {
        match self {
            Self::CredProxyBlock => "The whole new routes file: a JSON object with a \"routes\" array.",
            Self::PipelockBlock => "The whole new allowlist: one host name on each line, with # before a comment line.",
            Self::CapabilityBlock => "The whole new Dockerfile.",
        }
    }

    /// Returns the tool's entry in `tools/list`.
    pub fn definition(self) -> Value {
        let waiting = "The call waits for the operator, who approves, modifies or rejects it. \
                       If it answers \"status: pending\", repeat it to go on waiting.";
        json!({
            "name": self.name(),
            "description": format!("{} {waiting}", self.purpose()),
            "inputSchema": {
                "type": "object",
                "properties": {
                    self.file_argument(): {"type": "string", "description": self.file_description()},
                    "justification": {"type": "string", "description": "What was blocked, and why the task needs it."},
                },
                "required": [self.file_argument(), "justification"],
            },
        })
    }

    fn check(self, file: &str) -> Result<(), String> {
        match self {
            Self::CredProxyBlock => check_routes(file),
            Self::PipelockBlock => check_allowlist(file),
            Self::CapabilityBlock => Ok(()),
        }
    }
}

fn check_routes(file: &str) -> Result<(), String> {
    let routes: Value = match content::parse(file) {
        Ok(routes) => routes,
        Err(content::Error::Invalid(why)) => return Err(format!("\"routes\" is not valid JSON: {why}")),
        Err(limit) => return Err(format!("\"routes\" can't be read: {limit}")),
    };
    if !routes["routes"].is_array() {
        return Err("\"routes\" must hold a JSON object with a \"routes\" array".into());
    }
    Ok(())
}

fn check_allowlist(file: &str) -> Result<(), String> {
    for (number, line) in (1..).zip(file.lines()) {
        // Some readers end a line at a lone carriage return, which must not hide an entry in a comment.
        for part in line.split('\r').map(str::trim) {
            if part.starts_with('#') || part.chars().all(fits_host_name) {
                continue;
            }
            let shown = part.escape_debug().to_string();
            return Err(format!(
                "line {number} of \"allowlist\" is not a host name: \"{shown:.100}\"; \
                 use only letters, digits, \"_\", \".\" and \"-\""
            ));
        }
    }
    Ok(())
}

fn fits_host_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | '-')
}

/// A valid call of one of the tools.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub tool: Tool,
    pub file: String,
    pub justification: String,
}

impl Request {
    /// Checks a `tools/call`. The error is the message for "invalid params". Other arguments are dropped.
    pub fn from_call(tool: &str, raw_arguments: &str) -> Result<Self, String> {
        let Some(tool) = Tool::parse(tool) else {
            let known = Tool::ALL.map(Tool::name).join(", ");
            return Err(format!("unknown tool \"{tool:.100}\"; use one of {known}"));
        };
        let name = tool.file_argument();
        let arguments = Object::parse(raw_arguments)
            .map_err(|_| format!("the arguments must be an object with \"{name}\" and \"justification\""))?;
        if let Some(key) = arguments.repeated_key() {
            return Err(format!("the argument \"{key:.100}\" is repeated; give it once"));
        }
        let file = string_argument(&arguments, name)?;
        let justification = string_argument(&arguments, "justification")?;
        Self::new(tool, file, justification)
    }

    /// Returns the raw JSON that `from_call` reads.
    pub fn arguments(&self) -> String {
        json!({self.tool.file_argument(): self.file, "justification": self.justification}).to_string()
    }

    pub(crate) fn new(tool: Tool, file: String, justification: String) -> Result<Self, String> {
        check_text(tool.file_argument(), &file, MAX_FILE)?;
        check_text("justification", &justification, MAX_JUSTIFICATION)?;
        tool.check(&file)?;
        Ok(Self { tool, file, justification })
    }
}

fn string_argument(arguments: &Object, name: &str) -> Result<String, String> {
    match arguments.string(name) {
        Some(text) => Ok(text.into()),
        None => Err(format!("\"{name}\" is required, as a string")),
    }
}

fn check_text(name: &str, text: &str, limit: usize) -> Result<(), String> {
    if text.len() > limit {
        return Err(format!("\"{name}\" has {} bytes; shorten it to {limit} or fewer", text.len()));
    }
    if text.trim().is_empty() {
        return Err(format!("\"{name}\" is required, and must not be blank"));
    }
    Ok(())
}
