//! Asking a person, and waiting for the answer.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use towline_store::{Alongside, ApprovalRow, AuditEntry, Created, ResultChange};
use towline_wire::{Object, canonical};

use super::record::{Private, Record};
use super::{Approval, Choice, Effects, State, Use};
use crate::{Action, Caller, Error, Gate, Judgement, Permit, RuleRef, redact};

/// A request for a person's decision.
pub struct Ask<'a> {
    pub caller: &'a Caller,
    pub action: Action<'a>,
    pub rule: Option<RuleRef>,
    /// Why only a person can decide it, so that no grant applies.
    pub doubt: Option<&'a str>,
    /// The ways to approve it, if there are several.
    pub choices: Vec<Choice>,
    /// The project of the session that asks through a hook.
    pub project: Option<&'a str>,
    pub annotations: Option<&'a str>,
    /// It came through a door that agents use, so its own key can't decide it. An agent's key never can.
    pub by_agent: bool,
    /// Sets it apart from requests with the same caller, action and arguments, which it would otherwise join.
    pub distinction: &'a str,
    pub diff: Option<String>,
    pub run_id: Option<String>,
    /// Has it acted on with no caller waiting; [`Gate::jobs`] gives this back after a restart.
    pub job: Option<String>,
}

pub enum Outcome {
    /// The rules or a grant allow it, so nobody is asked.
    Granted(Permit),
    /// Its approval, which is new or was open already.
    Held(Box<Approval>),
}

impl<'a> Ask<'a> {
    pub fn new(caller: &'a Caller, action: Action<'a>, rule: Option<RuleRef>) -> Self {
        Self {
            caller,
            action,
            rule,
            doubt: None,
            choices: Vec::new(),
            project: None,
            annotations: None,
            by_agent: true,
            distinction: "",
            diff: None,
            run_id: None,
            job: None,
        }
    }

    /// The same for the same caller, action and arguments, whatever their order of keys and their `_meta`.
    fn binding(&self) -> Result<String, String> {
        let arguments = checked(&self.action.name(), self.action.arguments())?;
        let stable = match self.action {
            Action::Mcp { .. } => Object::or_empty(&arguments)
                .edit()
                .remove("_meta")
                .remove("requestState")
                .remove("inputResponses")
                .finish(),
            // Its distinction names it, and its paths may lead elsewhere by the time that it is looked for again.
            Action::Agent { .. } => String::new(),
            _ => arguments,
        };
        Ok(hex::encode(Sha256::digest(
            json!([self.caller.id, self.action.name(), stable, self.distinction]).to_string(),
        )))
    }
}

/// The canonical form of arguments that a person and a server can only read in the same way.
pub(super) fn checked(action: &str, arguments: &str) -> Result<String, String> {
    let unambiguous = towline_wire::check_unambiguous(arguments, crate::action::environment_in(action));
    unambiguous
        .and_then(|()| canonical(arguments))
        .map_err(|error| format!("its arguments can't be approved, because {error}"))
}

impl Gate {
    /// Lets an action that was judged go ahead, or asks a person.
    pub async fn pass(self: &Arc<Self>, judgement: Judgement, ask: Ask<'_>) -> Result<Outcome, Error> {
        match judgement {
            Judgement::Allow(permit) => Ok(Outcome::Granted(permit)),
            asking => self.ask(Ask { rule: asking.rule(), ..ask }).await,
        }
    }

    /// Joins the open approval for this request, or commits a new one.
    pub async fn ask(self: &Arc<Self>, ask: Ask<'_>) -> Result<Outcome, Error> {
        let (caller, action) = (ask.caller, ask.action.name());
        self.check_access(caller, &ask.action)?;
        let binding = ask.binding().map_err(|why| self.deny(caller, &action, &why))?;
        loop {
            if let Some(approval) = self.join(&binding, ask.job.as_ref()).await? {
                return Ok(Outcome::Held(Box::new(approval)));
            }
            if self.use_grant(&ask).await? {
                return Ok(Outcome::Granted(Permit(())));
            }
            let (gate, record) = (self.clone(), self.draft(&ask, &binding)?);
            // To its end even if the caller leaves, so that a committed approval is always announced.
            let creating = tokio::spawn(async move { (gate.create(&record).await, record.approval) });
            let (created, approval) =
                creating.await.map_err(|_| self.deny(caller, &action, "Towline failed on it; see its log"))?;
            match created? {
                Created::Yes => return Ok(Outcome::Held(Box::new(approval))),
                Created::Exists => {}
                Created::OverLimit => {
                    let why = format!(
                        "its key has {} approvals pending (limits.approvals); wait until some are decided",
                        self.settings.load().max_pending
                    );
                    return Err(self.deny(caller, &action, &why).into());
                }
            }
        }
    }

