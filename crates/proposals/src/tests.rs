use std::fs;
use std::os::unix::fs::{MetadataExt, chown, symlink};
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rustix::fs::{CWD, FileType, Mode};
use serde_json::{Value, json};

use crate::*;

const ID: &str = "00000000-0000-4000-8000-000000000001";

/// A queue folder, with room beside it for what must stay out of reach.
struct Place(tempfile::TempDir);

impl Place {
    fn new() -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        fs::create_dir(place.path("queue")).unwrap();
        place
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn file(&self, id: &str, kind: &str) -> PathBuf {
        self.path(&format!("queue/{id}.{kind}.json"))
    }

    fn queue(&self) -> Queue {
        Queue::open(&self.path("queue")).unwrap()
    }

    fn outbox(&self) -> Outbox {
        Outbox::create(&self.path("queue"), "dev").unwrap()
    }
}

fn record(id: &str) -> String {
    let record = json!({
        "id": id, "bottle_slug": "dev", "tool": "pipelock-block", "proposed_file": "a.test", "justification": "why",
        "arrival_timestamp": "2026-01-01T00:00:00+00:00", "current_file_hash": "00",
    });
    record.to_string()
}

fn request(file: &str) -> Request {
    Request { tool: Tool::CapabilityBlock, file: file.into(), justification: "why".into() }
}

fn decision(status: Status) -> Decision {
    Decision { status, notes: String::new(), final_file: None }
}

