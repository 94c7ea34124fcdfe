//! The frame around every page.

use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::{DOCTYPE, Markup, html};

use super::device::{Device, Theme};
use super::{Reply, assets};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tab {
    Inbox,
    Activity,
    Runs,
    Agents,
    Tools,
    Plans,
    Settings,
}

impl Tab {
    const ALL: [Self; 7] =
        [Self::Inbox, Self::Activity, Self::Runs, Self::Agents, Self::Tools, Self::Plans, Self::Settings];

    fn path(self) -> &'static str {
        match self {
            Self::Inbox => "/",
            Self::Activity => "/activity",
            Self::Runs => "/runs",
            Self::Agents => "/agents",
            Self::Tools => "/tools",
            Self::Plans => "/plans",
            Self::Settings => "/settings",
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Inbox => "Inbox",
            Self::Activity => "Activity",
            Self::Runs => "Runs",
            Self::Agents => "Agents",
            Self::Tools => "Tools",
            Self::Plans => "Plans",
            Self::Settings => "Settings",
        }
    }

    /// The events that change its pages, besides those of approvals.
    fn follows(self) -> &'static str {
        match self {
            Self::Runs => "run-status",
            Self::Agents => "agent-status message-update task-status",
            Self::Tools => "server-status",
            Self::Plans => "prp-update",
            Self::Inbox | Self::Activity | Self::Settings => "",
        }
    }

    pub(super) fn icon(self) -> Markup {
        icon(match self {
            Self::Inbox => "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 2.5h5L16 13h5",
            Self::Activity => "M3 12h4l3-7 4 14 3-7h4",
            Self::Runs => "M5 4h14a2 2 0 012 2v12a2 2 0 01-2 2H5a2 2 0 01-2-2V6a2 2 0 012-2zM7 9l3 3-3 3M13 15h4",
            Self::Agents => "M7 8h10a3 3 0 013 3v6a3 3 0 01-3 3H7a3 3 0 01-3-3v-6a3 3 0 013-3zM12 8V4h2M9 13v2M15 13v2",
            Self::Tools => "M9 3v5M15 3v5M6 8h12v3a6 6 0 01-12 0zM12 17v4",
            Self::Plans => "M3.5 7l2 2L9 5M3.5 17l2 2L9 15M13 7h8M13 12h5M13 17h8",
            Self::Settings => {
                "M3 7h10M19 7h2M3 17h2M11 17h10M16 4a3 3 0 100 6 3 3 0 000-6zM8 14a3 3 0 100 6 3 3 0 000-6z"
            }
        })
    }
}

pub(super) fn icon(path: &str) -> Markup {
    html! { svg.icon viewBox="0 0 24 24" aria-hidden="true" { path d=(path) {} } }
}

pub(super) struct Page<'a> {
    tab: Tab,
    title: &'a str,
    /// The page is fetched again after this many seconds, for the changes that no event tells of.
    refresh_seconds: u32,
    /// The page is as high as the screen, and a part of it scrolls.
    is_full_height: bool,
    follows: &'static str,
}

impl<'a> Page<'a> {
    pub(super) fn new(tab: Tab, title: &'a str) -> Self {
        Self { tab, title, refresh_seconds: 30, is_full_height: false, follows: tab.follows() }
    }

    /// Has it follow these events in place of its tab's.
    pub(super) fn following(self, events: &'static str) -> Self {
        Self { follows: events, ..self }
    }

    pub(super) fn refresh_every(self, seconds: u32) -> Self {
        Self { refresh_seconds: seconds, ..self }
    }

    pub(super) fn full_height(self) -> Self {
        Self { is_full_height: true, ..self }
    }

    pub(super) async fn show(self, device: &Device, body: Markup) -> Reply {
        let pending = device.app.approvals.pending_count(device).await?;
        Ok(self.render(device, pending, body))
    }

    /// `pending` is how many approvals wait for a decision.
    fn render(&self, device: &Device, pending: i64, body: Markup) -> Response {
        let title = if pending > 0 { format!("({pending}) {}", self.title) } else { self.title.into() };
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            header.frame {
                (brand())
                p #line role="status" data-state="connecting" { "Connecting" }
                nav #tabs aria-label="Sections" {
                    @for tab in Tab::ALL {
                        a href=(tab.path()) aria-current=[(tab == self.tab).then_some("page")] {
                            (tab.icon())
                            span { (tab.label()) }
                            @if tab == Tab::Inbox && pending > 0 { b.count { (pending) } }
                        }
                    }
                }
            }
            main #main .fills[self.is_full_height] tabindex="-1"
                data-follows=(self.follows) data-every=(self.refresh_seconds)
                data-cursor=[&device.cursor] data-version=(*assets::VERSION) { (body) }
            div #toast hidden { p role="alert" {} button type="button" { "Dismiss" } }
            script type="module" src=(assets::url("main.js")) {}
        };
        document(device.theme, &title, body)
    }
}

/// A page with no tabs, for a browser that may not be signed in.
pub(super) fn standalone(theme: Theme, title: &str, body: Markup) -> Response {
    document(theme, title, html! { main.alone { (brand()) div.card { h1 { (title) } (body) } } })
}

/// Stands in for any page until its script has fetched the real one. It is the same for everyone.
pub(super) fn opener() -> Response {
    let page = html! {
        (DOCTYPE)
        noscript { p { "The console needs JavaScript." } }
        script src=(assets::url("open.js")) {}
    };
    Html(page.into_string()).into_response()
}

/// The answer to a form that has done its work.
pub(super) fn redirect(path: &str) -> Reply {
    Ok(Redirect::to(path).into_response())
}

fn brand() -> Markup {
    html! { a.brand href="/" { img src=(assets::url("icon.svg")) alt="" width="28" height="28"; "Towline" } }
}

fn document(theme: Theme, title: &str, body: Markup) -> Response {
    const VIEWPORT: &str =
        "width=device-width, initial-scale=1, viewport-fit=cover, interactive-widget=resizes-content";
    const LIGHT: &str = "#ffffff";
    const DARK: &str = "#17151f";
    let page = html! {
        (DOCTYPE)
        html lang="en" data-theme=(theme.name()) {
            head {
                meta charset="utf-8";
                meta name="viewport" content=(VIEWPORT);
                @match theme {
                    Theme::Light => { meta name="theme-color" content=(LIGHT); }
                    Theme::Dark => { meta name="theme-color" content=(DARK); }
                    Theme::System => {
                        meta name="theme-color" content=(LIGHT) media="(prefers-color-scheme: light)";
                        meta name="theme-color" content=(DARK) media="(prefers-color-scheme: dark)";
                    }
                }
                title { (title) " · Towline" }
                @for name in ["base.css", "parts.css", "pages.css"] {
                    link rel="stylesheet" href=(assets::url(name));
                }
                link rel="icon" href=(assets::url("icon.svg"));
                link rel="apple-touch-icon" href=(assets::url("icon.png"));
                link rel="manifest" href=(assets::url("app.webmanifest"));
            }
            body { (body) }
        }
    };
    Html(page.into_string()).into_response()
}
