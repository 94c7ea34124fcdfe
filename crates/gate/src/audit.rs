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

use crate::{Attempt, Gate};
use towline_base::{Denial, Error};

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

/// Denials that are the same in all of these are counted together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DenialKey {
    caller: String,
    action: String,
    why: String,
}

impl DenialKey {
    /// The key for a caller's denials that get no entry of their own.
    fn general(caller: &str, why: String) -> Self {
        Self { caller: caller.into(), action: "*".into(), why }
    }
}

fn denial_entry(key: &DenialKey, count: u64) -> AuditEntry<'_> {
    AuditEntry {
        actor: &key.caller,
        action: "deny",
        subject: &key.action,
        detail: json!({"why": key.why, "count": count}),
    }
}

impl From<AuditRow> for AuditRecord {
    fn from(AuditRow { seq, at, actor, action, subject, detail, hash }: AuditRow) -> Self {
        let detail = serde_json::from_str(&detail).unwrap_or(Value::String(detail));
        Self { seq, at, actor, action, subject, detail, hash }
    }
}

/// The denials that have not been recorded yet.
#[derive(Default)]
pub(crate) struct Denials {
    counts: Mutex<BTreeMap<DenialKey, u64>>,
    added: Notify,
}

impl Gate {
    /// Records a denial, and returns it for the caller.
    pub(crate) fn deny(&self, Attempt { caller, action, .. }: Attempt, why: &str) -> Denial {
        let mut counts = self.denials.counts.lock();
        let mut key = DenialKey { caller: caller.name.clone(), action: format!("{action:.200}"), why: why.into() };
        if counts.len() >= BATCH && !counts.contains_key(&key) {
            key = DenialKey::general(&caller.name, "various".into());
        }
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
                let general = DenialKey::general(&key.caller, format!("its own entry could not be stored: {error}"));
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

    /// Lists the entries before the entry `before`, newest first.
    pub async fn audit(&self, before: Option<i64>, limit: usize) -> Result<Vec<AuditRecord>, Error> {
        let (newest, _) = self.store.audit_head().await?;
        let last = before.map_or(newest, |before| before.saturating_sub(1).min(newest));
        let rows = self.store.audit_after(last.saturating_sub(limit as i64), limit as i64).await?;
        Ok(rows.into_iter().rev().filter(|row| row.seq <= last).map(AuditRecord::from).collect())
    }

    /// Walks the whole chain.
    pub async fn verify_audit(&self) -> Result<AuditCheck, Error> {
        let (newest, newest_hash) = self.store.audit_head().await?;
        let mut check = AuditCheck { valid: true, entries: 0, hash: String::new(), problem: None };
        while check.entries < newest {
            let rows = self.store.audit_after(check.entries, PAGE.min(newest - check.entries)).await?;
            if rows.is_empty() {
                let problem = format!("entry {} and all after it are missing", check.entries + 1);
                return Ok(check.failed(problem));
            }
            for row in rows {
                let expected = check.entries + 1;
                if row.seq != expected || row.chained(&check.hash) != row.hash {
                    return Ok(check.failed(format!("entry {expected} is missing or was changed")));
                }
                check.entries = row.seq;
                check.hash = row.hash;
            }
        }
        if check.hash != newest_hash {
            return Ok(check.failed("the last entry is not the one that was written last".into()));
        }
        Ok(check)
    }
}

impl AuditCheck {
    fn failed(self, problem: String) -> Self {
        Self { valid: false, problem: Some(problem), ..self }
    }
}
