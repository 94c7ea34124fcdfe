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
            Transport::Remote(Remote { url, headers, .. }) => {
                let headers = headers.values().filter_map(|value| value.to_str().ok()).flat_map(str::split_whitespace);
                let query = url.query().into_iter().flat_map(|query| query.split('&'));
                let query = query.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
                let written = headers.chain(query).chain(url.path().split('/')).chain(url.password());
                written.map(Into::into).chain(url.query_pairs().map(|(_, value)| value.into())).collect()
            }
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

    /// `text` without the values of the server's `env` or `headers`, or the parts of its `url`.
    pub(super) fn redact(&self, text: &[u8]) -> String {
        self.secrets
            .iter()
            .fold(String::from_utf8_lossy(text).into_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }

    pub(crate) fn tail(&self) -> String {
        let mut tail = self.tail.lock();
        let cut = tail.len() == CAPACITY;
        let text = self.redact(tail.make_contiguous());
        // The first line of a full tail is partial, and may start inside a secret.
        text.split_once('\n')
            .filter(|(_, rest)| cut && !rest.is_empty())
            .map_or(text.as_str(), |(_, rest)| rest)
            .to_owned()
    }
}
