//! Lets a person change what is to be approved, in their own editor.

use std::io::Write;

use anyhow::{Context, ensure};
use serde_json::value::RawValue;
use towline_app::draft;
use towline_gate::Approval;

/// The file as the editor left it.
pub(super) fn edit(approval: &Approval) -> anyhow::Result<tempfile::NamedTempFile> {
    let (text, suffix) = (draft::text(approval), if approval.is_proposal() { ".txt" } else { ".json" });
    let mut draft = tempfile::Builder::new().prefix("towline-").suffix(suffix).tempfile()?;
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
    draft::arguments(approval, text.trim_start_matches('\u{feff}')).context("it is not JSON, so nothing was decided")
}
