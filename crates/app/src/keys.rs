//! Finding out who holds a token, and managing keys.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_cluster::Cluster;
use towline_gate::Gate;
use towline_gateway::{Gateway, Owner};
use towline_identity::{Access, Caller, Key, Reach, Refusal, Role, Scope, Scopes, Terms, agent_of};
use utoipa::ToSchema;

use crate::{DataDir, OwnKey};
use towline_base::{Error, blocking, finish};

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

pub struct KeyService {
    gate: Arc<Gate>,
    gateway: Arc<Gateway>,
    cluster: Arc<Cluster>,
    data: DataDir,
    /// The admin key's token comes from the environment.
    has_given_token: bool,
    /// This is held while a token's file and its row are changed together.
    rotating: tokio::sync::Mutex<()>,
}

impl KeyService {
    pub(crate) fn new(
        gate: Arc<Gate>,
        gateway: Arc<Gateway>,
        cluster: Arc<Cluster>,
        data: DataDir,
        has_given_token: bool,
    ) -> Self {
        Self { gate, gateway, cluster, data, has_given_token, rotating: Default::default() }
    }

    /// Finds who holds `token`, if that takes no wait.
    pub fn identify(&self, token: Option<&str>) -> Result<Arc<Access>, Refusal> {
        self.gate.keys.identify(token)
    }

    /// Checks a JWT that `identify` does not know.
    pub async fn verify(&self, token: &str) -> Result<Arc<Access>, Refusal> {
        self.gate.keys.verify(token).await
    }

    /// Learns of the keys that other nodes have made or changed until now. While the database is away, the known ones stay.
    pub async fn catch_up(&self) {
        if self.cluster.outage().is_none()
            && let Ok(Err(error)) = tokio::time::timeout(Duration::from_secs(1), self.gate.keys.catch_up()).await
        {
            tracing::warn!(%error, "could not read the newest keys");
        }
    }

    pub fn list(&self, caller: &Caller) -> Result<Vec<Key>, Error> {
        caller.require(Scope::Admin)?;
        Ok(self.gate.keys.list())
    }

    pub fn get(&self, caller: &Caller, name: &str) -> Result<Key, Error> {
        caller.require(Scope::Admin)?;
        Ok(self.gate.keys.get(name)?)
    }

    pub async fn create(&self, caller: &Caller, request: KeyRequest) -> Result<CreatedKey, Error> {
        caller.require(Scope::Admin)?;
        let scopes = match (request.role, request.scopes) {
            (Some(_), Some(_)) => return Err(Error::Invalid("give a role or scopes, not both".into())),
            (None, Some(scopes)) => scopes,
            (role, None) => role.unwrap_or(Role::Agent).scopes(),
        };
        let reach = Reach { servers: request.servers, runners: request.runners };
        let terms =
            Terms { expires_at: request.expires_in.map(after), connections: request.connections, reach, task: None };
        let gate = self.gate.clone();
        let caller = caller.clone();
        finish(async move {
            let (key, token) = gate.keys.create(&caller, &request.name, &scopes, request.rate, &terms).await?;
            tracing::info!(key = key.name, by = caller.name, "created a key");
            Ok(CreatedKey { key, token })
        })
        .await
    }

    /// Gives a key a new token. It stays the same caller, with its sessions, runs and approvals.
    pub async fn rotate(
        self: &Arc<Self>,
        caller: &Caller,
        name: &str,
        request: RotationRequest,
    ) -> Result<CreatedKey, Error> {
        let mut key = self.get(caller, name)?;
        if let Some(seconds) = request.expires_in {
            key.terms.expires_at = Some(after(seconds));
        }
        let own = [OwnKey::Admin, OwnKey::Agent].into_iter().find(|own| own.name() == name);
        if let Some(why) = self.obstacle_to_rotation(&key, own, &request) {
            return Err(Error::Conflict(format!("the key \"{name}\" can't be rotated so: {why}")));
        }
        let overlap = Duration::from_secs(request.overlap.unwrap_or(OVERLAP).into());
        finish(self.clone().replace_token(caller.clone(), key, own, overlap)).await
    }

    fn obstacle_to_rotation(&self, key: &Key, own: Option<OwnKey>, request: &RotationRequest) -> Option<&'static str> {
        if key.device.is_some() || agent_of(&key.name).is_some() {
            Some("its holder could not be given the token; revoke it")
        } else if own == Some(OwnKey::Admin) && self.has_given_token {
            Some("its token is TOWLINE_ADMIN_TOKEN; change that, and restart")
        } else if own.is_some() && request.expires_in.is_some() {
            Some("the daemon's own keys don't expire; leave the time out")
        } else if key.has_expired() {
            Some("it has expired; give it a new time too")
        } else {
            None
        }
    }

    async fn replace_token(
        self: Arc<Self>,
        caller: Caller,
        key: Key,
        own: Option<OwnKey>,
        overlap: Duration,
    ) -> Result<CreatedKey, Error> {
        let _alone = self.rotating.lock().await;
        let token = towline_identity::new_token();
        let Some(own) = own else {
            return Ok(CreatedKey { key: self.gate.keys.rotate(&caller, &key, &token, None, overlap).await?, token });
        };
        // As at the start, a token is on disk before the database learns of it.
        let old = self.swap_token_file(own, token.clone()).await?;
        match self.gate.keys.rotate(&caller, &key, &token, Some(&self.cluster.node.id), overlap).await {
            Ok(key) => Ok(CreatedKey { key, token }),
            Err(error) => {
                if let Some(old) = old {
                    self.swap_token_file(own, old).await?;
                }
                Err(error.into())
            }
        }
    }

    /// Returns the token that was in the file.
    async fn swap_token_file(&self, own: OwnKey, token: String) -> Result<Option<String>, Error> {
        let data = self.data.clone();
        blocking(move || {
            let old = data.token(own)?;
            data.write_token(own, &token)?;
            Ok(old)
        })
        .await?
    }

    /// Also ends the key's sessions, and the processes that were its alone.
    pub async fn revoke(&self, caller: &Caller, name: &str) -> Result<Key, Error> {
        caller.require(Scope::Admin)?;
        self.end(caller, name).await
    }

    pub(crate) async fn end(&self, caller: &Caller, name: &str) -> Result<Key, Error> {
        let gate = self.gate.clone();
        let gateway = self.gateway.clone();
        let caller = caller.clone();
        let name = name.to_owned();
        finish(async move {
            let key = gate.keys.revoke(&caller, &name).await?;
            gateway.end_owner(&Owner::Named(key.id.as_str().into()));
            tracing::info!(key = key.name, by = caller.name, "revoked a key");
            Ok(key)
        })
        .await
    }
}
