//! Finds where a branch is checked out among the user's work trees, and whether git is busy with it.
//!
//! `git worktree list` can't say this: it leaves out a branch that is being rebased, and it has the wrong path for a
//! work tree whose git folder is kept elsewhere.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::error::{Context, Error, Result};
use crate::inspect::Source;
use crate::repo::{Owner, Repo};
use crate::{files, names};

/// Editors run `git status` all the time, and that locks the index for a moment.
const WAIT_FOR_LOCK_FILES: Duration = Duration::from_secs(2);

/// Files that name the branch that an operation will go back to, while `HEAD` is detached.
const BRANCH_HOLDERS: [(&str, &str); 4] = [
    ("rebase-merge/head-name", "rebase"),
    ("rebase-merge/update-refs", "rebase"),
    ("rebase-apply/head-name", "rebase"),
    ("BISECT_START", "bisect"),
];

/// Files that exist while an operation is in progress on the branch that is checked out.
const OPERATIONS: [(&str, &str); 3] =
    [("MERGE_HEAD", "merge"), ("rebase-apply", "`git am`"), ("sequencer", "cherry-pick or revert")];

/// These are refs, so they need not be files.
const OPERATION_REFS: [(&str, &str); 2] = [("CHERRY_PICK_HEAD", "cherry-pick"), ("REVERT_HEAD", "revert")];

pub(super) struct Worktree {
    pub(super) git_dir: PathBuf,
    pub(super) top: PathBuf,
}

/// The work tree that has the branch checked out, if one has. It is a conflict if git is busy with the branch.
pub(super) async fn find(source: &Source, branch: &str) -> Result<Option<Worktree>> {
    let full_name = format!("refs/heads/{branch}");
    let mut lock_files = vec![source.git_dir.join(format!("{full_name}.lock"))];
    let mut found: Option<Worktree> = None;
    for git_dir in git_dirs(source)? {
        let repo = Repo::at(Owner::User, &git_dir);
        for (file, operation) in BRANCH_HOLDERS {
            let text = files::read(&git_dir.join(file))?;
            if String::from_utf8_lossy(&text).lines().any(|line| line == full_name || line == branch) {
                let top = top_of(source, &repo, &git_dir).await?;
                return Err(busy(operation, top.as_ref().unwrap_or(&git_dir)));
            }
        }
        let head = repo.git("symbolic-ref").args(["--quiet", "HEAD"]).ask().await?;
        if head != Some(format!("{full_name}\n").into_bytes()) {
            continue;
        }
        let Some(top) = top_of(source, &repo, &git_dir).await? else {
            continue;
        };
        if !files::exists(&top.join(".git"))? {
            return Err(Error::Conflict(format!(
                "{branch} is checked out in {}, which is gone: run `git worktree prune`, or `git worktree repair` \
                 in its new place, and merge again",
                top.display()
            )));
        }
        if let Some(other) = &found {
            return Err(Error::Conflict(format!(
                "{branch} is checked out in both {} and {}: switch one of them to another branch, and merge again",
                other.top.display(),
                top.display()
            )));
        }
        refuse_operations(&repo, &git_dir, &top).await?;
        lock_files.extend([git_dir.join("index.lock"), git_dir.join("HEAD.lock")]);
        found = Some(Worktree { git_dir, top });
    }
    wait_for(&lock_files).await?;
    Ok(found)
}

/// The git folder of each work tree.
fn git_dirs(source: &Source) -> Result<Vec<PathBuf>> {
    let mut git_dirs = vec![source.git_dir.clone()];
    let linked = source.git_dir.join("worktrees");
    if let Some(entries) = files::if_present(fs::read_dir(&linked)).context("read", &linked)? {
        for entry in entries {
            let git_dir = entry.context("read", &linked)?.path();
            if files::exists(&git_dir.join("HEAD"))? && files::exists(&git_dir.join("gitdir"))? {
                git_dirs.push(git_dir);
            }
        }
    }
    Ok(git_dirs)
}

/// A bare repository has no top.
async fn top_of(source: &Source, repo: &Repo, git_dir: &Path) -> Result<Option<PathBuf>> {
    let path_in = |line: &[u8]| git_dir.join(names::as_path(line.strip_suffix(b"\n").unwrap_or(line)));
    if git_dir != source.git_dir {
        return Ok(path_in(&files::read(&git_dir.join("gitdir"))?).parent().map(Path::to_owned));
    }
    if repo.git("rev-parse").arg("--is-bare-repository").read_text().await? == "true" {
        return Ok(None);
    }
    if let Some(line) = repo.git("config").args(["--get", "core.worktree"]).ask().await? {
        return Ok(Some(path_in(&line)));
    }
    // After `git init --separate-git-dir`, only the work tree knows where its git folder is.
    let asked = Repo::around(Owner::User, &source.root).git("rev-parse").arg("--absolute-git-dir").try_read().await?;
    if asked.status.success() && path_in(&asked.stdout) == git_dir {
        return Ok(Some(source.root.clone()));
    }
    if git_dir.ends_with(".git") {
        return Ok(git_dir.parent().map(Path::to_owned));
    }
    Err(Error::Conflict(format!(
        "the base is checked out in the main work tree of {}, and git does not record where that is: switch it to \
         another branch, and merge again",
        git_dir.display()
    )))
}

async fn refuse_operations(repo: &Repo, git_dir: &Path, top: &Path) -> Result<()> {
    for (file, operation) in OPERATIONS {
        if files::exists(&git_dir.join(file))? {
            return Err(busy(operation, top));
        }
    }
    for (name, operation) in OPERATION_REFS {
        if repo.resolve(name).await?.is_some() {
            return Err(busy(operation, top));
        }
    }
    Ok(())
}

fn busy(operation: &str, place: &Path) -> Error {
    Error::Conflict(format!("a {operation} is in progress in {}: finish or abort it, and merge again", place.display()))
}

/// A lock file that stays may belong to a command of the user's, so only they can delete it.
async fn wait_for(lock_files: &[PathBuf]) -> Result<()> {
    let deadline = Instant::now() + WAIT_FOR_LOCK_FILES;
    for file in lock_files {
        while files::exists(file)? {
            if Instant::now() >= deadline {
                return Err(Error::Conflict(format!(
                    "another git command is running, or one was killed: if none is running, delete {}; then merge \
                     again",
                    file.display()
                )));
            }
            sleep(Duration::from_millis(20)).await;
        }
    }
    Ok(())
}
