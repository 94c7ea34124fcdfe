//! What a program printed for a terminal, as plain text with styles beside it.
//!
//! The text's colour, bold and faint are kept. A carriage return starts its line again, and every other escape sequence
//! is dropped.

use std::ops::Range;

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

/// These have the numbers that a terminal gives them. Black and white are left out, since a page may be either.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Colour {
    Red = 1,
    Green,
    Yellow,
    Blue,
    Magenta,
    Cyan,
}

impl Colour {
    fn basic(number: u16) -> Option<Self> {
        let all = [Self::Red, Self::Green, Self::Yellow, Self::Blue, Self::Magenta, Self::Cyan];
        all.get(usize::from(number).checked_sub(1)?).copied()
    }

    /// Returns the nearest to one of a terminal's 256 colours.
    fn indexed(index: u16) -> Option<Self> {
        match index {
            0..16 => Self::basic(index % 8),
            16..232 => Self::nearest([(index - 16) / 36, (index - 16) / 6 % 6, (index - 16) % 6]),
            _ => None,
        }
    }

    /// A basic colour's number has one bit each for red, green and blue.
    fn nearest([red, green, blue]: [u16; 3]) -> Option<Self> {
        let middle = red.max(green).max(blue).midpoint(red.min(green).min(blue));
        Self::basic(u16::from(red > middle) + 2 * u16::from(green > middle) + 4 * u16::from(blue > middle))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Style {
    pub colour: Option<Colour>,
    pub is_bold: bool,
    pub is_faint: bool,
}

#[derive(Default)]
pub struct Coloured {
    pub text: String,
    /// Each style holds from its byte of the text until the next.
    styles: Vec<(usize, Style)>,
}

impl Coloured {
    pub fn parse(printed: &str) -> Self {
        let mut reader = Reader::default();
        for line in printed.split('\n') {
            // Each line has a new parser, so that a sequence that is never closed hides no more than that line.
            let mut parser = Parser::<DefaultCharAccumulator>::new();
            for byte in line.bytes() {
                parser.advance(&mut reader, byte);
            }
            reader.end_line();
        }
        // The last piece had no line break after it.
        reader.read.text.pop();
        reader.read
    }

    /// Returns a part of the text, in pieces of one style each.
    pub fn pieces(&self, part: Range<usize>) -> Vec<(Style, &str)> {
        let first = self.styles.partition_point(|(from, _)| *from <= part.start);
        let mut style = self.styles[..first].last().map_or_else(Style::default, |(_, style)| *style);
        let mut start = part.start;
        let mut pieces = Vec::new();
        for (from, next_style) in self.styles[first..].iter().take_while(|(from, _)| *from < part.end) {
            pieces.push((style, &self.text[start..*from]));
            start = *from;
            style = *next_style;
        }
        pieces.push((style, &self.text[start..part.end]));
        pieces
    }
}

#[derive(Default)]
struct Reader {
    read: Coloured,
    style: Style,
    line_start: usize,
    /// The next character takes the place of the line so far.
    has_returned: bool,
}

impl Reader {
    fn end_line(&mut self) {
        self.read.text.push('\n');
        self.line_start = self.read.text.len();
        self.has_returned = false;
    }

    fn restyle(&mut self, params: &Params) {
        let mut groups = params.iter();
        while let Some(group) = groups.next() {
            match *group {
                [0] => self.style = Style::default(),
                [1] => self.style.is_bold = true,
                [2] => self.style.is_faint = true,
                [22] => self.style = Style { colour: self.style.colour, ..Style::default() },
                [code @ (30..=37 | 39 | 90..=97)] => self.style.colour = Colour::basic(code % 10),
                [38, 5, index] => self.style.colour = Colour::indexed(index),
                [38, 2, .., red, green, blue] => self.style.colour = Colour::nearest([red, green, blue]),
                // These are followed by a colour: of the text, its background or its underline.
                [layer @ (38 | 48 | 58)] => {
                    let mut next = || groups.next().and_then(|group| group.first().copied()).unwrap_or(0);
                    let colour =
                        if next() == 5 { Colour::indexed(next()) } else { Colour::nearest([next(), next(), next()]) };
                    if layer == 38 {
                        self.style.colour = colour;
                    }
                }
                _ => {}
            }
        }
    }
}

impl Perform for Reader {
    fn print(&mut self, character: char) {
        let Coloured { text, styles } = &mut self.read;
        if self.has_returned {
            self.has_returned = false;
            text.truncate(self.line_start);
            styles.truncate(styles.partition_point(|(from, _)| *from < self.line_start));
        }
        if styles.last().map_or_else(Style::default, |(_, style)| *style) != self.style {
            styles.push((text.len(), self.style));
        }
        text.push(character);
    }

    fn execute(&mut self, byte: u8) {
        const BELL: u8 = 7;
        match byte {
            b'\r' => self.has_returned = true,
            BELL => {}
            _ => self.print(byte.into()),
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], is_too_long: bool, action: u8) {
        if action == b'm' && intermediates.is_empty() && !is_too_long {
            self.restyle(params);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn colours(printed: &str) -> Vec<(Option<Colour>, String)> {
        let read = Coloured::parse(printed);
        read.pieces(0..read.text.len()).into_iter().map(|(style, text)| (style.colour, text.into())).collect()
    }

    #[test]
    fn every_way_to_say_red_is_red_and_a_background_is_not() {
        for red in ["31", "1;91", "38;5;196", "38:5:9", "38;2;200;40;30", "38:2::200:40:30", "48;5;32;31"] {
            assert_eq!(
                colours(&format!("\x1b[{red}ma\nb\x1b[mc")),
                [(Some(Colour::Red), "a\nb".into()), (None, "c".into())]
            );
        }
        assert_eq!(colours("\x1b[48;2;31;31;31ma"), [(None, "a".into())]);
    }

    #[test]
    fn a_line_is_overwritten_after_a_return_and_an_open_sequence_hides_only_its_own_line() {
        assert_eq!(Coloured::parse("a\r\n\x1b[32m10%\r100%\r\n\x1b]0;title\nlast\x1b[2K").text, "a\n100%\n\nlast");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_escape_is_left_and_the_pieces_of_any_part_are_that_part(
            printed in r"(\x1b|\x1b\[|\x1b\]|[0-9]{1,3}|38;|;|:|m|\x1b\[3[0-7]m|\r|\n|\x07|é|🦀| ){0,24}",
            from: prop::sample::Index,
        ) {
            let read = Coloured::parse(&printed);
            prop_assert!(!read.text.contains(['\x1b', '\r']));
            let start = read.text.floor_char_boundary(from.index(read.text.len() + 1));
            let joined: String = read.pieces(start..read.text.len()).into_iter().map(|(_, text)| text).collect();
            prop_assert_eq!(joined, &read.text[start..]);
        }

        #[test]
        fn text_with_no_escape_stays_as_it_is(printed in r"[^\x1b\r\x07\x7f]{0,40}") {
            prop_assert_eq!(Coloured::parse(&printed).text, printed);
        }
    }
}
