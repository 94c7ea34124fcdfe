use towline_store::{Alongside, ApprovalRecord, Created, GrantRecord, ResultChange};

use crate::Database;

fn record<'a>(id: &'a str, binding: &'a str, state: &'a str) -> ApprovalRecord<'a> {
    let is_open = state == "pending";
    ApprovalRecord {
        id,
        caller_id: "c",
        task: None,
        binding,
        state,
        is_open,
        due_at: is_open.then_some(50),
        is_closed: !is_open,
        result: &ResultChange::Keep,
        body: state.into(),
        private: id.into(),
    }
}

#[tokio::test]
async fn a_binding_has_one_open_approval_and_of_two_changes_one_wins() {
    let database = Database::new().await;
    let store = database.open().await;
    let node = store.start_node("n").await.unwrap();
    let create = async |id, binding| {
        store.create_approval(&record(id, binding, "pending"), &node, 2, Alongside::default()).await.unwrap()
    };
    let outcomes = [create("a1", "x").await, create("a2", "x").await, create("b1", "y").await, create("c1", "z").await];
    assert_eq!(outcomes, [Created::Yes, Created::Exists, Created::Yes, Created::OverLimit]);
    assert_eq!(
        (store.due_approvals(49).await.unwrap().1, store.due_approvals(50).await.unwrap().0.len()),
        (Some(50), 2)
    );

    let seen = store.find_approvals("a").await.unwrap().remove(0);
    let decide = async |state| {
        store.update_approval(&record("a1", "x", state), &seen, Some(&node), Alongside::default()).await.unwrap()
    };
    assert!(matches!(tokio::join!(decide("approved"), decide("rejected")), (true, false) | (false, true)));
    assert_eq!(create("a3", "x").await, Created::Yes);
    assert_eq!(store.approval_by_binding("x").await.unwrap().unwrap().private, "a3");
    assert_eq!(store.list_approvals(Some("pending"), None, None, 1).await.unwrap().0[0].private, "a3");
    assert_eq!(
        (store.count_pending_approvals().await.unwrap(), store.unsettled_approvals(&node).await.unwrap().len()),
        (2, 2)
    );
}

#[tokio::test]
async fn grants_and_notifications_are_committed_with_their_approval() {
    let database = Database::new().await;
    let store = database.open().await;
    let node = store.start_node("n").await.unwrap();
    let targets = ["t".to_owned()];
    let grant = GrantRecord {
        id: "g".into(),
        caller_id: "c".into(),
        action: "run:x".into(),
        coverage: "h".into(),
        expires_at: 100,
        body: "{}".into(),
    };
    let alongside = Alongside { audit: None, grants: vec![grant], notify: Some((targets.into(), "{}".into())) };
    store.create_approval(&record("a1", "x", "pending"), &node, 1, alongside).await.unwrap();
    let granted = async |caller, now| store.find_grant(caller, "run:x", "h", now).await.unwrap().is_some();
    assert_eq!([granted("c", 99).await, granted("c", 100).await, granted("d", 99).await], [true, false, false]);
    assert_eq!(store.find_grant("c", "run:x", "other", 99).await.unwrap(), None);
    assert_eq!(store.grants(99).await.unwrap(), [("c".into(), "{}".into())]);

    let mut notification = store.next_notification("t").await.unwrap().unwrap();
    notification.due_at = None;
    store.reschedule_notification(&notification).await.unwrap();
    assert!(
        store.next_notification("t").await.unwrap().is_none()
            && store.notifications().await.unwrap()[0].due_at.is_none()
    );
    store.remove_notification(&notification.id).await.unwrap();
    assert!(store.notifications().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_result_is_kept_apart_and_goes_with_its_closed_approval() {
    let database = Database::new().await;
    let store = database.open().await;
    let node = store.start_node("n").await.unwrap();
    for id in ["a1", "b1"] {
        store.create_approval(&record(id, id, "pending"), &node, 2, Alongside::default()).await.unwrap();
    }
    let seen = store.find_approvals("a1").await.unwrap().remove(0);
    let finished = ApprovalRecord { result: &ResultChange::Store("large".into()), ..record("a1", "a1", "approved") };
    assert!(store.update_approval(&finished, &seen, None, Alongside::default()).await.unwrap());
    store.delete_approvals(0).await.unwrap();
    assert_eq!(store.approval_result("a1").await.unwrap().unwrap(), "large");

    store.delete_approvals(i64::MAX).await.unwrap();
    assert_eq!(store.approval_result("a1").await.unwrap(), None);
    assert!(store.find_approvals("a1").await.unwrap().is_empty());
    assert_eq!(store.find_approvals("b1").await.unwrap().len(), 1);
}
