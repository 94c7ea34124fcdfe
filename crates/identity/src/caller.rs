//! Callers, their scopes, and the roles that bundle scopes.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use towline_base::{CallerId, Denial, TaskId};
use utoipa::ToSchema;

/// This goes before an agent's name in that of its key, and of its runs' runner.
pub const AGENT: &str = "agent:";

/// Returns the agent that a key or a runner of this name belongs to.
pub fn agent_of(name: &str) -> Option<&str> {
    name.strip_prefix(AGENT)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Tools,
    Read,
    Metrics,
    Run,
    Approve,
    Agents,
    Messages,
    Prps,
    Admin,
}

pub type Scopes = BTreeSet<Scope>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Viewer,
    Agent,
    Approver,
    Operator,
    Admin,
}

impl Role {
    pub fn scopes(self) -> Scopes {
        use Scope::{Admin, Agents, Approve, Messages, Metrics, Prps, Read, Run, Tools};
        match self {
            Self::Viewer => [Read, Metrics].into(),
            Self::Agent => [Tools].into(),
            Self::Approver => [Read, Approve].into(),
            Self::Operator => [Tools, Read, Metrics, Run, Approve, Agents, Messages, Prps].into(),
            Self::Admin => {
                let mut scopes = Self::Operator.scopes();
                scopes.insert(Admin);
                scopes
            }
        }
    }
}

impl FromStr for Scope {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(name.into_deserializer())
    }
}

impl FromStr for Role {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(name.into_deserializer())
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Who is calling. It is plain data, so that it can be stored with what it asked for or handed to another node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    /// The key's id, which outlives any of its tokens and is never given to another key.
    pub id: CallerId,
    pub name: String,
    pub scopes: Scopes,
    pub reach: Reach,
    #[serde(default)]
    pub origin: Origin,
    /// The task that it acts for. A task's agent has a key of its own, but the agent's name, so the same rules hold.
    #[serde(default)]
    pub task: Option<Arc<TaskSite>>,
}

/// A task, and where its agent works.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TaskSite {
    #[schema(value_type = String)]
    pub id: TaskId,
    /// Its checkout, which rules call `./`.
    #[schema(value_type = String)]
    pub folder: PathBuf,
}

/// Returns the name of the key of an agent, or of one of its tasks.
pub fn agent_key_name(agent: &str, task: Option<&TaskId>) -> String {
    match task {
        Some(task) => format!("{AGENT}{agent}/{task}"),
        None => format!("{AGENT}{agent}"),
    }
}

/// What a caller says of itself, besides its key.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The name of the program that uses the key, such as an MCP client.
    pub client: Option<String>,
    /// The absolute path of the folder that it works in, which rules call `./`.
    pub workspace: Option<PathBuf>,
}

impl Origin {
    /// How many characters of a client's name are kept.
    const MAX_CLIENT: usize = 64;

    /// Notes the name that a client gives itself. People read that beside the key's name, so it is cut short, and all
    /// but letters, digits and a few marks become `_`.
    pub fn name_client(&mut self, name: &str) {
        let mut plain = String::with_capacity(Self::MAX_CLIENT);
        for character in name.trim().chars().take(Self::MAX_CLIENT) {
            let is_plain = character.is_alphanumeric() || " -./@".contains(character);
            plain.push(if is_plain && !towline_base::misleads(character) { character } else { '_' });
        }
        self.client = if plain.is_empty() { None } else { Some(plain) };
    }
}

/// What a caller is narrowed to. Null is no limit.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Reach {
    /// The only servers that it may call.
    pub servers: Option<BTreeSet<String>>,
    /// The only runners on which it may start and steer runs.
    pub runners: Option<BTreeSet<String>>,
}

impl Caller {
    /// The id and name of all callers without a key.
    pub(crate) const ANONYMOUS: &str = "anonymous";

    /// The name of the daemon, for what it does by itself.
    pub const DAEMON: &str = "towline";

    /// This starts the id of each caller that is a sandbox.
    pub(crate) const SANDBOX: &str = "sandbox:";

    /// Makes a caller whose name is its id.
    pub fn named(name: &str, scopes: Scopes) -> Self {
        Self {
            id: CallerId::new(name),
            name: name.into(),
            scopes,
            reach: Reach::default(),
            origin: Origin::default(),
            task: None,
        }
    }

    /// Makes the caller that a sandbox's connections come from. `name` is such as `agent:dev` or `server:git`.
    ///
    /// It has no key, and is the same for each start of its program, so a new start finds the approval of an earlier one.
    pub fn of_sandbox(name: &str, task: Option<TaskSite>) -> Self {
        let id = match &task {
            Some(task) => format!("{}{name}/{}", Self::SANDBOX, task.id),
            None => format!("{}{name}", Self::SANDBOX),
        };
        Self { id: CallerId::from(id), task: task.map(Arc::new), ..Self::named(name, [].into()) }
    }

    pub fn task_id(&self) -> Option<&TaskId> {
        self.task.as_ref().map(|task| &task.id)
    }

    /// Says whose its messages and tasks are. An agent gets a new key at each start, so that goes by the key's name.
    pub fn owner(&self) -> String {
        match agent_of(&self.name) {
            Some(agent) => agent_key_name(agent, self.task_id()),
            None => self.id.to_string(),
        }
    }

    pub fn daemon() -> Self {
        Self::named(Self::DAEMON, [].into())
    }

    pub fn require_server(&self, server: &str) -> Result<(), Denial> {
        self.require(Scope::Tools)?;
        self.require_among(self.reach.servers.as_ref(), "server", server)
    }

    pub fn require_runner(&self, runner: &str) -> Result<(), Denial> {
        self.require(Scope::Run)?;
        self.require_among(self.reach.runners.as_ref(), "runner", runner)
    }

    fn require_among(&self, allowed: Option<&BTreeSet<String>>, kind: &str, name: &str) -> Result<(), Denial> {
        let Some(allowed) = allowed else { return Ok(()) };
        if allowed.contains(name) {
            return Ok(());
        }
        let key = &self.name;
        let allowed = allowed.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        Err(Denial::Refused(format!(
            "the key \"{key}\" can't use the {kind} \"{name:.100}\"; it is narrowed to: {allowed}"
        )))
    }

    /// Says whose things it sees: everyone's (`None`) with the scope `read`, and its own with the scope for `making` them.
    pub fn visible_owner(&self, making: Scope) -> Result<Option<&CallerId>, Denial> {
        match self.require(Scope::Read) {
            Ok(()) => Ok(None),
            Err(_) if self.scopes.contains(&making) => Ok(Some(&self.id)),
            Err(denial) => Err(denial),
        }
    }

    pub fn is_anonymous(&self) -> bool {
        &*self.id == Self::ANONYMOUS
    }

    pub fn require(&self, scope: Scope) -> Result<(), Denial> {
        if self.scopes.contains(&scope) {
            return Ok(());
        }
        let caller =
            if self.is_anonymous() { "a caller without a key".into() } else { format!("the key \"{}\"", self.name) };
        let advice = if self.name.starts_with(crate::jwt::PREFIX) {
            "a token gets its scopes from its own claim, or through jwt.map".into()
        } else {
            format!("use a key that has it (towline key create NAME --scope {scope})")
        };
        Err(Denial::Scope { caller, scope: scope.to_string(), advice })
    }
}
