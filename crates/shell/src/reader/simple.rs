//! Reads one simple command: its words, its redirections and what it does.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use super::{Folders, Outcome, Reader, Source};
use crate::command::Command;
use crate::disk::normalize;
use crate::files::Files;
use crate::programs::{Effects, Target, builtins, git};
use crate::syntax::Token;
use crate::word::{self, Word};
use crate::wrappers::{self, Layer};
use crate::{doubt, glob};

/// A simple command as it was written.
#[derive(Default)]
struct Written {
    span: Option<Range<usize>>,
    words: Vec<Word>,
    inputs: Vec<String>,
    outputs: Vec<String>,
    /// It has `&>`, which dash reads as `&` and then `>`.
    splits_in_dash: bool,
}

impl Written {
    fn extend_to(&mut self, range: &Range<usize>) {
        self.span.get_or_insert(range.clone()).end = range.end;
    }
}

/// A command's words after its globs are expanded.
struct Expanded {
    words: Vec<String>,
    /// The index of the first word that came from a glob.
    first_glob: Option<usize>,
}

impl Reader<'_> {
    pub(super) fn simple_command(&mut self, source: &mut Source, folders: &Folders) -> Outcome {
        let written = self.take_written(source, folders);
        let Some(span) = written.span.clone() else {
            self.doubt.raise(doubt::SYNTAX);
            return Outcome::unmoved(folders);
        };
        let mut command = Command { text: source.text[span].to_owned(), ..Command::default() };
        let mut redirect_folders = folders.clone();
        if written.splits_in_dash {
            redirect_folders.extend(source.list_start.clone());
        }
        self.redirect(&written, &redirect_folders, &mut command);
        let redirects_to_file = !command.writes.is_empty();
        let mut outcome = self.run(&written, folders, command);
        if written.splits_in_dash {
            // dash puts the command in the background, where it races with its own redirection.
            self.background_from = Some(0);
            if redirects_to_file && !self.depend_on_disk.is_empty() {
                self.doubt.raise(doubt::CHANGED_PATH);
            }
            outcome = Outcome::unmoved(&(&outcome.either() | &redirect_folders));
        }
        outcome
    }

    fn take_written(&mut self, source: &mut Source, folders: &Folders) -> Written {
        let mut written = Written::default();
        loop {
            if let Some(word) = self.take_word(source, folders, &mut written) {
                if written.splits_in_dash {
                    self.doubt.raise(doubt::DIALECT);
                }
                written.words.push(word);
                continue;
            }
            let Some((Token::Redirect { descriptor, operator }, rest)) = source.tokens.split_first() else {
                return written;
            };
            source.tokens = rest;
            let has_digit =
                descriptor.is_some() && source.text[..operator.start].ends_with(|c: char| c.is_ascii_digit());
            written.extend_to(&(operator.start - usize::from(has_digit)..operator.end));
            let operator = &source.text[operator.clone()];
            if operator.ends_with("&-") {
                continue;
            }
            match self.take_word(source, folders, &mut written) {
                Some(target) => self.add_redirection(*descriptor, operator, target, &mut written),
                None => self.doubt.raise(doubt::SYNTAX),
            }
        }
    }

    /// Takes the next word, and reads the commands in its substitutions.
    fn take_word(&mut self, source: &mut Source, folders: &Folders, written: &mut Written) -> Option<Word> {
        let count = source.tokens.iter().take_while(|token| matches!(token, Token::Substitution(_))).count();
        let (substitutions, rest) = source.tokens.split_at(count);
        source.tokens = rest;
        let mut word = None;
        if let Some((Token::Word(range), rest)) = rest.split_first() {
            source.tokens = rest;
            written.extend_to(range);
            word = Some(word::read(source.text, range.clone(), self.home, &mut self.doubt));
        }
        if word.as_ref().is_some_and(|word| word.has_heredoc) && self.doubt.reason().is_none() {
            return word;
        }
        for token in substitutions {
            self.doubt.raise(doubt::EXPANSION);
            if let Token::Substitution(range) = token {
                self.script(source.text.get(range.clone()).unwrap_or_default(), folders);
            }
        }
        word
    }

    fn add_redirection(&mut self, descriptor: Option<u32>, operator: &str, target: Word, written: &mut Written) {
        if target.is_glob() {
            self.doubt.raise(doubt::GLOB);
        }
        // After `1<file`, a write to /dev/stdout would change that file.
        let is_input = operator.starts_with('<');
        if descriptor.is_some_and(|descriptor| is_input != (descriptor == 0)) {
            self.doubt.raise(doubt::DESCRIPTOR);
        }
        match operator {
            "<<" | "<<-" | "<<<" => {}
            ">&" if ["1", "2", "-"].contains(&target.text.as_str()) => {}
            "<&" => self.doubt.raise(doubt::DESCRIPTOR),
            "<" => {
                // In zsh, `<1-9>` is a glob.
                if target.text.contains('-') && target.text.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit()) {
                    self.doubt.raise(doubt::DIALECT);
                }
                written.inputs.push(target.text);
            }
            _ => {
                // bash expands the word after `>&` twice.
                if operator == ">&" {
                    self.doubt.raise(doubt::DESCRIPTOR);
                }
                written.splits_in_dash |= operator.starts_with('&');
                written.outputs.push(target.text);
            }
        }
    }

    fn files<'a>(&'a mut self, folder: &'a Path, command: &'a mut Command) -> Files<'a> {
        Files { folder, home: self.home, command, disk: &mut self.disk, doubt: &mut self.doubt, places_link: false }
    }

    fn redirect(&mut self, written: &Written, folders: &Folders, command: &mut Command) {
        for folder in folders {
            let mut files = self.files(folder, command);
            for path in &written.inputs {
                files.read(path);
            }
            for path in &written.outputs {
                files.write(path, Target::Content);
            }
        }
    }

    fn run(&mut self, written: &Written, folders: &Folders, mut command: Command) -> Outcome {
        let prefix = wrappers::harmless_prefix(&written.words);
        if !written.words.is_empty() && written.words.iter().all(|word| word.is_assignment) {
            self.doubt.raise(doubt::SHELL_STATE);
        }
        let expanded = self.expand(&written.words, folders);
        let words = expanded.words.get(prefix..).unwrap_or_default();
        command.folders = self.real_folders(folders);
        if let Some(script) = wrappers::plain_script(words)
            && expanded.first_glob.is_none()
        {
            if !command.writes.is_empty() || !command.reads.is_empty() {
                command.is_inert = true;
                self.finish(command);
            }
            self.script(script, folders);
            return Outcome::unmoved(folders);
        }
        command.words = words.to_vec();
        command.all_words = expanded.words.clone();
        command.layers = wrappers::layers(&expanded.words, &mut self.doubt);
        command.certain_words = expanded.first_glob.unwrap_or(usize::MAX).saturating_sub(prefix);
        command.is_inert = builtins::is_inert(words);
        if prefix == 0 && words.first().is_some_and(|program| program == "cd") && expanded.first_glob.is_none() {
            let success = self.change_folder(&words[1..], folders);
            self.finish(command);
            return Outcome { success, failure: folders.clone() };
        }
        self.describe(written, &expanded, prefix, folders, command);
        Outcome::unmoved(folders)
    }

    fn expand(&mut self, words: &[Word], folders: &Folders) -> Expanded {
        let mut expanded = Expanded { words: Vec::new(), first_glob: None };
        for word in words {
            if !word.is_glob() {
                expanded.words.push(word.text.clone());
                continue;
            }
            let mut paths = Vec::new();
            for folder in folders {
                paths.extend(glob::expand(word, folder, &mut self.disk, &mut self.doubt));
            }
            sort_unique(&mut paths);
            self.depend_on_disk.insert(self.commands.len());
            expanded.first_glob.get_or_insert(expanded.words.len());
            expanded.words.extend(paths);
        }
        expanded
    }

    /// Returns where a `cd` that succeeds may lead. Shells remove `..` as text, but follow symlinks if that fails.
    fn change_folder(&mut self, arguments: &[String], folders: &Folders) -> Folders {
        let target = match arguments {
            [] => self.home,
            [target] if !target.starts_with(['-', '+']) => Some(Path::new(target)),
            [dashes, target] if dashes == "--" && !target.starts_with(['-', '+']) => Some(Path::new(target)),
            _ => None,
        };
        let Some(target) = target else {
            self.doubt.raise(doubt::FOLDER);
            return Folders::from([PathBuf::new()]);
        };
        let mut next = Folders::new();
        for folder in folders {
            let path = folder.join(target);
            if path.is_relative() {
                next.insert(path);
                continue;
            }
            next.insert(normalize(&path));
            if target.components().any(|part| part == Component::ParentDir) {
                next.insert(self.disk.real(&path, &mut self.doubt));
            }
        }
        next
    }

    fn real_folders(&mut self, folders: &Folders) -> Vec<PathBuf> {
        if folders.iter().any(|folder| folder.is_relative()) {
            return Vec::new();
        }
        folders.iter().map(|folder| self.disk.real(folder, &mut self.doubt)).collect()
    }

    /// Adds what the program does, and what each program that it runs does.
    fn describe(
        &mut self,
        written: &Written,
        expanded: &Expanded,
        prefix: usize,
        folders: &Folders,
        mut command: Command,
    ) {
        let redirected = command.writes.len();
        let mut scripts = Vec::new();
        let mut placement = Placement::default();
        let mut operand_folders = folders.clone();
        let mut edits = false;
        for layer in command.layers.clone() {
            let words = &expanded.words[layer.words.clone()];
            let effects = Effects::of(words);
            self.check_layer(&layer, &effects, written, expanded);
            scripts.extend(builtins::scripts(words));
            let own_folders = program_folders(&effects, folders);
            for folder in &own_folders {
                let mut files = self.files(folder, &mut command);
                files.effects(&effects);
                placement.is_sure |= files.places_link;
            }
            if let Some(transfer) = &effects.transfer {
                placement.is_possible |= transfer.is_recursive;
                self.depend_on_disk.insert(self.commands.len());
            }
            edits |= effects.edits || effects.transfer.is_some();
            if layer.words.start == prefix {
                set_risk(&mut command, &effects);
                command.folders = self.real_folders(&own_folders);
                operand_folders = own_folders;
            } else if !effects.folders.is_empty() {
                command.folders.extend(self.real_folders(&own_folders));
                operand_folders.extend(own_folders);
            }
        }
        // A redirection can add a file to the folder that is copied.
        if placement.is_possible && redirected > 0 {
            self.doubt.raise(doubt::CHANGED_PATH);
        }
        self.add_operands(&operand_folders, &mut command);
        if !edits {
            let mut targets = command.writes[redirected..].to_vec();
            targets.sort();
            command.operands.retain(|path| targets.binary_search(path).is_err());
        }
        self.finish(command);
        self.has_linked |= placement.is_sure;
        self.may_have_linked |= placement.is_possible;
        sort_unique(&mut scripts);
        for script in scripts {
            self.script(&script, folders);
        }
    }

    fn check_layer(&mut self, layer: &Layer, effects: &Effects, written: &Written, expanded: &Expanded) {
        if let Some(reason) = builtins::doubt(&expanded.words[layer.words.clone()]).or(effects.doubt) {
            self.doubt.raise(reason);
        }
        if layer.is_open && writes_added_files(&expanded.words[layer.words.clone()]) {
            self.doubt.raise(doubt::HIDDEN_FILES);
        }
        let program = &expanded.words[layer.words.start];
        let takes_program = wrappers::is_runner(&wrappers::program_name(program));
        if layer.is_open && (takes_program || program.contains("{}")) {
            self.doubt.raise(doubt::HIDDEN_SCRIPT);
        }
        let Some(first_glob) = expanded.first_glob else { return };
        // The order of a glob's words depends on the locale, so any of them could be the destination.
        let last_operand = written.words.iter().rfind(|word| !word.text.starts_with('-'));
        let picks_destination = effects.transfer.is_some() && last_operand.is_some_and(Word::is_glob);
        if picks_destination || first_glob < layer.words.start + effects.literal_words.max(1) {
            self.doubt.raise(doubt::GLOB);
        }
    }

    fn add_operands(&mut self, folders: &Folders, command: &mut Command) {
        let words = command.words.clone();
        let starts_with_name = words.first().is_some_and(|program| !program.contains(['/', '=']));
        for folder in folders {
            let mut files = self.files(folder, command);
            for word in &words[usize::from(starts_with_name)..] {
                files.operand(word);
            }
        }
    }

    fn finish(&mut self, mut command: Command) {
        for paths in [&mut command.folders, &mut command.writes, &mut command.reads, &mut command.operands] {
            sort_unique(paths);
        }
        command.searched.sort_by(|a, b| a.folder.cmp(&b.folder));
        command.searched.dedup();
        if self.has_linked || (self.may_have_linked && !command.writes.is_empty()) {
            self.doubt.raise(doubt::CHANGED_PATH);
        }
        for path in &command.writes {
            self.disk.note_write(path, &mut self.doubt);
        }
        self.commands.push(command);
    }
}

/// Whether a command puts a link in a new place.
#[derive(Default)]
struct Placement {
    is_possible: bool,
    is_sure: bool,
}

/// Follows `git -C`.
fn program_folders(effects: &Effects, folders: &Folders) -> Folders {
    let path: PathBuf = effects.folders.iter().collect();
    folders.iter().map(|folder| folder.join(&path)).collect()
}

/// Whether a program writes the files that `xargs` or `find` adds to its arguments.
fn writes_added_files(words: &[String]) -> bool {
    let effects = Effects::of(&[words, &["a".to_owned(), "b".to_owned()]].concat());
    !effects.writes.is_empty() || effects.transfer.is_some()
}

/// Notes the risky options of the command's own program, and drops `git -C x` and `git --no-pager` from its words.
fn set_risk(command: &mut Command, effects: &Effects) {
    let dropped = if command.words[0] == "git" { git::harmless_options(&command.words) } else { 0 };
    command.words.drain(1..1 + dropped);
    command.certain_words = command.certain_words.saturating_sub(dropped);
    command.risky_words = effects.risky_words.saturating_sub(dropped);
    command.only_writes = !effects.runs_programs;
}

fn sort_unique<T: Ord>(items: &mut Vec<T>) {
    items.sort();
    items.dedup();
}
