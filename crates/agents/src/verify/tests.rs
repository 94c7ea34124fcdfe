use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Verdict::{Claimed, Confirmed};
use super::*;

const STREAM: &str = r#"starting up
{"type":"system","subtype":"init","session_id":"s","cwd":"/only/in/init"}
{"type":"user","message":{"role":"user","content":"only in the prompt"},"session_id":"s"}
{"type":"assistant","message":{"content":[{"type":"text","text":"All 12 tests pass"},{"type":"tool_use","id":"a","name":"Bash","input":{"command":"echo only-typed"}},{"type":"tool_use","id":"b","name":"Task","input":{}}]}}
{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"a","content":"3 \"tests\"\nfailed \u00e9"}]}}
{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"b","content":[{"type":"text","text":"a subagent's word"}]}]}}
{"type":"user","toolUseResult":{"stdout":"from the transcript","exitCode":714}}
[plain] output
in two lines
{"type":"result","subtype":"success","result":"Deployed.","session_id":"s"}
{"type":"assistant","message":{"content":[{"type":"text","text":"cut off"#;

fn search(text: &str, source: Source, input: &str, size: usize) -> Option<(Verdict, u64)> {
    let mut search = Search::new(text, source);
    input.as_bytes().chunks(size).for_each(|chunk| search.feed(chunk));
    search.finish().map(|found| (found.verdict, found.line))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 32, ..ProptestConfig::default() })]

    #[test]
    fn a_tool_s_result_is_evidence_and_the_model_s_words_are_a_claim(size in 1..400_usize) {
        for (text, expected) in [
            ("starting", Some((Confirmed, 1))),
            ("3 \"tests\"\nfailed é", Some((Confirmed, 5))),
            ("tests", Some((Confirmed, 5))),
            ("from the transcript", Some((Confirmed, 7))),
            ("714", Some((Confirmed, 7))),
            ("output\nin two", Some((Confirmed, 8))),
            ("All 12 tests pass", Some((Claimed, 4))),
            ("only-typed", Some((Claimed, 4))),
            ("a subagent's word", Some((Claimed, 6))),
            ("Deployed.", Some((Claimed, 10))),
            ("cut off", Some((Claimed, 11))),
            ("only in the prompt", None),
            ("/only/in/init", None),
            ("tool_result", None),
        ] {
            prop_assert_eq!(search(text, Source::Output, STREAM, size), expected, "{}", text);
        }
        prop_assert_eq!(search("starting", Source::Transcript, STREAM, size), None);
    }

    #[test]
    fn output_that_is_no_agent_s_is_searched_as_it_is(output in r#"[ab{\[\]}"\n]{0,40}"#, text in r"[ab{\n]{1,3}", size in 1..9_usize) {
        let expected = output.find(&text).map(|at| (Confirmed, output[..at].matches('\n').count() as u64 + 1));
        prop_assert_eq!(search(&text, Source::Output, &output, size), expected);
    }
}

#[test]
fn a_transcript_may_have_a_byte_order_mark_and_crlf() {
    let transcript = "\u{feff}{\"toolUseResult\":\"first\"}\r\n\r\n{\"toolUseResult\":\"last\"}\r\n";
    assert_eq!(search("first", Source::Transcript, transcript, 7), Some((Confirmed, 1)));
    assert_eq!(search("last", Source::Transcript, transcript, 7), Some((Confirmed, 3)));
}

#[test]
fn what_a_tool_only_repeats_is_a_claim_and_json_that_is_no_turn_is_output() {
    let output = r#"{"type":"user","message":{"content":"an app's own"}}
{"type":"assistant","message":{"content":[{"id":"a","name":"Write","input":{"content":"12 passed"}}]}}
{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"a","content":"File created"}]},"toolUseResult":{"content":"12 passed"}}
{"toolUseResult":{"task":{"task_type":"local_agent","output":"a report"}}}
{"toolUseResult":"cut short \ud83d"}
{"type":"test","event":"an event"}"#;
    let verdicts = ["an app's own", "12 passed", "File created", "a report", "cut short", "an event"]
        .map(|text| search(text, Source::Output, output, 50).unwrap().0);
    assert_eq!(verdicts, [Confirmed, Claimed, Confirmed, Claimed, Confirmed, Confirmed]);
}

#[test]
fn a_shell_s_result_is_a_claim_if_its_command_held_the_text_but_not_if_only_its_description_did() {
    let output = r#"{"type":"assistant","message":{"content":[{"id":"a","name":"Bash","input":{"command":"make; echo built","description":"See if 12 passed"}}]}}
{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"a","content":"12 passed\nbuilt"}]}}"#;
    assert_eq!(search("built", Source::Output, output, 50), Some((Claimed, 1)));
    assert_eq!(search("12 passed", Source::Output, output, 50), Some((Confirmed, 2)));
}

#[test]
fn gemini_s_document_is_a_claim_and_other_json_on_several_lines_is_output() {
    let output = "{\n  \"session_id\": \"s\",\n  \"response\": \"a \\\"claim\\\"\",\n  \"stats\": {}\n}\nafter\n";
    for size in [1, 7, 500] {
        assert_eq!(search("a \"claim\"", Source::Output, output, size), Some((Claimed, 3)));
        assert_eq!(search("after", Source::Output, output, size), Some((Confirmed, 6)));
        assert_eq!(search("ok", Source::Output, "{\n  \"response\": \"ok\"\n}\n", size), Some((Confirmed, 2)));
    }
}

#[test]
fn an_agent_is_recognised_as_a_program_and_not_as_an_argument() {
    for command in
        ["claude -p hi", "cd a && A=1 timeout 5m /opt/bin/codex exec hi", "npx -y @google/gemini-cli@1 -p hi"]
    {
        assert!(json_invocation(command).is_some(), "{command}");
    }
    for command in ["cargo test -p codex", "cat claude.md", "npm test", ""] {
        assert_eq!(json_invocation(command), None, "{command}");
    }
}
