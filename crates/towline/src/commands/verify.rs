//! `towline verify`.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use reqwest::Method;
use serde_json::json;
use towline_app::OwnKey;
use towline_gate::agent_of;
use towline_runs::verify::{Finding, Search, Source, TranscriptSearch, Verdict, json_invocation};

use crate::cli::Common;
use crate::client::{Client, checked};
use crate::output;

const CLAIMED: u8 = 1;
const NOWHERE: u8 = 2;
/// The record could not be checked, which must not pass for a verdict.
pub(crate) const FAILED: u8 = 3;

#[derive(clap::Args)]
#[command(
    override_usage = "towline verify (ID | --transcript FILE) TEXT",
    after_help = "Exits 0 when a process or a tool printed the text, 1 when only the agent said it, 2 when it is nowhere, and 3 when the record could not be checked."
)]
pub(crate) struct Args {
    /// A Claude Code transcript, or an agent's saved JSON output, to check in place of a run
    #[arg(long, value_name = "FILE")]
    transcript: Option<PathBuf>,
    /// The run's id or an agent's name, then the exact text to look for
    #[arg(required = true, num_args = 1..=2, value_name = "ID TEXT")]
    words: Vec<String>,
}

pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<ExitCode> {
    let (record, found) = match (&args.transcript, args.words.as_slice()) {
        (_, [.., text]) if text.is_empty() => bail!("the text to look for is empty"),
        (Some(path), [text]) => (path.display().to_string(), in_transcript(path, text)?.map(|found| (None, found))),
        (None, [id, text]) => in_run(&Client::new(common, OwnKey::Admin)?, id, text).await?,
        _ => bail!("give a run's id or --transcript FILE, and then the text, in quotes"),
    };
    let code = found.as_ref().map_or(NOWHERE, |(_, found)| if found.verdict == Verdict::Claimed { CLAIMED } else { 0 });
    let report = match (found, common.json) {
        (None, true) => json!({"verdict": "nowhere", "record": record}).to_string(),
        (None, false) => format!("Not found: the text is nowhere in {record}."),
        (Some((stream, Finding { verdict, line, tool, excerpt })), true) => {
            json!({"verdict": verdict, "record": record, "stream": stream, "line": line, "tool": tool, "excerpt": excerpt}).to_string()
        }
        (Some((stream, Finding { verdict, line, tool, excerpt })), false) => {
            let what = match (verdict, tool) {
                (Verdict::Claimed, _) => "Only claimed: no process or tool printed it, but the agent said it".into(),
                (Verdict::Confirmed, Some(tool)) => format!("Confirmed: the tool {tool} printed it"),
                (Verdict::Confirmed, None) => "Confirmed: it was printed".into(),
            };
            let place = match stream {
                Some("transcript") => format!("in entry {line} of the transcript of"),
                Some(stream) => format!("on line {line} of {stream} of"),
                None => format!("on line {line} of"),
            };
            format!("{what}, {place} {record}:\n  {}", output::visible(&excerpt).replace('\n', "\n  "))
        }
    };
    match output::line(report) {
        // The exit code is the verdict, whether or not anyone reads the words.
        Err(error) if !error.is::<output::Closed>() => Err(error),
        _ => Ok(code.into()),
    }
}

/// The run's name, and the strongest finding with its stream.
async fn in_run(
    client: &Client,
    id: &str,
    text: &str,
) -> anyhow::Result<(String, Option<(Option<&'static str>, Finding)>)> {
    let run = client.run_of(id).await?;
    let name = format!("the run {}{}", run.id, if run.state.is_final() { "" } else { " so far" });
    if agent_of(&run.runner).is_some() {
        return Ok((name, in_conversation(client, &run.id, text).await?.map(|found| (Some("transcript"), found))));
    }
    let mut search = Search::new(text, Source::Output);
    let mut best: Option<(Option<&str>, Finding)> = None;
    // What an agent reports on stdout tells how to read its stderr.
    for stream in ["stdout", "stderr"] {
        let mut response =
            checked(client.api(Method::GET, &["runs", &run.id, "output"])?.query(&[("stream", stream)])).await?;
        while !search.is_settled() {
            let Some(chunk) = response.chunk().await.context("the run's output was cut off")? else { break };
            search.feed(&chunk);
        }
        if let Some(found) = search.finish()
            && best.as_ref().is_none_or(|(_, best)| best.verdict < found.verdict)
        {
            best = Some((Some(stream), found));
        }
    }
    if best.is_some()
        && !search.has_seen_agent()
        && let Some(invocation) = json_invocation(&run.command)
    {
        bail!(
            "{name} started an agent that printed plain text, so its words can't be told from what its tools printed; \
             start it as \"{invocation}\""
        );
    }
    Ok((name, best))
}

async fn in_conversation(client: &Client, run: &str, text: &str) -> anyhow::Result<Option<Finding>> {
    let (mut search, mut cursor) = (TranscriptSearch::new(text), None);
    loop {
        let page = client.transcript(run, cursor.as_deref(), 0).await?;
        page.items.iter().for_each(|entry| search.feed(entry));
        let Some(next) = page.next else { return Ok(search.finish()) };
        cursor = Some(next);
    }
}

fn in_transcript(path: &Path, text: &str) -> anyhow::Result<Option<Finding>> {
    let unreadable = || format!("could not read {}", path.display());
    let (mut file, mut chunk) = (std::fs::File::open(path).with_context(unreadable)?, vec![0; 256 << 10]);
    let mut search = Search::new(text, Source::Transcript);
    while let (false, read @ 1..) = (search.is_settled(), file.read(&mut chunk).with_context(unreadable)?) {
        search.feed(&chunk[..read]);
    }
    let found = search.finish();
    if !search.has_seen_agent() {
        bail!(
            "{} is not a Claude Code transcript or an agent's JSON output, which is UTF-8 with one object to a line",
            path.display()
        );
    }
    Ok(found)
}
