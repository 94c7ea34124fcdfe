//! A sandbox's own network, and the proxy that is the only way out of it.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Daemon, Host, RUNNER, Shell, Stage, assert_has, can_sandbox, eventually, request, until};

fn get(host: &Host) -> String {
    format!("get {}/file", host.url())
}

/// Has the shell fetch something through the proxy, which must work with nobody asked.
async fn assert_passes(shell: &Shell, host: &Host) {
    let script = shell.start(&get(host));
    host.expect("GET /file").await.answer(200, "", "the file").await;
    assert_has(script.output().await, "the file");
}

/// Returns the first record about a connection for which `is_wanted` holds.
async fn record(daemon: &Daemon, is_wanted: impl Fn(&Value) -> bool) -> Value {
    eventually("a record", async || {
        let page = daemon.get("/api/v1/activity?action=net:*").await;
        page["items"].as_array()?.iter().find(|record| is_wanted(record)).cloned()
    })
    .await
}

#[tokio::test]
async fn a_listed_host_is_reached_unasked_and_recorded() {
    if !can_sandbox() {
        return;
    }
    let host = Host::new().await;
    let port = host.port();
    let daemon = Daemon::with_sandbox(&format!("sandbox.hosts = ['127.0.0.1:{port}']")).await;
    let shell = daemon.shell().await;

    let plain = shell.start(&get(&host));
    let request = host.expect("GET /file").await;
    assert_eq!(request.headers["host"], format!("127.0.0.1:{port}"));
    request.answer(200, "", "plain").await;
    assert_has(plain.output().await, "plain");

    let inner = r"GET /inner HTTP/1.1\r\n\r\n";
    let tunnel = format!(r"proxy 'CONNECT 127.0.0.1:{port} HTTP/1.1\r\n\r\n{inner}'");
    let forwarded = format!("raw {port} '{inner}'");
    for script in [tunnel, forwarded] {
        let script = shell.start(&script);
        host.expect("GET /inner").await.answer(200, "", "as it is").await;
        assert_has(script.output().await, "as it is");
    }

    let record = record(&daemon, |_| true).await;
    assert_eq!(record["action"], format!("net:127.0.0.1:{port}"));
    assert_eq!(record["verdict"], "allowed");
    assert_eq!(record["caller"], "runner:default");
    assert_eq!(daemon.get("/api/v1/approvals").await["items"], json!([]));
}

#[tokio::test]
async fn fifty_connections_to_a_new_host_make_one_card_and_its_approval_lasts_as_long_as_the_program() {
    if !can_sandbox() {
        return;
    }
    let host = Host::new().await;
    let daemon = Daemon::with_sandbox("sandbox = true").await;
    let shell = daemon.shell().await;
    let request = format!(r"GET {}/file HTTP/1.1\r\nconnection: close\r\n\r\n", host.url());
    let script = shell.start(&format!(
        r#"for _ in {{1..50}}; do exec {{socket}}<>/dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}; printf '{request}' >&$socket; all+=" $socket"; done
        echo sent; for socket in $all; do cat <&$socket; done"#
    ));
    until("all to be sent", async || script.printed() == "sent\n").await;

    let approval = daemon.pending(1).await.remove(0);
    assert_eq!(approval["action"], format!("net:127.0.0.1:{}", host.port()));
    assert_has(daemon.cli(&["approvals", approval["id"].as_str().unwrap()]).await.stdout, "can send anything");
    assert_eq!(daemon.decide(&approval, json!({"status": "modified", "arguments": {"port": 1}})).await.0, 400);
    daemon.settle("approved").await;
    for _ in 0..50 {
        host.expect("GET /file").await.answer(200, "", "the file").await;
    }
    assert_eq!(script.output().await.matches("the file").count(), 50);
    assert_passes(&shell, &host).await;
    assert_eq!(daemon.get("/api/v1/approvals").await["items"].as_array().unwrap().len(), 1);

    // Another run asks again, and a grant then covers those after it.
    let script = daemon.shell().await.start(&get(&host));
    daemon.settle(json!({"status": "approved", "allow_for": 3600})).await;
    host.expect("GET /file").await.answer(200, "", "the file").await;
    assert_has(script.output().await, "the file");
    assert_passes(&daemon.shell().await, &host).await;
    assert_has(daemon.cli(&["grants"]).await.stdout, "any connection to 127.0.0.1");
}

