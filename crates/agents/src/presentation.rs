//! An agent's tool call as rules and people see it, which is the same for every agent. Making one blocks.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use towline_shell::real_path;
use towline_wire::acp::ToolCall;
use towline_wire::{Object, json};

pub(crate) struct Presentation {
    /// Raw JSON.
    pub(crate) arguments: String,
    pub(crate) diff: Option<String>,
    pub(crate) paths: BTreeSet<String>,
}

impl Presentation {
    /// `cwd` is the agent's own folder, and `tool_call` raw JSON.
    pub(crate) fn new(agent: &str, cwd: &Path, tool_call: &str) -> Self {
        let call = ToolCall(Object::or_empty(tool_call));
        let real = |path: &str| match path.strip_prefix("file://").unwrap_or(path) {
            // Only the agent knows which home that is.
            path if path.starts_with('~') => path.to_owned(),
            path => real_path(&cwd.join(path)).to_string_lossy().into_owned(),
        };
        let paths: BTreeSet<_> = call.paths().iter().map(|path| real(path)).collect();
        let arguments = json::object([
            ("agent", json::quote(agent)),
            ("title", json::quote(&call.0.string("title").unwrap_or_default())),
            ("command", json::quote(&call.command().unwrap_or_default())),
            ("cwd", json::quote(&real(&call.cwd().unwrap_or_default()))),
            ("paths", json::array(paths.iter().map(|path| json::quote(path)))),
            ("raw", call.0.text().into()),
        ]);
        let diffs = call.diffs().map(|diff| unified_diff(&real(&diff.path), &diff.old, &diff.new));
        Self { arguments, diff: diffs.reduce(|all, diff| all + &diff), paths }
    }

    /// Whether its folder and its files are the ones in the raw `arguments` of an earlier presentation.
    pub(crate) fn leads_where(&self, arguments: &str) -> bool {
        let now = Object::or_empty(&self.arguments);
        let before = Object::or_empty(arguments);
        now.get("cwd") == before.get("cwd") && now.get("paths") == before.get("paths")
    }
}

fn unified_diff(path: &str, old: &str, new: &str) -> String {
    // Claude Code gives no old text for a file that it overwrites. That is not read here, since it may be a secret.
    let old_name = match std::fs::metadata(path) {
        Ok(file) if old.is_empty() && file.len() > 0 => format!("{path} (replaces all of its {} bytes)", file.len()),
        _ => path.to_owned(),
    };
    let lines = similar::TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(old, new);
    lines.unified_diff().missing_newline_hint(false).header(&old_name, path).to_string()
}
