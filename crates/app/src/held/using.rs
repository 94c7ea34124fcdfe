//! The one use of a call's approval, and the answer that its caller or a repeat gets.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;
use towline_gate::{Approval, Settled, State, Use, UseTicket};
use towline_gateway::Client;
use towline_wire::{Era, Message, Object, Reply, RpcError, canonical, code, json, translate};

use super::{Call, Cancelling, Held, refusal, unknown};
use crate::{App, Error};

/// A use that has begun gets at least this long to answer, from the call's arrival. Clients give up at 60 s.
const PATIENCE: Duration = Duration::from_secs(55);

/// The uses that have asked their caller for input, by approval: the ticket, and the reply that asked.
pub(crate) type Continuations = Mutex<HashMap<String, (UseTicket, Message)>>;

impl App {
    /// Acts on an approval that has been decided. `running` is the reply for when that takes too long.
    pub(super) async fn use_approval(
        self: &Arc<Self>,
        call: &Call<'_>,
        mut cancelling: Cancelling<'_>,
        arrived: Instant,
        running: Reply,
    ) -> Result<Held, Error> {
        let (Call { client, request, outbox, .. }, id) = (call, cancelling.id.clone());
        let asked = self.continuations.lock().get(&id).map(|(_, asked)| asked.clone());
        let ticket = match asked {
            Some(asked)
                if request.params().get("requestState")
                    != Object::or_empty(asked.outcome().unwrap_or_default()).get("requestState") =>
            {
                return Ok(Held::Answered(asked.reply_to(request.id(), None)));
            }
            _ => self.continuations.lock().remove(&id).map(|(ticket, _)| ticket),
        };
        let (stop, stopped) = oneshot::channel();
        cancelling.using = Some(stop);
        // A reload may have replaced the server while the call waited.
        let server = self.gateway.server(call.server.name()).unwrap_or_else(|| call.server.clone());
        let (app, own) = (self.clone(), ((*client).clone(), (*request).clone(), (*outbox).clone(), id.clone()));
        let using = self.uses.spawn(async move {
            let (client, request, outbox, id) = own;
            let ticket = match ticket {
                Some(ticket) => Some(ticket),
                None => app.gate.begin_use(&id).await?,
            };
            let Some(ticket) = ticket else { return Ok(None) };
            Ok::<_, Error>(
                app.carry_out(
                    ticket,
                    Call { server: &server, client: &client, request: &request, outbox: &outbox },
                    stopped,
                )
                .await,
            )
        });
        let outcome = async {
            if let Some(interim) = using.await.map_err(|error| Error::Unavailable(error.to_string()))?? {
                return Ok(interim);
            }
            let settled = self.gate.use_ended(&id).await?;
            let Approval { state, r#use, error, .. } = &settled.approval;
            if state.allows() && *r#use == Use::Unused {
                return Ok(Reply::error(request.id(), &RpcError::internal(error.clone().unwrap_or_default())));
            }
            let delivery = self.gate.begin_delivery(&id).await?;
            outbox.on_delivery(move || delivery.arrived());
            Ok(answer(client, request, &settled))
        };
        tokio::time::timeout_at(arrived + self.config().hold.max(PATIENCE), outcome)
            .await
            .unwrap_or(Ok(running))
            .map(Held::Answered)
    }

