//! Lets every column hold any text, although PostgreSQL refuses the character NUL.
//!
//! A text that holds one is stored as a mark and a JSON string, and is read back as it was. That happens to each
//! argument and each row of every statement, so no query has to think of it. It is the same on both databases.

use std::sync::Arc;

use sqlx::any::{AnyArguments, AnyRow};
use sqlx_core::any::AnyValueKind;

/// U+FDD0 is a noncharacter, which Unicode sets aside for a program's own use. The number is this format's version.
const MARK: &str = "\u{fdd0}1:";

pub(crate) fn encode(arguments: &mut AnyArguments) {
    for value in &mut arguments.values.0 {
        if let Some(text) = text_of(value)
            && (text.contains('\0') || text.starts_with(MARK))
        {
            *value = AnyValueKind::Text(Arc::new(format!("{MARK}{}", serde_json::Value::from(text))));
        }
    }
}

pub(crate) fn decode(row: &mut AnyRow) {
    for value in &mut row.values {
        // A text that only looks marked was stored before there was a mark, and stays as it is.
        if let Some(quoted) = text_of(&value.kind).and_then(|text| text.strip_prefix(MARK))
            && let Ok(text) = serde_json::from_str(quoted)
        {
            value.kind = AnyValueKind::Text(Arc::new(text));
        }
    }
}

fn text_of(value: &AnyValueKind) -> Option<&str> {
    match value {
        AnyValueKind::Text(text) => Some(text),
        AnyValueKind::TextSlice(text) => Some(text),
        _ => None,
    }
}
