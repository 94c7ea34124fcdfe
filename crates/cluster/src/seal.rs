//! The header that makes a request a hop. It names the caller, and is signed for one node and one request, for a while.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use reqwest::header::HeaderMap;
use sha2::{Digest, Sha256};
use towline_gate::Caller;

const VERSION: &str = "1";
/// Seconds. It covers the difference between two nodes' clocks too.
const LIFE: i64 = 120;

fn sign(key: &[u8], node: &str, path: &str, body: &str) -> Hmac<Sha256> {
    let mac = Hmac::new_from_slice(key).expect("HMAC takes a key of any length");
    let parts = ["hop", node, path, body].into_iter();
    parts.fold(mac, |mac, part| mac.chain_update((part.len() as u64).to_be_bytes()).chain_update(part))
}

/// Stands in the seal for what is checked only once the body has been read.
pub(crate) fn digest(method: &Method, headers: &HeaderMap, body: &[u8]) -> String {
    let session = headers.get("mcp-session-id").map_or(&[][..], |id| id.as_bytes());
    let head = [method.as_str().as_bytes(), b"\n", session, b"\n"].concat();
    BASE64.encode(Sha256::new().chain_update(head).chain_update(body).finalize())
}

/// Whether a seal that has been opened was made for this request.
pub fn covers(sealed: &str, method: &Method, headers: &HeaderMap, body: &[u8]) -> bool {
    sealed.split('.').nth(2) == Some(&digest(method, headers, body))
}

/// `now` is in seconds.
pub(crate) fn seal(key: &[u8], node: &str, path: &str, digest: &str, caller: &Caller, now: i64) -> String {
    let body = format!("{VERSION}.{now}.{digest}.{}", BASE64.encode(serde_json::json!(caller).to_string()));
    format!("{body}.{}", BASE64.encode(sign(key, node, path, &body).finalize().into_bytes()))
}

pub(crate) fn open(key: &[u8], node: &str, path: &str, sealed: &str, now: i64) -> Option<Caller> {
    let (body, signature) = sealed.rsplit_once('.')?;
    sign(key, node, path, body).verify_slice(&BASE64.decode(signature).ok()?).ok()?;
    let [VERSION, made, _digest, caller] = body.split('.').collect::<Vec<_>>()[..] else { return None };
    made.parse::<i64>().ok().filter(|made| (now - made).abs() <= LIFE)?;
    serde_json::from_slice(&BASE64.decode(caller).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hop_opens_only_at_its_node_for_its_request_and_in_its_time() {
        let caller = Caller::named("alice", [towline_gate::Scope::Run].into());
        let headers = HeaderMap::new();
        let sealed = seal(b"key", "a", "/mcp", &digest(&Method::POST, &headers, b"body"), &caller, 1000);
        let others = [(Method::POST, "body"), (Method::POST, "other"), (Method::DELETE, "body")];
        assert_eq!(
            others.map(|(method, body)| covers(&sealed, &method, &headers, body.as_bytes())),
            [true, false, false]
        );
        assert_eq!(open(b"key", "a", "/mcp", &sealed, 1000 + LIFE), Some(caller));
        assert_eq!(open(b"key", "a", "/mcp", &sealed, 1001 + LIFE), None);
        assert_eq!(open(b"key", "b", "/mcp", &sealed, 1000), None);
        assert_eq!(open(b"key", "a", "/mcp/git", &sealed, 1000), None);
        assert_eq!(open(b"other", "a", "/mcp", &sealed, 1000), None);
        for at in 0..sealed.len() {
            let cut = [&sealed[..at], &sealed[at + 1..]].concat();
            assert_eq!(open(b"key", "a", "/mcp", &cut, 1000), None, "{cut}");
        }
    }
}
