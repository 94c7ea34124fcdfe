//! `towline call`.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use towline_app::OwnKey;
use towline_wire::{Kind, Message, Object, Profile, Revision, json, meta, translate};

use crate::cli::Common;
use crate::client::Client;
use crate::client::mcp::Endpoint;
use crate::output;

/// After this long with no word from the daemon, a person is told that the call may be held.
const HINT_DELAY: Duration = Duration::from_secs(3);

const EXAMPLE: &str = "\
Example:
  towline call git git_status '{\"repo_path\": \".\"}'";

#[derive(clap::Args)]
#[command(after_long_help = EXAMPLE)]
pub(crate) struct Args {
    /// The server's name, as "towline tools" shows it
    server: String,
    /// The tool's name, as "towline tools" shows it
    tool: String,
    /// The tool's arguments as a JSON object, or "-" to read them from standard input
    #[arg(default_value = "{}", value_name = "JSON")]
    arguments: String,
}

pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<ExitCode> {
    let arguments = if args.arguments == "-" { std::io::read_to_string(std::io::stdin())? } else { args.arguments };
    let request = compose_call(&args.tool, arguments.trim_start_matches('\u{feff}'))?;
    let endpoint = Endpoint::new(Client::new(common, OwnKey::Agent)?, Some(args.server));
    let response = call(&endpoint, &request).await?;

    if common.json {
        output::line(response.outcome().unwrap_or(response.text()))?;
    }
    let result = Object::or_empty(response.outcome()?);
    if translate::wants_input(&result) {
        bail!("the tool asks for input, which only an MCP client can give");
    }
    if !common.json {
        print_result(&result)?;
    }
    Ok(if result.is_true("isError") { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn compose_call(tool: &str, arguments: &str) -> anyhow::Result<Message> {
    Object::parse(arguments).context("the arguments must be a JSON object, such as '{\"path\": \".\"}'")?;
    let name = json::quote(tool);
    let meta = json::object([(meta::PROGRESS_TOKEN, "1")]);
    let params = json::object([("name", name.as_str()), ("arguments", arguments), ("_meta", &meta)]);
    let params = translate::stateless_params(&params, &Profile::towline(Revision::MODERN));
    Ok(Message::parse(Message::compose(Some("1"), "tools/call", &params))?)
}

/// Sends the call and returns its response. Meanwhile, a terminal is shown the call's progress.
async fn call(endpoint: &Endpoint, request: &Message) -> anyhow::Result<Message> {
    let is_terminal = std::io::stderr().is_terminal();
    let hint = tokio::spawn(async move {
        tokio::time::sleep(HINT_DELAY).await;
        if is_terminal {
            output::note("No reply yet. If a rule holds the call, \"towline approvals\" shows it.");
        }
    });
    let mut incoming = endpoint.post_stateless(request).await?;
    while let Some(message) = incoming.next().await? {
        hint.abort();
        if message.kind() == Kind::Response {
            return Ok(message);
        }
        if is_terminal && message.method() == "notifications/progress" {
            note_progress(&message);
        }
    }
    bail!("the daemon ended the call without a reply; it may have run")
}

fn note_progress(notification: &Message) {
    let params = notification.params();
    let done = params.get("progress").unwrap_or_default();
    let of_total = params.get("total").map(|total| format!(" of {total}")).unwrap_or_default();
    let message = params.string("message").unwrap_or_default();
    output::note(format_args!("progress: {done}{of_total} {message}"));
}

fn print_result(result: &Object) -> anyhow::Result<()> {
    let blocks = result.elements("content");
    if blocks.is_empty()
        && let Some(structured) = result.get("structuredContent")
    {
        return output::line(structured);
    }
    for block in blocks {
        print_block(&Object::or_empty(block))?;
    }
    Ok(())
}

/// Prints a block's text, or else a line that says what the block is.
fn print_block(block: &Object) -> anyhow::Result<()> {
    let resource = block.child("resource");
    if let Some(text) = block.string("text").or_else(|| resource.string("text")) {
        return output::line(text.strip_suffix('\n').unwrap_or(&text));
    }
    let kind = block.string("type").unwrap_or_default();
    let uri = block.string("uri").or_else(|| resource.string("uri"));
    let label = uri.or_else(|| block.string("mimeType")).unwrap_or_default();
    output::line(format_args!("[{kind} {label}; --json prints all of it]"))
}
