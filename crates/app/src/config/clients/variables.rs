//! Rewrites each client's way of naming variables into Towline's. Their values are left for later, so that an import
//! copies no secret out of the environment.

use std::collections::BTreeSet;
use std::path::Path;

use super::node::Node;
use crate::config::expand::{Lookup, is_name, literal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    /// Claude Desktop and Codex.
    None,
    /// Claude Code, Cursor and VS Code, whose forms don't clash.
    Braced,
    /// Gemini CLI, which also has `$NAME`.
    Shell,
}

impl Syntax {
    pub(super) fn of(path: &Path, root: &Node, servers: &[(&str, &Node)]) -> Self {
        let has = |key| servers.iter().any(|(_, server)| server.get(key).is_some());
        let is_gemini = path.parent().is_some_and(|folder| folder.ends_with(".gemini"))
            || (path.ends_with("settings.json") && root.get("mcpServers").is_some())
            || ["httpUrl", "includeTools", "excludeTools", "trust"].into_iter().any(has);
        if root.get("mcp_servers").is_some() || path.ends_with("claude_desktop_config.json") {
            Self::None
        } else if is_gemini {
            Self::Shell
        } else {
            Self::Braced
        }
    }
}

pub(super) struct Variables<'a> {
    pub(super) syntax: Syntax,
    pub(super) workspace: &'a Path,
    pub(super) lookup: Lookup<'a>,
}

impl Variables<'_> {
    /// `text` as Towline's config has it. What keeps it from having a value is added to `missing`.
    pub(super) fn rewrite(&self, mut text: &str, missing: &mut BTreeSet<String>) -> String {
        let (mut out, mut plain) = (String::new(), String::new());
        while let Some((before, after)) = text.split_once('$').filter(|_| self.syntax != Syntax::None) {
            plain += before;
            let name_ends = after.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(after.len());
            let is_bare =
                self.syntax == Syntax::Shell && after.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_');
            let braced = after.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let Some((inside, rest)) = braced.or(is_bare.then(|| after.split_at(name_ends))) else {
                plain.push('$');
                text = after;
                continue;
            };
            text = rest;
            match self.place(inside) {
                Some(place) => plain += &place,
                // Towline's syntax can't put a "$" right before a variable.
                None if plain.ends_with('$') => {
                    missing.insert(format!("\"$${{{inside:.60}}}\" can't be expanded"));
                }
                None => out.extend([literal(&std::mem::take(&mut plain)), self.reference(inside, missing)]),
            }
        }
        out + &literal(&(plain + text))
    }

    /// What the editors define themselves.
    fn place(&self, name: &str) -> Option<String> {
        let path = match name {
            "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" => self.workspace.to_owned(),
            "workspaceFolderBasename" => self.workspace.file_name()?.into(),
            "userHome" => std::env::home_dir()?,
            "pathSeparator" | "/" => "/".into(),
            _ => return None,
        };
        Some(path.to_string_lossy().into_owned())
    }

    /// `${inside}` as one of Towline's references.
    pub(super) fn reference(&self, inside: &str, missing: &mut BTreeSet<String>) -> String {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let (name, origin) = match name.split_once(':') {
            Some(("env", name)) => (name.to_owned(), String::new()),
            // VS Code would ask for it, which a daemon can't.
            Some(("input", id)) => (
                format!("INPUT_{}", id.replace(|it: char| !it.is_ascii_alphanumeric(), "_").to_ascii_uppercase()),
                format!(", which stands for ${{input:{id:.60}}},"),
            ),
            _ => (name.to_owned(), String::new()),
        };
        if !is_name(&name) || inside.contains("${") {
            missing.insert(format!("\"${{{inside:.60}}}\" can't be expanded"));
            return literal(&format!("${{{inside}}}"));
        }
        if default.is_none() && (self.lookup)(&name).is_none() {
            missing.insert(format!("the variable {name}{origin} is not set"));
        }
        format!("${{{name}{}}}", default.map(|default| format!(":-{default}")).unwrap_or_default())
    }
}
