//! A record, as it is queued and stored.
//!
//! Its texts are a `String` while it is queued, and a `&str` when it is read from a batch. The order of the fields and of the
//! variants here is the stored format, so a change to either needs a new version in `batch.rs`.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use towline_identity::{Caller, Scopes};
use utoipa::ToSchema;

/// What was decided about an action.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ActivityVerdict)]
pub enum Verdict {
    /// A rule or the action's default allowed it.
    Allowed,
    /// It would have been held, and a grant allowed it.
    Granted,
    Approved,
    /// A person approved it with other arguments.
    Modified,
    Rejected,
    Expired,
    Withdrawn,
    /// A rule, a missing scope or a limit refused it.
    Denied,
    /// No rule matched a hook's request, which left the decision to the agent.
    NoOpinion,
    /// The item stands for records that are missing.
    Unknown,
}

/// How an action ended. One that was refused has its verdict as its outcome.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ActivityOutcome)]
pub enum Outcome {
    Ok,
    Failed,
    Cancelled,
    /// It was cut off, and may or may not have taken effect.
    Unknown,
    /// The agent got its answer and acts by itself, so Towline does not see the result.
    Answered,
    Denied,
    Rejected,
    Expired,
    Withdrawn,
    /// The item stands for records that are missing.
    Missing,
}

/// The part of a record that many records have in common. A batch stores each context once.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Context<S> {
    pub(crate) caller_id: S,
    pub(crate) caller: S,
    #[serde(serialize_with = "write_scopes", deserialize_with = "read_scopes")]
    pub(crate) scopes: Scopes,
    pub(crate) client: Option<S>,
    pub(crate) task: Option<S>,
    pub(crate) workspace: Option<S>,
    pub(crate) action: S,
    pub(crate) annotations: Option<S>,
    pub(crate) rule: Option<S>,
    pub(crate) decided_by: Option<S>,
    pub(crate) verdict: Verdict,
    pub(crate) outcome: Outcome,
}

/// The part of a record that is its own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Details<S> {
    /// When it was asked for, in milliseconds since 1970.
    pub(crate) at: i64,
    pub(crate) took_micros: u64,
    pub(crate) arguments: Option<S>,
    pub(crate) arguments_cut: bool,
    pub(crate) error: Option<S>,
    pub(crate) approval_id: Option<S>,
    pub(crate) run_id: Option<S>,
    /// How many missing records it stands for.
    pub(crate) missing: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) context: Context<String>,
    pub(crate) details: Details<String>,
}

/// Scopes are stored by name, so that adding one changes no stored record.
fn write_scopes<S: Serializer>(scopes: &Scopes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(scopes.iter().map(ToString::to_string))
}

fn read_scopes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Scopes, D::Error> {
    let names = Vec::<&str>::deserialize(deserializer)?;
    names.into_iter().map(|name| name.parse().map_err(serde::de::Error::custom)).collect()
}

impl<S: AsRef<str>> Context<S> {
    /// The texts that a search looks at.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        let optional = [&self.client, &self.task, &self.workspace, &self.rule, &self.decided_by];
        [&self.caller, &self.action].into_iter().chain(optional.into_iter().flatten()).map(S::as_ref)
    }
}

impl<S: AsRef<str>> Details<S> {
    /// The texts that may hold what the caller sent.
    pub(crate) fn contents(&self) -> impl Iterator<Item = &str> {
        [&self.arguments, &self.error].into_iter().flatten().map(S::as_ref)
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = &str> {
        [&self.approval_id, &self.run_id].into_iter().flatten().map(S::as_ref)
    }

    /// When it ended, in milliseconds since 1970.
    pub(crate) fn ended_at(&self) -> i64 {
        self.at.saturating_add_unsigned(self.took_micros / 1000)
    }
}

impl Record {
    /// Stands for `count` records that were dropped between two times.
    pub(crate) fn gap(count: u64, first_at: i64, last_at: i64) -> Self {
        let context = Context {
            caller_id: Caller::DAEMON.into(),
            caller: Caller::DAEMON.into(),
            scopes: Scopes::new(),
            client: None,
            task: None,
            workspace: None,
            action: "activity:gap".into(),
            annotations: None,
            rule: None,
            decided_by: None,
            verdict: Verdict::Unknown,
            outcome: Outcome::Missing,
        };
        let details = Details {
            at: first_at,
            took_micros: micros_between(first_at, last_at),
            error: Some(format!("{count} records are missing here, because they could not be written in time")),
            missing: Some(count),
            ..Details::default()
        };
        Self { context, details }
    }

    /// About how many bytes it has before compression.
    pub(crate) fn size(&self) -> usize {
        const NUMBERS: usize = 24;
        let texts = self.context.texts().chain(self.details.contents()).chain(self.details.ids());
        let annotations = self.context.annotations.as_ref().map_or(0, String::len);
        NUMBERS + annotations + texts.map(str::len).sum::<usize>()
    }
}

/// Both times are in milliseconds. The result is zero if the clock was set back between them.
pub(crate) fn micros_between(start: i64, end: i64) -> u64 {
    u64::try_from(end.saturating_sub(start)).unwrap_or(0).saturating_mul(1000)
}
