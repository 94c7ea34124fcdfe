//! What sed does with its arguments.

use std::iter::Peekable;
use std::str::Chars;

use super::{Effects, Target};
use crate::doubt;
use crate::options::{Arguments, find_last, is_listed};

const WITH_VALUE: &str = "-e -f -i? --expression --file";
const PLAIN: &str = "-n --quiet --silent -e --expression -E -r --regexp-extended -s --separate -u --unbuffered -z \
    --null-data --posix --sandbox --version --help -i --in-place";

pub(super) fn describe(words: &[String], effects: &mut Effects) {
    let arguments = Arguments::parse(words, 1, WITH_VALUE);
    // Among the other options is `-f`, which names a script that could do anything.
    effects.risk_of_running(arguments.flags.iter().rfind(|flag| !is_listed(PLAIN, &flag.name)).map(|flag| flag.index));
    // BSD's `-i` takes the next word as the backup's suffix, which is nearly always empty.
    let mut files = arguments.operands.clone();
    if arguments.has("-i") {
        files.retain(|operand| !operand.text.is_empty());
    }
    let mut scripts = arguments.values("-e --expression");
    let first_script = arguments.named("-e --expression -f --file").next().map(|flag| flag.index);
    if first_script.is_none() && !files.is_empty() {
        scripts.push(files.remove(0));
    } else if let Some(first) = files.first()
        && Some(first.index) < first_script
    {
        // BSD takes this operand for the script, and GNU for a file.
        scripts.push(first.clone());
    }
    for script in scripts {
        effects.literal_words = effects.literal_words.max(script.index + 1);
        if only_edits(script.text).is_none() {
            effects.risk_of_running(Some(script.index));
        }
    }
    effects.risk(find_last(words, 1, "-i --in-place", WITH_VALUE));
    if arguments.has("-i --in-place") {
        effects.edits = true;
        effects.write(&files, Target::Both);
    }
    for suffix in arguments.values("-i --in-place") {
        if suffix.text.contains(['/', '*']) {
            effects.doubt = Some(doubt::HIDDEN_FILES);
        }
        effects.writes.extend(files.iter().map(|file| (format!("{}{}", file.text, suffix.text), Target::Entry)));
    }
}

type Script<'a> = Peekable<Chars<'a>>;

/// Succeeds if the script has only commands that are known to touch no other file and to run nothing.
fn only_edits(script: &str) -> Option<()> {
    let mut script = script.chars().peekable();
    while let Some(character) = script.next() {
        match character {
            '0'..='9' | '$' | ',' | '~' | '+' | '!' | 'I' | ' ' | '\t' | '\n' | ';' | '{' | '}' => {}
            'p' | 'P' | 'd' | 'D' | 'q' | 'Q' | 'n' | 'N' | 'g' | 'G' | 'h' | 'H' | 'x' | 'l' | '=' => {}
            '/' => skip_regex(&mut script, '/')?,
            's' => {
                let delimiter = script.next().filter(|c| "/|#,:@!%_".contains(*c))?;
                skip_regex(&mut script, delimiter)?;
                skip_replacement(&mut script, delimiter)?;
                while script.next_if(|flag| flag.is_ascii_digit() || "gpiImM".contains(*flag)).is_some() {}
            }
            _ => return None,
        }
    }
    Some(())
}

/// Versions of sed disagree on whether a delimiter in brackets ends the regex, so that fails.
fn skip_regex(script: &mut Script, delimiter: char) -> Option<()> {
    loop {
        match script.next()? {
            '\n' => return None,
            '\\' => {
                script.next()?;
            }
            '[' => skip_brackets(script, delimiter)?,
            character if character == delimiter => return Some(()),
            _ => {}
        }
    }
}

fn skip_brackets(script: &mut Script, delimiter: char) -> Option<()> {
    script.next_if_eq(&'^');
    script.next_if_eq(&']');
    loop {
        match script.next()? {
            ']' => return Some(()),
            character if character == delimiter || character == '\n' => return None,
            '\\' if script.peek().is_some_and(|next| "[]\\".contains(*next)) => return None,
            '[' if script.peek().is_some_and(|next| ".=".contains(*next)) => return None,
            '[' if delimiter != ':' && script.next_if_eq(&':').is_some() => {
                while script.next_if(char::is_ascii_lowercase).is_some() {}
                script.next_if_eq(&':')?;
                script.next_if_eq(&']')?;
            }
            _ => {}
        }
    }
}

fn skip_replacement(script: &mut Script, delimiter: char) -> Option<()> {
    loop {
        match script.next()? {
            '\n' => return None,
            '\\' => {
                script.next()?;
            }
            character if character == delimiter => return Some(()),
            _ => {}
        }
    }
}
