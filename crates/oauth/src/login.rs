//! A login: the trip through a person's browser. It is stored, so it can end on another node or after a restart.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, RedirectUrl, Scope};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use towline_base::retry::persist;
use towline_base::{Error, new_id};
use url::Url;
use utoipa::ToSchema;

use crate::account::Account;
use crate::challenge::add_scopes;
use crate::client::{CALLBACK_PATH, Client};
use crate::discovery::{Discovered, discover, lists};
use crate::record::{Binding, SignIn, Terms};
use crate::tokens::{self, OAuthError, Proof};
use crate::{SignIns, quoted};

/// How long a person has to sign in, and how long the outcome is kept.
const LIFETIME: Duration = Duration::from_secs(15 * 60);
/// How long a login lives once its code is being exchanged. It ends that soon only if the daemon dies meanwhile.
const FINISHING: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LoginState {
    Pending,
    Done,
    Failed,
}

/// An attempt to sign in to a remote server.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Login {
    pub id: String,
    pub server: String,
    pub state: LoginState,
    /// The page on which a person signs in, while the login waits for that.
    pub url: Option<String>,
    /// Why it has failed, and what to do.
    pub error: Option<String>,
    /// Why the sign-in won't last, if it won't.
    pub warning: Option<String>,
}

/// The body of a login's row.
#[derive(Serialize, Deserialize)]
struct Stored {
    server: String,
    state: LoginState,
    error: Option<String>,
    warning: Option<String>,
    /// This is a [`Pending`], encrypted. Whoever takes it out exchanges the code, so that happens once.
    sealed: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Pending {
    actor: String,
    url: String,
    terms: Terms,
    verifier: String,
    redirect_url: String,
    /// The issuer names itself in its answer (RFC 9207).
    expects_iss: bool,
    /// The issuer's id is only a guess, so there is nothing to compare that name with.
    is_issuer_unknown: bool,
}

/// The id is shown and logged, so it must not give away the `state` that it is found by.
fn id_of(state: &str) -> String {
    hex::encode(&Sha256::digest(state)[..16])
}

fn deadline(lifetime: Duration) -> i64 {
    (Timestamp::now() + lifetime).as_millisecond()
}

fn cannot_sign_in(server: &str, cause: impl std::fmt::Display) -> String {
    format!("could not sign in to the server \"{server}\": {cause}")
}

fn short_life(SignIn { tokens, .. }: &SignIn) -> Option<String> {
    let minutes = tokens.lifetime? / 60_000;
    let advice = "it may give one if you add offline_access to scopes in the server's oauth table";
    let warning = format!("the issuer gave no refresh token, so this sign-in ends in {minutes} minutes; {advice}");
    if tokens.refresh.is_none() { Some(warning) } else { None }
}

impl SignIns {
    /// Starts a login, from which the browser comes back to the daemon at `base_url`. With client credentials it needs
    /// no browser, and is done at once.
    pub async fn begin_login(&self, actor: &str, server: &str, base_url: &str) -> Result<Login, Error> {
        let account = self.account(server)?;
        self.shared.keys.lock().check().map_err(|error| account.refusal(error))?;
        account.read().await?;
        let failed = |cause: String| Error::Conflict(cannot_sign_in(server, cause));

        let mut stored =
            Stored { server: server.into(), state: LoginState::Pending, error: None, warning: None, sealed: None };
        let id = if account.remote.oauth.client_credentials {
            let sign_in = account.ask_issuer(None).await.map_err(|error| failed(error.to_string()))?;
            account.set_sign_in(actor, Some(&sign_in)).await?;
            stored.state = LoginState::Done;
            new_id()
        } else {
            let (state, pending) = account.prepare(actor, base_url).await.map_err(failed)?;
            let sealed = self.shared.keys.lock().seal(server, &pending);
            stored.sealed = Some(sealed.map_err(|error| account.refusal(error))?);
            id_of(&state)
        };
        self.shared.store.create_login(&id, deadline(LIFETIME), &serde_json::json!(stored).to_string()).await?;
        self.login(&id).await
    }

    pub async fn login(&self, id: &str) -> Result<Login, Error> {
        let (_, stored) = self.read_login(id).await?;
        let url = self.open_pending(&stored)?.map(|pending| pending.url);
        Ok(Login {
            id: id.into(),
            server: stored.server,
            state: stored.state,
            url,
            error: stored.error,
            warning: stored.warning,
        })
    }

