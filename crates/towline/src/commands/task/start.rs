//! `towline task new` and `send`, which give a task's agent something to do.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use reqwest::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;
use towline_agents::Message;
use towline_tasks::{Task, TaskMessageRequest, TaskRequest};

use super::{TaskArg, follow};
use crate::client::Client;
use crate::commands::attachments;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct NewArgs {
    /// The agent's name in the config; needed only if there are several
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// A folder in the repository, or its name under [repos] in the config [default: the current folder]
    #[arg(long, value_name = "DIR")]
    repo: Option<String>,
    /// The branch to start from and merge into [default: the one that is checked out]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// The command that must exit with 0 for the task to be ready, in place of the config's
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// How often in a row a failed check goes back to the agent
    #[arg(long, value_name = "N")]
    check_attempts: Option<u32>,
    /// The command that prepares the new checkout, in place of the config's
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// One of the agent's own models
    #[arg(long)]
    model: Option<String>,
    /// One of the agent's own modes, such as plan
    #[arg(long)]
    mode: Option<String>,
    #[command(flatten)]
    message: MessageArgs,
}

#[derive(clap::Args)]
pub(crate) struct SendArgs {
    #[command(flatten)]
    task: TaskArg,
    #[command(flatten)]
    message: MessageArgs,
}

#[derive(clap::Args)]
struct MessageArgs {
    /// What the agent is to do, or "-" to read that from standard input
    #[arg(required = true)]
    text: Vec<String>,
    /// Send a text file or an image along; repeat this for several
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Stop the task once it has cost this many US dollars in all
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    budget: Option<f64>,
    /// Stop the task once it has used this many tokens in all
    #[arg(long, value_name = "N")]
    token_budget: Option<u64>,
    /// Print only the id of the new task or message, and don't follow the task
    #[arg(short, long)]
    detach: bool,
    /// Make the command safe to repeat: a repeat with the same key does nothing new
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
}

/// JSON has no infinity, so the daemon would get such a budget as none at all.
fn parse_dollars(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|usd: &f64| usd.is_finite()).ok_or("give a number of US dollars, such as 2.50")
}

impl MessageArgs {
    fn read_text(&self) -> anyhow::Result<String> {
        let text = self.text.join(" ");
        if text == "-" {
            std::io::read_to_string(std::io::stdin()).context("could not read the text")
        } else {
            Ok(text)
        }
    }

    async fn post<T: DeserializeOwned>(
        &self,
        client: &Client,
        path: &[&str],
        body: impl Serialize,
    ) -> anyhow::Result<T> {
        let key = self.idempotency_key.clone().unwrap_or_else(towline_identity::new_token);
        let request = || Ok(client.api(Method::POST, path)?.header("idempotency-key", &key).json(&body));
        Ok(client.deliver(request).await?.json().await?)
    }
}

/// Makes a folder absolute. Anything else is left for the daemon, which knows the config's names.
fn locate_repo(client: &Client, named: Option<String>) -> anyhow::Result<Option<String>> {
    let Some(current) = client.shared_current_dir()? else { return Ok(named) };
    let folder = match &named {
        None => current,
        // A repository may well have a folder with the name that it has in the config.
        Some(name) if name.contains(['/', '.']) || current.join(name).join(".git").exists() => current.join(name),
        Some(_) => return Ok(named),
    };
    let path = folder.to_str().with_context(|| format!("the path {folder:?} is not UTF-8; rename it"))?;
    Ok(Some(path.into()))
}

pub(super) async fn new(client: &Client, args: NewArgs) -> anyhow::Result<ExitCode> {
    let NewArgs { agent, repo, base, check, check_attempts, setup, model, mode, message } = args;
    let request = TaskRequest {
        text: message.read_text()?,
        agent,
        repo: locate_repo(client, repo)?,
        base,
        check,
        setup,
        check_attempts,
        model,
        mode,
        budget: message.budget,
        token_budget: message.token_budget,
        attachments: attachments::read_all(&message.attach)?,
    };
    let task: Task = message.post(client, &["tasks"], request).await?;
    if message.detach {
        return print_detached(client, &task.id, &task);
    }
    let Task { id, agent, base, repo, .. } = &task;
    output::note(format_args!("Task {id}: {agent} works on a checkout of {base} in {repo}."));
    if task.check.is_none() {
        output::note("It has no check. Give one with --check, or under [repos] in the config.");
    }
    let first = task.message_id.clone();
    follow::run(client, task, Some(first)).await
}

pub(super) async fn send(client: &Client, SendArgs { task, message }: SendArgs) -> anyhow::Result<ExitCode> {
    let request = TaskMessageRequest {
        text: message.read_text()?,
        attachments: attachments::read_all(&message.attach)?,
        budget: message.budget,
        token_budget: message.token_budget,
    };
    let sent: Message = message.post(client, &["tasks", &task.id, "messages"], request).await?;
    if message.detach {
        return print_detached(client, &sent.id, &sent);
    }
    follow::run(client, task.fetch(client).await?, Some(sent.id)).await
}

fn print_detached(client: &Client, id: &str, answer: impl Serialize) -> anyhow::Result<ExitCode> {
    if client.prints_json() {
        output::line(serde_json::json!(answer))?;
    } else {
        output::line(id)?;
    }
    Ok(ExitCode::SUCCESS)
}
