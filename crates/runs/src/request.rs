//! What a caller asks to run, and the checks that make a [`RunSpec`] of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use towline_base::{Error, RunId};
use towline_gate::{Action, Permit};
use towline_keeper::Program;
use towline_keeper::run::MAX_INPUT;
use utoipa::ToSchema;

use crate::{DEFAULT_RUNNER, RunOptions, RunSpec, Runner, RunnerKind, Runs};

/// Linux takes no longer argument.
const MAX_COMMAND: usize = (128 << 10) - 1;

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunRequest {
    /// Shell text, or whatever the runner takes as its last argument.
    pub command: String,
    pub runner: Option<String>,
    /// A relative path starts at the runner's folder.
    pub cwd: Option<String>,
    /// The folder to use when the runner is local and has none of its own.
    pub default_cwd: Option<String>,
    pub env: Option<BTreeMap<String, String>>,
    pub stdin: Option<Stdin>,
    /// Seconds that it may run, not counting pauses.
    pub timeout: Option<f64>,
    /// Seconds that it may go without output, not counting pauses.
    pub silence_timeout: Option<f64>,
}

/// `true` keeps stdin open for input, and a text is the whole input. Otherwise the command sees end of file.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "true, false or a string")]
pub enum Stdin {
    Open(bool),
    Text(String),
}

fn invalid<T>(problem: impl Into<String>) -> Result<T, Error> {
    Err(Error::Invalid(problem.into()))
}

fn duration(name: &str, seconds: Option<f64>) -> Result<Option<Duration>, Error> {
    let Some(seconds) = seconds else { return Ok(None) };
    match Duration::try_from_secs_f64(seconds) {
        Ok(duration) if !duration.is_zero() && seconds < 1e9 => Ok(Some(duration)),
        _ => invalid(format!("{name} is a number of seconds above zero")),
    }
}

impl RunRequest {
    /// Reads the raw arguments of the action `run:RUNNER`.
    pub fn from_arguments(runner: &str, arguments: &str) -> Result<Self, Error> {
        match towline_wire::json::read::<Self>(arguments) {
            Ok(request) => Ok(Self { runner: Some(runner.into()), ..request }),
            Err(error) => invalid(format!("these are not a run's arguments: {error}")),
        }
    }

    pub fn runner_name(&self) -> &str {
        self.runner.as_deref().unwrap_or(DEFAULT_RUNNER)
    }

    fn check(&self, runner: &Runner, env: &BTreeMap<String, String>) -> Result<(), Error> {
        if self.command.trim().is_empty() {
            return invalid("the command is empty");
        }
        if self.command.contains('\0') || self.command.len() > MAX_COMMAND {
            return invalid("a command holds no NUL and is under 128 KiB; send longer text as stdin");
        }
        if env.iter().any(|(name, value)| name.is_empty() || name.contains(['=', '\0']) || value.contains('\0')) {
            return invalid(
                "a variable's name is not empty and holds no \"=\", and neither it nor its value holds NUL",
            );
        }
        runner.check_env(self.runner_name(), env)?;
        if matches!(&self.stdin, Some(Stdin::Text(text)) if text.len() > MAX_INPUT) {
            return invalid("stdin is over 1 MiB; set it to true and send it as input, in parts");
        }
        let needs_this_machine = self.cwd.is_some() || !env.is_empty() || matches!(self.stdin, Some(Stdin::Text(_)));
        if needs_this_machine && matches!(runner.kind, RunnerKind::Remote(_)) {
            let name = self.runner_name();
            return invalid(format!("the runner \"{name}\" is remote, so it takes no cwd, env or stdin"));
        }
        Ok(())
    }
}

impl Runs {
    /// Checks a request against its runner, as far as that can be done beforehand.
    pub fn check(&self, request: RunRequest) -> Result<RunSpec, Error> {
        let runner = self.runner(request.runner_name())?;
        let env = request.env.clone().unwrap_or_default();
        request.check(&runner, &env)?;
        let is_remote = matches!(runner.kind, RunnerKind::Remote(_));
        let program = match runner.kind {
            RunnerKind::Local(program) => local_program(program, &request, &env)?,
            RunnerKind::Remote(remote) => {
                remote.relay(&request.command).map_err(|error| Error::Unavailable(error.to_string()))?
            }
        };
        let options = RunOptions {
            timeout: duration("timeout", request.timeout)?.or(runner.timeout),
            silence: duration("silence_timeout", request.silence_timeout)?.or(runner.silence),
            tied: false,
        };
        Ok(RunSpec {
            id: RunId::random(),
            runner: request.runner_name().into(),
            task: None,
            options,
            stdin: match request.stdin {
                Some(stdin) if !is_remote => stdin,
                _ => Stdin::Open(false),
            },
            command: request.command,
            env,
            program,
            is_remote,
            secret: String::new(),
        })
    }

    /// Makes the spec for exactly what the gate has let through. It fails if the folder has come to lead elsewhere.
    pub(crate) fn permitted(&self, permit: &Permit, options: RunOptions) -> Result<RunSpec, Error> {
        let Action::Run { runner } = permit.action() else {
            return invalid(format!("{:.200} is no run", permit.action()));
        };
        let request = RunRequest::from_arguments(runner, permit.arguments())?;
        let permitted_folder = request.cwd.clone();
        let spec = self.check(request)?;
        if spec.cwd() != permitted_folder {
            return Err(Error::Conflict(format!(
                "it was approved for the folder {:.300}, but would now run in {:.300}; nothing ran, so ask again",
                permitted_folder.as_deref().unwrap_or("of a remote runner"),
                spec.cwd().as_deref().unwrap_or("that of a remote runner"),
            )));
        }
        Ok(RunSpec { options, ..spec })
    }

    fn runner(&self, name: &str) -> Result<Runner, Error> {
        let runners = self.runners.lock();
        if let Some(runner) = runners.get(name) {
            return Ok(runner.clone());
        }
        let known = Vec::from_iter(runners.keys().map(String::as_str)).join(", ");
        invalid(format!("there is no runner \"{name:.100}\"; name one of: {known}"))
    }
}

/// Where a run of a local runner works. `own` is the runner's folder; the others are the request's.
pub fn folder(own: Option<&Path>, default_cwd: Option<&str>, cwd: Option<&str>) -> PathBuf {
    let base = own.unwrap_or(default_cwd.unwrap_or(".").as_ref());
    cwd.map_or(base.into(), |cwd| base.join(cwd))
}

fn local_program(mut program: Program, request: &RunRequest, env: &BTreeMap<String, String>) -> Result<Program, Error> {
    let cwd = folder(program.cwd.as_deref(), request.default_cwd.as_deref(), request.cwd.as_deref());
    // It gets the real path, so that a rule about a folder can't be passed with ".." or a link.
    program.cwd = match cwd.canonicalize() {
        Ok(cwd) if cwd.is_dir() => Some(cwd),
        Ok(_) => return invalid(format!("{:.300} is not a folder; change cwd", cwd.to_string_lossy())),
        Err(error) => {
            return invalid(format!(
                "the folder {:.300} can't be used: {error}; create it or change cwd",
                cwd.to_string_lossy()
            ));
        }
    };
    program.args.push(request.command.clone());
    program.env.extend(env.clone());
    Ok(program)
}
