//! All that is needed to start one run, and the order for its keeper that is made from it.

use std::collections::BTreeMap;
use std::time::Duration;

use towline_base::{RunId, TaskId, redact};
use towline_identity::Caller;
use towline_keeper::Program;
use towline_keeper::run::Order;

use crate::{Run, Runs, State, Stdin};

pub struct RunSpec {
    /// The id that its run will have.
    pub id: RunId,
    pub runner: String,
    pub task: Option<TaskId>,
    pub options: RunOptions,
    pub(crate) command: String,
    /// The variables that its request sets.
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) stdin: Stdin,
    pub(crate) program: Program,
    pub(crate) is_remote: bool,
    /// The keeper masks this text in its output.
    pub(crate) secret: String,
}

/// What only ends a run early, and so is none of the gate's business.
#[derive(Clone, Copy, Default)]
pub struct RunOptions {
    pub timeout: Option<Duration>,
    pub silence: Option<Duration>,
    /// It is cancelled when the connection that started it closes, or when the daemon restarts.
    pub tied: bool,
}

impl RunSpec {
    /// Specifies a run of one of the operator's own programs, which is shown as of the runner `name`.
    pub fn of_program(name: &str, program: Program, stdin: String, timeout: Duration) -> Self {
        let command = program.args.last().unwrap_or(&program.command).clone();
        let options = RunOptions { timeout: Some(timeout), ..RunOptions::default() };
        Self { options, ..Self::own(name, command, program, Stdin::Text(stdin)) }
    }

    /// Specifies the run of an agent that is given `token`.
    pub fn of_agent(name: &str, mut program: Program, token: String) -> Self {
        // If the folder does not exist, the run fails and says so.
        let cwd = program.cwd.take().unwrap_or(".".into());
        program.cwd = Some(cwd.canonicalize().unwrap_or(cwd));
        // Its arguments are not shown, since they may hold a key, and anyone with the scope `read` sees runs.
        Self { secret: token, ..Self::own(name, program.command.clone(), program, Stdin::Open(true)) }
    }

    pub(crate) fn own(name: &str, command: String, program: Program, stdin: Stdin) -> Self {
        Self {
            id: RunId::random(),
            runner: name.into(),
            task: None,
            options: RunOptions::default(),
            command,
            env: BTreeMap::new(),
            stdin,
            program,
            is_remote: false,
            secret: String::new(),
        }
    }

    /// What the gate decides on, as JSON: all that determines what the run does.
    pub fn arguments(&self) -> String {
        serde_json::json!({"command": self.command, "cwd": self.cwd(), "env": self.env, "stdin": self.stdin})
            .to_string()
    }

    /// The folder that it works in. A remote run has none.
    pub(crate) fn cwd(&self) -> Option<String> {
        if self.is_remote {
            return None;
        }
        self.program.cwd.as_ref().map(|cwd| cwd.to_string_lossy().into_owned())
    }

    pub(crate) fn to_run(&self, caller: &Caller, runs: &Runs) -> Run {
        Run {
            id: self.id.clone(),
            state: State::Running,
            node: runs.node.id.clone(),
            unreachable: false,
            approval_id: None,
            pid: None,
            exit_code: None,
            reason: None,
            error: None,
            signal: None,
            command: redact(&self.command).into(),
            runner: self.runner.clone(),
            cwd: self.cwd(),
            caller: caller.name.clone(),
            task: self.task.clone(),
            stdin: matches!(self.stdin, Stdin::Open(true)),
            tied: self.options.tied,
            timeout: self.options.timeout.map(|limit| limit.as_secs_f64()),
            silence_timeout: self.options.silence.map(|limit| limit.as_secs_f64()),
            created_at: jiff::Timestamp::now(),
            finished_at: None,
            cpu_seconds: None,
            peak_memory_bytes: None,
            stdout: Default::default(),
            stderr: Default::default(),
        }
    }

    pub(crate) fn into_order(self, runs: &Runs) -> Order {
        Order {
            id: self.id.to_string(),
            program: self.program,
            stdin_open: matches!(self.stdin, Stdin::Open(true)),
            stdin: match self.stdin {
                Stdin::Text(text) => Some(text),
                Stdin::Open(_) => None,
            },
            timeout: self.options.timeout,
            silence: self.options.silence,
            grace: runs.settings.grace,
            log_limit: runs.settings.max_log,
            relay: self.is_remote,
            secret: self.secret,
        }
    }
}
