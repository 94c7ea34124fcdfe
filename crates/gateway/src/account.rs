//! What the gateway needs from whoever keeps the sign-ins to remote servers.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use reqwest::header::HeaderValue;

/// Finds the account of the server with this name. A server that sends a token of its own has none.
pub type Accounts = Box<dyn Fn(&str) -> Option<Arc<dyn Account>> + Send + Sync>;

/// The sign-in to one server, whether or not anybody has signed in yet. Each error follows the server's name in a
/// sentence, and says what to do.
pub trait Account: Send + Sync {
    /// Returns the `Authorization` header for the next request, if there is a token.
    fn authorization(&self) -> BoxFuture<'_, Result<Option<HeaderValue>, String>>;

    /// The server has answered `sent` with 401. Returns whether there is now another token to try.
    fn replace<'a>(&'a self, sent: Option<&'a HeaderValue>) -> BoxFuture<'a, Result<bool, String>>;

    /// A call has failed on this challenge. Returns its error, or `None` if signing in would not help.
    fn give_up<'a>(&'a self, challenge: &'a Challenge) -> BoxFuture<'a, Option<String>>;

    /// The server has served a call.
    fn accepted(&self);

    /// Overwrites its tokens in what the server has sent.
    fn mask(&self, received: &mut [u8]);

    fn status(&self) -> AccountStatus;
}

/// An answer of 401 or 403.
#[derive(Clone)]
pub struct Challenge {
    pub is_forbidden: bool,
    /// These are its `WWW-Authenticate` headers.
    pub headers: Vec<HeaderValue>,
    /// This is the `Authorization` header that it answers.
    pub sent: Option<HeaderValue>,
}

#[derive(Default)]
pub struct AccountStatus {
    pub signed_in: bool,
    /// Why a person has to sign in, if one has to.
    pub need: Option<String>,
    /// The need is only for more scopes, so other calls still work.
    pub works_in_part: bool,
}
