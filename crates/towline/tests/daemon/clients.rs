//! Clients' config files: serving them, importing them, and the entry that replaces them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::fixture::{Daemon, Stage, assert_has, printed, request, tool_call};

fn client_file(stage: &Stage, towline: &str) -> String {
    let server = json!({"command": "bash", "args": ["-c", stage.script("echo $SECRET > seen")], "env": {"SECRET": "${env:GIVEN}"}});
    format!("// mine\n{{\"mcpServers\": {{\"Mon café\": {server}, \"towline\": {{\"url\": \"{towline}/mcp\"}},}}}}")
}

async fn reaches(daemon: &Daemon, stage: &Stage) {
    let mut call = daemon.mcp("").session().await.post(tool_call(1, "Mon-cafe__a"));
    stage.legacy().await.echo().await;
    assert_eq!(call.next().await["result"]["content"][0]["text"], "a");
    assert_eq!(daemon.read("my project/seen"), "hunter2\n");
}

#[tokio::test]
async fn a_client_s_file_is_served_as_it_is_and_towline_s_own_entry_is_skipped() {
    let stage = Stage::new().await;
    let mut daemon = Daemon::prepare("mcp_config = 'my project/.cursor/mcp.json'");
    let file = daemon.path("my project/.cursor/mcp.json");
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, "{\"mcpServers\": {}}").unwrap();
    daemon.launch(|command| _ = command.env("GIVEN", "hunter2")).await;
    fs::write(&file, client_file(&stage, &daemon.url)).unwrap();
    let reloaded = daemon.cli(&["reload"]).await;
    assert_has(reloaded.stdout, "Added: Mon-cafe.");
    assert_has(reloaded.stderr, "\"towline\" is Towline itself");
    reaches(&daemon, &stage).await;

    fs::write(&file, "{\"mcpServers\": {\n\"a\": {\"command\": \"x\" \"args\": []}}}").unwrap();
    let broken = daemon.cli(&["reload"]).await;
    assert!(broken.code == 1 && broken.stderr.contains("mcp.json:2:"), "{}", broken.stderr);
}

