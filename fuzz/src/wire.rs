//! What clients and servers send. `serde_json` is the judge of what JSON means.

use serde::de::IgnoredAny;
use serde_json::Value;
use towline_wire::{Kind, Line, Lines, Message, Object, Payload, canonical, content, outline, sse};

pub(crate) fn envelope(input: &[u8]) {
    assert_eq!(lines(input, usize::MAX), lines(input, 1 + input.len() % 7));
    outline(input);
    if let Ok(text) = str::from_utf8(input) {
        let is_json = serde_json::from_str::<IgnoredAny>(text).is_ok();
        assert_eq!(Object::parse(text).is_ok(), is_json && text.trim_ascii_start().starts_with('{'));
        if let (Ok(form), Ok(value)) = (canonical(text), content::parse::<Value>(text)) {
            assert_eq!(content::parse::<Value>(&form).unwrap(), value);
            assert_eq!(canonical(&form).unwrap(), form);
        }
    }
    for message in Payload::parse(input.into()).map_or_else(|invalid| vec![Err(invalid)], Payload::into_messages) {
        match message {
            Ok(message) => passes_on(&message),
            Err(invalid) => drop(serde_json::from_str::<IgnoredAny>(&invalid.reply().text).unwrap()),
        }
    }
}

/// With a new id it is one line, which means the same to Towline and to another parser.
fn passes_on(message: &Message) {
    let id = (message.kind() != Kind::Notification).then_some("7");
    let line = message.rewrite(id, None);
    assert!(!line.contains(['\n', '\r']));
    let again = Message::parse(line.clone()).unwrap();
    assert_eq!((again.kind(), again.method(), again.id()), (message.kind(), message.method(), id.unwrap_or("null")));
    assert_eq!((again.params().text(), again.outcome().ok()), (message.params().text(), message.outcome().ok()));
    if let Ok(value) = content::parse::<Value>(&line) {
        assert_eq!(value["method"].as_str().unwrap_or_default(), message.method());
        assert_eq!(value["params"]["name"].as_str(), message.params().string("name").as_deref());
    }
}

fn lines(input: &[u8], read: usize) -> Vec<Line> {
    let (mut framer, mut lines) = (Lines::new(64), Vec::new());
    for mut chunk in input.chunks(read) {
        lines.extend(std::iter::from_fn(|| framer.next(&mut chunk)));
    }
    lines.into_iter().chain(framer.finish()).collect()
}

pub(crate) fn event_stream(input: &[u8]) {
    const LIMIT: usize = 200;
    let events = |read: usize| {
        let (mut parser, mut events) = (sse::Parser::new(LIMIT), Vec::new());
        for mut chunk in input.chunks(read) {
            while let Some(event) = parser.next(&mut chunk).transpose() {
                match event {
                    Ok(event) => events.push(event),
                    Err(_) => return (events, false),
                }
            }
        }
        (events, true)
    };
    let whole = events(usize::MAX);
    assert_eq!(whole, events(1 + input.len() % 7));
    assert!(whole.0.iter().all(|event| event.data.len() <= LIMIT + 1));
}
