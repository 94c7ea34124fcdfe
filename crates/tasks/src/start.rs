//! Starts a task: checks the request, asks the gate, and commits the task together with its first message.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use towline_agents::{Attachment, AttachmentInfo, MessageRequest, TaskAddress, TaskMessage, task_queue};
use towline_base::{Denial, Error, TaskId, blocking, finish};
use towline_gate::{Action, Admission, Ask, Attempt, Door, Effect, TaskAction};
use towline_git::Source;
use towline_identity::{Caller, Scope, TaskSite};
use towline_runs::DEFAULT_RUNNER;
use towline_store::{Alongside, AuditEntry};
use utoipa::ToSchema;

use crate::budget::Budget;
use crate::confinement::require_readable_objects;
use crate::record::{Phase, Progress, Record};
use crate::worker::Order;
use crate::{Configured, Task, TaskReason, TaskState, Tasks, from_git};

const MAX_TITLE: usize = 120;
const MAX_TEXT: usize = 2000;
/// So many characters of its title go into the name of a task's branch.
const MAX_SLUG: usize = 32;
/// The most bytes of a check, of a set-up command, and of each name in a request.
const MAX_COMMAND: usize = 8 << 10;
const MAX_NAME: usize = 1 << 10;
const MAX_CHECK_ATTEMPTS: u32 = 100;
/// So many tasks may wait for a place, or for the approval of their start.
const MAX_IN_LINE: usize = 100;

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskRequest {
    /// What the agent is to do. It gets this unchanged.
    pub text: String,
    /// This can be left out where the config has only one agent.
    pub agent: Option<String>,
    /// A name from `[repos]`, or the absolute path of a folder in a git repository. By default it is the caller's workspace,
    /// else the agent's `cwd`, else the only one in `[repos]`.
    pub repo: Option<String>,
    /// The branch to start from. By default it is the one that is checked out.
    pub base: Option<String>,
    /// Shell text that must exit with 0 for the task to be ready, in place of the config's. This needs the scope `run`.
    pub check: Option<String>,
    /// Shell text that runs in the new checkout before the agent starts, in place of the config's. This needs the scope `run`.
    pub setup: Option<String>,
    /// How often in a row a failed check goes back to the agent.
    #[schema(maximum = 100)]
    pub check_attempts: Option<u32>,
    pub model: Option<String>,
    /// One of the agent's own modes. Its requests still pass the gate.
    pub mode: Option<String>,
    /// The task is stopped once it has cost so many US dollars, or has used so many tokens.
    pub budget: Option<f64>,
    pub token_budget: Option<u64>,
    /// Files and images that the agent gets with the text.
    #[serde(default)]
    pub attachments: Vec<Attachment>,
}

impl TaskRequest {
    fn budget(&self) -> Budget {
        Budget { usd: self.budget, tokens: self.token_budget }
    }

    fn check_lengths(&self) -> Result<(), Error> {
        let texts = [
            ("repo", &self.repo, MAX_NAME),
            ("base", &self.base, MAX_NAME),
            ("model", &self.model, MAX_NAME),
            ("mode", &self.mode, MAX_NAME),
            ("check", &self.check, MAX_COMMAND),
            ("setup", &self.setup, MAX_COMMAND),
        ];
        for (name, text, most) in texts {
            if text.as_ref().is_some_and(|text| text.trim().is_empty() || text.len() > most || text.contains('\0')) {
                return Err(Error::Invalid(format!(
                    "{name} is a text of at most {most} bytes that is not blank and holds no NUL; or leave it out"
                )));
            }
        }
        if self.check_attempts.is_some_and(|attempts| attempts > MAX_CHECK_ATTEMPTS) {
            return Err(Error::Invalid(format!("check_attempts is at most {MAX_CHECK_ATTEMPTS}")));
        }
        Ok(())
    }
}

impl Configured {
    fn choose_agent(&self, name: Option<&str>) -> Result<(&str, &towline_agents::Settings), Error> {
        let chosen = match name {
            Some(name) => self.agents.get_key_value(name),
            None if self.agents.len() == 1 => self.agents.first_key_value(),
            None => None,
        };
        if let Some((name, agent)) = chosen {
            return Ok((name, agent));
        }
        let names: Vec<_> = self.agents.keys().take(20).map(String::as_str).collect();
        let advice = match names.as_slice() {
            [] => "add [agents.NAME] to the config".into(),
            names => format!("name one of: {}", names.join(", ")),
        };
        Err(match name {
            Some(name) => Error::NotFound(format!("there is no agent \"{name:.100}\"; {advice}")),
            None => Error::Invalid(format!("a task needs an agent; {advice}")),
        })
    }

