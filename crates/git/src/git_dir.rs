//! Builds the git folders of a task: `review.git`, `submodules.git` and the checkout's `.git`.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::checkout::Turn;
use crate::error::Result;
use crate::object_id::ObjectId;
use crate::repo::{Owner, Repo};
use crate::user::UserRepo;
use crate::{files, names};

/// These outrank any `.gitattributes`, so that none can make a diff hide a file's lines, or a snapshot drop the text
/// in `$Id: ... $`.
const REVIEW_ATTRIBUTES: &str = "* !diff -ident\n";
const AGENT_ATTRIBUTES: &str = "* -ident\n";

/// A submodule's files are not converted, so one that nobody has touched can never seem changed.
const SUBMODULE_ATTRIBUTES: &str = "* -text -ident !working-tree-encoding\n";

impl Turn<'_> {
    /// Makes an empty bare repository, for the same hash function as the user's.
    pub(crate) async fn init(&self, git_dir: &Path) -> Result<Repo> {
        files::create_folder(git_dir)?;
        let repo = Repo::at(Owner::Towline, git_dir).with_lock(Some(&self.lock));
        let format = format!("--object-format={}", self.checkout.source.commit.format());
        let init = repo.git("init").args(["--quiet", "--bare", "--template=", &format]);
        init.env("GIT_DEFAULT_REF_FORMAT", "files").run().await?;
        Ok(repo)
    }

    pub(crate) async fn build_review(&self, user: &UserRepo) -> Result<()> {
        let source = &self.checkout.source;
        let git_dir = self.checkout.review_dir();
        self.init(&git_dir).await?;
        write_alternates(&git_dir.join("objects"), &[source.git_dir.join("objects")])?;
        copy_shallow_list(&source.git_dir, &git_dir)?;
        files::write(&git_dir.join("info/exclude"), user.exclude_patterns(&source.root).await?)?;
        files::write(&git_dir.join("info/attributes"), REVIEW_ATTRIBUTES)?;
        set_identity(&self.review, user).await
    }

    /// Makes `submodules.git`, or the agent's repository for one submodule.
    pub(crate) async fn init_for_submodules(&self, git_dir: &Path) -> Result<Repo> {
        let repo = self.init(git_dir).await?;
        files::write(&git_dir.join("info/exclude"), files::read(&self.checkout.review_dir().join("info/exclude"))?)?;
        files::write(&git_dir.join("info/attributes"), SUBMODULE_ATTRIBUTES)?;
        Ok(repo)
    }

    /// Builds a `.git` folder, without an index, that is on the task's branch. The agent must not have it yet.
    pub(crate) async fn build_agent_git(
        &self,
        user: &UserRepo,
        git_dir: &Path,
        base: &ObjectId,
        head: &ObjectId,
    ) -> Result<Repo> {
        let checkout = self.checkout;
        let review_dir = checkout.review_dir();
        let repo = self.init(git_dir).await?;
        let borrowed = [checkout.source.git_dir.join("objects"), checkout.review_objects()];
        write_alternates(&git_dir.join("objects"), &borrowed)?;
        copy_shallow_list(&review_dir, git_dir)?;
        files::write(&git_dir.join("info/exclude"), files::read(&review_dir.join("info/exclude"))?)?;
        files::write(&git_dir.join("info/attributes"), AGENT_ATTRIBUTES)?;
        files::create_folder(&git_dir.join("hooks"))?;

        let listing = user.repo.git("for-each-ref").args(["--format=%(objectname) %(refname)", "refs/tags"]);
        let mut refs = listing.read().await?;
        if self.base_needs_branch(&refs).await? {
            refs.extend_from_slice(format!("{base} refs/heads/{}\n", checkout.source.base).as_bytes());
        }
        refs.extend_from_slice(format!("{head} refs/heads/{}\n", checkout.branch).as_bytes());
        files::write(&git_dir.join("packed-refs"), refs)?;
        files::write(&git_dir.join("HEAD"), format!("ref: refs/heads/{}\n", checkout.branch))?;

        set_identity(&repo, user).await?;
        for setting in [["gc.auto", "0"], ["maintenance.auto", "false"], ["core.bare", "false"]] {
            repo.git("config").args(setting).run().await?;
        }
        Ok(repo)
    }

    /// A tag or a short id already names the base in the checkout.
    async fn base_needs_branch(&self, tags: &[u8]) -> Result<bool> {
        let source = &self.checkout.source;
        let is_tag = String::from_utf8_lossy(tags).contains(&format!(" refs/tags/{}\n", source.base));
        if source.base_branch.is_none() && (is_tag || source.base == source.commit.short()) {
            return Ok(false);
        }
        // Git can't have both `a` and `a/b`.
        let base = Path::new(&source.base);
        let branch = Path::new(&self.checkout.branch);
        if base.starts_with(branch) || branch.starts_with(base) {
            return Ok(false);
        }
        self.review.is_branch_name(&source.base).await
    }
}

async fn set_identity(repo: &Repo, user: &UserRepo) -> Result<()> {
    let identity = user.identity();
    repo.git("config").args(["--", "user.name", &identity.name]).run().await?;
    repo.git("config").args(["--", "user.email", &identity.email]).run().await
}

/// Has a folder of objects borrow from others.
pub(crate) fn write_alternates(objects: &Path, borrowed: &[PathBuf]) -> Result<()> {
    let mut lines = Vec::new();
    for folder in borrowed {
        let path = folder.as_os_str().as_bytes();
        // Other programs than git read this file, and not all of them know quotes.
        if path.contains(&b'\n') {
            lines.extend_from_slice(names::quote(path).as_bytes());
        } else {
            lines.extend_from_slice(path);
        }
        lines.push(b'\n');
    }
    files::write(&objects.join("info/alternates"), lines)
}

/// A shallow clone lists the commits whose parents it lacks. One that borrows from it must know them all.
pub(crate) fn copy_shallow_list(from_git_dir: &Path, to_git_dir: &Path) -> Result<()> {
    let file = to_git_dir.join("shallow");
    let old = files::read(&file)?;
    let added = files::read(&from_git_dir.join("shallow"))?;
    let is_newline = |byte: &u8| *byte == b'\n';
    let lines: BTreeSet<&[u8]> = old.split_inclusive(is_newline).chain(added.split_inclusive(is_newline)).collect();
    let new = Vec::from_iter(lines).concat();
    if new == old { Ok(()) } else { files::write(&file, new) }
}
