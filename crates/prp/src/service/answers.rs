//! Writes a person's answer into its plan, and puts it back when an editor saves an older copy over it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::edit::{self, Author};
use serde::{Deserialize, Serialize};

use super::Plans;
use super::routing::{Ending, Routing};
use towline_base::Error;

/// What a person answered, as it stands in the plan.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) text: String,
    pub(super) role: String,
    pub(super) time: String,
}

impl Plans {
    /// Writes `answer` under each of the routing's signals that lacks it. Returns false if none lacked it.
    pub(super) async fn write_answer(self: &Arc<Self>, routing: &Routing, answer: &Answer) -> Result<bool, Error> {
        let marks: Vec<_> = routing.calls.iter().map(|call| call.mark.clone()).collect();
        let answer = answer.clone();
        let was_missing = Arc::new(AtomicBool::new(false));
        let is_missing = was_missing.clone();
        self.edit_plan(self.current_path(routing).await?, move |bytes, catalogue| {
            let marks: Vec<_> = marks.iter().map(String::as_str).collect();
            let author = Author { role: &answer.role, time: &answer.time };
            let edited = edit::add_answer(bytes, catalogue, &marks, &answer.text, &author)?;
            is_missing.store(edited.is_some(), Ordering::Relaxed);
            Ok(edited)
        })
        .await?;
        Ok(was_missing.load(Ordering::Relaxed))
    }

    /// Writes a lost answer into its plan again. If that can't be done, the routing is dropped, and so its question is
    /// asked again.
    pub(super) async fn put_back(self: &Arc<Self>, routing: &Routing, answer: &Answer) -> Result<Ending, Error> {
        match self.write_answer(routing, answer).await {
            Ok(true) => {
                self.remember_answer(routing, answer).await?;
                Ok(Ending::Handled)
            }
            // If it is there and does not resolve its signal, remembering it would have it put back without end.
            Ok(false) => Ok(Ending::Handled),
            Err(error @ Error::Store(_)) => Err(error),
            Err(error) => {
                tracing::warn!(plan = routing.path, %error, "could not put back an answer that the plan has lost");
                Ok(Ending::Dropped)
            }
        }
    }
}
