//! Trying the rules on an action, with a daemon or from a config alone.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use towline_base::{Error, blocking};
use towline_config::Config;
use towline_gate::{Action, Attempt, Effect, Gate, PartRuling};
use towline_identity::{Caller, Role, Scope, Scopes, agent_of};
use towline_proxy::{Destination, Network};
use towline_runs::RunnerKind;
use towline_wire::{Object, json};
use utoipa::ToSchema;

use crate::servers::{annotations, client_for};
use crate::{LiveConfig, Servers};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PolicyRequest {
    /// Such as `tool:git/git_reset`.
    pub action: String,
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    /// The name of the key to try it as; `agent` by default.
    pub caller: Option<String>,
    /// The tool's annotations. A daemon reads them from the server when none are given.
    #[schema(value_type = Option<Object>)]
    pub annotations: Option<Box<RawValue>>,
    /// The folder to assume where nothing else gives one: for a run on a local runner, and as the workspace of any other
    /// action.
    pub default_cwd: Option<String>,
    /// The absolute path of the caller's workspace. An agent's or a runner's own folder comes first, and for a hook the
    /// default is the argument `cwd`.
    pub workspace: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PolicyAnswer {
    /// Null where Towline has no opinion.
    pub decision: Option<Effect>,
    pub rule: Option<towline_gate::RuleRef>,
    pub why: String,
    /// What the rules say of each command and path in the action.
    #[serde(default)]
    #[schema(required)]
    pub parts: Vec<PartRuling>,
    /// The folder that was taken for the caller's workspace.
    pub workspace: Option<String>,
}

/// The rules that are in force.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PolicyText {
    /// The config's rules and then its preset's, as TOML.
    pub rules: String,
}

impl PolicyRequest {
    fn caller_name(&self) -> &str {
        self.caller.as_deref().unwrap_or("agent")
    }

    /// Tries it on the rules of `config`, with no daemon. The caller is taken to have the role `agent`.
    pub fn try_on(&self, config: &Config) -> Result<PolicyAnswer, Error> {
        let caller = Caller::named(self.caller_name(), Role::Agent.scopes());
        self.answer(config, &self.action.parse()?, caller, None)
    }

    /// `known` are the tool's own annotations, which count unless the request gives some. This blocks.
    fn answer(
        &self,
        config: &Config,
        action: &Action,
        mut caller: Caller,
        known: Option<&str>,
    ) -> Result<PolicyAnswer, Error> {
        let is_object = |json: &RawValue| json.get().starts_with('{');
        if !self.arguments.as_deref().is_none_or(is_object) || !self.annotations.as_deref().is_none_or(is_object) {
            return Err(Error::Invalid("arguments and annotations must be JSON objects".into()));
        }
        let given = self.arguments.as_deref().map_or("{}", RawValue::get);
        let workspace = self.workspace_for(config, action, given);
        caller.origin.workspace = workspace.clone();
        let arguments = match (action, &workspace) {
            (Action::Run { runner }, _) => self.as_run(config, runner, given),
            (Action::Net(destination), _) => self.as_connection(config, destination, given),
            (Action::Agent { .. } | Action::Hook { .. }, Some(workspace)) => {
                Object::or_empty(given).edit().default("cwd", json::quote(&workspace.to_string_lossy())).finish()
            }
            _ => given.to_owned(),
        };
        let annotations = self.annotations.as_deref().map(RawValue::get).or(known);
        let attempt = Attempt { caller: &caller, action, arguments: &arguments, annotations };
        let ruling = config.gate.rules.decide(attempt, attempt.default_effect());
        Ok(PolicyAnswer {
            why: ruling.to_string(),
            decision: ruling.effect,
            rule: ruling.rule,
            parts: ruling.parts,
            workspace: config.gate.rules.sites.workspace_of(attempt).map(|folder| folder.to_string_lossy().into()),
        })
    }

