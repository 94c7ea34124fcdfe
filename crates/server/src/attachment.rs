//! Serves a file that somebody has attached, so that a browser shows it and never runs it.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use towline_agents::AttachmentInfo;

/// An image's type was read from its contents. A text's type is its sender's word, and so is not passed on.
pub(crate) fn response(info: &AttachmentInfo, content: Vec<u8>) -> Response {
    let media_type = if info.is_image() { info.media_type.as_str() } else { "text/plain; charset=utf-8" };
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'; sandbox"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, content).into_response()
}
