//! The last of what a server wrote to its stderr.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::Transport;

const CAPACITY: usize = 4096;
/// Shorter values of `env` are taken for switches and not for secrets.
const SHORTEST_SECRET: usize = 8;

pub(crate) struct Stderr {
    tail: Mutex<VecDeque<u8>>,
    secrets: Vec<String>,
}

impl Stderr {
    pub(crate) fn new(transport: &Transport) -> Self {
        let values: Vec<_> = match transport {
            Transport::Stdio(program) => program.env.values().map(String::as_str).collect(),
            Transport::Remote(remote) => {
                let headers = remote.headers.values().filter_map(|value| value.to_str().ok());
                headers.flat_map(str::split_whitespace).chain(remote.url.query()).collect()
            }
        };
        let secrets = values.into_iter().filter(|value| value.len() >= SHORTEST_SECRET).map(Into::into).collect();
        Self { tail: Mutex::default(), secrets }
    }

    pub(super) fn record(&self, bytes: &[u8]) {
        let mut tail = self.tail.lock();
        tail.extend(&bytes[bytes.len().saturating_sub(CAPACITY)..]);
        let excess = tail.len().saturating_sub(CAPACITY);
        tail.drain(..excess);
    }

    /// `text` without the values of the server's `env` or `headers`.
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
