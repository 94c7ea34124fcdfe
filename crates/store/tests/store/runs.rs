use serde_json::Value;
use towline_base::CallerId;
use towline_store::{AuditEntry, Feed, Follower, Node, RunFilter, RunRecord, Store};

use crate::Database;

fn record(id: &str, finished: Option<(i64, i64)>) -> RunRecord<'_> {
    RunRecord {
        activity: None,
        id,
        caller_id: &id[..1],
        state: if finished.is_some() { "completed" } else { "running" },
        finished,
        body: id.into(),
    }
}

async fn create(store: &Store, node: &Node, id: &str) {
    let audit = AuditEntry { actor: "a", action: "run.start", subject: id, detail: Value::Null };
    store.create_run(&record(id, None), node, audit).await.unwrap();
}

async fn data(follower: &mut Follower) -> String {
    let Feed::Event(event) = follower.next().await.unwrap() else { panic!("the feed was reset") };
    event.data.clone()
}

#[tokio::test]
async fn only_the_owner_changes_a_run_and_a_final_state_is_final() {
    let database = Database::new().await;
    let store = database.open().await;
    let earlier = store.start_node("n").await.unwrap();
    create(&store, &earlier, "a1").await;
    let store = database.open().await;
    let second = database.open().await;
    let later = store.start_node("n").await.unwrap();
    let other = second.start_node("m").await.unwrap();
    // On SQLite another id is the same node, in a folder that was restored.
    assert_eq!(store.adopt_runs(&other).await.unwrap().len(), usize::from(!store.is_shared()));
    assert_eq!(store.adopt_runs(&later).await.unwrap().len(), 1);

    let finish = async |node| store.update_run(&record("a1", Some((1, 1))), node, None).await.unwrap();
    assert_eq!([finish(&earlier).await, finish(&later).await, finish(&later).await], [false, true, false]);
    assert_eq!(store.follow(None).await.unwrap().position(), 2);
    assert!(store.adopt_runs(&later).await.unwrap().is_empty());
}

#[tokio::test]
async fn runs_are_found_by_prefix_listed_newest_first_and_expire_oldest_first() {
    let database = Database::new().await;
    let store = database.open().await;
    let node = store.start_node("n").await.unwrap();
    for (id, finished) in [("az", Some((10, 100))), ("a0", Some((20, 100))), ("b1", Some((30, 100))), ("b2", None)] {
        create(&store, &node, id).await;
        store.update_run(&record(id, finished), &node, None).await.unwrap();
    }
    let owner = CallerId::new("b");
    let found = async |prefix, caller| store.find_runs(prefix, caller).await.unwrap().len();
    assert_eq!(
        [found("a", None).await, found("az", None).await, found("a", Some(&owner)).await, found("c", None).await],
        [2, 1, 0, 0]
    );

    let listed =
        async |filter| store.list_runs(&filter, 2).await.unwrap().0.into_iter().map(|row| row.body).collect::<Vec<_>>();
    assert_eq!(listed(RunFilter::default()).await, ["b2", "b1"]);
    assert_eq!(listed(RunFilter { before: Some(5), ..RunFilter::default() }).await, ["a0", "az"]);
    assert_eq!(listed(RunFilter { caller_id: Some(&owner), state: Some("completed"), before: None }).await, ["b1"]);

    assert_eq!(store.log_bytes(&node).await.unwrap(), 300);
    assert_eq!(store.expired_runs(&node, 11, &mut 0).await.unwrap(), ["az"]);
    let mut excess = 150;
    let expired = store.expired_runs(&node, 0, &mut excess).await.unwrap();
    assert_eq!((expired.join(" "), excess), ("az a0".into(), -50));
    store.delete_runs(&expired).await.unwrap();
    assert_eq!(found("a", None).await, 0);
}

#[tokio::test]
async fn a_follower_that_falls_behind_misses_nothing_or_is_told() {
    let database = Database::new().await;
    let store = database.open().await;
    let mut slow = store.follow(None).await.unwrap();
    for n in 1..=300 {
        store.publish("test", &[n.to_string()]).await.unwrap();
    }
    for n in 1..=300 {
        assert_eq!(data(&mut slow).await, n.to_string());
    }
    assert_eq!(data(&mut store.follow(Some(298)).await.unwrap()).await, "299");

    database.execute("DELETE FROM events WHERE seq < 100").await;
    for gone in [5, 301, -1] {
        assert_eq!(store.follow(Some(gone)).await.unwrap().next().await.unwrap(), Feed::Reset(300));
    }
}