    /// Sends an approved call, and commits how it went. Returns a reply only when the use is not over with it: the
    /// server asks for input, or the call never reached it.
    pub(super) async fn carry_out(
        &self,
        ticket: UseTicket,
        call: Call<'_>,
        stopped: oneshot::Receiver<()>,
    ) -> Option<Reply> {
        let Call { server, client, request, outbox } = call;
        let params = request.params();
        let edited = ticket.approval.final_arguments.as_ref().map(|arguments| match request.method() {
            "tools/call" => params.edit().set("arguments", arguments.get()).finish(),
            _ => ["_meta", "requestState", "inputResponses"]
                .into_iter()
                .fold(arguments.get().to_owned(), |edited, name| {
                    Object::or_empty(&edited).edit().put(name, params.get(name)).finish()
                }),
        });
        let sending = async {
            let request = Message::parse(request.rewrite(None, edited.as_deref())).map_err(|invalid| invalid.error)?;
            // A reload may have excluded the tool while the call waited.
            crate::mcp::offered_tool(server, &request)?;
            crate::mcp::call(ticket.permit(), server, client, &request, outbox).await
        };
        let outcome = tokio::select! {
            outcome = sending => outcome,
            Ok(()) = stopped => Err(RpcError::internal("its caller cancelled it")),
        };
        let (ended, result, error, interim) = match outcome {
            // A task is tried again only for want of its server, since nobody is there to mend anything else.
            Err(error)
                if !outbox.was_forwarded()
                    && !params.has("requestState")
                    && (ticket.job.is_none() || error.code == code::INTERNAL) =>
            {
                (Use::Unused, None, Some(error.message.clone()), Some(Reply::error(request.id(), &error)))
            }
            Err(error) if outbox.was_forwarded() && error.code == code::INTERNAL => {
                (Use::Unknown, None, Some(error.message), None)
            }
            Err(error) => (Use::Finished, Some(Reply::error(request.id(), &error).text), Some(error.message), None),
            Ok(reply) => match Message::parse(reply.text.clone()) {
                Ok(asked)
                    if ticket.job.is_none()
                        && asked.outcome().is_ok_and(|result| translate::wants_input(&Object::or_empty(result))) =>
                {
                    self.continuations.lock().insert(ticket.approval.id.clone(), (ticket, asked));
                    return Some(reply);
                }
                _ => (Use::Finished, Some(reply.text), None, None),
            },
        };
        self.gate.end_use(ticket, ended, result, error).await;
        interim
    }

    /// Gives up on the uses whose callers never brought the input that they were asked for.
    pub(crate) async fn abandon_continuations(self: Arc<Self>, patience: Duration) {
        let mut waiting = std::collections::HashSet::new();
        loop {
            tokio::time::sleep(patience).await;
            let stale: Vec<_> =
                self.continuations.lock().extract_if(|_, (_, asked)| waiting.contains(asked.text())).collect();
            for (_, (ticket, _)) in stale {
                self.gate
                    .end_use(
                        ticket,
                        Use::Unknown,
                        None,
                        Some("its caller never gave the input that it asked for".into()),
                    )
                    .await;
            }
            waiting = self.continuations.lock().values().map(|(_, asked)| asked.text().to_owned()).collect();
        }
    }
}

/// The reply that tells a caller how its approval ended.
pub(super) fn answer(client: &Client, request: &Message, Settled { approval, result, .. }: &Settled) -> Reply {
    let Some(response) = result.clone().and_then(|text| Message::parse(text).ok()) else {
        return refusal(
            client,
            request,
            &if approval.r#use == Use::Unused { approval.refusal() } else { unknown(approval) },
        );
    };
    let Ok(result) = response.outcome().map(Object::or_empty) else { return response.reply_to(request.id(), None) };
    // The model must learn that something else ran than it asked for.
    let edit = (approval.state == State::Modified).then(|| {
        let edited = approval.effective_arguments();
        format!("The approver changed the arguments to {}", canonical(edited).as_deref().unwrap_or(edited))
    });
    let remarks =
        edit.into_iter().chain(approval.notes.as_ref().map(|notes| format!("Notes from the approver: {notes}")));
    let remarks: Vec<_> = remarks.filter(|_| result.has("content")).map(|text| translate::text_block(&text)).collect();
    let content = (!remarks.is_empty())
        .then(|| json::array(result.elements("content").into_iter().chain(remarks.iter().map(String::as_str))));
    let edit = content.into_iter().fold(result.edit(), |edit, content| edit.set("content", content));
    // The repeat may come from a client of the other era.
    let edit = if client.era() == Era::Modern { edit.default("resultType", r#""complete""#) } else { edit };
    response.reply_to(request.id(), Some(&edit.finish()))
}
