//! Keys and paired devices. A token or a link is in the answer to its form, and on no page.

use axum::extract::Path;
use axum::response::{Html, IntoResponse};
use maud::{Markup, html};
use qrcode::{Color, EcLevel, QrCode};
use towline_app::{CreatedKey, KeyRequest, PairingRequest};
use towline_identity::{Key, Role};

use super::{DEVICES, KEYS};
use crate::Problem;
use crate::console::device::{Device, Fields};
use crate::console::layout::redirect;
use crate::console::{Reply, show};

pub(super) async fn devices(device: Device) -> Reply {
    let roles = ["operator", "approver", "viewer", "admin"];
    let mut keys = device.app.keys.list(&device)?;
    keys.retain(|key| key.device.is_some());
    let body = html! {
        (form(DEVICES.path, "Pair another device", &roles, "Make a link"))
        (list(&device, "Paired devices", &keys))
    };
    super::page(&device, DEVICES, body).await
}

pub(super) async fn keys(device: Device) -> Reply {
    let roles = ["agent", "viewer", "approver", "operator", "admin"];
    let mut keys = device.app.keys.list(&device)?;
    keys.retain(|key| key.device.is_none());
    let body = html! {
        (form(KEYS.path, "New key", &roles, "Create"))
        (list(&device, "Keys", &keys))
    };
    super::page(&device, KEYS, body).await
}

fn form(path: &str, title: &str, roles: &[&str], label: &str) -> Markup {
    html! {
        form #new .card method="post" action=(path) data-into="secret" data-keep {
            h2 { (title) }
            div.fields {
                label { "Name" input name="name" autocomplete="off" autocapitalize="off" spellcheck="false"; }
                label { "Role" select name="role" { @for role in roles { option { (role) } } } }
                button.primary { (label) }
            }
            div #secret aria-live="polite" {}
        }
    }
}

fn list(device: &Device, title: &str, keys: &[Key]) -> Markup {
    html! {
        section.card {
            h2 { (title) }
            div #keys .entries data-steady { @for key in keys { (row(device, key)) } }
        }
    }
}

fn row(device: &Device, key: &Key) -> Markup {
    let name = &key.name;
    let question = format!("Revoke {name}? This can't be undone.");
    html! {
        div.entry id=(key.id) {
            div {
                p {
                    strong { (name) }
                    @if *name == device.name { " " (show::badge("this device")) }
                }
                small {
                    (show::role(&key.scopes)) " · "
                    @if let Some(description) = &key.device { (description) " · " }
                    (show::ago(key.created_at))
                    @if let Some(at) = key.terms.expires_at { " · ends " (show::ago(at)) }
                }
            }
            (show::post_button(&format!("/settings/keys/{name}/revoke"), "Revoke", Some(&question)))
        }
    }
}

fn role(fields: &Fields) -> Result<Option<Role>, Problem> {
    let Some(name) = fields.non_empty("role") else { return Ok(None) };
    let role = name.parse().map_err(|_| Problem::bad_request("choose one of the roles"))?;
    Ok(Some(role))
}

pub(super) async fn create(device: Device, fields: Fields) -> Reply {
    let name = fields.non_empty("name").unwrap_or_default();
    let request = KeyRequest { name, role: role(&fields)?, ..KeyRequest::default() };
    let CreatedKey { key, token } = device.app.keys.create(&device, request).await?;
    let shown = html! { p { "The token of " strong { (key.name) } " is shown this once:" } pre.secret { (token) } };
    Ok(Html(shown.into_string()).into_response())
}

pub(super) async fn pair(device: Device, fields: Fields) -> Reply {
    let request = PairingRequest { name: fields.non_empty("name"), role: role(&fields)? };
    let pairing = device.app.devices.pair(&device, request).await?;
    let shown = html! {
        p { "This link signs one browser in, within ten minutes:" }
        pre.secret { (pairing.url) }
        @if pairing.local_url.is_some() {
            (qr_code(&pairing.url)?)
        } @else {
            p.note {
                "It works only on the daemon's machine. For a phone, put an HTTPS tunnel in front and set "
                code { "public_url" } "."
            }
        }
    };
    Ok(Html(shown.into_string()).into_response())
}

fn qr_code(url: &str) -> Result<Markup, Problem> {
    let code = QrCode::with_error_correction_level(url, EcLevel::M)
        .map_err(|error| Problem::bad_request(format!("public_url makes no QR code: {error}")))?;
    let width = code.width();
    let mut squares = String::new();
    for (index, colour) in code.to_colors().into_iter().enumerate() {
        if colour == Color::Dark {
            squares += &format!("M{} {}h1v1h-1z", index % width, index / width);
        }
    }
    // A scanner needs a margin of four squares on each side.
    let side = width + 8;
    Ok(html! {
        svg.qr viewBox={ "-4 -4 " (side) " " (side) } role="img" aria-label="The link as a QR code" {
            path d=(squares) {}
        }
    })
}

pub(super) async fn revoke(device: Device, Path(name): Path<String>) -> Reply {
    let key = device.app.keys.revoke(&device, &name).await?;
    redirect(if key.device.is_some() { DEVICES.path } else { KEYS.path })
}
