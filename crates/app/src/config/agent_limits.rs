//! What holds an agent in: the servers and runners that it may use, and the warnings about what can't hold it.

use std::collections::{BTreeMap, BTreeSet};

use towline_gate::{Effect, Scope};
use towline_gateway::Transport;
use towline_runs::RunnerKind;
use towline_runs::agents::KnownAgent;
use towline_wire::acp::ToolCall;

use super::Config;

impl Config {
    /// Through a program with no sandbox, an agent could act outside its own. So one that has a sandbox, and lists no
    /// servers or runners itself, gets only those that are remote or sandboxed too.
    pub(super) fn narrow_agents(&mut self) {
        let mut servers = BTreeMap::new();
        for (name, (server, _)) in &self.gateway.servers {
            let is_walled = match &server.transport {
                Transport::Stdio(program) => program.sandbox.is_some(),
                Transport::Remote(_) => true,
            };
            servers.insert(name, is_walled);
        }
        let mut runners = BTreeMap::new();
        for (name, runner) in &self.runs.runners {
            let is_walled = match &runner.kind {
                // With no folder of its own, it writes whichever one a run names.
                RunnerKind::Local(program) => program.sandbox.as_ref().is_some_and(|sandbox| !sandbox.opens_cwd),
                RunnerKind::Remote(_) => true,
            };
            runners.insert(name, is_walled);
        }

        for (name, agent) in &self.agents {
            let reach = self.gate.agent_reach.entry(name.clone()).or_default();
            let kinds = [
                ("server", Scope::Tools, &servers, &mut reach.servers),
                ("runner", Scope::Run, &runners, &mut reach.runners),
            ];
            for (kind, scope, all, allowed) in kinds {
                if let Some(listed) = allowed {
                    for unknown in listed.iter().filter(|listed| !all.contains_key(listed)) {
                        self.notes.push(format!(
                            "the agent \"{name}\" lists the {kind} \"{unknown}\", which is not configured"
                        ));
                    }
                } else if agent.program.sandbox.is_some() {
                    let lacking = names(all, false);
                    if !lacking.is_empty() && agent.scopes.contains(&scope) {
                        self.notes.push(format!(
                            "the agent \"{name}\" has a sandbox, and so lacks the {kind}s that have none: {}; give them \
                             one, or list them under {kind}s in [agents.{name}]",
                            Vec::from_iter(lacking).join(", ")
                        ));
                    }
                    *allowed = Some(names(all, true));
                }
            }
        }
    }

    /// The warnings about what one agent may do without asking: its `own`, each of which follows its name, and one for the
    /// rules that can't bind it.
    pub(crate) fn agent_warnings(&self, name: &str, known: Option<KnownAgent>, own: &[String]) -> Vec<String> {
        let mut warnings = Vec::from_iter(own.iter().map(|warning| format!("the agent \"{name}\" {warning}")));
        let Some(agent) = self.agents.get(name) else { return warnings };
        let unasked = agent.unasked_kinds(known);
        let asks_about_commands = unasked.len() < ToolCall::KINDS.len();
        for (shown, rule) in self.gate.rules.iter() {
            let missed =
                Vec::from_iter(unasked.iter().copied().filter(|kind| rule.on.matches(&format!("agent:{kind}"))));
            if rule.then == Effect::Allow || missed.is_empty() {
                continue;
            }
            if !asks_about_commands {
                warnings.push(format!("{shown} binds the agent \"{name}\" only where that chooses to ask"));
            } else if !rule.on.matches("agent:execute") || rule.when.is_some() {
                warnings.push(format!(
                    "{shown} can't bind the agent \"{name}\" when it comes to {}, which it does with commands; those are agent:execute",
                    missed.join(" or ")
                ));
            }
        }
        warnings
    }

    /// The same for every agent, as far as that can be told before it starts.
    pub fn warnings_about_agents(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (name, agent) in &self.agents {
            warnings.extend(self.agent_warnings(name, agent.known(), agent.caveat(agent.known()).as_slice()));
        }
        warnings
    }
}

/// The names of the programs that are walled in, or of those that are not.
fn names(all: &BTreeMap<&String, bool>, is_walled: bool) -> BTreeSet<String> {
    all.iter().filter(|(_, walled)| **walled == is_walled).map(|(name, _)| (*name).clone()).collect()
}
