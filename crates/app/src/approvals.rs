//! What a person does at the gate: the inbox, grants, notifications and the audit log.

use std::sync::Arc;

use towline_base::{Error, Page, Paging};
use towline_gate::{Action, Approval, AuditCheck, AuditRecord, Decision, Gate, Grant, Kind, State};
use towline_identity::{Caller, Scope};
use towline_notify::Notification;

type KindOf = dyn Fn(&Action) -> Arc<dyn Kind> + Send + Sync;

pub struct Approvals {
    pub(crate) gate: Arc<Gate>,
    pub(crate) kind_of: Box<KindOf>,
}

/// Only who may decide an approval sees the secrets in it.
fn as_seen_by(caller: &Caller, mut approval: Approval) -> Approval {
    if !caller.scopes.contains(&Scope::Approve) {
        approval.mask_secrets();
    }
    approval
}

impl Approvals {
    /// Lists approvals, newest first.
    pub async fn list(&self, caller: &Caller, state: Option<State>, paging: &Paging) -> Result<Page<Approval>, Error> {
        caller.require(Scope::Read)?;
        let (approvals, next) = self.gate.approvals(state, None, paging.before()?, paging.size()).await?;
        Ok((approvals.into_iter().map(|approval| as_seen_by(caller, approval)).collect(), next).into())
    }

    pub async fn pending_count(&self, caller: &Caller) -> Result<i64, Error> {
        caller.require(Scope::Read)?;
        self.gate.pending_count().await
    }

    pub async fn get(&self, caller: &Caller, prefix: &str) -> Result<Approval, Error> {
        caller.require(Scope::Read)?;
        Ok(as_seen_by(caller, self.gate.approval(prefix).await?))
    }

    pub async fn decide(&self, caller: &Caller, prefix: &str, decision: Decision) -> Result<Approval, Error> {
        caller.require(Scope::Approve)?;
        let approval = self.gate.approval(prefix).await?;
        let kind = (self.kind_of)(&approval.action);
        self.gate.decide(caller, approval, kind, decision).await
    }

    pub async fn grants(&self, caller: &Caller) -> Result<Vec<Grant>, Error> {
        caller.require(Scope::Read)?;
        self.gate.grants().await
    }

    pub async fn grant(&self, caller: &Caller, prefix: &str) -> Result<Grant, Error> {
        caller.require(Scope::Read)?;
        self.gate.grant(prefix).await
    }

    pub async fn revoke_grant(&self, caller: &Caller, prefix: &str) -> Result<Grant, Error> {
        caller.require(Scope::Approve)?;
        self.gate.revoke_grant(caller, prefix).await
    }

    pub async fn notifications(&self, caller: &Caller) -> Result<Vec<Notification>, Error> {
        caller.require(Scope::Read)?;
        self.gate.notifier.undelivered().await
    }

    pub async fn retry_notification(&self, caller: &Caller, prefix: &str) -> Result<Notification, Error> {
        caller.require(Scope::Approve)?;
        self.gate.notifier.retry(prefix).await
    }

    pub async fn discard_notification(&self, caller: &Caller, prefix: &str) -> Result<Notification, Error> {
        caller.require(Scope::Approve)?;
        self.gate.notifier.discard(prefix).await
    }

    /// Lists the audit log, newest first.
    pub async fn audit(&self, caller: &Caller, paging: &Paging) -> Result<Page<AuditRecord>, Error> {
        caller.require(Scope::Admin)?;
        let records = self.gate.audit(paging.before()?, paging.size()).await?;
        let next = records.last().filter(|oldest| oldest.seq > 1).map(|oldest| oldest.seq.to_string());
        Ok(Page { items: records, next })
    }

    pub async fn verify_audit(&self, caller: &Caller) -> Result<AuditCheck, Error> {
        caller.require(Scope::Admin)?;
        self.gate.verify_audit().await
    }
}
