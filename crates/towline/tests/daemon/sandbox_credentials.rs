//! Keys that a sandboxed program can use, and never sees.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;

use crate::fixture::{Daemon, Host, RUNNER, assert_has, can_sandbox, until};

const KEY: &str = "sk-only-the-proxy-has-this";

/// The runner would inherit the key's variable, if the key were not a credential's.
async fn daemon_with_credential(upstream: &Host) -> Daemon {
    let mut daemon = Daemon::prepare(&format!(
        "{RUNNER}inherit_env = ['PATH', 'API_KEY', 'SAME_KEY']\nsandbox.credentials = ['api']\n\
         [credentials.api]\nurl = '{}/v1'\nheaders = {{ x-api-key = '${{API_KEY}}' }}\nurl_env = 'API_URL'\nkey_env = 'API_KEY'",
        upstream.url()
    ));
    daemon.write("work/README", "");
    daemon.launch(|command| _ = command.env("API_KEY", KEY).env("SAME_KEY", KEY)).await;
    daemon
}

/// Returns a script that sends a request to the credential's local address. `start` is its method and its path.
fn send(start: &str) -> String {
    let headers = r"host: other.invalid\r\nx-api-key: own\r\nauthorization: Bearer own\r\nconnection: close";
    format!(r"raw ${{API_URL##*:}} '{start} HTTP/1.1\r\n{headers}\r\ncontent-length: 2\r\n\r\nhi'")
}

#[tokio::test]
async fn the_proxy_adds_the_key_and_passes_a_reply_as_it_comes_even_while_the_daemon_is_dead() {
    if !can_sandbox() {
        return;
    }
    let upstream = Host::new().await;
    let mut daemon = daemon_with_credential(&upstream).await;
    let shell = daemon.shell().await;
    assert_eq!(shell.output("echo $API_KEY").await, "held-by-towline\n");
    daemon.stop(Signal::KILL).await;

    let script = shell.start(&send("POST /messages?beta=true"));
    let request = upstream.expect("POST /v1/messages?beta=true").await;
    assert_eq!(request.headers["x-api-key"], KEY);
    assert_eq!(request.headers["host"], format!("127.0.0.1:{}", upstream.port()));
    assert!(!request.headers.contains_key("authorization"));
    assert_eq!(request.body, "hi");
    let mut stream = request.stream().await;
    for word in ["first", "second"] {
        stream.event(json!(word)).await;
        until("an event to pass", async || script.printed().contains(word)).await;
    }
}

#[tokio::test]
async fn the_key_is_nowhere_in_the_sandbox_or_on_the_disk() {
    if !can_sandbox() {
        return;
    }
    let upstream = Host::new().await;
    let daemon = daemon_with_credential(&upstream).await;
    let shell = daemon.shell().await;
    let others = format!("/proc/{{$PPID,{}}}/{{environ,cmdline}}", daemon.pid());
    let seen = shell.output(&format!("env; cat {others} ../towline.toml")).await;
    assert_has(&seen, "API_URL=http://127.0.0.1:");
    assert!(!seen.contains(KEY), "{seen}");

    let search = std::process::Command::new("grep").args(["-rlF", KEY]).arg(daemon.path("")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&search.stdout), "");
}

#[tokio::test]
async fn the_key_goes_to_its_one_upstream_only() {
    if !can_sandbox() {
        return;
    }
    let upstream = Host::new().await;
    let other = Host::new().await;
    let mut daemon = daemon_with_credential(&upstream).await;
    let shell = daemon.shell().await;

    // The program gets the redirect, and would have to follow it without the key.
    let script = shell.start(&send(&format!("POST {}/elsewhere", other.url())));
    upstream.expect("POST /v1/elsewhere").await.answer(307, &format!("location: {}/\r\n", other.url()), "").await;
    assert_has(script.output().await, "HTTP/1.1 307 ");
    for start in ["TRACE /", "GET /../admin", "GET /%%2e%%2e/admin"] {
        assert_has(shell.output(&send(start)).await, "HTTP/1.1 403 ");
    }

    // Nor is the upstream open to a request that has another key, even while there is no daemon to ask.
    daemon.stop(Signal::KILL).await;
    let _waiting = shell.start(&format!("get {}/v1/direct", upstream.url()));
    let _held = shell.start(&send("POST /held"));
    upstream.expect("POST /v1/held").await;
    daemon.launch(|command| _ = command.env("API_KEY", KEY)).await;
    daemon.pending(1).await;
}

