//! The agents that Towline knows, and what makes each of them ask before it acts.
//!
//! Left to itself, each of the four runs some commands, reads or writes without asking, and its user's settings may allow
//! it more. So Towline sets the mode that asks, and also uses the agent's own means to send every tool call to the gate.

mod claude;
mod codex;
mod gemini;
mod git_settings;
mod opencode;
mod sandbox;

use std::path::Path;

use serde::{Deserialize, Serialize};
use towline_base::RunId;
use towline_keeper::Program;
use towline_wire::Message;
use towline_wire::acp::ToolCall;
use towline_wire::{Object, json};
use utoipa::ToSchema;

pub(super) use self::claude::{Spending, spending as claude_spending};
pub use self::codex::{GATED_VARIABLE as CODEX_GATED_VARIABLE, Hook as CodexHook, is_patch as is_codex_patch};
pub(super) use self::codex::{LIST_HOOKS, check_hooks};
pub(super) use self::opencode::USAGE as OPENCODE_USAGE;
pub use self::sandbox::{ModelApi, ModelKey, Needs};
use crate::own_work::Report;

/// Every agent that has a mode for planning calls it this.
pub(super) const PLAN: &str = "plan";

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

/// The names under which an agent gets Towline's two MCP endpoints.
pub(super) struct ServerNames {
    pub(super) merged: String,
    pub(super) builtin: String,
}

impl ServerNames {
    pub(super) fn new(agent: Option<KnownAgent>, run: &RunId) -> Self {
        // Codex prefers a server of the same name in its user's or its project's config, so it gets names that no
        // config can foresee.
        let suffix = if agent == Some(KnownAgent::Codex) { format!("_{:.8}", run.as_str()) } else { String::new() };
        Self { merged: format!("tools{suffix}"), builtin: format!("towline{suffix}") }
    }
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

    /// The modes in which it still asks about every tool call, once it has been made to.
    pub(super) fn choosable_modes(self) -> &'static [&'static str] {
        match self {
            // The rule that makes it ask wins over what these modes allow.
            Self::Claude => &["default", "acceptEdits", PLAN],
            // With `workspace-write`, it applies patches unasked.
            Self::Codex => &["read-only", PLAN],
            // With `autoEdit`, it writes files whatever its policy says.
            Self::Gemini => &["default", PLAN],
            // Only the plugin's own mode overrules its user's settings.
            Self::Opencode => &[opencode::MODE],
        }
    }

    /// Whether a chosen `mode` is set apart from its mode that asks, as a way to collaborate.
    pub(super) fn collaborates_in(self, mode: &str) -> bool {
        self == Self::Codex && mode == PLAN
    }

    /// Whether it says what its work costs.
    pub fn reports_cost(self) -> bool {
        matches!(self, Self::Claude | Self::Opencode)
    }

    /// Whether each of its `usage_update`s stands for one call of its model.
    pub(super) fn reports_each_call(self) -> bool {
        matches!(self, Self::Codex | Self::Gemini)
    }

    /// Whether it takes models that it does not list, and checks their names itself.
    pub(super) fn takes_unlisted_models(self) -> bool {
        self == Self::Claude
    }

    /// Whether it puts a message off until the end of its turn, if that comes while one of its requests is open.
    pub(super) fn defers_steering_while_asking(self) -> bool {
        self == Self::Claude
    }

    /// Whether a message that has joined a turn is gone when that turn is cancelled before the model has seen it.
    pub(super) fn drops_steering_on_cancel(self) -> bool {
        matches!(self, Self::Claude | Self::Codex)
    }

    /// Whether it goes on working while this question of its is open, and takes the answer in a later turn too.
    pub(super) fn asks_in_passing(self, request: &Message) -> bool {
        self == Self::Codex && codex::is_async_question(request)
    }

    /// Returns what a notification tells of the work that it does without a prompt.
    pub(super) fn own_work_report(self, notification: &Message) -> Option<Report> {
        match self {
            Self::Claude => claude::own_work_report(notification),
            Self::Codex => codex::own_work_report(notification),
            Self::Gemini | Self::Opencode => None,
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

    /// The raw `_meta` of `session/new`. If it `is_gated`, that also makes it ask. Its run may cost `allowance` US dollars.
    pub(super) fn session_meta(self, is_gated: bool, allowance: Option<f64>) -> Option<String> {
        if self == Self::Claude { Some(claude::session_meta(is_gated, allowance)) } else { None }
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

    /// Whether it asks only because Towline has made it: to read or search in its own `folder`, or to keep its own notes.
    /// That lets a rule hold or deny such a request, and with no rule it goes ahead. `arguments` are what the rules see.
    pub fn is_routine(self, folder: &Path, arguments: &str) -> bool {
        let arguments = Object::or_empty(arguments);
        let call = ToolCall(arguments.child("raw"));
        let paths = arguments.elements("paths");
        let is_plain = |raw: &&str| {
            let path = json::string(raw).unwrap_or_default();
            let path = Path::new(&*path);
            let holds_secrets = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(".env"));
            path.starts_with(folder) && !holds_secrets
        };
        match call.declared_kind() {
            "read" => !paths.is_empty() && paths.iter().all(is_plain),
            "search" => paths.iter().all(is_plain) && !call.0.text().contains(".env"),
            _ => self.is_bookkeeping(&call),
        }
    }

    /// Whether a tool call touches nothing outside the agent's own conversation.
    fn is_bookkeeping(self, call: &ToolCall) -> bool {
        match self {
            Self::Claude if claude::makes_worktree(call) => false,
            Self::Claude if claude::is_tool_search(call) => true,
            _ => call.declared_kind() == "think",
        }
    }

    /// Whether a request only asks to call a tool of one of Towline's own servers, where the call meets the gate anyway.
    /// This goes by the server that the agent reports, since any tool can have any name or title.
    pub(super) fn asks_to_call_towline(self, request: &Message, call: &ToolCall, own: &ServerNames) -> bool {
        let server = match self {
            Self::Claude => claude::mcp_server(call),
            Self::Codex => codex::mcp_server(request, call),
            // Its policy or its plugin keeps it from asking.
            Self::Gemini | Self::Opencode => None,
        };
        server.is_some_and(|server| server == own.merged || server == own.builtin)
    }

    /// Whether a command is really an edit, about which the agent asks next.
    pub(super) fn will_ask_as_edit(self, call: &ToolCall) -> bool {
        self == Self::Codex && call.command().is_some_and(|command| codex::is_patch(&command))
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
