//! `towline stdio`: MCP on standard input and output, relayed to the daemon.
//!
//! The client can't tell that the daemon restarted. A message that reached no daemon is sent again; a session is opened
//! anew with the state that the client had set; a stream is resumed where it can be. A call that may have run is
//! never repeated: its client is told that the outcome is unknown.

mod relay;
mod session;

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;
use towline_app::OwnKey;
use towline_wire::Lines;

use self::relay::Relay;
use super::Interrupts;
use crate::cli::Common;
use crate::client::Client;
use crate::client::mcp::Endpoint;

/// A line that grows past this has the daemon asked for its limit, so that no more than that is held.
const LONG: usize = 256 << 10;
/// For as long as no daemon has said.
const USUAL_LIMIT: usize = 32 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server to reach [default: all of them as one]
    server: Option<String>,
    /// How long a message waits for the daemon to come back
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration, value_name = "TIME")]
    wait: Duration,
}

pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<()> {
    let (lines, outgoing) = mpsc::channel(64);
    let relay = Relay::new(Endpoint::new(Client::new(common, OwnKey::Agent)?, args.server), lines, args.wait);
    let mut interrupts = Interrupts::new()?;
    let outcome = tokio::select! {
        read = async { tokio::try_join!(read(&relay), write(outgoing)) } => read.map(drop),
        () = interrupts.next() => Ok(()),
    };
    // An unclosed session would keep its processes until it expired.
    if !matches!(timeout(Duration::from_secs(1), relay.end_session()).await, Ok(Ok(()))) {
        crate::output::note("towline: could not close the session; it will expire");
    }
    match outcome {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}

/// Relays the client's messages, and at their end waits for the replies that it is still owed.
async fn read(relay: &Arc<Relay>) -> std::io::Result<()> {
    let (mut stdin, mut chunk, mut limit) = (tokio::io::stdin(), Vec::with_capacity(64 << 10), USUAL_LIMIT);
    let mut lines = Lines::new(limit);
    while stdin.read_buf(&mut chunk).await? > 0 {
        let (mut rest, was_short) = (chunk.as_slice(), lines.held() <= LONG);
        while let Some(line) = lines.next(&mut rest) {
            relay.take(line, limit).await;
        }
        if was_short && lines.held() > LONG {
            limit = relay.endpoint.message_limit().await.map_or(limit, |limit| limit.max(2 * LONG));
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

/// Writes lines until it is handed `None`.
async fn write(mut outgoing: mpsc::Receiver<Option<String>>) -> std::io::Result<()> {
    let mut stdout = tokio::io::stdout();
    while let Some(Some(line)) = outgoing.recv().await {
        stdout.write_all((line + "\n").as_bytes()).await?;
        stdout.flush().await?;
    }
    Ok(())
}
