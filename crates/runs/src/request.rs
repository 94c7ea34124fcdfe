//! What a caller asks to run, checked against the runners and made into an order for a keeper.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use towline_gate::Caller;
use towline_keeper::Program;
use towline_keeper::run::{MAX_INPUT, Order};
use utoipa::ToSchema;

use crate::remote::Remote;
use crate::{Error, Place, Run, Runs, State};

/// The runner of a request that names none. It is the shell, unless the config has one of this name.
pub const DEFAULT_RUNNER: &str = "default";
/// Linux takes no longer argument.
const MAX_COMMAND: usize = (128 << 10) - 1;

#[derive(Clone)]
pub struct Runner {
    pub kind: RunnerKind,
    /// Both hold where a request gives none.
    pub timeout: Option<Duration>,
    pub silence: Option<Duration>,
    /// The variables that a request may set besides the harmless ones. The built-in runner has `None`, and takes any.
    pub request_env: Option<BTreeSet<String>>,
}

impl Runner {
    /// The runner `default`, where the config has none of that name.
    pub fn built_in() -> Self {
        Self { kind: RunnerKind::Local(shell()), timeout: None, silence: None, request_env: None }
    }

    fn check_env(&self, name: &str, env: &BTreeMap<String, String>) -> Result<(), Error> {
        let (RunnerKind::Local(program), Some(listed)) = (&self.kind, &self.request_env) else { return Ok(()) };
        for variable in env.keys().filter(|variable| !listed.contains(*variable)) {
            if let Some(why) = crate::request_env::obstacle(program, variable) {
                return invalid(format!(
                    "a run on the runner \"{name}\" can't set {variable:.100}, because {why}; to allow that, add it to \
                     request_env in [runners.{name}]"
                ));
            }
        }
        Ok(())
    }
}

#[derive(Clone)]
pub enum RunnerKind {
    /// The command's text becomes the last argument.
    Local(Program),
    Remote(Remote),
}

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

/// A request that can be run, as far as that can be told beforehand.
pub struct Plan {
    /// The id that its run will have.
    pub id: String,
    pub runner: String,
    /// What the gate decides on, as JSON: all that determines what the run does.
    pub arguments: String,
    pub tied: bool,
    /// Its place among the live runs, if that has been reserved.
    pub place: Option<Place>,
    command: String,
    program: Program,
    remote: bool,
    stdin: Option<Stdin>,
    /// Kept out of its output.
    secret: String,
    pub timeout: Option<Duration>,
    pub silence: Option<Duration>,
}

/// The program of a runner that names none.
pub fn shell() -> Program {
    Program { command: "/bin/sh".into(), args: vec!["-c".into()], ..Program::default() }
}

fn invalid<T>(problem: impl Into<String>) -> Result<T, Error> {
    Err(Error::Invalid(problem.into()))
}

fn duration(name: &str, seconds: Option<f64>) -> Result<Option<Duration>, Error> {
    let checked =
        |seconds| Duration::try_from_secs_f64(seconds).ok().filter(|duration| !duration.is_zero() && seconds < 1e9);
    seconds
        .map(|seconds| {
            checked(seconds).map_or_else(|| invalid(format!("{name} is a number of seconds above zero")), Ok)
        })
        .transpose()
}

