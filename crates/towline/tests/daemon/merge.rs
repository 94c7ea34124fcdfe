//! All servers as one, at `/mcp`.

use serde_json::{Value, json};

use crate::fixture::{Daemon, Mcp, Puppet, Stage, assert_has, request, tool_call};

/// A daemon with two servers, each with more for its table, and a session at `/mcp`.
async fn two(servers: [(&str, &str); 2], rest: &str) -> ([Stage; 2], Daemon, Mcp) {
    let stages = [Stage::new().await, Stage::new().await];
    let tables = stages.iter().zip(servers).map(|(stage, (name, more))| format!("{}{more}\n", stage.named(name, "")));
    let daemon = Daemon::start(&(tables.collect::<String>() + rest)).await;
    let client = daemon.mcp("").session().await;
    (stages, daemon, client)
}

fn named(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})).collect()
}

/// Plays a server that starts and lists these tools.
async fn with_tools(stage: &Stage, names: &[&str]) -> Puppet {
    let mut server = stage.legacy().await;
    server.tools = None;
    server.answer("tools/list", json!({"tools": named(names)})).await;
    server
}

fn names(reply: &Value, list: &str, key: &str) -> Vec<String> {
    reply["result"][list].as_array().unwrap().iter().map(|item| item[key].as_str().unwrap().into()).collect()
}

async fn tools(client: &Mcp) -> Vec<String> {
    names(&client.post(request(1, "tools/list", json!({}))).next().await, "tools", "name")
}

/// The name under which `server` gets a call of `name`.
async fn reaches(client: &Mcp, name: &str, server: &mut Puppet) -> Value {
    let mut call = client.post(tool_call(1, name));
    server.echo().await;
    call.next().await["result"]["content"][0]["text"].take()
}

#[tokio::test]
async fn names_that_are_long_odd_or_collide_are_unique_stable_and_lead_back() {
    let ([first, second], mut daemon, client) = two([("a", ""), ("a__b", "")], "").await;
    let long = ["x".repeat(70) + "1", "x".repeat(70) + "2"];
    let own = ["plain", "b__c", "ns:get.it", "ns_get_it", &long[0], &long[1]];
    let (listed, mut a, mut b) = tokio::join!(tools(&client), with_tools(&first, &own), with_tools(&second, &["c"]));
    assert_eq!((listed[0].as_str(), listed[6].as_str()), ("a__plain", "a__b__c"));
    let is_plain =
        |name: &String| name.len() <= 64 && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b));
    assert!(
        listed.iter().all(is_plain) && listed.iter().collect::<std::collections::HashSet<_>>().len() == 7,
        "{listed:?}"
    );
    for (name, upstream) in listed.iter().zip(own) {
        assert_eq!(reaches(&client, name, &mut a).await, upstream);
    }
    assert_eq!(reaches(&client, "a__b__c", &mut b).await, "c");
    assert_has(client.post(tool_call(1, "nobody")).error(200, -32602).await, "no tool");

    // A name from before a restart works with no list, and while the other server is not there.
    daemon.restart(rustix::process::Signal::TERM).await;
    let client = daemon.mcp("").session().await;
    let mut call = client.post(tool_call(1, &listed[2]));
    with_tools(&first, &own).await.echo().await;
    assert_eq!(call.next().await["result"]["content"][0]["text"], "ns:get.it");
}