    /// Whether `limits.approvals` leaves the caller room for another.
    pub async fn has_room(&self, caller: &Caller, urgent: bool) -> Result<bool, Error> {
        Ok(self.store.count_pending_approvals_of(&caller.id).await? < self.room(caller, urgent))
    }

    /// The daemon has as much again for its own urgent questions.
    fn room(&self, caller: &Caller, urgent: bool) -> i64 {
        i64::from(self.settings.load().max_pending) * if urgent && &*caller.id == Caller::DAEMON { 2 } else { 1 }
    }

    /// Replaces the diff of a pending approval.
    pub async fn renew_diff(&self, id: &str, diff: &str) -> Result<(), Error> {
        let step = |Record { approval, .. }: &mut Record| {
            Ok((approval.state == State::Pending)
                .then(|| approval.diff = Some(diff.into()))
                .map(|()| Effects::default()))
        };
        self.change(id, step).await.map(drop)
    }

    /// The newest approval for this request, and whether its outcome has yet to be delivered.
    pub async fn find(&self, ask: &Ask<'_>) -> Result<Option<(Approval, bool)>, Error> {
        let row = self.store.approval_by_binding(&ask.binding().map_err(Error::Invalid)?).await?;
        Ok(row.map(Record::read).transpose()?.map(|record| (record.approval, record.private.open)))
    }

    async fn join(&self, binding: &str, job: Option<&String>) -> Result<Option<Approval>, Error> {
        let Some(mut record) = self.store.approval_by_binding(binding).await?.map(Record::read).transpose()? else {
            return Ok(None);
        };
        if record.private.open && record.private.deliveries > 0 {
            record = self.await_delivery(&record.approval.id).await?;
        }
        let id = &record.approval.id;
        if record.private.open && job.is_some() && record.private.job.is_none() {
            self.change(id, |record| {
                Ok(record.private.job.is_none().then(|| record.private.job = job.cloned()).map(|()| Effects::default()))
            })
            .await?;
        }
        Ok(record.private.open.then_some(record.approval))
    }

    fn draft(&self, ask: &Ask, binding: &str) -> Result<Record, Error> {
        let approval = Approval {
            id: towline_store::new_id(),
            state: State::Pending,
            r#use: Use::Unused,
            action: redact(&ask.action.name()).into(),
            caller: ask.caller.name.clone(),
            arguments: one_line(&redact(ask.action.arguments()))?,
            final_arguments: None,
            rule: ask.rule.clone(),
            doubt: ask.doubt.map(String::from),
            choices: ask.choices.clone(),
            choice: None,
            project: ask.project.map(String::from),
            diff: ask.diff.as_deref().map(|diff| redact(diff).into()),
            run_id: ask.run_id.clone(),
            notes: None,
            error: None,
            decided_by: None,
            created_at: Timestamp::now(),
            decided_at: None,
            expires_at: self.deadline(),
        };
        Ok(Record {
            approval,
            private: Private::new(ask, binding),
            result: ResultChange::Keep,
            row: ApprovalRow { seq: 0, version: 0, body: String::new(), private: String::new() },
        })
    }

    async fn create(&self, record: &Record) -> Result<Created, Error> {
        let Approval { id, caller, action, rule, arguments, .. } = &record.approval;
        let detail = json!({"action": action, "rule": rule.as_ref().map(|rule| rule.number), "arguments_sha256": hex::encode(Sha256::digest(arguments.get()))});
        let audit = Some(AuditEntry { actor: caller, action: "approval.request", subject: id, detail });
        let notifier = self.notifier.load_full();
        let alongside =
            Alongside { audit, grant: None, notify: Some(notifier.about("approval.pending", &record.approval)) };
        let limit = self.room(&record.private.caller, true);
        let created = self.store.create_approval(&record.stored(), &self.node, limit, alongside).await?;
        if created == Created::Yes {
            tracing::info!(
                approval = id,
                key = caller,
                action = format!("{action:.200}"),
                "waiting for a decision: towline approve {id}"
            );
            self.changed(id, true);
        }
        Ok(created)
    }

    /// Withdraws an approval that has not been used, as its caller has cancelled.
    pub async fn withdraw(&self, id: &str) -> Result<Approval, Error> {
        let step = |record: &mut Record| {
            Ok(record
                .is_unused()
                .then(|| (record.approval.state, record.private.open) = (State::Withdrawn, false))
                .and_then(|()| {
                    Effects::audited(
                        &record.approval.caller,
                        "approval.withdraw",
                        json!({"action": record.approval.action}),
                    )
                }))
        };
        Ok(self.change(id, step).await?.0.approval)
    }
}

/// Valid JSON as it can stand in an event, where a line break would end the frame.
pub(super) fn one_line(json: &str) -> Result<Box<RawValue>, Error> {
    RawValue::from_string(json.replace(['\n', '\r'], " ")).map_err(|error| Error::Invalid(error.to_string()))
}