    fn choose_folder(&self, named: Option<&str>, usual: Option<&PathBuf>) -> Result<PathBuf, Error> {
        let repos = &self.settings.repos;
        let Some(named) = named else {
            let only = repos.values().next().filter(|_| repos.len() == 1).map(|repo| &repo.path);
            let missing = || Error::Invalid("a task needs a repository; give its folder as repo".into());
            return usual.or(only).cloned().ok_or_else(missing);
        };
        match repos.get(named) {
            Some(repo) => Ok(repo.path.clone()),
            None if named.starts_with('/') => Ok(named.into()),
            None => Err(Error::Invalid(format!(
                "\"{named:.200}\" is neither a name in [repos] nor an absolute path; give the repository's folder"
            ))),
        }
    }
}

/// Returns a name such as `towline/fix-the-flaky-test-7k2m9x`.
fn branch_name(title: &str, id: &TaskId) -> String {
    let mut slug = String::new();
    for word in title.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        if slug.len() + word.len() > MAX_SLUG {
            break;
        }
        slug += &word.to_ascii_lowercase();
        slug.push('-');
    }
    format!("towline/{slug}{:.6}", id.as_str())
}

impl Tasks {
    /// Returns the task once it has its checkout, or waits for a person. A repeat with the same idempotency key returns the
    /// same task.
    pub async fn start(
        self: &Arc<Self>,
        caller: &Caller,
        request: TaskRequest,
        idempotency_key: Option<String>,
        door: Door,
    ) -> Result<Task, Error> {
        if let Err(denial) = caller.require(Scope::Agents) {
            let action = Action::Task(TaskAction::Start);
            let arguments = json!({"agent": request.agent, "text": request.text, "repo": request.repo}).to_string();
            return Err(self.host.gate.refuse(Attempt::new(caller, &action, &arguments), denial).into());
        }
        let this = self.clone();
        let caller = caller.clone();
        let id = finish(async move { this.create(&caller, request, idempotency_key.as_deref(), door).await }).await?;

        let task = self.record(&id, None).await?.task;
        if !self.is_own(&task.node) {
            return Ok(task);
        }
        let task = self.order(&id, Order::Look).await?;
        match (task.reason, &task.error) {
            (Some(TaskReason::Checkout), Some(cause)) if task.agent_status.is_none() => {
                Err(Error::Unavailable(format!("{cause}. The task {id} is kept, and a message to it tries again")))
            }
            _ => Ok(task),
        }
    }

    async fn create(
        self: &Arc<Self>,
        caller: &Caller,
        request: TaskRequest,
        idempotency_key: Option<&str>,
        door: Door,
    ) -> Result<TaskId, Error> {
        request.check_lengths()?;
        let config = self.configured();
        let (name, agent) = config.choose_agent(request.agent.as_deref())?;
        let address = TaskAddress { task: TaskId::random(), agent: name.into() };
        let first = MessageRequest {
            to: task_queue(&address.task),
            text: request.text.clone(),
            attachments: request.attachments.clone(),
            ..MessageRequest::default()
        };
        let message = TaskMessage::new(caller, &address, &first, idempotency_key.map(|key| (key, json!(request))))?;
        if let Some(earlier) = message.earlier_task(&self.host.store).await? {
            return Ok(earlier);
        }

        self.require_room(caller)?;
        request.budget().check(name, agent.known())?;
        let chosen = towline_agents::Settings { chosen_mode: request.mode.clone(), ..agent.clone() };
        chosen.check_chosen_mode(agent.known()).map_err(Error::Invalid)?;
        if agent.program.user.is_some() {
            return Err(Error::Invalid(format!(
                "the agent \"{name}\" runs as another user, who can't reach a task's checkout; give it a sandbox instead"
            )));
        }
        let usual_folder = caller.origin.workspace.as_ref().or(agent.program.cwd.as_ref());
        let source = self.inspect(config.choose_folder(request.repo.as_deref(), usual_folder)?, &request).await?;
        if let Some(sandbox) = &agent.program.sandbox {
            require_readable_objects(&source, sandbox).await?;
        }
        let mut record = self.new_record(caller, door, &request, &message, source).await?;

        // From here on, what is asked and recorded names the task.
        let site = TaskSite { id: address.task.clone(), folder: self.checkout(&record).path() };
        let asker = Caller { task: Some(Arc::new(site)), ..caller.clone() };
        for command in [&request.setup, &request.check].into_iter().flatten() {
            self.refuse_denied_command(&asker, command, agent).await?;
        }
        let action = Action::Task(TaskAction::Start);
        let arguments = start_arguments(&record.task, &message.message.text, &message.message.attachments).to_string();
        let attempt = Attempt::new(&asker, &action, &arguments);
        let ask = Ask { full_arguments: message.full_arguments(&arguments), ..Ask::new(attempt, door) };
        let recording = match self.host.gate.admit(ask).await? {
            Admission::Allowed(mut permit) => Some(permit.recording()),
            Admission::Held(approval) => {
                record.task.state = TaskState::Waiting;
                record.task.approval_id = Some(approval.id.clone());
                record.progress.phase = Phase::Approval(approval.id);
                None
            }
        };
        let committed = self.commit_new(&record, &message).await;
        if let Some(recording) = recording {
            recording.finish_with(&committed);
        }
        if committed.is_err()
            && let Some(approval) = &record.task.approval_id
        {
            self.host.gate.withdraw(approval).await?;
        }
        committed.map(|()| address.task)
    }

