//! Reading and checking the audit log, and recording denials in it.
//!
//! A denial costs its caller no write. Denials are counted in memory and written together, at most once a second, so a
//! flood of them fills neither the log nor the database's queue.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Notify;
use towline_store::{AuditEntry, AuditRow};
use utoipa::ToSchema;

use crate::{Caller, Denial, Error, Gate};

/// How many different denials one batch names. The rest are counted for each caller.
const BATCH: usize = 50;
const PAGE: i64 = 1000;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditRecord {
    pub seq: i64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub actor: String,
    pub action: String,
    pub subject: String,
    #[schema(value_type = Object)]
    pub detail: Value,
    pub hash: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditCheck {
    pub valid: bool,
    /// How many entries are sound, from the first on.
    pub entries: i64,
    /// The hash of the last of those. Kept elsewhere, it shows later that none of them was rewritten.
    pub hash: String,
    pub problem: Option<String>,
}

/// The caller's name, the action and the reason.
type DenialKey = [String; 3];

fn denial_entry([actor, subject, why]: &DenialKey, count: u64) -> AuditEntry<'_> {
    AuditEntry { actor, action: "deny", subject, detail: json!({"why": why, "count": count}) }
}

/// The denials that have not been recorded yet.
#[derive(Default)]
pub(crate) struct Denials {
    counts: Mutex<BTreeMap<DenialKey, u64>>,
    added: Notify,
}

impl Gate {
    /// Records a denial, and returns it for the caller.
    pub fn deny(&self, caller: &Caller, action: &str, why: &str) -> Denial {
        let mut counts = self.denials.counts.lock();
        let key = [caller.name.clone(), format!("{action:.200}"), why.to_owned()];
        let key = if counts.len() < BATCH || counts.contains_key(&key) {
            key
        } else {
            [caller.name.clone(), "*".into(), "various".into()]
        };
        *counts.entry(key).or_default() += 1;
        self.denials.added.notify_one();
        Denial::Refused(format!("{action:.200} is denied, because {why}"))
    }

    pub(crate) async fn record_denials(self: Arc<Self>) {
        loop {
            self.denials.added.notified().await;
            self.flush_denials().await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub(crate) async fn flush_denials(&self) {
        let counts = std::mem::take(&mut *self.denials.counts.lock());
        let entries = counts.iter().map(|(key, count)| denial_entry(key, *count)).collect();
        match self.store.audit(entries).await {
            Ok(()) => {}
            // It may object to one of them, which must not keep the others out.
            Err(error) if error.is_refusal() => {
                for (key, count) in counts {
                    if let Err(error) = self.record_denial(&key, count).await {
                        self.keep_denials([(key, count)], &error);
                    }
                }
            }
            Err(error) => self.keep_denials(counts, &error),
        }
    }

    /// Records one entry. If the database refuses that, it records at least how often the caller was denied.
    async fn record_denial(&self, key: &DenialKey, count: u64) -> Result<(), towline_store::Error> {
        match self.store.audit(vec![denial_entry(key, count)]).await {
            Err(error) if error.is_refusal() => {
                let [actor, ..] = key;
                let general = [actor.clone(), "*".into(), format!("its own entry could not be stored: {error}")];
                self.store.audit(vec![denial_entry(&general, count)]).await
            }
            outcome => outcome,
        }
    }

    /// Puts denials that could not be recorded into the next batch.
    fn keep_denials(&self, unrecorded: impl IntoIterator<Item = (DenialKey, u64)>, error: &towline_store::Error) {
        tracing::error!(%error, "could not record denials; trying again");
        let mut counts = self.denials.counts.lock();
        for (key, count) in unrecorded {
            *counts.entry(key).or_default() += count;
        }
        self.denials.added.notify_one();
    }

    /// Newest first, from before the entry `before`.
    pub async fn audit(&self, before: Option<i64>, limit: usize) -> Result<Vec<AuditRecord>, Error> {
        let end = before.map_or(i64::MAX, |before| before.saturating_sub(1)).min(self.store.audit_head().await?.0);
        let rows = self.store.audit_after(end.saturating_sub(limit as i64), limit as i64).await?;
        let record = |AuditRow { seq, at, actor, action, subject, detail, hash }| AuditRecord {
            seq,
            at,
            actor,
            action,
            subject,
            detail: serde_json::from_str(&detail).unwrap_or(Value::String(detail)),
            hash,
        };
        Ok(rows.into_iter().rev().filter(|row| row.seq <= end).map(record).collect())
    }

    /// Walks the whole chain.
    pub async fn verify_audit(&self) -> Result<AuditCheck, Error> {
        let (head, mut entries, mut hash) = (self.store.audit_head().await?, 0, String::new());
        let problem = 'walk: loop {
            if entries == head.0 {
                break (hash != head.1).then(|| "the last entry is not the one that was written last".to_owned());
            }
            let rows = self.store.audit_after(entries, PAGE.min(head.0 - entries)).await?;
            if rows.is_empty() {
                break Some(format!("entry {} and all after it are missing", entries + 1));
            }
            for row in rows {
                if row.seq != entries + 1 || row.chained(&hash) != row.hash {
                    break 'walk Some(format!("entry {} is missing or was changed", entries + 1));
                }
                (entries, hash) = (row.seq, row.hash);
            }
        };
        Ok(AuditCheck { valid: problem.is_none(), entries, hash, problem })
    }
}
