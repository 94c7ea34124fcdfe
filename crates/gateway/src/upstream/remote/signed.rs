//! Sends requests with the server's sign-in, and has that renewed or asked for when the server refuses it.

use reqwest::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use reqwest::{RequestBuilder, Response, StatusCode};
use towline_wire::Message;

use super::HttpTransport;
use super::fault::{Cause, Fault};
use crate::Challenge;

/// How often a request is sent again with another token. The first of those may be one that another node has just
/// replaced.
const MAX_NEW_TOKENS: usize = 2;

impl HttpTransport {
    /// Sends a request, and again with a new token after a 401, since the server has then not acted on it. A refusal
    /// that stands has its [`Challenge`] as an extension.
    pub(super) async fn send(&self, mut request: RequestBuilder) -> Result<Response, Fault> {
        let Some(account) = &self.account else { return Ok(request.send().await?) };
        let no_token = |what| Fault::new(Cause::Transient, what);
        let mut new_tokens = 0;
        loop {
            let spare = request.try_clone();
            let sent = account.authorization().await.map_err(no_token)?;
            if let Some(token) = &sent {
                request = request.header(AUTHORIZATION, token);
            }
            let mut response = request.send().await?;
            let status = response.status();
            if status == StatusCode::UNAUTHORIZED
                && new_tokens < MAX_NEW_TOKENS
                && let Some(spare) = spare
                && account.replace(sent.as_ref()).await.map_err(no_token)?
            {
                new_tokens += 1;
                request = spare;
                continue;
            }
            if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
                let headers = response.headers().get_all(WWW_AUTHENTICATE).iter().cloned().collect();
                let challenge = Challenge { is_forbidden: status == StatusCode::FORBIDDEN, headers, sent };
                response.extensions_mut().insert(challenge);
            }
            return Ok(response);
        }
    }

    /// Tells the account how a call has ended. If that was for want of a sign-in, the fault then says what to do.
    pub(super) async fn settle_sign_in(&self, request: &Message, outcome: &mut Result<Option<Message>, Fault>) {
        let Some(account) = &self.account else { return };
        let mut challenge = outcome.as_ref().err().and_then(|fault| fault.challenge.clone());
        match request.method() {
            // Some servers refuse any method that they don't know like this, so it counts only if `initialize` fails too.
            "server/discover" if self.connection.is_probed() => {
                *self.refused_probe.lock() = challenge;
                return;
            }
            "initialize" => {
                let has_failed = match outcome {
                    Ok(reply) => reply.as_ref().is_some_and(|reply| reply.outcome().is_err()),
                    Err(_) => true,
                };
                if has_failed && challenge.is_none() {
                    challenge = self.refused_probe.lock().take();
                }
            }
            // A greeting proves nothing, since many servers take one from anybody.
            "server/discover" => {}
            _ if outcome.is_ok() => account.accepted(),
            _ => {}
        }
        if let Some(challenge) = challenge
            && let Some(what) = account.give_up(&challenge).await
        {
            // This leaves the connection open, since other calls may need no sign-in, or fewer scopes.
            *outcome = Err(Fault::new(Cause::Other, what));
        }
    }

    /// Overwrites the account's tokens in what the server has sent, so that no client or log gets them.
    pub(super) fn mask(&self, received: &mut [u8]) {
        if let Some(account) = &self.account {
            account.mask(received);
        }
    }
}