    fn require_room(&self, caller: &Caller) -> Result<(), Error> {
        // A task keeps its place while it waits for one that it has started, so all places could wait for each other.
        if caller.task.is_some() && self.places.available_permits() == 0 {
            return Err(Error::Busy("no place is free for another task (limits.tasks); try again later".into()));
        }
        if self.workers.lock().len() >= self.configured().settings.max_active.saturating_add(MAX_IN_LINE) {
            return Err(Error::Busy(format!("{MAX_IN_LINE} tasks are in line already; try again when some are done")));
        }
        Ok(())
    }

    /// A task's budget was part of what the rules let it start with, so they judge a new one as they would that start.
    pub(crate) async fn admit_budget(&self, caller: &Caller, task: &Task, budget: Budget) -> Result<(), Error> {
        let mut budgeted = task.clone();
        budgeted.set_budget(budget);
        let action = Action::Task(TaskAction::Start);
        let arguments = start_arguments(&budgeted, &task.text, &[]).to_string();
        let attempt = Attempt::new(caller, &action, &arguments);
        match self.host.gate.apply_rules(attempt, attempt.default_effect()).await.effect {
            Some(Effect::Allow) => Ok(()),
            Some(Effect::Deny) => Ok(self.host.gate.judge(attempt).await.map(drop)?),
            _ if caller.scopes.contains(&Scope::Approve) => Ok(()),
            _ => Err(Denial::Refused(
                "a rule holds a task with this budget for a person, so only a key that may approve can give it".into(),
            )
            .into()),
        }
    }

    async fn inspect(&self, folder: PathBuf, request: &TaskRequest) -> Result<Source, Error> {
        let tasks_folder = self.host.folder.clone();
        let named = folder.clone();
        if blocking(move || named.canonicalize().is_ok_and(|real| real.starts_with(tasks_folder))).await? {
            return Err(Error::Invalid(format!(
                "{} is in another task's checkout; give the folder of the repository itself",
                folder.display()
            )));
        }
        let source = towline_git::inspect(&folder, request.base.as_deref()).await.map_err(from_git)?;
        if source.root.to_str().is_none() || source.git_dir.to_str().is_none() {
            return Err(Error::Invalid(format!("the path {:?} is not UTF-8; rename it", source.root)));
        }
        Ok(source)
    }

