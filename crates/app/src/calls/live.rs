//! A held call whose caller waits for it.
//!
//! The hold runs in a task of its own, so that a call that has begun outlives its connection. A server may answer by asking
//! the caller for input, which the caller brings in a repeat of the call. Each such request is a *round* of the same use.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;
use towline_base::{ApprovalId, Error};
use towline_gate::{Act, Acted, Approval, Interruption, Permit, State, Use};
use towline_gateway::{Client, Outbox, Server};
use towline_wire::{Message, Object, Reply, RpcError, translate};

use super::replies::{RUNNING, UNDECIDED, final_reply, pending, refusal};
use super::{HeldCalls, ServerCall};
use crate::withdrawal::WithdrawOnCancel;

/// A use that has begun gets at least this long to answer, from the call's arrival. Clients give up at 60 s.
const PATIENCE: Duration = Duration::from_secs(55);

/// One request of the caller's, as the holding task has it.
struct Round {
    server: Arc<Server>,
    client: Client,
    request: Message,
    outbox: Arc<Outbox>,
    cancelled: CancellationToken,
    end: Option<oneshot::Sender<RoundEnd>>,
}

enum RoundEnd {
    /// The server asks the caller for input with this reply.
    InputWanted(Reply),
    /// The call could not be sent, and its approval is still there for a repeat.
    NotSent(RpcError),
    /// This is what [`towline_gate::Gate::hold`] returned.
    Held(Result<Option<Box<Approval>>, Error>),
}

/// A use that waits for its caller's next round.
pub(super) struct Paused {
    /// The reply that asked for input.
    asked: Message,
    next: oneshot::Sender<Round>,
}

impl Round {
    fn call(&self) -> ServerCall<'_> {
        ServerCall { server: &self.server, client: &self.client, request: &self.request, outbox: &self.outbox }
    }

    fn finish(&mut self, end: RoundEnd) {
        if let Some(sender) = self.end.take() {
            // Its caller may have left.
            sender.send(end).ok();
        }
    }
}

struct LiveCall {
    calls: Arc<HeldCalls>,
    round: Round,
    not_sent: Option<RpcError>,
}

impl Act for LiveCall {
    async fn act(&mut self, permit: Permit<'_>, approval: &Approval) -> Acted {
        loop {
            // A reload may have replaced the server while the call waited.
            if let Some(server) = self.calls.gateway.server(self.round.server.name()) {
                self.round.server = server;
            }
            let call = self.round.call();
            let outcome = tokio::select! {
                outcome = call.send_approved(&permit) => outcome,
                () = self.round.cancelled.cancelled() => Err(RpcError::internal("its caller cancelled it")),
            };
            let reply = match outcome {
                Ok(reply) => reply,
                Err(error) if call.is_unsent() => {
                    let acted = Acted::NotStarted { error: error.message.clone() };
                    self.not_sent = Some(error);
                    return acted;
                }
                Err(error) => return call.failure(error),
            };
            let Some(asked) = request_for_input(&reply) else { return Acted::Done { result: Some(reply.text) } };
            if let Err(why) = self.await_next_round(&approval.id, asked, reply).await {
                return Acted::Unknown { error: why.into() };
            }
        }
    }
}

impl LiveCall {
    /// Passes the server's question on, and waits for the repeat that answers it. The error says why none came.
    async fn await_next_round(&mut self, id: &ApprovalId, asked: Message, reply: Reply) -> Result<(), &'static str> {
        const NO_INPUT: &str = "its caller never gave the input that it asked for";
        let (next, arrival) = oneshot::channel();
        self.calls.paused.lock().insert(id.clone(), Paused { asked, next });
        self.round.finish(RoundEnd::InputWanted(reply));
        let round = tokio::select! {
            biased;
            round = arrival => round.map_err(|_| NO_INPUT),
            () = sleep(self.calls.config.get().gateway.limits.session_idle) => Err(NO_INPUT),
            () = self.calls.shutdown.begun() => Err("the daemon stopped while it was running"),
        };
        self.calls.paused.lock().remove(id);
        self.round = round?;
        Ok(())
    }
}

fn request_for_input(reply: &Reply) -> Option<Message> {
    let message = Message::parse(reply.text.clone()).ok()?;
    let wants_input = message.outcome().is_ok_and(|result| translate::wants_input(&Object::or_empty(result)));
    wants_input.then_some(message)
}

