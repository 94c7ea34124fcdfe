//! Managing keys.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_gate::{Caller, Key, Reach, Role, Scope, Scopes, Terms};
use utoipa::ToSchema;

use crate::{App, Error, OwnKey};

const OVERLAP: u32 = 3600;

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyRequest {
    pub name: String,
    /// A bundle of scopes; `agent` when neither this nor `scopes` is given.
    pub role: Option<Role>,
    #[schema(value_type = Option<Vec<Scope>>)]
    pub scopes: Option<Scopes>,
    /// Requests a second, to hold this key below the daemon's limit.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub rate: Option<NonZeroU32>,
    /// How many it may have open.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub connections: Option<NonZeroU32>,
    /// Seconds until it expires.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub expires_in: Option<NonZeroU32>,
    /// The only servers that it may call.
    pub servers: Option<BTreeSet<String>>,
    /// The only runners on which it may start and steer runs.
    pub runners: Option<BTreeSet<String>>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RotationRequest {
    /// Seconds for which the old token still works; an hour by default.
    pub overlap: Option<u32>,
    /// Seconds until the key expires from now on; by default its time stays.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub expires_in: Option<NonZeroU32>,
}

fn after(seconds: NonZeroU32) -> Timestamp {
    Timestamp::now() + Duration::from_secs(seconds.get().into())
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct CreatedKey {
    #[serde(flatten)]
    pub key: Key,
    /// Shown this once.
    pub token: String,
}

impl App {
    pub fn keys(&self, caller: &Caller) -> Result<Vec<Key>, Error> {
        caller.require(Scope::Admin)?;
        Ok(self.gate.keys.list())
    }

    pub fn key(&self, caller: &Caller, name: &str) -> Result<Key, Error> {
        caller.require(Scope::Admin)?;
        Ok(self.gate.keys.get(name)?)
    }

    pub async fn create_key(self: &Arc<Self>, caller: &Caller, request: KeyRequest) -> Result<CreatedKey, Error> {
        caller.require(Scope::Admin)?;
        let scopes = match (request.role, request.scopes) {
            (Some(_), Some(_)) => return Err(Error::Invalid("give a role or scopes, not both".into())),
            (role, scopes) => scopes.unwrap_or_else(|| role.unwrap_or(Role::Agent).scopes()),
        };
        let reach = Reach { servers: request.servers, runners: request.runners };
        let terms = Terms { expires_at: request.expires_in.map(after), connections: request.connections, reach };
        let (app, caller) = (self.clone(), caller.clone());
        crate::finish(async move {
            let (key, token) = app.gate.keys.create(&caller, &request.name, &scopes, request.rate, &terms).await?;
            tracing::info!(key = key.name, by = caller.name, "created a key");
            Ok(CreatedKey { key, token })
        })
        .await
    }

    /// Gives a key a new token. It stays the same caller, with its sessions, runs and approvals.
    pub async fn rotate_key(
        self: &Arc<Self>,
        caller: &Caller,
        name: &str,
        request: RotationRequest,
    ) -> Result<CreatedKey, Error> {
        let (mut key, own) =
            (self.key(caller, name)?, [OwnKey::Admin, OwnKey::Agent].into_iter().find(|own| own.name() == name));
        key.terms.expires_at = request.expires_in.map(after).or(key.terms.expires_at);
        let obstacles = [
            (
                key.device.is_some() || towline_gate::agent_of(name).is_some(),
                "its holder could not be given the token; revoke it",
            ),
            (
                own == Some(OwnKey::Admin) && self.has_given_token,
                "its token is TOWLINE_ADMIN_TOKEN; change that, and restart",
            ),
            (own.is_some() && request.expires_in.is_some(), "the daemon's own keys don't expire; leave the time out"),
            (key.has_expired(), "it has expired; give it a new time too"),
        ];
        if let Some((_, why)) = obstacles.into_iter().find(|(applies, _)| *applies) {
            return Err(Error::Conflict(format!("the key \"{name}\" can't be rotated so: {why}")));
        }
        let (app, caller, overlap) =
            (self.clone(), caller.clone(), Duration::from_secs(request.overlap.unwrap_or(OVERLAP).into()));
        crate::finish(async move {
            let (_alone, token) = (app.reloading.lock().await, towline_gate::new_token());
            // As at the start, a token is on disk before the database learns of it.
            let swap = async |token: String| {
                let data = app.data.clone();
                let swap = move |own| data.token(own).and_then(|old| data.write_token(own, &token).map(|()| old));
                Ok::<_, Error>(crate::blocking(move || own.map(swap).transpose()).await??.flatten())
            };
            let old = swap(token.clone()).await?;
            let rotated = app.gate.keys.rotate(&caller, &key, &token, own.map(|_| app.node.id.as_str()), overlap).await;
            if let (Err(_), Some(old)) = (&rotated, old) {
                swap(old).await?;
            }
            Ok(CreatedKey { key: rotated?, token })
        })
        .await
    }

    /// Also ends the key's sessions, and the processes that were its alone.
    pub async fn revoke_key(self: &Arc<Self>, caller: &Caller, name: &str) -> Result<Key, Error> {
        caller.require(Scope::Admin)?;
        self.end_key(caller, name).await
    }

    pub(crate) async fn end_key(self: &Arc<Self>, caller: &Caller, name: &str) -> Result<Key, Error> {
        let (app, caller, name) = (self.clone(), caller.clone(), name.to_owned());
        crate::finish(async move {
            let key = app.gate.keys.revoke(&caller, &name).await?;
            app.gateway.end_owner(&towline_gateway::Owner::Named(key.id.as_str().into()));
            tracing::info!(key = key.name, by = caller.name, "revoked a key");
            Ok(key)
        })
        .await
    }
}
