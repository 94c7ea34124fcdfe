//! opencode's restrictions: `tools` and `permission`, for all agents and for the default one.

use std::path::{Path, PathBuf};

use super::{Document, Effect, Restrictions, Server, is_off, items, wildcards};
use crate::clients::folders::Folders;
use crate::clients::node::Node;

pub(super) fn files(folders: &Folders, home: &Path, workspace: Option<&Path>) -> Vec<PathBuf> {
    let user = folders.settings_in(home).join("opencode");
    let mut files = vec![user.join("config.json")];
    let mut config_folders = vec![user, home.join(".opencode"), folders.system.join("opencode")];
    if let Some(project) = workspace {
        config_folders.extend([project.to_owned(), project.join(".opencode")]);
    }
    for folder in config_folders {
        files.extend([folder.join("opencode.json"), folder.join("opencode.jsonc")]);
    }
    files
}

pub(super) fn restrict(server: &Server, documents: &[Document], found: &mut Restrictions) {
    for document in documents {
        let root = document.root;
        if is_off(root.get_in("mcp", server.name).and_then(|entry| entry.get("enabled"))) {
            found.switch_off(document);
        }
        let mut rules = rules_in(root);
        let agent = root.get("default_agent").and_then(Node::text).unwrap_or("build");
        if let Some(agent) = root.get_in("agent", agent) {
            rules.extend(rules_in(agent));
        }
        // The last rule that matches counts, so one that allows the whole server undoes those before it.
        let allows_all = |rule: &Rule| rule.effect.is_none() && tools(rule.pattern, server.name).contains(&"*".into());
        let start = rules.iter().rposition(allows_all).unwrap_or(0);
        for rule in &rules[start..] {
            if let Some(effect) = rule.effect {
                // Taking "?" for any text forbids more, and never less.
                let pattern = rule.pattern.replace('?', "*");
                found.add_rule(server, document, effect, |name| tools(&pattern, name));
            }
        }
    }
}

struct Rule<'a> {
    pattern: &'a str,
    /// This is `None` for a rule that allows.
    effect: Option<Effect>,
}

/// Returns the rules of a file or an agent, in the order in which opencode applies them.
fn rules_in(settings: &Node) -> Vec<Rule<'_>> {
    let mut rules = Vec::new();
    for (pattern, switch) in in_written_order(settings.get("tools")) {
        rules.push(Rule { pattern, effect: is_off(Some(switch)).then_some(Effect::Deny) });
    }
    if let Some(action) = settings.get("permission").filter(|permission| permission.text().is_some()) {
        rules.push(Rule { pattern: "*", effect: effect_of(action) });
    }
    for (pattern, action) in in_written_order(settings.get("permission")) {
        rules.push(Rule { pattern, effect: effect_of(action) });
    }
    for rule in items(settings.get("permissions")) {
        if let Some(pattern) = rule.get("action").and_then(Node::text) {
            rules.push(Rule { pattern, effect: rule.get("effect").and_then(effect_of) });
        }
    }
    rules
}

fn in_written_order(map: Option<&Node>) -> Vec<(&str, &Node)> {
    let mut members: Vec<_> = map.into_iter().flat_map(Node::members).collect();
    members.sort_by_key(|(_, node)| node.span.start);
    members
}

/// An action is a word, or a word for each of several patterns. Of those the strictest counts.
fn effect_of(action: &Node) -> Option<Effect> {
    let has = |word| action.text() == Some(word) || action.members().any(|(_, inner)| inner.text() == Some(word));
    if has("deny") {
        return Some(Effect::Deny);
    }
    has("ask").then_some(Effect::Ask)
}

/// Returns the globs of a server's tools that a pattern such as `git_push*` is about.
fn tools(pattern: &str, server: &str) -> Vec<String> {
    let server = server.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_");
    let mut globs = Vec::new();
    for tool in wildcards::after(pattern, &format!("{server}_")) {
        if !tool.is_empty() {
            // The pattern's "_" may stand for another character of the tool's own name, such as a dot.
            globs.push(wildcards::glob(tool).replace('_', "[!a-zA-Z0-9-]"));
        }
    }
    globs
}
