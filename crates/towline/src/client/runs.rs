//! Follows and steers a run, through restarts of the daemon.

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use tokio::time::sleep;
use towline_runs::{Run, Stream};
use towline_server::LogLine;
use towline_wire::{Line, Lines};

use super::{Client, RETRY, checked};
use crate::output;

/// Far above the longest line that the daemon writes.
const MAX_LINE: usize = 8 << 20;

impl Client {
    pub(crate) async fn run(&self, id: &str) -> anyhow::Result<Run> {
        Ok(checked(self.api(Method::GET, &["runs", id])?).await?.json().await?)
    }

    /// Copies a run's streams to this process's own, each byte once, or with `--json` prints the log's lines. Returns
    /// the run if it has ended.
    pub(crate) async fn copy_output(&self, id: &str, follow: bool) -> anyhow::Result<Option<Run>> {
        let mut cursor = None;
        loop {
            let request = || {
                Ok(self
                    .api(Method::GET, &["runs", id, "log"])?
                    .query(&[("follow", follow)])
                    .query(&[("cursor", &cursor)]))
            };
            let (mut response, mut lines) = (self.persist(request).await?, Lines::new(MAX_LINE));
            // A connection that breaks is opened again from the cursor.
            while let Ok(chunk) = response.chunk().await {
                let Some(chunk) = chunk else { return Ok(None) };
                let mut rest = &*chunk;
                while let Some(Line::Whole(line) | Line::TooLong(line)) = lines.next(&mut rest) {
                    let parsed =
                        serde_json::from_slice(&line).context("the daemon sent a log that this version can't read")?;
                    match &parsed {
                        _ if self.json => output::copy(Stream::Stdout, [line, b"\n".into()].concat()).await?,
                        LogLine::Output { stream, base64, .. } => {
                            output::copy(*stream, BASE64_STANDARD.decode(base64)?).await?
                        }
                        LogLine::Ended { .. } => {}
                    }
                    match parsed {
                        LogLine::Output { cursor: after, .. } => cursor = Some(after),
                        LogLine::Ended { run } => return Ok(Some(*run)),
                    }
                }
            }
            sleep(RETRY).await;
        }
    }
}
