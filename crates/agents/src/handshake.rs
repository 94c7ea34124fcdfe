//! The steps from an agent's start to a session that takes prompts, folded from its run's log. No I/O.
//!
//! ```text
//! initialize ──> list hooks ──> session/new ──> set the mode ──> ready
//!                (Codex)         │    ▲         (if it differs)
//!                                ▼    │
//!                             authenticate (if it asks for that)
//! ```
//!
//! Where there is an earlier conversation, `session/resume` or `session/load` takes the place of `session/new`.

use towline_wire::{Message, Object, RpcError, acp};

use crate::KnownAgent;
use crate::conversation::describe;
use crate::known::{LIST_HOOKS, check_hooks};
use crate::setup::Setup;

/// The methods of the handshake's requests, which are their ids too.
pub(crate) const METHODS: [&str; 8] = [
    acp::INITIALIZE,
    LIST_HOOKS,
    acp::NEW_SESSION,
    acp::RESUME_SESSION,
    acp::LOAD_SESSION,
    acp::AUTHENTICATE,
    acp::SET_MODE,
    acp::SET_CONFIG_OPTION,
];

const OPENING_METHODS: [&str; 3] = [acp::NEW_SESSION, acp::RESUME_SESSION, acp::LOAD_SESSION];

/// How to run an agent that Towline can't make ask.
const WAY_OUT: &str = "To run it in one of its own modes, in which it may not ask, set \"mode\" in its config";

/// What is to be done next.
#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    Initialize,
    ListHooks,
    NewSession,
    /// The earlier session is to be opened again, by this method.
    Resume(&'static str),
    Authenticate(String),
    SetMode(String),
    /// A request has no answer yet.
    Wait,
    Ready,
    /// The text says what the agent did that leaves no way to go on.
    Fail(String),
}

#[derive(Default)]
pub(crate) struct Handshake {
    /// The method of the request that has no answer yet.
    open: Option<String>,
    /// How many requests have been sent.
    pub(crate) sent: u32,
    /// The raw result of `initialize`.
    pub(crate) hello: Option<String>,
    /// The agent, by the name that it gives itself there.
    pub(crate) known: Option<KnownAgent>,
    /// The raw list of hooks, or why there is none.
    hooks: Option<Result<String, String>>,
    /// What it said when it wanted to be signed in first.
    sign_in_error: Option<String>,
    has_authenticated: bool,
    pub(crate) session: Option<String>,
    /// This is the session that it was asked to open again.
    requested_session: Option<String>,
    /// It was asked to load that session, and so replays its history.
    pub(crate) replays_history: bool,
    /// It has refused to open that session.
    pub(crate) has_lost_conversation: bool,
    /// The mode in which its session began, and the one that it is in now.
    pub(crate) first_mode: Option<String>,
    pub(crate) mode: Option<String>,
    /// The id of its config option for the mode, if it has that and no `modes`.
    pub(crate) mode_option: Option<String>,
    requested_mode: Option<String>,
    /// Its answer to the request to set the mode.
    mode_outcome: Option<Result<(), String>>,
    fault: Option<String>,
}

/// The id and the value of the config option for the mode, in an object that may have `configOptions`.
fn mode_option(holder: &Object) -> Option<(String, String)> {
    let mut options = holder.elements("configOptions").into_iter().map(Object::or_empty);
    let option = options.find(|option| option.string("category").as_deref() == Some("mode"))?;
    Some((option.string("id")?.into(), option.string("currentValue")?.into()))
}

impl Handshake {
    pub(crate) fn step(&self, setup: &Setup) -> Step {
        if let Some(fault) = &self.fault {
            return Step::Fail(fault.clone());
        }
        if self.open.is_some() {
            return Step::Wait;
        }
        let Some(hello) = &self.hello else { return Step::Initialize };
        if setup.gated() == Some(KnownAgent::Codex) {
            let Some(hooks) = &self.hooks else { return Step::ListHooks };
            if let Err(cause) = hooks.as_deref().map_err(String::clone).and_then(check_hooks) {
                return Step::Fail(format!("it can't be made to ask: {cause}. {WAY_OUT}"));
            }
        }
        if self.session.is_none() {
            let Some(error) = &self.sign_in_error else {
                return match (&setup.earlier_session, self.resuming_method()) {
                    (Some(_), Some(method)) => Step::Resume(method),
                    _ => Step::NewSession,
                };
            };
            return match auth_method(hello, setup) {
                Some(method) if !self.has_authenticated => Step::Authenticate(method),
                _ => Step::Fail(format!("it is not signed in: {error}")),
            };
        }
        let Some(mode) = &setup.mode else { return Step::Ready };
        match &self.mode_outcome {
            None if self.first_mode.as_ref() == Some(mode) => Step::Ready,
            None => Step::SetMode(mode.clone()),
            Some(Ok(())) => Step::Ready,
            Some(Err(error)) if setup.is_gated => {
                Step::Fail(format!("it can't be made to ask: it refused the mode \"{mode}\": {error}. {WAY_OUT}"))
            }
            Some(Err(error)) => Step::Fail(format!("it refused the mode \"{mode}\": {error}")),
        }
    }

