//! The tables of the config file that describe agents.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use towline_gate::{Reach, Scope, Scopes};
use towline_runs::agents::Settings;

use super::file::{MINUTE, time};
use super::programs::{confined, program};
use super::values::{EnvName, EnvValue, InheritEnv, Name, Time};

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Name")]
pub(super) struct AgentName(pub(super) String);

impl TryFrom<Name> for AgentName {
    type Error = &'static str;

    fn try_from(Name(name): Name) -> Result<Self, Self::Error> {
        let is_free = !["all", "orchestrator", "human"].contains(&name.as_str());
        is_free.then_some(Self(name)).ok_or("messages use this name for something else; choose another")
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Scopes")]
struct AgentScopes(Scopes);

impl TryFrom<Scopes> for AgentScopes {
    type Error = &'static str;

    fn try_from(scopes: Scopes) -> Result<Self, Self::Error> {
        let problem = "an agent can't have the scope admin, with which it could make a key to approve its own requests";
        (!scopes.contains(&Scope::Admin)).then_some(Self(scopes)).ok_or(problem)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Agent {
    command: String,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<EnvName, EnvValue>,
    #[serde(default)]
    inherit_env: InheritEnv,
    cwd: Option<PathBuf>,
    user: Option<String>,
    sandbox: Option<super::sandbox::Keys>,
    role: Option<String>,
    mode: Option<String>,
    auth_method: Option<String>,
    servers: Option<BTreeSet<String>>,
    runners: Option<BTreeSet<String>>,
    scopes: Option<AgentScopes>,
    start_timeout: Option<Time>,
    interrupt_timeout: Option<Time>,
    silence_timeout: Option<Time>,
    attempts: Option<NonZeroU32>,
}

impl Agent {
    /// The servers and runners that its table lists.
    pub(super) fn reach(&self) -> Reach {
        Reach { servers: self.servers.clone(), runners: self.runners.clone() }
    }

    pub(super) fn into_settings(self, base: &Path) -> Settings {
        let program = program(base, self.command, self.args, self.env, self.inherit_env, self.cwd, self.user);
        Settings {
            program: confined(base, program, self.sandbox),
            role: self.role,
            mode: self.mode,
            auth_method: self.auth_method,
            scopes: self.scopes.map_or([Scope::Tools, Scope::Messages, Scope::Prps].into(), |scopes| scopes.0),
            start_timeout: time(self.start_timeout, MINUTE),
            interrupt_timeout: time(self.interrupt_timeout, Duration::from_secs(10)),
            silence_timeout: self.silence_timeout.map(|time| time.0),
            attempts: self.attempts.map_or(8, NonZeroU32::get),
        }
    }
}
