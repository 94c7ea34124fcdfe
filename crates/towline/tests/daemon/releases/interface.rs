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

/// Each command's flags and their fixed values, and how many arguments it must have.
async fn commands(daemon: &Daemon) -> Value {
    let (mut all, mut unread) = (Map::new(), vec![String::new()]);
    while let Some(command) = unread.pop() {
        let help = daemon.cli(&Vec::from_iter(command.split_whitespace().chain(["-h"]))).await.stdout;
        let listed =
            help.split("Commands:\n").skip(1).flat_map(|rest| rest.lines().take_while(|line| !line.is_empty()));
        let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
        unread.extend(names.filter(|name| *name != "help").map(|name| format!("{command} {name}")));

        let options = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
        let flags = options.flat_map(|line| {
            line.split([' ', ',', '[']).filter(|it| !it.is_empty()).take_while(|it| it.starts_with('-'))
        });
        let words = help.split_whitespace().collect::<Vec<_>>().join(" ");
        let values =
            words.split("[possible values: ").skip(1).flat_map(|rest| rest.split(']').next().unwrap().split(", "));
        let usage = help.lines().find(|line| line.starts_with("Usage:")).unwrap();
        let arguments = usage.split(' ').filter(|word| word.starts_with('<')).count();
        let described =
            json!({"flags": Vec::from_iter(flags), "values": Vec::from_iter(values), "arguments": arguments});
        all.insert(format!("towline{command}"), described);
    }
    all.into()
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

pub(super) async fn check(release: &Path, present: &[(&str, Value)]) {
    let mut broken = Vec::new();
    for (name, new) in present {
        let old = read(release.join(name));
        broken.extend(losses(&old, new, name));
        if *name == "openapi.json" {
            let (before, mut now) = (demands(&old), demands(new));
            now.as_object_mut().unwrap().retain(|operation, _| before.get(operation).is_some());
            broken.extend(losses(&now, &before, "a new demand at "));
        }
    }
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
