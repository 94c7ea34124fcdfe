//! `towline status`.

use reqwest::Method;
use towline_app::{OwnKey, Status};
use towline_gateway::ServerStatus;

use crate::cli::Common;
use crate::client::Client;
use crate::output;

pub(super) async fn run(common: &Common) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let status: Status = client.fetch(client.api(Method::GET, &["status"])?).await?;
    if !client.for_people() {
        return Ok(());
    }
    let health =
        if status.degraded.is_empty() { "ok".into() } else { format!("degraded ({})", status.degraded.join(", ")) };
    let Status { version, pid, connections, sessions, runs, .. } = &status;
    let age = output::age(status.started_at);
    output::line(format_args!(
        "Towline {version} is {health}. Pid {pid}, up {age}, connections: {connections}, sessions: {sessions}, live runs: {runs}.\n"
    ))?;
    let pending = status
        .approvals
        .filter(|count| *count > 0)
        .map(|count| format!("Waiting for a decision: {count}. See \"towline approvals\".\n"));
    pending
        .into_iter()
        .chain(status.warnings.iter().map(|warning| format!("Warning: {warning}\n")))
        .try_for_each(|line| client.say(line))?;
    if !status.agents.is_empty() {
        super::agent::table(&status.agents)?;
        output::line("")?;
    }
    if status.servers.is_empty() {
        return output::line(format_args!("No servers. {}", super::ADD_SERVERS));
    }
    let row = |server: &ServerStatus| {
        let known = |value: &Option<String>| value.clone().unwrap_or("-".into());
        [
            server.name.clone(),
            output::name(server.state),
            if server.remote { "remote".into() } else { server.pids.len().to_string() },
            if server.queued == 0 {
                server.calls.to_string()
            } else {
                format!("{} + {} queued", server.calls, server.queued)
            },
            server.failures.to_string(),
            known(&server.protocol_version),
            known(&server.implementation),
        ]
    };
    output::table(
        ["SERVER", "STATE", "PROCESSES", "CALLS", "FAILURES", "REVISION", "IMPLEMENTATION"],
        status.servers.iter().map(row),
    )?;
    for server in &status.servers {
        let Some(error) = &server.error else { continue };
        let earlier = if server.healthy { "earlier, " } else { "" };
        output::line(format_args!("\n{}: {earlier}{error}{}", server.name, output::tail(&server.stderr)))?;
    }
    Ok(())
}
