//! The files that pages load, which are part of the binary. Their URLs hold a hash of all, so they are cached for good.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use axum::routing::get;

use super::{Reply, Routes};
use crate::Problem;

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_bytes!(concat!("assets/", $name)))),*] };
}

const FILES: &[(&str, &[u8])] = files![
    "base.css",
    "parts.css",
    "pages.css",
    "open.js",
    "pair.js",
    "secret.js",
    "download.js",
    "drafts.js",
    "main.js",
    "live.js",
    "morph.js",
    "forms.js",
    "network.js",
    "output.js",
    "terminal.js",
    "icon.svg",
    "icon.png",
    "app.webmanifest"
];

pub(super) static VERSION: LazyLock<String> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    FILES.hash(&mut hasher);
    format!("{:x}", hasher.finish())
});

pub(super) fn url(name: &str) -> String {
    format!("/assets/{}/{name}", *VERSION)
}

pub(super) fn routes() -> Routes {
    Router::new().route("/assets/{version}/{name}", get(file))
}

async fn file(Path((version, name)): Path<(String, String)>) -> Reply {
    let Some((_, bytes)) = FILES.iter().find(|(known, _)| *known == name) else {
        return Err(Problem::new(StatusCode::NOT_FOUND, "there is no such file; load the page again"));
    };
    let content_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("png") => "image/png",
        _ => "application/manifest+json",
    };
    let caching = if version == *VERSION { "max-age=31536000, immutable" } else { "no-cache" };
    Ok(([(CONTENT_TYPE, content_type), (CACHE_CONTROL, caching)], *bytes).into_response())
}
