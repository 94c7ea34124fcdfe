//! The tables `[agents.NAME]`.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use towline_agents::Settings;
use towline_gateway::ToolsMode;
use towline_identity::{Reach, Scope, Scopes};

use crate::ConfigError;
use crate::programs::ProgramKeys;
#[cfg(test)]
use crate::reference::{OneOf, default_word};
use crate::sandbox;
use crate::values::{EnvName, EnvValue, InheritEnv, Name, Time, nonzero_u32};

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Name")]
pub(crate) struct AgentName(pub(crate) String);

impl TryFrom<Name> for AgentName {
    type Error = &'static str;

    fn try_from(Name(name): Name) -> Result<Self, Self::Error> {
        if ["all", "orchestrator", "human"].contains(&name.as_str()) {
            return Err("messages use this name for something else; choose another");
        }
        Ok(Self(name))
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(serde::Serialize))]
#[serde(try_from = "Scopes")]
struct AgentScopes(Scopes);

impl Default for AgentScopes {
    fn default() -> Self {
        Self([Scope::Tools, Scope::Messages, Scope::Prps].into())
    }
}

impl TryFrom<Scopes> for AgentScopes {
    type Error = &'static str;

    fn try_from(scopes: Scopes) -> Result<Self, Self::Error> {
        if scopes.contains(&Scope::Admin) {
            return Err(
                "an agent can't have the scope admin, with which it could make a key to approve its own requests",
            );
        }
        Ok(Self(scopes))
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Agent {
    /// The program to start, which speaks ACP on its standard input and output. No shell reads this.
    command: String,
    /// The program's arguments. No shell reads them.
    #[serde(default)]
    args: Vec<String>,
    /// Environment variables to set for the program.
    #[serde(default)]
    env: BTreeMap<EnvName, EnvValue>,
    /// A file with more environment variables, as for a server. Those in `env` win.
    #[cfg_attr(test, schemars(title = "path"))]
    env_file: Option<PathBuf>,
    /// Which of the daemon's environment variables the program gets, as for a server.
    ///
    /// Default: as for a server
    #[serde(default)]
    inherit_env: InheritEnv,
    /// The folder that the agent works in.
    ///
    /// Default: the daemon's
    #[cfg_attr(test, schemars(title = "path"))]
    cwd: Option<PathBuf>,
    /// The user to run the program as. The daemon must run as root for this.
    ///
    /// Default: the daemon's
    user: Option<String>,
    /// Confines the agent, as a server's sandbox does. For Claude Code, Codex, Gemini CLI and opencode, `sandbox = true` is
    /// enough: each gets its own folders and its model, and its API key stays outside. Give the agent a `cwd` too, or it
    /// can write whichever folder it is started in.
    #[serde(default)]
    sandbox: sandbox::Setting,
    /// Any word, such as `"reviewer"`. A message can choose its agent by role instead of by name.
    role: Option<String>,
    /// One of the agent's own modes. Rules and approvals then apply only to what the agent asks about in that mode.
    ///
    /// Default: the mode in which it asks
    mode: Option<String>,
    /// The model that the agent uses, by the agent's own name for it. If the agent has no such model, it does not start,
    /// and its error lists those that it has.
    ///
    /// Default: the agent's own choice
    model: Option<String>,
    /// The id of the ACP method by which the agent signs in, if it asks for that.
    ///
    /// Default: the method for its API key
    auth_method: Option<String>,
    /// The names of the MCP servers that the agent may use.
    ///
    /// Default: all; with a `sandbox`, the remote and the sandboxed ones
    servers: Option<BTreeSet<String>>,
    /// With `"search"`, the agent's model is not shown the tools of those servers. It gets one tool to search for them,
    /// and one to call them.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "OneOf<ToolsMode>", extend("default" = default_word::<ToolsMode>())))]
    tools: ToolsMode,
    /// The names of the runners that the agent may use.
    ///
    /// Default: all; with a `sandbox`, the remote ones, and the sandboxed ones that have a `cwd`
    runners: Option<BTreeSet<String>>,
    /// The scopes of the API key that the agent gets, which say what it may do in Towline. It can't have `admin`.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "crate::reference::Scopes"))]
    scopes: AgentScopes,
    /// How long the agent may take to open its session.
    #[serde(default = "default_start_timeout")]
    start_timeout: Time,
    /// How long the agent may take to end a turn that is interrupted.
    #[serde(default = "default_interrupt_timeout")]
    interrupt_timeout: Time,
    /// How long a turn may be silent before it is interrupted. Waiting for a person doesn't count.
    ///
    /// Default: no limit
    silence_timeout: Option<Time>,
    /// How long a turn may be silent before the agent is shown as silent and you are notified. Waiting for a person
    /// doesn't count.
    #[serde(default = "ten_minutes")]
    silence_warning: Time,
    /// How long a command that the agent runs in the background keeps its turn open.
    #[serde(default = "ten_minutes")]
    background_timeout: Time,
    /// How often in a row the agent may fail before Towline stops restarting it.
    #[serde(default = "default_attempts")]
    attempts: NonZeroU32,
}

fn default_start_timeout() -> Time {
    Time::minutes(1)
}

fn default_interrupt_timeout() -> Time {
    Time::seconds(10)
}

fn ten_minutes() -> Time {
    Time::minutes(10)
}

fn default_attempts() -> NonZeroU32 {
    nonzero_u32(8)
}

impl Agent {
    /// Returns the servers and runners that its table lists.
    pub(crate) fn reach(&self) -> Reach {
        Reach { servers: self.servers.clone(), runners: self.runners.clone() }
    }

    pub(crate) fn sandbox(&self) -> &sandbox::Setting {
        &self.sandbox
    }

    pub(crate) fn env_file(&self) -> Option<&Path> {
        self.env_file.as_deref()
    }

    pub(crate) fn into_settings(self, base: &Path) -> Result<Settings, ConfigError> {
        let program = ProgramKeys {
            command: self.command,
            args: self.args,
            env: self.env,
            env_file: self.env_file,
            inherit_env: self.inherit_env,
            cwd: self.cwd,
            user: self.user,
            sandbox: self.sandbox,
        };
        Ok(Settings {
            program: program.into_program(base)?,
            role: self.role,
            mode: self.mode,
            chosen_mode: None,
            budget: None,
            model: self.model,
            auth_method: self.auth_method,
            scopes: self.scopes.0,
            searches_tools: self.tools == ToolsMode::Search,
            start_timeout: self.start_timeout.0,
            interrupt_timeout: self.interrupt_timeout.0,
            silence_timeout: self.silence_timeout.map(|time| time.0),
            silence_warning: self.silence_warning.0,
            background_timeout: self.background_timeout.0,
            attempts: self.attempts.get(),
        })
    }
}
