//! Asks an issuer's token endpoint for tokens.

use std::fmt;
use std::time::Duration;

use oauth2::basic::{BasicRevocationErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType};
use oauth2::{
    AccessToken, AuthType, AuthorizationCode, ClientId, ClientSecret, EndpointNotSet, PkceCodeVerifier, RefreshToken,
    RequestTokenError, Scope, StandardRevocableToken, TokenUrl,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use towline_gateway::OAuth;

use crate::fetch::FetchError;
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
    if terms.client.posts_secret {
        client = client.set_auth_type(AuthType::RequestBody);
    }
    let mut params = Vec::from_iter(terms.resource.clone().map(|resource| ("resource", resource)));
    if let Some(pem) = &settings.private_key {
        let assertion = assertion::sign(pem, settings.key_id.as_deref(), &terms.client.id, &terms.issuer);
        params.push(("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer".into()));
        params.push(("client_assertion", assertion.map_err(TokenError::Failed)?));
    }

    let http = &terms.token_endpoint;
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
    let granted = answer.map_err(|error| classify(error, &proof))?;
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

fn classify(error: RequestTokenError<FetchError, OAuthError>, proof: &Proof) -> TokenError {
    let mut refusal = match error {
        RequestTokenError::ServerResponse(refusal) => refusal,
        // Some issuers refuse with the status 200. The body is not quoted, since it may hold a token.
        RequestTokenError::Parse(_, body) => match serde_json::from_slice(&body) {
            Ok(refusal) => refusal,
            Err(_) => return TokenError::Failed("its issuer answered with neither a token nor an error".into()),
        },
        RequestTokenError::Request(error) => return TokenError::Failed(error.0),
        RequestTokenError::Other(cause) => return TokenError::Failed(format!("its issuer failed: {cause:.200}")),
    };
    if let Proof::RefreshToken(secret) | Proof::Code { code: secret, .. } = proof {
        refusal.error_description = refusal.error_description.map(|text| text.replace(secret, "***"));
    }
    match refusal.error.as_str() {
        "invalid_grant" | "bad_refresh_token" | "invalid_refresh_token" => TokenError::Revoked(refusal),
        "invalid_client"
        | "invalid_request"
        | "invalid_scope"
        | "invalid_target"
        | "unauthorized_client"
        | "unsupported_grant_type"
        | "access_denied" => TokenError::Refused(refusal),
        _ => TokenError::Failed(format!("its issuer answered {refusal}")),
    }
}
