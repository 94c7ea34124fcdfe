//! The steps from an agent's start to a session that takes prompts, folded from its run's log. No I/O.
//!
//! ```text
//! initialize ──> list hooks ──> session/new ──> set the mode ──> set the model ──> ready
//!                (Codex)         │    ▲         (if it differs)  (if one is named)
//!                                ▼    │
//!                             authenticate (if it asks for that)
//! ```
//!
//! Where there is an earlier conversation, `session/resume` or `session/load` takes the place of `session/new`.

use towline_wire::{Message, Object, RpcError, acp};

use crate::KnownAgent;
use crate::conversation::describe;
use crate::known::{LIST_HOOKS, PLAN, check_hooks};
use crate::selector::Selector;
use crate::setup::Setup;

/// The methods of the handshake's requests.
pub(crate) const METHODS: [&str; 9] = [
    acp::INITIALIZE,
    LIST_HOOKS,
    acp::NEW_SESSION,
    acp::RESUME_SESSION,
    acp::LOAD_SESSION,
    acp::AUTHENTICATE,
    acp::SET_MODE,
    acp::SET_MODEL,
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
    SetModel(String),
    SetOption {
        id: String,
        value: String,
    },
    /// A request has no answer yet.
    Wait,
    Ready,
    /// The text says what the agent did that leaves no way to go on.
    Fail(String),
    /// The text says which of its settings it can't have, so that another start would fail too.
    Refuse(String),
}

/// A request that has no answer yet.
struct OpenRequest {
    id: String,
    method: String,
    /// This is the config option that it sets.
    option: Option<String>,
    /// This is the mode, the model or the option's value that it sets.
    value: Option<String>,
}

