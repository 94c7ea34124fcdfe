//! What a caller asks to do, in the same terms whichever door it came in by.

use std::fmt;

use crate::Scope;

#[derive(Debug, Clone, Copy)]
pub enum Action<'a> {
    /// `arguments` is raw JSON.
    Tool { server: &'a str, tool: &'a str, arguments: &'a str },
    /// Any other MCP message. `params` is raw JSON.
    Mcp { server: &'a str, method: &'a str, params: &'a str },
    /// `arguments` is raw JSON.
    Run { runner: &'a str, arguments: &'a str },
}

impl Action<'_> {
    pub(crate) fn scope(&self) -> Scope {
        match self {
            Self::Tool { .. } | Self::Mcp { .. } => Scope::Tools,
            Self::Run { .. } => Scope::Run,
        }
    }
}

impl fmt::Display for Action<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tool { server, tool, .. } => write!(formatter, "tool:{server}/{tool}"),
            Self::Mcp { server, method, .. } => write!(formatter, "mcp:{server}/{method}"),
            Self::Run { runner, .. } => write!(formatter, "run:{runner}"),
        }
    }
}
