//! The tables of the config file that concern approvals, and the warnings about rules.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use towline_gate::{Format, Target, WebhookSecret};
use towline_keeper::Program;
use towline_proposals::Tool;
use towline_wire::acp::ToolCall;

use super::Config;
use super::programs::resolve;
use super::values::{EnvValue, HeaderName, HttpUrl, Time};
use crate::proposals::{Settings, ToolSettings};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Approvals {
    pub(super) hold: Option<Time>,
    pub(super) expire: Option<Time>,
    queues: Vec<PathBuf>,
    proposals: BTreeMap<Tool, Proposal>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Proposal {
    current: Option<PathBuf>,
    /// Shell text.
    apply: Option<String>,
}

impl Approvals {
    pub(super) fn into_proposals(self, base: &Path) -> Settings {
        let tool = |Proposal { current, apply }| {
            let shell =
                |text| Program { args: vec!["-c".into(), text], cwd: Some(base.into()), ..towline_runs::shell() };
            ToolSettings { current: current.map(|path| resolve(base, &path)), apply: apply.map(shell) }
        };
        let queues = self.queues.iter().map(|queue| resolve(base, queue)).collect();
        Settings { queues, tools: self.proposals.into_iter().map(|(name, settings)| (name, tool(settings))).collect() }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Notify {
    url: HttpUrl,
    #[serde(default)]
    format: Format,
    secret: Option<Secret>,
    #[serde(default)]
    headers: BTreeMap<HeaderName, EnvValue>,
    attempts: Option<NonZeroU32>,
}

#[derive(Deserialize)]
#[serde(try_from = "EnvValue")]
struct Secret(WebhookSecret);

impl TryFrom<EnvValue> for Secret {
    type Error = &'static str;

    fn try_from(text: EnvValue) -> Result<Self, Self::Error> {
        text.0.parse().map(Self)
    }
}

impl From<Notify> for Target {
    fn from(Notify { url, format, secret, headers, attempts }: Notify) -> Self {
        let headers = headers.into_iter().map(|(name, value)| (name.0, value.0)).collect();
        Self {
            url: url.0.into(),
            format,
            secret: secret.map(|secret| secret.0),
            headers,
            attempts: attempts.map_or(12, NonZeroU32::get),
        }
    }
}

impl Config {
    /// What can be told without asking a server for its tools.
    pub(super) fn gate_warnings(&self) -> impl Iterator<Item = String> {
        let servers = self.gateway.servers.keys().flat_map(|name| [format!("tool:{name}/"), format!("mcp:{name}/")]);
        let prefixes: Vec<_> = servers.chain(["hook:".into()]).collect();
        let runners = self.runs.runners.keys();
        let kinds = ToolCall::KINDS.into_iter().filter(|_| !self.agents.is_empty()).map(|kind| format!("agent:{kind}"));
        let messages = self.agents.keys().map(|agent| format!("message:{agent}"));
        let actions: Vec<_> = runners
            .map(|runner| format!("run:{runner}"))
            .chain(kinds)
            .chain(messages)
            .chain(["prp:write".into()])
            .collect();
        let rules = self.gate.rules.iter().filter(move |(_, rule)| {
            !prefixes.iter().any(|prefix| rule.on.may_match_under(prefix))
                && !actions.iter().any(|action| rule.on.matches(action))
        });
        let unsigned =
            self.gate.notify.iter().filter(|target| target.format == Format::Json && target.secret.is_none());
        let unsigned = unsigned.map(|_| "a JSON webhook has no secret, so it is not signed".to_owned());
        rules
            .map(|(rule, _)| match rule.on.starts_with("agent:") && !self.agents.is_empty() {
                true => format!("{rule} matches no kind of request; those are {}", ToolCall::KINDS.join(", ")),
                false => format!("{rule} matches no configured server, runner or agent"),
            })
            .chain(unsigned)
    }
}
