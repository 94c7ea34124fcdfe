//! `towline status`.

use reqwest::Method;
use towline_app::{OwnKey, Status};
use towline_gateway::ServerStatus;

use super::{ADD_SERVERS, agent, tool_changes};
use crate::cli::Common;
use crate::client::Client;
use crate::output;

/// How much of the changes to tools is shown here.
const MAX_CHANGE_LINES: usize = 40;

pub(super) async fn run(common: &Common) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let status: Status = client.fetch(client.api(Method::GET, &["status"])?).await?;
    if client.prints_json() {
        return Ok(());
    }
    output::line(summary(&status))?;
    if let Some(count) = status.approvals
        && count > 0
    {
        client.say(format_args!("Waiting for a decision: {count}. See \"towline approvals\".\n"))?;
    }
    for warning in &status.warnings {
        client.say(format_args!("Warning: {warning}\n"))?;
    }
    let changes = tool_changes::lines(&status.tool_changes);
    for line in changes.iter().take(MAX_CHANGE_LINES) {
        output::line(line)?;
    }
    if changes.len() > MAX_CHANGE_LINES {
        output::line("For the rest of the changes, see \"towline tools --changes\".\n")?;
    }
    if !status.agents.is_empty() {
        agent::print_table(&status.agents)?;
        output::line("")?;
    }
    print_servers(&status.servers)
}

fn summary(status: &Status) -> String {
    let Status { version, pid, connections, sessions, runs, degraded, .. } = status;
    let health = if degraded.is_empty() { "ok".to_owned() } else { format!("degraded ({})", degraded.join(", ")) };
    let age = output::age(status.started_at);
    format!(
        "Towline {version} is {health}. Pid {pid}, up {age}, connections: {connections}, sessions: {sessions}, \
         live runs: {runs}.\n"
    )
}

/// Prints the table of servers, and then the last failure of each.
fn print_servers(servers: &[ServerStatus]) -> anyhow::Result<()> {
    if servers.is_empty() {
        return output::line(format_args!("No servers. {ADD_SERVERS}"));
    }
    let heading = ["SERVER", "STATE", "PROCESSES", "CALLS", "FAILURES", "REVISION", "IMPLEMENTATION"];
    output::table(heading, servers.iter().map(row))?;
    for server in servers {
        let Some(error) = &server.error else { continue };
        let earlier = if server.healthy && !server.wants_sign_in { "earlier, " } else { "" };
        output::line(format_args!("\n{}: {earlier}{error}{}", server.name, output::tail(&server.stderr)))?;
    }
    Ok(())
}

fn row(server: &ServerStatus) -> [String; 7] {
    let processes = if server.remote { "remote".to_owned() } else { server.pids.len().to_string() };
    let mut calls = server.calls.to_string();
    if server.queued > 0 {
        calls += &format!(" + {} queued", server.queued);
    }
    [
        server.name.clone(),
        if server.wants_sign_in { "wants sign-in".into() } else { output::name(server.state) },
        processes,
        calls,
        server.failures.to_string(),
        output::or_dash(server.protocol_version.as_ref()),
        output::or_dash(server.implementation.as_ref()),
    ]
}