#[derive(Default)]
pub(crate) struct Handshake {
    open: Option<OpenRequest>,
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
    mode_option: Option<String>,
    /// Its answer to the request to set the mode.
    mode_outcome: Option<Result<(), String>>,
    pub(crate) model: Selector,
    collaboration: Selector,
    fault: Option<String>,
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
        if let Some(refusal) = &setup.refusal {
            return Step::Refuse(refusal.clone());
        }
        // A mode may come with a model of its own, so the model is last.
        self.mode_step(setup)
            .or_else(|| self.collaboration_step(setup))
            .or_else(|| self.model_step(setup))
            .unwrap_or(Step::Ready)
    }

    fn mode_step(&self, setup: &Setup) -> Option<Step> {
        let mode = setup.mode.clone()?;
        let is_asking_mode = setup.gated().is_some_and(|known| known.asking_mode() == mode);
        match (&self.mode_outcome, &self.mode_option) {
            (Some(Ok(())), _) => None,
            (None, _) if self.first_mode == setup.mode => None,
            (None, Some(id)) => Some(Step::SetOption { id: id.clone(), value: mode }),
            (None, None) => Some(Step::SetMode(mode)),
            (Some(Err(error)), _) if is_asking_mode => Some(Step::Refuse(format!(
                "it can't be made to ask: it refused the mode \"{mode}\": {error}. {WAY_OUT}"
            ))),
            (Some(Err(error)), _) => Some(Step::Refuse(format!("it refused the mode \"{mode}\": {error}"))),
        }
    }

    fn collaboration_step(&self, setup: &Setup) -> Option<Step> {
        let value = setup.collaboration.clone()?;
        match (&self.collaboration.outcome, &self.collaboration.option) {
            (Some(Ok(())), _) => None,
            (Some(Err(error)), _) => Some(Step::Refuse(format!("it refused the mode \"{value}\": {error}"))),
            (None, Some(id)) => Some(Step::SetOption { id: id.clone(), value }),
            (None, None) => Some(Step::Refuse(format!("it has no mode \"{value}\", and may be too old"))),
        }
    }

    fn model_step(&self, setup: &Setup) -> Option<Step> {
        let model = setup.model.clone()?;
        let selector = &self.model;
        let may_have_it = selector.offers(&model) || self.known.is_some_and(KnownAgent::takes_unlisted_models);
        match (&selector.outcome, &selector.option) {
            (Some(Ok(())), _) => None,
            (Some(Err(error)), _) => {
                Some(Step::Refuse(format!("it refused the model \"{model:.100}\" ({error}); {}", selector.advice())))
            }
            (None, _) if !may_have_it => {
                Some(Step::Refuse(format!("it has no model \"{model:.100}\"; {}", selector.advice())))
            }
            (None, Some(id)) => Some(Step::SetOption { id: id.clone(), value: model }),
            (None, None) => Some(Step::SetModel(model)),
        }
    }

    /// Whether its session was made ready in the mode for planning, and is no longer in that.
    pub(crate) fn has_left_plan(&self, setup: &Setup) -> bool {
        let is_plan = |mode: &Option<String>| mode.as_deref() == Some(PLAN);
        (is_plan(&setup.mode) || is_plan(&setup.collaboration))
            && !is_plan(&self.mode)
            && !is_plan(&self.collaboration.current)
            && self.step(setup) == Step::Ready
    }

    pub(crate) fn can_steer(&self) -> bool {
        let hello = Object::or_empty(self.hello.as_deref().unwrap_or_default());
        hello.child("_meta").child("steering").is_true("supported")
    }

    pub(crate) fn takes_images(&self) -> bool {
        let hello = Object::or_empty(self.hello.as_deref().unwrap_or_default());
        hello.child("agentCapabilities").child("promptCapabilities").is_true("image")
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
        self.session.is_none() && self.open.as_ref().is_none_or(|open| !OPENING_METHODS.contains(&open.method.as_str()))
    }

    pub(crate) fn note_sent(&mut self, request: &Message) {
        self.sent += 1;
        let params = request.params();
        if OPENING_METHODS.contains(&request.method()) {
            self.requested_session = params.string("sessionId").map(String::from);
            self.replays_history = request.method() == acp::LOAD_SESSION;
        }
        self.open = Some(OpenRequest {
            id: request.id().into(),
            method: request.method().into(),
            option: params.string("configId").map(String::from),
            value: ["modeId", "modelId", "value"].into_iter().find_map(|name| params.string(name)).map(String::from),
        });
    }

    /// Returns the id of the request that is open.
    pub(crate) fn awaited(&self) -> Option<&str> {
        self.open.as_ref().map(|open| open.id.as_str())
    }

    /// Takes the answer to the request that is open.
    pub(crate) fn note_answer(&mut self, outcome: Result<&str, RpcError>) {
        let Some(request) = self.open.take() else { return };
        let method = request.method.as_str();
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
            (acp::SET_MODE | acp::SET_MODEL | acp::SET_CONFIG_OPTION, outcome) => self.note_setting(&request, outcome),
            (_, Err(error)) if method == acp::AUTHENTICATE || error.code == acp::AUTH_REQUIRED => {
                self.fault = Some(format!("it is not signed in: {}", describe(&error)));
            }
            (_, Err(error)) => self.fault = Some(format!("it refused {method}: {}", describe(&error))),
            (_, Ok(_)) => {}
        }
    }

    fn note_setting(&mut self, request: &OpenRequest, answer: Result<&str, RpcError>) {
        let sets = |selector: &Selector| request.option.is_some() && request.option == selector.option;
        let (current, outcome) = if request.method == acp::SET_MODEL || sets(&self.model) {
            (&mut self.model.current, &mut self.model.outcome)
        } else if sets(&self.collaboration) {
            (&mut self.collaboration.current, &mut self.collaboration.outcome)
        } else {
            (&mut self.mode, &mut self.mode_outcome)
        };
        match answer {
            Ok(result) => {
                *outcome = Some(Ok(()));
                current.clone_from(&request.value);
                self.note_options(&Object::or_empty(result));
            }
            Err(error) => *outcome = Some(Err(describe(&error))),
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
        } else if let Some(selector) = Selector::of_option(result, "mode") {
            self.mode_option = selector.option;
            self.mode = selector.current;
        }
        self.model = Selector::of_model(result);
        self.collaboration = Selector::of_option(result, "collaboration_mode").unwrap_or_default();
        self.first_mode.clone_from(&self.mode);
    }

    /// Takes the modes and the model from an object that may have `configOptions`.
    pub(crate) fn note_options(&mut self, holder: &Object) {
        if let Some(selector) = Selector::of_option(holder, "mode") {
            self.mode = selector.current;
        }
        if let Some(selector) = Selector::of_option(holder, "model") {
            self.model.current = selector.current;
        }
        if let Some(selector) = Selector::of_option(holder, "collaboration_mode") {
            self.collaboration.current = selector.current;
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;
    use towline_keeper::Program;

    use super::*;
    use crate::Settings;

    /// Returns the setup and the first step after its session has opened. The config lets it do anything.
    fn with_chosen_mode(command: &str, mode: &str) -> (Setup, Step) {
        let settings = Settings {
            program: Program { command: command.into(), ..Program::default() },
            role: None,
            mode: Some("anything".into()),
            chosen_mode: Some(mode.into()),
            budget: None,
            model: None,
            auth_method: None,
            scopes: [].into(),
            searches_tools: false,
            start_timeout: Duration::ZERO,
            interrupt_timeout: Duration::ZERO,
            silence_timeout: None,
            silence_warning: Duration::ZERO,
            background_timeout: Duration::ZERO,
            attempts: 1,
        };
        let setup = Setup::new(&settings, settings.known());
        let mut handshake = Handshake { hello: Some("{}".into()), ..Handshake::default() };
        handshake.note_session(&Object::or_empty(&json!({"sessionId": "s"}).to_string()));
        let step = handshake.step(&setup);
        (setup, step)
    }

    #[test]
    fn a_chosen_mode_keeps_the_agent_asking_or_is_refused_with_the_modes_that_do() {
        let (setup, step) = with_chosen_mode("claude-agent-acp", "acceptEdits");
        assert!(setup.is_gated && step == Step::SetMode("acceptEdits".into()));

        let (setup, _) = with_chosen_mode("codex-acp", "plan");
        assert!(setup.is_gated);
        assert_eq!((setup.mode.as_deref(), setup.collaboration.as_deref()), (Some("read-only"), Some("plan")));

        for (command, mode, advice) in [
            ("claude-agent-acp", "bypassPermissions", "only in these: default, acceptEdits, plan"),
            ("gemini", "autoEdit", "only in these: default, plan"),
            ("opencode", "build", "only in these: towline"),
            ("other", "plan", "only its config can set one"),
        ] {
            let (_, step) = with_chosen_mode(command, mode);
            assert!(matches!(&step, Step::Refuse(why) if why.ends_with(advice)), "{step:?}");
        }
    }
}
