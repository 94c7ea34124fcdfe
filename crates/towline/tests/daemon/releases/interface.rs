//! The interface, as the binary itself describes it.

use std::path::Path;

use reqwest::Method;
use serde_json::{Map, Value, json};

use super::compare::{demands, losses};
use super::{read, write};
use crate::fixture::{Daemon, request};

/// Every table of the config.
const TABLES: &str = "[log] [limits] [tls] [traces] [cluster] [jwt] [[jwt.map]] [servers.a] [servers.a.sandbox] [bridge.a] \
    [runners.a] [agents.a] [[rules]] [approvals] [approvals.proposals] [approvals.proposals.pipelock-block] [[notify]] \
    [prps] [[prps.routes]] [prps.signals.zz]";

/// By the name of the file that keeps it.
pub(super) async fn describe() -> [(&'static str, Value); 5] {
    let daemon = Daemon::start("").await;
    let mut openapi = daemon.get("/openapi.json").await;
    openapi["info"].as_object_mut().unwrap().remove("version");
    let mut tools = Map::new();
    for endpoint in ["towline", "supervise"] {
        let client = daemon.mcp(endpoint).with_token(daemon.token("admin"));
        let list = client.stateless(request(1, "tools/list", json!({}))).next().await;
        tools.insert(endpoint.into(), list["result"]["tools"].clone());
    }
    let metrics = daemon.as_admin(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
    let metrics = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")).collect();
    [
        ("openapi.json", openapi),
        ("tools.json", tools.into()),
        ("metrics.json", metrics),
        ("cli.json", commands(&daemon).await),
        ("config.json", config_keys(&daemon).await),
    ]
}

/// Returns each command's flags and their fixed values, and how many arguments it must have.
async fn commands(daemon: &Daemon) -> Value {
    let mut all = Map::new();
    let mut unread = vec![String::new()];
    while let Some(command) = unread.pop() {
        let mut args: Vec<&str> = command.split_whitespace().collect();
        args.push("-h");
        let help = daemon.cli(&args).await.stdout;
        for name in subcommands(&help) {
            unread.push(format!("{command} {name}"));
        }
        let described =
            json!({"flags": flags(&help), "values": fixed_values(&help), "arguments": required_arguments(&help)});
        all.insert(format!("towline{command}"), described);
    }
    all.into()
}

/// Returns the commands that a help text lists, under "Commands:" or under the heading of a group.
fn subcommands(help: &str) -> Vec<&str> {
    const OTHER_HEADINGS: [&str; 4] = ["Arguments:", "Options:", "Common options:", "Exit codes:"];
    let mut names = Vec::new();
    for section in help.split("\n\n") {
        let Some((heading, list)) = section.split_once('\n') else { continue };
        if !heading.ends_with(':') || OTHER_HEADINGS.contains(&heading) {
            continue;
        }
        // A line that is indented further continues the one before it.
        let entries = list.lines().filter(|line| line.starts_with("  ") && !line.starts_with("   "));
        names.extend(entries.filter_map(|line| line.split_whitespace().next()));
    }
    names.retain(|name| *name != "help");
    names
}

fn flags(help: &str) -> Vec<&str> {
    let mut flags = Vec::new();
    for line in help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --")) {
        let words = line.split([' ', ',', '[']).filter(|word| !word.is_empty());
        flags.extend(words.take_while(|word| word.starts_with('-')));
    }
    flags
}

fn fixed_values(help: &str) -> Vec<String> {
    let unwrapped = help.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut values = Vec::new();
    for rest in unwrapped.split("[possible values: ").skip(1) {
        let (list, _) = rest.split_once(']').unwrap();
        values.extend(list.split(", ").map(String::from));
    }
    values
}

fn required_arguments(help: &str) -> usize {
    let usage = help.lines().find(|line| line.starts_with("Usage:")).unwrap();
    usage.split(' ').filter(|word| word.starts_with('<')).count()
}

/// The keys of each table, from the error for one that it does not have.
async fn config_keys(daemon: &Daemon) -> Value {
    let mut tables = Map::new();
    for table in [""].into_iter().chain(TABLES.split(' ')) {
        daemon.write("probe.toml", &format!("{table}\nunheard_of = 1"));
        let error = daemon.cli(&["check", "--config", "probe.toml"]).await.stderr;
        let keys = Vec::from_iter(error.lines().next().unwrap().split('`').skip(3).step_by(2));
        assert!(keys.len() > 1, "{error}");
        tables.insert(table.into(), keys.into());
    }
    tables.into()
}

/// `every-key.toml` is written by hand.
pub(super) async fn record(release: &Path) {
    for (name, part) in describe().await {
        write(release.join(name), &part);
    }
}

/// The changes for which `CHANGELOG.md` gives an upgrade step.
const ANNOUNCED: [&str; 1] = [
    r##"openapi.json/components/schemas/ResourceMetadata/properties/scopes_supported/items/$ref was "#/components/schemas/Scope", and is null"##,
];

pub(super) async fn check(release: &Path, present: &[(&str, Value)]) {
    let mut broken = Vec::new();
    for (name, new) in present {
        let old = read(release.join(name));
        broken.extend(losses(&old, new, name));
        if *name == "openapi.json" {
            let before = demands(&old);
            let mut now = demands(new);
            now.as_object_mut().unwrap().retain(|operation, _| before.get(operation).is_some());
            broken.extend(losses(&now, &before, "a new demand at "));
        }
    }
    broken.retain(|loss| !ANNOUNCED.contains(&loss.as_str()));
    assert!(broken.is_empty(), "this breaks {}:\n{}", release.display(), broken.join("\n"));

    let config = std::fs::read_to_string(release.join("every-key.toml")).unwrap();
    let tables = read(release.join("config.json"));
    let keys = tables.as_object().unwrap().values().flat_map(|keys| keys.as_array().unwrap());
    for key in keys.map(|key| key.as_str().unwrap()) {
        assert!(config.contains(key), "every-key.toml lacks {key}");
    }
    let daemon = Daemon::prepare(&config);
    daemon.write("server.env", "A=1");
    daemon.write("mcp.json", r#"{"mcpServers": {}}"#);
    let checked = daemon.cli(&["check"]).await;
    assert_eq!(checked.code, 0, "{}", checked.stderr);
}
