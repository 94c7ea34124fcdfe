//! A person's decision.

use std::sync::Arc;
use std::time::Duration;

use crate::{Attempt, Effect, Gate, Kind, Ruling};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use towline_base::{Denial, Error};
use towline_identity::Caller;
use towline_wire::canonical;
use utoipa::ToSchema;

use super::ask::{canonical_arguments, one_line, sha256};
use super::cover::words_of;
use super::grants::new_grants;
use super::question::answers_of;
use super::{Answers, Approval, Effects, Record, State, secrets};

const MAX_NOTES: usize = 16 << 10;
const MAX_GRANT_SECONDS: u64 = 30 * 24 * 3600;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved,
    Modified,
    Rejected,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    pub status: Verdict,
    /// The caller reads these.
    pub notes: Option<String>,
    /// The whole arguments to run with, in place of the caller's.
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    /// Seconds for which this caller is not asked again about what the approval's `grant` says.
    pub allow_for: Option<u64>,
    /// The same, until the grant is revoked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub always: bool,
    /// The id of one of the approval's `choices`, if it has any.
    pub choice: Option<String>,
    /// The answers to the approval's `questions`, by their ids: the ids of options, and your own words. For a single
    /// question, `choice` or `notes` will do.
    #[serde(default, skip_serializing_if = "Answers::is_empty")]
    #[schema(value_type = BTreeMap<String, Vec<String>>)]
    pub answers: Answers,
}

impl From<Verdict> for Decision {
    fn from(status: Verdict) -> Self {
        Self {
            status,
            notes: None,
            arguments: None,
            allow_for: None,
            always: false,
            choice: None,
            answers: Answers::new(),
        }
    }
}

fn invalid<T>(problem: impl Into<String>) -> Result<T, Error> {
    Err(Error::Invalid(problem.into()))
}

fn canonical_form(arguments: &RawValue) -> Option<String> {
    canonical(arguments.get()).ok()
}

impl Decision {
    fn notes(&self) -> Option<String> {
        self.notes.clone().filter(|notes| !notes.trim().is_empty())
    }

    fn makes_grant(&self) -> bool {
        self.allow_for.is_some() || self.always
    }

    fn check_grant(&self, approval: &Approval) -> Result<(), Error> {
        match (self.allow_for, self.always) {
            (None, false) => return Ok(()),
            (Some(_), true) => return invalid("a grant lasts for a time or always; give only one of the two"),
            (Some(seconds), _) if !(1..=MAX_GRANT_SECONDS).contains(&seconds) => {
                return invalid("a grant lasts from a second to 30 days, or always");
            }
            _ => {}
        }
        if self.status == Verdict::Rejected || approval.action.always_asks() {
            return invalid(
                "a grant goes only with an approval, and not with a proposal, a question, a signal or a change of tools, which always asks",
            );
        }
        match &approval.doubt {
            Some(doubt) => invalid(format!("this can be approved only once, because {doubt}")),
            None => Ok(()),
        }
    }

    fn is_answer_to(&self, approval: &Approval) -> bool {
        approval.is_agent_question() && self.status != Verdict::Rejected
    }

    fn checked_answers(&self, approval: &Approval) -> Result<Answers, Error> {
        if self.is_answer_to(approval) {
            answers_of(&approval.questions, self)
        } else if self.answers.is_empty() {
            Ok(Answers::new())
        } else {
            invalid("answers go only with the approval of an agent's question")
        }
    }

    fn check_choice(&self, approval: &Approval) -> Result<(), Error> {
        if self.is_answer_to(approval) {
            return Ok(());
        }
        let needs_one = self.status != Verdict::Rejected && !approval.choices.is_empty();
        match &self.choice {
            None if !needs_one => Ok(()),
            Some(_) if !needs_one => invalid("a choice goes only with an approval that offers some"),
            Some(id) if approval.choices.iter().any(|choice| choice.id == *id) => Ok(()),
            _ => {
                let offered =
                    approval.choices.iter().map(|choice| format!("{:.100} ({:.200})", choice.id, choice.label));
                let offered = Vec::from_iter(offered).join(", ");
                invalid(format!("there are several ways to approve this; give one as the choice: {offered}"))
            }
        }
    }

    /// Returns the state that it leads to, with the edited arguments if they differ from the caller's.
    fn resolve(&self, approval: &Approval) -> Result<(State, Option<Box<RawValue>>), Error> {
        if self.notes.as_ref().is_some_and(|notes| notes.len() > MAX_NOTES) {
            return invalid("notes hold at most 16 KiB");
        }
        self.check_grant(approval)?;
        self.check_choice(approval)?;
        let edited = match (self.status, &self.arguments) {
            (Verdict::Rejected, None) => return Ok((State::Rejected, None)),
            (Verdict::Approved, None) => return Ok((State::Approved, None)),
            (Verdict::Rejected, Some(_)) => return invalid("a rejection takes no arguments"),
            (Verdict::Modified, None) => return invalid("\"modified\" needs the arguments to run with"),
            (_, Some(edited)) => edited.get(),
        };
        if !edited.starts_with('{') {
            return invalid("arguments must be a JSON object");
        }
        let new = canonical_arguments(&approval.action, edited).map_err(Error::Invalid)?;
        if Ok(new) == canonical_arguments(&approval.action, approval.arguments.get()) {
            return Ok((State::Approved, None));
        }
        Ok((State::Modified, Some(one_line(edited)?)))
    }

