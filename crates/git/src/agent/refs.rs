//! Reads `HEAD`, the branches and the stashes from the files of the agent's `.git`.

use std::collections::BTreeMap;

use super::folder::Folder;
use crate::error::plain_text;
use crate::object_id::ObjectId;

/// Branches and stashes past this number stay in the agent's `.git`, which is set aside and not deleted.
const MOST_REFS: usize = 100;
const DEEPEST_BRANCH: usize = 16;
const LONGEST_REF: u64 = 4 << 10;
const LONGEST_LIST: u64 = 64 << 20;

#[derive(Default)]
pub(crate) struct Refs {
    pub(crate) head: Option<ObjectId>,
    pub(crate) branches: BTreeMap<String, ObjectId>,
    /// The oldest is first.
    pub(crate) stashes: Vec<Stash>,
}

pub(crate) struct Stash {
    pub(crate) commit: ObjectId,
    pub(crate) message: String,
}

impl Refs {
    pub(super) fn read(git_dir: &Folder) -> Self {
        let mut branches = BTreeMap::new();
        // Git packs a ref before it deletes the ref's own file, so in this order none is missed.
        if let Some(heads) = git_dir.folder("refs").and_then(|refs| refs.folder("heads")) {
            read_loose(&heads, "", &mut branches);
        }
        for line in git_dir.text("packed-refs", LONGEST_LIST).unwrap_or_default().lines() {
            if let Some((id, name)) = line.split_once(" refs/heads/")
                && let Ok(id) = id.parse()
            {
                branches.entry(name.to_owned()).or_insert(id);
            }
        }
        let head_text = git_dir.text("HEAD", LONGEST_REF).unwrap_or_default();
        let head = match head_text.trim().strip_prefix("ref: refs/heads/") {
            Some(branch) => branches.get(branch).cloned(),
            None => head_text.trim().parse().ok(),
        };
        let stash_log = git_dir
            .folder("logs")
            .and_then(|logs| logs.folder("refs")?.text("stash", LONGEST_LIST))
            .unwrap_or_default();
        let mut stashes: Vec<Stash> = stash_log.lines().rev().filter_map(parse_stash).take(MOST_REFS).collect();
        stashes.reverse();
        Self { head, branches: branches.into_iter().take(MOST_REFS).collect(), stashes }
    }

    pub(crate) fn commits(&self) -> Vec<ObjectId> {
        let stashes = self.stashes.iter().map(|stash| &stash.commit);
        self.head.iter().chain(self.branches.values()).chain(stashes).cloned().collect()
    }
}

fn read_loose(folder: &Folder, prefix: &str, branches: &mut BTreeMap<String, ObjectId>) {
    for name in folder.names() {
        if let Some(text) = folder.text(&name, LONGEST_REF) {
            if !name.ends_with(".lock")
                && let Ok(id) = text.trim().parse()
            {
                branches.insert(format!("{prefix}{name}"), id);
            }
        } else if prefix.matches('/').count() < DEEPEST_BRANCH
            && let Some(inner) = folder.folder(&name)
        {
            read_loose(&inner, &format!("{prefix}{name}/"), branches);
        }
    }
}

/// A line of the log has the old id, the new id and who made the change when, and then a tab and a message.
fn parse_stash(line: &str) -> Option<Stash> {
    let (header, message) = line.split_once('\t')?;
    Some(Stash { commit: header.split(' ').nth(1)?.parse().ok()?, message: plain_text(message, 500) })
}
