//! `input_required` for stateless clients, and the `requestState` that leads their retry back.
//!
//! A server with sessions asks in mid-call, so its call is parked, still in flight, until the retry brings the answer.
//! A stateless server's own state is wrapped, so that the retry reaches the same process. Either way the state is
//! signed, expires, and opens only for the same owner and the same request.

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use towline_wire::{Era, Object, Reply, RpcError, canonical, code, content, json, translate};

use super::call::{Call, Sent, Step};
use crate::client::ClientId;
use crate::upstream::{Ask, Connection};

/// What a `requestState` holds.
#[derive(Serialize, Deserialize)]
struct State {
    process: String,
    /// Seconds since 1970.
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

pub(super) struct Parked {
    pub(super) client: ClientId,
    sent: Sent,
    asks: Vec<Ask>,
    until: Instant,
}

impl Parked {
    pub(super) fn has_expired(&self) -> bool {
        self.until <= Instant::now()
    }
}

pub(super) enum Resumption {
    None,
    Parked(Box<Parked>),
    /// The raw params to send, to this process if it still runs.
    Retry {
        process: String,
        params: String,
    },
}

impl Call<'_> {
    /// What this request continues.
    pub(super) fn resumption(&self) -> Result<Resumption, RpcError> {
        let params = self.request.params();
        if self.client.era() == Era::Legacy || !params.has("requestState") {
            return Ok(Resumption::None);
        }
        let refusal =
            |why: &str| RpcError::invalid_params(format!("requestState {why}; send the request again without it"));
        let (binding, signer) = (self.binding()?, &self.server.launcher.shared.signer);
        let state = params.string("requestState").and_then(|sealed| signer.open(&self.context(&binding), &sealed));
        let state = state.and_then(|state| serde_json::from_str(&state).ok());
        let State { process, expires, next } =
            state.ok_or_else(|| refusal("was not made for this caller and this request"))?;
        if expires < jiff::Timestamp::now().as_second() {
            return Err(refusal("has expired"));
        }
        let params = match next {
            Next::Resume(name) => {
                let parked = self
                    .server
                    .parked
                    .lock()
                    .remove(&name)
                    .ok_or_else(|| refusal("was used already, or its call has ended"))?;
                return Ok(Resumption::Parked(Box::new(parked)));
            }
            Next::Retry(state) => params.edit().put("requestState", state).finish(),
            Next::Repeat => {
                let accepted = |(_, answer)| Object::or_empty(answer).string("action").as_deref() == Some("accept");
                if !params.child("inputResponses").iter().all(accepted) {
                    return Err(RpcError::internal("the request needs a step in the browser, which was declined"));
                }
                params.edit().remove("requestState").remove("inputResponses").finish()
            }
        };
        Ok(Resumption::Retry { process, params })
    }

    /// Answers `input_required`, and keeps the call in flight for the retry.
    pub(super) fn park(&self, sent: Sent, asks: Vec<Ask>) -> Result<Reply, RpcError> {
        let shared = &self.server.launcher.shared;
        let requests =
            asks.iter().map(|ask| (key(ask), input_request(ask.request().method(), &ask.request().params())));
        let name = shared.signer.unique();
        let reply = self.input_required(&sent.lease.connection, json::object(requests), Next::Resume(name.clone()))?;
        let mut parked = self.server.parked.lock();
        if parked.len() >= shared.limits.calls {
            drop(parked);
            return Err(self.server.launcher.error("has too many calls that wait for input (limits.calls)"));
        }
        // On a shared process, a parked call keeps everyone else from being asked, so it gets less time.
        let patience = match sent.lease.connection.owner {
            Some(_) => shared.limits.session_idle,
            None => shared.limits.session_idle.min(self.server.launcher.settings.timeout),
        };
        parked.insert(name, Parked { client: self.client.id(), sent, asks, until: Instant::now() + patience });
        Ok(reply)
    }

    /// Hands the retry's answers to the server, asks again for those that are missing, and goes on waiting.
    pub(super) async fn resume(&self, Parked { mut sent, asks, .. }: Parked) -> Result<Reply, RpcError> {
        let answers = self.request.params().child("inputResponses");
        let mut missing = Vec::new();
        for mut ask in asks {
            match answers.object(&key(&ask)) {
                Some(answer) => ask.answer(answer.text()),
                None if ask.is_withdrawn() => {}
                None => missing.push(ask),
            }
        }
        if !missing.is_empty() {
            return self.park(sent, missing);
        }
        match self.step(&mut sent).await? {
            Step::Asked(ask) => self.park(sent, vec![ask]),
            Step::Replied(response) => self.finish(&sent, &response),
        }
    }

    /// A stateless server's `input_required` result, with Towline's state around the server's own.
    pub(super) fn wrap_state(&self, connection: &Connection, result: &Object) -> Result<String, RpcError> {
        let state = self.seal(connection, Next::Retry(result.get("requestState").map(str::to_owned)))?;
        Ok(result.edit().set("requestState", state).finish())
    }

    /// The error by which a 2025-11-25 server sends the user to a URL, as `input_required` for a stateless client.
    pub(super) fn url_elicitation(&self, connection: &Connection, error: &RpcError) -> Option<Result<Reply, RpcError>> {
        let applies = self.client.era() == Era::Modern && translate::takes_input(self.request.method());
        let data = Object::or_empty(
            error.data.as_deref().filter(|_| applies && error.code == code::URL_ELICITATION_REQUIRED)?,
        );
        let wanted: Vec<_> = data.elements("elicitations").into_iter().map(Object::or_empty).collect();
        if let Some(needed) = self.client.profile().lacks("elicitation/create", wanted.first()?) {
            return Some(Err(RpcError::missing_capability(needed)));
        }
        let requests = wanted
            .iter()
            .enumerate()
            .map(|(n, params)| (format!("url-{n}"), input_request("elicitation/create", params)));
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

    /// A raw `requestState`.
    fn seal(&self, connection: &Connection, next: Next) -> Result<String, RpcError> {
        let shared = &self.server.launcher.shared;
        let life = i64::try_from(shared.limits.session_idle.as_secs()).unwrap_or(i64::MAX);
        let state = State {
            process: connection.id.clone(),
            expires: jiff::Timestamp::now().as_second().saturating_add(life),
            next,
        };
        let state = serde_json::to_string(&state).map_err(|error| RpcError::internal(error.to_string()))?;
        Ok(json::quote(&shared.signer.seal(&self.context(&self.binding()?), &state)))
    }

    /// What a retry must repeat: the params, less what changes from round to round.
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
            read => read
                .map_err(|error| RpcError::invalid_params(format!("the request can't be continued, because {error}"))),
        }
    }

    fn context<'a>(&'a self, binding: &'a str) -> [&'a str; 5] {
        ["request", self.client.owner().as_str(), self.server.name(), self.request.method(), binding]
    }
}

fn key(ask: &Ask) -> String {
    format!("ask-{}", ask.request().id().trim_matches('"'))
}

fn input_request(method: &str, params: &Object) -> String {
    json::object([("method", json::quote(method)), ("params", params.edit().remove("elicitationId").finish())])
}
