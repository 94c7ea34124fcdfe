//! `towline tools`.

use std::process::ExitCode;

use reqwest::Method;
use towline_app::{ListedTool, OwnKey, ToolList};

use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this server's tools
    server: Option<String>,
}

/// Fails when a server could not list its tools, after printing the others'.
pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<ExitCode> {
    let client = Client::new(common, OwnKey::Agent)?;
    let list: ToolList = client.fetch(client.api(Method::GET, &["tools"])?.query(&[("server", args.server)])).await?;
    if client.for_people() {
        let row = |tool: ListedTool| [tool.server, tool.name, output::brief(&tool.description.unwrap_or_default(), 70)];
        output::table(["SERVER", "TOOL", "DESCRIPTION"], list.items.into_iter().map(row))?;
        list.errors.iter().for_each(|fault| output::note(format_args!("towline: {}", fault.error)));
    }
    Ok(if list.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
