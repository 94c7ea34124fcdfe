//! The limits on connections and slow senders, proxies, and draining.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::fixture::{Daemon, Stage, Stream, assert_has, eventually, signal, soon, tool_call, until};

async fn connect(daemon: &Daemon) -> TcpStream {
    TcpStream::connect(daemon.url.strip_prefix("http://").unwrap()).await.unwrap()
}

/// All that the daemon answers to `text`, until it closes the connection.
async fn exchange(daemon: &Daemon, text: &str) -> String {
    let mut stream = connect(daemon).await;
    let mut answer = String::new();
    stream.write_all(text.as_bytes()).await.unwrap();
    soon("the connection to close", stream.read_to_string(&mut answer)).await.unwrap();
    answer
}

#[tokio::test]
async fn a_key_or_an_address_with_too_many_connections_is_told_so_and_gets_room_when_one_closes() {
    let daemon = Daemon::start("").await;
    let token = daemon.key(&["one", "--role", "viewer", "--connections", "1"]).await;
    let socket = daemon.socket_as(&token, "/api/v1/events").await;
    let ask = || Stream::of(daemon.request(Method::GET, "/api/v1/status").bearer_auth(&token));
    assert_eq!(ask().headers().await["retry-after"], "1");
    assert_has(&ask().next().await["detail"], "this key has 1 connections");
    daemon.get("/api/v1/status").await;
    drop(socket);
    until("room", async || ask().status().await == 200).await;

    let daemon = Daemon::start("[limits]\naddress_connections = 1").await;
    let held = connect(&daemon).await;
    assert_has(exchange(&daemon, "GET /livez HTTP/1.1\r\n\r\n").await, "429 Too Many Requests");
    drop(held);
    until("room", async || Stream::of(daemon.request(Method::GET, "/livez")).status().await == 200).await;
}

#[tokio::test]
async fn a_connection_over_its_rate_slows_no_other_of_its_key() {
    let daemon = Daemon::start("[limits]\nconnection_rate = 3").await;
    let mut socket = daemon.socket("/ws").await;
    let refusal = eventually("a refusal", async || {
        socket.send_text(json!({"type": "ping"})).await;
        Some(socket.next().await).filter(|answer| answer["type"] == "error")
    });
    assert_has(refusal.await, "limits.connection_rate");
    daemon.get("/api/v1/status").await;
}

#[tokio::test]
async fn a_slow_sender_loses_its_connection() {
    let daemon = Daemon::start("[limits]\nstall = '1s'").await;
    let head =
        format!("POST /api/v1/runs HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {}\r\n", daemon.token("admin"));
    let whole = format!("{head}content-type: application/json\r\ncontent-length: 100000\r\n\r\n");
    let trickle = async {
        let mut stream = connect(&daemon).await;
        let mut answer = [0; 12];
        stream.write_all(whole.as_bytes()).await.unwrap();
        let (mut reading, mut writing) = stream.split();
        tokio::select! {
            read = reading.read_exact(&mut answer) => drop(read.unwrap()),
            () = until("an answer", async || writing.write_all(b" ").await.is_err()) => {}
        }
        answer
    };
    let (silent, headless, stalled, trickled) =
        tokio::join!(exchange(&daemon, ""), exchange(&daemon, &head), exchange(&daemon, &whole), trickle);
    assert_eq!((&*silent, &*headless, &trickled), ("", "", b"HTTP/1.1 408"));
    assert_has(stalled, "limits.stall");
}

#[tokio::test]
async fn only_a_trusted_proxy_names_the_client_whose_refusals_are_limited_and_logged() {
    for (trusted, client) in [("['127.0.0.1', '10.0.0.0/8']", "192.0.2.7"), ("[]", "127.0.0.1")] {
        let daemon = Daemon::start(&format!("trusted_proxies = {trusted}\n[limits]\nrefusals = 1")).await;
        let from = |chain: &str| daemon.request(Method::GET, "/api/v1/status").header("x-forwarded-for", chain);
        let status = async |request| Stream::of(request).status().await;
        let burst =
            futures_util::future::join_all([(); 8].map(|()| status(from("198.51.100.1, 192.0.2.7, 10.1.1.1")))).await;
        assert_eq!(burst.contains(&429), client != "127.0.0.1");
        assert_eq!(status(from("192.0.2.8")).await, 401);
        assert_eq!(status(from("192.0.2.7").bearer_auth(daemon.token("admin"))).await, 200);
        until("the log", async || daemon.read("log").contains(&format!("\"client\":\"{client}\""))).await;
    }
}

#[tokio::test]
async fn at_shutdown_readiness_fails_first_then_new_work_is_refused_while_a_call_finishes_and_a_run_goes_on() {
    let (_stage, mut daemon, client, mut server) = Stage::session("[limits]\ndrain_delay = '1h'\ndrain = '1h'").await;
    let status = async |path| Stream::of(daemon.as_admin(Method::GET, path)).status().await;
    let run = daemon.run("sleep 100").await;
    signal(daemon.pid(), Signal::TERM);
    until("readiness to fail", async || status("/readyz").await == 503).await;
    let mut call = client.post(tool_call(1, "a"));
    let upstream = server.expect("tools/call").await;

    signal(daemon.pid(), Signal::TERM);
    let refused =
        async || daemon.as_admin(Method::GET, "/api/v1/status").send().await.ok().filter(|it| it.status() == 503);
    assert_eq!(eventually("a refusal", refused).await.headers()["retry-after"], "1");
    assert_eq!((status("/readyz").await, status("/livez").await), (503, 200));
    server.reply(&upstream, json!({})).await;
    assert_eq!(call.next().await["result"], json!({}));
    assert!(daemon.exit().await.success());
    daemon.launch(|_| {}).await;
    assert_eq!(daemon.steer(&run, "cancel").await["state"], "cancelled");
}
