//! The keeper's connections to daemons. None of them can make it wait: each is owed at most one small answer.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;

use super::protocol::{self, Response, Status};

pub(super) struct Peer {
    pub(super) socket: UnixStream,
    /// It has asked to hear of the next change.
    pub(super) watching: bool,
    pub(super) closed: bool,
    received: Vec<u8>,
    told: Option<Status>,
}

impl Peer {
    pub(super) fn new(socket: UnixStream) -> Self {
        Self { socket, watching: false, closed: false, received: Vec::new(), told: None }
    }

    /// Reads once, and returns a message if that completed one. A peer that talks nonsense is told so and closed.
    pub(super) fn receive<T: DeserializeOwned>(&mut self, scratch: &mut [u8]) -> Option<(T, Vec<u8>)> {
        match self.socket.read(scratch) {
            Ok(read @ 1..) => self.received.extend_from_slice(&scratch[..read]),
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
            Ok(0) | Err(_) => self.closed = true,
        }
        protocol::decode(&mut self.received).unwrap_or_else(|error| {
            self.send(&Response::Refused(error.to_string()));
            self.closed = true;
            None
        })
    }

    pub(super) fn send(&mut self, response: &Response) {
        self.closed |= protocol::encode(response, &[]).and_then(|bytes| self.socket.write_all(&bytes)).is_err();
    }

    /// Answers a watcher, if there is news for it.
    pub(super) fn update(&mut self, status: &Status) {
        if self.watching && self.told.as_ref() != Some(status) {
            (self.watching, self.told) = (false, Some(status.clone()));
            self.send(&Response::Status(Box::new(status.clone())));
        }
    }
}
