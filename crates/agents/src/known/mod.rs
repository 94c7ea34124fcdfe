//! The agents that Towline knows, and what makes each of them ask before it acts.
//!
//! Left to itself, each of the four runs some commands, reads or writes without asking, and its user's settings may allow
//! it more. So Towline sets the mode that asks, and also uses the agent's own means to send every tool call to the gate.

mod claude;
mod codex;
mod gemini;
mod opencode;

use std::path::Path;

use serde::{Deserialize, Serialize};
use towline_keeper::Program;
use towline_wire::acp::ToolCall;
use utoipa::ToSchema;

pub(super) use self::codex::{LIST_HOOKS, check_hooks};

/// Programs that start the package or the script that is their first operand.
const LAUNCHERS: [&str; 5] = ["node", "npx", "pnpx", "bun", "bunx"];

/// One of the coding agents that Towline can make ask about every tool call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum KnownAgent {
    Claude,
    Codex,
    Gemini,
    Opencode,
}

impl KnownAgent {
    /// The agent that a program starts, as far as its command line tells.
    pub(super) fn of_program(program: &Program) -> Option<Self> {
        let command = Path::new(&program.command).file_stem()?.to_str()?;
        if !LAUNCHERS.contains(&command) {
            return Self::named(command);
        }
        // Such as `@google/gemini-cli@0.72.0`, or `/usr/lib/node_modules/@agentclientprotocol/codex-acp/dist/index.js`.
        let operand = program.args.iter().find(|argument| !argument.starts_with('-'))?;
        let in_package = operand.rsplit_once("node_modules/").map(|(_, rest)| rest);
        match in_package {
            Some(path) => path.split('/').find_map(Self::named),
            None => Self::named(operand),
        }
    }

    /// The agent that has this name as a command, as an npm package, or in its `agentInfo`.
    pub(super) fn named(name: &str) -> Option<Self> {
        let without_scope = name.rsplit('/').next()?;
        let without_version = without_scope.split('@').next()?;
        match without_version.to_ascii_lowercase().as_str() {
            "claude-agent-acp" | "claude-code-acp" => Some(Self::Claude),
            "codex-acp" => Some(Self::Codex),
            "gemini" | "gemini-cli" => Some(Self::Gemini),
            "opencode" | "opencode-ai" => Some(Self::Opencode),
            _ => None,
        }
    }

    /// The id of its mode that asks.
    pub(super) fn asking_mode(self) -> &'static str {
        match self {
            Self::Claude | Self::Gemini => "default",
            Self::Codex => "read-only",
            Self::Opencode => opencode::MODE,
        }
    }

    /// Whether making it ask takes arguments or variables, which a process can only be given at its start.
    pub(super) fn needs_preparing(self) -> bool {
        self != Self::Claude
    }

    /// Whether it asks about some tool calls through `towline hook agent`, in place of ACP.
    pub(super) fn uses_hook(self) -> bool {
        matches!(self, Self::Codex | Self::Opencode)
    }

    /// Adds to its program what makes it ask. The error completes "it could not start: ".
    pub(super) fn prepare(self, program: &mut Program) -> Result<(), String> {
        match self {
            Self::Claude => {}
            Self::Codex => codex::prepare(program)?,
            Self::Gemini => gemini::prepare(program),
            Self::Opencode => opencode::prepare(program)?,
        }
        Ok(())
    }

    /// The raw `_meta` of `session/new` that makes it ask.
    pub(super) fn session_meta(self) -> Option<String> {
        (self == Self::Claude).then(claude::session_meta)
    }

    /// Its way to sign in that needs no person, if its program has the API key for that.
    pub(super) fn auth_method(self, program: &Program) -> Option<&'static str> {
        let has = |name: &str| program.variable(name).is_some_and(|key| !key.is_empty());
        match self {
            Self::Codex if has("CODEX_API_KEY") || has("OPENAI_API_KEY") => Some("api-key"),
            Self::Gemini if has("GEMINI_API_KEY") => Some("gemini-api-key"),
            _ => None,
        }
    }

    /// The kinds of request that it never makes, though it does such things.
    pub(super) fn unasked_kinds(self) -> &'static [&'static str] {
        match self {
            // It reads and searches files with commands.
            Self::Codex => &["read", "search"],
            Self::Claude | Self::Gemini | Self::Opencode => &[],
        }
    }

    /// Whether a tool call touches nothing outside the agent's own conversation.
    pub(super) fn is_bookkeeping(self, call: &ToolCall) -> bool {
        match self {
            Self::Claude if claude::makes_worktree(call) => false,
            Self::Claude if claude::is_tool_search(call) => true,
            _ => call.declared_kind() == "think",
        }
    }

    /// Whether a request may leave out a file that it changes, or that it deletes one.
    pub(super) fn may_hide_changes(self, call: &ToolCall) -> bool {
        self == Self::Codex && codex::lacks_a_diff(call)
    }

    /// Whether it would put the files that `text` mentions into the prompt, without asking.
    pub(super) fn reads_mentions_in(self, text: &str) -> bool {
        self == Self::Claude && text.contains('@')
    }

    /// The new mode, if a piece of its reply is really the news of one.
    pub(super) fn announced_mode(self, text: &str) -> Option<&str> {
        if self == Self::Gemini { text.strip_prefix(gemini::MODE_NEWS) } else { None }
    }
}

/// The JSON object in one of a program's variables, which is empty if the variable is not set.
fn json_variable(program: &Program, name: &str) -> Result<serde_json::Map<String, serde_json::Value>, String> {
    match program.variable(name) {
        Some(text) if !text.trim().is_empty() => serde_json::from_str(&text)
            .map_err(|error| format!("its variable {name} must be a JSON object, since Towline adds to it: {error}")),
        _ => Ok(serde_json::Map::new()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_is_known_by_its_command_or_its_package_and_not_by_a_word_among_its_arguments() {
        let cases = [
            ("claude-agent-acp", Some(KnownAgent::Claude)),
            ("/opt/bin/opencode.exe acp", Some(KnownAgent::Opencode)),
            ("npx -y @agentclientprotocol/codex-acp@2.14.1", Some(KnownAgent::Codex)),
            ("node /usr/lib/node_modules/@google/gemini-cli/bundle/gemini.js --acp", Some(KnownAgent::Gemini)),
            ("my-agent --model gemini", None),
            ("node /home/gemini/agent.js", None),
        ];
        for (line, expected) in cases {
            let mut words = line.split(' ').map(String::from);
            let program = Program { command: words.next().unwrap(), args: words.collect(), ..Program::default() };
            assert_eq!(KnownAgent::of_program(&program), expected, "{line}");
        }
    }
}
