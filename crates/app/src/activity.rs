//! The activity record, for every door.
//!
//! The scope `read` lists everyone's records. Arguments may hold whatever passes through a tool, so those of other keys are
//! shown only to someone who could be asked to approve them, or to an admin.

use std::sync::Arc;

use towline_activity::{Health, Item, Query};
use towline_base::{Error, Page, Paging};
use towline_gate::{Action, Gate};
use towline_identity::{Caller, Scope};

pub struct ActivityLog {
    pub(crate) gate: Arc<Gate>,
}

impl ActivityLog {
    /// Lists records, newest first. A page may be short or empty and still have a next one.
    pub async fn list(&self, caller: &Caller, query: &Query, paging: &Paging) -> Result<Page<Item>, Error> {
        caller.require(Scope::Read)?;
        let mut filter = query.to_filter()?;
        if !Self::shows_all_arguments(caller) {
            filter = filter.hiding_others_than(caller.id.clone());
        }
        Ok(self.gate.activity.search(&filter, paging.before()?, paging.size()).await?.into())
    }

    /// Checks the scope for an action at a door that has not read the request yet, and records a refusal.
    pub fn require(&self, caller: &Caller, scope: Scope, action: impl FnOnce() -> Action) -> Result<(), Error> {
        Ok(self.gate.require_scope(caller, scope, action)?)
    }

    pub fn shows_all_arguments(caller: &Caller) -> bool {
        caller.scopes.contains(&Scope::Approve) || caller.scopes.contains(&Scope::Admin)
    }

    pub fn health(&self, caller: &Caller) -> Result<Health, Error> {
        caller.require(Scope::Read)?;
        Ok(self.gate.activity.health())
    }
}
