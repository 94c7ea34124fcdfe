//! Remote servers, played by hand over HTTP.

use serde_json::{Value, json};

use crate::fixture::{Daemon, Host, HttpRequest, Mcp, assert_has, request, tool_call};

async fn daemon(more: &str) -> (Host, Daemon) {
    let host = Host::new().await;
    let headers = "headers = { Authorization = 'Bearer upstream-secret' }";
    let daemon = Daemon::start(&format!("[servers.s]\nurl = '{}/mcp'\n{headers}\n{more}", host.url())).await;
    (host, daemon)
}

fn hello() -> Value {
    json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}, "resources": {"subscribe": true}}})
}

/// Plays the handshake of a server with sessions, and returns the request for the session's own stream.
async fn open(host: &Host, session: &str) -> HttpRequest {
    let initialize = host.expect("initialize").await;
    assert!(!initialize.headers.contains_key("mcp-session-id"));
    let reply = initialize.result(hello());
    initialize.answer(200, &format!("mcp-session-id: {session}\r\n"), reply).await;
    host.expect("notifications/initialized").await.answer(202, "", "").await;
    host.expect("GET /mcp").await
}

async fn legacy(more: &str) -> (Host, Daemon, Mcp) {
    let (host, daemon) = daemon(more).await;
    let opening = daemon.mcp("s").open("2025-11-25");
    let refusal = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "No session"}});
    host.expect("server/discover").await.answer(400, "", refusal).await;
    open(&host, "one").await.answer(405, "", "").await;
    (host, daemon, opening.await.unwrap())
}

async fn modern() -> (Host, Daemon, Mcp) {
    let (host, daemon) = daemon("").await;
    let opening = daemon.mcp("s").open("2025-11-25");
    let hello = json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}, "logging": {}}});
    host.expect("server/discover").await.reply(hello).await;
    (host, daemon, opening.await.unwrap())
}

#[tokio::test]
async fn a_remote_server_gets_its_own_headers_and_session_and_never_the_client_s_token() {
    let (host, mut daemon, client) = legacy("").await;
    let mut call = client.post(tool_call(7, "a"));
    let visit = host.expect("tools/call").await.reply(json!({"n": 1})).await;
    let sent = ["authorization", "mcp-session-id", "mcp-protocol-version"].map(|name| visit.headers[name].as_str());
    assert_eq!(sent, ["Bearer upstream-secret", "one", "2025-11-25"]);
    assert_eq!(call.next().await, json!({"jsonrpc": "2.0", "id": 7, "result": {"n": 1}}));
    let ending = async { host.expect("DELETE /mcp").await.answer(200, "", "").await };
    assert_eq!(tokio::join!(daemon.stop(rustix::process::Signal::TERM), ending).1.headers["mcp-session-id"], "one");
}

#[tokio::test]
async fn a_lost_session_is_opened_again_and_each_refused_call_is_resent_once() {
    let (host, _daemon, client) = legacy("").await;
    let mut subscribing = client.post(request(1, "resources/subscribe", json!({"uri": "a:b"})));
    host.expect("resources/subscribe").await.reply(json!({})).await;
    subscribing.next().await;

    let calls = [client.post(tool_call(2, "a")), client.post(tool_call(3, "a"))];
    for visit in [host.expect("tools/call").await, host.expect("tools/call").await] {
        visit.answer(404, "", "").await;
    }
    open(&host, "two").await.answer(405, "", "").await;
    let mut methods = Vec::new();
    for _ in 0..3 {
        let visit = host.next().await.reply(json!({})).await;
        assert_eq!(visit.headers["mcp-session-id"], "two");
        methods.push(visit.message["method"].as_str().unwrap().to_owned());
    }
    methods.sort();
    assert_eq!(methods, ["resources/subscribe", "tools/call", "tools/call"]);
    for mut call in calls {
        assert_eq!(call.next().await["result"], json!({}));
    }

    let mut call = client.post(tool_call(4, "a"));
    host.expect("tools/call").await.answer(404, "", "").await;
    open(&host, "three").await.answer(405, "", "").await;
    for _ in 0..2 {
        let visit = host.next().await;
        match visit.message["method"] == "tools/call" {
            true => visit.answer(404, "", "").await,
            false => visit.reply(json!({})).await,
        };
    }
    assert_has(call.error(200, -32603).await, "404");
}

