//! The config files of MCP clients, read as they are. Each server becomes a table of Towline's own config, so serving a
//! file and importing it can't differ.

mod client;
mod entry;
mod folders;
mod keys;
mod listing;
mod node;
mod restrictions;
mod table;
mod variables;
mod working_folder;

use std::collections::BTreeSet;
use std::path::Path;

use icu_normalizer::DecomposingNormalizerBorrowed;
use sha2::{Digest, Sha256};
use towline_gateway::{Exposure, ServerSettings};

use self::client::Client;
pub use self::entry::ClientConfig;
pub(super) use self::folders::Folders;
use self::listing::Listed;
use self::node::Node;
use self::restrictions::RestrictionFiles;
use self::table::{Context, ServerTable};
use self::variables::Variables;
use super::expand::Lookup;
use super::own::OwnAddress;
use super::problem::Fault;
use super::values::Name;
use super::{ConfigError, file, text};

/// One server from a client's file.
pub(super) struct ClientServer {
    pub(super) name: String,
    /// Its `[servers.NAME]` table.
    pub(super) toml: String,
    /// This is `None` when it is not enabled.
    pub(super) settings: Option<(ServerSettings, Exposure)>,
}

#[derive(Default)]
pub(super) struct ClientFile {
    pub(super) servers: Vec<ClientServer>,
    /// These say what could not be carried over.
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

    /// Makes a warning about the server that the client calls `name`, whose entry is `node`.
    fn warning(&self, name: &str, node: &Node, predicate: &str) -> String {
        let problem = format!("the server \"{}\" {predicate}", name.escape_debug());
        self.error(node, &problem).headline().to_owned()
    }
}

impl ClientFile {
    pub(super) fn read(
        path: &Path,
        own: &OwnAddress,
        folders: &Folders,
        variable: Lookup,
    ) -> Result<Self, ConfigError> {
        let absolute = std::path::absolute(path).map_err(|error| ConfigError::whole(path, error))?;
        Self::parse(&text::read(path)?, &absolute, own, folders, variable)
    }

    /// `path` is absolute.
    fn parse(
        text: &str,
        path: &Path,
        own: &OwnAddress,
        folders: &Folders,
        variable: Lookup,
    ) -> Result<Self, ConfigError> {
        let source = Source { path, text };
        let root = Node::parse(&source)?;
        let mut listed = listing::servers(&source, &root)?;
        let client = Client::of(path, &root, &listed);
        if let Some(workspace) = &folders.workspace {
            listing::keep_those_of(workspace, &mut listed);
        }

        let mut found = Self::default();
        let restriction_files = RestrictionFiles::read(client, path, folders)?;
        let file_workspace = folders.workspace_of(path);
        let owning_folder = folders::owning_folder(path);
        let mut taken_names: BTreeSet<_> = listed.iter().map(|server| server.name.to_owned()).collect();
        let mut seen = BTreeSet::new();
        for Listed { name: given_name, entry: node, project } in listed {
            let is_first = seen.insert(given_name);
            let name = match project {
                Some(project) if !is_first => name_in_project(given_name, project, &mut taken_names),
                _ => usable_name(given_name, &mut taken_names),
            };
            let workspace = project.or(file_workspace.as_deref());
            let variables = Variables { syntax: client.syntax(), workspace, owning_folder, lookup: variable };
            let context =
                Context { client, variables: &variables, owning_folder, scratch: &folders.scratch.join(&name) };
            let restrictions = match project {
                Some(project) => {
                    let folders = Folders { workspace: Some(project.into()), ..folders.clone() };
                    let files = RestrictionFiles::read(client, path, &folders)?;
                    let mut restrictions = files.restrictions_on(given_name, node, path, &root);
                    if !project.is_absolute() || !project.is_dir() {
                        restrictions.obstacles.insert(format!("its project {} does not exist", project.display()));
                    }
                    restrictions
                }
                None => restriction_files.restrictions_on(given_name, node, path, &root),
            };
            let table = ServerTable::read(&source, node, &context, restrictions)?;
            for warning in &table.warnings {
                found.warnings.push(source.warning(given_name, node, warning));
            }
            if table.is_left_out {
                continue;
            }

            let toml = table.to_toml(&name);
            let settings = file::read_server(&toml, &name, owning_folder, variable)
                .map_err(|fault| Fault { span: Some(node.span.clone()), ..fault }.in_file(path, text))?;
            let calls_towline = settings.as_ref().is_some_and(|(settings, _)| own.is_target_of(&settings.transport));
            if calls_towline || table.is_relay() {
                found.warnings.push(source.warning(given_name, node, "is Towline itself, and is left out"));
                continue;
            }
            if name != given_name {
                found.warnings.push(source.warning(given_name, node, &format!("is named \"{name}\" here")));
            }
            found.servers.push(ClientServer { name, toml, settings });
        }
        Ok(found)
    }
}

/// Returns a name for a project's server that another has already, such as `db-shop` for `db` in `/code/shop`.
fn name_in_project(given: &str, project: &Path, taken: &mut BTreeSet<String>) -> String {
    let folder = project.file_name().unwrap_or_default().to_string_lossy();
    // The spaces make these no valid names, so each is made into one that is free.
    let short = format!("{given} {folder}");
    if !taken.contains(&ascii_name(&short)) {
        return usable_name(&short, taken);
    }
    usable_name(&format!("{given} {}", project.display()), taken)
}

/// Returns `given` if Towline can use that name. Otherwise it makes one that is like it and is not yet `taken`.
fn usable_name(given: &str, taken: &mut BTreeSet<String>) -> String {
    if is_valid_name(given) {
        return given.into();
    }
    let decomposed = DecomposingNormalizerBorrowed::new_nfkd().normalize(given);
    let name = ascii_name(&decomposed);
    if is_valid_name(&name) && taken.insert(name.clone()) {
        return name;
    }
    // The stem and the hash are cut so that the name has at most 64 characters.
    let stem = if name.is_empty() { "server" } else { &name };
    let hash = hex::encode(Sha256::digest(&*decomposed));
    format!("{stem:.55}-{hash:.8}")
}

fn is_valid_name(name: &str) -> bool {
    Name::try_from(name.to_owned()).is_ok()
}

/// Drops the accents of a decomposed text, and puts `-` for all else that a name can't hold.
fn ascii_name(decomposed: &str) -> String {
    let unaccented = decomposed.replace(|character| ('\u{300}'..='\u{36f}').contains(&character), "");
    let is_separator = |character: char| !character.is_ascii_alphanumeric() && !"_.".contains(character);
    let words: Vec<_> = unaccented.split(is_separator).filter(|word| !word.is_empty()).collect();
    words.join("-").trim_start_matches(['_', '.', '-']).to_owned()
}

#[cfg(test)]
mod tests;
