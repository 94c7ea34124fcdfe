//! Turns the program of an agent into that of one task: it works in the task's checkout, and its sandbox lets it write that
//! in place of the user's own files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use towline_base::Error;
use towline_git::{Checkout, Source};
use towline_keeper::{Program, Sandbox};

use crate::record::Record;
use crate::{Task, Tasks, from_git};

impl Tasks {
    /// Returns a task's checkout. If its agent has a sandbox, git reads no more for a snapshot than the agent could.
    pub(crate) fn checkout(&self, Record { task, progress }: &Record) -> Checkout {
        let folder = self.host.folder.join(task.id.as_str());
        let checkout = Checkout::new(folder, progress.source.clone(), &task.id, &task.branch);
        match self.configured().agents.get(&task.agent).and_then(|agent| agent.program.sandbox.clone()) {
            Some(sandbox) => checkout
                .confined(Arc::new(move |folders| sandbox.confine_reading(folders).map_err(std::io::Error::other))),
            None => checkout,
        }
    }
}

/// Where a task's processes work.
pub(crate) struct Workplace<'a> {
    pub(crate) task: &'a Task,
    pub(crate) source: &'a Source,
    pub(crate) checkout: PathBuf,
    /// The checkout borrows git objects from these folders.
    pub(crate) shared_objects: Vec<PathBuf>,
}

impl Workplace<'_> {
    /// Returns the settings of the task's own process of an agent.
    pub(crate) fn agent(&self, configured: &towline_agents::Settings) -> towline_agents::Settings {
        let mut settings = configured.clone();
        settings.program = self.program(&configured.program);
        settings.chosen_mode.clone_from(&self.task.mode);
        settings.budget = self.task.budget;
        if self.task.model.is_some() {
            settings.model.clone_from(&self.task.model);
        }
        settings
    }

    /// Returns the shell for a set-up command or a check. Those run what the agent has written, so they get its sandbox and
    /// its variables, and no more.
    pub(crate) fn shell(&self, agent: &Program) -> Program {
        let Program { command, args, .. } = towline_runs::shell();
        Program { command, args, ..self.program(agent) }
    }

    fn program(&self, agent: &Program) -> Program {
        let mut program = agent.clone();
        program.cwd = Some(self.checkout.clone());
        program.env.insert("TOWLINE_TASK_ID".into(), self.task.id.to_string());
        // These would lead the agent's git to another repository than its checkout.
        program.withheld.extend(["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"].map(String::from));
        if let Some(sandbox) = &mut program.sandbox {
            self.narrow(sandbox, agent.cwd.as_deref());
            // git gives up on a global config that it can't read. The checkout has the user's name and address itself.
            program.env.entry("GIT_CONFIG_GLOBAL".into()).or_insert("/dev/null".into());
        }
        program
    }

    /// The agent's usual folder and the user's work tree can at most be read, and the user's `.git` not even that.
    fn narrow(&self, sandbox: &mut Sandbox, usual_folder: Option<&Path>) {
        let Source { root, git_dir, .. } = self.source;
        // The root may be a linked work tree, and the main one is then around the git folder.
        let main_tree = git_dir.parent().filter(|_| git_dir.ends_with(".git"));
        let work_trees: Vec<_> = main_tree.into_iter().chain([root.as_path()]).collect();
        let is_users = |path: &PathBuf| {
            Some(path.as_path()) == usual_folder || work_trees.iter().any(|tree| real(path).starts_with(tree))
        };
        let (users, others): (Vec<_>, Vec<_>) = sandbox.write.drain(..).partition(is_users);
        sandbox.write = others;
        sandbox.read.extend(users);
        sandbox.protected.push(git_dir.clone());
        for tree in work_trees {
            if sandbox.write.iter().any(|path| tree.starts_with(real(path))) {
                sandbox.protected.push(tree.into());
            }
        }
        sandbox.opens_cwd = false;
        sandbox.own_read.extend_from_slice(&self.shared_objects);
        sandbox.own_write = vec![self.checkout.clone()];
        if let Some(network) = &mut sandbox.network {
            network.owner.task = Some((self.task.id.clone(), self.checkout.clone()));
        }
    }
}

/// A path that is not there grants nothing, so it can stay as it is.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// Fails if git can't work in a checkout of `source`, since it has objects where the sandbox doesn't reach.
pub(crate) async fn require_readable_objects(source: &Source, sandbox: &Sandbox) -> Result<(), Error> {
    for folder in source.borrowed_objects().await.map_err(from_git)? {
        if !sandbox.read.iter().chain(&sandbox.write).any(|path| folder.starts_with(real(path))) {
            return Err(Error::Invalid(format!(
                "{} has git objects in {}, which the agent's sandbox can't read; if you set that up, add it to sandbox.read",
                source.root.display(),
                folder.display()
            )));
        }
    }
    Ok(())
}
