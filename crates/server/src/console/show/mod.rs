//! How values look on any page. Whatever an agent, a server or a file has written is shown through `text`.

mod figures;
mod json;
mod markdown;
mod parts;

use maud::{Markup, html};

pub(super) use self::figures::{ago, bytes, count, seconds};
pub(super) use self::json::{members, value};
pub(super) use self::markdown::markdown;
pub(super) use self::parts::{action, badge, empty, facts, heading, more, name, query, role, switch};

/// Foreign text, with the characters that would mislead its reader spelled out.
pub(super) fn text(text: &str) -> Markup {
    let text = text.replace("\r\n", "\n");
    html! {
        @for piece in text.split_inclusive(towline_gate::misleads) {
            @match piece.chars().next_back().filter(|last| towline_gate::misleads(*last)) {
                Some(last) => { (piece.trim_end_matches(last)) mark { (last.escape_unicode()) } }
                None => (piece),
            }
        }
    }
}

/// The start of foreign text, of at most `length` bytes.
pub(super) fn brief(whole: &str, length: usize) -> Markup {
    html! { (text(&whole[..whole.floor_char_boundary(length)])) @if whole.len() > length { "…" } }
}

/// One of Towline's messages, as a sentence.
pub(super) fn sentence(message: &str) -> Markup {
    let (first, rest) = message.split_at(message.ceil_char_boundary(1));
    text(&format!("{}{}.", first.to_uppercase(), rest.trim_end_matches('.')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_and_steering_characters_are_shown_as_text() {
        let shown = text("<b>a\u{202e}\u{1b}\r\nb").into_string();
        assert_eq!(shown, "&lt;b&gt;a<mark>\\u{202e}</mark><mark>\\u{1b}</mark>\nb");
    }
}
