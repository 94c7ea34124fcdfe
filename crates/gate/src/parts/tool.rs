//! The parts of an MCP tool call, which are the paths among its arguments.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use towline_wire::Object;

use super::PathUse::{Edit, Mention, Move, Read, Search, Write, WriteTree};
use super::{Part, Parts, PathUse};

type KnownTools = &'static [(&'static str, &'static [(&'static str, PathUse)])];

/// One of these words in a server's command line shows that it is the official filesystem server.
const FILESYSTEM_NAMES: [&str; 2] = ["server-filesystem", "mcp/filesystem"];
const FILESYSTEM_TOOLS: KnownTools = &[
    ("create_directory", &[("path", Write)]),
    ("directory_tree", &[("path", Read)]),
    ("edit_file", &[("path", Edit)]),
    ("get_file_info", &[("path", Read)]),
    ("list_directory", &[("path", Read)]),
    ("list_directory_with_sizes", &[("path", Read)]),
    ("move_file", &[("source", Move), ("destination", WriteTree)]),
    ("read_file", &[("path", Read)]),
    ("read_media_file", &[("path", Read)]),
    ("read_multiple_files", &[("paths", Read)]),
    ("read_text_file", &[("path", Read)]),
    ("search_files", &[("path", Read)]),
    ("write_file", &[("path", Write)]),
];

const GIT_NAMES: [&str; 3] = ["mcp-server-git", "mcp_server_git", "mcp/git"];
const GIT_TOOLS: KnownTools = &[
    ("git_add", &[("repo_path", Write)]),
    ("git_branch", &[("repo_path", Read)]),
    ("git_checkout", &[("repo_path", Write)]),
    ("git_commit", &[("repo_path", Write)]),
    ("git_create_branch", &[("repo_path", Write)]),
    ("git_diff", &[("repo_path", Read)]),
    ("git_diff_staged", &[("repo_path", Read)]),
    ("git_diff_unstaged", &[("repo_path", Read)]),
    ("git_log", &[("repo_path", Read)]),
    ("git_reset", &[("repo_path", Write)]),
    ("git_show", &[("repo_path", Read)]),
    ("git_status", &[("repo_path", Read)]),
];

/// The names of the arguments of one tool that are paths, as the config gives them.
#[derive(Debug, Clone, Default)]
pub struct PathArguments {
    pub reads: Vec<String>,
    pub writes: Vec<String>,
}

/// What is known of the paths in one server's tool calls.
#[derive(Default)]
pub struct ServerSite {
    tools: BTreeMap<String, ToolPaths>,
    /// The folders at which a relative path may start.
    bases: Vec<PathBuf>,
    /// A relative path may also start at the client's root, which is its workspace.
    follows_roots: bool,
}

struct ToolPaths {
    arguments: Vec<(String, PathUse)>,
    /// It only has the name of an official server's tool. So its paths can hold or deny it, but not allow it.
    is_guess: bool,
}

impl ServerSite {
    /// A server on another machine, where only the absolute paths that the config names are known.
    pub fn remote(configured: BTreeMap<String, PathArguments>) -> Self {
        let mut site = Self::default();
        site.add_configured(configured);
        site
    }

    /// A server that is started with `command_line` in `folder`.
    pub fn local(command_line: &[&str], folder: &Path, configured: BTreeMap<String, PathArguments>) -> Self {
        let mut site = Self { bases: vec![folder.to_owned()], ..Self::default() };
        let position =
            |names: &[&str]| command_line.iter().position(|word| names.iter().any(|name| word.contains(name)));
        let filesystem = position(&FILESYSTEM_NAMES);
        site.add_known(FILESYSTEM_TOOLS, filesystem.is_none());
        site.add_known(GIT_TOOLS, position(&GIT_NAMES).is_none());
        site.add_configured(configured);
        if let Some(position) = filesystem {
            // It starts a relative path at the folders that it is given, or at the client's roots in their place.
            site.follows_roots = true;
            if let Some(first) = command_line.get(position + 1) {
                site.bases = vec![folder.join(first)];
            }
        }
        site
    }

    fn add_known(&mut self, tools: KnownTools, is_guess: bool) {
        for (tool, arguments) in tools {
            let arguments = arguments.iter().map(|(name, usage)| (name.to_string(), *usage)).collect();
            self.tools.insert(tool.to_string(), ToolPaths { arguments, is_guess });
        }
    }

    fn add_configured(&mut self, configured: BTreeMap<String, PathArguments>) {
        for (tool, PathArguments { reads, writes }) in configured {
            // The tool may do anything with a folder that it is given.
            let mut arguments = Vec::new();
            arguments.extend(reads.into_iter().map(|name| (name, Search)));
            arguments.extend(writes.into_iter().map(|name| (name, WriteTree)));
            self.tools.insert(tool, ToolPaths { arguments, is_guess: false });
        }
    }

    pub(super) fn knows(&self, tool: &str) -> bool {
        self.tools.contains_key(tool)
    }

    pub(super) fn split(&self, tool: &str, arguments: &Object, parts: &mut Parts) {
        let Some(paths) = self.tools.get(tool) else { return };
        let workspace = parts.workspace.clone();
        let mut bases: Vec<&Path> = self.bases.iter().map(PathBuf::as_path).collect();
        if self.follows_roots {
            bases.extend(workspace.as_deref());
        }
        for (name, usage) in &paths.arguments {
            parts.add_argument(arguments, name, *usage, &bases);
        }
        if GIT_TOOLS.iter().any(|(name, _)| *name == tool) {
            add_files_in_repository(arguments, &bases, parts);
        }
        if paths.is_guess {
            parts.list.push(Part::Whole);
        }
    }
}

/// The git server's tools name files from the top of the repository, in a list or as in `HEAD:.env`.
fn add_files_in_repository(arguments: &Object, bases: &[&Path], parts: &mut Parts) {
    let Some(repository) = arguments.string("repo_path") else { return };
    for folder in parts.real_paths(&repository, bases) {
        parts.add_argument(arguments, "files", Mention, &[&folder]);
        for revision in ["revision", "target"].into_iter().filter_map(|name| arguments.string(name)) {
            if let Some((_, path)) = revision.rsplit_once(':') {
                parts.add_path(path, Mention, &[&folder]);
            }
        }
    }
}
