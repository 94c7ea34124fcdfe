//! Trying the rules on an action, with a daemon or from a config alone.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use towline_gate::{Action, Caller, Effect, Role, Ruling, Scope};
use towline_runs::RunnerKind;
use towline_wire::{Object, json};
use utoipa::ToSchema;

use crate::{App, Config, Error};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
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
    /// For a run, the folder to assume when the runner is local and has none of its own.
    pub default_cwd: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PolicyAnswer {
    /// Null where Towline has no opinion.
    pub decision: Option<Effect>,
    pub rule: Option<towline_gate::RuleRef>,
    pub why: String,
}

impl PolicyRequest {
    fn caller_name(&self) -> &str {
        self.caller.as_deref().unwrap_or("agent")
    }

    /// What the rules of `config` make of it, with no daemon. The caller is taken to have the role `agent`.
    pub fn try_on(&self, config: &Config) -> Result<PolicyAnswer, Error> {
        let name = self.caller_name();
        self.answer(config, &Caller::named(name, Role::Agent.scopes()), None)
    }

    fn answer(&self, config: &Config, caller: &Caller, annotations: Option<&str>) -> Result<PolicyAnswer, Error> {
        let default =
            Action::default_for(&self.action).map_err(|names| Error::Invalid(format!("this is no action; {names}")))?;
        let (arguments, annotations) = (
            self.arguments.as_deref().map_or("{}", RawValue::get),
            self.annotations.as_deref().map(RawValue::get).or(annotations),
        );
        if !arguments.starts_with('{')
            || annotations.is_some_and(|it| self.annotations.is_some() && !it.starts_with('{'))
        {
            return Err(Error::Invalid("arguments and annotations must be JSON objects".into()));
        }
        let as_run = self.action.strip_prefix("run:").map(|runner| self.as_run(config, runner, arguments));
        let ruling: Ruling =
            config.gate.rules.decide(&self.action, caller, as_run.as_deref().unwrap_or(arguments), annotations);
        Ok(PolicyAnswer { why: ruling.to_string(), decision: ruling.decision.or(default), rule: ruling.rule })
    }

    /// Adds what a real run always has, since its rules don't test for that. The folder need not exist.
    fn as_run(&self, config: &Config, runner: &str, arguments: &str) -> String {
        let arguments = Object::or_empty(arguments);
        let folder = |own: Option<&Path>| {
            let folder = towline_runs::folder(own, self.default_cwd.as_deref(), arguments.string("cwd").as_deref());
            json::quote(&folder.canonicalize().unwrap_or(folder).to_string_lossy())
        };
        let cwd = match config.runs.runners.get(runner).map(|runner| &runner.kind) {
            Some(RunnerKind::Remote(_)) => "null".into(),
            Some(RunnerKind::Local(program)) => folder(program.cwd.as_deref()),
            None => folder(None),
        };
        arguments.edit().set("cwd", cwd).default("env", "{}").default("stdin", "false").finish()
    }
}

impl App {
    /// What the rules make of an action. Nothing runs, and nothing is recorded.
    pub async fn test_policy(&self, caller: &Caller, request: &PolicyRequest) -> Result<PolicyAnswer, Error> {
        caller.require(Scope::Read)?;
        let (name, config) = (request.caller_name(), self.config());
        // An agent has its key only while it runs.
        let scopes = match towline_gate::agent_of(name).and_then(|agent| config.agents.get(agent)) {
            Some(agent) => agent.scopes.clone(),
            None if name.starts_with("jwt:") => Role::Agent.scopes(),
            None => self.gate.keys.get(name)?.scopes,
        };
        let subject = Caller::named(name, scopes);
        let tool = request
            .action
            .strip_prefix("tool:")
            .and_then(|tool| tool.split_once('/'))
            .filter(|_| request.annotations.is_none());
        let annotations = match tool.and_then(|(server, tool)| Some((self.gateway.server(server)?, tool))) {
            Some((server, tool)) => self
                .annotations(&server, &crate::tools::client_for(caller), tool)
                .await
                .map_err(|error| Error::Unavailable(error.message))?,
            None => None,
        };
        request.answer(&config, &subject, annotations.as_deref())
    }
}
