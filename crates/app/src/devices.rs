//! Signing browsers in. A device is a key, which a one-time link gives out.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_gate::Gate;
use towline_identity::{Access, Caller, Device, Refusal, Role, Scope, Scopes};
use utoipa::ToSchema;

use crate::{KeyService, LiveConfig};
use towline_base::Error;

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PairingRequest {
    /// The name of the device's key. By default it is named after its system, such as `iphone`.
    pub name: Option<String>,
    /// `operator` by default.
    pub role: Option<Role>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Pairing {
    /// Signs one browser in.
    pub url: String,
    /// The same link at the daemon's own address, where `url` is under `public_url`.
    pub local_url: Option<String>,
    pub role: Role,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

pub struct Devices {
    pub(crate) gate: Arc<Gate>,
    pub(crate) keys: Arc<KeyService>,
    pub(crate) config: Arc<LiveConfig>,
}

impl Devices {
    pub async fn pair(&self, caller: &Caller, request: PairingRequest) -> Result<Pairing, Error> {
        caller.require(Scope::Admin)?;
        let role = request.role.unwrap_or(Role::Operator);
        if !role.scopes().contains(&Scope::Read) {
            let why = "this role can see nothing in the console; choose viewer, approver, operator or admin";
            return Err(Error::Invalid(why.into()));
        }
        let (code, expires_at) = self.gate.keys.invite(&caller.name, request.name, &role.scopes()).await?;
        let link = |base: &str| format!("{base}/pair?code={code}");
        let local_url = self.config.get().edge.public_url.is_some().then(|| link(&self.config.local_url));
        Ok(Pairing { url: link(&self.config.base_url()), local_url, role, expires_at })
    }

    /// The link for whoever has started the daemon, and so could read the admin key.
    pub async fn pair_owner(&self) -> Result<Pairing, Error> {
        let owner = Caller { scopes: [Scope::Admin].into(), ..Caller::daemon() };
        self.pair(&owner, PairingRequest { name: None, role: Some(Role::Admin) }).await
    }

    /// The scopes that a link's code would give.
    pub async fn invitation(&self, code: &str) -> Result<Scopes, Error> {
        Ok(self.gate.keys.invitation(code).await?)
    }

    /// Uses a link up, and makes a key with this token for the device.
    pub async fn sign_in(&self, code: String, device: Device, token: String) -> Result<(), Error> {
        let gate = self.gate.clone();
        towline_base::finish(async move {
            let key = gate.keys.redeem(&code, &device, &token).await?;
            tracing::info!(key = key.name, "paired a device");
            Ok(())
        })
        .await
    }

    /// Finds the device that holds `token`. No other route than the console's takes such a token.
    pub fn identify(&self, token: &str) -> Result<Arc<Access>, Refusal> {
        self.gate.keys.identify_device(token)
    }

    /// Revokes a device's own key.
    pub async fn sign_out(&self, device: &Caller) -> Result<(), Error> {
        self.keys.end(device, &device.name).await?;
        Ok(())
    }
}