#[tokio::test]
async fn a_program_that_gave_up_gets_through_when_it_tries_again_after_the_approval() {
    if !can_sandbox() {
        return;
    }
    let daemon = Daemon::with_sandbox("sandbox = true").await;
    for is_new_run in [false, true] {
        let host = Host::new().await;
        let mut shell = daemon.shell().await;
        let impatient = shell.start(&format!(
            r"exec 3<>/dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}; printf 'CONNECT 127.0.0.1:{} HTTP/1.1\r\n\r\n' >&3
            until [ -e enough ]; do sleep 0.01; done; rm enough",
            host.port()
        ));
        daemon.pending(1).await;
        daemon.write("work/enough", "");
        impatient.output().await;
        if is_new_run {
            daemon.steer(&shell.run, "cancel").await;
            daemon.ended(&shell.run).await;
            shell = daemon.shell().await;
        }
        daemon.settle("approved").await;
        assert_passes(&shell, &host).await;
        assert_passes(&shell, &host).await;
    }
}

#[tokio::test]
async fn a_refused_connection_gets_a_403_that_says_why() {
    if !can_sandbox() {
        return;
    }
    let host = Host::new().await;
    let daemon =
        Daemon::with_sandbox("sandbox.hosts = ['*.listed.invalid']\n[[rules]]\non = 'net:*.invalid:*'\nthen = 'deny'")
            .await;
    let shell = daemon.shell().await;
    for name in ["other.invalid", "A.Listed.invalid."] {
        let answer = shell.output(&format!(r"proxy 'CONNECT {name}:443 HTTP/1.1\r\nconnection: close\r\n\r\n'")).await;
        let status_line = answer.lines().next().unwrap();
        assert_has(status_line, "403 Towline's sandbox refused the connection to ");
        assert_has(status_line, "rule");
    }
    assert_eq!(record(&daemon, |record| record["action"] == "net:a.listed.invalid:443").await["verdict"], "denied");

    let script = shell.start(&get(&host));
    daemon.settle(json!({"status": "rejected", "notes": "it is in vendor/"})).await;
    // A retry hears the same, and does not ask again.
    for answer in [script.output().await, shell.output(&get(&host)).await] {
        assert_has(&answer, "HTTP/1.1 403 ");
        assert_has(&answer, "it is in vendor/");
    }
}

#[tokio::test]
async fn a_rule_on_every_host_neither_closes_the_listed_ones_nor_opens_this_machine() {
    if !can_sandbox() {
        return;
    }
    let listed = Host::new().await;
    let other = Host::new().await;
    let config = |then: &str| {
        format!("sandbox.hosts = ['127.0.0.1:{}']\n[[rules]]\non = 'net:*'\nthen = '{then}'", listed.port())
    };
    let daemon = Daemon::with_sandbox(&config("deny")).await;
    let shell = daemon.shell().await;
    assert_passes(&shell, &listed).await;
    assert_has(shell.output(&get(&other)).await, "HTTP/1.1 403 ");
    for (host, decision) in [(&listed, "allow: "), (&other, "deny: ")] {
        let action = format!("net:127.0.0.1:{}", host.port());
        assert_has(daemon.cli(&["policy", "test", &action, "--caller", "runner:default"]).await.stdout, decision);
    }

    assert_eq!(daemon.reload(&format!("{RUNNER}{}", config("allow"))).await.code, 0);
    let _waiting = shell.start(&get(&other));
    daemon.pending(1).await;
}

#[tokio::test]
async fn connections_and_allowed_hosts_work_while_the_daemon_is_dead_and_a_question_waits_for_the_next() {
    if !can_sandbox() {
        return;
    }
    let [listed, guarded, approved, new] = [Host::new().await, Host::new().await, Host::new().await, Host::new().await];
    let mut daemon = Daemon::with_sandbox(&format!(
        "sandbox.hosts = ['127.0.0.1:{}', '127.0.0.1:{guarded}']\n[[rules]]\non = 'net:*:{guarded}'\nthen = 'deny'",
        listed.port(),
        guarded = guarded.port()
    ))
    .await;
    let shell = daemon.shell().await;
    let download = shell.start(&get(&approved));
    daemon.settle("approved").await;
    let mut stream = approved.next().await.stream().await;
    let waiting = shell.start(&get(&new));
    let approval = daemon.pending(1).await.remove(0);

    daemon.stop(Signal::KILL).await;
    let denied = shell.start(&get(&guarded));
    stream.event(json!("the rest")).await;
    drop(stream);
    assert_has(download.output().await, "the rest");
    assert_passes(&shell, &listed).await;
    assert_passes(&shell, &approved).await;

    daemon.launch(|_| {}).await;
    assert_has(denied.output().await, "HTTP/1.1 403 ");
    assert_eq!(daemon.settle("approved").await["id"], approval["id"]);
    new.expect("GET /file").await.answer(200, "", "at last").await;
    assert_has(waiting.output().await, "at last");
    let late = record(&daemon, |record| record["action"] == format!("net:127.0.0.1:{}", listed.port())).await;
    assert_has(late, "while_stopped");
}

