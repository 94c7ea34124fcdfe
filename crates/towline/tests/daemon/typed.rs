//! Typed messages at `/ws`, with the mapping of the shipped example.

use serde_json::{Value, json};

use crate::fixture::{Daemon, Puppet, Socket, Stage, assert_has};

/// A greeted socket, and the example's server once it has listed its tools.
async fn trading(more: &str) -> (Daemon, Socket, Puppet) {
    let stage = Stage::new().await;
    let example = include_str!("../../../../examples/trading/towline.toml");
    let mapping = &example[example.find("[bridge.").unwrap()..];
    let daemon = Daemon::start(&format!("{}{mapping}{more}", stage.named("market", ""))).await;
    let mut socket = daemon.socket_as(&daemon.token("agent"), "/ws").await;
    let greeting = socket.next().await;
    assert!(greeting["type"] == "connection" && greeting["status"] == "connected" && greeting["message"].is_string());

    socket.send_text(json!({"type": "analyze"})).await;
    let mut server = stage.legacy().await;
    let properties = json!({"prompt": {"type": "string"}, "symbols": {"type": "array", "items": {"type": "string"}}});
    let tools = json!([
        {"name": "enhanced_market_analysis", "inputSchema": {"properties": properties, "required": ["prompt"]}},
        {"name": "enhanced_portfolio_analysis", "inputSchema": {"$ref": "file:///no/such/schema"}},
        {"name": "enhanced_symbol_analysis"},
    ]);
    server.tools = None;
    server.answer("tools/list", json!({"tools": tools})).await;
    assert_has(&socket.next().await["message"], r#"\"prompt\" is a required property"#);
    (daemon, socket, server)
}

async fn answer(socket: &mut Socket, message: impl ToString) -> Value {
    socket.send_text(message).await;
    socket.next().await
}

#[tokio::test]
async fn messages_become_calls_that_overlap_and_report_progress() {
    let (_daemon, mut socket, mut server) = trading("").await;
    socket.send_text(json!({"type": "analyze", "prompt": "?", "id": "a"})).await;
    let slow = server.expect("tools/call").await;
    assert_eq!(slow["params"]["arguments"], json!({"prompt": "?"}));
    socket.send_text(json!({"type": "get_market_data", "symbol": "AAPL"})).await;
    let quick = server.expect("tools/call").await;
    assert_eq!(quick["params"]["arguments"], json!({"symbol": "AAPL", "analysis_type": "basic"}));
    server.reply(&quick, json!({"content": [], "isError": true})).await;
    assert_eq!(
        socket.next().await,
        json!({"type": "market_data", "symbol": "AAPL", "data": {"content": [], "isError": true}})
    );

    server.progress(&slow, 1).await;
    assert_eq!(socket.next().await, json!({"type": "progress", "id": "a", "progress": 1}));
    server.notify("message", json!({"level": "info", "data": "thinking"})).await;
    assert_eq!(socket.next().await, json!({"type": "system", "id": "a", "content": "thinking", "level": "info"}));
    server.reply(&slow, json!({"content": []})).await;
    assert_eq!(socket.next().await, json!({"type": "analysis_result", "id": "a", "data": {"content": []}}));
}

#[tokio::test]
async fn every_request_gets_an_answer_whatever_goes_wrong() {
    let (_daemon, mut socket, mut server) = trading("[bridge.gone]\ntool = 'market/gone'").await;
    let pong = answer(&mut socket, json!({"type": "ping", "id": 1})).await;
    assert!(pong["type"] == "pong" && pong["id"] == 1 && pong["timestamp"].as_f64().unwrap() > 1e9, "{pong}");
    let unknown = answer(&mut socket, json!({"type": "dance", "id": 2})).await;
    assert_eq!(unknown, json!({"type": "error", "id": 2, "message": "Unknown message type: dance"}));
    for (text, problem) in [
        ("{", "Invalid JSON"),
        ("[1", "Invalid JSON"),
        ("[]", "1 to 1000"),
        ("{}", "needs the string"),
        (r#"{"type":"gone"}"#, "offers no tool"),
        (r#"{"type":"analyze","prompt":"?","symbols":[1]}"#, "symbols/0"),
    ] {
        let error = answer(&mut socket, text).await;
        assert!(error["type"] == "error" && error.to_string().contains(problem), "{error}");
    }
    socket.send_text(json!({"type": "get_portfolio", "id": 3})).await;
    server.expect("tools/call").await;
    drop(server);
    let lost = socket.next().await;
    assert!(lost["id"] == 3 && lost["message"].as_str().unwrap().contains("exited"), "{lost}");
}

#[tokio::test]
async fn a_batch_passes_the_rules_one_by_one_and_is_answered_in_order() {
    let rules = "[bridge.gone]\ntool = 'market/no_portfolio'\n[[rules]]\non = 'tool:*portfolio*'\nthen = 'deny'\n[[rules]]\non = 'tool:*'\nthen = 'ask'";
    let (daemon, mut socket, mut server) = trading(rules).await;
    let batch = json!([{"type": "analyze", "prompt": "?", "id": 1}, {"type": "get_portfolio"}, 7, {"type": "ping"}]);
    let held = answer(&mut socket, batch).await;
    assert!(held["type"] == "system" && held["id"] == 1, "{held}");
    assert_eq!(daemon.settle("approved").await["action"], "tool:market/enhanced_market_analysis");
    server.echo().await;
    let answers = socket.next().await;
    let types: Vec<_> = answers.as_array().unwrap().iter().map(|answer| answer["type"].as_str().unwrap()).collect();
    assert_eq!(types, ["analysis_result", "error", "error", "pong"]);
    assert_has(&answers[1]["message"], "denied");
    // A caller that is denied learns nothing of the tool's definition.
    assert_has(&answer(&mut socket, json!({"type": "gone"})).await["message"], "denied");
}
