//! Messages reach the right peer, whole and unchanged.

use serde_json::json;

use crate::fixture::{Daemon, Stage, Stream, assert_has, request, tool_call};

#[tokio::test]
async fn calls_that_share_an_id_each_get_their_own_answer() {
    let (_stage, daemon, first, mut server) = Stage::session("").await;
    let second = daemon.mcp("s").session().await;
    let mut calls = [first.post(tool_call(1, "a")), first.post(tool_call(1, "b")), second.post(tool_call(1, "c"))];
    // A second handshake would show up here in place of a call.
    let received =
        [server.expect("tools/call").await, server.expect("tools/call").await, server.expect("tools/call").await];
    for call in received.iter().rev() {
        server.reply(call, json!({"tool": call["params"]["name"]})).await;
    }
    for (call, tool) in calls.iter_mut().zip(["a", "b", "c"]) {
        assert_eq!(call.next().await, json!({"jsonrpc": "2.0", "id": 1, "result": {"tool": tool}}));
    }
}

#[tokio::test]
async fn a_second_client_is_greeted_from_the_first_handshake_in_its_own_revision() {
    let (_stage, daemon, _first, mut server) = Stage::session("").await;
    for (asked, settled) in [("2025-03-26", "2025-03-26"), ("2025-06-18", "2025-06-18"), ("2099-01-01", "2025-11-25")] {
        let result =
            &daemon.mcp("s").post(request(1, "initialize", json!({"protocolVersion": asked}))).next().await["result"];
        assert_eq!((&result["protocolVersion"], &result["serverInfo"]["name"]), (&json!(settled), &json!("puppet")));
    }
    server.sync().await;
}

#[tokio::test]
async fn numbers_unknown_members_and_unknown_methods_pass_byte_for_byte() {
    let (_stage, _daemon, client, mut server) = Stage::session("").await;
    let odd = r#"{"n" : 9223372036854775807, "f":0.12345678901234567,"e":1E+400,"s":"\ud83e\u00e9\/","z":-0.0}"#;
    let message = |id: &str, space: &str| {
        format!(r#"{{"x-new":[],{space}"params":{odd},"method":"acme/frob","id":{id},"jsonrpc":"2.0"}}"#)
    };
    let mut call = client.post(message("18446744073709551616", "\n"));
    assert_eq!(server.next_text().await, message("3", " "));
    let reply = |id: &str| format!(r#"{{"result": {odd},"jsonrpc":"2.0","x-new":1.0,"id":{id}}}"#);
    server.write(reply("3") + "\r\n").await;
    assert_eq!(call.next_text().await.unwrap(), reply("18446744073709551616"));

    let notice = r#"{"jsonrpc":"2.0","method":"acme/hint","params":{"n":1.50}}"#;
    assert_eq!(client.post(notice).status().await, 202);
    assert_eq!(server.next_text().await, notice);
    server.write(format!("{notice}\n")).await;
    assert_eq!(client.get(None).next_text().await.unwrap(), notice);
}

#[tokio::test]
async fn a_cancellation_carries_the_id_that_the_server_knows_to_the_right_process() {
    let (stage, _daemon, client, mut first) = Stage::session("pool = 2").await;
    let mut kept = client.post(tool_call(100, "kept"));
    let kept_upstream = first.expect("tools/call").await;
    let mut cancelled = client.post(tool_call(101, "cancelled"));
    let mut second = stage.legacy().await;
    let upstream = second.expect("tools/call").await;

    let notice =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 101, "reason": "why"}});
    assert_eq!(client.post(notice).status().await, 202);
    assert_eq!(
        second.expect("notifications/cancelled").await["params"],
        json!({"requestId": upstream["id"], "reason": "why"})
    );
    assert_eq!(cancelled.next_text().await, None);
    first.sync().await;
    first.reply(&kept_upstream, json!({})).await;
    assert_eq!(kept.next().await["id"], 100);
}

