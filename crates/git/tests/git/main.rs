//! The crate's promises, against the real git program in temporary folders.

#![allow(clippy::unwrap_used)]

mod closing;
mod crashes;
mod creating;
mod daemon;
mod inspecting;
mod landing;
mod pushing;
mod rig;
mod snapshots;
mod submodules;
mod untrusted;
mod updating;