impl Runs {
    pub fn plan(&self, request: RunRequest) -> Result<Plan, Error> {
        let name = request.runner.clone().unwrap_or(DEFAULT_RUNNER.into());
        let runner = self.runner(&name)?;
        let env = request.env.clone().unwrap_or_default();
        if request.command.trim().is_empty() {
            return invalid("the command is empty");
        }
        if request.command.contains('\0') || request.command.len() > MAX_COMMAND {
            return invalid("a command holds no NUL and is under 128 KiB; send longer text as stdin");
        }
        if env.iter().any(|(name, value)| name.is_empty() || name.contains(['=', '\0']) || value.contains('\0')) {
            return invalid(
                "a variable's name is not empty and holds no \"=\", and neither it nor its value holds NUL",
            );
        }
        runner.check_env(&name, &env)?;
        let has_text = matches!(&request.stdin, Some(Stdin::Text(_)));
        if matches!(&request.stdin, Some(Stdin::Text(text)) if text.len() > MAX_INPUT) {
            return invalid("stdin is over 1 MiB; set it to true and send it as input, in parts");
        }
        let (program, remote) = match runner.kind {
            RunnerKind::Local(program) => (local(program, &request, &env)?, false),
            RunnerKind::Remote(_) if request.cwd.is_some() || !env.is_empty() || has_text => {
                return invalid(format!("the runner \"{name}\" is remote, so it takes no cwd, env or stdin"));
            }
            RunnerKind::Remote(remote) => {
                (remote.relay(&request.command).map_err(|error| Error::Unavailable(error.to_string()))?, true)
            }
        };
        let (cwd, stdin) = (
            program.cwd.as_ref().filter(|_| !remote).map(|cwd| cwd.to_string_lossy()),
            request.stdin.filter(|_| !remote),
        );
        let shown = stdin.clone().unwrap_or(Stdin::Open(false));
        Ok(Plan {
            arguments: serde_json::json!({"command": request.command, "cwd": cwd, "env": env, "stdin": shown})
                .to_string(),
            id: towline_store::new_id(),
            runner: name,
            tied: false,
            place: None,
            command: request.command,
            timeout: duration("timeout", request.timeout)?.or(runner.timeout),
            silence: duration("silence_timeout", request.silence_timeout)?.or(runner.silence),
            program,
            remote,
            stdin,
            secret: String::new(),
        })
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

fn local(mut program: Program, request: &RunRequest, env: &BTreeMap<String, String>) -> Result<Program, Error> {
    let cwd = folder(program.cwd.as_deref(), request.default_cwd.as_deref(), request.cwd.as_deref());
    // The real path, so that a rule about a folder can't be passed with ".." or a link.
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

impl Plan {
    /// A run of one of the operator's own programs, which is shown as of the runner `name`.
    pub fn of_program(name: &str, program: Program, stdin: String, timeout: Duration) -> Self {
        let command = program.args.last().unwrap_or(&program.command).clone();
        Self { timeout: Some(timeout), ..Self::own(name, command, program, Stdin::Text(stdin)) }
    }

    /// An agent's run, which is given `token`.
    pub(crate) fn of_agent(name: &str, mut program: Program, token: String) -> Self {
        // If it does not exist, the run fails and says so.
        let cwd = program.cwd.take().unwrap_or(".".into());
        program.cwd = Some(cwd.canonicalize().unwrap_or(cwd));
        // Its arguments may hold a key, and runs are for anyone with the scope `read`.
        Self { secret: token, ..Self::own(name, program.command.clone(), program, Stdin::Open(true)) }
    }

    fn own(name: &str, command: String, program: Program, stdin: Stdin) -> Self {
        let (id, runner, stdin) = (towline_store::new_id(), name.into(), Some(stdin));
        let (arguments, tied, remote, secret, timeout, silence) = Default::default();
        Self { id, runner, arguments, tied, place: None, command, program, remote, stdin, secret, timeout, silence }
    }

    pub(crate) fn into_parts(self, caller: &Caller, Runs { settings, node, .. }: &Runs) -> (Run, Order) {
        let (stdin, stdin_open) = match self.stdin {
            Some(Stdin::Text(text)) => (Some(text), false),
            open => (None, matches!(open, Some(Stdin::Open(true)))),
        };
        let run = Run {
            id: self.id,
            state: State::Running,
            node: node.id.clone(),
            unreachable: false,
            approval_id: None,
            pid: None,
            exit_code: None,
            reason: None,
            error: None,
            signal: None,
            command: towline_gate::redact(&self.command).into(),
            runner: self.runner,
            cwd: self.program.cwd.as_ref().filter(|_| !self.remote).map(|cwd| cwd.to_string_lossy().into_owned()),
            caller: caller.name.clone(),
            stdin: stdin_open,
            tied: self.tied,
            timeout: self.timeout.map(|limit| limit.as_secs_f64()),
            silence_timeout: self.silence.map(|limit| limit.as_secs_f64()),
            created_at: jiff::Timestamp::now(),
            finished_at: None,
            cpu_seconds: None,
            peak_memory_bytes: None,
            stdout: Default::default(),
            stderr: Default::default(),
        };
        let Self { program, timeout, silence, remote: relay, secret, .. } = self;
        let (id, grace, log_limit) = (run.id.clone(), settings.grace, settings.max_log);
        (run, Order { id, program, stdin, stdin_open, timeout, silence, grace, log_limit, relay, secret })
    }
}
