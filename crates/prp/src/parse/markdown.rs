//! What only a markdown parser can tell: where the headings are, and what is code, a comment or a link.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

/// Raw HTML whose content is not the plan's text.
const HIDING: [(&str, &str); 3] = [("<!--", "-->"), ("<pre", "</pre>"), ("<code", "</code>")];

/// The parser's tree is up to seventy times the size of its text, so a larger plan is read in slices. A link's
/// definition then counts only in its own.
const SLICE: usize = 512 << 10;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Layout {
    /// Where each starts, and its level.
    headings: Vec<(usize, u8)>,
    /// Front matter, code blocks, comments and link definitions.
    blocks: Vec<Range<usize>>,
    /// Code, links and tags within a paragraph.
    spans: Vec<Range<usize>>,
    /// A block lacks its end, and so lasts to the end of the file.
    pub(super) is_left_open: bool,
}

/// How many bytes at the start of `text` are front matter.
fn front_matter(text: &str) -> usize {
    let mut lines = text.split_inclusive('\n');
    let Some(first) = lines.next().filter(|line| matches!(line.trim_end(), "---" | "+++")) else { return 0 };
    let mut length = first.len();
    for (number, line) in lines.enumerate() {
        length += line.len();
        match line.trim_end() {
            // A rule at the top of a plan looks the same, but is not followed by a key.
            line if number == 0 && (!line.contains([':', '=']) || line.starts_with(['#', '['])) => return 0,
            line if line == first.trim_end() || line == "..." => return length,
            _ => {}
        }
    }
    0
}

fn containing(ranges: &[Range<usize>], at: usize) -> Option<&Range<usize>> {
    ranges.get(ranges.partition_point(|range| range.end <= at)).filter(|range| range.start <= at)
}

/// Leaves out a range that lies in the one before.
fn add(ranges: &mut Vec<Range<usize>>, range: Range<usize>) {
    if ranges.last().is_none_or(|last| last.end <= range.start) {
        ranges.push(range);
    }
}

impl Layout {
    pub(super) fn of(text: &str) -> Self {
        Self::in_slices(text, SLICE)
    }

    /// Each slice begins with the last block of the one before, which may have been cut.
    fn in_slices(text: &str, usual: usize) -> Self {
        let (mut start, mut layout, mut size) = (front_matter(text), Self::default(), usual);
        layout.blocks.push(0..start);
        while start < text.len() {
            let cut = text.floor_char_boundary(start + size);
            let end = text[start..cut].rfind('\n').filter(|_| cut < text.len()).map_or(cut, |at| start + at + 1);
            let (last, is_hiding) = layout.add_slice(text, start..end);
            let again = text[start..last].rfind('\n').map_or(start, |at| start + at + 1);
            if end == text.len() || (again == start && !is_hiding) {
                (start, size) = (end, usual);
                continue;
            }
            layout.headings.retain(|(at, _)| *at < again);
            layout.blocks.retain(|range| range.start < again);
            layout.spans.retain(|range| range.start < again);
            // What hides text must be read whole, and costs little.
            (start, size) = (again, if again == start { 2 * size } else { usual });
        }
        layout
    }

    /// Returns where the slice's last outermost block or item starts, and whether that ends in code or HTML.
    fn add_slice(&mut self, text: &str, Range { start, end }: Range<usize>) -> (usize, bool) {
        let (mut code, mut depth, mut last) = (None, 0, (start, false));
        let mut events = Parser::new_ext(&text[start..end], Options::empty()).into_offset_iter();
        for (event, range) in events.by_ref() {
            let range = start + range.start..start + range.end;
            match &event {
                Event::Start(tag) => {
                    if depth == 0 || (depth == 1 && *tag == Tag::Item) {
                        last = (range.start, false);
                    }
                    last.1 |= matches!(tag, Tag::CodeBlock(_) | Tag::HtmlBlock) && (depth == 0 || range.end == end);
                    depth += 1;
                }
                Event::End(_) => depth -= 1,
                _ => {}
            }
            match event {
                Event::Start(Tag::Heading { level, .. }) => self.headings.push((range.start, level as u8)),
                Event::Start(Tag::CodeBlock(kind)) => {
                    let is_closed = text[range.clone()].trim_end().ends_with(['`', '~']);
                    self.is_left_open |=
                        matches!(kind, CodeBlockKind::Fenced(_)) && range.end == text.len() && !is_closed;
                    add(&mut self.blocks, range);
                }
                Event::Start(Tag::HtmlBlock) => self.hide_html(text, range),
                Event::InlineHtml(tag) if tag.starts_with("<!--") => add(&mut self.blocks, range),
                Event::InlineHtml(tag) if tag.starts_with("<code") => code = Some(range.start),
                Event::InlineHtml(tag) if tag.starts_with("</code") => {
                    add(&mut self.spans, code.take().unwrap_or(range.start)..range.end)
                }
                Event::Code(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. } | Tag::Image { .. }) => {
                    add(&mut self.spans, range)
                }
                _ => {}
            }
        }
        let definitions = events.reference_definitions().iter();
        self.blocks.extend(definitions.map(|(_, it)| start + it.span.start..start + it.span.end));
        self.blocks.sort_by_key(|range| (range.start, range.end));
        last
    }

    fn hide_html(&mut self, text: &str, Range { mut start, end }: Range<usize>) {
        while let Some(at) = text[start..end].find('<').map(|found| start + found) {
            let closing = HIDING.iter().find(|(opening, _)| text[at..end].starts_with(opening)).map(|it| it.1);
            start = closing.map_or(at + 1, |closing| {
                text[at..end].find(closing).map_or(end, |length| at + length + closing.len())
            });
            self.is_left_open |= start == text.len() && closing.is_some_and(|closing| !text.ends_with(closing));
            closing.inspect(|_| add(&mut self.blocks, at..start));
        }
    }

    /// The level of the heading that starts at `at`.
    pub(super) fn heading(&self, at: usize) -> Option<u8> {
        self.headings.binary_search_by_key(&at, |(start, _)| *start).ok().map(|index| self.headings[index].1)
    }

    pub(super) fn in_block(&self, at: usize) -> bool {
        containing(&self.blocks, at).is_some()
    }

    /// Where the span that `at` lies in starts.
    pub(super) fn span(&self, at: usize) -> Option<usize> {
        containing(&self.spans, at).map(|range| range.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_of_any_size_give_the_layout_of_the_whole() {
        let fence = format!("```\n{}```\n", "# no heading\n\n[bb]\n".repeat(20));
        let comment = format!("<!--\n{}-->\n", "[tr]\n\n".repeat(30));
        let items = "- [ ] `[bb]` é\n  more\n".repeat(20);
        let quoting = format!("- a log:\n  ```\n{}  ```\n", "  [bb] quoted\n".repeat(20));
        let text =
            ["# Title\n\n", &fence, &quoting, &items, "\nSection\n---\n", &comment, "## End\n```\nopen\n"].concat();
        for size in 48..text.len() {
            assert_eq!(Layout::in_slices(&text, size), Layout::of(&text), "{size}");
        }
    }
}
