//! One client request on its way through a server and back, in any pairing of eras. No request is ever sent twice
//! unless the server or the client asks for that.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::timeout;
use towline_wire::{Era, Hello, Message, Object, Reply, RpcError, json, meta, translate};

use super::Server;
use super::continuation::Resumption;
use super::pool::{Lease, Pool};
use crate::upstream::{Connection, Purpose, ServerRequest, Update, UpstreamRequest};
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

/// A call whose request has gone to a process.
pub(super) struct SentCall {
    pub(super) lease: Lease,
    pub(super) upstream: UpstreamRequest,
    /// The server wanted to use this capability, and the client lacks it.
    pub(super) missing_capability: Option<&'static str>,
}

pub(super) enum Step {
    Replied(Message),
    /// The server asks a stateless client, which can answer only by retrying.
    Asked(ServerRequest),
}

/// Hands a client's own cancellation to the upstream request if the call is dropped while it waits.
struct CancelGuard<'a> {
    upstream: &'a mut UpstreamRequest,
    outbox: &'a Outbox,
    armed: bool,
}

impl Drop for CancelGuard<'_> {
    fn drop(&mut self) {
        if self.armed {
            self.upstream.cancel_with(self.outbox.cancellation());
        }
    }
}

impl Call<'_> {
    pub(super) async fn forward(&self, pool: &Arc<Pool>) -> Result<Reply, RpcError> {
        let mut new_params = None;
        let required_process = match self.resumption()? {
            Resumption::Parked(parked) => return Box::pin(self.resume(*parked)).await,
            Resumption::Retry { process, params } => {
                new_params = Some(params);
                pool.find(|connection| connection.id == process)
            }
            Resumption::None => self.task_holder(pool)?,
        };
        let launcher = &self.server.launcher;
        let mut turn = None;
        if launcher.queue.is_limited() && waits_its_turn(self.request.method()) {
            turn = Box::pin(launcher.turn()).await?;
        }
        let mut lease = match required_process {
            Some(lease) => lease,
            None => pool.least_busy().await?,
        };
        lease.turn = turn;
        let mut sent = self.send(lease, new_params.as_deref()).await?;
        let response = match self.step(&mut sent).await? {
            Step::Asked(asked) => return self.park(sent, vec![asked]),
            Step::Replied(response) => response,
        };
        if let Some(session) = self.client.session()
            && sent.lease.connection.hello().era() == Era::Modern
        {
            return Box::pin(self.supply_input(session, sent, response)).await;
        }
        self.finish(&sent, &response)
    }

    /// Finds the process that holds the task which the request is about. Someone else's task is as unknown as none.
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
    async fn send(&self, lease: Lease, params: Option<&str>) -> Result<SentCall, RpcError> {
        let connection = &lease.connection;
        let method = self.request.method();
        if self.client.asked_log_level().is_some() {
            connection.want_logs();
        }
        // A list is the same for everyone, so asking for one leaves nothing of the caller's in the process.
        if List::asked_by(method).is_none() {
            connection.add_caller(self.client);
        }
        let purpose = if translate::takes_input(method) { Purpose::CallWithInput } else { Purpose::Call };
        let text = |id| self.upstream_text(connection.hello(), id, params);
        let upstream = self.server.launcher.in_time(connection.send(Some(self.client), purpose, text)).await?;
        Ok(SentCall { lease, upstream, missing_capability: None })
    }

    /// Makes the request as the server gets it, with the connection's `id` and the `_meta` of the server's era.
    fn upstream_text(&self, hello: &Hello, id: u64, new_params: Option<&str>) -> String {
        let params = match new_params {
            Some(raw) => Object::or_empty(raw),
            None => self.request.params(),
        };
        let takes_log_level = hello.era() == Era::Modern && hello.offers("logging");
        let log_level = if takes_log_level { self.client.log_level() } else { None };
        let new_meta =
            translate::request_meta(&params.child("_meta"), self.client.profile(), log_level, hello.era(), id);
        let edited = match new_meta {
            None => None,
            Some(meta) if meta == "{}" => Some(params.edit().remove("_meta").finish()),
            Some(meta) => Some(params.edit().set("_meta", meta).finish()),
        };
        self.request.rewrite(Some(&id.to_string()), edited.as_deref().or(new_params))
    }

    /// Passes on what the server sends until the call has to act.
    pub(super) async fn step(&self, sent: &mut SentCall) -> Result<Step, RpcError> {
        let launcher = &self.server.launcher;
        self.outbox.mark_forwarded();
        let mut guard = CancelGuard { upstream: &mut sent.upstream, outbox: self.outbox, armed: true };
        let step = loop {
            let Ok(update) = timeout(launcher.settings.timeout, guard.upstream.next()).await else {
                if sent.lease.connection.awaits(self.client) {
                    continue;
                }
                break Err(launcher.timeout_error());
            };
            match update {
                Update::Replied(response) => break Ok(Step::Replied(response)),
                Update::Failed(error) => break Err(error),
                Update::Notified(message) => self.pass_on(message),
                Update::Answered => {}
                Update::Asked(asked) => {
                    if let Some(session) = self.client.session() {
                        asked.relay(session, self.outbox);
                    } else if let Some(needed) = asked.capability_missing_in(self.client.profile()) {
                        sent.missing_capability = Some(needed);
                        asked.refuse(needed);
                    } else if is_input_request(asked.request().method()) {
                        break Ok(Step::Asked(asked));
                    } else {
                        asked.refuse("to answer this method");
                    }
                }
            }
        };
        guard.armed = false;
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

    /// Turns a stateless server's `input_required` into requests to a session's client, and retries with the answers.
    async fn supply_input(
        &self,
        session: &Arc<Session>,
        mut sent: SentCall,
        mut response: Message,
    ) -> Result<Reply, RpcError> {
        for _ in 0..MAX_ROUNDS {
            let result = Object::or_empty(response.outcome().unwrap_or_default());
            if !translate::wants_input(&result) {
                return self.finish(&sent, &response);
            }
            let requests: Vec<_> = result.child("inputRequests").iter().collect();
            let answers = try_join_all(requests.iter().map(|(_, request)| self.ask(session, request))).await?;
            let responses = if answers.is_empty() {
                tokio::time::sleep(POLL).await;
                None
            } else {
                let keys = requests.iter().map(|(key, _)| key);
                Some(json::object(keys.zip(answers)))
            };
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
        let method = request.string("method").unwrap_or_default();
        let params = request.child("params");
        if let Some(needed) = session.profile().lacks(&method, &params) {
            return Err(RpcError::missing_capability(needed));
        }
        let question = session.ask(self.outbox, |id| {
            if params.string("mode").as_deref() == Some("url") {
                let params = params.edit().default("elicitationId", json::quote(id)).finish();
                Message::compose(Some(id), &method, &params)
            } else {
                Message::compose(Some(id), &method, params.text())
            }
        });
        match question.answer().await?.outcome() {
            Ok(result) => Ok(result.to_owned()),
            Err(error) => Err(RpcError::internal(format!("the client refused {method}: {error}"))),
        }
    }

    /// Turns the server's response into the client's reply.
    pub(super) fn finish(&self, sent: &SentCall, response: &Message) -> Result<Reply, RpcError> {
        let connection = &sent.lease.connection;
        let outcome = response.outcome();
        if let Some(needed) = sent.missing_capability
            && is_failure(&outcome)
        {
            return Err(RpcError::missing_capability(needed));
        }
        let result = match outcome {
            Ok(result) => result,
            Err(error) => return self.finish_with_error(connection, response, error),
        };
        let edited = self.edit_result(connection, result)?;
        let result = edited.as_deref().unwrap_or(result);
        let revision = self.client.profile().revision;
        let translated = translate::result(self.request.method(), result, connection.hello(), revision);
        Ok(response.reply_to(self.request.id(), translated.or(edited).as_deref()))
    }

    fn finish_with_error(
        &self,
        connection: &Connection,
        response: &Message,
        error: RpcError,
    ) -> Result<Reply, RpcError> {
        if let Some(reply) = self.url_elicitation(connection, &error) {
            return reply;
        }
        match translate::error(self.request.method(), error, connection.hello().era(), self.client.era()) {
            Some(translated) => Err(translated),
            None => Ok(response.reply_to(self.request.id(), None)),
        }
    }

    /// Makes Towline's own changes to a raw result, or returns `None` if there are none.
    ///
    /// The plain call between two peers of the old era is the hot path, and reads nothing inside the result.
    fn edit_result(&self, connection: &Connection, raw: &str) -> Result<Option<String>, RpcError> {
        if self.request.method() == "tasks/list" {
            return Ok(Some(connection.own_tasks(self.client.owner(), &Object::or_empty(raw))));
        }
        if self.request.method() == "tools/list"
            && let Some(screened) = self.screen_tools(connection, &Object::or_empty(raw))?
        {
            return Ok(Some(screened));
        }
        if connection.hello().era() == Era::Modern {
            let result = Object::or_empty(raw);
            if translate::wants_input(&result) {
                return Ok(Some(self.wrap_state(connection, &result)?));
            }
        }
        Ok(None)
    }
}

/// A list must not wait behind the calls, nor a request about a task behind its task.
fn waits_its_turn(method: &str) -> bool {
    List::asked_by(method).is_none() && !method.starts_with("tasks/")
}

/// Whether a server's request can be put to a stateless client as one of `inputRequests`.
fn is_input_request(method: &str) -> bool {
    matches!(method, "sampling/createMessage" | "elicitation/create" | "roots/list")
}

/// Whether a response is an error, or a tool's result that reports one.
fn is_failure(outcome: &Result<&str, RpcError>) -> bool {
    match outcome {
        Ok(result) => Object::or_empty(result).is_true("isError"),
        Err(_) => true,
    }
}