#[tokio::test]
async fn import_appends_once_copies_no_secret_and_leaves_the_client_s_file_alone() {
    let stage = Stage::new().await;
    let mut daemon = Daemon::prepare("# mine\n[[rules]]\non = 'run:*'\nthen = 'deny'");
    let before = daemon.read("towline.toml");
    let theirs = client_file(&stage, "http://localhost:8003");
    fs::create_dir(daemon.path("my project")).unwrap();
    fs::write(daemon.path("my project/.mcp.json"), &theirs).unwrap();
    let import = async |daemon: &Daemon, more: &[&str]| {
        printed(daemon.command(&["import", "my project/.mcp.json"]).args(more).env("GIVEN", "hunter2")).await
    };
    assert_has(import(&daemon, &[]).await.stdout, "these variables: GIVEN.\nAdded to ");
    let after = daemon.read("towline.toml");
    assert!(after.starts_with(&before) && after.contains("${GIVEN}") && !after.contains("hunter2"), "{after}");
    assert_has(import(&daemon, &[]).await.stdout, "already has: Mon-cafe");
    assert_eq!((daemon.read("towline.toml"), daemon.read("my project/.mcp.json")), (after, theirs));

    assert_eq!(import(&daemon, &["--config", "new/t.toml"]).await.code, 0);
    assert_eq!(daemon.path("new/t.toml").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    fs::write(daemon.path("inline.toml"), "servers = {}").unwrap();
    assert_has(import(&daemon, &["--config", "inline.toml"]).await.stderr, "nothing was imported");
    assert_eq!(daemon.read("inline.toml"), "servers = {}");

    daemon.launch(|command| _ = command.env("GIVEN", "hunter2")).await;
    reaches(&daemon, &stage).await;

    // With no config named, the file is the running daemon's.
    fs::write(daemon.path("more.json"), r#"{"servers": {"Mon-cafe": {"command": "x"}, "more": {"command": "x"}}}"#)
        .unwrap();
    let more = printed(daemon.command(&["import", "more.json"]).env_remove("TOWLINE_CONFIG").env("GIVEN", "")).await;
    assert_has(more.stderr, "\"Mon-cafe\" is not imported, and differs");
    assert_has(daemon.cli(&["reload"]).await.stdout, "Added: more.");
}

#[tokio::test]
async fn connect_makes_a_key_and_prints_an_entry_that_works_and_is_known_as_towline_s_own() {
    let daemon = Daemon::start("[[rules]]\non = 'hook:Bash'\nthen = 'deny'").await;
    let listen = format!("listen = '{}'", daemon.url.trim_start_matches("http://"));
    fs::write(daemon.path("own.toml"), listen).unwrap();
    for client in [
        "claude-desktop",
        "codex",
        "cursor",
        "cursor",
        "gemini",
        "vscode",
        "cline",
        "opencode",
        "roo",
        "windsurf",
        "zed",
    ] {
        let mut entry = daemon.cli(&["connect", client]).await.stdout;
        // A hook in JSON is a second object.
        if let Some(end) = entry.find("\n}\n") {
            entry.truncate(end + 2);
        }
        let token = format!("tl_{}", entry.split_once("tl_").unwrap().1.split('"').next().unwrap());
        let mut list = daemon.mcp("").with_token(token).stateless(request(1, "tools/list", json!({})));
        assert_eq!(list.next().await["result"]["tools"], json!([]));
        fs::write(daemon.path("entry"), entry).unwrap();
        assert_has(
            daemon.cli(&["check", "--config", "own.toml", "--mcp-config", "entry"]).await.stderr,
            "is Towline itself",
        );
    }
    assert_has(daemon.cli(&["key", "list"]).await.stdout, "cursor-2");

    let answer: Value = serde_json::from_str(&daemon.cli(&["connect", "claude-code", "--json"]).await.stdout).unwrap();
    let hook = answer["hook"]["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
    let script = format!(r#"echo '{{"tool_name":"Bash","tool_input":{{}}}}' | {hook}"#);
    let decided = printed(tokio::process::Command::new("/bin/sh").args(["-c", &script]).env_clear()).await;
    assert_has(decided.stdout, "hook:Bash is denied");
}

/// The folder of a home in which applications keep their settings.
const APPS: &str = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };

#[tokio::test]
async fn connect_write_keeps_the_rest_of_the_file_and_changes_nothing_the_second_time() {
    let daemon = Daemon::start("").await;
    let jsonc = "\u{feff}// mine\r\n{\r\n  \"theme\": \"é\", /* too */\r\n}\r\n";
    let toml = "# mine\r\nmodel = 'é' # too\r\n\r\n[mcp_servers.other]\r\ncommand = 'x'\r\n";
    for (client, file, before) in [
        ("claude-code", ".claude.json", "{\"numStartups\": 3}"),
        ("claude-desktop", &format!("{APPS}/Claude/claude_desktop_config.json"), ""),
        ("cursor", ".cursor/mcp.json", jsonc),
        ("gemini", ".gemini/settings.json", jsonc),
        ("roo", &format!("{APPS}/Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json"), ""),
        ("vscode", &format!("{APPS}/Code/User/mcp.json"), jsonc),
        ("cline", ".cline/data/settings/cline_mcp_settings.json", ""),
        ("codex", ".codex/config.toml", toml),
        ("opencode", ".config/opencode/opencode.jsonc", jsonc),
        ("windsurf", ".codeium/windsurf/mcp_config.json", ""),
        ("zed", ".config/zed/settings.json", jsonc),
    ] {
        if !before.is_empty() {
            daemon.write(file, before);
        }
        let first = daemon.cli(&["connect", client, "--write"]).await;
        assert_eq!(first.code, 0, "{}", first.stderr);
        let written = daemon.read(file);
        let token = format!("tl_{}", written.split_once("tl_").unwrap().1.split('"').next().unwrap());
        assert!(!first.stdout.contains(&token) && !first.stderr.contains(&token));
        assert_eq!(fs::metadata(daemon.path(file)).unwrap().permissions().mode() & 0o777, 0o600);
        if before.contains('\r') {
            for line in before.trim_start_matches('\u{feff}').lines() {
                assert!(written.contains(line), "{written}");
            }
            assert_eq!(written.matches('\n').count(), written.matches("\r\n").count(), "{written:?}");
        }
        let mut list = daemon.mcp("").with_token(token).stateless(request(1, "tools/list", json!({})));
        assert_eq!(list.next().await["result"]["tools"], json!([]));

        assert_has(daemon.cli(&["connect", client, "--write"]).await.stderr, "Nothing was changed");
        assert_eq!(daemon.read(file), written);
        assert!(!daemon.cli(&["key", "list"]).await.stdout.contains(&format!("{client}-2")));
    }
}

#[tokio::test]
async fn connect_write_replaces_a_dead_entry_and_keeps_the_user_s_switches() {
    let daemon = Daemon::start("").await;
    let file = ".cursor/mcp.json";
    daemon.write(file, r#"{"mcpServers": {"towline": {"command": "old", "disabled": true}}}"#);
    daemon.cli(&["connect", "cursor", "--write"]).await;
    let first = daemon.read(file);
    assert_eq!(daemon.cli(&["key", "revoke", "cursor"]).await.code, 0);
    daemon.cli(&["connect", "cursor", "--write"]).await;
    assert_ne!(daemon.read(file), first);
    let written: Value = serde_json::from_str(&daemon.read(file)).unwrap();
    let entry = &written["mcpServers"]["towline"];
    assert!(entry["disabled"] == true && entry["command"].is_null() && entry["url"].is_string(), "{entry}");
}

#[tokio::test]
async fn connect_write_changes_only_the_address_and_the_token_of_an_entry_that_does_not_work() {
    let daemon = Daemon::start("").await;
    let json = r#"{"mcpServers": {"towline": {
        "serverUrl": "http://127.0.0.1:1/mcp/git?a=b", // only git
        "headers": {"X-Team": "a", /* mine */ "authorization": "Bearer tl_dead"}}}}"#;
    let toml = r#"[mcp_servers.towline]
        # only git
        url = "http://127.0.0.1:1/mcp/git" # too
        [mcp_servers.towline.http_headers]
        X-Team = "a"
        Authorization = "Bearer tl_dead" # mine
    "#;
    let relay = r#"{"mcp": {"towline": {"type": "local", "command": ["towline", "stdio", "git"],
        "environment": {"A": "1", "TOWLINE_URL": "http://127.0.0.1:1", "TOWLINE_TOKEN": "tl_dead"}}}}"#;
    for (client, file, before) in [
        ("windsurf", ".config/devin/mcp_config.json", json),
        ("codex", ".codex/config.toml", toml),
        ("opencode", ".config/opencode/opencode.json", relay),
    ] {
        daemon.write(file, before);
        assert_has(daemon.cli(&["connect", client, "--write"]).await.stderr, "Created the key");
        let written = daemon.read(file);
        let token = format!("tl_{}", written.split_once("tl_").unwrap().1.split('"').next().unwrap());
        let moved = before.replace("tl_dead", &token);
        assert_eq!(written, moved.replace("http://127.0.0.1:1", &daemon.url));

        daemon.write(file, &moved);
        assert_has(daemon.cli(&["connect", client, "--write"]).await.stderr, "with the key that it had");
        assert_eq!(daemon.read(file), written);
    }
}

