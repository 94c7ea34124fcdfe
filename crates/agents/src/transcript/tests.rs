use serde_json::{Value, json};
use towline_base::AGENT_TOKEN_PREFIX;

use super::*;
use crate::view::{Step, Steps};

fn sent(id: &str, method: &str, prompt: Value) -> Piece {
    let line = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": {"sessionId": "s", "prompt": prompt}});
    Piece::Input(line.to_string().into())
}

fn heard(line: Value) -> Piece {
    Piece::Output(Stream::Stdout, format!("{line}\n").into())
}

fn update(update: Value) -> Piece {
    heard(json!({"jsonrpc": "2.0", "method": "session/update", "params": {"update": update}}))
}

fn say(text: &str) -> Piece {
    update(json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}))
}

fn words(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

fn page(pieces: impl IntoIterator<Item = Piece>) -> Transcript {
    let mut pager = Pager::new(String::new(), 1 << 20);
    for piece in pieces {
        pager.take(piece, String::new());
    }
    pager.page
}

#[test]
fn a_steered_message_stands_at_its_place_and_its_answer_ends_no_turn() {
    let log = || {
        page([
            sent("first.1", acp::PROMPT, words("deploy")),
            say("Building."),
            sent("second.1", acp::STEER, words("to staging")),
            heard(json!({"jsonrpc": "2.0", "id": "second.1", "result": {"outcome": "injected"}})),
            say("Staging it is."),
        ])
    };
    assert_eq!(log().items.len(), 4);
    let mut steps = Steps::of(&MessageId::new("first"));
    steps.add_page(log());
    assert!(
        matches!(&steps.list[..], [Step::Reply(_), Step::Steering(sent), Step::Reply(_)] if sent.text == "to staging")
    );
    assert!(steps.end.is_none());

    let mut steered = Steps::of(&MessageId::new("second"));
    // Its own cursor is past the other message's prompt.
    for entry in log().items.into_iter().skip(1) {
        steered.add(entry);
    }
    assert!(steered.is_part_of_another());
}

#[test]
fn attachments_are_named_and_none_of_their_data_is_given() {
    let blocks = json!([
        {"type": "image", "mimeType": "image/png", "data": "CONTENT"},
        {"type": "text", "text": "look"},
        {"type": "image", "mimeType": "image/png", "data": "CONTENT", "uri": "file:///shot.png"},
        {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "CONTENT"}},
        {"type": "resource", "resource": {"uri": "file:///a.pdf", "blob": "CONTENT"}},
        {"type": "resource_link", "name": "spec", "uri": "https://example.net/spec"},
        {"type": "resource_link", "name": "chart", "uri": "data:image/png;base64,CONTENT"},
        {"type": "text", "text": "CONTENT"},
    ]);
    let names = [
        "image: image/png",
        "image: file:///shot.png",
        "file: file:///a.txt",
        "file: file:///a.pdf",
        "link: spec (https://example.net/spec)",
        "link: chart",
    ];
    for method in [acp::PROMPT, acp::STEER] {
        let entry = json!(page([sent("m.1", method, blocks.clone())]).items[0]);
        assert_eq!((&entry["text"], &entry["attachments"]), (&json!("look"), &json!(names)));
        assert!(!entry.to_string().contains("CONTENT"));
    }
}

#[test]
fn a_token_is_masked_however_it_is_split_or_spelled() {
    let secret = "s".repeat(43);
    let token = format!("{AGENT_TOKEN_PREFIX}{secret}");
    let (start, end) = token.split_at(20);
    let plan = |text: &str| update(json!({"sessionUpdate": "plan", "entries": [{"content": text}]}));
    let call = json!({
        "sessionUpdate": "tool_call", "toolCallId": "t", "title": token, "status": "completed",
        "rawInput": {"key": token},
        "rawOutput": format!("\x1b[31m{start}\x1b[0m{end}"),
        "content": [{"type": "diff", "path": "a", "newText": token}],
    });
    let escaped = json!({"jsonrpc": "2.0", "method": "session/update", "params": {"update": call}});
    let escaped = escaped.to_string().replace('~', "\\u007e") + "\n";
    let entries = page([
        say(start),
        sent("m.1", acp::STEER, words("hurry")),
        plan(&token),
        say(end),
        Piece::Output(Stream::Stdout, escaped.into()),
    ]);
    let served = json!(entries.items).to_string();
    assert!(entries.items.len() == 4 && !served.contains("sss"), "{served}");

    // Only a view joins the parts of a tool's output, and a reply that has a tool's progress in its middle.
    let part = |data: &str| {
        let meta = json!({"terminal_output_delta": {"data": data}});
        update(json!({"sessionUpdate": "tool_call_update", "toolCallId": "t", "_meta": meta}))
    };
    let mut steps = Steps::default();
    steps.add_page(page([part(start), say(start), part(end), say(end)]));
    let [Step::Tool(tool), Step::Reply(reply)] = &steps.list[..] else { panic!("other steps") };
    assert_eq!([&tool.output().unwrap().text, reply], [&"*".repeat(token.len()); 2]);
}
