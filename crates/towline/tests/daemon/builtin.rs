//! The tools at `/mcp/towline`.

use serde_json::{Value, json};

use crate::fixture::{Daemon, Mcp, assert_has, request};

async fn call(client: &Mcp, tool: &str, arguments: Value) -> Value {
    let mut result = client
        .stateless(request(1, "tools/call", json!({"name": tool, "arguments": arguments})))
        .next()
        .await["result"]
        .take();
    if result["isError"] == true { result["content"][0]["text"].take() } else { result["structuredContent"].take() }
}

#[tokio::test]
async fn output_is_bounded_and_its_pages_join_to_the_whole() {
    let daemon = Daemon::start("").await;
    let client = daemon.mcp("towline").with_token(daemon.token("admin"));
    let run = call(&client, "run_start", json!({"command": "yes €€ | head -n 10000", "wait": 50})).await;
    assert_eq!(
        (&run["exit_code"], &run["stdout"]["total"], &run["stdout"]["next_offset"]),
        (&json!(0), &json!(70_000), &json!(70_000))
    );
    let whole = "€€\n".repeat(10_000);
    assert_eq!(run["stdout"]["text"], whole[run["stdout"]["offset"].as_u64().unwrap() as usize..]);
    assert!(run.to_string().len() < 6000);

    let mut joined = String::new();
    let mut offset = json!(0);
    while offset != 70_000 {
        let mut page = call(&client, "run_read", json!({"id": run["id"], "offset": offset})).await;
        assert!(page["text"].as_str().unwrap().len() <= 16 << 10);
        joined += page["text"].as_str().unwrap();
        offset = page["next_offset"].take();
    }
    assert!(joined == whole);
    assert_eq!(call(&client, "run_read", json!({"id": run["id"], "offset": -5})).await["text"], "€\n");
}

#[tokio::test]
async fn a_model_can_start_feed_steer_and_wait_for_a_run_and_read_its_mistakes() {
    let daemon = Daemon::start("").await;
    let client = daemon.mcp("towline").with_token(daemon.key(&["model", "--scope", "run"]).await);
    let id = call(&client, "run_start", json!({"command": "cat", "stdin": true, "wait": 0})).await["id"].clone();
    for (action, state) in [("pause", "paused"), ("resume", "running")] {
        assert_eq!(call(&client, "run_control", json!({"id": id, "action": action})).await["state"], state);
    }
    call(&client, "run_input", json!({"id": id, "data": "fed", "eof": true})).await;
    assert_eq!(call(&client, "run_wait", json!({"id": id})).await["stdout"]["text"], "fed");
    assert_eq!(call(&client, "run_list", json!({})).await["items"][0]["state"], "completed");
    assert_has(call(&client, "run_control", json!({"id": id, "action": "cancel"})).await, "has ended");
    assert_has(call(&client, "run_start", json!({"cmd": "true"})).await, "unknown field `cmd`");
}

#[tokio::test]
async fn a_key_is_shown_and_allowed_only_the_tools_of_its_scopes() {
    let daemon = Daemon::start("").await;
    for (token, count) in [(daemon.token("agent"), 1), (daemon.key(&["viewer", "--role", "viewer"]).await, 10)] {
        let client = daemon.mcp("towline").with_token(token);
        let list = client.session().await.post(request(1, "tools/list", json!({}))).next().await;
        assert_eq!(list["result"]["tools"].as_array().unwrap().len(), count);
        assert_has(call(&client, "run_start", json!({"command": "true"})).await, "lacks the scope");
    }
    assert_eq!(daemon.get("/api/v1/runs").await["items"], json!([]));
}