#[tokio::test]
async fn only_a_request_that_reads_is_sent_again() {
    let (host, _daemon, client) = legacy("").await;
    let mut reading = client.post(request(1, "resources/read", json!({"uri": "a:b"})));
    host.expect("resources/read").await.answer(503, "", "").await;
    drop(host.expect("resources/read").await);
    host.expect("resources/read").await.reply(json!({"contents": []})).await;
    assert_eq!(reading.next().await["result"], json!({"contents": []}));

    let mut call = client.post(tool_call(2, "a"));
    host.expect("tools/call").await.answer(500, "", "it said Bearer upstream-secret").await;
    assert_has(call.error(200, -32603).await, "500 Internal Server Error: it said Bearer [redacted]");
    let mut call = client.post(tool_call(3, "b"));
    assert_eq!(host.expect("tools/call").await.stream().await.message["params"]["name"], "b");
    assert_has(call.error(200, -32603).await, "without a reply");
    let _next = client.post(tool_call(4, "c"));
    assert_eq!(host.expect("tools/call").await.message["params"]["name"], "c");
}

#[tokio::test]
async fn an_error_status_for_one_call_neither_resends_it_nor_fails_another() {
    let (host, _daemon, client) = legacy("").await;
    let mut slow = client.post(tool_call(1, "slow"));
    let waiting = host.expect("tools/call").await;
    let mut call = client.post(tool_call(2, "a"));
    let visit = host.expect("tools/call").await;
    let error = json!({"jsonrpc": "2.0", "id": visit.message["id"], "error": {"code": 4, "message": "no such order"}});
    visit.answer(404, "", error).await;
    assert_eq!(call.error(200, 4).await, "no such order");
    let mut call = client.post(tool_call(3, "a"));
    host.expect("tools/call").await.answer(401, "", "").await;
    assert_has(call.error(200, -32603).await, "sign-in");
    waiting.reply(json!({"n": 1})).await;
    assert_eq!(slow.next().await["result"]["n"], 1);
}

#[tokio::test]
async fn no_part_of_a_url_that_may_be_a_secret_is_repeated() {
    let host = Host::new().await;
    let url = format!("{}/path-secret/mcp?a=1&key=query%2Bsecret", host.url());
    let daemon = Daemon::start(&format!("[servers.s]\nurl = '{url}'\nprotocol = 'legacy'")).await;
    let mut opening = daemon.mcp("s").post(request(0, "initialize", hello()));
    host.expect("initialize").await.answer(403, "", "/path-secret/mcp query+secret query%2Bsecret").await;
    assert_has(opening.error(200, -32603).await, "/[redacted]/mcp [redacted] [redacted]");
}

#[tokio::test]
async fn a_broken_stream_is_resumed_and_its_call_is_not_resent() {
    let (host, _daemon, client) = legacy("").await;
    let mut call = client.post(tool_call(1, "a"));
    let mut first = host.expect("tools/call").await.stream().await;
    first.write("id: e1\nretry: 10\ndata:\n\n").await;
    let reply = first.result(json!({"n": 1}));
    drop(first);
    let mut rest = host.expect("GET /mcp").await.stream().await;
    assert_eq!(rest.headers["last-event-id"], "e1");
    rest.event(reply).await;
    assert_eq!(call.next().await["result"]["n"], 1);
}

#[tokio::test]
async fn what_comes_on_a_call_s_own_stream_reaches_that_caller_though_others_are_in_flight() {
    let (host, daemon, first) = legacy("").await;
    let second = daemon.mcp("s").session().await;
    let mut asked = first.post(tool_call(1, "a"));
    let mut stream = host.expect("tools/call").await.stream().await;
    let mut other = second.post(tool_call(1, "b"));
    let waiting = host.expect("tools/call").await;
    stream.event(request("q", "elicitation/create", json!({"message": "?"}))).await;
    let question = asked.next().await;
    assert_eq!(
        first.post(json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "decline"}})).status().await,
        202
    );
    assert_eq!(host.next().await.answer(202, "", "").await.message["id"], "q");
    waiting.reply(json!({"n": 2})).await;
    assert_eq!(other.next().await["result"]["n"], 2);
}

#[tokio::test]
async fn a_stateless_server_gets_the_mirrored_headers_and_a_cancel_closes_the_stream() {
    let (host, _daemon, client) = modern().await;
    let _call = client.post(request(1, "tools/call", json!({"name": "a", "arguments": {"region": "é"}})));
    let first = host.expect("tools/call").await;
    let refusal = json!({"jsonrpc": "2.0", "id": first.message["id"], "error": {"code": -32020, "message": "no"}});
    first.answer(400, "", refusal).await;
    let tool =
        |name, header| json!({"name": name, "inputSchema": {"properties": {"region": {"x-mcp-header": header}}}});
    let tools = json!({"tools": [tool("a", "Region"), tool("bad", "a b")]});
    host.expect("tools/list").await.reply(tools.clone()).await;
    let again = host.expect("tools/call").await.stream().await;
    let sent =
        ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-region"].map(|name| again.headers[name].as_str());
    assert_eq!(sent, ["2026-07-28", "tools/call", "a", "=?base64?w6k=?="]);

    client
        .post(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}))
        .status()
        .await;
    again.abandoned().await;
    let mut list = client.post(request(2, "tools/list", json!({})));
    host.expect("tools/list").await.reply(tools).await;
    assert_eq!(list.next().await["result"]["tools"], json!([tool("a", "Region")]));
}

