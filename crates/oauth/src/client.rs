//! Who Towline is to an issuer: the configured client, a metadata document, or one that it registers.

use reqwest::Method;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use towline_base::{Zone, http};
use towline_gateway::OAuth;
use url::Url;

use crate::discovery::{Issuer, lists};
use crate::fetch::Target;
use crate::tokens::OAuthError;

/// The daemon's route to which an issuer sends the browser back.
pub const CALLBACK_PATH: &str = "/oauth/callback";
/// The daemon's route for its client metadata document.
pub const DOCUMENT_PATH: &str = "/oauth/client.json";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Client {
    pub(crate) id: String,
    /// This is a secret from registering. One from the config is never stored.
    pub(crate) secret: Option<String>,
    /// A secret goes in the body, and not in a header.
    pub(crate) posts_secret: bool,
}

#[derive(Deserialize)]
struct Registered {
    client_id: String,
    client_secret: Option<String>,
    token_endpoint_auth_method: Option<String>,
}

fn description(redirect_url: &str) -> Value {
    json!({
        "client_name": "Towline",
        "application_type": if http::is_loopback(redirect_url) { "native" } else { "web" },
        "redirect_uris": [redirect_url],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    })
}

/// Returns the client metadata document of the daemon at `base_url`.
pub fn client_document(base_url: &str) -> Value {
    let mut document = description(&format!("{base_url}{CALLBACK_PATH}"));
    document["client_id"] = json!(format!("{base_url}{DOCUMENT_PATH}"));
    document
}

impl Client {
    fn with_id(id: &str, issuer: &Issuer) -> Self {
        let methods = &issuer.metadata.token_endpoint_auth_methods_supported;
        let posts_secret = lists(methods, "client_secret_post") && !lists(methods, "client_secret_basic");
        Self { id: id.into(), secret: None, posts_secret }
    }

    pub(crate) fn configured(settings: &OAuth, issuer: &Issuer) -> Option<Self> {
        Some(Self::with_id(settings.client_id.as_ref()?, issuer))
    }

    /// Finds or makes the client for a login. A registration is never used for a second login, since issuers forget
    /// them, and then show an error that only the browser sees.
    pub(crate) async fn choose(
        settings: &OAuth,
        issuer: &Issuer,
        redirect_url: &Url,
        scopes: &[String],
    ) -> Result<Self, String> {
        if let Some(client) = Self::configured(settings, issuer) {
            return Ok(client);
        }
        if issuer.metadata.client_id_metadata_document_supported == Some(true)
            && let Some(url) = document_url(settings, redirect_url).await
        {
            return Ok(Self::with_id(url.as_str(), issuer));
        }
        let advice =
            format!("create a client there with the redirect URL {redirect_url}, and set client_id in its oauth table");
        let Some(endpoint) = &issuer.registration else {
            return Err(format!("its issuer lets no client register by itself; {advice}"));
        };
        match register(endpoint, issuer, redirect_url, scopes).await {
            Ok(client) => Ok(client),
            Err(_) if !issuer.is_described => {
                Err("it offers no OAuth; if it takes a token, put that in its headers".into())
            }
            Err(cause) => Err(format!("its issuer did not register Towline ({cause}); {advice}")),
        }
    }
}

/// The issuer has to fetch the document, so the daemon's own serves only if that has a public address.
async fn document_url(settings: &OAuth, redirect_url: &Url) -> Option<Url> {
    if settings.client_metadata_url.is_some() || settings.redirect_url.is_some() {
        return settings.client_metadata_url.clone();
    }
    let own = Target::configured(redirect_url.join(DOCUMENT_PATH).ok()?);
    match own.check().await {
        Ok((addresses, Zone::Public)) if !addresses.is_empty() => Some(own.url),
        _ => None,
    }
}

async fn register(endpoint: &Target, issuer: &Issuer, redirect_url: &Url, scopes: &[String]) -> Result<Client, String> {
    let methods = &issuer.metadata.token_endpoint_auth_methods_supported;
    let preferred = ["none", "client_secret_basic", "client_secret_post"];
    let method = preferred.into_iter().find(|method| lists(methods, method)).unwrap_or("none");
    let mut request = description(redirect_url.as_str());
    request["token_endpoint_auth_method"] = json!(method);
    if !scopes.is_empty() {
        request["scope"] = json!(scopes.join(" "));
    }
    let json = HeaderValue::from_static("application/json");
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, json.clone()), (ACCEPT, json)]);
    let fetched = endpoint.send(Method::POST, headers, request.to_string().into()).await.map_err(|error| error.0)?;

    let body = fetched.response.body();
    let Ok(registered) = serde_json::from_slice::<Registered>(body) else {
        return Err(match serde_json::from_slice::<OAuthError>(body) {
            Ok(error) => error.to_string(),
            Err(_) => format!("it answered {}", fetched.response.status()),
        });
    };
    let mut client = Client::with_id(&registered.client_id, issuer);
    match registered.token_endpoint_auth_method.as_deref().unwrap_or(method) {
        // Some issuers hand out a secret to a client that has none, and then refuse it.
        "none" if lists(methods, "none") => return Ok(client),
        "client_secret_post" => client.posts_secret = true,
        "client_secret_basic" => client.posts_secret = false,
        _ => {}
    }
    client.secret = registered.client_secret.filter(|secret| !secret.is_empty());
    Ok(client)
}
