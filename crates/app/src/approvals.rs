//! What a person does at the gate: the inbox, grants, notifications and the audit log.

use std::sync::Arc;

use serde_json::value::RawValue;
use towline_gate::{Approval, AuditCheck, AuditRecord, Caller, Decision, Grant, Notification, Scope, State};

use crate::{App, Error, Page, Paging};

/// Only who may decide an approval sees the secrets in it.
fn as_seen_by(caller: &Caller, mut approval: Approval) -> Approval {
    if !caller.scopes.contains(&Scope::Approve) {
        approval.mask_secrets();
    }
    approval
}

impl App {
    /// Newest first.
    pub async fn approvals(
        &self,
        caller: &Caller,
        state: Option<State>,
        paging: &Paging,
    ) -> Result<Page<Approval>, Error> {
        caller.require(Scope::Read)?;
        let (approvals, next) = self.gate.approvals(state, paging.before()?, paging.size()).await?;
        Ok((approvals.into_iter().map(|approval| as_seen_by(caller, approval)).collect(), next).into())
    }

    pub async fn pending_approvals(&self, caller: &Caller) -> Result<i64, Error> {
        caller.require(Scope::Read)?;
        self.gate.pending_count().await
    }

    pub async fn approval(&self, caller: &Caller, id: &str) -> Result<Approval, Error> {
        caller.require(Scope::Read)?;
        Ok(as_seen_by(caller, self.gate.approval(id).await?))
    }

    pub async fn decide(
        self: &Arc<Self>,
        caller: &Caller,
        id: &str,
        mut decision: Decision,
    ) -> Result<Approval, Error> {
        caller.require(Scope::Approve)?;
        let approval = self.gate.approval(id).await?;
        if decision.status != towline_gate::Verdict::Rejected {
            self.check_diff(&approval).await?;
        }
        // The node that took the message may be away.
        if self.cluster.is_shared() && approval.action.starts_with("message:") && approval.state == State::Pending {
            self.recover_messages(Some(&approval.id)).await?;
        }
        // An edit is checked as a request would be, so that what is approved can run, and is what the deny rules saw.
        if let Some(edited) = &mut decision.arguments {
            crate::draft::check_editable(&approval)?;
            match approval.action.split_once(':') {
                Some(("proposal", tool)) => {
                    drop(towline_proposals::Request::from_call(tool, edited.get()).map_err(Error::Invalid)?)
                }
                Some(("prp", _)) => self.try_write(&crate::prps::Write::read(edited.get())?)?,
                Some(("message", _)) => drop(crate::messages::edited_text(&approval, edited.get())?),
                Some(("run", runner)) => {
                    let plan = self.runs.plan(crate::held_runs::approved_request(runner, edited.get())?)?;
                    let planned =
                        RawValue::from_string(plan.arguments).map_err(|error| Error::Invalid(error.to_string()))?;
                    *edited = approval.unmask(&planned);
                }
                _ => {}
            }
        }
        let (gate, caller) = (self.gate.clone(), caller.clone());
        crate::finish(async move { gate.decide(&caller, &approval.id, &decision).await }).await
    }

    pub async fn grants(&self, caller: &Caller) -> Result<Vec<Grant>, Error> {
        caller.require(Scope::Read)?;
        self.gate.grants().await
    }

    pub async fn grant(&self, caller: &Caller, id: &str) -> Result<Grant, Error> {
        caller.require(Scope::Read)?;
        self.gate.grant(id).await
    }

    pub async fn revoke_grant(&self, caller: &Caller, id: &str) -> Result<Grant, Error> {
        caller.require(Scope::Approve)?;
        self.gate.revoke_grant(caller, id).await
    }

    pub async fn notifications(&self, caller: &Caller) -> Result<Vec<Notification>, Error> {
        caller.require(Scope::Read)?;
        self.gate.notifications().await
    }

    /// Has a notification tried again, or with `discard` gives it up.
    pub async fn settle_notification(&self, caller: &Caller, id: &str, discard: bool) -> Result<Notification, Error> {
        caller.require(Scope::Approve)?;
        self.gate.settle_notification(id, discard).await
    }

    /// Newest first.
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
