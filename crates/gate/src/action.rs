//! The kinds of action that pass the gate, and all that the gate knows of each kind.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use towline_base::Error;
use towline_identity::{Caller, Scope, agent_of};
use towline_proxy::Destination;
use towline_wire::Object;

use crate::Effect;

/// How the names of the actions that a rule can be about begin.
pub(crate) const RULED_PREFIXES: [&str; 9] =
    ["tool:", "mcp:", "run:", "agent:", "message:", "task:", "net:", "prp:write", "hook:"];
pub(crate) const NAMES: &str = "actions look like tool:SERVER/TOOL, mcp:SERVER/METHOD, run:RUNNER, agent:KIND, message:AGENT, task:start, task:merge, task:push, net:HOST:PORT, prp:write or hook:TOOL";

/// What a caller wants to do, in the same terms whichever door it came in by. It is stored and shown by its name, such as
/// `tool:git/git_reset`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Action {
    Tool {
        server: String,
        tool: String,
    },
    /// Any other MCP message than a tool call.
    Mcp {
        server: String,
        method: String,
    },
    Run {
        runner: String,
    },
    /// A tool of an agent that runs elsewhere, and acts by itself on the answer.
    Hook {
        tool: String,
    },
    /// What one of Towline's agents asks permission for, by ACP's kind of tool call.
    Agent {
        kind: String,
    },
    /// What one of Towline's agents asks a person to answer.
    Question {
        agent: String,
    },
    Message {
        agent: String,
    },
    Task(TaskAction),
    /// A connection out of a sandbox.
    Net(Destination),
    /// A write to a plan.
    PlanWrite,
    /// A plan's question to a person, by the code of its signal.
    Signal {
        code: String,
    },
    /// A new version of a file.
    Proposal {
        tool: String,
    },
    /// Letting clients have a server's new or changed tools.
    Pin {
        server: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TaskAction {
    Start,
    Merge,
    Push,
}

impl TaskAction {
    pub const ALL: [Self; 3] = [Self::Start, Self::Merge, Self::Push];

    fn as_str(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Merge => "merge",
            Self::Push => "push",
        }
    }
}

/// One caller's attempt at an action.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub caller: &'a Caller,
    pub action: &'a Action,
    /// Its arguments, as raw JSON.
    pub arguments: &'a str,
    /// The annotations of its tool, as raw JSON, if a rule reads them.
    pub annotations: Option<&'a str>,
}

impl<'a> Attempt<'a> {
    pub fn new(caller: &'a Caller, action: &'a Action, arguments: &'a str) -> Self {
        Self { caller, action, arguments, annotations: None }
    }

    /// What holds when no rule matches. With `None`, Towline has no opinion.
    pub fn default_effect(&self) -> Option<Effect> {
        if self.action.is_listed_host(self.arguments) {
            return Some(Effect::Allow);
        }
        let delivers = matches!(self.action, Action::Task(TaskAction::Merge | TaskAction::Push));
        if delivers && agent_of(&self.caller.name).is_some() { Some(Effect::Ask) } else { self.action.default_effect() }
    }
}

/// What a caller needs before the rules are asked.
pub(crate) enum Requirement<'a> {
    Server(&'a str),
    Runner(&'a str),
    Scope(Scope),
    /// The action comes through a run or a file, and not with a key.
    Nothing,
}

impl Action {
    /// What holds when no rule matches, unless [`Attempt::default_effect`] knows better.
    fn default_effect(&self) -> Option<Effect> {
        match self {
            Self::Tool { .. } | Self::Mcp { .. } | Self::Run { .. } | Self::Message { .. } | Self::PlanWrite => {
                Some(Effect::Allow)
            }
            Self::Task(_) => Some(Effect::Allow),
            Self::Hook { .. } => None,
            Self::Pin { .. } | Self::Net(_) => Some(Effect::Ask),
            Self::Agent { .. } | Self::Question { .. } | Self::Signal { .. } | Self::Proposal { .. } => {
                Some(Effect::Ask)
            }
        }
    }

    pub(crate) fn requirement(&self) -> Requirement<'_> {
        match self {
            Self::Tool { server, .. } | Self::Mcp { server, .. } => Requirement::Server(server),
            Self::Run { runner } => Requirement::Runner(runner),
            Self::Hook { .. } | Self::Proposal { .. } => Requirement::Scope(Scope::Tools),
            Self::Message { .. } => Requirement::Scope(Scope::Messages),
            Self::Task(_) => Requirement::Scope(Scope::Agents),
            Self::PlanWrite => Requirement::Scope(Scope::Prps),
            Self::Agent { .. } | Self::Question { .. } | Self::Signal { .. } | Self::Pin { .. } => Requirement::Nothing,
            Self::Net(_) => Requirement::Nothing,
        }
    }

    /// Whether it is a connection to a host that its sandbox lists, by its raw arguments.
    pub(crate) fn is_listed_host(&self, arguments: &str) -> bool {
        matches!(self, Self::Net(_)) && Object::or_empty(arguments).is_true("listed")
    }

    /// Says what approving it permits, where a person may take that for less than it is.
    pub fn caution(&self) -> Option<&'static str> {
        let words = "Towline can't see inside the connection. If you approve, the program can send anything that it can read to \
                     this host, and to any account there, until it or its task ends.";
        matches!(self, Self::Net(_)).then_some(words)
    }

    /// Whether it goes to a person, whatever the rules and the grants say.
    pub fn always_asks(&self) -> bool {
        matches!(self, Self::Proposal { .. } | Self::Question { .. } | Self::Signal { .. } | Self::Pin { .. })
    }

    /// Fails if a person can't edit its arguments, and says what to do instead.
    pub fn check_editable(&self) -> Result<(), Error> {
        let advice = match self {
            Self::Agent { .. } => "an agent takes only yes or no; reject this, with a note that says what to do",
            Self::Task(_) => "what a task does can't be edited; reject this, and say in the notes what should change",
            Self::Question { .. } | Self::Signal { .. } => "a question can't be edited; give the answer as notes",
            Self::Net(_) => "a connection can't be edited; reject this, with a note that says what to use instead",
            Self::Pin { .. } => "a server's tools can't be edited; to leave some out, list them under its exclude",
            _ => return Ok(()),
        };
        Err(Error::Invalid(advice.into()))
    }

    /// Whether its caller comes back for the outcome. Its approval then stays open until that has been delivered.
    pub(crate) fn delivers_outcome(&self) -> bool {
        matches!(self, Self::Tool { .. } | Self::Mcp { .. } | Self::Proposal { .. })
    }

    /// Whether its arguments hold a run's variables, which is where people are told to put secrets.
    pub(crate) fn may_hold_secrets(&self) -> bool {
        matches!(self, Self::Run { .. })
    }

    /// The keys that lead to a process's environment in its arguments. The system tells `http_proxy` from `HTTP_PROXY`,
    /// so both may stand there. What a tool makes of a member named `env` is not known.
    pub(crate) fn environment_path(&self) -> Option<&'static [&'static str]> {
        match self {
            Self::Agent { kind } if kind == "execute" => Some(&["raw", "rawInput", "env"]),
            Self::Run { .. } => Some(&["env"]),
            _ => None,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // `pad` honours a precision such as `{:.200}`, by which messages bound a name that a caller chose.
        formatter.pad(&self.name())
    }
}

