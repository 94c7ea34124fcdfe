//! Codex's restrictions: what any layer of its config says of a server, and the servers that an administrator allows.

use std::path::{Path, PathBuf};

use super::{Document, Effect, Restrictions, Server, is_off, strings, wildcards};
use crate::config::clients::folders::Folders;
use crate::config::clients::node::Node;

const REQUIREMENTS: &str = "requirements.toml";

pub(super) fn files(folders: &Folders, home: &Path, workspace: Option<&Path>) -> Vec<PathBuf> {
    let system = folders.system.join("codex");
    let user = folders.codex.clone().unwrap_or_else(|| home.join(".codex"));
    let mut files = vec![system.join(REQUIREMENTS), system.join("managed_config.toml")];
    let layers = workspace.map(|project| project.join(".codex")).into_iter().chain([system, user]);
    files.extend(layers.map(|folder| folder.join("config.toml")));
    files
}

pub(super) fn restrict(server: &Server, documents: &[Document], found: &mut Restrictions) {
    for document in documents {
        let Some(servers) = document.root.get("mcp_servers") else { continue };
        let entry = servers.get(server.name);
        if document.path.ends_with(REQUIREMENTS) {
            if !entry.is_some_and(|required| has_identity(server, required)) {
                found.switch_off(document);
            }
        } else if let Some(entry) = entry {
            restrict_by_layer(server, document, entry, found);
        }
    }
}

fn has_identity(server: &Server, required: &Node) -> bool {
    ["command", "url"].into_iter().any(|key| {
        let identity = required.path(["identity", key]).and_then(Node::text);
        identity.is_some() && identity == server.entry.get(key).and_then(Node::text)
    })
}

fn restrict_by_layer(server: &Server, document: &Document, entry: &Node, found: &mut Restrictions) {
    if is_off(entry.get("enabled")) {
        found.switch_off(document);
    }
    if let Some(enabled) = entry.get("enabled_tools") {
        found.include.push(strings(Some(enabled)).map(String::from).collect());
    }
    let mut add = |effect, tool: &str| {
        let tools = |name: &str| if name == server.name { vec![wildcards::glob(tool)] } else { Vec::new() };
        found.add_rule(server, document, effect, tools);
    };
    for tool in strings(entry.get("disabled_tools")) {
        add(Effect::Deny, tool);
    }
    let asks = |mode: Option<&Node>| matches!(mode.and_then(Node::text), Some("prompt" | "writes"));
    if asks(entry.get("default_tools_approval_mode")) {
        add(Effect::Ask, "*");
    }
    for (tool, settings) in entry.get("tools").into_iter().flat_map(Node::members) {
        if is_off(settings.get("enabled")) {
            add(Effect::Deny, tool);
        } else if asks(settings.get("approval_mode")) {
            add(Effect::Ask, tool);
        }
    }
}
