//! An entry of a rule's `reads` or `writes`.

use std::collections::{HashMap, VecDeque};
use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;
use towline_shell::{Tree, real_path};

use crate::parts::Parts;

/// How many names beneath a folder are compared with a glob, the nearest first.
const MAX_SEARCHED: usize = 10_000;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Start {
    Workspace,
    Home,
    Root,
}

/// A glob over real paths. `*` stays within one name, `**` crosses folders, and `a/**` includes `a` itself.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct PathGlob {
    source: String,
    start: Start,
    /// The names after the start that have no wildcard.
    fixed: PathBuf,
    /// A path matches if what follows the fixed names matches one of these. With none, nothing may follow.
    rest: Vec<GlobMatcher>,
    /// The folder that the fixed names lead to matches too.
    includes_fixed: bool,
}

impl TryFrom<String> for PathGlob {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let (start, after_start) = if let Some(after) = source.strip_prefix("./") {
            (Start::Workspace, after)
        } else if let Some(after) = source.strip_prefix("~/") {
            (Start::Home, after)
        } else if source.starts_with('/') || source.starts_with("**") {
            (Start::Root, source.as_str())
        } else {
            return Err(format!(
                "say where \"{source}\" starts: \"./{source}\" is in the workspace, \"**/{source}\" is in any folder, \
                 and a path may also start with \"~/\" or \"/\""
            ));
        };
        let mut names: Vec<&str> = after_start.split('/').filter(|name| !["", "."].contains(name)).collect();
        if names.contains(&"..") {
            return Err(format!(
                "\"{source}\" would never match, since a real path has no \"..\"; write the path without it"
            ));
        }
        if source.ends_with('/') && names.last() != Some(&"**") {
            names.push("**");
        }
        let first_wild = names.iter().position(|name| name.contains(['*', '?', '[', '{', '\\'])).unwrap_or(names.len());
        let (fixed, wild) = names.split_at(first_wild);

        let mut rest = Vec::new();
        if !wild.is_empty() {
            rest.push(compile(wild)?);
        }
        if let [folder @ .., "**"] = wild
            && !folder.is_empty()
        {
            rest.push(compile(folder)?);
        }
        let includes_fixed = matches!(wild, [] | ["**"]);
        Ok(Self { start, fixed: fixed.iter().collect(), rest, includes_fixed, source: source.clone() })
    }
}

fn compile(names: &[&str]) -> Result<GlobMatcher, String> {
    let glob = GlobBuilder::new(&names.join("/")).literal_separator(true).backslash_escape(true).build();
    Ok(glob.map_err(|error| error.to_string())?.compile_matcher())
}

impl PathGlob {
    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// Fixes where it starts for one action. `restricts` says that its rule holds or denies.
    pub(super) fn anchor(&self, parts: &Parts, restricts: bool) -> Anchored<'_> {
        let start = match self.start {
            Start::Workspace => parts.workspace.as_deref(),
            Start::Home => parts.home.as_deref(),
            Start::Root => Some(Path::new("/")),
        };
        let mut bases = Vec::new();
        if let Some(start) = start {
            let written = start.join(&self.fixed);
            // An agent can make a symlink in its workspace, which must not widen what is allowed.
            let follows_links = restricts || self.start != Start::Workspace;
            if follows_links && self.fixed.components().any(|name| matches!(name, Component::Normal(_))) {
                bases.push(real_path(&written));
            }
            bases.push(written);
            bases.dedup();
        }
        Anchored { glob: self, bases }
    }
}

/// A glob with the folders that its fixed names lead to.
pub(super) struct Anchored<'a> {
    pub(super) glob: &'a PathGlob,
    bases: Vec<PathBuf>,
}

impl Anchored<'_> {
    pub(super) fn can_match(&self) -> bool {
        !self.bases.is_empty()
    }

    pub(super) fn matches(&self, path: &Path) -> bool {
        self.bases.iter().filter_map(|base| path.strip_prefix(base).ok()).any(|rest| {
            if rest.as_os_str().is_empty() {
                return self.glob.includes_fixed;
            }
            self.glob.rest.iter().any(|matcher| matcher.is_match(rest))
        })
    }

    /// Whether the path that its fixed names lead to exists, and lies beneath `folder`.
    pub(super) fn lies_beneath(&self, folder: &Path) -> bool {
        let names_a_place = !self.glob.fixed.as_os_str().is_empty();
        names_a_place && self.bases.iter().any(|base| base.starts_with(folder) && base.exists())
    }
}

/// What lies beneath the folders of one action. Each is listed once, with and without its hidden names.
#[derive(Default)]
pub(super) struct Listings(HashMap<(PathBuf, bool), Vec<PathBuf>>);

impl Listings {
    pub(super) fn of(&mut self, tree: &Tree) -> &[PathBuf] {
        self.0.entry((tree.folder.clone(), tree.includes_hidden)).or_insert_with(|| nearest_paths(tree))
    }
}

/// Lists the paths beneath a folder, the nearest first. One that can't be listed can't be searched or emptied either.
fn nearest_paths(tree: &Tree) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    // Deleting a symlink leaves what is behind it, and a searched folder is a real path.
    if tree.folder.is_symlink() {
        return paths;
    }
    let mut folders = VecDeque::from([tree.folder.clone()]);
    while let Some(folder) = folders.pop_front() {
        let Ok(entries) = folder.read_dir() else { continue };
        for entry in entries.flatten() {
            if paths.len() >= MAX_SEARCHED {
                return paths;
            }
            if !tree.includes_hidden && entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push_back(entry.path());
            }
            paths.push(entry.path());
        }
    }
    paths
}
