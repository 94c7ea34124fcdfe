//! Rewrites each client's way of naming variables into Towline's. Their values are left for later, so that an import
//! copies no secret out of the environment.

use std::collections::BTreeSet;
use std::path::Path;

use crate::expand::{Lookup, Reference, is_name, literal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    /// Claude Desktop, Codex and Zed expand nothing.
    None,
    /// Claude Code, Cursor and VS Code expand `${...}`, in forms that don't clash.
    Braced,
    /// Gemini CLI also expands `$NAME`.
    Shell,
    /// Cline, Roo and Windsurf expand `${env:NAME}`, and leave a plain `${NAME}` alone.
    Prefixed,
    /// opencode expands `{env:NAME}`.
    Opencode,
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
    /// The folder that the file is about, which for a plugin's file is the plugin's.
    pub(super) owning_folder: &'a Path,
    pub(super) lookup: Lookup<'a>,
}

impl Variables<'_> {
    /// Returns `text` as Towline's config has it. Whatever keeps it from having a value is added to `obstacles`.
    pub(super) fn rewrite(&self, mut text: &str, obstacles: &mut BTreeSet<String>) -> String {
        if self.syntax == Syntax::None {
            return literal(text);
        }
        let mut rewritten = String::new();
        // This is the text since the last variable. It is escaped as a whole, since its parts may join to form "${".
        let mut plain = String::new();
        let sign = if self.syntax == Syntax::Opencode { '{' } else { '$' };
        while let Some((before, after)) = text.split_once(sign) {
            plain.push_str(before);
            let Some((inside, rest)) = self.split_variable(after) else {
                plain.push(sign);
                text = after;
                continue;
            };
            text = rest;
            if let Some(value) = self.built_in(inside) {
                plain.push_str(&value);
            } else if plain.ends_with('$') {
                // Towline's syntax can't put a "$" right before a variable.
                obstacles.insert(format!("\"$${{{inside:.60}}}\" can't be expanded"));
            } else {
                rewritten.push_str(&literal(&plain));
                rewritten.push_str(&self.reference(inside, obstacles));
                plain.clear();
            }
        }
        plain.push_str(text);
        rewritten + &literal(&plain)
    }

    /// Splits the text after a `$`, or opencode's `{`, into the variable that it starts with, without braces, and the rest.
    fn split_variable<'t>(&self, text: &'t str) -> Option<(&'t str, &'t str)> {
        let has_prefix = |inside: &str| inside.starts_with("env:") || inside.starts_with("file:");
        if self.syntax == Syntax::Opencode {
            return text.split_once('}').filter(|(inside, _)| has_prefix(inside));
        }
        if let Some(braced) = text.strip_prefix('{') {
            let (inside, rest) = braced.split_once('}')?;
            if self.syntax == Syntax::Prefixed && !has_prefix(inside) && inside != "workspaceFolder" {
                return None;
            }
            return Some((inside, rest));
        }
        let starts_name = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
        if self.syntax != Syntax::Shell || !starts_name {
            return None;
        }
        let end = text.find(|next: char| !next.is_ascii_alphanumeric() && next != '_').unwrap_or(text.len());
        Some(text.split_at(end))
    }

    /// Returns the value of a variable that the editors define themselves.
    fn built_in(&self, inside: &str) -> Option<String> {
        let path = match inside {
            _ if is_workspace(inside) => self.workspace?.to_owned(),
            "workspaceFolderBasename" => self.workspace?.file_name()?.into(),
            "CLAUDE_PLUGIN_ROOT" => self.owning_folder.to_owned(),
            "userHome" => std::env::home_dir()?,
            "pathSeparator" | "/" => "/".into(),
            _ => return None,
        };
        Some(path.to_string_lossy().into_owned())
    }

    /// Returns `${inside}` as Towline's config has it.
    pub(super) fn reference(&self, inside: &str, obstacles: &mut BTreeSet<String>) -> String {
        if is_workspace(inside) || inside == "workspaceFolderBasename" {
            obstacles.insert(NO_WORKSPACE.into());
            return UNNAMED_WORKSPACE.into();
        }
        let given = Reference::parse(inside);
        let input = given.name.strip_prefix("input:");
        let name = match input {
            Some(id) => input_variable(id),
            None => given.name.strip_prefix("env:").unwrap_or(given.name).to_owned(),
        };
        if !is_name(&name) || inside.contains("${") {
            obstacles.insert(format!("\"${{{inside:.60}}}\" can't be expanded"));
            return literal(&format!("${{{inside}}}"));
        }
        if let Some(default) = given.default {
            return format!("${{{name}:-{default}}}");
        }
        if (self.lookup)(&name).is_none() {
            let obstacle = match input {
                Some(id) => format!("the variable {name}, which stands for ${{input:{id:.60}}}, is not set"),
                None => format!("the variable {name} is not set"),
            };
            obstacles.insert(obstacle);
        }
        format!("${{{name}}}")
    }
}

/// Names the variable that stands for an input of VS Code. The editor would ask for its value, which a daemon can't.
fn input_variable(id: &str) -> String {
    let name = id.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    format!("INPUT_{}", name.to_ascii_uppercase())
}

/// Whether `${inside}` is the project's folder. Any default in it is for when there is no project.
fn is_workspace(inside: &str) -> bool {
    let name = Reference::parse(inside).name;
    WORKSPACE.contains(&name.strip_prefix("env:").unwrap_or(name))
}
