//! What a grant covers. A held request needs one cover or several, and goes ahead unasked if each has a grant.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;
use towline_base::redact;
use towline_shell::Command;
use towline_wire::{Object, canonical};

use super::ask::sha256;
use crate::parts::{Part, Parts};
use crate::{Action, Attempt, RuleRef};

/// A request that would need more covers than this can be granted only exactly as it is.
const MAX_COVERS: usize = 8;

/// A part of an action that waits for a person.
pub(crate) struct HeldPart<'a> {
    pub(crate) part: &'a Part,
    /// The rule that holds it, unless the action's default does.
    pub(crate) rule: Option<RuleRef>,
    /// The words of every rule that keeps it from going ahead.
    pub(crate) lifts: Vec<String>,
    /// One of those rules has a condition on the arguments.
    pub(crate) is_particular: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cover {
    /// This is what a card says, after "allow".
    pub(crate) words: String,
    pub(crate) rule: Option<RuleRef>,
    /// A hash of all that a later request must share with this one, besides its caller and its action.
    pub(crate) hash: String,
}

/// Lists what grants would have to cover for these parts to go ahead.
pub(crate) fn covers(attempt: Attempt, parts: &Parts, held: &[HeldPart]) -> Vec<Cover> {
    // A hook's session in the home folder has no workspace, but its grants must still stay with it.
    let place = parts.workspace.as_deref().or(attempt.caller.origin.workspace.as_deref());
    // A host is the same from every folder.
    let place = if matches!(attempt.action, Action::Net(_)) { None } else { place };
    let mut covers = Vec::new();
    for held_part in held {
        let Some(mut words) = wide_cover(attempt, parts, held_part) else {
            return vec![exact_cover(attempt, place, held)];
        };
        if let Some(place) = place {
            words += &format!(", for work in {}", place.display());
        }
        let hash = sha256(&json!([words, held_part.lifts]).to_string());
        if let Some(rule) = &held_part.rule {
            words += &format!(", where {} would ask", rule.name());
        }
        let cover = Cover { words: redact(&words).into(), rule: held_part.rule.clone(), hash };
        if !covers.contains(&cover) {
            covers.push(cover);
        }
    }
    if covers.len() > MAX_COVERS {
        return vec![exact_cover(attempt, place, held)];
    }
    covers
}

pub(super) fn words_of(covers: &[Cover]) -> Vec<String> {
    covers.iter().map(|cover| cover.words.clone()).collect()
}

/// The shell text in an action's raw arguments, if they have any.
pub(super) fn command_in(arguments: &str) -> Option<String> {
    let arguments = Object::or_empty(arguments);
    let raw = arguments.get("command").or(arguments.get("cmd"))?;
    let command = towline_wire::json::string(raw).unwrap_or(raw.into());
    if command.is_empty() { None } else { Some(command.into_owned()) }
}

/// Says in words which requests are like this part. With `None`, only the very same request is.
fn wide_cover(attempt: Attempt, parts: &Parts, held: &HeldPart) -> Option<String> {
    let is_by_path = held.rule.as_ref().is_some_and(|rule| rule.matched.is_some());
    let has_command = command_in(attempt.arguments).is_some();
    // A person who is asked about a tool by its name thinks of the tool, and not of its paths.
    let is_about_tool = !is_by_path && !has_command && !matches!(attempt.action, Action::Agent { .. });
    match held.part {
        Part::Whole if !has_command => Some(any_arguments(attempt)),
        Part::Unreadable(_) | Part::Whole => None,
        _ if is_about_tool => Some(any_arguments(attempt)),
        _ if held.is_particular && has_command => None,
        Part::Command(command) | Part::Inert(command) => commands_like(command, parts),
        Part::Write { path, .. } => Some(format!("writing {}", files_like(path, parts, held))),
        Part::Read(path) => Some(format!("reading {}", files_like(path, parts, held))),
        Part::Operand { path, .. } => Some(format!("commands that name {path:?}")),
        Part::Search(tree) => Some(format!("searching {:?}", tree.folder)),
    }
}

fn any_arguments(Attempt { action, arguments, .. }: Attempt) -> String {
    let Action::Net(destination) = action else { return format!("{action:.200} with any arguments") };
    match Object::or_empty(arguments).get("node").and_then(towline_wire::json::string) {
        Some(node) => format!("any connection to {destination} from the node {node}"),
        None => format!("any connection to {destination}"),
    }
}

fn commands_like(command: &Command, parts: &Parts) -> Option<String> {
    let words = format!("commands that start with \"{}\"", command.leading_words()?);
    if command.folders.is_empty() || (parts.workspace.is_some() && parts.keeps_to_workspace(command)) {
        return Some(words);
    }
    let folders: Vec<_> = command.folders.iter().map(|folder| format!("{folder:?}")).collect();
    Some(format!("{words} and run in {}", folders.join(" or ")))
}

fn files_like(path: &Path, parts: &Parts, held: &HeldPart) -> String {
    // A file that a preset holds is not an ordinary one.
    let is_special = held.rule.as_ref().is_some_and(|rule| rule.preset.is_some());
    match &parts.workspace {
        Some(workspace) if !is_special && is_ordinary_file(path, workspace) => "ordinary files in the workspace".into(),
        _ => format!("only {path:?}"),
    }
}

/// Hidden names hold git's hooks, secrets and the agent's own permissions, as `opencode.json` does.
fn is_ordinary_file(path: &Path, folder: &Path) -> bool {
    let Ok(inside) = path.strip_prefix(folder) else { return false };
    let mut names = inside.iter().map(|name| name.to_string_lossy());
    !names.any(|name| name.starts_with('.') || name.starts_with("opencode.json"))
}

fn exact_cover(attempt: Attempt, place: Option<&Path>, held: &[HeldPart]) -> Cover {
    let Attempt { action, arguments, .. } = attempt;
    let command = command_in(arguments);
    let folder = Object::or_empty(arguments).string("cwd");
    let request = match (&command, action) {
        // Their other members only describe the command, in words that differ each time.
        (Some(command), Action::Agent { .. } | Action::Hook { .. }) => json!([command, folder]).to_string(),
        _ => canonical(arguments).unwrap_or_else(|_| arguments.into()),
    };
    // The same text may come to name other files, through a glob, a symlink or a tool's own folder.
    let mut held_parts = Vec::new();
    for HeldPart { part, lifts, .. } in held {
        let paths = match part {
            Part::Write { path, .. } | Part::Read(path) | Part::Operand { path, .. } => std::slice::from_ref(path),
            Part::Command(command) | Part::Inert(command) => &command.folders,
            Part::Search(tree) => std::slice::from_ref(&tree.folder),
            Part::Whole | Part::Unreadable(_) => &[],
        };
        held_parts.push(json!([format!("{paths:?}"), lifts]));
    }

    let mut words = match &command {
        Some(command) => format!("only {:?}", format!("{:.300}", redact(command))),
        None => "only this very request".to_owned(),
    };
    if let Some(folder) = folder {
        words += &format!(" in {folder:.300}");
    }
    let hash = sha256(&json!([request, held_parts, format!("{place:?}")]).to_string());
    Cover { words, rule: held.iter().find_map(|part| part.rule.clone()), hash }
}
