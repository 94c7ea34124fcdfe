//! The parts of a run.

use std::path::{Path, PathBuf};

use towline_wire::Object;

use super::{Part, Parts, current_folder};

/// What a runner does with a run's text. A `folder` is the runner's own.
pub enum RunnerSite {
    /// A shell on this machine runs it.
    Shell { folder: Option<PathBuf> },
    /// Another program gets it, which may be `python -c` as well as `ssh host`.
    Program { folder: Option<PathBuf> },
    /// A shell on another machine runs it.
    Remote,
}

impl RunnerSite {
    pub(super) fn folder(&self) -> Option<&Path> {
        match self {
            Self::Shell { folder } | Self::Program { folder } => folder.as_deref(),
            Self::Remote => None,
        }
    }
}

pub(super) fn split(site: Option<&RunnerSite>, arguments: &Object, parts: &mut Parts) {
    let text = arguments.string("command").unwrap_or_default();
    match site {
        Some(RunnerSite::Shell { .. }) | None => parts.add_shell_text(&text, current_folder(arguments).as_deref()),
        Some(RunnerSite::Remote) => parts.add_shell_text(&text, None),
        Some(RunnerSite::Program { .. }) => {
            // What looks like a command can be held or denied, but nothing says that the text is only that.
            parts.add_shell_text(&text, None);
            parts.list.retain(|part| !matches!(part, Part::Unreadable(_)));
            parts.list.push(Part::Whole);
        }
    }
    // A variable can make any command do something else.
    if !arguments.child("env").is_empty() {
        parts.list.push(Part::Whole);
    }
}