#[tokio::test]
async fn progress_and_logs_reach_their_caller_alone_and_progress_resets_the_time_limit() {
    let (_stage, daemon, client, mut server) = Stage::session("timeout = '2s'").await;
    let other = daemon.mcp("s").session().await;
    let mut bystander = other.get(None);
    let tracked = |tool: &str| request(1, "tools/call", json!({"name": tool, "_meta": {"progressToken": "t"}}));
    let mut busy = client.post(tracked("busy"));
    let busy_upstream = server.expect("tools/call").await;
    server.notify("message", json!({"level": "info", "data": "private"})).await;
    assert_eq!(busy.next().await["params"]["data"], "private");

    // The later call is silent, and is the clock: by the time that it runs out, the busy one is older than the limit.
    let mut silent = other.post(tracked("silent"));
    let silent_upstream = server.expect("tools/call").await;
    let reporting = async {
        for step in 0.. {
            server.progress(&busy_upstream, step).await;
            assert_eq!(busy.next().await["params"], json!({"progressToken": "t", "progress": step}));
            let calls = daemon.get("/api/v1/servers/s").await["calls"].clone();
            if calls == 1 {
                break;
            }
        }
    };
    assert_has(tokio::join!(silent.error(200, -32603), reporting).0, "servers.s.timeout");
    assert_eq!(server.expect("notifications/cancelled").await["params"]["requestId"], silent_upstream["id"]);
    server.reply(&busy_upstream, json!({})).await;
    assert_eq!(busy.next().await["result"], json!({}));
    server.notify("tools/list_changed", json!({})).await;
    assert_eq!(bystander.next().await["method"], "notifications/tools/list_changed");
}

#[tokio::test]
async fn a_banner_is_logged_and_skipped_and_a_flood_on_stderr_is_drained() {
    let stage = Stage::new().await;
    let prelude = "echo 'Welcome to acme'; printf '\\xff[1]\\n'; head -c 5000000 /dev/zero | tr '\\0' x >&2; echo -e \"\\nlast $SECRET\" >&2";
    let daemon = Daemon::start(&(stage.server(prelude) + "env = { SECRET = 'hunter2hunter2' }")).await;
    let mut call = daemon.mcp("s").stateless(tool_call(1, "a"));
    stage.legacy().await.echo().await;
    assert_eq!(call.next().await["result"]["content"][0]["text"], "a");
    crate::fixture::until("the last of stderr", async || {
        daemon.get("/api/v1/servers/s").await["stderr"] == "last [redacted]\n"
    })
    .await;
    crate::fixture::until("the banner in the log", async || daemon.read("log").contains("Welcome to acme")).await;
}

#[tokio::test]
async fn a_broken_reply_fails_its_call_and_no_other() {
    let (_stage, _daemon, client, mut server) = Stage::session("").await;
    let mut broken = client.post(tool_call(1, "a"));
    let id = server.expect("tools/call").await["id"].clone();
    let mut sound = client.post(tool_call(2, "b"));
    server.write(format!("working...{{\"jsonrpc\":\"2.0\",\"result\":{{\"x\":NaN}},\"id\":{id}}}\n")).await;
    assert_has(broken.error(200, -32603).await, "sent an invalid message");
    server.echo().await;
    assert_eq!(sound.next().await["result"]["content"][0]["text"], "b");
}

#[tokio::test]
async fn a_line_of_20_mb_arrives_whole_though_reads_split_its_characters() {
    let (_stage, _daemon, client, mut server) = Stage::session("").await;
    // Three bytes each, so most reads, which come in powers of two, end inside one.
    let text = "€".repeat(7_000_000);
    let mut call = client.post(format!(r#"{{"jsonrpc":"2.0","id":1,"method":"big","params":{{"text":"{text}"}}}}"#));
    assert!(server.next_text().await.contains(&text));
    let reply = |id| format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"text":"{text}"}}}}"#);
    server.write(reply(3) + "\n").await;
    assert!(call.next_text().await.unwrap() == reply(1));
}

