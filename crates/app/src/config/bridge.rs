//! The tables of the config file that map the message types of `/ws` to tools.

use serde::Deserialize;
use serde_json::Value;

use crate::typed::Mapping;

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct MessageType(pub(super) String);

impl TryFrom<String> for MessageType {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        (name != "ping").then_some(Self(name)).ok_or("Towline answers \"ping\" itself; choose another type")
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Tool(String, String);

impl TryFrom<String> for Tool {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let names = text.split_once('/').filter(|(server, tool)| !server.is_empty() && !tool.is_empty());
        names
            .map(|(server, tool)| Self(server.into(), tool.into()))
            .ok_or("expected SERVER/TOOL, such as \"git/git_log\"")
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Arguments(Value);

impl TryFrom<Value> for Arguments {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let fits = value.is_object() || value.as_str().is_some_and(|path| path == "$" || path.starts_with("$."));
        fits.then_some(Self(value))
            .ok_or("expected a table such as { prompt = \"$.prompt\" }, or \"$\" for the whole message")
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Bridge {
    tool: Tool,
    arguments: Option<Arguments>,
    reply: Option<String>,
    #[serde(default)]
    echo: Vec<String>,
}

impl Bridge {
    pub(super) fn into_mapping(self, name: &str) -> Mapping {
        Mapping {
            server: self.tool.0,
            tool: self.tool.1,
            arguments: self.arguments.map_or_else(|| Value::Object(Default::default()), |arguments| arguments.0),
            reply: self.reply.unwrap_or_else(|| format!("{name}_result")),
            echo: self.echo,
            schema: Default::default(),
        }
    }
}
