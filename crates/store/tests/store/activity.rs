use serde_json::Value;
use towline_store::{ActivityBatch, AuditEntry, RunRecord, Store};

use crate::Database;

fn batch(count: i64, at: i64) -> ActivityBatch {
    let records = vec![0, 255, count as u8];
    ActivityBatch { count, size: count, oldest_at: at, newest_at: at, summary: vec![1], trigrams: vec![2], records }
}

async fn firsts(store: &Store) -> Vec<i64> {
    store.newest_activity(1000).await.unwrap().iter().map(|extent| extent.first_seq).collect()
}

#[tokio::test]
async fn a_database_in_format_10_gains_the_activity_record_and_keeps_its_counter() {
    let database = Database::new().await;
    let store = database.open().await;
    store.audit(vec![AuditEntry { actor: "a", action: "b", subject: "c", detail: Value::Null }]).await.unwrap();
    let head = store.audit_head().await.unwrap();
    store.close().await;
    let undo = "DROP TABLE activity; DROP TABLE activity_runs; ALTER TABLE counter DROP COLUMN activity_seq;
                DROP TABLE tasks; DROP INDEX approvals_by_task; ALTER TABLE approvals DROP COLUMN task;
                DROP TABLE attachments; ALTER TABLE messages DROP COLUMN steers; ALTER TABLE messages DROP COLUMN goes_first;
                DROP TABLE sign_ins; DROP TABLE logins; DROP TABLE pins; DELETE FROM migrations WHERE version > 10";
    database.execute(undo).await;

    let store = database.open().await;
    assert!(store.append_activity(&batch(2, 0), &[]).await.unwrap());
    assert_eq!(firsts(&store).await, [1]);
    assert_eq!(store.audit_head().await.unwrap(), head);
}

#[tokio::test]
async fn records_keep_their_numbers_through_a_merge_and_only_one_of_two_merges_counts() {
    let database = Database::new().await;
    let store = database.open().await;
    for (count, at) in [(2, 10), (3, 20), (4, 30)] {
        store.append_activity(&batch(count, at), &[]).await.unwrap();
    }
    let extents = store.newest_activity(10).await.unwrap();
    store.replace_activity(&extents[..2], &batch(5, 20)).await.unwrap();
    store.replace_activity(&extents[1..], &batch(7, 30)).await.unwrap();
    assert_eq!(firsts(&store).await, [1, 6]);
    assert_eq!(store.activity_records(3).await.unwrap().unwrap().records, [0, 255, 5]);
    assert!(store.activity_records(10).await.unwrap().is_none());

    for (before, since, with_trigrams, first_seq, trigrams) in [(6, 0, true, 1, vec![2]), (99, 21, false, 6, vec![])] {
        let indexes = store.activity_indexes(before, since, with_trigrams, 10).await.unwrap();
        let found: Vec<_> = indexes.into_iter().map(|index| (index.first_seq, index.summary, index.trigrams)).collect();
        assert_eq!(found, [(first_seq, vec![1], trigrams)]);
    }
}

#[tokio::test]
async fn pruning_takes_the_oldest_batches_and_no_number_is_given_twice() {
    let database = Database::new().await;
    let store = database.open().await;
    for at in 1..=50 {
        store.append_activity(&batch(1, at), &[]).await.unwrap();
    }
    store.prune_activity(41, i64::MAX).await.unwrap();
    assert_eq!(firsts(&store).await, Vec::from_iter(41..=50));
    store.prune_activity(0, 2 * batch(1, 0).bytes()).await.unwrap();
    assert_eq!(firsts(&store).await, [49, 50]);
    store.prune_activity(99, i64::MAX).await.unwrap();
    store.append_activity(&batch(1, 100), &[]).await.unwrap();
    assert_eq!(firsts(&store).await, [51]);
}

#[tokio::test]
async fn a_run_s_record_waits_for_its_end_outlasts_its_row_and_is_taken_once() {
    let database = Database::new().await;
    let store = database.open().await;
    let node = store.start_node("n").await.unwrap();
    let run =
        |id, finished, activity| RunRecord { id, caller_id: "c", state: "s", finished, body: id.into(), activity };
    let audit = || AuditEntry { actor: "a", action: "run.start", subject: "s", detail: Value::Null };
    store.create_run(&run("early", None, Some(vec![1])), &node, audit()).await.unwrap();
    store.create_run(&run("late", None, None), &node, audit()).await.unwrap();
    assert!(store.ended_activity_runs(10).await.unwrap().is_empty());

    for id in ["early", "late"] {
        store.update_run(&run(id, Some((1, 0)), None), &node, None).await.unwrap();
    }
    assert!(store.attach_activity("late", vec![2]).await.unwrap());
    assert!(!store.attach_activity("never", vec![3]).await.unwrap());
    let ids = ["early", "late"].map(String::from);
    store.delete_runs(&ids).await.unwrap();
    let ended = store.ended_activity_runs(10).await.unwrap();
    let mut ended: Vec<_> = ended.into_iter().map(|run| (run.record, run.ending)).collect();
    ended.sort();
    assert_eq!(ended, [(vec![1], "early".into()), (vec![2], "late".into())]);

    assert!(store.append_activity(&batch(2, 0), &ids).await.unwrap());
    assert!(!store.append_activity(&batch(2, 0), &ids).await.unwrap());
    assert_eq!(firsts(&store).await, [1]);
}
