//! Agents. A change to one, other than of its node, is an `agent-status` event, and is committed together with what it
//! does to messages.

use towline_base::NodeId;

use crate::{Alongside, MessageChange, Node, Result, Store};

pub const AGENT_EVENT: &str = "agent-status";

/// An agent as it now is. `body` and `private` are JSON.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AgentRow {
    pub name: String,
    pub body: String,
    pub private: String,
}

impl Store {
    /// Gives `node` those of `new` that nobody has yet. Returns all agents, each with the node that has it.
    pub async fn claim_agents(&self, new: &[AgentRow], node: &Node) -> Result<Vec<(NodeId, AgentRow)>> {
        let known = self.agents().await?;
        let is_known = |name: &str| known.iter().any(|(_, row)| row.name == name);
        let new: Vec<_> = new.iter().filter(|agent| !is_known(&agent.name)).collect();
        if new.is_empty() {
            return Ok(known);
        }
        let mut change = self.change().await?;
        for AgentRow { name, body, private } in new {
            let insert = sqlx::query("INSERT INTO agents VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING");
            insert
                .bind(name)
                .bind(node.id.as_str())
                .bind(node.epoch)
                .bind(body)
                .bind(private)
                .execute(change.db())
                .await?;
        }
        change.commit().await?;
        self.agents().await
    }

    /// Returns every agent, each after the id of the node that has it.
    pub async fn agents(&self) -> Result<Vec<(NodeId, AgentRow)>> {
        let rows = sqlx::query_as("SELECT node, name, body, private FROM agents").fetch_all(&self.reader).await?;
        Ok(rows
            .into_iter()
            .map(|(node, name, body, private)| (String::into(node), AgentRow { name, body, private }))
            .collect())
    }

    /// Returns false, and changes nothing, when a message is no longer in the state that its change starts from.
    pub async fn save_agent(
        &self,
        agent: &AgentRow,
        node: &Node,
        messages: &[MessageChange<'_>],
        alongside: Alongside<'_>,
    ) -> Result<bool> {
        let mut change = self.change().await?;
        if !change.update_messages(messages).await? {
            return Ok(false);
        }
        sqlx::query(
            "INSERT INTO agents VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (name) DO UPDATE SET node = $2, epoch = $3, body = $4, private = $5",
        )
        .bind(&agent.name)
        .bind(node.id.as_str())
        .bind(node.epoch)
        .bind(&agent.body)
        .bind(&agent.private)
        .execute(change.db())
        .await?;
        change.event(AGENT_EVENT, &agent.body).await?;
        change.finish_with(alongside).await?;
        Ok(true)
    }
}