    /// Whether it is the decision that `record` has already. `state` and `edited` are what it resolves to.
    fn repeats(&self, record: &Record, state: State, edited: Option<&RawValue>) -> bool {
        let Record { approval, private, .. } = record;
        let is_same_action = match &self.arguments {
            // Its secrets are gone, so they can't be compared.
            Some(given) if record.is_over() && approval.action.may_hold_secrets() => {
                let stored = canonical(approval.effective_arguments()).ok();
                approval.state.allows() && canonical_form(&secrets::masked(given)) == stored
            }
            _ => {
                let stored = approval.final_arguments.as_deref().map(canonical_form);
                approval.state == state && edited.map(canonical_form) == stored
            }
        };
        is_same_action
            && approval.notes == self.notes()
            && approval.choice == self.choice
            && private.allow_for == self.allow_for
            && private.allow_always == self.always
    }
}

fn check_decider(record: &Record, decider: &Caller) -> Result<(), Denial> {
    let asker = &record.private.caller;
    if record.private.by_agent && (asker.id == decider.id || asker.name == decider.name) {
        return Err(Denial::Refused(
            "a key can't decide what it asked for as an agent; decide with another key".into(),
        ));
    }
    Ok(())
}

fn check_pending(record: &Record) -> Result<(), Error> {
    let Approval { id, state, decided_by, .. } = &record.approval;
    let how = match (state, decided_by) {
        (State::Pending, _) if record.is_due() => State::Expired.as_str().to_owned(),
        (State::Pending, _) => return Ok(()),
        (State::Expired | State::Withdrawn, _) | (_, None) => state.as_str().to_owned(),
        (_, Some(decider)) => format!("{} by {decider}", state.as_str()),
    };
    Err(Error::Conflict(format!("the approval {id} is {how} already")))
}

impl Gate {
    /// Commits the one decision on an approval of this `kind`. The same decision again is harmless, and any other is a
    /// conflict.
    pub async fn decide(
        self: &Arc<Self>,
        decider: &Caller,
        approval: Approval,
        kind: Arc<dyn Kind>,
        mut decision: Decision,
    ) -> Result<Approval, Error> {
        kind.clone().before_decision(&approval, decision.status).await?;
        if let Some(edited) = decision.arguments.take() {
            approval.action.check_editable()?;
            decision.arguments = Some(kind.check_edit(&approval, edited)?);
        }
        let ruling = self.rule_anew(&approval, &decision).await?;
        let gate = self.clone();
        let decider = decider.clone();
        towline_base::finish(async move {
            let change =
                gate.change(&approval.id, |record| gate.apply(record, &decider, &decision, ruling.as_ref())).await?;
            Ok(change.record.approval)
        })
        .await
    }

    /// Applies the rules again where the decision has other arguments, or needs covers that format 9 did not store.
    async fn rule_anew(&self, approval: &Approval, decision: &Decision) -> Result<Option<Ruling>, Error> {
        let lacks_covers = decision.makes_grant() && approval.grant.is_empty();
        if decision.arguments.is_none() && !lacks_covers {
            return Ok(None);
        }
        let record = self.record(&approval.id).await?;
        let arguments = decision.arguments.as_deref().unwrap_or(&record.approval.arguments).get();
        let attempt = Attempt { arguments, ..record.attempt() };
        Ok(Some(self.apply_rules(attempt, attempt.default_effect()).await))
    }

    fn apply(
        &self,
        record: &mut Record,
        decider: &Caller,
        decision: &Decision,
        ruling: Option<&Ruling>,
    ) -> Result<Option<Effects>, Error> {
        check_decider(record, decider)?;
        let (state, edited) = decision.resolve(&record.approval)?;
        let answers = decision.checked_answers(&record.approval)?;
        if decision.repeats(record, state, edited.as_deref()) && answers == record.approval.answers {
            return Ok(None);
        }
        check_pending(record)?;
        if let Some(ruling) = ruling {
            if edited.is_some() && ruling.effect == Some(Effect::Deny) {
                let why = format!("the edited arguments are denied, because {ruling}; the approval is still pending");
                return Err(Denial::Refused(why).into());
            }
            if edited.is_some() || record.private.covers.is_empty() {
                record.private.covers.clone_from(&ruling.covers);
                record.approval.grant = words_of(&ruling.covers);
            }
        }

        let approval = &mut record.approval;
        approval.state = state;
        approval.final_arguments = edited;
        approval.choice.clone_from(&decision.choice);
        approval.answers = answers;
        approval.notes = decision.notes();
        approval.decided_by = Some(decider.name.clone());
        approval.decided_at = Some(Timestamp::now());
        approval.expires_at = self.deadline();
        record.private.allow_for = decision.allow_for;
        record.private.allow_always = decision.always;

        let mut detail = json!({
            "state": state,
            "action": approval.action,
            "caller": approval.caller,
            "notes": approval.notes,
            "choice": approval.choice,
            "allow_for": decision.allow_for,
            "always": decision.always,
            "arguments_sha256": sha256(approval.effective_arguments()),
        });
        if !approval.answers.is_empty() {
            detail["answers"] = json!(approval.answers);
        }
        let mut effects = Effects::audited(&decider.name, "approval.decide", detail);
        if decision.makes_grant() {
            let expiry = decision.allow_for.map(|seconds| Timestamp::now() + Duration::from_secs(seconds));
            effects.grants = new_grants(record, decider, expiry);
        }
        Ok(Some(effects))
    }
}
