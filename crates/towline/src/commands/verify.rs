//! `towline verify`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use reqwest::Method;
use serde_json::{Value, json};
use towline_agents::TranscriptRequest;
use towline_agents::verify::{Finding, Search, Source, TranscriptSearch, Verdict, json_invocation};
use towline_app::OwnKey;
use towline_identity::agent_of;

use crate::cli::Common;
use crate::client::{Client, checked};
use crate::output;

const CONFIRMED: u8 = 0;
const CLAIMED: u8 = 1;
const NOWHERE: u8 = 2;
/// The record could not be checked, which must not pass for a verdict.
pub(crate) const FAILED: u8 = 3;

const EXIT_CODES: &str = "\
Exit codes:
  0  A process or a tool printed the text
  1  Only the agent said it
  2  It is nowhere
  3  The record could not be checked";

#[derive(clap::Args)]
#[command(override_usage = "towline verify (ID | --transcript FILE) TEXT", after_help = EXIT_CODES)]
pub(crate) struct Args {
    /// A Claude Code transcript, or an agent's saved JSON output, to check in place of a run
    #[arg(long, value_name = "FILE")]
    transcript: Option<PathBuf>,
    /// The run's id or an agent's name, then the exact text to look for
    #[arg(required = true, num_args = 1..=2, value_name = "ID TEXT")]
    words: Vec<String>,
}

/// The outcome of a search.
struct Report {
    /// What was searched, in words.
    record: String,
    /// The strongest evidence of the text, if it is there at all.
    evidence: Option<Evidence>,
}

struct Evidence {
    place: Place,
    finding: Finding,
}

#[derive(Clone, Copy)]
enum Place {
    File,
    AgentTranscript,
    /// The run's `stdout` or `stderr`.
    Stream(&'static str),
}

pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<ExitCode> {
    let report = match (&args.transcript, args.words.as_slice()) {
        (_, [.., text]) if text.is_empty() => bail!("the text to look for is empty"),
        (Some(path), [text]) => Report { record: path.display().to_string(), evidence: search_file(path, text)? },
        (None, [id, text]) => search_run(&Client::new(common, OwnKey::Admin)?, id, text).await?,
        _ => bail!("give a run's id or --transcript FILE, and then the text, in quotes"),
    };
    let text = if common.json { report.to_json().to_string() } else { report.to_words() };
    match output::line(text) {
        Err(error) if !error.is::<output::Closed>() => Err(error),
        // The exit code is the verdict, whether or not anyone reads the words.
        _ => Ok(report.exit_code().into()),
    }
}

impl Report {
    fn exit_code(&self) -> u8 {
        let Some(evidence) = &self.evidence else { return NOWHERE };
        match evidence.finding.verdict {
            Verdict::Confirmed => CONFIRMED,
            Verdict::Claimed => CLAIMED,
        }
    }

    fn to_json(&self) -> Value {
        let Some(Evidence { place, finding }) = &self.evidence else {
            return json!({"verdict": "nowhere", "record": self.record});
        };
        let stream = match place {
            Place::File => None,
            Place::AgentTranscript => Some("transcript"),
            Place::Stream(stream) => Some(*stream),
        };
        json!({
            "verdict": finding.verdict,
            "record": self.record,
            "stream": stream,
            "line": finding.line,
            "tool": finding.tool,
            "excerpt": finding.excerpt,
        })
    }

    fn to_words(&self) -> String {
        let record = &self.record;
        let Some(Evidence { place, finding }) = &self.evidence else {
            return format!("Not found: the text is nowhere in {record}.");
        };
        let verdict = match (finding.verdict, &finding.tool) {
            (Verdict::Claimed, _) => "Only claimed: no process or tool printed it, but the agent said it".into(),
            (Verdict::Confirmed, Some(tool)) => format!("Confirmed: the tool {tool} printed it"),
            (Verdict::Confirmed, None) => "Confirmed: it was printed".into(),
        };
        let line = finding.line;
        let place = match place {
            Place::File => format!("on line {line} of {record}"),
            Place::AgentTranscript => format!("in entry {line} of the transcript of {record}"),
            Place::Stream(stream) => format!("on line {line} of {stream} of {record}"),
        };
        let excerpt = output::visible(&finding.excerpt).replace('\n', "\n  ");
        format!("{verdict}, {place}:\n  {excerpt}")
    }
}

async fn search_run(client: &Client, id: &str, text: &str) -> anyhow::Result<Report> {
    let run = client.run_of(id).await?;
    let so_far = if run.state.is_final() { "" } else { " so far" };
    let record = format!("the run {}{so_far}", run.id);
    if agent_of(&run.runner).is_some() {
        let evidence = search_agent_transcript(client, &run.id, text).await?;
        return Ok(Report { record, evidence });
    }

    let mut search = Search::new(text, Source::Output);
    let evidence = search_output(client, &run.id, &mut search).await?;
    if evidence.is_some()
        && !search.has_seen_agent()
        && let Some(invocation) = json_invocation(&run.command)
    {
        bail!(
            "{record} started an agent that printed plain text, so its words can't be told from what its tools printed; \
             start it as \"{invocation}\""
        );
    }
    Ok(Report { record, evidence })
}

async fn search_output(client: &Client, run_id: &str, search: &mut Search) -> anyhow::Result<Option<Evidence>> {
    let mut best: Option<Evidence> = None;
    // What an agent reports on stdout tells how to read its stderr.
    for stream in ["stdout", "stderr"] {
        let request = client.api(Method::GET, &["runs", run_id, "output"])?.query(&[("stream", stream)]);
        let mut response = checked(request).await?;
        while !search.is_settled() {
            let Some(chunk) = response.chunk().await.context("the run's output was cut off")? else { break };
            search.feed(&chunk);
        }
        if let Some(finding) = search.finish()
            && best.as_ref().is_none_or(|best| best.finding.verdict < finding.verdict)
        {
            best = Some(Evidence { place: Place::Stream(stream), finding });
        }
    }
    Ok(best)
}

async fn search_agent_transcript(client: &Client, run_id: &str, text: &str) -> anyhow::Result<Option<Evidence>> {
    let mut search = TranscriptSearch::new(text);
    let mut cursor = None;
    loop {
        let request = TranscriptRequest { cursor: cursor.as_deref(), ..TranscriptRequest::default() };
        let page = client.transcript(run_id, request).await?;
        for entry in &page.items {
            search.feed(entry);
        }
        cursor = page.next;
        if cursor.is_none() {
            break;
        }
    }
    Ok(search.finish().map(|finding| Evidence { place: Place::AgentTranscript, finding }))
}

fn search_file(path: &Path, text: &str) -> anyhow::Result<Option<Evidence>> {
    let unreadable = || format!("could not read {}", path.display());
    let mut file = File::open(path).with_context(unreadable)?;
    let mut chunk = vec![0; 256 << 10];
    let mut search = Search::new(text, Source::Transcript);
    while !search.is_settled() {
        let length = file.read(&mut chunk).with_context(unreadable)?;
        if length == 0 {
            break;
        }
        search.feed(&chunk[..length]);
    }
    let finding = search.finish();
    if !search.has_seen_agent() {
        bail!(
            "{} is not a Claude Code transcript or an agent's JSON output, which is UTF-8 with one object to a line",
            path.display()
        );
    }
    Ok(finding.map(|finding| Evidence { place: Place::File, finding }))
}
