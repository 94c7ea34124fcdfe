//! How one run of an agent is made to ask. It is settled when the run starts, and stored for the next daemon.

use serde::{Deserialize, Serialize};
use towline_keeper::Program;
use towline_wire::acp::ToolCall;

use crate::known::PLAN;
use crate::status::Supervision;
use crate::{KnownAgent, Settings};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Setup {
    pub(crate) known: Option<KnownAgent>,
    /// Towline has made it ask about every tool call.
    pub(crate) is_gated: bool,
    /// The mode that its session is put into.
    pub(crate) mode: Option<String>,
    /// The way to collaborate that its session is given besides.
    pub(crate) collaboration: Option<String>,
    pub(crate) model: Option<String>,
    /// It searches for the servers' tools, in place of listing them all.
    pub(crate) searches_tools: bool,
    /// Why it must get no prompt, if the mode that was chosen for it is not safe.
    pub(crate) refusal: Option<String>,
    /// How it signs in, if it says that it must.
    pub(crate) auth_method: Option<String>,
    /// What may keep it from asking all the same. This follows its name in a warning.
    pub(crate) weakness: Option<String>,
    /// The session of an earlier run, which this one is to go on with.
    pub(crate) earlier_session: Option<String>,
    /// Where it reaches the daemon, if its sandbox has a network of its own.
    pub(crate) daemon_url: Option<String>,
}

impl Settings {
    /// The agent that its command starts, if Towline knows that one.
    pub fn known(&self) -> Option<KnownAgent> {
        KnownAgent::of_program(&self.program)
    }

    /// The agent, if Towline makes it ask about every tool call. A `mode` in the config leaves that to the agent,
    /// and a chosen mode never does.
    fn gated(&self, known: Option<KnownAgent>) -> Option<KnownAgent> {
        if self.chosen_mode.is_some() {
            return known;
        }
        known.filter(|known| self.mode.as_deref().is_none_or(|mode| mode == known.asking_mode()))
    }

    /// Fails if the agent would act unasked in its `chosen_mode`. The error names the modes that can be chosen.
    pub fn check_chosen_mode(&self, known: Option<KnownAgent>) -> Result<(), String> {
        let Some(chosen) = &self.chosen_mode else { return Ok(()) };
        let refusal = format!("the mode \"{chosen:.100}\" can't be chosen");
        match known.map(KnownAgent::choosable_modes) {
            Some(modes) if modes.contains(&chosen.as_str()) => Ok(()),
            Some(modes) => {
                Err(format!("{refusal}, since Towline can make the agent ask only in these: {}", modes.join(", ")))
            }
            None if self.mode.as_ref() == Some(chosen) => Ok(()),
            None => Err(format!(
                "{refusal}, since Towline does not know in which modes this agent asks; only its config can set one"
            )),
        }
    }

    /// Why it may act without asking, if it may. This follows its name in a warning.
    pub fn caveat(&self, known: Option<KnownAgent>) -> Option<String> {
        if self.gated(known).is_some() {
            return None;
        }
        let cause = match (known, &self.mode) {
            (Some(_), Some(mode)) => format!("has the mode \"{mode}\" in the config"),
            _ => "is not one that Towline knows".into(),
        };
        Some(format!("{cause}, so Towline can only gate what the agent chooses to ask"))
    }

    /// The kinds of action that it may take without asking.
    pub fn unasked_kinds(&self, known: Option<KnownAgent>) -> &'static [&'static str] {
        self.gated(known).map_or(&ToolCall::KINDS, KnownAgent::unasked_kinds)
    }
}

impl Setup {
    pub(crate) fn new(settings: &Settings, known: Option<KnownAgent>) -> Self {
        let gated = settings.gated(known);
        let usual_auth = known.and_then(|known| known.auth_method(&settings.program));
        let mut weakness = None;
        // Codex and opencode show whether they got what Towline gave them, and Gemini CLI does not.
        if gated == Some(KnownAgent::Gemini) && settings.known() != gated {
            let doubt = "is Gemini CLI behind another command. Unless that passes its arguments on, the agent reads files \
                         and runs some commands without asking; make its command \"gemini\"";
            weakness = Some(doubt.into());
        }
        let refusal = settings.check_chosen_mode(known).err();
        let asking_mode = gated.map(|known| known.asking_mode().to_owned());
        let (mode, collaboration) = match settings.chosen_mode.clone() {
            None => (settings.mode.clone().or(asking_mode), None),
            Some(_) if refusal.is_some() => (asking_mode, None),
            Some(chosen) if known.is_some_and(|known| known.collaborates_in(&chosen)) => (asking_mode, Some(chosen)),
            Some(chosen) => (Some(chosen), None),
        };
        Self {
            known,
            is_gated: gated.is_some(),
            mode,
            collaboration,
            model: settings.model.clone(),
            searches_tools: settings.searches_tools,
            refusal,
            auth_method: settings.auth_method.clone().or(usual_auth.map(String::from)),
            weakness,
            earlier_session: None,
            daemon_url: settings.program.network().and_then(|network| network.daemon_url()),
        }
    }

    /// For a run that goes on from where the earlier ones have left off.
    pub(crate) fn following(supervision: &Supervision, settings: &Settings, known: Option<KnownAgent>) -> Self {
        let mut settings = settings.clone();
        if supervision.has_left_plan
            && settings.chosen_mode.as_deref() == Some(PLAN)
            && let Some(known) = known
        {
            settings.chosen_mode = Some(known.asking_mode().into());
        }
        Self { earlier_session: supervision.session.clone(), ..Self::new(&settings, known) }
    }

    /// For a run that has a session already, and was not made to ask when it started. Only its mode can be set now.
    pub(crate) fn belated(settings: &Settings, known: Option<KnownAgent>) -> Self {
        let mut setup = Self { model: None, daemon_url: None, ..Self::new(settings, known) };
        if !setup.is_gated {
            return setup;
        }
        setup.is_gated = false;
        // Its mode comes with its plugin.
        if known == Some(KnownAgent::Opencode) {
            setup.mode = None;
        }
        let weakness = "was started by an earlier version of Towline, and does some things without asking until it is \
                        stopped and started again";
        Self { weakness: Some(weakness.into()), ..setup }
    }

    /// The agent, if it has been made to ask about every tool call.
    pub(crate) fn gated(&self) -> Option<KnownAgent> {
        if self.is_gated { self.known } else { None }
    }

    /// The program to start. Its hook, if it has one, reaches the daemon at `url` with `token`.
    pub(crate) fn program(&self, settings: &Settings, url: &str, token: &str) -> Result<Program, String> {
        let mut program = settings.program.clone();
        let Some(known) = self.gated() else { return Ok(program) };
        known.prepare(&mut program)?;
        if known.uses_hook() {
            let binary = towline_keeper::installed_binary().map_err(|error| error.to_string())?;
            program.env.insert("TOWLINE_BINARY".into(), binary.to_string_lossy().into_owned());
            program.env.insert("TOWLINE_URL".into(), self.daemon_url.as_deref().unwrap_or(url).into());
            program.env.insert("TOWLINE_TOKEN".into(), token.into());
        }
        Ok(program)
    }
}