impl Action {
    pub fn name(&self) -> String {
        let (kind, subject) = self.kind_and_subject();
        format!("{kind}:{subject}")
    }

    /// The part of its name after the colon.
    pub fn subject(&self) -> Cow<'_, str> {
        self.kind_and_subject().1
    }

    fn kind_and_subject(&self) -> (&'static str, Cow<'_, str>) {
        match self {
            Self::Tool { server, tool } => ("tool", format!("{server}/{tool}").into()),
            Self::Mcp { server, method } => ("mcp", format!("{server}/{method}").into()),
            Self::Run { runner } => ("run", runner.into()),
            Self::Hook { tool } => ("hook", tool.into()),
            Self::Agent { kind } => ("agent", kind.into()),
            Self::Question { agent } => ("question", agent.into()),
            Self::Message { agent } => ("message", agent.into()),
            Self::Task(action) => ("task", action.as_str().into()),
            Self::Net(destination) => ("net", destination.to_string().into()),
            Self::PlanWrite => ("prp", "write".into()),
            Self::Signal { code } => ("signal", code.into()),
            Self::Proposal { tool } => ("proposal", tool.into()),
            Self::Pin { server } => ("pin", server.into()),
        }
    }
}

impl FromStr for Action {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let invalid = || Error::Invalid(format!("this is no action; {NAMES}"));
        let (kind, subject) = name.split_once(':').ok_or_else(invalid)?;
        Ok(match (kind, subject.split_once('/')) {
            ("tool", Some((server, tool))) => Self::Tool { server: server.into(), tool: tool.into() },
            ("mcp", Some((server, method))) => Self::Mcp { server: server.into(), method: method.into() },
            ("run", _) => Self::Run { runner: subject.into() },
            ("hook", _) => Self::Hook { tool: subject.into() },
            ("agent", _) => Self::Agent { kind: subject.into() },
            ("question", _) => Self::Question { agent: subject.into() },
            ("message", _) => Self::Message { agent: subject.into() },
            ("task", _) => {
                Self::Task(TaskAction::ALL.into_iter().find(|action| action.as_str() == subject).ok_or_else(invalid)?)
            }
            ("net", _) => Self::Net(subject.parse().map_err(|_| invalid())?),
            ("prp", _) if subject == "write" => Self::PlanWrite,
            ("signal", _) => Self::Signal { code: subject.into() },
            ("proposal", _) => Self::Proposal { tool: subject.into() },
            ("pin", _) => Self::Pin { server: subject.into() },
            _ => return Err(invalid()),
        })
    }
}

impl From<Action> for String {
    fn from(action: Action) -> Self {
        action.name()
    }
}

impl TryFrom<String> for Action {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        name.parse()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn an_action_is_read_back_with_the_name_that_it_was_stored_by(
            name in "((tool|mcp):[a-z]{1,3}/|run:|hook:|agent:|question:|message:|signal:|proposal:|pin:)[a:/\n\\x00é]{0,6}|net:[a-z]{1,3}:[1-9]|prp:write|task:(start|merge|push)"
        ) {
            prop_assert_eq!(name.parse::<Action>().unwrap().name(), name);
        }
    }

    #[test]
    fn a_name_of_no_known_kind_is_refused() {
        for name in ["", "tool", "tool:git", "prp:read", "task:stop", "net:host", "shell:ls"] {
            assert!(name.parse::<Action>().is_err(), "{name}");
        }
    }
}
