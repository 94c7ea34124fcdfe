//! What a keeper is asked to run, and how it ended.

use std::collections::BTreeMap;
use std::fmt;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use crate::{Inherit, Sandbox, sys};

/// Names the tree in the environment of each of its processes.
pub const RUN_ID_VARIABLE: &str = "TOWLINE_RUN_ID";

/// In the arguments and variables of a program that has `files`, this stands for the folder that holds them.
pub const FILES_FOLDER: &str = "{TOWLINE_FILES}";

/// In the variables of a program that has a sandbox, this stands for its own temporary folder.
pub const TEMPORARY_FOLDER: &str = "{TOWLINE_TMP}";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub inherit: Inherit,
    pub cwd: Option<PathBuf>,
    pub user: Option<String>,
    /// The program never inherits these variables.
    pub withheld: Vec<String>,
    pub sandbox: Option<Box<Sandbox>>,
    /// The keeper writes each text under its file name, in a folder that lasts as long as the program.
    pub files: BTreeMap<String, String>,
}

impl Program {
    /// Makes the command that starts a keeper for this program. The keeper gets the inherited environment alone: `env`
    /// could hold `LD_PRELOAD`, and the keeper may have rights that the program lacks.
    pub(crate) fn keeper_command(&self, mode: &str) -> io::Result<Command> {
        let mut keeper = Command::new(sys::own_binary()?);
        keeper.arg0("towline").args([crate::SUBCOMMAND, mode]);
        keeper.env_clear().envs(std::env::vars_os().filter(|(name, _)| self.inherits(name)));
        keeper.stdout(Stdio::null()).stderr(Stdio::null());
        Ok(keeper)
    }

    /// Returns the file that the program runs, if there is one.
    pub fn executable(&self) -> Option<PathBuf> {
        self.find_command(&self.command)
    }

    /// Returns the file that the program would run for `command`.
    pub fn find_command(&self, command: &str) -> Option<PathBuf> {
        if command.contains('/') {
            let path = PathBuf::from(command);
            return is_executable(&path).then_some(path);
        }
        let search_path = match self.env.get("PATH") {
            Some(own) => own.into(),
            None => std::env::var_os("PATH").unwrap_or_default(),
        };
        std::env::split_paths(&search_path).map(|folder| folder.join(command)).find(|path| is_executable(path))
    }

    /// Returns its sandbox's own network, if it has one.
    pub fn network(&self) -> Option<&towline_proxy::Network> {
        self.sandbox.as_ref()?.network.as_ref()
    }

    /// Returns what to add to a message that says that the program has failed to start.
    pub fn failure_hint(&self) -> &'static str {
        if self.sandbox.is_some() { " (its sandbox may lack a folder; \"towline status\" has its stderr)" } else { "" }
    }
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(formatter, "exited with status {code}"),
            Self::Signal(number) => match signal_hook::low_level::signal_name(number) {
                Some(name) => write!(formatter, "was killed by {name}"),
                None => write!(formatter, "was killed by signal {number}"),
            },
        }
    }
}
