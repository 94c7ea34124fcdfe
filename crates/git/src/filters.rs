//! Finds the files that git passes through a filter, such as LFS. We run no filter, so we can't handle them.

use std::path::Path;

use crate::checkout::Turn;
use crate::error::{Error, Result};
use crate::files::blocking;
use crate::names::{self, Name};
use crate::object_id::ObjectId;
use crate::repo::Repo;
use crate::user::UserRepo;

pub(crate) struct Filtered {
    name: Name,
    filter: Vec<u8>,
}

/// The files of a tree that have a filter, by its own attributes or the user's.
pub(crate) async fn find(repo: &Repo, tree: &ObjectId, scratch: &Path) -> Result<Vec<Filtered>> {
    let repo = repo.clone().with_index(&scratch.join("index"));
    repo.git("read-tree").arg(tree.as_str()).run().await?;
    let all = repo.git("ls-files").arg("-z").read().await?;
    let answer = repo.git("check-attr").args(["--cached", "-z", "--stdin", "filter"]).input(all).read().await?;
    blocking(move || {
        let mut fields = names::split(&answer);
        let mut found = Vec::new();
        while let (Some(name), Some(_attribute), Some(filter)) = (fields.next(), fields.next(), fields.next()) {
            if !matches!(filter, b"unspecified" | b"unset" | b"set" | b"") {
                found.push(Filtered { name: name.to_vec(), filter: filter.to_vec() });
            }
        }
        Ok(found)
    })
    .await
}

/// Says which files use which filter, or nothing if there are none.
pub(crate) fn describe(found: &[Filtered]) -> Option<String> {
    let filter = &found.first()?.filter;
    let label = if filter == b"lfs" { "Git LFS".into() } else { format!("the git filter {}", names::list([filter])) };
    let files = names::list(found.iter().filter(|file| file.filter == *filter).map(|file| &file.name));
    Some(format!("tasks can't handle files that use {label}: {files}"))
}

impl Turn<'_> {
    /// Refuses a tree with files that the user's own git would filter. A filter that they lack does nothing.
    pub(crate) async fn refuse_filters(&self, user: &UserRepo, tree: &ObjectId, way_out: &str) -> Result<()> {
        let scratch = self.scratch()?;
        let repo = user.repo.clone().borrowing(&self.checkout.review_objects());
        let mut found = find(&repo, tree, scratch.path()).await?;
        found.retain(|file| file.filter == b"lfs" || user.section("filter").any(|set| set.subsection == file.filter));
        match describe(&found) {
            Some(cause) => Err(Error::Conflict(format!("{cause}; {way_out}"))),
            None => Ok(()),
        }
    }
}
