//! The HTTP requests of a sign-in. Their URLs come from servers, so none may lead further into the network than the
//! host that named it. A name is resolved once, and only the addresses that passed are dialled.

use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;
use std::time::Duration;

use futures_util::future::BoxFuture;
use oauth2::http::{Method, StatusCode};
use oauth2::{AsyncHttpClient, HttpRequest, HttpResponse};
use reqwest::header::HeaderMap;
use towline_base::{Zone, http};
use url::{Host, Url};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BODY: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct FetchError(pub(crate) String);

/// A URL, with the innermost zone that it may lead to.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Target {
    pub(crate) url: Url,
    limit: Zone,
}

pub(crate) struct Fetched {
    pub(crate) response: HttpResponse,
    /// The outermost zone that the answer may have come from.
    zone: Zone,
}

impl Fetched {
    /// Makes a target of a URL that this answer has named.
    pub(crate) fn named(&self, url: Url) -> Target {
        Target { url, limit: self.zone }
    }
}

/// Returns those of a host's `addresses` that may be dialled, and the outermost of their zones. A name with no
/// addresses counts as public, since only a proxy can reach it.
fn decide(target: &Target, addresses: &[IpAddr]) -> Result<(Vec<IpAddr>, Zone), FetchError> {
    let origin = target.url.origin().ascii_serialization();
    let allowed: Vec<_> = addresses.iter().copied().filter(|address| Zone::of(*address) <= target.limit).collect();
    if allowed.is_empty()
        && let Some(address) = addresses.first()
    {
        return Err(FetchError(format!(
            "{origin} is a {} address, to which a {} server's metadata may not lead; if it is yours, set it as issuer \
             in the server's oauth table",
            Zone::of(*address).adjective(),
            target.limit.adjective()
        )));
    }
    let zone = allowed.iter().map(|address| Zone::of(*address)).min().unwrap_or(Zone::Public);
    match target.url.scheme() {
        "https" => Ok((allowed, zone)),
        "http" if zone != Zone::Public => Ok((allowed, zone)),
        _ => Err(FetchError(format!("{origin} would get secrets without encryption; a sign-in needs https"))),
    }
}

impl Target {
    /// Makes a target of a URL from the config, which may be on this machine.
    pub(crate) fn configured(url: Url) -> Self {
        Self { url, limit: Zone::Loopback }
    }

    /// Makes a target of another URL that the same source vouches for.
    pub(crate) fn beside(&self, url: Url) -> Self {
        Self { url, limit: self.limit }
    }

    /// Resolves its host, and returns the same as [`decide`].
    pub(crate) async fn check(&self) -> Result<(Vec<IpAddr>, Zone), FetchError> {
        let addresses = match self.url.host() {
            Some(Host::Ipv4(address)) => vec![address.into()],
            Some(Host::Ipv6(address)) => vec![address.into()],
            Some(Host::Domain(name)) => match tokio::net::lookup_host((name, 0)).await {
                Ok(found) => found.map(|address| address.ip()).collect(),
                // A proxy may still know the name. Without one, the request fails and says so.
                Err(_) => Vec::new(),
            },
            None => Vec::new(),
        };
        decide(self, &addresses)
    }

