//! Seeded property tests of the parsers, with `serde_json`'s model as the judge.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{Line, Lines, Message, Object, Payload, canonical, headers, outline, sse};

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        r#"[a-c"\\{}\[\],:\n é🦀]{0,8}"#.prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((r#"[a-c"\\]{0,2}"#, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn pretty(value: &Value) -> String {
    serde_json::to_string_pretty(value).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_edit_means_what_the_same_change_to_the_model_means(
        members in prop::collection::vec(("[a-c]", any_json()), 0..4), set in "[a-c]", remove in "[a-c]", value in any_json(),
    ) {
        let mut model: serde_json::Map<_, _> = members.into_iter().collect();
        let text = pretty(&model.clone().into());
        let edited = Object::parse(&text).unwrap().edit().set(&set, value.to_string()).remove(&remove).finish();
        model.insert(set, value);
        model.remove(&remove);
        prop_assert_eq!(serde_json::from_str::<Value>(&edited).unwrap(), Value::from(model));
    }

    #[test]
    fn the_canonical_form_ignores_layout_and_keeps_the_meaning(value in any_json()) {
        let form = canonical(&pretty(&value)).unwrap();
        prop_assert_eq!(&form, &canonical(&value.to_string()).unwrap());
        prop_assert_eq!(serde_json::from_str::<Value>(&form).unwrap(), value);
    }

    #[test]
    fn a_message_survives_a_new_id_and_its_outline_has_that_id(value in any_json(), id in any::<u64>()) {
        let text = pretty(&json!({"jsonrpc": "2.0", "id": "a", "result": {"id": value}}));
        let line = Message::parse(text).unwrap().rewrite(Some(&id.to_string()), None);
        prop_assert!(!line.contains('\n'));
        prop_assert_eq!(outline(line.as_bytes()).unwrap().id().parse(), Ok(id));
        prop_assert_eq!(&serde_json::from_str::<Value>(&line).unwrap()["result"]["id"], &value);
    }

    #[test]
    fn a_damaged_object_is_accepted_exactly_when_it_is_still_json(value in any_json(), byte: u8) {
        let text = json!({"jsonrpc": "2.0", "a": [value, -0.5e-7, "\u{1}a long stretch of text"]}).to_string().into_bytes();
        for at in 1..text.len() {
            let mut bytes = text.clone();
            bytes[at] = *b"{}[]\",:\\ \n0e.u-".get((usize::from(byte) + at) % 24).unwrap_or(&byte);
            if let Ok(text) = str::from_utf8(&bytes) {
                prop_assert_eq!(Object::parse(text).is_ok(), serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok(), "{}", text);
            }
            outline(&bytes);
            prop_assert!(Payload::parse(bytes).is_err());
        }
    }

    #[test]
    fn brackets_must_match_at_any_depth(objects in prop::collection::vec(any::<bool>(), 1..300), wrong: prop::sample::Index) {
        let text = |wrong| {
            let opening = objects.iter().map(|object| if *object { r#"{"a":"# } else { "[[0]," });
            let closing = objects.iter().enumerate().rev().map(|(at, object)| if *object != (at == wrong) { "}" } else { "]" });
            format!(r#"{{"a":{}0{}}}"#, opening.collect::<String>(), closing.collect::<String>())
        };
        prop_assert!(Object::parse(&text(usize::MAX)).is_ok());
        prop_assert!(Object::parse(&text(wrong.index(objects.len()))).is_err());
    }

    #[test]
    fn lines_do_not_depend_on_where_reads_end(lines in prop::collection::vec("[aé🦀]{1,8}", 0..8), size in 1..9usize) {
        let stream: String = lines.iter().map(|line| format!("{line}\n")).collect();
        let mut framer = Lines::new(16);
        let mut got = Vec::new();
        for mut chunk in stream.as_bytes().chunks(size) {
            got.extend(std::iter::from_fn(|| framer.next(&mut chunk)));
        }
        let framed = |line: String| if line.len() > 16 { Line::TooLong(line.into()) } else { Line::Whole(line.into()) };
        prop_assert_eq!(got, lines.into_iter().map(framed).collect::<Vec<_>>());
    }

    #[test]
    fn events_do_not_depend_on_line_endings_or_reads(
        events in prop::collection::vec(("[0-9]{1,2}", "[a: é]{0,8}"), 0..6), ending in "\n|\r\n|\r", size in 1..9usize,
    ) {
        let frames = events.iter().flat_map(|(id, data)| [sse::frame(Some(id), Some("message"), data.as_bytes()), sse::KEEP_ALIVE.into()]);
        let stream = String::from_utf8(frames.flatten().collect()).unwrap().replace('\n', &ending);
        let mut parser = sse::Parser::new(100);
        let mut got = Vec::new();
        for mut chunk in stream.as_bytes().chunks(size) {
            got.extend(std::iter::from_fn(|| parser.next(&mut chunk).unwrap()));
        }
        let expected: Vec<_> = events.into_iter().map(|(id, data)| sse::Event { id: Some(id), name: Some("message".into()), data: data.into(), retry: None }).collect();
        prop_assert_eq!(got, expected);
    }

    #[test]
    fn any_text_can_be_quoted(text in r#"[\x00-\x23\\aé🦀]{0,24}"#) {
        prop_assert_eq!(serde_json::from_str::<String>(&crate::json::quote(&text)).unwrap(), text);
    }

    #[test]
    fn a_header_carries_any_text(text in r"(=\?base64\?)?[a =?\né]{0,6}(\?=)?") {
        let header = headers::encode(&text);
        prop_assert!(header.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
        prop_assert_eq!(headers::decode(header.as_bytes()).unwrap(), text.as_str());
    }
}
