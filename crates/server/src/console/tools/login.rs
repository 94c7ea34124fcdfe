//! Signing in to a remote server, and the page to which its issuer sends the browser back.

use axum::Router;
use axum::extract::{Path, RawQuery};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use maud::{Markup, html};
use towline_gateway::ServerStatus;
use towline_identity::Scope;
use towline_oauth::{CALLBACK_PATH, DOCUMENT_PATH, Login, LoginState};

use crate::State;
use crate::console::device::{Device, Fields, Theme};
use crate::console::layout::{self, Page, Tab};
use crate::console::show::Link;
use crate::console::{Reply, Routes, show};

pub(super) fn routes() -> Routes {
    Router::new()
        .route("/tools/{server}/login", post(begin))
        .route("/tools/{server}/login/{id}", get(page).post(finish))
        .route("/tools/{server}/logout", post(logout))
        .route(CALLBACK_PATH, get(callback))
        .route(DOCUMENT_PATH, get(document))
}

/// The buttons on a server's tile.
pub(super) fn buttons(device: &Device, server: &ServerStatus) -> Markup {
    let Some(signed_in) = server.signed_in else { return html! {} };
    let name = &server.name;
    let question = format!("Sign out of {name}? No client can use it until someone signs in again.");
    html! {
        @if device.may(Scope::Approve) {
            div.buttons {
                @if signed_in { (show::post_button(&format!("/tools/{name}/logout"), "Sign out", Some(&question))) }
                @if server.wants_sign_in || !signed_in {
                    form id={ "login-" (name) } method="post" action={ "/tools/" (name) "/login" } data-go {
                        button.primary[server.wants_sign_in] { "Sign in" }
                    }
                }
            }
        }
    }
}

async fn begin(device: Device, Path(server): Path<String>) -> Reply {
    let login = device.app.logins.begin(&device, &server).await?;
    layout::redirect(&path(&login))
}

async fn logout(device: Device, Path(server): Path<String>) -> Reply {
    device.app.logins.logout(&device, &server).await?;
    layout::redirect("/tools")
}

async fn finish(device: Device, Path((_, id)): Path<(String, String)>, fields: Fields) -> Reply {
    let login = device.app.logins.finish(&device, &id, &fields.text("url")).await?;
    layout::redirect(&path(&login))
}

fn path(login: &Login) -> String {
    format!("/tools/{}/login/{}", login.server, login.id)
}

async fn page(device: Device, Path((_, id)): Path<(String, String)>) -> Reply {
    let login = device.app.logins.get(&device, &id).await?;
    let title = format!("Sign in to {}", login.server);
    let body = html! {
        (show::heading(Some(Link::new("/tools", "the servers")), &title, html! {}))
        div.card {
            @match &login.url {
                Some(url) => (steps(&login, url)),
                None => (outcome(&login)),
            }
        }
    };
    let page = Page::new(Tab::Tools, &title);
    let page = if login.state == LoginState::Pending { page.refresh_every(2) } else { page };
    page.show(&device, body).await
}

fn steps(login: &Login, url: &str) -> Markup {
    let host = url.split('/').nth(2).unwrap_or_default().rsplit('@').next().unwrap_or_default();
    html! {
        p { "Every client of this Towline will use the account that you sign in with." }
        a.button.primary href=(url) target="_blank" rel="noreferrer" { "Continue at " (show::text(host)) }
        form.stack #paste method="post" action=(path(login)) autocomplete="off" {
            label {
                "If you end on a page that can't be reached, paste its address here"
                input name="url" required autocapitalize="off" spellcheck="false";
            }
            button { "Finish" }
        }
    }
}

fn outcome(login: &Login) -> Markup {
    html! {
        @match (login.state, &login.error) {
            (_, Some(error)) => p.notice.bad { (show::sentence(error)) },
            (LoginState::Done, _) => p { "Towline is signed in to " strong { (login.server) } "." },
            _ => p { "The sign-in is being finished." },
        }
        @if let Some(warning) = &login.warning { p.notice.plain { (show::sentence(warning)) } }
    }
}

async fn callback(context: State, headers: HeaderMap, RawQuery(query): RawQuery) -> Reply {
    let login = context.app.logins.callback(&query.unwrap_or_default()).await?;
    let (status, title) = match login.state {
        LoginState::Failed => (StatusCode::BAD_REQUEST, "Not signed in"),
        LoginState::Done => (StatusCode::OK, "Signed in"),
        LoginState::Pending => (StatusCode::OK, "Signing in"),
    };
    let body = html! { (outcome(&login)) p.note { "You can close this page." } };
    Ok((status, layout::standalone(Theme::of(&headers), title, body)).into_response())
}

async fn document(context: State) -> Reply {
    Ok(axum::Json(context.app.logins.client_document()).into_response())
}
