//! Notifications, as their targets get them.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Daemon, Host, assert_has, until};

struct Target(Host);

impl Target {
    async fn new() -> Self {
        Self(Host::new().await)
    }

    fn config(&self, more: &str) -> String {
        format!("[[notify]]\nurl = '{}/secret-topic'\n{more}\n", self.0.url())
    }

    /// Answers the next request with `status`, and returns its headers and body.
    async fn answer(&self, status: u16) -> (HashMap<String, String>, String) {
        let visit = self.0.next().await.answer(status, "", "").await;
        (visit.headers, visit.body)
    }
}

const ASK: &str = "public_url = 'https://box.example.net'\n[[rules]]\non = 'run:*'\nthen = 'ask'\n";

#[tokio::test]
async fn each_format_carries_a_link_and_no_secret_and_json_is_signed() {
    let hook = Target::new().await;
    let ntfy = Target::new().await;
    let slack = Target::new().await;
    let daemon = Daemon::start(
        &[ASK.into(), hook.config("secret = 'shh'"), ntfy.config("format = 'ntfy'"), slack.config("format = 'slack'")]
            .concat(),
    )
    .await;
    daemon.run("echo hunter2").await;
    let link = format!("https://box.example.net/approvals/{}", daemon.pending(1).await[0]["id"].as_str().unwrap());
    let signed = hook.answer(200).await;
    let ntfy = ntfy.answer(200).await;
    let slack = slack.answer(200).await;
    let mac = Hmac::<sha2::Sha256>::new_from_slice(b"shh")
        .unwrap()
        .chain_update(format!("{}.{}.{}", signed.0["webhook-id"], signed.0["webhook-timestamp"], signed.1));
    assert_eq!(signed.0["webhook-signature"], format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes())));
    assert_eq!(
        (&serde_json::from_str::<Value>(&signed.1).unwrap()["data"]["url"], &ntfy.0["click"]),
        (&json!(link), &link)
    );
    assert_has(&ntfy.1, "admin asks for run:default");
    assert_has(&serde_json::from_str::<Value>(&slack.1).unwrap()["text"], &format!("<{link}|"));
    assert!(!format!("{signed:?}{ntfy:?}{slack:?}").contains("hunter2"));
}

#[tokio::test]
async fn a_secret_in_base64_signs_with_its_bytes_with_or_without_the_prefix_or_padding() {
    let key = [0xfb; 32];
    let encoded = BASE64_STANDARD.encode(key);
    let unpadded = encoded.trim_end_matches('=');
    for secret in [encoded.clone(), unpadded.into(), format!("whsec_{encoded}"), format!("whsec_{unpadded}")] {
        let hook = Target::new().await;
        let daemon = Daemon::start(&format!("{ASK}{}", hook.config(&format!("secret = '{secret}'")))).await;
        daemon.run("true").await;
        let (headers, body) = hook.answer(200).await;
        let content = format!("{}.{}.{body}", headers["webhook-id"], headers["webhook-timestamp"]);
        let mac = Hmac::<sha2::Sha256>::new_from_slice(&key).unwrap().chain_update(content);
        let expected = format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()));
        assert_eq!(headers["webhook-signature"], expected, "{secret}");
    }
    let broken = Daemon::prepare("[[notify]]\nurl = 'http://127.0.0.1:1/'\nsecret = 'whsec_not base64'");
    assert_has(broken.cli(&["check"]).await.stderr, "must be base64");
}

#[tokio::test]
async fn one_that_fails_is_tried_again_after_a_restart_and_ends_as_a_dead_letter() {
    let target = Target::new().await;
    let mut daemon = Daemon::start(&format!("{ASK}{}", target.config("attempts = 2"))).await;
    daemon.run("true").await;
    let id = target.answer(500).await.0["webhook-id"].clone();
    until("the failure", async || daemon.get("/api/v1/notifications").await["items"][0]["attempts"] == 1).await;
    daemon.restart(Signal::KILL).await;
    assert_eq!(target.answer(500).await.0["webhook-id"], id);
    until("the dead letter", async || daemon.cli(&["status"]).await.stdout.contains("could not be delivered")).await;
    assert_has(daemon.cli(&["notifications"]).await.stdout, "answered 500");

    daemon.cli(&["notifications", "retry", &id]).await;
    target.answer(204).await;
    until("the delivery", async || daemon.get("/api/v1/notifications").await["items"] == json!([])).await;
    assert!(!daemon.read("log").contains("secret-topic"));
}

#[tokio::test]
async fn a_notification_names_the_client_beside_the_key() {
    let hook = Target::new().await;
    let rules = "[approvals]\nhold = '10ms'\n[[rules]]\non = 'hook:*'\nthen = 'ask'\n";
    let daemon = Daemon::start(&format!("{rules}{}", hook.config(""))).await;
    daemon.post("/api/v1/hooks/gemini", json!({"tool_name": "Note", "tool_input": {}})).await;
    let notice: Value = serde_json::from_str(&hook.answer(200).await.1).unwrap();
    assert_has(&notice["text"], "admin (gemini) asks for hook:Note");
    assert_eq!(notice["data"]["client"], "gemini");
}

#[tokio::test]
async fn a_target_is_left_alone_for_as_long_as_it_asks() {
    let host = Host::new().await;
    let table = |path: &str| format!("[[notify]]\nurl = '{}/{path}'\n", host.url());
    let daemon = Daemon::start(&format!("{ASK}{}{}", table("waits"), table("other"))).await;
    daemon.run("true").await;
    let mut first_attempts = [host.next().await, host.next().await];
    first_attempts.sort_by_key(|attempt| attempt.target.clone());
    let [other, waits] = first_attempts;
    waits.answer(429, "retry-after: 600\r\n", "").await;
    other.answer(429, "", "").await;
    // The other target's third attempt is due after any second attempt that keeps to the usual pauses.
    for status in [429, 204] {
        host.expect("POST /other").await.answer(status, "", "").await;
    }
}
