use towline_store::{Error, Location, PrpChanges, PrpRow, Store};

use crate::Database;

#[tokio::test]
async fn a_node_keeps_the_signing_key_and_counts_its_starts() {
    let database = Database::new().await;
    let store = database.open().await;
    let first = store.start_node("a").await.unwrap();
    store.close().await;

    let store = database.open().await;
    let again = store.start_node("a").await.unwrap();
    let other = store.start_node("b").await.unwrap();
    assert_eq!((first.epoch, again.epoch, other.epoch), (1, 2, 1));
    assert_eq!(first.signing_key.len(), 32);
    assert!(first.signing_key == again.signing_key && first.signing_key == other.signing_key);
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let database = Database::new().await;
    database.open().await.close().await;
    database.execute("INSERT INTO migrations VALUES (999)").await;
    let Err(error) = Store::open(&database.location).await else { panic!("it opened") };
    assert!(matches!(error, Error::Newer { found: 999, .. }), "{error}");
}

#[tokio::test]
async fn a_format_from_before_the_first_release_is_refused() {
    let database = Database::new().await;
    database.open().await.close().await;
    database.execute("DELETE FROM migrations WHERE version > 8").await;
    let Err(error) = Store::open(&database.location).await else { panic!("it opened") };
    assert!(matches!(error, Error::Older { found: 8, oldest: 9 }), "{error}");
    assert!(error.to_string().contains("start Towline 0.1.0 on it once"), "{error}");
}

#[tokio::test]
async fn a_path_may_hold_what_a_url_may_not() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a b?c#d%41é.db");
    Store::open(&Location::Sqlite(path.clone())).await.unwrap().ping().await.unwrap();
    assert!(path.is_file());
}

#[tokio::test]
async fn a_server_that_is_not_there_is_named_without_its_password() {
    let location = Location::Postgres("postgres://a:secret@127.0.0.1:1/b?password=secret".into());
    let error = Store::open(&location).await.err().unwrap().to_string();
    assert!(error.contains("open 127.0.0.1:1/b:") && !error.contains("secret"), "{error}");
}

#[tokio::test]
async fn any_text_is_stored_found_and_read_back_as_it_was() {
    let database = Database::new().await;
    let store = database.open().await;
    let node = store.start_node("a").await.unwrap();
    // The last two look like what the store makes of the first.
    for text in ["a\0b", "a", "\u{fdd0}1:\"a\\u0000b\"", "\u{fdd0}1:"] {
        let row =
            PrpRow { path: text.into(), digest: text.into(), heading: text.into(), gone: false, body: text.into() };
        let seen = store.prps_version().await.unwrap();
        let changes = PrpChanges { files: vec![row.clone()], seen, ..PrpChanges::default() };
        assert!(store.save_prps(&changes, &node).await.unwrap());
        assert_eq!(store.prp_file(text).await.unwrap(), Some(row));
    }
    assert_eq!(store.prp_digests().await.unwrap().len(), 4);
}
