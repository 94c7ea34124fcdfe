//! Follows a task, through restarts of the daemon.

use reqwest::Method;
use towline_agents::{Message, task_queue};
use towline_base::Page;
use towline_tasks::Task;

use super::Client;

impl Client {
    /// Returns a task as it is once it has left its present state, or after `wait_seconds`.
    pub(crate) async fn task_after(&self, task: &Task, wait_seconds: u32) -> anyhow::Result<Task> {
        let request = || {
            let request = self.api(Method::GET, &["tasks", &task.id])?;
            Ok(request.query(&[("while", task.state)]).query(&[("wait", wait_seconds)]))
        };
        Ok(self.persist(request).await?.json().await?)
    }

    /// Returns the newest messages of a task, newest first.
    pub(crate) async fn latest_messages(&self, task: &Task) -> anyhow::Result<Vec<Message>> {
        let request = || Ok(self.api(Method::GET, &["messages"])?.query(&[("agent", task_queue(&task.id))]));
        let page: Page<Message> = self.persist(request).await?.json().await?;
        Ok(page.items)
    }
}
