//! One node's view of one server's sign-in. A call gets its token from memory, and every change goes through the row.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use reqwest::header::HeaderValue;
use tokio::time::Instant;
use towline_base::{Error, new_id};
use towline_gateway::{AccountStatus, Challenge, Remote};
use towline_notify::Notice;
use towline_store::{Alongside, AuditEntry, SignInRow};

use crate::challenge::{Demand, add_scopes};
use crate::record::{Binding, Need, NeedKind, Record, SignIn, fingerprint};
use crate::renew::Setback;
use crate::seal::SealError;
use crate::{Shared, now, quoted};

/// After a 401 has led to a new token, another 401 leads to none for this long, unless a call has worked in between.
const FUTILE_RENEWAL: Duration = Duration::from_secs(30);
/// Masking anything shorter would spoil ordinary text.
const SHORTEST_MASKED: usize = 16;

pub(crate) struct Account {
    pub(crate) server: String,
    pub(crate) remote: Remote,
    pub(crate) shared: Arc<Shared>,
    pub(crate) state: Mutex<State>,
    fingerprint: String,
    itself: Weak<Self>,
}

#[derive(Default)]
pub(crate) struct State {
    /// The row is known, and was opened with the present keys.
    is_read: bool,
    was_ever_read: bool,
    version: i64,
    record: Record,
    sign_in: Option<Arc<SignIn>>,
    unreadable: Option<SealError>,
    /// A call that is still under way may have been sent with this one.
    previous_token: String,
    /// This is when a 401 last led to a new token, which the server has not taken since.
    renewed_on_refusal: Option<Instant>,
    pub(crate) setback: Option<Setback>,
}

fn bearer(sign_in: &SignIn) -> Result<HeaderValue, String> {
    let mut value = HeaderValue::try_from(format!("Bearer {}", sign_in.tokens.access))
        .map_err(|_| "has a token that is not fit for a header; tell its issuer's owner")?;
    value.set_sensitive(true);
    Ok(value)
}

/// Makes an error of the database follow the server's name in a sentence.
pub(crate) fn unavailable(error: Error) -> String {
    format!("has a sign-in that can't be used now: {error}")
}

impl Account {
    pub(crate) fn new(server: &str, remote: &Remote, shared: &Arc<Shared>) -> Arc<Self> {
        Arc::new_cyclic(|itself| Self {
            server: server.into(),
            remote: remote.clone(),
            shared: shared.clone(),
            state: Mutex::default(),
            fingerprint: fingerprint(remote),
            itself: itself.clone(),
        })
    }

    pub(crate) fn handle(&self) -> Arc<Self> {
        self.itself.upgrade().expect("an account exists only in an Arc")
    }

    pub(crate) fn is_read(&self) -> bool {
        self.state.lock().is_read
    }

    /// Has the row opened again before it is next used, since the keys may be others now.
    pub(crate) fn read_again_later(&self) {
        self.state.lock().is_read = false;
    }

    /// Returns the sign-in as this node last saw it.
    pub(crate) fn sign_in(&self) -> Result<Option<Arc<SignIn>>, String> {
        let state = self.state.lock();
        match &state.unreadable {
            Some(error) => Err(error.to_string()),
            None => Ok(state.sign_in.clone()),
        }
    }

    /// Returns the last need under these settings, even if it has passed.
    pub(crate) fn last_need(&self) -> Option<Need> {
        self.state.lock().record.need.clone().filter(|need| need.settings == self.fingerprint)
    }

    pub(crate) fn need(&self) -> Option<Need> {
        self.last_need().filter(|need| !need.has_passed)
    }

