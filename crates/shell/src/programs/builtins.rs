//! The commands that act on the shell itself.

use crate::doubt;
use crate::options::{is_listed, is_option};
use crate::wrappers::{is_shell, program_name};

const KEYWORDS: &str = "if then elif else fi while until for foreach do done case esac select function repeat coproc \
    end ! { } [[ ]]";
const RUN_TEXT: &str = "eval source . trap exec fc r sched emulate compgen complete mapfile readarray jobs watch";
const CHANGE_STATE: &str = "export declare typeset local readonly integer float private unset read getopts getln let \
    shift alias unalias hash rehash unhash enable disable shopt setopt unsetopt autoload zmodload functions \
    unfunction bind bindkey history umask print vared zparseopts zstyle zformat zregexparse zcompile wait";

pub(crate) fn is_inert(words: &[String]) -> bool {
    match words.split_first() {
        None => true,
        Some((program, options)) if program == "set" => only_sets_strictness(options),
        Some((program, _)) => is_listed("cd true false :", program),
    }
}

/// Accepts `set -eu`, `set -o pipefail` and the like.
fn only_sets_strictness(options: &[String]) -> bool {
    let mut rest = options.iter();
    while let Some(option) = rest.next() {
        let Some(letters) = option.strip_prefix(['-', '+']) else { return false };
        if letters.is_empty() || !letters.strip_suffix('o').unwrap_or(letters).chars().all(|c| "eux".contains(c)) {
            return false;
        }
        if letters.ends_with('o') && !rest.next().is_some_and(|name| is_listed("pipefail errexit nounset xtrace", name))
        {
            return false;
        }
    }
    !options.is_empty()
}

/// Says why a command makes its script uncertain, if it does.
pub(crate) fn doubt(words: &[String]) -> Option<&'static str> {
    let program = words[0].as_str();
    let arguments = &words[1..];
    let name = program_name(program);
    if is_listed(KEYWORDS, program) {
        return Some(doubt::COMPOUND);
    }
    if is_listed(RUN_TEXT, program) || (is_shell(&name) && !runs_a_file(arguments)) {
        return Some(doubt::HIDDEN_SCRIPT);
    }
    let has_option = |options: &str| crate::options::find_last(words, 1, options, "").is_some();
    let own_options = || arguments.iter().take_while(|word| is_option(word)).count();
    match name.as_str() {
        "wait" if arguments.is_empty() => None,
        _ if is_listed(CHANGE_STATE, program) => Some(doubt::SHELL_STATE),
        "set" if !arguments.is_empty() && !only_sets_strictness(arguments) => Some(doubt::SHELL_STATE),
        "printf" if printf_may_assign(arguments) => Some(doubt::SHELL_STATE),
        "test" | "[" if test_may_evaluate(arguments) => Some(doubt::EXPANSION),
        // zsh evaluates the argument as arithmetic.
        "exit" | "return" | "break" | "continue" if !arguments.iter().all(|word| is_number(word)) => {
            Some(doubt::EXPANSION)
        }
        "cd" | "chdir" | "pushd" | "popd" => Some(doubt::FOLDER),
        "chroot" => Some(doubt::FOLDER),
        "env" if own_options() > 0 && has_option("-S --split-string") => Some(doubt::HIDDEN_SCRIPT),
        "env" if own_options() > 0 && has_option("-C --chdir") => Some(doubt::FOLDER),
        "sudo" | "doas" if own_options() > 0 && has_option("-s --shell -i --login") => Some(doubt::HIDDEN_SCRIPT),
        "sudo" if own_options() > 0 && has_option("-D --chdir --chroot") => Some(doubt::FOLDER),
        "su" | "flock" | "npx" | "script" if has_option("-c --command --call") => Some(doubt::HIDDEN_SCRIPT),
        _ => None,
    }
}

/// Whether a shell with these arguments runs a script from a file, and not from its input or its arguments.
fn runs_a_file(arguments: &[String]) -> bool {
    let is_plain = |word: &&String| is_listed("-e -u -x -n -eu -ex -eux", word);
    let first = arguments.iter().find(|word| !is_plain(word));
    first.is_some_and(|word| word == "--version" || !(word.starts_with(['-', '+']) || word.contains("dev/")))
}

/// Lists the text that a command may run as a script.
pub(crate) fn scripts(words: &[String]) -> Vec<String> {
    let name = program_name(&words[0]);
    let operands = words[1..].iter().filter(|word| !is_option(word));
    if name == "eval" {
        return vec![words[1..].join(" ")];
    }
    if name == "trap" || name == "watch" {
        return operands.take(1).cloned().collect();
    }
    if !is_shell(&name) && !is_listed("su flock script", &name) {
        return Vec::new();
    }
    let mut after_flag =
        words.iter().skip_while(|word| !is_option(word) || word.starts_with("--") || !word.contains('c'));
    after_flag.find(|word| !is_option(word)).cloned().into_iter().collect()
}

fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit() || b"-+.".contains(&byte))
}

/// `-v` and `%n` set a variable. For a numeric conversion, zsh evaluates the argument, which can set one too.
fn printf_may_assign(arguments: &[String]) -> bool {
    let arguments = arguments.strip_prefix(&["--".to_owned()]).unwrap_or(arguments);
    let Some((format, values)) = arguments.split_first() else { return false };
    if format.starts_with("-v") {
        return true;
    }
    // zsh decodes escapes in the format first, so one could stand for a `%`.
    let has_escape = format.split('\\').skip(1).any(|rest| rest.starts_with(|c: char| "uUx01234567".contains(c)));
    let has_only_numbers = values.iter().all(|value| is_number(value));
    let without_percents = format.replace("%%", "");
    let mut conversions = without_percents.split('%').skip(1);
    let only_text = conversions.all(|rest| {
        let conversion = rest.trim_start_matches(|c: char| c.is_ascii_digit() || "-+. ".contains(c));
        conversion.starts_with(['s', 'b', 'c', 'q'])
    });
    (has_escape || !only_text) && !has_only_numbers
}

/// bash runs the substitution in `test -v 'a[$(x)]'`, and zsh evaluates what follows `-t`.
fn test_may_evaluate(arguments: &[String]) -> bool {
    arguments.windows(2).any(|pair| is_listed("-v -R -t", &pair[0]) && !is_number(&pair[1]))
}
