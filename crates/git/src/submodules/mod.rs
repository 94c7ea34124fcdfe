//! Gives a checkout the files of the submodules that the user has initialised, to build against.
//!
//! Each one's commit is copied into `submodules.git` without its history, so the user's `git gc` can't take it away.
//! The agent gets a shallow repository for it in `.git/modules`, which we never open.

mod changes;

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::checkout::Turn;
use crate::disk::{Disk, Found};
use crate::error::{Context, Error, Result};
use crate::names::{self, Name};
use crate::object_id::ObjectId;
use crate::repo::{Owner, Repo};
use crate::state::State;
use crate::user::UserRepo;
use crate::{files, filters, git_dir, inspect};

pub(crate) struct Submodule {
    /// Its path from the top of the checkout, and from the top of the repository that it is in.
    path: Name,
    name: Name,
    /// The git folder of the repository that it is in, from the agent's `.git`.
    parent_git_dir: PathBuf,
    commit: ObjectId,
    /// The user's folder of objects, and the ids of those that the commit needs.
    objects: PathBuf,
    object_ids: Vec<u8>,
}

impl Submodule {
    fn git_dir(&self) -> PathBuf {
        self.parent_git_dir.join("modules").join(names::as_path(&self.name))
    }
}

/// The submodules of a commit that are checked out under `root`, each before those that are nested in it.
pub(crate) async fn find(
    user: &UserRepo,
    root: &Path,
    commit: &ObjectId,
    refusal: fn(String) -> Error,
) -> Result<Vec<Submodule>> {
    let mut found = Vec::new();
    let mut parents = vec![(Name::new(), PathBuf::new(), user.repo.tree_entries(commit).await?)];
    while let Some((parent, parent_git_dir, entries)) = parents.pop() {
        for (name, entry) in entries.into_iter().filter(|(_, entry)| entry.is_submodule()) {
            let path = names::inside(&parent, &name);
            let folder = root.join(names::as_path(&path));
            if !files::exists(&folder.join(".git"))? {
                continue;
            }
            let own = Repo::around(Owner::User, &folder);
            let objects = inspect::ask_for_path(&own, &folder, "--git-common-dir").await?.join("objects");
            // The submodule's own config could have git fetch what is missing.
            let repo = user.repo.clone().borrowing(&objects);
            let commit = entry.id;
            let options = ["--objects", "--no-object-names", "--no-walk", commit.as_str()];
            let listing = repo.git("rev-list").args(options).try_read().await?;
            let shown = names::list([&path]);
            if !listing.status.success() {
                return Err(refusal(format!(
                    "your copy of the submodule {shown} lacks the commit {commit}, which the base needs: check out the \
                     base in {}, and run `git submodule update --recursive`",
                    root.display()
                )));
            }
            let scratch = tempfile::tempdir().context("create a folder in", &std::env::temp_dir())?;
            if let Some(cause) = filters::describe(&filters::find(&repo, &commit, scratch.path()).await?) {
                return Err(refusal(format!("in the submodule {shown}, {cause}; run `git submodule deinit` on it")));
            }
            let entries = repo.tree_entries(&commit).await?;
            let parent_git_dir = parent_git_dir.clone();
            let submodule = Submodule { path, name, parent_git_dir, commit, objects, object_ids: listing.stdout };
            parents.push((submodule.path.clone(), submodule.git_dir(), entries));
            found.push(submodule);
        }
    }
    Ok(found)
}

impl Turn<'_> {
    fn submodule_store(&self) -> Repo {
        Repo::at(Owner::Towline, &self.checkout.submodules_dir()).with_lock(Some(&self.lock))
    }

    /// The paths of the submodules that have their files.
    fn filled_submodules(&self) -> Result<BTreeSet<Name>> {
        Ok(self.checkout.read(State::Submodules)?.split_terminator('\0').map(names::from_text).collect())
    }

    /// Puts the files in each submodule's folder that is empty, all at once. The agent must not be running.
    pub(crate) async fn fill_submodules(&self, submodules: &[Submodule]) -> Result<()> {
        let top = self.checkout.path();
        let store = self.submodule_store();
        let mut filled = String::new();
        for submodule in submodules {
            filled.push_str(&format!("{}\0", names::to_text(&submodule.path)));
            let mut disk = Disk::new(&top);
            if disk.look(&submodule.path)? != Found::Folder || !disk.is_empty(&submodule.path)? {
                continue;
            }
            let copy = store.clone().borrowing(&submodule.objects).git("pack-objects").args(["--quiet", "--window=0"]);
            let pack = self.checkout.submodules_dir().join("objects/pack/pack");
            copy.arg(pack).input(submodule.object_ids.clone()).run().await?;

            let scratch = self.scratch()?;
            let folder = scratch.path().join("files");
            let git_dir = top.join(".git").join(submodule.git_dir());
            files::write(&folder.join(".git"), [b"gitdir: ", git_dir.as_os_str().as_bytes(), b"\n"].concat())?;
            let repo = store.clone().with_work_tree(&folder).with_index(&scratch.path().join("index"));
            repo.git("read-tree").args(["--reset", "-u", submodule.commit.as_str()]).run().await?;
            files::rename(&folder, &disk.path(&submodule.path))?;
        }
        self.checkout.write(State::Submodules, &filled)
    }

    /// Adds the submodules' repositories to a `.git` folder that the agent does not have yet.
    pub(crate) async fn build_submodule_gits(&self, agent_git: &Path, submodules: &[Submodule]) -> Result<()> {
        for submodule in submodules {
            let git_dir = agent_git.join(submodule.git_dir());
            let repo = self.init_for_submodules(&git_dir).await?;
            git_dir::write_alternates(&git_dir.join("objects"), &[self.checkout.submodules_dir().join("objects")])?;
            files::write(&git_dir.join("HEAD"), format!("{}\n", submodule.commit))?;
            files::write(&git_dir.join("shallow"), format!("{}\n", submodule.commit))?;
            repo.git("read-tree").arg(submodule.commit.as_str()).run().await?;
            repo.git("config").args(["core.bare", "false"]).run().await?;

            // So `git submodule update` restores these, and does not try to fetch the others.
            let parent = Repo::at(Owner::Towline, &agent_git.join(&submodule.parent_git_dir));
            let pattern = [b":(literal)", &submodule.name[..]].concat();
            let activate = parent.with_lock(Some(&self.lock)).git("config").args(["--add", "submodule.active"]);
            activate.arg(names::as_path(&pattern)).run().await?;
        }
        Ok(())
    }
}
