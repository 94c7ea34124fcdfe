//! `towline serve`: start-up and shutdown.

mod banner;
mod logging;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use towline_app::config::{Listen, Sources};
use towline_app::{App, Config, DataDir, Options};
use towline_gate::{Scope, Scopes};
use towline_server::{Listener, Shutdown};

use super::Interrupts;
use crate::cli::{Common, ConfigFiles};

/// How long the last answers get to reach their clients once the servers have stopped.
const FLUSH: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The address to listen on; port 0 picks a free one [default: 127.0.0.1:8003]
    #[arg(long, value_name = "ADDR")]
    listen: Option<Listen>,
    #[command(flatten)]
    files: ConfigFiles,
    /// Give callers without a key the scope "tools", or the scopes listed
    #[arg(long, value_name = "SCOPES", num_args = 0..=1, require_equals = true, value_delimiter = ',', default_missing_value = "tools")]
    no_auth: Option<Vec<Scope>>,
    /// Allow --no-auth on an address that other machines can reach
    #[arg(long)]
    insecure_bind: bool,
    /// A stdio MCP server to serve as "default", whose names get no prefix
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
    let (anonymous, admin_token) = (anonymous(&args, address)?, admin_token()?);
    let open = anonymous.as_ref().is_some_and(|scopes| scopes.contains(&Scope::Tools));
    let _flush_log = logging::start(&config);
    let (mut interrupts, mut hangups) = (Interrupts::new()?, signal(SignalKind::hangup())?);
    towline_app::open_files::raise_limit(config.edge.limits.connections);

    let data = data.lock()?;
    let unavailable = || format!("could not listen on {address}; choose another address with --listen");
    let listener = Listener::bind(address).with_context(unavailable)?;
    let url = format!("http://{}", reachable(listener.address()));
    config.sources.listen = Some(listener.address());
    let config = std::sync::Arc::new(config);
    let app = App::start(config.clone(), &data, Options { anonymous, admin_token, url }).await?;
    let (shutdown, url) = (Shutdown::default(), app.own_url());
    let serving = tokio::spawn(listener.serve(app.clone(), shutdown.clone()).with_context(unavailable)?);
    data.publish_url(&url)?;
    if let Err(error) = banner::print(common, &app, data.dir(), &url, open).await {
        tracing::warn!(%error, "could not print how to connect");
    }
    tracing::info!(url, version = env!("CARGO_PKG_VERSION"), "listening");

    tokio::spawn(return_free_memory());

    let reloading = async {
        while hangups.recv().await.is_some() {
            app.clone().reload_on_signal().await;
        }
        std::future::pending().await
    };
    let holder = app.clone();
    let mut lease = tokio::spawn(async move { holder.hold_lease().await });
    tokio::select! {
        () = interrupts.next() => {}
        () = reloading => {}
        // It can record nothing more, so there is nothing to wait for. Its servers end with it.
        ousted = &mut lease => return data.withdraw_url().map_err(Into::into).and(Err(ousted?.into())),
    }
    tracing::info!("shutting down; a second signal skips the wait for calls in flight");
    shutdown.unready.cancel();
    // A load balancer needs some probes to learn that.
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

/// The allocator gives pages back only as it goes on working, so an idle daemon would keep all that its start or its
/// last burst of work has freed.
async fn return_free_memory() {
    let mut period = tokio::time::interval(Duration::from_secs(5));
    loop {
        period.tick().await;
        mimalloc::collect(true);
    }
}

/// What callers without a key may do.
fn anonymous(args: &Args, address: SocketAddr) -> anyhow::Result<Option<Scopes>> {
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
    let token = std::env::var_os("TOWLINE_ADMIN_TOKEN").unwrap_or_default().to_string_lossy().trim().to_owned();
    if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        bail!("TOWLINE_ADMIN_TOKEN must fit in a header: use printable ASCII with no spaces");
    }
    Ok(Some(token).filter(|token| !token.is_empty()))
}

/// An address at which this machine reaches a listener.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { IpAddr::from(Ipv4Addr::LOCALHOST) } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}
