//! Which client a config file belongs to.

use std::path::Path;

use super::node::Node;
use super::variables::Syntax;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Cursor,
    Gemini,
    Other,
}

impl Client {
    pub(super) fn of(path: &Path, root: &Node, servers: &[(&str, &Node)]) -> Self {
        let is_in = |name| path.parent().is_some_and(|folder| folder.ends_with(name));
        let has_key = |key| servers.iter().any(|(_, server)| server.get(key).is_some());
        let has_claude_name = [".mcp.json", ".claude.json", "managed-mcp.json"].iter().any(|name| path.ends_with(name));
        let has_gemini_name = path.ends_with("settings.json") && root.get("mcpServers").is_some();
        let has_gemini_keys = ["httpUrl", "includeTools", "excludeTools", "trust"].into_iter().any(has_key);
        if root.get("mcp_servers").is_some() {
            Self::Codex
        } else if path.ends_with("claude_desktop_config.json") {
            Self::ClaudeDesktop
        } else if is_in(".claude") || has_claude_name {
            Self::ClaudeCode
        } else if is_in(".cursor") {
            Self::Cursor
        } else if is_in(".gemini") || has_gemini_name || has_gemini_keys {
            Self::Gemini
        } else {
            Self::Other
        }
    }

    pub(super) fn syntax(self) -> Syntax {
        match self {
            Self::ClaudeDesktop | Self::Codex => Syntax::None,
            Self::ClaudeCode | Self::Cursor | Self::Other => Syntax::Braced,
            Self::Gemini => Syntax::Shell,
        }
    }

    /// Returns the variables of its own environment that it gives a server, or `None` if it gives all.
    pub(super) fn inherited(self) -> Option<&'static [&'static str]> {
        match self {
            Self::ClaudeDesktop => Some(&["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"]),
            Self::Codex => {
                Some(&["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"])
            }
            // It withholds whatever looks like a secret, by its name or its value. These it never withholds by name.
            Self::Gemini => Some(&["COLORTERM", "HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER"]),
            Self::ClaudeCode | Self::Cursor | Self::Other => None,
        }
    }
}
