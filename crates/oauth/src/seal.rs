//! Encrypts what is stored, with AES-256-GCM. A sealed value is the base64 of a format byte, a nonce and the ciphertext.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hkdf;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;
use towline_base::random_bytes;

const FORMAT: u8 = 1;

/// Each text follows the server's name in a sentence.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub(crate) enum SealError {
    #[error(
        "has no key to encrypt its sign-in with; nodes that share a database need the same secret_key in their config, \
         such as the output of \"openssl rand -hex 32\""
    )]
    NoKey,
    #[error(
        "has a sign-in that was encrypted with another key; give every node the secret_key that was used, or restore \
         secret.key in the data folder, or sign in again with \"towline login\""
    )]
    OtherKey,
    #[error("has a sign-in that a newer Towline stored; upgrade Towline, or sign in again with \"towline login\"")]
    Newer,
}

#[derive(Default)]
pub(crate) struct Keys(Vec<LessSafeKey>);

impl Keys {
    pub(crate) fn new(secrets: &[&str]) -> Self {
        Self(secrets.iter().map(|secret| derive(secret)).collect())
    }

    pub(crate) fn check(&self) -> Result<(), SealError> {
        if self.0.is_empty() { Err(SealError::NoKey) } else { Ok(()) }
    }

    /// The result opens only for the same `server`, so it can't be moved to another's row.
    pub(crate) fn seal(&self, server: &str, value: &impl Serialize) -> Result<String, SealError> {
        let key = self.0.first().ok_or(SealError::NoKey)?;
        let nonce = random_bytes::<NONCE_LEN>();
        let mut text = serde_json::json!(value).to_string().into_bytes();
        key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(server), &mut text)
            .expect("a sign-in is far shorter than the cipher's limit");
        Ok(BASE64_STANDARD.encode([&[FORMAT][..], &nonce, &text].concat()))
    }

    pub(crate) fn open<T: DeserializeOwned>(&self, server: &str, sealed: &str) -> Result<T, SealError> {
        self.check()?;
        let bytes = BASE64_STANDARD.decode(sealed).map_err(|_| SealError::Newer)?;
        let Some((&FORMAT, rest)) = bytes.split_first() else { return Err(SealError::Newer) };
        let (nonce, ciphertext) = rest.split_first_chunk::<NONCE_LEN>().ok_or(SealError::OtherKey)?;
        for key in &self.0 {
            let mut text = ciphertext.to_vec();
            if let Ok(json) = key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(server), &mut text) {
                return serde_json::from_slice(json).map_err(|_| SealError::Newer);
            }
        }
        Err(SealError::OtherKey)
    }
}

fn derive(secret: &str) -> LessSafeKey {
    let material = hkdf::Salt::new(hkdf::HKDF_SHA256, b"towline").extract(secret.as_bytes());
    let key = material.expand(&[b"sign-ins"], &AES_256_GCM).expect("one key is within HKDF's limit");
    LessSafeKey::new(UnboundKey::from(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_with_its_key_for_its_server_in_a_known_format() {
        let sealed = Keys::new(&["old"]).seal("a", &"token").unwrap();
        let open = |secrets: &[&str], server, sealed: &str| Keys::new(secrets).open::<String>(server, sealed);
        assert_eq!(open(&["new", "old"], "a", &sealed).unwrap(), "token");
        assert_eq!(open(&["new"], "a", &sealed), Err(SealError::OtherKey));
        assert_eq!(open(&["old"], "b", &sealed), Err(SealError::OtherKey));
        assert_eq!(open(&[], "a", &sealed), Err(SealError::NoKey));
        assert_eq!(open(&["old"], "a", &BASE64_STANDARD.encode([FORMAT + 1; 40])), Err(SealError::Newer));
    }
}
