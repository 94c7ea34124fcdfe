//! Finds a folder's repository and the base of a new task, and refuses what a task can't work on.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result, plain_text};
use crate::object_id::ObjectId;
use crate::program::{self, Git, LEAST_VERSION};
use crate::repo::{Owner, Repo};
use crate::user::UserRepo;
use crate::{filters, names, submodules};

const LONGEST_BASE: usize = 1000;

/// Where a task's work comes from, and where it goes back to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// The real top of the work tree that was named, which may be a linked one, or else the bare repository.
    pub root: PathBuf,
    /// The real path of the git folder that all of the repository's work trees share.
    pub git_dir: PathBuf,
    /// The base as people say it: `main`, `v1.0`, `origin/main`, or a short id if it is no ref.
    pub base: String,
    /// The base's name, if it is a local branch.
    pub base_branch: Option<String>,
    /// Where the base was when it was inspected.
    pub commit: ObjectId,
}

impl Source {
    /// The real folders outside the repository's own `objects` in which it has objects, as after `git clone --shared`.
    /// Whoever can write the repository chooses these, so they must open nothing to a sandbox.
    pub async fn borrowed_objects(&self) -> Result<Vec<PathBuf>> {
        let mut borrowed = Vec::new();
        for folder in UserRepo::open(&self.git_dir, None).await?.object_folders().await? {
            let real = folder.canonicalize().context("open", &folder)?;
            if real != self.git_dir.join("objects") {
                borrowed.push(real);
            }
        }
        Ok(borrowed)
    }
}

/// Looks at the repository that `folder` is in, and changes nothing. Without a `base`, it takes what is checked out.
pub async fn inspect(folder: &Path, base: Option<&str>) -> Result<Source> {
    check_version().await?;
    let folder = real_folder(folder)?;
    let repo = Repo::around(Owner::User, &folder);
    let (root, git_dir) = locate(&repo, &folder).await?;
    let user = UserRepo::open(&git_dir, None).await?;
    refuse_partial_clone(&user, &root)?;

    let (commit, full_name) = find_base(&repo, &root, base).await?;
    let scratch = tempfile::tempdir().context("create a folder in", &std::env::temp_dir())?;
    if let Some(cause) = filters::describe(&filters::find(&user.repo, &commit, scratch.path()).await?) {
        return Err(Error::Invalid(format!("{cause}; choose a repository or a base without them")));
    }
    submodules::find(&user, &root, &commit, Error::Invalid).await?;

    let base_branch = full_name.strip_prefix("refs/heads/").map(str::to_owned);
    let base = if let Some(branch) = &base_branch {
        branch.clone()
    } else if full_name.starts_with("refs/") {
        repo.git("rev-parse").args(["--abbrev-ref=strict", &full_name]).read_text().await?
    } else {
        commit.short().to_owned()
    };
    Ok(Source { root, git_dir, base, base_branch, commit })
}

async fn check_version() -> Result<()> {
    let said = Git::new(program::command(|_| false), "version", None, None).read_text().await?;
    let mut numbers = said.trim_start_matches("git version ").split('.').map(str::parse::<u32>);
    if let (Some(Ok(major)), Some(Ok(minor))) = (numbers.next(), numbers.next())
        && (major, minor) >= LEAST_VERSION
    {
        return Ok(());
    }
    let (major, minor) = LEAST_VERSION;
    Err(Error::Failed(format!("{} is too old for tasks: install git {major}.{minor} or later", plain_text(&said, 80))))
}

fn real_folder(folder: &Path) -> Result<PathBuf> {
    let shown = folder.display();
    let cause = match folder.canonicalize() {
        Ok(real) if real.is_dir() => return Ok(real),
        Ok(_) => format!("{shown} is not a folder"),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => format!("the folder {shown} does not exist"),
        Err(error) => format!("could not open the folder {shown} ({error})"),
    };
    Err(Error::Invalid(format!("{cause}: name a folder in a git repository")))
}

