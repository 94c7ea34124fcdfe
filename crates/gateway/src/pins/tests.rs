use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn definition(description: &str) -> Definition {
    Definition::of(&serde_json::json!({"description": description}).to_string())
}

/// `tools` are names with their descriptions.
fn sighting(pin: Pin, view: &str, extent: Extent, tools: &[(&str, &str)]) -> Sighting {
    let tools = tools.iter().map(|(name, description)| (name.to_string(), definition(description))).collect();
    Sighting { at: Timestamp::UNIX_EPOCH, view: view.into(), extent, pin, tools }
}

fn held(view: &str, description: &str) -> Sighting {
    sighting(Pin::Hold, view, Extent::Whole, &[("a", description)])
}

#[test]
fn the_first_list_is_trusted_to_its_last_page_and_an_empty_one_does_not_count() {
    let mut record = Record::default();
    record.observe(&sighting(Pin::Hold, "", Extent::Whole, &[]));
    record.observe(&sighting(Pin::Hold, "", Extent::EarlierPage, &[("a", "1")]));
    record.observe(&sighting(Pin::Hold, "", Extent::LastPage, &[("b", "1")]));
    assert!(record.changes().is_empty());
    record.observe(&sighting(Pin::Hold, "", Extent::LastPage, &[("c", "1")]));
    assert!(!record.accepts("", "c", &definition("1")));
}

#[test]
fn a_definition_for_other_capabilities_is_asked_about_once() {
    let mut record = Record::default();
    record.observe(&held("plain", "1"));
    record.observe(&held("sampling", "2"));
    assert!(!record.observe(&held("plain", "1")).has_changed);
    assert_eq!(record.changes().len(), 1);
    record.approve_pending();
    assert!(!record.observe(&held("plain", "1")).has_changed);
    assert!(!record.observe(&held("sampling", "2")).has_changed);
}

#[test]
fn an_approval_serves_every_node_and_going_back_is_a_change() {
    let mut record = Record::default();
    record.observe(&held("first", "1"));
    record.observe(&held("second", "1"));
    record.observe(&held("first", "2"));
    record.approve_pending();
    assert!(record.accepts("second", "a", &definition("1")));
    assert!(record.accepts("second", "a", &definition("2")));
    assert!(!record.accepts("first", "a", &definition("1")));
}

#[test]
fn a_server_that_changes_with_every_list_is_news_only_ten_times_a_day() {
    let mut record = Record::default();
    let mut notices = 0;
    for number in 0..50 {
        let listed = sighting(Pin::Warn, "", Extent::Whole, &[("a", &number.to_string())]);
        notices += usize::from(record.observe(&listed).is_news);
    }
    assert_eq!(notices, 10);
}

#[test]
fn a_change_that_is_undone_is_still_shown_and_its_repeats_add_nothing() {
    let mut record = Record::default();
    let mut notices = 0;
    for description in ["1", "2", "1", "2", "1"] {
        notices += usize::from(record.observe(&sighting(Pin::Warn, "", Extent::Whole, &[("a", description)])).is_news);
    }
    let shown: Vec<_> = record.changes().iter().map(|change| change.after.description.clone()).collect();
    assert_eq!(shown, ["2", "1"]);
    assert_eq!(notices, 1);
}

#[test]
fn a_rejected_tool_or_a_namesake_that_is_gone_is_not_shown_and_the_rejection_awaits_its_return() {
    let mut record = Record::default();
    let with_extra = sighting(Pin::Hold, "", Extent::Whole, &[("a", "1"), ("extra", "1")]);
    record.observe(&held("", "1"));
    record.observe(&with_extra);
    record.reject_pending();
    record.observe(&sighting(Pin::Hold, "", Extent::Whole, &[("a", "1"), ("a", "2")]));
    record.observe(&held("", "1"));
    record.reopen();
    assert!(record.changes().is_empty());
    record.observe(&with_extra);
    assert_eq!(record.changes()[0].state, ChangeState::Rejected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn nothing_but_the_first_list_is_accepted_unasked_and_a_repeat_changes_nothing(
        lists in prop::collection::vec(("[xyz]", prop::collection::btree_map("[ab]", "[123]", 1..3)), 1..20)
    ) {
        let mut record = Record::default();
        let first = &lists[0].1;
        for (view, tools) in &lists {
            let tools: Vec<_> = tools.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
            let listed = sighting(Pin::Hold, view, Extent::Whole, &tools);
            let before = record.clone();
            prop_assert_eq!(record.observe(&listed).has_changed, record != before);
            prop_assert!(!record.observe(&listed).has_changed);
            for (name, text) in tools {
                let is_first = first.get(name).is_some_and(|trusted| trusted == text);
                prop_assert_eq!(record.accepts(view, name, &definition(text)), is_first);
                prop_assert_eq!(record.withholds(std::slice::from_ref(view), name).is_none(), is_first);
            }
        }
    }
}
