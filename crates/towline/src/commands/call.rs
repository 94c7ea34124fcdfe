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

#[derive(clap::Args)]
pub(crate) struct Args {
    server: String,
    tool: String,
    /// The arguments as a JSON object, or "-" to read it from standard input
    #[arg(default_value = "{}", value_name = "JSON")]
    arguments: String,
}

/// Fails when the tool reports an error.
pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<ExitCode> {
    let arguments = if args.arguments == "-" { std::io::read_to_string(std::io::stdin())? } else { args.arguments };
    let arguments = arguments.trim_start_matches('\u{feff}');
    Object::parse(arguments).context("the arguments must be a JSON object, such as '{\"path\": \".\"}'")?;
    let meta = json::object([(meta::PROGRESS_TOKEN, "1")]);
    let params = json::object([("name", json::quote(&args.tool).as_str()), ("arguments", arguments), ("_meta", &meta)]);
    let params = translate::stateless_params(&params, &Profile::towline(Revision::MODERN));
    let request = Message::parse(Message::compose(Some("1"), "tools/call", &params))?;

    let endpoint = Endpoint::new(Client::new(common, OwnKey::Agent)?, Some(args.server));
    let hint = tokio::spawn(async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        if std::io::stderr().is_terminal() {
            output::note("No reply yet. If a rule holds the call, \"towline approvals\" shows it.");
        }
    });
    let mut incoming = endpoint.post_stateless(&request).await?;
    let response = loop {
        let message = incoming.next().await?.context("the daemon ended the call without a reply; it may have run")?;
        hint.abort();
        match message {
            response if response.kind() == Kind::Response => break response,
            progress if progress.method() == "notifications/progress" && std::io::stderr().is_terminal() => {
                let params = progress.params();
                let total = params.get("total").map(|total| format!(" of {total}")).unwrap_or_default();
                let (done, message) =
                    (params.get("progress").unwrap_or_default(), params.string("message").unwrap_or_default());
                output::note(format_args!("progress: {done}{total} {message}"));
            }
            _ => {}
        }
    };
    if common.json {
        output::line(response.outcome().unwrap_or(response.text()))?;
    }
    let result = Object::or_empty(response.outcome()?);
    if towline_wire::translate::wants_input(&result) {
        bail!("the tool asks for input, which only an MCP client can give");
    }
    if !common.json {
        print(&result)?;
    }
    Ok(if result.is_true("isError") { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn print(result: &Object) -> anyhow::Result<()> {
    let blocks = result.elements("content");
    if let Some(structured) = result.get("structuredContent").filter(|_| blocks.is_empty()) {
        return output::line(structured);
    }
    blocks.into_iter().map(Object::or_empty).try_for_each(|block| {
        let resource = block.child("resource");
        match block.string("text").or_else(|| resource.string("text")) {
            Some(text) => output::line(text.strip_suffix('\n').unwrap_or(&text)),
            None => {
                let what = block.string("uri").or_else(|| resource.string("uri")).or_else(|| block.string("mimeType"));
                let kind = block.string("type").unwrap_or_default();
                output::line(format_args!("[{kind} {}; --json prints all of it]", what.unwrap_or_default()))
            }
        }
    })
}