/// Finds the top of the work tree, and the shared git folder.
async fn locate(repo: &Repo, folder: &Path) -> Result<(PathBuf, PathBuf)> {
    let shown = folder.display();
    let kind = repo.git("rev-parse").args(["--is-bare-repository", "--is-inside-work-tree"]).try_read().await?;
    if kind.stderr.contains("not a git repository") {
        return Err(Error::Invalid(format!(
            "{shown} is not in a git repository: name a folder that is, or run `git init` there and make a commit"
        )));
    }
    if !kind.status.success() {
        return Err(Error::Invalid(format!("git can't use the repository at {shown}: {}", kind.last_words())));
    }
    let git_dir = ask_for_path(repo, folder, "--git-common-dir").await?;
    let root = match &kind.stdout[..] {
        b"true\nfalse\n" => git_dir.clone(),
        b"false\ntrue\n" => ask_for_path(repo, folder, "--show-toplevel").await?,
        _ => return Err(Error::Invalid(format!("{shown} is git's own folder: name the repository's work tree"))),
    };
    // With `core.worktree`, a repository could pass for the one whose folder it names.
    if root != folder {
        let at_top = ask_for_path(&Repo::around(Owner::User, &root), &root, "--git-common-dir").await;
        if at_top.ok().as_ref() != Some(&git_dir) {
            return Err(Error::Invalid(format!(
                "the repository at {shown} has its files in {}, which tasks can't follow: unset core.worktree",
                root.display()
            )));
        }
    }
    Ok((root, git_dir))
}

pub(crate) async fn ask_for_path(repo: &Repo, folder: &Path, option: &str) -> Result<PathBuf> {
    let line = repo.git("rev-parse").arg(option).read().await?;
    let path = folder.join(names::as_path(line.strip_suffix(b"\n").unwrap_or(&line)));
    let real = path.canonicalize().context("open", &path)?;
    if real.to_str().is_none() {
        return Err(Error::Invalid(format!("the path {} is not UTF-8: rename the repository", real.display())));
    }
    Ok(real)
}

/// A partial clone fetches objects when they are needed, and the task's repositories have no remote to ask.
fn refuse_partial_clone(user: &UserRepo, root: &Path) -> Result<()> {
    let has_promisor = user.section("remote").any(|set| set.key == b"promisor" && set.value != b"false");
    if has_promisor || user.value("extensions.partialclone").is_some() {
        return Err(Error::Invalid(format!(
            "{} is a partial clone, which tasks can't use: clone it again without --filter",
            root.display()
        )));
    }
    Ok(())
}

/// Finds the base's commit, and its full name if it is a ref. A branch wins over a tag of the same name.
async fn find_base(repo: &Repo, root: &Path, base: Option<&str>) -> Result<(ObjectId, String)> {
    let given = base.unwrap_or("HEAD");
    let is_plausible = !given.is_empty()
        && given.len() <= LONGEST_BASE
        && !given.starts_with(['-', '^'])
        && !given.contains(char::is_control);
    if is_plausible {
        for revision in [format!("refs/heads/{given}"), given.to_owned()] {
            let peeled = format!("{revision}^{{commit}}");
            // Git gives up with another status on some unknown names, such as `@{upstream}` when there is none.
            let found = repo.git("rev-parse").args(["--verify", "--quiet", &peeled]).try_read().await?;
            if found.status.success() {
                let naming = repo.git("rev-parse").args(["--verify", "--symbolic-full-name", &revision]);
                return Ok((ObjectId::from_output(&found.stdout)?, naming.read_text().await?));
            }
        }
    }
    let root = root.display();
    Err(Error::Invalid(match base {
        None => format!("the current branch of {root} has no commit yet: make a first commit, or name another base"),
        Some(_) if repo.git("rev-list").args(["--all", "--max-count=1"]).read().await?.is_empty() => {
            format!("{root} has no commit yet: make a first commit")
        }
        Some(_) => {
            let shown = plain_text(given, 100);
            format!("{root} has no branch, tag or commit {shown:?}: name one that it has as the base")
        }
    }))
}
