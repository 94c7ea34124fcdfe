//! What a caller asks to do, in the same terms whichever door it came in by.

use crate::{Effect, Scope};

/// Arguments and params are raw JSON.
#[derive(Debug, Clone, Copy)]
pub enum Action<'a> {
    Tool {
        server: &'a str,
        tool: &'a str,
        arguments: &'a str,
    },
    /// Any other MCP message.
    Mcp {
        server: &'a str,
        method: &'a str,
        params: &'a str,
    },
    Run {
        runner: &'a str,
        arguments: &'a str,
    },
    /// A tool of an agent that runs elsewhere, and acts by itself on the answer.
    Hook {
        tool: &'a str,
        arguments: &'a str,
    },
    /// A new version of a file, which always needs a person.
    Proposal {
        tool: &'a str,
        arguments: &'a str,
    },
}

impl<'a> Action<'a> {
    pub fn name(&self) -> String {
        match self {
            Self::Tool { server, tool, .. } => ["tool:", server, "/", tool].concat(),
            Self::Mcp { server, method, .. } => ["mcp:", server, "/", method].concat(),
            Self::Run { runner, .. } => ["run:", runner].concat(),
            Self::Hook { tool, .. } => ["hook:", tool].concat(),
            Self::Proposal { tool, .. } => ["proposal:", tool].concat(),
        }
    }

    pub fn arguments(&self) -> &'a str {
        match self {
            Self::Tool { arguments, .. }
            | Self::Mcp { params: arguments, .. }
            | Self::Run { arguments, .. }
            | Self::Hook { arguments, .. }
            | Self::Proposal { arguments, .. } => arguments,
        }
    }

    pub(crate) fn scope(&self) -> Scope {
        if matches!(self, Self::Run { .. }) { Scope::Run } else { Scope::Tools }
    }

    /// What holds when no rule matches.
    pub(crate) fn default_effect(&self) -> Option<Effect> {
        match self {
            Self::Tool { .. } | Self::Mcp { .. } | Self::Run { .. } => Some(Effect::Allow),
            Self::Hook { .. } => None,
            Self::Proposal { .. } => Some(Effect::Ask),
        }
    }
}
