//! Tool calls that an agent reports through `towline hook agent`, since it would not ask about them over ACP.
//!
//! The question and its answer are written to the agent's input, as notifications that the agent ignores. That puts them
//! into its run's log, so they are decided, withdrawn, shown and recovered just as its requests over ACP are.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use towline_base::{Denial, Error};
use towline_identity::{Caller, agent_of};
use towline_runs::Input;
use towline_wire::{Message, Object, json};

use crate::{Agents, Decision, task_queue};

pub(crate) const REQUEST: &str = "_towline/request";
pub(crate) const ANSWER: &str = "_towline/answer";

/// What an agent gives its hook before it uses a tool. Other members are ignored.
#[derive(Debug, Serialize, Deserialize)]
pub struct ToolUse {
    pub tool_name: String,
    pub tool_input: Box<RawValue>,
    pub tool_use_id: String,
    /// The folder in which the tool works.
    pub cwd: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct HookRequest {
    /// Names this question. The same again gets the same answer.
    pub id: String,
    pub tool_use: ToolUse,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct HookAnswer {
    /// Null while nobody has decided; send the same request again.
    pub decision: Option<Decision>,
}

impl ToolUse {
    /// Returns it as a raw tool call of ACP.
    fn tool_call(&self) -> String {
        let input = Object::or_empty(self.tool_input.get());
        let first_of = |names: &[&str]| names.iter().find_map(|name| input.string(name)).unwrap_or_default();
        let (kind, title) = match self.tool_name.to_ascii_lowercase().as_str() {
            "bash" => ("execute", first_of(&["command"]).into_owned()),
            "read" | "view_image" => ("read", format!("Read {}", first_of(&["filePath", "path"]))),
            "grep" | "glob" => ("search", format!("Search for {}", first_of(&["pattern"]))),
            _ => ("other", self.tool_name.clone()),
        };
        json::object([
            ("toolCallId", json::quote(&self.tool_use_id)),
            ("title", json::quote(&title)),
            ("kind", json::quote(kind)),
            ("rawInput", input.edit().remove("workdir").set("cwd", json::quote(&self.cwd)).finish()),
        ])
    }
}

/// The notification that records the answer to the question `id`.
pub(crate) fn answer(id: &str, decision: &Decision) -> String {
    Message::compose(None, ANSWER, &json!({"id": id, "decision": decision}).to_string())
}

fn find_answer(answers: &[(String, Decision)], question: &str) -> Option<Decision> {
    let (_, decision) = answers.iter().find(|(id, _)| id == question)?;
    Some(decision.clone())
}

impl Agents {
    /// Puts a tool use of the agent whose key `caller` holds to the gate, and waits up to `patience` for the decision.
    pub async fn ask_from_hook(
        &self,
        caller: &Caller,
        request: &HookRequest,
        patience: Duration,
    ) -> Result<HookAnswer, Error> {
        let not_an_agent = || Denial::Refused("only the key of a running agent can ask this".into());
        let agent = agent_of(&caller.name).ok_or_else(not_an_agent)?;
        let mut member = match caller.task_id() {
            Some(task) => self.driver_of(&task_queue(task)).ok_or_else(not_an_agent)?,
            None => self.member(agent)?,
        };
        let params = json::object([("id", json::quote(&request.id)), ("toolCall", request.tool_use.tool_call())]);
        // Line breaks in JSON are only white space, and here they would end the message.
        let line = Message::compose(None, REQUEST, &params).replace(['\n', '\r'], " ") + "\n";
        let input = Input { id: Some(format!("hook.{}", request.id)), data: line.into(), eof: false };

        let deciding = async {
            // A daemon that has just started may not have picked the run up yet.
            let status = member.status.wait_for(|status| status.run.is_some()).await;
            let run = status.ok().and_then(|status| status.run.clone()).ok_or_else(towline_runs::shutting_down)?;
            run.input(input).await?;
            let answers = member.hook_answers.wait_for(|answers| find_answer(answers, &request.id).is_some()).await;
            let answers = answers.map_err(|_| towline_runs::shutting_down())?;
            Ok::<_, Error>(find_answer(&answers, &request.id))
        };
        match tokio::time::timeout(patience, deciding).await {
            Ok(decision) => Ok(HookAnswer { decision: decision? }),
            Err(_) => Ok(HookAnswer { decision: None }),
        }
    }
}
