//! The parts of a tool call that Claude Code, Codex or Gemini CLI reports through its hook.

use std::collections::BTreeSet;
use std::path::Path;

use percent_encoding::percent_decode_str;
use towline_wire::Object;

use super::{Part, Parts, PathUse, current_folder};

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    /// It runs the shell text in `command`.
    Shell,
    /// It runs the text in `command`, in a language that Towline does not read.
    OtherShell,
    /// It applies the patch in `command`.
    Patch,
    /// It uses the file in this argument.
    File(&'static str, PathUse),
    /// It looks into the folder in this argument, or else into the current one.
    Folder(&'static str, PathUse),
}

const TOOLS: [(&str, Tool); 21] = [
    // These are Claude Code's. Codex has `Bash` too, and Cursor calls it `Shell`.
    ("Bash", Tool::Shell),
    ("Monitor", Tool::Shell),
    ("Shell", Tool::Shell),
    ("PowerShell", Tool::OtherShell),
    ("Read", Tool::File("file_path", PathUse::Read)),
    ("Edit", Tool::File("file_path", PathUse::Edit)),
    ("MultiEdit", Tool::File("file_path", PathUse::Edit)),
    ("Write", Tool::File("file_path", PathUse::Write)),
    ("NotebookEdit", Tool::File("notebook_path", PathUse::Edit)),
    ("Grep", Tool::Folder("path", PathUse::Search)),
    ("Glob", Tool::Folder("path", PathUse::Read)),
    // These are Codex's.
    ("apply_patch", Tool::Patch),
    ("view_image", Tool::File("path", PathUse::Read)),
    // These are Gemini CLI's.
    ("run_shell_command", Tool::Shell),
    ("read_file", Tool::File("file_path", PathUse::Read)),
    ("write_file", Tool::File("file_path", PathUse::Write)),
    ("replace", Tool::File("file_path", PathUse::Edit)),
    ("grep_search", Tool::Folder("dir_path", PathUse::Search)),
    ("search_file_content", Tool::Folder("dir_path", PathUse::Search)),
    ("glob", Tool::Folder("dir_path", PathUse::Read)),
    ("list_directory", Tool::Folder("dir_path", PathUse::Read)),
];

/// In a patch of Codex's, each line that names a file starts with one of these.
const PATCH_HEADERS: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];

/// The names of the agents' own tools whose commands and paths Towline can tell.
pub fn known_tools() -> impl Iterator<Item = &'static str> {
    TOOLS.iter().map(|(name, _)| *name)
}

fn find(name: &str) -> Option<Tool> {
    TOOLS.iter().find(|(known, _)| *known == name).map(|(_, tool)| *tool)
}

pub(crate) fn runs_shell_text(name: &str, arguments: &str) -> bool {
    matches!(find(name), Some(Tool::Shell | Tool::OtherShell)) && Object::or_empty(arguments).has("command")
}

pub(super) fn split(name: &str, input: &Object, parts: &mut Parts) {
    let Some(tool) = find(name) else { return };
    let folder = current_folder(input);
    let base = folder.as_deref();
    let command = input.string("command");
    match (tool, command) {
        (Tool::Shell, Some(text)) => {
            let named = input.string("dir_path").or_else(|| input.string("workdir"));
            let mut starts = Vec::new();
            for spelling in spellings(named.as_deref().unwrap_or(".")) {
                starts.extend(parts.real_paths(&spelling, base.as_slice()));
            }
            if starts.is_empty() {
                parts.add_shell_text(&text, None);
            }
            for start in starts {
                parts.add_shell_text(&text, Some(&start));
            }
        }
        (Tool::OtherShell, Some(_)) => parts.list.push(Part::Unreadable("it is not written for a POSIX shell")),
        (Tool::Patch, Some(patch)) => add_patch(&patch, base, parts),
        (Tool::Shell | Tool::OtherShell | Tool::Patch, None) => {
            if input.has("command") {
                parts.list.push(Part::Unreadable("its command is not a text"));
            }
        }
        (Tool::File(argument, usage), _) => {
            let Some(written) = input.string(argument) else {
                return parts.list.push(Part::Unreadable("the agent names no file"));
            };
            // Gemini CLI then looks through the project for a file whose path ends like this one.
            let is_missing = || base.is_none_or(|base| !base.join(&*written).exists());
            if name == "replace" && Path::new(&*written).is_relative() && is_missing() {
                parts.list.push(Part::Unreadable("its file does not exist, so the agent may pick another"));
            }
            for spelling in spellings(&written) {
                parts.add_path(&spelling, usage, base.as_slice());
            }
        }
        (Tool::Folder(argument, usage), _) => {
            for spelling in spellings(input.string(argument).as_deref().unwrap_or(".")) {
                parts.add_path(&spelling, usage, base.as_slice());
            }
            if let Some(base) = base {
                parts.add_search_filter(input, base);
            }
        }
    }
}

/// Lists what an agent may make of a path that its model wrote. Claude Code trims it. Gemini CLI removes NULs and a leading
/// `@`, and reads it as a URL.
fn spellings(written: &str) -> BTreeSet<String> {
    let without_nuls = written.replace('\0', "");
    let mut spellings = BTreeSet::from([without_nuls.trim().to_owned()]);
    if let Some(mentioned) = without_nuls.strip_prefix('@') {
        spellings.insert(mentioned.trim_start_matches(['/', '\\']).to_owned());
    }
    if let Some(path) = without_nuls.strip_prefix("file://") {
        spellings.insert(path.to_owned());
    }
    spellings.insert(without_nuls);
    // A path may pass its decoder more than once.
    for _ in 0..3 {
        let decode = |path: &String| percent_decode_str(path).decode_utf8_lossy().into_owned();
        spellings.extend(spellings.iter().map(decode).collect::<Vec<_>>());
    }
    spellings
}

fn add_patch(patch: &str, base: Option<&Path>, parts: &mut Parts) {
    let mut names_a_file = false;
    for line in patch.lines() {
        let Some(path) = PATCH_HEADERS.iter().find_map(|header| line.trim().strip_prefix(header)) else { continue };
        parts.add_path(path.trim(), PathUse::Edit, base.as_slice());
        names_a_file = true;
        if parts.list.len() > super::MAX_PARTS {
            break;
        }
    }
    if !names_a_file {
        parts.list.push(Part::Unreadable("its patch names no file"));
    }
}
