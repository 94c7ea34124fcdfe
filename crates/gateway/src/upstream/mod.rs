//! The server's side: one conversation with one process.

mod ask;
mod connection;
mod flight;
mod handshake;
mod inbound;
mod stderr;
mod stdio;
mod subscribers;
mod tasks;

pub(crate) use ask::Ask;
pub(crate) use connection::Connection;
pub(crate) use flight::{Flight, Purpose, Update};
pub(crate) use handshake::{Handshake, shake_hands};
pub(crate) use stderr::Stderr;
pub(crate) use stdio::Process;
pub(crate) use subscribers::{Filter, LISTS, Listener, Subscribers};
