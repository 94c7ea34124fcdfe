//! What a browser sends: its theme, what it shows already, and its forms.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use towline_app::App;
use towline_identity::{Access, Caller, Refusal, Scope};

use super::credentials::{COOKIE_MAX_AGE, Identity, cookies};
use crate::{Context, Problem, body, header_text};

const THEME_COOKIE: &str = "towline-theme";
/// How many of the parts that a browser says it shows are heeded.
const MAX_SHOWN: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Theme {
    System,
    Light,
    Dark,
}

impl Theme {
    pub(super) const ALL: [Self; 3] = [Self::System, Self::Light, Self::Dark];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::Light => "light",
            Self::Dark => "dark",
        }
    }

    pub(super) fn named(name: &str) -> Self {
        Self::ALL.into_iter().find(|theme| theme.name() == name).unwrap_or(Self::System)
    }

    pub(super) fn of(headers: &HeaderMap) -> Self {
        match cookies(headers).find(|(name, _)| *name == THEME_COOKIE) {
            Some((_, value)) => Self::named(value),
            None => Self::System,
        }
    }

    pub(super) fn cookie(self) -> String {
        format!("{THEME_COOKIE}={}; Path=/; Max-Age={COOKIE_MAX_AGE}; HttpOnly; SameSite=Lax", self.name())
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
        let app = context.app.clone();
        let identity = parts.extensions.remove::<Identity>().ok_or(Refusal::NoKey)?;
        let access = identity?;
        let shown = header_text::get_lossy(&parts.headers, "x-shown");
        let is_new_page = shown.is_none() && parts.method == Method::GET;
        let cursor = if is_new_page { Some(app.events.follow(&access.caller, None).await?.cursor()) } else { None };
        let shown = shown.unwrap_or_default().split_whitespace().take(MAX_SHOWN).map(Into::into).collect();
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

    /// A field's trimmed text, unless it was left empty.
    pub(super) fn non_empty(&self, name: &str) -> Option<String> {
        self.get(name).map(str::trim).filter(|value| !value.is_empty()).map(Into::into)
    }
}

impl FromRequest<Arc<Context>> for Fields {
    type Rejection = Problem;

    async fn from_request(request: Request, context: &Arc<Context>) -> Result<Self, Problem> {
        let (parts, body) = request.into_parts();
        let body = body::read(&parts.headers, body, context.limits.message, context.limits.stall).await?;
        let mut fields = Vec::new();
        for (name, value) in url::form_urlencoded::parse(&body) {
            fields.push((name.into_owned(), value.replace("\r\n", "\n")));
        }
        Ok(Self(fields))
    }
}
