//! Towline's promises, tested through the real binary, processes and sockets. One binary, because linking is slow.
#![allow(clippy::unwrap_used)]

mod agents;
mod approvals;
mod bridge;
mod builtin;
mod cli;
mod clients;
mod console;
mod crashes;
mod edge;
mod eras;
mod events;
mod executor;
mod fixture;
mod isolation;
mod load;
mod merge;
mod messages;
mod notifications;
mod permissions;
mod processes;
mod proposals;
mod prps;
mod recovery;
mod reload;
mod remote;
mod routing;
mod rules;
mod run_commands;
mod runs;
mod sessions;
mod sidecar;
mod stdio;
mod typed;
mod websocket;
