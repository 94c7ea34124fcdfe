//! Renews a sign-in's tokens. Many issuers revoke a sign-in whose refresh token is used twice, so:
//!
//! 1. A node renews under a lock, in a task that no caller can cancel and that shutdown waits for.
//! 2. It names itself in the row as the renewer, and only if the row still has the tokens that it means to replace.
//!    Other nodes wait while that node runs.
//! 3. It stores the new tokens before anything uses them.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use towline_base::retry::{Backoff, persist};
use towline_base::{Error, NodeId};

use crate::account::{Account, unavailable};
use crate::client::Client;
use crate::discovery::discover;
use crate::now;
use crate::record::{Binding, NeedKind, Record, SignIn, Terms};
use crate::tokens::{self, Proof, TokenError};

/// How long a call waits for a new token.
const PATIENCE: Duration = Duration::from_secs(45);
/// The pause between two looks at another node's renewal.
const POLL: Duration = Duration::from_millis(50);
/// The pauses after renewals that failed. A call that has no usable token waits only for the first of them.
const PAUSES: Backoff = Backoff::up_to(Duration::from_secs(600));

/// The last renewal has failed.
pub(crate) struct Setback {
    at: Instant,
    pause: Duration,
    failures: u32,
    what: String,
}

fn serial(sign_in: Option<&SignIn>) -> Option<i64> {
    sign_in.map(|sign_in| sign_in.tokens.obtained_at)
}

impl Account {
    pub(crate) fn can_renew(&self, sign_in: Option<&SignIn>) -> bool {
        self.remote.oauth.client_credentials || sign_in.is_some_and(|sign_in| sign_in.tokens.refresh.is_some())
    }

    fn renewal_lock(&self) -> Arc<tokio::sync::Mutex<()>> {
        self.shared.renewal_locks.lock().entry(self.server.clone()).or_default().clone()
    }

    /// Starts to renew a person's sign-in in the background, if it is time.
    pub(crate) fn renew_if_due(&self) {
        let Ok(Some(sign_in)) = self.sign_in() else { return };
        if !self.can_renew(Some(&sign_in)) && sign_in.tokens.has_expired(now()) && self.need().is_none() {
            tokio::spawn(self.handle().record_expiry(sign_in.tokens.obtained_at));
        }
        let is_pausing = self.state.lock().setback.as_ref().is_some_and(|last| last.at.elapsed() < last.pause);
        let is_under_way = self.renewal_lock().try_lock().is_err();
        if sign_in.tokens.refresh.is_some() && sign_in.tokens.is_due(now()) && !is_pausing && !is_under_way {
            self.shared.exchanges.spawn(self.handle().renew_once(serial(Some(&sign_in))));
        }
    }

    async fn record_expiry(self: Arc<Self>, expired: i64) {
        let need = self.new_need(NeedKind::RenewalRefused, "wants sign-in again, since its token has expired");
        let record_need = |record: &mut Record| {
            if self.sign_in().is_ok_and(|sign_in| serial(sign_in.as_deref()) == Some(expired)) {
                record.need = Some(need.clone());
            }
        };
        if let Err(error) = self.update(record_need).await {
            tracing::debug!(server = self.server, %error, "could not record that a sign-in has expired; trying again");
        }
    }

