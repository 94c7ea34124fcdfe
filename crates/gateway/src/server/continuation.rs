//! `input_required` for stateless clients, and the `requestState` that leads their retry back.
//!
//! A server with sessions asks in mid-call, so its call is parked, still in flight, until the retry brings the answer.
//! A stateless server's own state is wrapped, so that the retry reaches the same process. Either way the state is
//! signed, expires, and opens only for the same owner and the same request.

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use towline_wire::{Era, Object, Reply, RpcError, canonical, code, content, json, translate};

use super::call::{Call, SentCall, Step};
use crate::client::ClientId;
use crate::upstream::{Connection, ServerRequest};

/// What a `requestState` holds.
#[derive(Serialize, Deserialize)]
struct RequestState {
    process: String,
    /// This counts seconds since 1970.
    expires: i64,
    next: Next,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Next {
    /// Go on with the parked call of this name.
    Resume(String),
    /// Send the request again, with the server's own raw state.
    Retry(Option<String>),
    /// Send it again as it first was, if the client accepted every question.
    Repeat,
}

pub(super) struct ParkedCall {
    pub(super) client: ClientId,
    sent: SentCall,
    unanswered: Vec<ServerRequest>,
    until: Instant,
}

impl ParkedCall {
    pub(super) fn has_expired(&self) -> bool {
        self.until <= Instant::now()
    }
}

pub(super) enum Resumption {
    None,
    Parked(Box<ParkedCall>),
    /// These raw params are to be sent, to this process if it still runs.
    Retry {
        process: String,
        params: String,
    },
}

impl Call<'_> {
    /// Finds out what this request continues.
    pub(super) fn resumption(&self) -> Result<Resumption, RpcError> {
        let params = self.request.params();
        if self.client.era() == Era::Legacy || !params.has("requestState") {
            return Ok(Resumption::None);
        }
        let RequestState { process, next, .. } = self.open_state(&params)?;
        match next {
            Next::Resume(name) => match self.server.parked.lock().remove(&name) {
                Some(parked) => Ok(Resumption::Parked(Box::new(parked))),
                None => Err(bad_state("was used already, or its call has ended")),
            },
            Next::Retry(server_state) => {
                let params = params.edit().put("requestState", server_state).finish();
                Ok(Resumption::Retry { process, params })
            }
            Next::Repeat => {
                if !params.child("inputResponses").iter().all(|(_, answer)| is_accepted(answer)) {
                    return Err(RpcError::internal("the request needs a step in the browser, which was declined"));
                }
                let params = params.edit().remove("requestState").remove("inputResponses").finish();
                Ok(Resumption::Retry { process, params })
            }
        }
    }

    /// Checks the signature and the age of the `requestState` in `params`, and reads it.
    fn open_state(&self, params: &Object) -> Result<RequestState, RpcError> {
        let foreign = || bad_state("was not made for this caller and this request");
        let binding = self.binding()?;
        let sealed = params.string("requestState").ok_or_else(foreign)?;
        let content = self.server.launcher.shared.signer.open(&self.context(&binding), &sealed).ok_or_else(foreign)?;
        let state: RequestState = serde_json::from_str(&content).map_err(|_| foreign())?;
        if state.expires < jiff::Timestamp::now().as_second() {
            return Err(bad_state("has expired"));
        }
        Ok(state)
    }

    /// Answers `input_required`, and keeps the call in flight for the retry.
    pub(super) fn park(&self, sent: SentCall, unanswered: Vec<ServerRequest>) -> Result<Reply, RpcError> {
        let shared = &self.server.launcher.shared;
        let requests = json::object(unanswered.iter().map(|asked| {
            let request = asked.request();
            (input_key(asked), input_request(request.method(), &request.params()))
        }));
        let name = shared.signer.unique();
        let reply = self.input_required(&sent.lease.connection, requests, Next::Resume(name.clone()))?;
        // On a shared process, a parked call keeps everyone else from being asked, so it gets less time.
        let time_limit = match sent.lease.connection.owner {
            Some(_) => shared.limits.session_idle,
            None => shared.limits.session_idle.min(self.server.settings().timeout),
        };
        let mut parked = self.server.parked.lock();
        if parked.len() >= shared.limits.calls {
            drop(parked);
            return Err(self.server.launcher.error("has too many calls that wait for input (limits.calls)"));
        }
        let until = Instant::now() + time_limit;
        parked.insert(name, ParkedCall { client: self.client.id(), sent, unanswered, until });
        Ok(reply)
    }

