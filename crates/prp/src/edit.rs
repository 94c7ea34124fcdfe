//! Makes a plan's bytes from its old bytes. No I/O. What a caller wrote never becomes a signal, a section or an answer.

use std::path::Path;

use crate::encoding::{self, Encoding};
use crate::parse::{ANSWER, candidates};
use crate::{Catalogue, Code, Error, Plan, parse};

const MAX_TEXT: usize = 32 << 10;

/// Who wrote a line, and when.
pub struct Author<'a> {
    pub role: &'a str,
    pub time: &'a str,
}

impl Author<'_> {
    fn sign(&self, text: &str) -> String {
        format!("{} | {:.100} | {}", plain(text), plain(self.role).replace('|', "/"), self.time)
    }
}

/// `text` on one line, with nothing that is a signal or that could hide the signals after it.
fn plain(text: &str) -> String {
    let words = text.split(|it: char| it.is_whitespace() || it.is_control()).filter(|word| !word.is_empty());
    let mut text = words.collect::<Vec<_>>().join(" ").replace("<!--", "<! --");
    for (at, code) in Vec::from_iter(candidates(&text)) {
        text.replace_range(at..at + 4, &format!("({code})"));
    }
    let has_pairs = text.matches('`').count().is_multiple_of(2) && !text.contains("``") && !text.contains("\\`");
    if has_pairs { text } else { text.replace('`', "'") }
}

fn require(what: &str, text: &str, limit: usize) -> Result<(), Error> {
    let fits = text.len() <= limit && !plain(text).is_empty();
    fits.then_some(()).ok_or_else(|| Error::Invalid(format!("{what} is needed, of at most {limit} bytes")))
}

/// The file's name and the text of a new plan.
pub fn new_plan(number: u64, title: &str, goal: &str) -> Result<(String, String), Error> {
    require("a title", title, 200)?;
    if goal.len() > MAX_TEXT {
        return Err(Error::Invalid(format!("a goal is at most {MAX_TEXT} bytes")));
    }
    let lower = title.to_lowercase();
    let words: Vec<_> = lower.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = format!("PRP-{number:03}-{:.50}", words.join("-"));
    let goal =
        Some(plain(goal)).filter(|goal| !goal.is_empty()).map(|goal| format!("> {goal}\n\n")).unwrap_or_default();
    Ok((
        format!("{}.md", name.trim_end_matches('-')),
        format!("# PRP-{number:03}: {}\n\n{goal}## progress\n", plain(title)),
    ))
}

/// A plan that is being edited.
struct Draft<'a> {
    bytes: &'a [u8],
    catalogue: &'a Catalogue,
    text: String,
    plan: Plan,
}

impl<'a> Draft<'a> {
    fn new(bytes: &'a [u8], catalogue: &'a Catalogue) -> Self {
        Self { bytes, catalogue, text: Encoding::of(bytes).decode(bytes), plan: parse(Path::new(""), bytes, catalogue) }
    }

    /// The last line of those that belong to the line `number`: the answers under it.
    fn end_of(&self, number: usize) -> usize {
        number + self.text.lines().skip(number).take_while(|line| line.trim_start().starts_with(ANSWER)).count()
    }

    /// Where `line` goes to be the latest progress line, and all that must be inserted there.
    fn latest(&self, line: &str) -> (usize, String) {
        let (Plan { sections, progress, .. }, lines) = (&self.plan, Vec::from_iter(self.text.lines()));
        let is_progress =
            |title: &str| title.split(|it: char| !it.is_alphabetic()).any(|word| word.eq_ignore_ascii_case("progress"));
        let section = sections.iter().rposition(|section| is_progress(&section.title)).map(|index| {
            let end = sections.get(index + 1).map_or(lines.len(), |next| next.line - 1);
            let is_content = |line: &&str| !line.trim_matches([' ', '\t', '-']).is_empty();
            (sections[index].line, lines[..end].iter().rposition(is_content).map_or(end, |last| last + 1))
        });
        let entry = progress.last().map(|entry| {
            let end = self.end_of(entry.line);
            end + lines
                .iter()
                .skip(end)
                .take_while(|line| line.starts_with([' ', '\t']) && !line.trim().is_empty())
                .count()
        });
        match (section, entry) {
            (Some((heading, end)), entry) if entry.is_none_or(|entry| entry < heading) => {
                (end, if end == heading { line.into() } else { format!("\n{line}") })
            }
            (_, Some(entry)) => (entry, line.into()),
            _ => {
                let gap = if lines.last().is_none_or(|last| last.trim().is_empty()) { "" } else { "\n" };
                (lines.len(), format!("{gap}## progress\n{line}"))
            }
        }
    }

    /// The bytes with `additions`, and what they read as. No signal may be lost, and only `added` gained.
    fn apply(&self, additions: &[(usize, String)], added: Option<Code>) -> Result<(Vec<u8>, Plan), Error> {
        let bytes = encoding::insert(self.bytes, additions);
        if bytes.len() as u64 > crate::MAX_FILE {
            return Err(Error::Conflict("it would be larger than 8 MiB; split it".into()));
        }
        let plan = parse(Path::new(""), &bytes, self.catalogue);
        let codes = |plan: &Plan, more: Option<Code>| {
            let mut codes: Vec<_> = plan.signals.iter().map(|signal| signal.code).chain(more).collect();
            codes.sort_unstable();
            codes
        };
        if codes(&plan, None) != codes(&self.plan, added) {
            let causes = "a code block or a comment is left open, or a link has the signal's name";
            return Err(Error::Conflict(format!(
                "the line would not be read as it is meant, because {causes}; mend that first"
            )));
        }
        Ok((bytes, plan))
    }
}

/// Adds a progress line after the last one.
pub fn add_progress(
    bytes: &[u8],
    catalogue: &Catalogue,
    code: Code,
    text: &str,
    author: &Author,
) -> Result<Vec<u8>, Error> {
    catalogue.require(code).map_err(Error::Invalid)?;
    require("a progress line's text", text, MAX_TEXT)?;
    let draft = Draft::new(bytes, catalogue);
    Ok(draft.apply(&[draft.latest(&format!("[{code}] {}", author.sign(text)))], Some(code))?.0)
}

/// Puts an answer under each signal that has one of these marks, and so resolves it. `None` when the plan has this answer
/// already.
pub fn add_answer(
    bytes: &[u8],
    catalogue: &Catalogue,
    marks: &[&str],
    text: &str,
    author: &Author,
) -> Result<Option<Vec<u8>>, Error> {
    let (draft, signed) = (Draft::new(bytes, catalogue), author.sign(text));
    let is_given = |text: &str| text.ends_with(author.time);
    let signals: Vec<_> = draft.plan.marked().filter(|(mark, _)| marks.contains(&&**mark)).map(|it| it.1).collect();
    let lines = Vec::from_iter(draft.text.lines());
    let mut additions = Vec::new();
    for signal in &signals {
        let end = draft.end_of(signal.line);
        if !lines[signal.line..end].iter().copied().any(is_given) {
            let line = lines[signal.line - 1];
            additions.push((
                end,
                format!("{}  {ANSWER}{}: {signed}", &line[..line.len() - line.trim_start().len()], signal.code),
            ));
        }
    }
    if signals.is_empty() {
        return Err(Error::Conflict("the signal's line is gone".into()));
    }
    (!additions.is_empty()).then(|| Ok(draft.apply(&additions, None)?.0)).transpose()
}
