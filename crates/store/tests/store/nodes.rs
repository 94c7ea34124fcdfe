use std::time::Duration;

use serde_json::json;
use towline_base::RunId;
use towline_store::{AuditEntry, Error, Feed, Inheritance, NewKey, Node, RunRecord, Store};

use crate::Database;

const HOUR: Duration = Duration::from_secs(3600);

async fn start_run(store: &Store, node: &Node, id: &str) -> Result<(), Error> {
    let run = RunRecord { id, caller_id: "c", state: "running", finished: None, body: "{}".into(), activity: None };
    store.create_run(&run, node, AuditEntry { actor: "a", action: "run.start", subject: id, detail: json!({}) }).await
}

#[tokio::test]
async fn a_node_is_retired_once_and_only_after_its_lease_and_then_changes_nothing_of_what_it_owned() {
    let database = Database::new().await;
    let a = database.open().await;
    let b = database.open().await;
    let gone = a.start_node("a").await.unwrap();
    let heir = b.start_node("b").await.unwrap();
    start_run(&a, &gone, "r").await.unwrap();
    a.renew_lease(&gone, "http://a", HOUR).await.unwrap();
    let retire = async |absence| b.retire_node("a", absence, &heir, "admin").await.unwrap();
    assert_eq!(retire(Duration::ZERO).await, None);
    a.renew_lease(&gone, "http://a", Duration::ZERO).await.unwrap();
    assert_eq!(retire(HOUR).await, None);
    assert_eq!(
        retire(Duration::ZERO).await,
        Some(Inheritance { runs: vec![RunId::new("r")], ..Inheritance::default() })
    );
    assert_eq!(retire(Duration::ZERO).await, None);

    assert!(matches!(a.renew_lease(&gone, "http://a", HOUR).await, Err(Error::Fenced)));
    a.copy_log("r", &gone, 8, b"late".into()).await.unwrap();
    assert_eq!(b.copied_log_end("r").await.unwrap(), None);
    assert_eq!(matches!(a.publish("x", &["{}"]).await, Err(Error::Fenced)), a.is_shared());
    assert_eq!(b.find_runs("r", None).await.unwrap()[0].node.as_str(), "b");
}

#[tokio::test]
async fn the_copy_of_a_log_is_read_from_any_byte_and_goes_with_its_run() {
    let database = Database::new().await;
    let store = database.open().await;
    let node = store.start_node("n").await.unwrap();
    start_run(&store, &node, "r").await.unwrap();
    for (first, data) in [(8, &b"ab\0"[..]), (8, b"ab\0"), (10, b"\0\xffd")] {
        store.copy_log("r", &node, first, data.into()).await.unwrap();
    }
    assert_eq!(store.copied_log_end("r").await.unwrap(), Some(13));
    for (from, expected) in [(8, Some(&b"ab\0\xffd"[..])), (10, Some(b"\0\xffd")), (11, Some(b"\xffd")), (13, None)] {
        assert_eq!(store.copied_log("r", from).await.unwrap().as_deref(), expected);
    }
    store.delete_runs(&["r".into()]).await.unwrap();
    assert_eq!(store.copied_log_end("r").await.unwrap(), None);
}

#[tokio::test]
async fn a_follower_gets_in_order_what_another_store_committed_in_between() {
    let database = Database::new().await;
    let a = database.open().await;
    let b = database.open().await;
    b.catch_up().await.unwrap();
    let mut events = b.follow(None).await.unwrap();
    a.publish("x", &["1", "2"]).await.unwrap();
    // On SQLite there is never a second node, so only a gap makes a follower look.
    if b.is_shared() { b.catch_up().await } else { b.publish("x", &["3"]).await }.unwrap();
    for expected in ["1", "2"] {
        assert!(matches!(events.next().await.unwrap(), Feed::Event(event) if event.data == expected));
    }
}

#[tokio::test]
async fn a_node_s_token_ends_when_it_is_replaced_or_retired_and_one_that_others_have_outlives_it() {
    let database = Database::new().await;
    let store = database.open().await;
    let adopt = async |node, token_hash| {
        let key = NewKey { name: "admin", scopes: "admin", rate: None, terms: "{}", token_hash };
        store.adopt_tokens(&[key], node, "towline").await.unwrap();
    };
    let tokens = async || Vec::from_iter(store.live_keys().await.unwrap().into_iter().map(|key| key.token_hash));
    for (node, token) in [("a", "old"), ("b", "old"), ("b", "new"), ("a", "new")] {
        adopt(node, token).await;
    }
    assert_eq!(tokens().await, ["new"]);
    adopt("c", "own").await;
    let heir = store.start_node("a").await.unwrap();
    for node in ["b", "c"] {
        database.open().await.start_node(node).await.unwrap();
        assert!(store.retire_node(node, Duration::ZERO, &heir, "admin").await.unwrap().is_some());
    }
    assert_eq!(tokens().await, ["new"]);
}
