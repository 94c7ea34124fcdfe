//! The tables of the config file that map the message types of `/ws` to tools.

use serde::Deserialize;
use serde_json::Value;

#[derive(Default)]
pub struct Mapping {
    pub server: String,
    pub tool: String,
    /// The tool's arguments. A string among them may be a path into the message.
    pub arguments: Value,
    pub reply: String,
    /// The members of the message that its reply repeats.
    pub echo: Vec<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct MessageType(pub(crate) String);

impl TryFrom<String> for MessageType {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        if name == "ping" {
            return Err("Towline answers \"ping\" itself; choose another type");
        }
        Ok(Self(name))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct ToolName {
    server: String,
    tool: String,
}

impl TryFrom<String> for ToolName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.split_once('/') {
            Some((server, tool)) if !server.is_empty() && !tool.is_empty() => {
                Ok(Self { server: server.into(), tool: tool.into() })
            }
            _ => Err("expected SERVER/TOOL, such as \"git/git_log\""),
        }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(serde::Serialize))]
#[serde(try_from = "Value")]
pub(crate) struct Arguments(Value);

impl Default for Arguments {
    fn default() -> Self {
        Self(Value::Object(serde_json::Map::new()))
    }
}

impl TryFrom<Value> for Arguments {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let is_path = value.as_str().is_some_and(|path| path == "$" || path.starts_with("$."));
        if !value.is_object() && !is_path {
            return Err("expected a table such as { prompt = \"$.prompt\" }, or \"$\" for the whole message");
        }
        Ok(Self(value))
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Bridge {
    /// The tool to call, as `SERVER/TOOL`.
    #[cfg_attr(test, schemars(with = "String"))]
    tool: ToolName,
    /// The tool's arguments. A string such as `"$.order.legs.0"` stands for that part of the message, and is left out
    /// when the message lacks it. `"$"` is the whole message without its `type` and `id`. `"$$"` starts a text with
    /// `$`. Everything else is passed as it is.
    #[serde(default)]
    arguments: Arguments,
    /// The `type` of the reply.
    ///
    /// Default: `TYPE_result`
    reply: Option<String>,
    /// The members of the message that the reply repeats.
    #[serde(default)]
    echo: Vec<String>,
}

impl Bridge {
    pub(crate) fn into_mapping(self, message_type: &str) -> Mapping {
        Mapping {
            server: self.tool.server,
            tool: self.tool.tool,
            arguments: self.arguments.0,
            reply: self.reply.unwrap_or_else(|| format!("{message_type}_result")),
            echo: self.echo,
        }
    }
}
