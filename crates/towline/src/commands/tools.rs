//! `towline tools`.

use std::process::ExitCode;

use reqwest::Method;
use towline_app::{ListedTool, OwnKey, Status, ToolList};

use super::tool_changes;
use crate::cli::Common;
use crate::client::{Client, checked};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// List only this server's tools
    server: Option<String>,
    /// Show the diffs of the tools that are withheld, or have changed in the last week
    #[arg(long)]
    changes: bool,
    /// Be asked again about the server's changes that were rejected
    #[arg(long, requires = "server", conflicts_with = "changes")]
    reconsider: bool,
}

pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<ExitCode> {
    if args.changes {
        show_changes(common, args.server.as_deref()).await?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.reconsider
        && let Some(server) = &args.server
    {
        let client = Client::new(common, OwnKey::Admin)?;
        checked(client.api(Method::POST, &["servers", server, "reconsider"])?).await?;
        output::note("The changes wait for a decision again. See \"towline approvals\".");
        return Ok(ExitCode::SUCCESS);
    }
    let client = Client::new(common, OwnKey::Agent)?;
    let request = client.api(Method::GET, &["tools"])?.query(&[("server", args.server)]);
    let list: ToolList = client.fetch(request).await?;
    if !client.prints_json() {
        output::table(["SERVER", "TOOL", "DESCRIPTION"], list.items.into_iter().map(row))?;
        for failure in &list.errors {
            output::note(format_args!("towline: {}", failure.error));
        }
    }
    Ok(if list.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn show_changes(common: &Common, only: Option<&str>) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let status: Status = client.fetch_quietly(client.api(Method::GET, &["status"])?).await?;
    let mut changes = status.tool_changes;
    if let Some(name) = only {
        if !status.servers.iter().any(|server| server.name == name) {
            anyhow::bail!("there is no server \"{name}\"; \"towline status\" lists them");
        }
        changes.retain(|change| change.server == name);
    }
    if common.json {
        return output::line(serde_json::json!({"items": changes}));
    }
    if changes.is_empty() {
        return output::line("No tool is withheld, and none has changed in the last week.");
    }
    for line in tool_changes::lines(&changes) {
        output::line(line)?;
    }
    Ok(())
}

fn row(tool: ListedTool) -> [String; 3] {
    let description = output::brief(&tool.description.unwrap_or_default(), 70);
    [tool.server, tool.name, description]
}
