//! Asking a person.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use towline_activity::Verdict;
use towline_base::{ApprovalId, Error, RunId, redact};
use towline_identity::Caller;
use towline_notify::Notice;
use towline_store::Created;
use towline_wire::{Object, canonical};

use super::cover::words_of;
use super::{Answers, Approval, Choice, Effects, Question, Record, State, Use};
use crate::{Action, Attempt, Door, Gate, Judgement, Permit, Ruling};

/// How many of the held parts a card lists.
const MAX_HELD_SHOWN: usize = 20;

/// A request for a person's decision.
pub struct Ask<'a> {
    pub attempt: Attempt<'a>,
    /// [`Gate::admit`] judges these too, as [`Gate::judge_in_full`] does.
    pub full_arguments: Option<String>,
    /// What the rules have made of it.
    pub ruling: Ruling,
    /// Why only a person can decide it, so that no grant applies.
    pub doubt: Option<&'static str>,
    /// The ways to approve it, if there are several.
    pub choices: Vec<Choice>,
    pub questions: Vec<Question>,
    pub door: Door,
    /// A repeat joins an open approval only if it has the same caller, action, arguments and this key.
    pub dedup_key: String,
    pub diff: Option<String>,
    pub run_id: Option<RunId>,
    /// What its kind needs to act on it with no caller waiting. [`crate::Kind::resume`] gets this after a restart.
    pub job: Option<String>,
}

/// What the gate does with an attempt that it does not deny.
pub enum Admission<'a> {
    /// The rules or a grant allow it, so nobody is asked.
    Allowed(Permit<'a>),
    /// It waits for this approval, which is new or was open already. [`Gate::hold`] takes it from here.
    Held(Box<Approval>),
}

impl<'a> Ask<'a> {
    pub fn new(attempt: Attempt<'a>, door: Door) -> Self {
        Self {
            attempt,
            full_arguments: None,
            ruling: Ruling::default(),
            doubt: None,
            choices: Vec::new(),
            questions: Vec::new(),
            door,
            dedup_key: String::new(),
            diff: None,
            run_id: None,
            job: None,
        }
    }

    /// A hash that is the same for a repeat of the request, whatever the order of its keys and its `_meta`.
    fn binding(&self) -> Result<String, String> {
        let Attempt { caller, action, arguments, .. } = self.attempt;
        let arguments = canonical_arguments(action, arguments)?;
        let stable = match action {
            Action::Mcp { .. } => Object::or_empty(&arguments)
                .edit()
                .remove("_meta")
                .remove("requestState")
                .remove("inputResponses")
                .finish(),
            // Its key names it, and its paths may lead elsewhere by the time that it is looked for again.
            Action::Agent { .. } => String::new(),
            _ => arguments,
        };
        Ok(sha256(&json!([caller.id, action, stable, self.dedup_key]).to_string()))
    }
}

pub(super) fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// Fails unless a person and a server can only read the arguments in the same way.
pub(super) fn canonical_arguments(action: &Action, arguments: &str) -> Result<String, String> {
    towline_wire::check_unambiguous(arguments, action.environment_path())
        .and_then(|()| canonical(arguments))
        .map_err(|error| format!("its arguments can't be approved, because {error}"))
}

/// Makes valid JSON fit for an event, where a line break would end the frame.
pub(super) fn one_line(json: &str) -> Result<Box<RawValue>, Error> {
    RawValue::from_string(json.replace(['\n', '\r'], " ")).map_err(|error| Error::Invalid(error.to_string()))
}

