//! Who gets into the console. What it shows is tested in a browser, under `tests/interop`.

use reqwest::{Method, RequestBuilder, Response};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Daemon, assert_has, eventually};

/// What the browser of these tests keeps in its storage.
const SECRET: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

/// A request as the console's scripts make it.
fn visit(daemon: &Daemon, method: Method, path: &str) -> RequestBuilder {
    without_secret(daemon, method, path).header("x-towline-secret", SECRET)
}

fn sign_in(daemon: &Daemon, link: &str) -> RequestBuilder {
    without_secret(daemon, Method::POST, link).body(format!("secret={SECRET}"))
}

/// A request that follows no redirect.
fn without_secret(daemon: &Daemon, method: Method, path: &str) -> RequestBuilder {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
    http.build().unwrap().request(method, format!("{}{path}", daemon.url))
}

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

/// The path of a new link.
async fn link(daemon: &Daemon, args: &[&str]) -> String {
    let printed = daemon.cli(&[&["pair", "--json"], args].concat()).await;
    let url = serde_json::from_str::<Value>(&printed.stdout).unwrap()["url"].as_str().unwrap().to_owned();
    url[url.find("/pair").unwrap()..].into()
}

fn cookie(response: &Response) -> String {
    response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().into()
}

async fn paired(daemon: &Daemon, args: &[&str]) -> String {
    cookie(&sign_in(daemon, &link(daemon, args).await).send().await.unwrap())
}

impl Daemon {
    /// Returns a page of the console, as a browser that has just been paired gets it.
    pub(crate) async fn page(&self, path: &str) -> String {
        let cookie = paired(self, &[]).await;
        visit(self, Method::GET, path).header("cookie", cookie).send().await.unwrap().text().await.unwrap()
    }
}

#[tokio::test]
async fn a_link_outlasts_previews_and_a_restart_and_signs_in_once() {
    let mut daemon = Daemon::start("[log]\nlevel = 'debug'").await;
    let path = link(&daemon, &[]).await;
    for method in [Method::GET, Method::HEAD] {
        let preview = visit(&daemon, method, &path).send().await.unwrap();
        assert!(preview.status() == 200 && !preview.headers().contains_key("set-cookie"));
    }
    daemon.restart(Signal::KILL).await;
    let post = || sign_in(&daemon, &path).header("user-agent", "Mozilla/5.0 (iPhone) Safari").send();
    let mut answers = <[_; 2]>::from(tokio::try_join!(post(), post()).unwrap());
    answers.sort_by_key(Response::status);
    assert_eq!(answers.each_ref().map(|answer| answer.status().as_u16()), [303, 410]);
    assert_has(answers[0].headers()["set-cookie"].to_str().unwrap(), "; HttpOnly; SameSite=Lax");
    assert_eq!(daemon.get("/api/v1/keys/iphone").await["device"], "Safari on iPhone");

    let cookie = cookie(&answers[0]);
    let inbox = || visit(&daemon, Method::GET, "/").header("cookie", format!("towline-device-other=x; {cookie}"));
    assert_has(
        inbox().send().await.unwrap().headers()["content-security-policy"].to_str().unwrap(),
        "default-src 'none'",
    );
    assert_eq!(status(inbox()).await, 200);
    assert_eq!(status(visit(&daemon, Method::GET, "/api/v1/status").header("cookie", &cookie)).await, 401);
    daemon.cli(&["key", "revoke", "iphone"]).await;
    assert_eq!(status(inbox()).await, 401);
    daemon.stop(Signal::TERM).await;
    for secret in [&path, &cookie].map(|text| text.split_once('=').unwrap().1) {
        assert!(!daemon.read("log").contains(secret));
    }
}

