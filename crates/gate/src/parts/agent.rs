//! The parts of what one of Towline's agents asks for. Its arguments are the same for every agent.

use towline_wire::Object;
use towline_wire::acp::ToolCall;

use super::{MAX_PARTS, Part, Parts, PathUse, current_folder};

pub(super) fn split(kind: &str, arguments: &Object, parts: &mut Parts) {
    let folder = current_folder(arguments).or_else(|| parts.workspace.clone());
    let usage = match kind {
        "execute" => {
            match arguments.string("command") {
                Some(text) if !text.is_empty() => parts.add_shell_text(&text, folder.as_deref()),
                _ => parts.list.push(Part::Unreadable("the agent does not say what it runs")),
            }
            return;
        }
        "read" => PathUse::Read,
        "search" => PathUse::Search,
        "edit" => PathUse::Edit,
        "delete" => PathUse::WriteTree,
        "move" => PathUse::Move,
        _ => return,
    };

    let bases = folder.as_deref();
    if !arguments.elements("paths").is_empty() {
        parts.add_argument(arguments, "paths", usage, bases.as_slice());
        // `paths` has only real paths, and a symlink's own name may be a guarded one.
        for written in ToolCall(arguments.child("raw")).paths().iter().take(MAX_PARTS) {
            parts.add_path(written.strip_prefix("file://").unwrap_or(written), usage, bases.as_slice());
        }
    } else if usage == PathUse::Search {
        parts.add_path(".", usage, bases.as_slice());
    } else {
        parts.list.push(Part::Unreadable("the agent names no file"));
    }
    if usage == PathUse::Search
        && let Some(folder) = &folder
    {
        parts.add_search_filter(&arguments.child("raw").child("rawInput"), folder);
    }
}
