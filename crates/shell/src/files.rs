//! Turns the words of one command into the real paths that it touches.

use std::path::{Path, PathBuf};

use crate::command::{Command, Tree};
use crate::disk::{Disk, normalize};
use crate::doubt::{self, Doubt};
use crate::programs::{Effects, Search, Target, Transfer};

/// No kernel takes a longer path.
const MAX_PATH: usize = 4096;
/// In `-abcfx`, the value of an option may start after any of this many letters.
const MAX_BUNDLE: usize = 8;

/// Adds paths to a command that runs in one folder.
pub(crate) struct Files<'a> {
    /// This is relative if the folder is unknown.
    pub(crate) folder: &'a Path,
    pub(crate) home: Option<&'a Path>,
    pub(crate) command: &'a mut Command,
    pub(crate) disk: &'a mut Disk,
    pub(crate) doubt: &'a mut Doubt,
    /// The command puts a symlink or a hard link in a new place.
    pub(crate) places_link: bool,
}

impl Files<'_> {
    fn real(&mut self, path: impl AsRef<Path>) -> PathBuf {
        self.disk.real(&self.folder.join(path), self.doubt)
    }

    fn entry(&mut self, path: impl AsRef<Path>) -> PathBuf {
        self.disk.entry(&self.folder.join(path), self.doubt)
    }

    /// Returns a path as it was named, if a symlink makes that differ from its `real` path.
    fn linked(&self, path: impl AsRef<Path>, real: &Path) -> Option<PathBuf> {
        let named = normalize(&self.folder.join(path));
        if named.is_absolute() && named != real { Some(named) } else { None }
    }

    pub(crate) fn read(&mut self, path: &str) {
        if path.starts_with("/dev/tcp/") || path.starts_with("/dev/udp/") {
            self.doubt.raise(doubt::DESCRIPTOR);
        }
        if path != "/dev/null" {
            let real = self.real(path);
            self.command.linked_operands.extend(self.linked(path, &real));
            self.command.reads.push(real);
        }
    }

    pub(crate) fn write(&mut self, path: impl AsRef<Path>, target: Target) {
        let path = path.as_ref();
        if (target == Target::Content && is_stream(path)) || !self.disk.spend(1, self.doubt) {
            return;
        }
        if self.folder.join(path).is_relative() {
            self.doubt.raise(doubt::FOLDER);
        }
        if target != Target::Content {
            let entry = self.entry(path);
            self.command.linked_writes.extend(self.linked(path, &entry));
            self.command.writes.push(entry);
        }
        if target != Target::Entry {
            let real = self.real(path);
            self.command.linked_writes.extend(self.linked(path, &real));
            self.command.writes.push(real);
        }
        if target == Target::NewFolders {
            self.missing_parents(path);
        }
    }

    fn missing_parents(&mut self, path: &Path) {
        for parent in path.ancestors().skip(1) {
            let real = self.real(parent);
            if real.is_relative() || !self.disk.spend(1, self.doubt) {
                return;
            }
            if !real.exists() {
                self.command.writes.push(real);
            }
        }
    }

    pub(crate) fn effects(&mut self, effects: &Effects) {
        for (path, target) in &effects.writes {
            self.write(path, *target);
        }
        if let Some(transfer) = &effects.transfer {
            for source in &transfer.sources {
                self.transfer(source, transfer);
            }
            // One source could be written through a symlink that another one brings.
            if self.places_link && transfer.is_recursive && transfer.sources.len() > 1 {
                self.doubt.raise(doubt::CHANGED_PATH);
            }
        }
        if let Some(search) = &effects.search {
            self.search(search);
        }
    }

    fn transfer(&mut self, source: &str, transfer: &Transfer) {
        if !self.disk.spend(1, self.doubt) {
            return;
        }
        let entry = self.entry(source);
        let mut beneath = Vec::new();
        if transfer.is_recursive {
            if self.disk.is_changed(&entry) && !entry.is_file() {
                self.doubt.raise(doubt::CHANGED_PATH);
            }
            if !entry.is_symlink() {
                beneath = self.disk.beneath(&entry, usize::MAX, self.doubt);
            }
            self.places_link |= entry.is_symlink() || beneath.iter().any(|path| entry.join(path).is_symlink());
            if entry.is_absolute() && !entry.is_symlink() && entry.is_dir() {
                self.command.searched.push(Tree { folder: entry.clone(), includes_hidden: true });
            }
        }
        self.places_link |= transfer.makes_links;
        if transfer.removes_sources {
            self.write(source, Target::Entry);
            self.command.writes.extend(beneath.iter().map(|path| entry.join(path)));
        }
        for destination in self.destinations(source, transfer) {
            if !transfer.removes_sources && is_stream(&destination) && !transfer.makes_links && !transfer.is_recursive {
                continue;
            }
            // A move replaces a symlink, and a copy writes through it or replaces it.
            let target = if transfer.removes_sources { Target::Entry } else { Target::Both };
            self.write(&destination, target);
            for path in &beneath {
                self.write(destination.join(path), target);
            }
        }
    }

    /// Lists the paths that a source may end up at.
    fn destinations(&mut self, source: &str, transfer: &Transfer) -> Vec<PathBuf> {
        let destination = PathBuf::from(&transfer.destination);
        if transfer.is_exact || is_stream(&destination) {
            return vec![destination];
        }
        let name = source.trim_end_matches('/').rsplit('/').next().unwrap_or(source);
        let inside = if name == ".." { destination.join(".") } else { destination.join(name) };
        let real = self.real(&destination);
        let mut destinations = Vec::new();
        // An earlier command may make or remove the folder, and `ln -n` replaces a symlink to one.
        let may_change = self.disk.is_changed(&real) || (transfer.makes_links && self.entry(&destination) != real);
        if real.is_dir() || may_change || transfer.destination.ends_with('/') {
            destinations.push(inside);
        }
        // BSD's `cp -r a/ b` copies what is in `a`.
        let copies_contents = source.ends_with('/') && !transfer.removes_sources && cfg!(not(target_os = "linux"));
        if !real.is_dir() || may_change || copies_contents {
            destinations.push(destination);
        }
        destinations
    }

    fn search(&mut self, search: &Search) {
        let mut folders = Vec::new();
        let mut names_a_path = false;
        for path in &search.paths {
            let real = self.real(path);
            names_a_path |= real.is_absolute() && real.exists();
            if real.is_relative() || real.is_dir() {
                folders.push(real);
            }
        }
        if search.defaults_to_folder && !names_a_path {
            folders.push(self.real("."));
        }
        let includes_hidden = search.includes_hidden;
        self.command.searched.extend(folders.into_iter().map(|folder| Tree { folder, includes_hidden }));
    }

    /// Adds each part of a word that a program could take for a path.
    pub(crate) fn operand(&mut self, word: &str) {
        for path in possible_paths(word) {
            if path.is_empty() || path.len() > MAX_PATH || is_stream(Path::new(path)) || path == "/dev/stdin" {
                continue;
            }
            if !self.disk.spend(1, self.doubt) {
                return;
            }
            // Some programs expand `~` themselves.
            if let (Some(rest), Some(home)) = (path.strip_prefix("~/"), self.home) {
                let real = self.real(home.join(rest));
                self.command.operands.push(real);
            }
            let real = self.real(path);
            self.command.linked_operands.extend(self.linked(path, &real));
            self.command.operands.push(real);
        }
    }
}

fn is_stream(path: &Path) -> bool {
    ["/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty"].iter().any(|stream| path.as_os_str() == *stream)
}

fn possible_paths(word: &str) -> Vec<&str> {
    let mut paths = vec![word];
    if let Some(bundle) = word.strip_prefix('-') {
        let letters = bundle.bytes().take_while(u8::is_ascii_alphanumeric).take(MAX_BUNDLE).count();
        paths.extend((1..=letters).map(|length| &bundle[length..]));
    }
    for separator in ['=', ':', '@'] {
        paths.extend(word.split_once(separator).map(|(_, rest)| rest));
        paths.extend(word.rsplit_once(separator).map(|(_, rest)| rest));
    }
    paths.dedup();
    paths
}
