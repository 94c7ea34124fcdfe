//! Turns shell text into tokens, with tree-sitter.
//!
//! The grammar was made for editors. It recovers from errors, binds redirections differently from a shell, and is lax
//! about heredocs and the ends of words. So only the leaves of its tree are used, in the order of the text, and every
//! byte is checked: between two leaves there may be only blanks, and `word` reads each word again.

use std::ops::{ControlFlow, Range};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use crate::doubt::{self, Doubt};

/// The parser is fed this many bytes at a time, so that a lexer that reads the text over and over uses up its budget.
const CHUNK: usize = 64;
const MAX_CHUNKS: u32 = 50_000;
/// The parser reports once for every hundred of its steps.
const MAX_REPORTS: u32 = 1_000;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Token {
    Word(Range<usize>),
    /// A redirection's operator. The next token is its target.
    Redirect {
        descriptor: Option<u32>,
        operator: Range<usize>,
    },
    /// The text inside a substitution.
    Substitution(Range<usize>),
    And,
    Or,
    Pipe,
    Background,
    Semicolon,
    Newline,
    OpenSubshell,
    CloseSubshell,
    OpenGroup,
    CloseGroup,
}

/// The work that the parser may still do, for one script and all the scripts inside it.
pub(crate) struct Budget {
    chunks: u32,
    reports: u32,
}

impl Default for Budget {
    fn default() -> Self {
        Self { chunks: MAX_CHUNKS, reports: MAX_REPORTS }
    }
}

pub(crate) fn tokens(text: &str, budget: &mut Budget, doubt: &mut Doubt) -> Vec<Token> {
    if text.contains(|c: char| c.is_control() && c != '\n' && c != '\t') {
        doubt.raise(doubt::CONTROL_CHARACTER);
    }
    let Some(tree) = parse(text, budget) else {
        doubt.raise(doubt::TOO_COMPLEX);
        return Vec::new();
    };
    if tree.root_node().has_error() {
        doubt.raise(doubt::SYNTAX);
    }
    let mut lexer = Lexer { text, doubt, tokens: Vec::new(), position: 0, in_word: false, heredocs: Vec::new() };
    visit(tree.root_node(), |node| lexer.node(node));
    lexer.skip_blanks(text.len());
    if !lexer.heredocs.is_empty() {
        lexer.doubt.raise(doubt::SYNTAX);
    }
    lexer.tokens
}

fn parse(text: &str, budget: &mut Budget) -> Option<Tree> {
    // The grammar's C code passes characters to `isdigit`, which is defined only for bytes. So it gets only ASCII.
    let is_plain = |byte: u8| byte.is_ascii_graphic() || b" \t\n".contains(&byte);
    let mut ascii: Vec<u8> = text.bytes().map(|byte| if is_plain(byte) { byte } else { b'x' }).collect();
    // It also loses a lone `-` before a redirection, as in `git commit -F - <<'EOF'`.
    for (index, _) in text.match_indices(" - ") {
        ascii[index + 1] = b'x';
    }
    let mut input = |offset: usize, _| {
        budget.chunks = budget.chunks.saturating_sub(1);
        if budget.chunks == 0 {
            return &[][..];
        }
        ascii.get(offset..ascii.len().min(offset + CHUNK)).unwrap_or_default()
    };
    let mut progress = |_: &ParseState| {
        budget.reports = budget.reports.saturating_sub(1);
        if budget.reports == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let tree = parser.parse_with_options(&mut input, None, Some(ParseOptions::new().progress_callback(&mut progress)));
    if budget.chunks == 0 { None } else { tree }
}

/// Visits nodes in the order of the text, without recursion. `enter` says whether to visit a node's children.
fn visit(root: Node, mut enter: impl FnMut(Node) -> bool) {
    let mut cursor = root.walk();
    loop {
        if enter(cursor.node()) && cursor.goto_first_child() {
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return;
            }
        }
    }
}