#[tokio::test]
async fn the_old_transport_is_found_by_itself_and_its_endpoint_must_be_its_own() {
    let (host, daemon) = daemon("").await;
    for endpoint in ["http://127.0.0.1:1/messages", "/messages?session=1"] {
        let mut opening = daemon.mcp("s").post(request(0, "initialize", hello()));
        host.expect("server/discover").await.answer(405, "", "").await;
        host.expect("initialize").await.answer(405, "", "").await;
        let mut stream = host.expect("GET /mcp").await.stream().await;
        stream.write(format!("event: endpoint\ndata: {endpoint}\n\n")).await;
        if endpoint.starts_with("http") {
            assert_has(opening.error(200, -32603).await, "another origin");
            continue;
        }
        let initialize = host.expect("POST /messages?session=1").await.answer(202, "", "Accepted").await;
        stream.event(initialize.result(hello())).await;
        host.expect("notifications/initialized").await.answer(202, "", "Accepted").await;
        assert_eq!(opening.next().await["result"]["protocolVersion"], "2025-11-25");
        drop(stream);
        let _again = host.expect("initialize").await;
        assert_has(&daemon.get("/api/v1/servers/s").await["error"], "closed its event stream");
    }
}

#[tokio::test]
async fn a_server_that_always_answers_401_opens_the_breaker_and_is_said_to_want_sign_in() {
    let (host, daemon) = daemon("").await;
    let mut opening = daemon.mcp("s").post(request(0, "initialize", hello()));
    for _ in 0..5 {
        for method in ["server/discover", "initialize"] {
            host.expect(method).await.answer(401, "www-authenticate: Bearer\r\n", "").await;
        }
    }
    assert_has(opening.error(200, -32603).await, "put a valid token in its headers");
    let status = daemon.server_in("s", "failed").await;
    assert!(status["wants_sign_in"] == true && status["retry_after"].is_u64() && status["failures"] == 5, "{status}");
    assert_has(daemon.mcp("s").stateless(tool_call(1, "a")).error(200, -32603).await, "keeps failing");
    assert_has(daemon.cli(&["status"]).await.stdout, "wants sign-in");
}

#[tokio::test]
async fn a_silent_server_runs_out_of_time_and_one_that_is_gone_is_reported() {
    let (host, daemon, client) = legacy("timeout = '1s'").await;
    let mut call = client.post(tool_call(1, "a"));
    let silent = host.expect("tools/call").await;
    assert_has(call.error(200, -32603).await, "was silent");
    host.expect("notifications/cancelled").await.answer(202, "", "").await;
    silent.abandoned().await;
    drop(host);
    assert!(client.post(tool_call(2, "a")).next().await["error"].is_object());
    crate::fixture::until("the server to count as down", async || {
        client.post(tool_call(3, "a")).next().await;
        daemon.get("/api/v1/servers/s").await["error"].as_str().is_some_and(|error| error.contains("can't be reached"))
    })
    .await;
}

#[tokio::test]
async fn a_redirect_never_takes_the_headers_elsewhere_and_a_large_answer_fails_its_call_alone() {
    let (host, _daemon, client) = legacy("[limits]\nmessage = 2000").await;
    let mut call = client.post(tool_call(1, "a"));
    host.expect("POST /mcp").await.answer(307, "location: /mcp/\r\n", "").await;
    host.expect("POST /mcp/").await.answer(307, &format!("location: {}/mcp\r\n", Host::new().await.url()), "").await;
    assert_has(call.error(200, -32603).await, "307");
    let mut call = client.post(tool_call(2, "a"));
    host.expect("tools/call").await.reply(json!({"text": "x".repeat(2000)})).await;
    assert_has(call.error(200, -32603).await, "limits.message");
    let mut call = client.post(tool_call(3, "a"));
    host.expect("tools/call").await.reply(json!({})).await;
    assert_eq!(call.next().await["result"], json!({}));
}

