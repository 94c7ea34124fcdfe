//! Where the clients keep a user's files, and which project a file is about.

use std::path::{Path, PathBuf};

use crate::expand::Lookup;

/// The folders in which clients keep a project's config. In a home folder they hold the user's.
const PROJECT_FOLDERS: [&str; 11] = [
    ".vscode",
    ".cursor",
    ".gemini",
    ".codex",
    ".claude",
    ".claude-plugin",
    ".cline",
    ".devin",
    ".opencode",
    ".roo",
    ".zed",
];
/// The folders of a home under which applications keep their settings, at any depth.
const SETTINGS_FOLDERS: [&str; 5] = [".config", ".var", ".vscode-server", "Library", "AppData"];
const USER_FILES: [&str; 3] = ["claude_desktop_config.json", ".claude.json", "cline_mcp_settings.json"];

#[derive(Clone)]
pub(crate) struct Folders {
    pub(super) home: PathBuf,
    /// Holds the settings that an administrator makes for all users.
    pub(super) system: PathBuf,
    /// Where a variable has moved each client's own folder, or all applications' settings.
    pub(super) claude: Option<PathBuf>,
    pub(super) codex: Option<PathBuf>,
    pub(super) gemini: Option<PathBuf>,
    pub(super) settings: Option<PathBuf>,
    /// Holds a working folder for each server that has no workspace.
    pub(super) scratch: PathBuf,
    /// What `--workspace` names.
    pub(super) workspace: Option<PathBuf>,
}

impl Folders {
    pub(crate) fn find(workspace: Option<&Path>, variable: Lookup) -> Self {
        let folder = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let home = folder("HOME").or_else(std::env::home_dir).unwrap_or_else(|| "/".into());
        let data = folder("XDG_DATA_HOME").unwrap_or_else(|| home.join(".local/share"));
        Self {
            system: "/etc".into(),
            claude: folder("CLAUDE_CONFIG_DIR"),
            codex: folder("CODEX_HOME"),
            gemini: folder("GEMINI_CLI_HOME").map(|home| home.join(".gemini")),
            settings: folder("XDG_CONFIG_HOME"),
            scratch: data.join("towline/servers"),
            workspace: workspace.map(Into::into),
            home,
        }
    }

    /// Returns the project that the file at this absolute path is about. A user-level file has none, unless one is named.
    pub(super) fn workspace_of(&self, file: &Path) -> Option<PathBuf> {
        if self.is_user_level(file) {
            return self.workspace.clone();
        }
        match &self.workspace {
            Some(named) if !is_placed_as_in_project(file) => Some(named.clone()),
            _ => Some(owning_folder(file).into()),
        }
    }

    /// Returns the home whose settings apply to the file. That is another user's home if it is that user's own file.
    pub(super) fn home_of<'a>(&'a self, file: &'a Path) -> &'a Path {
        let folder = owning_folder(file);
        if self.is_home(&real(folder)) { folder } else { &self.home }
    }

    /// Returns the folder in which opencode and Zed keep the settings of the user with this home.
    pub(super) fn settings_in(&self, home: &Path) -> PathBuf {
        self.settings.clone().unwrap_or_else(|| home.join(".config"))
    }

    fn is_user_level(&self, file: &Path) -> bool {
        let folder = real(owning_folder(file));
        let has_user_file_name = USER_FILES.iter().any(|name| file.ends_with(name));
        let is_in_or_above_home = self.is_home(&folder) || real(&self.home).starts_with(&folder);
        if has_user_file_name || is_in_or_above_home || self.is_client_folder(&real(file.parent().unwrap_or(file))) {
            return true;
        }
        // A project may be kept anywhere, even among the settings.
        !is_placed_as_in_project(file) && self.is_among_settings(&folder)
    }

    /// Whether a folder, given without symlinks, is one that a client was moved to, or a client's folder for all users.
    fn is_client_folder(&self, folder: &Path) -> bool {
        let is_moved =
            [&self.claude, &self.codex, &self.gemini].into_iter().flatten().any(|moved| real(moved) == folder);
        is_moved || ["claude-code", "codex", "gemini-cli"].iter().any(|client| self.system.join(client) == folder)
    }

    /// Whether a folder, given without symlinks, is where applications keep a user's settings.
    fn is_among_settings(&self, folder: &Path) -> bool {
        if self.settings.as_ref().is_some_and(|settings| folder.starts_with(real(settings))) {
            return true;
        }
        let Some(home) = folder.ancestors().find(|ancestor| self.is_home(ancestor)) else { return false };
        let Ok(below_home) = folder.strip_prefix(home) else { return false };
        let is_in_dot_folder = below_home.to_string_lossy().starts_with('.') && below_home.components().count() <= 2;
        is_in_dot_folder || SETTINGS_FOLDERS.iter().any(|name| below_home.starts_with(name))
    }

    /// Whether a folder, given without symlinks, is any user's home.
    fn is_home(&self, folder: &Path) -> bool {
        let is_among_homes = folder.parent().is_some_and(|parent| parent == "/home" || parent.ends_with("Users"));
        is_among_homes || folder == "/root" || folder == real(&self.home)
    }
}

/// Returns the file's own folder, or the one above it if that is a client's, such as `.cursor`.
pub(super) fn owning_folder(file: &Path) -> &Path {
    let folder = file.parent().unwrap_or(file);
    match folder.parent() {
        Some(above) if PROJECT_FOLDERS.iter().any(|name| folder.ends_with(name)) => above,
        _ => folder,
    }
}

/// Whether the file is named and placed as clients do it in a project.
fn is_placed_as_in_project(file: &Path) -> bool {
    file.parent() != Some(owning_folder(file)) || file.ends_with(".mcp.json")
}

/// Returns the path without symlinks or `..`. One that does not exist is compared as it is written.
pub(super) fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}
