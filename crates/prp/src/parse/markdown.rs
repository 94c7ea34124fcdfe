//! What only a markdown parser can tell: where the headings are, and what is code, a comment or a link.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

/// Raw HTML between one of these openings and its closing is not the plan's text.
const HIDING_HTML: [(&str, &str); 3] = [("<!--", "-->"), ("<pre", "</pre>"), ("<code", "</code>")];

/// The parser's tree is up to seventy times the size of its text, which is over 500 MiB for the largest plan. So a plan
/// that is larger than this is read in slices. A link's definition then counts only in its own slice.
const SLICE_SIZE: usize = 512 << 10;

#[derive(Debug, PartialEq, Eq)]
struct Heading {
    start: usize,
    level: u8,
}

/// Each list is in the order of the text, and each place is a byte of it.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Layout {
    headings: Vec<Heading>,
    /// These are front matter, code blocks, comments and link definitions.
    blocks: Vec<Range<usize>>,
    /// These are code, links and tags within a paragraph.
    spans: Vec<Range<usize>>,
    /// A block lacks its end, and so lasts to the end of the file.
    pub(super) is_left_open: bool,
}

/// The last outermost block or list item of a slice. The slice's end may have cut it.
struct LastBlock {
    start: usize,
    /// It ends in code or HTML.
    hides_text: bool,
}

/// Returns how many bytes at the start of `text` are front matter.
fn front_matter_length(text: &str) -> usize {
    let mut lines = text.split_inclusive('\n').peekable();
    let Some(first) = lines.next() else { return 0 };
    let fence = first.trim_end();
    if !matches!(fence, "---" | "+++") {
        return 0;
    }
    // A rule at the top of a plan looks the same, but is not followed by a key.
    let has_key = lines.peek().is_some_and(|line| line.contains([':', '=']) && !line.starts_with(['#', '[']));
    if !has_key {
        return 0;
    }
    let mut length = first.len();
    for line in lines {
        length += line.len();
        if line.trim_end() == fence || line.trim_end() == "..." {
            return length;
        }
    }
    0
}

fn containing(ranges: &[Range<usize>], at: usize) -> Option<&Range<usize>> {
    let next = ranges.partition_point(|range| range.end <= at);
    ranges.get(next).filter(|range| range.start <= at)
}

/// Adds `range`, unless it starts inside the one before.
fn push_outermost(ranges: &mut Vec<Range<usize>>, range: Range<usize>) {
    if ranges.last().is_none_or(|last| last.end <= range.start) {
        ranges.push(range);
    }
}

/// Returns the start of the last line that begins after the start of `range` and no later than its end.
fn last_line_start(text: &str, range: Range<usize>) -> Option<usize> {
    let newline = text[range.clone()].rfind('\n')?;
    Some(range.start + newline + 1)
}

/// Returns where a slice of at most `size` bytes ends. That is after a whole line, if it holds one.
fn slice_end(text: &str, start: usize, size: usize) -> usize {
    let limit = text.floor_char_boundary(start + size);
    if limit == text.len() {
        return limit;
    }
    last_line_start(text, start..limit).unwrap_or(limit)
}

impl Layout {
    pub(super) fn of(text: &str) -> Self {
        Self::in_slices(text, SLICE_SIZE)
    }

    /// Each slice begins with the last block of the one before, which may have been cut.
    fn in_slices(text: &str, usual_size: usize) -> Self {
        let mut layout = Self::default();
        let mut start = front_matter_length(text);
        layout.blocks.push(0..start);
        let mut size = usual_size;
        while start < text.len() {
            let end = slice_end(text, start, size);
            let last_block = layout.add_slice(text, start..end);
            if end == text.len() {
                break;
            }
            if let Some(restart) = last_line_start(text, start..last_block.start) {
                layout.forget_from(restart);
                start = restart;
                size = usual_size;
            } else if last_block.hides_text {
                // One block fills the slice. What hides text must be read whole, and costs little.
                layout.forget_from(start);
                size *= 2;
            } else {
                start = end;
                size = usual_size;
            }
        }
        layout
    }

