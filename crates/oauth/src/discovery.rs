//! Finds a server's issuer and its endpoints, as the MCP specification's "Authorization Server Discovery" describes.

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use towline_gateway::Remote;
use url::Url;

use crate::challenge::Demand;
use crate::fetch::{Fetched, Target};
use crate::quoted;

const MAX_REDIRECTS: usize = 5;
/// Any server that wants a sign-in refuses this, and it changes nothing in one that doesn't.
const PROBE: &str = r#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#;

pub(crate) struct Discovered {
    /// This is what the server calls itself, unless the config leaves that parameter out.
    pub(crate) resource: Option<String>,
    /// These are the scopes that the server asks of a newcomer.
    pub(crate) challenged_scopes: Vec<String>,
    pub(crate) supported_scopes: Vec<String>,
    pub(crate) issuer: Issuer,
}

pub(crate) struct Issuer {
    pub(crate) id: String,
    pub(crate) authorization: Option<Target>,
    pub(crate) token: Target,
    pub(crate) registration: Option<Target>,
    pub(crate) metadata: IssuerMetadata,
    /// Its endpoints are from its metadata, and not from the config or a guess.
    pub(crate) is_described: bool,
}

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Option<Vec<String>>,
    scopes_supported: Option<Vec<String>>,
}

/// The members of RFC 8414 that Towline uses.
#[derive(Default, Deserialize)]
pub(crate) struct IssuerMetadata {
    issuer: String,
    authorization_endpoint: Option<Url>,
    token_endpoint: Option<Url>,
    registration_endpoint: Option<String>,
    pub(crate) scopes_supported: Option<Vec<String>>,
    pub(crate) code_challenge_methods_supported: Option<Vec<String>>,
    pub(crate) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(crate) client_id_metadata_document_supported: Option<bool>,
    pub(crate) authorization_response_iss_parameter_supported: Option<bool>,
}

/// Whether a list of metadata is there, and has `wanted`.
pub(crate) fn lists(list: &Option<Vec<String>>, wanted: &str) -> bool {
    list.iter().flatten().any(|item| item == wanted)
}

/// `hint` is where an earlier refusal said that the server's metadata is.
pub(crate) async fn discover(remote: &Remote, hint: Option<&str>) -> Result<Discovered, String> {
    let settings = &remote.oauth;
    let mut headers = remote.headers.clone();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    let server = Target::configured(remote.url.clone());
    let probed = server.send(Method::POST, headers, PROBE.into()).await.map_err(|error| error.0)?;
    let demand = Demand::read(probed.response.headers().get_all(WWW_AUTHENTICATE));

    let announced = demand.resource_metadata.and_then(|url| remote.url.join(&url).ok());
    // The zone that the hint came from is not known any more, so it may only lead to the server itself.
    let hint = hint.and_then(|url| remote.url.join(url).ok()).filter(|url| url.origin() == remote.url.origin());
    let mut candidates = Vec::from_iter(announced.or(hint));
    candidates.push(well_known(&remote.url, "oauth-protected-resource"));
    candidates.push(at_root(&remote.url, "/.well-known/oauth-protected-resource"));
    let found = first_document::<ResourceMetadata>(&probed.named(remote.url.clone()), candidates, remote).await?;

    let mut resource = canonical(&remote.url);
    let mut supported_scopes = Vec::new();
    // A server from before the revision 2025-06-18 has no metadata, and is its own issuer.
    let mut named_issuer = None;
    if let Some((metadata, fetched)) = &found {
        if !settings.omits_resource {
            check_resource(&remote.url, &metadata.resource)?;
        }
        resource.clone_from(&metadata.resource);
        supported_scopes = metadata.scopes_supported.clone().unwrap_or_default();
        named_issuer = metadata.authorization_servers.iter().flatten().next().map(|id| (id, fetched));
    }

    let issuer = if let Some(token_url) = &settings.token_url {
        Issuer {
            id: settings.issuer.clone().unwrap_or_else(|| token_url.origin().ascii_serialization()),
            authorization: settings.authorization_url.clone().map(Target::configured),
            token: Target::configured(token_url.clone()),
            registration: None,
            metadata: IssuerMetadata::default(),
            is_described: false,
        }
    } else if let Some(id) = &settings.issuer {
        describe(&Target::configured(issuer_url(id)?), remote).await?.ok_or_else(|| undescribed(id))?
    } else if let Some((id, fetched)) = named_issuer {
        describe(&fetched.named(issuer_url(id)?), remote).await?.ok_or_else(|| undescribed(id))?
    } else {
        let itself = probed.named(at_root(&remote.url, "/"));
        match describe(&itself, remote).await? {
            Some(issuer) => issuer,
            None => guess(&itself),
        }
    };
    let resource = if settings.omits_resource { None } else { Some(resource) };
    Ok(Discovered { resource, challenged_scopes: demand.scopes, supported_scopes, issuer })
}

fn issuer_url(id: &str) -> Result<Url, String> {
    id.parse().map_err(|_| format!("its issuer {} is not a URL; set issuer in its oauth table", quoted(id)))
}

