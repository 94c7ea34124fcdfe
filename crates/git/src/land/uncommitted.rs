//! Finds the user's uncommitted work that a landing would overwrite.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use crate::checkout::Turn;
use crate::entries::{Difference, Entries, Entry};
use crate::error::{Error, Result};
use crate::names::{self, Name};
use crate::overwrite::Version;
use crate::repo::Repo;

/// The files that have their new version already, as some do after a git that was killed. They are not in the way.
#[derive(Default)]
pub(super) struct Done {
    pub(super) staged: Vec<(Name, Option<Entry>)>,
    pub(super) unstaged: Vec<(Name, Option<Entry>)>,
}

impl Turn<'_> {
    /// Changes nothing, and fails with a conflict if the user's work is in the way.
    pub(super) async fn refuse_uncommitted_work(
        &self,
        repo: &Repo,
        top: &Path,
        differences: Vec<Difference>,
        is_repeat: bool,
    ) -> Result<Done> {
        let place = top.display();
        let unmerged = repo.unmerged_files().await?;
        if !unmerged.is_empty() {
            let files = names::list(unmerged);
            return Err(Error::Conflict(format!("{place} has conflicts in {files}: resolve them, and merge again")));
        }
        let index = repo.index_entries().await?;
        let tagged = repo.list_files(&["-t"]).await?;
        let outside_sparse_checkout: HashSet<&[u8]> =
            tagged.iter().filter_map(|line| line.strip_prefix(b"S ")).collect();
        let mut in_the_way = staged_obstacles(&index, &differences);
        let with_our_objects = repo.clone().borrowing(&self.checkout.review_objects());
        let survey = self.survey(&with_our_objects, top, differences).await?;

        in_the_way.extend(survey.obstacles);
        let mut done = Done::default();
        for (file, version) in survey.files {
            let staged = index.get(&file.name);
            if staged == file.new.as_ref() {
                done.staged.push((file.name, file.new));
                continue;
            }
            if staged != file.old.as_ref() {
                in_the_way.insert(file.name);
                continue;
            }
            // Git removes only a file that it still tracks. Then the version says whether it may go.
            in_the_way.remove(&file.name);
            let is_outside = outside_sparse_checkout.contains(&file.name[..]);
            match version {
                Version::Old => {}
                Version::New | Version::Missing if is_outside => {}
                Version::New => done.unstaged.push((file.name, file.new)),
                // Git deletes a file before it writes it.
                Version::Missing if is_repeat => {}
                Version::Missing | Version::Other => {
                    in_the_way.insert(file.name);
                }
            }
        }
        if in_the_way.is_empty() {
            return Ok(done);
        }
        let files = names::list(in_the_way);
        Err(Error::Conflict(if is_repeat {
            format!(
                "an earlier merge was cut off, and these files in {place} are half-written or were edited since: \
                 {files}; save any edits of yours elsewhere, delete the files, and merge again"
            )
        } else {
            format!(
                "the merge would overwrite uncommitted work in {place}: {files}; commit, stash or move it, and merge \
                 again"
            )
        }))
    }
}

/// The staged files that are where a new file or its folder must go. The index may have the only copy.
fn staged_obstacles(index: &Entries, differences: &[Difference]) -> BTreeSet<Name> {
    let mut obstacles = BTreeSet::new();
    for file in differences.iter().filter(|file| file.new.is_some()) {
        obstacles.extend(names::parents(&file.name).filter(|parent| index.contains_key(*parent)).map(<[u8]>::to_vec));
        let as_folder = names::inside(&file.name, b"");
        let later = index.range(as_folder.clone()..).map(|(name, _)| name);
        obstacles.extend(later.take_while(|name| name.starts_with(&as_folder)).cloned());
    }
    obstacles
}
