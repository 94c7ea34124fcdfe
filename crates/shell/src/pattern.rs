//! Compares the leading words in a rule with a command.

use std::fmt;
use std::str::FromStr;

use crate::command::{Command, has_subcommands};
use crate::doubt::Doubt;
use crate::options::{self, is_listed, is_option, is_or_abbreviates};
use crate::programs::git;
use crate::syntax::{self, Budget, Token};
use crate::word;
use crate::wrappers::program_name;

/// Each row has programs, and words that mean the same to them.
const SYNONYMS: [(&str, &str); 19] = [
    ("rm cp", "-r -R --recursive"),
    ("chmod chown chgrp", "-R --recursive"),
    ("grep", "-r -R --recursive --dereference-recursive"),
    ("rm cp mv ln git npm docker", "-f --force"),
    ("git", "-d -D --delete"),
    ("git", "-n --no-verify"),
    ("git", "-a --all"),
    ("sed", "-i --in-place"),
    ("sort curl", "-o --output"),
    ("curl", "-X --request"),
    ("curl", "-d --data --data-raw --data-binary --data-urlencode"),
    ("ln", "-s --symbolic"),
    ("npm pnpm", "-g --global"),
    ("npm pnpm", "install i add"),
    ("npm pnpm", "uninstall remove rm un"),
    ("npm pnpm", "test t"),
    ("npm pnpm", "run run-script"),
    ("cargo", "run r"),
    ("cargo", "test t"),
];

/// One entry of a rule's `commands`, such as `git push` or `rm -r`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CommandPattern(Vec<String>);

impl CommandPattern {
    pub(crate) fn from_words(words: Vec<String>) -> Result<Self, String> {
        let Some(program) = words.first().filter(|program| !program.is_empty()) else {
            return Err("a command can't be empty; give its leading words, such as \"git push\"".into());
        };
        if word::is_assignment(program) {
            return Err(format!("a command starts with its program; leave out {program:?}"));
        }
        // What is displayed must parse to the same pattern.
        let pattern = Self(words);
        if split(&pattern.to_string())? != pattern.0 {
            return Err(format!("{:?} can't be written as plain words", pattern.to_string()));
        }
        Ok(pattern)
    }

    /// Whether the command starts with just these words, and has no risky option beyond them. This is for rules that
    /// allow, and errs towards false.
    pub fn surely_matches(&self, command: &Command) -> bool {
        (command.risky_words..=command.certain_words).contains(&self.0.len()) && command.words.starts_with(&self.0)
    }

    /// Whether the command, or one that it runs, could be this one. This is for rules that ask or deny, and errs
    /// towards true.
    pub fn may_match(&self, command: &Command) -> bool {
        command.words.starts_with(&self.0)
            || command.layers.iter().any(|layer| self.may_be(&command.all_words[layer.words.clone()], layer.is_open))
    }

    fn may_be(&self, words: &[String], is_open: bool) -> bool {
        let name = program_name(&self.0[0]);
        // `npx` takes a version after the name.
        let program = program_name(&words[0]);
        if program != name && program.split('@').next() != Some(&name) {
            return false;
        }
        let (flags, operands): (Vec<&str>, Vec<&str>) =
            self.0[1..].iter().map(String::as_str).filter(|word| *word != "--").partition(|word| is_option(word));
        let arguments = &words[1..];
        let mut rest = arguments;
        let mut wanted = operands.as_slice();
        if has_subcommands(&name) && self.0.get(1).is_some_and(|second| !is_option(second)) {
            let candidates = subcommand_candidates(&name, words);
            let is_wanted = |index: &&usize| is_same_word(&name, operands[0], &words[**index]);
            let Some(index) = candidates.iter().find(is_wanted) else {
                return is_open
                    && candidates.iter().all(|&index| is_option(&words[index - 1]) || is_slot(words, index));
            };
            rest = &words[index + 1..];
            wanted = &operands[1..];
        }
        let mut rest = rest.iter();
        is_open
            || (wanted.iter().all(|operand| rest.any(|word| is_same_word(&name, operand, word)))
                && flags.iter().all(|flag| has_flag(&name, flag, arguments)))
    }
}

