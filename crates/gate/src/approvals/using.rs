//! The one use of an approval. `started` is committed before the action may begin, so no crash can make it happen twice.

use serde_json::json;
use towline_store::ResultChange;

use super::record::Record;
use super::{Approval, Effects, State, Use};
use crate::{Caller, Error, Gate, Permit};

/// The right to carry an approved action out, and the duty to say how that went.
#[must_use]
pub struct UseTicket {
    pub approval: Approval,
    pub caller: Caller,
    pub job: Option<String>,
}

impl UseTicket {
    fn of(Record { approval, private, .. }: Record) -> Self {
        Self { approval, caller: private.caller, job: private.job }
    }

    /// One for each round of an action that asks its caller for input.
    pub fn permit(&self) -> Permit {
        Permit(())
    }
}

/// An approval with the result of its use, while that is kept.
pub struct Settled {
    pub approval: Approval,
    pub caller: Caller,
    pub result: Option<String>,
}

impl Gate {
    /// Waits for the decision, or for whatever else ends the wait.
    pub async fn decided(&self, id: &str) -> Result<Approval, Error> {
        Ok(self.until(id, |record| record.approval.state != State::Pending).await?.approval)
    }

    /// Waits until it has been refused, or its use is over.
    pub async fn settled(&self, id: &str) -> Result<Approval, Error> {
        Ok(self.until(id, Record::is_over).await?.approval)
    }

    /// Waits while somebody else's use is under way. If that never reached the server, it is unused again.
    pub async fn use_ended(&self, id: &str) -> Result<Settled, Error> {
        self.with_result(self.until(id, |record| record.approval.r#use != Use::Started).await?).await
    }

    /// The approval as it is now.
    pub async fn peek(&self, id: &str) -> Result<Settled, Error> {
        self.with_result(self.record(id).await?).await
    }

    async fn with_result(&self, Record { approval, private, .. }: Record) -> Result<Settled, Error> {
        let mut result = None;
        if approval.r#use == Use::Finished {
            result = self.store.approval_result(&approval.id).await?;
        }
        Ok(Settled { approval, caller: private.caller, result })
    }

    /// Commits that the use begins. `None` when it isn't approved, or somebody else has begun it. An approval that has
    /// expired, whose key is revoked, or that today's rules deny, is ended instead.
    pub async fn begin_use(&self, id: &str) -> Result<Option<UseTicket>, Error> {
        let step = |record: &mut Record| {
            if !record.is_unused() || !record.approval.state.allows() {
                return Ok(None);
            }
            if record.is_due() {
                return Ok(record.lapse(self.deadline()));
            }
            let Record { approval, private, .. } = record;
            let (action, caller) = (&approval.action, &private.caller);
            let ruling =
                self.rules().decide(action, caller, approval.effective_arguments(), private.annotations.as_deref());
            let denied =
                (ruling.decision == Some(crate::Effect::Deny)).then(|| format!("it is denied now, because {ruling}"));
            let revoked = (!approval.always_asks() && !self.keys.is_live(caller))
                .then(|| "its key was revoked or has expired".to_owned());
            if let Some(why) = denied.or(revoked) {
                (approval.state, approval.error) = (State::Withdrawn, Some(why));
                return Ok(Effects::audited(
                    "towline",
                    "approval.withdraw",
                    json!({"action": approval.action, "error": approval.error}),
                ));
            }
            approval.r#use = Use::Started;
            // A run has a record of its own from here on, so the same command again is a new request.
            private.open &= approval.run_id.is_none();
            Ok(Effects::audited(&approval.caller, "approval.use", json!({"action": approval.action})))
        };
        let (record, changed) = self.change(id, step).await?;
        Ok((changed && record.approval.r#use == Use::Started).then(|| UseTicket::of(record)))
    }

    /// Commits how the use ended: `Finished`, `Unknown`, or `Unused` when the action never began. It keeps trying, since
    /// the caller is waiting for this.
    pub async fn end_use(&self, ticket: UseTicket, ended: Use, result: Option<String>, error: Option<String>) {
        let id = &ticket.approval.id;
        let attempt = || self.change(id, |record| Ok(self.end(record, ended, result.clone(), error.clone())));
        crate::retry::persist("record how an approved action ended", id, attempt).await;
    }

    fn end(&self, record: &mut Record, ended: Use, result: Option<String>, error: Option<String>) -> Option<Effects> {
        let approval = &mut record.approval;
        if approval.r#use != Use::Started {
            return None;
        }
        // Whoever approved it believes that it happened. A server that stays down is news only once.
        let notify =
            (error.is_some() && (ended != Use::Unused || approval.error.is_none())).then_some("approval.failed");
        approval.r#use = ended;
        approval.error = error;
        // Tries that never begin don't put its expiry off.
        if ended != Use::Unused {
            approval.expires_at = self.deadline();
        }
        record.result = result.map_or(ResultChange::Keep, ResultChange::Store);
        let effects =
            Effects::audited(&approval.caller, "approval.end", json!({"use": ended, "error": approval.error}));
        effects.map(|effects| Effects { notify, ..effects })
    }

    /// What `pick` makes of each approval that this node is not done with. They are read one at a time, since their
    /// arguments may be large.
    async fn unsettled<T>(&self, pick: impl Fn(Record) -> Option<T>) -> Result<Vec<T>, Error> {
        let mut picked = Vec::new();
        for id in self.store.unsettled_approvals(&self.node).await? {
            if let Some(row) = self.store.find_approvals(&id).await?.pop() {
                picked.extend(pick(Record::read(row)?));
            }
        }
        Ok(picked)
    }

    /// The unused approvals that are to be acted on with no caller waiting.
    pub async fn jobs(&self) -> Result<Vec<String>, Error> {
        self.unsettled(|record| (record.is_unused() && record.private.job.is_some()).then_some(record.approval.id))
            .await
    }

    /// The proposals that an earlier daemon was applying. Their runs have outlived it, and know how that went.
    pub async fn interrupted_proposals(&self) -> Result<Vec<UseTicket>, Error> {
        let is_interrupted = |approval: &Approval| approval.r#use == Use::Started && approval.is_proposal();
        self.unsettled(|record| is_interrupted(&record.approval).then(|| UseTicket::of(record))).await
    }

    /// Any other use that an earlier daemon began may or may not have acted. One that is running says `among` which.
    pub async fn recover(&self, among: Option<&[String]>) -> Result<(), Error> {
        let interrupted = self.unsettled(|Record { approval, .. }| {
            let is_wanted = among.is_none_or(|ids| ids.contains(&approval.id));
            if approval.r#use != Use::Started || approval.is_proposal() || !is_wanted {
                return None;
            }
            // An agent's is only the decision, and a question's begins when its answer has been written.
            let is_complete = approval.action.starts_with("agent:") || approval.is_question();
            Some((approval.id, is_complete))
        });
        for (id, is_complete) in interrupted.await? {
            let ended = if is_complete { Use::Finished } else { Use::Unknown };
            let error = (!is_complete).then(|| "the daemon stopped while it was running".to_owned());
            self.change(&id, |record| Ok(self.end(record, ended, None, error.clone()))).await?;
        }
        Ok(())
    }
}
