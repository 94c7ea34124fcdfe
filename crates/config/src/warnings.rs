//! The warnings about a config that is valid, but may not do what its author thinks.

use towline_gate::{Action, Condition, Rule, TaskAction, known_hook_tools};
use towline_gateway::Transport;
use towline_keeper::Program;
use towline_notify::Format;
use towline_prp::HUMAN;
use towline_runs::RunnerKind;
use towline_wire::acp::ToolCall;

use crate::{Config, jwt, sandbox, tasks};

/// Finds what makes a rule match other things than its author thinks.
fn likely_mistakes(rule: &Rule) -> Vec<String> {
    let mut mistakes = Vec::new();
    if let Some(tool) = rule.on.as_str().strip_prefix("hook:")
        && !known_hook_tools().any(|known| known == tool)
        && let Some(known) = known_hook_tools().find(|known| known.eq_ignore_ascii_case(tool))
    {
        mistakes.push(format!("matches no tool of an agent's, since case matters; write hook:{known}"));
    }
    if let Some(argument) = rule.when.as_ref().and_then(Condition::path_compared_as_text) {
        mistakes.push(format!(
            "compares args.{argument} as text, which \"..\" and symlinks get around; a rule with reads or writes follows both"
        ));
    }
    let may_have_commands = ["run:", "agent:", "hook:"].iter().any(|prefix| rule.on.may_match_under(prefix));
    if !rule.commands.is_empty() && !may_have_commands {
        mistakes.push("has commands, which only run:, agent: and hook: actions have".into());
    }
    mistakes
}

impl Config {
    /// Says what was left out, and what is allowed but will fail when it is used.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.program_warnings();
        if let Some(settings) = &self.gate.jwt {
            warnings.extend(jwt::warnings(settings));
        }
        warnings.extend_from_slice(&self.notes);
        warnings.extend(tasks::warnings(&self.tasks));
        for (message_type, mapping) in &self.bridge {
            if !self.gateway.servers.contains_key(&mapping.server) {
                warnings.push(format!("bridge.{message_type} names no configured server: \"{}\"", mapping.server));
            }
        }
        warnings.extend(self.rule_warnings());
        for target in &self.gate.notify {
            if target.format == Format::Json && target.secret.is_none() {
                warnings.push("a JSON webhook has no secret, so it is not signed".into());
            }
        }
        for route in &self.prps.routes {
            let to = &route.to;
            if !self.is_recipient(to) {
                warnings.push(format!("prps.routes names no agent or role \"{to}\", so those signals go to a person"));
            }
        }
        warnings
    }

    fn program_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (name, (server, _)) in &self.gateway.servers {
            if let Transport::Stdio(program) = &server.transport {
                warnings.extend(warnings_about("server", name, program));
            }
        }
        for (name, runner) in &self.runs.runners {
            if let RunnerKind::Local(program) = &runner.kind {
                warnings.extend(warnings_about("runner", name, program));
            }
        }
        for (name, agent) in &self.agents {
            warnings.extend(warnings_about("agent", name, &agent.program));
        }
        warnings
    }

    /// Warns of each rule that can never match, as far as that can be told without asking a server for its tools.
    fn rule_warnings(&self) -> Vec<String> {
        let prefixes = self.action_prefixes();
        let actions = self.known_actions();
        let mut warnings = Vec::new();
        for (shown, rule) in self.gate.rules.iter() {
            warnings.extend(likely_mistakes(rule).into_iter().map(|mistake| format!("{shown} {mistake}")));
            let may_match = prefixes.iter().any(|prefix| rule.on.may_match_under(prefix))
                || actions.iter().any(|action| rule.on.matches(action));
            if may_match {
                continue;
            }
            if shown.on.starts_with("agent:") && !self.agents.is_empty() {
                warnings.push(format!("{shown} matches no kind of request; those are {}", ToolCall::KINDS.join(", ")));
            } else {
                warnings.push(format!("{shown} matches no configured server, runner or agent"));
            }
        }
        warnings
    }

    /// Returns how the actions start whose full names only a server or a hook knows.
    fn action_prefixes(&self) -> Vec<String> {
        let mut prefixes = vec!["hook:".to_owned(), "net:".to_owned()];
        for server in self.gateway.servers.keys() {
            prefixes.push(format!("tool:{server}/"));
            prefixes.push(format!("mcp:{server}/"));
        }
        prefixes
    }

    /// Returns the actions whose full names follow from the config.
    fn known_actions(&self) -> Vec<String> {
        let mut actions = vec!["prp:write".to_owned()];
        actions.extend(self.runs.runners.keys().map(|runner| format!("run:{runner}")));
        actions.extend(self.agents.keys().map(|agent| format!("message:{agent}")));
        if !self.agents.is_empty() {
            actions.extend(ToolCall::KINDS.map(|kind| format!("agent:{kind}")));
            actions.extend(TaskAction::ALL.map(|action| Action::Task(action).name()));
        }
        actions
    }

    /// Whether a signal that is routed `to` this name has somebody to go to.
    fn is_recipient(&self, to: &str) -> bool {
        if to == HUMAN || to == "orchestrator" {
            return true;
        }
        self.agents.iter().any(|(name, agent)| name == to || agent.role.as_deref() == Some(to))
    }
}

fn warnings_about(kind: &str, name: &str, program: &Program) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Err(cause) = check_can_start(program) {
        warnings.push(format!("the {kind} \"{name}\" won't start: {cause}"));
    }
    for warning in sandbox::warnings(program) {
        warnings.push(format!("the {kind} \"{name}\" {warning}"));
    }
    warnings
}

fn check_can_start(program: &Program) -> Result<(), String> {
    if let Some(cwd) = &program.cwd
        && !cwd.is_dir()
    {
        return Err(format!("the folder {} does not exist", cwd.display()));
    }
    if program.executable().is_none() {
        let hint = if program.command.contains(' ') { "; its arguments belong in args" } else { "" };
        return Err(format!("the command \"{}\" was not found or is not executable{hint}", program.command));
    }
    Ok(())
}
