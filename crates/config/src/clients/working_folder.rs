//! Chooses the folder in which a client's server starts, and makes its paths independent of where its table ends up.

use std::path::{Path, PathBuf};

use super::table::{Context, ServerTable};
use super::variables::{NO_WORKSPACE, UNNAMED_WORKSPACE};
use crate::expand::{self, literal};
use crate::programs;

impl ServerTable {
    /// Makes a relative `cwd` and `env_file` start at the workspace, and a relative command at the `cwd`.
    pub(super) fn anchor_paths(&mut self, context: &Context) {
        let base = self.base_folder(context);
        if let Some(env_file) = self.string("env_file") {
            let env_file = anchored(env_file, &base);
            self.check_env_file(&env_file, context);
            self.keys.insert("env_file", env_file.into());
        }
        let cwd = anchored(self.string("cwd").unwrap_or(&base), &base);
        if let Some(command) = self.string("command")
            && command.contains('/')
        {
            let command = anchored(command, &cwd);
            self.keys.insert("command", command.into());
        }
        self.keys.insert("cwd", cwd.into());
    }

    fn check_env_file(&mut self, env_file: &str, context: &Context) {
        // A path that can't be expanded is among the obstacles already.
        let Ok(path) = expand::text(env_file, context.variables.lookup) else { return };
        if !programs::resolve(context.owning_folder, Path::new(&path)).exists() {
            self.obstacles.insert(format!("its envFile {path} does not exist"));
        }
    }

    /// Returns the folder that its relative paths start at, as Towline's config has it. Without a workspace that is
    /// never the file's folder, which would give the server the whole home.
    fn base_folder(&mut self, context: &Context) -> String {
        if let Some(workspace) = context.variables.workspace {
            return literal(&workspace.to_string_lossy());
        }
        if self.obstacles.contains(NO_WORKSPACE) || self.has_relative_path(context.owning_folder) {
            self.obstacles.insert(NO_WORKSPACE.into());
            return UNNAMED_WORKSPACE.into();
        }
        let starts_in_scratch = !self.keys.contains_key("cwd") && !self.is_relay();
        if starts_in_scratch && let Err(error) = std::fs::create_dir_all(context.scratch) {
            let folder = context.scratch.display();
            let obstacle = format!("its folder {folder} can't be made: {error} (name another with --workspace DIR)");
            self.obstacles.insert(obstacle);
        }
        literal(&context.scratch.to_string_lossy())
    }

    /// Whether the server means something else in each folder that it is started in.
    fn has_relative_path(&self, owning_folder: &Path) -> bool {
        if self.string("env_file").is_some_and(is_relative) {
            return true;
        }
        if let Some(cwd) = self.string("cwd") {
            return is_relative(cwd);
        }
        if self.string("command").is_some_and(|command| command.contains('/') && is_relative(command)) {
            return true;
        }
        let mut texts = self.strings("args");
        texts.extend(self.strings("env"));
        texts.iter().any(|text| mentions_relative_path(text, owning_folder))
    }
}

/// A path may stand inside an argument, as in "--root=.", "./data:/data" or a shell's text.
fn mentions_relative_path(text: &str, owning_folder: &Path) -> bool {
    for word in text.split([' ', '=', ':', ',', '"', '\'']) {
        if matches!(word.split('/').next(), Some("." | "..")) {
            return true;
        }
        if is_relative(word) && word.contains(['/', '.']) && owning_folder.join(word).exists() {
            return true;
        }
    }
    false
}

fn anchored(path: &str, base: &str) -> String {
    if !is_relative(path) {
        return path.to_owned();
    }
    let joined: PathBuf = Path::new(base).join(path).components().collect();
    joined.to_string_lossy().into_owned()
}

fn is_relative(path: &str) -> bool {
    !path.starts_with(['/', '~', '$'])
}
