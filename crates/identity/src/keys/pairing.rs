//! One-time codes, each of which a browser exchanges for a key. Only their hashes are kept.

use std::time::Duration;

use jiff::Timestamp;
use towline_store::{NewKey, PairingRow};

use super::{Key, KeyError, Keys, check_name, hex_hash, join_scopes, random_token};
use crate::{Caller, Scopes};

const VALID_FOR: Duration = Duration::from_secs(600);

/// What a browser says it is.
pub struct Device {
    /// This names its key, where the code names none.
    pub name: &'static str,
    pub description: String,
}

impl Keys {
    /// Returns a code, and until when it can be used.
    pub async fn invite(
        &self,
        actor: &str,
        name: Option<String>,
        scopes: &Scopes,
    ) -> Result<(String, Timestamp), KeyError> {
        if let Some(name) = &name {
            check_name(name)?;
            if self.get(name).is_ok() {
                return Err(KeyError::Taken(name.clone()));
            }
        }
        let code = random_token("");
        let until = Timestamp::now() + VALID_FOR;
        let row = PairingRow {
            name,
            scopes: join_scopes(scopes),
            created_by: actor.into(),
            expires_at: until.as_millisecond(),
        };
        self.store.create_pairing(&hex_hash(&code), &row).await?;
        Ok((code, until))
    }

    /// Returns the scopes that a code would give. It is not used up.
    pub async fn invitation(&self, code: &str) -> Result<Scopes, KeyError> {
        let row = self.store.pairing(&hex_hash(code)).await?.ok_or(KeyError::LinkExpired)?;
        Ok(row.scopes.split_whitespace().filter_map(|scope| scope.parse().ok()).collect())
    }

    /// Uses a code up, and makes a key with this token for the device.
    pub async fn redeem(&self, code: &str, device: &Device, token: &str) -> Result<Key, KeyError> {
        self.redeem_hash(&hex_hash(code), device, token).await
    }

    /// Uses up the codes that would make a key of this name, and revokes their keys. Returns one of those.
    pub(super) async fn void_invitations(&self, actor: &Caller, name: &str) -> Result<Option<Key>, KeyError> {
        let nobody = Device { name: "nobody", description: "an unused link".into() };
        let mut voided = None;
        for code_hash in self.store.pairings_for(name).await? {
            match self.redeem_hash(&code_hash, &nobody, &random_token("")).await {
                Ok(key) => voided = Some(self.end(actor, &key.name).await?),
                Err(KeyError::LinkExpired) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(voided)
    }

    async fn redeem_hash(&self, code_hash: &str, device: &Device, token: &str) -> Result<Key, KeyError> {
        let row = self.store.pairing(code_hash).await?.ok_or(KeyError::LinkExpired)?;
        let name = row.name.as_deref().unwrap_or(device.name);
        let token_hash = &hex_hash(token);
        let key = NewKey { name, scopes: &row.scopes, rate: None, terms: "{}", token_hash };
        let _changing = self.changing.lock().await;
        let name =
            self.store.redeem_pairing(code_hash, &key, &device.description).await?.ok_or(KeyError::LinkExpired)?;
        self.refresh().await?;
        self.get(&name)
    }
}
