//! Codex's restrictions: what any layer of its config says of a server, and the servers that an administrator allows.

use std::path::{Path, PathBuf};

use super::{Document, Effect, Restrictions, Server, is_off, strings, wildcards};
use crate::clients::folders::Folders;
use crate::clients::node::Node;

const REQUIREMENTS: &str = "requirements.toml";

pub(super) fn files(folders: &Folders, home: &Path, workspace: Option<&Path>) -> Vec<PathBuf> {
    let system = folders.system.join("codex");
    let user = folders.codex.clone().unwrap_or_else(|| home.join(".codex"));
    let mut files = vec![system.join(REQUIREMENTS), system.join("managed_config.toml")];
    files.push(system.join("config.toml"));
    files.push(user.join("config.toml"));
    if let Some(project) = workspace {
        files.push(project.join(".codex/config.toml"));
    }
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
        let identity = required.get_in("identity", key).and_then(Node::text);
        identity.is_some() && identity == server.entry.get(key).and_then(Node::text)
    })
}

fn restrict_by_layer(server: &Server, document: &Document, entry: &Node, found: &mut Restrictions) {
    if is_off(entry.get("enabled")) {
        found.switch_off(document);
    }
    if let Some(enabled) = entry.get("enabled_tools") {
        found.include.push(strings(Some(enabled)).into_iter().map(String::from).collect());
    }
    for tool in strings(entry.get("disabled_tools")) {
        add_rule(server, document, Effect::Deny, tool, found);
    }
    if is_asking_mode(entry.get("default_tools_approval_mode")) {
        add_rule(server, document, Effect::Ask, "*", found);
    }
    let Some(tools) = entry.get("tools") else { return };
    for (tool, settings) in tools.members() {
        if is_off(settings.get("enabled")) {
            add_rule(server, document, Effect::Deny, tool, found);
        } else if is_asking_mode(settings.get("approval_mode")) {
            add_rule(server, document, Effect::Ask, tool, found);
        }
    }
}

/// A rule of Codex stands in one server's entry, so it says nothing about any other server.
fn add_rule(server: &Server, document: &Document, effect: Effect, tool: &str, found: &mut Restrictions) {
    let tools = |name: &str| if name == server.name { vec![wildcards::glob(tool)] } else { Vec::new() };
    found.add_rule(server, document, effect, tools);
}

fn is_asking_mode(mode: Option<&Node>) -> bool {
    matches!(mode.and_then(Node::text), Some("prompt" | "writes"))
}