    /// Fails if the server names another issuer than the one that the configured client belongs to, which would get
    /// that client's secret.
    pub(crate) fn check_issuer(&self, issuer: &str) -> Result<(), String> {
        let settings = &self.remote.oauth;
        let is_configured = settings.issuer.is_some() || settings.token_url.is_some();
        match &self.state.lock().record.client_home {
            Some((client, home)) if Some(client) == settings.client_id.as_ref() && home != issuer && !is_configured => {
                Err(format!(
                    "its client_id belongs to the issuer {}, but it now names {}; if that is right, set that as issuer \
                     in its oauth table",
                    quoted(home),
                    quoted(issuer)
                ))
            }
            _ => Ok(()),
        }
    }

    /// Puts a sign-in into `record`, encrypted.
    pub(crate) fn seal_into(&self, record: &mut Record, sign_in: &SignIn) -> Result<(), SealError> {
        record.sealed = Some(self.shared.keys.lock().seal(&self.server, sign_in)?);
        if let Some(client) = &self.remote.oauth.client_id {
            record.client_home = Some((client.clone(), sign_in.terms.issuer.clone()));
        }
        Ok(())
    }

    /// Takes a row as the truth, unless a later one is known. The gateway is told of what concerns it.
    pub(crate) fn adopt(&self, row: Option<&SignInRow>) {
        let version = row.map_or(0, |row| row.version);
        let mut state = self.state.lock();
        if version < state.version || (version == state.version && state.is_read) {
            return;
        }
        let parsed = row.map(|row| serde_json::from_str::<Record>(&row.body)).transpose();
        let is_understood = parsed.is_ok();
        let record = parsed.unwrap_or_default().unwrap_or_default();
        let opened = match &record.sealed {
            Some(sealed) => self.shared.keys.lock().open::<SignIn>(&self.server, sealed).map(Some),
            None if is_understood => Ok(None),
            None => Err(SealError::Newer),
        };
        let (sign_in, unreadable) = match opened {
            Ok(sign_in) => (sign_in.filter(|sign_in| sign_in.terms.binding == Binding::of(&self.remote)), None),
            Err(error) => (None, Some(error)),
        };
        let is_other_login =
            state.was_ever_read && (record.login != state.record.login || unreadable != state.unreadable);

        if record.sealed != state.record.sealed {
            state.setback = None;
            state.previous_token = state.sign_in.as_ref().map(|old| old.tokens.access.clone()).unwrap_or_default();
        }
        if is_other_login {
            state.renewed_on_refusal = None;
            state.setback = None;
        }
        state.is_read = true;
        state.was_ever_read = true;
        state.version = version;
        state.record = record;
        state.sign_in = sign_in.map(Arc::new);
        state.unreadable = unreadable;
        drop(state);

        if let Some(gateway) = self.shared.gateway.get().and_then(Weak::upgrade) {
            if is_other_login {
                gateway.restart(&self.server);
            }
            gateway.note_change();
        }
    }

    /// Reads the row, and returns its version and its record.
    pub(crate) async fn read(&self) -> Result<(i64, Record), Error> {
        self.adopt(self.shared.store.sign_in(&self.server).await?.as_ref());
        let state = self.state.lock();
        Ok((state.version, state.record.clone()))
    }

    /// Stores `record` in place of the row at `version`, with a notification if it has a need that is news. Returns false
    /// if somebody else has changed the row since.
    pub(crate) async fn write(
        &self,
        version: i64,
        mut record: Record,
        audit: Option<AuditEntry<'_>>,
    ) -> Result<bool, Error> {
        let mut alongside = Alongside { audit, ..Alongside::default() };
        if let Some(need) = &record.need
            && !record.notified.contains(&need.kind)
        {
            record.notified.push(need.kind);
            alongside.notify =
                Some(self.shared.notifier.prepare(&Notice::SignInWanted { server: self.server.clone() }));
        }
        let notifies = alongside.notify.is_some();
        let body = serde_json::json!(record).to_string();
        let row = SignInRow { server: self.server.clone(), version: version + 1, body };
        if !self.shared.store.save_sign_in(&row, alongside).await? {
            return Ok(false);
        }
        if notifies {
            self.shared.notifier.wake();
        }
        self.adopt(Some(&row));
        Ok(true)
    }

