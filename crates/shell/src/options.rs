//! Tells a program's options from its operands, in the manner of `getopt_long`.
//!
//! A list of options is a string such as `"-o --output"`.

pub(crate) fn is_listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}

pub(crate) fn is_option(word: &str) -> bool {
    word.starts_with('-') && word != "-"
}

/// Whether an option is in the list, or is an abbreviation of a long option in it.
pub(crate) fn is_or_abbreviates(list: &str, option: &str) -> bool {
    let is_long = option.starts_with("--") && option.len() > 2;
    list.split_ascii_whitespace().any(|entry| entry == option || (is_long && entry.starts_with(option)))
}

/// An option or an operand, with the index of the word that holds it or its value.
#[derive(Debug, Clone)]
pub(crate) struct Argument<'a> {
    pub(crate) index: usize,
    pub(crate) text: &'a str,
}

#[derive(Debug)]
pub(crate) struct Flag<'a> {
    pub(crate) index: usize,
    /// For example `-r` or `--output`.
    pub(crate) name: String,
    pub(crate) value: Option<Argument<'a>>,
}

#[derive(Debug, Default)]
pub(crate) struct Arguments<'a> {
    pub(crate) flags: Vec<Flag<'a>>,
    pub(crate) operands: Vec<Argument<'a>>,
}

impl<'a> Arguments<'a> {
    /// Parses the words from index `start`. The options in `with_value` take a value, and so does `--any=x`. One that
    /// is listed as `-i?` takes a value only in its own word.
    pub(crate) fn parse(words: &'a [String], start: usize, with_value: &str) -> Self {
        let mut arguments = Self::default();
        let mut rest = words.iter().enumerate().skip(start).map(|(index, text)| Argument { index, text });
        while let Some(word) = rest.next() {
            if word.text == "--" {
                break;
            }
            if !is_option(word.text) {
                arguments.operands.push(word);
                continue;
            }
            let mut flags = split(word.index, word.text, with_value);
            if let Some(last) = flags.last_mut()
                && last.value.is_none()
                && is_or_abbreviates(with_value, &last.name)
            {
                last.value = rest.next();
            }
            arguments.flags.extend(flags);
        }
        arguments.operands.extend(rest);
        arguments
    }

    pub(crate) fn named(&self, list: &str) -> impl Iterator<Item = &Flag<'a>> {
        self.flags.iter().filter(move |flag| is_or_abbreviates(list, &flag.name))
    }

    pub(crate) fn has(&self, list: &str) -> bool {
        self.named(list).next().is_some()
    }

    pub(crate) fn values(&self, list: &str) -> Vec<Argument<'a>> {
        self.named(list).filter_map(|flag| flag.value.clone()).collect()
    }
}

/// Splits one word, such as `-no` or `--output=x`, into its options.
pub(crate) fn split<'a>(index: usize, word: &'a str, with_value: &str) -> Vec<Flag<'a>> {
    if word.starts_with("--") {
        let name = word.split('=').next().unwrap_or(word).to_owned();
        let value = word.split_once('=').map(|(_, text)| Argument { index, text });
        return vec![Flag { index, name, value }];
    }
    let mut flags = Vec::new();
    for (offset, letter) in word.char_indices().skip(1) {
        if letter.is_whitespace() {
            break;
        }
        let name = format!("-{letter}");
        let text = &word[offset + letter.len_utf8()..];
        if !text.is_empty() && (is_listed(with_value, &name) || is_listed(with_value, &format!("{name}?"))) {
            flags.push(Flag { index, name, value: Some(Argument { index, text }) });
            break;
        }
        flags.push(Flag { index, name, value: None });
    }
    flags
}

/// Finds the last word that could be one of the options. It looks even at values and past `--`, so that a mistake in
/// `with_value` about another word can't hide one.
pub(crate) fn find_last(words: &[String], start: usize, options: &str, with_value: &str) -> Option<usize> {
    (start..words.len()).rev().find(|&index| {
        let word = &words[index];
        is_option(word) && split(index, word, with_value).iter().any(|flag| is_or_abbreviates(options, &flag.name))
    })
}