fn undescribed(id: &str) -> String {
    format!("its issuer {} publishes no metadata; set authorization_url and token_url in its oauth table", quoted(id))
}

/// Reads an issuer's metadata. Returns `None` if it has none.
async fn describe(issuer: &Target, remote: &Remote) -> Result<Option<Issuer>, String> {
    let path = issuer.url.path().trim_end_matches('/');
    let candidates = vec![
        well_known(&issuer.url, "oauth-authorization-server"),
        well_known(&issuer.url, "openid-configuration"),
        at_root(&issuer.url, &format!("{path}/.well-known/openid-configuration")),
    ];
    let Some((metadata, fetched)) = first_document::<IssuerMetadata>(issuer, candidates, remote).await? else {
        return Ok(None);
    };
    let is_same = metadata.issuer.parse().is_ok_and(|own: Url| canonical(&own) == canonical(&issuer.url));
    if !is_same {
        return Err(format!(
            "its issuer is {}, but the metadata there is that of {}; if you trust that one, set it as issuer in the \
             server's oauth table",
            quoted(&canonical(&issuer.url)),
            quoted(&metadata.issuer)
        ));
    }
    let Some(token_url) = metadata.token_endpoint.clone() else { return Ok(None) };
    let registration_url = metadata.registration_endpoint.as_ref().and_then(|url| url.parse().ok());
    Ok(Some(Issuer {
        id: metadata.issuer.clone(),
        authorization: metadata.authorization_endpoint.clone().map(|url| fetched.named(url)),
        token: fetched.named(token_url),
        registration: registration_url.map(|url| fetched.named(url)),
        metadata,
        is_described: true,
    }))
}

/// Returns the endpoints that the revision 2025-03-26 gives to a server with no metadata.
fn guess(server: &Target) -> Issuer {
    let endpoint = |path| server.beside(at_root(&server.url, path));
    Issuer {
        id: canonical(&server.url),
        authorization: Some(endpoint("/authorize")),
        token: endpoint("/token"),
        registration: Some(endpoint("/register")),
        metadata: IssuerMetadata::default(),
        is_described: false,
    }
}

/// Returns the first of the `candidates` that is a document of this kind. `source` is what has led to them.
async fn first_document<T: DeserializeOwned>(
    source: &Target,
    mut candidates: Vec<Url>,
    remote: &Remote,
) -> Result<Option<(T, Fetched)>, String> {
    candidates.dedup();
    for url in candidates {
        let origin = url.origin().ascii_serialization();
        let fetched = get(source.beside(url), remote).await?;
        let status = fetched.response.status();
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            return Err(format!("{origin} answered {status} when asked for its metadata; try again later"));
        }
        // Many sites answer any path with a page, so what can't be parsed counts as missing.
        if status.is_success()
            && let Ok(document) = serde_json::from_slice(fetched.response.body())
        {
            return Ok(Some((document, fetched)));
        }
    }
    Ok(None)
}

/// Follows redirects. The server's configured headers go only to the server.
async fn get(mut target: Target, remote: &Remote) -> Result<Fetched, String> {
    for _ in 0..MAX_REDIRECTS {
        let is_server = target.url.origin() == remote.url.origin();
        let mut headers = if is_server { remote.headers.clone() } else { HeaderMap::new() };
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        let fetched = target.send(Method::GET, headers, Vec::new()).await.map_err(|error| error.0)?;
        let location = fetched.response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
        match location.and_then(|location| target.url.join(location).ok()) {
            Some(next) if fetched.response.status().is_redirection() => target = fetched.named(next),
            _ => return Ok(fetched),
        }
    }
    Err(format!("{} redirects without end when asked for its metadata", target.url.origin().ascii_serialization()))
}

/// A server that claimed to be another would get a token that works there.
fn check_resource(server: &Url, claimed: &str) -> Result<(), String> {
    let covers = |resource: Url| {
        let folder = format!("{}/", resource.path().trim_end_matches('/'));
        resource.origin() == server.origin() && format!("{}/", server.path()).starts_with(&folder)
    };
    if claimed.parse().is_ok_and(covers) {
        return Ok(());
    }
    Err(format!(
        "its metadata is that of another server, {}; if that is the one you mean, set it as url",
        quoted(claimed)
    ))
}

/// Returns a URL without its query and its last slash.
pub(crate) fn canonical(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

fn well_known(url: &Url, name: &str) -> Url {
    at_root(url, &format!("/.well-known/{name}{}", url.path().trim_end_matches('/')))
}

fn at_root(url: &Url, path: &str) -> Url {
    let mut url = url.clone();
    url.set_path(path);
    url.set_query(None);
    url.set_fragment(None);
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_may_claim_only_its_own_url_or_a_folder_above_it() {
        let server = "https://h.example/api/mcp?key=1".parse().unwrap();
        for own in ["https://h.example", "https://H.example:443/api/", "https://h.example/api/mcp/"] {
            assert_eq!(check_resource(&server, own), Ok(()), "{own}");
        }
        for other in ["https://h.example/ap", "https://h.example/api/mcp/x", "http://h.example", "https://x/", "h"] {
            assert!(check_resource(&server, other).is_err(), "{other}");
        }
    }
}
