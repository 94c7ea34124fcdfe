//! What well-known programs do with their arguments. Nothing here looks at the disk.

pub(crate) mod builtins;
pub(crate) mod git;
mod readers;
mod sed;
mod writers;

use crate::options::{self, Argument};
use crate::wrappers::program_name;

/// How a program treats a symlink at the end of a path that it writes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Target {
    /// It writes what the link leads to.
    Content,
    /// It changes the link itself.
    Entry,
    /// It may do either.
    Both,
    /// It makes a folder, and the missing ones above it.
    NewFolders,
}

/// A copy, a move or a link.
#[derive(Debug, Default)]
pub(crate) struct Transfer {
    pub(crate) sources: Vec<String>,
    pub(crate) destination: String,
    /// The destination is never a folder to put the sources in (`-T`).
    pub(crate) is_exact: bool,
    /// It takes folders with all that is beneath them, and keeps symlinks as they are.
    pub(crate) is_recursive: bool,
    pub(crate) removes_sources: bool,
    pub(crate) makes_links: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Search {
    /// The folders among these are read recursively.
    pub(crate) paths: Vec<String>,
    /// If none of the paths exists, it reads its own folder.
    pub(crate) defaults_to_folder: bool,
    pub(crate) includes_hidden: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Effects {
    /// The number of words up to the last one by which it runs a program, or does more than its name suggests.
    pub(crate) risky_words: usize,
    /// One of those words may run a program.
    pub(crate) runs_programs: bool,
    /// No word up to this count may come from a glob, since it would be more than a file's name.
    pub(crate) literal_words: usize,
    pub(crate) writes: Vec<(String, Target)>,
    /// It also reads the files that it writes.
    pub(crate) edits: bool,
    pub(crate) transfer: Option<Transfer>,
    pub(crate) search: Option<Search>,
    /// It changes to each of these folders in turn, before it does anything else.
    pub(crate) folders: Vec<String>,
    pub(crate) doubt: Option<&'static str>,
}

impl Effects {
    /// `words` starts with the program.
    pub(crate) fn of(words: &[String]) -> Self {
        let mut effects = Self::default();
        let name = program_name(&words[0]);
        match name.as_str() {
            "git" => git::describe(words, &mut effects),
            "sed" | "gsed" => sed::describe(words, &mut effects),
            _ => {
                readers::describe(&name, words, &mut effects);
                writers::describe(&name, words, &mut effects);
            }
        }
        effects
    }

    fn risk(&mut self, index: Option<usize>) {
        self.risky_words = self.risky_words.max(index.map_or(0, |index| index + 1));
    }

    fn risk_of_running(&mut self, index: Option<usize>) {
        self.runs_programs |= index.is_some();
        self.risk(index);
    }

    fn write(&mut self, paths: &[Argument], target: Target) {
        self.writes.extend(paths.iter().map(|path| (path.text.to_owned(), target)));
    }

    /// Notes options whose value is a file that the program writes.
    fn output_options(&mut self, words: &[String], start: usize, outputs: &str, with_value: &str) {
        self.risk(options::find_last(words, start, outputs, with_value));
        let files = options::Arguments::parse(words, start, with_value).values(outputs);
        self.literal_words = self.literal_words.max(files.last().map_or(0, |file| file.index + 1));
        self.write(&files, Target::Content);
    }

    fn search(&mut self, paths: &[Argument], defaults_to_folder: bool, includes_hidden: bool) {
        let paths = paths.iter().map(|path| path.text.to_owned()).collect();
        self.search = Some(Search { paths, defaults_to_folder, includes_hidden });
    }
}
