//! The server's side: one conversation with one process or remote server.

mod callers;
mod connection;
mod handshake;
mod inbound;
mod link;
mod lists;
pub(crate) mod remote;
mod request;
mod server_request;
mod stderr;
pub(crate) mod stdio;
mod subscribers;
mod tasks;
mod watch;

pub(crate) use connection::{Connection, Failure};
pub(crate) use handshake::{Handshake, handshake};
pub(crate) use link::Link;
pub use lists::{Item, List};
pub(crate) use request::{Purpose, Update, UpstreamRequest};
pub(crate) use server_request::ServerRequest;
pub(crate) use stderr::Stderr;
pub(crate) use subscribers::{ALL_LISTS, CHANGES, Filter, ListSet, Listener, NO_LISTS, Subscribers};
