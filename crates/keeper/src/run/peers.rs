//! The keeper's connections to daemons. None of them can make it wait: each is owed at most one small answer.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;

use super::protocol::{self, Response, Status};

/// The most bytes that are read at once.
const CHUNK: usize = 16 << 10;

pub(super) struct Peer {
    pub(super) socket: UnixStream,
    /// It has asked to hear of the next change.
    pub(super) watching: bool,
    pub(super) closed: bool,
    received: Vec<u8>,
    last_status: Option<Status>,
}

impl Peer {
    pub(super) fn new(socket: UnixStream) -> Self {
        Self { socket, watching: false, closed: false, received: Vec::new(), last_status: None }
    }

    /// Reads once, and returns a message and its data if that completed one. A peer that talks nonsense is told so and
    /// closed.
    pub(super) fn receive<T: DeserializeOwned>(&mut self) -> Option<(T, Vec<u8>)> {
        let mut buffer = [0; CHUNK];
        match self.socket.read(&mut buffer) {
            Ok(length @ 1..) => self.received.extend_from_slice(&buffer[..length]),
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
            Ok(0) | Err(_) => self.closed = true,
        }
        match protocol::decode(&mut self.received) {
            Ok(message) => message,
            Err(error) => {
                self.send(&Response::Refused(error.to_string()));
                self.closed = true;
                None
            }
        }
    }

    pub(super) fn send(&mut self, response: &Response) {
        let sent = protocol::encode(response, &[]).and_then(|bytes| self.socket.write_all(&bytes));
        if sent.is_err() {
            self.closed = true;
        }
    }

    /// Answers a watcher, if there is news for it.
    pub(super) fn update(&mut self, status: &Status) {
        if self.watching && self.last_status.as_ref() != Some(status) {
            self.watching = false;
            self.last_status = Some(status.clone());
            self.send(&Response::Status(Box::new(status.clone())));
        }
    }
}
