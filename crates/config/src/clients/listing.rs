//! Finds the servers in a client's file, in all the places where clients list them.

use std::path::Path;

use super::Source;
use super::client::has_opencode_type;
use super::folders::real;
use super::node::Node;
use crate::ConfigError;

const NO_SERVERS: &str =
    "it has no MCP servers; they belong under mcpServers, servers, mcp, mcp_servers or context_servers";

/// A server as its client lists it.
pub(super) struct Listed<'a> {
    pub(super) name: &'a str,
    pub(super) entry: &'a Node,
    /// The project that it is listed under, as in the user's `.claude.json`.
    pub(super) project: Option<&'a Path>,
}

/// Returns the servers of the file as a whole, and then those of its projects.
pub(super) fn servers<'a>(source: &Source, root: &'a Node) -> Result<Vec<Listed<'a>>, ConfigError> {
    let mut lists = Vec::new();
    for key in ["mcpServers", "mcp_servers", "servers", "context_servers"] {
        lists.extend(root.get(key));
    }
    let opencode_list = root.get("mcp").filter(|mcp| mcp.members().any(|(_, entry)| is_opencode_entry(entry)));
    let nested_list = root.get_in("mcp", "servers").filter(|list| !is_opencode_entry(list));
    lists.extend(nested_list.or(opencode_list));
    if lists.is_empty() && is_bare_list(root) {
        lists.push(root);
    }
    if lists.is_empty() && !has_project_servers(root) {
        return Err(ConfigError::whole(source.path, NO_SERVERS));
    }

    let mut servers: Vec<Listed> = Vec::new();
    for list in lists {
        for (name, entry) in list.require_map(source)? {
            // Of a name that is in several lists, the first counts.
            if servers.iter().all(|earlier| earlier.name != name) {
                servers.push(Listed { name, entry, project: None });
            }
        }
    }
    if nested_list.is_some() {
        // opencode's older entries may stand beside its newer list, among other settings.
        for (name, entry) in opencode_list.into_iter().flat_map(Node::members) {
            if has_opencode_type(entry) && servers.iter().all(|earlier| earlier.name != name) {
                servers.push(Listed { name, entry, project: None });
            }
        }
    }
    for (folder, project) in root.get("projects").into_iter().flat_map(Node::members) {
        let Some(list) = project.get("mcpServers") else { continue };
        for (name, entry) in list.require_map(source)? {
            servers.push(Listed { name, entry, project: Some(Path::new(folder)) });
        }
    }
    Ok(servers)
}

/// Keeps the servers that the client has in `workspace`. There, a project's server hides the user's of the same name.
pub(super) fn keep_those_of(workspace: &Path, servers: &mut Vec<Listed>) {
    let workspace = real(workspace);
    servers.retain(|server| server.project.is_none_or(|project| real(project) == workspace));
    let own: Vec<_> = servers.iter().filter(|server| server.project.is_some()).map(|server| server.name).collect();
    servers.retain(|server| server.project.is_some() || !own.contains(&server.name));
}

pub(super) fn has_project_servers(root: &Node) -> bool {
    let Some(projects) = root.get("projects") else { return false };
    projects.members().any(|(_, project)| project.get("mcpServers").is_some_and(Node::has_members))
}

fn is_opencode_entry(entry: &Node) -> bool {
    let has_text = |key| entry.get(key).and_then(Node::text).is_some();
    has_opencode_type(entry)
        || has_text("enabled")
        || has_text("url")
        || entry.get("command").is_some_and(Node::is_list)
}

/// Whether the file is nothing but names and their servers, as a plugin's may be.
fn is_bare_list(root: &Node) -> bool {
    let is_server = |entry: &Node| entry.get("command").or(entry.get("url")).and_then(Node::text).is_some();
    root.has_members() && root.members().all(|(_, entry)| is_server(entry))
}
