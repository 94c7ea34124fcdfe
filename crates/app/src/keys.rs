//! Managing keys.

use std::num::NonZeroU32;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use towline_gate::{Caller, Key, Role, Scope, Scopes};
use utoipa::ToSchema;

use crate::{App, Error};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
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
        let (app, caller) = (self.clone(), caller.clone());
        crate::finish(async move {
            let (key, token) = app.gate.keys.create(&caller, &request.name, &scopes, request.rate).await?;
            tracing::info!(key = key.name, by = caller.name, "created a key");
            Ok(CreatedKey { key, token })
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
