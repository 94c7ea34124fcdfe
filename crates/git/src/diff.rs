//! Shows how two trees differ. This reads only objects, so it needs no turn and works after the checkout is gone.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::checkout::Checkout;
use crate::entries::unreadable;
use crate::error::{Error, Result, plain_text};
use crate::names::{self, Name};
use crate::object_id::ObjectId;
use crate::program::Git;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
    Renamed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// A name that is not UTF-8 is in quotes with octal escapes, as git shows it: `"caf\351.txt"`.
    pub path: String,
    /// Where a renamed file was.
    pub old_path: Option<String>,
    pub kind: ChangeKind,
    /// The number of lines that were added.
    pub added: u64,
    /// The number of lines that were removed.
    pub removed: u64,
    pub is_binary: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diff {
    pub bytes: Vec<u8>,
    /// Whether there was more than the limit.
    pub is_cut: bool,
}

impl Checkout {
    /// The files that differ between two trees or commits.
    pub async fn changes(&self, from: &ObjectId, to: &ObjectId) -> Result<Vec<Change>> {
        let output = self.diff_tree(from, to, &["-z", "--raw", "--numstat"]).await?.read().await?;
        parse_changes(&output).ok_or_else(unreadable)
    }

    /// The first `limit` bytes of a unified diff of these paths, or of all if there are none. A renamed file can be
    /// named by either of its paths.
    pub async fn diff(&self, from: &ObjectId, to: &ObjectId, paths: &[String], limit: usize) -> Result<Diff> {
        let mut wanted = paths.iter().map(|path| checked_name(path)).collect::<Result<BTreeSet<Name>>>()?;
        if !wanted.is_empty() {
            // Git sees a rename only if it is asked for both paths.
            let options = ["-z", "--name-status", "--diff-filter=R"];
            let renames = self.diff_tree(from, to, &options).await?.read().await?;
            let mut fields = names::split(&renames);
            while let (Some(_status), Some(old), Some(new)) = (fields.next(), fields.next(), fields.next()) {
                if wanted.contains(old) || wanted.contains(new) {
                    wanted.extend([old.to_vec(), new.to_vec()]);
                }
            }
        }
        let git = self.diff_tree(from, to, &["--patch"]).await?;
        let output = git.args(wanted.iter().map(|name| names::as_path(name))).read_at_most(limit).await?;
        Ok(Diff { bytes: output.stdout, is_cut: output.is_cut })
    }

    async fn diff_tree(&self, from: &ObjectId, to: &ObjectId, options: &[&str]) -> Result<Git> {
        // Git holds both versions of a text file in memory, so a huge one counts as binary.
        let repo = self.review()?.with_setting("core.bigFileThreshold", "64m").with_setting("core.quotePath", "false");
        let (from, to) = tokio::try_join!(repo.tree_of(from), repo.tree_of(to))?;
        let always = ["-r", "--find-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none"];
        Ok(repo.git("diff-tree").args(always).args(options).args([from.as_str(), to.as_str(), "--"]))
    }
}

fn checked_name(path: &str) -> Result<Name> {
    let name = names::from_text(path);
    if name.contains(&0) || name.split(|&byte| byte == b'/').any(|part| matches!(part, b"" | b"." | b"..")) {
        let shown = plain_text(path, 200);
        return Err(Error::Invalid(format!("{shown:?} is not a file's path: give it as the list of changes has it")));
    }
    Ok(name)
}

/// Git prints each file's kind of change first, and then each file's counts of lines in the same order.
fn parse_changes(output: &[u8]) -> Option<Vec<Change>> {
    let mut fields = names::split(output).peekable();
    let mut changes = Vec::new();
    while let Some(header) = fields.next_if(|field| field.starts_with(b":")) {
        let kind = match header.rsplit(|&byte| byte == b' ').next()?.first()? {
            b'A' => ChangeKind::Added,
            b'D' => ChangeKind::Deleted,
            b'R' => ChangeKind::Renamed,
            _ => ChangeKind::Modified,
        };
        let old_path = if kind == ChangeKind::Renamed { Some(names::to_text(fields.next()?)) } else { None };
        let path = names::to_text(fields.next()?);
        changes.push(Change { path, old_path, kind, added: 0, removed: 0, is_binary: false });
    }
    for change in &mut changes {
        let line = String::from_utf8_lossy(fields.next()?);
        let mut counts = line.split('\t');
        let added = counts.next()?;
        change.is_binary = added == "-";
        if !change.is_binary {
            change.added = added.parse().ok()?;
            change.removed = counts.next()?.parse().ok()?;
        }
        if change.kind == ChangeKind::Renamed {
            // Both paths follow as fields of their own.
            fields.nth(1)?;
        }
    }
    Some(changes)
}
