//! What the tables of servers, runners and agents share: paths, and the keys that describe a program.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use towline_keeper::Program;

use crate::values::{EnvName, EnvValue, InheritEnv};
use crate::{ConfigError, env_file, sandbox};

/// Makes a path from the file absolute. `~/` is the home folder, and a relative path starts at `base`.
pub(crate) fn resolve(base: &Path, path: &Path) -> PathBuf {
    if let Ok(rest) = path.strip_prefix("~")
        && let Some(home) = std::env::home_dir()
    {
        return home.join(rest);
    }
    base.join(path).components().collect()
}

pub(crate) fn resolve_all(base: &Path, paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().map(|path| resolve(base, path)).collect()
}

/// The keys that mean the same for every program. Each table repeats them, since serde can't flatten a struct into one
/// that refuses unknown keys.
pub(crate) struct ProgramKeys {
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    pub(crate) env: BTreeMap<EnvName, EnvValue>,
    pub(crate) env_file: Option<PathBuf>,
    pub(crate) inherit_env: InheritEnv,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) user: Option<String>,
    pub(crate) sandbox: sandbox::Setting,
}

impl ProgramKeys {
    pub(crate) fn into_program(self, base: &Path) -> Result<Program, ConfigError> {
        let mut env = match &self.env_file {
            Some(path) => env_file::read(&resolve(base, path))?,
            None => BTreeMap::new(),
        };
        env.extend(self.env);
        // A bare name is left for the search in PATH.
        let mut command = self.command;
        if command.contains('/') {
            command = resolve(base, Path::new(&command)).to_string_lossy().into_owned();
        }
        let cwd = self.cwd.map(|cwd| resolve(base, &cwd));
        let sandbox = self.sandbox.0.map(|keys| keys.into_sandbox(base, cwd.as_deref()).into());
        Ok(Program {
            command,
            args: self.args,
            env: env.into_iter().map(|(name, value)| (name.0, value.0)).collect(),
            inherit: self.inherit_env.0,
            cwd,
            user: self.user,
            sandbox,
            ..Program::default()
        })
    }
}