#[tokio::test]
async fn a_grant_or_a_line_of_the_hosts_file_that_is_gone_opens_nothing_while_the_daemon_is_dead() {
    if !can_sandbox() {
        return;
    }
    let [granted, unlisted, listed] = [Host::new().await, Host::new().await, Host::new().await];
    let line = |host: &Host| format!("127.0.0.1:{}\n", host.port());
    let mut daemon = Daemon::with_sandbox("sandbox.hosts_file = 'hosts'").await;
    daemon.write("hosts", &(line(&unlisted) + &line(&listed)));
    let first = daemon.shell().await.start(&get(&granted));
    daemon.settle(json!({"status": "approved", "allow_for": 3600})).await;
    granted.next().await.answer(200, "", "").await;
    first.output().await;
    let shell = daemon.shell().await;
    assert_passes(&shell, &granted).await;
    assert_passes(&shell, &unlisted).await;

    let grant = daemon.get("/api/v1/grants").await["items"][0]["id"].take();
    assert_eq!(daemon.cli(&["grants", "revoke", grant.as_str().unwrap()]).await.code, 0);
    daemon.write("hosts", &line(&listed));
    daemon.stop(Signal::KILL).await;
    let _waiting = [shell.start(&get(&granted)), shell.start(&get(&unlisted))];
    assert_passes(&shell, &listed).await;
    daemon.launch(|_| {}).await;
    daemon.pending(2).await;
}

#[tokio::test]
async fn a_listed_host_that_a_rule_holds_is_asked_about_once() {
    if !can_sandbox() {
        return;
    }
    let host = Host::new().await;
    let daemon = Daemon::with_sandbox("sandbox.hosts = ['127.0.0.1']\n[[rules]]\non = 'net:127.*'\nthen = 'ask'").await;
    let script = daemon.shell().await.start(&format!("for _ in {{1..20}}; do {} & done; wait", get(&host)));
    daemon.settle("approved").await;
    for _ in 0..20 {
        host.next().await.answer(200, "", "the file").await;
    }
    assert_eq!(script.output().await.matches("the file").count(), 20);
}

#[tokio::test]
async fn a_malformed_request_ends_only_its_own_connection() {
    if !can_sandbox() {
        return;
    }
    let host = Host::new().await;
    let daemon = Daemon::with_sandbox(&format!("sandbox.hosts = ['127.0.0.1:{}']", host.port())).await;
    let shell = daemon.shell().await;
    let download = shell.start(&get(&host));
    let open = host.next().await;
    for start in [
        r"\x05\x01\x00",
        r"GET / HTTP/1.1",
        r"GET ftp://a.invalid/ HTTP/1.1",
        r"GET http://a.invalid:99999/ HTTP/1.1",
        r"CONNECT a.invalid HTTP/1.1",
        r"CONNECT a.invalid:0 HTTP/1.1",
        r"CONNECT user@a.invalid:1 HTTP/1.1",
        r"CONNECT a..invalid:1 HTTP/1.1",
        r"CONNECT \xff:1 HTTP/1.1",
    ] {
        let answer = shell.output(&format!(r"proxy '{start}\r\nconnection: close\r\n\r\n'")).await;
        assert!(answer.starts_with("HTTP/1.1 400 "), "{start}: {answer}");
    }
    open.answer(200, "", "whole").await;
    assert_has(download.output().await, "whole");
}

