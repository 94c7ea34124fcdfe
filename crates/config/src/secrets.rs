//! Keeps the variables that the config uses from the programs that it starts.

use std::collections::{BTreeMap, BTreeSet};

use towline_gateway::Transport;
use towline_keeper::Program;
use towline_runs::RunnerKind;

use crate::Config;

impl Config {
    /// Returns the programs of the servers, the runners and the agents, each with a name such as `agent:dev`.
    pub fn named_programs(&mut self) -> Vec<(String, &mut Program)> {
        named_programs(&mut self.gateway, &mut self.runs, &mut self.agents)
    }

    /// Returns every program that the daemon may start.
    pub(crate) fn programs(&mut self) -> Vec<&mut Program> {
        let named = named_programs(&mut self.gateway, &mut self.runs, &mut self.agents);
        let mut programs: Vec<_> = named.into_iter().map(|(_, program)| program).collect();
        programs.extend(self.proposals.tools.values_mut().filter_map(|tool| tool.apply.as_mut()));
        programs
    }

    /// A variable that the config `named` is for the place where it stands, so a program inherits it only by listing it.
    /// The secret for tokens reaches none, under any name.
    pub(crate) fn withhold_variables(&mut self, mut named: BTreeSet<String>) {
        // The libraries for the database and for traces read these variables by themselves.
        if self.database.is_some() {
            named.insert("PGPASSWORD".into());
        }
        if self.traces().is_some() {
            named.extend(["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"].map(String::from));
        }
        self.reserved_variables = named;

        let token_secret = self.gate.jwt.as_ref().and_then(|jwt| jwt.secret.as_deref());
        let withheld = token_secret.map(variables_holding).unwrap_or_default();
        for program in self.programs() {
            program.withheld.extend_from_slice(&withheld);
        }
    }
}

fn named_programs<'a>(
    gateway: &'a mut towline_gateway::Settings,
    runs: &'a mut towline_runs::Settings,
    agents: &'a mut BTreeMap<String, towline_agents::Settings>,
) -> Vec<(String, &'a mut Program)> {
    let mut programs = Vec::new();
    for (name, (server, _)) in &mut gateway.servers {
        if let Transport::Stdio(program) = &mut server.transport {
            programs.push((format!("server:{name}"), program));
        }
    }
    for (name, runner) in &mut runs.runners {
        if let RunnerKind::Local(program) = &mut runner.kind {
            programs.push((format!("runner:{name}"), program));
        }
    }
    programs.extend(agents.iter_mut().map(|(name, agent)| (format!("agent:{name}"), &mut agent.program)));
    programs
}

/// Returns the names of the daemon's environment variables whose value is `secret`.
fn variables_holding(secret: &str) -> Vec<String> {
    let holders = std::env::vars_os().filter(|(_, value)| value == secret);
    holders.map(|(name, _)| name.to_string_lossy().into_owned()).collect()
}
