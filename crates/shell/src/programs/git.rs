//! What git does with its arguments.

use super::Effects;
use crate::doubt;
use crate::options::{self, Arguments, is_listed, is_option};

const GLOBAL_WITH_VALUE: &str = "-C -c --git-dir --work-tree --namespace --config-env --attr-source --super-prefix \
    --shallow-file";
const BRANCH_WITH_VALUE: &str = "--sort --format --points-at --contains --no-contains --merged --no-merged";
const BRANCH_LISTING: &str = "-l --list --show-current -a --all -r --remotes -v --verbose -i --ignore-case --color \
    --no-color --column --no-column --abbrev --no-abbrev";
const GREP_WITH_VALUE: &str = "-e -f -A -B -C -m --max-depth --max-count --threads --context --after-context \
    --before-context";

pub(crate) fn subcommand_index(words: &[String]) -> Option<usize> {
    let mut index = 1;
    while is_option(words.get(index)?) {
        index += if is_listed(GLOBAL_WITH_VALUE, &words[index]) { 2 } else { 1 };
    }
    Some(index)
}

/// Counts the words after `git` that are `-C FOLDER` or `--no-pager`.
pub(crate) fn harmless_options(words: &[String]) -> usize {
    let mut index = 1;
    loop {
        match words.get(index).map(String::as_str) {
            Some("-C") if index + 1 < words.len() => index += 2,
            Some("--no-pager" | "-P" | "--no-optional-locks") => index += 1,
            _ => return index - 1,
        }
    }
}

pub(super) fn describe(words: &[String], effects: &mut Effects) {
    let subcommand = subcommand_index(words);
    global_options(&words[..subcommand.unwrap_or(words.len())], effects);
    let Some(subcommand) = subcommand else { return };
    effects.literal_words = subcommand + 1;
    let start = subcommand + 1;
    let find = |options: &str, with_value: &str| options::find_last(words, start, options, with_value);
    match words[subcommand].as_str() {
        "diff" | "log" | "show" | "blame" | "shortlog" | "whatchanged" | "rev-list" | "reflog" | "stash"
        | "diff-tree" | "diff-index" | "diff-files" | "range-diff" => {
            effects.output_options(words, start, "--output", "--output");
            effects.risk_of_running(find("--ext-diff --show-signature", ""));
            // With a path outside the repository, `git diff` compares folders even without `--no-index`.
            let operands = Arguments::parse(words, start, "").operands;
            let leaves =
                operands.iter().any(|path| path.text.starts_with('/') || path.text.split('/').any(|name| name == ".."));
            if words[subcommand] == "diff" && (leaves || find("--no-index", "").is_some()) {
                effects.search(&operands, false, true);
            }
        }
        "grep" => {
            effects.risk_of_running(find("-O --open-files-in-pager --ext-grep", GREP_WITH_VALUE));
            let arguments = Arguments::parse(words, start, GREP_WITH_VALUE);
            effects.search(super::readers::after_pattern(&arguments), true, true);
        }
        "commit" => {
            let editing = "-t --template -e --edit -c --reedit-message -p --patch --interactive";
            effects.risk_of_running(find(editing, "-m -F -C -u? -S?"));
        }
        "add" => effects.risk_of_running(find("-e --edit -i --interactive -p --patch", "")),
        "branch" => branch(words, start, effects),
        "fetch" | "pull" | "push" | "ls-remote" => {
            effects.risk_of_running(find("--upload-pack --receive-pack --exec", ""));
        }
        "clone" => effects.risk_of_running(find("-u --upload-pack -c --config --template", "-b -o")),
        "rebase" => effects.risk_of_running(find("-x --exec", "-s -X")),
        _ => {}
    }
}

fn global_options(words: &[String], effects: &mut Effects) {
    let mut rest = words.iter().enumerate().skip(1);
    while let Some((index, option)) = rest.next() {
        let value = if is_listed(GLOBAL_WITH_VALUE, option) { rest.next() } else { None };
        if let ("-C", Some((_, folder))) = (option.as_str(), value) {
            effects.folders.push(folder.clone());
        } else if !is_listed("--no-pager -P --no-optional-locks --version", option) {
            effects.risk_of_running(Some(value.map_or(index, |(index, _)| index)));
        }
        let setting = value.map_or(option, |(_, setting)| setting).to_ascii_lowercase();
        if option != "-C" && setting.contains("alias.") {
            effects.doubt = Some(doubt::HIDDEN_SCRIPT);
        }
    }
}

/// `git branch` only lists while all its options are known to, and it has a name only as a pattern for `--list`.
fn branch(words: &[String], start: usize, effects: &mut Effects) {
    let arguments = Arguments::parse(words, start, BRANCH_WITH_VALUE);
    let lists = |name: &str| is_listed(BRANCH_LISTING, name) || is_listed(BRANCH_WITH_VALUE, name);
    if let Some(flag) = arguments.flags.iter().rfind(|flag| !lists(&flag.name)) {
        effects.risk(Some(flag.index));
    } else if !arguments.has("-l --list") {
        effects.risk(arguments.operands.first().map(|name| name.index));
    }
}
