//! Runs, for every door.
//!
//! The scope `run` starts runs, and steers and reads those that its key started. `read` sees everyone's, so with both
//! a key can steer everyone's.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use towline_base::{ApprovalId, Denial, Error, Page, Paging, finish};
use towline_cluster::Cluster;
use towline_gate::{Action, Admission, Ask, Attempt, Door, Gate, Judgement};
use towline_identity::{Caller, Scope, agent_of};
use towline_runs::{CancelOnDrop, Control, Handle, Input, NodeCall, Run, RunRequest, RunSpec, Runs, State};
use towline_store::RunFilter;

pub struct RunService {
    runs: Arc<Runs>,
    gate: Arc<Gate>,
    cluster: Arc<Cluster>,
    /// This is held while a run and its approval are recorded, so that a repeat finds both.
    holding: tokio::sync::Mutex<()>,
}

/// A repeat joins the run that waits already, unless either is tied to its own connection, or they came by other doors.
fn dedup_key(spec: &RunSpec, door: Door) -> String {
    let origin = match door {
        _ if spec.options.tied => &spec.id,
        Door::Agent => "agent",
        Door::Direct => "",
    };
    json!([origin, spec.options.timeout, spec.options.silence]).to_string()
}

impl RunService {
    pub(crate) fn new(runs: Arc<Runs>, gate: Arc<Gate>, cluster: Arc<Cluster>) -> Self {
        Self { runs, gate, cluster, holding: Default::default() }
    }

    /// Starts a run, or records it as waiting where a rule asks for a person.
    pub async fn start(self: &Arc<Self>, caller: &Caller, request: RunRequest, door: Door) -> Result<Handle, Error> {
        let spec = self.check(caller, request)?;
        finish(self.clone().admit(caller.clone(), spec, door)).await
    }

    /// Starts a run that is cancelled when the guard is dropped, or when the daemon restarts.
    pub async fn start_tied(
        self: &Arc<Self>,
        caller: &Caller,
        request: RunRequest,
    ) -> Result<(Handle, CancelOnDrop), Error> {
        let mut spec = self.check(caller, request)?;
        spec.options.tied = true;
        let admitting = self.clone().admit(caller.clone(), spec, Door::Direct);
        finish(async move {
            let handle = admitting.await?;
            Ok((handle.clone(), CancelOnDrop::new(handle)))
        })
        .await
    }

    fn check(&self, caller: &Caller, request: RunRequest) -> Result<RunSpec, Error> {
        // This comes first, since the other errors say which runners and folders exist.
        if let Err(denial) = self.gate.require_runner(caller, request.runner_name()) {
            let action = Action::Run { runner: request.runner_name().into() };
            let arguments = json!({"command": request.command, "cwd": request.cwd}).to_string();
            return Err(self.gate.refuse(Attempt::new(caller, &action, &arguments), denial).into());
        }
        self.runs.check(request)
    }

    async fn admit(self: Arc<Self>, caller: Caller, spec: RunSpec, door: Door) -> Result<Handle, Error> {
        let action = Action::Run { runner: spec.runner.clone() };
        let arguments = spec.arguments();
        let attempt = Attempt::new(&caller, &action, &arguments);
        let handle = match self.gate.judge(attempt).await? {
            Judgement::Allow(permit) => self.runs.start(permit, spec.options).await?,
            asking => {
                let _holding = self.holding.lock().await;
                let run_id = Some(spec.id.clone());
                let ask = Ask {
                    ruling: asking.ruling(),
                    dedup_key: dedup_key(&spec, door),
                    run_id,
                    ..Ask::new(attempt, door)
                };
                match self.gate.ask(ask).await? {
                    Admission::Allowed(permit) => self.runs.start(permit, spec.options).await?,
                    Admission::Held(approval) => {
                        let mut spec = spec;
                        spec.id = approval.run_id.unwrap_or(spec.id);
                        self.find_or_hold(&caller, &spec, approval.id).await?
                    }
                }
            }
        };
        tracing::info!(run = handle.run().id.as_str(), key = caller.name, "run created");
        Ok(handle)
    }