    /// Where the request names no workspace, this takes the one that such an action would most likely have.
    fn workspace_for(&self, config: &Config, action: &Action, arguments: &str) -> Option<PathBuf> {
        let agents = &config.gate.rules.sites.agents;
        if let Some(folder) = agent_of(self.caller_name()).and_then(|agent| agents.get(agent)) {
            return Some(folder.clone());
        }
        if let Some(folder) = &self.workspace {
            return Some(folder.into());
        }
        let cwd = Object::or_empty(arguments).string("cwd").map(|cwd| PathBuf::from(&*cwd));
        let current = self.default_cwd.as_ref().map(PathBuf::from);
        match action {
            Action::Agent { .. } if agents.len() == 1 => agents.values().next().cloned(),
            Action::Agent { .. } | Action::Hook { .. } => cwd.or(current),
            Action::Tool { .. } => current,
            _ => None,
        }
    }

    /// Adds what a real connection of the caller's sandbox would have.
    fn as_connection(&self, config: &Config, destination: &Destination, arguments: &str) -> String {
        let listed = config.network_of(self.caller_name()).map(Network::listed).unwrap_or_default();
        let is_listed = listed.hosts.iter().any(|pattern| pattern.matches(destination));
        let arguments = Object::or_empty(arguments);
        let edit = arguments.edit().default("host", json::quote(&destination.host()));
        edit.default("port", destination.port().to_string()).default("listed", is_listed.to_string()).finish()
    }

    /// Adds what a real run always has, since its rules don't test for that. The folder need not exist.
    fn as_run(&self, config: &Config, runner: &str, arguments: &str) -> String {
        let arguments = Object::or_empty(arguments);
        let edit = arguments.edit().default("env", "{}").default("stdin", "false");
        let own_folder = match config.runs.runners.get(runner).map(|runner| &runner.kind) {
            Some(RunnerKind::Remote(_)) => return edit.set("cwd", "null").finish(),
            Some(RunnerKind::Local(program)) => program.cwd.as_deref(),
            None => None,
        };
        let folder = towline_runs::folder(own_folder, self.default_cwd.as_deref(), arguments.string("cwd").as_deref());
        let folder = folder.canonicalize().unwrap_or(folder);
        edit.set("cwd", json::quote(&folder.to_string_lossy())).finish()
    }
}

pub struct Policy {
    pub(crate) gate: Arc<Gate>,
    pub(crate) servers: Arc<Servers>,
    pub(crate) config: Arc<LiveConfig>,
}

impl Policy {
    /// Says what the rules make of an action. Nothing runs, and nothing is recorded.
    pub async fn test(&self, caller: &Caller, request: &PolicyRequest) -> Result<PolicyAnswer, Error> {
        caller.require(Scope::Read)?;
        let config = self.config.get();
        let subject = Caller::named(request.caller_name(), self.scopes_of(&config, request.caller_name())?);
        let action = request.action.parse()?;
        let mut known = None;
        if request.annotations.is_none()
            && let Action::Tool { server, tool } = &action
            && let Ok(server) = self.servers.find(server)
        {
            known = annotations(&server, &client_for(caller), tool)
                .await
                .map_err(|error| Error::Unavailable(error.message))?;
        }
        let request = request.clone();
        blocking(move || request.answer(&config, &action, subject, known.as_deref())).await?
    }

    pub fn show(&self, caller: &Caller) -> Result<PolicyText, Error> {
        caller.require(Scope::Read)?;
        Ok(PolicyText { rules: self.config.get().rules_as_text() })
    }

    fn scopes_of(&self, config: &Config, name: &str) -> Result<Scopes, Error> {
        // An agent has its key only while it runs.
        Ok(match agent_of(name).and_then(|agent| config.agents.get(agent)) {
            Some(agent) => agent.scopes.clone(),
            None if name.starts_with("jwt:") => Role::Agent.scopes(),
            None if config.network_of(name).is_some() => [].into(),
            None => self.gate.keys.get(name)?.scopes,
        })
    }
}
