//! Refuses the agent's changes to submodules, and makes way for those of an update.

use std::collections::BTreeSet;

use super::Submodule;
use crate::checkout::Turn;
use crate::disk::{Disk, Found};
use crate::entries::{Difference, Entries};
use crate::error::{Error, Result};
use crate::files::blocking;
use crate::merge::Update;
use crate::names::{self, Name};
use crate::object_id::ObjectId;
use crate::snapshot::WorkTree;
use crate::state::State;

impl Turn<'_> {
    /// `committed` is how `head`, the agent's last commit, differs from the base.
    pub(crate) async fn refuse_submodule_changes(
        &self,
        base: &Entries,
        head: &ObjectId,
        committed: &[Difference],
    ) -> Result<()> {
        let base_commit = self.checkout.read_commit(State::Base)?;
        let mut changed = self.changes_in_submodules(base).await?;
        for file in committed {
            let was_submodule = file.old.as_ref().is_some_and(|entry| entry.is_submodule());
            // An older commit can differ without the agent having changed anything.
            if was_submodule && self.review.is_ancestor(&base_commit, head).await? {
                changed.insert(file.name.clone());
            }
        }
        if changed.is_empty() {
            return Ok(());
        }
        Err(Error::Conflict(format!(
            "a task can't change a submodule: {}; move new files out of it, restore the rest with `git checkout {} -- \
             FOLDER` for each and `git submodule update --force --recursive`, and commit that",
            names::list(changed),
            base_commit.short()
        )))
    }

    async fn changes_in_submodules(&self, base: &Entries) -> Result<BTreeSet<Name>> {
        let filled = self.filled_submodules()?;
        let store = self.submodule_store();
        let top = self.checkout.path();
        let mut disk = Disk::new(&top);
        let mut changed = BTreeSet::new();
        let mut waiting = submodules_in(b"", base);
        while let Some((path, commit)) = waiting.pop() {
            if disk.look(&path)? != Found::Folder {
                changed.insert(path);
            } else if !filled.contains(&path) {
                refuse_files(Disk::new(&top), path).await?;
            } else {
                let base = store.tree_entries(&commit).await?;
                let index = self.checkout.submodules_dir().join(format!("index-{commit}"));
                // A new `.gitignore` can't hide other changes by ignoring itself.
                let also_tracked = vec![b".gitignore".to_vec()];
                let work = WorkTree { repo: &store, top: &disk.path(&path), index, base: &base, also_tracked };
                let tree = self.record(&work).await.map(|snapshot| snapshot.tree).map_err(|error| match error {
                    Error::Conflict(why) => {
                        Error::Conflict(format!("in the submodule {}, {why}", names::list([&path])))
                    }
                    other => other,
                })?;
                let differences = store.differences(&commit, &tree).await?;
                changed.extend(differences.iter().map(|file| names::inside(&path, &file.name)));
                waiting.extend(submodules_in(&path, &base));
            }
        }
        Ok(changed)
    }

    /// The folders that an update must empty: those of the submodules that it moves, adds or removes, and of those
    /// that the user has since initialised or deinitialised.
    pub(crate) async fn outdated_submodules(&self, update: &Update, wanted: &[Submodule]) -> Result<BTreeSet<Name>> {
        let clashes = changed_submodules(self.review.differences(&update.tip, &update.tree).await?);
        if !clashes.is_empty() {
            return Err(Error::Conflict(format!(
                "the task's files clash with a submodule of the base: {}; move them elsewhere, and update again",
                names::list(clashes)
            )));
        }
        let mut outdated = changed_submodules(self.review.differences(&update.old_tree, &update.tree).await?);
        let wanted: BTreeSet<Name> = wanted.iter().map(|submodule| submodule.path.clone()).collect();
        outdated.extend(self.filled_submodules()?.symmetric_difference(&wanted).cloned());
        Ok(outdated)
    }
}

async fn refuse_files(disk: Disk, folder: Name) -> Result<()> {
    let files = blocking(move || disk.files_in(&folder)).await?;
    if files.is_empty() {
        return Ok(());
    }
    Err(Error::Conflict(format!(
        "a submodule that the user has not initialised must stay empty: {}; move the files out of it",
        names::list(files)
    )))
}

fn submodules_in(folder: &[u8], entries: &Entries) -> Vec<(Name, ObjectId)> {
    let submodules = entries.iter().filter(|(_, entry)| entry.is_submodule());
    submodules.map(|(name, entry)| (names::inside(folder, name), entry.id.clone())).collect()
}

fn changed_submodules(differences: Vec<Difference>) -> BTreeSet<Name> {
    let has_submodule = |file: &Difference| file.old.iter().chain(&file.new).any(|entry| entry.is_submodule());
    differences.into_iter().filter(has_submodule).map(|file| file.name).collect()
}
