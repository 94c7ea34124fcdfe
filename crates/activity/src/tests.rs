//! The recorder on a real database.

use tempfile::TempDir;
use towline_identity::{Caller, Role};
use towline_store::Location;

use super::*;
use crate::record::Record;

fn settings() -> Settings {
    let keep_for = Duration::from_secs(86_400);
    Settings { enabled: true, arguments: true, keep_for, keep_bytes: 1 << 30, secrets: Secrets::default() }
}

async fn open() -> (Arc<Recorder>, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&Location::Sqlite(folder.path().join("towline.db"))).await.unwrap();
    (Recorder::open(&settings(), store).await.unwrap(), folder)
}

fn begin(recorder: &Arc<Recorder>, caller: &str, action: &str, arguments: &str) -> Recording {
    recorder.begin(Attempt {
        caller: &Caller::named(caller, Role::Agent.scopes()),
        action,
        arguments,
        annotations: None,
        verdict: Verdict::Allowed,
        rule: None,
        outcome: Outcome::Ok,
    })
}

async fn all(recorder: &Arc<Recorder>, query: Query, size: usize) -> Vec<Item> {
    let filter = query.to_filter().unwrap();
    let mut items = Vec::new();
    let mut before = None;
    loop {
        let (page, next) = recorder.search(&filter, before, size).await.unwrap();
        assert!(page.len() <= size);
        items.extend(page);
        before = next;
        if before.is_none() {
            return items;
        }
    }
}

fn numbers(items: &[Item]) -> Vec<i64> {
    items.iter().map(|item| item.seq).collect()
}

fn text(text: &str) -> Query {
    Query { text: Some(text.into()), ..Query::default() }
}

