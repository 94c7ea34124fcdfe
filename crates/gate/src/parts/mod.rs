//! Splits an action into its parts: each simple command in its shell text, each path that it writes, and each path that it
//! reads. This follows symlinks, so it blocks.

mod agent;
mod hook;
mod paths;
mod run;
mod tool;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use towline_identity::agent_of;
use towline_shell::{Command, Start, Tree, real_path};
use towline_wire::Object;

pub use self::hook::known_tools as known_hook_tools;
pub(crate) use self::hook::runs_shell_text;
use self::paths::PathUse;
pub use self::run::RunnerSite;
pub use self::tool::{PathArguments, ServerSite};
use crate::{Action, Attempt};

/// An action with more parts than this counts as unreadable, which bounds the work of deciding it.
const MAX_PARTS: usize = 2000;

const UNKNOWN_FOLDER: &str = "/(an unknown folder)";

/// These write everything beneath a folder that they are given.
const TREE_WRITERS: [&str; 4] = ["rm", "mv", "chmod", "chown"];

/// These write nothing but what the reader of shell text has listed, so their other operands can only be read.
const KNOWN_PROGRAMS: [&str; 32] = [
    "[", "basename", "cat", "cd", "cmp", "cp", "cut", "diff", "dirname", "du", "echo", "file", "find", "git", "grep",
    "head", "ls", "mv", "nl", "printf", "readlink", "realpath", "rg", "sed", "sort", "stat", "tail", "test", "tr",
    "tree", "uniq", "wc",
];

/// What the config says of the places where actions happen.
#[derive(Default)]
pub struct Sites {
    /// The folder of each agent, by its name.
    pub agents: BTreeMap<String, PathBuf>,
    pub runners: BTreeMap<String, RunnerSite>,
    pub servers: BTreeMap<String, ServerSite>,
}

pub(crate) enum Part {
    /// The action as a whole, or what it does besides its other parts.
    Whole,
    /// Something that can't be told with certainty, with the reason.
    Unreadable(&'static str),
    Command(Box<Command>),
    /// A command that does nothing by itself, such as `cd`.
    Inert(Box<Command>),
    Write {
        path: PathBuf,
        is_tree: bool,
    },
    Read(PathBuf),
    /// A word of a command that may be a path.
    Operand {
        path: PathBuf,
        may_be_written: bool,
    },
    /// A folder that is read with all that is beneath it.
    Search(Tree),
}

impl Part {
    fn read_operand(path: PathBuf) -> Self {
        Self::Operand { path, may_be_written: false }
    }

    /// Whether it only matters if a rule holds or denies it. Such a part needs no rule that allows it.
    pub(crate) fn is_incidental(&self) -> bool {
        matches!(self, Self::Inert(_) | Self::Operand { .. } | Self::Search(_))
    }
}

pub(crate) struct Parts {
    /// The real path of the folder that rules call `./`.
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) home: Option<PathBuf>,
    pub(crate) list: Vec<Part>,
}

impl Sites {
    /// Whether an action can have parts.
    pub(crate) fn can_split(&self, action: &Action) -> bool {
        match action {
            Action::Run { .. } | Action::Agent { .. } | Action::Hook { .. } => true,
            Action::Tool { server, tool } => self.servers.get(server).is_some_and(|site| site.knows(tool)),
            _ => false,
        }
    }

    /// The folder in which an attempt's caller works, as it was given.
    fn folder_of<'a>(&'a self, attempt: Attempt<'a>) -> Option<&'a Path> {
        let runner = match attempt.action {
            Action::Run { runner } => self.runners.get(runner),
            _ => None,
        };
        if matches!(runner, Some(RunnerSite::Remote)) {
            return None;
        }
        if let Some(task) = &attempt.caller.task {
            return Some(&task.folder);
        }
        if let Some(folder) = agent_of(&attempt.caller.name).and_then(|agent| self.agents.get(agent)) {
            return Some(folder);
        }
        runner.and_then(RunnerSite::folder).or(attempt.caller.origin.workspace.as_deref())
    }

    /// The real path of the folder that rules call `./` for an attempt.
    pub fn workspace_of(&self, attempt: Attempt) -> Option<PathBuf> {
        as_workspace(self.folder_of(attempt)?, home_folder().as_deref())
    }

