use towline_base::NodeId;
use towline_store::{AgentRow, Alongside, MessageChange, MessageFilter, MessageRecord, Sending};

use crate::Database;

fn message<'a>(id: &'a str, state: &'a str) -> MessageRecord<'a> {
    MessageRecord {
        id,
        queue: "dev".into(),
        state,
        steers: false,
        goes_first: false,
        closed_at: (state == "done").then_some(5),
        body: format!("{id} {state}"),
    }
}

fn change<'a>(id: &'a str, from: &'a str, to: &'a str) -> MessageChange<'a> {
    MessageChange { record: message(id, to), from, to_back: from == "dead" }
}

#[tokio::test]
async fn an_agent_and_its_message_change_together_or_not_at_all() {
    let database = Database::new().await;
    let store = database.open().await;
    let node = store.start_node("n").await.unwrap();
    let sending = Sending { caller_id: "c", request: Some("r"), digest: "d", attachments: &[] };
    store.create_messages(&[message("a", "queued")], &sending).await.unwrap();
    assert!(!store.create_messages(&[message("b", "queued")], &sending).await.unwrap());

    let agent = |body: &str| AgentRow { name: "dev".into(), body: body.into(), private: "p".into() };
    let mut events = store.follow(None).await.unwrap();
    let taking = [change("a", "queued", "delivered")];
    assert!(store.save_agent(&agent("first"), &node, &taking, Alongside::default()).await.unwrap());
    assert!(!store.save_agent(&agent("lost"), &node, &taking, Alongside::default()).await.unwrap());
    assert!(store.save_agent(&agent("second"), &node, &[], Alongside::default()).await.unwrap());
    assert_eq!(store.claim_agents(&[agent("late")], &node).await.unwrap(), [(NodeId::new("n"), agent("second"))]);
    for expected in ["a delivered", "first", "second"] {
        assert!(matches!(events.next().await.unwrap(), towline_store::Feed::Event(event) if event.data == expected));
    }
    assert_eq!(store.messages_of_request("r").await.unwrap()[0].body, "a delivered");
}

#[tokio::test]
async fn a_queue_is_in_order_a_retry_goes_to_its_end_and_only_closed_messages_are_removed() {
    let database = Database::new().await;
    let store = database.open().await;
    let sending = Sending { caller_id: "c", request: None, digest: "", attachments: &[] };
    store.create_messages(&["a", "b", "c"].map(|id| message(id, "queued")), &sending).await.unwrap();
    for step in [change("a", "queued", "dead"), change("a", "dead", "queued"), change("b", "queued", "done")] {
        assert!(store.update_message(&step, None).await.unwrap());
    }
    let queue = store.queue("dev").await.unwrap();
    assert_eq!((queue.length, queue.first.unwrap().body.as_str()), (2, "c queued"));
    assert_eq!(store.count_messages(["queued", "done"]).await.unwrap(), [("dev".to_owned(), 3)]);
    assert!(store.find_messages("a", Some("other")).await.unwrap().is_empty());

    store.delete_messages(6).await.unwrap();
    let left =
        store.list_messages(&MessageFilter { agent: Some("dev"), ..MessageFilter::default() }, 10).await.unwrap().0;
    assert_eq!(left.iter().map(|row| row.body.as_str()).collect::<Vec<_>>(), ["a queued", "c queued"]);
    assert_eq!(left[0].seq, queue.newest);
}

#[tokio::test]
async fn a_note_goes_first_and_the_messages_that_steer_keep_their_order() {
    let database = Database::new().await;
    let store = database.open().await;
    let sending = Sending { caller_id: "c", request: None, digest: "", attachments: &[] };
    let steering = |id| MessageRecord { steers: true, ..message(id, "queued") };
    let firsts = async || {
        let queue = store.queue("dev").await.unwrap();
        [queue.first.unwrap().body, queue.first_steering.unwrap().body]
    };
    store.create_messages(&[message("a", "queued"), steering("b"), steering("c")], &sending).await.unwrap();
    assert_eq!(firsts().await, ["a queued", "b queued"]);
    store.create_messages(&[MessageRecord { goes_first: true, ..steering("note") }], &sending).await.unwrap();
    assert_eq!(firsts().await, ["note queued", "note queued"]);
}

#[tokio::test]
async fn attachments_are_removed_with_their_message_and_with_its_task() {
    let database = Database::new().await;
    let store = database.open().await;
    let attachments = [vec![0, 255], Vec::new()];
    let sending = Sending { caller_id: "c", request: None, digest: "", attachments: &attachments };
    let of_task = MessageRecord { queue: "task:t".into(), ..message("b", "queued") };
    store.create_messages(&[message("a", "queued"), of_task], &sending).await.unwrap();
    store.update_message(&change("a", "queued", "done"), None).await.unwrap();
    assert_eq!(store.attachments("a").await.unwrap(), attachments);

    store.delete_messages(6).await.unwrap();
    assert!(store.attachments("a").await.unwrap().is_empty());
    assert_eq!(store.attachments("b").await.unwrap(), attachments);
    store.delete_task("t", "task:t").await.unwrap();
    assert!(store.attachments("b").await.unwrap().is_empty());
}
