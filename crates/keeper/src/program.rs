//! What a keeper is asked to run, and how it ended.

use std::collections::BTreeMap;
use std::fmt;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::sandbox::{Rules, Terminals};
use crate::{Inherit, Sandbox, sys};

/// Names the tree in the environment of each of its processes.
pub const RUN_ID_VARIABLE: &str = "TOWLINE_RUN_ID";

/// In the arguments and variables of a program that has `files`, this stands for the folder that holds them.
pub const FILES_FOLDER: &str = "{TOWLINE_FILES}";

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
    /// Texts by their file names. The keeper writes them into a folder that lasts as long as the program.
    pub files: BTreeMap<String, String>,
}

/// A temporary folder that only the program's user can enter.
fn private_folder(account: Option<&sys::Account>) -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("towline-").permissions(PermissionsExt::from_mode(0o700)).tempdir()?;
    if let Some(account) = account {
        account.own(folder.path())?;
    }
    Ok(folder)
}

impl Program {
    /// The command that starts a keeper for this program. The keeper gets the inherited environment alone: `env` could
    /// hold `LD_PRELOAD`, and the keeper may have rights that the program lacks.
    pub(crate) fn keeper(&self, mode: &str) -> io::Result<Command> {
        let mut keeper = Command::new(sys::own_binary()?);
        keeper.arg0("towline").args([crate::SUBCOMMAND, mode]);
        keeper.env_clear().envs(std::env::vars_os().filter(|(name, _)| self.inherits(name)));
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

    fn write_files(&self, account: Option<&sys::Account>) -> io::Result<TempDir> {
        let folder = private_folder(account)?;
        for (name, text) in &self.files {
            let path = folder.path().join(name);
            std::fs::write(&path, text)?;
            if let Some(account) = account {
                account.own(&path)?;
            }
        }
        Ok(folder)
    }

    /// The rules of its sandbox, in which it can also read `files` and write `temporary`.
    fn confine(&self, sandbox: &Sandbox, files: Option<&Path>, temporary: &Path) -> Result<(Rules, Terminals), String> {
        let mut read = Vec::from_iter(self.executable());
        read.extend(files.map(Path::to_owned));
        let mut write = vec![temporary.to_owned()];
        if sandbox.opens_cwd {
            write.extend(self.cwd.clone());
        }
        Rules::new(sandbox, &read, &write)
    }

    /// Starts the program from inside a keeper. Returns its pid, and the folders to remove when it is over. The error is
    /// a sentence for the person who asked.
    pub(crate) fn spawn(
        &self,
        tree_id: &str,
        [stdin, stdout, stderr]: [OwnedFd; 3],
    ) -> Result<(u32, Vec<TempDir>), String> {
        let mut command = Command::new(&self.command);
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        // In a group of its own, a script's `kill 0` misses the keeper.
        command.process_group(0);
        if let Some(cwd) = &self.cwd {
            if !cwd.is_dir() {
                return Err(format!("the folder {} does not exist; create it or change cwd", cwd.display()));
            }
            command.env("PWD", cwd);
        }
        let account = self.user.as_deref().map(sys::Account::find).transpose()?;
        let no_folder = |error: io::Error| format!("its temporary folder could not be made: {error}");
        let mut folders = Vec::new();

        let mut files = None;
        if !self.files.is_empty() {
            let folder = self.write_files(account.as_ref()).map_err(no_folder)?;
            files = Some(folder.path().to_owned());
            folders.push(folder);
        }
        let mut confinement = None;
        if let Some(sandbox) = &self.sandbox {
            // The shared temporary folder holds other programs' files.
            let folder = private_folder(account.as_ref()).map_err(no_folder)?;
            confinement = Some(self.confine(sandbox, files.as_deref(), folder.path())?);
            command.env("TMPDIR", folder.path());
            folders.push(folder);
        }
        let (rules, terminals) = confinement.unzip();
        sys::prepare(&mut command, account, self.cwd.clone(), rules);

        let expand = |text: &String| match &files {
            Some(folder) => text.replace(FILES_FOLDER, &folder.to_string_lossy()),
            None => text.clone(),
        };
        command.args(self.args.iter().map(expand));
        command.envs(self.env.iter().map(|(name, value)| (name, expand(value))));
        command.env(RUN_ID_VARIABLE, tree_id);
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
        Ok((child.id(), folders))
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
