//! How values look on any page. Whatever an agent, a server or a file has written is shown through `text`.

mod diff;
mod figures;
mod json;
mod markdown;
mod parts;
mod printed;

use maud::{Markup, PreEscaped, Render, html};

pub(super) use self::diff::{diff, diff_part};
pub(super) use self::figures::{ago, bytes, count, seconds};
pub(super) use self::json::{is_json, members, value};
pub(super) use self::markdown::markdown;
pub(super) use self::parts::{
    Link, badge, empty, facts, heading, next_page_link, post_button, role, switch, url_encode, variant_name,
};
pub(super) use self::printed::{coloured, end_of_part};

/// Foreign text, with the characters that would mislead its reader spelled out.
pub(super) fn text(text: &str) -> Markup {
    spell_out(text, |_, character| towline_base::misleads(character))
}

/// Foreign text that is made of sentences, whose emoji and spaces are left whole.
fn prose(text: &str) -> Markup {
    spell_out(text, towline_base::misleads_in_prose)
}

/// `misleads` is given each character, after the one before it.
fn spell_out(text: &str, misleads: impl Fn(Option<char>, char) -> bool) -> Markup {
    let text = text.replace("\r\n", "\n");
    let mut shown = String::new();
    let mut copied = 0;
    let mut previous = None;
    for (at, character) in text.char_indices() {
        if misleads(previous, character) {
            html! { (text[copied..at]) mark { (character.escape_unicode()) } }.render_to(&mut shown);
            copied = at + character.len_utf8();
        }
        previous = Some(character);
    }
    text[copied..].render_to(&mut shown);
    PreEscaped(shown)
}

/// The start of foreign text, of at most `length` bytes.
pub(super) fn brief(whole: &str, length: usize) -> Markup {
    let start = &whole[..whole.floor_char_boundary(length)];
    html! {
        (text(start))
        @if whole.len() > length { "…" }
    }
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
