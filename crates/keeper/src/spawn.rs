//! Starts a program from inside its keeper. Each error here is a sentence for the person who asked.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::sandbox::{Rules, Terminals};
use crate::streams::ProgramEnds;
use crate::sys::{self, Account};
use crate::{FILES_FOLDER, Program, RUN_ID_VARIABLE, Sandbox};

pub(crate) struct Spawned {
    pub(crate) pid: u32,
    /// These are removed when they are dropped, so they must be kept until the program is over.
    pub(crate) temporary_folders: Vec<TempDir>,
}

pub(crate) fn spawn(program: &Program, tree_id: &str, streams: ProgramEnds) -> Result<Spawned, String> {
    let mut command = Command::new(&program.command);
    command.stdin(streams.stdin).stdout(streams.stdout).stderr(streams.stderr);
    // In a group of its own, a script's `kill 0` misses the keeper.
    command.process_group(0);
    if let Some(cwd) = &program.cwd {
        if !cwd.is_dir() {
            return Err(format!("the folder {} does not exist; create it or change cwd", cwd.display()));
        }
        command.env("PWD", cwd);
    }
    let account = program.user.as_deref().map(Account::find).transpose()?;
    let mut temporary_folders = Vec::new();

    let mut files_folder = None;
    if !program.files.is_empty() {
        let folder = write_files(program, account.as_ref()).map_err(no_folder)?;
        files_folder = Some(folder.path().to_owned());
        temporary_folders.push(folder);
    }
    let files_folder = files_folder.as_deref();

    let mut confinement = None;
    if let Some(sandbox) = &program.sandbox {
        // The shared temporary folder holds other programs' files.
        let folder = private_folder(account.as_ref()).map_err(no_folder)?;
        confinement = Some(confine(program, sandbox, files_folder, folder.path())?);
        command.env("TMPDIR", folder.path());
        temporary_folders.push(folder);
    }
    let (rules, terminals) = confinement.unzip();
    sys::prepare(&mut command, account, program.cwd.as_deref(), rules).map_err(|error| not_started(program, &error))?;

    for argument in &program.args {
        command.arg(expand(argument, files_folder));
    }
    for (name, value) in &program.env {
        command.env(name, expand(value, files_folder));
    }
    command.env(RUN_ID_VARIABLE, tree_id);

    let child = command.spawn().map_err(|error| not_started(program, &error))?;
    if let Some(terminals) = terminals {
        terminals.serve().map_err(|error| format!("its sandbox could not be made: {error}"))?;
    }
    Ok(Spawned { pid: child.id(), temporary_folders })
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

/// Makes the rules of the program's sandbox, in which it can also read `files_folder` and write `temporary_folder`.
fn confine(
    program: &Program,
    sandbox: &Sandbox,
    files_folder: Option<&Path>,
    temporary_folder: &Path,
) -> Result<(Rules, Terminals), String> {
    let mut read = Vec::new();
    read.extend(program.executable());
    read.extend(files_folder.map(Path::to_owned));
    let mut write = vec![temporary_folder.to_owned()];
    if sandbox.opens_cwd {
        write.extend(program.cwd.clone());
    }
    Rules::new(sandbox, &read, &write)
}

/// Puts the path of the program's files in the place of [`FILES_FOLDER`].
fn expand(text: &str, files_folder: Option<&Path>) -> String {
    match files_folder {
        Some(folder) => text.replace(FILES_FOLDER, &folder.to_string_lossy()),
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
