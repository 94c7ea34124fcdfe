//! What a program has printed, and parts of a long text.

use std::ops::Range;

use maud::{Markup, html};
use towline_agents::view::{Colour, Coloured, Style};

use super::prose;

/// A part ends at a line break, if there is one within this many bytes before its limit.
const LONGEST_LINE: usize = 1 << 10;

pub(crate) fn coloured(printed: &Coloured, part: Range<usize>) -> Markup {
    html! {
        @for (style, text) in printed.pieces(part) {
            @if style == Style::default() {
                (prose(text))
            } @else {
                span.(class(style)).bold[style.is_bold] { (prose(text)) }
            }
        }
    }
}

fn class(style: Style) -> &'static str {
    match style.colour {
        Some(Colour::Red) => "ink-red",
        Some(Colour::Green) => "ink-green",
        Some(Colour::Yellow) => "ink-yellow",
        Some(Colour::Blue) => "ink-blue",
        Some(Colour::Magenta) => "ink-magenta",
        Some(Colour::Cyan) => "ink-cyan",
        None if style.is_faint => "ink-faint",
        None => "ink",
    }
}

/// Returns where to cut `text` so that it has at most `limit` bytes.
pub(crate) fn end_of_part(text: &str, limit: usize) -> usize {
    if text.len() <= limit {
        return text.len();
    }
    let end = text.floor_char_boundary(limit);
    let nearby = text.floor_char_boundary(end.saturating_sub(LONGEST_LINE));
    text[nearby..end].rfind('\n').map_or(end, |at| nearby + at + 1)
}
