//! The files that go with a message. Their contents are stored apart from it, for its agent and for whoever approves it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use towline_base::Error;
use towline_gate::{Action, Approval, State, TaskAction};
use towline_wire::{Object, json};
use utoipa::ToSchema;

const MAX_COUNT: usize = 10;
/// The most bytes that a message's attachments may have together. In base64 they still fit the default `limits.message`.
pub const MAX_ATTACHED_BYTES: usize = 16 << 20;
/// The most bytes that one text may have as JSON.
const MAX_TEXT: usize = 1 << 20;
/// A queue whose dead letters hold this many bytes of attachments takes no more of those.
pub(crate) const MAX_DEAD_BYTES: i64 = 64 << 20;
const MAX_NAME: usize = 255;

/// A text in UTF-8, or a PNG, JPEG, GIF or WebP image.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Attachment {
    pub name: String,
    /// An image is known by its contents, so this is needed for nothing but to say what kind of text a text is.
    pub media_type: Option<String>,
    /// Its contents, in base64.
    pub data: String,
}

/// An attachment without its contents.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AttachmentInfo {
    pub name: String,
    pub media_type: String,
    /// In bytes.
    pub size: u64,
}

impl AttachmentInfo {
    pub fn is_image(&self) -> bool {
        self.media_type.starts_with("image/")
    }

    /// Lists the attachments that wait for an approval's decision.
    pub fn held_by(approval: &Approval) -> Vec<Self> {
        let may_have_some = matches!(approval.action, Action::Message { .. } | Action::Task(TaskAction::Start));
        if !may_have_some || approval.state != State::Pending {
            return Vec::new();
        }
        let listed = Object::or_empty(approval.arguments.get()).elements("attachments");
        listed.into_iter().filter_map(|raw| serde_json::from_str(raw).ok()).collect()
    }
}

/// A request's attachments, decoded and checked. The two lists have the same order.
#[derive(Default)]
pub(crate) struct Files {
    pub(crate) infos: Vec<AttachmentInfo>,
    pub(crate) contents: Vec<Vec<u8>>,
}

impl Files {
    pub(crate) fn check(attachments: &[Attachment]) -> Result<Self, Error> {
        if attachments.len() > MAX_COUNT {
            return Err(Error::Invalid(format!("a message has at most {MAX_COUNT} attachments")));
        }
        let mut files = Self::default();
        let mut room = MAX_ATTACHED_BYTES;
        for attachment in attachments {
            let name = &attachment.name;
            let refuse = |problem| Error::Invalid(format!("the attachment {:?} {problem}", format!("{name:.100}")));
            let content = attachment.decode(room).map_err(refuse)?;
            let media_type = attachment.type_of(&content).map_err(refuse)?;
            room -= content.len();
            files.infos.push(AttachmentInfo { name: name.clone(), media_type, size: content.len() as u64 });
            files.contents.push(content);
        }
        Ok(files)
    }

    /// Returns raw `arguments` whose `text` goes on with each file's name and text, since the model reads those too.
    pub(crate) fn full_arguments(&self, arguments: &str) -> Option<String> {
        if self.infos.is_empty() {
            return None;
        }
        let arguments = Object::or_empty(arguments);
        let mut text = arguments.string("text").unwrap_or_default().into_owned();
        for (info, content) in self.infos.iter().zip(&self.contents) {
            text.push_str("\n\n");
            text.push_str(&info.name);
            if !info.is_image() {
                text.push_str("\n\n");
                text.push_str(&String::from_utf8_lossy(content));
            }
        }
        Some(arguments.edit().set("text", json::quote(&text)).finish())
    }
}

/// Each error follows the attachment's name.
impl Attachment {
    pub(crate) fn stored((info, content): (&AttachmentInfo, Vec<u8>)) -> Self {
        Self {
            name: info.name.clone(),
            media_type: Some(info.media_type.clone()),
            data: BASE64_STANDARD.encode(content),
        }
    }

    fn decode(&self, room: usize) -> Result<Vec<u8>, &'static str> {
        if self.name.trim().is_empty() || self.name.len() > MAX_NAME || self.name.contains(char::is_control) {
            return Err("needs a name of 1 to 255 bytes, on one line");
        }
        let size = self.data.trim_end_matches('=').len() * 3 / 4;
        if size > room {
            return Err("is too large: a message's attachments hold at most 16 MiB together");
        }
        BASE64_STANDARD.decode(&self.data).map_err(|_| "has data that is not base64")
    }

    /// This goes by the content, since a model refuses every later prompt of a conversation that has a false image.
    fn type_of(&self, content: &[u8]) -> Result<String, &'static str> {
        if let Some(media_type) = image_type(content) {
            return Ok(media_type.into());
        }
        let declared = self.media_type.as_deref().unwrap_or_default();
        let claims_to_be_image = declared.starts_with("image/") && declared != "image/svg+xml";
        let is_pdf = content.starts_with(b"%PDF-");
        let text = match str::from_utf8(content) {
            Ok(text) if !text.contains('\0') && !claims_to_be_image && !is_pdf => text,
            _ => {
                return Err(
                    "is neither UTF-8 text nor a PNG, JPEG, GIF or WebP image, so no agent takes it; convert it",
                );
            }
        };
        if json::quote(text).len() > MAX_TEXT {
            return Err("is too large: a text holds at most 1 MiB; put it into the agent's folder instead");
        }
        let is_kind_of_text = declared.starts_with("text/") && declared.len() <= MAX_NAME;
        Ok(if is_kind_of_text { declared } else { "text/plain" }.into())
    }
}

fn image_type(content: &[u8]) -> Option<&'static str> {
    match content {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}
