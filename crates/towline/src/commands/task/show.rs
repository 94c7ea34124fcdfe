//! The commands that only read tasks, and how a task looks in a terminal.

use std::io::IsTerminal;

use reqwest::Method;
use towline_agents::task_queue;
use towline_agents::view::Coloured;
use towline_base::Page;
use towline_runs::Stream;
use towline_tasks::{ChangedFile, Review, Task, TaskReason, TaskState};

use super::TaskArg;
use crate::client::{Client, checked};
use crate::commands::approvals;
use crate::commands::conversation::{Detail, History, diff_line};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct ListArgs {
    /// Only the tasks in this state, such as ready or failed
    #[arg(long)]
    state: Option<String>,
    /// How many to list
    #[arg(long, short = 'n', default_value_t = 50)]
    limit: usize,
}

#[derive(clap::Args)]
pub(crate) struct DiffArgs {
    #[command(flatten)]
    task: TaskArg,
    /// Only this file or folder, from the top of the repository
    path: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct TranscriptArgs {
    #[command(flatten)]
    task: TaskArg,
    /// Print all of each tool's input and output, however long
    #[arg(long)]
    full: bool,
}

pub(super) async fn list(client: &Client, args: ListArgs) -> anyhow::Result<()> {
    let request = client.api(Method::GET, &["tasks"])?.query(&[("state", &args.state)]).query(&[("limit", args.limit)]);
    let page: Page<Task> = client.fetch(request).await?;
    if page.items.is_empty() {
        return client.say("No tasks. Start one in a repository with \"towline task new TEXT\".");
    }
    client
        .show_table(["ID", "STATE", "AGE", "AGENT", "REPO", "CHANGES", "COST", "TASK"], page.items.iter().map(row))?;
    if page.next.is_some() {
        client.say("There are older ones too. --limit and --state find them.")?;
    }
    Ok(())
}

fn row(task: &Task) -> [String; 8] {
    [
        task.id.to_string(),
        task.shown_state().into(),
        output::age(task.created_at),
        task.agent.clone(),
        output::brief(task.repo_name(), 30),
        output::or_dash(task.changes),
        output::or_dash(task.spent()),
        output::brief(&task.title, 60),
    ]
}

pub(super) async fn one(client: &Client, arg: TaskArg) -> anyhow::Result<()> {
    let task = arg.fetch(client).await?;
    if client.prints_json() {
        return output::line(serde_json::json!(task));
    }
    // All else is still worth showing when its files can't be read.
    match client.fetch_quietly::<Review>(client.api(Method::GET, &["tasks", &task.id, "review"])?).await {
        Ok(review) => {
            print_facts(client, &review.task)?;
            print_review(&review)?;
            client.say(format_args!("\n{}", outcome(&review.task)))
        }
        Err(error) => {
            print_facts(client, &task)?;
            client.say(format_args!("\nNo files are listed: {error}\n\n{}", outcome(&task)))
        }
    }
}

fn print_facts(client: &Client, task: &Task) -> anyhow::Result<()> {
    let agent = task.agent_status.as_ref();
    let model = task.model.as_ref().or(agent.and_then(|agent| agent.model.as_ref()));
    let log = |run| format!("towline logs {run}");
    let facts = [
        ("Task", Some(task.title.clone())),
        ("State", Some(format!("{} since {}", task.shown_state(), output::timestamp(task.updated_at)))),
        ("Agent", Some(output::list([Some(&task.agent), model, task.mode.as_ref()].into_iter().flatten()))),
        ("Repository", Some(task.repo.clone())),
        ("Base", Some(format!("{} at {:.12}", task.base, task.base_commit.as_str()))),
        ("Branch", Some(task.branch.clone())),
        ("Folder", task.folder.clone()),
        ("Used", task.spent()),
        ("Budget", task.shown_budget()),
        ("Set-up log", task.setup_run_id.as_ref().map(log)),
        ("Check", Some(task.check.clone().unwrap_or("none".into()))),
        (
            "Passed",
            task.evidence.as_ref().map(|it| format!("{} on the tree {}", output::timestamp(it.passed_at), it.tree)),
        ),
        ("Check log", task.check_run_id.as_ref().map(log)),
        ("Pushed", task.push.as_ref().map(|push| format!("{:.12} to {}", push.commit.as_str(), push.remote))),
    ];
    for (name, value) in facts {
        if let Some(value) = value {
            client.say(format_args!("{name:<12}{}", output::one_line(&value)))?;
        }
    }
    Ok(())
}

fn print_review(review: &Review) -> anyhow::Result<()> {
    if !review.approvals.is_empty() {
        output::line("")?;
        approvals::print_table(&review.approvals)?;
    }
    if !review.ignored.is_empty() {
        let names = output::one_line(&output::list(&review.ignored));
        output::line(format_args!("\nGit ignores these, so the check sees them but they are not merged: {names}"))?;
    }
    if review.files.is_empty() {
        return output::line("\nNo file has changed.");
    }
    output::line(format_args!("\nThe tree {} has these changes:", review.tree))?;
    output::table(["CHANGE", "LINES", "TEST", "FILE"], review.files.iter().map(file_row))
}

fn file_row(file: &ChangedFile) -> [String; 4] {
    let path = output::one_line(&file.path);
    [
        output::name(file.change),
        file.lines(),
        if file.test { "test" } else { "-" }.into(),
        file.old_path.as_ref().map_or(path.clone(), |old| format!("{} -> {path}", output::one_line(old))),
    ]
}

/// Says where a task stands, and what can be done about that.
pub(super) fn outcome(task: &Task) -> String {
    let Task { id, base, .. } = task;
    let error = task.error.as_deref().unwrap_or_default().trim_end_matches('.');
    let mut words = match task.state {
        TaskState::Ready => describe_ready(task),
        TaskState::Failed => format!("The task {id} has failed: {error}."),
        TaskState::Stopped => format!("The task {id} is stopped: {error}."),
        TaskState::Merged => {
            format!("The task {id} is merged into {base}, as {:.12}.", output::or_dash(task.commit.as_ref()))
        }
        TaskState::Waiting => format!("The task {id} waits for you. \"towline approvals\" shows what for."),
        state => format!("The task {id} is {}.", state.as_str()),
    };
    if let Some(agent) = task.agent_status.as_ref().filter(|_| task.reason == Some(TaskReason::Agent)) {
        words += &output::tail(&Coloured::parse(agent.stderr.as_deref().unwrap_or_default()).text);
    }
    if task.state.is_final() && !error.is_empty() {
        words += &format!("\nNote: {error}.");
    }
    if let (TaskState::Discarded, Some(kept)) = (task.state, &task.kept_ref) {
        words += &format!("\nIts work is kept in the ref {kept}.");
    }
    if let Some(cause) = task.merge_error.as_ref().filter(|_| !task.state.is_final()) {
        words += &format!("\nIts last merge was given up, because {cause}.");
    }
    if matches!(task.state, TaskState::Failed | TaskState::Stopped) && task.reason != Some(TaskReason::Budget) {
        words += &format!("\nA message takes it up again: towline task send {id} TEXT");
        if task.state == TaskState::Failed {
            words += "\nIt keeps the options that it was started with. If one is wrong, discard it and start another.";
        }
    }
    let has_queue = task.agent_status.as_ref().is_some_and(|agent| agent.queued > 0);
    if has_queue && !task.state.is_active() && !task.state.is_final() {
        words += "\nNot all of its messages have reached its agent. The next one takes the others along.";
    }
    words
}

fn describe_ready(task: &Task) -> String {
    let id = &task.id;
    let changes = task.changes.unwrap_or_default();
    if changes.files == 0 {
        return format!("The task {id} is ready, and has changed no file.");
    }
    let check = if task.evidence.is_some() { "Its check has passed." } else { "It has no check." };
    let tests = match changes.test_files {
        0 => String::new(),
        1 => " One test file has changed.".into(),
        count => format!(" {count} test files have changed."),
    };
    let step = if task.base_is_branch { "merge" } else { "push" };
    let tree = output::or_dash(task.tree.as_ref());
    format!(
        "The task {id} is ready: {changes}. {check}{tests}\n  towline task diff {id}\n  towline task {step} {id} --tree {tree}"
    )
}

pub(super) async fn diff(client: &Client, args: DiffArgs) -> anyhow::Result<()> {
    let request = client.api(Method::GET, &["tasks", &args.task.id, "diff"])?.query(&[("path", args.path)]);
    let bytes = checked(request).await?.bytes().await?;
    if client.prints_json() {
        return output::line(serde_json::json!({"diff": String::from_utf8_lossy(&bytes)}));
    }
    if bytes.is_empty() {
        output::note("No file has changed.");
    }
    if !std::io::stdout().is_terminal() {
        return output::copy(Stream::Stdout, bytes.into()).await;
    }
    let lines: String = String::from_utf8_lossy(&bytes).lines().map(|line| diff_line(line) + "\n").collect();
    output::write(lines.as_bytes())
}

pub(super) async fn transcript(client: &Client, args: TranscriptArgs) -> anyhow::Result<()> {
    let task = args.task.fetch(client).await?;
    let messages = client.all_messages(Some(&task_queue(&task.id)), None).await?;
    if client.prints_json() {
        return output::line(serde_json::json!({"items": messages}));
    }
    History::new(client, if args.full { Detail::Full } else { Detail::Usual }).print_queue(&messages, None).await
}