    /// Hands the retry's answers to the server, asks again for those that are missing, and goes on waiting.
    pub(super) async fn resume(&self, parked: ParkedCall) -> Result<Reply, RpcError> {
        let ParkedCall { mut sent, unanswered, .. } = parked;
        let answers = self.request.params().child("inputResponses");
        let mut missing = Vec::new();
        for mut asked in unanswered {
            if let Some(answer) = answers.object(&input_key(&asked)) {
                asked.answer(answer.text());
            } else if !asked.is_withdrawn() {
                missing.push(asked);
            }
        }
        if !missing.is_empty() {
            return self.park(sent, missing);
        }
        match self.step(&mut sent).await? {
            Step::Asked(asked) => self.park(sent, vec![asked]),
            Step::Replied(response) => self.finish(&sent, &response),
        }
    }

    /// Puts Towline's state around the server's own, in a stateless server's `input_required` result.
    pub(super) fn wrap_state(&self, connection: &Connection, result: &Object) -> Result<String, RpcError> {
        let server_state = result.get("requestState").map(str::to_owned);
        let state = self.seal(connection, Next::Retry(server_state))?;
        Ok(result.edit().set("requestState", state).finish())
    }

    /// Turns the error by which a 2025-11-25 server sends the user to a URL into `input_required` for a stateless
    /// client. Returns `None` for any other error or client.
    pub(super) fn url_elicitation(&self, connection: &Connection, error: &RpcError) -> Option<Result<Reply, RpcError>> {
        let client_can_retry = self.client.era() == Era::Modern && translate::takes_input(self.request.method());
        if !client_can_retry || error.code != code::URL_ELICITATION_REQUIRED {
            return None;
        }
        let data = Object::or_empty(error.data.as_deref()?);
        let elicitations: Vec<_> = data.elements("elicitations").into_iter().map(Object::or_empty).collect();
        let first = elicitations.first()?;
        if let Some(needed) = self.client.profile().lacks("elicitation/create", first) {
            return Some(Err(RpcError::missing_capability(needed)));
        }
        let requests = elicitations
            .iter()
            .enumerate()
            .map(|(index, params)| (format!("url-{index}"), input_request("elicitation/create", params)));
        Some(self.input_required(connection, json::object(requests), Next::Repeat))
    }

    fn input_required(&self, connection: &Connection, requests: String, next: Next) -> Result<Reply, RpcError> {
        let state = self.seal(connection, next)?;
        let result = json::object([
            ("resultType", r#""input_required""#),
            ("inputRequests", &requests),
            ("requestState", &state),
        ]);
        Ok(Reply::result(self.request.id(), &result))
    }

    /// Makes a raw `requestState`.
    fn seal(&self, connection: &Connection, next: Next) -> Result<String, RpcError> {
        let shared = &self.server.launcher.shared;
        let ttl = i64::try_from(shared.limits.session_idle.as_secs()).unwrap_or(i64::MAX);
        let expires = jiff::Timestamp::now().as_second().saturating_add(ttl);
        let state = RequestState { process: connection.id.clone(), expires, next };
        let content = serde_json::to_string(&state).map_err(|error| RpcError::internal(error.to_string()))?;
        let binding = self.binding()?;
        let sealed = shared.signer.seal(&self.context(&binding), &content);
        Ok(json::quote(&sealed))
    }

    /// Returns what a retry must repeat: the params, less what changes from round to round.
    fn binding(&self) -> Result<String, RpcError> {
        let params = self.request.params();
        let stable = params
            .edit()
            .remove("_meta")
            .remove("inputResponses")
            .remove("requestState")
            .default("arguments", "{}")
            .finish();
        match canonical(&stable) {
            // The server is at work on it already, so what is too large to read is bound by its very bytes.
            Err(content::Error::TooDeep | content::Error::TooWide) => Ok(stable),
            Err(error) => Err(RpcError::invalid_params(format!("the request can't be continued, because {error}"))),
            Ok(canonical) => Ok(canonical),
        }
    }

    fn context<'a>(&'a self, binding: &'a str) -> [&'a str; 5] {
        ["request", self.client.owner().as_str(), self.server.name(), self.request.method(), binding]
    }
}

fn bad_state(why: &str) -> RpcError {
    RpcError::invalid_params(format!("requestState {why}; send the request again without it"))
}

fn is_accepted(answer: &str) -> bool {
    Object::or_empty(answer).string("action").as_deref() == Some("accept")
}

/// Names a server's request in `inputRequests` and `inputResponses`.
fn input_key(asked: &ServerRequest) -> String {
    format!("ask-{}", asked.request().id().trim_matches('"'))
}

fn input_request(method: &str, params: &Object) -> String {
    json::object([("method", json::quote(method)), ("params", params.edit().remove("elicitationId").finish())])
}
