//! Turns the paths in a tool's arguments into parts.

use std::path::{Component, Path, PathBuf};

use towline_shell::{Tree, real_path};
use towline_wire::{Object, json};

use super::{MAX_PARTS, Part, Parts};

/// What a tool does with a path that it is given.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PathUse {
    Read,
    /// It reads all that is beneath the path.
    Search,
    /// It may read the path, as a command may read any of its operands.
    Mention,
    Write,
    /// It writes the file, and its answer can tell what was in it.
    Edit,
    /// It deletes or replaces all that is beneath the path.
    WriteTree,
    /// It gives all that is beneath the path another name, under which that may be read.
    Move,
}

impl PathUse {
    fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Edit | Self::WriteTree | Self::Move)
    }
}

impl Parts {
    /// Adds the paths in one argument, which is a text or a list of texts. A relative one may start at any of `bases`.
    pub(super) fn add_argument(&mut self, arguments: &Object, name: &str, usage: PathUse, bases: &[&Path]) {
        let values = match arguments.get(name) {
            None | Some("null") => return,
            Some(raw) if raw.starts_with('[') => arguments.elements(name),
            Some(raw) => vec![raw],
        };
        for raw in values.into_iter().take(MAX_PARTS + 1) {
            match json::string(raw) {
                Some(path) => self.add_path(&path, usage, bases),
                None => self.list.push(Part::Unreadable("one of its paths is not a text")),
            }
        }
    }

    pub(super) fn add_path(&mut self, written: &str, usage: PathUse, bases: &[&Path]) {
        let real_paths = self.real_paths(written, bases);
        if real_paths.is_empty() {
            self.list.push(Part::Unreadable("it is not known where one of its paths starts"));
        }
        for named in self.absolute_paths(written, bases).iter().map(|path| without_parent_steps(path)) {
            if !real_paths.contains(&named) && self.is_own_name(&named) {
                self.list.push(Part::read_operand(named.clone()));
                if usage.writes() {
                    self.list.push(Part::Write { path: named, is_tree: false });
                }
            }
        }
        for path in real_paths {
            if matches!(usage, PathUse::Search | PathUse::Move) && path.is_dir() {
                self.list.push(Part::Search(Tree { folder: path.clone(), includes_hidden: true }));
            }
            if matches!(usage, PathUse::Edit | PathUse::Move) {
                self.list.push(Part::read_operand(path.clone()));
            }
            self.list.push(match usage {
                PathUse::Read | PathUse::Search => Part::Read(path),
                PathUse::Mention => Part::read_operand(path),
                PathUse::Write | PathUse::Edit => Part::Write { path, is_tree: false },
                PathUse::WriteTree | PathUse::Move => Part::Write { path, is_tree: true },
            });
        }
    }

    /// Adds the files that a search is narrowed to by a glob, which may be the plain name of a guarded one.
    pub(super) fn add_search_filter(&mut self, input: &Object, folder: &Path) {
        for name in ["glob", "include", "include_pattern"] {
            let Some(filter) = input.string(name) else { continue };
            self.add_path(filter.trim_start_matches("**/").trim_matches('*'), PathUse::Mention, &[folder]);
        }
    }

    fn absolute_paths(&self, written: &str, bases: &[&Path]) -> Vec<PathBuf> {
        let path = Path::new(written);
        match path.strip_prefix("~") {
            Ok(in_home) => self.home.iter().map(|home| home.join(in_home)).collect(),
            Err(_) if path.is_absolute() => vec![path.to_owned()],
            Err(_) => bases.iter().map(|base| base.join(path)).collect(),
        }
    }

    /// Lists every file that a program may take a path for.
    pub(super) fn real_paths(&self, written: &str, bases: &[&Path]) -> Vec<PathBuf> {
        let mut real_paths = Vec::new();
        for path in self.absolute_paths(written, bases) {
            real_paths.push(real_path(&path));
            // Node removes `link/..` from a path before it follows the link, and the system does it the other way round.
            if path.components().any(|component| component == Component::ParentDir) {
                real_paths.push(real_path(&without_parent_steps(&path)));
            }
        }
        real_paths.sort();
        real_paths.dedup();
        real_paths
    }
}

fn without_parent_steps(path: &Path) -> PathBuf {
    let mut shortened = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            shortened.pop();
        } else {
            shortened.push(component);
        }
    }
    shortened
}
