//! `towline agent transcript`, and how a transcript looks in a terminal.

use std::collections::HashMap;
use std::io::IsTerminal;

use towline_runs::agents::Entry;

use crate::client::Client;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An agent's name for its latest run, or a run's id
    #[arg(value_name = "NAME|ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    of: String,
    /// Go on until the run ends
    #[arg(short, long)]
    follow: bool,
}

pub(super) async fn run(client: &Client, Args { of, follow }: Args) -> anyhow::Result<()> {
    let (run, mut cursor, mut printer) = (client.run_of(&of).await?.id, None, Printer::default());
    loop {
        let page = client.transcript(&run, cursor.as_deref(), if follow { 30 } else { 0 }).await?;
        page.items.iter().try_for_each(|entry| match client.for_people() {
            true => printer.print(entry),
            false => output::line(serde_json::json!(entry)),
        })?;
        if page.ended || (page.next.is_none() && !follow) {
            return printer.end_line();
        }
        cursor = Some(page.cursor);
    }
}

#[derive(Default)]
pub(super) struct Printer {
    /// Standard output is for the reply alone.
    reply_only: bool,
    in_line: bool,
    /// Of the tool calls that have not ended, by id.
    titles: HashMap<String, String>,
}

impl Printer {
    pub(super) fn of_reply() -> Self {
        Self { reply_only: true, ..Self::default() }
    }

    pub(super) fn print(&mut self, entry: &Entry) -> anyhow::Result<()> {
        let remark = match entry {
            Entry::Reply { text } if !text.is_empty() => {
                self.in_line = !text.ends_with('\n');
                let shown = if std::io::stdout().is_terminal() { output::prose(text) } else { text.clone() };
                return output::write(shown.as_bytes());
            }
            Entry::Reply { .. } | Entry::Thought { .. } => return Ok(()),
            Entry::Prompt { text, .. } => format!("\n> {}\n", text.trim_end().replace('\n', "\n> ")),
            Entry::ToolCall { id, title, status, output: printed, .. } => {
                let title = title.as_deref().map(|title| output::brief(title, 200));
                let known = title.clone().and_then(|title| self.titles.insert(id.clone(), title));
                match (status.as_deref(), title) {
                    (Some(ended @ ("completed" | "failed")), _) => {
                        let printed = printed.as_deref().filter(|_| !self.reply_only).unwrap_or_default();
                        format!("[{ended}] {}{}", self.titles.remove(id).as_ref().unwrap_or(id), output::tail(printed))
                    }
                    (_, Some(title)) if known.as_ref() != Some(&title) => format!("[tool] {title}"),
                    _ => return Ok(()),
                }
            }
            Entry::Request { title } => {
                format!("[asks] {} (\"towline approvals\" has what waits)", output::brief(title, 200))
            }
            Entry::Decision(decision) => {
                format!(
                    "[{}] {}: {}",
                    if decision.allowed { "allowed" } else { "refused" },
                    output::brief(&decision.title, 200),
                    decision.why
                )
            }
            Entry::TurnEnd { stop_reason, error, .. } => {
                format!("[turn ended] {}", error.as_deref().or(stop_reason.as_deref()).unwrap_or_default())
            }
        };
        self.end_line()?;
        if !self.reply_only {
            return output::line(remark);
        }
        output::note(remark);
        Ok(())
    }

    pub(super) fn end_line(&mut self) -> anyhow::Result<()> {
        if std::mem::take(&mut self.in_line) { output::line("") } else { Ok(()) }
    }
}