#[tokio::test]
async fn of_servers_with_one_prefix_the_first_keeps_a_name_and_what_is_excluded_is_nowhere() {
    let servers = [("a", "prefix = ''\nexclude = ['drop_*']"), ("b", "prefix = ''\ninclude = ['both', 'drop_b']")];
    let ([first, second], daemon, client) = two(servers, "").await;
    let (listed, mut a, mut b) = tokio::join!(
        tools(&client),
        with_tools(&first, &["both", "drop_b"]),
        with_tools(&second, &["both", "drop_b", "c"])
    );
    assert!(
        listed.len() == 3 && listed[0] == "both" && listed[1].starts_with("both_") && listed[2] == "drop_b",
        "{listed:?}"
    );
    assert_eq!(reaches(&client, "both", &mut a).await, "both");
    assert_eq!(reaches(&client, &listed[1], &mut b).await, "both");
    assert_eq!(reaches(&client, "drop_b", &mut b).await, "drop_b");

    let direct = daemon.mcp("a").session().await;
    assert_has(direct.post(tool_call(1, "drop_b")).error(200, -32602).await, "offers no tool");
    let (listed, ()) =
        tokio::join!(tools(&direct), a.answer("tools/list", json!({"tools": named(&["both", "drop_b"])})));
    assert_eq!(listed, ["both"]);
}

#[tokio::test]
async fn a_slow_or_broken_server_hides_nobody_and_clients_are_told_when_it_arrives() {
    let rest = "[servers.broken]\ncommand = 'no-such-command'\n[limits]\nlist_wait = '50ms'";
    let ([quick, slow], _daemon, client) = two([("quick", ""), ("slow", "")], rest).await;
    let mut changes = client.get(None);
    let (listed, mut quick) = tokio::join!(tools(&client), with_tools(&quick, &["a"]));
    assert_eq!(listed, ["quick__a"]);
    assert_eq!(reaches(&client, "quick__a", &mut quick).await, "a");
    assert_has(client.post(tool_call(1, "broken__a")).error(200, -32603).await, "no-such-command");

    let slow = with_tools(&slow, &["b"]).await;
    assert_eq!(changes.next().await["method"], "notifications/tools/list_changed");
    assert_eq!(tools(&client).await, ["quick__a", "slow__b"]);
    drop(slow);
    assert_eq!(tools(&client).await, ["quick__a", "slow__b"]);
}

#[tokio::test]
async fn a_hanging_server_is_waited_for_once_and_a_failed_list_is_read_again_unasked() {
    let ([first, second], daemon, client) = two([("a", ""), ("hung", "")], "[limits]\nlist_wait = '1s'").await;
    let mut changes = client.get(None);
    let (_, mut a, _hung) = tokio::join!(tools(&client), with_tools(&first, &["a"]), second.enter());
    a.notify("tools/list_changed", json!({})).await;
    changes.next().await;
    // Were the other waited for, this would still be open when the failed list has been tried again.
    let mut list = client.post(request(1, "tools/list", json!({})));
    let asked = a.expect("tools/list").await;
    a.fail(&asked, -32603, Value::Null).await;
    a.answer("tools/list", json!({"tools": named(&["b"])})).await;
    assert_eq!(names(&list.next().await, "tools", "name"), ["a__a"]);
    assert_eq!(changes.next().await["method"], "notifications/tools/list_changed");
    assert_eq!(tools(&client).await, ["a__b"]);

    daemon.reload("[servers.a]\ncommand = 'no-such-command'").await;
    assert_eq!(tools(&client).await, ["a__b"]);
}

