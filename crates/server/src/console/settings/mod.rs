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
use towline_app::Status;
use towline_gate::Grant;
use towline_identity::Scope;

use super::credentials::Secret;
use super::device::{Device, Fields, Theme};
use super::layout::{Page, Tab, redirect};
use super::show::Link;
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

const GENERAL: Link = Link::new("/settings", "General");
const DEVICES: Link = Link::new("/settings/devices", "Devices");
const KEYS: Link = Link::new("/settings/keys", "Keys");
const AUDIT: Link = Link::new("/settings/audit", "Audit");

/// Shows `body` as one of the views of the settings.
async fn page(device: &Device, view: Link<'_>, body: Markup) -> Reply {
    let views = html! { @if device.may(Scope::Admin) { (show::switch(&[GENERAL, DEVICES, KEYS, AUDIT], view)) } };
    let body = html! { div.narrow { (show::heading(None, "Settings", views)) (body) } };
    Page::new(Tab::Settings, view.label).show(device, body).await
}

async fn general(device: Device) -> Reply {
    let status = device.app.monitor.status(&device).await?;
    let grants = device.app.approvals.grants(&device).await?;
    let body = html! {
        (device_card(&device))
        section.card {
            h2 { "Allowed without asking" }
            div #grants .entries data-steady { @for grant in &grants { (grant_row(&device, grant)) } }
            p.none { "Nothing. When you approve, you can allow that action for an hour." }
        }
        (daemon_card(&status))
    };
    page(&device, GENERAL, body).await
}

fn device_card(device: &Device) -> Markup {
    let facts = [("Key", Some(device.name.render())), ("Role", Some(show::role(&device.scopes).render()))];
    html! {
        section.card {
            div.top {
                h2 { "This device" }
                (show::post_button("/settings/sign-out", "Sign out", Some("Sign out, and end this device's key?")))
            }
            (show::facts(&facts))
            form.switch method="post" action="/settings/theme" aria-label="Theme" data-go {
                @for theme in Theme::ALL {
                    button name="theme" value=(theme.name()) aria-pressed=(theme == device.theme) { (theme.name()) }
                }
            }
            @if !device.may(Scope::Admin) {
                p.note { "Devices, keys and the audit log need " code { "towline pair --role admin" } "." }
            }
        }
    }
}

fn grant_row(device: &Device, grant: &Grant) -> Markup {
    html! {
        div.entry id=(grant.id) {
            div {
                p.mono { (show::text(&grant.action.name())) }
                p { (show::text(&grant.covers)) }
                small {
                    "for " (grant.caller) " · by " (grant.granted_by)
                    @if grant.always { " · until it is taken back" } @else { " · ends " (show::ago(grant.expires_at)) }
                }
            }
            @if device.may(Scope::Approve) {
                (show::post_button(&format!("/settings/grants/{}/revoke", grant.id), "Take back", None))
            }
        }
    }
}

fn daemon_card(status: &Status) -> Markup {
    let failing = if status.degraded.is_empty() { None } else { Some(status.degraded.join(", ").render()) };
    let facts = [
        ("Version", Some(status.version.render())),
        ("Started", Some(show::ago(status.started_at))),
        ("Failing", failing),
        ("API", Some(html! { a href="/docs" { "Reference" } })),
    ];
    html! {
        section.card {
            div.top { h2 { "Daemon" } (show::badge(&show::variant_name(status.status))) }
            (show::facts(&facts))
            @for warning in &status.warnings { p.notice.warn { (show::sentence(warning)) } }
        }
    }
}

async fn choose_theme(_: Device, fields: Fields) -> Reply {
    let theme = Theme::named(&fields.text("theme"));
    Ok(([(SET_COOKIE, theme.cookie())], Redirect::to("/settings")).into_response())
}

async fn sign_out(device: Device, headers: HeaderMap) -> Reply {
    device.app.devices.sign_out(&device).await?;
    let removal = Secret::of(&headers)?.set_cookie(&device.app, &headers, "");
    Ok(([(SET_COOKIE, removal)], Redirect::to("/")).into_response())
}

async fn revoke_grant(device: Device, Path(id): Path<String>) -> Reply {
    device.app.approvals.revoke_grant(&device, &id).await?;
    redirect("/settings")
}
