//! The last of what a server wrote to its stderr.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::{Remote, Transport};

const CAPACITY: usize = 4096;
/// Shorter values of `env` are taken for switches and not for secrets.
const SHORTEST_SECRET: usize = 8;

pub(crate) struct Stderr {
    tail: Mutex<VecDeque<u8>>,
    secrets: Vec<String>,
}

impl Stderr {
    pub(crate) fn new(transport: &Transport) -> Self {
        let mut secrets: Vec<String> = match transport {
            Transport::Stdio(program) => program.env.values().cloned().collect(),
            Transport::Remote(remote) => possible_secrets(remote),
        };
        secrets.retain(|value| value.len() >= SHORTEST_SECRET);
        Self { tail: Mutex::default(), secrets }
    }

    pub(super) fn record(&self, bytes: &[u8]) {
        let mut tail = self.tail.lock();
        tail.extend(&bytes[bytes.len().saturating_sub(CAPACITY)..]);
        let excess = tail.len().saturating_sub(CAPACITY);
        tail.drain(..excess);
    }

    /// Returns `text` without the values of the server's `env` or `headers`, or the parts of its `url`.
    pub(super) fn redact(&self, text: &[u8]) -> String {
        let mut text = String::from_utf8_lossy(text).into_owned();
        for secret in &self.secrets {
            text = text.replace(secret, "[redacted]");
        }
        text
    }

    pub(crate) fn tail(&self) -> String {
        let mut tail = self.tail.lock();
        let text = self.redact(tail.make_contiguous());
        // The first line of a full tail is partial, and may start inside a secret.
        if tail.len() == CAPACITY
            && let Some((_, rest)) = text.split_once('\n')
            && !rest.is_empty()
        {
            return rest.to_owned();
        }
        text
    }
}

/// Returns each part of a remote server's headers and URL that could be a credential.
fn possible_secrets(remote: &Remote) -> Vec<String> {
    let Remote { url, headers, .. } = remote;
    let mut secrets = Vec::new();
    for value in headers.values() {
        let words = value.to_str().unwrap_or_default().split_whitespace();
        secrets.extend(words.map(str::to_owned));
    }
    for pair in url.query().unwrap_or_default().split('&') {
        let value = pair.split_once('=').map_or(pair, |(_, value)| value);
        secrets.push(value.to_owned());
    }
    secrets.extend(url.path().split('/').map(str::to_owned));
    secrets.extend(url.password().map(str::to_owned));
    // A server may repeat a value of the query with its escapes decoded.
    secrets.extend(url.query_pairs().map(|(_, value)| value.into_owned()));
    secrets
}
