use serde_json::{Value, json};
use towline_base::AGENT_TOKEN_PREFIX;
use towline_wire::translate::text_block;

use super::*;
use crate::view::{Step, Steps};

const PROMPT_ID: u64 = 2;
const STEERING_ID: u64 = 3;

fn label() -> String {
    json!(Label { sender: "ann".into(), attachments: vec!["a.txt".into(), "shot.png".into()] }).to_string()
}

fn blocks(text: &str) -> [String; 3] {
    [text_block(text), text_block("The attached file a.txt:\n\nCONTENT"), acp::image_block("image/png", "CONTENT")]
}

fn prompt(delivery: &str, text: &str) -> Piece {
    Piece::Input(acp::prompt(delivery, "s", &blocks(text)).with_meta(LABEL_META, &label()).after(0).into())
}

fn steer(delivery: &str, text: &str) -> Piece {
    Piece::Input(acp::steer(delivery, "s", &blocks(text)).with_meta(LABEL_META, &label()).after(1).into())
}

fn answer(id: u64, result: Value) -> Piece {
    heard(json!({"jsonrpc": "2.0", "id": id, "result": result}))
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

fn page(pieces: impl IntoIterator<Item = Piece>) -> Transcript {
    let mut pager = Pager::new(String::new(), 1 << 20);
    for piece in pieces {
        pager.take(piece, String::new());
    }
    pager.page
}

/// Reads a steered turn from the line `first` on. Each line is a page, so the cursor carries all that the next needs.
fn read_steered_turn(mut steps: Steps, first: usize, outcome: &str) -> Steps {
    let log = [
        prompt("first.1", "deploy"),
        say("Building."),
        steer("second.1", "to staging"),
        answer(STEERING_ID, json!({"outcome": outcome})),
        say("Done."),
        answer(PROMPT_ID, json!({"stopReason": "end_turn"})),
    ];
    let mut cursor = String::new();
    for piece in log.into_iter().skip(first) {
        let awaited = Start::parse(Some(&cursor)).unwrap().awaited;
        let mut pager = Pager { awaited, ..Pager::new(String::new(), 1 << 20) };
        pager.take(piece, String::new());
        cursor = pager.page.cursor.clone();
        steps.add_page(pager.page);
    }
    steps
}

#[test]
fn a_steered_message_stands_at_its_place_with_its_sender_and_has_the_rest_of_the_turn() {
    let first = read_steered_turn(Steps::of(&MessageId::new("first")), 0, "injected");
    let [Step::Reply(_), Step::Steering(sent), Step::Reply(_)] = &first.list[..] else { panic!("other steps") };
    assert_eq!([sent.message_id.as_str(), &sent.sender, &sent.prompt.text], ["second", "ann", "to staging"]);

    let second = read_steered_turn(Steps::of(&MessageId::new("second")).joining(), 2, "injected");
    assert!(matches!(&second.list[..], [Step::Reply(reply)] if reply == "Done.") && second.end.is_some());
}

#[test]
fn one_that_the_agent_declines_is_no_part_of_the_turn() {
    let first = read_steered_turn(Steps::of(&MessageId::new("first")), 0, "promptRequired");
    assert!(matches!(&first.list[..], [Step::Reply(reply)] if reply == "Building.Done."));

    let second = read_steered_turn(Steps::of(&MessageId::new("second")).joining(), 2, "promptRequired");
    assert!(second.list.is_empty() && second.is_closed);
}

#[test]
fn attachments_are_named_and_none_of_their_data_is_given() {
    for sent in [prompt("m.1", "look"), steer("m.1", "look")] {
        let entry = json!(page([sent]).items[0]);
        assert_eq!((&entry["text"], &entry["attachments"]), (&json!("look"), &json!(["a.txt", "shot.png"])));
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
        steer("m.1", "hurry"),
        answer(STEERING_ID, json!({"outcome": "injected"})),
        plan(&token),
        say(end),
        Piece::Output(Stream::Stdout, escaped.into()),
    ]);
    let served = json!(entries.items).to_string();
    assert!(entries.items.len() == 5 && !served.contains("sss"), "{served}");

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