#[test]
fn each_tool_checks_its_file() {
    let check = |tool: Tool, file: &str, fault: &str| {
        let got = Request::from_call(tool.name(), &Request { tool, ..request(file) }.arguments());
        match got {
            Ok(_) => assert!(fault.is_empty(), "accepted in spite of: {fault}"),
            Err(why) => assert!(!fault.is_empty() && why.contains(fault), "{why}"),
        }
    };
    check(Tool::CredProxyBlock, r#"{"routes":[]}"#, "");
    check(Tool::CredProxyBlock, "{", "not valid JSON");
    check(Tool::CredProxyBlock, "[]", "\"routes\" array");
    check(Tool::CredProxyBlock, r#"{"routes":{}}"#, "\"routes\" array");
    check(Tool::PipelockBlock, "# any text!\r\n\n  a-b_c.test  \n", "");
    check(Tool::PipelockBlock, "a.test\nhttps://b.test", "line 2");
    check(Tool::PipelockBlock, "# hidden\r*", "line 1");
    check(Tool::CapabilityBlock, " \n", "blank");
    check(Tool::CapabilityBlock, &"x".repeat(MAX_FILE), "");
    check(Tool::CapabilityBlock, &"x".repeat(MAX_FILE + 1), "shorten");
}

#[test]
fn a_call_needs_a_known_tool_and_each_string_once() {
    assert!(Request::from_call("other", "{}").unwrap_err().contains("unknown tool"));
    for (arguments, fault) in [
        ("[]", "an object"),
        (r#"{"dockerfile":"a"}"#, "justification"),
        (r#"{"dockerfile":"a","justification":" "}"#, "blank"),
        (r#"{"dockerfile":1,"justification":"b"}"#, "string"),
        (r#"{"dockerfile":"a","justification":"b","dockerfil\u0065":"c"}"#, "repeated"),
    ] {
        assert!(Request::from_call("capability-block", arguments).unwrap_err().contains(fault), "{arguments}");
    }
    for tool in Tool::ALL {
        assert_eq!(json!(tool), tool.name());
    }
}

#[test]
fn only_a_rejection_is_an_error() {
    let shown = |result: Value| (result["content"][0]["text"].as_str().unwrap().to_owned(), result["isError"] == true);
    assert_eq!(shown(decision(Status::Approved).result()), ("status: approved".into(), false));
    assert_eq!(shown(decision(Status::Rejected).result()), ("status: rejected".into(), true));
    assert_eq!(shown(pending_result("x")), ("status: pending\nproposal_id: x".into(), false));
    let (text, failed) =
        shown(Decision { status: Status::Modified, notes: "n".into(), final_file: Some("f".into()) }.result());
    assert!(text.starts_with("status: modified\nnotes: n\nthe operator modified") && text.ends_with("\nf") && !failed);
}

#[test]
fn a_bad_entry_is_skipped_and_reported_and_the_rest_is_read() {
    let check = |id: &str, why: &str, plant: &dyn Fn(PathBuf, PathBuf)| {
        let place = Place::new();
        let good = ID.replace('1', "2");
        fs::write(place.file(&good, "proposal"), record(&good)).unwrap();
        fs::write(place.path("outside"), record(ID)).unwrap();
        plant(place.path("outside"), place.file(id, "proposal"));
        let Scan { proposals, skipped } = place.queue().scan().unwrap();
        assert!(matches!(&proposals[..], [only] if only.id == good), "{why}");
        assert!(matches!(&skipped[..], [(name, said)] if name.starts_with(id) && said.contains(why)), "{skipped:?}");
    };
    check(ID, "symbolic link", &|outside, at| symlink(outside, at).unwrap());
    check(ID, "hard link", &|outside, at| fs::hard_link(outside, at).unwrap());
    check(ID, "regular file", &|_, at| rustix::fs::mknodat(CWD, at, FileType::Fifo, Mode::RWXU, 0).unwrap());
    check(ID, "regular file", &|_, at| fs::create_dir(at).unwrap());
    check(ID, "larger", &|_, at| fs::File::create(at).unwrap().set_len(1 << 30).unwrap());
    check(ID, "half-written", &|_, at| fs::write(at, &record(ID)[..40]).unwrap());
    check(ID, "UUID in its name", &|_, at| fs::write(at, record("../outside")).unwrap());
    check(ID, "host name", &|_, at| fs::write(at, record(ID).replace("a.test", "*")).unwrap());
    check(ID, "slug", &|_, at| fs::write(at, record(ID).replace("dev", "\\u001b")).unwrap());
    check(ID, "duplicate", &|_, at| fs::write(at, record(ID).replace('{', r#"{"proposed_file":"b","#)).unwrap());
    check("plain", "UUID", &|_, at| fs::write(at, record("plain")).unwrap());
}

#[test]
fn a_scan_stops_at_its_limits_and_says_so() {
    for (count, size, limit) in [(queue::MAX_ENTRIES + 1, 0, "entries"), (8, record::MAX_RECORD, "bytes")] {
        let place = Place::new();
        for number in 0..count {
            let id = format!("{}{number:012}", &ID[..24]);
            fs::File::create(place.file(&id, "proposal")).unwrap().set_len(size).unwrap();
        }
        let (stops, files): (Vec<_>, Vec<_>) =
            place.queue().scan().unwrap().skipped.into_iter().partition(|(name, _)| name == ".");
        assert!(stops[0].1.contains(limit) && files.len() < count);
    }
}

#[test]
fn a_link_in_place_of_the_folder_is_never_followed() {
    let place = Place::new();
    let queue = place.queue();
    fs::rename(place.path("queue"), place.path("moved")).unwrap();
    fs::create_dir(place.path("outside")).unwrap();
    symlink(place.path("outside"), place.path("queue")).unwrap();
    fs::write(place.file(ID, "proposal"), record(ID)).unwrap();
    for name in ["queue", "queue/", "queue/."] {
        assert!(Queue::open(&place.path(name)).is_err(), "{name}");
    }
    assert!(queue.scan().unwrap().proposals.is_empty());
    queue.respond(ID, &decision(Status::Approved)).unwrap();
    assert!(!place.file(ID, "response").exists());
}

#[test]
fn a_forged_response_hides_nothing_and_is_replaced_without_writing_through_it() {
    let plants: [fn(PathBuf, PathBuf); 4] = [
        |_, at| fs::write(at, decision(Status::Approved).encode(ID).unwrap()).unwrap(),
        |outside, at| symlink(outside, at).unwrap(),
        |outside, at| fs::hard_link(outside, at).unwrap(),
        |_, at| fs::create_dir_all(at.join("full")).unwrap(),
    ];
    for plant in plants {
        let place = Place::new();
        let response = place.file(ID, "response");
        fs::write(place.path("outside"), "kept").unwrap();
        fs::write(place.file(ID, "proposal"), record(ID)).unwrap();
        plant(place.path("outside"), response.clone());
        assert_eq!(place.queue().scan().unwrap().proposals.len(), 1);
        place
            .queue()
            .respond(ID, &Decision { final_file: Some("unused".into()), ..decision(Status::Rejected) })
            .unwrap();
        let written: Value = serde_json::from_slice(&fs::read(&response).unwrap()).unwrap();
        assert_eq!(written, json!({"proposal_id": ID, "status": "rejected", "notes": "", "final_file": null}));
        assert_eq!(response.symlink_metadata().unwrap().mode(), 0o100_600);
        assert_eq!(fs::read_to_string(place.path("outside")).unwrap(), "kept");
    }
}

#[test]
fn an_id_that_is_a_path_gets_no_response() {
    let place = Place::new();
    assert!(place.queue().respond("../outside", &decision(Status::Approved)).is_err());
    assert!(!place.path("outside.response.json").exists());
}

#[test]
fn a_response_belongs_to_the_owner_of_the_proposal() {
    let place = Place::new();
    fs::write(place.file(ID, "proposal"), record(ID)).unwrap();
    if rustix::process::geteuid().is_root() {
        chown(place.file(ID, "proposal"), Some(1234), Some(1234)).unwrap();
    } else {
        let reason = "giving a file to another user needs root";
        assert!(std::env::var("CI").as_deref() != Ok("true"), "with CI=true, no test may be skipped: {reason}");
        // The test harness would capture `eprintln!`, and show it only for a failure.
        let line = format!("Skipped in {}: {reason}\n", std::thread::current().name().unwrap());
        std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
    }
    place.queue().respond(ID, &decision(Status::Approved)).unwrap();
    let [proposal, response] = ["proposal", "response"].map(|kind| place.file(ID, kind).metadata().unwrap().uid());
    assert_eq!(proposal, response);
}

#[test]
fn a_repeat_joins_its_proposal_until_the_decision_is_collected() {
    let place = Place::new();
    // This is the text that JSON inflates most.
    let largest = request(&"\u{1}".repeat(MAX_FILE));
    let id = place.outbox().propose(largest.clone()).unwrap();
    assert_eq!(place.outbox().collect(&id).unwrap(), None);
    place.queue().respond(&id, &decision(Status::Approved)).unwrap();
    assert_eq!(place.outbox().propose(Request { justification: "again".into(), ..largest.clone() }).unwrap(), id);
    for _waiter in 0..2 {
        assert_eq!(place.outbox().collect(&id).unwrap(), Some(decision(Status::Approved)));
    }
    assert_ne!(place.outbox().propose(largest).unwrap(), id);
}

#[test]
fn a_full_queue_takes_repeats_and_nothing_new() {
    let place = Place::new();
    let first = place.outbox().propose(request("first")).unwrap();
    for id in (1..outbox::MAX_WAITING).map(|number| format!("{}{number:012}", &ID[..24])) {
        fs::write(place.file(&id, "proposal"), record(&id)).unwrap();
    }
    assert!(place.outbox().propose(request("new")).unwrap_err().to_string().contains("full"));
    assert_eq!(place.outbox().propose(request("first")).unwrap(), first);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_survives_the_call_and_the_file(file in "(?s).*x.*", justification in "(?s).*x.*") {
        let request = Request { justification, ..request(&file) };
        prop_assert_eq!(&Request::from_call(request.tool.name(), &request.arguments()).unwrap(), &request);
        let bytes = Proposal { id: ID.into(), bottle_slug: "dev".into(), request: request.clone() }.encode().unwrap();
        prop_assert_eq!(Proposal::decode(ID, &bytes).unwrap().request, request);
    }

    #[test]
    fn a_damaged_proposal_is_refused_or_is_a_valid_call(at: prop::sample::Index, insert in r#"[\[\]{}"\\,: /#é0a-c]{1,3}"#) {
        let mut text = record(ID);
        text.insert_str(at.index(text.len()), &insert);
        if let Ok(Proposal { id, request, .. }) = Proposal::decode(ID, text.as_bytes()) {
            prop_assert_eq!(id, ID);
            prop_assert_eq!(Request::from_call(request.tool.name(), &request.arguments()), Ok(request));
        }
    }
}
