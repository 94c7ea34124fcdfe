//! `towline stdio`: MCP on standard input and output, relayed to the daemon.
//!
//! The client can't tell that the daemon restarted. A message that reached no daemon is sent again; a session is opened
//! anew with the state that the client had set; a stream is resumed where it can be. A call that may have run is
//! never repeated: its client is told that the outcome is unknown.

mod relay;
mod request;
mod session;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;
use towline_app::OwnKey;
use towline_wire::Lines;

use self::relay::{Output, Relay};
use super::Interrupts;
use crate::cli::Common;
use crate::client::Client;
use crate::client::mcp::Endpoint;
use crate::output;

/// When a line grows past this, the daemon is asked for its limit on messages, so that no more than that is held.
const LONG_LINE: usize = 256 << 10;
/// This is the limit on a line until a daemon has named its own.
const DEFAULT_LIMIT: usize = 32 << 20;
const END_SESSION_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Serve only this server [default: all of them as one]
    server: Option<String>,
    /// Offer only two tools: one that searches for the others, and one that calls them
    #[arg(long, conflicts_with = "server")]
    search: bool,
    /// How long a message waits for a daemon that is away
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration, value_name = "TIME")]
    wait: Duration,
}

pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Agent)?;
    let workspace = workspace(&client);
    let mut endpoint = Endpoint::new(client, args.server);
    if args.search {
        endpoint.use_search();
    }
    match workspace {
        Ok(Some(folder)) => endpoint.set_workspace(&folder),
        Ok(None) => {}
        Err(error) => output::note(format_args!("towline: this client has no workspace, because {error:#}")),
    }
    let (sender, receiver) = mpsc::channel(64);
    let relay = Relay::new(endpoint, sender, args.wait);
    let mut interrupts = Interrupts::new()?;
    let outcome = tokio::select! {
        outcome = read_and_write(&relay, receiver) => outcome,
        () = interrupts.next() => Ok(()),
    };
    // An unclosed session would keep its processes until it expired.
    let ended = timeout(END_SESSION_TIMEOUT, relay.end_session()).await;
    if !matches!(ended, Ok(Ok(()))) {
        output::note("towline: could not close the session; it will expire");
    }
    match outcome {
        Ok(()) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Returns the folder that the client started this in, unless the daemon is on another machine.
fn workspace(client: &Client) -> anyhow::Result<Option<String>> {
    let Some(folder) = client.shared_current_dir()? else { return Ok(None) };
    let text = folder.to_str().context("the name of the current folder is not UTF-8")?;
    Ok(Some(text.to_owned()))
}

async fn read_and_write(relay: &Arc<Relay>, receiver: mpsc::Receiver<Output>) -> io::Result<()> {
    tokio::try_join!(read(relay), write(receiver))?;
    Ok(())
}

/// Relays the client's messages, and at their end waits for the replies that it is still owed.
async fn read(relay: &Arc<Relay>) -> io::Result<()> {
    let mut stdin = tokio::io::stdin();
    let mut chunk = Vec::with_capacity(64 << 10);
    let mut limit = DEFAULT_LIMIT;
    let mut lines = Lines::new(limit);
    while stdin.read_buf(&mut chunk).await? > 0 {
        let was_short = lines.held() <= LONG_LINE;
        let mut rest = chunk.as_slice();
        while let Some(line) = lines.next(&mut rest) {
            relay.take(line, limit).await;
        }
        if was_short && lines.held() > LONG_LINE {
            if let Some(daemon_limit) = relay.endpoint.message_limit().await {
                limit = daemon_limit.max(2 * LONG_LINE);
            }
            lines.set_limit(limit);
        }
        chunk.clear();
    }
    if let Some(line) = lines.finish() {
        relay.take(line, limit).await;
    }
    relay.finish().await;
    Ok(())
}

/// Writes lines until it is handed [`Output::End`].
async fn write(mut receiver: mpsc::Receiver<Output>) -> io::Result<()> {
    let mut stdout = tokio::io::stdout();
    while let Some(Output::Line(mut line)) = receiver.recv().await {
        line.push('\n');
        stdout.write_all(line.as_bytes()).await?;
        stdout.flush().await?;
    }
    Ok(())
}
