//! Runs, for every door.
//!
//! The scope `run` starts runs, and steers and reads those that its key started. `read` sees everyone's, so with both
//! a key can steer everyone's.

use std::sync::Arc;

use towline_gate::{Action, Caller, Scope};
use towline_runs::{Control, Handle, Input, Run, RunRequest, State, Tie};
use towline_store::RunFilter;

use crate::{App, Error};

const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 500;

/// Whose runs a caller sees; `None` for everyone's.
fn visible(caller: &Caller) -> Result<Option<&str>, Error> {
    match caller.require(Scope::Read) {
        Ok(()) => Ok(None),
        Err(_) if caller.scopes.contains(&Scope::Run) => Ok(Some(&caller.id)),
        Err(denial) => Err(denial.into()),
    }
}

impl App {
    /// Starts a run. One that is `tied` is cancelled when its `Tie` is dropped, or when the daemon restarts.
    pub async fn start_run(
        self: &Arc<Self>,
        caller: &Caller,
        request: RunRequest,
        tied: bool,
    ) -> Result<(Handle, Option<Tie>), Error> {
        // Before the plan, whose errors say which runners and folders exist.
        caller.require(Scope::Run)?;
        let mut plan = self.runs.plan(request)?;
        plan.tied = tied;
        let permit = self.gate.admit(caller, &Action::Run { runner: &plan.runner, arguments: &plan.arguments }).await?;
        let (runs, caller) = (self.runs.clone(), caller.clone());
        crate::finish(async move {
            let handle = runs.start(permit, &caller, plan).await?;
            tracing::info!(run = handle.run().id, key = caller.name, "run started");
            Ok((handle.clone(), tied.then(|| Tie::new(handle))))
        })
        .await
    }

    /// The run whose id starts with `id`, to read.
    pub async fn run(&self, caller: &Caller, id: &str) -> Result<Handle, Error> {
        Ok(self.runs.find(id, visible(caller)?).await?)
    }

    /// Newest first, with the cursor of the next page.
    pub async fn list_runs(
        &self,
        caller: &Caller,
        state: Option<State>,
        cursor: Option<&str>,
        limit: Option<usize>,
    ) -> Result<(Vec<Run>, Option<String>), Error> {
        let caller_id = visible(caller)?;
        let before = cursor
            .map(str::parse)
            .transpose()
            .map_err(|_| Error::Invalid("this is not a cursor of this list".into()))?;
        let filter = RunFilter { caller_id, state: state.map(State::as_str), before };
        let (runs, next) = self.runs.list(&filter, limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE)).await?;
        Ok((runs, next.map(|next| next.to_string())))
    }

    pub async fn control_run(&self, caller: &Caller, id: &str, control: Control) -> Result<Run, Error> {
        caller.require(Scope::Run)?;
        Ok(self.run(caller, id).await?.control(control).await?)
    }

    pub async fn send_input(&self, caller: &Caller, id: &str, input: Input) -> Result<Run, Error> {
        caller.require(Scope::Run)?;
        let handle = self.run(caller, id).await?;
        handle.input(input).await?;
        Ok(handle.run())
    }
}
