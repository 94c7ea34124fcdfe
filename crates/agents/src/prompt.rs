//! Makes a prompt of a message.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use towline_wire::acp::image_block;
use towline_wire::translate::text_block;

use crate::{KnownAgent, Message};

const CONTINUATION: &str = "You ran out of quota while you worked on the message below. Go on from where you stopped, \
                            and don't do again what is done.";

/// The member of a prompt's `_meta` that holds its [`Label`].
pub(crate) const LABEL_META: &str = "towline/message";

/// What a transcript shows of a prompt besides its text.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Label {
    pub(crate) sender: String,
    /// These are the names of its attachments.
    pub(crate) attachments: Vec<String>,
}

impl Message {
    /// Returns its [`Label`] as raw JSON.
    pub(crate) fn label(&self) -> String {
        let attachments = self.attachments.iter().map(|attachment| attachment.name.clone()).collect();
        serde_json::json!(Label { sender: self.caller.clone(), attachments }).to_string()
    }

    /// Whether an agent would obey its text, such as `/logout`, without its model or the gate.
    pub(crate) fn reads_as_command(&self) -> bool {
        // JavaScript's `trim` also takes off a byte-order mark.
        let is_blank = |character: char| character.is_whitespace() || character == '\u{feff}';
        self.text.trim_start_matches(is_blank).starts_with(['/', '$'])
    }

    /// Whether its prompt has its attachments. A conversation that it goes on with has them already.
    pub(crate) fn sends_attachments(&self) -> bool {
        !self.attachments.is_empty() && self.continues_in.is_none()
    }

    /// Returns the raw blocks of its prompt. `contents` are those of its attachments.
    pub(crate) fn blocks(&self, known: Option<KnownAgent>, contents: &[Vec<u8>]) -> Vec<String> {
        let reads_mentions_in = |text: &str| known.is_some_and(|known| known.reads_mentions_in(text));
        let text = if self.continues_in.is_some() {
            format!("{CONTINUATION}\n\n{}", self.text)
        } else if self.reads_as_command() && !self.may_command {
            format!("A message from {}, as plain text:\n\n{}", self.caller, self.text)
        } else {
            self.text.clone()
        };
        let mut has_foreign_mention = !self.may_command && reads_mentions_in(&text);
        let mut blocks = vec![text_block(&text)];
        for (attachment, content) in self.attachments.iter().zip(contents) {
            let name = &attachment.name;
            let text = if attachment.is_image() {
                format!("The attached image {name}:")
            } else {
                format!("The attached file {name}:\n\n{}", towline_base::redact(&String::from_utf8_lossy(content)))
            };
            // Whoever attaches a file may not have written it.
            has_foreign_mention |= reads_mentions_in(&text);
            blocks.push(text_block(&text));
            if attachment.is_image() {
                blocks.push(image_block(&attachment.media_type, &BASE64_STANDARD.encode(content)));
            }
        }
        // It looks for mentions in the last block alone.
        if has_foreign_mention {
            blocks.push(text_block("(End of the message.)"));
        }
        blocks
    }
}
