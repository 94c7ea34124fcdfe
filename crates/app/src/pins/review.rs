//! The action `pin:SERVER`: one approval for all of a server's changes that wait. Its use accepts them.

use std::sync::Arc;

use serde_json::json;
use tokio_util::sync::CancellationToken;
use towline_base::retry::persist;
use towline_base::{ApprovalId, Error};
use towline_gate::{
    Act, Acted, Action, Admission, AfterCrash, Approval, Ask, Attempt, Door, Interruption, Kind, Permit, State,
};
use towline_gateway::pins::ChangeState;
use towline_identity::Caller;
use towline_wire::Object;

use super::ToolPins;
use super::stored::{Step, Summary};

/// An approval that this node waits for.
pub(super) struct Review {
    server: String,
    /// The round that it was asked in, which is also its job.
    round: String,
    outdated: CancellationToken,
}

struct HeldChanges(Arc<ToolPins>);

fn fingerprint_in(arguments: &str) -> String {
    Object::or_empty(arguments).string("fingerprint").unwrap_or_default().into_owned()
}

impl Act for HeldChanges {
    async fn act(&mut self, permit: Permit<'_>, _: &Approval) -> Acted {
        if self.0.approve(permit.action(), permit.arguments()).await {
            return Acted::DONE;
        }
        Acted::failed("the tools had changed again, so nothing was accepted")
    }

    async fn conclude(&mut self, approval: &Approval) -> Result<(), Error> {
        if approval.state == State::Rejected {
            let step = Step::Reject { fingerprint: fingerprint_in(approval.arguments.get()) };
            self.0.update(&approval.action.subject(), Some(step)).await?;
        }
        Ok(())
    }
}

impl Kind for ToolPins {
    /// Accepting the same changes twice changes nothing.
    fn after_crash(self: Arc<Self>, approval: &Approval) -> AfterCrash {
        let approval = approval.clone();
        AfterCrash::Follow(Box::pin(async move {
            self.approve(&approval.action, approval.arguments.get()).await;
            Acted::DONE
        }))
    }

    fn resume(self: Arc<Self>, approval: &Approval, round: &str) -> Result<(), Error> {
        let server = approval.action.subject();
        self.hold(&server, round, &approval.id);
        self.gateway.pins().mark(&server);
        Ok(())
    }
}

impl ToolPins {
    /// Returns false if those are no longer the changes that wait.
    async fn approve(&self, action: &Action, arguments: &str) -> bool {
        let server = action.subject();
        let step = Step::Approve { fingerprint: fingerprint_in(arguments) };
        persist("accept a server's changed tools", &server, || self.update(&server, Some(step.clone()))).await
    }

    /// Sees to it that the inbox has one approval for the server's pending changes, and none for earlier ones.
    pub(super) async fn ask_about(self: &Arc<Self>, server: &str, summary: &Summary) -> Result<(), Error> {
        let pending: Vec<_> = summary.changes.iter().filter(|change| change.state == ChangeState::Pending).collect();
        let is_wanted = !pending.is_empty() && self.is_holding(server);
        let round = summary.round.to_string();
        for review in self.reviews.lock().values() {
            if review.server == server && (review.round != round || !is_wanted) {
                review.outdated.cancel();
            }
        }
        if !is_wanted {
            return Ok(());
        }

        let caller = Caller::daemon();
        let action = Action::Pin { server: server.into() };
        let tools: Vec<_> = pending.iter().map(|change| &change.tool).collect();
        let arguments = json!({"tools": tools, "fingerprint": summary.fingerprint}).to_string();
        let ask = Ask {
            dedup_key: round.clone(),
            job: Some(round.clone()),
            diff: Some(pending.iter().map(|change| change.diff.as_str()).collect()),
            ..Ask::new(Attempt::new(&caller, &action, &arguments), Door::Direct)
        };
        match self.gate.find(&ask).await? {
            Some((approval, is_open)) if is_open || approval.state == State::Rejected => {
                self.hold(server, &round, &approval.id);
                return Ok(());
            }
            // Its use has begun, on this node or on another.
            Some((approval, _)) if approval.state.allows() => return Ok(()),
            _ => {}
        }
        if !self.gate.has_room(&caller, true).await? {
            return Err(Error::Busy("the inbox is full (limits.approvals)".into()));
        }
        let Admission::Held(approval) = self.gate.ask(ask).await? else {
            return Err(Error::Unavailable("a change of tools can't be granted".into()));
        };
        self.hold(server, &round, &approval.id);
        Ok(())
    }

    /// Waits for the decision, unless this node does so already. The server is looked at again afterwards, so an approval
    /// that expires is asked anew.
    fn hold(self: &Arc<Self>, server: &str, round: &str, id: &ApprovalId) {
        let outdated = CancellationToken::new();
        let mut reviews = self.reviews.lock();
        if reviews.contains_key(id) {
            return;
        }
        reviews.insert(id.clone(), Review { server: server.into(), round: round.into(), outdated: outdated.clone() });
        let pins = self.clone();
        let id = id.clone();
        self.shutdown.spawn_awaited(async move {
            let attempt = || async {
                let interruption = async {
                    tokio::select! {
                        biased;
                        () = pins.shutdown.begun() => Interruption::Leave,
                        () = outdated.cancelled() => Interruption::Withdraw,
                    }
                };
                pins.gate.hold(&id, &mut HeldChanges(pins.clone()), interruption).await
            };
            persist("act on an approval", &id, attempt).await;
            if let Some(review) = pins.reviews.lock().remove(&id) {
                pins.gateway.pins().mark(&review.server);
            }
        });
    }
}
