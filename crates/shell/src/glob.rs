//! Expands globs against the disk.
//!
//! Shells and locales disagree about brackets, about `?` and multibyte characters, and about `.*`. So the result holds
//! every name that any of them could yield, and sometimes more.

use std::path::Path;

use crate::disk::Disk;
use crate::doubt::{self, Doubt};
use crate::word::Word;

const MAX_GLOB: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Byte(u8),
    One,
    Any,
}

/// Returns the words that the glob may become, when the shell is in `folder`.
pub(crate) fn expand(word: &Word, folder: &Path, disk: &mut Disk, doubt: &mut Doubt) -> Vec<String> {
    if word.text.len() > MAX_GLOB {
        doubt.raise(doubt::TOO_LONG);
        return vec![word.text.clone()];
    }
    if folder.join(&word.text).is_relative() {
        doubt.raise(doubt::FOLDER);
        return vec![word.text.clone()];
    }
    let mut paths = vec![String::new()];
    let mut offset = 0;
    for part in word.text.split_inclusive('/') {
        let name = part.trim_end_matches('/');
        let slash = &part[name.len()..];
        let pattern = pieces(word, offset, name);
        offset += part.len();
        let mut longer = Vec::new();
        for path in &paths {
            if !disk.spend(1, doubt) {
                break;
            }
            if pattern.iter().all(|piece| matches!(piece, Piece::Byte(_))) {
                longer.push(format!("{path}{part}"));
                continue;
            }
            let names = matching_names(&pattern, &folder.join(path), disk, doubt);
            longer.extend(names.iter().map(|name| format!("{path}{name}{slash}")));
        }
        paths = longer;
    }
    // A path that is missing now may have been made by then. If nothing matches, the glob stays as it is.
    let surely_matches = paths.iter().any(|path| folder.join(path).symlink_metadata().is_ok());
    if !surely_matches || word.text.contains(['[', '?']) {
        paths.push(word.text.clone());
    }
    if paths.iter().any(|path| path.starts_with('-')) && !word.text.starts_with('-') {
        doubt.raise(doubt::GLOB);
    }
    if word.text.starts_with('-') && paths.iter().any(|path| *path != word.text) {
        doubt.raise(doubt::GLOB);
    }
    paths
}

fn matching_names(pattern: &[Piece], folder: &Path, disk: &mut Disk, doubt: &mut Doubt) -> Vec<String> {
    let folder = disk.real(folder, doubt);
    if disk.changed_names(&folder, doubt).iter().any(|name| matches(pattern, name)) {
        doubt.raise(doubt::CHANGED_PATH);
    }
    let mut entries = vec![".".into(), "..".into()];
    entries.extend(disk.beneath(&folder, 1, doubt));
    let mut names = Vec::new();
    for entry in entries {
        let name = entry.to_string_lossy();
        if matches(pattern, &name) {
            if entry.to_str().is_none() {
                doubt.raise(doubt::GLOB);
            }
            names.push(name.into_owned());
        }
    }
    names
}

/// Reads the name that starts at `offset` in the word. All from the first `[` to the last `]` counts as a `*`.
fn pieces(word: &Word, offset: usize, name: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut first_bracket = None;
    for (index, byte) in name.bytes().enumerate() {
        let is_wildcard = word.wildcards.binary_search(&(offset + index)).is_ok();
        let mut piece = Piece::Byte(byte);
        match byte {
            b'*' if is_wildcard => piece = Piece::Any,
            b'?' if is_wildcard => piece = Piece::One,
            b'[' if is_wildcard => first_bracket = first_bracket.or(Some(pieces.len())),
            b']' if is_wildcard => {
                if let Some(start) = first_bracket {
                    pieces.truncate(start);
                    piece = Piece::Any;
                }
            }
            _ => {}
        }
        pieces.push(piece);
    }
    pieces
}

fn matches(pattern: &[Piece], name: &str) -> bool {
    if name.starts_with('.') && pattern.first() != Some(&Piece::Byte(b'.')) {
        return false;
    }
    let is_star = |piece: Piece| piece == Piece::Any || (piece == Piece::One && !name.is_ascii());
    let name = name.as_bytes();
    let mut in_pattern = 0;
    let mut in_name = 0;
    let mut last_star = None;
    while in_name < name.len() {
        match pattern.get(in_pattern) {
            Some(&piece) if is_star(piece) => {
                in_pattern += 1;
                last_star = Some((in_pattern, in_name));
            }
            Some(&piece) if piece == Piece::One || piece == Piece::Byte(name[in_name]) => {
                in_pattern += 1;
                in_name += 1;
            }
            _ => {
                let Some((after_star, taken)) = last_star else { return false };
                in_pattern = after_star;
                in_name = taken + 1;
                last_star = Some((in_pattern, in_name));
            }
        }
    }
    pattern[in_pattern..].iter().all(|piece| is_star(*piece))
}
