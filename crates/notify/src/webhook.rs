//! Signs webhooks as the Standard Webhooks specification has it.

use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const PREFIX: &str = "whsec_";

/// The key that a secret stands for. A secret is base64, with or without the prefix. Text that is not base64 is the key
/// itself, which the official libraries call the raw format.
#[derive(Clone)]
pub struct WebhookSecret(Vec<u8>);

impl FromStr for WebhookSecret {
    type Err = &'static str;

    fn from_str(secret: &str) -> Result<Self, Self::Err> {
        let encoded = secret.strip_prefix(PREFIX).unwrap_or(secret);
        match BASE64_STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')) {
            Ok(key) if key.is_empty() => Err("the secret is empty; \"openssl rand -base64 32\" makes one"),
            Ok(key) => Ok(Self(key)),
            Err(_) if secret.starts_with(PREFIX) => Err("what follows whsec_ must be base64; copy the secret again"),
            Err(_) => Ok(Self(secret.into())),
        }
    }
}

impl WebhookSecret {
    /// The value of the header `webhook-signature`.
    pub(crate) fn sign(&self, content: &str) -> String {
        let mac =
            Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length").chain_update(content);
        format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
    }
}
