//! Programs whose job is to write files.

use super::{Effects, Target, Transfer};
use crate::doubt;
use crate::options::{Argument, Arguments, find_last, is_listed, is_or_abbreviates};

const TRANSFER_WITH_VALUE: &str = "-t --target-directory -S --suffix --no-preserve --sparse";
/// With any other option, such as `--backup` or `--parents`, a copy may write a path that can't be told.
const PLAIN_TRANSFER: &str = "-r -R --recursive -a --archive -d -P --no-dereference -f --force -i --interactive -n \
    --no-clobber -p --preserve --no-preserve -u --update -v --verbose -t --target-directory -T --no-target-directory \
    -s --symbolic --symbolic-link -l --link --reflink --sparse --relative -x --one-file-system";

pub(super) fn describe(name: &str, words: &[String], effects: &mut Effects) {
    match name {
        "cp" | "mv" | "ln" => transfer(name, words, TRANSFER_WITH_VALUE, effects),
        "install" => install(words, effects),
        "rm" | "unlink" => effects.write(&targets(words, ""), Target::Entry),
        "rmdir" => {
            effects.write(&targets(words, ""), Target::Entry);
            if find_last(words, 1, "-p --parents", "").is_some() {
                effects.doubt = Some(doubt::HIDDEN_FILES);
            }
        }
        "mkdir" => effects.write(&targets(words, "-m --mode"), Target::NewFolders),
        "tee" => effects.write(&targets(words, ""), Target::Content),
        "touch" => {
            let changes_links = find_last(words, 1, "-h --no-dereference", "-d -r -t").is_some();
            let target = if changes_links { Target::Both } else { Target::Content };
            effects.write(&targets(words, "-d -r -t --date --reference --time"), target);
        }
        "truncate" => effects.write(&targets(words, "-s -r --size --reference"), Target::Content),
        "chmod" | "chown" | "chgrp" => change_mode(words, effects),
        "dd" => {
            let outputs = words.iter().filter_map(|word| word.strip_prefix("of="));
            effects.writes.extend(outputs.map(|file| (file.to_owned(), Target::Content)));
        }
        "curl" => {
            let outputs = "-o --output -D --dump-header -c --cookie-jar --trace --trace-ascii --stderr";
            download(words, outputs, "-H -X -d -u -A -e -F -T -w -m -b -x", effects);
            if find_last(words, 1, "-O --remote-name-all -K --config", "-o -H -X -d").is_some()
                || words.iter().any(|word| word.starts_with("--output-"))
            {
                effects.doubt = Some(doubt::HIDDEN_FILES);
            }
        }
        "wget" => {
            let outputs = "-O --output-document -o --output-file -a --append-output -P --directory-prefix";
            download(words, outputs, "-U -T -t -e -i", effects);
            if find_last(words, 1, "-O --output-document --spider --version", "").is_none() {
                effects.doubt = Some(doubt::HIDDEN_FILES);
            }
        }
        _ => {}
    }
}

/// The operands, and the values of options after the first operand, which BSD takes for operands too.
fn targets<'a>(words: &'a [String], with_value: &str) -> Vec<Argument<'a>> {
    let arguments = Arguments::parse(words, 1, with_value);
    let first = arguments.operands.first().map_or(words.len(), |operand| operand.index);
    let late_flags = arguments.flags.into_iter().filter(|flag| flag.index > first);
    arguments.operands.into_iter().chain(late_flags.filter_map(|flag| flag.value)).collect()
}

fn change_mode(words: &[String], effects: &mut Effects) {
    let arguments = Arguments::parse(words, 1, "");
    // In `chmod -x file` and `chmod --reference=a file`, the first operand is not the mode.
    let has_mode = arguments.flags.iter().all(|flag| is_listed("-R --recursive -f -v -c -h", &flag.name));
    let files = arguments.operands.get(usize::from(has_mode)..).unwrap_or_default();
    effects.write(files, Target::Both);
}

fn download(words: &[String], outputs: &str, with_value: &str, effects: &mut Effects) {
    let mut files = Arguments::parse(words, 1, &format!("{outputs} {with_value}")).values(outputs);
    files.retain(|file| file.text != "-");
    effects.write(&files, Target::Content);
}

fn install(words: &[String], effects: &mut Effects) {
    let with_value = "-t --target-directory -m --mode -o --owner -g --group";
    let arguments = Arguments::parse(words, 1, with_value);
    if arguments.has("-d --directory") {
        return effects.write(&arguments.operands, Target::NewFolders);
    }
    effects.risk_of_running(find_last(words, 1, "-s --strip-program", with_value));
    transfer("install", words, with_value, effects);
}

fn transfer(name: &str, words: &[String], with_value: &str, effects: &mut Effects) {
    let arguments = Arguments::parse(words, 1, with_value);
    let is_known = |flag: &str| {
        is_listed(PLAIN_TRANSFER, flag)
            || is_listed("--help --version", flag)
            || (name == "install" && is_or_abbreviates(with_value, flag))
    };
    if !arguments.flags.iter().all(|flag| is_known(&flag.name)) {
        effects.doubt = Some(doubt::HIDDEN_FILES);
    }
    let cp_links = if name == "cp" { find_last(words, 1, "-s --symbolic-link -l --link", with_value) } else { None };
    effects.risk(cp_links);
    let mut sources: Vec<String> = arguments.operands.iter().map(|operand| operand.text.to_owned()).collect();
    let destination = match arguments.values("-t --target-directory").pop() {
        Some(folder) => {
            effects.literal_words = folder.index + 1;
            format!("{}/", folder.text)
        }
        None if name == "ln" && sources.len() == 1 => ".".to_owned(),
        None => sources.pop().unwrap_or_default(),
    };
    if sources.is_empty() {
        return;
    }
    effects.transfer = Some(Transfer {
        sources,
        destination,
        is_exact: arguments.has("-T --no-target-directory"),
        is_recursive: name == "mv"
            || (name == "cp" && arguments.has("-r -R --recursive -a --archive -d -P --no-dereference")),
        removes_sources: name == "mv",
        makes_links: name == "ln" || cp_links.is_some(),
    });
}
