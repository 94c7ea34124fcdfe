//! The tables `[servers.NAME.oauth]`, and the key `secret_key`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use towline_gateway::OAuth;

use crate::programs::resolve;
#[cfg(test)]
use crate::reference::{OneOf, default_word};
use crate::values::{HttpUrl, Texts};
use crate::{ConfigError, text};

const SHORTEST_SECRET_KEY: usize = 32;
/// Towline sets these parameters itself.
const OWN_PARAMS: [&str; 8] = [
    "client_id",
    "code_challenge",
    "code_challenge_method",
    "grant_type",
    "redirect_uri",
    "response_type",
    "scope",
    "state",
];

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
pub(crate) struct SecretKey(pub(crate) String);

impl TryFrom<String> for SecretKey {
    type Error = &'static str;

    fn try_from(key: String) -> Result<Self, Self::Error> {
        if key.trim().len() < SHORTEST_SECRET_KEY {
            return Err(
                "secret_key needs at least 32 random characters, such as the output of \"openssl rand -hex 32\"",
            );
        }
        Ok(Self(key.trim().into()))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Grant {
    #[default]
    AuthorizationCode,
    ClientCredentials,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Keys {
    /// The id of a client that you have created at the issuer. Give it the redirect URL of the daemon, such as
    /// `http://127.0.0.1:8003/oauth/callback`.
    ///
    /// Default: Towline registers itself
    client_id: Option<String>,
    /// That client's secret, such as `"${CLIENT_SECRET}"`.
    client_secret: Option<String>,
    /// `true` sends that secret in a request's body, and not in its header. Towline finds this out by itself, unless you
    /// set `token_url`.
    secret_in_body: bool,
    /// A PEM file with that client's private key, if it signs a JWT in place of sending a secret. The key is RSA, P-256
    /// or Ed25519.
    #[cfg_attr(test, schemars(title = "path"))]
    pub(crate) private_key: Option<PathBuf>,
    /// The `kid` by which the issuer knows that key.
    key_id: Option<String>,
    /// The `https` URL of a client metadata document, which stands in for a `client_id` at issuers that support those.
    ///
    /// Default: the daemon's own, if `public_url` has a public address
    client_metadata_url: Option<HttpUrl>,
    /// With `"authorization_code"`, a person signs in with `towline login`. With `"client_credentials"`, the client
    /// signs in as itself whenever it needs to.
    #[cfg_attr(test, schemars(with = "OneOf<Grant>", extend("default" = default_word::<Grant>())))]
    grant: Grant,
    /// The scopes to ask for, and no others. Many issuers renew a sign-in only if one of them is `offline_access`.
    ///
    /// Default: those that the server asks for, and `offline_access` if the issuer offers it
    scopes: Option<Texts>,
    /// The issuer's URL.
    ///
    /// Default: the one that the server names; with `client_id`, the one that it named at the first sign-in
    issuer: Option<String>,
    /// The issuer's page for signing in, if its metadata is missing or wrong. It needs `token_url`.
    authorization_url: Option<HttpUrl>,
    /// The issuer's token endpoint, if its metadata is missing or wrong. It needs `client_id`.
    token_url: Option<HttpUrl>,
    /// Where the issuer sends the browser back to. If that is not the daemon, paste the browser's last address.
    ///
    /// Default: `/oauth/callback` at `public_url`, or else at the daemon's own address
    redirect_url: Option<HttpUrl>,
    /// `false` leaves out the parameter `resource`, which Microsoft Entra refuses.
    resource: bool,
    /// More parameters for the issuer, such as Google's `{ access_type = "offline" }` or Auth0's `audience`.
    params: BTreeMap<String, String>,
}

impl Default for Keys {
    fn default() -> Self {
        Self {
            client_id: None,
            client_secret: None,
            secret_in_body: false,
            private_key: None,
            key_id: None,
            client_metadata_url: None,
            grant: Grant::default(),
            scopes: None,
            issuer: None,
            authorization_url: None,
            token_url: None,
            redirect_url: None,
            resource: true,
            params: BTreeMap::new(),
        }
    }
}

impl Keys {
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let has_proof = self.client_secret.is_some() || self.private_key.is_some();
        let is_own_grant = self.grant == Grant::ClientCredentials;
        if [&self.client_id, &self.client_secret].into_iter().flatten().any(|value| value.trim().is_empty()) {
            return Err("oauth.client_id and oauth.client_secret can't be empty; give a value, or remove the key");
        }
        if self.client_id.is_none() && (has_proof || self.token_url.is_some()) {
            return Err("oauth.client_secret, private_key and token_url each need a client_id");
        }
        if self.client_secret.is_some() && self.private_key.is_some() {
            return Err("a client has oauth.client_secret or oauth.private_key, and not both");
        }
        if self.key_id.is_some() && self.private_key.is_none() {
            return Err("oauth.key_id needs a private_key");
        }
        if self.resource && self.params.contains_key("resource") {
            return Err("to send a resource of your own in oauth.params, also set oauth.resource = false");
        }
        if is_own_grant && !has_proof {
            return Err("the grant client_credentials needs oauth.client_id, and client_secret or private_key");
        }
        if !is_own_grant && self.authorization_url.is_some() != self.token_url.is_some() {
            return Err("oauth.authorization_url and oauth.token_url go together; set both, or neither");
        }
        if self.issuer.clone().is_some_and(|issuer| HttpUrl::try_from(issuer).is_err()) {
            return Err("oauth.issuer is a URL, such as https://auth.example.net");
        }
        if self.client_metadata_url.as_ref().is_some_and(|url| url.0.scheme() != "https" || url.0.path() == "/") {
            return Err(
                "oauth.client_metadata_url is an https URL with a path, such as https://example.net/client.json",
            );
        }
        if self.params.keys().any(|name| OWN_PARAMS.contains(&name.as_str())) {
            return Err("oauth.params has a parameter that Towline sets itself; use scopes, client_id or redirect_url");
        }
        Ok(())
    }

    pub(crate) fn into_settings(self, base: &Path) -> Result<OAuth, ConfigError> {
        let private_key = self.private_key.map(|path| read_key(&resolve(base, &path))).transpose()?;
        let split = |scopes: Texts| scopes.0.iter().flat_map(|text| text.split_whitespace()).map(Into::into).collect();
        Ok(OAuth {
            client_id: self.client_id,
            client_secret: self.client_secret,
            secret_in_body: self.secret_in_body,
            private_key,
            key_id: self.key_id,
            client_metadata_url: self.client_metadata_url.map(|url| url.0),
            client_credentials: self.grant == Grant::ClientCredentials,
            scopes: self.scopes.map(split),
            issuer: self.issuer,
            authorization_url: self.authorization_url.map(|url| url.0),
            token_url: self.token_url.map(|url| url.0),
            redirect_url: self.redirect_url.map(|url| url.0),
            omits_resource: !self.resource,
            params: self.params,
        })
    }
}

fn read_key(path: &Path) -> Result<String, ConfigError> {
    let pem = text::read(path)?;
    towline_oauth::check_private_key(&pem).map_err(|problem| ConfigError::whole(path, problem))?;
    Ok(pem)
}
