//! The proxy proper: tunnels, and plain HTTP requests that name their whole URL.

use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Method, StatusCode, Uri};
use tokio_util::task::TaskTracker;

use crate::Destination;
use crate::dial::{Dialed, Dialer};
use crate::pump::{self, Socket};
use crate::relay::{self, Failure, Request, Response, WayBack, body_of};

/// Returns where a request to the proxy wants to go.
pub(crate) fn destination_of(request: &Request) -> Result<Destination, Failure> {
    let uri = request.uri();
    let Some(authority) = uri.authority() else {
        return Err(Failure::malformed("this is a proxy, so name a whole URL, or use CONNECT"));
    };
    let host = authority.host();
    let text = match (request.method() == Method::CONNECT, uri.scheme_str()) {
        (true, _) => authority.as_str().to_owned(),
        (false, Some("http")) if authority.as_str().ends_with(host) => format!("{host}:80"),
        (false, Some("http")) => format!("{host}:{}", authority.port_u16().unwrap_or_default()),
        (false, _) => return Err(Failure::malformed("for anything but an http:// URL, use CONNECT")),
    };
    text.parse().map_err(|problem| Failure::malformed(format_args!("\"{text:.100}\" {problem}")))
}

/// Answers a CONNECT once the far side is open, and then joins the two connections.
pub(crate) async fn tunnel(
    dialer: &Dialer,
    destination: &Destination,
    request: Request,
    tasks: &TaskTracker,
) -> Result<Response, Failure> {
    let far = open_tunnel(dialer, destination).await?;
    tasks.spawn(async move {
        if let Some(near) = Socket::of_upgrade(hyper::upgrade::on(request)).await {
            pump::join(near, far).await;
        }
    });
    Ok(Response::new(body_of("")))
}

/// Opens a connection whose bytes go to `destination` as they are.
pub(crate) async fn open_tunnel(dialer: &Dialer, destination: &Destination) -> Result<Socket, Failure> {
    let Dialed { stream, outer_proxy } = dialer.open("https", destination).await?;
    let Some(outer_proxy) = outer_proxy else { return Ok(stream.into()) };

    let authority = destination.to_string();
    let mut request = http::Request::connect(&authority).header(HOST, &authority);
    if let Some(password) = outer_proxy.basic_auth() {
        request = request.header(PROXY_AUTHORIZATION, password);
    }
    let request = request.body(body_of("")).map_err(Failure::malformed)?;
    let response = relay::send(stream, request).await.map_err(|error| Failure::unreachable(destination, error))?;
    let status = response.status();
    if status == StatusCode::OK
        && let Some(socket) = Socket::of_upgrade(hyper::upgrade::on(response)).await
    {
        return Ok(socket);
    }
    Err(Failure::unreachable(destination, format_args!("this machine's proxy answered {status}")))
}

/// Passes one plain HTTP request on.
pub(crate) async fn plain(
    dialer: &Dialer,
    destination: &Destination,
    mut request: Request,
    tasks: &TaskTracker,
) -> Result<Response, Failure> {
    let Dialed { stream, outer_proxy } = dialer.open("http", destination).await?;
    let way_back = WayBack::of(&mut request, tasks);
    // One address may serve many sites, so the request names no other than the one that was allowed.
    let host = if destination.port() == 80 { destination.host() } else { destination.to_string() };
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let target = if outer_proxy.is_some() { format!("http://{host}{path}") } else { path.to_owned() };
    *request.uri_mut() = target.parse::<Uri>().map_err(Failure::malformed)?;
    request.headers_mut().insert(HOST, HeaderValue::try_from(host).map_err(Failure::malformed)?);
    if let Some(password) = outer_proxy.as_ref().and_then(|proxy| proxy.basic_auth()) {
        request.headers_mut().insert(PROXY_AUTHORIZATION, password.clone());
    }
    let response = relay::send(stream, request).await.map_err(|error| Failure::unreachable(destination, error))?;
    Ok(way_back.pass(response))
}
