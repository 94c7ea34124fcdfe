//! The daemon's database is damaged, or it can open no more files.

use std::fs;
use std::os::unix::fs::FileExt;

use reqwest::Method;
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};
use serde_json::json;
use tokio::net::TcpStream;

use crate::fixture::{Daemon, Stream, assert_has, until};

const PAGE: usize = 4096;

/// A daemon that has stopped in order, after a run with this command.
async fn stopped_after(command: &str) -> Daemon {
    let mut daemon = Daemon::start("").await;
    daemon.ended(&daemon.run(command).await).await;
    daemon.stop(Signal::TERM).await;
    daemon
}

async fn assert_damage_is_reported(daemon: &Daemon) {
    until("health to tell", async || daemon.get("/health").await == json!({"status": "degraded"})).await;
    let status = daemon.get("/api/v1/status").await;
    assert_eq!(status["degraded"], json!(["database"]));
    assert_has(&status["warnings"], "the database is damaged");
}

fn limit_open_files(daemon: &Daemon, limit: u64) {
    let limits = Rlimit { current: Some(limit), maximum: Some(1024) };
    prlimit(Pid::from_raw(daemon.pid().cast_signed()), Resource::Nofile, limits).unwrap();
}

/// A request on a connection of its own.
fn probe(daemon: &Daemon, path: &str) -> Stream {
    Stream::of(daemon.request(Method::GET, path).header("connection", "close"))
}

#[tokio::test]
async fn a_file_that_is_no_database_is_named_at_the_start() {
    let daemon = stopped_after("true").await;
    fs::write(daemon.path("data/towline.db"), "not a database\n".repeat(1000)).unwrap();
    let refused = daemon.cli(&["serve", "--listen", "127.0.0.1:0"]).await;
    assert_eq!(refused.code, 1);
    assert_has(&refused.stderr, "data/towline.db: the database is damaged");
    assert_has(&refused.stderr, "restore the database from a backup");
}

#[tokio::test]
async fn health_tells_of_damaged_pages_before_a_request_meets_them() {
    let daemon = stopped_after(&format!("true {}", "x".repeat(5 * PAGE))).await;
    // These pages hold the middle of the long command, which the start does not read.
    let file = fs::File::options().write(true).open(daemon.path("data/towline.db")).unwrap();
    for (number, page) in fs::read(daemon.path("data/towline.db")).unwrap().chunks(PAGE).enumerate() {
        if page[4..].iter().all(|byte| *byte == b'x') {
            file.write_all_at(&[0xff; PAGE], (number * PAGE) as u64).unwrap();
        }
    }
    let daemon = daemon.launched().await;
    assert_damage_is_reported(&daemon).await;
    assert_has(daemon.cli(&["ps"]).await.stderr, "the database is damaged");
}

#[tokio::test]
async fn health_tells_of_a_damaged_row_in_a_sound_page() {
    let daemon = stopped_after("true marked").await;
    let mut bytes = fs::read(daemon.path("data/towline.db")).unwrap();
    for at in 0..bytes.len() {
        if bytes[at..].starts_with(b"marked") {
            bytes[at] = b'"';
        }
    }
    fs::write(daemon.path("data/towline.db"), bytes).unwrap();
    assert_damage_is_reported(&daemon.launched().await).await;
}

#[tokio::test]
async fn connections_leave_room_for_work_under_a_low_limit_on_open_files_and_the_rest_are_told_why() {
    let daemon = Daemon::start("").await;
    // This opens the connection that the run is started on.
    daemon.get("/health").await;
    limit_open_files(&daemon, 256);
    let mut idle = Vec::new();
    for _ in 0..256 {
        idle.push(TcpStream::connect(daemon.url.strip_prefix("http://").unwrap()).await.unwrap());
    }
    let other = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    until("a new client to be told", async || {
        // While many others are being refused, one more is only closed.
        let answer = other.get(format!("{}/livez", daemon.url)).send().await;
        let Ok(answer) = answer else { return false };
        assert_eq!(answer.status(), 503);
        answer.text().await.unwrap().contains("may open 256 files")
    })
    .await;
    until("the refusals to be over", async || daemon.get("/health").await["status"] == "ok").await;
    assert_eq!(daemon.output(&daemon.run("echo served").await, "follow=true").await, b"served\n");
}

#[tokio::test]
async fn a_daemon_that_is_out_of_descriptors_says_so_and_lets_no_client_hang() {
    let daemon = Daemon::start("").await;
    daemon.ended(&daemon.run("true").await).await;
    let is_open = |number: &u64| fs::symlink_metadata(format!("/proc/{}/fd/{number}", daemon.pid())).is_ok();
    let other = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    until("a new client to be told", async || {
        limit_open_files(&daemon, (0..).take_while(is_open).count() as u64);
        let request = other.get(format!("{}/livez", daemon.url)).header("connection", "close");
        // The daemon waits only a moment for the request, and may have closed a file since they were counted.
        let Ok(answer) = request.send().await else { return false };
        answer.text().await.is_ok_and(|text| text.contains("raise the limit on open files"))
    })
    .await;

    limit_open_files(&daemon, (0..).take_while(is_open).count() as u64 + 4);
    let status = daemon.get("/api/v1/status").await;
    assert_has(&status["degraded"], "open_files");
    assert_has(&status["warnings"], "has used up");
    limit_open_files(&daemon, 1024);
    assert_eq!(probe(&daemon, "/health").next().await, json!({"status": "ok"}));
}
