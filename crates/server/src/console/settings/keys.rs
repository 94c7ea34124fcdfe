//! Keys and paired devices. A token or a link is in the answer to its form, and on no page.

use axum::extract::Path;
use axum::response::{Html, IntoResponse};
use maud::{Markup, html};
use qrcode::{Color, EcLevel, QrCode};
use towline_app::{CreatedKey, KeyRequest, PairingRequest};
use towline_gate::{Key, Role};

use crate::Problem;
use crate::console::device::{Device, Fields, invalid};
use crate::console::layout::back_to;
use crate::console::{Reply, show};

pub(super) async fn devices(device: Device) -> Reply {
    let form =
        form("/settings/devices", "Pair another device", &["operator", "approver", "viewer", "admin"], "Make a link");
    super::page(&device, 1, html! { (form) (list(&device, "Paired devices", true)?) }).await
}

pub(super) async fn keys(device: Device) -> Reply {
    let form = form("/settings/keys", "New key", &["agent", "viewer", "approver", "operator", "admin"], "Create");
    super::page(&device, 2, html! { (form) (list(&device, "Keys", false)?) }).await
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

fn list(device: &Device, title: &str, paired: bool) -> Result<Markup, Problem> {
    let keys = device.app.keys(device)?;
    Ok(html! {
        section.card {
            h2 { (title) }
            div #keys .entries data-steady {
                @for Key { id, name, scopes, created_at, device: what, terms, .. } in keys.iter().filter(|key| key.device.is_some() == paired) {
                    div.entry id=(id) {
                        div {
                            p { strong { (name) } @if *name == device.name { " " (show::badge("this device")) } }
                            small { (show::role(scopes)) " · " @if let Some(what) = what { (what) " · " } (show::ago(*created_at)) @if let Some(at) = terms.expires_at { " · ends " (show::ago(at)) } }
                        }
                        (show::action(&format!("/settings/keys/{name}/revoke"), "Revoke", Some(&format!("Revoke {name}? This can't be undone."))))
                    }
                }
            }
        }
    })
}

fn role(fields: &Fields) -> Result<Option<Role>, Problem> {
    fields.filled("role").map(|role| role.parse()).transpose().map_err(|_| invalid("choose one of the roles"))
}

pub(super) async fn create(device: Device, fields: Fields) -> Reply {
    let request =
        KeyRequest { name: fields.filled("name").unwrap_or_default(), role: role(&fields)?, ..KeyRequest::default() };
    let CreatedKey { key, token } = device.app.create_key(&device, request).await?;
    let shown = html! { p { "The token of " strong { (key.name) } " is shown this once:" } pre.secret { (token) } };
    Ok(Html(shown.into_string()).into_response())
}

pub(super) async fn pair(device: Device, fields: Fields) -> Reply {
    let pairing =
        device.app.pair(&device, PairingRequest { name: fields.filled("name"), role: role(&fields)? }).await?;
    let shown = html! {
        p { "This link signs one browser in, within ten minutes:" }
        pre.secret { (pairing.url) }
        @match pairing.local_url {
            Some(_) => (code(&pairing.url)?),
            None => p.note { "It works only on the daemon's machine. For a phone, put an HTTPS tunnel in front and set " code { "public_url" } "." },
        }
    };
    Ok(Html(shown.into_string()).into_response())
}

fn code(url: &str) -> Result<Markup, Problem> {
    let code = QrCode::with_error_correction_level(url, EcLevel::M)
        .map_err(|error| invalid(format!("public_url makes no QR code: {error}")))?;
    let (width, modules) = (code.width(), code.to_colors().into_iter().enumerate());
    let dark = modules
        .filter(|(_, colour)| *colour == Color::Dark)
        .map(|(at, _)| format!("M{} {}h1v1h-1z", at % width, at / width));
    Ok(html! {
        svg.qr viewBox={ "-4 -4 " (width + 8) " " (width + 8) } role="img" aria-label="The link as a QR code" { path d=(String::from_iter(dark)) {} }
    })
}

pub(super) async fn revoke(device: Device, Path(name): Path<String>) -> Reply {
    back_to(if device.app.revoke_key(&device, &name).await?.device.is_some() {
        "/settings/devices"
    } else {
        "/settings/keys"
    })
}
