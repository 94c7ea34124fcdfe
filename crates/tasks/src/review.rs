//! What a person reviews: the changed files, their diff, and the approvals. It is of the files as they are at this moment.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use towline_base::{Error, TaskId};
use towline_gate::Approval;
use towline_git::{Change, ChangeKind, Checkout, ObjectId, Snapshot};
use towline_identity::{Caller, Scope};
use utoipa::ToSchema;

use crate::record::Record;
use crate::test_files::is_test_file;
use crate::worker::Order;
use crate::{Changes, NodeCall, Task, TaskState, Tasks, from_git};

/// A review lists so many of a task's approvals, the newest first.
const MAX_APPROVALS: usize = 200;
const MAX_IGNORED: usize = 100;

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = TaskReview)]
pub struct Review {
    pub task: Task,
    /// The git tree that this review is of. A merge that is given it takes no other.
    #[schema(value_type = String)]
    pub tree: ObjectId,
    pub files: Vec<ChangedFile>,
    /// The first 100 files and folders that git ignores. The check sees these, but they are not merged.
    pub ignored: Vec<String>,
    /// The newest 200 that were asked for the task, however they ended. This is empty without the scope `read`.
    pub approvals: Vec<Approval>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ChangedFile {
    pub path: String,
    /// Set when it is `renamed`.
    pub old_path: Option<String>,
    pub change: FileChange,
    /// Lines.
    pub added: u64,
    pub removed: u64,
    pub binary: bool,
    /// It looks like a test, or the check names it. So the change may be why the check passes.
    pub test: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileChange {
    Added,
    Modified,
    Deleted,
    Renamed,
}

/// A unified diff from a task's base to `tree`.
#[derive(Serialize, Deserialize)]
pub struct TaskDiff {
    pub tree: ObjectId,
    /// These are the files' own bytes, in whatever encoding.
    pub bytes: Vec<u8>,
    /// It goes on past the limit that was given.
    pub is_cut: bool,
}

impl TaskDiff {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into()
    }
}

impl ChangedFile {
    /// How much of it has changed, in words.
    pub fn lines(&self) -> String {
        match self {
            Self { binary: true, .. } => "binary".into(),
            Self { change: FileChange::Modified, added: 0, removed: 0, .. } => "mode".into(),
            Self { added, removed, .. } => format!("+{added} -{removed}"),
        }
    }

    fn new(change: Change, check: Option<&str>) -> Self {
        let was_test = change.old_path.as_ref().is_some_and(|path| is_test_file(path, check));
        Self {
            test: was_test || is_test_file(&change.path, check),
            path: change.path,
            old_path: change.old_path,
            change: match change.kind {
                ChangeKind::Added => FileChange::Added,
                ChangeKind::Modified => FileChange::Modified,
                ChangeKind::Deleted => FileChange::Deleted,
                ChangeKind::Renamed => FileChange::Renamed,
            },
            added: change.added,
            removed: change.removed,
            binary: change.is_binary,
        }
    }
}

impl Changes {
    pub fn of(files: &[ChangedFile]) -> Self {
        Self {
            files: files.len() as u64,
            test_files: files.iter().filter(|file| file.test).count() as u64,
            added: files.iter().map(|file| file.added).sum(),
            removed: files.iter().map(|file| file.removed).sum(),
        }
    }
}

/// Lists the files in which `tree` differs from a task's base.
pub(crate) async fn changed_files(
    checkout: &Checkout,
    task: &Task,
    tree: &ObjectId,
) -> Result<Vec<ChangedFile>, towline_git::Error> {
    let changes = checkout.changes(&task.base_commit, tree).await?;
    Ok(changes.into_iter().map(|change| ChangedFile::new(change, task.check.as_deref())).collect())
}

impl Tasks {
    pub async fn review(self: &Arc<Self>, caller: &Caller, prefix: &str) -> Result<Review, Error> {
        let Task { id, node, .. } = self.find(caller, prefix).await?;
        let mut review = if self.is_own(&node) {
            self.review_here(&id).await?
        } else {
            self.host.cluster.ask(&node, caller, &NodeCall::TaskReview { id: id.clone() }).await?
        };
        if caller.scopes.contains(&Scope::Read) {
            (review.approvals, _) = self.host.gate.approvals(None, Some(&id), None, MAX_APPROVALS).await?;
            for approval in &mut review.approvals {
                approval.mask_secrets();
            }
        }
        Ok(review)
    }

    /// Returns up to `limit` bytes of the diff of these paths, or with none of all files.
    pub async fn diff(
        self: &Arc<Self>,
        caller: &Caller,
        prefix: &str,
        paths: Vec<String>,
        limit: usize,
    ) -> Result<TaskDiff, Error> {
        let Task { id, node, .. } = self.find(caller, prefix).await?;
        if self.is_own(&node) {
            return self.diff_here(&id, &paths, limit).await;
        }
        self.host.cluster.ask(&node, caller, &NodeCall::TaskDiff { id, paths, limit }).await
    }

    pub(crate) async fn review_here(self: &Arc<Self>, id: &TaskId) -> Result<Review, Error> {
        let (task, checkout, Snapshot { tree, mut ignored }) = self.present_tree(id).await?;
        ignored.truncate(MAX_IGNORED);
        let files = changed_files(&checkout, &task, &tree).await.map_err(from_git)?;
        Ok(Review { task, tree, files, ignored, approvals: Vec::new() })
    }

    pub(crate) async fn diff_here(
        self: &Arc<Self>,
        id: &TaskId,
        paths: &[String],
        limit: usize,
    ) -> Result<TaskDiff, Error> {
        let (task, checkout, Snapshot { tree, .. }) = self.present_tree(id).await?;
        let diff = checkout.diff(&task.base_commit, &tree, paths, limit).await.map_err(from_git)?;
        Ok(TaskDiff { tree, bytes: diff.bytes, is_cut: diff.is_cut })
    }

    /// Returns a task with the tree of its files. The task is not `ready` unless that is the tree that was checked.
    async fn present_tree(self: &Arc<Self>, id: &TaskId) -> Result<(Task, Checkout, Snapshot), Error> {
        let record = self.record(id, None).await?;
        let checkout = self.checkout(&record);
        let Record { mut task, progress } = record;
        if !progress.has_checkout {
            return Err(Error::Conflict(format!("the task {id} is {}, and has no checkout", task.state.as_str())));
        }
        // The files of an update that is under way would be compared with the wrong base.
        let is_settled = task.state == TaskState::Merged || task.folder.is_none() || progress.update.is_some();
        let mut snapshot = match &task.tree {
            Some(tree) if is_settled => Snapshot { tree: tree.clone(), ignored: Vec::new() },
            _ => checkout.snapshot_with_ignored().await.map_err(from_git)?,
        };
        if task.state == TaskState::Ready && task.tree.as_ref() != Some(&snapshot.tree) {
            task = self.order(id, Order::Refresh).await?;
            if task.state == TaskState::Ready
                && let Some(checked) = task.tree.clone()
            {
                snapshot.tree = checked;
            }
        }
        Ok((task, checkout, snapshot))
    }
}