impl Paused {
    /// Whether a request brings the input, and is not only a repeat of an earlier round.
    fn is_answered_by(&self, request: &Message) -> bool {
        let asked = Object::or_empty(self.asked.outcome().unwrap_or_default());
        request.params().get("requestState") == asked.get("requestState")
    }
}

impl HeldCalls {
    pub(super) async fn hold_live(
        self: &Arc<Self>,
        call: ServerCall<'_>,
        approval: Box<Approval>,
        arrived: Instant,
    ) -> Result<Reply, Error> {
        let ServerCall { client, request, outbox, .. } = call;
        // The rest of it may be large, and the wait long.
        let (id, action, state) = {
            let Approval { id, action, state, .. } = *approval;
            (id, action, state)
        };
        let withdrawal = WithdrawOnCancel::new(&self.gate, &id, outbox);
        let (end, ended) = oneshot::channel();
        let round = Round {
            server: call.server.clone(),
            client: client.clone(),
            request: request.clone(),
            outbox: outbox.clone(),
            cancelled: withdrawal.cancelled.clone(),
            end: Some(end),
        };
        let hold = self.config.get().hold;
        let caller_left = CancellationToken::new();
        let _while_waiting = caller_left.clone().drop_guard();
        match self.take_paused(&id, request) {
            Err(question) => return Ok(question),
            // If the use has just given up, the round is dropped, and the caller learns the outcome below.
            Ok(Some(paused)) => drop(paused.next.send(round)),
            Ok(None) => {
                // One that is decided already gets its answer, however short the hold.
                let deadline = (state == State::Pending).then(|| arrived + hold);
                self.spawn_hold(id.clone(), round, deadline, caller_left);
            }
        }

        let still = |state| refusal(client, request, &pending(&id, &action, state));
        match timeout_at(arrived + hold.max(PATIENCE), ended).await {
            Ok(Ok(RoundEnd::InputWanted(reply))) => Ok(reply),
            Ok(Ok(RoundEnd::NotSent(error))) => Ok(Reply::error(request.id(), &error)),
            Ok(Ok(RoundEnd::Held(Err(error)))) => Err(error),
            // Another request had begun to use it, and could not send it.
            Ok(Ok(RoundEnd::Held(Ok(Some(approval))))) if approval.state.allows() && approval.r#use == Use::Unused => {
                Ok(Reply::error(request.id(), &RpcError::internal(approval.error.unwrap_or_default())))
            }
            Ok(Ok(RoundEnd::Held(Ok(Some(_)))) | Err(_)) => self.deliver(call, &id).await,
            Ok(Ok(RoundEnd::Held(Ok(None)))) | Err(_) => match self.gate.approval(&id).await?.r#use {
                Use::Unused => Ok(still(UNDECIDED)),
                Use::Started | Use::Finished | Use::Unknown => Ok(still(RUNNING)),
            },
        }
    }

    /// Takes the use that waits for this request, if one does. The error is that use's question, where the request does not
    /// answer it.
    fn take_paused(&self, id: &ApprovalId, request: &Message) -> Result<Option<Paused>, Reply> {
        let mut paused = self.paused.lock();
        match paused.get(id) {
            Some(waiting) if !waiting.is_answered_by(request) => Err(waiting.asked.reply_to(request.id(), None)),
            _ => Ok(paused.remove(id)),
        }
    }

    fn spawn_hold(
        self: &Arc<Self>,
        id: ApprovalId,
        round: Round,
        deadline: Option<Instant>,
        caller_left: CancellationToken,
    ) {
        let calls = self.clone();
        let outbox = round.outbox.clone();
        self.shutdown.spawn_awaited(async move {
            let interruption = async {
                tokio::select! {
                    () = outbox.unattended() => {}
                    () = caller_left.cancelled() => {}
                    () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
                    () = calls.shutdown.begun() => {}
                }
                Interruption::Leave
            };
            let mut live = LiveCall { calls: calls.clone(), round, not_sent: None };
            let held = calls.gate.hold(&id, &mut live, interruption).await;
            live.round.finish(match live.not_sent {
                Some(error) => RoundEnd::NotSent(error),
                None => RoundEnd::Held(held.map(|approval| approval.map(Box::new))),
            });
        });
    }

    async fn deliver(&self, call: ServerCall<'_>, id: &ApprovalId) -> Result<Reply, Error> {
        self.gate.over(id).await?;
        let outcome = self.gate.outcome(id).await?;
        let delivery = self.gate.begin_delivery(id).await?;
        call.outbox.on_delivery(move || delivery.arrived());
        Ok(final_reply(call.client, call.request, &outcome))
    }
}
