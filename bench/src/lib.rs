//! What the benchmark's programs share. They use only `std`, so Towline's dependencies can't move the yardstick.

pub mod json;
pub mod websocket;
