//! Rewrites each client's way of naming variables into Towline's. Their values are left for later, so that an import
//! copies no secret out of the environment.

use std::collections::BTreeSet;
use std::path::Path;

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

/// The variables by which clients name the project's folder.
const WORKSPACE: [&str; 4] = ["workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR", "PWD"];

/// Stands for a workspace that nobody has named. It has no value, so such a server can't be enabled by mistake.
pub(super) const UNNAMED_WORKSPACE: &str = "${workspaceFolder}";
pub(super) const NO_WORKSPACE: &str =
    "it refers to a project's folder, and a user-level file has none (name one with --workspace DIR)";

pub(super) struct Variables<'a> {
    pub(super) syntax: Syntax,
    pub(super) workspace: Option<&'a Path>,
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
    fn place(&self, inside: &str) -> Option<String> {
        let path = match inside {
            _ if is_workspace(inside) => self.workspace?.to_owned(),
            "workspaceFolderBasename" => self.workspace?.file_name()?.into(),
            "userHome" => std::env::home_dir()?,
            "pathSeparator" | "/" => "/".into(),
            _ => return None,
        };
        Some(path.to_string_lossy().into_owned())
    }

    /// `${inside}` as one of Towline's references.
    pub(super) fn reference(&self, inside: &str, missing: &mut BTreeSet<String>) -> String {
        if is_workspace(inside) || inside == "workspaceFolderBasename" {
            missing.insert(NO_WORKSPACE.into());
            return UNNAMED_WORKSPACE.into();
        }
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

/// Whether `${inside}` is the project's folder. Any default in it is for when there is no project.
fn is_workspace(inside: &str) -> bool {
    let name = inside.split_once(":-").map_or(inside, |(name, _)| name);
    WORKSPACE.contains(&name.strip_prefix("env:").unwrap_or(name))
}
