//! Which client a config file belongs to.

use std::path::Path;

use super::listing::{Listed, has_project_servers};
use super::node::Node;
use super::variables::Syntax;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Cline,
    Codex,
    Cursor,
    Gemini,
    Opencode,
    Roo,
    VsCode,
    Windsurf,
    Zed,
    /// An unknown file with the keys of Cline or Roo. It counts seconds as they do, and is otherwise read as any other.
    LikeCline,
    Other,
}

impl Client {
    pub(super) fn of(path: &Path, root: &Node, servers: &[Listed]) -> Self {
        let is_in = |name| path.parent().is_some_and(|folder| folder.ends_with(name));
        let has_key = |key| servers.iter().any(|server| server.entry.get(key).is_some());
        let has_claude_name = [".mcp.json", ".claude.json", "managed-mcp.json"].iter().any(|name| path.ends_with(name));
        let has_gemini_name = path.ends_with("settings.json") && root.get("mcpServers").is_some();
        let has_gemini_keys = ["httpUrl", "includeTools", "excludeTools", "trust"].into_iter().any(has_key);
        let has_opencode_name = path.ends_with("opencode.json") || path.ends_with("opencode.jsonc");
        let has_opencode_types = servers.iter().any(|server| has_opencode_type(server.entry));
        // Kiro has Cline's `autoApprove`, but not its units.
        let is_kiro = path.iter().any(|part| part == ".kiro");
        // Windsurf's later releases are named Devin Desktop.
        let is_in_windsurf_folder = path.iter().any(|part| part == ".codeium") || is_in("devin") || is_in(".devin");
        if root.get("mcp_servers").is_some() {
            Self::Codex
        } else if root.get("context_servers").is_some() {
            Self::Zed
        } else if has_opencode_name || (root.get("mcp").is_some() && has_opencode_types) {
            Self::Opencode
        } else if path.ends_with("cline_mcp_settings.json") || is_in(".cline") {
            Self::Cline
        } else if path.ends_with("mcp_settings.json") || is_in(".roo") {
            Self::Roo
        } else if path.ends_with("mcp_config.json") && is_in_windsurf_folder {
            Self::Windsurf
        } else if path.ends_with("claude_desktop_config.json") {
            Self::ClaudeDesktop
        } else if is_in(".claude") || is_in(".claude-plugin") || has_claude_name || has_project_servers(root) {
            Self::ClaudeCode
        } else if is_in(".cursor") {
            Self::Cursor
        } else if is_in(".gemini") || has_gemini_name || has_gemini_keys {
            Self::Gemini
        } else if root.get("servers").is_some() || root.get_in("mcp", "servers").is_some() {
            Self::VsCode
        } else if ["transportType", "autoApprove", "alwaysAllow"].into_iter().any(has_key) && !is_kiro {
            Self::LikeCline
        } else {
            Self::Other
        }
    }

    pub(super) fn syntax(self) -> Syntax {
        match self {
            Self::ClaudeDesktop | Self::Codex | Self::Zed => Syntax::None,
            Self::ClaudeCode | Self::Cursor | Self::VsCode | Self::LikeCline | Self::Other => Syntax::Braced,
            Self::Cline | Self::Roo | Self::Windsurf => Syntax::Prefixed,
            Self::Opencode => Syntax::Opencode,
            Self::Gemini => Syntax::Shell,
        }
    }

    /// Returns the variables of its own environment that it gives a server, or `None` if it gives all.
    pub(super) fn inherited(self) -> Option<&'static [&'static str]> {
        match self {
            Self::ClaudeDesktop | Self::Cline | Self::Roo => {
                Some(&["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"])
            }
            Self::Codex => {
                Some(&["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"])
            }
            // It withholds whatever looks like a secret, by its name or its value. These it never withholds by name.
            Self::Gemini => Some(&["COLORTERM", "HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER"]),
            Self::ClaudeCode
            | Self::Cursor
            | Self::Opencode
            | Self::VsCode
            | Self::Windsurf
            | Self::Zed
            | Self::LikeCline
            | Self::Other => None,
        }
    }
}

pub(super) fn has_opencode_type(entry: &Node) -> bool {
    matches!(entry.get("type").and_then(Node::text), Some("local" | "remote"))
}
