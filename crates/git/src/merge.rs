//! Works out how a task's files merge with a base that has moved.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::checkout::{Checkout, Turn};
use crate::error::Result;
use crate::names::{self, Name};
use crate::object_id::ObjectId;
use crate::{commit, files};

/// Git puts this in the marker that ends each conflict, which tells our markers from any that a file had before.
const BASE_LABEL: &str = "towline-base";

/// A merge that has been worked out, and can be stored until it is applied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Update {
    /// The task's new base.
    pub tip: ObjectId,
    /// The merged files, with conflict markers.
    pub tree: ObjectId,
    /// The files with a conflict. Some have no markers, such as a binary file or one that the other side deleted.
    pub conflicts: Vec<String>,
    /// The task's files before the merge.
    pub old_tree: ObjectId,
}

impl Checkout {
    /// Merges the changes from `base` to `tip` into `tree`, whether or not `tip` descends from `base`. The checkout
    /// does not change.
    pub async fn plan_update(&self, base: &ObjectId, tip: &ObjectId, tree: &ObjectId) -> Result<Update> {
        let turn = self.turn().await?;
        turn.review.require_commit(base).await?;
        turn.review.require_commit(tip).await?;
        let old_tree = turn.review.tree_of(tree).await?;
        let user = turn.user().await?;
        turn.refuse_filters(&user, tip, "the base has them now, so push the task and merge it yourself").await?;

        let tip_tree = turn.review.tree_of(tip).await?;
        let change = commit::make(&turn.review, &user, &tip_tree, std::slice::from_ref(base), BASE_LABEL).await?;
        let (tree, conflicts) = turn.cherry_pick(&change, &old_tree).await?;
        let conflicts = conflicts.iter().map(|name| names::to_text(name)).collect();
        Ok(Update { tip: tip.clone(), tree, conflicts, old_tree })
    }

    /// Those of the paths whose files in this tree still have the conflict markers of an update.
    pub async fn unresolved(&self, tree: &ObjectId, paths: &[String]) -> Result<Vec<String>> {
        let review = self.review()?;
        let entries = review.tree_entries(&review.tree_of(tree).await?).await?;
        let mut unresolved = Vec::new();
        for path in paths {
            let Some(entry) = entries.get(&names::from_text(path)).filter(|entry| !entry.is_submodule()) else {
                continue;
            };
            let search = review.git("grep").args(["-h", "--text", "-E", "-e", "^(<{7}|>{7})", entry.id.as_str()]);
            if search.ask().await?.is_some_and(|lines| has_our_markers(&String::from_utf8_lossy(&lines))) {
                unresolved.push(path.clone());
            }
        }
        Ok(unresolved)
    }
}

impl Turn<'_> {
    /// Applies a commit's changes to a tree, and gives the result and the files with conflicts.
    ///
    /// `git merge-tree` does this only from version 2.38. This uses the same merge in a repository with an empty work
    /// tree, where git writes only the files that change.
    async fn cherry_pick(&self, change: &ObjectId, tree: &ObjectId) -> Result<(ObjectId, BTreeSet<Name>)> {
        let scratch = self.scratch()?;
        let work_tree = scratch.path().join("files");
        files::create_folder(&work_tree)?;
        let repo = self.init(&scratch.path().join("git")).await?;
        let repo =
            repo.with_work_tree(&work_tree).with_variable("GIT_OBJECT_DIRECTORY", self.checkout.review_objects());
        repo.git("read-tree").arg(tree.as_str()).run().await?;

        let output =
            repo.git("cherry-pick").args(["--no-commit", "--strategy=ort", change.as_str()]).try_read().await?;
        let mut conflicts = BTreeSet::new();
        let merged = if output.status.success() {
            repo.git("write-tree").read_id().await?
        } else if output.status.code() == Some(1) {
            conflicts = repo.unmerged_files().await?;
            repo.resolve("AUTO_MERGE").await?.ok_or_else(|| output.failure())?
        } else {
            return Err(output.failure());
        };
        self.remove(work_tree).await?;
        Ok((merged, conflicts))
    }
}

/// The marker that opens a conflict has no label of ours, so it counts only if no other marker closes it.
fn has_our_markers(lines: &str) -> bool {
    let mut is_open = false;
    for line in lines.lines() {
        if line.starts_with('>') {
            if line.contains(&format!("({BASE_LABEL})")) {
                return true;
            }
            is_open = false;
        } else if line.trim_start_matches('<').starts_with(" HEAD") {
            if is_open {
                return true;
            }
            is_open = true;
        }
    }
    is_open
}