impl Gate {
    /// Judges an attempt, and asks a person unless the rules allow it.
    pub async fn admit<'a>(self: &Arc<Self>, ask: Ask<'a>) -> Result<Admission<'a>, Error> {
        match self.judge_in_full(ask.attempt, ask.full_arguments.as_deref()).await? {
            Judgement::Allow(permit) => Ok(Admission::Allowed(permit)),
            asking => self.ask(Ask { ruling: asking.ruling(), ..ask }).await,
        }
    }

    /// Joins the open approval for a request that has been judged, uses a grant, or commits a new approval.
    pub async fn ask<'a>(self: &Arc<Self>, ask: Ask<'a>) -> Result<Admission<'a>, Error> {
        let refuse = |denial| self.refuse(ask.attempt, denial);
        self.check_access(ask.attempt).map_err(refuse)?;
        let binding = ask.binding().map_err(|why| refuse(self.deny(ask.attempt, &why)))?;
        loop {
            if let Some(approval) = self.join(&binding, ask.job.as_deref()).await? {
                return Ok(Admission::Held(Box::new(approval)));
            }
            if self.use_grant(&ask).await? {
                return Ok(Admission::Allowed(self.permit(ask.attempt, Verdict::Granted, ask.ruling.rule.as_ref())));
            }
            let record = Record::new(self.draft(&ask)?, &ask, &binding);
            let gate = self.clone();
            // This goes to its end even if the caller leaves, so that a committed approval is always announced.
            let creating = towline_base::finish(async move { Ok((gate.create(&record).await?, record.approval)) });
            match creating.await? {
                (Created::Yes, approval) => return Ok(Admission::Held(Box::new(approval))),
                // A repeat was quicker, and the next round joins it.
                (Created::Exists, _) => {}
                (Created::OverLimit, _) => {
                    let limit = self.settings.load().max_pending;
                    let why = format!(
                        "its key has {limit} approvals pending (limits.approvals); wait until some are decided"
                    );
                    return Err(refuse(self.deny(ask.attempt, &why)).into());
                }
            }
        }
    }

    /// Finds the newest approval for this request, and says whether it is still open.
    pub async fn find(&self, ask: &Ask<'_>) -> Result<Option<(Approval, bool)>, Error> {
        let binding = ask.binding().map_err(Error::Invalid)?;
        Ok(self.bound_to(&binding).await?.map(|record| (record.approval, record.private.open)))
    }

    async fn bound_to(&self, binding: &str) -> Result<Option<Record>, Error> {
        Ok(self.store.approval_by_binding(binding).await?.map(Record::read).transpose()?)
    }

    async fn join(&self, binding: &str, job: Option<&str>) -> Result<Option<Approval>, Error> {
        let Some(mut record) = self.bound_to(binding).await? else { return Ok(None) };
        if record.private.open && record.private.deliveries > 0 {
            record = self.await_delivery(&record.approval.id).await?;
        }
        if !record.private.open {
            return Ok(None);
        }
        if let Some(job) = job
            && record.private.job.is_none()
        {
            let add_job = |record: &mut Record| {
                if record.private.job.is_some() {
                    return Ok(None);
                }
                record.private.job = Some(job.into());
                Ok(Some(Effects::default()))
            };
            self.change(&record.approval.id, add_job).await?;
        }
        Ok(Some(record.approval))
    }

    fn draft(&self, ask: &Ask) -> Result<Approval, Error> {
        let Attempt { caller, action, arguments, .. } = ask.attempt;
        Ok(Approval {
            id: ApprovalId::random(),
            state: State::Pending,
            r#use: Use::Unused,
            action: redact(&action.name()).parse()?,
            caller: caller.name.clone(),
            client: caller.origin.client.as_deref().map(|client| redact(client).into()),
            task: caller.task_id().cloned(),
            arguments: one_line(&redact(arguments))?,
            final_arguments: None,
            rule: ask.ruling.rule.clone(),
            held: ask.ruling.held_parts().take(MAX_HELD_SHOWN).cloned().collect(),
            grant: if ask.doubt.is_none() { words_of(&ask.ruling.covers) } else { Vec::new() },
            doubt: ask.doubt.map(String::from),
            choices: ask.choices.clone(),
            choice: None,
            questions: ask.questions.clone(),
            answers: Answers::new(),
            diff: ask.diff.as_deref().map(|diff| redact(diff).into()),
            run_id: ask.run_id.clone(),
            notes: None,
            error: None,
            decided_by: None,
            created_at: Timestamp::now(),
            decided_at: None,
            expires_at: self.deadline(),
        })
    }

    async fn create(&self, record: &Record) -> Result<Created, Error> {
        let approval = &record.approval;
        let Approval { id, caller, action, .. } = approval;
        let detail = json!({
            "action": action,
            "rule": approval.rule.as_ref().map(|rule| rule.number),
            "arguments_sha256": sha256(approval.arguments.get()),
        });
        let mut effects = Effects::audited(caller, "approval.request", detail);
        effects.notice = Some(match action {
            Action::Signal { .. } => Notice::QuestionPending(approval.subject()),
            Action::Question { .. } => Notice::AgentAsks(approval.subject()),
            Action::Pin { .. } => Notice::ToolsHeld(approval.subject()),
            _ => Notice::ApprovalPending(approval.subject()),
        });
        let limit = self.most_pending(&record.private.caller, true);
        let created =
            self.store.create_approval(&record.stored(), &self.node, limit, self.alongside(id, &mut effects)).await?;
        if created == Created::Yes {
            let action = format!("{action:.200}");
            tracing::info!(
                approval = id.as_str(),
                key = caller,
                action,
                "waiting for a decision: towline approve {id}"
            );
            self.announce(id, &effects);
        }
        Ok(created)
    }

    /// Whether `limits.approvals` leaves the caller room for another.
    pub async fn has_room(&self, caller: &Caller, is_urgent: bool) -> Result<bool, Error> {
        Ok(self.store.count_pending_approvals_of(&caller.id).await? < self.most_pending(caller, is_urgent))
    }

    /// The daemon has as much room again for its own urgent questions.
    fn most_pending(&self, caller: &Caller, is_urgent: bool) -> i64 {
        let limit = i64::from(self.settings.load().max_pending);
        if is_urgent && &*caller.id == Caller::DAEMON { 2 * limit } else { limit }
    }

    /// Replaces the diff of a pending approval.
    pub async fn renew_diff(&self, id: &ApprovalId, diff: &str) -> Result<(), Error> {
        let step = |record: &mut Record| {
            if record.is_decided() {
                return Ok(None);
            }
            record.approval.diff = Some(diff.into());
            Ok(Some(Effects::default()))
        };
        self.change(id, step).await?;
        Ok(())
    }

    /// Withdraws an approval that has not been used, as its caller has cancelled.
    pub async fn withdraw(&self, id: &ApprovalId) -> Result<(), Error> {
        let step = |record: &mut Record| {
            if !record.is_unused() {
                return Ok(None);
            }
            record.approval.state = State::Withdrawn;
            record.private.open = false;
            let Approval { caller, action, .. } = &record.approval;
            Ok(Some(Effects::audited(caller, "approval.withdraw", json!({"action": action}))))
        };
        self.change(id, step).await?;
        Ok(())
    }
}
