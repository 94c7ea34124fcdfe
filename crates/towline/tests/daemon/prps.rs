//! Plans: scanning, watching and writing.

use std::fs;
use std::io::Write;
use std::time::Duration;

use serde_json::{Value, json};

use crate::fixture::{Daemon, Socket, assert_has, request, until};

const WATCH: &str = "[prps]\ndirs = ['PRPs']\n";

/// The next `prp-update` about the file `name` that has this status.
async fn update(events: &mut Socket, name: &str, status: &str) -> Value {
    loop {
        let mut event = events.next().await;
        if event["event"] == "prp-update"
            && event["data"]["path"].as_str().unwrap().ends_with(name)
            && event["data"]["status"] == status
        {
            return event["data"].take();
        }
    }
}

#[tokio::test]
async fn a_scan_needs_no_daemon_orders_by_urgency_and_is_not_stopped_by_a_bad_file() {
    let daemon = Daemon::prepare("[prps.signals.zz]\nmeaning = 'asleep'\npriority = 9");
    daemon.write("PRPs/a.md", "# PRP-001: Calm\n- [x] a [bb]\n- [ ] b [qq]");
    daemon.write("PRPs/deep/b.MD", "# PRP-002: Loud\n[tr] red\n[zz] no answer");
    fs::File::create(daemon.path("PRPs/huge.md")).unwrap().set_len(9 << 20).unwrap();
    let table = daemon.cli(&["prp", "scan", "PRPs", "--fail-on", "bb,cf"]).await;
    let lines: Vec<_> =
        table.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        lines[1..],
        [
            "PRP-002 failing - zz tr Loud b.MD",
            "huge unreadable - - huge.md",
            "PRP-001 active █████░░░░░ 1/2 - Calm a.md"
        ]
    );
    assert!(
        table.code == 0 && table.stderr.contains("larger than 8 MiB") && table.stderr.contains("[qq] is an unknown"),
        "{}",
        table.stderr
    );

    let failed = daemon.cli(&["prp", "scan", "PRPs", "--json", "--fail-on", "tr"]).await;
    assert_eq!((failed.code, failed.stderr.trim()), (1, "PRPs/deep/b.MD:2: [tr] tests red: [tr] red"));
    assert_eq!(serde_json::from_str::<Value>(&failed.stdout).unwrap()["items"][0]["signals"][1]["meaning"], "asleep");
    assert_has(daemon.cli(&["prp", "scan", "PRPs", "--fail-on", "BB"]).await.stderr, "there is no signal \"BB\"");
    assert_has(daemon.cli(&["prp", "signals"]).await.stdout, "zz    9         asleep");
    assert_has(daemon.cli(&["prp", "scan", "nowhere"]).await.stderr, "could not read nowhere");
}

