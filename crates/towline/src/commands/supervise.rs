//! `towline supervise`: the sidecar. It runs in a sandbox, with no daemon, config or data folder.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use towline_proposals::Outbox;
use towline_server::Sidecar;

use super::Interrupts;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The sandbox's name, which each proposal carries
    #[arg(long, env = "SUPERVISE_BOTTLE_SLUG", value_name = "NAME")]
    bottle_slug: Option<String>,
    /// The folder that is shared with the host, in which proposals are queued
    #[arg(long, env = "SUPERVISE_QUEUE_DIR", value_name = "DIR", default_value = "/run/supervise/queue")]
    queue_dir: PathBuf,
    /// The address to listen on
    #[arg(long, env = "SUPERVISE_BIND", value_name = "IP", default_value = "127.0.0.1")]
    bind: IpAddr,
    /// The port to listen on; 0 picks a free one
    #[arg(long, env = "SUPERVISE_PORT", default_value_t = 9100)]
    port: u16,
    /// How long a call waits for a decision before it answers "pending" [default: no limit]
    #[arg(long, env = "SUPERVISE_RESPONSE_TIMEOUT_SECONDS", value_name = "SECONDS")]
    response_timeout: Option<String>,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let slug = unless_blank(args.bottle_slug).context("set SUPERVISE_BOTTLE_SLUG to the sandbox's name")?;
    let response_timeout = match unless_blank(args.response_timeout) {
        Some(text) => Some(parse_seconds(&text)?),
        None => None,
    };
    let outbox = Outbox::create(&args.queue_dir, &slug).with_context(|| {
        let folder = args.queue_dir.display();
        format!("can't queue proposals in {folder} (see SUPERVISE_QUEUE_DIR, SUPERVISE_BOTTLE_SLUG)")
    })?;
    let address = SocketAddr::new(args.bind, args.port);
    let sidecar = Sidecar::bind(address)
        .await
        .with_context(|| format!("can't listen on {address} (see SUPERVISE_BIND, SUPERVISE_PORT)"))?;
    let mut interrupts = Interrupts::new()?;
    tracing_subscriber::fmt().with_target(false).with_ansi(false).with_writer(std::io::stderr).init();
    output::line(format_args!("http://{}", sidecar.address()?))?;
    sidecar.serve(outbox, response_timeout, interrupts.next()).await;
    Ok(())
}

/// A container's definition often sets a variable to nothing, and means it to be unset.
fn unless_blank(value: Option<String>) -> Option<String> {
    value.filter(|value| !value.trim().is_empty())
}

fn parse_seconds(text: &str) -> anyhow::Result<Duration> {
    if let Ok(seconds) = text.trim().parse()
        && let Ok(duration) = Duration::try_from_secs_f64(seconds)
    {
        return Ok(duration);
    }
    bail!("SUPERVISE_RESPONSE_TIMEOUT_SECONDS is {text:?}; give a number, 0 or more")
}
