//! What a browser sends: its theme, what it shows already, and its forms.

use std::borrow::Cow;
use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use towline_app::App;
use towline_gate::{Access, Caller, Refusal, Scope};

use super::credentials::{COOKIE_LIFE, Identity, cookies};
use crate::{Context, Problem};

const THEME: &str = "towline-theme";

/// One of `Theme::ALL`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Theme(pub(super) &'static str);

impl Theme {
    pub(super) const ALL: [Self; 3] = [Self("system"), Self("light"), Self("dark")];

    pub(super) fn named(name: &str) -> Self {
        Self::ALL.into_iter().find(|theme| theme.0 == name).unwrap_or(Self::ALL[0])
    }

    pub(super) fn of(headers: &HeaderMap) -> Self {
        Self::named(cookies(headers).find(|(name, _)| *name == THEME).map_or("", |(_, value)| value))
    }

    pub(super) fn cookie(self) -> String {
        format!("{THEME}={}; Path=/; Max-Age={COOKIE_LIFE}; HttpOnly; SameSite=Lax", self.0)
    }
}

/// A browser that is signed in.
pub(super) struct Device {
    pub(super) app: Arc<App>,
    pub(super) access: Arc<Access>,
    pub(super) theme: Theme,
    /// The `data-shown` of each part of the page that is being fetched again.
    pub(super) shown: Vec<String>,
    /// Where the events stood before anything was read for a new page.
    pub(super) cursor: Option<String>,
}

impl Device {
    pub(super) fn may(&self, scope: Scope) -> bool {
        self.scopes.contains(&scope)
    }

    pub(super) fn shows(&self, part: &str) -> bool {
        self.shown.iter().any(|shown| shown == part)
    }
}

impl std::ops::Deref for Device {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.access.caller
    }
}

impl FromRequestParts<Arc<Context>> for Device {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, context: &Arc<Context>) -> Result<Self, Problem> {
        let (app, access) = (context.app.clone(), parts.extensions.remove::<Identity>().ok_or(Refusal::NoKey)??);
        let shown = parts.headers.get("x-shown").map(|parts| parts.to_str().unwrap_or_default());
        let cursor = match shown {
            None if parts.method == Method::GET => Some(app.events(&access.caller, None).await?.cursor()),
            _ => None,
        };
        let shown = shown.unwrap_or_default().split_whitespace().take(100).map(Into::into).collect();
        Ok(Self { app, access, theme: Theme::of(&parts.headers), shown, cursor })
    }
}

/// A form's fields, with line ends as they were typed and not as a browser sends them.
pub(super) struct Fields(pub(super) Vec<(String, String)>);

impl Fields {
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(field, _)| field == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn text(&self, name: &str) -> String {
        self.get(name).unwrap_or_default().into()
    }

    /// `None` if it was left empty.
    pub(super) fn filled(&self, name: &str) -> Option<String> {
        self.get(name).map(str::trim).filter(|value| !value.is_empty()).map(Into::into)
    }
}

impl FromRequest<Arc<Context>> for Fields {
    type Rejection = Problem;

    async fn from_request(request: Request, context: &Arc<Context>) -> Result<Self, Problem> {
        let (parts, body) = request.into_parts();
        let body = crate::body::read(&parts.headers, body, context.limits.message, context.limits.stall).await?;
        let field = |(name, value): (Cow<str>, Cow<str>)| (name.into(), value.replace("\r\n", "\n"));
        Ok(Self(url::form_urlencoded::parse(&body).map(field).collect()))
    }
}

pub(super) fn invalid(detail: impl Into<String>) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, detail)
}
