//! Every route, socket and built-in tool, with no key, a wrong key and each role.

use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::{Value, json};

use crate::fixture::{Daemon, Stream, assert_has, request};

const ROLES: [&str; 5] = ["viewer", "agent", "approver", "operator", "admin"];
/// All that needs no key. A route that is added to the daemon's list has to be added here.
const PUBLIC: [&str; 8] = [
    "/.well-known/oauth-protected-resource",
    "/.well-known/oauth-protected-resource/mcp",
    "/.well-known/oauth-protected-resource/mcp/{server}",
    "/docs",
    "/health",
    "/livez",
    "/openapi.json",
    "/readyz",
];

/// The token and the scopes of a key of each role.
async fn roles(daemon: &Daemon) -> Vec<(String, Vec<Value>)> {
    let mut keys = Vec::new();
    for role in ROLES {
        let (_, key) = daemon.post("/api/v1/keys", json!({"name": format!("a-{role}"), "role": role})).await;
        keys.push((key["token"].as_str().unwrap().into(), key["scopes"].as_array().unwrap().clone()));
    }
    keys
}

#[tokio::test]
async fn every_route_and_socket_lets_in_just_the_roles_with_the_scope_that_it_names() {
    let daemon = Daemon::start("[servers.s]\ncommand = 'true'").await;
    let document = daemon.get("/openapi.json").await;
    let roles = roles(&daemon).await;
    let page = Stream::of(daemon.request(Method::GET, "/docs")).next_text().await.unwrap();
    assert!(!page.contains("<script") && !page.contains("://"), "the page loads something");
    let mut routes = Vec::new();
    let mut public = Vec::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        assert_has(&page, path);
        for (method, operation) in operations.as_object().unwrap() {
            match operation["security"][0]["key"][0].as_str() {
                Some(scope) => {
                    routes.push((method.to_uppercase(), path.replace("{number}", "0").replace(['{', '}'], ""), scope))
                }
                None => public.push(path.as_str()),
            }
        }
    }
    assert_eq!(public, PUBLIC);
    for path in ["/mcp", "/mcp/s"] {
        routes.extend(["GET", "POST", "DELETE"].map(|method| (method.into(), path.into(), "tools")));
    }
    for ((method, path, scope), is_socket) in routes.iter().flat_map(|route| [(route, false), (route, true)]) {
        let handshake = [
            ("connection", "upgrade"),
            ("upgrade", "websocket"),
            ("sec-websocket-version", "13"),
            ("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA=="),
        ];
        let send = async |token: Option<&str>| {
            let request = daemon.request(method.parse().unwrap(), path);
            let request = match (is_socket && method == "GET", token) {
                (true, _) => handshake.into_iter().fold(request, |request, (name, value)| request.header(name, value)),
                (false, _) => request.json(&json!({})),
            };
            token.into_iter().fold(request, |request, token| request.bearer_auth(token)).send().await.unwrap()
        };
        for token in [None, Some("wrong"), Some("ey.a.b")] {
            assert_eq!(send(token).await.status(), 401, "{method} {path}");
        }
        for (token, scopes) in &roles {
            let response = send(Some(token)).await;
            let status = response.status().as_u16();
            let challenge = response.headers().get("www-authenticate").cloned();
            if scopes.contains(&json!(scope)) {
                assert!(![401, 403, 500].contains(&status), "{method} {path} with {scopes:?}: {status}");
            } else {
                assert_eq!(status, 403, "{method} {path} with {scopes:?}");
                assert_has(
                    challenge.unwrap().to_str().unwrap(),
                    &format!("error=\"insufficient_scope\", scope=\"{scope}\""),
                );
            }
        }
    }
    for path in
        ["/new", "/api/v1/new", "/mcp/towline", "/mcp/supervise", "/", "/live", "/settings/new", "/runs/new/new/new"]
    {
        assert_eq!(daemon.request(Method::GET, path).send().await.unwrap().status(), 401, "{path}");
    }
}

/// The least that a schema takes.
fn example(schema: &Value) -> Value {
    match schema["type"].as_str() {
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        Some("object") => {
            let required = schema["required"].as_array().into_iter().flatten().map(|name| name.as_str().unwrap());
            required.map(|name| (name, example(&schema["properties"][name]))).collect()
        }
        _ => json!("dp"),
    }
}

#[tokio::test]
async fn a_built_in_tool_is_refused_to_every_role_that_it_is_not_listed_to() {
    let daemon = Daemon::start("[approvals]\nhold = '1ms'\n[[rules]]\non = 'hook:*'\nthen = 'allow'").await;
    let roles = roles(&daemon).await;
    for server in ["towline", "supervise"] {
        let ask = async |token: &String, method, params| {
            daemon.mcp(server).with_token(token.clone()).stateless(request(1, method, params)).next().await
        };
        let list =
            async |token| ask(token, "tools/list", json!({})).await["result"]["tools"].as_array().unwrap().clone();
        let all = list(&roles[4].0).await;
        for (role, (token, scopes)) in ROLES.into_iter().zip(&roles) {
            let listed = list(token).await;
            let names = BTreeSet::from_iter(listed.iter().map(|tool| tool["name"].as_str().unwrap()));
            match (server, role) {
                (_, "operator" | "admin") | ("supervise", "agent") => assert_eq!(listed, all),
                ("supervise", _) => assert!(listed.is_empty()),
                (_, "agent") => assert_eq!(names, ["permission_prompt"].into()),
                _ => assert!(listed.iter().all(|tool| tool["annotations"]["readOnlyHint"] == true), "{names:?}"),
            }
            for tool in &all {
                let answer =
                    ask(token, "tools/call", json!({"name": tool["name"], "arguments": example(&tool["inputSchema"])}))
                        .await;
                let is_refused = answer.to_string().contains("lacks the scope");
                assert_eq!(is_refused, !listed.contains(tool), "{} with {scopes:?}: {answer}", tool["name"]);
            }
        }
    }
}
