//! Reads the files that `--attach` names.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use towline_agents::{Attachment, MAX_ATTACHED_BYTES};

pub(crate) fn read_all(paths: &[PathBuf]) -> anyhow::Result<Vec<Attachment>> {
    let mut attachments = Vec::new();
    let mut room = MAX_ATTACHED_BYTES;
    for path in paths {
        let content = read(path, room).with_context(|| format!("could not attach {}", path.display()))?;
        room -= content.len();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        attachments.push(Attachment { name, media_type: None, data: BASE64_STANDARD.encode(content) });
    }
    Ok(attachments)
}

fn read(path: &Path, room: usize) -> anyhow::Result<Vec<u8>> {
    let mut content = Vec::new();
    File::open(path)?.take(room as u64 + 1).read_to_end(&mut content)?;
    ensure!(content.len() <= room, "a message's attachments hold at most {} MiB together", MAX_ATTACHED_BYTES >> 20);
    Ok(content)
}
