//! The runs of a task's set-up command and check, which are in the task's checkout and sandbox, and not on a runner.

use std::sync::Arc;
use std::time::Duration;

use towline_base::{Error, RunId, TaskId};
use towline_gate::Permit;
use towline_keeper::Program;

use crate::{DEFAULT_RUNNER, Handle, RunOptions, RunRequest, RunSpec, RunnerKind, Runs, Slot, Stdin};

/// All of one such run but its command.
pub struct TaskShell {
    pub run: RunId,
    pub task: TaskId,
    /// The command becomes its last argument.
    pub program: Program,
    pub timeout: Duration,
}

impl TaskShell {
    pub fn spec(&self, command: &str) -> RunSpec {
        let mut program = self.program.clone();
        program.args.push(command.into());
        RunSpec {
            id: self.run.clone(),
            task: Some(self.task.clone()),
            options: RunOptions { timeout: Some(self.timeout), ..RunOptions::default() },
            ..RunSpec::own(DEFAULT_RUNNER, command.into(), program, Stdin::Open(false))
        }
    }

    /// Makes the spec for the command that the gate has let through.
    fn permitted(&self, permit: &Permit) -> Result<RunSpec, Error> {
        let request = RunRequest::from_arguments(DEFAULT_RUNNER, permit.arguments())?;
        let spec = self.spec(&request.command);
        let has_inputs =
            request.env.is_some_and(|env| !env.is_empty()) || !matches!(request.stdin, None | Some(Stdin::Open(false)));
        if has_inputs || request.cwd != spec.cwd() {
            return Err(Error::Conflict("only the command of a task's run can be edited, so nothing ran".into()));
        }
        Ok(spec)
    }
}

impl Runs {
    /// Starts a command that a task's request has named, and that the gate has permitted.
    pub async fn start_in_task(
        self: &Arc<Self>,
        permit: Permit<'_>,
        shell: &TaskShell,
        slot: Slot,
    ) -> Result<Handle, Error> {
        let spec = shell.permitted(&permit);
        self.start_permitted(permit, spec, Some(slot)).await
    }

    /// Whether a runner gives a run less than this machine's shell, as the daemon's user, would.
    pub fn is_confined(&self, runner: &str) -> bool {
        match self.runners.lock().get(runner).map(|runner| &runner.kind) {
            Some(RunnerKind::Local(program)) => {
                let takes_shell_text = program.args.last().is_some_and(|flag| flag == "-c" || flag == "-lc");
                program.sandbox.is_some() || program.user.is_some() || program.args.len() != 1 || !takes_shell_text
            }
            Some(RunnerKind::Remote(_)) | None => true,
        }
    }
}
