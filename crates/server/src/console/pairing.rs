//! Signing in. Opening a link only shows a button, so whatever fetches it for a preview does not use it up.

use axum::Router;
use axum::http::header::{SET_COOKIE, USER_AGENT};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use maud::html;
use serde::Deserialize;

use super::device::{Device, Theme, key_cookie};
use super::{Reply, Routes, layout, show};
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

async fn offer(context: State, known: Result<Device, Problem>, headers: HeaderMap, Query(link): Query<Link>) -> Reply {
    let scopes = context.app.invitation(link.code()).await.map_err(spent)?;
    let body = html! {
        p { "This browser will be signed in as " strong { (show::role(&scopes)) } ", until you sign out or its key is revoked." }
        @if let Ok(device) = &known { p { "That ends its present key, " strong { (device.name) } "." } }
        form.stack method="post" { button.primary { "Sign in" } }
    };
    Ok(layout::alone(Theme::of(&headers), "Pair this device", body))
}

async fn accept(context: State, known: Result<Device, Problem>, headers: HeaderMap, Query(link): Query<Link>) -> Reply {
    let agent = headers.get(USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or_default();
    let token = context.app.sign_in(link.code().into(), describe(agent)).await.map_err(spent)?;
    if let Ok(device) = known
        && let Err(error) = context.app.sign_out(&device).await
    {
        tracing::warn!(key = device.name, %error, "could not revoke the key that a device had before");
    }
    Ok(([(SET_COOKIE, key_cookie(&context.app, &headers, &token))], Redirect::to("/")).into_response())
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
