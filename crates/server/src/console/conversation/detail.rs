//! All of something that a conversation shows only in part, such as a tool's long output.

use std::ops::Range;

use axum::extract::Path;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use towline_agents::view::Step;
use towline_base::{Error, blocking};

use super::{page_of, turn};
use crate::body::Query;
use crate::console::device::Device;
use crate::console::layout::{Page, Tab};
use crate::console::show::Link;
use crate::console::{Reply, show};

/// A page shows about this many bytes.
const PAGE: usize = 256 << 10;

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Part {
    /// This is a reply or a thought.
    Text,
    Input,
    Diff,
    Output,
}

#[derive(Deserialize)]
pub(super) struct DetailQuery {
    /// The first is 0.
    #[serde(default)]
    page: usize,
}

pub(super) async fn whole(
    device: Device,
    Path((id, attempt, number, part)): Path<(String, u32, usize, Part)>,
    Query(query): Query<DetailQuery>,
) -> Reply {
    let missing = || Error::NotFound("this step is not kept here; \"towline agent transcript --full\" has all".into());
    let message = device.app.messages.get(&device, &id).await?;
    let mut deliveries = message.earlier_deliveries.iter().cloned().chain(message.delivery());
    let delivery = deliveries.find(|delivery| delivery.attempt == attempt).ok_or_else(missing)?;
    let (steps, _) = turn::read(&device, &message, &delivery).await?;
    let rendering = blocking(move || {
        let step = steps.list.get(number.checked_sub(steps.skipped)?)?;
        render(step, part, query.page)
    });
    let content = rendering.await?.ok_or_else(missing)?;

    let title = match part {
        Part::Text => "Text",
        Part::Input => "Input",
        Part::Diff => "Diff",
        Part::Output => "Output",
    };
    let body = html! {
        (show::heading(Some(Link::new(&page_of(&message), "the conversation")), title, html! {}))
        section.card { (content) }
    };
    Page::new(Tab::Agents, title).show(&device, body).await
}

fn render(step: &Step, part: Part, page: usize) -> Option<Markup> {
    let plain = |text: &str| paged(text, page, |range| html! { pre { "\n" (show::text(&text[range])) } });
    let tool = match step {
        Step::Reply(text) | Step::Thought(text) => return Some(plain(text)),
        Step::Tool(tool) => tool,
        Step::Steering(_) | Step::Plan(_) => return None,
    };
    let content = match part {
        Part::Text => return None,
        Part::Input => plain(&tool.arguments_as_text(None)),
        Part::Diff => {
            let diff = tool.diff.as_ref()?;
            paged(diff, page, |range| show::diff_part(diff, range))
        }
        Part::Output => {
            let printed = tool.output()?;
            paged(&printed.text, page, |range| html! { pre { "\n" (show::coloured(&printed, range)) } })
        }
    };
    Some(html! { p.mono { (show::brief(tool.title(), 500)) } (content) })
}

/// Has `render` show one page of a text, between the links to the others.
fn paged(text: &str, page: usize, render: impl FnOnce(Range<usize>) -> Markup) -> Markup {
    let last = text.len().saturating_sub(1) / PAGE;
    let page = page.min(last);
    let links = html! {
        @if last > 0 {
            p.pages {
                span.note { "Part " (page + 1) " of " (last + 1) }
                @if page > 0 { a href={ "?page=" (page - 1) } { "Previous" } }
                @if page < last { a href={ "?page=" (page + 1) } { "Next" } a href={ "?page=" (last) } { "Last" } }
            }
        }
    };
    let range = show::end_of_part(text, page * PAGE)..show::end_of_part(text, (page + 1) * PAGE);
    html! { (links) (render(range)) (links) }
}
