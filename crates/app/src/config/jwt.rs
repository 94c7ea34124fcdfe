//! The table `[jwt]`.

use serde::Deserialize;
use towline_gate::{Role, Scopes, jwt};

use super::values::{EnvValue, HttpUrl, Texts};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    secret: Option<EnvValue>,
    issuer: Option<String>,
    jwks_url: Option<HttpUrl>,
    audience: Texts,
    name_claim: Option<String>,
    scope_claims: Option<Texts>,
    scopes: Option<Scopes>,
    map: Vec<Mapping>,
}

#[derive(Default, Deserialize)]
#[serde(try_from = "Keys")]
pub(super) struct Jwt(Keys);

impl TryFrom<Keys> for Jwt {
    type Error = &'static str;

    fn try_from(keys: Keys) -> Result<Self, Self::Error> {
        match &keys {
            Keys { secret: Some(secret), .. } if secret.0.is_empty() => Err("its secret is empty"),
            Keys { jwks_url: Some(_), issuer: None, .. } => {
                Err("jwks_url needs an issuer, which tokens are checked against")
            }
            _ => Ok(Self(keys)),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MappingKeys {
    claim: String,
    value: EnvValue,
    role: Option<Role>,
    scopes: Option<Scopes>,
}

#[derive(Deserialize)]
#[serde(try_from = "MappingKeys")]
struct Mapping(jwt::Mapping);

impl TryFrom<MappingKeys> for Mapping {
    type Error = &'static str;

    fn try_from(MappingKeys { claim, value, role, scopes }: MappingKeys) -> Result<Self, Self::Error> {
        let scopes = role.map(Role::scopes).xor(scopes).ok_or("give either a role or scopes")?;
        Ok(Self(jwt::Mapping { claim, value: value.0, scopes }))
    }
}

impl Jwt {
    /// `None` when no token could be checked. `secret` is the environment's.
    pub(super) fn into_settings(self, secret: Option<String>) -> Option<jwt::Settings> {
        let Self(keys) = self;
        let settings = jwt::Settings {
            secret: keys.secret.map(|secret| secret.0).or(secret).filter(|secret| !secret.is_empty()),
            issuer: keys.issuer,
            jwks_url: keys.jwks_url.map(|url| url.0.into()),
            audience: keys.audience.0,
            name_claim: keys.name_claim.unwrap_or("sub".into()),
            scope_claims: keys.scope_claims.map_or(vec!["scope".into(), "scp".into()], |claims| claims.0),
            scopes: keys.scopes,
            map: keys.map.into_iter().map(|mapping| mapping.0).collect(),
        };
        (settings.secret.is_some() || settings.issuer.is_some()).then_some(settings)
    }
}

pub(super) fn warnings(jwt: &jwt::Settings) -> impl Iterator<Item = String> {
    let source = jwt.jwks_url.as_deref().or(jwt.authorization_server());
    let is_exposed = |url: &str| url.starts_with("http:") && !towline_gate::http::is_loopback(url);
    let warnings = [
        (
            jwt.secret.as_ref().is_some_and(|secret| secret.len() < 32),
            "the secret for tokens is under 32 bytes, and could be guessed from any token",
        ),
        (source.is_some_and(is_exposed), "the issuer's keys come over plain HTTP, so the network could swap them"),
        (
            source.is_none() && jwt.secret.is_none(),
            "jwt.issuer is no URL, so no token is accepted without jwt.jwks_url or jwt.secret",
        ),
    ];
    warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.into())
}