#[tokio::test]
async fn pages_are_read_and_served_and_a_change_reaches_both_eras() {
    let ([first, second], daemon, client) =
        two([("a", ""), ("b", "")], "[limits]\nmessage = 4000\nlist_wait = '60s'").await;
    let tool = |name: &str| json!({"name": name, "description": "x".repeat(800)});
    let mut page = client.post(request(1, "tools/list", json!({})));
    let mut a = first.legacy().await;
    let mut b = second.legacy().await;
    (a.tools, b.tools) = (None, None);
    a.answer("tools/list", json!({"tools": [tool("1")], "nextCursor": "more"})).await;
    a.answer("tools/list", json!({"tools": [tool("2"), tool("3")]})).await;
    b.answer("tools/list", json!({"tools": [tool("4")]})).await;
    let page = page.next().await;
    let last = client.post(request(2, "tools/list", json!({"cursor": page["result"]["nextCursor"]}))).next().await;
    assert_eq!([names(&page, "tools", "name"), names(&last, "tools", "name")], [["a__1", "a__2"], ["a__3", "b__4"]]);
    assert!(last["result"]["nextCursor"].is_null());
    client.post(request(3, "tools/list", json!({"cursor": "?"}))).error(200, -32602).await;

    let mut session = client.get(None);
    let listen = request("l", "subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    let mut stateless = daemon.mcp("").stateless(listen);
    assert_eq!(stateless.next().await["params"]["notifications"], json!({"toolsListChanged": true}));
    a.notify("tools/list_changed", json!({})).await;
    for stream in [&mut session, &mut stateless] {
        assert_eq!(stream.next().await["method"], "notifications/tools/list_changed");
    }
    let mut list = daemon.mcp("").stateless(request(4, "tools/list", json!({})));
    a.answer("tools/list", json!({"tools": []})).await;
    let list = list.next().await;
    assert_eq!(
        (names(&list, "tools", "name"), &list["result"]["cacheScope"]),
        (vec!["b__4".to_owned()], &json!("private"))
    );
}

#[tokio::test]
async fn a_resource_is_found_by_list_template_or_scheme_and_one_that_two_have_is_qualified() {
    let ([first, second], _daemon, client) = two([("a", ""), ("b", "")], "[limits]\nlist_wait = '60s'").await;
    let mut list = client.post(request(1, "resources/list", json!({})));
    let mut a = first.legacy().await;
    let mut b = second.legacy().await;
    a.answer("resources/list", json!({"resources": [{"uri": "x://both"}]})).await;
    b.answer("resources/list", json!({"resources": [{"uri": "x://both"}, {"uri": "y://own"}]})).await;
    assert_eq!(names(&list.next().await, "resources", "uri"), ["x://both", "towline://b/x://both", "y://own"]);
    let mut list = client.post(request(1, "resources/templates/list", json!({})));
    a.answer("resources/templates/list", json!({"resourceTemplates": [{"uriTemplate": "x://a/{id}"}]})).await;
    b.answer("resources/templates/list", json!({"resourceTemplates": [{"uriTemplate": "x://a/{id}/b"}]})).await;
    list.next().await;

    let mut servers = [a, b];
    let cases = [("x://both", 0), ("towline://b/x://both", 1), ("x://a/7", 0), ("x://a/7/b", 1), ("y://unlisted", 1)];
    for (uri, server) in cases {
        let mut read = client.post(request(1, "resources/read", json!({"uri": uri})));
        let asked = servers[server].expect("resources/read").await;
        assert_eq!(asked["params"]["uri"], uri.trim_start_matches("towline://b/"));
        servers[server].reply(&asked, json!({"contents": []})).await;
        read.next().await;
    }
    assert_has(
        client.post(request(1, "resources/read", json!({"uri": "x://c"}))).error(200, -32002).await,
        "towline://",
    );

    let mut changes = client.get(None);
    let [_, b] = &mut servers;
    let mut subscribing = client.post(request(1, "resources/subscribe", json!({"uri": "towline://b/x://both"})));
    b.answer("resources/subscribe", json!({})).await;
    subscribing.next().await;
    b.notify("resources/updated", json!({"uri": "x://both"})).await;
    assert_eq!(changes.next().await["params"]["uri"], "towline://b/x://both");
}

#[tokio::test]
async fn rules_see_the_server_s_own_names_and_an_approval_is_the_same_at_either_endpoint() {
    let rules = "[[rules]]\non = 'tool:a/x.y'\nthen = 'ask'\n[[rules]]\non = '{tool:a/no,mcp:b/*}'\nthen = 'deny'\n[approvals]\nhold = '50ms'";
    let ([first, _], daemon, client) = two([("a", "prefix = 'p'"), ("b", "")], rules).await;
    let (listed, mut a) = tokio::join!(tools(&client), with_tools(&first, &["x.y", "no"]));
    assert_eq!(daemon.get("/api/v1/servers/b").await["state"], "idle");
    assert!(listed.len() == 1 && listed[0].starts_with("p__x_y_"), "{listed:?}");
    assert_has(client.post(tool_call(1, "p__no")).next().await, "tool:a/no is denied");
    assert_has(client.post(tool_call(1, &listed[0])).next().await, "pending");
    assert_eq!(daemon.settle("approved").await["action"], "tool:a/x.y");
    assert_eq!(reaches(&daemon.mcp("a").session().await, "x.y", &mut a).await, "x.y");
}

#[tokio::test]
async fn an_item_that_a_strict_client_would_refuse_is_mended_with_a_warning() {
    let ([first, second], daemon, client) = two([("a", ""), ("b", "")], "[limits]\nlist_wait = '60s'").await;
    let loose = json!({"type": "object", "properties": {"any": true, "none": false}, "required": null});
    let listed = json!([
        {"name": "empty", "inputSchema": {}},
        {"name": "bare", "description": null, "annotations": {"title": "Bare", "readOnlyHint": "yes"}},
        {"name": "loose", "inputSchema": loose, "outputSchema": null},
    ]);
    let mut list = client.post(request(1, "tools/list", json!({})));
    let mut a = first.legacy().await;
    a.tools = None;
    a.answer("tools/list", json!({"tools": listed})).await;
    let mut b = with_tools(&second, &["fine"]).await;
    let mended = json!([
        {"name": "a__empty", "inputSchema": {"type": "object"}},
        {"name": "a__bare", "inputSchema": {"type": "object"}, "annotations": {"title": "Bare"}},
        {"name": "a__loose", "inputSchema": {"type": "object", "properties": {"any": {}, "none": {"not": {}}}}},
        {"name": "b__fine", "inputSchema": {"type": "object"}},
    ]);
    assert_eq!(list.next().await["result"]["tools"], mended);
    crate::fixture::until("the warnings", async || daemon.read("log").matches("is mended").count() == 3).await;

    let mut list = client.post(request(2, "resources/list", json!({})));
    a.answer("resources/list", json!({"resources": [{"uri": "a:b", "mimeType": null}]})).await;
    b.answer("resources/list", json!({"resources": []})).await;
    assert_eq!(list.next().await["result"]["resources"], json!([{"uri": "a:b", "name": "a:b"}]));
}

#[tokio::test]
async fn a_list_ends_at_a_cursor_that_is_empty_or_comes_again() {
    let ([first, second], _daemon, client) = two([("a", ""), ("b", "")], "[limits]\nlist_wait = '60s'").await;
    let mut list = client.post(request(1, "tools/list", json!({})));
    let mut a = first.legacy().await;
    let mut b = second.legacy().await;
    a.tools = None;
    b.tools = None;
    a.answer("tools/list", json!({"tools": named(&["x"]), "nextCursor": ""})).await;
    for _ in 0..2 {
        b.answer("tools/list", json!({"tools": named(&["y"]), "nextCursor": "same"})).await;
    }
    assert_eq!(names(&list.next().await, "tools", "name"), ["a__x", "b__y"]);
}

#[tokio::test]
async fn a_tool_is_found_by_its_own_name_where_only_one_server_can_be_meant() {
    let rest = "[limits]\nlist_wait = '60s'\n[[rules]]\non = 'tool:a/denied_at_a'\nthen = 'deny'";
    for prefix in ["", "prefix = ''"] {
        let ([first, second], _daemon, client) = two([("a", prefix), ("b", "exclude = ['hidden']")], rest).await;
        let (_, _a, mut b) = tokio::join!(
            tools(&client),
            with_tools(&first, &["both", "denied_at_a"]),
            with_tools(&second, &["both", "denied_at_a", "refresh", "hidden"])
        );
        assert_eq!(reaches(&client, "refresh", &mut b).await, "refresh");
        if prefix.is_empty() {
            assert_eq!(reaches(&client, "denied_at_a", &mut b).await, "denied_at_a");
            for name in ["both", "hidden"] {
                assert_has(client.post(tool_call(1, name)).error(200, -32602).await, "no tool");
            }
        }
    }
}
