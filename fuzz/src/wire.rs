//! What clients and servers send. `serde_json` is the judge of what JSON means.

use serde::de::IgnoredAny;
use serde_json::Value;
use towline_wire::{Kind, Line, Lines, Message, Object, Payload, canonical, content, outline, sse};

/// The most bytes of one event.
const EVENT_LIMIT: usize = 200;

/// Returns a size of read that splits `input` in many places.
fn small_read(input: &[u8]) -> usize {
    1 + input.len() % 7
}

pub(crate) fn envelope(input: &[u8]) {
    assert_eq!(lines(input, usize::MAX), lines(input, small_read(input)));
    outline(input);
    if let Ok(text) = str::from_utf8(input) {
        let is_json = serde_json::from_str::<IgnoredAny>(text).is_ok();
        assert_eq!(Object::parse(text).is_ok(), is_json && text.trim_ascii_start().starts_with('{'));
        if let Ok(form) = canonical(text)
            && let Ok(value) = content::parse::<Value>(text)
        {
            assert_eq!(content::parse::<Value>(&form).unwrap(), value);
            assert_eq!(canonical(&form).unwrap(), form);
        }
    }
    let messages = match Payload::parse(input.into()) {
        Ok(payload) => payload.into_messages(),
        Err(invalid) => vec![Err(invalid)],
    };
    for message in messages {
        match message {
            Ok(message) => passes_on(&message),
            Err(invalid) => {
                serde_json::from_str::<IgnoredAny>(&invalid.reply().text).unwrap();
            }
        }
    }
}

/// With a new id, a message is one line, which means the same to Towline and to another parser.
fn passes_on(message: &Message) {
    let id = if message.kind() == Kind::Notification { None } else { Some("7") };
    let line = message.rewrite(id, None);
    assert!(!line.contains(['\n', '\r']));
    let again = Message::parse(line.clone()).unwrap();
    assert_eq!(again.kind(), message.kind());
    assert_eq!(again.method(), message.method());
    assert_eq!(again.id(), id.unwrap_or("null"));
    assert_eq!(again.params().text(), message.params().text());
    assert_eq!(again.outcome().ok(), message.outcome().ok());
    if let Ok(value) = content::parse::<Value>(&line) {
        assert_eq!(value["method"].as_str().unwrap_or_default(), message.method());
        assert_eq!(value["params"]["name"].as_str(), message.params().string("name").as_deref());
    }
}

fn lines(input: &[u8], read_size: usize) -> Vec<Line> {
    let mut framer = Lines::new(64);
    let mut lines = Vec::new();
    for mut chunk in input.chunks(read_size) {
        while let Some(line) = framer.next(&mut chunk) {
            lines.push(line);
        }
    }
    lines.extend(framer.finish());
    lines
}

pub(crate) fn event_stream(input: &[u8]) {
    let whole = parse_events(input, usize::MAX);
    assert_eq!(whole, parse_events(input, small_read(input)));
    assert!(whole.events.iter().all(|event| event.data.len() <= EVENT_LIMIT + 1));
}

#[derive(Debug, PartialEq)]
struct ParsedStream {
    events: Vec<sse::Event>,
    failed: bool,
}

fn parse_events(input: &[u8], read_size: usize) -> ParsedStream {
    let mut parser = sse::Parser::new(EVENT_LIMIT);
    let mut events = Vec::new();
    for mut chunk in input.chunks(read_size) {
        loop {
            match parser.next(&mut chunk) {
                Ok(Some(event)) => events.push(event),
                Ok(None) => break,
                Err(_) => return ParsedStream { events, failed: true },
            }
        }
    }
    ParsedStream { events, failed: false }
}