    /// Finishes the login `id` with the address that the browser ended at, which a person has pasted.
    pub async fn finish_pasted(self: &Arc<Self>, id: &str, address: &str) -> Result<Login, Error> {
        self.read_login(id).await?;
        let address = address.trim().trim_matches(['"', '\'']);
        let query = address.split_once('?').map_or("", |(_, rest)| rest.split('#').next().unwrap_or_default());
        let answer = Answer::read(query);
        if answer.get("code").or(answer.get("error")).is_none() || answer.get("state").map(id_of).as_deref() != Some(id)
        {
            return Err(Error::Invalid(format!(
                "that is not where this sign-in ended; sign in first, and then paste the browser's whole address, which \
                 has {CALLBACK_PATH}?code= in it"
            )));
        }
        self.finish_login(query).await
    }

    /// Finishes the login that the issuer has answered with this `query`. One that has ended stays as it is.
    pub async fn finish_login(self: &Arc<Self>, query: &str) -> Result<Login, Error> {
        let finishing = self.shared.exchanges.spawn(self.clone().finish(Answer::read(query)));
        finishing.await.map_err(|_| Error::Unavailable("Towline failed on this request; see its log".into()))?
    }

    async fn finish(self: Arc<Self>, answer: Answer) -> Result<Login, Error> {
        let store = &self.shared.store;
        let id = id_of(answer.get("state").unwrap_or_default());
        let (body, mut stored) = self.read_login(&id).await?;
        let Some(pending) = self.open_pending(&stored)? else { return self.login(&id).await };
        let account = self.account(&stored.server)?;
        stored.sealed = None;
        let taken = serde_json::json!(stored).to_string();
        if !store.replace_login(&id, &body, &taken, deadline(FINISHING)).await? {
            return self.login(&id).await;
        }

        let outcome = match account.redeem(&pending, &answer).await {
            Ok(sign_in) => {
                stored.warning = short_life(&sign_in);
                account.set_sign_in(&pending.actor, Some(&sign_in)).await.map_err(|error| error.to_string())
            }
            Err(cause) => Err(cause),
        };
        stored.error = outcome.err().map(|cause| cannot_sign_in(&stored.server, cause));
        stored.state = if stored.error.is_some() { LoginState::Failed } else { LoginState::Done };
        let ended = serde_json::json!(stored).to_string();
        persist("record how a login ended", &id, || store.replace_login(&id, &taken, &ended, deadline(LIFETIME))).await;
        self.login(&id).await
    }

    /// Returns a login's body, and what that says.
    async fn read_login(&self, id: &str) -> Result<(String, Stored), Error> {
        let gone = || Error::NotFound("this sign-in has expired; start another with \"towline login SERVER\"".into());
        if !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(gone());
        }
        let body = self.shared.store.login(id).await?.ok_or_else(gone)?;
        let stored =
            serde_json::from_str(&body).map_err(|error| Error::Store(format!("a login is damaged: {error}")))?;
        Ok((body, stored))
    }

    fn open_pending(&self, stored: &Stored) -> Result<Option<Pending>, Error> {
        let opened = stored.sealed.as_ref().map(|sealed| self.shared.keys.lock().open(&stored.server, sealed));
        opened.transpose().map_err(|error| Error::Conflict(format!("the server \"{}\" {error}", stored.server)))
    }
}

/// The query with which an issuer sends the browser back.
struct Answer(HashMap<String, String>);

