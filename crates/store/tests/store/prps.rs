use towline_store::{PrpChanges, PrpRow};

use crate::Database;

#[tokio::test]
async fn a_plan_is_found_by_its_bytes_or_once_it_is_gone_by_its_heading() {
    let database = Database::new().await;
    let store = database.open().await;
    let node = store.start_node("n").await.unwrap();
    let row = |path: &str, gone| PrpRow {
        path: path.into(),
        digest: path.into(),
        heading: "h".into(),
        gone,
        body: "{}".into(),
    };
    for gone in [false, true] {
        let folders = vec!["/p".into()];
        let routings = vec![["r".into(), "a".into(), gone.to_string()]];
        let renames = vec![("a".into(), "b".into())];
        store
            .save_prps(
                &PrpChanges {
                    folders,
                    files: vec![row("a", gone), row("b", false), row("c", false)],
                    renames,
                    routings,
                    ended: None,
                    seen: gone.into(),
                },
                &node,
            )
            .await
            .unwrap();
    }
    let stale = PrpChanges { files: vec![row("a", false)], seen: 1, ..PrpChanges::default() };
    assert!(!store.save_prps(&stale, &node).await.unwrap());
    assert_eq!(store.prp_relatives("b", "h").await.unwrap(), [row("a", true), row("b", false)]);
    assert_eq!(store.prp_file("a").await.unwrap(), Some(row("a", true)));
    assert_eq!((store.prp_folders().await.unwrap().len(), store.prp_digests().await.unwrap().len()), (1, 2));
    assert_eq!(store.prp_routings(&node).await.unwrap(), ["true"]);
    assert_eq!(store.prp_routing_path("r").await.unwrap().unwrap(), "b");
    store.save_prps(&PrpChanges { ended: Some("r".into()), ..PrpChanges::default() }, &node).await.unwrap();
    assert!(store.prp_routings(&node).await.unwrap().is_empty());
}
