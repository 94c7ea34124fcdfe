//! What the benchmark's programs share. They use only `std`, so Towline's dependencies can't move the yardstick.

pub mod http;
pub mod json;
pub mod session;
pub mod websocket;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
