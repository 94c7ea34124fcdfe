//! How a browser shows that it is a paired device.
//!
//! A browser sends a cookie to every port of its host, so a cookie alone must open nothing. A device's token therefore
//! has two halves. The daemon makes one, and puts it in a cookie that no script can read. The browser makes the other,
//! the *secret*, and keeps it in `localStorage`, which belongs to one port. The console's scripts send it with each
//! request. A browser that follows a link sends only the cookie, and gets `assets/open.js`, which asks again with both.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::header::{ACCEPT, COOKIE, ORIGIN};
use axum::http::{HeaderMap, Method, StatusCode};
use sha2::{Digest, Sha256};
use towline_app::App;
use towline_identity::{Access, Refusal};

use crate::slot::ConnectionSlot;
use crate::{Problem, header_text, socket};

/// The longest that browsers keep a cookie, in seconds.
pub(super) const COOKIE_MAX_AGE: u32 = 400 * 24 * 3600;
const COOKIE_PREFIX: &str = "towline-device-";
/// Makes a browser take the cookie only over HTTPS, and only from this very host.
const SECURE_PREFIX: &str = "__Host-";
const SECRET_HEADER: &str = "x-towline-secret";
/// How many of one request's cookies are tried.
const MAX_COOKIES: usize = 20;

/// The device that a request is from, or why it is from none.
pub(crate) type Identity = Result<Arc<Access>, Problem>;

pub(super) fn cookies(headers: &HeaderMap) -> impl Iterator<Item = (&str, &str)> {
    let all = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    all.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='))
}

/// Whether the browser has been paired with some daemon on this host.
pub(super) fn has_cookie(headers: &HeaderMap) -> bool {
    cookies(headers).any(|(name, _)| name.trim_start_matches(SECURE_PREFIX).starts_with(COOKIE_PREFIX))
}

/// Whether a paired browser is opening a page by itself, and so could not send its secret.
pub(super) fn is_navigation(request: &Request) -> bool {
    let headers = request.headers();
    let wants_page = header_text::contains(headers, ACCEPT, "text/html");
    request.method() == Method::GET && wants_page && has_cookie(headers) && !headers.contains_key(SECRET_HEADER)
}

pub(crate) fn identify(app: &App, slot: &ConnectionSlot, headers: &HeaderMap) -> Identity {
    let access = Secret::of(headers)?.device(app, headers)?;
    Ok(slot.admit(access)?)
}

fn signed_out() -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "this browser is not signed in; \"towline pair\" prints a link")
}

/// The browser's half of a token: 32 random bytes, in hex.
pub(super) struct Secret<'a>(&'a str);

impl<'a> Secret<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let is_valid = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_valid.then_some(Self(text))
    }

    /// A WebSocket can't have headers of its own, so it offers the secret as a subprotocol.
    pub(super) fn of(headers: &'a HeaderMap) -> Result<Self, Problem> {
        let sent = header_text::get(headers, SECRET_HEADER).or_else(|| socket::bearer(headers));
        sent.and_then(Self::parse).ok_or_else(signed_out)
    }

    /// The whole token, given the value of the cookie.
    pub(super) fn token(&self, cookie: &str) -> String {
        format!("{cookie}.{}", self.0)
    }

    /// The device that this secret and one of the cookies in `headers` stand for.
    pub(super) fn device(&self, app: &App, headers: &HeaderMap) -> Identity {
        let own_name = self.cookie_name(app);
        let candidates = cookies(headers).filter(|(name, _)| name.trim_start_matches(SECURE_PREFIX) == own_name);
        for (_, cookie) in candidates.take(MAX_COOKIES) {
            match app.devices.identify(&self.token(cookie)) {
                Err(Refusal::UnknownKey | Refusal::Expired) => {}
                found => return Ok(found?),
            }
        }
        Err(signed_out())
    }

    /// All ports of a host share its cookies, so the name tells apart both the daemons and the ports of each.
    fn cookie_name(&self, app: &App) -> String {
        let installation = app.nodes.installation();
        let fingerprint = hex::encode(&Sha256::digest(self.0)[..4]);
        format!("{COOKIE_PREFIX}{installation}-{fingerprint}")
    }

    /// The `Set-Cookie` that answers a form with these headers. An empty value removes the cookie. It is `Lax`, so that
    /// the link in a notification opens signed in.
    pub(super) fn set_cookie(&self, app: &App, headers: &HeaderMap, value: &str) -> String {
        let is_secure = match headers.get(ORIGIN) {
            Some(origin) => origin.as_bytes().starts_with(b"https:"),
            None => app.config.get().edge.public_url.as_ref().is_some_and(|url| url.origin.starts_with("https:")),
        };
        let name = self.cookie_name(app);
        let max_age = if value.is_empty() { 0 } else { COOKIE_MAX_AGE };
        let cookie = format!("{name}={value}; Path=/; Max-Age={max_age}; HttpOnly; SameSite=Lax");
        if is_secure { format!("{SECURE_PREFIX}{cookie}; Secure") } else { cookie }
    }
}
