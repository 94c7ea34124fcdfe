//! Asks an issuer's token endpoint for tokens.

use std::fmt;
use std::time::Duration;

use oauth2::basic::{BasicRevocationErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType};
use oauth2::{
    AccessToken, AuthType, AuthorizationCode, ClientId, ClientSecret, EndpointNotSet, PkceCodeVerifier, RefreshToken,
    RequestTokenError, Scope, StandardRevocableToken, TokenUrl,
};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use towline_gateway::OAuth;

use crate::fetch::{Exchange, FetchError};
use crate::record::{Terms, Tokens};
use crate::{assertion, now, quoted};

type Client = oauth2::Client<
    OAuthError,
    Granted,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointNotSet,
>;

/// What the tokens are asked for with.
pub(crate) enum Proof<'a> {
    Code { code: &'a str, verifier: &'a str, redirect_url: &'a str },
    RefreshToken(&'a str),
    ClientCredentials,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum TokenError {
    /// The code or the refresh token is of no more use.
    #[error("its issuer answered {0}")]
    Revoked(OAuthError),
    /// The same request will be refused until a person changes something.
    #[error("its issuer answered {0}")]
    Refused(OAuthError),
    #[error("{0}")]
    Failed(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct OAuthError {
    pub(crate) error: String,
    pub(crate) error_description: Option<String>,
}

impl fmt::Display for OAuthError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.error_description {
            Some(description) => quoted(&format!("{}: {description}", self.error)).fmt(formatter),
            None => quoted(&self.error).fmt(formatter),
        }
    }
}

impl oauth2::ErrorResponse for OAuthError {}

/// The library's own type is stricter than issuers are, and an answer that is not read loses a rotated token.
#[derive(Debug, Serialize, Deserialize)]
struct Granted {
    access_token: AccessToken,
    refresh_token: Option<RefreshToken>,
    /// This is a number, or a string with one.
    expires_in: Option<Value>,
}

impl oauth2::TokenResponse for Granted {
    type TokenType = BasicTokenType;

    fn access_token(&self) -> &AccessToken {
        &self.access_token
    }

    fn token_type(&self) -> &BasicTokenType {
        &BasicTokenType::Bearer
    }

    fn expires_in(&self) -> Option<Duration> {
        let seconds = match self.expires_in.as_ref()? {
            Value::String(text) => text.parse().ok()?,
            number => number.as_f64()?,
        };
        Duration::try_from_secs_f64(seconds).ok().filter(|lifetime| !lifetime.is_zero())
    }

    fn refresh_token(&self) -> Option<&RefreshToken> {
        self.refresh_token.as_ref().filter(|token| !token.secret().is_empty())
    }

    fn scopes(&self) -> Option<&Vec<Scope>> {
        None
    }
}

pub(crate) async fn request(terms: &Terms, settings: &OAuth, proof: Proof<'_>) -> Result<Tokens, TokenError> {
    let mut client = Client::new(ClientId::new(terms.client.id.clone()))
        .set_token_uri(TokenUrl::from_url(terms.token_endpoint.url.clone()));
    if let Some(secret) = terms.client.secret.as_ref().or(settings.client_secret.as_ref()) {
        client = client.set_client_secret(ClientSecret::new(secret.clone()));
    }
    if terms.client.posts_secret || settings.secret_in_body {
        client = client.set_auth_type(AuthType::RequestBody);
    }
    let mut params = Vec::from_iter(terms.resource.clone().map(|resource| ("resource", resource)));
    if let Some(pem) = &settings.private_key {
        let assertion = assertion::sign(pem, settings.key_id.as_deref(), &terms.client.id, &terms.issuer);
        params.push(("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer".into()));
        params.push(("client_assertion", assertion.map_err(TokenError::Failed)?));
    }

    let mut secrets: Vec<_> = terms.client.secret.iter().chain(&settings.client_secret).cloned().collect();
    secrets.extend(params.iter().filter(|(name, _)| *name == "client_assertion").map(|(_, value)| value.clone()));
    if let Proof::RefreshToken(secret) | Proof::Code { code: secret, .. } = proof {
        secrets.push(secret.into());
    }

    let http = &Exchange { target: terms.token_endpoint.clone(), status: Default::default() };
    let asked_at = now();
    let answer = match proof {
        Proof::Code { code, verifier, redirect_url } => {
            let mut request = client
                .exchange_code(AuthorizationCode::new(code.into()))
                .set_pkce_verifier(PkceCodeVerifier::new(verifier.into()))
                .add_extra_param("redirect_uri", redirect_url);
            for (name, value) in params {
                request = request.add_extra_param(name, value);
            }
            request.request_async(http).await
        }
        Proof::RefreshToken(token) => {
            let token = RefreshToken::new(token.into());
            let mut request = client.exchange_refresh_token(&token);
            for (name, value) in params {
                request = request.add_extra_param(name, value);
            }
            request.request_async(http).await
        }
        Proof::ClientCredentials => {
            let scopes = terms.scopes.iter().cloned().map(Scope::new);
            let mut request = client.exchange_client_credentials().add_scopes(scopes);
            params.extend(settings.params.iter().map(|(name, value)| (name.as_str(), value.clone())));
            for (name, value) in params {
                request = request.add_extra_param(name, value);
            }
            request.request_async(http).await
        }
    };
    let granted = answer.map_err(|error| classify(error, http.status.get().copied(), &secrets))?;
    Ok(keep(&granted, &proof, asked_at))
}

fn keep(granted: &Granted, proof: &Proof, asked_at: i64) -> Tokens {
    use oauth2::TokenResponse;

    let refresh = match (granted.refresh_token(), proof) {
        (Some(new), _) => Some(new.secret().clone()),
        (None, Proof::RefreshToken(old)) => Some(old.to_string()),
        (None, _) => None,
    };
    Tokens {
        access: granted.access_token.secret().clone(),
        refresh,
        obtained_at: asked_at,
        lifetime: granted.expires_in().map(|lifetime| i64::try_from(lifetime.as_millis()).unwrap_or(i64::MAX)),
    }
}

/// `secrets` are what the request has sent, and what an issuer may repeat in its error.
fn classify(
    error: RequestTokenError<FetchError, OAuthError>,
    status: Option<StatusCode>,
    secrets: &[String],
) -> TokenError {
    let described = match error {
        RequestTokenError::Request(error) => return TokenError::Failed(error.0),
        RequestTokenError::ServerResponse(refusal) => Some(refusal),
        // Some issuers refuse with the status 200. Any other body is not quoted, since it may hold a token.
        RequestTokenError::Parse(_, body) => serde_json::from_slice::<OAuthError>(&body).ok(),
        RequestTokenError::Other(_) => None,
    };
    let status = status.unwrap_or_default();
    let is_busy = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
    let is_refusal = !is_busy && (described.is_some() || status.is_client_error());
    let mut refusal =
        described.unwrap_or(OAuthError { error: format!("{status}, with no token"), error_description: None });
    for secret in secrets {
        refusal.error_description = refusal.error_description.map(|text| text.replace(secret, "***"));
    }
    match refusal.error.as_str() {
        "invalid_grant" | "bad_refresh_token" | "invalid_refresh_token" if is_refusal => TokenError::Revoked(refusal),
        code if is_refusal && !matches!(code, "server_error" | "temporarily_unavailable") => {
            TokenError::Refused(refusal)
        }
        _ => TokenError::Failed(format!("its issuer answered {refusal}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_outage_passes_by_itself_and_no_error_repeats_a_secret() {
        let cases = [
            (400, r#"{"error":"invalid_grant"}"#, "Revoked"),
            (200, r#"{"error":"bad_refresh_token"}"#, "Revoked"),
            (400, r#"{"error":"interaction_required","error_description":"not hunter2"}"#, "Refused"),
            (401, "", "Refused"),
            (400, r#"{"error":"temporarily_unavailable"}"#, "Failed"),
            (500, r#"{"error":"invalid_grant"}"#, "Failed"),
            (429, "", "Failed"),
            (200, "<html>", "Failed"),
        ];
        for (status, body, kind) in cases {
            let error = match serde_json::from_str(body) {
                Ok(refusal) => RequestTokenError::ServerResponse(refusal),
                Err(_) => RequestTokenError::Other(String::new()),
            };
            let found = format!("{:?}", classify(error, StatusCode::from_u16(status).ok(), &["hunter2".into()]));
            assert!(found.starts_with(kind) && !found.contains("hunter2"), "{status} {body}: {found}");
        }
    }
}
