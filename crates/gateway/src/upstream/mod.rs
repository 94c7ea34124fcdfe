//! The server's side: one conversation with one process or remote server.

mod ask;
mod callers;
mod connection;
mod flight;
mod handshake;
mod inbound;
mod link;
mod lists;
pub(crate) mod remote;
mod stderr;
pub(crate) mod stdio;
mod subscribers;
mod tasks;

pub(crate) use ask::Ask;
pub(crate) use connection::Connection;
pub(crate) use flight::{Flight, Purpose, Update};
pub(crate) use handshake::{Handshake, shake_hands};
pub(crate) use link::Link;
pub use lists::{Item, List};
pub(crate) use stderr::Stderr;
pub(crate) use subscribers::{CHANGES, Filter, Listener, Subscribers};
