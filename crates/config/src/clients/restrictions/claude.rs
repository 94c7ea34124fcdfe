//! Claude Code's restrictions: `permissions`, and its lists of servers that are off, denied or allowed.

use std::path::{Path, PathBuf};

use super::{Document, Effect, Restrictions, Server, files_in, is_off, items, strings, wildcards};
use crate::ConfigError;
use crate::clients::folders::{Folders, real};
use crate::clients::node::Node;

pub(super) fn files(folders: &Folders, home: &Path, workspace: Option<&Path>) -> Result<Vec<PathBuf>, ConfigError> {
    let managed = folders.system.join("claude-code");
    let mut files = files_in(&managed.join("managed-settings.d"), "json")?;
    files.push(managed.join("managed-settings.json"));
    files.push(folders.claude.as_deref().unwrap_or(home).join(".claude.json"));
    let user = folders.claude.clone().unwrap_or_else(|| home.join(".claude"));
    let mut settings_folders = vec![user];
    if let Some(project) = workspace {
        settings_folders.push(project.join(".claude"));
    }
    for folder in settings_folders {
        files.extend([folder.join("settings.json"), folder.join("settings.local.json")]);
    }
    Ok(files)
}

pub(super) fn restrict(server: &Server, documents: &[Document], found: &mut Restrictions) {
    apply_settings(server, documents, found);
    for document in documents {
        for (id, switch) in document.root.get("enabledPlugins").into_iter().flat_map(Node::members) {
            // An installed plugin's path names both it and its marketplace.
            let Some((plugin, marketplace)) = id.split_once('@') else { continue };
            let is_in_path = |name: &str| server.file.iter().any(|part| part == name);
            if !["plugins", marketplace, plugin].into_iter().all(is_in_path) {
                continue;
            }
            if is_off(Some(switch)) {
                found.switch_off(document);
            }
            let name = format!("plugin:{plugin}:{}", server.name);
            apply_settings(&Server { name: &name, ..*server }, documents, found);
        }
    }
}

fn apply_settings(server: &Server, documents: &[Document], found: &mut Restrictions) {
    for document in documents {
        for (list, effect) in [("deny", Effect::Deny), ("ask", Effect::Ask)] {
            for rule in strings(document.root.get_in("permissions", list)) {
                found.add_rule(server, document, effect, |name| tools(rule, name));
            }
        }
        if is_switched_off(server, document.root) {
            found.switch_off(document);
        }
    }
}

/// Returns the globs of a server's tools that a rule such as `mcp__git__push` is about.
fn tools(rule: &str, server: &str) -> Vec<String> {
    // Towline can't tell the arguments that a rule names in parentheses, so it takes the rule for all of them.
    let rule = rule.split('(').next().unwrap_or_default().trim();
    let whole_server = format!("mcp__{}", normalized(server));
    if rule == whole_server || rule.strip_prefix("mcp__") == Some(server) {
        return vec!["*".into()];
    }
    let mut globs = Vec::new();
    for tool in wildcards::after(rule, &format!("{whole_server}__")) {
        let glob = wildcards::glob(tool);
        // The rule's "_" may stand for another character of the tool's own name, such as a dot.
        let loose = glob.replace('_', "[!a-zA-Z0-9-]");
        globs.extend([glob, loose]);
    }
    globs
}

/// Spells a name as it stands in a rule.
fn normalized(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_")
}

fn is_switched_off(server: &Server, settings: &Node) -> bool {
    if is_listed_as_disabled(server, settings) {
        return true;
    }
    if let Some(workspace) = server.workspace
        && let Some(projects) = settings.get("projects")
    {
        // What is switched off for a project holds in the folders below it too.
        let workspace = real(workspace);
        for (folder, project) in projects.members() {
            if workspace.starts_with(folder) && is_listed_as_disabled(server, project) {
                return true;
            }
        }
    }
    if items(settings.get("deniedMcpServers")).iter().any(|item| is_about(item, server)) {
        return true;
    }
    settings.get("allowedMcpServers").is_some_and(|allowed| !is_allowed(server, allowed.items()))
}

fn is_listed_as_disabled(server: &Server, settings: &Node) -> bool {
    let mut disabled = strings(settings.get("disabledMcpjsonServers"));
    disabled.extend(strings(settings.get("disabledMcpServers")));
    disabled.iter().any(|name| normalized(name) == normalized(server.name))
}

/// Once the list has items for a server's kind, a command or a URL, that server's name no longer admits it.
fn is_allowed(server: &Server, allowed: &[Node]) -> bool {
    let kind = if server.entry.get("command").is_some() { "serverCommand" } else { "serverUrl" };
    let has_kind = allowed.iter().any(|item| item.get(kind).is_some());
    allowed.iter().any(|item| is_about(item, server) && (!has_kind || item.get(kind).is_some()))
}

/// Whether an item of the allowed or the denied servers is about this one.
fn is_about(item: &Node, server: &Server) -> bool {
    if let Some(command) = item.get("serverCommand") {
        let mut command_line = strings(server.entry.get("command"));
        command_line.extend(strings(server.entry.get("args")));
        return strings(Some(command)) == command_line;
    }
    if let Some(pattern) = item.get("serverUrl").and_then(Node::text) {
        let url = server.entry.get("url").and_then(Node::text);
        return url.is_some_and(|url| wildcards::matches(&pattern.to_lowercase(), &url.to_lowercase()));
    }
    item.get("serverName").and_then(Node::text) == Some(server.name)
}
