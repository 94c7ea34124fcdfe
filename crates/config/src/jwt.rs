//! The table `[jwt]`.

use serde::Deserialize;
use towline_identity::{Role, Scopes, jwt};

use crate::values::{EnvValue, HttpUrl, Texts};

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
struct Keys {
    /// A shared secret, with which you sign HS256 tokens of your own. Whoever has it can give themselves any scope, so
    /// use 32 random bytes or more.
    ///
    /// Default: the variable `API_SECRET`
    secret: Option<EnvValue>,
    /// The identity provider. A token's `iss` claim must be exactly this.
    issuer: Option<String>,
    /// Where the issuer publishes its public keys. It needs `issuer`.
    ///
    /// Default: from the issuer's metadata
    jwks_url: Option<HttpUrl>,
    /// A token's `aud` claim must hold one of these values. Without this key, a token for `/mcp/NAME` can call that
    /// server and do nothing else, and a token that is signed with `secret` needs no `aud`.
    ///
    /// Default: the daemon's URL, alone or with `/mcp`
    audience: Texts,
    /// The claim that names the caller, who is `jwt:NAME` in rules and in the audit log. If rules go by the name,
    /// choose a claim that users can't set.
    name_claim: String,
    /// The claims that list a token's scopes, each written as `read` or as `towline:read`. Set it to `[]` if your
    /// issuer gives any scope that is asked for.
    scope_claims: Texts,
    /// What clients are told to put before a scope's name when they ask the issuer for it. Microsoft Entra needs your
    /// application's ID URI and a slash, such as `"api://towline/"`.
    scope_prefix: Option<String>,
    /// The scopes that every valid token has. Without this key and `map`, a token that is signed with `secret` and
    /// names no scopes has `tools`.
    #[cfg_attr(test, schemars(with = "Option<crate::reference::Scopes>"))]
    scopes: Option<Scopes>,
    /// Each entry gives a role or some scopes to the tokens that have a certain claim, such as a group.
    map: Vec<Mapping>,
}

impl Default for Keys {
    fn default() -> Self {
        Self {
            secret: None,
            issuer: None,
            jwks_url: None,
            audience: Texts::default(),
            name_claim: "sub".into(),
            scope_claims: Texts(vec!["scope".into(), "scp".into()]),
            scope_prefix: None,
            scopes: None,
            map: Vec::new(),
        }
    }
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "Keys")]
pub(crate) struct Jwt(Keys);

impl TryFrom<Keys> for Jwt {
    type Error = &'static str;

    fn try_from(keys: Keys) -> Result<Self, Self::Error> {
        if keys.secret.as_ref().is_some_and(|secret| secret.0.is_empty()) {
            return Err("its secret is empty");
        }
        if keys.jwks_url.is_some() && keys.issuer.is_none() {
            return Err("jwks_url needs an issuer, which tokens are checked against");
        }
        let fits_in_scope = |character: char| character.is_ascii_graphic() && !matches!(character, '"' | '\\');
        if keys.scope_prefix.as_ref().is_some_and(|prefix| !prefix.chars().all(fits_in_scope)) {
            return Err("scope_prefix must be ASCII with no spaces, quotes or backslashes, such as api://towline/");
        }
        Ok(Self(keys))
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct MappingKeys {
    /// The name of the claim. It may be a dotted path, such as `"realm_access.roles"`.
    claim: String,
    /// The entry applies to a token whose claim is this value, or holds it.
    value: EnvValue,
    /// The role that such a token gets, which is a named set of scopes. Give either this or `scopes`.
    #[cfg_attr(test, schemars(with = "Option<crate::reference::OneOf<Role>>"))]
    role: Option<Role>,
    /// The scopes that such a token gets. Give either this or `role`.
    #[cfg_attr(test, schemars(with = "Option<crate::reference::Scopes>"))]
    scopes: Option<Scopes>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "MappingKeys"))]
#[serde(try_from = "MappingKeys")]
struct Mapping(jwt::Mapping);

impl TryFrom<MappingKeys> for Mapping {
    type Error = &'static str;

    fn try_from(keys: MappingKeys) -> Result<Self, Self::Error> {
        let scopes = match (keys.role, keys.scopes) {
            (Some(role), None) => role.scopes(),
            (None, Some(scopes)) => scopes,
            _ => return Err("give either a role or scopes"),
        };
        Ok(Self(jwt::Mapping { claim: keys.claim, value: keys.value.0, scopes }))
    }
}

impl Jwt {
    /// Returns `None` when there is nothing to check a token against.
    pub(crate) fn into_settings(self, secret_from_environment: Option<String>) -> Option<jwt::Settings> {
        let Self(keys) = self;
        let secret = match keys.secret {
            Some(secret) => Some(secret.0),
            None => secret_from_environment.filter(|secret| !secret.is_empty()),
        };
        if secret.is_none() && keys.issuer.is_none() {
            return None;
        }
        Some(jwt::Settings {
            secret,
            issuer: keys.issuer,
            jwks_url: keys.jwks_url.map(|url| url.0.into()),
            audience: keys.audience.0,
            name_claim: keys.name_claim,
            scope_claims: keys.scope_claims.0,
            scope_prefix: keys.scope_prefix.unwrap_or_default(),
            scopes: keys.scopes,
            map: keys.map.into_iter().map(|mapping| mapping.0).collect(),
        })
    }
}

pub(crate) fn warnings(jwt: &jwt::Settings) -> Vec<String> {
    let mut warnings = Vec::new();
    if jwt.secret.as_ref().is_some_and(|secret| secret.len() < 32) {
        warnings.push("the secret for tokens is under 32 bytes, and could be guessed from any token".into());
    }
    let keys_url = jwt.jwks_url.as_deref().or(jwt.authorization_server());
    if keys_url.is_some_and(|url| url.starts_with("http:") && !towline_base::http::is_loopback(url)) {
        warnings.push("the issuer's keys come over plain HTTP, so the network could swap them".into());
    }
    if keys_url.is_none() && jwt.secret.is_none() {
        warnings.push("jwt.issuer is no URL, so no token is accepted without jwt.jwks_url or jwt.secret".into());
    }
    warnings
}