struct Heredoc {
    delimiter: String,
    is_quoted: bool,
    strips_tabs: bool,
}

struct Lexer<'a> {
    text: &'a str,
    doubt: &'a mut Doubt,
    tokens: Vec<Token>,
    /// All text before this offset is accounted for.
    position: usize,
    /// The last token is a word that no blank has ended yet.
    in_word: bool,
    /// The bodies of these start after the next newline.
    heredocs: Vec<Heredoc>,
}

impl Lexer<'_> {
    /// Returns whether the node's children are still to be read.
    fn node(&mut self, node: Node) -> bool {
        let range = node.byte_range();
        match node.kind() {
            "heredoc_body" | "heredoc_end" => {
                self.heredoc_part(node);
                return false;
            }
            "if_statement"
            | "while_statement"
            | "for_statement"
            | "c_style_for_statement"
            | "case_statement"
            | "function_definition" => self.doubt.raise(doubt::COMPOUND),
            _ => {}
        }
        let is_one_word = matches!(
            node.kind(),
            "string" | "expansion" | "command_substitution" | "process_substitution" | "arithmetic_expansion"
        );
        if node.child_count() > 0 && !is_one_word {
            return true;
        }
        if range.is_empty() || node.kind() == "program" {
            return false;
        }
        let Some(leaf) = self.text.get(range.clone()) else {
            self.doubt.raise(doubt::SYNTAX);
            return false;
        };
        // The grammar sometimes counts the blanks before a leaf as a part of it.
        let start = range.end - leaf.trim_start_matches([' ', '\t', '\n']).len();
        self.skip_blanks(start);
        if start == range.end {
            return false;
        }
        if start < self.position {
            self.doubt.raise(doubt::SYNTAX);
            return false;
        }
        self.leaf(node, start..range.end);
        self.position = range.end;
        false
    }

    fn leaf(&mut self, node: Node, range: Range<usize>) {
        let leaf = &self.text[range.clone()];
        let token = match leaf {
            "&&" => Token::And,
            "||" => Token::Or,
            "|" | "|&" => Token::Pipe,
            "&" => Token::Background,
            ";" => Token::Semicolon,
            "(" => Token::OpenSubshell,
            ")" => Token::CloseSubshell,
            "{" if node.kind() == "{" => Token::OpenGroup,
            "}" if node.kind() == "}" => Token::CloseGroup,
            "<" | ">" | ">>" | ">|" | "<&" | ">&" | "<&-" | ">&-" | "&>" | "&>>" | "<<" | "<<-" | "<<<" => {
                Token::Redirect { descriptor: self.take_descriptor(leaf), operator: range.clone() }
            }
            _ if node.kind() == "comment" => return self.comment(range),
            _ => return self.word(node, range),
        };
        self.check_spacing(&token, range);
        self.tokens.push(token);
        self.in_word = false;
    }

    /// Doubts an operator that a shell would join with its neighbour, as in `((`, `{ls` or `<>`.
    fn check_spacing(&mut self, token: &Token, range: Range<usize>) {
        let next = self.text[range.end..].chars().next().unwrap_or(' ');
        let is_joined = match token {
            Token::OpenGroup => self.in_word || !" \t\n".contains(next),
            Token::CloseGroup => self.in_word || !" \t\n;&|)<>".contains(next),
            Token::OpenSubshell => self.in_word || next == '(',
            Token::CloseSubshell => false,
            Token::Redirect { .. } if self.text[range.clone()].ends_with("&-") => !" \t\n;&|)".contains(next),
            Token::Redirect { .. } => "<>&|(!".contains(next),
            _ => "<>&|;!".contains(next),
        };
        if is_joined || self.text[range.end..].starts_with("\\\n") {
            self.doubt.raise(doubt::SYNTAX);
        }
    }

    /// Takes back the word before a redirection if it is a file descriptor, such as the 2 in `2>x`.
    fn take_descriptor(&mut self, operator: &str) -> Option<u32> {
        let Some(Token::Word(range)) = self.tokens.last() else { return None };
        let word = self.text[range.clone()].replace("\\\n", "");
        if !self.in_word || !word.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        if word.len() > 1 || operator.starts_with('&') {
            self.doubt.raise(doubt::DIALECT);
        }
        self.tokens.pop();
        word.parse().ok()
    }

    fn comment(&mut self, range: Range<usize>) {
        let rest = &self.text[range.start..];
        let line = rest.split('\n').next().unwrap_or(rest);
        if self.in_word || line.len() != range.len() || !line.starts_with('#') {
            self.doubt.raise(doubt::SYNTAX);
        }
    }

    fn word(&mut self, node: Node, mut range: Range<usize>) {
        if let Some(Token::Redirect { operator, .. }) = self.tokens.last()
            && let operator @ ("<<" | "<<-") = &self.text[operator.clone()]
        {
            self.start_heredoc(range.clone(), operator == "<<-");
        }
        if self.in_word
            && let Some(Token::Word(before)) = self.tokens.pop()
        {
            range.start = before.start;
        }
        self.substitutions(node);
        self.tokens.push(Token::Word(range));
        self.in_word = true;
    }

    fn substitutions(&mut self, root: Node) {
        visit(root, |node| {
            if !matches!(node.kind(), "command_substitution" | "process_substitution") {
                return true;
            }
            let start = node.child(0).map_or(node.start_byte(), |opening| opening.end_byte());
            self.tokens.push(Token::Substitution(start..node.end_byte().saturating_sub(1)));
            false
        });
    }

    /// Accounts for the text up to `end`, which may hold only blanks, line continuations and the bodies of heredocs.
    fn skip_blanks(&mut self, end: usize) {
        while self.position < end {
            let rest = &self.text[self.position..];
            if rest.starts_with("\\\n") {
                self.position += 2;
                continue;
            }
            let Some(next) = rest.chars().next() else { return };
            self.position += next.len_utf8();
            self.in_word = false;
            if next == '\n' {
                self.tokens.push(Token::Newline);
                for heredoc in std::mem::take(&mut self.heredocs) {
                    self.skip_heredoc(&heredoc);
                }
            } else if next != ' ' && next != '\t' {
                self.doubt.raise(doubt::SYNTAX);
            }
        }
    }

    fn start_heredoc(&mut self, range: Range<usize>, strips_tabs: bool) {
        let written = &self.text[range.clone()];
        let unquote = |quote: char| written.strip_prefix(quote)?.strip_suffix(quote);
        let delimiter = unquote('\'').or(unquote('"')).or(written.strip_prefix('\\')).unwrap_or(written);
        let ends_here = self.text[range.end..].starts_with([' ', '\t', '\n']);
        if !ends_here || !crate::word::is_delimiter(delimiter) {
            self.doubt.raise(doubt::SYNTAX);
        }
        self.heredocs.push(Heredoc {
            delimiter: delimiter.to_owned(),
            is_quoted: delimiter.len() < written.len(),
            strips_tabs,
        });
    }

    fn skip_heredoc(&mut self, heredoc: &Heredoc) {
        for line in self.text[self.position..].split_inclusive('\n') {
            self.position += line.len();
            let mut line = line.strip_suffix('\n').unwrap_or(line);
            if heredoc.strips_tabs {
                line = line.trim_start_matches('\t');
            }
            if line == heredoc.delimiter {
                return;
            }
            if !heredoc.is_quoted && line.contains(['$', '`', '\\']) {
                self.doubt.raise(doubt::EXPANSION);
            }
        }
        self.doubt.raise(doubt::SYNTAX);
    }

    /// Checks that what the grammar takes for a heredoc lies in what a shell takes for one.
    fn heredoc_part(&mut self, node: Node) {
        if !self.heredocs.is_empty() {
            self.skip_blanks(node.start_byte());
        }
        if node.end_byte() > self.position {
            self.doubt.raise(doubt::SYNTAX);
        }
        self.substitutions(node);
    }
}
