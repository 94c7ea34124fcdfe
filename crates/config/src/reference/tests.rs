use std::path::{Path, PathBuf};

use serde_json::Value;
use towline_gateway::Transport;
use towline_runs::RunnerKind;

use super::{page, schema};
use crate::{Config, Sources};

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn parse(text: &str) -> Config {
    let variable = |name: &str| (name == "GITHUB_TOKEN").then(|| "token".to_owned());
    Config::parse(text, Some(Path::new("/t/towline.toml")), Sources::default(), &variable).unwrap()
}

/// Returns what the schema finds wrong with a config.
fn violations(text: &str) -> Vec<String> {
    let config: Value = toml::from_str(text).unwrap();
    let validator = jsonschema::validator_for(&schema::generate()).unwrap();
    validator.iter_errors(&config).map(|error| error.to_string()).collect()
}

/// Adds the TOML files under `folder`, at any depth, to `found`.
fn find_toml_files(folder: &Path, found: &mut Vec<PathBuf>) {
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            find_toml_files(&path, found);
        } else if path.extension().is_some_and(|extension| extension == "toml") {
            found.push(path);
        }
    }
}

#[test]
fn the_reference_and_the_schema_are_up_to_date() {
    let schema = schema::generate();
    let folder = repository().join("docs/reference");
    for (name, generated) in [("towline.schema.json", format!("{schema:#}\n")), ("config.md", page::render(&schema))] {
        let path = folder.join(name);
        if std::env::var("TOWLINE_UPDATE_DOCS").as_deref() == Ok("1") {
            std::fs::write(&path, &generated).unwrap();
        }
        assert!(
            std::fs::read_to_string(&path).unwrap_or_default() == generated,
            "docs/reference/{name} is stale; run `TOWLINE_UPDATE_DOCS=1 cargo test --workspace reference`"
        );
    }
}

#[test]
fn the_schema_accepts_every_released_key_and_the_examples() {
    for folder in ["crates/towline/tests/releases", "examples", "deploy/compose"] {
        let mut files = Vec::new();
        find_toml_files(&repository().join(folder), &mut files);
        assert!(!files.is_empty(), "{folder} has no config");
        for file in files {
            let violations = violations(&std::fs::read_to_string(&file).unwrap());
            assert!(violations.is_empty(), "{}: {violations:#?}", file.display());
        }
    }
}

#[test]
fn the_schema_accepts_a_variable_in_place_of_a_word() {
    assert!(violations("log.level = '${LEVEL:-info}'").is_empty());
}

#[test]
fn the_schema_refuses_an_unknown_key_and_a_value_of_the_wrong_kind() {
    for text in [
        "lisen = '127.0.0.1:1'",
        "limits.conections = 1",
        "servers.a = { command = 'x', comand = 'y' }",
        "servers.a = { command = 'x', sandbox = { reed = [] } }",
        "rules = [{ on = '*', then = 'ask', unless = 'true' }]",
        "approvals.proposals.other-block = {}",
        "servers.a = { command = 'x', timeout = 30 }",
        "servers.a = { command = 'x', isolation = 'none' }",
        "limits.runs = 0",
        "agents.a = { args = [] }",
    ] {
        assert_eq!(violations(text).len(), 1, "{text}");
    }
}

#[test]
fn the_examples_on_the_page_are_valid() {
    let page = page::render(&schema::generate());
    for rest in page.split("```toml\n").skip(1) {
        let (example, _) = rest.split_once("```").unwrap();
        parse(example);
        assert!(violations(example).is_empty(), "{example}");
    }
}

/// The page has the real default, but a person copies its text, which must be read back as the same value.
#[test]
fn writing_out_the_documented_defaults_changes_nothing() {
    let schema = schema::generate();
    let mut written = toml::Table::new();
    for name in ["limits", "cluster", "log"] {
        let mut table = toml::Table::new();
        for (key, property) in schema["properties"][name]["properties"].as_object().unwrap() {
            if let Some(default) = property.get("default") {
                table.insert(key.clone(), toml::Value::try_from(default).unwrap());
            }
        }
        assert!(!table.is_empty(), "[{name}] has no defaults");
        written.insert(name.into(), table.into());
    }
    assert!(parse(&written.to_string()).keep_fixed(&parse("")).is_empty());
}

/// Fixed defaults reach the page from the code. These depend on other keys, so their doc comments spell them out.
#[test]
fn the_defaults_that_are_given_in_words_are_the_real_ones() {
    let config = parse(
        "servers.NAME.command = 'x'
        runners.NAME = {}
        bridge.TYPE.tool = 'NAME/x'
        prps.signals.zz.meaning = 'x'",
    );
    let (server, exposure) = &config.gateway.servers["NAME"];
    let RunnerKind::Local(shell) = &config.runs.runners["NAME"].kind else { panic!("it has no url") };
    let signal = config.catalogue().get("zz".parse().unwrap()).unwrap();

    let schema = schema::generate();
    let tables = page::tables(&schema);
    let documented = |path: &str, key: &str| tables.iter().find(|table| table.path == path).unwrap().default_of(key);
    for (path, key, real) in [
        ("servers.NAME", "prefix", exposure.prefix.clone()),
        ("runners.NAME", "command", format!("{} {}", shell.command, shell.args.join(" "))),
        ("bridge.TYPE", "reply", config.bridge["TYPE"].reply.clone()),
        ("prps.signals.CODE", "priority", signal.priority.to_string()),
        ("prps.signals.CODE", "human", signal.human.to_string()),
    ] {
        assert!(documented(path, key).contains(&format!("`{real}`")), "{path}.{key} is really {real}");
    }

    let Transport::Stdio(program) = &server.transport else { panic!("it has a command") };
    assert_eq!(documented("servers.NAME", "cwd"), "the config file's folder");
    assert_eq!(program.cwd.as_deref(), Some(Path::new("/t")));
}
