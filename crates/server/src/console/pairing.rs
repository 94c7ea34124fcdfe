//! Signing in. Opening a link only shows a button, so whatever fetches it for a preview does not use it up.

use axum::Router;
use axum::http::header::{SET_COOKIE, USER_AGENT};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use maud::html;
use serde::Deserialize;

use super::credentials::{self, Secret};
use super::device::{Fields, Theme, invalid};
use super::{Reply, Routes, assets, layout, show};
use crate::body::Query;
use crate::{Problem, State};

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
        p { "Run " code { "towline pair" } " where the daemon runs. Then open the link that it prints, or paste it here." }
        form.stack action="/pair" {
            label { "Link" input name="code" required autocomplete="off" autocapitalize="off" spellcheck="false"; }
            button.primary { "Continue" }
        }
    };
    layout::alone(theme, "Sign in", body)
}

fn spent(error: towline_app::Error) -> Problem {
    match error {
        towline_app::Error::NotFound(detail) => Problem::new(StatusCode::GONE, detail),
        other => other.into(),
    }
}

async fn offer(context: State, headers: HeaderMap, Query(link): Query<Link>) -> Reply {
    let scopes = context.app.invitation(link.code()).await.map_err(spent)?;
    let body = html! {
        p { "This browser will be signed in as " strong { (show::role(&scopes)) } ", until you sign out or its key is revoked." }
        @if credentials::has_cookie(&headers) { p { "If it is signed in here already, that ends its present key." } }
        form.stack method="post" {
            input #secret type="hidden" name="secret";
            button #sign-in .primary disabled { "Sign in" }
        }
        p #needs .note { "Signing in needs JavaScript, and permission to store site data." }
        script type="module" src=(assets::url("pair.js")) {}
    };
    Ok(layout::alone(Theme::of(&headers), "Pair this device", body))
}

async fn accept(context: State, headers: HeaderMap, Query(link): Query<Link>, fields: Fields) -> Reply {
    let app = &context.app;
    let secret = fields.get("secret").and_then(Secret::parse);
    let secret = secret.ok_or_else(|| invalid("open the link in a browser with JavaScript, and sign in there"))?;
    let agent = headers.get(USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or_default();
    let cookie = towline_gate::new_token();
    app.sign_in(link.code().into(), describe(agent), secret.token(&cookie)).await.map_err(spent)?;
    if let Ok(earlier) = secret.device(app, &headers)
        && let Err(error) = app.sign_out(&earlier.caller).await
    {
        tracing::warn!(key = earlier.caller.name, %error, "could not revoke the key that a device had before");
    }
    Ok(([(SET_COOKIE, secret.set_cookie(app, &headers, &cookie))], Redirect::to("/")).into_response())
}

/// Browsers name those that they descend from too, so the first that fits counts.
fn describe(agent: &str) -> towline_gate::Device {
    let systems = [
        ("iPhone", "iphone"),
        ("iPad", "ipad"),
        ("Android", "android"),
        ("Windows", "windows"),
        ("Mac", "mac"),
        ("Linux", "linux"),
    ];
    let browsers = [
        ("Edg", "Edge"),
        ("Firefox", "Firefox"),
        ("FxiOS", "Firefox"),
        ("Chrom", "Chrome"),
        ("CriOS", "Chrome"),
        ("Safari", "Safari"),
    ];
    let (system, name) =
        systems.into_iter().find(|(mark, _)| agent.contains(mark)).unwrap_or(("an unknown system", "device"));
    let browser = browsers.into_iter().find(|(mark, _)| agent.contains(mark)).map_or("A browser", |(_, name)| name);
    towline_gate::Device { name, description: format!("{browser} on {system}") }
}