    async fn new_record(
        &self,
        caller: &Caller,
        door: Door,
        request: &TaskRequest,
        first: &TaskMessage,
        source: Source,
    ) -> Result<Record, Error> {
        let repo = self.repo_of(&source).await?;
        let message = &first.message;
        let id = message.task.clone().unwrap_or_default();
        let first_line = message.text.trim().lines().next().unwrap_or_default().trim();
        let now = Timestamp::now();
        let task = Task {
            state: TaskState::Queued,
            reason: None,
            error: None,
            title: format!("{first_line:.MAX_TITLE$}"),
            text: format!("{:.MAX_TEXT$}", message.text),
            message_id: message.id.clone(),
            agent: message.agent.clone(),
            caller: caller.name.clone(),
            node: self.host.cluster.node.id.clone(),
            unreachable: false,
            repo: source.root.to_string_lossy().into(),
            base: source.base.clone(),
            base_is_branch: source.base_branch.is_some(),
            base_commit: source.commit.clone(),
            branch: branch_name(first_line, &id),
            folder: None,
            tree: None,
            changes: None,
            setup: request.setup.clone().or(repo.as_ref().and_then(|repo| repo.setup.clone())),
            setup_run_id: None,
            check: request.check.clone().or(repo.and_then(|repo| repo.check)),
            check_run_id: None,
            failed_checks: 0,
            check_attempts: request.check_attempts.unwrap_or(self.configured().settings.check_attempts),
            evidence: None,
            model: request.model.clone(),
            mode: request.mode.clone(),
            budget: request.budget,
            token_budget: request.token_budget,
            cost_usd: None,
            tokens: None,
            agent_status: None,
            approval_id: None,
            merging: false,
            merge_error: None,
            commit: None,
            push: None,
            kept_ref: None,
            created_at: now,
            updated_at: now,
            id,
        };
        let progress = Progress {
            phase: Phase::Checkout,
            caller: caller.clone(),
            door,
            source,
            names_setup: request.setup.is_some(),
            names_check: request.check.is_some(),
            has_checkout: false,
            is_set_up: false,
            has_agent: false,
            run: None,
            update: None,
            conflicts: Vec::new(),
            merge: None,
            left_until: 0,
            turns_seen: 0,
            resumes_check: false,
            crashes: 0,
            has_new_budget: false,
            interrupted_by: None,
        };
        let mut record = Record { task, progress };
        record.task.folder = Some(self.checkout(&record).path().to_string_lossy().into());
        Ok(record)
    }

    /// Returns what the config now says of a repository.
    pub(crate) async fn repo_of(&self, source: &Source) -> Result<Option<crate::Repo>, Error> {
        let config = self.configured();
        let source = source.clone();
        blocking(move || Ok(config.repo(&source)?.cloned())).await?
    }

    /// A command that a request names passes the gate each time that it runs. One that never could is refused now, before
    /// the agent has worked for nothing.
    async fn refuse_denied_command(
        &self,
        caller: &Caller,
        command: &str,
        agent: &towline_agents::Settings,
    ) -> Result<(), Error> {
        let gate = &self.host.gate;
        let action = Action::Run { runner: DEFAULT_RUNNER.into() };
        let folder = caller.task.as_ref().map(|task| &task.folder);
        let arguments = json!({"command": command, "cwd": folder, "env": {}, "stdin": false}).to_string();
        let attempt = Attempt::new(caller, &action, &arguments);
        gate.require_runner(caller, DEFAULT_RUNNER).map_err(|denial| gate.refuse(attempt, denial))?;
        if gate.apply_rules(attempt, attempt.default_effect()).await.effect == Some(Effect::Deny) {
            // This records the denial, and puts it into words.
            gate.judge(attempt).await?;
        }
        if agent.program.sandbox.is_none() && self.host.runs.is_confined(DEFAULT_RUNNER) {
            return Err(Error::Invalid(
                "the runner \"default\" confines runs, but this agent has no sandbox for a command to run in; give it \
                 one, or put the command under [repos] in the config"
                    .into(),
            ));
        }
        Ok(())
    }

    async fn commit_new(&self, record: &Record, message: &TaskMessage) -> Result<(), Error> {
        let Task { id, caller, agent, repo, base, .. } = &record.task;
        let detail = json!({"agent": agent, "repo": repo, "base": base});
        let audit = Some(AuditEntry { actor: caller, action: "task.start", subject: id, detail });
        let alongside = Alongside { audit, ..Alongside::default() };
        if !self.host.store.save_task(&record.stored(), Some(message.stored()), alongside).await? {
            return Err(Error::Busy("this Idempotency-Key has just been taken; send it again for the answer".into()));
        }
        Ok(())
    }
}

/// What rules and people see of a task that is to start.
fn start_arguments(task: &Task, text: &str, attachments: &[AttachmentInfo]) -> serde_json::Value {
    json!({
        "task": task.id,
        "agent": task.agent,
        "text": text,
        "repo": task.repo,
        "base": task.base,
        "setup": task.setup,
        "check": task.check,
        "model": task.model,
        "mode": task.mode,
        "budget": task.budget,
        "token_budget": task.token_budget,
        "attachments": attachments,
    })
}
