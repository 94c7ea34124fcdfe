//! Reads one word: removes its quotes, expands `~`, and doubts whatever else a shell would expand.

use std::ops::Range;
use std::path::Path;

use crate::doubt::{self, Doubt};

#[derive(Debug, Clone, Default)]
pub(crate) struct Word {
    pub(crate) text: String,
    /// The offsets in `text` of the characters `*`, `?`, `[` and `]` that were not quoted.
    pub(crate) wildcards: Vec<usize>,
    /// It has the form `NAME=value`, with no quotes in the name.
    pub(crate) is_assignment: bool,
    /// It holds the literal form of `$(cat <<'EOF' ...)`.
    pub(crate) has_heredoc: bool,
}

impl Word {
    pub(crate) fn is_glob(&self) -> bool {
        let mut in_brackets = false;
        for &offset in &self.wildcards {
            match self.text.as_bytes()[offset] {
                b'[' => in_brackets = true,
                b']' if !in_brackets => {}
                _ => return true,
            }
        }
        false
    }
}

pub(crate) fn is_assignment(word: &str) -> bool {
    let Some((name, _)) = word.split_once('=') else { return false };
    let name = name.strip_suffix('+').unwrap_or(name);
    is_delimiter(name) && !name.starts_with(|c: char| c.is_ascii_digit())
}

/// Whether every shell surely reads this as the same delimiter of a heredoc.
pub(crate) fn is_delimiter(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Reads the word at `range` of `script`.
pub(crate) fn read(script: &str, range: Range<usize>, home: Option<&Path>, doubt: &mut Doubt) -> Word {
    let written = &script[range.clone()];
    let word = Word { is_assignment: is_assignment(&written.replace("\\\n", "")), ..Word::default() };
    let mut reader = WordReader { rest: written, after: &script[range.end..], word, unquoted: String::new(), doubt };
    reader.tilde(home);
    while let Some(next) = reader.next() {
        reader.unquoted_character(next);
    }
    reader.check_dialects();
    reader.word
}

struct WordReader<'a> {
    rest: &'a str,
    /// The script after this word.
    after: &'a str,
    word: Word,
    /// The word so far, with a `"` in place of each quoted part.
    unquoted: String,
    doubt: &'a mut Doubt,
}

impl WordReader<'_> {
    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn tilde(&mut self, home: Option<&Path>) {
        if self.rest != "~" && !self.rest.starts_with("~/") {
            return;
        }
        if let Some(home) = home.and_then(Path::to_str) {
            self.word.text.push_str(home);
            self.unquoted.push('"');
            self.rest = &self.rest[1..];
        }
    }

    fn unquoted_character(&mut self, character: char) {
        match character {
            '\'' => return self.single_quoted(),
            '"' => return self.double_quoted(),
            '\\' => return self.escaped(),
            '$' | '`' => self.doubt.raise(doubt::EXPANSION),
            '<' | '>' if self.rest.starts_with('(') => self.doubt.raise(doubt::EXPANSION),
            ' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')' => self.doubt.raise(doubt::SYNTAX),
            '*' | '?' | '[' | ']' => self.word.wildcards.push(self.word.text.len()),
            _ if character.is_whitespace() => self.doubt.raise(doubt::CONTROL_CHARACTER),
            _ => {}
        }
        self.word.text.push(character);
        self.unquoted.push(character);
    }

    fn escaped(&mut self) {
        match self.next() {
            Some('\n') => {}
            Some(character) => {
                self.word.text.push(character);
                self.unquoted.push('"');
            }
            None => self.doubt.raise(doubt::SYNTAX),
        }
    }

    fn single_quoted(&mut self) {
        self.unquoted.push('"');
        let Some((quoted, rest)) = self.rest.split_once('\'') else {
            return self.doubt.raise(doubt::SYNTAX);
        };
        self.word.text.push_str(quoted);
        self.rest = rest;
    }

    fn double_quoted(&mut self) {
        self.unquoted.push('"');
        while let Some(character) = self.next() {
            match character {
                '"' => return,
                '\\' if self.rest.starts_with(['$', '`', '"', '\\', '\n']) => self.escaped(),
                '$' if self.rest.starts_with(['"', ' ', '|', ')', '/']) => self.word.text.push('$'),
                '$' if self.take_heredoc() => {}
                '$' | '`' => {
                    self.doubt.raise(doubt::EXPANSION);
                    self.word.text.push(character);
                }
                _ => self.word.text.push(character),
            }
        }
        self.doubt.raise(doubt::SYNTAX);
    }

    /// Takes `(cat <<'EOF' ... EOF)` as the text in it, if every shell would end it at the same place.
    fn take_heredoc(&mut self) -> bool {
        let Some((body, rest)) = split_heredoc(self.rest) else { return false };
        if misleads_old_bash(body, rest.contains(')') || self.after.contains(')')) {
            return false;
        }
        self.word.text.push_str(body.trim_end_matches('\n'));
        self.word.has_heredoc = true;
        self.rest = rest;
        true
    }

    fn check_dialects(&mut self) {
        let word = self.unquoted.as_str();
        // zsh expands `""~` too, and bash expands `a=~` and `a=b:~`.
        let start = word.trim_start_matches('"');
        let is_quoted_path = word.starts_with('"') && !self.word.text.starts_with(['~', '=']);
        if start.starts_with('~') && !is_quoted_path {
            self.doubt.raise(doubt::HOME);
        }
        if self.word.is_assignment && (word.contains("=~") || word.contains(":~")) {
            self.doubt.raise(doubt::DIALECT);
        }
        // In zsh, `=ls` is the path of `ls`.
        if start.starts_with('=') && !is_quoted_path && !["=", "=="].contains(&word) {
            self.doubt.raise(doubt::DIALECT);
        }
        if word.starts_with('#') {
            self.doubt.raise(doubt::SYNTAX);
        }
        if has_special_braces(word) || word.contains("**") {
            self.doubt.raise(doubt::DIALECT);
        }
    }
}

