//! What a keeper is asked to run, and how it ended.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::sandbox::{Rules, Terminals};
use crate::{Sandbox, sys};

/// Names the tree in the environment of each of its processes.
pub const RUN_ID_VARIABLE: &str = "TOWLINE_RUN_ID";

/// Never inherited.
const OWN_SECRETS: [&str; 3] = ["TOWLINE_TOKEN", "TOWLINE_ADMIN_TOKEN", "API_SECRET"];

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub inherit: Inherit,
    pub cwd: Option<PathBuf>,
    pub user: Option<String>,
    /// More variables that it never inherits.
    pub withheld: Vec<String>,
    pub sandbox: Option<Box<Sandbox>>,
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
            !OWN_SECRETS.into_iter().chain(self.withheld.iter().map(String::as_str)).any(|secret| name == secret)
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

    /// The file that it runs, if there is one.
    pub fn executable(&self) -> Option<PathBuf> {
        let runs =
            |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        if self.command.contains('/') {
            return Some(self.command.clone().into()).filter(runs);
        }
        let search = self.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH")).unwrap_or_default();
        std::env::split_paths(&search).map(|folder| folder.join(&self.command)).find(runs)
    }

    /// The rules of its sandbox, and its own temporary folder. The shared one holds other programs' files.
    fn confine(
        &self,
        sandbox: &Sandbox,
        account: Option<&sys::Account>,
    ) -> Result<((Rules, Terminals), TempDir), String> {
        let private = || {
            let folder =
                tempfile::Builder::new().prefix("towline-").permissions(PermissionsExt::from_mode(0o700)).tempdir()?;
            account.iter().try_for_each(|account| account.own(folder.path())).map(|()| folder)
        };
        let folder = private().map_err(|error| format!("its temporary folder could not be made: {error}"))?;
        let write =
            Vec::from_iter(self.cwd.clone().filter(|_| sandbox.opens_cwd).into_iter().chain([folder.path().into()]));
        Ok((Rules::new(sandbox, self.executable().as_slice(), &write)?, folder))
    }

    /// Starts the program from inside a keeper. Returns its pid, and any folder to remove when it is over. The error is a sentence for the person who asked.
    pub(crate) fn spawn(
        &self,
        tree_id: &str,
        [stdin, stdout, stderr]: [OwnedFd; 3],
    ) -> Result<(u32, Option<TempDir>), String> {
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
        let (confinement, folder) =
            self.sandbox.as_ref().map(|sandbox| self.confine(sandbox, account.as_ref())).transpose()?.unzip();
        let (rules, terminals) = confinement.unzip();
        command.envs(folder.iter().map(|folder| ("TMPDIR", folder.path())));
        sys::prepare(&mut command, account, self.cwd.clone(), rules);
        command.envs(&self.env).env(RUN_ID_VARIABLE, tree_id);
        let child = command.spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                format!("the command \"{}\" was not found; install it or give its full path", self.command)
            }
            io::ErrorKind::PermissionDenied if self.sandbox.is_some() => {
                format!(
                    "the command \"{}\" could not be started: {error}; add its interpreter to sandbox.read",
                    self.command
                )
            }
            _ => format!("the command \"{}\" could not be started: {error}", self.command),
        })?;
        if let Some(terminals) = terminals {
            terminals.serve().map_err(|error| format!("its sandbox could not be made: {error}"))?;
        }
        Ok((child.id(), folder))
    }
}

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Program {
    /// What to add to the news that it has failed to start.
    pub fn failure_hint(&self) -> &'static str {
        if self.sandbox.is_some() { " (its sandbox may lack a folder; \"towline status\" has its stderr)" } else { "" }
    }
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
