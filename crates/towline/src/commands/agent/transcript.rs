//! `towline agent transcript`, and how a transcript looks in a terminal.

use std::collections::HashMap;
use std::io::IsTerminal;

use towline_agents::TranscriptEntry;

use crate::client::Client;
use crate::output;

/// How long the daemon is asked to wait for more of a transcript.
pub(super) const WAIT_SECONDS: u32 = 30;

const MAX_TITLE_LENGTH: usize = 200;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An agent's name for its latest run, or a run's id
    #[arg(value_name = "NAME|ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    agent_or_run: String,
    /// Keep printing new entries until the run ends
    #[arg(short, long)]
    follow: bool,
}

pub(super) async fn run(client: &Client, args: Args) -> anyhow::Result<()> {
    let run = client.run_of(&args.agent_or_run).await?;
    let wait_seconds = if args.follow { WAIT_SECONDS } else { 0 };
    let mut cursor = None;
    let mut printer = Printer::default();
    loop {
        let page = client.transcript(&run.id, cursor.as_deref(), wait_seconds).await?;
        for entry in &page.items {
            if client.prints_json() {
                output::line(serde_json::json!(entry))?;
            } else {
                printer.print(entry)?;
            }
        }
        if page.ended || (page.next.is_none() && !args.follow) {
            return printer.end_line();
        }
        cursor = Some(page.cursor);
    }
}

#[derive(Default)]
pub(super) struct Printer {
    /// Standard output is for the reply alone.
    reply_only: bool,
    /// The reply so far does not end in a line break.
    is_mid_line: bool,
    /// The titles of the tool calls that have not ended, by id.
    titles: HashMap<String, String>,
}

impl Printer {
    pub(super) fn of_reply() -> Self {
        Self { reply_only: true, ..Self::default() }
    }

    pub(super) fn print(&mut self, entry: &TranscriptEntry) -> anyhow::Result<()> {
        match entry {
            TranscriptEntry::Reply { text } => self.print_reply(text),
            TranscriptEntry::Thought { .. } => Ok(()),
            TranscriptEntry::Prompt { text, .. } => {
                let quoted = text.trim_end().replace('\n', "\n> ");
                self.print_remark(format!("\n> {quoted}\n"))
            }
            TranscriptEntry::ToolCall { id, title, status, output, .. } => {
                self.print_tool_call(id, title.as_deref(), status.as_deref(), output.as_deref())
            }
            TranscriptEntry::Request { title } => {
                let title = output::brief(title, MAX_TITLE_LENGTH);
                self.print_remark(format!("[asks] {title} (\"towline approvals\" has what waits)"))
            }
            TranscriptEntry::Decision(decision) => {
                let verdict = if decision.allowed { "allowed" } else { "refused" };
                let title = output::brief(&decision.title, MAX_TITLE_LENGTH);
                self.print_remark(format!("[{verdict}] {title}: {}", decision.why))
            }
            TranscriptEntry::TurnEnd { stop_reason, error, .. } => {
                let reason = error.as_deref().or(stop_reason.as_deref()).unwrap_or_default();
                self.print_remark(format!("[turn ended] {reason}"))
            }
        }
    }

    fn print_reply(&mut self, text: &str) -> anyhow::Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        self.is_mid_line = !text.ends_with('\n');
        if std::io::stdout().is_terminal() {
            output::write(output::prose(text).as_bytes())
        } else {
            output::write(text.as_bytes())
        }
    }

    /// Prints a line when a tool call gets a new title, and one when it ends.
    fn print_tool_call(
        &mut self,
        id: &str,
        title: Option<&str>,
        status: Option<&str>,
        tool_output: Option<&str>,
    ) -> anyhow::Result<()> {
        let title = title.map(|title| output::brief(title, MAX_TITLE_LENGTH));
        if let Some(status @ ("completed" | "failed")) = status {
            let earlier_title = self.titles.remove(id);
            let title = title.or(earlier_title).unwrap_or_else(|| id.to_owned());
            let mut remark = format!("[{status}] {title}");
            if !self.reply_only {
                remark += &output::tail(tool_output.unwrap_or_default());
            }
            return self.print_remark(remark);
        }
        if let Some(title) = title
            && self.titles.get(id) != Some(&title)
        {
            self.print_remark(format!("[tool] {title}"))?;
            self.titles.insert(id.to_owned(), title);
        }
        Ok(())
    }

    /// Prints something that is not part of the reply, on a line of its own.
    fn print_remark(&mut self, remark: String) -> anyhow::Result<()> {
        self.end_line()?;
        if self.reply_only {
            output::note(remark);
            Ok(())
        } else {
            output::line(remark)
        }
    }

    pub(super) fn end_line(&mut self) -> anyhow::Result<()> {
        if self.is_mid_line {
            self.is_mid_line = false;
            output::line("")?;
        }
        Ok(())
    }
}