#[tokio::test]
async fn a_message_over_the_limit_is_refused_by_name_and_all_else_lives_on() {
    let (_stage, _daemon, client, mut server) = Stage::session("[limits]\nmessage = '64KiB'").await;
    let big = json!({"text": "x".repeat(5 << 20)});
    assert_has(client.post(request(1, "big", big.clone())).error(413, -32600).await, "limits.message");
    let chunks = futures_util::stream::iter((0..100).map(|_| Ok::<_, std::io::Error>(vec![b' '; 1024])));
    let undeclared = client.http(reqwest::Method::POST).body(reqwest::Body::wrap_stream(chunks));
    assert_has(Stream::of(undeclared).error(413, -32600).await, "65536 bytes");

    let mut call = client.post(tool_call(2, "a"));
    let id = server.expect("tools/call").await["id"].clone();
    server.write(format!("{{\"result\":{big},\"jsonrpc\":\"2.0\",\"id\":{id}}}\n")).await;
    assert_has(call.error(200, -32603).await, "limits.message");

    let mut call = client.post(tool_call(3, "b"));
    server.echo().await;
    assert_eq!(call.next().await["result"]["content"][0]["text"], "b");
}

#[tokio::test]
async fn bad_input_gets_the_prescribed_error_and_never_reaches_the_server() {
    let (_stage, daemon, client, mut server) = Stage::session("").await;
    client.post("{\"jsonrpc\":").error(400, -32700).await;
    client.post("[]").error(400, -32600).await;
    client
        .post(r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","Name":"b"}}"#)
        .error(400, -32600)
        .await;
    client.post(r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"a"}}"#).error(400, -32600).await;
    client.post(request(1, "tools/call", json!({}))).error(200, -32602).await;
    client.post(json!([tool_call(1, "a")])).error(400, -32600).await;
    daemon.mcp("s").post(tool_call(1, "a")).error(400, -32600).await;
    assert_has(daemon.mcp("nope").post(tool_call(1, "a")).error(404, -32600).await, "name one of: s");
    let with = |name: &'static str, value: &str| {
        let headers = [(name.parse().unwrap(), value.parse().unwrap())].into_iter().collect();
        Stream::of(client.http(reqwest::Method::POST).headers(headers).body(tool_call(1, "a").to_string()))
    };
    with("mcp-protocol-version", "1999-01-01").error(400, -32022).await;
    with("content-type", "text/plain").error(415, -32600).await;
    for compressed in ["GZIP", "x-gzip", "identity, br"] {
        with("content-encoding", compressed).error(415, -32600).await;
    }
    with("accept", "text/html").error(406, -32600).await;
    daemon.mcp("s").get(None).error(405, -32600).await;
    server.sync().await;

    let mut not_compressed = with("content-encoding", "utf-8");
    server.echo().await;
    assert_eq!(not_compressed.next().await["result"]["content"][0]["text"], "a");
}

#[tokio::test]
async fn every_page_of_tools_is_read_and_every_client_hears_of_a_change() {
    let (_stage, daemon, client, mut server) = Stage::session("").await;
    server.tools = None;
    let mut old = client.get(None);
    let mut new = daemon.mcp("s").stateless(request(
        "l",
        "subscriptions/listen",
        json!({"notifications": {"toolsListChanged": true}}),
    ));
    assert_eq!(new.next().await["params"]["notifications"], json!({"toolsListChanged": true}));
    for last in ["b", "c"] {
        let paging = async {
            let first = server.expect("tools/list").await;
            server.reply(&first, json!({"tools": [{"name": "a"}], "nextCursor": "2"})).await;
            let second = server.expect("tools/list").await;
            assert_eq!(second["params"]["cursor"], "2");
            server.reply(&second, json!({"tools": [{"name": last}]})).await;
        };
        let (list, ()) = tokio::join!(daemon.get("/api/v1/tools"), paging);
        assert_eq!((&list["items"][0]["name"], &list["items"][1]["name"]), (&json!("a"), &json!(last)));

        server.notify("tools/list_changed", json!({})).await;
        assert_eq!(old.next().await["method"], "notifications/tools/list_changed");
        assert_eq!(new.next().await["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], "l");
    }
}
