//! The header that makes a request a hop. It names the caller, and is signed for one node and one request, for a while.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use reqwest::header::HeaderMap;
use sha2::{Digest, Sha256};
use towline_identity::Caller;

const VERSION: &str = "1";
/// For how many seconds a seal is valid. This covers the difference between two nodes' clocks too.
const VALID_FOR: i64 = 120;

fn sign(key: &[u8], node: &str, path: &str, body: &str) -> Hmac<Sha256> {
    let mut mac = Hmac::new_from_slice(key).expect("HMAC takes a key of any length");
    for part in ["hop", node, path, body] {
        // The length keeps one part from running into the next.
        Mac::update(&mut mac, &(part.len() as u64).to_be_bytes());
        Mac::update(&mut mac, part.as_bytes());
    }
    mac
}

/// Stands in the seal for what is checked only once the body has been read.
pub(crate) fn digest(method: &Method, headers: &HeaderMap, body: &[u8]) -> String {
    let session = headers.get("mcp-session-id").map(|id| id.as_bytes()).unwrap_or_default();
    let head = [method.as_str().as_bytes(), b"\n", session, b"\n"].concat();
    BASE64.encode(Sha256::new().chain_update(head).chain_update(body).finalize())
}

/// Whether a seal that has been opened was made for this request.
pub fn covers(sealed: &str, method: &Method, headers: &HeaderMap, body: &[u8]) -> bool {
    sealed.split('.').nth(2) == Some(&digest(method, headers, body))
}

/// Returns `VERSION.TIME.DIGEST.CALLER.SIGNATURE`. `now` is in seconds.
pub(crate) fn seal(key: &[u8], node: &str, path: &str, digest: &str, caller: &Caller, now: i64) -> String {
    let caller = BASE64.encode(serde_json::json!(caller).to_string());
    let body = format!("{VERSION}.{now}.{digest}.{caller}");
    let signature = BASE64.encode(sign(key, node, path, &body).finalize().into_bytes());
    format!("{body}.{signature}")
}

/// Returns the caller, if the seal was made for this node and path, and is still valid.
pub(crate) fn open(key: &[u8], node: &str, path: &str, sealed: &str, now: i64) -> Option<Caller> {
    let (body, signature) = sealed.rsplit_once('.')?;
    let signature = BASE64.decode(signature).ok()?;
    if sign(key, node, path, body).verify_slice(&signature).is_err() {
        return None;
    }
    let fields: Vec<&str> = body.split('.').collect();
    let [VERSION, made_at, _digest, caller] = fields[..] else { return None };
    let made_at: i64 = made_at.parse().ok()?;
    if (now - made_at).abs() > VALID_FOR {
        return None;
    }
    let caller = BASE64.decode(caller).ok()?;
    serde_json::from_slice(&caller).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hop_opens_only_at_its_node_for_its_request_and_in_its_time() {
        let caller = Caller::named("alice", [towline_identity::Scope::Run].into());
        let headers = HeaderMap::new();
        let sealed = seal(b"key", "a", "/mcp", &digest(&Method::POST, &headers, b"body"), &caller, 1000);
        assert!(covers(&sealed, &Method::POST, &headers, b"body"));
        assert!(!covers(&sealed, &Method::POST, &headers, b"other"));
        assert!(!covers(&sealed, &Method::DELETE, &headers, b"body"));
        assert_eq!(open(b"key", "a", "/mcp", &sealed, 1000 + VALID_FOR), Some(caller));
        assert_eq!(open(b"key", "a", "/mcp", &sealed, 1001 + VALID_FOR), None);
        assert_eq!(open(b"key", "b", "/mcp", &sealed, 1000), None);
        assert_eq!(open(b"key", "a", "/mcp/git", &sealed, 1000), None);
        assert_eq!(open(b"other", "a", "/mcp", &sealed, 1000), None);
        for at in 0..sealed.len() {
            let cut = [&sealed[..at], &sealed[at + 1..]].concat();
            assert_eq!(open(b"key", "a", "/mcp", &cut, 1000), None, "{cut}");
        }
    }
}
