//! The form that starts a task.

use maud::{Markup, html};
use towline_agents::Attachment;
use towline_gate::Door;
use towline_identity::Scope;
use towline_tasks::TaskRequest;

use crate::Problem;
use crate::console::device::{Device, Fields};
use crate::console::layout::{Page, Tab, redirect};
use crate::console::show::Link;
use crate::console::{Reply, show};

pub(super) async fn form(device: Device) -> Reply {
    let agents = device.app.agents.list(&device)?;
    let repos = device.app.tasks.known_repos(&device).await?;
    let body = html! {
        (show::heading(Some(Link::new("/agents", "the agents")), "New task", html! {}))
        form #start .card.narrow method="post" action="/tasks" autocomplete="off" data-keep data-once data-go {
            label { "What to do" textarea name="text" rows="5" required data-draft {} }
            @if agents.len() > 1 {
                label { "Agent" select name="agent" { @for agent in &agents { option { (agent.id) } } } }
            }
            label {
                "Repository"
                input name="repo" list="repos" value=[repos.first()] required placeholder="Its folder, or its name in the config"
                    autocapitalize="off" spellcheck="false";
                datalist #repos { @for repo in &repos { option value=(repo) {} } }
            }
            label { "Files or images" input type="file" name="attachment" multiple; }
            details {
                summary { "More options" }
                div.stack {
                    (text_field("Base branch", "base", "The one that is checked out"))
                    @if device.may(Scope::Run) { (text_field("Check", "check", "As in the config")) }
                    (text_field("Model", "model", "As in the config"))
                    (text_field("Mode", "mode", "The usual one"))
                    (budget_fields())
                }
            }
            div.buttons { button.primary { "Start" } }
        }
    };
    Page::new(Tab::Agents, "New task").following("").show(&device, body).await
}

fn text_field(label: &str, name: &str, placeholder: &str) -> Markup {
    html! { label { (label) input name=(name) placeholder=(placeholder) autocapitalize="off" spellcheck="false"; } }
}

pub(super) fn budget_fields() -> Markup {
    html! {
        label { "Budget in US dollars" input name="budget" type="number" min="0" step="any" inputmode="decimal"; }
        label { "Budget in tokens" input name="token_budget" type="number" min="1" inputmode="numeric"; }
    }
}

pub(super) fn dollars(fields: &Fields) -> Result<Option<f64>, Problem> {
    let parsed = fields.non_empty("budget").map(|text| text.parse()).transpose();
    parsed.map_err(|_| Problem::bad_request("a budget in US dollars is a number, such as 2.50"))
}

pub(super) fn tokens(fields: &Fields) -> Result<Option<u64>, Problem> {
    let parsed = fields.non_empty("token_budget").map(|text| text.parse()).transpose();
    parsed.map_err(|_| Problem::bad_request("a budget in tokens is a whole number, such as 500000"))
}

/// `assets/forms.js` sends a file as its contents in base64, a space, and its name.
fn attachments(fields: &Fields) -> Vec<Attachment> {
    let files = fields.0.iter().filter(|(name, _)| name == "attachment").filter_map(|(_, file)| file.split_once(' '));
    files.map(|(data, name)| Attachment { name: name.into(), media_type: None, data: data.into() }).collect()
}

pub(super) async fn start(device: Device, fields: Fields) -> Reply {
    let request = TaskRequest {
        text: fields.text("text"),
        agent: fields.non_empty("agent"),
        repo: fields.non_empty("repo"),
        base: fields.non_empty("base"),
        check: fields.non_empty("check"),
        model: fields.non_empty("model"),
        mode: fields.non_empty("mode"),
        budget: dollars(&fields)?,
        token_budget: tokens(&fields)?,
        attachments: attachments(&fields),
        ..TaskRequest::default()
    };
    let task = device.app.tasks.start(&device, request, fields.non_empty("once"), Door::Direct).await?;
    redirect(&format!("/tasks/{}", task.id))
}