/// Braces are plain text in `{}` and `HEAD@{1}`. They are not in `{a,b}`, `{1..3}`, `{fd}>x` or zsh's `{ls}`.
fn has_special_braces(unquoted: &str) -> bool {
    if unquoted.starts_with('{') && !unquoted.starts_with("{}") {
        return true;
    }
    if unquoted.matches('{').count() != unquoted.matches('}').count() {
        return true;
    }
    let Some((_, rest)) = unquoted.split_once('{') else { return false };
    let Some((inside, _)) = rest.rsplit_once('}') else { return true };
    inside.contains([',', '"']) || inside.contains("..")
}

/// Splits the text after a `$` into the heredoc's body, and what follows the substitution.
fn split_heredoc(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix("(cat")?.trim_start_matches(' ').strip_prefix("<<")?.trim_start_matches(' ');
    let quote = text.chars().next().filter(|c| *c == '\'' || *c == '"')?;
    let (delimiter, text) = text[1..].split_once(quote)?;
    let text = text.strip_prefix('\n')?;
    if !is_delimiter(delimiter) {
        return None;
    }
    let mut length = 0;
    for line in text.split_inclusive('\n') {
        // Only bash ends the heredoc at `EOF)`, and some versions join lines even here.
        if line.ends_with("\\\n") {
            return None;
        }
        if line.starts_with(delimiter) {
            let rest = text[length + delimiter.len()..].strip_prefix('\n')?;
            return Some((&text[..length], rest.trim_start_matches([' ', '\t', '\n']).strip_prefix(')')?));
        }
        length += line.len();
    }
    None
}

/// bash 3.2, which macOS ships, finds the end of `$(` by counting quotes and parentheses, even inside a heredoc.
fn misleads_old_bash(body: &str, parenthesis_follows: bool) -> bool {
    if parenthesis_follows && body.contains(['\'', '"', '`', '(']) {
        return true;
    }
    let mut open = 0;
    let mut in_comment = false;
    let mut previous = ' ';
    for (offset, character) in body.char_indices() {
        match character {
            '(' if previous != '\\' => open += 1,
            ')' if open > 0 => open -= 1,
            // From here on, the body may be inside the double quotes around the substitution.
            ')' => return parenthesis_follows || body[offset..].contains(['"', '$', '`']),
            '\'' | '"' | '`' | '}' | ']' => open = 0,
            '#' => in_comment = true,
            '\n' if in_comment => {
                open = 0;
                in_comment = false;
            }
            _ => {}
        }
        previous = character;
    }
    false
}
