//! The files of a user's own git settings. git stops with an error if it finds one and can't read it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const INCLUDES: &str = r"^include(if\..*)?\.path$";
const OTHER_FILES: &str = r"^(core\.excludesfile|core\.attributesfile|commit\.template)$";

/// Lists those that exist. `config_home` is usually `~/.config`.
pub(super) fn files(home: &Path, config_home: &Path) -> Vec<PathBuf> {
    let mut unread = vec![home.join(".gitconfig"), config_home.join("git/config")];
    let mut others = vec![config_home.join("git/ignore"), config_home.join("git/attributes")];
    let mut files = Vec::new();
    let mut seen = Vec::new();
    while let Some(file) = unread.pop() {
        let Ok(real) = file.canonicalize() else { continue };
        if !seen.contains(&real) {
            seen.push(real);
            unread.extend(paths_in(&file, INCLUDES, home));
            others.extend(paths_in(&file, OTHER_FILES, home));
            files.push(file);
        }
    }
    files.extend(others);
    files.retain(|file| file.is_file());
    files
}

/// Returns the values of the keys that match a pattern. Where git is missing or can't read the file, nothing needs them.
fn paths_in(file: &Path, keys: &str, home: &Path) -> Vec<PathBuf> {
    let mut git = Command::new("git");
    git.args(["config", "--null", "--type=path", "--file"]).arg(file).args(["--get-regexp", keys]);
    let Ok(output) = git.env("HOME", home).current_dir("/").stdin(Stdio::null()).output() else { return Vec::new() };
    let mut paths = Vec::new();
    for entry in output.stdout.split(|byte| *byte == 0) {
        if let Some(value) = entry.splitn(2, |byte| *byte == b'\n').nth(1) {
            paths.push(file.with_file_name("").join(OsStr::from_bytes(value)));
        }
    }
    paths
}
