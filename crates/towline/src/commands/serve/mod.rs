//! `towline serve`: start-up and shutdown.

mod banner;
mod logging;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::timeout;
use towline_app::{App, DataDir, Options};
use towline_config::{Config, Listen, Sources};
use towline_identity::{Scope, Scopes};
use towline_server::{Listener, ShutdownSteps};

use super::Interrupts;
use crate::cli::{Common, ConfigFiles};

/// How long the last answers get to reach their clients once the servers have stopped.
const FLUSH: Duration = Duration::from_secs(1);

const EXAMPLES: &str = "\
Examples:
  towline serve
  towline serve --mcp-config ~/.cursor/mcp.json
  towline serve -- uvx mcp-server-git";

#[derive(clap::Args)]
#[command(after_long_help = EXAMPLES)]
pub(crate) struct Args {
    /// The address to listen on; port 0 picks a free one [default: 127.0.0.1:8003]
    #[arg(long, value_name = "ADDR")]
    listen: Option<Listen>,
    #[command(flatten)]
    files: ConfigFiles,
    /// Give callers without a key the scope "tools", or the scopes listed
    ///
    /// For example, --no-auth=tools,read. The scopes "approve" and "admin" always need a key.
    #[arg(long, value_name = "SCOPES", num_args = 0..=1, require_equals = true, value_delimiter = ',', default_missing_value = "tools")]
    no_auth: Option<Vec<Scope>>,
    /// Allow --no-auth on an address that other machines can reach
    #[arg(long)]
    insecure_bind: bool,
    /// A command that starts a stdio MCP server, to serve with no config
    ///
    /// It becomes the server "default", whose tools keep their names and get no prefix.
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<String>,
}

pub(super) async fn run(common: &Common, args: Args) -> anyhow::Result<()> {
    let listen = args.listen.map(|listen| listen.0);
    let data = DataDir::locate(common.data_dir.as_deref())?;
    let mut config = Config::load(Sources {
        command: args.command.clone(),
        listen,
        data_dir: Some(data.path().into()),
        ..args.files.sources()
    })?;
    let address = listen.unwrap_or(config.listen);
    let anonymous = anonymous_scopes(&args, address)?;
    let admin_token = admin_token()?;
    let is_open = anonymous.as_ref().is_some_and(|scopes| scopes.contains(&Scope::Tools));
    let _flush_log = logging::start(&config);
    let mut interrupts = Interrupts::new()?;
    let mut hangups = signal(SignalKind::hangup())?;
    towline_app::open_files::raise_limit(config.edge.limits.connections);

    let data = data.lock()?;
    let unavailable = || format!("could not listen on {address}; choose another address with --listen");
    let listener = Listener::bind(address).with_context(unavailable)?;
    let url = format!("http://{}", reachable(listener.address()));
    config.listen_on(listener.address());
    let config = Arc::new(config);
    let app = App::start(config.clone(), &data, Options { anonymous, admin_token, url }).await?;
    let shutdown = ShutdownSteps::default();
    let url = app.config.own_url();
    let serving = tokio::spawn(listener.serve(app.clone(), shutdown.clone()).with_context(unavailable)?);
    data.publish_url(&url)?;
    if let Err(error) = banner::print(common, &app, data.dir(), &url, is_open).await {
        tracing::warn!(%error, "could not print how to connect");
    }
    tracing::info!(url, version = env!("CARGO_PKG_VERSION"), "listening");

    let lease_holder = app.clone();
    let mut lease = tokio::spawn(async move { lease_holder.nodes.hold_lease().await });
    tokio::select! {
        () = interrupts.next() => {}
        () = reload_on_hangup(&app, &mut hangups) => {}
        lease_lost = &mut lease => {
            // A node without its lease can record nothing more, so there is nothing to wait for. Its servers end with it.
            data.withdraw_url()?;
            return Err(lease_lost?.into());
        }
    }

    tracing::info!("shutting down; a second signal skips the wait for calls in flight");
    shutdown.unready.cancel();
    // A load balancer needs a few probes to learn that this daemon is no longer ready.
    timeout(config.edge.limits.drain_delay, interrupts.next()).await.ok();
    shutdown.draining.cancel();
    let withdrawn = data.withdraw_url();
    tokio::select! {
        () = app.drain() => {}
        () = tokio::time::sleep(config.gateway.limits.drain) => tracing::warn!("calls were still in flight after limits.drain"),
        () = interrupts.next() => {}
    }
    shutdown.closed.cancel();
    lease.abort();
    app.stop().await;
    if timeout(FLUSH, serving).await.is_err() {
        tracing::warn!("closed connections that were still busy");
    }
    Ok(withdrawn?)
}

/// Reloads the config at each SIGHUP, and never returns.
async fn reload_on_hangup(app: &Arc<App>, hangups: &mut Signal) {
    while hangups.recv().await.is_some() {
        app.reloader.clone().reload_on_signal().await;
    }
    std::future::pending().await
}

/// Returns what callers without a key may do.
fn anonymous_scopes(args: &Args, address: SocketAddr) -> anyhow::Result<Option<Scopes>> {
    let Some(scopes) = &args.no_auth else { return Ok(None) };
    if let Some(scope) = scopes.iter().find(|scope| matches!(scope, Scope::Approve | Scope::Admin)) {
        bail!("--no-auth never gives the scope \"{scope}\"; use a key for that");
    }
    if !address.ip().is_loopback() && !args.insecure_bind {
        bail!(
            "--no-auth on {address} would let in anyone who can reach it; listen on 127.0.0.1, or add --insecure-bind"
        );
    }
    Ok(Some(scopes.iter().copied().collect()))
}

fn admin_token() -> anyhow::Result<Option<String>> {
    let value = std::env::var_os("TOWLINE_ADMIN_TOKEN").unwrap_or_default();
    let token = value.to_string_lossy().trim().to_owned();
    if token.is_empty() {
        return Ok(None);
    }
    if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        bail!("TOWLINE_ADMIN_TOKEN must fit in a header: use printable ASCII with no spaces");
    }
    Ok(Some(token))
}

/// Returns an address at which this machine reaches a listener.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        let loopback = if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
        address.set_ip(loopback);
    }
    address
}
