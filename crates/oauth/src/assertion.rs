//! Proves who a client is with a JWT that its private key has signed (RFC 7523), in place of a secret.

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::json;
use towline_base::new_id;

const LIFETIME_SECONDS: i64 = 300;

/// Says why `pem` can't sign, if it can't.
pub fn check_private_key(pem: &str) -> Result<(), String> {
    sign(pem, None, "", "").map(drop)
}

pub(crate) fn sign(pem: &str, key_id: Option<&str>, client_id: &str, issuer: &str) -> Result<String, String> {
    const KINDS: &str = "private_key must be an RSA, P-256 or Ed25519 key in PKCS #8 PEM, with no passphrase";
    let pem = pem.as_bytes();
    let (algorithm, key) = if let Ok(key) = EncodingKey::from_ec_pem(pem) {
        (Algorithm::ES256, key)
    } else if let Ok(key) = EncodingKey::from_ed_pem(pem) {
        (Algorithm::EdDSA, key)
    } else {
        (Algorithm::RS256, EncodingKey::from_rsa_pem(pem).map_err(|_| KINDS)?)
    };
    let mut header = Header::new(algorithm);
    header.kid = key_id.map(Into::into);
    let now = crate::now() / 1000;
    let claims = json!({
        "iss": client_id, "sub": client_id, "aud": issuer, "iat": now, "exp": now + LIFETIME_SECONDS, "jti": new_id(),
    });
    jsonwebtoken::encode(&header, &claims, &key).map_err(|_| KINDS.into())
}
