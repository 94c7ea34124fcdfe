//! Plans as a person reads them.

use std::cmp::Reverse;
use std::path::Path;

use towline_prp::{Checklist, Code, Plan, Signal};

use crate::output;

const BAR_WIDTH: usize = 10;
const MAX_CODES: usize = 5;
const MAX_PROGRESS_LINES: usize = 5;

/// Prints a table of the plans, and then their warnings on standard error.
pub(super) fn print_table(summaries: &[Summary]) -> anyhow::Result<()> {
    let rows = summaries.iter().map(|summary| summary.cells.clone());
    output::table(["PRP", "STATUS", "PROGRESS", "OPEN SIGNALS", "TITLE", "FILE"], rows)?;
    for summary in summaries {
        for warning in &summary.warnings {
            output::warn(format_args!("{}: {warning}", summary.path));
        }
    }
    Ok(())
}

/// What the table shows of a plan.
pub(super) struct Summary {
    pub(super) path: String,
    cells: [String; 6],
    warnings: Vec<String>,
}

impl Summary {
    pub(super) fn of(plan: &Plan) -> Self {
        let open_codes: Vec<Code> = open_signals(plan).iter().map(|signal| signal.code).collect();
        let signals = if open_codes.is_empty() { "-".to_owned() } else { count_codes(&open_codes) };
        let file_name = Path::new(&plan.path).file_name().unwrap_or_default();
        let cells = [
            output::brief(&plan.id, 24),
            output::name(plan.status),
            progress_bar(plan.checklist),
            signals,
            output::brief(&plan.title, 44),
            file_name.to_string_lossy().into_owned(),
        ];
        Self { path: plan.path.clone(), cells, warnings: plan.warnings.clone() }
    }
}

fn progress_bar(Checklist { done, total }: Checklist) -> String {
    if total == 0 {
        return "-".to_owned();
    }
    let filled = done as usize * BAR_WIDTH / total as usize;
    format!("{}{} {done}/{total}", "█".repeat(filled), "░".repeat(BAR_WIDTH - filled))
}

/// Names each code once, in the order in which they first come, with its count: `bb×2 tr`.
pub(super) fn count_codes(codes: &[Code]) -> String {
    let mut seen = Vec::new();
    let mut words = Vec::new();
    for code in codes {
        if seen.contains(code) {
            continue;
        }
        if seen.len() == MAX_CODES {
            words.push("…".to_owned());
            break;
        }
        seen.push(*code);
        match codes.iter().filter(|other| *other == code).count() {
            1 => words.push(code.to_string()),
            count => words.push(format!("{code}×{count}")),
        }
    }
    words.join(" ")
}

/// Returns a plan's open signals, the most urgent first.
fn open_signals(plan: &Plan) -> Vec<&Signal> {
    let mut open: Vec<&Signal> = plan.signals.iter().filter(|signal| signal.is_open()).collect();
    open.sort_by_key(|signal| Reverse(signal.priority));
    open
}

pub(super) fn details(plan: &Plan) -> String {
    let Plan { id, title, path, .. } = plan;
    let mut text = format!("{id}: {title}\n{path}\n{}  {}", output::name(plan.status), progress_bar(plan.checklist));

    add_section(&mut text, "Goal", plan.goal.lines().map(str::to_owned));

    let with_checklist = plan.sections.iter().filter(|section| section.checklist.total > 0);
    let checklists = with_checklist.map(|section| format!("{}  {}", progress_bar(section.checklist), section.title));
    add_section(&mut text, "Checklists", checklists);

    add_section(&mut text, "Open signals", open_signals(plan).into_iter().map(describe_signal));
    add_section(&mut text, "Answered", plan.signals.iter().filter_map(describe_answer));

    let latest = &plan.progress[plan.progress.len().saturating_sub(MAX_PROGRESS_LINES)..];
    add_section(&mut text, "Latest progress", latest.iter().map(|line| format!("[{}] {}", line.code, line.comment)));

    add_section(&mut text, "Warnings", plan.warnings.iter().cloned());
    text
}

/// Adds a heading and its indented items, unless there are none.
fn add_section(text: &mut String, heading: &str, items: impl Iterator<Item = String>) {
    let body: String = items.map(|item| format!("\n  {item}")).collect();
    if !body.is_empty() {
        *text += &format!("\n\n{heading}{body}");
    }
}

fn describe_signal(signal: &Signal) -> String {
    let Signal { code, meaning, priority, line, text, .. } = signal;
    format!("line {line}: [{code}] {meaning} ({priority}): {text}")
}

fn describe_answer(signal: &Signal) -> Option<String> {
    let answer = signal.answer.as_ref()?;
    Some(format!("{}\n    {answer}", describe_signal(signal)))
}