impl Answer {
    fn read(query: &str) -> Self {
        Self(url::form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

impl Account {
    /// Does all that comes before the browser. Returns the `state` by which the answer is recognised.
    async fn prepare(&self, actor: &str, base_url: &str) -> Result<(String, Pending), String> {
        let settings = &self.remote.oauth;
        let found = discover(&self.remote, self.last_need().and_then(|need| need.metadata_url).as_deref()).await?;
        let issuer = &found.issuer;
        let earlier = self.sign_in().unwrap_or_default();
        self.check_issuer(&issuer.id)?;
        let Some(authorization) = &issuer.authorization else {
            return Err(
                "its issuer has no page for people; set grant = \"client_credentials\" in its oauth table".into()
            );
        };
        authorization.check().await.map_err(|error| error.0)?;
        if issuer.is_described && !lists(&issuer.metadata.code_challenge_methods_supported, "S256") {
            return Err(
                "its issuer does not say that it supports PKCE, which protects a sign-in; if you know that it \
                        does, set authorization_url and token_url in the server's oauth table"
                    .into(),
            );
        }

        let redirect_url = match &settings.redirect_url {
            Some(url) => url.clone(),
            None => Url::parse(&format!("{base_url}{CALLBACK_PATH}")).map_err(|error| error.to_string())?,
        };
        let scopes = self.choose_scopes(&found, earlier.as_deref());
        let client = Client::choose(settings, issuer, &redirect_url, &scopes).await?;

        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let library = BasicClient::new(ClientId::new(client.id.clone()))
            .set_auth_uri(AuthUrl::from_url(authorization.url.clone()))
            .set_redirect_uri(RedirectUrl::from_url(redirect_url.clone()));
        let mut request = library
            .authorize_url(CsrfToken::new_random)
            .set_pkce_challenge(challenge)
            .add_scopes(scopes.iter().cloned().map(Scope::new));
        if let Some(resource) = &found.resource {
            request = request.add_extra_param("resource", resource);
        }
        // OpenID Connect ignores that scope without this, and then gives no refresh token.
        if scopes.iter().any(|scope| scope == "offline_access") && !settings.params.contains_key("prompt") {
            request = request.add_extra_param("prompt", "consent");
        }
        for (name, value) in &settings.params {
            request = request.add_extra_param(name, value);
        }
        let (url, state) = request.url();

        let pending = Pending {
            actor: actor.into(),
            url: url.into(),
            verifier: verifier.into_secret(),
            redirect_url: redirect_url.into(),
            expects_iss: issuer.metadata.authorization_response_iss_parameter_supported == Some(true),
            is_issuer_unknown: settings.token_url.is_some() && settings.issuer.is_none(),
            terms: Terms {
                binding: Binding::of(&self.remote),
                issuer: issuer.id.clone(),
                token_endpoint: issuer.token.clone(),
                client,
                resource: found.resource.clone(),
                scopes,
            },
        };
        Ok((state.into_secret(), pending))
    }

    /// Asks for the scopes of the config, or else for what the server has asked for so far.
    fn choose_scopes(&self, found: &Discovered, earlier: Option<&SignIn>) -> Vec<String> {
        let mut scopes = Vec::new();
        if let Some(configured) = &self.remote.oauth.scopes {
            return configured.clone();
        }
        if let Some(earlier) = earlier.filter(|earlier| earlier.terms.issuer == found.issuer.id) {
            add_scopes(&mut scopes, &earlier.terms.scopes);
        }
        add_scopes(&mut scopes, &found.challenged_scopes);
        add_scopes(&mut scopes, self.last_need().map(|need| need.scopes).unwrap_or_default());
        if scopes.is_empty() {
            add_scopes(&mut scopes, &found.supported_scopes);
        }
        // Alone, this would replace the issuer's default scopes with none that is of use.
        if !scopes.is_empty() && lists(&found.issuer.metadata.scopes_supported, "offline_access") {
            add_scopes(&mut scopes, ["offline_access"]);
        }
        scopes
    }

    /// Checks the issuer's answer, and exchanges its code for tokens.
    async fn redeem(&self, pending: &Pending, answer: &Answer) -> Result<SignIn, String> {
        let terms = &pending.terms;
        let again = format!("run \"towline login {}\" to try again", self.server);
        if terms.binding != Binding::of(&self.remote) {
            return Err(format!("its settings have changed meanwhile; {again}"));
        }
        let is_from_issuer = match answer.get("iss") {
            Some(name) => name == terms.issuer || pending.is_issuer_unknown,
            None => !pending.expects_iss,
        };
        if !is_from_issuer {
            return Err(format!(
                "the answer is from {}, and not from its issuer {}, so it was not used; check the server's url, and \
                 tell its owner if this stays",
                answer.get("iss").map_or("an issuer that gave no name".into(), quoted),
                quoted(&terms.issuer)
            ));
        }
        if let Some(error) = answer.get("error") {
            let error_description = answer.get("error_description").map(Into::into);
            return Err(format!(
                "it was refused with {}; {again}",
                OAuthError { error: error.into(), error_description }
            ));
        }
        let code = answer.get("code").ok_or_else(|| format!("the answer has no code; {again}"))?;
        let proof = Proof::Code { code, verifier: &pending.verifier, redirect_url: &pending.redirect_url };
        let tokens = tokens::request(terms, &self.remote.oauth, proof).await;
        Ok(SignIn { terms: terms.clone(), tokens: tokens.map_err(|error| format!("{error}; {again}"))? })
    }
}
