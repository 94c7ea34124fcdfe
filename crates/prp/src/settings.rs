//! Which folders are watched, and who gets which signal.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use crate::{Catalogue, Code, Reading};

pub const HUMAN: &str = "human";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub signals: Vec<Code>,
    /// An agent, a role, `orchestrator` or `human`.
    pub to: String,
}

#[derive(Default)]
pub struct Settings {
    /// Absolute.
    pub dirs: Vec<PathBuf>,
    pub catalogue: Catalogue,
    pub routes: Vec<Route>,
    pub escalate_after: Duration,
    /// How many turns in a row may each be caused by the one before.
    pub rounds: u32,
}

impl Settings {
    /// The watched folder that `path` lies in; the innermost, since that may be a hidden one.
    pub fn root_of(&self, path: &Path) -> Option<&Path> {
        self.dirs.iter().filter(|dir| path.starts_with(dir)).max().map(PathBuf::as_path)
    }

    /// This blocks.
    pub fn read(&self, path: &Path) -> Option<Reading> {
        crate::read(self.root_of(path)?, path, &self.catalogue)
    }

    pub fn recipient(&self, code: Code) -> Option<&str> {
        let route = self.routes.iter().find(|route| route.signals.contains(&code));
        route.map(|route| route.to.as_str()).or(self.catalogue.get(code)?.human.then_some(HUMAN))
    }
}
