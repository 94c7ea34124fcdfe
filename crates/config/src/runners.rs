//! The tables `[runners.NAME]`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use towline_runs::RunnerKind;
use towline_runs::remote::Remote;

use crate::ConfigError;
use crate::programs::ProgramKeys;
use crate::sandbox;
use crate::values::{EnvName, EnvValue, Headers, HttpUrl, InheritEnv, Time, header_pairs};

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct RunnerKeys {
    /// The program to start for each run. The run's command text is its last argument.
    ///
    /// Default: `/bin/sh -c`
    command: Option<String>,
    /// The arguments that go before the command text. They need a `command`.
    args: Option<Vec<String>>,
    /// Environment variables to set for the program.
    env: Option<BTreeMap<EnvName, EnvValue>>,
    /// A file with more environment variables, as for a server. Those in `env` win.
    #[cfg_attr(test, schemars(title = "path"))]
    env_file: Option<PathBuf>,
    /// Which of the daemon's environment variables the program gets, as for a server.
    ///
    /// Default: as for a server
    inherit_env: Option<InheritEnv>,
    /// The variables that a run may set in its own `env`. The runner's program starts on the host, so a variable such
    /// as `DOCKER_HOST` would act before any container does. A configured runner therefore takes only the variables
    /// that are listed here. A plain shell or interpreter, such as `python3 -c`, also takes all others except `PATH`,
    /// `LD_*` and those in the runner's own `env`.
    #[serde(default)]
    request_env: Vec<EnvName>,
    /// The working directory of a run that names none.
    ///
    /// Default: the caller's, or the daemon's
    #[cfg_attr(test, schemars(title = "path"))]
    cwd: Option<PathBuf>,
    /// The user to run the program as. The daemon must run as root for this.
    ///
    /// Default: the daemon's
    user: Option<String>,
    /// Confines each run, as a server's sandbox does. The working directory that a run names grants it nothing, unless
    /// the runner has no `cwd`.
    #[serde(default)]
    sandbox: sandbox::Setting,
    /// The URL of a remote runner, such as another Towline, to which each command is sent. It has no query. A remote
    /// runner takes no `command`, `args`, `env`, `env_file`, `inherit_env`, `request_env`, `cwd`, `user` or
    /// `sandbox`.
    url: Option<HttpUrl>,
    /// HTTP headers to send to a remote runner, such as `{ Authorization = "Bearer ${RUNNER_TOKEN}" }`.
    headers: Option<Headers>,
    /// How long a run may take, unless it gives a limit of its own.
    ///
    /// Default: no limit
    timeout: Option<Time>,
    /// How long a run may go without output, unless it gives a limit of its own.
    ///
    /// Default: no limit
    silence_timeout: Option<Time>,
}

impl RunnerKeys {
    fn has_local_keys(&self) -> bool {
        self.command.is_some()
            || self.args.is_some()
            || self.env.is_some()
            || self.env_file.is_some()
            || self.inherit_env.is_some()
            || !self.request_env.is_empty()
            || self.cwd.is_some()
            || self.user.is_some()
            || self.sandbox.0.is_some()
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "RunnerKeys")]
pub(crate) struct Runner(RunnerKeys);

impl TryFrom<RunnerKeys> for Runner {
    type Error = &'static str;

    fn try_from(keys: RunnerKeys) -> Result<Self, Self::Error> {
        match &keys.url {
            Some(_) if keys.has_local_keys() => Err(
                "a runner with url is remote, and takes no command, args, env, env_file, inherit_env, request_env, cwd, user or sandbox",
            ),
            Some(url) if url.0.query().is_some() => Err("a runner's url has no query; send a key in headers"),
            None if keys.headers.is_some() => Err("headers are for a remote runner; give it a url"),
            None if keys.args.is_some() && keys.command.is_none() => Err("args need a command"),
            _ => Ok(Self(keys)),
        }
    }
}

impl Runner {
    pub(crate) fn sandbox(&self) -> &sandbox::Setting {
        &self.0.sandbox
    }

    pub(crate) fn env_file(&self) -> Option<&Path> {
        self.0.env_file.as_deref()
    }

    pub(crate) fn into_settings(self, base: &Path) -> Result<towline_runs::Runner, ConfigError> {
        let Self(keys) = self;
        let kind = if let Some(url) = keys.url {
            let headers = header_pairs(keys.headers.unwrap_or_default()).collect();
            RunnerKind::Remote(Remote { url: url.0.into(), headers })
        } else {
            let shell = towline_runs::shell();
            let args = if keys.command.is_some() { keys.args.unwrap_or_default() } else { shell.args };
            let program = ProgramKeys {
                command: keys.command.unwrap_or(shell.command),
                args,
                env: keys.env.unwrap_or_default(),
                env_file: keys.env_file,
                inherit_env: keys.inherit_env.unwrap_or_default(),
                cwd: keys.cwd,
                user: keys.user,
                sandbox: keys.sandbox,
            };
            RunnerKind::Local(program.into_program(base)?)
        };
        Ok(towline_runs::Runner {
            kind,
            timeout: keys.timeout.map(|time| time.0),
            silence: keys.silence_timeout.map(|time| time.0),
            request_env: Some(keys.request_env.into_iter().map(|name| name.0).collect()),
        })
    }
}
