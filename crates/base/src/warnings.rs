//! What an operator should look at. `towline status` shows these for as long as their cause lasts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;

/// The current warnings, by the name of the part that gave them.
#[derive(Clone, Default)]
pub struct Warnings(Arc<Mutex<BTreeMap<String, BTreeSet<String>>>>);

impl Warnings {
    /// Replaces the warnings from `source`, and logs those that are new.
    pub fn set(&self, source: &str, warnings: impl IntoIterator<Item = String>) {
        let warnings = BTreeSet::from_iter(warnings);
        let mut all = self.0.lock();
        let known = all.remove(source).unwrap_or_default();
        for warning in warnings.difference(&known) {
            tracing::warn!("{warning}");
        }
        if !warnings.is_empty() {
            all.insert(source.into(), warnings);
        }
    }

    pub fn clear(&self, source: &str) {
        self.0.lock().remove(source);
    }

    pub fn list(&self) -> Vec<String> {
        self.0.lock().values().flatten().cloned().collect()
    }
}
