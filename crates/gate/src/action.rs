//! What a caller asks to do, in the same terms whichever door it came in by.

use crate::Effect;

/// How the actions that a rule can be about begin.
pub(crate) const KINDS: [&str; 7] = ["tool:", "mcp:", "run:", "agent:", "message:", "prp:write", "hook:"];
pub(crate) const NAMES: &str = "actions look like tool:SERVER/TOOL, mcp:SERVER/METHOD, run:RUNNER, agent:KIND, message:AGENT, prp:write or hook:TOOL";

/// Whether the action of this name goes to a person, whatever the rules and the grants say.
pub(crate) fn always_asks(name: &str) -> bool {
    name.starts_with("proposal:") || name.starts_with("signal:")
}

/// The keys that lead to a process's environment in the arguments of the action of this name. The system tells
/// `http_proxy` from `HTTP_PROXY`, so both may stand there. What a tool makes of a member named `env` is not known.
pub(crate) fn environment_in(name: &str) -> Option<&'static [&'static str]> {
    match name {
        "agent:execute" => Some(&["raw", "rawInput", "env"]),
        _ if name.starts_with("run:") => Some(&["env"]),
        _ => None,
    }
}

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
    /// What one of Towline's agents asks permission for, by ACP's kind of tool call.
    Agent {
        kind: &'a str,
        arguments: &'a str,
    },
    Message {
        agent: &'a str,
        arguments: &'a str,
    },
    Prp {
        arguments: &'a str,
    },
    /// A plan's question to a person.
    Signal {
        code: &'a str,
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
            Self::Agent { kind, .. } => ["agent:", kind].concat(),
            Self::Message { agent, .. } => ["message:", agent].concat(),
            Self::Prp { .. } => "prp:write".into(),
            Self::Signal { code, .. } => ["signal:", code].concat(),
            Self::Proposal { tool, .. } => ["proposal:", tool].concat(),
        }
    }

    pub fn arguments(&self) -> &'a str {
        match self {
            Self::Tool { arguments, .. }
            | Self::Mcp { params: arguments, .. }
            | Self::Run { arguments, .. }
            | Self::Hook { arguments, .. }
            | Self::Agent { arguments, .. }
            | Self::Message { arguments, .. }
            | Self::Prp { arguments }
            | Self::Signal { arguments, .. }
            | Self::Proposal { arguments, .. } => arguments,
        }
    }

    /// What holds for the action of this name when no rule matches. The error says what names look like.
    pub fn default_for(name: &str) -> Result<Option<Effect>, &'static str> {
        match name.split_once(':') {
            Some(("tool" | "mcp", name)) if name.contains('/') => Ok(Some(Effect::Allow)),
            Some(("run" | "message", _) | ("prp", "write")) => Ok(Some(Effect::Allow)),
            Some(("hook", _)) => Ok(None),
            Some(("agent" | "proposal" | "signal", _)) => Ok(Some(Effect::Ask)),
            _ => Err(NAMES),
        }
    }

    /// What holds when no rule matches.
    pub(crate) fn default_effect(&self) -> Option<Effect> {
        match self {
            Self::Tool { .. } | Self::Mcp { .. } | Self::Run { .. } | Self::Message { .. } | Self::Prp { .. } => {
                Some(Effect::Allow)
            }
            Self::Hook { .. } => None,
            Self::Agent { .. } | Self::Signal { .. } | Self::Proposal { .. } => Some(Effect::Ask),
        }
    }
}
