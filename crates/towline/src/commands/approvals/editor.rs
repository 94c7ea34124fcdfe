//! Lets a person change what is to be approved, in their own editor.

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use serde_json::value::RawValue;
use towline_app::draft;
use towline_gate::Approval;

/// Returns the file as the editor left it.
pub(super) fn edit(approval: &Approval) -> anyhow::Result<tempfile::NamedTempFile> {
    let text = draft::text(approval);
    let suffix = if approval.is_proposal() { ".txt" } else { ".json" };
    let mut file = tempfile::Builder::new().prefix("towline-").suffix(suffix).tempfile()?;
    file.write_all(text.as_bytes())?;

    // The variable may hold arguments too, so a shell runs it.
    let editor = editor_command();
    let script = format!("{editor} \"$1\"");
    let mut command = Command::new("/bin/sh");
    // Standard output may be a file that takes an agent's reply.
    if !std::io::stdout().is_terminal() && std::io::stderr().is_terminal() {
        command.stdout(std::io::stderr());
    }
    let status = command.args(["-c", &script, "sh"]).arg(file.path()).status()?;
    ensure!(status.success(), "the editor ({editor}) failed, so nothing was decided; EDITOR names another");
    Ok(file)
}

fn editor_command() -> String {
    for variable in ["VISUAL", "EDITOR"] {
        if let Ok(editor) = std::env::var(variable)
            && !editor.is_empty()
        {
            return editor;
        }
    }
    "vi".to_owned()
}

/// Returns the arguments that an edited file stands for.
pub(super) fn arguments(approval: &Approval, file: &Path) -> anyhow::Result<Box<RawValue>> {
    let text = std::fs::read_to_string(file).context("it can't be read; save it as UTF-8")?;
    draft::arguments(approval, text.trim_start_matches('\u{feff}')).context("it is not JSON, so nothing was decided")
}
