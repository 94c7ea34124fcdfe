//! How one run of an agent is made to ask. It is settled when the run starts, and stored for the next daemon.

use serde::{Deserialize, Serialize};
use towline_keeper::Program;
use towline_wire::acp::ToolCall;

use crate::{KnownAgent, Message, Settings};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Setup {
    pub(crate) known: Option<KnownAgent>,
    /// Towline has made it ask about every tool call.
    pub(crate) is_gated: bool,
    /// The mode that its session is put into.
    pub(crate) mode: Option<String>,
    /// How it signs in, if it says that it must.
    pub(crate) auth_method: Option<String>,
    /// What may keep it from asking all the same. This follows its name in a warning.
    pub(crate) weakness: Option<String>,
    /// The session of an earlier run, which this one is to go on with.
    pub(crate) earlier_session: Option<String>,
}

impl Settings {
    /// The agent that its command starts, if Towline knows that one.
    pub fn known(&self) -> Option<KnownAgent> {
        KnownAgent::of_program(&self.program)
    }

    /// The agent, if Towline makes it ask about every tool call. A `mode` in the config leaves that to the agent.
    fn gated(&self, known: Option<KnownAgent>) -> Option<KnownAgent> {
        known.filter(|known| self.mode.as_deref().is_none_or(|mode| mode == known.asking_mode()))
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
        Self {
            known,
            is_gated: gated.is_some(),
            mode: settings.mode.clone().or(gated.map(|known| known.asking_mode().into())),
            auth_method: settings.auth_method.clone().or(usual_auth.map(String::from)),
            weakness,
            earlier_session: None,
        }
    }

    /// For a run that has a session already, and was not made to ask when it started. Only its mode can be set now.
    pub(crate) fn belated(settings: &Settings, known: Option<KnownAgent>) -> Self {
        let mut setup = Self::new(settings, known);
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
            program.env.insert("TOWLINE_URL".into(), url.into());
            program.env.insert("TOWLINE_TOKEN".into(), token.into());
        }
        Ok(program)
    }

    /// The blocks of a message's prompt. Agents obey a prompt such as `/logout` without their model or the gate, so
    /// such a text is put behind other words, unless its sender may steer the agent.
    pub(crate) fn prompt(&self, message: &Message) -> Vec<String> {
        let text = &message.text;
        if message.may_command {
            return vec![text.clone()];
        }
        // JavaScript's `trim` also takes off a byte-order mark.
        let start = text.trim_start_matches(|character: char| character.is_whitespace() || character == '\u{feff}');
        let mut blocks = if start.starts_with(['/', '$']) {
            vec![format!("A message from {}, as plain text:\n\n{text}", message.caller)]
        } else {
            vec![text.clone()]
        };
        // It looks for mentions in the last block alone.
        if self.known.is_some_and(|known| known.reads_mentions_in(text)) {
            blocks.push("(End of the message.)".into());
        }
        blocks
    }
}