#[tokio::test]
async fn a_sandbox_reaches_only_the_daemon_s_mcp_endpoints_and_only_with_a_key() {
    if !can_sandbox() {
        return;
    }
    let mut daemon = Daemon::prepare(&format!("{RUNNER}sandbox.hosts = ['localhost', '127.0.0.2']"));
    daemon.write("work/README", "");
    daemon.launch(|command| _ = command.arg("--no-auth")).await;
    let port = daemon.url.rsplit(':').next().unwrap();
    let shell = daemon.shell().await;
    let key = format!(r"authorization: Bearer {}\r\n", daemon.token("admin"));
    let hello =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}});
    let body = request(1, "initialize", hello).to_string();
    let post = |target: &str, key: &str| {
        let headers =
            r"connection: close\r\naccept: application/json, text/event-stream\r\ncontent-type: application/json";
        format!(r"'POST {target} HTTP/1.1\r\n{key}{headers}\r\ncontent-length: {}\r\n\r\n{body}'", body.len())
    };

    assert_has(shell.output(&format!("raw {port} {}", post("/mcp", &key))).await, "serverInfo");
    assert_has(shell.output(&format!("raw {port} {}", post("/mcp", ""))).await, "only with a key");
    for path in ["/api/v1/runs", "/mcp/../api/v1/runs", "/mcp/%%2e%%2e", "/ws/mcp", "/"] {
        assert_has(shell.output(&format!("raw {port} {}", post(path, &key))).await, "only the MCP endpoints");
    }
    for host in ["127.0.0.1", "localhost", "127.0.0.2"] {
        let script = format!("proxy {}", post(&format!("http://{host}:{port}/api/v1/runs"), &key));
        assert_has(shell.output(&script).await, "only the MCP endpoints");
    }
}

#[tokio::test]
async fn an_approved_proposal_for_the_hosts_file_opens_a_host_for_a_sandbox_that_is_running() {
    if !can_sandbox() {
        return;
    }
    let host = Host::new().await;
    let deny = "[[rules]]\non = 'net:*'\nthen = 'deny'\n[approvals]\nhold = '10ms'";
    let daemon = Daemon::prepare(&format!("{RUNNER}sandbox.hosts_file = 'lists/hosts'\n{deny}"));
    daemon.write("work/README", "");
    daemon.write("lists/hosts", "# None yet\n");
    let daemon = daemon.launched().await;
    let shell = daemon.shell().await;
    assert_has(shell.output(&get(&host)).await, "HTTP/1.1 403 ");
    assert_has(shell.output("echo 127.0.0.1 >> ../lists/hosts").await, "Permission denied");

    let arguments = json!({"allowlist": "# One\n127.0.0.1\n", "justification": "for a download"});
    let call = request(1, "tools/call", json!({"name": "pipelock-block", "arguments": arguments}));
    daemon.mcp("supervise").stateless(call).next().await;
    let approval = daemon.settle("approved").await;
    assert_has(approval["diff"].as_str().unwrap(), "+127.0.0.1\n");
    daemon.approval_with(&approval, "use", "finished").await;
    assert_passes(&shell, &host).await;
    assert_eq!(shell.output("cat ../lists/hosts").await, "# One\n127.0.0.1\n");

    daemon.write("lists/hosts", "https://127.0.0.1/\n");
    assert_has(shell.output(&get(&host)).await, "on line 1 of ");
}

#[tokio::test]
async fn a_sandbox_goes_through_the_machine_s_own_proxy() {
    if !can_sandbox() {
        return;
    }
    let outer = Host::new().await;
    // This address is reserved for examples. Only the proxy ever hears of it.
    let mut daemon = Daemon::prepare(&format!("{RUNNER}sandbox.hosts = ['192.0.2.1']"));
    daemon.write("work/README", "");
    daemon.launch(|command| _ = command.env("ALL_PROXY", outer.url().replace("//", "//user:word@"))).await;
    let shell = daemon.shell().await;
    assert!(!shell.output("env").await.contains("user:word"));

    let script = shell.start("get http://192.0.2.1/file");
    let request = outer.expect("GET http://192.0.2.1/file").await;
    assert_eq!(request.headers["proxy-authorization"], "Basic dXNlcjp3b3Jk");
    request.answer(200, "", "the file").await;
    assert_has(script.output().await, "the file");

    let script = shell.start(r"proxy 'CONNECT 192.0.2.1:443 HTTP/1.1\r\n\r\n'");
    outer.expect("CONNECT 192.0.2.1:443").await.write("HTTP/1.1 200 OK\r\n\r\nthrough both").await;
    assert_has(script.output().await, "through both");
}

