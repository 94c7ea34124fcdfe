//! A unified diff, line by line.

use std::ops::Range;

use maud::{Markup, html};

use crate::console::show;

pub(crate) fn diff(changes: &str) -> Markup {
    diff_part(changes, 0..changes.len())
}

pub(crate) fn diff_part(changes: &str, part: Range<usize>) -> Markup {
    let mut reader = DiffReader::default();
    // Only the lines before it tell whether the part starts inside a hunk.
    for line in changes[..part.start].split_terminator('\n') {
        reader.render(line);
    }
    html! {
        div.diff {
            @if changes.is_empty() { span.hunk { "The same as the current file" } }
            @for line in changes[part].split_terminator('\n') { (reader.render(line)) }
        }
    }
}

#[derive(Default)]
struct DiffReader<'a> {
    /// How many lines the hunk has left, in the old and the new file together. A changed line may look like a file's
    /// header, so only this count tells them apart.
    hunk_lines: usize,
    old_name: &'a str,
}

impl<'a> DiffReader<'a> {
    fn render(&mut self, line: &'a str) -> Markup {
        if self.hunk_lines == 0 {
            if let Some(name) = line.strip_prefix("--- ") {
                self.old_name = name;
                return html! { span.file { (show::text(name)) } };
            }
            if let Some(name) = line.strip_prefix("+++ ") {
                let is_renamed = name != self.old_name && name != "proposed";
                return html! { @if is_renamed { span.file { (show::text(name)) } } };
            }
        }
        let text = show::text(line);
        match line.chars().next() {
            Some('@') => {
                self.hunk_lines = line.split(' ').skip(1).take(2).map(range_length).sum();
                html! { span.hunk { (text) } }
            }
            Some('+') => {
                self.hunk_lines = self.hunk_lines.saturating_sub(1);
                html! { ins { (text) } }
            }
            Some('-') => {
                self.hunk_lines = self.hunk_lines.saturating_sub(1);
                html! { del { (text) } }
            }
            Some(' ') => {
                // A line of context is in both files.
                self.hunk_lines = self.hunk_lines.saturating_sub(2);
                html! { span { (text) } }
            }
            _ => html! { span { (text) } },
        }
    }
}

/// How many lines a hunk's range, such as `-12,3`, covers.
fn range_length(range: &str) -> usize {
    match range.split_once(',') {
        Some((_start, length)) => length.parse().unwrap_or(0),
        None => 1,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_file_of_a_diff_has_its_header_and_a_changed_line_never_passes_for_one() {
        let shown =
            super::diff("--- a\n+++ a\n@@ -1,2 +1 @@\n x\n--- y\n--- b\n+++ b\n@@ -0,0 +1 @@\n+++ z\n").into_string();
        assert_eq!(shown.matches("\"file\"").count(), 2);
        assert!(
            shown.contains("<del>--- y</del><span class=\"file\">b</span>") && shown.contains("<ins>+++ z"),
            "{shown}"
        );
    }
}
