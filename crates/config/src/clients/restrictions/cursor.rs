//! The restrictions of Cursor's command line: the `Mcp(server:tool)` among its denied permissions.

use std::path::{Path, PathBuf};

use super::{Document, Effect, Restrictions, Server, strings, wildcards};

pub(super) fn files(home: &Path, workspace: Option<&Path>) -> Vec<PathBuf> {
    let mut files = vec![home.join(".cursor/cli-config.json")];
    if let Some(project) = workspace {
        files.push(project.join(".cursor/cli.json"));
    }
    files
}

pub(super) fn restrict(server: &Server, documents: &[Document], found: &mut Restrictions) {
    for document in documents {
        for rule in strings(document.root.get_in("permissions", "deny")) {
            let Some(inside) = rule.strip_prefix("Mcp(").and_then(|rest| rest.strip_suffix(')')) else { continue };
            let (servers, tool) = inside.split_once(':').unwrap_or((inside, "*"));
            if wildcards::matches(servers.trim(), server.name) {
                found.add_rule(server, document, Effect::Deny, |_| vec![wildcards::glob(tool.trim())]);
            }
        }
    }
}