#[tokio::test]
async fn only_an_open_network_reaches_the_machine_s_ports_directly() {
    if !can_sandbox() {
        return;
    }
    let host = Host::new().await;
    let direct = format!(r"raw {} 'GET / HTTP/1.1\r\n\r\n'", host.port());
    let private = Daemon::with_sandbox("sandbox = true").await;
    assert_has(private.shell().await.output(&direct).await, "Connection refused");

    let open = Daemon::with_sandbox("sandbox.network = 'open'").await;
    let script = open.shell().await.start(&direct);
    host.next().await.answer(200, "", "reached").await;
    assert_has(script.output().await, "reached");
}

#[tokio::test]
async fn an_agent_is_shown_as_waiting_while_its_connection_is() {
    if !can_sandbox() {
        return;
    }
    let stage = Stage::new().await;
    let host = Host::new().await;
    let connect = format!(
        r"(until [ -e go ]; do sleep 0.01; done; exec 3<>/dev/tcp/127.0.0.1/61000; printf 'CONNECT 127.0.0.1:{} HTTP/1.1\r\n\r\n' >&3; cat <&3) >/dev/null &",
        host.port()
    );
    let daemon = Daemon::prepare(&format!("{}cwd = 'work'\nsandbox.{}", stage.agent("dev", &connect), stage.hosts()));
    daemon.write("work/README", "");
    let daemon = daemon.launched().await;
    daemon.send("dev", "install it").await;
    let mut agent = stage.acp().await;
    agent.prompt("install it").await;
    daemon.write("work/go", "");
    assert_eq!(daemon.pending(1).await[0]["caller"], "agent:dev");
    daemon.agent_in("dev", "waiting").await;
    daemon.settle("rejected").await;
    daemon.agent_in("dev", "working").await;
}

#[tokio::test]
async fn check_starts_each_sandbox_and_says_what_fails() {
    if !can_sandbox() {
        return;
    }
    let daemon = Daemon::prepare(
        "[runners.fine]\ncwd = 'work'\nsandbox = true\n[agents.dev]\ncommand = './bin/agent'\ncwd = 'work'\nsandbox.hosts_file = 'hosts'",
    );
    daemon.write("work/README", "");
    daemon.write("hosts", "a.example\nb example\n");
    std::fs::copy("/bin/sh", daemon.path("shell")).unwrap();
    daemon.write("bin/agent", &format!("#!{}\ntouch ran", daemon.path("shell").display()));
    std::fs::set_permissions(daemon.path("bin/agent"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();

    let warnings = daemon.cli(&["check"]).await.stderr;
    let shell = daemon.path("shell").canonicalize().unwrap();
    assert_has(&warnings, &format!("the agent \"dev\" won't start: its sandbox can't read {};", shell.display()));
    assert_has(&warnings, "on line 2 of ");
    assert!(!warnings.contains("\"fine\" won't start"), "{warnings}");
    assert!(!daemon.path("work/ran").exists());

    let profile = daemon.cli(&["check", "--apparmor"]).await.stdout;
    assert_has(profile, &format!("\"{}\" flags=(unconfined) {{\n  userns,", daemon.binary.display()));
}

#[tokio::test]
async fn a_mistake_in_a_sandbox_s_network_is_named_with_its_way_out() {
    for (keys, advice) in [
        ("sandbox = 'yes'", "true, false or a table"),
        ("sandbox.hosts = ['https://example.net']", "give only the host"),
        ("sandbox.hosts = ['*']", "add a rule on \"net:*\""),
        ("sandbox = { network = 'open', hosts = ['example.net'] }", "remove those, or network"),
        ("[[rules]]\non = 'net:example.net'\nthen = 'deny'", "write \"net:example.net:*\""),
        ("[[rules]]\non = 'net:Example.net:*'\nthen = 'deny'", "lower case"),
        ("sandbox.credentials = ['api']", "there is no [credentials.api]"),
        (
            "[credentials.api]\nurl = 'https://example.net'\nheaders = { key = '' }\nurl_env = 'URL'",
            "is its variable set?",
        ),
    ] {
        let checked = Daemon::prepare(&format!("{RUNNER}{keys}")).cli(&["check"]).await;
        assert_eq!(checked.code, 1, "{keys}");
        assert_has(checked.stderr, advice);
    }
}