    /// The approval has no run yet if it is new, or if a crash came between the two.
    async fn find_or_hold(&self, caller: &Caller, spec: &RunSpec, approval: ApprovalId) -> Result<Handle, Error> {
        match self.runs.find(&spec.id, None).await {
            Err(Error::NotFound(_)) => {}
            found => return found,
        }
        match self.runs.record_waiting(caller, spec, approval).await {
            Ok(waiting) => {
                let handle = waiting.handle.clone();
                self.runs.await_approval(&self.gate, waiting);
                Ok(handle)
            }
            // Another node may have been first with a repeat.
            Err(error) => self.runs.find(&spec.id, None).await.or(Err(error)),
        }
    }

    /// Finds the run whose id starts with `prefix`.
    pub async fn get(&self, caller: &Caller, prefix: &str) -> Result<Handle, Error> {
        self.runs.find(prefix, caller.visible_owner(Scope::Run)?).await
    }

    /// Finds a run to read its output. A live agent may spell its token out in pieces, which only its transcript joins.
    pub async fn output(&self, caller: &Caller, prefix: &str) -> Result<Handle, Error> {
        let handle = self.get(caller, prefix).await?;
        let Run { runner, state, .. } = handle.run();
        if agent_of(&runner).is_some() && !state.is_final() && !caller.scopes.contains(&Scope::Admin) {
            let why = "the raw output of a live agent needs the scope admin; read its transcript";
            return Err(Denial::Refused(why.into()).into());
        }
        Ok(handle)
    }

    /// Lists runs, newest first.
    pub async fn list(&self, caller: &Caller, state: Option<State>, paging: &Paging) -> Result<Page<Run>, Error> {
        let caller_id = caller.visible_owner(Scope::Run)?;
        let filter = RunFilter { caller_id, state: state.map(State::as_str), before: paging.before()? };
        Ok(self.runs.list(&filter, paging.size()).await?.into())
    }

    pub async fn control(&self, caller: &Caller, prefix: &str, control: Control) -> Result<Run, Error> {
        caller.require(Scope::Run)?;
        self.control_found(caller, self.get(caller, prefix).await?, control).await
    }

    async fn control_found(&self, caller: &Caller, handle: Handle, control: Control) -> Result<Run, Error> {
        let run = handle.run();
        self.gate.require_runner(caller, &run.runner)?;
        if agent_of(&run.runner).is_some() {
            caller.require(Scope::Agents)?;
        }
        if self.is_elsewhere(&run) {
            return self.cluster.ask(&run.node, caller, &NodeCall::Control { run: run.id, control }).await;
        }
        handle.control(control).await
    }

    pub async fn input(&self, caller: &Caller, prefix: &str, input: Input) -> Result<Run, Error> {
        caller.require(Scope::Run)?;
        self.input_found(caller, self.get(caller, prefix).await?, input).await
    }

    async fn input_found(&self, caller: &Caller, handle: Handle, input: Input) -> Result<Run, Error> {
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
        self.cluster.is_shared() && run.node != self.cluster.node.id && !run.state.is_final()
    }

    /// Returns the body of the answer to another node, which asks about a run of this one.
    pub(crate) async fn serve_node(&self, caller: &Caller, call: NodeCall) -> Result<Vec<u8>, Error> {
        let run = match call {
            NodeCall::Run(question) => return self.runs.answer(question).await,
            NodeCall::Control { run, control } => {
                self.control_found(caller, self.runs.find_own(&run).await?, control).await?
            }
            NodeCall::Input { run, id, base64, eof } => {
                let data = BASE64_STANDARD.decode(base64).map_err(|error| Error::Invalid(error.to_string()))?;
                self.input_found(caller, self.runs.find_own(&run).await?, Input { id, data, eof }).await?
            }
        };
        Ok(json!(run).to_string().into_bytes())
    }
}
