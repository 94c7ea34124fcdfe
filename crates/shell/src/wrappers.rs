//! Finds the program behind wrappers such as `timeout`, `sudo` and `sh -c`.

use std::ops::Range;

use crate::doubt::{self, Doubt};
use crate::options::{is_listed, is_option};
use crate::word::{self, Word};

const MAX_LAYERS: usize = 32;

const HARMLESS_VARIABLES: &str = "CI NO_COLOR FORCE_COLOR CLICOLOR CARGO_TERM_COLOR TERM COLUMNS LANG LC_ALL TZ \
    RUST_BACKTRACE RUST_LOG NODE_ENV PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE GIT_TERMINAL_PROMPT";
const SHELLS: &str = "sh bash dash zsh ash ksh mksh fish csh tcsh";
/// These run the command that follows their own options.
const RUNNERS: &str = "sudo doas env xargs timeout time nice nohup command builtin exec busybox npx bunx pnpx uvx \
    stdbuf setsid ionice chrt taskset strace ltrace watch unbuffer caffeinate noglob nocorrect - flock chroot \
    ! if then elif else while until do coproc repeat";
const RUNNING_SUBCOMMANDS: [(&str, &str); 7] = [
    ("npm", "exec x"),
    ("pnpm", "exec dlx"),
    ("yarn", "exec dlx"),
    ("bun", "x"),
    ("uv", "run"),
    ("poetry", "run"),
    ("bundle", "exec"),
];

/// A program's name, without its folder. It is in lower case, since macOS finds `RM` too.
pub(crate) fn program_name(word: &str) -> String {
    word.rsplit('/').next().unwrap_or(word).to_ascii_lowercase()
}

pub(crate) fn is_shell(name: &str) -> bool {
    is_listed(SHELLS, name)
}

pub(crate) fn is_runner(name: &str) -> bool {
    is_listed(RUNNERS, name)
}

pub(crate) fn running_subcommands(name: &str) -> &'static str {
    RUNNING_SUBCOMMANDS.iter().find(|(program, _)| *program == name).map_or("", |(_, subcommands)| subcommands)
}

/// Counts the words at the start that change nothing about what the command does.
pub(crate) fn harmless_prefix(words: &[Word]) -> usize {
    let mut start = words.iter().take_while(|word| is_harmless_assignment(word)).count();
    let texts: Vec<&str> = words.iter().take_while(|word| !word.is_glob()).map(|word| word.text.as_str()).collect();
    while let Some(length) = texts.get(start..).and_then(harmless_wrapper) {
        if words.get(start + length).is_none_or(|program| program.text.starts_with('-')) {
            break;
        }
        start += length;
    }
    start
}

fn is_harmless_assignment(word: &Word) -> bool {
    let Some((name, value)) = word.text.split_once('=') else { return false };
    let is_plain = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.,=-".contains(&byte));
    word.is_assignment && is_plain && is_listed(HARMLESS_VARIABLES, name)
}

fn harmless_wrapper(words: &[&str]) -> Option<usize> {
    let is_number = |word: &str| word.trim_end_matches(['s', 'm', 'h']).parse::<f32>().is_ok();
    match words {
        ["timeout", "-k" | "-s", _, limit, ..] if is_number(limit) => Some(4),
        ["timeout", limit, ..] if is_number(limit) => Some(2),
        ["nice", "-n", level, ..] if is_number(level) => Some(3),
        ["time", "-p", ..] => Some(2),
        ["time" | "nice" | "nohup" | "command", ..] => Some(1),
        _ => None,
    }
}

/// Returns the script of a plain `sh -c 'script'`, which does just what the script does.
pub(crate) fn plain_script(words: &[String]) -> Option<&str> {
    let [shell, flag, script] = words else { return None };
    let shell = shell.strip_prefix("/bin/").or(shell.strip_prefix("/usr/bin/")).unwrap_or(shell);
    let is_plain = is_listed("sh bash dash zsh", shell) && is_listed("-c -lc", flag) && !script.starts_with(['-', '+']);
    is_plain.then_some(script)
}

/// Some words of a command that may be a program and its arguments.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Layer {
    pub(crate) words: Range<usize>,
    /// It gets more arguments when it runs, from `xargs` or `find`.
    pub(crate) is_open: bool,
}

/// Lists the command itself, and each command that it may run. In `sudo -u x ls`, both `x ls` and `ls` are listed.
pub(crate) fn layers(words: &[String], doubt: &mut Doubt) -> Vec<Layer> {
    let mut layers = Vec::new();
    if let Some(start) = words.iter().position(|word| !word::is_assignment(word)) {
        layers.push(Layer { words: start..words.len(), is_open: false });
    }
    let mut next = 0;
    while let Some(outer) = layers.get(next).cloned() {
        next += 1;
        let is_open = outer.is_open || is_listed("xargs find", &program_name(&words[outer.words.start]));
        for inner in inner_commands(&words[outer.words.clone()]) {
            let layer = Layer { words: outer.words.start + inner.start..outer.words.start + inner.end, is_open };
            if layers.len() == MAX_LAYERS {
                doubt.raise(doubt::TOO_DEEP);
                return layers;
            }
            if !layer.words.is_empty() && !layers.contains(&layer) {
                layers.push(layer);
            }
        }
    }
    layers
}

fn inner_commands(words: &[String]) -> Vec<Range<usize>> {
    let name = program_name(&words[0]);
    let second = words.get(1).map_or("", String::as_str);
    if name == "find" {
        return find_commands(words);
    }
    if name == "command" && is_listed("-v -V", second) {
        return Vec::new();
    }
    if is_listed(running_subcommands(&name), second) {
        return commands_after_options(words, 2, false);
    }
    if is_runner(&name) {
        return commands_after_options(words, 1, is_listed("timeout flock chroot chrt taskset repeat", &name));
    }
    Vec::new()
}

/// A word after an option may be its value or the program, so both are tried.
fn commands_after_options(words: &[String], start: usize, mut takes_operand: bool) -> Vec<Range<usize>> {
    let mut commands = Vec::new();
    for index in start..words.len() {
        if words[index].starts_with('-') || words[index].contains('=') {
            continue;
        }
        commands.push(index..words.len());
        let previous = &words[index - 1];
        if is_option(previous) && previous != "--" && !previous.contains('=') {
            continue;
        }
        if !takes_operand {
            break;
        }
        takes_operand = false;
    }
    commands
}

fn find_commands(words: &[String]) -> Vec<Range<usize>> {
    let mut commands = Vec::new();
    let mut start = None;
    for (index, word) in words.iter().enumerate() {
        if is_listed("-exec -execdir -ok -okdir", word) {
            commands.extend(start.replace(index + 1).map(|start| start..words.len()));
        } else if word == ";" || (word == "+" && index > 0 && words[index - 1] == "{}") {
            commands.extend(start.take().map(|start| start..index));
        }
    }
    commands.extend(start.map(|start| start..words.len()));
    commands
}
