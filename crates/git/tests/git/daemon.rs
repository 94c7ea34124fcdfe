//! Runs one operation in a process of its own, which can have another environment or be killed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use towline_git::{Checkout, Error, ObjectId, Source, Update, inspect};

use crate::rig::{BRANCH, Task, message, sh, write_script};

const JOB_VARIABLE: &str = "TOWLINE_GIT_TEST_JOB";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Operation {
    Inspect,
    Create,
    Snapshot,
    Update(Update),
    Land(ObjectId),
    Push,
    Close,
}

#[derive(Serialize, Deserialize)]
struct Job {
    folder: PathBuf,
    source: Source,
    operation: Operation,
}

/// A process that will run the operation on the task `t1`, and print how that went on its standard error.
pub(crate) fn command(task: &Task, operation: Operation) -> Command {
    let job = Job { folder: task.folder.clone(), source: task.source.clone(), operation };
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "daemon::stand_in_for_the_daemon", "--ignored", "--nocapture"]);
    command.env(JOB_VARIABLE, serde_json::to_string(&job).unwrap()).stdout(Stdio::null());
    command
}

/// Gives `Ok(())` or the error as text, and nothing if the process was killed.
pub(crate) fn outcome(command: &mut Command) -> String {
    String::from_utf8_lossy(&command.output().unwrap().stderr).trim().to_owned()
}

/// Gives a `PATH` whose `git` first runs these lines, and then the real git, which they can call as `$git`.
pub(crate) fn path_with_wrapper(top: &Path, lines: &str) -> String {
    let folder = top.join("bin");
    fs::create_dir_all(&folder).unwrap();
    let real = sh(top, "command -v git");
    write_script(&folder.join("git"), &format!("git='{real}'\n{lines}\nexec \"$git\" \"$@\""));
    format!("{}:{}", folder.display(), std::env::var("PATH").unwrap())
}

#[tokio::test]
#[ignore = "other tests start this as a process of its own"]
async fn stand_in_for_the_daemon() {
    let job: Job = serde_json::from_str(&std::env::var(JOB_VARIABLE).unwrap()).unwrap();
    eprintln!("{:?}", run(job).await);
}

async fn run(job: Job) -> Result<(), Error> {
    let checkout = Checkout::new(job.folder, job.source.clone(), "t1", BRANCH);
    let base = &job.source.commit;
    match job.operation {
        Operation::Inspect => inspect(&job.source.root, None).await.map(drop),
        Operation::Create => checkout.create().await,
        Operation::Snapshot => checkout.snapshot().await.map(drop),
        Operation::Update(update) => checkout.apply_update(&update).await,
        Operation::Land(commit) => checkout.land(base, &commit).await.map(drop),
        Operation::Push => checkout.push(base, &checkout.snapshot().await?, &message()).await.map(drop),
        Operation::Close => checkout.close(base).await.map(drop),
    }
}
