//! What a client forbids a server, outside that server's own entry.
//!
//! Behind Towline a tool has another name, so the client's own rules no longer match it. They are therefore carried over.
//! Where Towline's config can't say the same, it says something stricter.

mod claude;
mod codex;
mod cursor;
mod gemini;
mod opencode;
mod wildcards;
mod zed;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Source;
use super::client::Client;
use super::folders::Folders;
use super::node::Node;
use crate::{ConfigError, text};

/// One of a client's files.
struct Document<'a> {
    path: &'a Path,
    root: &'a Node,
}

/// A server, under the name that its client knows it by.
struct Server<'a> {
    name: &'a str,
    entry: &'a Node,
    /// The file that lists it.
    file: &'a Path,
    workspace: Option<&'a Path>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Deny,
    Ask,
}

#[derive(Default)]
pub(super) struct Restrictions {
    /// Why the server is not enabled.
    pub(super) obstacles: BTreeSet<String>,
    /// The globs of the tools to leave out.
    pub(super) exclude: BTreeSet<String>,
    /// A tool is offered only if its name is in each of these lists.
    pub(super) include: Vec<Vec<String>>,
    /// Each of these continues a sentence that starts with "the server NAME".
    pub(super) warnings: Vec<String>,
}

/// The files in which a client keeps its restrictions, besides the one with its servers.
pub(super) struct RestrictionFiles {
    client: Client,
    workspace: Option<PathBuf>,
    files: Vec<(PathBuf, Node)>,
}

impl RestrictionFiles {
    /// A file that is there but can't be read is an error, since it may forbid anything.
    pub(super) fn read(client: Client, own: &Path, folders: &Folders) -> Result<Self, ConfigError> {
        let home = folders.home_of(own);
        let workspace = folders.workspace_of(own);
        let project = workspace.as_deref();
        let paths = match client {
            Client::ClaudeCode => claude::files(folders, home, project)?,
            Client::Codex => codex::files(folders, home, project),
            Client::Cursor => cursor::files(home, project),
            Client::Gemini => gemini::files(folders, home, project, own)?,
            Client::Opencode => opencode::files(folders, home, project),
            Client::Zed => zed::files(folders, home, project),
            Client::ClaudeDesktop
            | Client::Cline
            | Client::Roo
            | Client::VsCode
            | Client::Windsurf
            | Client::LikeCline
            | Client::Other => Vec::new(),
        };
        let mut files = Vec::new();
        for path in BTreeSet::from_iter(paths) {
            if path != own && exists(&path)? {
                let root = Node::parse(&Source { path: &path, text: &text::read(&path)? })?;
                files.push((path, root));
            }
        }
        Ok(Self { client, workspace, files })
    }

    /// Returns what all the files forbid the server `name`. Its `entry` is in the file at `path`, which holds `root`.
    pub(super) fn restrictions_on(&self, name: &str, entry: &Node, path: &Path, root: &Node) -> Restrictions {
        let server = Server { name, entry, file: path, workspace: self.workspace.as_deref() };
        let others = self.files.iter().map(|(path, root)| Document { path, root });
        let documents: Vec<_> = others.chain([Document { path, root }]).collect();
        let mut found = Restrictions::default();
        match self.client {
            Client::ClaudeCode => claude::restrict(&server, &documents, &mut found),
            Client::Codex => codex::restrict(&server, &documents, &mut found),
            Client::Cursor => cursor::restrict(&server, &documents, &mut found),
            Client::Gemini => gemini::restrict(&server, &documents, &mut found),
            Client::Opencode => opencode::restrict(&server, &documents, &mut found),
            Client::Zed => zed::restrict(&server, &documents, &mut found),
            // A file under another name may be a copy of either's.
            Client::ClaudeDesktop
            | Client::Cline
            | Client::Roo
            | Client::VsCode
            | Client::Windsurf
            | Client::LikeCline
            | Client::Other => {
                claude::restrict(&server, &documents, &mut found);
                gemini::restrict(&server, &documents, &mut found);
            }
        }
        if entry.get("sandboxEnabled").and_then(Node::text) == Some("true") {
            found.obstacles.insert("its client runs it in a sandbox, so it needs one of Towline's".into());
        }
        found
    }
}

impl Restrictions {
    fn switch_off(&mut self, document: &Document) {
        self.obstacles.insert(format!("{} switches it off", document.path.display()));
    }

    /// Carries over one rule. `tools` gives the globs of a server's tools that the rule is about, by that server's name.
    fn add_rule(&mut self, server: &Server, document: &Document, effect: Effect, tools: impl Fn(&str) -> Vec<String>) {
        // A client that asks about every server goes on asking about Towline.
        if effect == Effect::Ask && has_all_tools(&tools("towline")) {
            return;
        }
        let globs = tools(server.name);
        let Some(first) = globs.first() else { return };
        let file = document.path.display();
        let advice = "a rule of Towline's can ask in its place";
        match effect {
            Effect::Deny if has_all_tools(&globs) => self.switch_off(document),
            Effect::Deny => self.exclude.extend(globs),
            Effect::Ask if has_all_tools(&globs) => {
                self.obstacles.insert(format!("{file} asks before its tools are called ({advice})"));
            }
            Effect::Ask => {
                self.warnings.push(format!("excludes {first:?}, because {file} asks before that is called ({advice})"));
                self.exclude.extend(globs);
            }
        }
    }
}

fn has_all_tools(globs: &[String]) -> bool {
    globs.iter().any(|glob| glob == "*")
}

fn exists(path: &Path) -> Result<bool, ConfigError> {
    match path.try_exists() {
        Err(error) if error.kind() == std::io::ErrorKind::NotADirectory => Ok(false),
        other => other.map_err(|error| ConfigError::whole(path, error)),
    }
}

/// Lists the files with this extension in a folder, which need not exist.
fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>, ConfigError> {
    if !exists(folder)? {
        return Ok(Vec::new());
    }
    let failed = |error| ConfigError::whole(folder, error);
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(folder).map_err(failed)? {
        let path = entry.map_err(failed)?.path();
        if path.extension().is_some_and(|found| found == extension) {
            paths.push(path);
        }
    }
    Ok(paths)
}

/// Returns the items of a list that may be missing.
fn items(node: Option<&Node>) -> &[Node] {
    node.map(Node::items).unwrap_or_default()
}

/// Returns the strings of a list, or the one string that stands in its place.
fn strings(node: Option<&Node>) -> Vec<&str> {
    match node.and_then(Node::text) {
        Some(text) => vec![text],
        None => items(node).iter().filter_map(Node::text).collect(),
    }
}

/// Whether a switch is there and is anything but plainly on.
fn is_off(switch: Option<&Node>) -> bool {
    switch.is_some_and(|switch| switch.text() != Some("true"))
}
