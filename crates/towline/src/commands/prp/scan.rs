//! `towline prp scan` and `signals`, which need no daemon.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use serde_json::{Value, json};
use towline_config::{Config, Sources};
use towline_prp::{Catalogue, Code, Plan, Signal, SignalKind, Status};

use super::view::{self, Summary};
use crate::cli::{Common, ConfigFile};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder of plans, or one file
    dir: PathBuf,
    /// Exit 1 if one of these signals is open, such as bb,tr
    #[arg(long, value_name = "CODES", value_delimiter = ',')]
    fail_on: Vec<Code>,
    #[command(flatten)]
    own: ConfigFile,
}

/// All that is kept of a plan. A folder may hold many large ones, so they are not kept whole.
struct Scanned {
    rank: (Reverse<u8>, Status),
    summary: Summary,
    /// The plan as JSON, or nothing without `--json`.
    json: String,
    /// Each names an open signal of `--fail-on`.
    failures: Vec<String>,
}

impl Scanned {
    fn of(plan: &Plan, fail_on: &[Code], with_json: bool) -> Self {
        let mut failures = Vec::new();
        for signal in &plan.signals {
            if signal.is_open() && fail_on.contains(&signal.code) {
                let Signal { line, code, meaning, text, .. } = signal;
                failures.push(format!("{}:{line}: [{code}] {meaning}: {text}", plan.path));
            }
        }
        // Serializing a plan can't fail.
        let json = if with_json { serde_json::to_string(plan).unwrap_or_default() } else { String::new() };
        Self { rank: plan.rank(), summary: Summary::of(plan), json, failures }
    }
}

pub(super) fn run(common: &Common, args: &Args) -> anyhow::Result<ExitCode> {
    let catalogue = load_catalogue(args.own.config.clone())?;
    for code in &args.fail_on {
        catalogue.require(*code).map_err(anyhow::Error::msg)?;
    }
    let dir = args.dir.as_path();
    let is_folder = dir.metadata().with_context(|| format!("could not read {}", dir.display()))?.is_dir();
    let root = if is_folder { dir } else { dir.parent().unwrap_or(Path::new("")) };
    let files = if is_folder { find_plans(dir) } else { vec![dir.to_owned()] };

    let scanned = towline_prp::in_parallel(&files, |file| {
        let reading = towline_prp::read(root, file, &catalogue)?;
        Some(Scanned::of(&reading.plan, &args.fail_on, common.json))
    });
    let mut plans: Vec<Scanned> = scanned.into_iter().flatten().collect();
    plans.sort_by(|a, b| a.rank.cmp(&b.rank).then_with(|| a.summary.path.cmp(&b.summary.path)));
    let failures: Vec<String> = plans.iter().flat_map(|plan| plan.failures.clone()).collect();

    let printed = if common.json { print_json(&plans) } else { print_table(dir, plans) };
    if !failures.is_empty() {
        for failure in &failures {
            output::note(failure);
        }
        // The exit code is the verdict, whether or not anyone reads the table.
        return Ok(ExitCode::FAILURE);
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}

/// Returns the files of the plans in a folder, and warns of the folders in it that can't be read.
fn find_plans(dir: &Path) -> Vec<PathBuf> {
    let found = towline_prp::find(dir);
    for (folder, error) in &found.problems {
        output::warn(format_args!("could not read {}: {error}", folder.display()));
    }
    found.plans.into_iter().map(|(file, _)| file).collect()
}

fn print_json(plans: &[Scanned]) -> anyhow::Result<()> {
    output::write(b"{\"items\":[")?;
    for (index, plan) in plans.iter().enumerate() {
        if index > 0 {
            output::write(b",")?;
        }
        output::write(plan.json.as_bytes())?;
    }
    output::write(b"],\"next\":null}\n")
}

fn print_table(dir: &Path, plans: Vec<Scanned>) -> anyhow::Result<()> {
    if plans.is_empty() {
        return output::line(format_args!("There is no markdown file in {}.", dir.display()));
    }
    let summaries: Vec<Summary> = plans.into_iter().map(|plan| plan.summary).collect();
    view::print_table(&summaries)
}

pub(super) fn signals(common: &Common, own: ConfigFile) -> anyhow::Result<()> {
    let catalogue = load_catalogue(own.config)?;
    let mut signals: Vec<(Code, &SignalKind)> = catalogue.iter().collect();
    signals.sort_by_key(|(_, kind)| Reverse(kind.priority));
    if common.json {
        let items: Vec<Value> = signals.into_iter().map(|(code, kind)| signal_json(code, kind)).collect();
        return output::line(json!({"items": items, "next": null}));
    }
    let rows = signals.into_iter().map(|(code, kind)| signal_row(code, kind));
    output::table(["CODE", "PRIORITY", "MEANING", "NOTES"], rows)
}

fn signal_json(code: Code, kind: &SignalKind) -> Value {
    json!({
        "code": code,
        "meaning": kind.meaning,
        "priority": kind.priority,
        "human": kind.human,
        "resolves": kind.resolves,
    })
}

fn signal_row(code: Code, kind: &SignalKind) -> [String; 4] {
    let mut notes = Vec::new();
    if kind.human {
        notes.push("for a person".to_owned());
    }
    if let Some(resolved) = kind.resolves {
        notes.push(format!("resolves {resolved}"));
    }
    [code.to_string(), kind.priority.to_string(), kind.meaning.to_string(), notes.join(", ")]
}

/// Returns the built-in signals and those that the config adds. A broken config is an error only if it was named.
fn load_catalogue(file: Option<PathBuf>) -> anyhow::Result<Catalogue> {
    let is_named = file.is_some();
    match Config::load(Sources { file, ..Sources::default() }) {
        Ok(config) => Ok(config.catalogue().clone()),
        Err(error) if is_named => Err(error.into()),
        Err(error) => {
            output::warn(format_args!("only the built-in signals are known, because of {error}"));
            Ok(Catalogue::default())
        }
    }
}
