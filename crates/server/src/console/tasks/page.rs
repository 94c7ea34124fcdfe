//! A task's page: where it stands, its conversation, and its controls.

use axum::extract::Path;
use maud::{Markup, Render, html};
use towline_agents::task_queue;
use towline_base::RunId;
use towline_identity::Scope;
use towline_tasks::{Task, TaskReason, TaskState};

use super::new::budget_fields;
use crate::body::Query;
use crate::console::conversation::{Conversation, ConversationQuery};
use crate::console::device::Device;
use crate::console::layout::{Page, Tab};
use crate::console::show::Link;
use crate::console::{Reply, show};

pub(super) async fn one(device: Device, Path(id): Path<String>, Query(query): Query<ConversationQuery>) -> Reply {
    let task = device.app.tasks.find(&device, &id).await?;
    let path = format!("/tasks/{}", task.id);
    let may_steer = device.may(Scope::Agents) && !task.state.is_final();
    let conversation = Conversation {
        queue: &task_queue(&task.id),
        agent: task.agent_status.as_ref(),
        path: &path,
        recipient: if may_steer { Some(&task.agent) } else { None },
        successors: None,
    };
    let status = html! {
        section.card {
            h2 { "Status" }
            @if may_steer { (controls(&task, &path)) }
            (facts(&task))
        }
    };
    let body = html! {
        (show::heading(Some(Link::new("/agents", "the agents")), show::text(&task.title), show::badge(task.shown_state())))
        div #standing {
            div { (standing(&task)) }
            @if task.changes.is_some() || task.agent_status.is_some() {
                a.button.primary[task.state == TaskState::Ready] href={ (path) "/review" } { "Review" }
            }
        }
        (conversation.render(&device, query, status).await?)
    };
    Page::new(Tab::Agents, &task.title)
        .refresh_every(conversation.refresh_seconds())
        .full_height()
        .show(&device, body)
        .await
}

/// Says where a task stands, in a line or two.
pub(super) fn standing(task: &Task) -> Markup {
    html! {
        @if let Some(approval) = &task.approval_id {
            p.notice.warn { "It waits for a decision. " a href={ "/approvals/" (approval) } { "See the request" } }
        } @else if let Some(error) = &task.error {
            p.notice.(if task.state == TaskState::Failed { "bad" } else { "warn" }) {
                (show::sentence(error))
                @match task.reason {
                    Some(TaskReason::Check) => (output_link(&task.check_run_id)),
                    Some(TaskReason::Setup) => (output_link(&task.setup_run_id)),
                    Some(TaskReason::Budget) => { " " a href={ "/tasks/" (task.id) "?status" } { "Set a new budget" } }
                    _ => {}
                }
            }
        } @else {
            p.note {
                @match task.state {
                    TaskState::Queued => "It waits for a free place.",
                    TaskState::Checking if task.merging => { "It is merged once its check passes again." (output_link(&task.check_run_id)) }
                    TaskState::Checking => { "Its check is running." (output_link(&task.check_run_id)) }
                    TaskState::Working if task.agent_status.is_none() => { "It is being set up." (output_link(&task.setup_run_id)) }
                    TaskState::Ready => {
                        @if task.evidence.is_some() { "Its check has passed. " } @else { "It has no check. " }
                        (task.changes.unwrap_or_default())
                    }
                    TaskState::Merged => { "It is merged into " (show::text(&task.base)) "." }
                    TaskState::Discarded => "It was discarded.",
                    _ => { (task.agent) " works in " (show::text(task.repo_name())) "." }
                }
            }
        }
        @if let Some(cause) = task.merge_error.as_ref().filter(|_| !task.state.is_final()) {
            p.notice.warn { "It was not merged, because " (show::text(cause)) "." }
        }
    }
}

fn output_link(run: &Option<RunId>) -> Markup {
    html! { @if let Some(run) = run { " " a href={ "/runs/" (run) } { "See its output" } } }
}

fn controls(task: &Task, path: &str) -> Markup {
    let button = |step: &str, label, question| show::post_button(&format!("{path}/{step}"), label, question);
    html! {
        @if task.reason == Some(TaskReason::Budget) {
            form #budget .stack method="post" action=(path) data-keep data-once data-go {
                input type="hidden" name="text" value="Go on.";
                (budget_fields())
                button.primary { "Go on with this budget" }
            }
        }
        div.controls.pair {
            @if task.state.is_active() {
                (button("stop", "Stop", Some("End every process of this task? Its files and its conversation stay.")))
            } @else {
                (button("check", "Run the check", None))
                (button("update", "Update from base", None))
                (button("reset", "New conversation", Some("Have its agent forget all that was said so far?")))
            }
            (button("discard", "Discard", Some("Give this task up, and remove its checkout?")))
        }
    }
}

fn facts(task: &Task) -> Markup {
    let text = |value: Option<&String>| value.map(|value| show::text(value));
    let agent = task.agent_status.as_ref();
    html! {
        (show::facts(&[
            ("Agent", Some(task.agent.render())),
            ("Model", text(task.model.as_ref().or(agent.and_then(|agent| agent.model.as_ref())))),
            ("Mode", text(task.mode.as_ref())),
            ("Started", Some(html! { (show::ago(task.created_at)) " by " (task.caller) })),
            ("Silent since", agent.and_then(|agent| agent.silent_since).map(show::ago)),
            ("Used", text(task.spent().as_ref())),
            ("Budget", text(task.shown_budget().as_ref())),
            ("Repository", text(Some(&task.repo))),
            ("Base", text(Some(&task.base))),
            ("Branch", text(Some(&task.branch))),
            ("Commit", task.commit.as_ref().map(|commit| format!("{:.12}", commit.as_str()).render())),
            ("Kept in", text(task.kept_ref.as_ref())),
            ("Id", Some(task.id.render())),
        ]))
        @if let Some(folder) = &task.folder { small.mono { (show::text(folder)) } }
    }
}
