//! The commands, and the data folder behind them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Daemon, Stage, Stream, assert_has, printed};

#[tokio::test]
async fn a_key_and_its_revocation_survive_a_kill() {
    let mut daemon = Daemon::start("").await;
    let kept = daemon.key(&["kept", "--role", "viewer"]).await;
    let revoked = daemon.key(&["revoked", "--scope", "read"]).await;
    assert_eq!(daemon.cli(&["key", "revoke", "revoked"]).await.code, 0);
    for _ in 0..2 {
        for (token, status) in [(&kept, 200), (&revoked, 401)] {
            assert_eq!(
                Stream::of(daemon.request(Method::GET, "/api/v1/status").bearer_auth(token)).status().await,
                status
            );
        }
        daemon.restart(Signal::KILL).await;
    }
    let keys: Value = serde_json::from_str(&daemon.cli(&["key", "list", "--json"]).await.stdout).unwrap();
    assert_eq!((&keys["items"][2]["name"], &keys["items"][2]["scopes"]), (&json!("kept"), &json!(["read", "metrics"])));
    for (args, advice) in [
        (["key", "create", "kept"], "choose another name"),
        (["key", "create", "a b"], "letters, digits"),
        (["key", "revoke", "nobody"], "towline key list"),
        (["key", "revoke", "admin"], "create another one first"),
    ] {
        let refused = daemon.cli(&args).await;
        assert_eq!((refused.code, refused.stdout.as_str()), (1, ""));
        assert_has(refused.stderr, advice);
    }
}

#[tokio::test]
async fn the_data_folder_is_private_and_has_one_daemon() {
    let mut daemon = Daemon::start("").await;
    let mode = |name: &str| fs::metadata(daemon.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(
        ["data", "data/admin.token", "data/agent.token", "data/towline.db"].map(mode),
        [0o700, 0o600, 0o600, 0o600]
    );
    assert_has(daemon.cli(&["serve", "--listen", "127.0.0.1:0"]).await.stderr, "another daemon is using");
    assert_eq!(daemon.cli(&["status"]).await.code, 0);

    daemon.stop(Signal::TERM).await;
    assert_has(daemon.cli(&["status"]).await.stderr, "start one with \"towline serve\"");
    fs::write(daemon.path("data/folder.json"), r#"{"format": 99}"#).unwrap();
    assert_has(daemon.cli(&["serve", "--listen", "127.0.0.1:0"]).await.stderr, "has format 99");
}

#[tokio::test]
async fn a_lost_admin_token_is_replaced_at_the_next_start_and_the_key_stays_the_same() {
    let mut daemon = Daemon::start("").await;
    let old = daemon.token("admin");
    let key = daemon.get("/api/v1/keys/admin").await;
    fs::remove_file(daemon.path("data/admin.token")).unwrap();
    daemon.restart(Signal::TERM).await;
    assert_eq!(daemon.get("/api/v1/keys/admin").await, key);
    assert_eq!(Stream::of(daemon.request(Method::GET, "/api/v1/keys").bearer_auth(old)).status().await, 401);
}

#[tokio::test]
async fn a_child_of_the_daemon_does_not_get_the_admin_key() {
    let daemon = Daemon::start("").await;
    let inside = printed(daemon.command(&["key", "list"]).env("TOWLINE_RUN_ID", "x")).await;
    assert_has(inside.stderr, "the key \"agent\" lacks the scope \"admin\"");
}

#[tokio::test]
async fn no_auth_is_limited_to_safe_scopes_and_to_loopback() {
    let mut daemon = Daemon::prepare("");
    assert_has(
        daemon.cli(&["serve", "--listen", "127.0.0.1:0", "--no-auth=read,admin"]).await.stderr,
        "never gives the scope \"admin\"",
    );
    assert_has(daemon.cli(&["serve", "--listen", "0.0.0.0:0", "--no-auth"]).await.stderr, "--insecure-bind");
    daemon.launch(|serve| _ = serve.arg("--no-auth=read")).await;
    for (path, status) in [("/api/v1/status", 200), ("/api/v1/tools", 403), ("/api/v1/keys", 403)] {
        assert_eq!(Stream::of(daemon.request(Method::GET, path)).status().await, status, "{path}");
    }
}

#[tokio::test]
async fn check_shows_the_line_and_warns_of_a_missing_command() {
    let broken = Daemon::prepare("[servers.a]\ncommand = 'sh'\npol = 2").cli(&["check"]).await;
    assert_eq!(broken.code, 1);
    assert_has(broken.stderr, "towline.toml:3:1: unknown key `pol`");
    let valid = Daemon::prepare("[servers.a]\ncommand = 'no-such-command --flag'").cli(&["check"]).await;
    assert_eq!(valid.code, 0);
    assert_has(valid.stderr, "its arguments belong in args");
}

#[tokio::test]
async fn the_config_is_never_taken_from_the_working_directory() {
    let daemon = Daemon::prepare("not even TOML");
    assert_has(printed(daemon.command(&["check"]).env_remove("TOWLINE_CONFIG")).await.stdout, "no config file");
}

#[tokio::test]
async fn serve_says_how_to_connect_to_its_command() {
    let mut daemon = Daemon::prepare("");
    daemon.launch(|serve| _ = serve.args(["--", "false"])).await;
    daemon.get("/livez").await;
    assert_has(daemon.read("log"), &format!("{}/mcp with", daemon.url));
    assert_has(daemon.read("log"), "\"mcpServers\"");
    assert_has(
        daemon.mcp("").stateless(crate::fixture::tool_call(1, "a")).error(200, -32603).await,
        "the server \"default\"",
    );
}

#[tokio::test]
async fn call_prints_the_result_and_fails_when_the_tool_does() {
    let (_stage, daemon, _client, mut server) = Stage::session("").await;
    let failing = async {
        let call = server.expect("tools/call").await;
        assert_eq!(call["params"]["arguments"], json!({"n": 1}));
        server.reply(&call, json!({"content": [{"type": "text", "text": "it broke"}], "isError": true})).await;
    };
    let (called, ()) = tokio::join!(daemon.cli(&["call", "s", "a", r#"{"n": 1}"#]), failing);
    assert_eq!((called.code, called.stdout.as_str()), (1, "it broke\n"));
    assert_has(daemon.cli(&["call", "s", "a", "n=1"]).await.stderr, "must be a JSON object");
    assert_has(daemon.cli(&["call", "x", "a"]).await.stderr, "there is no server \"x\"");
}

#[tokio::test]
async fn naming_a_server_that_is_switched_off_says_so() {
    let daemon = Daemon::start("[servers.off]\ncommand = \"false\"\nenabled = false\n").await;
    for command in [&["tools", "off"][..], &["call", "off", "a"]] {
        assert_has(daemon.cli(command).await.stderr, "the server \"off\" is not enabled");
    }
}
