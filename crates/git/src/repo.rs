//! A repository to run commands in, with the settings that keep git from running any other program there.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::confinement::Confinement;
use crate::error::{Context, Error, Result};
use crate::lock::Lock;
use crate::object_id::ObjectId;
use crate::program::{self, Git, Output};

/// These hold for every command. An empty value means "off" to every version of git.
const SETTINGS: [&str; 7] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "core.fsync=reference",
    "core.filesRefLockTimeout=2000",
];

/// These keep a temporary index complete, and in one file.
const PLAIN_INDEX: [&str; 5] =
    ["core.splitIndex", "core.sparseCheckout", "index.sparse", "core.untrackedCache", "core.ignoreStat"];

/// Variables that start like this say where the user's config is, or how to reach a remote.
const USER_VARIABLES: [&str; 6] = ["GIT_CONFIG_", "GIT_SSH", "GIT_SSL_", "GIT_HTTP_", "GIT_PROXY_", "GIT_ALLOW_"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owner {
    /// Only the repository's own config is read, and we wrote that.
    Towline,
    /// The user's global and system config are read too.
    User,
}

#[derive(Clone)]
pub(crate) struct Repo {
    owner: Owner,
    folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    settings: Vec<(OsString, OsString)>,
    lock: Option<Lock>,
    confinement: Option<Confinement>,
}

impl Repo {
    /// The repository that git finds from this folder.
    pub(crate) fn around(owner: Owner, folder: &Path) -> Self {
        Self {
            owner,
            folder: folder.to_owned(),
            variables: Vec::new(),
            settings: Vec::new(),
            lock: None,
            confinement: None,
        }
    }

    pub(crate) fn at(owner: Owner, git_dir: &Path) -> Self {
        Self::around(owner, git_dir).with_variable("GIT_DIR", git_dir)
    }

    pub(crate) fn with_variable(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().to_owned()));
        self
    }

    pub(crate) fn with_setting(mut self, key: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.settings.push((key.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    pub(crate) fn with_lock(mut self, lock: Option<&Lock>) -> Self {
        self.lock = lock.cloned();
        self
    }

    pub(crate) fn with_confinement(mut self, confinement: Option<Confinement>) -> Self {
        self.confinement = confinement;
        self
    }

    pub(crate) fn in_folder(mut self, folder: &Path) -> Self {
        self.folder = folder.to_owned();
        self
    }

    pub(crate) fn with_work_tree(self, top: &Path) -> Self {
        self.in_folder(top).with_variable("GIT_WORK_TREE", top)
    }

    /// Uses this file in place of the repository's own index.
    pub(crate) fn with_index(mut self, index: &Path) -> Self {
        for key in PLAIN_INDEX {
            self = self.with_setting(key, "false");
        }
        self.with_variable("GIT_INDEX_FILE", index)
    }

    /// Also reads the objects in this folder.
    pub(crate) fn borrowing(self, objects: &Path) -> Self {
        let quoted = crate::names::quote(objects.as_os_str().as_bytes());
        self.with_variable("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted)
    }

    pub(crate) fn git(&self, subcommand: &'static str) -> Git {
        let is_users = self.owner == Owner::User;
        let mut command = program::command(|name| is_users && USER_VARIABLES.iter().any(|kept| name.starts_with(kept)));
        command.arg("-C").arg(&self.folder);
        for setting in SETTINGS {
            command.args(["-c", setting]);
        }
        if !is_users {
            command.env("GIT_CONFIG_GLOBAL", "/dev/null");
            command.env("GIT_CONFIG_NOSYSTEM", "1");
            command.env("GIT_ATTR_NOSYSTEM", "1");
            command.args(["-c", "core.excludesFile=/dev/null", "-c", "core.attributesFile=/dev/null"]);
        }
        // Unlike `-c`, this takes a key with `=` in it, and keeps a secret value out of the list of processes.
        for (number, (key, value)) in self.settings.iter().enumerate() {
            let variable = format!("TOWLINE_GIT_SETTING_{number}");
            let mut option = OsString::from("--config-env=");
            option.push(key);
            option.push(format!("={variable}"));
            command.arg(option).env(variable, value);
        }
        command.envs(self.variables.iter().map(|(name, value)| (name, value)));
        Git::new(command, subcommand, self.lock.clone(), self.confinement.clone())
    }

    /// The object that a revision names, if it names exactly one.
    pub(crate) async fn resolve(&self, revision: &str) -> Result<Option<ObjectId>> {
        let answer = self.git("rev-parse").args(["--verify", "--quiet", revision]).ask().await?;
        answer.map(|bytes| ObjectId::from_output(&bytes)).transpose()
    }

    /// The tree of a commit or of a tree.
    pub(crate) async fn tree_of(&self, id: &ObjectId) -> Result<ObjectId> {
        self.resolve(&format!("{id}^{{tree}}")).await?.ok_or_else(|| unknown("tree or commit", id))
    }

    pub(crate) async fn require_commit(&self, id: &ObjectId) -> Result<()> {
        match self.resolve(&format!("{id}^{{commit}}")).await? {
            Some(found) if found == *id => Ok(()),
            _ => Err(unknown("commit", id)),
        }
    }

    /// A commit counts as its own ancestor.
    pub(crate) async fn is_ancestor(&self, ancestor: &ObjectId, descendant: &ObjectId) -> Result<bool> {
        let question = self.git("merge-base").args(["--is-ancestor", ancestor.as_str(), descendant.as_str()]);
        Ok(question.ask().await?.is_some())
    }

    /// Those of the commits that are not in the history of another, each once, in the order given.
    pub(crate) async fn independent(&self, commits: &[ObjectId]) -> Result<Vec<ObjectId>> {
        let ids = commits.iter().map(ObjectId::as_str);
        let answer = self.git("merge-base").arg("--independent").args(ids).read_text().await?;
        let mut kept = Vec::new();
        for commit in commits {
            if answer.contains(commit.as_str()) && !kept.contains(commit) {
                kept.push(commit.clone());
            }
        }
        Ok(kept)
    }

    pub(crate) async fn is_branch_name(&self, name: &str) -> Result<bool> {
        if name.starts_with('-') || name == "HEAD" || name.contains('\0') {
            return Ok(false);
        }
        Ok(self.git("check-ref-format").arg(format!("refs/heads/{name}")).ask().await?.is_some())
    }

    /// Writes a pack file with all that `wanted` has and `known` lacks.
    pub(crate) async fn try_pack(
        &self,
        wanted: &ObjectId,
        known: &[&ObjectId],
        options: &[&str],
        pack: &Path,
    ) -> Result<Output> {
        let mut revisions = format!("{wanted}\n");
        for id in known {
            revisions.push_str(&format!("^{id}\n"));
        }
        let git = self.git("pack-objects").args(["--revs", "--stdout", "--quiet", "--delta-base-offset"]).args(options);
        git.input(revisions).try_write_to(File::create(pack).context("write", pack)?).await
    }

    /// Adds the objects of a pack file. Git works out each one's id afresh.
    pub(crate) async fn try_add_pack(&self, pack: &Path, options: &[&str]) -> Result<Output> {
        let file = File::open(pack).context("read", pack)?;
        self.git("index-pack").arg("--stdin").args(options).input_file(file).try_run().await
    }
}

fn unknown(kind: &str, id: &ObjectId) -> Error {
    Error::Invalid(format!("this task has no {kind} {id}: use an id that the task gave"))
}