#[tokio::test]
async fn connect_write_leaves_an_entry_alone_that_gets_its_token_elsewhere() {
    let daemon = Daemon::start("").await;
    for entry in [
        json!({"url": format!("{}/mcp", daemon.url), "headers": {"Authorization": "Bearer ${env:TOKEN}"}}),
        json!({"command": "towline", "args": ["stdio", "git"]}),
        json!({"command": "ssh", "args": ["box", "towline", "stdio"]}),
    ] {
        let text = json!({"mcpServers": {"towline": entry}}).to_string();
        daemon.write(".cursor/mcp.json", &text);
        assert_has(daemon.cli(&["connect", "cursor", "--write"]).await.stderr, "gets its token elsewhere");
        assert_eq!(daemon.read(".cursor/mcp.json"), text);
    }
    assert!(!daemon.cli(&["key", "list"]).await.stdout.contains("cursor"));
}

#[tokio::test]
async fn connect_write_leaves_a_broken_file_alone_and_no_key_behind() {
    let daemon = Daemon::start("").await;
    for (text, cause) in [
        (r#"{"secret": "hunter2" "a": 1}"#, "mcp.json:1:"),
        (r#"{"mcpServers": []}"#, "names and values"),
        (r#"{"mcpServers": {}, "mcpServers": {}}"#, "twice"),
    ] {
        daemon.write(".cursor/mcp.json", text);
        let refused = daemon.cli(&["connect", "cursor", "--write"]).await;
        assert!(refused.code == 1 && !refused.stderr.contains("hunter2"), "{}", refused.stderr);
        assert_has(refused.stderr, cause);
        assert_eq!(daemon.read(".cursor/mcp.json"), text);
        assert!(!daemon.cli(&["key", "list"]).await.stdout.contains("cursor"));
    }
}
