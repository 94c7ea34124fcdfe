//! Towline's promises, tested through the real binary, processes and sockets. One binary, because linking is slow.
#![allow(clippy::unwrap_used)]

mod bridge;
mod cli;
mod edge;
mod eras;
mod fixture;
mod isolation;
mod processes;
mod sessions;
mod stdio;
