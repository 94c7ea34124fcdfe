//! Settings: this device, and what is allowed for a while.

mod audit;
mod keys;

use axum::Router;
use axum::extract::Path;
use axum::http::HeaderMap;
use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};
use maud::{Markup, Render, html};
use towline_gate::Scope;

use super::credentials::Secret;
use super::device::{Device, Fields, Theme};
use super::layout::{Page, Tab, back_to};
use super::{Reply, Routes, show};

pub(super) fn routes() -> Routes {
    Router::new()
        .route("/settings", get(general))
        .route("/settings/theme", post(choose_theme))
        .route("/settings/sign-out", post(sign_out))
        .route("/settings/grants/{id}/revoke", post(revoke_grant))
        .route("/settings/devices", get(keys::devices).post(keys::pair))
        .route("/settings/keys", get(keys::keys).post(keys::create))
        .route("/settings/keys/{name}/revoke", post(keys::revoke))
        .route("/settings/audit", get(audit::list).post(audit::verify))
}

const VIEWS: [(&str, &str); 4] = [
    ("/settings", "General"),
    ("/settings/devices", "Devices"),
    ("/settings/keys", "Keys"),
    ("/settings/audit", "Audit"),
];

/// The page with this place in `VIEWS`.
async fn page(device: &Device, view: usize, body: Markup) -> Reply {
    let views = html! { @if device.may(Scope::Admin) { (show::switch(&VIEWS, view)) } };
    let body = html! { div.narrow { (show::heading(None, "Settings", views)) (body) } };
    Page::new(Tab::Settings, VIEWS[view].1).show(device, body).await
}

async fn general(device: Device) -> Reply {
    let (status, grants) = (device.app.status(&device).await?, device.app.grants(&device).await?);
    let body = html! {
        section.card {
            div.top { h2 { "This device" } (show::action("/settings/sign-out", "Sign out", Some("Sign out, and end this device's key?"))) }
            (show::facts([("Key", Some(device.name.render())), ("Role", Some(show::role(&device.scopes).render()))]))
            form.switch method="post" action="/settings/theme" aria-label="Theme" data-go {
                @for theme in Theme::ALL { button name="theme" value=(theme.0) aria-pressed=(theme == device.theme) { (theme.0) } }
            }
            @if !device.may(Scope::Admin) { p.note { "Devices, keys and the audit log need " code { "towline pair --role admin" } "." } }
        }
        section.card {
            h2 { "Allowed without asking" }
            div #grants .entries data-steady {
                @for grant in &grants {
                    div.entry id=(grant.id) {
                        div { p.mono { (show::text(&grant.action)) } p { (show::brief(&grant.covers(), 300)) } small { "for " (grant.caller) " · by " (grant.granted_by) " · ends " (show::ago(grant.expires_at)) } }
                        @if device.may(Scope::Approve) { (show::action(&format!("/settings/grants/{}/revoke", grant.id), "Take back", None)) }
                    }
                }
            }
            p.none { "Nothing. When you approve, you can allow that action for an hour." }
        }
        section.card {
            div.top { h2 { "Daemon" } (show::badge(&show::name(status.status))) }
            (show::facts([
                ("Version", Some(status.version.render())),
                ("Started", Some(show::ago(status.started_at))),
                ("Failing", (!status.degraded.is_empty()).then(|| status.degraded.join(", ").render())),
                ("API", Some(html! { a href="/docs" { "Reference" } })),
            ]))
            @for warning in &status.warnings { p.notice.warn { (show::sentence(warning)) } }
        }
    };
    page(&device, 0, body).await
}

async fn choose_theme(_: Device, fields: Fields) -> Reply {
    Ok(([(SET_COOKIE, Theme::named(&fields.text("theme")).cookie())], Redirect::to("/settings")).into_response())
}

async fn sign_out(device: Device, headers: HeaderMap) -> Reply {
    device.app.sign_out(&device).await?;
    let removal = Secret::of(&headers)?.set_cookie(&device.app, &headers, "");
    Ok(([(SET_COOKIE, removal)], Redirect::to("/")).into_response())
}

async fn revoke_grant(device: Device, Path(id): Path<String>) -> Reply {
    device.app.revoke_grant(&device, &id).await?;
    back_to("/settings")
}
