//! Reads a header as text.

use axum::http::HeaderMap;
use axum::http::header::AsHeaderName;

/// The first value of a header, unless it is missing or is not ASCII.
pub(crate) fn get(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// The same, except that a value that is not ASCII still counts as present, and reads as empty.
pub(crate) fn get_lossy(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    Some(headers.get(name)?.to_str().unwrap_or_default())
}

/// Whether the first value of a header has `text` in it.
pub(crate) fn contains(headers: &HeaderMap, name: impl AsHeaderName, text: &str) -> bool {
    get(headers, name).is_some_and(|value| value.contains(text))
}
