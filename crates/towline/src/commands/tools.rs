//! `towline tools`.

use std::process::ExitCode;

use reqwest::Method;
use towline_app::{ListedTool, OwnKey, ToolList};

use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// List only this server's tools
    server: Option<String>,
}

pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<ExitCode> {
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

fn row(tool: ListedTool) -> [String; 3] {
    let description = output::brief(&tool.description.unwrap_or_default(), 70);
    [tool.server, tool.name, description]
}
