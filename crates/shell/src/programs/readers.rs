//! Programs that mostly read: which folders they search, and which of their options write or run a program.

use super::{Effects, Target};
use crate::doubt;
use crate::options::{Argument, Arguments, find_last, is_listed, is_option};

const GREP_WITH_VALUE: &str = "-e -f -m -A -B -C -d -D --regexp --file --max-count --after-context --before-context \
    --context --directories --devices --include --exclude --exclude-from --exclude-dir --label --group-separator";
const RG_WITH_VALUE: &str = "-e -f -m -A -B -C -d -E -g -j -M -r -t -T --regexp --file --max-count --after-context \
    --before-context --context --context-separator --max-depth --encoding --engine --glob --iglob --threads \
    --max-columns --max-filesize --replace --type --type-not --type-add --type-clear --color --colors --sort --sortr \
    --ignore-file --pre --pre-glob --path-separator --field-context-separator --field-match-separator \
    --dfa-size-limit --regex-size-limit --hyperlink-format --hostname-bin";
const SORT_WITH_VALUE: &str = "-o -k -t -S -T --output --key --field-separator --buffer-size --temporary-directory \
    --compress-program --files0-from --random-source --batch-size --parallel --sort";
const DATE_WITH_VALUE: &str = "-d -f -r -I? -v --date --file --reference --rfc-3339";

pub(super) fn describe(name: &str, words: &[String], effects: &mut Effects) {
    match name {
        "grep" | "egrep" | "fgrep" | "rgrep" => {
            let arguments = Arguments::parse(words, 1, GREP_WITH_VALUE);
            let recursive = "-r -R -d --recursive --dereference-recursive --directories";
            if name == "rgrep" || find_last(words, 1, recursive, GREP_WITH_VALUE).is_some() {
                effects.search(after_pattern(&arguments), true, true);
            }
        }
        "rg" => rg(words, effects),
        "find" => find(words, effects),
        "diff" => {
            effects.risk_of_running(find_last(words, 1, "-l --paginate", "-I -x -X -F -L -S"));
            // Even without `-r`, it compares the files directly in two folders.
            effects.search(&Arguments::parse(words, 1, "").operands, false, true);
        }
        "tar" | "zip" | "rsync" | "scp" => effects.search(&Arguments::parse(words, 1, "").operands, false, true),
        "sort" => {
            effects.output_options(words, 1, "-o --output", SORT_WITH_VALUE);
            effects.risk(find_last(words, 1, "-T --temporary-directory --files0-from", SORT_WITH_VALUE));
            effects.risk_of_running(find_last(words, 1, "--compress-program", SORT_WITH_VALUE));
        }
        "printf" => effects.literal_words = if words.get(1).is_some_and(|word| word == "--") { 3 } else { 2 },
        "uniq" => uniq(words, effects),
        "tree" => tree(words, effects),
        "date" => {
            effects.risk(find_last(words, 1, "-s --set", DATE_WITH_VALUE));
            let operands = Arguments::parse(words, 1, DATE_WITH_VALUE).operands;
            effects.risk(operands.iter().rfind(|time| !time.text.starts_with('+')).map(|time| time.index));
        }
        "file" => {
            effects.risk(find_last(words, 1, "-C --compile", ""));
            effects.risk_of_running(find_last(words, 1, "-z -Z --uncompress --uncompress-noreport", ""));
        }
        "time" => effects.output_options(&words[..words.len().min(3)], 1, "-o --output", "-o --output"),
        _ => {}
    }
}

/// The operands of a search that are paths.
pub(super) fn after_pattern<'a, 'b>(arguments: &'a Arguments<'b>) -> &'a [Argument<'b>] {
    if arguments.has("-e -f --regexp --file --files") {
        return &arguments.operands;
    }
    arguments.operands.get(1..).unwrap_or_default()
}

fn rg(words: &[String], effects: &mut Effects) {
    effects.risk_of_running(find_last(words, 1, "--pre -z --search-zip --hostname-bin", RG_WITH_VALUE));
    let arguments = Arguments::parse(words, 1, RG_WITH_VALUE);
    if arguments.flags.iter().any(|flag| flag.name == "--files") && !words.iter().any(|word| word == "--") {
        // It lists names, as `find` does, and reads no file.
        return;
    }
    // A file that a glob or a type selects is searched even if it is hidden.
    let selects = arguments.values("-g --glob --iglob -t --type").iter().any(|glob| !glob.text.starts_with('!'));
    let includes_hidden = selects
        || find_last(words, 1, "-. --hidden --ignore-file", RG_WITH_VALUE).is_some()
        || arguments.named("-u --unrestricted").count() > 1;
    effects.search(after_pattern(&arguments), true, includes_hidden);
}

fn find(words: &[String], effects: &mut Effects) {
    for (index, word) in words.iter().enumerate() {
        if is_listed("-exec -execdir -ok -okdir", word) {
            effects.risk_of_running(Some(index));
        } else if is_listed("-fprint -fprint0 -fprintf -fls", word) {
            effects.risk(Some(index));
            effects.writes.extend(words.get(index + 1).map(|file| (file.clone(), Target::Content)));
        } else if word == "-delete" {
            effects.risk(Some(index));
        }
    }
    if !words.iter().any(|word| word == "-delete") {
        return;
    }
    if words.iter().any(|word| is_listed("-L -H -follow -files0-from -f -D --", word)) {
        effects.doubt = Some(doubt::HIDDEN_FILES);
    }
    let after_options = words[1..].iter().skip_while(|word| *word == "-P");
    let mut folders: Vec<&str> =
        after_options.map(String::as_str).take_while(|word| !is_option(word) && !is_listed("( !", word)).collect();
    if folders.is_empty() {
        folders.push(".");
    }
    effects.writes.extend(folders.iter().map(|folder| ((*folder).to_owned(), Target::Entry)));
}

/// The second operand is the output. On BSD, and with `POSIXLY_CORRECT`, that is any word after the first operand.
fn uniq(words: &[String], effects: &mut Effects) {
    let operands = Arguments::parse(words, 1, "-f -s -w --skip-fields --skip-chars --check-chars").operands;
    if operands.first().is_some_and(|input| input.index + 1 < words.len()) {
        effects.risk(Some(words.len() - 1));
        effects.write(&operands[1..], Target::Content);
    }
    effects.literal_words = words.len();
}

/// In `tree`, each letter of a bundle that takes a value takes the next word.
fn tree(words: &[String], effects: &mut Effects) {
    effects.output_options(words, 1, "-o", "-o");
    effects.risk(find_last(words, 1, "-R", ""));
    if find_last(words, 1, "-o -R", "").is_some_and(|index| words[index] != "-o") {
        effects.doubt = Some(doubt::HIDDEN_FILES);
    }
}
