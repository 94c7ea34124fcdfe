//! The three tools, and what makes a call to one valid.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use towline_wire::Object;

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

    /// The argument that holds the proposed file.
    pub fn file_argument(self) -> &'static str {
        match self {
            Self::CredProxyBlock => "routes",
            Self::PipelockBlock => "allowlist",
            Self::CapabilityBlock => "dockerfile",
        }
    }

    /// The tool's entry in `tools/list`.
    pub fn definition(self) -> Value {
        let (purpose, file) = match self {
            Self::CredProxyBlock => (
                "Propose new routes when the credential proxy refuses a request that you need.",
                "The whole new routes file: a JSON object with a \"routes\" array.",
            ),
            Self::PipelockBlock => (
                "Propose a new allowlist when the egress proxy refuses a host that you need.",
                "The whole new allowlist: one host name on each line, with # before a comment line.",
            ),
            Self::CapabilityBlock => (
                "Propose a new Dockerfile when the sandbox lacks a program, package or permission that you need.",
                "The whole new Dockerfile.",
            ),
        };
        let waiting = "The call waits for the operator, who approves, modifies or rejects it. \
                       If it answers \"status: pending\", repeat it to go on waiting.";
        json!({
            "name": self.name(),
            "description": format!("{purpose} {waiting}"),
            "inputSchema": {
                "type": "object",
                "properties": {
                    self.file_argument(): {"type": "string", "description": file},
                    "justification": {"type": "string", "description": "What was blocked, and why the task needs it."},
                },
                "required": [self.file_argument(), "justification"],
            },
        })
    }

    fn check(self, file: &str) -> Result<(), String> {
        match self {
            Self::CredProxyBlock => {
                let routes: Value = towline_wire::content::parse(file).map_err(|error| match error {
                    towline_wire::content::Error::Invalid(why) => format!("\"routes\" is not valid JSON: {why}"),
                    limit => format!("\"routes\" can't be read: {limit}"),
                })?;
                if !routes["routes"].is_array() {
                    return Err("\"routes\" must hold a JSON object with a \"routes\" array".into());
                }
            }
            Self::PipelockBlock => {
                let in_host = |letter: char| letter.is_ascii_alphanumeric() || "_.-".contains(letter);
                // Some readers end a line at a lone carriage return, which must not hide an entry in a comment.
                for (number, line) in (1..).zip(file.lines()) {
                    let mut parts = line.split('\r').map(str::trim);
                    if let Some(part) = parts.find(|part| !part.starts_with('#') && !part.chars().all(in_host)) {
                        return Err(format!(
                            "line {number} of \"allowlist\" is not a host name: \"{:.100}\"; \
                             use only letters, digits, \"_\", \".\" and \"-\"",
                            part.escape_debug().to_string()
                        ));
                    }
                }
            }
            Self::CapabilityBlock => {}
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub tool: Tool,
    pub file: String,
    pub justification: String,
}

impl Request {
    /// Checks a `tools/call`. The error is the message for "invalid params". Other arguments are dropped.
    pub fn from_call(tool: &str, raw_arguments: &str) -> Result<Self, String> {
        let tool = Self::tool(tool)?;
        let name = tool.file_argument();
        let arguments = Object::parse(raw_arguments)
            .map_err(|_| format!("the arguments must be an object with \"{name}\" and \"justification\""))?;
        if let Some(key) = arguments.repeated_key() {
            return Err(format!("the argument \"{key:.100}\" is repeated; give it once"));
        }
        let text = |name: &str| {
            arguments.string(name).map(String::from).ok_or_else(|| format!("\"{name}\" is required, as a string"))
        };
        Self::new(tool, text(name)?, text("justification")?)
    }

    /// The raw JSON that `from_call` reads.
    pub fn arguments(&self) -> String {
        json!({self.tool.file_argument(): self.file, "justification": self.justification}).to_string()
    }

    fn tool(name: &str) -> Result<Tool, String> {
        let names = || Tool::ALL.map(Tool::name).join(", ");
        Tool::parse(name).ok_or_else(|| format!("unknown tool \"{name:.100}\"; use one of {}", names()))
    }

    pub(crate) fn new(tool: Tool, file: String, justification: String) -> Result<Self, String> {
        let texts = [(tool.file_argument(), &file, MAX_FILE), ("justification", &justification, MAX_JUSTIFICATION)];
        for (name, text, limit) in texts {
            if text.len() > limit {
                return Err(format!("\"{name}\" has {} bytes; shorten it to {limit} or fewer", text.len()));
            }
            if text.trim().is_empty() {
                return Err(format!("\"{name}\" is required, and must not be blank"));
            }
        }
        tool.check(&file)?;
        Ok(Self { tool, file, justification })
    }
}
