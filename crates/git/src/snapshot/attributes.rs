//! Deals with `.gitattributes` files, which make git convert other files as it stores them.

use std::collections::BTreeSet;

use crate::entries::{Entries, Entry};
use crate::error::Result;
use crate::names::{self, Name};
use crate::repo::Repo;

/// If this is a `.gitattributes` file, the start of every name that it applies to.
pub(super) fn scope(name: &[u8]) -> Option<&[u8]> {
    name.strip_suffix(b".gitattributes").filter(|start| start.is_empty() || start.ends_with(b"/"))
}

/// The `.gitattributes` files among these. When they change, what was stored of any other file may be wrong.
pub(super) fn files(entries: &Entries) -> Entries {
    let found = entries.iter().filter(|(name, _)| scope(name).is_some());
    found.map(|(name, entry)| (name.clone(), entry.clone())).collect()
}

/// The base's entries for the files that were read and only seem to have changed.
///
/// Many repositories have a file that was committed with other line endings than its attributes ask for. Git converts
/// that whenever it reads it, though nobody has touched it.
pub(super) async fn untouched_files(
    repo: &Repo,
    base: &Entries,
    entries: &Entries,
    read: &BTreeSet<Name>,
) -> Result<Vec<(Name, Option<Entry>)>> {
    let attributes = files(base);
    if attributes.is_empty() || attributes != files(entries) {
        return Ok(Vec::new());
    }
    let mut changed = Vec::new();
    let mut paths = String::new();
    for name in read {
        if let (Some(old), Some(new)) = (base.get(name), entries.get(name))
            && old.is_other_version_of(new)
        {
            changed.push((name, old));
            paths.push_str(&format!("{}\n", names::quote(name)));
        }
    }
    if changed.is_empty() {
        return Ok(Vec::new());
    }
    let ids = repo.git("hash-object").args(["--no-filters", "--stdin-paths"]).input(paths).read_text().await?;
    let mut untouched = Vec::new();
    for ((name, old), id) in changed.into_iter().zip(ids.lines()) {
        if old.id.as_str() == id {
            untouched.push((name.clone(), Some(old.clone())));
        }
    }
    Ok(untouched)
}
