//! Follows a script's tokens through its lists, pipelines and groups, and keeps track of the shell's folder.

mod simple;

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use crate::command::Command;
use crate::disk::Disk;
use crate::doubt::{self, Doubt};
use crate::syntax::{self, Budget, Token};
use crate::{Script, Start};

const MAX_TEXT: usize = 64 * 1024;
const MAX_DEPTH: usize = 16;
const MAX_COMMANDS: usize = 500;
const MAX_FOLDERS: usize = 16;

/// The folders that the shell may be in, as it names them, so with symlinks. A relative one is in an unknown place.
type Folders = BTreeSet<PathBuf>;

/// Where the shell may be after a command.
#[derive(Clone, Default)]
struct Outcome {
    success: Folders,
    failure: Folders,
}

impl Outcome {
    fn unmoved(folders: &Folders) -> Self {
        Self { success: folders.clone(), failure: folders.clone() }
    }

    fn either(&self) -> Folders {
        &self.success | &self.failure
    }
}

/// The tokens of one text that are still to be read.
struct Source<'a> {
    text: &'a str,
    tokens: &'a [Token],
    /// The folders at the start of the current `&&` list.
    list_start: Folders,
}

impl Source<'_> {
    fn take(&mut self, token: &Token) -> bool {
        let is_next = self.tokens.first() == Some(token);
        if is_next {
            self.tokens = &self.tokens[1..];
        }
        is_next
    }

    fn skip_newlines(&mut self) {
        while self.take(&Token::Newline) {}
    }
}

#[derive(Default)]
struct Reader<'a> {
    home: Option<&'a Path>,
    commands: Vec<Command>,
    doubt: Doubt,
    disk: Disk,
    budget: Budget,
    depth: usize,
    /// The indexes of the commands whose paths depend on what is in a folder: those with a glob, and copies.
    depend_on_disk: BTreeSet<usize>,
    /// An earlier command could have put a symlink in a new place.
    may_have_linked: bool,
    /// An earlier command surely does so.
    has_linked: bool,
    /// Each command from this index on may run at the same time as the others.
    background_from: Option<usize>,
}

pub(crate) fn read(text: &str, start: Start) -> Script {
    let mut reader = Reader { home: start.home, ..Reader::default() };
    let mut folders = Folders::new();
    match start.folder {
        Some(folder) if folder.is_absolute() => {
            folders.insert(reader.disk.real(folder, &mut reader.doubt));
            if !folder.components().any(|part| part == Component::ParentDir) {
                folders.insert(folder.to_owned());
            }
        }
        _ => {
            folders.insert(PathBuf::new());
        }
    }
    reader.script(text, &folders);
    if let Some(first) = reader.background_from {
        reader.check_concurrent(first);
    }
    let doubt = reader.doubt.reason();
    if doubt.is_some() {
        for command in &mut reader.commands {
            command.certain_words = 0;
        }
    }
    Script { commands: reader.commands, doubt }
}

