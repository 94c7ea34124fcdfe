//! What a sandbox can reach of the daemon: the MCP endpoints and an agent's hook, and those only with a key.

use std::time::Instant;

use http::header::{AUTHORIZATION, HOST};
use http::{HeaderValue, StatusCode, Uri};
use tokio::net::TcpStream;
use tokio_util::task::TaskTracker;

use crate::permission::{self, DAEMON_PATIENCE, DAEMON_POLL};
use crate::relay::{self, Failure, Request, Response, WayBack};
use crate::{DaemonSite, Network, dial};

const DAEMON: &str = "Towline's daemon";

fn is_open_to_sandboxes(path: &str) -> bool {
    let is_name = |name: &str| !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '%']);
    path == "/mcp" || path == "/hooks/agent" || path.strip_prefix("/mcp/").is_some_and(is_name)
}

/// Returns the address that the running daemon has published.
fn published_address(daemon: &DaemonSite) -> Option<std::net::SocketAddr> {
    let url = std::fs::read_to_string(daemon.data_folder.join("url")).ok()?;
    url.trim().split_once("://")?.1.parse().ok()
}

/// Whether the daemon has this port now, or had it when the sandbox started.
pub(crate) fn has_port(network: &Network, port: u16) -> bool {
    let Some(daemon) = &network.daemon else { return false };
    daemon.port == port || published_address(daemon).is_some_and(|address| address.port() == port)
}

pub(crate) async fn pass(network: &Network, mut request: Request, tasks: &TaskTracker) -> Result<Response, Failure> {
    if !is_open_to_sandboxes(request.uri().path()) {
        return Err(Failure::new(
            StatusCode::FORBIDDEN,
            "A sandbox can reach only the MCP endpoints of Towline's daemon",
        ));
    }
    let way_back = WayBack::of(&mut request, tasks);
    // With `--no-auth`, the daemon would take a request without this for one of its user's own.
    if !request.headers().contains_key(AUTHORIZATION) {
        return Err(Failure::new(StatusCode::FORBIDDEN, "A sandbox can reach Towline's daemon only with a key"));
    }
    let daemon = network.daemon.as_ref().ok_or_else(|| Failure::unreachable(DAEMON, "this sandbox has none"))?;
    let stream = connect(daemon).await?;
    let address = stream.peer_addr().map_err(|error| Failure::unreachable(DAEMON, error))?;

    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    *request.uri_mut() = path.parse::<Uri>().map_err(Failure::malformed)?;
    request.headers_mut().insert(HOST, HeaderValue::try_from(address.to_string()).map_err(Failure::malformed)?);
    let response = relay::send(stream, request).await.map_err(|error| Failure::unreachable(DAEMON, error))?;
    Ok(way_back.pass(response))
}

/// Waits for a daemon that is restarting.
async fn connect(daemon: &DaemonSite) -> Result<TcpStream, Failure> {
    let began = Instant::now();
    while began.elapsed() < DAEMON_PATIENCE {
        // A daemon that was killed has left its address behind, and any program may have that now.
        if permission::connect(&daemon.data_folder).await.is_ok()
            && let Some(address) = published_address(daemon)
            && let Ok(stream) = dial::connect(&[address]).await
        {
            return Ok(stream);
        }
        tokio::time::sleep(DAEMON_POLL).await;
    }
    Err(Failure::unreachable(DAEMON, "it is not running"))
}
