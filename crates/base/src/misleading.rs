//! The characters that keep a person from seeing what they approve. Whoever shows one spells it out.
//!
//! The console's `terminal.js` names the same Unicode properties.

use icu_properties::props::{DefaultIgnorableCodePoint, Emoji, GeneralCategory};
use icu_properties::{CodePointMapData, CodePointSetData};

/// Unicode counts it as a symbol, though it looks like a space.
const BLANK_BRAILLE: char = '\u{2800}';

/// Whether a character steers a terminal, reorders the text around it, hides in it, or passes for a plain space.
pub fn misleads(character: char) -> bool {
    if character.is_ascii() {
        return character.is_control() && !matches!(character, '\n' | '\t');
    }
    let is_unseen = matches!(
        category(character),
        GeneralCategory::Control
            | GeneralCategory::Format
            | GeneralCategory::LineSeparator
            | GeneralCategory::ParagraphSeparator
    );
    is_unseen || is_space(character) || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(character)
}

/// The same for sentences that are only read, such as an agent's reply. There, other spaces are ordinary, and so is a
/// character that shapes the emoji or the letter before it.
pub fn misleads_in_prose(previous: Option<char>, character: char) -> bool {
    if !misleads(character) || is_space(character) {
        return false;
    }
    let Some(previous) = previous else { return true };
    let is_shaping = match character {
        '\u{fe0e}' | '\u{fe0f}' => CodePointSetData::new::<Emoji>().contains(previous),
        '\u{200c}' | '\u{200d}' => previous == '\u{fe0f}' || !(previous.is_ascii() || misleads(previous)),
        _ => false,
    };
    !is_shaping
}

fn is_space(character: char) -> bool {
    category(character) == GeneralCategory::SpaceSeparator || character == BLANK_BRAILLE
}

fn category(character: char) -> GeneralCategory {
    CodePointMapData::<GeneralCategory>::new().get(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled_out_in_prose(text: &str) -> usize {
        let previous = std::iter::once(None).chain(text.chars().map(Some));
        previous.zip(text.chars()).filter(|(previous, character)| misleads_in_prose(*previous, *character)).count()
    }

    #[test]
    fn what_can_not_be_seen_misleads_and_letters_of_any_script_do_not() {
        let hidden = "\x1b\r\u{85}\u{a0}\u{34f}\u{115f}\u{180e}\u{200d}\u{2028}\u{202e}\u{2800}\u{3164}\u{fe0f}\u{fff9}\u{e0100}";
        assert!(hidden.chars().all(misleads));
        assert!(!"a \t\né\u{301}文한ش🦀".chars().any(misleads));
    }

    #[test]
    fn prose_keeps_its_emoji_joiners_and_spaces_but_hides_nothing_behind_them() {
        assert_eq!(spelled_out_in_prose("⚠\u{fe0f} 👩\u{200d}💻 ❤\u{fe0f}\u{200d}🔥 می\u{200c}روم oui\u{a0}!"), 0);
        assert_eq!(spelled_out_in_prose("r\u{200d}m a\u{fe0f} ⚠\u{fe0f}\u{fe0f} é\u{200d}\u{200d} \u{3164}"), 5);
    }
}