    /// Fails if a rule and whatever acts could read the arguments differently.
    pub(crate) fn split(&self, attempt: Attempt) -> Result<Parts, String> {
        let mut parts = Parts { workspace: self.workspace_of(attempt), home: home_folder(), list: Vec::new() };
        if self.can_split(attempt.action) {
            towline_wire::check_unambiguous(attempt.arguments, attempt.action.environment_path())
                .map_err(|error| format!("args can't be read: {error}"))?;
        }
        let arguments = Object::or_empty(attempt.arguments);
        match attempt.action {
            Action::Run { runner } => run::split(self.runners.get(runner), &arguments, &mut parts),
            Action::Agent { kind } => agent::split(kind, &arguments, &mut parts),
            Action::Hook { tool } => hook::split(tool, &arguments, &mut parts),
            Action::Tool { server, tool } => {
                if let Some(site) = self.servers.get(server) {
                    site.split(tool, &arguments, &mut parts);
                }
            }
            _ => {}
        }
        parts.finish();
        Ok(parts)
    }
}

fn home_folder() -> Option<PathBuf> {
    std::env::home_dir().map(|home| real_path(&home))
}

/// The home folder and those above it are no workspace, since `./**` would then mean everything.
fn as_workspace(folder: &Path, home: Option<&Path>) -> Option<PathBuf> {
    if !folder.is_absolute() {
        return None;
    }
    let folder = real_path(folder);
    let is_too_wide = folder.parent().is_none() || home.is_some_and(|home| home.starts_with(&folder));
    if is_too_wide { None } else { Some(folder) }
}

impl Parts {
    /// The action as one part. Making this does not block.
    pub(crate) fn whole() -> Self {
        Self { workspace: None, home: None, list: vec![Part::Whole] }
    }

    /// Whether a command surely runs in the workspace, if there is one.
    pub(crate) fn keeps_to_workspace(&self, command: &Command) -> bool {
        let Some(workspace) = &self.workspace else { return true };
        !command.folders.is_empty() && command.folders.iter().all(|folder| folder.starts_with(workspace))
    }

    fn finish(&mut self) {
        if self.list.len() > MAX_PARTS {
            self.list.truncate(MAX_PARTS);
            self.list.push(Part::Unreadable("it has too many parts"));
        }
        if self.list.iter().all(Part::is_incidental) {
            // With nothing else to decide, a lone `cd` is a command like any other.
            let inert = self.list.iter().find_map(|part| match part {
                Part::Inert(command) => Some(Part::Command(command.clone())),
                _ => None,
            });
            self.list.push(inert.unwrap_or(Part::Whole));
        }
    }

    /// Adds the parts of shell text that starts in `folder`, if that is known.
    fn add_shell_text(&mut self, text: &str, folder: Option<&Path>) {
        let script = towline_shell::read(text, Start { folder, home: self.home.as_deref() });
        if let Some(doubt) = script.doubt {
            self.list.push(Part::Unreadable(doubt));
        }
        for command in script.commands {
            self.add_command(command);
        }
    }

    fn add_command(&mut self, mut command: Command) {
        let program = command.words.first().cloned().unwrap_or_default();
        let is_tree = TREE_WRITERS.contains(&program.as_str());
        let may_be_written = !KNOWN_PROGRAMS.contains(&program.as_str());
        // A path stays relative where its folder is not known, and a glob such as `**/.env` must still match it.
        let rooted = |path: PathBuf| Path::new(UNKNOWN_FOLDER).join(path);
        let mut paths = Vec::new();
        paths.extend(command.writes.drain(..).map(rooted).map(|path| Part::Write { path, is_tree }));
        paths.extend(command.reads.drain(..).map(rooted).map(Part::Read));
        for path in command.operands.drain(..).map(rooted) {
            paths.extend(without_stars(&path).map(Part::read_operand));
            paths.push(Part::Operand { path, may_be_written });
        }
        for path in command.linked_writes.drain(..).filter(|path| self.is_own_name(path)) {
            paths.push(Part::Write { path, is_tree: false });
        }
        for path in command.linked_operands.drain(..).filter(|path| self.is_own_name(path)) {
            paths.push(Part::Operand { path, may_be_written });
        }
        paths.extend(command.searched.drain(..).map(Part::Search));
        let command = Box::new(command);
        self.list.push(if command.is_inert() { Part::Inert(command) } else { Part::Command(command) });
        self.list.extend(paths);
    }

    /// A file that is reached through a symlink also counts under the name that it was given, since that may be `.env`.
    /// Outside the workspace, such a name may be no more than another way into it.
    fn is_own_name(&self, named: &Path) -> bool {
        self.workspace.as_ref().is_none_or(|workspace| named.starts_with(workspace))
    }
}

/// A program's own pattern, as in `rg -g '.env*'`, may stand for the plain name of a guarded file.
fn without_stars(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    let plain = name.trim_matches('*');
    if plain == name || plain.is_empty() { None } else { Some(path.with_file_name(plain)) }
}

/// The folder in an action's argument `cwd`, if that is absolute.
fn current_folder(arguments: &Object) -> Option<PathBuf> {
    let folder = PathBuf::from(&*arguments.string("cwd")?);
    if folder.is_absolute() { Some(folder) } else { None }
}
