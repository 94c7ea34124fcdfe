//! The review of a task: the evidence, the changed files one by one, the approvals, and the button that merges.
//!
//! A review is of one git tree, which every link in it carries. If the task's files change meanwhile, it can't be merged from.

use axum::extract::Path;
use maud::{Markup, html};
use serde::Deserialize;
use towline_agents::view::Coloured;
use towline_base::{Error, RunId};
use towline_identity::Scope;
use towline_runs::Stream;
use towline_tasks::{ChangedFile, Review, TaskState};

use super::page::standing;
use crate::body::Query;
use crate::console::device::Device;
use crate::console::layout::{Page, Tab};
use crate::console::show::Link;
use crate::console::{Reply, inbox, show};

const FILES_PER_PAGE: usize = 200;
/// This many bytes are shown of one file's diff, and of the end of each stream of the check.
const MAX_DIFF: usize = 512 << 10;
const MAX_LOG: u64 = 2 << 10;

#[derive(Deserialize)]
pub(super) struct ReviewQuery {
    /// This is the tree that the review began with.
    tree: Option<String>,
    /// The list starts with the file of this number.
    #[serde(default)]
    from: usize,
    #[serde(default)]
    path: String,
}

struct Reviewing {
    /// Its test files come first.
    review: Review,
    tree: String,
}

impl Reviewing {
    async fn load(device: &Device, id: &str, query: &ReviewQuery) -> Result<Self, Error> {
        let mut review = device.app.tasks.review(device, id).await?;
        review.files.sort_by_key(|file| !file.test);
        let tree = query.tree.as_ref().or(device.shown.first()).cloned().unwrap_or_else(|| review.tree.to_string());
        Ok(Self { review, tree })
    }

    fn is_current(&self) -> bool {
        self.tree == self.review.tree.as_str()
    }

    fn link(&self, page: &str) -> String {
        format!("/tasks/{}/{page}?tree={}", self.review.task.id, show::url_encode(&self.tree))
    }

    fn file_link(&self, file: &ChangedFile) -> String {
        format!("{}&path={}", self.link("file"), show::url_encode(&file.path))
    }

    fn change_notice(&self) -> Markup {
        html! {
            @if !self.is_current() {
                p.notice.warn {
                    "Its files have changed since this review began. "
                    a href={ "/tasks/" (self.review.task.id) "/review?tree=" (self.review.tree) } { "Review them anew" }
                }
            }
        }
    }

    fn file_list(&self, from: usize) -> Markup {
        let files = &self.review.files;
        let next = from.saturating_add(FILES_PER_PAGE);
        html! {
            ul.rows #files aria-label="Changed files" {
                @for file in files.iter().skip(from).take(FILES_PER_PAGE) {
                    li {
                        a href=(self.file_link(file)) {
                            div { span.mono.path { (show::text(&file.path)) } small { (describe_change(file)) } }
                            @if file.test { span.badge.warn { "test" } }
                        }
                    }
                }
            }
            @if next < files.len() { a.more href={ (self.link("review")) "&from=" (next) } { (files.len() - next) " more files" } }
        }
    }

    fn buttons(&self, device: &Device) -> Markup {
        let Review { task, files, .. } = &self.review;
        let can_deliver = task.state == TaskState::Ready && !task.merging && !files.is_empty() && self.is_current();
        let form = |step: &str, question: String, button: Markup| {
            html! {
                form id=(step) method="post" action={ "/tasks/" (task.id) "/" (step) } data-confirm=(question) data-go[step == "merge"] {
                    input type="hidden" name="tree" value=(self.tree);
                    (button)
                }
            }
        };
        html! {
            @if let Some(push) = &task.push {
                div.notice.good { "Pushed to " (show::text(&push.remote)) "." (show::markdown(&with_links(&push.said))) }
            }
            @if can_deliver && device.may(Scope::Agents) {
                div.controls.pair {
                    (form("push", format!("Push the branch {}?", task.branch), html! { button { "Push" } }))
                    @if task.base_is_branch { (form("merge", format!("Merge this into {}?", task.base), html! { button.primary { "Merge" } })) }
                }
            }
        }
    }
}

/// Returns the web addresses that a remote has answered with, as markdown. One of them often opens a pull request.
fn with_links(said: &str) -> String {
    let addresses = said.split_whitespace().filter(|word| word.starts_with("https://"));
    addresses.map(|address| format!("<{address}>\n")).collect()
}

fn describe_change(file: &ChangedFile) -> Markup {
    html! {
        (show::variant_name(file.change))
        @if let Some(old) = &file.old_path { " from " (show::text(old)) }
        " · " (file.lines())
    }
}