#[tokio::test]
async fn every_filter_finds_the_same_before_and_after_batches_are_merged() {
    let (recorder, _folder) = open().await;
    for number in 1..=600 {
        let caller = if number % 100 == 0 { "rare" } else { "usual" };
        let note = if number == 77 { r#"say \"Gr\u00fcße\""# } else { "nothing special about this one at all" };
        let action = format!("tool:s/t{}", number % 7);
        let recording = begin(&recorder, caller, &action, &format!(r#"{{"note":"{note}"}}"#));
        if number % 250 == 0 {
            recording.finish(Outcome::Failed, Some("it broke"));
        } else {
            drop(recording);
        }
        if number % 45 == 0 {
            recorder.flush().await.unwrap();
        }
    }
    let cases = [
        (Query::default(), Vec::from_iter((1..=600).rev())),
        (Query { caller: Some("rare".into()), ..Query::default() }, vec![600, 500, 400, 300, 200, 100]),
        (Query { outcome: Some("failed".into()), ..Query::default() }, vec![500, 250]),
        (Query { outcome: Some("allowed".into()), action: Some("*/t[12]".into()), ..text("RARE") }, vec![400, 100]),
        (text("SAY \"grüße"), vec![77]),
        (text("broke"), vec![500, 250]),
        (text("absent"), vec![]),
        (Query { since: Some("2999-01-01T00:00:00Z".into()), ..Query::default() }, vec![]),
    ];
    for _ in 0..2 {
        for (query, expected) in &cases {
            assert_eq!(&numbers(&all(&recorder, query.clone(), 4).await), expected, "{query:?}");
        }
        recorder.merge().await.unwrap();
        assert_eq!(recorder.store.newest_activity(10).await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn a_search_that_has_done_its_share_of_work_returns_a_cursor_and_the_index_spares_it_most_batches() {
    let (recorder, _folder) = open().await;
    begin(&recorder, "first", "run:default", r#"{"command":"needle"}"#);
    let padding = format!(r#"{{"text":"{}"}}"#, "abcd bcda ".repeat(400));
    for _ in 0..14 {
        for _ in 0..260 {
            begin(&recorder, "usual", "tool:s/t", &padding);
        }
        recorder.flush().await.unwrap();
    }
    let (items, next) = recorder.search(&text("needle").to_filter().unwrap(), None, 50).await.unwrap();
    assert_eq!((numbers(&items), next), (vec![1], None));

    // Every trigram of this is in every batch.
    let (items, next) = recorder.search(&text("abcda").to_filter().unwrap(), None, 50).await.unwrap();
    assert!(items.is_empty() && next.is_some());
}

#[tokio::test]
async fn a_full_queue_drops_records_and_every_search_says_how_many() {
    let (recorder, _folder) = open().await;
    // Nothing here waits, so the writer gets no turn.
    for _ in 0..queue::MAX_RECORDS + 7 {
        begin(&recorder, "a", "tool:s/t", "{}");
    }
    assert_eq!(recorder.health().missing, 7);
    recorder.flush().await.unwrap();
    assert_eq!(recorder.health().waiting, 0);
    assert!(recorder.health().warnings()[0].starts_with("7 activity records are missing"));
    let found = all(&recorder, Query { caller: Some("b".into()), ..Query::default() }, 50).await;
    assert_eq!(Vec::from_iter(found.iter().map(|item| item.missing)), [Some(7)]);
}

#[tokio::test]
async fn the_oldest_records_go_when_they_are_too_old_or_too_many() {
    let (recorder, _folder) = open().await;
    let mut old = begin(&recorder, "old", "tool:s/t", "{}");
    old.0.as_mut().unwrap().record.details.at -= 2 * 86_400_000;
    drop(old);
    assert!(all(&recorder, Query::default(), 50).await.is_empty());
    recorder.prune().await.unwrap();
    assert!(recorder.store.newest_activity(10).await.unwrap().is_empty());

    recorder.configure(&Settings { keep_bytes: 8000, ..settings() });
    for number in 0..300 {
        begin(&recorder, "a", "tool:s/t", &format!(r#"{{"number":{number}}}"#));
    }
    recorder.flush().await.unwrap();
    recorder.prune().await.unwrap();
    let kept = numbers(&all(&recorder, Query::default(), 50).await);
    assert!((20..300).contains(&kept.len()), "{}", kept.len());
    assert_eq!(kept, Vec::from_iter((0..=301).rev().take(kept.len())));
}

#[test]
fn every_word_for_an_outcome_is_taken_and_a_bad_query_names_the_way_out() {
    for word in Query::OUTCOMES {
        assert!(Query { outcome: Some(word.into()), ..Query::default() }.to_filter().is_ok(), "{word}");
    }
    for (query, advice) in [
        (Query { outcome: Some("fine".into()), ..Query::default() }, "give one of ok, failed"),
        (Query { since: Some("yesterday".into()), ..Query::default() }, "such as 30m"),
        (Query { action: Some("tool:[".into()), ..Query::default() }, "such as tool:git/*"),
        (text(&"a".repeat(1000)), "at most 256 bytes"),
    ] {
        let error = query.to_filter().err().unwrap().to_string();
        assert!(error.contains(advice), "{error}");
    }
}

#[test]
fn a_record_in_format_1_is_read_as_it_was_written() {
    let stored = b"\x01\x02id\x03key\x01\x05tools\x01\x01c\x01\x01t\x01\x02/w\x05run:x\x00\x01\x01r\x01\x01p\x03\x02\
                   \x0e\x09\x01\x02{}\x01\x01\x01e\x01\x01a\x01\x01n\x00";
    let record: Record = batch::from_bytes(stored).unwrap();
    let packed = batch::pack_records(&[record]);
    let unpacked = batch::unpack(&packed.records).unwrap();
    let contents = batch::decode(&unpacked).unwrap();
    let item = Item::new(1, &contents.contexts[0], &contents.records[0].1).unwrap();
    let expected = serde_json::json!({
        "seq": 1, "at": "1970-01-01T00:00:00.007Z", "caller": "key", "scopes": ["tools"], "client": "c", "task": "t",
        "workspace": "/w", "action": "run:x", "verdict": "modified", "rule": "r", "decided_by": "p",
        "outcome": "cancelled", "error": "e", "took_ms": 0.009, "arguments": {}, "arguments_cut": true,
        "annotations": null, "approval_id": "a", "run_id": "n", "missing": null,
    });
    assert_eq!(serde_json::json!(item), expected);
}

#[test]
fn a_damaged_batch_is_an_error_and_never_a_panic() {
    let packed = batch::pack_records(&[Record::gap(1, 2, 3), Record::gap(4, 5, 6)]).records;
    for position in 0..packed.len() {
        assert!(batch::merge(&[packed[..position].to_vec()], 0).is_err());
        for bit in 0..8 {
            let mut changed = packed.clone();
            changed[position] ^= 1 << bit;
            // Some changes only alter a text.
            let _ = batch::merge(&[changed], 0);
        }
    }
}
