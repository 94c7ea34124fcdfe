//! Session ids and request states. Each starts with its format's version and the node and start that made it, and
//! is signed for one owner, so any node can tell whose it is and where it belongs without a lookup.

use std::sync::atomic::{AtomicU64, Ordering};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::Owner;

const VERSION: &str = "1";

/// Returns the node that a session id or a request state claims to come from. Only that node checks the claim.
pub fn maker_of(sealed: &str) -> Option<&str> {
    let after_version = sealed.strip_prefix(VERSION)?.strip_prefix('.')?;
    let (node, _) = after_version.split_once('.')?;
    Some(node)
}

pub struct Signer {
    node: String,
    epoch: i64,
    mac: Hmac<Sha256>,
    serial: AtomicU64,
}

impl Signer {
    /// `node` must not contain a dot.
    pub fn new(node: &str, epoch: i64, key: &[u8]) -> Self {
        let mac = Hmac::new_from_slice(key).expect("HMAC takes a key of any length");
        Self { node: node.to_owned(), epoch, mac, serial: AtomicU64::new(1) }
    }

    pub(crate) fn node(&self) -> &str {
        &self.node
    }

    /// Returns a name that no other node, start or call has.
    pub(crate) fn unique(&self) -> String {
        format!("{}-{}-{}", self.node, self.epoch, self.serial.fetch_add(1, Ordering::Relaxed))
    }

    /// Makes a session id. Its content is a counter, and its signature makes it impossible to guess.
    pub(crate) fn session_id(&self, owner: &Owner) -> String {
        let serial = self.serial.fetch_add(1, Ordering::Relaxed);
        self.seal(&["session", owner.as_str()], &serial.to_string())
    }

    pub(crate) fn gave_session(&self, id: &str, owner: &Owner) -> bool {
        self.open(&["session", owner.as_str()], id).is_some()
    }

    /// Signs `content`, so that it opens only with the same `context`. Anyone can still read it.
    pub(crate) fn seal(&self, context: &[&str], content: &str) -> String {
        let body = format!("{VERSION}.{}.{}.{}", self.node, self.epoch, BASE64.encode(content));
        let signature = self.sign(context, &body).finalize().into_bytes();
        format!("{body}.{}", BASE64.encode(signature))
    }

    /// Returns the content of what [`Self::seal`] made, if the signature holds for `context`.
    pub(crate) fn open(&self, context: &[&str], sealed: &str) -> Option<String> {
        let (body, signature) = sealed.rsplit_once('.')?;
        let signature = BASE64.decode(signature).ok()?;
        self.sign(context, body).verify_slice(&signature).ok()?;
        let parts: Vec<_> = body.split('.').collect();
        let [VERSION, _node, _epoch, content] = parts[..] else { return None };
        String::from_utf8(BASE64.decode(content).ok()?).ok()
    }

    fn sign(&self, context: &[&str], body: &str) -> Hmac<Sha256> {
        let mut mac = self.mac.clone();
        for part in context.iter().chain([&body]) {
            // The length keeps "ab", "c" apart from "a", "bc".
            mac.update(&(part.len() as u64).to_be_bytes());
            mac.update(part.as_bytes());
        }
        mac
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seal_opens_on_any_node_with_the_key_and_only_in_its_context() {
        let sealed = Signer::new("a", 3, b"key").seal(&["alice", "x"], "content");
        assert!(sealed.starts_with("1.a.3."));
        assert_eq!(maker_of(&sealed), Some("a"));
        let other_node = Signer::new("b", 1, b"key");
        assert_eq!(other_node.open(&["alice", "x"], &sealed).as_deref(), Some("content"));
        assert_eq!(other_node.open(&["alic", "ex"], &sealed), None);
        assert_eq!(other_node.open(&["alice", "x"], &sealed.replace("1.a.", "1.b.")), None);
        assert_eq!(Signer::new("a", 3, b"other").open(&["alice", "x"], &sealed), None);
    }
}
