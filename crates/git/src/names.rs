//! File names, which are bytes to git and text to our callers.
//!
//! A name that is not UTF-8 is shown as git shows it, in quotes with octal escapes: `"caf\351.txt"`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A path from the top of a work tree, as git gives it.
pub(crate) type Name = Vec<u8>;

const MOST_NAMES_LISTED: usize = 10;

pub(crate) fn as_path(name: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(name))
}

/// The folders that lead to a name, from the top down.
pub(crate) fn parents(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    (0..name.len()).filter(|&index| name[index] == b'/').map(|index| &name[..index])
}

/// The name of something in a folder. The top folder's own name is empty.
pub(crate) fn inside(folder: &[u8], name: &[u8]) -> Name {
    if folder.is_empty() { name.to_vec() } else { [folder, name].join(&b'/') }
}

/// The text for a name. [`from_text`] gives the same name back.
pub(crate) fn to_text(name: &[u8]) -> String {
    match str::from_utf8(name) {
        Ok(text) if from_text(text) == name => text.to_owned(),
        _ => quote(name),
    }
}

pub(crate) fn from_text(text: &str) -> Name {
    if text.contains('\\')
        && let Some(name) = unquote(text.as_bytes())
    {
        return name;
    }
    text.as_bytes().to_vec()
}

/// Names for an error message: the first few, and how many more there are.
pub(crate) fn list<T: AsRef<[u8]>>(names: impl IntoIterator<Item = T>) -> String {
    let mut names = names.into_iter();
    let mut shown = Vec::new();
    for name in names.by_ref().take(MOST_NAMES_LISTED) {
        let text = to_text(name.as_ref());
        shown.push(if text.contains(char::is_control) { quote(name.as_ref()) } else { text });
    }
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub(crate) fn quote(name: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in name {
        match byte {
            b'"' => text.push_str("\\\""),
            b'\\' => text.push_str("\\\\"),
            b' '..=b'~' => text.push(char::from(byte)),
            _ => text.push_str(&format!("\\{byte:03o}")),
        }
    }
    text.push('"');
    text
}

/// Reads a name that we or git put in quotes. Any other text gives `None`.
pub(crate) fn unquote(text: &[u8]) -> Option<Name> {
    let mut bytes = text.strip_prefix(b"\"")?.strip_suffix(b"\"")?.iter().copied();
    let mut name = Vec::new();
    while let Some(byte) = bytes.next() {
        if byte != b'\\' {
            name.push(byte);
            continue;
        }
        name.push(match bytes.next()? {
            b'a' => 0x07,
            b'b' => 0x08,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 0x0b,
            b'f' => 0x0c,
            b'r' => b'\r',
            b'"' => b'"',
            b'\\' => b'\\',
            first @ b'0'..=b'3' => {
                let digits = [first, bytes.next()?, bytes.next()?];
                u8::from_str_radix(str::from_utf8(&digits).ok()?, 8).ok()?
            }
            _ => return None,
        });
    }
    Some(name)
}

/// The fields of what git prints with `-z`.
pub(crate) fn split(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_inclusive(|&byte| byte == 0).map(|field| field.strip_suffix(b"\0").unwrap_or(field))
}

/// The input that git takes with `-z --stdin`.
pub(crate) fn join<T: AsRef<[u8]>>(names: impl IntoIterator<Item = T>) -> Vec<u8> {
    let mut input = Vec::new();
    for name in names {
        input.extend_from_slice(name.as_ref());
        input.push(0);
    }
    input
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_comes_back_from_its_text() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabet = b"\"\"\"\\\\0137nt a\n\xc3\xa9\xff";
        for _ in 0..20_000 {
            let name: Name = (0..random.usize(1..8)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            assert_eq!(from_text(&to_text(&name)), name);
        }
    }

    #[test]
    fn a_list_shows_ten_names_and_counts_the_rest() {
        assert_eq!(list((1..=12).map(|number| number.to_string())), "1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 2 more");
        assert_eq!(list(["é", "a\nb"]), r#"é, "a\012b""#);
    }
}
