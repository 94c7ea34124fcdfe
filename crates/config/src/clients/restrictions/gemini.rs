//! Gemini CLI's restrictions: its lists of servers and tools, the servers that were switched off, and its policies.

use std::path::{Path, PathBuf};

use super::{Document, Effect, Restrictions, Server, files_in, is_off, items, strings, wildcards};
use crate::ConfigError;
use crate::clients::folders::Folders;
use crate::clients::node::Node;

/// The file that `gemini mcp disable` writes.
const ENABLEMENT: &str = "mcp-server-enablement.json";

pub(super) fn files(
    folders: &Folders,
    home: &Path,
    workspace: Option<&Path>,
    own: &Path,
) -> Result<Vec<PathBuf>, ConfigError> {
    let system = folders.system.join("gemini-cli");
    let user = folders.gemini.clone().unwrap_or_else(|| home.join(".gemini"));
    let mut files = vec![system.join("system-defaults.json"), user.join(ENABLEMENT), own.with_file_name(ENABLEMENT)];
    let mut settings_folders = Vec::new();
    if let Some(project) = workspace {
        settings_folders.push(project.join(".gemini"));
    }
    settings_folders.extend([system, user]);
    for folder in settings_folders {
        files.push(folder.join("settings.json"));
        files.extend(files_in(&folder.join("policies"), "toml")?);
    }
    Ok(files)
}

pub(super) fn restrict(server: &Server, documents: &[Document], found: &mut Restrictions) {
    for document in documents {
        if is_switched_off(server.name, document) {
            found.switch_off(document);
        }
        for tool in strings(document.root.get_in("tools", "exclude")) {
            if !tool.contains('(') {
                found.add_rule(server, document, Effect::Deny, |name| excluded_tools(tool, name));
            }
        }
        for rule in items(document.root.get("rule")) {
            if let Some(effect) = effect(rule) {
                found.add_rule(server, document, effect, |name| policy_tools(rule, name));
            }
        }
    }
}

fn is_switched_off(server: &str, Document { path, root }: &Document) -> bool {
    let is_same = |name: &str| name.trim().to_lowercase() == server.trim().to_lowercase();
    if path.ends_with(ENABLEMENT) {
        return root.members().any(|(name, state)| is_same(name) && is_off(state.get("enabled")));
    }
    let allowed = root.get_in("mcp", "allowed");
    if allowed.is_some() && !strings(allowed).into_iter().any(is_same) {
        return true;
    }
    if strings(root.get_in("mcp", "excluded")).into_iter().any(|name| name == "*" || is_same(name)) {
        return true;
    }
    root.get_in("admin", "mcp").is_some_and(|mcp| is_off(mcp.get("enabled")))
}

/// Returns the globs of a server's tools that a full name such as `mcp_git_push` is about.
fn qualified_tools(pattern: &str, server: &str) -> Vec<String> {
    let server =
        server.replace(|character: char| !character.is_ascii_alphanumeric() && !"-.:".contains(character), "_");
    let prefixes = [format!("mcp_{server}_"), format!("{server}__")];
    prefixes.iter().flat_map(|prefix| wildcards::after(pattern, prefix)).map(wildcards::glob).collect()
}

/// In `tools.exclude`, a tool's own name is enough, whichever server has it.
fn excluded_tools(name: &str, server: &str) -> Vec<String> {
    if name.starts_with("mcp_") || name.contains("__") {
        return qualified_tools(name, server);
    }
    vec![wildcards::glob(name)]
}

/// Returns what a policy's rule does in the usual mode. Its conditions and its priority are not weighed, which errs on
/// the strict side.
fn effect(rule: &Node) -> Option<Effect> {
    let modes = items(rule.get("modes"));
    let is_usual = modes.is_empty() || modes.iter().any(|mode| mode.text() == Some("default"));
    if !is_usual {
        return None;
    }
    match rule.get("decision").and_then(Node::text) {
        Some("allow") => None,
        Some("ask_user") => Some(Effect::Ask),
        // A decision that is misspelled may have been meant to deny.
        _ => Some(Effect::Deny),
    }
}

fn policy_tools(rule: &Node, server: &str) -> Vec<String> {
    let tools = rule.get("toolName");
    match rule.get("mcpName").and_then(Node::text) {
        None => strings(tools).into_iter().flat_map(|tool| qualified_tools(tool, server)).collect(),
        Some(named) if named != "*" && named != server => Vec::new(),
        Some(_) if tools.is_none() => vec!["*".into()],
        Some(_) => strings(tools).into_iter().flat_map(|tool| excluded_tools(tool, server)).collect(),
    }
}
