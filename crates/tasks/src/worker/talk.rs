//! The agent's turns: keeping it at work while it has messages, and what follows from the way that its last turn ended.

use towline_agents::{Agent, AgentState, TaskAgent, task_queue};
use towline_base::Error;

use super::{Effects, Next, Worker};
use crate::prompts::{AFTER_CRASH, AFTER_NEW_BUDGET};
use crate::record::Halt;
use crate::{TaskReason, TaskState};

/// After so many turns in a row that a crash has cut off, a person must look.
const MAX_CRASHES: u32 = 2;

/// Whether an agent is in a turn, or goes on by itself after one.
pub(super) fn is_at_work(agent: &Agent) -> bool {
    agent.message_id.is_some() || matches!(agent.state, AgentState::Working | AgentState::Waiting)
}

impl Worker {
    pub(super) async fn open_agent(&mut self) -> Result<(), Error> {
        if self.agent.is_some() {
            return Ok(());
        }
        self.record.progress.has_agent = true;
        self.save(Effects::default()).await?;
        let opening = self.tasks.host.agents.open_task(&self.record.task.agent, self.site(), self.agent_settings());
        self.agent = Some(opening.await?);
        Ok(())
    }

    /// Ends the agent's processes. `why` completes "its turn was cut off, because".
    pub(super) async fn close_agent(&mut self, why: String) -> Result<(), Error> {
        if let Some(agent) = &mut self.agent {
            agent.close(why).await?;
        }
        self.forget_agent();
        Ok(())
    }

    /// Takes the last figures of an agent that has been closed.
    pub(super) fn forget_agent(&mut self) {
        self.read_agent();
        self.agent = None;
        self.record.progress.has_agent = false;
        self.record.progress.has_new_budget = false;
        self.record.progress.turns_seen = self.record.task.turns();
    }

    /// Copies the agent's status into the task, and returns it.
    pub(super) fn read_agent(&mut self) -> Option<Agent> {
        let status = self.agent.as_ref()?.status();
        let task = &mut self.record.task;
        task.tokens = status.tokens;
        task.cost_usd = status.cost_usd;
        task.agent_status = Some(status.clone());
        Some(status)
    }

    pub(super) async fn talk(&mut self) -> Result<Next, Error> {
        if !self.tasks.configured().agents.contains_key(&self.record.task.agent) {
            return Ok(self.fail(TaskReason::Agent, self.missing_agent()));
        }
        let is_in_turn = self.read_agent().is_some_and(|agent| agent.message_id.is_some());
        if let Some(halt) = self.over_budget() {
            return Ok(self.begin_halt(halt));
        }
        if !self.has_place() {
            return Ok(Next::Wait);
        }
        self.open_agent().await?;

        // The queue is read before the agent, whose status is then at least as new.
        let has_messages = is_in_turn || self.tasks.host.store.has_open_messages(&task_queue(self.id())).await?;
        if !has_messages && let Some(agent) = &self.agent {
            agent.catch_up().await?;
        }
        let (Some(status), Some(agent)) = (self.read_agent(), &self.agent) else { return Ok(Next::Wait) };
        if !agent.is_wanted()
            && let Some(error) = &status.error
        {
            return Ok(self.fail(TaskReason::Agent, format!("its agent has failed: {error}")));
        }
        if has_messages && !agent.is_wanted() {
            agent.start().await?;
        }
        if has_messages || is_at_work(&status) {
            let is_waiting = status.state == AgentState::Waiting;
            self.record.task.enter(if is_waiting { TaskState::Waiting } else { TaskState::Working });
            return Ok(Next::Wait);
        }
        self.finish_talking(status).await
    }

    pub(super) fn over_budget(&self) -> Option<Halt> {
        self.record.task.budget_problem().map(|problem| Halt::new(TaskState::Stopped, TaskReason::Budget, problem))
    }

    /// Acts on how the agent's last turn ended, now that it has no message left.
    async fn finish_talking(&mut self, agent: Agent) -> Result<Next, Error> {
        if let Some(halt) = self.over_budget() {
            return Ok(self.begin_halt(halt));
        }
        let turns = self.record.task.turns();
        let progress = &mut self.record.progress;
        let is_news = turns > progress.turns_seen || progress.resumes_check;
        let interrupted_by = progress.interrupted_by.take();
        progress.turns_seen = turns;
        progress.resumes_check = false;
        let Some(turn) = agent.last_turn.filter(|_| is_news) else {
            let cause = "its message was discarded before its agent had it";
            return Ok(self.begin_halt(Halt::new(TaskState::Stopped, TaskReason::Stopped, cause)));
        };
        if let Some(actor) = interrupted_by
            && turn.error.is_some()
        {
            let cause = format!("it was interrupted by {actor}");
            return Ok(self.begin_halt(Halt::new(TaskState::Stopped, TaskReason::Interrupted, cause)));
        }
        let Some(error) = turn.error else {
            progress.crashes = 0;
            return self.begin_check(true).await;
        };
        if self.agent.as_ref().is_some_and(TaskAgent::has_spent_allowance) {
            return self.renew_allowance().await;
        }
        if turn.crashed && progress.crashes < MAX_CRASHES {
            progress.crashes += 1;
            self.save(Effects::prompting(AFTER_CRASH.into())).await?;
            return Ok(Next::Again);
        }
        Ok(self.fail(TaskReason::Agent, format!("its agent did not finish: {error}")))
    }

    /// Its agent has stopped at the budget that its process was started with, though the task is not over its own.
    async fn renew_allowance(&mut self) -> Result<Next, Error> {
        if !self.record.progress.has_new_budget {
            // After a crash, the agent's own count can be ahead of Towline's.
            let id = self.id();
            let cause = format!("its agent has spent its budget; to go on: towline task send {id} --budget USD TEXT");
            return Ok(self.begin_halt(Halt::new(TaskState::Stopped, TaskReason::Budget, cause)));
        }
        self.close_agent("its task got a new budget".into()).await?;
        self.save(Effects::prompting(AFTER_NEW_BUDGET.into())).await?;
        Ok(Next::Again)
    }
}