    fn forget_from(&mut self, at: usize) {
        self.headings.retain(|heading| heading.start < at);
        self.blocks.retain(|range| range.start < at);
        self.spans.retain(|range| range.start < at);
    }

    fn add_slice(&mut self, text: &str, slice: Range<usize>) -> LastBlock {
        let in_text = |range: &Range<usize>| slice.start + range.start..slice.start + range.end;
        let mut last_block = LastBlock { start: slice.start, hides_text: false };
        let mut depth = 0;
        let mut open_code_tag = None;
        let mut events = Parser::new_ext(&text[slice.clone()], Options::empty()).into_offset_iter();
        for (event, range) in events.by_ref() {
            let range = in_text(&range);
            match event {
                Event::Start(tag) => {
                    if depth == 0 || (depth == 1 && tag == Tag::Item) {
                        last_block = LastBlock { start: range.start, hides_text: false };
                    }
                    if matches!(tag, Tag::CodeBlock(_) | Tag::HtmlBlock) && (depth == 0 || range.end == slice.end) {
                        last_block.hides_text = true;
                    }
                    depth += 1;
                    self.add_element(text, tag, range);
                }
                Event::End(_) => depth -= 1,
                Event::InlineHtml(html) if html.starts_with("<!--") => push_outermost(&mut self.blocks, range),
                Event::InlineHtml(html) if html.starts_with("<code") => open_code_tag = Some(range.start),
                Event::InlineHtml(html) if html.starts_with("</code") => {
                    let start = open_code_tag.take().unwrap_or(range.start);
                    push_outermost(&mut self.spans, start..range.end);
                }
                Event::Code(_) | Event::InlineHtml(_) => push_outermost(&mut self.spans, range),
                _ => {}
            }
        }
        for (_, definition) in events.reference_definitions().iter() {
            self.blocks.push(in_text(&definition.span));
        }
        self.blocks.sort_by_key(|range| (range.start, range.end));
        last_block
    }

    fn add_element(&mut self, text: &str, tag: Tag, range: Range<usize>) {
        match tag {
            Tag::Heading { level, .. } => self.headings.push(Heading { start: range.start, level: level as u8 }),
            Tag::CodeBlock(kind) => {
                let is_fenced = matches!(kind, CodeBlockKind::Fenced(_));
                let is_closed = text[range.clone()].trim_end().ends_with(['`', '~']);
                if is_fenced && !is_closed && range.end == text.len() {
                    self.is_left_open = true;
                }
                push_outermost(&mut self.blocks, range);
            }
            Tag::HtmlBlock => self.add_html_block(text, range),
            Tag::Link { .. } | Tag::Image { .. } => push_outermost(&mut self.spans, range),
            _ => {}
        }
    }

    /// Adds the parts of a block of HTML that hide their text.
    fn add_html_block(&mut self, text: &str, block: Range<usize>) {
        let mut searched = block.start;
        while let Some(distance) = text[searched..block.end].find('<') {
            let start = searched + distance;
            let rest = &text[start..block.end];
            let Some((_, closing)) = HIDING_HTML.iter().find(|(opening, _)| rest.starts_with(opening)) else {
                searched = start + 1;
                continue;
            };
            let end = match rest.find(closing) {
                Some(length) => start + length + closing.len(),
                None => block.end,
            };
            if end == text.len() && !text.ends_with(closing) {
                self.is_left_open = true;
            }
            push_outermost(&mut self.blocks, start..end);
            searched = end;
        }
    }

    /// Returns the level of the heading that starts at `at`.
    pub(super) fn heading_level(&self, at: usize) -> Option<u8> {
        let index = self.headings.binary_search_by_key(&at, |heading| heading.start).ok()?;
        Some(self.headings[index].level)
    }

    pub(super) fn in_block(&self, at: usize) -> bool {
        containing(&self.blocks, at).is_some()
    }

    /// Returns the start of the span that `at` lies in.
    pub(super) fn span_start(&self, at: usize) -> Option<usize> {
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