    /// Applies `change` to the row as it is now, as often as others get in between.
    pub(crate) async fn update(&self, change: impl Fn(&mut Record)) -> Result<(), Error> {
        loop {
            let (version, old) = self.read().await?;
            let mut record = old.clone();
            change(&mut record);
            if record == old || self.write(version, record, None).await? {
                return Ok(());
            }
        }
    }

    /// Replaces all that is stored, after a login or for a logout.
    pub(crate) async fn set_sign_in(&self, actor: &str, sign_in: Option<&SignIn>) -> Result<(), Error> {
        let (action, detail) = match sign_in {
            Some(SignIn { terms, .. }) => {
                ("server.login", serde_json::json!({"issuer": terms.issuer, "scopes": terms.scopes}))
            }
            None => ("server.logout", serde_json::json!({})),
        };
        loop {
            let (version, old) = self.read().await?;
            let mut record = Record { login: new_id(), client_home: old.client_home, ..Record::default() };
            if let Some(sign_in) = sign_in {
                self.seal_into(&mut record, sign_in).map_err(|error| self.refusal(error))?;
            }
            let audit = AuditEntry { actor, action, subject: &self.server, detail: detail.clone() };
            if self.write(version, record, Some(audit)).await? {
                return Ok(());
            }
        }
    }

    /// Makes an error of a text that follows the server's name.
    pub(crate) fn refusal(&self, what: impl std::fmt::Display) -> Error {
        Error::Conflict(format!("the server \"{}\" {what}", self.server))
    }

    /// Makes a need, whose text is `cause` and the way out.
    pub(crate) fn new_need(&self, kind: NeedKind, cause: &str) -> Need {
        let server = &self.server;
        let text = if self.remote.oauth.client_credentials {
            format!("{cause}; check [servers.{server}.oauth] in the config")
        } else {
            format!("{cause}; run \"towline login {server}\", or press Sign in on the console's Tools page")
        };
        let settings = self.fingerprint.clone();
        Need { kind, text, scopes: Vec::new(), metadata_url: None, settings, has_passed: false }
    }

    async fn usable_token(&self) -> Result<Option<HeaderValue>, String> {
        if !self.is_read() {
            self.read().await.map_err(unavailable)?;
        }
        let mut sign_in = self.sign_in()?;
        if sign_in.as_ref().is_none_or(|sign_in| sign_in.tokens.has_expired(now()))
            && self.can_renew(sign_in.as_deref())
        {
            self.renew(sign_in.as_deref()).await?;
            sign_in = self.sign_in()?;
        }
        sign_in.as_deref().map(bearer).transpose()
    }

    /// Whether `sent` is what a request would be sent with now.
    fn is_current(&self, sent: Option<&HeaderValue>) -> Result<bool, String> {
        Ok(self.sign_in()?.as_deref().map(bearer).transpose()?.as_ref() == sent)
    }

    async fn replace_token(&self, sent: Option<&HeaderValue>) -> Result<bool, String> {
        if self.shared.store.is_shared() && self.is_current(sent)? {
            self.read().await.map_err(unavailable)?;
        }
        if !self.is_current(sent)? {
            return Ok(true);
        }
        let sign_in = self.sign_in()?;
        let is_futile = self.state.lock().renewed_on_refusal.is_some_and(|at| at.elapsed() < FUTILE_RENEWAL);
        if is_futile || !self.can_renew(sign_in.as_deref()) {
            return Ok(false);
        }
        self.renew(sign_in.as_deref()).await?;
        self.state.lock().renewed_on_refusal = Some(Instant::now());
        Ok(true)
    }

