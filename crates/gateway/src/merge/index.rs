//! Ranks tools by how well they fit some words, with BM25. All of this blocks.

use bm25::{Embedder, EmbedderBuilder, Scorer, Tokenizer};
use heck::ToSnakeCase;
use rust_stemmers::{Algorithm, Stemmer};
use towline_wire::Object;

use crate::Item;

/// A word of a tool's name counts as often as this.
const NAME_WEIGHT: usize = 3;
/// How many characters of a description are read, and as many of all the other text.
const MAX_TEXT: usize = 4000;

/// These say nothing about a tool, but are too rare in terse descriptions for the ranking to find that out.
const FILLER: [&str; 30] = [
    "a", "an", "and", "are", "as", "at", "be", "by", "can", "do", "for", "from", "how", "i", "in", "is", "it", "me",
    "my", "of", "on", "or", "please", "s", "that", "the", "this", "to", "what", "with",
];

#[derive(Default)]
struct Words;

impl Tokenizer for Words {
    /// A word in camel case counts both whole and in parts, so `GitHub` is found by "github" and `listFiles` by "files".
    fn tokenize(&self, text: &str) -> Vec<String> {
        let mut words = Vec::new();
        for word in text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty()) {
            let parts = word.to_snake_case();
            if parts.contains('_') {
                words.extend(parts.split('_').map(String::from));
            }
            words.push(word.to_lowercase());
            // These scripts put no spaces between words, so each two neighbours stand for one.
            let characters: Vec<_> = word.chars().collect();
            let pairs = characters.windows(2).filter(|pair| pair.iter().all(is_of_unspaced_script));
            words.extend(pairs.map(String::from_iter));
        }
        words.retain(|word| !FILLER.contains(&word.as_str()));
        let stemmer = Stemmer::create(Algorithm::English);
        words.iter().map(|word| stemmer.stem(word).into_owned()).collect()
    }
}

/// These are Thai and Lao, the kana, and the Chinese characters.
fn is_of_unspaced_script(character: &char) -> bool {
    matches!(character, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

/// Returns all the words by which a tool is found.
pub(super) fn document(server: &str, tool: &Item) -> String {
    let definition = Object::or_empty(&tool.definition);
    let mut names = format!("{:.200} ", tool.name).repeat(NAME_WEIGHT) + server;
    let title = definition.string("title").or_else(|| definition.child("annotations").string("title"));
    names.extend([" ", &title.unwrap_or_default()]);
    for (parameter, _) in definition.child("inputSchema").child("properties").iter() {
        names.extend([" ", &parameter]);
    }
    let description = definition.string("description").unwrap_or_default();
    format!("{names:.MAX_TEXT$} {description:.MAX_TEXT$}")
}

pub(super) struct Index {
    embedder: Embedder<u64, Words>,
    scorer: Scorer<usize, u64>,
}

impl Index {
    pub(super) fn new(documents: &[String]) -> Self {
        let corpus: Vec<_> = documents.iter().map(String::as_str).collect();
        let embedder = EmbedderBuilder::<u64, Words>::with_tokenizer_and_fit_to_corpus(Words, &corpus).build();
        let mut scorer = Scorer::new();
        for (number, document) in corpus.iter().enumerate() {
            scorer.upsert(&number, embedder.embed(document));
        }
        Self { embedder, scorer }
    }

    /// Returns the numbers of the documents that share a word with `query`, best first. In a tie the earlier one wins.
    pub(super) fn rank(&self, query: &str) -> Vec<usize> {
        let mut matches = self.scorer.matches(&self.embedder.embed(query));
        matches.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.id.cmp(&b.id)));
        matches.into_iter().map(|found| found.id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_split_in_any_case_and_words_lose_their_endings() {
        let words = Words.tokenize("the listFiles of read_URLs.Größe");
        assert_eq!(words[..4], ["list", "file", "listfil", "read"]);
        assert!(words.contains(&"url".into()) && words.contains(&"größe".into()), "{words:?}");
        assert!(Words.tokenize("读取文件内容").contains(&"文件".into()));
    }
}
