//! Lists of tasks.

use std::cmp::Reverse;

use maud::{Markup, html};
use towline_base::{Error, Paging};
use towline_identity::Scope;
use towline_tasks::{Task, TaskState};

use crate::body::Query;
use crate::console::device::Device;
use crate::console::layout::{Page, Tab};
use crate::console::show::Link;
use crate::console::{Reply, show};

const OPEN_STATES: [TaskState; 7] = [
    TaskState::Queued,
    TaskState::Working,
    TaskState::Waiting,
    TaskState::Checking,
    TaskState::Ready,
    TaskState::Failed,
    TaskState::Stopped,
];
/// The Agents tab shows this many of the newest tasks in each of those states.
const MAX_PER_STATE: usize = 10;

/// The part of the Agents tab with the tasks that are neither merged nor discarded.
pub(crate) async fn open_tasks(device: &Device) -> Result<Markup, Error> {
    let newest = |limit| Paging { cursor: None, limit: Some(limit) };
    let mut tasks = Vec::new();
    for state in OPEN_STATES {
        tasks.extend(device.app.tasks.list(device, Some(state), &newest(MAX_PER_STATE)).await?.items);
    }
    // One that has changed its state meanwhile is there twice.
    tasks.sort_by_key(|task| Reverse((task.created_at, task.id.clone())));
    tasks.dedup_by(|one, other| one.id == other.id);
    let has_any = !tasks.is_empty() || !device.app.tasks.list(device, None, &newest(1)).await?.items.is_empty();
    Ok(html! {
        @if has_any {
            section.stack #tasks aria-label="Tasks" {
                div.top { h2 { "Tasks" } a.whole href="/tasks" { "All tasks" } }
                @if tasks.is_empty() { p.note { "None is open." } } @else { (rows(&tasks)) }
            }
        }
    })
}

pub(crate) fn new_task_button(device: &Device) -> Markup {
    html! { @if device.may(Scope::Agents) { a.button.primary href="/tasks/new" { "New task" } } }
}

pub(super) async fn all(device: Device, Query(paging): Query<Paging>) -> Reply {
    let page = device.app.tasks.list(&device, None, &paging).await?;
    let advice = html! { p { "A task is one piece of work for an agent, in a checkout of its own." } };
    let body = html! {
        (show::heading(Some(Link::new("/agents", "the agents")), "Tasks", new_task_button(&device)))
        @if page.items.is_empty() { (show::empty(Tab::Agents, "No tasks yet", advice)) } @else { (rows(&page.items)) }
        (show::next_page_link(page.next.as_deref(), "Older tasks"))
    };
    Page::new(Tab::Agents, "Tasks").show(&device, body).await
}

fn rows(tasks: &[Task]) -> Markup {
    html! {
        ul.rows {
            @for task in tasks {
                li id={ "task-" (task.id) } {
                    a href={ "/tasks/" (task.id) } {
                        div {
                            span { (show::text(&task.title)) }
                            small {
                                (task.agent) " · " (show::text(task.repo_name())) " · " (show::ago(task.created_at))
                                @if let Some(changes) = task.changes { " · " (changes) }
                            }
                        }
                        (show::badge(task.shown_state()))
                    }
                }
            }
        }
    }
}
