//! Copies the servers of a client's config to the end of Towline's, and keeps every byte that a person wrote there.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::clients::{ClientFile, ClientServer, Folders};
use crate::draft::Draft;
use crate::{Config, ConfigError, Sources, environment};

#[derive(Serialize)]
pub struct Imported {
    /// The path of Towline's config.
    pub path: PathBuf,
    pub added: Vec<String>,
    /// The servers that it had a table for already, which stays as it is.
    pub kept: Vec<String>,
    /// The variables that were found in this environment, and that the daemon needs in its own.
    pub variables: BTreeSet<String>,
    pub warnings: Vec<String>,
}

/// Adds the servers of `from` to the config `given`, or to the usual one. `daemon` is where one is running.
/// `workspace` is the absolute path of the project, for a file that belongs to none.
pub fn import(
    from: &Path,
    workspace: Option<&Path>,
    given: Option<&Path>,
    daemon: Option<SocketAddr>,
) -> Result<Imported, ConfigError> {
    let Some(path) = given.map(Path::to_owned).or_else(super::usual_path) else {
        return Err(ConfigError::whole(from, "there is no home folder to keep a config in; name one with --config"));
    };
    let mut draft = Draft::open(&path)?;
    let sources = Sources { listen: daemon, ..Sources::default() };
    let config = Config::parse(&draft.text, Some(&path), sources.clone(), &environment)?;

    let found_variables = RefCell::new(BTreeSet::new());
    let recording_lookup = |name: &str| {
        let value = environment(name)?;
        found_variables.borrow_mut().insert(name.to_owned());
        Some(value)
    };
    let own_address = config.own_address();
    let file = ClientFile::read(from, &own_address, &Folders::find(workspace, &environment), &recording_lookup)?;
    let mut warnings = file.warnings;
    let (mut kept, new): (Vec<_>, Vec<_>) =
        file.servers.into_iter().partition(|server| config.declared.contains(&server.name));
    let mut added = Vec::new();

    // An import without a workspace may have left a server disabled, and this one completes it.
    if workspace.is_some() {
        let without_workspace = ClientFile::read(from, &own_address, &Folders::find(None, &environment), &environment)?;
        for earlier in without_workspace.servers.iter().filter(|server| server.settings.is_none()) {
            let name = &earlier.name;
            let Some(index) = kept.iter().position(|server| server.name == *name && server.toml != earlier.toml) else {
                continue;
            };
            if draft.replace_table(&earlier.toml, &kept[index].toml) {
                added.push(kept.remove(index).name);
            } else if kept[index].settings.is_some() && config.disabled.contains(name) {
                warnings.push(format!(
                    "the server \"{name}\" stays disabled, since its table has changed; delete that, and import again"
                ));
            }
        }
    }

    warnings.extend(kept.iter().filter_map(|server| conflict(&config, server)));
    for server in new {
        draft.append_table(&server.toml);
        added.push(server.name);
    }
    if !added.is_empty() {
        if let Err(error) = Config::parse(&draft.text, Some(&path), sources, &environment) {
            let problem = format!("nothing was imported, since it would not be valid afterwards: {error}");
            return Err(ConfigError::whole(&path, problem));
        }
        draft.save().map_err(|error| ConfigError::whole(&path, error))?;
    }
    let kept = kept.into_iter().map(|server| server.name).collect();
    Ok(Imported { path, added, kept, variables: found_variables.into_inner(), warnings })
}

/// Warns if a client's server differs from the one of that name that `config` has enabled.
fn conflict(config: &Config, server: &ClientServer) -> Option<String> {
    let name = &server.name;
    let (ours, _) = config.gateway.servers.get(name)?;
    match &server.settings {
        None => Some(format!(
            "the server \"{name}\" stays enabled, since Towline's config has it already; to import it anew, delete its table"
        )),
        Some((theirs, _)) if theirs.transport != ours.transport => Some(format!(
            "the server \"{name}\" is not imported, and differs from Towline's of that name; rename one to have both"
        )),
        Some(_) => None,
    }
}

impl Draft {
    /// Returns false, and changes nothing, unless the table `old` is there just as it was written.
    fn replace_table(&mut self, old: &str, new: &str) -> bool {
        let Some(place) = find_table(&self.text, &old.replace('\n', self.line_ending)) else { return false };
        self.text.replace_range(place, &new.replace('\n', self.line_ending));
        true
    }

    /// Adds `table` at the end, after an empty line.
    fn append_table(&mut self, table: &str) {
        if !self.text.is_empty() {
            if !self.text.ends_with('\n') {
                self.text.push_str(self.line_ending);
            }
            self.text.push_str(self.line_ending);
        }
        self.text.push_str(&table.replace('\n', self.line_ending));
    }
}

/// Finds where `table` stands in `config`, if nobody has changed it or added a key to it.
fn find_table(config: &str, table: &str) -> Option<Range<usize>> {
    let start = config.find(table)?;
    let end = start + table.len();
    let next_line = config[end..].lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    match next_line {
        Some(line) if !line.starts_with('[') => None,
        _ => Some(start..end),
    }
}
