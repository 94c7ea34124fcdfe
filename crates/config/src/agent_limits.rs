//! What holds an agent in: the servers and runners that it may use, and the warnings about what can't hold it.

use std::collections::BTreeSet;

use towline_agents::{KnownAgent, Settings};
use towline_gate::Effect;
use towline_gateway::Transport;
use towline_identity::Scope;
use towline_keeper::Program;
use towline_runs::RunnerKind;
use towline_wire::acp::ToolCall;

use crate::Config;

/// The names of all servers, or of all runners, by whether an agent could leave its sandbox through them.
struct Programs {
    /// This is "server" or "runner".
    kind: &'static str,
    /// The scope that an agent needs to use any of them.
    scope: Scope,
    confined: BTreeSet<String>,
    unconfined: BTreeSet<String>,
}

impl Programs {
    fn new(kind: &'static str, scope: Scope) -> Self {
        Self { kind, scope, confined: BTreeSet::new(), unconfined: BTreeSet::new() }
    }

    fn add(&mut self, name: &str, is_confined: bool) {
        if is_confined {
            self.confined.insert(name.to_owned());
        } else {
            self.unconfined.insert(name.to_owned());
        }
    }

    /// Narrows what the agent `name` is `allowed` to use of these, where `None` is all. Returns warnings.
    fn narrow(&self, name: &str, agent: &Settings, allowed: &mut Option<BTreeSet<String>>) -> Vec<String> {
        let kind = self.kind;
        let mut warnings = Vec::new();
        if let Some(listed) = allowed {
            for program in listed.iter() {
                if !self.confined.contains(program) && !self.unconfined.contains(program) {
                    warnings
                        .push(format!("the agent \"{name}\" lists the {kind} \"{program}\", which is not configured"));
                }
            }
        } else if agent.program.sandbox.is_some() {
            *allowed = Some(self.confined.clone());
            if !self.unconfined.is_empty() && agent.scopes.contains(&self.scope) {
                let lacking: Vec<_> = self.unconfined.iter().map(String::as_str).collect();
                warnings.push(format!(
                    "the agent \"{name}\" has a sandbox, and so lacks the {kind}s that have none, or a looser one: {}; give \
                     them one like it, or list them under {kind}s in [agents.{name}]",
                    lacking.join(", ")
                ));
            }
        }
        warnings
    }
}

impl Config {
    /// Through a program with no sandbox, an agent could act outside its own. So one that has a sandbox, and lists no
    /// servers or runners itself, gets only those that are remote or sandboxed too. If its network is private, theirs must be.
    pub(crate) fn narrow_agents(&mut self) {
        for (name, agent) in &self.agents {
            let confines = |program: &Program| {
                program.sandbox.is_some() && (program.network().is_some() || agent.program.network().is_none())
            };
            let mut servers = Programs::new("server", Scope::Tools);
            for (name, (server, _)) in &self.gateway.servers {
                let is_confined = match &server.transport {
                    Transport::Stdio(program) => confines(program),
                    Transport::Remote(_) => true,
                };
                servers.add(name, is_confined);
            }
            let mut runners = Programs::new("runner", Scope::Run);
            for (name, runner) in &self.runs.runners {
                let is_confined = match &runner.kind {
                    // With no folder of its own, it writes whichever one a run names.
                    RunnerKind::Local(program) => {
                        confines(program) && program.sandbox.as_ref().is_some_and(|sandbox| !sandbox.opens_cwd)
                    }
                    RunnerKind::Remote(_) => true,
                };
                runners.add(name, is_confined);
            }

            let reach = self.gate.agent_reach.entry(name.clone()).or_default();
            self.notes.extend(servers.narrow(name, agent, &mut reach.servers));
            self.notes.extend(runners.narrow(name, agent, &mut reach.runners));
        }
    }

    /// Warns of what one agent may do without asking. Each of its `own` warnings is put after its name, and each rule
    /// that can't bind it gets one more.
    pub fn agent_warnings(&self, name: &str, known: Option<KnownAgent>, own: &[String]) -> Vec<String> {
        let mut warnings: Vec<_> = own.iter().map(|warning| format!("the agent \"{name}\" {warning}")).collect();
        let Some(agent) = self.agents.get(name) else { return warnings };
        let unasked = agent.unasked_kinds(known);
        let asks_about_commands = unasked.len() < ToolCall::KINDS.len();
        for (shown, rule) in self.gate.rules.iter() {
            let missed: Vec<_> =
                unasked.iter().copied().filter(|kind| rule.on.matches(&format!("agent:{kind}"))).collect();
            if rule.then == Effect::Allow || missed.is_empty() {
                continue;
            }
            if !asks_about_commands {
                warnings.push(format!("{shown} binds the agent \"{name}\" only where that chooses to ask"));
            } else if !rule.on.matches("agent:execute") || (rule.when.is_some() && !rule.is_about_parts()) {
                warnings.push(format!(
                    "{shown} can't bind the agent \"{name}\" when it comes to {}, which it does with commands; those are agent:execute",
                    missed.join(" or ")
                ));
            }
        }
        warnings
    }

    /// Gives those warnings for every agent, as far as that can be told before it starts.
    pub fn warnings_about_agents(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (name, agent) in &self.agents {
            let known = agent.known();
            let caveat = agent.caveat(known);
            warnings.extend(self.agent_warnings(name, known, caveat.as_slice()));
        }
        warnings
    }
}
