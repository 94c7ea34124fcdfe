//! Follows an agent's transcript, messages and approvals, through restarts of the daemon.

use anyhow::{Context, bail};
use reqwest::Method;
use towline_agents::{Agent, Message, MessageState, Transcript, TranscriptRequest};
use towline_base::{Page, Paging};
use towline_gate::Approval;
use towline_runs::Run;

use super::{Client, Refused, checked};

impl Client {
    /// Returns `None` when there is no such agent, or this key may not see it.
    pub(crate) async fn agent(&self, name: &str) -> anyhow::Result<Option<Agent>> {
        match checked(self.api(Method::GET, &["agents", name])?).await {
            Ok(response) => Ok(response.json().await?),
            Err(error) if error.is::<Refused>() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Does the same for a command that waits for a daemon which is away.
    pub(crate) async fn agent_through_restarts(&self, name: &str) -> anyhow::Result<Option<Agent>> {
        match self.persist(|| self.api(Method::GET, &["agents", name])).await {
            Ok(response) => Ok(response.json().await?),
            Err(error) if error.is::<Refused>() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Returns the latest run of the agent `name`, or else the run whose id starts with `name`.
    pub(crate) async fn run_of(&self, name: &str) -> anyhow::Result<Run> {
        let Some(agent) = self.agent(name).await? else {
            return self.run(name).await.with_context(|| format!("\"{name}\" is no agent's name"));
        };
        let Some(run_id) = agent.run_id else {
            bail!("the agent \"{name}\" has not run yet; send it a message");
        };
        self.run(&run_id).await
    }

    pub(crate) async fn transcript(&self, run_id: &str, wanted: TranscriptRequest<'_>) -> anyhow::Result<Transcript> {
        let request = || {
            let request = self.api(Method::GET, &["runs", run_id, "transcript"])?;
            let request = request.query(&[("cursor", wanted.cursor)]).query(&[("by_turn", wanted.by_turn)]);
            Ok(request.query(&[("wait", wanted.patience.as_secs_f64())]))
        };
        Ok(self.persist(request).await?.json().await?)
    }

    /// Returns every message of this queue and in this state, newest first.
    pub(crate) async fn all_messages(
        &self,
        queue: Option<&str>,
        state: Option<MessageState>,
    ) -> anyhow::Result<Vec<Message>> {
        let mut messages = Vec::new();
        let mut cursor: Option<String> = None;
        loop {
            let request =
                self.api(Method::GET, &["messages"])?.query(&[("agent", queue), ("cursor", cursor.as_deref())]);
            let page: Page<Message> = self.fetch_quietly(request.query(&[("state", state)])).await?;
            messages.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                return Ok(messages);
            }
        }
    }

    /// Returns the newest approvals that wait for a decision, newest first.
    pub(crate) async fn pending_approvals(&self) -> anyhow::Result<Vec<Approval>> {
        let request = || {
            let request = self.api(Method::GET, &["approvals"])?;
            Ok(request.query(&[("state", "pending")]).query(&[("limit", Paging::MOST)]))
        };
        let page: Page<Approval> = self.persist(request).await?.json().await?;
        Ok(page.items)
    }

    pub(crate) async fn approval(&self, id: &str) -> anyhow::Result<Approval> {
        Ok(self.persist(|| self.api(Method::GET, &["approvals", id])).await?.json().await?)
    }

    /// Returns a message once it has left `state`, or after `wait_seconds`.
    pub(crate) async fn message_after(
        &self,
        id: &str,
        state: MessageState,
        wait_seconds: u32,
    ) -> anyhow::Result<Message> {
        let request = || {
            let request = self.api(Method::GET, &["messages", id])?;
            Ok(request.query(&[("while", state)]).query(&[("wait", wait_seconds)]))
        };
        Ok(self.persist(request).await?.json().await?)
    }
}
