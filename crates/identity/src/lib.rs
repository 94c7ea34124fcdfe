//! Who is calling: callers and their scopes, keys, JWTs, and the pairing of devices. What a caller may do is the gate's to say.

mod caller;
pub mod jwt;
mod keys;

pub use caller::{AGENT, Caller, Origin, Reach, Role, Scope, Scopes, TaskSite, agent_key_name, agent_of};
pub use keys::{Access, Allowance, Connection, Device, Key, KeyError, Keys, Rate, Refusal, Terms, new_token};
