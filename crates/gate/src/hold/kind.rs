//! All that a kind of action supplies so that it can be held: how to act, how to check an edit, and what a crash means.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::value::RawValue;
use towline_base::Error;
use towline_base::retry::Backoff;

use crate::{Approval, Permit, Verdict};

/// One held request, with all that is needed to carry it out.
pub trait Act: Send {
    /// The pauses after [`Acted::TryAgain`].
    const BACKOFF: Backoff = Backoff::up_to(Duration::from_secs(300));

    /// Waits for whatever it needs before it can begin, such as a free slot. The approval is not used up meanwhile, and
    /// this is dropped if the approval ends.
    fn prepare(&mut self, _approval: &Approval) -> impl Future<Output = Result<(), Error>> + Send {
        async { Ok(()) }
    }

    /// Does what the permit allows. That the use has begun is committed by now, so no crash makes this happen twice.
    fn act(&mut self, permit: Permit<'_>, approval: &Approval) -> impl Future<Output = Acted> + Send;

    /// Learns how the approval ended. It may have been refused, or used by this request or by another.
    fn conclude(&mut self, _approval: &Approval) -> impl Future<Output = Result<(), Error>> + Send {
        async { Ok(()) }
    }
}

/// How acting on an approval went. Each `error` is in words for a person.
pub enum Acted {
    /// The result, if there is one, is kept until its caller has had it.
    Done {
        result: Option<String>,
    },
    Failed {
        error: String,
        result: Option<String>,
    },
    /// It was cut off, and may or may not have taken effect.
    Unknown {
        error: String,
    },
    /// Nothing has happened, so the approval can still be used by a repeat of the request.
    NotStarted {
        error: String,
    },
    /// Nothing has happened, and it is to be tried again after a pause, until the approval expires.
    TryAgain {
        error: String,
    },
}

impl Acted {
    pub const DONE: Self = Self::Done { result: None };

    pub fn failed(error: impl ToString) -> Self {
        Self::Failed { error: error.to_string(), result: None }
    }

    /// For work that has no result to keep.
    pub fn of<T>(outcome: Result<T, impl ToString>) -> Self {
        match outcome {
            Ok(_) => Self::DONE,
            Err(error) => Self::failed(error),
        }
    }
}

/// What it means that a daemon stopped while it was acting on an approval.
pub enum AfterCrash {
    /// The action may or may not have taken effect.
    Unknown,
    /// The action counts as done.
    Done,
    /// The action has outlived the daemon, and this finds out how it ends.
    Follow(BoxFuture<'static, Acted>),
}

/// What is asked of a kind of action when none of its requests is at hand: at a decision, and after a restart.
pub trait Kind: Send + Sync {
    /// Runs before a decision is committed, and may refuse it.
    fn before_decision<'a>(
        self: Arc<Self>,
        _approval: &'a Approval,
        _verdict: Verdict,
    ) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }

    /// Checks edited arguments as those of a request would be, so that what is approved can run. Returns the ones to store.
    fn check_edit(&self, _approval: &Approval, edited: Box<RawValue>) -> Result<Box<RawValue>, Error> {
        Ok(edited)
    }

    fn after_crash(self: Arc<Self>, _approval: &Approval) -> AfterCrash {
        AfterCrash::Unknown
    }

    /// Goes on holding an unused approval that another daemon was holding in the background. `job` is its [`crate::Ask::job`].
    fn resume(self: Arc<Self>, _approval: &Approval, _job: &str) -> Result<(), Error> {
        Ok(())
    }
}