#[tokio::test]
async fn initialize_is_tried_whatever_status_the_probe_gets() {
    for status in [401, 403, 502] {
        let (host, daemon) = daemon("").await;
        let opening = daemon.mcp("s").open("2025-11-25");
        host.expect("server/discover").await.answer(status, "", "").await;
        open(&host, "one").await.answer(405, "", "").await;
        opening.await.unwrap();
        assert_eq!(daemon.server_in("s", "ready").await["failures"], 0, "{status}");
    }
}

#[tokio::test]
async fn an_error_with_no_id_answers_the_request_that_it_came_on() {
    let (host, _daemon, client) = legacy("").await;
    let _other = client.post(tool_call(1, "slow"));
    let _waiting = host.expect("tools/call").await;
    let mut call = client.post(tool_call(2, "a"));
    let error = json!({"jsonrpc": "2.0", "id": null, "error": {"code": 4, "message": "too deep"}});
    host.expect("tools/call").await.answer(200, "", error).await;
    assert_eq!(call.error(200, 4).await, "too deep");
}

#[tokio::test]
async fn a_compressed_answer_is_read_and_its_full_size_is_what_counts() {
    let (host, _daemon, client) = legacy("[limits]\nmessage = 2000").await;
    for size in [10, 100_000] {
        for content_type in ["application/json", "text/event-stream"] {
            let mut call = client.post(tool_call(1, "a"));
            let visit = host.expect("tools/call").await;
            let mut body = visit.result(json!({"text": "x".repeat(size)})).to_string();
            if content_type == "text/event-stream" {
                body = format!("data: {body}\n\n");
            }
            visit.answer_compressed(content_type, body).await;
            if size == 10 {
                assert_eq!(call.next().await["result"]["text"], "xxxxxxxxxx");
            } else {
                assert_has(call.error(200, -32603).await, "limits.message");
            }
        }
    }
}

#[tokio::test]
async fn a_cookie_goes_back_only_to_the_server_and_the_isolated_client_that_got_it() {
    let host = Host::new().await;
    let table = |name: &str| format!("[servers.{name}]\nurl = '{}/mcp'\nprotocol = 'legacy'\n", host.url());
    let daemon = Daemon::start(&format!("{}{}{}isolation = 'client'", table("a"), table("b"), table("own"))).await;
    for (number, server) in ["a", "b", "own", "own"].into_iter().enumerate() {
        let opening = daemon.mcp(server).open("2025-11-25");
        let initialize = host.expect("initialize").await;
        assert!(!initialize.headers.contains_key("cookie"), "{server}");
        let reply = initialize.result(hello());
        initialize.answer(200, &format!("set-cookie: node={number}; Path=/\r\n"), reply).await;
        let initialized = host.expect("notifications/initialized").await.answer(202, "", "").await;
        assert_eq!(initialized.headers["cookie"], format!("node={number}"));
        host.expect("GET /mcp").await.answer(405, "", "").await;
        opening.await.unwrap();
    }
}

#[tokio::test]
async fn a_server_is_left_alone_for_as_long_as_it_asks_and_a_long_wait_is_the_caller_s_to_make() {
    let (host, daemon) = daemon("protocol = 'legacy'").await;
    let opening = daemon.mcp("s").open("2025-11-25");
    open(&host, "one").await.answer(429, "retry-after: 60\r\n", "").await;
    let client = opening.await.unwrap();
    let read = |id, uri| client.post(request(id, "resources/read", json!({"uri": uri})));
    let _waiting = read(1, "a:waits");
    host.expect("resources/read").await.answer(429, "retry-after: 60\r\n", "").await;

    // Neither that request nor the GET comes again, while a later request does twice.
    let mut later = read(2, "a:later");
    for headers in ["", "retry-after: 1\r\n", "retry-after: Fri, 01 Jan 2100 00:00:00 GMT\r\n"] {
        let visit = host.expect("resources/read").await.answer(429, headers, "").await;
        assert_eq!(visit.message["params"]["uri"], "a:later");
    }
    assert_has(later.error(200, -32603).await, "try again in");
}

#[tokio::test]
async fn a_server_that_refuses_to_start_is_left_alone_for_as_long_as_it_asks() {
    let host = Host::new().await;
    let table = |name: &str| format!("[servers.{name}]\nurl = '{}/{name}'\nprotocol = 'legacy'\n", host.url());
    let daemon = Daemon::start(&(table("waits") + &table("later"))).await;
    let mut opening = daemon.mcp("waits").post(request(0, "initialize", hello()));
    host.expect("POST /waits").await.answer(503, "retry-after: 60\r\n", "").await;
    assert_has(opening.error(200, -32603).await, "try again in 60 s");
    let _later = daemon.mcp("later").post(request(0, "initialize", hello()));
    for _ in 0..3 {
        host.expect("POST /later").await.answer(503, "", "").await;
    }
}