#[tokio::test]
async fn changes_are_seen_through_saves_by_rename_and_folders_that_vanish_and_return() {
    let daemon = Daemon::start(WATCH).await;
    assert_has(daemon.get("/api/v1/status").await, "does not exist; it is watched once it does");
    let mut events = daemon.socket("/api/v1/events").await;
    daemon.write("PRPs/a.md", "# PRP-001: A\n");
    assert_eq!(update(&mut events, "a.md", "planned").await["title"], "A");
    daemon.write("PRPs/.a.md.swp", "# PRP-001: A\n[tr] red\n");
    fs::rename(daemon.path("PRPs/.a.md.swp"), daemon.path("PRPs/a.md")).unwrap();
    update(&mut events, "a.md", "failing").await;
    daemon.write("PRPs/new/deep/b.md", "# PRP-001: B\n[bb] stuck\n");
    update(&mut events, "b.md", "blocked").await;

    assert_has(daemon.cli(&["prp", "show", "PRP-001"]).await.stderr, "several plans are");
    assert_has(daemon.cli(&["prp", "show", "PRPs/a.md"]).await.stdout, "line 2: [tr] tests red (7)");
    let first = daemon.get("/api/v1/prps?limit=1").await;
    let second = daemon.get(&format!("/api/v1/prps?cursor={}", first["next"].as_str().unwrap())).await;
    assert_eq!([&first["items"][0]["title"], &second["items"][0]["title"]], ["B", "A"]);
    let metrics = daemon.as_admin(reqwest::Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
    assert_has(metrics, "towline_prp_open_signals{code=\"bb\"} 1");

    fs::rename(daemon.path("PRPs/new"), daemon.path("away")).unwrap();
    assert_eq!(update(&mut events, "b.md", "removed").await["id"], "PRP-001");
    for (text, status) in [("- [x] done", "done"), ("[cf] again", "failing")] {
        fs::remove_dir_all(daemon.path("PRPs")).unwrap();
        daemon.write("PRPs/c.md", "");
        until("the new folder", async || daemon.cli(&["prp", "show", "c"]).await.stdout.contains("planned")).await;
        daemon.write("PRPs/c.md", text);
        update(&mut events, "c.md", status).await;
    }
    daemon.reload("").await;
    update(&mut events, "c.md", "removed").await;
}

#[tokio::test]
async fn every_door_writes_only_its_own_line_and_only_inside_the_folders() {
    let daemon = Daemon::prepare(WATCH);
    daemon.write("outside.md", "# PRP-500: Outside\n");
    daemon.write("PRPs/old.md", "# PRP-041: Old\r\n");
    std::os::unix::fs::symlink("../outside.md", daemon.path("PRPs/link.md")).unwrap();
    let daemon = daemon.launched().await;
    assert_has(daemon.cli(&["prp", "new", "../Café [bb]", "--goal", "one\n## two"]).await.stdout, "Created PRP-042");
    assert_eq!(daemon.read("PRPs/PRP-042-café-bb.md"), "# PRP-042: ../Café (bb)\n\n> one ## two\n\n## progress\n");

    let client = daemon.mcp("towline").with_token(daemon.key(&["writer", "--scope", "prps"]).await);
    let call = |tool: &str, arguments| {
        client.stateless(request(1, "tools/call", json!({"name": tool, "arguments": arguments})))
    };
    let notes = (0..20)
        .map(|number| call("prp_note", json!({"prp": "042", "code": "dp", "text": format!("{number}\n[FF] x")})));
    for mut note in notes.collect::<Vec<_>>() {
        assert_eq!(note.next().await["result"]["structuredContent"]["id"], "PRP-042");
    }
    let shown = call("prp_show", json!({"prp": "PRP-042"})).next().await["result"]["structuredContent"].take();
    assert!(
        shown["progress"].as_array().unwrap().len() == 20
            && shown["urgency"] == 4
            && shown["progress"][0]["role"] == "writer",
        "{shown}"
    );

    for (plan, code, status) in
        [("old", "tg", 201), ("old", "zz", 400), ("link", "dp", 409), ("..%2Foutside.md", "dp", 404)]
    {
        assert_eq!(
            daemon.post(&format!("/api/v1/prps/{plan}/progress"), json!({"code": code, "text": "x"})).await.0,
            status,
            "{plan}"
        );
    }
    assert!(daemon.read("PRPs/old.md").starts_with("# PRP-041: Old\r\n\r\n## progress\r\n[tg] x | admin | 20"));
    assert_eq!(daemon.post("/api/v1/prps", json!({"title": "x", "dir": "PRPs/.."})).await.0, 400);
    assert_eq!(daemon.read("outside.md"), "# PRP-500: Outside\n");
}

#[tokio::test]
async fn a_program_that_keeps_a_plan_open_to_append_loses_no_line() {
    let daemon = Daemon::prepare(WATCH);
    daemon.write("PRPs/a.md", "# PRP-001: A\n\n## progress\n\n## log\n");
    let mut log = fs::OpenOptions::new().append(true).open(daemon.path("PRPs/a.md")).unwrap();
    let daemon = daemon.launched().await;

    let mut expected = String::from("## log\n");
    for number in 0..10 {
        let note =
            daemon.post("/api/v1/prps/PRP-001/progress", json!({"code": "dp", "text": format!("note {number}")}));
        let appending = async {
            for part in 0..5 {
                tokio::time::sleep(Duration::from_millis(part)).await;
                let line = format!("line {number}.{part}\n");
                log.write_all(line.as_bytes()).unwrap();
                expected += &line;
            }
        };
        let ((status, _), ()) = tokio::join!(note, appending);
        assert_eq!(status, 201);
    }
    let plan = daemon.read("PRPs/a.md");
    assert!(plan.ends_with(&expected), "{plan}");
    assert_eq!(plan.matches("[dp] note").count(), 10, "{plan}");
    assert_eq!(fs::read_dir(daemon.path("PRPs")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_write_that_a_rule_holds_happens_once_it_is_approved_even_after_a_crash() {
    let mut daemon =
        Daemon::start(&format!("{WATCH}[[rules]]\non = 'prp:write'\nwhen = 'args.kind == \"note\"'\nthen = 'ask'"))
            .await;
    daemon.cli(&["prp", "new", "A"]).await;
    let before = daemon.read("PRPs/PRP-001-a.md");
    assert_has(daemon.cli(&["prp", "note", "PRP-001", "dp", "held"]).await.stdout, "towline approve");
    daemon.restart(rustix::process::Signal::KILL).await;
    assert_eq!(daemon.read("PRPs/PRP-001-a.md"), before);
    daemon.approval_with(&daemon.settle("approved").await, "use", "finished").await;
    assert_eq!(daemon.read("PRPs/PRP-001-a.md").matches("[dp] held").count(), 1);
}
