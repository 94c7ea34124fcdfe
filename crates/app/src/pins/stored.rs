//! A server's pins as the database has them, and what one change makes of them. All of this blocks.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use towline_base::Error;
use towline_gateway::pins::{ChangeState, Record, Sighting};

use super::ToolChange;
use super::diff::diff;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Stored {
    /// This goes up whenever the pending changes do, so that the same ones a second time are a new question.
    round: u64,
    record: Record,
}

/// What a person has done about a server's changes. A fingerprint says which changes they saw.
#[derive(Clone)]
pub(super) enum Step {
    Approve {
        fingerprint: String,
    },
    Reject {
        fingerprint: String,
    },
    Reconsider,
    /// They have hidden these tools in the config.
    Hide {
        tools: Vec<String>,
    },
}

/// A server's changes, as they are stored.
#[derive(Default)]
pub(super) struct Summary {
    pub(super) round: u64,
    /// This is a hash of the pending changes.
    pub(super) fingerprint: String,
    pub(super) changes: Vec<ToolChange>,
}

pub(super) struct Revised {
    pub(super) record: Record,
    pub(super) summary: Summary,
    /// There is none if nothing has changed.
    pub(super) body: Option<String>,
    pub(super) took_step: bool,
    /// The tools whose new definitions are served with nobody asked.
    pub(super) served: Vec<String>,
    /// People are to be told of those.
    pub(super) is_news: bool,
}

fn fingerprint_of(record: &Record) -> String {
    let mut hash = Sha256::new();
    for change in record.changes().iter().filter(|change| change.state == ChangeState::Pending) {
        hash.update(json!([change.tool, change.after.digest, change.after.claims, change.after.cautions]).to_string());
    }
    hex::encode(&hash.finalize()[..16])
}

/// Applies a person's step, and then the sightings, to the stored JSON `body`.
pub(super) fn revise(
    server: &str,
    body: Option<&str>,
    step: Option<&Step>,
    sightings: &[Arc<Sighting>],
) -> Result<Revised, Error> {
    let old: Stored = match body {
        Some(body) => towline_store::read("a server's pinned tools", body)?,
        None => Stored::default(),
    };
    let old_fingerprint = fingerprint_of(&old.record);
    let mut new = old.clone();
    match step {
        Some(Step::Approve { fingerprint }) if *fingerprint == old_fingerprint => new.record.approve_pending(),
        Some(Step::Reject { fingerprint }) if *fingerprint == old_fingerprint => new.record.reject_pending(),
        Some(Step::Reconsider) => new.record.reopen(),
        Some(Step::Hide { tools }) => new.record.forget_withheld(tools),
        _ => {}
    }
    let took_step = new != old;

    let mut served = Vec::new();
    let mut is_news = false;
    for sighting in sightings {
        let observed = new.record.observe(sighting);
        served.extend(observed.served);
        is_news |= observed.is_news;
    }
    served.sort();
    served.dedup();
    let fingerprint = fingerprint_of(&new.record);
    if took_step || fingerprint != old_fingerprint {
        new.round += 1;
    }

    let mut changes = Vec::new();
    for change in new.record.changes() {
        changes.push(ToolChange {
            server: server.into(),
            tool: change.tool.into(),
            state: change.state,
            new: change.before.is_none(),
            at: change.at,
            diff: diff(server, &change),
        });
    }
    let body = if new == old { None } else { Some(json!(new).to_string()) };
    let summary = Summary { round: new.round, fingerprint, changes };
    Ok(Revised { record: new.record, summary, body, took_step, served, is_news })
}
