//! One client request on its way through a server and back, in any pairing of eras. No request is ever sent twice
//! unless the server or the client asks for that.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::timeout;
use towline_wire::{Era, Message, Object, Reply, RpcError, json, meta, translate};

use super::Server;
use super::continuation::Resumption;
use super::pool::{Lease, Pool};
use crate::upstream::{Ask, Flight, Purpose, Update};
use crate::{Client, List, Outbox, Session};

/// How often a stateless server may ask a session's client for input within one request.
const MAX_ROUNDS: u32 = 100;
/// The pause before a retry that a server wants with no input.
const POLL: Duration = Duration::from_millis(250);

pub(super) struct Call<'a> {
    pub(super) server: &'a Server,
    pub(super) client: &'a Client,
    pub(super) request: &'a Message,
    pub(super) outbox: &'a Arc<Outbox>,
}

/// A call's request upstream.
pub(super) struct Sent {
    pub(super) lease: Lease,
    pub(super) flight: Flight,
    /// A capability that the server wanted to use and the client lacks.
    pub(super) lacked: Option<&'static str>,
}

pub(super) enum Step {
    Replied(Message),
    /// The server asks a stateless client, which can answer only by retrying.
    Asked(Ask),
}

/// Hands a client's own cancellation to the flight if the call is dropped while it waits.
struct Waiting<'a>(&'a mut Flight, Option<&'a Outbox>);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if let Some(outbox) = self.1 {
            self.0.cancel_with(outbox.cancellation());
        }
    }
}

