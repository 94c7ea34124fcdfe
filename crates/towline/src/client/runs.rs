//! Follows a run, through restarts of the daemon.

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use towline_runs::{Run, Stream};
use towline_server::LogLine;
use towline_wire::{Line, Lines};

use super::{Client, RECONNECT};
use crate::output;

/// This is far above the longest line that the daemon writes.
const MAX_LINE: usize = 8 << 20;

impl Client {
    pub(crate) async fn run(&self, id: &str) -> anyhow::Result<Run> {
        self.fetch_quietly(self.api(Method::GET, &["runs", id])?).await
    }

    /// Copies a run's streams to this process's own, each byte once, or with `--json` prints the log's lines. Returns
    /// the run if it has ended.
    pub(crate) async fn copy_output(&self, id: &str, follow: bool) -> anyhow::Result<Option<Run>> {
        let mut cursor = None;
        loop {
            let request = || {
                let request = self.api(Method::GET, &["runs", id, "log"])?;
                Ok(request.query(&[("follow", follow)]).query(&[("cursor", &cursor)]))
            };
            let mut response = self.persist(request).await?;
            let mut lines = Lines::new(MAX_LINE);
            while let Ok(chunk) = response.chunk().await {
                let Some(chunk) = chunk else { return Ok(None) };
                let mut rest = &*chunk;
                while let Some(Line::Whole(line) | Line::TooLong(line)) = lines.next(&mut rest) {
                    match self.print_log_line(line).await? {
                        LogLine::Output { cursor: after, .. } => cursor = Some(after),
                        LogLine::Ended { run } => return Ok(Some(*run)),
                    }
                }
            }
            // The connection broke, so the log is opened again from the cursor.
            tokio::time::sleep(RECONNECT.pause(0)).await;
        }
    }

    /// Prints a line of a run's log, and returns it parsed.
    async fn print_log_line(&self, mut line: Vec<u8>) -> anyhow::Result<LogLine> {
        let parsed = serde_json::from_slice(&line).context("the daemon sent a log that this version can't read")?;
        if self.json {
            line.push(b'\n');
            output::copy(Stream::Stdout, line).await?;
        } else if let LogLine::Output { stream, base64, .. } = &parsed {
            output::copy(*stream, BASE64_STANDARD.decode(base64)?).await?;
        }
        Ok(parsed)
    }
}
