//! The commands that have a task take one step.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{bail, ensure};
use reqwest::Method;
use towline_gate::{Approval, State, Use};
use towline_tasks::{Task, TaskState, TaskStep};

use super::{TaskArg, follow, show};
use crate::client::Client;
use crate::commands::conversation::HeldRequests;
use crate::output;

/// How often it looks whether an approval has been decided and carried out.
const LOOK_EVERY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub(crate) struct FollowedArgs {
    #[command(flatten)]
    task: TaskArg,
    /// Don't wait for the check
    #[arg(short, long)]
    detach: bool,
}

#[derive(clap::Args)]
pub(crate) struct DeliveryArgs {
    #[command(flatten)]
    task: TaskArg,
    /// Do nothing unless the task still has this git tree, which "towline task show" prints
    #[arg(long)]
    tree: Option<String>,
}

async fn post(client: &Client, task: &TaskArg, step: TaskStep, tree: Option<String>) -> anyhow::Result<Task> {
    let mut request = client.api(Method::POST, &["tasks", &task.id, &output::name(step)])?;
    if let Some(tree) = tree {
        request = request.json(&serde_json::json!({"tree": tree}));
    }
    client.fetch_part(request).await
}

fn report(client: &Client, task: &Task, words: String) -> anyhow::Result<()> {
    if client.prints_json() { output::line(serde_json::json!(task)) } else { client.say(words) }
}

pub(super) async fn take(client: &Client, task: TaskArg, step: TaskStep) -> anyhow::Result<()> {
    let task = post(client, &task, step, None).await?;
    report(client, &task, show::outcome(&task))
}

pub(super) async fn take_and_follow(client: &Client, args: FollowedArgs, step: TaskStep) -> anyhow::Result<ExitCode> {
    if args.detach {
        take(client, args.task, step).await?;
        return Ok(ExitCode::SUCCESS);
    }
    follow::run(client, post(client, &args.task, step, None).await?, None).await
}

/// Merges or pushes, and waits for whatever that takes.
pub(super) async fn deliver(client: &Client, args: DeliveryArgs, step: TaskStep) -> anyhow::Result<()> {
    let mut task = post(client, &args.task, step, args.tree).await?;
    let mut held = HeldRequests::default();
    if let Some(id) = &task.approval_id
        && !task.merging
    {
        held.show_by_id(client, id).await?;
        await_use(client, id).await?;
        task = client.task_after(&task, 0).await?;
    }
    if task.merging {
        output::note(format_args!(
            "{} has new commits, so the check runs again. Ctrl-C leaves the merge going.",
            task.base
        ));
    }
    while task.merging {
        if let Some(id) = &task.approval_id {
            held.show_by_id(client, id).await?;
        }
        task = client.task_after(&task, 1).await?;
    }

    let Task { id, branch, .. } = &task;
    if step == TaskStep::Merge {
        let cause = task.merge_error.as_deref().unwrap_or("it has changed meanwhile");
        ensure!(task.state == TaskState::Merged, "the task {id} was not merged, because {cause}");
        return report(client, &task, show::outcome(&task));
    }
    let Some(push) = &task.push else { bail!("the task {id} was not pushed") };
    let words = format!("The branch {branch} is pushed to {}.\n{}", push.remote, push.said);
    report(client, &task, words.trim_end().into())
}

/// Waits until an approval has been carried out, and fails if it never is.
async fn await_use(client: &Client, id: &str) -> anyhow::Result<()> {
    loop {
        match client.approval(id).await? {
            Approval { error: Some(error), .. } => bail!(error),
            Approval { r#use: Use::Finished | Use::Unknown, .. } => return Ok(()),
            approval if approval.state != State::Pending && !approval.state.allows() => bail!(approval.refusal()),
            _ => tokio::time::sleep(LOOK_EVERY).await,
        }
    }
}