impl Call<'_> {
    pub(super) async fn forward(&self, pool: &Arc<Pool>) -> Result<Reply, RpcError> {
        let (process, params) = match self.resumption()? {
            Resumption::Parked(parked) => return Box::pin(self.resume(*parked)).await,
            Resumption::Retry { process, params } => (pool.find(|connection| connection.id == process), Some(params)),
            Resumption::None => (self.task_holder(pool)?, None),
        };
        // A list must not wait behind the calls, nor a request about a task behind its task.
        let queues = |method| List::asked_by(method).is_none() && !method.starts_with("tasks/");
        let launcher = &self.server.launcher;
        let turn = match launcher.queue.is_limited() && queues(self.request.method()) {
            true => Box::pin(launcher.turn()).await?,
            false => None,
        };
        let mut lease = match process {
            Some(lease) => lease,
            None => pool.least_busy().await?,
        };
        lease.turn = turn;
        let mut sent = self.send(lease, params.as_deref()).await?;
        match (self.step(&mut sent).await?, self.client.session()) {
            (Step::Asked(ask), _) => self.park(sent, vec![ask]),
            (Step::Replied(response), Some(session)) if sent.lease.connection.hello().era() == Era::Modern => {
                Box::pin(self.supply_input(session, sent, response)).await
            }
            (Step::Replied(response), _) => self.finish(&sent, &response),
        }
    }

    /// The process that holds the task which the request is about. Someone else's task is as unknown as none.
    fn task_holder(&self, pool: &Pool) -> Result<Option<Lease>, RpcError> {
        if !self.request.method().starts_with("tasks/") {
            return Ok(None);
        }
        let id = self.request.subject();
        let holder = pool.find(|connection| connection.has_task(self.client.owner(), id.as_deref()));
        if holder.is_none() && self.request.params().iter().any(|(key, _)| key.eq_ignore_ascii_case("taskId")) {
            return Err(RpcError::invalid_params("there is no such task; it may have ended with its server's process"));
        }
        Ok(holder)
    }

    /// Sends the request, with other raw params where given.
    async fn send(&self, lease: Lease, params: Option<&str>) -> Result<Sent, RpcError> {
        let (connection, client) = (&lease.connection, self.client);
        let hello = connection.hello();
        if client.asked_log_level().is_some() {
            connection.want_logs();
        }
        // A list is the same for everyone, so asking for one leaves nothing of the caller's in the process.
        if List::asked_by(self.request.method()).is_none() {
            connection.add_caller(client);
        }
        let text = |id: u64| {
            let given = params.map_or_else(|| self.request.params(), Object::or_empty);
            let level = (hello.era() == Era::Modern && hello.offers("logging")).then(|| client.log_level()).flatten();
            let meta = translate::request_meta(&given.child("_meta"), client.profile(), level, hello.era(), id);
            let edited = meta.map(|meta| given.edit().put("_meta", Some(meta).filter(|meta| meta != "{}")).finish());
            self.request.rewrite(Some(&id.to_string()), edited.as_deref().or(params))
        };
        let purpose =
            if translate::takes_input(self.request.method()) { Purpose::CallWithInput } else { Purpose::Call };
        let flight = self.server.launcher.in_time(connection.send(Some(client), purpose, text)).await?;
        Ok(Sent { lease, flight, lacked: None })
    }

    /// Passes on what the server sends until the call has to act.
    pub(super) async fn step(&self, sent: &mut Sent) -> Result<Step, RpcError> {
        let launcher = &self.server.launcher;
        self.outbox.mark_forwarded();
        let mut waiting = Waiting(&mut sent.flight, Some(self.outbox));
        let step = loop {
            match timeout(launcher.settings.timeout, waiting.0.next()).await {
                Ok(Update::Replied(response)) => break Ok(Step::Replied(response)),
                Ok(Update::Failed(error)) => break Err(error),
                Ok(Update::Notified(message)) => self.pass_on(message),
                Ok(Update::Asked(ask)) => {
                    let (method, params) = (ask.request().method(), ask.request().params());
                    match (self.client.session(), self.client.profile().lacks(method, &params)) {
                        (Some(session), _) => ask.relay(session, self.outbox),
                        (None, Some(needed)) => {
                            sent.lacked = Some(needed);
                            ask.refuse(needed);
                        }
                        (None, None)
                            if matches!(method, "sampling/createMessage" | "elicitation/create" | "roots/list") =>
                        {
                            break Ok(Step::Asked(ask));
                        }
                        (None, None) => ask.refuse("to answer this method"),
                    }
                }
                Ok(Update::Answered) => {}
                Err(_) if sent.lease.connection.awaits(self.client) => {}
                Err(_) => break Err(launcher.silence()),
            }
        };
        waiting.1 = None;
        step
    }

    fn pass_on(&self, notification: Message) {
        if notification.method() != "notifications/progress" {
            self.outbox.notify(notification.into_text());
        } else if let Some(token) = self.request.meta().get(meta::PROGRESS_TOKEN) {
            let params = notification.params().edit().set(meta::PROGRESS_TOKEN, token).finish();
            self.outbox.notify(notification.rewrite(None, Some(&params)));
        }
    }

    /// For a session's client and a stateless server: turns `input_required` into requests, and retries.
    async fn supply_input(
        &self,
        session: &Arc<Session>,
        mut sent: Sent,
        mut response: Message,
    ) -> Result<Reply, RpcError> {
        for _ in 0..MAX_ROUNDS {
            let result = Object::or_empty(response.outcome().unwrap_or_default());
            if !translate::wants_input(&result) {
                return self.finish(&sent, &response);
            }
            let requests: Vec<_> = result.child("inputRequests").iter().collect();
            let answers = try_join_all(requests.iter().map(|(_, request)| self.ask(session, request))).await?;
            let responses =
                (!answers.is_empty()).then(|| json::object(requests.iter().map(|(key, _)| key).zip(answers)));
            if responses.is_none() {
                tokio::time::sleep(POLL).await;
            }
            let params = self.request.params();
            let params =
                params.edit().put("inputResponses", responses).put("requestState", result.get("requestState")).finish();
            sent = self.send(sent.lease, Some(&params)).await?;
            let Step::Replied(next) = self.step(&mut sent).await? else { break };
            response = next;
        }
        Err(self.server.launcher.error(&format!("asked for input more than {MAX_ROUNDS} times in one request")))
    }

    /// Puts one of `inputRequests` to a session's client, and returns the raw result.
    async fn ask(&self, session: &Arc<Session>, request: &str) -> Result<String, RpcError> {
        let request = Object::or_empty(request);
        let (method, params) = (request.string("method").unwrap_or_default(), request.child("params"));
        if let Some(needed) = session.profile().lacks(&method, &params) {
            return Err(RpcError::missing_capability(needed));
        }
        let question = session.ask(self.outbox, |id| match params.string("mode").as_deref() {
            Some("url") => {
                Message::compose(Some(id), &method, &params.edit().default("elicitationId", json::quote(id)).finish())
            }
            _ => Message::compose(Some(id), &method, params.text()),
        });
        let answer = question.answer().await?;
        answer
            .outcome()
            .map(str::to_owned)
            .map_err(|error| RpcError::internal(format!("the client refused {method}: {error}")))
    }

    /// Turns the server's response into the client's reply.
    pub(super) fn finish(&self, sent: &Sent, response: &Message) -> Result<Reply, RpcError> {
        let (connection, id, method) = (&sent.lease.connection, self.request.id(), self.request.method());
        let (hello, outcome) = (connection.hello(), response.outcome());
        if let Some(needed) = sent
            .lacked
            .filter(|_| outcome.as_ref().is_ok_and(|raw| Object::or_empty(raw).is_true("isError")) || outcome.is_err())
        {
            return Err(RpcError::missing_capability(needed));
        }
        let raw = match outcome {
            Ok(raw) => raw,
            Err(error) => {
                if let Some(reply) = self.url_elicitation(connection, &error) {
                    return reply;
                }
                return translate::error(method, error, hello.era(), self.client.era())
                    .map_or_else(|| Ok(response.reply_to(id, None)), Err);
            }
        };
        // The plain call between two peers of the old era is the hot path, and reads nothing inside the result.
        let result = || Object::or_empty(raw);
        let own = match (method, hello.era()) {
            ("tasks/list", _) => Some(connection.own_tasks(self.client.owner(), &result())),
            (_, Era::Modern) if translate::wants_input(&result()) => Some(self.wrap_state(connection, &result())?),
            _ => None,
        };
        let translated =
            translate::result(method, own.as_deref().unwrap_or(raw), hello, self.client.profile().revision);
        Ok(response.reply_to(id, translated.or(own).as_deref()))
    }
}
