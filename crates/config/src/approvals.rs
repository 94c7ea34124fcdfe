//! The tables `[approvals]` and `[[notify]]`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use towline_keeper::Program;
use towline_notify::{Format, Target, WebhookSecret};
use towline_proposals::Tool;

use crate::programs::{resolve, resolve_all};
#[cfg(test)]
use crate::reference::{OneOf, default_word, names_of};
use crate::values::{EnvValue, Headers, HttpUrl, Time, header_pairs, nonzero_u32};

#[derive(Clone, Default)]
pub struct ProposalSettings {
    pub queues: Vec<PathBuf>,
    pub(crate) tools: BTreeMap<Tool, ProposalTool>,
    /// Each sandbox's `hosts_file`, by the name of the sandbox's owner.
    hosts_files: BTreeMap<String, PathBuf>,
}

impl ProposalSettings {
    pub(crate) fn set_hosts_files(&mut self, hosts_files: BTreeMap<String, PathBuf>) {
        self.hosts_files = hosts_files;
    }

    /// Says what happens to a proposal from the caller of this name. An allowlist with no `apply` of its own is written
    /// to a `hosts_file`, if it is about one.
    pub fn of(&self, tool: Tool, caller: &str) -> ProposalTool {
        let configured = self.tools.get(&tool).cloned().unwrap_or_default();
        if tool != Tool::PipelockBlock || configured.apply.is_some() {
            return configured;
        }
        let Some(file) = self.hosts_file_for(caller, configured.current.as_ref()) else { return configured };
        // The file is written in place, since a sandbox that is running could not read one that took its place.
        let mut apply = towline_runs::shell();
        apply.args.push(r#"cat > "$HOSTS_FILE""#.into());
        apply.env.insert("HOSTS_FILE".into(), file.to_string_lossy().into_owned());
        ProposalTool { current: Some(file.clone()), apply: Some(apply) }
    }

    /// That is the `current` file, or else an agent's own. For any other caller it is the only one that there is.
    fn hosts_file_for(&self, caller: &str, current: Option<&PathBuf>) -> Option<&PathBuf> {
        let mut files = self.hosts_files.values();
        if current.is_some() {
            return files.find(|file| Some(*file) == current);
        }
        if towline_identity::agent_of(caller).is_some() {
            return self.hosts_files.get(caller);
        }
        let first = files.next()?;
        files.all(|other| other == first).then_some(first)
    }
}

#[derive(Clone, Default)]
pub struct ProposalTool {
    /// The file as it is now, for a diff.
    pub current: Option<PathBuf>,
    pub apply: Option<Program>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Approvals {
    /// How long one call waits for a person's decision before it is answered "pending". Common clients give up after 60
    /// seconds.
    pub(crate) hold: Time,
    /// How long an approval waits for its decision. It then waits as long again to be used, and keeps its result for as
    /// long again.
    pub(crate) expire: Time,
    /// The folders in which sandboxed agents that can't reach the daemon leave the files that they propose.
    #[cfg_attr(test, schemars(title = "list of paths"))]
    queues: Vec<PathBuf>,
    /// A sandboxed agent can propose a new version of the file that blocks it, and a person decides. This table says
    /// what happens to the proposals of one tool, which is `cred-proxy-block`, `pipelock-block` or `capability-block`.
    ///
    /// ```toml
    /// [approvals.proposals.pipelock-block]
    /// current = "/etc/pipelock/allowlist"
    /// apply = "cat > /etc/pipelock/allowlist && systemctl reload pipelock"
    /// ```
    #[cfg_attr(test, schemars(with = "BTreeMap<String, Proposal>", extend("propertyNames" = names_of::<Tool>())))]
    proposals: BTreeMap<Tool, Proposal>,
}

impl Default for Approvals {
    fn default() -> Self {
        Self { hold: Time::seconds(50), expire: Time::hours(24), queues: Vec::new(), proposals: BTreeMap::new() }
    }
}

impl Approvals {
    pub(crate) fn into_proposals(self, base: &Path) -> ProposalSettings {
        let mut tools = BTreeMap::new();
        for (tool, proposal) in self.proposals {
            tools.insert(tool, proposal.into_settings(base));
        }
        ProposalSettings { queues: resolve_all(base, &self.queues), tools, hosts_files: BTreeMap::new() }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Proposal {
    /// The file as it is now. With this, the person who decides sees a diff.
    #[cfg_attr(test, schemars(title = "path"))]
    current: Option<PathBuf>,
    /// A shell command that applies an approved proposal. It is run once, with the approved text on its standard input
    /// and the queue's folder in `TOWLINE_QUEUE`, and it gets ten minutes.
    apply: Option<String>,
}

impl Proposal {
    fn into_settings(self, base: &Path) -> ProposalTool {
        let current = self.current.map(|path| resolve(base, &path));
        let apply = self.apply.map(|script| Program {
            args: vec!["-c".into(), script],
            cwd: Some(base.into()),
            ..towline_runs::shell()
        });
        ProposalTool { current, apply }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Notify {
    /// The URL to which each notification is posted.
    url: HttpUrl,
    /// What is posted: JSON for a webhook of your own, text for ntfy, or a message for an incoming webhook of Slack.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "OneOf<Format>", extend("default" = default_word::<Format>())))]
    format: Format,
    /// Signs JSON notifications as Standard Webhooks specifies. Make one with `openssl rand -base64 32`. The prefix
    /// `whsec_` is optional, and text that is not base64 is used as the key itself.
    #[cfg_attr(test, schemars(with = "Option<EnvValue>"))]
    secret: Option<Secret>,
    /// More HTTP headers to send, such as `Authorization`.
    #[serde(default)]
    headers: Headers,
    /// How often one notification is tried. The delays double from a second to ten minutes.
    #[serde(default = "default_attempts")]
    attempts: NonZeroU32,
}

fn default_attempts() -> NonZeroU32 {
    nonzero_u32(12)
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
    fn from(notify: Notify) -> Self {
        Self {
            url: notify.url.0.into(),
            format: notify.format,
            secret: notify.secret.map(|secret| secret.0),
            headers: header_pairs(notify.headers).collect(),
            attempts: notify.attempts.get(),
        }
    }
}