#[tokio::test]
async fn a_device_s_token_is_no_api_key_and_an_api_key_is_no_cookie() {
    let daemon = Daemon::start("").await;
    let cookie = paired(&daemon, &["--role", "admin"]).await;
    let (name, value) = cookie.split_once('=').unwrap();
    for token in [value.to_owned(), format!("{value}.{SECRET}")] {
        assert_eq!(status(daemon.request(Method::GET, "/api/v1/status").bearer_auth(token)).await, 401);
    }
    let forged = format!("{name}={}", daemon.token("admin"));
    assert_eq!(status(visit(&daemon, Method::GET, "/").header("cookie", forged)).await, 401);
    assert_eq!(status(visit(&daemon, Method::GET, "/").header("cookie", &cookie)).await, 200);

    let link = link(&daemon, &[]).await;
    assert_eq!(status(without_secret(&daemon, Method::POST, &link)).await, 400);
    assert_eq!(status(sign_in(&daemon, &link)).await, 303);
}

#[tokio::test]
async fn a_link_ends_with_the_key_that_made_it() {
    let daemon = Daemon::start("").await;
    let request =
        daemon.request(Method::POST, "/api/v1/pairings").bearer_auth(daemon.key(&["b", "--role", "admin"]).await);
    let pairing: Value = request.json(&json!({})).send().await.unwrap().json().await.unwrap();
    daemon.cli(&["key", "revoke", "b"]).await;
    assert_eq!(status(sign_in(&daemon, &pairing["url"].as_str().unwrap()[daemon.url.len()..])).await, 410);
    assert_has(daemon.cli(&["pair", "admin"]).await.stderr, "exists");
    assert_has(daemon.cli(&["pair", "--role", "agent"]).await.stderr, "can see nothing");

    let astray = [link(&daemon, &["tablet"]).await, link(&daemon, &["tablet"]).await];
    assert_has(daemon.cli(&["key", "revoke", "tablet"]).await.stdout, "Revoked");
    for link in astray {
        assert_eq!(status(sign_in(&daemon, &link)).await, 410);
    }
    assert!(!daemon.cli(&["key", "list"]).await.stdout.contains("tablet"));
}

#[tokio::test]
async fn another_site_can_link_to_the_console_and_do_nothing_else() {
    let daemon =
        Daemon::start("allowed_origins = ['http://localhost:3000']\npublic_url = 'https://box.example.net'").await;
    let cookie = paired(&daemon, &[]).await;
    let with = |method, path, headers: &[(&str, &str)]| {
        let request = visit(&daemon, method, path).header("cookie", &cookie).body("command=true");
        status(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)))
    };
    let origins =
        ["https://evil.example", "null", "http://localhost:3000", "http://127.0.0.1:1"].map(|it| ("origin", it));
    for header in origins.into_iter().chain([("sec-fetch-site", "cross-site"), ("sec-fetch-site", "same-site")]) {
        assert_eq!(with(Method::POST, "/runs", &[header, ("sec-fetch-mode", "navigate")]).await, 403, "{header:?}");
        assert_eq!(with(Method::GET, "/live", &[header]).await, 403, "{header:?}");
    }
    assert_eq!(daemon.get("/api/v1/runs").await["items"], json!([]));
    assert_eq!(with(Method::GET, "/", &[("sec-fetch-site", "cross-site"), ("sec-fetch-mode", "navigate")]).await, 200);
    assert_eq!(with(Method::POST, "/runs", &[("origin", "https://box.example.net")]).await, 303);
    assert_eq!(with(Method::POST, "/runs", &[("origin", "http://localhost:9"), ("host", "localhost:9")]).await, 303);
    assert!(cookie.starts_with("__Host-"));
    assert_has(daemon.cli(&["pair"]).await.stdout, "█");
}

