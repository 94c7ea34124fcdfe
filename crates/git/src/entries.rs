//! Lists of the files in a tree or an index, and of how two trees differ.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Error, Result};
use crate::files::blocking;
use crate::names::{self, Name};
use crate::object_id::ObjectId;
use crate::repo::Repo;

const SYMLINK_MODE: u32 = 0o120000;
const SUBMODULE_MODE: u32 = 0o160000;

/// What git records of one file.
#[derive(Clone, PartialEq)]
pub(crate) struct Entry {
    mode: u32,
    pub(crate) id: ObjectId,
}

pub(crate) type Entries = BTreeMap<Name, Entry>;

/// A file that is not the same in two trees.
#[derive(Clone)]
pub(crate) struct Difference {
    pub(crate) name: Name,
    pub(crate) old: Option<Entry>,
    pub(crate) new: Option<Entry>,
}

impl Entry {
    pub(crate) fn is_submodule(&self) -> bool {
        self.mode == SUBMODULE_MODE
    }

    /// Whether both are regular files that differ only in their content.
    pub(crate) fn is_other_version_of(&self, other: &Self) -> bool {
        self.mode == other.mode && !matches!(self.mode, SYMLINK_MODE | SUBMODULE_MODE) && self.id != other.id
    }

    /// Git prints mode 0 for a file that is absent.
    fn parse(mode: &str, id: &str) -> Result<Option<Self>> {
        let mode = u32::from_str_radix(mode, 8).map_err(|_| unreadable())?;
        if mode == 0 {
            return Ok(None);
        }
        Ok(Some(Self { mode, id: ObjectId::from_output(id.as_bytes())? }))
    }
}

pub(crate) fn unreadable() -> Error {
    Error::Failed("could not read a list that git printed: report this, with the output of `git --version`".into())
}

/// Splits a line into the words before its first tab and the name after it.
fn words_and_name(line: &[u8]) -> Result<(Vec<&str>, &[u8])> {
    let tab = line.iter().position(|&byte| byte == b'\t').ok_or_else(unreadable)?;
    let words = str::from_utf8(&line[..tab]).map_err(|_| unreadable())?;
    Ok((words.split(' ').collect(), &line[tab + 1..]))
}

/// Reads lines that have the mode as their first word.
async fn parse_entries(output: Vec<u8>, id_position: usize) -> Result<Entries> {
    blocking(move || {
        let mut entries = Vec::new();
        for line in names::split(&output) {
            let (words, name) = words_and_name(line)?;
            let id = words.get(id_position).ok_or_else(unreadable)?;
            entries.push((name.to_vec(), Entry::parse(words[0], id)?.ok_or_else(unreadable)?));
        }
        Ok(entries.into_iter().collect())
    })
    .await
}

impl Repo {
    pub(crate) async fn tree_entries(&self, tree: &ObjectId) -> Result<Entries> {
        let output = self.git("ls-tree").args(["-r", "-z", "--full-tree", tree.as_str()]).read().await?;
        parse_entries(output, 2).await
    }

    pub(crate) async fn index_entries(&self) -> Result<Entries> {
        parse_entries(self.git("ls-files").args(["--stage", "-z"]).read().await?, 1).await
    }

    pub(crate) async fn unmerged_files(&self) -> Result<BTreeSet<Name>> {
        let entries = parse_entries(self.git("ls-files").args(["--unmerged", "-z"]).read().await?, 1).await?;
        Ok(entries.into_keys().collect())
    }

    /// The names that `git ls-files` gives with these options.
    pub(crate) async fn list_files(&self, options: &[&str]) -> Result<Vec<Name>> {
        let output = self.git("ls-files").arg("-z").args(options).read().await?;
        Ok(names::split(&output).map(<[u8]>::to_vec).collect())
    }

    /// The index's entries whose files may have changed. Git opens the `.git` of any entry that is a folder now.
    pub(crate) async fn stale_entries(&self) -> Result<Vec<Name>> {
        let output = self.git("diff-files").args(["--name-only", "-z", "--ignore-submodules=all"]).read().await?;
        Ok(names::split(&output).map(<[u8]>::to_vec).collect())
    }

    /// Sets or removes entries of the index, without a look at their files. One that is set counts as stale.
    pub(crate) async fn edit_index(&self, edits: &[(Name, Option<Entry>)], any_id: &ObjectId) -> Result<()> {
        if edits.is_empty() {
            return Ok(());
        }
        let mut input = Vec::new();
        for (name, entry) in edits {
            let words = match entry {
                Some(entry) => format!("{:o} {}\t", entry.mode, entry.id),
                // A removal must have an id of the right length, which git does not use.
                None => format!("0 {any_id}\t"),
            };
            input.extend_from_slice(words.as_bytes());
            input.extend_from_slice(name);
            input.push(0);
        }
        self.git("update-index").args(["-z", "--index-info"]).input(input).run().await
    }

    pub(crate) async fn differences(&self, old: &ObjectId, new: &ObjectId) -> Result<Vec<Difference>> {
        let options = ["-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none", old.as_str(), new.as_str()];
        let output = self.git("diff-tree").args(options).read().await?;
        let mut fields = names::split(&output);
        let mut differences = Vec::new();
        while let Some(header) = fields.next() {
            let header = String::from_utf8_lossy(header);
            let words: Vec<&str> = header.trim_start_matches(':').split(' ').collect();
            let [old_mode, new_mode, old_id, new_id, _status] = words[..] else {
                return Err(unreadable());
            };
            differences.push(Difference {
                name: fields.next().ok_or_else(unreadable)?.to_vec(),
                old: Entry::parse(old_mode, old_id)?,
                new: Entry::parse(new_mode, new_id)?,
            });
        }
        Ok(differences)
    }
}
