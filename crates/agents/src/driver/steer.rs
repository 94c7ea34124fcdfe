//! What a driver does when a person starts, stops, resets, interrupts, pauses or resumes its agent.

use tokio::sync::oneshot;
use towline_base::Error;
use towline_runs::{Control, Handle, State};

use super::commit::Audit;
use super::{Driver, SideEffects};
use crate::status::{Ending, Record};
use crate::{AgentState, Steer};

/// A step that someone asks of an agent's driver.
pub(crate) struct Command {
    pub(crate) order: Order,
    /// The driver says here that the step has begun, or why not.
    pub(crate) begun: oneshot::Sender<Result<(), Error>>,
}

pub(crate) enum Order {
    /// This is answered between two steps, when the agent's status shows all that has been committed.
    CatchUp,
    Steer {
        steer: Steer,
        actor: String,
    },
    /// A task is done with its agent for now. The agent's run is ended, and then its driver.
    Close {
        why: String,
        only_if_idle: bool,
    },
}

impl Driver {
    pub(super) async fn obey(&mut self, order: Order) -> Result<(), Error> {
        self.catch_up().await?;
        match order {
            Order::CatchUp => Ok(()),
            Order::Steer { steer, actor } => self.steer(steer, actor).await,
            Order::Close { why, only_if_idle } => {
                let is_at_work = matches!(self.record.agent.state, AgentState::Working | AgentState::Waiting);
                if only_if_idle && (self.current.is_some() || is_at_work) {
                    return Err(Error::Conflict("its agent is at work".into()));
                }
                self.stop(why);
                self.save_order(None).await?;
                self.is_closing = true;
                Ok(())
            }
        }
    }

    async fn steer(&mut self, steer: Steer, actor: String) -> Result<(), Error> {
        match steer {
            Steer::Start => {
                self.forget_failures();
                self.record.supervision.wanted = true;
                self.record.agent.clear_error();
            }
            Steer::Stop => self.stop(format!("it was stopped by {actor}")),
            Steer::Reset => self.reset(&actor),
            Steer::Interrupt => self.interrupt(&actor).await?,
            Steer::Pause => {
                self.run_handle()?.control(Control::Pause).await?;
            }
            Steer::Resume => {
                self.run_handle()?.control(Control::Resume).await?;
            }
        }
        // A task keeps its own audit entries.
        let audit = if self.task.is_none() { Some(Audit { actor, action: audit_action(steer) }) } else { None };
        self.save_order(audit).await
    }

    async fn save_order(&mut self, audit: Option<Audit>) -> Result<(), Error> {
        if let Err(error) = self.save(SideEffects { audit, ..SideEffects::default() }).await {
            self.record = self.saved.clone();
            return Err(error);
        }
        Ok(())
    }

    /// Has the agent try again at once, since the cause of its failures may have been mended.
    pub(super) fn forget_failures(&mut self) {
        let Record { agent, supervision } = &mut self.record;
        if agent.error.is_some() {
            // Its process may hold the key or the settings that were wrong.
            if supervision.has_run() {
                supervision.ending.get_or_insert(Ending::Stopped("it was restarted".into()));
            }
            supervision.wanted = true;
        }
        supervision.failures = 0;
        supervision.failed_turns = 0;
        agent.retry_at = None;
        agent.role = self.settings.borrow().as_ref().and_then(|settings| settings.role.clone());
    }

    pub(super) fn stop(&mut self, why: String) {
        let Record { agent, supervision } = &mut self.record;
        agent.clear_error();
        agent.retry_at = None;
        supervision.wanted = false;
        supervision.failures = 0;
        supervision.quota_waits = 0;
        supervision.ending = if supervision.has_run() { Some(Ending::Stopped(why)) } else { None };
    }

    /// Has the agent begin a new conversation: at once if it runs or has failed, and otherwise at its next start.
    fn reset(&mut self, actor: &str) {
        self.forget_failures();
        let Record { agent, supervision } = &mut self.record;
        agent.clear_error();
        supervision.session = None;
        if supervision.has_run() {
            supervision.is_resetting = true;
            supervision.ending = Some(Ending::Stopped(format!("it was reset by {actor}")));
        }
    }

    async fn interrupt(&mut self, actor: &str) -> Result<(), Error> {
        let goes_on_by_itself = self.occupation().is_some();
        if self.current.is_none() && !goes_on_by_itself {
            let name = &self.record.agent.id;
            return Err(Error::Conflict(format!("the agent \"{name}\" has no turn to interrupt")));
        }
        // A paused agent could not hear it.
        if let Some(process) = &mut self.process
            && process.handle.run().state == State::Paused
        {
            process.handle.control(Control::Resume).await?;
            process.conversation.paused = false;
        }
        if goes_on_by_itself && let Some(process) = &mut self.process {
            process.cancel_own_work().await?;
        }
        if self.current.is_some() {
            self.record.supervision.interruption.get_or_insert(format!("it was interrupted by {actor}"));
        }
        Ok(())
    }

    fn run_handle(&self) -> Result<Handle, Error> {
        let name = &self.record.agent.id;
        match &self.process {
            Some(process) => Ok(process.handle.clone()),
            None => Err(Error::Conflict(format!(
                "the agent \"{name}\" is not running; \"towline agent start {name}\" starts it"
            ))),
        }
    }
}

fn audit_action(steer: Steer) -> &'static str {
    match steer {
        Steer::Start => "agent.start",
        Steer::Stop => "agent.stop",
        Steer::Reset => "agent.reset",
        Steer::Interrupt => "agent.interrupt",
        Steer::Pause => "agent.pause",
        Steer::Resume => "agent.resume",
    }
}
