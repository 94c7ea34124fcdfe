//! `towline prp scan` and `signals`, which need no daemon.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use serde_json::json;
use towline_app::Config;
use towline_app::config::Sources;
use towline_prp::{Catalogue, Code, Kind, Plan, Signal};

use super::view::{self, Row};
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

/// All that is kept of a plan, which may be large.
struct Scanned {
    row: Row,
    json: String,
    /// Each names a signal of `--fail-on`.
    failures: Vec<String>,
}

/// With the signals that the config adds. One that was not asked for is no reason to fail.
fn catalogue(file: Option<PathBuf>) -> anyhow::Result<Catalogue> {
    let is_named = file.is_some();
    match Config::load(Sources { file, ..Sources::default() }) {
        Err(error) if !is_named => {
            output::note(format_args!("warning: only the built-in signals are known, because of {error}"));
            Ok(Catalogue::default())
        }
        config => Ok(config?.catalogue().clone()),
    }
}

pub(super) fn signals(common: &Common, own: ConfigFile) -> anyhow::Result<()> {
    let catalogue = catalogue(own.config)?;
    let mut all = Vec::from_iter(catalogue.iter());
    all.sort_by_key(|(_, kind)| std::cmp::Reverse(kind.priority));
    if common.json {
        let item = |(code, kind): &(Code, &Kind)| json!({"code": code, "meaning": kind.meaning, "priority": kind.priority, "human": kind.human, "resolves": kind.resolves});
        return output::line(json!({"items": Vec::from_iter(all.iter().map(item)), "next": null}));
    }
    let row = |(code, kind): (Code, &Kind)| {
        let notes = kind
            .human
            .then(|| "for a person".into())
            .into_iter()
            .chain(kind.resolves.map(|it| format!("resolves {it}")));
        [code.into(), kind.priority.to_string(), kind.meaning.to_string(), Vec::from_iter(notes).join(", ")]
    };
    output::table(["CODE", "PRIORITY", "MEANING", "NOTES"], all.into_iter().map(row))
}

pub(super) fn run(common: &Common, Args { dir, fail_on, own }: &Args) -> anyhow::Result<ExitCode> {
    let catalogue = catalogue(own.config.clone())?;
    fail_on.iter().try_for_each(|code| catalogue.require(*code).map(drop)).map_err(anyhow::Error::msg)?;
    let is_folder = dir.metadata().with_context(|| format!("could not read {}", dir.display()))?.is_dir();
    let found = if is_folder {
        towline_prp::find(dir)
    } else {
        towline_prp::Found { plans: vec![(dir.clone(), Default::default())], problems: Vec::new() }
    };
    found.problems.iter().for_each(|(folder, error)| {
        output::note(format_args!("warning: could not read {}: {error}", folder.display()))
    });

    let root = if is_folder { dir } else { dir.parent().unwrap_or(Path::new("")) };
    let scan = |plan: Plan| {
        let failing = plan.signals.iter().filter(|signal| signal.is_open() && fail_on.contains(&signal.code));
        Scanned {
            failures: failing
                .map(|Signal { line, code, meaning, text, .. }| {
                    format!("{}:{line}: [{code}] {meaning}: {text}", plan.path)
                })
                .collect(),
            // A plan has no way to fail.
            json: if common.json { serde_json::to_string(&plan).unwrap_or_default() } else { String::new() },
            row: Row::of(&plan),
        }
    };
    let scanned =
        towline_prp::in_parallel(&found.plans, |(path, _)| Some(scan(towline_prp::read(root, path, &catalogue)?.plan)));
    let mut scanned = Vec::from_iter(scanned.into_iter().flatten());
    scanned.sort_by(|a, b| a.row.order().cmp(&b.row.order()));
    let failures = Vec::from_iter(scanned.iter_mut().flat_map(|it| std::mem::take(&mut it.failures)));
    let printed = match (common.json, scanned.is_empty()) {
        (true, _) => {
            let items =
                scanned.iter().enumerate().flat_map(|(index, it)| [if index == 0 { "" } else { "," }, &it.json]);
            let mut parts = [r#"{"items":["#].into_iter().chain(items).chain(["],\"next\":null}\n"]);
            parts.try_for_each(|part| output::write(part.as_bytes()))
        }
        (false, true) => output::line(format_args!("There is no markdown file in {}.", dir.display())),
        (false, false) => view::table(scanned.into_iter().map(|it| it.row).collect()),
    };
    failures.iter().for_each(output::note);
    // The exit code is the verdict, whether or not anyone reads the table.
    if failures.is_empty() { printed.map(|()| ExitCode::SUCCESS) } else { Ok(ExitCode::FAILURE) }
}
