//! Runners, which turn a run's command text into a process.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use towline_base::Error;
use towline_keeper::Program;

use crate::remote::Remote;

/// The runner of a request that names none. It is the shell, unless the config has one of this name.
pub const DEFAULT_RUNNER: &str = "default";

#[derive(Clone)]
pub struct Runner {
    pub kind: RunnerKind,
    /// This and `silence` hold where a request gives no limit of its own.
    pub timeout: Option<Duration>,
    pub silence: Option<Duration>,
    /// The variables that a request may set besides the harmless ones. The built-in runner has `None`, and takes any.
    pub request_env: Option<BTreeSet<String>>,
}

#[derive(Clone)]
pub enum RunnerKind {
    /// The command's text becomes the last argument.
    Local(Program),
    Remote(Remote),
}

/// The program of a runner that names none.
pub fn shell() -> Program {
    Program { command: "/bin/sh".into(), args: vec!["-c".into()], ..Program::default() }
}

impl Runner {
    /// The runner `default`, where the config has none of that name.
    pub fn built_in() -> Self {
        Self { kind: RunnerKind::Local(shell()), timeout: None, silence: None, request_env: None }
    }

    pub(crate) fn check_env(&self, name: &str, env: &BTreeMap<String, String>) -> Result<(), Error> {
        let (RunnerKind::Local(program), Some(listed)) = (&self.kind, &self.request_env) else { return Ok(()) };
        for variable in env.keys().filter(|variable| !listed.contains(*variable)) {
            if let Some(why) = crate::request_env::obstacle(program, variable) {
                return Err(Error::Invalid(format!(
                    "a run on the runner \"{name}\" can't set {variable:.100}, because {why}; to allow that, add it to \
                     request_env in [runners.{name}]"
                )));
            }
        }
        Ok(())
    }
}
