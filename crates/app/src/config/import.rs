//! Copies the servers of a client's config to the end of Towline's, and keeps every byte that a person wrote there.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::Write;
use std::net::SocketAddr;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::clients::{ClientFile, Folders, Found};
use super::{Config, ConfigError, Sources, environment, text};

#[derive(Serialize)]
pub struct Imported {
    /// Towline's config.
    pub path: PathBuf,
    pub added: Vec<String>,
    /// Those that it had a table for already, which stays as it is.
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
    let no_home = || ConfigError::whole(from, "there is no home folder to keep a config in; name one with --config");
    let path = given.map(Path::to_owned).or_else(super::usual_path).ok_or_else(no_home)?;
    let failed = |error: std::io::Error| ConfigError::whole(&path, error);
    // A link to the config stays a link.
    let (target, mut written) = match path.try_exists().map_err(failed)? {
        true => (path.canonicalize().map_err(failed)?, text::read(&path)?),
        false => (std::path::absolute(&path).map_err(failed)?, String::new()),
    };
    let sources = Sources { listen: daemon, ..Sources::default() };
    let config = Config::parse(&written, Some(&path), sources.clone(), &environment)?;
    let variables = RefCell::new(BTreeSet::new());
    let noting = |name: &str| environment(name).inspect(|_| _ = variables.borrow_mut().insert(name.to_owned()));
    let mut file = ClientFile::read(from, &config.own(), &Folders::find(workspace, &environment), &noting)?;
    let (mut kept, added): (Vec<_>, Vec<_>) =
        file.servers.into_iter().partition(|it| config.declared.contains(&it.name));
    let ending = if written.contains("\r\n") { "\r\n" } else { "\n" };

    // An import without a workspace may have left a server disabled, and this one completes it.
    let mut completed = Vec::new();
    if workspace.is_some() {
        let without = ClientFile::read(from, &config.own(), &Folders::find(None, &environment), &environment)?;
        for earlier in without.servers.iter().filter(|server| server.settings.is_none()) {
            let Some(index) = kept.iter().position(|it| it.name == earlier.name && it.toml != earlier.toml) else {
                continue;
            };
            if let Some(place) = find_table(&written, &earlier.toml.replace('\n', ending)) {
                written.replace_range(place, &kept[index].toml.replace('\n', ending));
                completed.push(kept.remove(index));
            } else if kept[index].settings.is_some() && config.disabled.contains(&earlier.name) {
                let name = &earlier.name;
                file.warnings.push(format!(
                    "the server \"{name}\" stays disabled, since its table has changed; delete that, and import again"
                ));
            }
        }
    }

    for Found { name, settings, .. } in &kept {
        let own = config.gateway.servers.get(name);
        if own.is_some() && settings.is_none() {
            file.warnings.push(format!(
                "the server \"{name}\" stays enabled, since Towline's config has it already; to import it anew, delete its table"
            ));
        }
        if own.zip(settings.as_ref()).is_some_and(|(own, theirs)| own.0.transport != theirs.0.transport) {
            file.warnings.push(format!(
                "the server \"{name}\" is not imported, and differs from Towline's of that name; rename one to have both"
            ));
        }
    }
    for server in &added {
        let gap = if written.is_empty() { 0 } else { 2 - usize::from(written.ends_with('\n')) };
        written.extend([ending.repeat(gap), server.toml.replace('\n', ending)]);
    }
    completed.extend(added);
    let added = completed;
    if !added.is_empty() {
        Config::parse(&written, Some(&path), sources, &environment).map_err(|error| {
            ConfigError::whole(
                &path,
                format_args!("nothing was imported, since it would not be valid afterwards: {error}"),
            )
        })?;
        replace(&target, &written).map_err(failed)?;
    }
    let names = |servers: Vec<Found>| servers.into_iter().map(|server| server.name).collect();
    Ok(Imported {
        path,
        added: names(added),
        kept: names(kept),
        variables: variables.into_inner(),
        warnings: file.warnings,
    })
}

/// Where `table` stands in `config`, if nobody has changed it or added a key to it.
fn find_table(config: &str, table: &str) -> Option<Range<usize>> {
    let start = config.find(table)?;
    let end = start + table.len();
    let next_line = config[end..].lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    next_line.is_none_or(|line| line.starts_with('[')).then_some(start..end)
}

/// Writes a file whole or not at all. A new one is for its owner alone, since it may hold tokens.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    std::fs::File::open(folder)?.sync_all()
}
