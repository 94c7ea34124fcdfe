//! Starts a program from inside its keeper. Each error here is a sentence for the person who asked.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use towline_proxy::Proxy;

use crate::sandbox::{Additions, NotEntered, Rules};
use crate::streams::ProgramEnds;
use crate::sys::{self, Account};
use crate::{FILES_FOLDER, Program, RUN_ID_VARIABLE, Sandbox, TEMPORARY_FOLDER};

pub(crate) struct Spawned {
    pub(crate) pid: u32,
    pub(crate) surroundings: Surroundings,
}

/// What a program has while it runs. Each ends when it is dropped, so this must be kept until the program is over.
#[derive(Default)]
pub(crate) struct Surroundings {
    proxy: Option<Proxy>,
    files_folder: Option<TempDir>,
    temporary_folder: Option<TempDir>,
}

/// One program that is about to start.
struct Launch<'a> {
    program: &'a Program,
    tree_id: &'a str,
    streams: ProgramEnds,
    account: Option<Account>,
    surroundings: Surroundings,
}

pub(crate) fn spawn(program: &Program, tree_id: &str, streams: ProgramEnds) -> Result<Spawned, String> {
    if let Some(cwd) = &program.cwd
        && !cwd.is_dir()
    {
        return Err(format!("the folder {} does not exist; create it or change cwd", cwd.display()));
    }
    let account = program.user.as_deref().map(Account::find).transpose()?;
    let mut surroundings = Surroundings::default();
    if !program.files.is_empty() {
        surroundings.files_folder = Some(write_files(program, account.as_ref()).map_err(no_folder)?);
    }
    let mut launch = Launch { program, tree_id, streams, account, surroundings };
    let pid = match &program.sandbox {
        Some(sandbox) => launch.start_in(sandbox)?,
        None => launch.start(None).map_err(|error| not_started(program, &error))?,
    };
    Ok(Spawned { pid, surroundings: launch.surroundings })
}

impl Launch<'_> {
    fn start_in(&mut self, sandbox: &Sandbox) -> Result<u32, String> {
        // The shared temporary folder holds other programs' files.
        self.surroundings.temporary_folder = Some(private_folder(self.account.as_ref()).map_err(no_folder)?);
        let cwd = self.program.cwd.clone().unwrap_or_default();
        sandbox.create_missing(&cwd, self.account.as_ref())?;

        // An agent that works in its home folder has its state where a project would have its settings.
        let is_opened = |path: &&PathBuf| path.is_relative() && sandbox.write.contains(&cwd.join(path));
        let read_only = sandbox.read_only.iter().filter(|path| !is_opened(path)).map(|path| cwd.join(path)).collect();
        let mut started = self.start_confined(sandbox, read_only);
        // An open network is the way out where there are no namespaces. `towline check` says what else that leaves open.
        if sandbox.network.is_none() && matches!(started, Err(NotEntered::Closed(_))) {
            started = self.start_confined(sandbox, Vec::new());
        }
        started.map_err(|(NotEntered::Closed(cause) | NotEntered::Failed(cause))| cause)
    }

    fn start_confined(&mut self, sandbox: &Sandbox, read_only: Vec<PathBuf>) -> Result<u32, NotEntered> {
        let program = self.program;
        let mut read = Vec::from_iter(program.executable());
        read.extend(path_of(&self.surroundings.files_folder).map(Path::to_owned));
        let mut write = Vec::from_iter(path_of(&self.surroundings.temporary_folder).map(Path::to_owned));
        if sandbox.opens_cwd {
            write.extend(program.cwd.clone());
        }
        let additions = Additions { read, write, read_only, ids: Account::ids(self.account.as_ref()) };
        let (rules, services) = Rules::new(sandbox, &additions).map_err(NotEntered::Failed)?;

        let pid = match self.start(Some(rules)) {
            Ok(pid) => pid,
            Err(error) => {
                return Err(services.explain(&error).unwrap_or(NotEntered::Failed(not_started(program, &error))));
            }
        };
        let not_served = |error| NotEntered::Failed(format!("its sandbox could not be made: {error}"));
        self.surroundings.proxy = services.start().map_err(not_served)?;
        Ok(pid)
    }

    fn start(&self, rules: Option<Rules>) -> io::Result<u32> {
        let program = self.program;
        let streams = self.streams.try_clone()?;
        let mut command = Command::new(&program.command);
        command.stdin(streams.stdin).stdout(streams.stdout).stderr(streams.stderr);
        // In a group of its own, a script's `kill 0` misses the keeper.
        command.process_group(0);
        if let Some(cwd) = &program.cwd {
            command.env("PWD", cwd);
        }
        if let Some(folder) = path_of(&self.surroundings.temporary_folder) {
            command.env("TMPDIR", folder);
        }
        sys::prepare(&mut command, self.account.as_ref(), program.cwd.as_deref(), rules)?;

        let files_folder = path_of(&self.surroundings.files_folder);
        for argument in &program.args {
            command.arg(expand(argument, FILES_FOLDER, files_folder));
        }
        for (name, value) in &program.env {
            let value = expand(value, FILES_FOLDER, files_folder);
            command.env(name, expand(&value, TEMPORARY_FOLDER, path_of(&self.surroundings.temporary_folder)));
        }
        command.env(RUN_ID_VARIABLE, self.tree_id);
        Ok(command.spawn()?.id())
    }
}

fn path_of(folder: &Option<TempDir>) -> Option<&Path> {
    folder.as_ref().map(TempDir::path)
}

/// Makes a temporary folder that only the program's user can enter.
fn private_folder(account: Option<&Account>) -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("towline-").permissions(PermissionsExt::from_mode(0o700)).tempdir()?;
    if let Some(account) = account {
        account.own(folder.path())?;
    }
    Ok(folder)
}

fn write_files(program: &Program, account: Option<&Account>) -> io::Result<TempDir> {
    let folder = private_folder(account)?;
    for (name, text) in &program.files {
        let path = folder.path().join(name);
        std::fs::write(&path, text)?;
        if let Some(account) = account {
            account.own(&path)?;
        }
    }
    Ok(folder)
}

/// Puts the path of a folder in the place of its `placeholder`.
fn expand(text: &str, placeholder: &str, folder: Option<&Path>) -> String {
    match folder {
        Some(folder) => text.replace(placeholder, &folder.to_string_lossy()),
        None => text.to_owned(),
    }
}

fn no_folder(error: io::Error) -> String {
    format!("its temporary folder could not be made: {error}")
}

fn not_started(program: &Program, error: &io::Error) -> String {
    let command = &program.command;
    match error.kind() {
        io::ErrorKind::NotFound => format!("the command \"{command}\" was not found; install it or give its full path"),
        io::ErrorKind::PermissionDenied if program.sandbox.is_some() => {
            format!("the command \"{command}\" could not be started: {error}; add its interpreter to sandbox.read")
        }
        _ => format!("the command \"{command}\" could not be started: {error}"),
    }
}