    /// Returns the method by which the agent can open an earlier session, if it has one.
    pub(crate) fn resuming_method(&self) -> Option<&'static str> {
        let capabilities = Object::or_empty(self.hello.as_deref()?).child("agentCapabilities");
        if capabilities.child("sessionCapabilities").object("resume").is_some() {
            Some(acp::RESUME_SESSION)
        } else if capabilities.is_true("loadSession") {
            Some(acp::LOAD_SESSION)
        } else {
            None
        }
    }

    /// Whether it has been asked to open an earlier session, and has not done so.
    pub(crate) fn is_resuming(&self) -> bool {
        self.requested_session.is_some() && self.session.is_none()
    }

    /// Whether the request that opens a session, which hands over the agent's token, may still have to be sent.
    pub(crate) fn needs_token(&self) -> bool {
        self.session.is_none() && self.open.as_deref().is_none_or(|open| !OPENING_METHODS.contains(&open))
    }

    pub(crate) fn note_sent(&mut self, request: &Message) {
        self.sent += 1;
        self.open = Some(request.method().into());
        let params = request.params();
        if OPENING_METHODS.contains(&request.method()) {
            self.requested_session = params.string("sessionId").map(String::from);
            self.replays_history = request.method() == acp::LOAD_SESSION;
        }
        self.requested_mode = params.string("modeId").or(params.string("value")).map(String::from);
    }

    /// Takes the answer to the request whose id is `method`.
    pub(crate) fn note_answer(&mut self, method: &str, outcome: Result<&str, RpcError>) {
        if self.open.take_if(|open| open == method).is_none() {
            return;
        }
        match (method, outcome) {
            (acp::INITIALIZE, Ok(result)) => self.note_hello(result),
            (LIST_HOOKS, Ok(result)) => self.hooks = Some(Ok(result.into())),
            (LIST_HOOKS, Err(error)) => {
                self.hooks = Some(Err(format!("it can't list its hooks, and may be too old: {}", describe(&error))));
            }
            (_, Ok(result)) if OPENING_METHODS.contains(&method) => self.note_session(&Object::or_empty(result)),
            (_, Err(error)) if OPENING_METHODS.contains(&method) && error.code == acp::AUTH_REQUIRED => {
                self.sign_in_error = Some(describe(&error));
            }
            (acp::RESUME_SESSION | acp::LOAD_SESSION, Err(error)) => {
                self.has_lost_conversation = true;
                self.fault = Some(format!("it could not resume its conversation: {}", describe(&error)));
            }
            (acp::AUTHENTICATE, Ok(_)) => {
                self.has_authenticated = true;
                self.sign_in_error = None;
            }
            (acp::SET_MODE | acp::SET_CONFIG_OPTION, Ok(result)) => {
                self.mode_outcome = Some(Ok(()));
                self.mode = self.requested_mode.clone();
                self.note_options(&Object::or_empty(result));
            }
            (acp::SET_MODE | acp::SET_CONFIG_OPTION, Err(error)) => self.mode_outcome = Some(Err(describe(&error))),
            (_, Err(error)) if method == acp::AUTHENTICATE || error.code == acp::AUTH_REQUIRED => {
                self.fault = Some(format!("it is not signed in: {}", describe(&error)));
            }
            (_, Err(error)) => self.fault = Some(format!("it refused {method}: {}", describe(&error))),
            (_, Ok(_)) => {}
        }
    }

    fn note_hello(&mut self, result: &str) {
        let hello = Object::or_empty(result);
        match hello.get("protocolVersion") {
            Some(acp::VERSION) => {
                self.hello = Some(result.into());
                self.known = hello.child("agentInfo").string("name").and_then(|name| KnownAgent::named(&name));
            }
            other => {
                let version = other.unwrap_or("missing");
                self.fault = Some(format!("it does not speak ACP version 1: its protocolVersion is {version:.40}"));
            }
        }
    }

    fn note_session(&mut self, result: &Object) {
        let Some(session) = result.string("sessionId").map(String::from).or(self.requested_session.clone()) else {
            self.fault = Some("it does not speak ACP: its new session has no sessionId".into());
            return;
        };
        self.session = Some(session);
        if let Some(mode) = result.child("modes").string("currentModeId") {
            self.mode = Some(mode.into());
        } else if let Some((id, mode)) = mode_option(result) {
            self.mode_option = Some(id);
            self.mode = Some(mode);
        }
        self.first_mode.clone_from(&self.mode);
    }

    /// Takes the mode from an object that may have `configOptions`.
    pub(crate) fn note_options(&mut self, holder: &Object) {
        if let Some((_, mode)) = mode_option(holder) {
            self.mode = Some(mode);
        }
    }
}

/// A way to sign in that needs no person. Most other ways open a browser, and then wait.
fn auth_method(hello: &str, setup: &Setup) -> Option<String> {
    if setup.auth_method.is_some() || setup.known.is_some() {
        return setup.auth_method.clone();
    }
    let methods = Object::or_empty(hello).elements("authMethods").into_iter().map(Object::or_empty);
    // A client does one of the type `terminal` by running a program.
    let methods = methods.filter(|method| method.string("type").as_deref() != Some("terminal"));
    let ids: Vec<_> = methods.filter_map(|method| method.string("id")).collect();
    let by_key = ids.iter().find(|id| id.to_ascii_lowercase().contains("key"));
    match (by_key, ids.as_slice()) {
        (Some(id), _) | (None, [id]) => Some(id.to_string()),
        (None, _) => None,
    }
}