/// Starts a daemon that has `KEY` in both makers' variables, with a known agent that is a script. Its table goes on with `more`.
/// The agent notes its variables, and then posts to the API that `url_variable` names.
async fn daemon_with_agent(command: &str, url_variable: &str, more: &str, files: &[(&str, &str)]) -> Daemon {
    let mut daemon =
        Daemon::prepare(&format!("[agents.dev]\ncommand = './bin/{command}'\ncwd = 'work'\nsandbox = true\n{more}"));
    let post = r"printf 'POST / HTTP/1.1\r\n\r\n' >&3";
    let script = format!(
        "#!/bin/bash\nenv > part; mv part env\nexec 3<>/dev/tcp/127.0.0.1/${{{url_variable}##*:}}; {post}; cat"
    );
    let program = format!("bin/{command}");
    for (name, text) in [(&*program, &*script), ("work/README", "")].iter().chain(files) {
        daemon.write(name, text);
    }
    std::fs::set_permissions(daemon.path(&program), PermissionsExt::from_mode(0o755)).unwrap();
    daemon.launch(|command| _ = command.env("ANTHROPIC_API_KEY", KEY).env("OPENAI_API_KEY", KEY)).await;
    daemon.send("dev", "go").await;
    until("the agent to start", async || !daemon.read("work/env").is_empty()).await;
    assert!(!daemon.read("work/env").contains(KEY));
    daemon
}

#[tokio::test]
async fn an_agent_with_a_key_of_its_own_gets_no_use_of_the_daemon_s() {
    if !can_sandbox() {
        return;
    }
    let upstream = Host::new().await;
    let env =
        format!("env = {{ ANTHROPIC_BASE_URL = '{}', ANTHROPIC_AUTH_TOKEN = 'of-another-maker' }}", upstream.url());
    let daemon = daemon_with_agent("claude-agent-acp", "ANTHROPIC_BASE_URL", &env, &[]).await;
    let request = upstream.next().await;
    assert_eq!(request.headers["authorization"], "Bearer of-another-maker");
    assert!(!request.headers.contains_key("x-api-key"));
    assert_has(daemon.read("work/env"), "ANTHROPIC_AUTH_TOKEN=held-by-towline\n");
}

#[tokio::test]
async fn an_agent_gets_no_use_of_a_key_that_the_config_names_for_another_program() {
    if !can_sandbox() {
        return;
    }
    let other = "[runners.other]\nenv = { KEY = '${ANTHROPIC_API_KEY}' }";
    let daemon = daemon_with_agent("claude-agent-acp", "ANTHROPIC_BASE_URL", other, &[]).await;
    assert!(!daemon.read("work/env").contains("ANTHROPIC_"));
}

#[tokio::test]
async fn codex_can_t_get_its_key_by_seeming_signed_in() {
    if !can_sandbox() {
        return;
    }
    for keys in ["inherit_env = ['PATH', 'HOME', 'OPENAI_API_KEY']", "env = { CODEX_API_KEY = '${OPENAI_API_KEY}' }"] {
        let daemon =
            daemon_with_agent("codex-acp", "OPENAI_BASE_URL", keys, &[(".codex/auth.json", r#"{"tokens": {}}"#)]).await;
        assert!(!daemon.read("work/env").contains("_API_KEY"));
    }
}