#[tokio::test]
async fn a_device_sees_and_does_only_what_its_role_allows() {
    let daemon = Daemon::start("[[rules]]\non = 'run:*'\nthen = 'ask'").await;
    daemon.run("true").await;
    let decision = format!("/approvals/{}", daemon.pending(1).await[0]["id"].as_str().unwrap());
    let viewer = paired(&daemon, &["--role", "viewer"]).await;
    let request = |method, path: &str, cookie: &str| visit(&daemon, method, path).header("cookie", cookie);
    let approver = paired(&daemon, &["--role", "approver"]).await;
    for path in ["/", "/runs", &decision] {
        let page = request(Method::GET, path, &viewer).send().await.unwrap().text().await.unwrap();
        assert!(page.contains("true") && !page.contains("<form"), "{page}");
    }
    for path in ["/settings/keys", "/settings/devices", "/settings/audit", "/tools/s"] {
        assert_eq!(status(request(Method::GET, path, &approver)).await, 403, "{path}");
    }
    for path in [
        &decision,
        "/runs",
        "/agents/a/start",
        "/tools/s",
        "/settings/keys",
        "/settings/devices",
        "/settings/keys/agent/revoke",
    ] {
        assert_eq!(
            status(request(Method::POST, path, &viewer).body("verdict=approve&command=true")).await,
            403,
            "{path}"
        );
        assert_eq!(status(request(Method::POST, path, "")).await, 401, "{path}");
    }
    assert_eq!(status(request(Method::POST, &decision, &approver).body("verdict=reject")).await, 303);
    assert_eq!(daemon.get(&format!("/api/v1{decision}")).await["decided_by"], "device-2");
    assert_eq!(status(request(Method::POST, "/settings/sign-out", &approver)).await, 303);
    assert_eq!(status(request(Method::GET, "/", &approver)).await, 401);
}

#[tokio::test]
async fn serve_prints_a_link_only_to_a_terminal() {
    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
    let mut daemon = Daemon::start("").await;
    daemon.stop(Signal::TERM).await;
    assert!(daemon.read("log").contains("towline pair") && !daemon.read("log").contains("code="));

    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let terminal = openpt(flags).unwrap();
    unlockpt(&terminal).and(rustix::io::ioctl_fionbio(&terminal, true)).unwrap();
    daemon.launch(|command| _ = command.stdout(ioctl_tiocgptpeer(&terminal, flags).unwrap())).await;
    let mut shown = String::new();
    let mut bytes = [0; 4096];
    let url = eventually("the link", async || {
        let length = rustix::io::read(&terminal, &mut bytes).unwrap_or(0);
        shown += &String::from_utf8_lossy(&bytes[..length]);
        shown
            .split_inclusive('\n')
            .find(|line| line.contains("/pair?") && line.ends_with('\n'))
            .map(|line| line.trim().to_owned())
    })
    .await;
    assert_has(daemon.http.get(url).send().await.unwrap().text().await.unwrap(), "<strong>admin</strong>");
}

#[tokio::test]
async fn a_lone_surrogate_is_shown_as_one_replacement_character() {
    let daemon = Daemon::start("[approvals]\nhold = '10ms'\n[[rules]]\non = 'hook:*'\nthen = 'ask'").await;
    let hook = daemon.as_admin(Method::POST, "/api/v1/hooks/claude").header("content-type", "application/json");
    assert_eq!(status(hook.body(r#"{"tool_name":"Note","tool_input":{"text":"cut \ud83d here"}}"#)).await, 200);
    let inbox = visit(&daemon, Method::GET, "/").header("cookie", paired(&daemon, &[]).await);
    assert_has(inbox.send().await.unwrap().text().await.unwrap(), "cut \u{fffd} here");
}

#[tokio::test]
async fn a_card_names_the_client_beside_the_key() {
    let daemon = Daemon::start("[approvals]\nhold = '10ms'\n[[rules]]\non = 'hook:*'\nthen = 'ask'").await;
    daemon.post("/api/v1/hooks/codex", serde_json::json!({"tool_name": "Note", "tool_input": {}})).await;
    let inbox = visit(&daemon, Method::GET, "/").header("cookie", paired(&daemon, &[]).await);
    assert_has(inbox.send().await.unwrap().text().await.unwrap(), "<strong>admin (codex)</strong>");
}
