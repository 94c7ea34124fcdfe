use futures_util::future::join_all;
use towline_store::{NewKey, PairingRow, Rotation, Store};

use crate::Database;

fn key<'a>(name: &'a str, token_hash: &'a str) -> NewKey<'a> {
    NewKey { name, scopes: "tools", rate: None, terms: "{}", token_hash }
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

#[tokio::test]
async fn a_rotation_never_lengthens_an_older_token_s_life() {
    let database = Database::new().await;
    let store = database.open().await;
    store.create_key(&key("ci", "1"), "admin").await.unwrap();
    for (token_hash, others_until) in [("2", 1000), ("3", 2000)] {
        let rotation = Rotation { token_hash, node: None, others_until, terms: "{}" };
        assert!(store.rotate_key("ci", &rotation, "admin").await.unwrap());
    }
    let mut rows = store.live_keys().await.unwrap();
    rows.sort_by_key(|row| row.token_hash.clone());
    let ends = Vec::from_iter(rows.iter().map(|row| row.token_expires_at.map(|at| at.as_second())));
    assert_eq!((ends, store.backlog().await.unwrap().dead_notifications), (vec![Some(1), Some(2), None], 0));
}

#[tokio::test]
async fn a_link_makes_one_key_under_a_free_name_unless_it_has_expired() {
    let database = Database::new().await;
    let store = database.open().await;
    store.create_key(&key("phone", "1"), "admin").await.unwrap();
    for (hash, expires_at) in [("new", i64::MAX), ("old", 1)] {
        let pairing = PairingRow { name: None, scopes: "read".into(), created_by: "admin".into(), expires_at };
        store.create_pairing(hash, &pairing).await.unwrap();
        assert_eq!(store.pairing(hash).await.unwrap().is_some(), hash == "new");
    }
    for (hash, name) in [("old", None), ("new", Some("phone-2")), ("new", None)] {
        assert_eq!(store.redeem_pairing(hash, &key("phone", "2"), "Safari").await.unwrap().as_deref(), name);
    }
}
