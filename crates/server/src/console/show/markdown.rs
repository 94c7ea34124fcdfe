//! An agent's markdown. Every tag here is one of ours: its HTML stays text, it loads no image, and only a web or mail
//! address becomes a link.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event, Options, Parser, Tag};

use super::{prose, text};

/// Deeper elements lose their tags, since a browser would stop nesting them.
const DEPTH: usize = 32;

/// What opens an element, and what closes it.
fn tags(tag: &Tag, in_head: bool) -> (String, String) {
    let plain = |name: &str| (format!("<{name}>"), format!("</{name}>"));
    match tag {
        Tag::Paragraph => plain("p"),
        Tag::Heading { .. } => ("<p class=\"title\">".into(), "</p>".into()),
        Tag::BlockQuote(_) => plain("blockquote"),
        Tag::CodeBlock(_) | Tag::HtmlBlock => plain("pre"),
        Tag::List(Some(start)) => (format!("<ol start=\"{start}\">"), "</ol>".into()),
        Tag::List(None) => plain("ul"),
        Tag::Item => plain("li"),
        Tag::Table(_) => plain("table"),
        Tag::TableHead | Tag::TableRow => plain("tr"),
        Tag::TableCell => plain(if in_head { "th" } else { "td" }),
        Tag::Emphasis => plain("em"),
        Tag::Strong => plain("strong"),
        Tag::Strikethrough => plain("del"),
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
            if ["https://", "http://", "mailto:"].iter().any(|scheme| dest_url.starts_with(scheme)) {
                let url = html! { (dest_url) }.into_string();
                (
                    format!("<a href=\"{url}\" title=\"{url}\" target=\"_blank\" rel=\"noopener noreferrer\">"),
                    "</a>".into(),
                )
            } else {
                (String::new(), html! { " (" (text(dest_url)) ")" }.into_string())
            }
        }
        _ => Default::default(),
    }
}

pub(crate) fn markdown(source: &str) -> Markup {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut written, mut open, mut in_head) = (String::new(), Vec::new(), false);
    let mut in_code = false;
    for event in Parser::new_ext(source, options) {
        if matches!(event, Event::Start(_) | Event::End(_)) {
            in_code = matches!(event, Event::Start(Tag::CodeBlock(_)));
        }
        written += &match event {
            Event::Start(tag) => {
                in_head = matches!(tag, Tag::TableHead) || (in_head && !matches!(tag, Tag::TableRow));
                let (opening, closing) = if open.len() < DEPTH { tags(&tag, in_head) } else { Default::default() };
                open.push(closing);
                opening
            }
            Event::End(_) => open.pop().unwrap_or_default(),
            Event::Text(it) if !in_code => prose(&it).into_string(),
            Event::Text(it) | Event::Html(it) | Event::InlineHtml(it) => text(&it).into_string(),
            Event::Code(it) => html! { code { (text(&it)) } }.into_string(),
            Event::SoftBreak | Event::HardBreak => "<br>".into(),
            Event::Rule => "<hr>".into(),
            Event::TaskListMarker(ticked) => if ticked { "☑ " } else { "☐ " }.into(),
            _ => String::new(),
        };
    }
    html! { div.prose { (PreEscaped(written)) } }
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
