//! JSON-RPC as raw text, and stateless translation between MCP revisions. No I/O.
//!
//! A message is validated and indexed, never decoded into a model: a typed model drops members that it doesn't know
//! and rewrites numbers. An edit changes the named members and copies every other byte.

pub mod acp;
mod ambiguity;
mod canonical;
pub mod content;
mod error;
pub mod headers;
mod hello;
pub mod json;
mod lines;
mod message;
pub mod meta;
mod revision;
mod scan;
pub mod sse;
mod surrogates;
mod tokens;
pub mod translate;

pub use ambiguity::check_unambiguous;
pub use canonical::canonical;
pub use error::{RpcError, code};
pub use hello::Hello;
pub use json::Object;
pub use lines::{Line, Lines, outline};
pub use message::{Invalid, Kind, Message, Payload, Reply};
pub use meta::{LogLevel, Profile};
pub use revision::{Era, Revision};

#[cfg(test)]
mod properties;
