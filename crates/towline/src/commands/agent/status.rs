//! `towline agent list`, and how an agent's status looks in a terminal.

use std::collections::BTreeMap;

use reqwest::Method;
use towline_agents::view::Coloured;
use towline_agents::{Agent, MessageState, Tokens};
use towline_base::Page;

use crate::client::Client;
use crate::output;

pub(super) async fn list(client: &Client) -> anyhow::Result<()> {
    let agents: Page<Agent> = client.fetch(client.api(Method::GET, &["agents"])?).await?;
    if client.prints_json() {
        return Ok(());
    }
    if agents.items.is_empty() {
        client.say("No agents. Add [agents.NAME] to the config.")?;
    } else {
        print_table(&agents.items)?;
    }
    for agent in &agents.items {
        for warning in &agent.warnings {
            client.say(format_args!("\nWarning: the agent \"{}\" {warning}", agent.id))?;
        }
    }
    print_stuck_messages(client, &agents.items).await
}

/// Says which agents have messages that only a person can move: dead ones, and those queued for an agent that is gone.
async fn print_stuck_messages(client: &Client, agents: &[Agent]) -> anyhow::Result<()> {
    let is_configured = |name: &str| agents.iter().any(|agent| agent.id == name);
    let mut stuck = client.all_messages(None, Some(MessageState::Queued)).await?;
    stuck.retain(|message| !is_configured(&message.agent));
    stuck.extend(client.all_messages(None, Some(MessageState::Dead)).await?);

    let mut counts = BTreeMap::<_, usize>::new();
    for message in stuck.iter().filter(|message| message.task.is_none()) {
        *counts.entry((&message.agent, message.state.as_str())).or_default() += 1;
    }
    for ((name, state), count) in counts {
        let messages = format!("{count} {state} message{}", if count == 1 { "" } else { "s" });
        let listing = format!("See \"towline agent messages {name} --state {state}\"");
        if is_configured(name) {
            client.say(format_args!("\n{name} has {messages}. {listing}."))?;
        } else {
            client.say(format_args!(
                "\n{name} is no longer in the config, and has {messages}. {listing}, and send one on with \
                 \"towline agent retry ID --to NAME\"."
            ))?;
        }
    }
    Ok(())
}

/// Prints the agents, and then what is wrong with each that has failed.
pub(crate) fn print_table(agents: &[Agent]) -> anyhow::Result<()> {
    let heading = [
        "AGENT", "STATE", "ROLE", "MODE", "MODEL", "QUEUED", "DONE", "FAILED", "QUIET", "CPU", "MEMORY", "TOKENS",
        "COST", "TASK",
    ];
    output::table(heading, agents.iter().map(row))?;
    for failure in agents.iter().filter_map(describe_failure) {
        output::line(format_args!("\n{}", output::visible(&failure)))?;
    }
    Ok(())
}

fn row(agent: &Agent) -> [String; 14] {
    let state = if agent.unreachable {
        "unreachable".to_owned()
    } else if agent.silent_since.is_some() {
        "silent".to_owned()
    } else {
        output::name(agent.state)
    };
    [
        agent.id.clone(),
        state,
        output::or_dash(agent.role.as_ref()),
        output::or_dash(agent.mode.as_deref().map(|mode| output::brief(mode, 30))),
        output::or_dash(agent.model.as_deref().map(|model| output::brief(model, 30))),
        agent.queued.to_string(),
        agent.turns.done.to_string(),
        agent.turns.failed.to_string(),
        output::or_dash(agent.last_activity.map(output::age)),
        output::or_dash(agent.cpu_seconds.map(output::cpu_time)),
        output::or_dash(agent.memory_bytes.map(output::mebibytes)),
        output::or_dash(agent.tokens.and_then(token_count)),
        output::or_dash(agent.cost_usd.map(|cost| format!("${cost:.2}"))),
        output::or_dash(describe_task(agent).map(|task| output::brief(&task, 60))),
    ]
}

/// Counts the tokens that an agent has used or, if it does not report those, the tokens that its session holds.
fn token_count(tokens: Tokens) -> Option<u64> {
    if tokens.input.is_some() { Some(tokens.total()) } else { tokens.context }
}

/// Says what an agent is working on, or else why its last turn was cut off.
fn describe_task(agent: &Agent) -> Option<String> {
    if let Some(task) = &agent.task {
        return Some(task.clone());
    }
    let error = agent.last_turn.as_ref()?.error.as_ref()?;
    Some(format!("({error})"))
}

/// Says why an agent has failed and what happens next, if it has failed.
pub(crate) fn describe_failure(agent: &Agent) -> Option<String> {
    let error = agent.error.as_ref()?;
    let name = &agent.id;
    let next_step = match agent.retry_at {
        Some(at) => {
            let seconds = at.duration_since(jiff::Timestamp::now()).as_secs().max(0) + 1;
            format!("It is tried again in {seconds} s")
        }
        None => format!("\"towline agent start {name}\" tries it again"),
    };
    let stderr = output::tail(&Coloured::parse(agent.stderr.as_deref().unwrap_or_default()).text);
    Some(format!("{name}: {error}. {next_step}.{stderr}"))
}
