//! The one use of an approval. Its start is committed before the action may begin, so no crash can make it happen twice.

use crate::{Effect, Gate, Ruling, State, Use};
use serde_json::json;
use towline_base::retry::persist;
use towline_base::{ApprovalId, Error};
use towline_notify::Notice;
use towline_store::ResultChange;

use super::Acted;
use crate::approvals::{Effects, Record};

impl Gate {
    /// Commits that the use begins. Returns `None` if it isn't approved, or another request has begun it.
    pub(super) async fn begin_use(&self, id: &ApprovalId) -> Result<Option<Record>, Error> {
        let decided = self.record(id).await?;
        // Only a denial matters here, so the default is one that needs no parts.
        let ruling = self.apply_rules(decided.attempt(), Some(Effect::Allow)).await;
        let change = self.change(id, |record| Ok(self.begin(record, &ruling))).await?;
        let has_begun = change.was_made && change.record.approval.r#use == Use::Started;
        Ok(has_begun.then_some(change.record))
    }

    /// An approval that has expired, whose key is revoked, or that today's rules deny, is ended instead.
    fn begin(&self, record: &mut Record, ruling: &Ruling) -> Option<Effects> {
        if !record.is_unused() || !record.approval.state.allows() {
            return None;
        }
        if record.is_due() {
            return record.lapse(self.deadline());
        }
        if let Some(why) = self.obstacle(record, ruling) {
            let detail = json!({"action": record.approval.action, "error": why});
            record.approval.state = State::Withdrawn;
            record.approval.error = Some(why);
            return Some(Effects::audited("towline", "approval.withdraw", detail));
        }
        record.approval.r#use = Use::Started;
        if !record.approval.action.delivers_outcome() {
            // From here on, the same request again is a new one.
            record.private.open = false;
        }
        Some(Effects::audited(&record.approval.caller, "approval.use", json!({"action": record.approval.action})))
    }

    /// Says what has changed since the approval that forbids its use.
    fn obstacle(&self, record: &Record, ruling: &Ruling) -> Option<String> {
        if ruling.effect == Some(Effect::Deny) {
            return Some(format!("it is denied now, because {ruling}"));
        }
        if !record.approval.action.always_asks() && !self.keys.is_live(&record.private.caller) {
            return Some("its key was revoked or has expired".into());
        }
        None
    }

    /// Commits how the use ended. It keeps trying, since the action has happened.
    pub(super) async fn end_use(&self, id: &ApprovalId, acted: &Acted) -> Record {
        let attempt = || self.change(id, |record| Ok(self.end(record, acted)));
        persist("record how an approved action ended", id, attempt).await.record
    }

    pub(super) fn end(&self, record: &mut Record, acted: &Acted) -> Option<Effects> {
        let approval = &mut record.approval;
        if approval.r#use != Use::Started {
            return None;
        }
        let (ended, error, result) = match acted {
            Acted::Done { result } => (Use::Finished, None, result.as_ref()),
            Acted::Failed { error, result } => (Use::Finished, Some(error), result.as_ref()),
            Acted::Unknown { error } => (Use::Unknown, Some(error), None),
            Acted::NotStarted { error } | Acted::TryAgain { error } => (Use::Unused, Some(error), None),
        };
        // Whoever approved it believes that it happened. But a server that stays down is news only once.
        let is_old_news = ended == Use::Unused && approval.error.is_some();
        approval.r#use = ended;
        approval.error = error.cloned();
        // Tries that never begin don't put its expiry off.
        if ended != Use::Unused {
            approval.expires_at = self.deadline();
        }
        if let Some(result) = result {
            record.result = ResultChange::Store(result.clone());
        }
        let mut effects = Effects::audited(&approval.caller, "approval.end", json!({"use": ended, "error": error}));
        if error.is_some() && !is_old_news {
            effects.notice = Some(Notice::ApprovalFailed(approval.subject()));
        }
        Some(effects)
    }
}
