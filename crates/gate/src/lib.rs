//! Who is calling, and whether they may. The gate knows an action by its name and arguments, never by what it does.
//!
//! Whatever acts takes a [`Permit`], and only [`Gate::admit`] makes one.

mod action;
mod caller;
mod keys;

pub use action::Action;
pub use caller::{Caller, Role, Scope, Scopes};
pub use keys::{Access, Key, KeyError, Keys, Refusal, new_token};

pub struct Settings {
    /// Requests a second for one key.
    pub rate: std::num::NonZeroU32,
    /// What callers without a key may do; `None` when they are refused.
    pub anonymous: Option<Scopes>,
}

/// Why an action does not go ahead.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Denial {
    #[error("{caller} lacks the scope \"{scope}\"; use a key that has it (towline key create NAME --scope {scope})")]
    Scope { caller: String, scope: Scope },
}

/// Proof that the gate let one action through.
#[must_use]
pub struct Permit(());

pub struct Gate {
    pub keys: Keys,
}

impl Gate {
    pub fn new(keys: Keys) -> Self {
        Self { keys }
    }

    /// Decides on an action. The caller is suspended until there is a decision, so a door must keep its client
    /// waiting meanwhile, and drop the future when the client gives up.
    pub async fn admit(&self, caller: &Caller, action: &Action<'_>) -> Result<Permit, Denial> {
        caller.require(action.scope())?;
        Ok(Permit(()))
    }
}
