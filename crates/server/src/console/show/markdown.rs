//! An agent's markdown. Every tag here is one of ours: its HTML stays text, it loads no image, and only a web or mail
//! address becomes a link.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event, Options, Parser, Tag};

use super::{prose, text};

/// Deeper elements lose their tags, since a browser would stop nesting them.
const MAX_DEPTH: usize = 32;

const LINK_SCHEMES: [&str; 3] = ["https://", "http://", "mailto:"];

pub(crate) fn markdown(source: &str) -> Markup {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut writer = Writer::default();
    for event in Parser::new_ext(source, options) {
        writer.write(event);
    }
    html! { div.prose { (PreEscaped(writer.html)) } }
}

#[derive(Default)]
struct Writer {
    html: String,
    /// What closes each element that is open, with the innermost last.
    closings: Vec<String>,
    in_table_head: bool,
    in_code_block: bool,
}

impl Writer {
    fn write(&mut self, event: Event) {
        let html = match event {
            Event::Start(tag) => self.open(&tag),
            Event::End(_) => self.close(),
            Event::Text(content) if !self.in_code_block => prose(&content).into_string(),
            Event::Text(content) | Event::Html(content) | Event::InlineHtml(content) => text(&content).into_string(),
            Event::Code(content) => html! { code { (text(&content)) } }.into_string(),
            Event::SoftBreak | Event::HardBreak => "<br>".into(),
            Event::Rule => "<hr>".into(),
            Event::TaskListMarker(true) => "☑ ".into(),
            Event::TaskListMarker(false) => "☐ ".into(),
            _ => return,
        };
        self.html += &html;
    }

    fn open(&mut self, tag: &Tag) -> String {
        self.in_code_block = matches!(tag, Tag::CodeBlock(_));
        match tag {
            Tag::TableHead => self.in_table_head = true,
            Tag::TableRow => self.in_table_head = false,
            _ => {}
        }
        let element = if self.closings.len() < MAX_DEPTH { self.element(tag) } else { Element::default() };
        self.closings.push(element.closing);
        element.opening
    }

    fn close(&mut self) -> String {
        self.in_code_block = false;
        self.closings.pop().unwrap_or_default()
    }

    fn element(&self, tag: &Tag) -> Element {
        match tag {
            Tag::Paragraph => Element::new("p"),
            Tag::Heading { .. } => Element::with_attributes("p", "class=\"title\""),
            Tag::BlockQuote(_) => Element::new("blockquote"),
            Tag::CodeBlock(_) | Tag::HtmlBlock => Element::new("pre"),
            Tag::List(Some(start)) => Element::with_attributes("ol", &format!("start=\"{start}\"")),
            Tag::List(None) => Element::new("ul"),
            Tag::Item => Element::new("li"),
            Tag::Table(_) => Element::table(),
            Tag::TableHead | Tag::TableRow => Element::new("tr"),
            Tag::TableCell if self.in_table_head => Element::new("th"),
            Tag::TableCell => Element::new("td"),
            Tag::Emphasis => Element::new("em"),
            Tag::Strong => Element::new("strong"),
            Tag::Strikethrough => Element::new("del"),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => Element::link(dest_url),
            _ => Element::default(),
        }
    }
}

/// The HTML before and after an element's content.
#[derive(Default)]
struct Element {
    opening: String,
    closing: String,
}

impl Element {
    fn new(name: &str) -> Self {
        Self { opening: format!("<{name}>"), closing: format!("</{name}>") }
    }

    /// The `attributes` must be escaped already.
    fn with_attributes(name: &str, attributes: &str) -> Self {
        Self { opening: format!("<{name} {attributes}>"), closing: format!("</{name}>") }
    }

    /// A table that is wider than the page scrolls in its box, so that no word has to be broken.
    fn table() -> Self {
        let opening = "<div class=\"table\" tabindex=\"0\" role=\"group\" aria-label=\"Table\"><table>";
        Self { opening: opening.into(), closing: "</table></div>".into() }
    }

    /// An address that may not become a link follows its text, in brackets.
    fn link(url: &str) -> Self {
        if !LINK_SCHEMES.iter().any(|scheme| url.starts_with(scheme)) {
            return Self { opening: String::new(), closing: html! { " (" (text(url)) ")" }.into_string() };
        }
        let url = html! { (url) }.into_string();
        let attributes = format!("href=\"{url}\" title=\"{url}\" target=\"_blank\" rel=\"noopener noreferrer\"");
        Self::with_attributes("a", &attributes)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_a_web_address_becomes_a_link() {
        let shown = markdown("**a** [b](javascript:c) ![d](https://e/\"f)").into_string();
        assert!(shown.contains("<strong>a</strong> b (javascript:c) <a href=\"https://e/&quot;f\""), "{shown}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_source_brings_a_tag_or_a_target_of_its_own(
            source in r#"(<x>|<x |</x>|<!--|\[a\]\(|!\[a\]\(|\)|javascript:|https://|<|>|"|&quot;|&lt;|`|```|\n|\|-\||- |\*| ){0,16}"#
        ) {
            let shown = markdown(&source).into_string();
            for tag in shown.split('<').skip(1).map(|rest| rest.split('>').next().unwrap()) {
                prop_assert!(!tag.trim_start_matches('/').starts_with(['x', '!']), "{}", shown);
                prop_assert!(!tag.contains("href") || (tag.starts_with("a href=\"https://") && tag.matches('"').count() == 8), "{}", shown);
            }
        }
    }
}
