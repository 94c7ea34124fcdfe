//! The config files of MCP clients, read as they are. Each server becomes a table of Towline's own config, so serving a
//! file and importing it can't differ.

mod client;
mod entry;
mod folders;
mod node;
mod restrictions;
mod variables;

use std::collections::BTreeSet;
use std::path::Path;

use icu_normalizer::DecomposingNormalizerBorrowed;
use sha2::{Digest, Sha256};
use towline_gateway::{Exposure, ServerSettings};

use self::client::Client;
use self::entry::{Entry, Surroundings};
pub(super) use self::folders::Folders;
use self::node::Node;
use self::restrictions::Settings;
use self::variables::Variables;
use super::expand::Lookup;
use super::own::Own;
use super::values::Name;
use super::{ConfigError, text};

pub(super) struct Found {
    pub(super) name: String,
    /// Its `[servers.NAME]` table.
    pub(super) toml: String,
    /// `None` when it is not enabled.
    pub(super) settings: Option<(ServerSettings, Exposure)>,
}

#[derive(Default)]
pub(super) struct ClientFile {
    pub(super) servers: Vec<Found>,
    /// What could not be carried over.
    pub(super) warnings: Vec<String>,
}

/// A file's text, for saying where something stands in it.
struct Source<'a> {
    path: &'a Path,
    text: &'a str,
}

impl Source<'_> {
    fn error(&self, node: &Node, problem: &str) -> ConfigError {
        ConfigError::at(self.path, self.text, Some(node.span.clone()), problem)
    }

    fn warning(&self, node: &Node, problem: &str) -> String {
        self.error(node, problem).headline().to_owned()
    }
}

impl ClientFile {
    pub(super) fn read(path: &Path, own: &Own, folders: &Folders, variable: Lookup) -> Result<Self, ConfigError> {
        let absolute = std::path::absolute(path).map_err(|error| ConfigError::whole(path, error))?;
        Self::parse(&text::read(path)?, &absolute, own, folders, variable)
    }

    /// `path` is absolute.
    fn parse(text: &str, path: &Path, own: &Own, folders: &Folders, variable: Lookup) -> Result<Self, ConfigError> {
        let (source, mut file) = (Source { path, text }, Self::default());
        let root = Node::parse(&source)?;
        let lists =
            [root.get("mcpServers"), root.get("mcp_servers"), root.get("servers"), root.path(["mcp", "servers"])];
        let has_projects = root.get("projects").iter().flat_map(|all| all.members()).any(|(_, it)| has_servers(it));
        let projects = "the servers of single projects are not read; give the .mcp.json of each";
        file.warnings.extend(has_projects.then(|| format!("{}: {projects}", path.display())));
        if lists.iter().all(Option::is_none) {
            let none = "it has no MCP servers; they belong under mcpServers, servers, mcp.servers or mcp_servers";
            return Err(ConfigError::whole(path, if has_projects { projects } else { none }));
        }
        let mut listed = Vec::new();
        for list in lists.into_iter().flatten() {
            listed.extend(list.map(&source)?);
        }
        let client = Client::of(path, &root, &listed);
        let settings = Settings::read(client, path, folders)?;
        let workspace = folders.workspace_of(path);
        let owning_folder = folders::owning_folder(path);
        let variables = Variables { syntax: client.syntax(), workspace: workspace.as_deref(), lookup: variable };
        let mut names: BTreeSet<_> = listed.iter().map(|(name, _)| name.to_string()).collect();
        let mut seen = BTreeSet::new();
        for (given, node) in listed.into_iter().filter(|(name, _)| seen.insert(*name)) {
            let name = own_name(given, &mut names);
            let around = Surroundings {
                variables: &variables,
                inherited: client.inherited(),
                restrictions: settings.of(given, node, path, &root),
                owning_folder,
                scratch: &folders.scratch.join(&name),
            };
            let entry = Entry::read(&source, node, around)?;
            let warn = |what: &str| source.warning(node, &format!("the server \"{}\" {what}", given.escape_debug()));
            file.warnings.extend(entry.warnings.iter().map(|warning| warn(warning)));
            let Some(toml) = entry.to_toml(&name) else { continue };
            let settings = super::file::read_server(&toml, &name, owning_folder, variable);
            let settings = settings.map_err(|problem| source.error(node, &problem))?;
            if entry.is_towline() || settings.as_ref().is_some_and(|(settings, _)| own.is(&settings.transport)) {
                file.warnings.push(warn("is Towline itself, and is left out"));
                continue;
            }
            file.warnings.extend((name != given).then(|| warn(&format!("is named \"{name}\" here"))));
            file.servers.push(Found { name, toml, settings });
        }
        Ok(file)
    }
}

fn has_servers(project: &Node) -> bool {
    project.get("mcpServers").is_some_and(|servers| servers.members().next().is_some())
}

/// A name that Towline can use: the same, or one with no accents and with `-` for all else, and not among `taken`.
fn own_name(given: &str, taken: &mut BTreeSet<String>) -> String {
    let is_valid = |name: &str| Name::try_from(name.to_owned()).is_ok();
    if is_valid(given) {
        return given.into();
    }
    let decomposed = DecomposingNormalizerBorrowed::new_nfkd().normalize(given);
    let bare = decomposed.replace(|character| ('\u{300}'..='\u{36f}').contains(&character), "");
    let words = bare.split(|character: char| !character.is_ascii_alphanumeric() && !"_.".contains(character));
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let name = name.trim_start_matches(['_', '.', '-']);
    if is_valid(name) && taken.insert(name.into()) {
        return name.into();
    }
    format!("{:.55}-{:.8}", if name.is_empty() { "server" } else { name }, hex::encode(Sha256::digest(&*decomposed)))
}

#[cfg(test)]
mod tests;
