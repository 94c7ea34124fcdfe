//! Lets a person change what is to be approved, in their own editor.

use std::io::Write;

use anyhow::{Context, ensure};
use serde_json::value::RawValue;
use towline_gate::Approval;
use towline_wire::{Object, json};

/// The argument that holds the file, if the approval is a proposal.
pub(super) fn proposed_file(approval: &Approval) -> Option<&'static str> {
    towline_proposals::Tool::parse(approval.action.strip_prefix("proposal:")?).map(|tool| tool.file_argument())
}

/// The file as the editor left it. A proposal is edited as its text, and all else as JSON.
pub(super) fn edit(approval: &Approval) -> anyhow::Result<tempfile::NamedTempFile> {
    let (arguments, file) = (Object::or_empty(approval.arguments.get()), proposed_file(approval));
    // One member to a line, with the values as they are: parsing them could change their numbers.
    let members: Vec<_> = arguments.iter().map(|(name, raw)| format!("  {}: {raw}", json::quote(&name))).collect();
    let text = file
        .and_then(|name| arguments.string(name))
        .map_or_else(|| format!("{{\n{}\n}}\n", members.join(",\n")), Into::into);
    let mut draft =
        tempfile::Builder::new().prefix("towline-").suffix(if file.is_some() { ".txt" } else { ".json" }).tempfile()?;
    draft.write_all(text.as_bytes())?;

    let editor = ["VISUAL", "EDITOR"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()))
        .unwrap_or("vi".into());
    let status = std::process::Command::new("/bin/sh")
        .args(["-c", &format!("{editor} \"$1\""), "sh"])
        .arg(draft.path())
        .status()?;
    ensure!(status.success(), "the editor ({editor}) failed, so nothing was decided; EDITOR names another");
    Ok(draft)
}

/// The arguments that an edited file stands for.
pub(super) fn arguments(approval: &Approval, draft: &std::path::Path) -> anyhow::Result<Box<RawValue>> {
    let text = std::fs::read_to_string(draft).context("it can't be read; save it as UTF-8")?;
    let (text, asked) = (text.trim_start_matches('\u{feff}'), Object::or_empty(approval.arguments.get()));
    let edited = proposed_file(approval)
        .map_or_else(|| text.to_owned(), |name| asked.edit().set(name, json::quote(text)).finish());
    RawValue::from_string(edited).context("it is not JSON, so nothing was decided")
}