pub(super) async fn overview(device: Device, Path(id): Path<String>, Query(query): Query<ReviewQuery>) -> Reply {
    let reviewing = Reviewing::load(&device, &id, &query).await?;
    let Review { task, files, ignored, approvals, .. } = &reviewing.review;
    let test_files = files.iter().filter(|file| file.test).count() as u64;
    let back = format!("/tasks/{}", task.id);
    let body = html! {
        (show::heading(Some(Link::new(&back, "the task")), "Review", show::badge(task.shown_state())))
        div.narrow data-shown=(reviewing.tree) {
            (reviewing.change_notice())
            section.card {
                h2 { (show::text(&task.title)) }
                (standing(task))
                (check(&device, &reviewing.review).await)
            }
            @if test_files > 0 {
                p.notice.warn { (show::count(test_files, "test file")) " changed. A weaker test would also make the check pass." }
            }
            @if files.is_empty() { p.note { "No file has changed." } } @else { (reviewing.file_list(query.from)) }
            @if !ignored.is_empty() {
                details {
                    summary { "Ignored by git: the check saw these, but they are not merged" }
                    pre { "\n" (show::text(&ignored.join("\n"))) }
                }
            }
            (reviewing.buttons(&device))
            @if !approvals.is_empty() { h2 { "Approvals" } (inbox::rows(approvals)) }
        }
    };
    Page::new(Tab::Agents, "Review").following("task-status").show(&device, body).await
}

async fn check(device: &Device, review: &Review) -> Markup {
    let task = &review.task;
    let evidence = task.evidence.as_ref().filter(|evidence| evidence.tree == review.tree);
    let Some(command) = evidence.map(|evidence| &evidence.command).or(task.check.as_ref()) else { return html! {} };
    let run = evidence.map(|evidence| &evidence.run_id).or(task.check_run_id.as_ref());
    html! {
        pre.command { "\n" (show::text(command)) }
        @match evidence {
            Some(evidence) => p.notice.good { "Towline saw this pass on exactly these files, " (show::ago(evidence.passed_at)) "." },
            None => p.notice.plain { "This has not passed on these files." },
        }
        @if let Some(run) = run {
            details {
                summary { "The end of its latest output" }
                @match log_end(device, run).await {
                    Ok(log) => pre { "\n" (show::coloured(&log, 0..log.text.len())) },
                    Err(error) => p.note { (show::sentence(&error.to_string())) },
                }
                a.whole href={ "/runs/" (run) } { "All of it" }
            }
        }
    }
}

async fn log_end(device: &Device, run: &RunId) -> Result<Coloured, Error> {
    let handle = device.app.runs.output(device, run).await?;
    let mut printed = String::new();
    for stream in [Stream::Stdout, Stream::Stderr] {
        let start = handle.run().stream(stream).bytes.saturating_sub(MAX_LOG);
        printed += &handle.page(stream, start, MAX_LOG as usize).await?.text;
    }
    Ok(Coloured::parse(if printed.is_empty() { "(none)" } else { &printed }))
}

pub(super) async fn file(device: Device, Path(id): Path<String>, Query(query): Query<ReviewQuery>) -> Reply {
    let reviewing = Reviewing::load(&device, &id, &query).await?;
    let Review { task, files, .. } = &reviewing.review;
    let missing = || Error::NotFound("the task has not changed this file, or no longer".into());
    let number = files.iter().position(|file| file.path == query.path).ok_or_else(missing)?;
    let file = &files[number];
    let paths = file.old_path.iter().chain([&file.path]).cloned().collect();
    let diff = device.app.tasks.diff(&device, &task.id, paths, MAX_DIFF).await?;

    let overview = reviewing.link("review");
    let title = format!("File {} of {}", number + 1, files.len());
    let body = html! {
        (show::heading(Some(Link::new(&overview, "the review")), &title, html! { @if file.test { span.badge.warn { "test" } } }))
        div.stack data-shown=(reviewing.tree) {
            (reviewing.change_notice())
            div { p.mono.path { (show::text(&file.path)) } small { (describe_change(file)) } }
            (show::diff(&without_names(&diff.text())))
            @if diff.is_cut { p.notice.warn { "This is only its start. " code { "towline task diff" } " prints all of it." } }
            div.controls.pair {
                div {
                    @if let Some(before) = number.checked_sub(1) { a.button href=(reviewing.file_link(&files[before])) { "Previous" } }
                }
                @match files.get(number + 1) {
                    Some(next) => a.button.primary href=(reviewing.file_link(next)) { "Next" },
                    None => a.button.primary href=(overview) { "Done" },
                }
            }
        }
    };
    Page::new(Tab::Agents, &title).following("task-status").show(&device, body).await
}

/// Takes the lines that only name the file out of the first header of git's diff. Those about its mode stay.
fn without_names(diff: &str) -> String {
    let (header, hunks) = diff.split_at(diff.find("\n@@").map_or(diff.len(), |at| at + 1));
    let says_more = |line: &&str| !["diff ", "index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start));
    header.split_inclusive('\n').filter(says_more).collect::<String>() + hunks
}
