use futures_util::future::join_all;
use towline_store::{NewKey, Store};

use crate::Database;

fn key<'a>(name: &'a str, token_hash: &'a str) -> NewKey<'a> {
    NewKey { name, scopes: "tools", rate: None, token_hash }
}

async fn hashes(store: &Store) -> Vec<String> {
    let mut hashes: Vec<_> = store.live_keys().await.unwrap().into_iter().map(|key| key.token_hash).collect();
    hashes.sort();
    hashes
}

#[tokio::test]
async fn a_name_is_taken_until_its_key_is_revoked() {
    let database = Database::new().await;
    let store = database.open().await;
    assert!(store.create_key(&key("ci", "1"), "admin").await.unwrap());
    assert!(!store.create_key(&key("ci", "2"), "admin").await.unwrap());
    assert!(store.revoke_key("ci", "admin").await.unwrap());
    assert!(!store.revoke_key("ci", "admin").await.unwrap());
    assert!(store.create_key(&NewKey { rate: Some(5), ..key("ci", "3") }, "admin").await.unwrap());
    assert_eq!(hashes(&store).await, ["3"]);
    assert_eq!(store.live_keys().await.unwrap()[0].rate, Some(5));
}

#[tokio::test]
async fn a_new_token_keeps_the_key_and_replaces_only_its_own_node_s() {
    let database = Database::new().await;
    let store = database.open().await;
    store.adopt_tokens(&[key("admin", "a1")], "a", "towline").await.unwrap();
    let id = store.live_keys().await.unwrap().remove(0).id;
    store.adopt_tokens(&[key("admin", "b1")], "b", "towline").await.unwrap();
    store.adopt_tokens(&[key("admin", "a2")], "a", "towline").await.unwrap();
    assert_eq!(hashes(&store).await, ["a2", "b1"]);
    assert!(store.live_keys().await.unwrap().iter().all(|key| key.id == id));

    store.revoke_key("admin", "admin").await.unwrap();
    store.adopt_tokens(&[key("admin", "a2")], "a", "towline").await.unwrap();
    assert!(hashes(&store).await.is_empty(), "a revoked token stays revoked");
}

#[tokio::test]
async fn concurrent_changes_form_one_audit_chain_with_no_gaps() {
    let database = Database::new().await;
    let store = database.open().await;
    let attempts: Vec<_> = (0..20).map(|n| (format!("key{}", n / 2), n.to_string())).collect();
    let created =
        join_all(attempts.iter().map(async |(name, hash)| store.create_key(&key(name, hash), "admin").await.unwrap()));
    assert_eq!(created.await.into_iter().filter(|created| *created).count(), 10);

    let rows = store.audit_after(0, 100).await.unwrap();
    assert_eq!(rows.iter().map(|row| row.seq).collect::<Vec<_>>(), (1..=10).collect::<Vec<_>>());
    let mut previous = "";
    for row in &rows {
        assert_eq!(row.hash, row.chained(previous));
        previous = &row.hash;
    }
}

#[tokio::test]
async fn a_change_whose_audit_row_fails_did_not_happen() {
    let database = Database::new().await;
    let store = database.open().await;
    database.execute("DROP TABLE audit").await;
    assert!(store.create_key(&key("ci", "1"), "admin").await.is_err());
    assert!(hashes(&store).await.is_empty());
}
