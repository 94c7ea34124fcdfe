//! Who gets in, how fast, and what the daemon says about it.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use crate::fixture::{Daemon, Stage, Stream, assert_has, eventually};

async fn status(request: reqwest::RequestBuilder) -> u16 {
    Stream::of(request).status().await
}

#[tokio::test]
async fn a_web_page_is_refused_and_a_request_without_origin_still_needs_a_key() {
    let config =
        "allowed_hosts = ['box']\nallowed_origins = ['http://localhost:3000']\npublic_url = 'https://t.example.net/'";
    let daemon = Daemon::start(config).await;
    let with = |path: &str, name: &str, value: &str| status(daemon.as_admin(Method::GET, path).header(name, value));
    for host in ["evil.example", "localhost.evil.example", "127.0.0.1.evil.example:80", "10.0.0.1"] {
        assert_eq!(
            (with("/api/v1/status", "host", host).await, with("/mcp", "host", host).await),
            (403, 403),
            "{host}"
        );
        assert_eq!((with("/livez", "host", host).await, with("/metrics", "host", host).await), (200, 200));
    }
    for host in ["localhost:1", "[::1]:8003", "BOX", "t.example.net"] {
        assert_eq!(with("/api/v1/status", "host", host).await, 200, "{host}");
    }
    for origin in ["http://evil.example", "null", "http://localhost:1", "http://t.example.net"] {
        assert_eq!(
            (with("/api/v1/status", "origin", origin).await, with("/mcp", "origin", origin).await),
            (403, 403),
            "{origin}"
        );
    }
    for origin in [&*daemon.url, "http://localhost:3000", "https://t.example.net"] {
        assert_eq!(with("/api/v1/status", "origin", origin).await, 200, "{origin}");
    }
    let mut keyless = Stream::of(daemon.request(Method::POST, "/mcp"));
    keyless.error(401, -32600).await;
    assert_has(keyless.headers().await["www-authenticate"].to_str().unwrap(), "Bearer");

    let preflight = daemon.request(Method::OPTIONS, "/mcp").header("origin", "http://localhost:3000");
    let mut preflight = Stream::of(preflight.header("access-control-request-method", "POST"));
    assert_eq!(preflight.headers().await["access-control-allow-origin"], "http://localhost:3000");
}

#[tokio::test]
async fn a_key_over_its_rate_is_told_when_to_return_and_slows_nobody_else() {
    let daemon = Daemon::start("").await;
    let slow = daemon.key(&["slow", "--role", "viewer", "--rate", "1"]).await;
    let mut refused = eventually("a refusal", async || {
        let mut answer = Stream::of(daemon.request(Method::GET, "/api/v1/servers").bearer_auth(&slow));
        (answer.status().await == 429).then_some(answer)
    })
    .await;
    assert_eq!(refused.headers().await["retry-after"], "1");
    assert_has(&refused.next().await["detail"], "limit of 1 requests a second");
    assert_eq!(daemon.get("/api/v1/servers").await, json!({"items": [], "next": null}));
}

#[tokio::test]
async fn a_connection_over_the_limit_is_told_so() {
    let daemon = Daemon::start("[limits]\nconnections = 1").await;
    let held = tokio::net::TcpStream::connect(daemon.url.strip_prefix("http://").unwrap()).await.unwrap();
    assert_has(&Stream::of(daemon.request(Method::GET, "/livez")).next().await["detail"], "limits.connections");
    drop(held);
    crate::fixture::until("room", async || status(daemon.request(Method::GET, "/livez")).await == 200).await;
}

#[tokio::test]
async fn an_error_is_a_problem_that_its_request_id_finds_in_a_log_without_secrets() {
    let (_stage, mut daemon, client, mut server) = Stage::session("[log]\nlevel = 'debug'").await;
    let token = daemon.key(&["ci"]).await;
    let mut call = client.post(crate::fixture::request(
        1,
        "tools/call",
        json!({"name": "a", "arguments": {"password": "hunter2"}}),
    ));
    server.echo().await;
    call.next().await;
    let mut missing = Stream::of(daemon.as_admin(Method::GET, "/nope?token=hunter2").header("x-request-id", "trace-1"));
    assert_eq!(missing.headers().await["content-type"], "application/problem+json");
    let problem = missing.next().await;
    assert_eq!((&problem["status"], &problem["request_id"]), (&json!(404), &json!("trace-1")));
    daemon.stop(Signal::TERM).await;

    let log = daemon.read("log");
    let line: serde_json::Value =
        serde_json::from_str(log.lines().find(|line| line.contains("trace-1")).unwrap()).unwrap();
    assert_eq!((&line["path"], &line["key"]), (&json!("/nope"), &json!("admin")));
    let database = String::from_utf8_lossy(&std::fs::read(daemon.path("data/towline.db")).unwrap()).into_owned();
    for secret in [token, daemon.token("admin"), daemon.token("agent"), client.session.unwrap(), "hunter2".into()] {
        assert!(!log.contains(&secret) && !database.contains(&secret), "{secret} was written down");
    }
}

#[tokio::test]
async fn metrics_count_calls_under_labels_that_no_caller_chooses() {
    let (_stage, daemon, client, mut server) = Stage::session("").await;
    let mut call = client.post(crate::fixture::request(1, "made/up", json!({})));
    let upstream = server.expect("made/up").await;
    server.fail(&upstream, -32601, json!(null)).await;
    call.next().await;
    let metrics = Stream::of(daemon.as_admin(Method::GET, "/metrics")).next_text().await.unwrap();
    assert_has(&metrics, r#"towline_mcp_request_duration_seconds_count{server="s",method="other",outcome="error"} 1"#);
    assert_has(&metrics, r#"towline_server_processes{server="s"} 1"#);
    assert_has(&metrics, r#"towline_http_responses_total{status="200"} 2"#);
}
