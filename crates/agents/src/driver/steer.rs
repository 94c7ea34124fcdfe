//! What a driver does when a person starts, stops, resets, interrupts, pauses or resumes its agent.

use tokio::sync::oneshot;
use towline_base::Error;
use towline_runs::{Control, Handle, State};

use super::commit::Audit;
use super::{Driver, SideEffects};
use crate::Steer;
use crate::status::{Ending, Record};

/// A step that someone asks of an agent's driver.
pub(crate) struct Command {
    pub(crate) steer: Steer,
    pub(crate) actor: String,
    /// The driver says here that the step has begun, or why not.
    pub(crate) begun: oneshot::Sender<Result<(), Error>>,
}

impl Driver {
    pub(super) async fn steer(&mut self, steer: Steer, actor: String) -> Result<(), Error> {
        self.catch_up().await?;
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
        let audit = Audit { actor, action: audit_action(steer) };
        if let Err(error) = self.save(SideEffects { audit: Some(audit), ..SideEffects::default() }).await {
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
        if self.current.is_none() {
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
        self.record.supervision.interruption.get_or_insert(format!("it was interrupted by {actor}"));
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
