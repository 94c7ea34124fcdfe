//! Signing in. Opening a link only shows a button, so whatever fetches it for a preview does not use it up.

use axum::Router;
use axum::http::header::{SET_COOKIE, USER_AGENT};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use maud::html;
use serde::Deserialize;

use super::credentials::{self, Secret};
use super::device::{Fields, Theme};
use super::{Reply, Routes, assets, layout, show};
use crate::body::Query;
use crate::{Problem, State, header_text};

pub(super) fn routes() -> Routes {
    Router::new().route("/pair", get(offer).post(accept))
}

#[derive(Deserialize)]
struct Link {
    #[serde(default)]
    code: String,
}

impl Link {
    /// A whole link may have been pasted in.
    fn code(&self) -> &str {
        self.code.rsplit('=').next().unwrap_or_default().trim()
    }
}

pub(super) fn signed_out(theme: Theme) -> Response {
    let body = html! {
        p {
            "Run " code { "towline pair" } " where the daemon runs. "
            "Then open the link that it prints, or paste it here."
        }
        form.stack action="/pair" {
            label {
                "Link"
                input name="code" required autocomplete="off" autocapitalize="off" spellcheck="false";
            }
            button.primary { "Continue" }
        }
    };
    layout::standalone(theme, "Sign in", body)
}

/// A link that is not found has been used or has expired.
fn link_problem(error: towline_base::Error) -> Problem {
    match error {
        towline_base::Error::NotFound(detail) => Problem::new(StatusCode::GONE, detail),
        other => other.into(),
    }
}

async fn offer(context: State, headers: HeaderMap, Query(link): Query<Link>) -> Reply {
    let scopes = context.app.devices.invitation(link.code()).await.map_err(link_problem)?;
    let body = html! {
        p {
            "This browser will be signed in as " strong { (show::role(&scopes)) }
            ", until you sign out or its key is revoked."
        }
        @if credentials::has_cookie(&headers) {
            p { "If it is signed in here already, that ends its present key." }
        }
        form.stack method="post" {
            input #secret type="hidden" name="secret";
            button #sign-in .primary disabled { "Sign in" }
        }
        p #needs .note { "Signing in needs JavaScript, and permission to store site data." }
        script type="module" src=(assets::url("pair.js")) {}
    };
    Ok(layout::standalone(Theme::of(&headers), "Pair this device", body))
}

async fn accept(context: State, headers: HeaderMap, Query(link): Query<Link>, fields: Fields) -> Reply {
    let app = &context.app;
    let Some(secret) = fields.get("secret").and_then(Secret::parse) else {
        return Err(Problem::bad_request("open the link in a browser with JavaScript, and sign in there"));
    };
    let user_agent = header_text::get(&headers, USER_AGENT).unwrap_or_default();
    let cookie = towline_identity::new_token();
    app.devices.sign_in(link.code().into(), describe(user_agent), secret.token(&cookie)).await.map_err(link_problem)?;
    if let Ok(earlier) = secret.device(app, &headers)
        && let Err(error) = app.devices.sign_out(&earlier.caller).await
    {
        tracing::warn!(key = earlier.caller.name, %error, "could not revoke the key that a device had before");
    }
    let set_cookie = secret.set_cookie(app, &headers, &cookie);
    Ok(([(SET_COOKIE, set_cookie)], Redirect::to("/")).into_response())
}

/// Each system as a User-Agent names it, and the name that its device's key gets.
const SYSTEMS: [(&str, &str); 6] = [
    ("iPhone", "iphone"),
    ("iPad", "ipad"),
    ("Android", "android"),
    ("Windows", "windows"),
    ("Mac", "mac"),
    ("Linux", "linux"),
];

/// Each browser as a User-Agent names it, and as a person does.
const BROWSERS: [(&str, &str); 6] = [
    ("Edg", "Edge"),
    ("Firefox", "Firefox"),
    ("FxiOS", "Firefox"),
    ("Chrom", "Chrome"),
    ("CriOS", "Chrome"),
    ("Safari", "Safari"),
];

/// Browsers name those that they descend from too, so the first that fits counts.
fn describe(user_agent: &str) -> towline_identity::Device {
    let system = SYSTEMS.into_iter().find(|(token, _)| user_agent.contains(token));
    let (system, key_name) = system.unwrap_or(("an unknown system", "device"));
    let browser = BROWSERS.into_iter().find(|(token, _)| user_agent.contains(token));
    let browser = browser.map_or("A browser", |(_, name)| name);
    towline_identity::Device { name: key_name, description: format!("{browser} on {system}") }
}
