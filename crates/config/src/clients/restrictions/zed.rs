//! Zed's restrictions: the tools of its agent's default profile, and `tool_permissions`.

use std::path::{Path, PathBuf};

use super::{Document, Effect, Restrictions, Server, is_off, wildcards};
use crate::clients::folders::Folders;
use crate::clients::node::Node;

pub(super) fn files(folders: &Folders, home: &Path, workspace: Option<&Path>) -> Vec<PathBuf> {
    let mut files = vec![folders.settings_in(home).join("zed/settings.json")];
    if let Some(project) = workspace {
        files.push(project.join(".zed/settings.json"));
    }
    files
}

pub(super) fn restrict(server: &Server, documents: &[Document], found: &mut Restrictions) {
    for document in documents {
        if is_off(document.root.get_in("context_servers", server.name).and_then(|entry| entry.get("enabled"))) {
            found.switch_off(document);
        }
        let Some(agent) = document.root.get("agent") else { continue };
        apply_profile(server, document, agent, found);
        if let Some(permissions) = agent.get("tool_permissions") {
            apply_permissions(server, document, permissions, found);
        }
    }
}

fn apply_profile(server: &Server, document: &Document, agent: &Node, found: &mut Restrictions) {
    let name = agent.get("default_profile").and_then(Node::text).unwrap_or("write");
    let profile = agent.get_in("profiles", name);
    let preset = profile.and_then(|profile| profile.get_in("context_servers", server.name));
    let mut switched_on = Vec::new();
    for (tool, switch) in preset.and_then(|preset| preset.get("tools")).into_iter().flat_map(Node::members) {
        if is_off(Some(switch)) {
            found.exclude.insert(wildcards::glob(tool));
        } else {
            switched_on.push(tool.to_owned());
        }
    }
    let has_all_servers = match profile.and_then(|profile| profile.get("enable_all_context_servers")) {
        Some(switch) => !is_off(Some(switch)),
        None => name == "write",
    };
    if !has_all_servers {
        offer_only(switched_on, document, found);
    }
}

fn apply_permissions(server: &Server, document: &Document, permissions: &Node, found: &mut Restrictions) {
    let prefix = format!("mcp:{}:", server.name);
    let mut allowed = Vec::new();
    for (key, rule) in permissions.get("tools").into_iter().flat_map(Node::members) {
        let Some(tool) = key.strip_prefix(&prefix) else { continue };
        let globs = |_: &str| vec![wildcards::glob(tool)];
        match rule.get("default").and_then(Node::text) {
            Some("deny") => found.add_rule(server, document, Effect::Deny, globs),
            Some("confirm") => found.add_rule(server, document, Effect::Ask, globs),
            Some("allow") => allowed.push(tool.to_owned()),
            _ => {}
        }
    }
    if permissions.get("default").and_then(Node::text) == Some("deny") {
        offer_only(allowed, document, found);
    }
}

fn offer_only(tools: Vec<String>, document: &Document, found: &mut Restrictions) {
    if tools.is_empty() {
        found.switch_off(document);
    } else {
        found.include.push(tools);
    }
}
