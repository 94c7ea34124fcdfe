//! Follows an agent's transcript and a message's progress, through restarts of the daemon.

use anyhow::Context;
use reqwest::Method;
use towline_runs::Run;
use towline_runs::agents::{Agent, Message, Transcript};

use super::{Client, Refused, checked};

impl Client {
    /// `None` when there is no such agent, or this key may not see it.
    pub(crate) async fn agent(&self, name: &str) -> anyhow::Result<Option<Agent>> {
        match checked(self.api(Method::GET, &["agents", name])?).await {
            Err(error) if error.is::<Refused>() => Ok(None),
            agent => Ok(agent?.json().await?),
        }
    }

    /// The latest run of the agent `name`, or else the run whose id starts so.
    pub(crate) async fn run_of(&self, name: &str) -> anyhow::Result<Run> {
        let Some(agent) = self.agent(name).await? else {
            return self.run(name).await.with_context(|| format!("\"{name}\" is no agent's name"));
        };
        self.run(&agent.run_id.with_context(|| format!("the agent \"{name}\" has not run yet; send it a message"))?)
            .await
    }

    /// The page of a run's transcript after `cursor`. If it would be empty, the daemon waits up to `seconds`.
    pub(crate) async fn transcript(&self, run: &str, cursor: Option<&str>, seconds: u32) -> anyhow::Result<Transcript> {
        let request = || {
            Ok(self
                .api(Method::GET, &["runs", run, "transcript"])?
                .query(&[("cursor", cursor)])
                .query(&[("wait", seconds)]))
        };
        Ok(self.persist(request).await?.json().await?)
    }

    /// The message, once it has left its state or after `seconds`.
    pub(crate) async fn progress(&self, message: &Message, seconds: u32) -> anyhow::Result<Message> {
        let request = || {
            Ok(self
                .api(Method::GET, &["messages", &message.id])?
                .query(&[("while", message.state)])
                .query(&[("wait", seconds)]))
        };
        Ok(self.persist(request).await?.json().await?)
    }
}
