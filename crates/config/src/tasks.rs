//! The tables `[tasks]` and `[repos.NAME]`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::programs::resolve;
use crate::values::{Name, Time};

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tasks {
    /// How often in a row a failed check goes back to the agent, before the task fails.
    check_attempts: u32,
    /// How long a check or a set-up command may run.
    timeout: Time,
}

impl Default for Tasks {
    fn default() -> Self {
        Self { check_attempts: 3, timeout: Time::minutes(30) }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Repo {
    /// The top folder of the git repository.
    #[cfg_attr(test, schemars(title = "path"))]
    path: PathBuf,
    /// Shell text that runs in each new checkout before the agent starts, such as `"npm ci"`.
    setup: Option<String>,
    /// Shell text that must exit with 0 for a task to be ready, such as `"npm test"`.
    check: Option<String>,
}

impl Tasks {
    pub(crate) fn into_settings(
        self,
        repos: BTreeMap<Name, Repo>,
        max_active: usize,
        base: &Path,
    ) -> towline_tasks::Settings {
        let mut settings = towline_tasks::Settings {
            repos: BTreeMap::new(),
            check_attempts: self.check_attempts,
            timeout: self.timeout.0,
            max_active,
        };
        // A blank check would pass, and so count as evidence.
        let command = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        for (Name(name), Repo { path, setup, check }) in repos {
            let repo = towline_tasks::Repo { path: resolve(base, &path), setup: command(setup), check: command(check) };
            settings.repos.insert(name, repo);
        }
        settings
    }
}

/// Warns of each repository whose settings would apply to no task.
pub(crate) fn warnings(settings: &towline_tasks::Settings) -> Vec<String> {
    let mut warnings = Vec::new();
    for (name, repo) in &settings.repos {
        // A bare repository has no `.git`.
        if !repo.path.join(".git").exists() && !repo.path.join("HEAD").exists() {
            warnings.push(format!(
                "the repo \"{name}\" has the path {}, which is not the top folder of a git repository",
                repo.path.display()
            ));
        }
    }
    warnings
}
