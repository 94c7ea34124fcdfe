//! Plans as a person reads them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use towline_prp::{Checklist, Code, Plan, Signal, Status};

use crate::output;

/// A plan's line in the table.
pub(super) struct Row {
    rank: (Reverse<u8>, Status),
    path: String,
    cells: [String; 6],
    warnings: Vec<String>,
}

fn bar(Checklist { done, total }: Checklist) -> String {
    let Some(filled) = (done as usize * 10).checked_div(total as usize) else { return "-".into() };
    format!("{}{} {done}/{total}", "█".repeat(filled), "░".repeat(10 - filled))
}

/// Each code once, in the order in which they first come, with its count.
pub(super) fn codes(codes: impl Iterator<Item = Code>) -> String {
    let mut counts = BTreeMap::<_, (usize, usize)>::new();
    codes.enumerate().for_each(|(place, code)| counts.entry(code).or_insert((place, 0)).1 += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, (place, _))| *place);
    let shown = counts
        .iter()
        .take(5)
        .map(|(code, (_, count))| if *count == 1 { code.to_string() } else { format!("{code}×{count}") });
    Vec::from_iter(shown.chain((counts.len() > 5).then(|| "…".into()))).join(" ")
}

/// The most urgent first.
fn open(plan: &Plan) -> Vec<&Signal> {
    let mut open = Vec::from_iter(plan.signals.iter().filter(|signal| signal.is_open()));
    open.sort_by_key(|signal| Reverse(signal.priority));
    open
}

impl Row {
    pub(super) fn of(plan: &Plan) -> Self {
        let file = Path::new(&plan.path).file_name().unwrap_or_default().to_string_lossy();
        let signals = Some(codes(open(plan).iter().map(|signal| signal.code))).filter(|codes| !codes.is_empty());
        let (id, title) = (output::brief(&plan.id, 24), output::brief(&plan.title, 44));
        let cells =
            [id, output::name(plan.status), bar(plan.checklist), signals.unwrap_or("-".into()), title, file.into()];
        Self { rank: plan.rank(), path: plan.path.clone(), cells, warnings: plan.warnings.clone() }
    }

    pub(super) fn order(&self) -> impl Ord {
        (self.rank, &self.path)
    }
}

/// The table, and then the warnings on standard error.
pub(super) fn table(rows: Vec<Row>) -> anyhow::Result<()> {
    let warnings =
        rows.iter().flat_map(|row| row.warnings.iter().map(|warning| format!("warning: {}: {warning}", row.path)));
    let warnings = Vec::from_iter(warnings).join("\n");
    output::table(
        ["PRP", "STATUS", "PROGRESS", "OPEN SIGNALS", "TITLE", "FILE"],
        rows.into_iter().map(|row| row.cells),
    )?;
    if !warnings.is_empty() {
        output::note(warnings);
    }
    Ok(())
}

pub(super) fn details(plan: &Plan) -> String {
    let Plan { id, title, path, goal, .. } = plan;
    let signal = |Signal { code, meaning, priority, line, text, .. }: &Signal| {
        format!("  line {line}: [{code}] {meaning} ({priority}): {text}")
    };
    let sections = plan.sections.iter().filter(|section| section.checklist.total > 0);
    let answered = plan.signals.iter().filter_map(|it| Some(format!("{}\n    {}", signal(it), it.answer.as_ref()?)));
    let latest = plan.progress[plan.progress.len().saturating_sub(5)..].iter();
    let parts = [
        ("Goal", Vec::from_iter(goal.lines().map(|line| format!("  {line}")))),
        ("Checklists", sections.map(|section| format!("  {}  {}", bar(section.checklist), section.title)).collect()),
        ("Open signals", open(plan).into_iter().map(signal).collect()),
        ("Answered", answered.collect()),
        ("Latest progress", latest.map(|entry| format!("  [{}] {}", entry.code, entry.comment)).collect()),
        ("Warnings", plan.warnings.iter().map(|warning| format!("  {warning}")).collect()),
    ];
    let parts = parts
        .iter()
        .filter(|(_, lines)| !lines.is_empty())
        .map(|(heading, lines)| format!("\n\n{heading}\n{}", lines.join("\n")));
    format!(
        "{id}: {title}\n{path}\n{}  {}{}",
        output::name(plan.status),
        bar(plan.checklist),
        parts.collect::<String>()
    )
}