    fn need_for(&self, challenge: &Challenge) -> Option<Need> {
        let demand = Demand::read(&challenge.headers);
        let mut need = if challenge.is_forbidden && !demand.lacks_scope {
            return None;
        } else if challenge.sent.is_none() && self.remote.headers.is_empty() {
            self.new_need(NeedKind::Refused, "wants sign-in")
        } else if challenge.sent.is_none() {
            self.new_need(NeedKind::Refused, "wants sign-in, unless a key in its headers is wrong")
        } else if challenge.is_forbidden {
            let cause = format!("wants sign-in with more scopes for this ({})", quoted(&demand.scopes.join(" ")));
            let has_fixed_scopes = self.remote.oauth.scopes.is_some() && !self.remote.oauth.client_credentials;
            let step = if has_fixed_scopes { "; add them to scopes in its oauth table, and reload" } else { "" };
            self.new_need(NeedKind::MoreScopes, &format!("{cause}{step}"))
        } else {
            self.new_need(NeedKind::Refused, "wants sign-in again, since it refuses its token")
        };
        need.scopes = demand.scopes;
        need.metadata_url = demand.resource_metadata;
        Some(need)
    }

    async fn record_refusal(&self, challenge: &Challenge) -> Option<String> {
        let mut need = self.need_for(challenge)?;
        match self.last_need() {
            // That says more, and is the cause of this.
            Some(known) if known.kind == NeedKind::RenewalRefused && !challenge.is_forbidden => {
                return Some(known.text);
            }
            Some(known) if known.kind == NeedKind::RenewalRefused => return Some(need.text),
            Some(known) => add_scopes(&mut need.scopes, &known.scopes),
            None => {}
        }
        let stored = self.update(|record| {
            // A refusal of an earlier token says nothing of this one.
            if self.is_current(challenge.sent.as_ref()) == Ok(true) {
                record.need = Some(need.clone());
            }
        });
        if let Err(error) = stored.await {
            tracing::warn!(server = self.server, %error, "could not record that a server wants sign-in");
        }
        Some(need.text)
    }

    async fn withdraw_refusal(self: Arc<Self>) {
        let withdraw = |record: &mut Record| {
            if let Some(need) = &mut record.need
                && need.kind == NeedKind::Refused
            {
                need.has_passed = true;
            }
        };
        if let Err(error) = self.update(withdraw).await {
            tracing::warn!(server = self.server, %error, "could not record that a server takes calls again");
        }
    }
}

impl towline_gateway::Account for Account {
    fn authorization(&self) -> BoxFuture<'_, Result<Option<HeaderValue>, String>> {
        Box::pin(self.usable_token())
    }

    fn replace<'a>(&'a self, sent: Option<&'a HeaderValue>) -> BoxFuture<'a, Result<bool, String>> {
        Box::pin(self.replace_token(sent))
    }

    fn give_up<'a>(&'a self, challenge: &'a Challenge) -> BoxFuture<'a, Option<String>> {
        Box::pin(self.record_refusal(challenge))
    }

    fn accepted(&self) {
        let mut state = self.state.lock();
        state.renewed_on_refusal = None;
        if state.record.need.as_ref().is_some_and(|need| need.kind == NeedKind::Refused && !need.has_passed) {
            tokio::spawn(self.handle().withdraw_refusal());
        }
    }

    fn mask(&self, received: &mut [u8]) {
        let state = self.state.lock();
        let current = state.sign_in.as_ref().map_or("", |sign_in| &sign_in.tokens.access);
        for token in [current, &state.previous_token] {
            if token.len() < SHORTEST_MASKED {
                continue;
            }
            let places: Vec<_> = memchr::memmem::find_iter(received, token).collect();
            for at in places {
                received[at..at + token.len()].fill(b'*');
            }
        }
    }

    fn status(&self) -> AccountStatus {
        let sign_in = match self.sign_in() {
            Ok(sign_in) => sign_in,
            Err(what) => return AccountStatus { signed_in: false, need: Some(what), works_in_part: false },
        };
        let need = self.need();
        AccountStatus {
            signed_in: sign_in.is_some(),
            works_in_part: need.as_ref().is_some_and(|need| need.kind == NeedKind::MoreScopes),
            need: need.map(|need| need.text),
        }
    }
}
