//! A user's repository with a task, and short ways to act as the user or the agent.

use std::fmt::Debug;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use towline_git::{Checkout, Error, Landing, Message, ObjectId, Source, Update, inspect};

pub(crate) const BRANCH: &str = "towline/fix";

/// Runs a script that must succeed, and gives what it printed. Git has no global config, as in a sandbox.
#[track_caller]
pub(crate) fn sh(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{script}\n{stdout}{}", String::from_utf8_lossy(&output.stderr));
    stdout.trim_end().to_owned()
}

pub(crate) fn write_script(path: &Path, body: &str) {
    // A shell writes it, since a file that one of our threads has open for writing can't be run by another.
    let written =
        Command::new("sh").args(["-c", "printf '#!/bin/sh\\n%s\\n' \"$1\" > \"$0\""]).arg(path).arg(body).status();
    assert!(written.unwrap().success());
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

pub(crate) fn message() -> Message {
    Message { fallback: "Do the task".into(), trailers: "Task: t1".into() }
}

#[track_caller]
pub(crate) fn assert_conflict<T: Debug>(result: Result<T, Error>, part: &str) {
    assert!(matches!(&result, Err(Error::Conflict(text)) if text.contains(part)), "no {part:?} in {result:?}");
}

#[track_caller]
pub(crate) fn assert_invalid<T: Debug>(result: Result<T, Error>, part: &str) {
    assert!(matches!(&result, Err(Error::Invalid(text)) if text.contains(part)), "no {part:?} in {result:?}");
}

pub(crate) const IDENTITY: &str = "git config user.name 'Ada L'; git config user.email ada@example.org";

/// The user's repository. Its `main` has the files `a`, `b` and `dir/c`, and ignores `*.log`.
pub(crate) struct User {
    pub(crate) top: PathBuf,
    pub(crate) repo: PathBuf,
    _temporary: TempDir,
}

impl User {
    pub(crate) fn new() -> Self {
        Self::with_options("")
    }

    pub(crate) fn with_options(init_options: &str) -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let top = temporary.path().canonicalize().unwrap();
        let files = "mkdir dir; seq 1 9 > a; echo b > b; seq 20 40 > dir/c; echo '*.log' > .gitignore";
        let init = format!("git init -q --template= -b main {init_options} project; cd project; {IDENTITY}");
        sh(&top, &format!("{init}; git config maintenance.auto false; {files}; git add -A; git commit -qm first"));
        Self { repo: top.join("project"), top, _temporary: temporary }
    }

    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        sh(&self.repo, script)
    }

    #[track_caller]
    pub(crate) fn commit(&self, script: &str) {
        self.sh(&format!("{script}; git add -A; git commit -qm 'By the user'"));
    }

    /// All that the user could lose: refs, the index and every file.
    pub(crate) fn state(&self) -> String {
        let files = "find . -name .git -prune -o -type f -exec cksum {} + | sort";
        self.sh(&format!("git for-each-ref refs/heads refs/tags refs/remotes refs/stash; git ls-files -s; {files}"))
    }

    pub(crate) async fn task(&self) -> Task {
        self.task_in(&self.repo, None, "t1").await
    }

    pub(crate) async fn task_in(&self, folder: &Path, base: Option<&str>, id: &str) -> Task {
        let task = self.uncreated_task(inspect(folder, base).await.unwrap(), id);
        task.checkout.create().await.unwrap();
        task
    }

    pub(crate) fn uncreated_task(&self, source: Source, id: &str) -> Task {
        let folder = self.top.join("the: tasks").join(id);
        let checkout = Checkout::new(folder.clone(), source.clone(), id, BRANCH);
        Task { checkout, folder, base: source.commit.clone(), source }
    }
}

pub(crate) struct Task {
    pub(crate) checkout: Checkout,
    pub(crate) folder: PathBuf,
    pub(crate) source: Source,
    pub(crate) base: ObjectId,
}

impl Task {
    /// Acts as the agent.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        sh(&self.checkout.path(), script)
    }

    pub(crate) async fn snapshot(&self) -> ObjectId {
        self.checkout.snapshot().await.unwrap()
    }

    /// The changes so far, such as `Added x, Modified y`.
    pub(crate) async fn changes(&self) -> String {
        let changes = self.checkout.changes(&self.base, &self.snapshot().await).await.unwrap();
        changes.iter().map(|change| format!("{:?} {}", change.kind, change.path)).collect::<Vec<_>>().join(", ")
    }

    pub(crate) async fn commit(&self) -> ObjectId {
        self.checkout.commit(&self.base, &self.snapshot().await, &message()).await.unwrap()
    }

    pub(crate) async fn check(&self) -> Result<(), Error> {
        self.checkout.check_landing(&self.base, &self.snapshot().await).await
    }

    pub(crate) async fn land(&self) {
        self.check().await.unwrap();
        assert_eq!(self.checkout.land(&self.base, &self.commit().await).await, Ok(Landing::Landed));
    }

    pub(crate) async fn plan(&self) -> Update {
        let tip = self.checkout.base_tip().await.unwrap();
        self.checkout.plan_update(&self.base, &tip, &self.snapshot().await).await.unwrap()
    }

    pub(crate) async fn update(&mut self) -> Update {
        let update = self.plan().await;
        self.checkout.apply_update(&update).await.unwrap();
        self.base = update.tip.clone();
        assert_eq!(self.snapshot().await, update.tree);
        update
    }

    pub(crate) async fn close(&self) -> ObjectId {
        self.checkout.close(&self.base).await.unwrap().unwrap()
    }
}
