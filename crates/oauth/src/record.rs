//! What is stored of a server's sign-in.

use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use towline_base::NodeId;
use towline_gateway::{OAuth, Remote};

use crate::client::Client;
use crate::discovery::canonical;
use crate::fetch::Target;

/// A token is renewed this long before it expires, or after half of a shorter life. These are in milliseconds.
const RENEW_AHEAD: i64 = 5 * 60_000;
/// A token is not sent in the last tenth of its life, or at most for this long, since it might expire on the way.
const TOO_LATE: i64 = 10_000;

/// The body of a server's row.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    /// This changes with each login and logout, and stays through renewals.
    pub(crate) login: String,
    /// This is a [`SignIn`], encrypted.
    pub(crate) sealed: Option<String>,
    pub(crate) need: Option<Need>,
    /// People have been told of a need of each of these kinds since the last login.
    pub(crate) notified: Vec<NeedKind>,
    /// The configured client's id, and the issuer that it has signed in at. This outlasts a logout.
    pub(crate) client_home: Option<(String, String)>,
    /// The node that is renewing the tokens, and its epoch.
    pub(crate) renewer: Option<(NodeId, i64)>,
}

/// Why a person has to sign in.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Need {
    pub(crate) kind: NeedKind,
    /// This follows the server's name in a sentence, and says what to do.
    pub(crate) text: String,
    /// The server has asked for these scopes.
    pub(crate) scopes: Vec<String>,
    /// The server has said that its metadata is here.
    pub(crate) metadata_url: Option<String>,
    /// This is a [`fingerprint`], since other settings may not have the need.
    pub(crate) settings: String,
    /// A call has worked since. What the server asked for still serves the next login.
    pub(crate) has_passed: bool,
}

pub(crate) fn fingerprint(remote: &Remote) -> String {
    let OAuth { client_secret, private_key, scopes, params, .. } = &*remote.oauth;
    let mut hash = Sha256::new();
    hash.update(json!([Binding::of(remote), remote.url, client_secret, private_key, scopes, params]).to_string());
    for (name, value) in &remote.headers {
        hash.update(name);
        hash.update(value);
    }
    hex::encode(hash.finalize())
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NeedKind {
    /// The server refuses a call with no token, or with the newest. This passes if it takes one after all.
    Refused,
    MoreScopes,
    /// The issuer gives no new token. This ends if it does after all.
    RenewalRefused,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SignIn {
    pub(crate) terms: Terms,
    pub(crate) tokens: Tokens,
}

/// All that a request for tokens needs. It is found once, so a renewal does not depend on what the server says later.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) binding: Binding,
    pub(crate) issuer: String,
    pub(crate) token_endpoint: Target,
    pub(crate) client: Client,
    pub(crate) resource: Option<String>,
    pub(crate) scopes: Vec<String>,
}

/// The settings that a sign-in was made under. With any others it is not used, so no token goes to another server.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Binding {
    url: String,
    client_id: Option<String>,
    issuer: Option<String>,
    token_url: Option<url::Url>,
    /// This is there for client credentials, which need no person to follow a change of their settings.
    own_grant: Option<String>,
}

impl Binding {
    pub(crate) fn of(remote: &Remote) -> Self {
        let settings = &remote.oauth;
        let own_grant = json!([settings.scopes, settings.omits_resource]).to_string();
        Self {
            url: canonical(&remote.url),
            client_id: settings.client_id.clone(),
            issuer: settings.issuer.clone(),
            token_url: settings.token_url.clone(),
            own_grant: if settings.client_credentials { Some(own_grant) } else { None },
        }
    }
}

/// The times are in milliseconds.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tokens {
    pub(crate) access: String,
    pub(crate) refresh: Option<String>,
    /// This also tells one set of tokens from the next, since an issuer may repeat a token.
    pub(crate) obtained_at: i64,
    pub(crate) lifetime: Option<i64>,
}

impl Tokens {
    pub(crate) fn is_due(&self, now: i64) -> bool {
        self.lifetime.is_some_and(|lifetime| now - self.obtained_at >= lifetime - RENEW_AHEAD.min(lifetime / 2))
    }

    pub(crate) fn has_expired(&self, now: i64) -> bool {
        self.lifetime.is_some_and(|lifetime| now - self.obtained_at >= lifetime - TOO_LATE.min(lifetime / 10))
    }
}
