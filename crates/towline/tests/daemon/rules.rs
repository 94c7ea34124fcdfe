//! Rules at the doors, and the audit log.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Daemon, Stage, assert_has, printed, request, tool_call, until};

const RULES: &str = r#"
[[rules]]
on = "tool:s/*"
when = "has(annotations.destructiveHint)"
then = "deny"
[[rules]]
on = "tool:s/write"
when = "args.path != '/tmp'"
then = "deny"
[[rules]]
on = "tool:s/typo"
then = "ask"
[[rules]]
on = "{mcp:s/resources/*,tool:other/*}"
then = "deny"
[[rules]]
on = "tool:gone/*"
then = "deny"
"#;

#[tokio::test]
async fn rules_deny_hide_and_explain_and_a_useless_one_gets_a_warning() {
    let (_stage, daemon, client, mut server) = Stage::session(RULES).await;
    server.tools = Some(json!([{"name": "wipe", "annotations": {"destructiveHint": true}}, {"name": "write"}]));
    let asking = async {
        let text = async |call: Value| client.post(call).next().await["result"]["content"][0]["text"].take();
        let listed = client.post(request(1, "tools/list", json!({}))).next().await;
        assert_eq!(listed["result"]["tools"], json!([{"name": "write"}]));
        assert!(!daemon.cli(&["tools"]).await.stdout.contains("wipe"));
        assert_has(text(tool_call(1, "wipe")).await, "is denied, because rule 1");
        assert_has(text(tool_call(1, "write")).await, "could not be evaluated");
        assert_has(
            text(request(1, "tools/call", json!({"name": "write", "arguments": {"path": "/tmp", "Path": "/"}}))).await,
            "repeats the key",
        );
        assert_has(client.post(request(1, "resources/read", json!({"uri": "a:b"}))).error(200, -32600).await, "rule 4");

        assert_has(daemon.cli(&["policy", "test", "tool:s/wipe"]).await.stdout, "deny: rule 1");
        assert_eq!(
            daemon.cli(&["policy", "test", "tool:s/write", r#"{"path":"/tmp"}"#]).await.stdout,
            "allow: no rule matches\n"
        );
        assert_has(
            daemon.cli(&["policy", "test", "--config", "towline.toml", "tool:s/typo"]).await.stdout,
            "ask: rule 3",
        );
        let warnings = daemon.get("/api/v1/status").await["warnings"].take();
        assert_eq!(
            warnings,
            json!([
                "rule 5 (on tool:gone/*) matches no configured server, runner or agent",
                "rule 3 (on tool:s/typo) matches no known tool"
            ])
        );
        assert_eq!(
            text(request(1, "tools/call", json!({"name": "write", "arguments": {"path": "/tmp"}}))).await,
            "write"
        );
    };
    tokio::join!(asking, server.echo());
    assert_has(
        Daemon::prepare("[[rules]]\non = '*'\nwhen = 'args.'\nthen = 'ask'").cli(&["check"]).await.stderr,
        ":3:8: this is not valid CEL",
    );
}

#[tokio::test]
async fn a_run_is_tried_with_all_that_a_real_one_has() {
    let daemon =
        Daemon::prepare("[[rules]]\non = 'run:*'\nwhen = 'size(args.env) == 0 && !args.stdin'\nthen = 'allow'");
    assert_has(daemon.cli(&["policy", "test", "run:default", r#"{"command": "ls"}"#]).await.stdout, "allow: rule 1");
}

#[tokio::test]
async fn a_run_is_tried_in_the_folder_where_a_real_one_would_work() {
    let rule = "[[rules]]\non = 'run:*'\nwhen = 'args.cwd.endsWith(\"/guarded\")'\nthen = 'deny'\n";
    let daemon = Daemon::start(&format!("[runners.there]\ncwd = 'guarded'\n{rule}")).await;
    fs::create_dir(daemon.path("guarded")).unwrap();
    for (from, action, arguments, decision) in [
        (".", "run:default", "{}", "allow"),
        ("guarded", "run:default", "{}", "deny"),
        (".", "run:default", r#"{"cwd": "guarded/."}"#, "deny"),
        (".", "run:there", "{}", "deny"),
    ] {
        let mut trial = daemon.command(&["policy", "test", action, arguments]);
        assert_has(printed(trial.current_dir(daemon.path(from))).await.stdout, &format!("{decision}: "));
    }
}

#[tokio::test]
async fn only_a_run_needs_the_current_folder_to_be_tried() {
    let daemon = Daemon::prepare("");
    for (action, code) in [("hook:Bash", 0), ("run:default", 1)] {
        let trial = daemon.command(&[]);
        let trial = trial.as_std();
        let mut shell = tokio::process::Command::new("sh");
        shell.args(["-c", r#"mkdir gone && cd gone && rmdir ../gone && exec "$0" policy test "$1""#]);
        shell.arg(trial.get_program()).arg(action).current_dir(daemon.path("."));
        shell.env_clear().envs(trial.get_envs().filter_map(|(name, value)| Some((name, value?))));
        assert_eq!(printed(&mut shell).await.code, code, "{action}");
    }
}

#[tokio::test]
async fn the_config_here_does_not_answer_for_a_named_daemon_that_is_away() {
    let daemon = Daemon::prepare("");
    let tried =
        printed(daemon.command(&["policy", "test", "run:default"]).env("TOWLINE_URL", "http://127.0.0.1:1")).await;
    assert_eq!((tried.code, tried.stdout.as_str()), (1, ""));
    assert_has(tried.stderr, "no daemon answers");
}

#[tokio::test]
async fn the_permission_prompt_asks_when_no_rule_matches() {
    let daemon = Daemon::start("").await;
    let prompt = request(
        1,
        "tools/call",
        json!({"name": "permission_prompt", "arguments": {"tool_name": "Edit", "input": {"file": "a"}}}),
    );
    for (decision, expected) in [
        (json!("approved"), r#"{"behavior":"allow","updatedInput":{"file":"a"}}"#),
        (json!({"status": "rejected", "notes": "not that"}), "not that"),
    ] {
        let mut asking = daemon.mcp("towline").stateless(prompt.clone());
        assert_eq!(daemon.settle(decision).await["action"], "hook:Edit");
        assert_has(asking.next().await["result"]["content"][0]["text"].as_str().unwrap(), expected);
    }
}

#[tokio::test]
async fn a_flood_of_denials_is_recorded_in_batches_and_a_changed_entry_is_found() {
    let mut daemon = Daemon::start("[[rules]]\non = 'run:*'\nthen = 'deny'").await;
    for _ in 0..200 {
        daemon.post("/api/v1/runs", json!({"command": "true"})).await;
    }
    let counts = async || {
        let log = daemon.get("/api/v1/audit?limit=500").await;
        log["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|entry| entry["detail"]["count"].as_u64())
            .collect::<Vec<_>>()
    };
    until("the denials", async || counts().await.iter().sum::<u64>() == 200).await;
    assert!(counts().await.len() < 100);
    daemon.key(&["needle"]).await;
    assert_has(daemon.cli(&["audit"]).await.stdout, "key.create  needle");
    assert_has(daemon.cli(&["audit", "verify"]).await.stdout, "is sound");

    daemon.stop(Signal::TERM).await;
    let mut database = fs::read(daemon.path("data/towline.db")).unwrap();
    while let Some(at) = database.windows(16).position(|bytes| bytes == b"key.createneedle") {
        database[at + 10] = b'N';
    }
    fs::write(daemon.path("data/towline.db"), database).unwrap();
    daemon.launch(|_| {}).await;
    let broken = daemon.cli(&["audit", "verify"]).await;
    assert_eq!(broken.code, 1);
    assert_has(broken.stdout, "was changed");
}

#[tokio::test]
async fn a_bad_rule_stops_the_config_from_loading_and_a_doubtful_one_gets_a_warning() {
    let check = async |rule: &str| Daemon::prepare(&format!("[[rules]]\n{rule}\nthen = 'ask'")).cli(&["check"]).await;
    let errors = [
        ("on = 'run:*'\nwhen = 'args.command.matches(\"(a\")'", ":3:8: \"(a\" is not a valid regular expression"),
        ("reads = ['.env']", ":2:"),
        ("reads = ['.env']", "\"**/.env\" is in any folder"),
        ("writes = ['./a/../b']", "a real path has no"),
        ("writes = ['./[a']", ":2:"),
        ("commands = []", "`commands` is empty"),
        ("commands = ['ls; rm']", ":2:"),
        ("when = 'true'", "what the rule is about"),
    ];
    for (rule, error) in errors {
        let printed = check(rule).await;
        assert_eq!(printed.code, 1, "{rule}");
        assert_has(printed.stderr, error);
    }
    assert_has(check("on = 'hook:bash'").await.stderr, "write hook:Bash");
    assert_has(check("on = 'hook:*'\nwhen = 'args.path.startsWith(\"/srv/\")'").await.stderr, "reads or writes");
    assert_has(Daemon::prepare("preset = 'codng'").cli(&["check"]).await.stderr, "coding");
}

#[tokio::test]
async fn a_card_and_policy_test_say_which_part_was_held_and_policy_show_prints_the_rule() {
    let daemon = Daemon::start("preset = 'coding'\n[[rules]]\ncommands = ['npm test']\nthen = 'allow'").await;
    let request = json!({"command": "npm test && git push"});
    let tested = daemon.cli(&["policy", "test", "run:default", &request.to_string()]).await.stdout;
    assert_has(&tested, "  allow: running npm test, by rule 1 (commands \"npm test\")\n");
    assert_has(&tested, "  ask: running git push, by rule 1 of the preset coding (commands \"git push\")\n");

    daemon.run(request).await;
    let held = daemon.settle("rejected").await["held"].take();
    assert_eq!(held.as_array().unwrap().len(), 1);
    assert_eq!(held[0]["text"], "git push");
    assert_eq!(held[0]["rule"]["preset"], "coding");

    let shown = daemon.cli(&["policy", "show"]).await.stdout;
    assert!(shown.starts_with("# Rule 1\n[[rules]]\ncommands = [\"npm test\"]\n"), "{shown}");
    assert_has(&shown, "# Rule 1 of the preset coding\n");
    assert_eq!(Daemon::prepare(&shown).cli(&["check"]).await.code, 0);
}

#[tokio::test]
async fn a_replay_lists_only_what_a_draft_would_decide_differently() {
    let daemon = Daemon::start("[[rules]]\ncommands = ['date']\nthen = 'ask'").await;
    for command in ["echo a", "echo a", "pwd"] {
        daemon.ended(&daemon.run(json!({"command": command})).await).await;
    }
    daemon.run(json!({"command": "date"})).await;
    daemon.settle("rejected").await;
    until("four records", async || daemon.get("/api/v1/activity").await["items"].as_array().unwrap().len() == 4).await;

    let same = daemon.cli(&["policy", "replay", "--config", "towline.toml"]).await.stdout;
    assert_eq!(same, "The draft would decide 0 of 4 actions differently.\n");
    daemon.write("draft.toml", "[[rules]]\ncommands = ['echo']\nthen = 'deny'");
    let report = daemon.cli(&["--json", "policy", "replay", "--config", "draft.toml"]).await.stdout;
    let report: Value = serde_json::from_str(&report).unwrap();
    let differences = report["differences"].as_array().unwrap().iter();
    let rows: Value =
        differences.map(|row| json!([row["count"], row["before"], row["after"], row["detail"]])).collect();
    assert_eq!(rows, json!([[2, "allow", "deny", "echo a"], [1, "ask", "allow", "date"]]));
}