    /// Returns once `stale` has been replaced, by this node or another.
    pub(crate) async fn renew(&self, stale: Option<&SignIn>) -> Result<(), String> {
        let renewal = self.shared.exchanges.spawn(self.handle().renew_once(serial(stale)));
        match timeout(PATIENCE, renewal).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => Err("got no new token, since Towline failed; see its log".into()),
            Err(_) => Err(format!("got no new token within {} s; try again", PATIENCE.as_secs())),
        }
    }

    async fn renew_once(self: Arc<Self>, stale: Option<i64>) -> Result<(), String> {
        let lock = self.renewal_lock();
        let _alone = lock.lock().await;
        if serial(self.sign_in()?.as_deref()) != stale {
            return Ok(());
        }
        if let Some(last) = &self.state.lock().setback
            && last.at.elapsed() < PAUSES.first
        {
            return Err(last.what.clone());
        }
        let outcome = self.claim_and_renew(stale).await;
        if let Err(what) = &outcome {
            tracing::warn!(server = self.server, "the server {what}");
            let mut state = self.state.lock();
            let failures = state.setback.as_ref().map_or(0, |last| last.failures.saturating_add(1));
            let pause = PAUSES.pause(failures);
            state.setback = Some(Setback { at: Instant::now(), pause, failures, what: what.clone() });
        }
        outcome
    }

    async fn claim_and_renew(&self, stale: Option<i64>) -> Result<(), String> {
        self.shared.keys.lock().check().map_err(|error| error.to_string())?;
        let me = (self.shared.node.id.clone(), self.shared.node.epoch);
        let (claimed, old) = loop {
            let (version, mut record) = self.read().await.map_err(unavailable)?;
            let sign_in = self.sign_in()?;
            if serial(sign_in.as_deref()) != stale || !self.can_renew(sign_in.as_deref()) {
                return Ok(());
            }
            if self.shared.exchanges.is_closed() {
                return Err("got no new token, since the daemon is shutting down".into());
            }
            if let Some(other) = record.renewer.as_ref().filter(|renewer| **renewer != me)
                && self.is_running(other).await.map_err(unavailable)?
            {
                sleep(POLL).await;
                continue;
            }
            record.renewer = Some(me.clone());
            if self.write(version, record.clone(), None).await.map_err(unavailable)? {
                break (record, sign_in);
            }
        };

        let answer = self.ask_issuer(old.as_deref()).await;
        let conclude = |record: &mut Record| {
            record.renewer.take_if(|renewer| *renewer == me);
            if record.login == claimed.login {
                self.apply(&answer, old.as_deref(), &claimed, record);
            }
        };
        persist("store a sign-in", &self.server, || self.update(conclude)).await;
        match answer {
            Ok(_) => Ok(()),
            Err(TokenError::Failed(cause)) => Err(format!("got no new token: {cause}")),
            Err(refusal) => Err(self.new_need(NeedKind::RenewalRefused, &refused(&refusal)).text),
        }
    }

    /// Whether this start of a node still holds its lease.
    async fn is_running(&self, (id, epoch): &(NodeId, i64)) -> Result<bool, Error> {
        let nodes = self.shared.store.nodes().await?;
        let is_it = |node: &&towline_store::NodeRow| node.id == *id && node.epoch == *epoch;
        Ok(self.shared.store.is_shared() && nodes.iter().find(is_it).is_some_and(|node| node.lease_left > 0))
    }

    /// Puts the issuer's answer in `record`. `claimed` is the record as it was when the issuer was asked.
    fn apply(&self, answer: &Result<SignIn, TokenError>, old: Option<&SignIn>, claimed: &Record, record: &mut Record) {
        let seal = |sign_in: &SignIn, record: &mut Record| {
            if let Err(error) = self.seal_into(record, sign_in) {
                tracing::error!(server = self.server, "the server {error}");
            }
        };
        match answer {
            Ok(new) => {
                seal(new, record);
                record.need.take_if(|need| need.kind == NeedKind::RenewalRefused);
                record.notified.retain(|kind| *kind != NeedKind::RenewalRefused);
            }
            // A node that was taken for dead has stored new tokens after all, and the refusal is not about those.
            Err(_) if record.sealed != claimed.sealed => {}
            Err(TokenError::Failed(_)) => {}
            Err(refusal) => {
                record.need = Some(self.new_need(NeedKind::RenewalRefused, &refused(refusal)));
                if let (TokenError::Revoked(_), Some(old)) = (refusal, old) {
                    let mut spent = old.clone();
                    spent.tokens.refresh = None;
                    seal(&spent, record);
                }
            }
        }
    }

    pub(crate) async fn ask_issuer(&self, old: Option<&SignIn>) -> Result<SignIn, TokenError> {
        let settings = &self.remote.oauth;
        let terms = match old {
            Some(old) => old.terms.clone(),
            None => self.own_terms().await.map_err(TokenError::Failed)?,
        };
        let proof = match old.and_then(|old| old.tokens.refresh.as_deref()) {
            Some(token) if !settings.client_credentials => Proof::RefreshToken(token),
            _ => Proof::ClientCredentials,
        };
        let mut tokens = tokens::request(&terms, settings, proof).await?;
        if settings.client_credentials {
            tokens.refresh = None;
        }
        // Two nodes' clocks may differ, and this must still tell the new tokens from the old.
        if Some(tokens.obtained_at) == serial(old) {
            tokens.obtained_at += 1;
        }
        Ok(SignIn { terms, tokens })
    }

    /// Finds the terms on which a client signs in as itself.
    async fn own_terms(&self) -> Result<Terms, String> {
        let settings = &self.remote.oauth;
        let found = discover(&self.remote, None).await?;
        self.check_issuer(&found.issuer.id)?;
        let scopes = match &settings.scopes {
            Some(scopes) => scopes.clone(),
            None if found.challenged_scopes.is_empty() => found.supported_scopes,
            None => found.challenged_scopes,
        };
        Ok(Terms {
            binding: Binding::of(&self.remote),
            client: Client::configured(settings, &found.issuer).ok_or("its oauth table has no client_id")?,
            issuer: found.issuer.id,
            token_endpoint: found.issuer.token,
            resource: found.resource,
            scopes,
        })
    }
}

fn refused(refusal: &TokenError) -> String {
    format!("wants sign-in again, since it gets no new token: {refusal}")
}
