//! Follows a task until it comes to rest. Its agent's replies go to standard output, and all else to standard error.

use std::collections::HashSet;
use std::process::ExitCode;

use towline_agents::view::history;
use towline_agents::{Message, MessageState};
use towline_base::MessageId;
use towline_tasks::{Task, TaskState};

use super::show;
use crate::client::Client;
use crate::commands::Interrupts;
use crate::commands::conversation::{HeldRequests, is_hidden, print_turn};
use crate::commands::run::INTERRUPTED;
use crate::output;

/// A turn that begins with no change of the task's state is noticed after this long.
const WAIT_SECONDS: u32 = 1;

/// `own` is the message that this command has sent. Of the turns that are over, only its own and later ones are printed.
pub(super) async fn run(client: &Client, task: Task, own: Option<MessageId>) -> anyhow::Result<ExitCode> {
    let id = task.id.clone();
    let mut interrupts = Interrupts::new()?;
    let mut follower = Follower { client, own, seen: HashSet::new(), held: HeldRequests::default(), news: None };
    let task = tokio::select! {
        task = follower.follow(task) => task?,
        () = interrupts.next() => {
            output::note(format_args!(
                "\nThe task goes on. \"towline task follow {id}\" shows it again, and \"towline task stop {id}\" stops it."
            ));
            return Ok(INTERRUPTED.into());
        }
    };
    if client.prints_json() {
        output::line(serde_json::json!(task))?;
    } else {
        output::note(show::outcome(&task));
    }
    Ok(if matches!(task.state, TaskState::Ready | TaskState::Merged) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

struct Follower<'a> {
    client: &'a Client,
    own: Option<MessageId>,
    /// These turns have been printed or passed over. Each is a message with its attempt.
    seen: HashSet<(MessageId, u32)>,
    held: HeldRequests,
    /// This is the last that was said of the task.
    news: Option<String>,
}

impl Follower<'_> {
    async fn follow(&mut self, mut task: Task) -> anyhow::Result<Task> {
        self.pass_over_earlier_turns(&task).await?;
        loop {
            // The messages are read after the task, so none of a task at rest is missed.
            let messages = self.messages(&task).await?;
            if self.print_new_turns(&task, &messages).await? {
                task = self.client.task_after(&task, 0).await?;
                continue;
            }
            let own = messages.iter().find(|message| Some(&message.id) == self.own.as_ref());
            let own_approval =
                own.filter(|own| own.state == MessageState::Held).and_then(|own| own.approval_id.as_ref());
            if let Some(approval) = own_approval.or(task.approval_id.as_ref()) {
                self.held.show_by_id(self.client, approval).await?;
            }
            let is_own_queued =
                own.is_some_and(|own| own.state == MessageState::Queued && task.state == TaskState::Ready);
            if !task.state.is_active() && !task.merging && own_approval.is_none() && !is_own_queued {
                if let Some(Message { state: MessageState::Dead, delivered_at: None, reason: Some(reason), .. }) = own
                    && task.state == TaskState::Ready
                {
                    anyhow::bail!("the message did not reach the agent: {reason}");
                }
                return Ok(task);
            }
            self.tell(news(&task));
            task = self.client.task_after(&task, WAIT_SECONDS).await?;
        }
    }

    /// A key that may not read them follows the task without its turns.
    async fn messages(&self, task: &Task) -> anyhow::Result<Vec<Message>> {
        match self.client.latest_messages(task).await {
            Err(error) if is_hidden(&error) => Ok(Vec::new()),
            listed => listed,
        }
    }

    async fn pass_over_earlier_turns(&mut self, task: &Task) -> anyhow::Result<()> {
        let messages = self.messages(task).await?;
        let own = messages.iter().find(|message| Some(&message.id) == self.own.as_ref());
        for item in history(&messages) {
            let is_earlier = match own {
                // A message that joins a turn shows the rest of it.
                Some(own) => item.message.created_at < own.created_at,
                None => item.is_over(),
            };
            if is_earlier && let Some(delivery) = &item.delivery {
                self.seen.insert((item.message.id.clone(), delivery.attempt));
            }
        }
        Ok(())
    }

    /// Returns whether there was one.
    async fn print_new_turns(&mut self, task: &Task, messages: &[Message]) -> anyhow::Result<bool> {
        let mut has_printed = false;
        for item in history(messages) {
            let (message, Some(delivery)) = (item.message, &item.delivery) else { continue };
            let is_own = Some(&message.id) == self.own.as_ref();
            let is_new = self.seen.insert((message.id.clone(), delivery.attempt));
            if !is_new || self.client.prints_json() || (message.joined.is_some() && !is_own) {
                continue;
            }
            if !is_own {
                output::note(format_args!(
                    "\n[from {}] {}\n",
                    message.caller,
                    output::brief(message.text.split(". ").next().unwrap_or_default(), 120)
                ));
            }
            self.news = None;
            let status = async || Ok(self.client.task_after(task, 0).await?.agent_status);
            match print_turn(self.client, message, delivery, &status).await {
                Err(error) if !is_hidden(&error) => return Err(error),
                _ => has_printed = true,
            }
        }
        Ok(has_printed)
    }

    fn tell(&mut self, news: Option<String>) {
        if let Some(text) = &news
            && news != self.news
            && !self.client.prints_json()
        {
            output::note(text);
        }
        self.news = news;
    }
}

/// Says what a task is doing while its agent has no turn.
fn news(task: &Task) -> Option<String> {
    if task.unreachable {
        return Some(format!("Its node {} is away.", task.node));
    }
    if let Some(agent) = &task.agent_status
        && let (Some(error), Some(_)) = (&agent.error, agent.retry_at)
    {
        return Some(format!("Its agent is tried again, because {error}."));
    }
    match task.state {
        TaskState::Queued => Some("It waits for a free place.".into()),
        TaskState::Checking => Some(format!("Checking: {}", output::brief(task.check.as_ref()?, 200))),
        TaskState::Working if task.agent_status.is_none() => {
            Some(format!("Setting up: {}", output::brief(task.setup.as_ref()?, 200)))
        }
        _ => None,
    }
}
