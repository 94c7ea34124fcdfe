//! Follows an agent's transcript and a message's progress, through restarts of the daemon.

use anyhow::{Context, bail};
use reqwest::Method;
use towline_agents::{Agent, Message, MessageState, Transcript};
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

    /// Returns the page of a run's transcript after `cursor`. If it would be empty, the daemon waits up to
    /// `wait_seconds` for more.
    pub(crate) async fn transcript(
        &self,
        run_id: &str,
        cursor: Option<&str>,
        wait_seconds: u32,
    ) -> anyhow::Result<Transcript> {
        let request = || {
            let request = self.api(Method::GET, &["runs", run_id, "transcript"])?;
            Ok(request.query(&[("cursor", cursor)]).query(&[("wait", wait_seconds)]))
        };
        Ok(self.persist(request).await?.json().await?)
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
