//! Edits a file that a person wrote, and saves it whole or not at all.

use std::fs::Permissions;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::{ConfigError, text};

/// The text of a config file while it is being edited.
pub(crate) struct Draft {
    /// The file to write. If the config is a symlink this is its target, so that the link stays a link.
    target: PathBuf,
    pub(crate) text: String,
    pub(crate) line_ending: &'static str,
}

impl Draft {
    pub(crate) fn open(path: &Path) -> Result<Self, ConfigError> {
        let failed = |error: std::io::Error| ConfigError::whole(path, error);
        if !path.try_exists().map_err(failed)? {
            let target = std::path::absolute(path).map_err(failed)?;
            return Ok(Self { target, text: String::new(), line_ending: "\n" });
        }
        let target = path.canonicalize().map_err(failed)?;
        let text = text::read(path)?;
        let line_ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
        Ok(Self { target, text, line_ending })
    }

    /// Writes the file whole or not at all. A new one is for its owner alone, since it may hold tokens.
    pub(crate) fn save(&self) -> std::io::Result<()> {
        self.save_with(self.target.metadata().ok().map(|old| old.permissions()))
    }

    /// Saves the file for its owner alone, whoever could read it before.
    pub(crate) fn save_privately(&self) -> std::io::Result<()> {
        self.save_with(None)
    }

    fn save_with(&self, permissions: Option<Permissions>) -> std::io::Result<()> {
        let folder = self.target.parent().unwrap_or(&self.target);
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        if let Some(permissions) = permissions {
            file.as_file().set_permissions(permissions)?;
        }
        file.write_all(self.text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&self.target)?;
        std::fs::File::open(folder)?.sync_all()
    }
}