    /// Makes one request, and follows no redirect.
    pub(crate) async fn send(&self, method: Method, headers: HeaderMap, body: Vec<u8>) -> Result<Fetched, FetchError> {
        let (addresses, zone) = self.check().await?;
        let origin = self.url.origin().ascii_serialization();
        let failed = |cause: String| FetchError(format!("{origin} can't be reached: {cause}"));

        let mut builder = http::builder(self.url.as_str())
            .timeout(TIMEOUT)
            .user_agent(concat!("towline/", env!("CARGO_PKG_VERSION")));
        if let Some(name) = self.url.domain() {
            let sockets: Vec<_> = addresses.iter().map(|address| SocketAddr::new(*address, 0)).collect();
            builder = builder.resolve_to_addrs(name, &sockets);
        }
        let client = http::build(builder).await.map_err(failed)?;
        let mut answer = match client.request(method, self.url.clone()).headers(headers).body(body).send().await {
            Ok(answer) => answer,
            Err(_) if addresses.is_empty() => return Err(failed("its name was not found".into())),
            Err(error) => return Err(failed(http::cause(error))),
        };

        let mut response = HttpResponse::default();
        *response.status_mut() = answer.status();
        *response.headers_mut() = answer.headers().clone();
        // Only the head of an event stream is of use, and its body may never end.
        let content_type = answer.headers().get(reqwest::header::CONTENT_TYPE);
        if content_type.is_some_and(|value| value.as_bytes().starts_with(b"text/event-stream")) {
            return Ok(Fetched { response, zone });
        }
        while let Some(chunk) = answer.chunk().await.map_err(|error| failed(http::cause(error)))? {
            if response.body().len() + chunk.len() > MAX_BODY {
                return Err(FetchError(format!("{origin} sent more than {} MiB", MAX_BODY >> 20)));
            }
            response.body_mut().extend_from_slice(&chunk);
        }
        Ok(Fetched { response, zone })
    }
}

/// One request by the OAuth library, whose errors leave the answer's status out.
pub(crate) struct Exchange {
    pub(crate) target: Target,
    pub(crate) status: OnceLock<StatusCode>,
}

impl<'a> AsyncHttpClient<'a> for Exchange {
    type Error = FetchError;
    type Future = BoxFuture<'a, Result<HttpResponse, FetchError>>;

    fn call(&'a self, request: HttpRequest) -> Self::Future {
        let (parts, body) = request.into_parts();
        Box::pin(async move {
            let response = self.target.send(parts.method, parts.headers, body).await?.response;
            self.status.get_or_init(|| response.status());
            Ok(response)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(limit: Zone, url: &str, addresses: &str) -> Result<(String, Zone), String> {
        let target = Target { url: url.parse().unwrap(), limit };
        let addresses: Vec<IpAddr> = addresses.split_whitespace().map(|address| address.parse().unwrap()).collect();
        let (allowed, zone) = decide(&target, &addresses).map_err(|error| error.0)?;
        Ok((allowed.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "), zone))
    }

    #[test]
    fn a_public_servers_metadata_leads_only_to_public_addresses() {
        for address in ["10.0.0.1", "127.0.0.1", "169.254.1.1", "0.0.0.0", "::1", "fd00::1", "::ffff:192.168.0.1"] {
            let error = check(Zone::Public, "https://issuer.example/", address).unwrap_err();
            assert!(error.contains("a public server's metadata may not lead"), "{address}: {error}");
        }
        assert_eq!(check(Zone::Public, "https://a.example/", "10.0.0.1 1.1.1.1"), Ok(("1.1.1.1".into(), Zone::Public)));
    }

    #[test]
    fn a_host_vouches_only_for_its_outermost_address_and_nothing_leads_to_a_link_local_one() {
        assert_eq!(check(Zone::Loopback, "https://a.example/", "127.0.0.1 1.1.1.1").unwrap().1, Zone::Public);
        assert_eq!(check(Zone::Loopback, "https://a.example/", ""), Ok((String::new(), Zone::Public)));
        assert_eq!(check(Zone::Private, "http://a.example/", "10.0.0.1").unwrap().1, Zone::Private);
        assert!(check(Zone::Private, "https://a.example/", "127.0.0.1").is_err());
        assert!(check(Zone::Loopback, "https://a.example/", "169.254.1.1").is_err());
    }

    #[test]
    fn a_public_address_needs_https_and_no_other_scheme_is_taken() {
        assert!(check(Zone::Loopback, "http://a.example/", "1.1.1.1").unwrap_err().contains("https"));
        assert!(check(Zone::Loopback, "javascript:alert(1)", "").is_err());
        assert!(check(Zone::Loopback, "file://localhost/etc/passwd", "127.0.0.1").is_err());
    }
}
