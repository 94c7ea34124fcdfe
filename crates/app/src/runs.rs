//! Runs, for every door.
//!
//! The scope `run` starts runs, and steers and reads those that its key started. `read` sees everyone's, so with both
//! a key can steer everyone's.

use std::sync::Arc;

use towline_gate::{Action, Ask, Caller, Judgement, Outcome, RuleRef, Scope, agent_of};
use towline_runs::{Control, Handle, Input, NodeCall, Plan, Run, RunRequest, State, Tie};
use towline_store::RunFilter;

use crate::{App, Error, Page, Paging};

/// How a run or a message was asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Door {
    Direct,
    /// It is cancelled when its `Tie` is dropped, or when the daemon restarts.
    Tied,
    /// Through MCP, so the same key can't approve it.
    Agent,
}

impl App {
    /// Starts a run, or records it as waiting where a rule asks for a person.
    pub async fn start_run(
        self: &Arc<Self>,
        caller: &Caller,
        request: RunRequest,
        door: Door,
    ) -> Result<(Handle, Option<Tie>), Error> {
        // Before the plan, whose errors say which runners and folders exist.
        self.gate.require_runner(caller, request.runner.as_deref().unwrap_or(towline_runs::DEFAULT_RUNNER))?;
        let mut plan = self.runs.plan(request)?;
        plan.tied = door == Door::Tied;
        let judgement =
            self.gate.judge(caller, &Action::Run { runner: &plan.runner, arguments: &plan.arguments }, None)?;
        let (app, caller) = (self.clone(), caller.clone());
        crate::finish(async move {
            let handle = match judgement {
                Judgement::Allow(permit) => app.runs.start(permit, &caller, plan).await?,
                asking => app.hold_run(&caller, plan, asking.rule(), door).await?,
            };
            tracing::info!(run = handle.run().id, key = caller.name, "run created");
            Ok((handle.clone(), (door == Door::Tied).then(|| Tie::new(handle))))
        })
        .await
    }

    /// A repeat joins the run that waits already, unless either is tied to its own connection.
    async fn hold_run(
        self: &Arc<Self>,
        caller: &Caller,
        mut plan: Plan,
        rule: Option<RuleRef>,
        door: Door,
    ) -> Result<Handle, Error> {
        let _holding = self.holding.lock().await;
        let ask = Ask::new(caller, Action::Run { runner: &plan.runner, arguments: &plan.arguments }, rule);
        let distinction = [(Door::Tied, plan.id.as_str()), (Door::Agent, "agent")]
            .into_iter()
            .find(|(of, _)| *of == door)
            .map_or("", |(_, text)| text);
        let distinction = &serde_json::json!([distinction, plan.timeout, plan.silence]).to_string();
        let approval = match self
            .gate
            .ask(Ask { by_agent: door == Door::Agent, distinction, run_id: Some(plan.id.clone()), ..ask })
            .await?
        {
            Outcome::Granted(permit) => return self.runs.start(permit, caller, plan).await,
            Outcome::Held(approval) => approval,
        };
        plan.id = approval.run_id.unwrap_or(plan.id);
        match self.runs.find(&plan.id, None).await {
            // It is new, or a crash came between its approval and its row.
            Err(Error::NotFound(_)) => {
                let id = plan.id.clone();
                let waiting = match self.runs.hold(caller, plan, &approval.id).await {
                    // Another node may have been first with a repeat.
                    Err(error) => return self.runs.find(&id, None).await.or(Err(error)),
                    Ok(waiting) => waiting,
                };
                let handle = waiting.handle.clone();
                self.await_approval(waiting);
                Ok(handle)
            }
            found => Ok(found?),
        }
    }

    /// The run whose id starts with `id`, to read.
    pub async fn run(&self, caller: &Caller, id: &str) -> Result<Handle, Error> {
        self.runs.find(id, crate::visible(caller, Scope::Run)?).await
    }

    /// The same, to read its output. A live agent may spell its token out in pieces, which only its transcript joins.
    pub async fn run_output(&self, caller: &Caller, id: &str) -> Result<Handle, Error> {
        let handle = self.run(caller, id).await?;
        let Run { runner, state, .. } = handle.run();
        if agent_of(&runner).is_some() && !state.is_final() && caller.require(Scope::Admin).is_err() {
            let why = "the raw output of a live agent needs the scope admin; read its transcript";
            return Err(towline_gate::Denial::Refused(why.into()).into());
        }
        Ok(handle)
    }

    /// Newest first.
    pub async fn list_runs(&self, caller: &Caller, state: Option<State>, paging: &Paging) -> Result<Page<Run>, Error> {
        let caller_id = crate::visible(caller, Scope::Run)?;
        let filter = RunFilter { caller_id, state: state.map(State::as_str), before: paging.before()? };
        Ok(self.runs.list(&filter, paging.size()).await?.into())
    }

    pub async fn control_run(&self, caller: &Caller, id: &str, control: Control) -> Result<Run, Error> {
        caller.require(Scope::Run)?;
        self.control(caller, self.run(caller, id).await?, control).await
    }

    pub(crate) async fn control(&self, caller: &Caller, handle: Handle, control: Control) -> Result<Run, Error> {
        let run = handle.run();
        self.gate.require_runner(caller, &run.runner)?;
        agent_of(&run.runner).map(|_| caller.require(Scope::Agents)).transpose()?;
        Ok(match self.is_elsewhere(&run) {
            true => self.cluster.ask(&run.node, caller, &NodeCall::Control { run: run.id, control }).await?,
            false => handle.control(control).await?,
        })
    }

    pub async fn send_input(&self, caller: &Caller, id: &str, input: Input) -> Result<Run, Error> {
        caller.require(Scope::Run)?;
        self.feed(caller, self.run(caller, id).await?, input).await
    }

    pub(crate) async fn feed(&self, caller: &Caller, handle: Handle, input: Input) -> Result<Run, Error> {
        let run = handle.run();
        self.gate.require_runner(caller, &run.runner)?;
        if let Some(agent) = agent_of(&run.runner) {
            return Err(Error::Conflict(format!(
                "this run is the agent \"{agent}\", which takes messages and no other input"
            )));
        }
        if self.is_elsewhere(&run) && input.data.len() <= towline_runs::MAX_INPUT {
            return self.cluster.ask(&run.node, caller, &NodeCall::input(run.id, input)).await;
        }
        handle.input(input).await?;
        Ok(handle.run())
    }

    fn is_elsewhere(&self, run: &Run) -> bool {
        self.cluster.is_shared() && run.node != self.node.id && !run.state.is_final()
    }
}