impl Reader<'_> {
    /// Reads text that runs in a shell of its own.
    fn script(&mut self, text: &str, folders: &Folders) {
        if text.len() > MAX_TEXT {
            return self.doubt.raise(doubt::TOO_LONG);
        }
        if self.depth >= MAX_DEPTH {
            return self.doubt.raise(doubt::TOO_DEEP);
        }
        let tokens = syntax::tokens(text, &mut self.budget, &mut self.doubt);
        self.list(&mut Source { text, tokens: &tokens, list_start: Folders::new() }, folders, None);
    }

    /// Reads commands up to and with the token `close`, and returns where the shell may be then.
    fn list(&mut self, source: &mut Source, folders: &Folders, close: Option<&Token>) -> Outcome {
        let mut outcome = Outcome::unmoved(folders);
        if self.depth >= MAX_DEPTH {
            self.doubt.raise(doubt::TOO_DEEP);
            source.tokens = &[];
            return outcome;
        }
        self.depth += 1;
        loop {
            source.skip_newlines();
            if close.is_some_and(|close| source.take(close)) {
                break;
            }
            if source.tokens.is_empty() {
                if close.is_some() {
                    self.doubt.raise(doubt::SYNTAX);
                }
                break;
            }
            outcome = self.statement(source, &outcome.either(), close);
        }
        self.depth -= 1;
        outcome
    }

    /// Reads an `&&` list and the token that ends it. It takes at least one token.
    fn statement(&mut self, source: &mut Source, folders: &Folders, close: Option<&Token>) -> Outcome {
        let first = self.commands.len();
        let remaining = source.tokens.len();
        let outer_start = std::mem::replace(&mut source.list_start, folders.clone());
        let outcome = self.and_or(source, folders);
        source.list_start = outer_start;
        if source.take(&Token::Background) {
            self.background_from = Some(self.background_from.map_or(first, |earlier| earlier.min(first)));
            // zsh puts only the last pipeline of the list in the background.
            return Outcome::unmoved(&(&outcome.either() | folders));
        }
        let is_ended = source.take(&Token::Semicolon) || source.take(&Token::Newline);
        if !is_ended && !source.tokens.is_empty() && source.tokens.first() != close {
            self.doubt.raise(doubt::SYNTAX);
            if source.tokens.len() == remaining {
                source.tokens = &source.tokens[1..];
            }
        }
        outcome
    }

    fn and_or(&mut self, source: &mut Source, folders: &Folders) -> Outcome {
        let mut outcome = self.pipeline(source, folders);
        loop {
            if source.take(&Token::And) {
                source.skip_newlines();
                let next = self.pipeline(source, &outcome.success);
                outcome = Outcome { success: next.success, failure: &outcome.failure | &next.failure };
            } else if source.take(&Token::Or) {
                source.skip_newlines();
                let next = self.pipeline(source, &outcome.failure);
                outcome = Outcome { success: &outcome.success | &next.success, failure: next.failure };
            } else {
                return outcome;
            }
        }
    }

    fn pipeline(&mut self, source: &mut Source, folders: &Folders) -> Outcome {
        let first = self.commands.len();
        let is_negated =
            matches!(source.tokens.first(), Some(Token::Word(range)) if &source.text[range.clone()] == "!");
        if is_negated {
            source.tokens = &source.tokens[1..];
        }
        let mut outcome = self.command(source, folders);
        let mut is_piped = false;
        while source.take(&Token::Pipe) {
            source.skip_newlines();
            // zsh runs the last command of a pipeline in the shell itself.
            outcome = Outcome::unmoved(&(&self.command(source, folders).either() | folders));
            is_piped = true;
        }
        if is_piped {
            self.check_concurrent(first);
        }
        if is_negated { Outcome::unmoved(&outcome.either()) } else { outcome }
    }

    fn command(&mut self, source: &mut Source, folders: &Folders) -> Outcome {
        if self.commands.len() >= MAX_COMMANDS || folders.len() > MAX_FOLDERS {
            self.doubt.raise(doubt::TOO_COMPLEX);
            source.tokens = &[];
            return Outcome::default();
        }
        let first = self.commands.len();
        let mut outcome = Outcome::unmoved(folders);
        if source.take(&Token::OpenSubshell) {
            self.list(source, folders, Some(&Token::CloseSubshell));
        } else if source.take(&Token::OpenGroup) {
            outcome = self.list(source, folders, Some(&Token::CloseGroup));
        } else {
            return self.simple_command(source, folders);
        }
        if matches!(source.tokens.first(), Some(Token::Redirect { .. })) {
            let redirections = self.simple_command(source, folders);
            if self.commands.last().is_some_and(|command| !command.all_words.is_empty()) {
                self.doubt.raise(doubt::SYNTAX);
            }
            // The redirections happen before the group's commands, although they were read after them.
            self.check_concurrent(first);
            outcome.success.extend(redirections.success);
            outcome.failure.extend(redirections.failure);
        }
        outcome
    }

    /// The commands from `first` on may run in any order, so none may depend on what another one writes.
    fn check_concurrent(&mut self, first: usize) {
        let writers: Vec<usize> =
            (first..self.commands.len()).filter(|index| !self.commands[*index].writes.is_empty()).collect();
        for &index in self.depend_on_disk.range(first..) {
            if writers.iter().any(|writer| *writer != index) {
                return self.doubt.raise(doubt::CHANGED_PATH);
            }
        }
        let changes_link = |index: &usize| self.commands[*index].writes.iter().any(|path| path.is_symlink());
        if self.commands.len() > first + 1 && (self.has_linked || writers.iter().any(changes_link)) {
            self.doubt.raise(doubt::CHANGED_PATH);
        }
    }
}
