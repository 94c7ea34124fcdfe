//! What a keeper is asked to run, and how it ended.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use crate::sys;

/// Names the tree in the environment of each of its processes.
pub const RUN_ID_VARIABLE: &str = "TOWLINE_RUN_ID";

/// Never inherited.
const OWN_SECRETS: [&str; 2] = ["TOWLINE_TOKEN", "TOWLINE_ADMIN_TOKEN"];

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub inherit: Inherit,
    pub cwd: Option<PathBuf>,
    pub user: Option<String>,
}

/// Which of the daemon's environment variables a program gets.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Inherit {
    #[default]
    All,
    Only(Vec<String>),
}

impl Program {
    /// The command that starts a keeper for this program. The keeper gets the inherited environment alone: `env` could
    /// hold `LD_PRELOAD`, and the keeper may have rights that the program lacks.
    pub(crate) fn keeper(&self, mode: &str) -> io::Result<Command> {
        let inherited = |(name, _): &(OsString, OsString)| {
            !OWN_SECRETS.iter().any(|secret| name == secret)
                && match &self.inherit {
                    Inherit::All => true,
                    Inherit::Only(names) => names.iter().any(|listed| name == listed.as_str()),
                }
        };
        let mut keeper = Command::new(sys::own_binary()?);
        keeper.arg0("towline").args([crate::SUBCOMMAND, mode]);
        keeper.env_clear().envs(std::env::vars_os().filter(inherited));
        keeper.stdout(Stdio::null()).stderr(Stdio::null());
        Ok(keeper)
    }

    /// Starts the program from inside a keeper. The error is a sentence for the person who asked.
    pub(crate) fn spawn(&self, tree_id: &str, [stdin, stdout, stderr]: [OwnedFd; 3]) -> Result<u32, String> {
        let mut command = Command::new(&self.command);
        command.args(&self.args).stdin(stdin).stdout(stdout).stderr(stderr);
        // In a group of its own, a script's `kill 0` misses the keeper.
        command.process_group(0);
        if let Some(cwd) = &self.cwd {
            if !cwd.is_dir() {
                return Err(format!("the folder {} does not exist; create it or change cwd", cwd.display()));
            }
            command.env("PWD", cwd);
        }
        let account = self.user.as_deref().map(sys::Account::find).transpose()?;
        sys::prepare(&mut command, account, self.cwd.clone());
        command.envs(&self.env).env(RUN_ID_VARIABLE, tree_id);
        command.spawn().map(|child| child.id()).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                format!("the command \"{}\" was not found; install it or give its full path", self.command)
            }
            _ => format!("the command \"{}\" could not be started: {error}", self.command),
        })
    }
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
