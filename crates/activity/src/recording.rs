//! A record whose action has not ended yet.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use towline_base::{ApprovalId, RunId};
use towline_identity::Caller;

use crate::arguments::{keep, keep_text};
use crate::record::{Context, Details, Record, micros_between};
use crate::{Outcome, Recorder, Verdict, now};

/// The most bytes of a name that a caller chose, and of a longer text such as an error.
const MAX_NAME: usize = 256;
const MAX_TEXT: usize = 1024;

/// An action that has been decided.
pub struct Attempt<'a> {
    pub caller: &'a Caller,
    pub action: &'a str,
    /// This is raw JSON, and so are the annotations.
    pub arguments: &'a str,
    pub annotations: Option<&'a str>,
    pub verdict: Verdict,
    /// The deciding rule, in words.
    pub rule: Option<&'a str>,
    /// The outcome that is recorded if the [`Recording`] is dropped unfinished.
    pub outcome: Outcome,
}

/// Queues its record when it is finished or dropped, so that no way out of a call can lose it. The default records nothing.
#[derive(Default)]
pub struct Recording(pub(crate) Option<Box<Open>>);

pub(crate) struct Open {
    pub(crate) recorder: Arc<Recorder>,
    pub(crate) record: Record,
    began: Instant,
}

impl Recorder {
    pub fn begin(self: &Arc<Self>, attempt: Attempt) -> Recording {
        let settings = self.settings.load();
        if !settings.enabled {
            return Recording::default();
        }
        let secrets = &settings.secrets;
        let caller = attempt.caller;
        let workspace = caller.task.as_ref().map(|task| &task.folder).or(caller.origin.workspace.as_ref());
        let context = Context {
            caller_id: caller.id.as_str().into(),
            caller: caller.name.clone(),
            scopes: caller.scopes.clone(),
            client: caller.origin.client.as_ref().map(|client| keep_text(client, MAX_NAME, secrets)),
            task: caller.task_id().map(ToString::to_string),
            workspace: workspace.map(|path| keep_text(&path.to_string_lossy(), MAX_TEXT, secrets)),
            action: keep_text(attempt.action, MAX_NAME, secrets),
            annotations: attempt.annotations.map(|annotations| keep(annotations, secrets).json),
            rule: attempt.rule.map(|rule| keep_text(rule, MAX_TEXT, secrets)),
            decided_by: None,
            verdict: attempt.verdict,
            outcome: attempt.outcome,
        };
        let mut details = Details { at: now(), ..Details::default() };
        if settings.arguments {
            let kept = keep(attempt.arguments, secrets);
            details.arguments = Some(kept.json);
            details.arguments_cut = kept.is_cut;
        }
        let record = Record { context, details };
        Recording(Some(Box::new(Open { recorder: self.clone(), record, began: Instant::now() })))
    }

    /// Makes an error fit to keep.
    pub(crate) fn keep_error(&self, error: &str) -> String {
        keep_text(error, MAX_TEXT, &self.settings.load().secrets)
    }
}

impl Recording {
    /// Notes that the action waited for this approval, which was made at `created_at`.
    pub fn note_approval(&mut self, id: &ApprovalId, created_at: Timestamp, decided_by: Option<&str>) {
        let Some(open) = &mut self.0 else { return };
        let Record { context, details } = &mut open.record;
        context.decided_by = decided_by.map(String::from);
        details.approval_id = Some(id.to_string());
        details.took_micros = micros_between(created_at.as_millisecond(), details.at);
        details.at = created_at.as_millisecond();
    }

    pub fn note_run(&mut self, id: &RunId) {
        if let Some(open) = &mut self.0 {
            open.record.details.run_id = Some(id.to_string());
        }
    }

    /// An error often repeats the arguments, and so is kept only with them.
    pub fn finish(mut self, outcome: Outcome, error: Option<&str>) {
        let Some(open) = &mut self.0 else { return };
        open.record.context.outcome = outcome;
        if open.record.details.arguments.is_some() {
            open.record.details.error = error.map(|error| open.recorder.keep_error(error));
        }
    }

    /// Finishes it as `ok` or as `failed`.
    pub fn finish_with<T>(self, result: &Result<T, impl Display>) {
        match result {
            Ok(_) => self.finish(Outcome::Ok, None),
            Err(error) => self.finish(Outcome::Failed, Some(&error.to_string())),
        }
    }

    /// Drops it unrecorded, because another record stands for its action. Returns its rule.
    pub fn discard(mut self) -> Option<String> {
        self.0.take()?.record.context.rule
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let Some(open) = self.0.take() else { return };
        let Open { recorder, mut record, began } = *open;
        let took = Duration::from_micros(record.details.took_micros) + began.elapsed();
        record.details.took_micros = u64::try_from(took.as_micros()).unwrap_or(u64::MAX);
        recorder.enqueue(record);
    }
}
