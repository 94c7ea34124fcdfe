//! The user's repository, and what we read of their config.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::lock::Lock;
use crate::repo::{Owner, Repo};
use crate::{files, names};

/// Each section of the config that names programs, with the keys that switch one off when they are empty.
const PROGRAM_SWITCHES: [(&str, &[&str]); 2] =
    [("filter", &["clean", "smudge", "process", "required"]), ("hook", &["enabled"])];

pub(crate) struct Identity {
    pub(crate) name: String,
    pub(crate) email: String,
}

/// A line of the config whose key has three parts, such as `remote.origin.url`.
pub(crate) struct Setting<'a> {
    pub(crate) subsection: &'a [u8],
    pub(crate) key: &'a [u8],
    pub(crate) value: &'a [u8],
}

pub(crate) struct UserRepo {
    /// Commands here use the user's config, but run none of its hooks or filters.
    pub(crate) repo: Repo,
    git_dir: PathBuf,
    config: Vec<(Vec<u8>, Vec<u8>)>,
}

pub(crate) fn is_present(git_dir: &Path) -> Result<bool> {
    files::exists(&git_dir.join("HEAD"))
}

pub(crate) fn require_present(git_dir: &Path) -> Result<()> {
    if is_present(git_dir)? {
        return Ok(());
    }
    Err(Error::Conflict(format!(
        "the repository {} was moved or deleted: put it back, and try again",
        git_dir.display()
    )))
}

impl UserRepo {
    pub(crate) async fn open(git_dir: &Path, lock: Option<&Lock>) -> Result<Self> {
        require_present(git_dir)?;
        let repo = Repo::at(Owner::User, git_dir).with_lock(lock);
        let mut config = Vec::new();
        for line in names::split(&repo.git("config").args(["--list", "-z"]).read().await?) {
            config.push(match line.iter().position(|&byte| byte == b'\n') {
                Some(end) => (line[..end].to_vec(), line[end + 1..].to_vec()),
                None => (line.to_vec(), b"true".to_vec()),
            });
        }
        let mut user = Self { repo, git_dir: git_dir.to_owned(), config };
        for key in user.program_switches() {
            user.repo = user.repo.with_setting(OsStr::from_bytes(&key), "");
        }
        Ok(user)
    }

    fn program_switches(&self) -> BTreeSet<Vec<u8>> {
        let mut switches = BTreeSet::new();
        for (section, keys) in PROGRAM_SWITCHES {
            for setting in self.section(section) {
                for key in keys {
                    switches.insert([section.as_bytes(), setting.subsection, key.as_bytes()].join(&b'.'));
                }
            }
        }
        switches
    }

    /// The value of a key, whose first and last parts must be in lower case. An empty value counts as none.
    pub(crate) fn value(&self, key: &str) -> Option<String> {
        let (_, value) = self.config.iter().rfind(|(found, _)| found == key.as_bytes())?;
        if value.is_empty() { None } else { Some(String::from_utf8_lossy(value).into_owned()) }
    }

    pub(crate) fn section<'a>(&'a self, section: &'a str) -> impl Iterator<Item = Setting<'a>> {
        self.config.iter().filter_map(move |(key, value)| {
            let rest = key.strip_prefix(section.as_bytes())?.strip_prefix(b".")?;
            let dot = rest.iter().rposition(|&byte| byte == b'.')?;
            Some(Setting { subsection: &rest[..dot], key: &rest[dot + 1..], value })
        })
    }

    pub(crate) fn identity(&self) -> Identity {
        let name = self.value("author.name").or_else(|| self.value("user.name"));
        let email = self.value("author.email").or_else(|| self.value("user.email"));
        Identity {
            name: name.unwrap_or_else(|| "Towline".into()),
            email: email.unwrap_or_else(|| "towline@localhost".into()),
        }
    }

    /// The user's patterns of files to ignore, other than those in `.gitignore` files. Later ones win.
    pub(crate) async fn exclude_patterns(&self, root: &Path) -> Result<Vec<u8>> {
        let configured = self.repo.git("config").args(["--type=path", "--get", "core.excludesFile"]).ask().await?;
        let global = match configured {
            Some(line) if line.trim_ascii().is_empty() => None,
            Some(line) => Some(root.join(names::as_path(line.trim_ascii_end()))),
            None => config_home().map(|folder| folder.join("git/ignore")),
        };
        let mut patterns = Vec::new();
        for file in global.into_iter().chain([self.git_dir.join("info/exclude")]) {
            let content = files::read(&file)?;
            patterns.extend_from_slice(content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content));
            patterns.push(b'\n');
        }
        Ok(patterns)
    }

    /// The repository's own folder of objects, and every one that it borrows from.
    pub(crate) async fn object_folders(&self) -> Result<Vec<PathBuf>> {
        let mut folders = vec![self.git_dir.join("objects")];
        let report = self.repo.git("count-objects").arg("--verbose").read().await?;
        for line in report.split(|&byte| byte == b'\n') {
            if let Some(text) = line.strip_prefix(b"alternate: ") {
                let name = names::unquote(text).unwrap_or_else(|| text.to_vec());
                folders.push(self.git_dir.join(names::as_path(&name)));
            }
        }
        Ok(folders)
    }
}

fn config_home() -> Option<PathBuf> {
    match std::env::var_os("XDG_CONFIG_HOME") {
        Some(folder) if !folder.is_empty() => Some(folder.into()),
        _ => std::env::var_os("HOME").map(|home| Path::new(&home).join(".config")),
    }
}
