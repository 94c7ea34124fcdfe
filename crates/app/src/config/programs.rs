//! The tables of the config file that describe runners, and the keys that all programs share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use towline_keeper::Program;
use towline_runs::RunnerKind;
use towline_runs::remote::Remote;

use super::sandbox;
use super::values::{EnvName, EnvValue, HeaderName, HttpUrl, InheritEnv, Time};

/// A path from the file: `~/` is the home folder, and a relative one starts at `base`.
pub(super) fn resolve(base: &Path, path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path).components().collect(),
    }
}

/// The keys that mean the same for every program.
pub(super) fn program(
    base: &Path,
    command: String,
    args: Vec<String>,
    env: BTreeMap<EnvName, EnvValue>,
    inherit: InheritEnv,
    cwd: Option<PathBuf>,
    user: Option<String>,
) -> Program {
    Program {
        command: if command.contains('/') {
            resolve(base, command.as_ref()).to_string_lossy().into_owned()
        } else {
            command
        },
        args,
        env: env.into_iter().map(|(name, value)| (name.0, value.0)).collect(),
        inherit: inherit.0,
        cwd: cwd.map(|cwd| resolve(base, &cwd)),
        user,
        ..Program::default()
    }
}

/// `program` under the sandbox that `keys` describe, if any.
pub(super) fn confined(base: &Path, program: Program, keys: Option<sandbox::Keys>) -> Program {
    Program { sandbox: keys.map(|keys| keys.into_sandbox(base, program.cwd.as_ref()).into()), ..program }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RunnerKeys {
    command: Option<String>,
    args: Option<Vec<String>>,
    env: Option<BTreeMap<EnvName, EnvValue>>,
    inherit_env: Option<InheritEnv>,
    #[serde(default)]
    request_env: Vec<EnvName>,
    cwd: Option<PathBuf>,
    user: Option<String>,
    sandbox: Option<sandbox::Keys>,
    url: Option<HttpUrl>,
    headers: Option<BTreeMap<HeaderName, EnvValue>>,
    timeout: Option<Time>,
    silence_timeout: Option<Time>,
}

#[derive(Deserialize)]
#[serde(try_from = "RunnerKeys")]
pub(super) struct Runner(RunnerKeys);

impl TryFrom<RunnerKeys> for Runner {
    type Error = &'static str;

    fn try_from(keys: RunnerKeys) -> Result<Self, Self::Error> {
        let RunnerKeys { command, args, env, inherit_env, cwd, user, .. } = &keys;
        let local =
            [command.is_some(), args.is_some(), env.is_some(), inherit_env.is_some(), cwd.is_some(), user.is_some()];
        match (&keys.url, &keys.headers) {
            (Some(_), _) if local.contains(&true) || keys.sandbox.is_some() || !keys.request_env.is_empty() => Err(
                "a runner with url is remote, and takes no command, args, env, inherit_env, request_env, cwd, user or sandbox",
            ),
            (Some(url), _) if url.0.query().is_some() => Err("a runner's url has no query; send a key in headers"),
            (None, Some(_)) => Err("headers are for a remote runner; give it a url"),
            (None, _) if args.is_some() && command.is_none() => Err("args need a command"),
            _ => Ok(Self(keys)),
        }
    }
}

impl Runner {
    pub(super) fn into_settings(self, base: &Path) -> towline_runs::Runner {
        let request_env = Some(self.0.request_env.into_iter().map(|name| name.0).collect());
        let timeout = self.0.timeout.map(|time| time.0);
        let silence = self.0.silence_timeout.map(|time| time.0);
        let RunnerKeys { command, args, env, inherit_env, cwd, user, sandbox, url, headers, .. } = self.0;
        let kind = match url {
            Some(url) => {
                let headers = headers.into_iter().flatten().map(|(name, value)| (name.0, value.0)).collect();
                RunnerKind::Remote(Remote { url: url.0.into(), headers })
            }
            None => {
                let shell = towline_runs::shell();
                let (command, args) =
                    command.map_or((shell.command, shell.args), |command| (command, args.unwrap_or_default()));
                let (env, inherit) = (env.unwrap_or_default(), inherit_env.unwrap_or_default());
                RunnerKind::Local(confined(base, program(base, command, args, env, inherit, cwd, user), sandbox))
            }
        };
        towline_runs::Runner { kind, timeout, silence, request_env }
    }
}