/// Whether `xargs` or `find` puts something else in place of this word.
fn is_slot(words: &[String], index: usize) -> bool {
    words[index].contains("{}") || !words[index].starts_with(|c: char| c.is_ascii_lowercase())
}

/// Lists the indexes of the words that could be the subcommand. One that follows an option could also be its value.
fn subcommand_candidates(name: &str, words: &[String]) -> Vec<usize> {
    if name == "git" {
        return git::subcommand_index(words).into_iter().collect();
    }
    let mut candidates = Vec::new();
    for index in 1..words.len() {
        if words[index].starts_with(['-', '+']) {
            continue;
        }
        candidates.push(index);
        if !is_option(&words[index - 1]) || words[index - 1].contains('=') {
            break;
        }
    }
    candidates
}

fn synonyms(name: &str, word: &str) -> &'static str {
    let row = SYNONYMS.iter().find(|(programs, words)| is_listed(programs, name) && is_listed(words, word));
    row.map_or("", |(_, words)| words)
}

fn is_same_word(name: &str, wanted: &str, word: &str) -> bool {
    wanted.trim_end_matches('/') == word.trim_end_matches('/')
        || is_listed(synonyms(name, wanted), word)
        || (is_option(word) && word.ends_with(wanted))
}

/// Whether the arguments hold every option in `wanted`, which may be a bundle such as `-rf`.
fn has_flag(name: &str, wanted: &str, arguments: &[String]) -> bool {
    if arguments.iter().any(|word| word == wanted) {
        return true;
    }
    if name == "find" {
        return arguments.iter().any(|word| word.starts_with(wanted));
    }
    options::split(0, wanted, "").iter().all(|flag| {
        let spellings = format!("{} {}", flag.name, synonyms(name, &flag.name));
        let has_value = flag.value.as_ref().is_none_or(|value| arguments.iter().any(|word| word.ends_with(value.text)));
        has_value && arguments.iter().any(|word| spells(name, &spellings, word))
    })
}

fn spells(name: &str, spellings: &str, word: &str) -> bool {
    if name == "git" && is_listed(spellings, "--force") {
        let forces = word.starts_with('+') || word.starts_with("--force-") || is_listed("--mirror -D", word);
        if forces {
            return true;
        }
    }
    if name == "git" && is_listed(spellings, "--delete") && word.starts_with(':') {
        return true;
    }
    is_option(word) && options::split(0, word, "").iter().any(|flag| is_or_abbreviates(spellings, &flag.name))
}

fn split(text: &str) -> Result<Vec<String>, String> {
    // After a program's name, no word is a keyword to the parser.
    let script = format!("x {}", text.trim());
    let mut doubt = Doubt::default();
    let mut words = Vec::new();
    for token in syntax::tokens(&script, &mut Budget::default(), &mut doubt).into_iter().skip(1) {
        let Token::Word(range) = token else {
            return Err(format!("{text:?} has a shell operator; list each command by itself, without redirections"));
        };
        let word = word::read(&script, range, None, &mut doubt);
        if word.is_glob() {
            return Err(format!(
                "{text:?} has a glob; leave it out, since leading words already match whatever follows them"
            ));
        }
        words.push(word.text);
    }
    match doubt.reason() {
        Some(reason) => Err(format!("{text:?} is not plain words, because {reason}; quote or remove that part")),
        None => Ok(words),
    }
}

impl FromStr for CommandPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::from_words(split(text)?)
    }
}

impl fmt::Display for CommandPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let words: Vec<String> = self.0.iter().map(|word| quote(word)).collect();
        f.write_str(&words.join(" "))
    }
}

fn quote(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "_-+=./:,@%".contains(c));
    if word == "[" || (is_plain && !word.is_empty() && !word.starts_with('=')) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
