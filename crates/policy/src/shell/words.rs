//! Reads the words of a parsed command line: their quoting and their expansions.

use tree_sitter::Node;

use super::documents::Document;
use super::parse::parse;
use super::syntax::{Piece, Unreadable, Word, is_name, is_name_char};

const QUOTING: Unreadable = "unusual quoting";
const EXPANSION: Unreadable = "an unusual expansion";
const TEST: Unreadable = "an unusual test";

/// The text that a tree was parsed from.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub(super) text: &'a str,
    pub(super) documents: &'a [Document<'a>],
}

/// Where a stretch of text stands, which decides what is special in it.
#[derive(Clone, Copy, PartialEq)]
enum Setting {
    Bare,
    /// A `case` pattern, or the right side of a comparison in `[[ ]]`.
    Pattern,
    Quotes,
}

pub(super) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    if node.child_count() == 0 { Vec::new() } else { node.children(&mut node.walk()).collect() }
}

pub(super) fn literal(text: &str) -> Word {
    vec![Piece::Text { text: text.into(), quoted: true }]
}

impl<'a> Source<'a> {
    pub(super) fn slice(self, start: usize, end: usize) -> Result<&'a str, Unreadable> {
        self.text.get(start..end).ok_or(QUOTING)
    }

    pub(super) fn text(self, node: Node) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    pub(super) fn word(self, node: Node) -> Result<Word, Unreadable> {
        let mut word = Word::new();
        self.pieces(node, false, &mut word)?;
        let mut last = node;
        while let Some(next) = self.second_half(last) {
            let mut tail = Word::new();
            self.pieces(next, false, &mut tail)?;
            let rest = self.slice(next.start_byte(), self.text.len())?;
            let name = &rest[..rest.find(|c| !is_name_char(c)).unwrap_or(rest.len())];
            let Some(Piece::Text { text, quoted: false }) = tail.first_mut() else { return Err(EXPANSION) };
            *text = text.strip_prefix(name).ok_or(EXPANSION)?.into();
            word.push(Piece::Variable { name: name.into(), quoted: false });
            word.append(&mut tail);
            last = next;
        }
        Ok(word)
    }

    /// The grammar cuts an argument such as `$a/$b/c` in two, after its second `$`.
    pub(super) fn second_half<'t>(self, node: Node<'t>) -> Option<Node<'t>> {
        let is_cut = node.kind() == "concatenation"
            && self.text(node).ends_with('$')
            && children(node).last()?.kind() == "$"
            && node.parent()?.kind() == "command";
        let next = is_cut.then(|| node.next_sibling())??;
        let starts_name = self.text(next).starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        (starts_name && next.start_byte() == node.end_byte()).then_some(next)
    }

    fn pieces(self, node: Node, quoted: bool, word: &mut Word) -> Result<(), Unreadable> {
        // Inside quotes, the grammar counts the blanks before an expansion as part of it.
        let text = if quoted { self.text(node).trim_start() } else { self.text(node) };
        let (start, end) = (node.end_byte() - text.len(), node.end_byte());
        let parts = children(node);
        match node.kind() {
            "command_name" | "concatenation" => {
                parts.into_iter().try_for_each(|part| self.pieces(part, quoted, word))?;
            }
            "$" if node.next_sibling().is_none()
                && node.parent().is_some_and(|word| self.second_half(word).is_some()) => {}
            "raw_string" => word.extend(literal(enclosed(text, "'", "'")?)),
            "ansi_c_string" => word.push(ansi_c(enclosed(text, "$'", "'")?)?),
            "string" => {
                enclosed(text, "\"", "\"")?;
                word.extend(literal(""));
                self.interpolated(start + 1, end - 1, &parts, word)?;
            }
            "simple_expansion" => {
                let name = enclosed(text, "$", "")?;
                let whole = is_name(name) && !self.slice(end, self.text.len())?.starts_with(is_name_char);
                if !whole && (name.len() != 1 || is_name(name)) {
                    return Err(EXPANSION);
                }
                word.push(parameter(name, quoted)?);
            }
            "expansion" => word.push(parameter(enclosed(text, "${", "}")?, quoted)?),
            "command_substitution" if text.starts_with('`') => {
                // Bash finds the closing backtick before it reads any quotes, and unescapes what is inside.
                let inner = enclosed(text, "`", "`")?;
                if inner.contains(['`', '\\']) {
                    return Err(QUOTING);
                }
                word.push(Piece::Output { commands: parse(inner)?, quoted });
            }
            "command_substitution" | "arithmetic_expansion" if text.starts_with("$((") => {
                word.push(self.arithmetic(enclosed(text, "$((", "))")?, &parts)?);
            }
            "command_substitution" => {
                enclosed(text, "$(", ")")?;
                word.push(Piece::Output { commands: self.block(parts.get(1..).ok_or(EXPANSION)?)?, quoted });
            }
            "process_substitution" => word.push(Piece::Pipe(self.block(parts.get(1..).ok_or(EXPANSION)?)?)),
            "array" => {
                let mut inner = Word::new();
                for item in parts.into_iter().filter(|part| part.is_named() && part.kind() != "comment") {
                    if self.text(item).starts_with('[') {
                        return Err(EXPANSION);
                    }
                    self.pieces(item, quoted, &mut inner)?;
                }
                word.push(Piece::Opaque { inner, quoted: true });
            }
            "regex" | "extglob_pattern" => self.plain(start, end, Setting::Pattern, word)?,
            _ => self.plain(start, end, Setting::Bare, word)?,
        }
        Ok(())
    }

    /// Reads the inside of double quotes.
    fn interpolated(
        self,
        mut start: usize,
        end: usize,
        parts: &[Node],
        word: &mut Word,
    ) -> Result<(), Unreadable> {
        for &part in parts.iter().filter(|part| part.is_named() && part.kind() != "string_content") {
            self.plain(start, part.end_byte() - self.text(part).trim_start().len(), Setting::Quotes, word)?;
            self.pieces(part, true, word)?;
            start = part.end_byte();
        }
        self.plain(start, end, Setting::Quotes, word)
    }

    /// Reads text in which the parser saw nothing special, and makes sure that bash would agree.
    fn plain(self, start: usize, end: usize, setting: Setting, word: &mut Word) -> Result<(), Unreadable> {
        let quoted = setting == Setting::Quotes;
        let mut chars = self.slice(start, end)?.char_indices();
        while let Some((offset, c)) = chars.next() {
            match c {
                '\\' => match chars.next().ok_or(QUOTING)?.1 {
                    '\n' => {}
                    next if quoted && !matches!(next, '$' | '`' | '"' | '\\') => {
                        push(word, '\\', true);
                        push(word, next, true);
                    }
                    next => push(word, next, true),
                },
                '$' => {
                    let rest = self.slice(start + offset + 1, self.text.len())?;
                    let runs = rest.starts_with(['(', '{', '[']) || rest.starts_with("\\\n");
                    let expands = rest.starts_with(|c| is_name_char(c) || "@*#?-$!".contains(c));
                    if runs || expands || (!quoted && rest.starts_with(['\'', '"'])) {
                        return Err(EXPANSION);
                    }
                    push(word, c, true);
                }
                '`' => return Err(EXPANSION),
                '"' => return Err(QUOTING),
                ' ' | '\t' | '\n' | '\'' | ';' | '&' | '<' | '>' if !quoted => return Err(QUOTING),
                '(' | ')' | '|' if setting == Setting::Bare => return Err(QUOTING),
                _ => push(word, c, quoted),
            }
        }
        Ok(())
    }

    pub(super) fn arithmetic(self, text: &str, parts: &[Node]) -> Result<Piece, Unreadable> {
        let (mut inner, mut pending) = (Word::new(), parts.to_vec());
        let mut unparsed = text.to_owned();
        while let Some(node) = pending.pop() {
            if matches!(node.kind(), "command_substitution" | "expansion") {
                self.pieces(node, true, &mut inner)?;
                unparsed = unparsed.replacen(self.text(node), "0", 1);
            } else {
                pending.extend(children(node));
            }
        }
        if unparsed.contains(['`', '\'', '"', '\\', '[', '{']) || unparsed.contains("$(") {
            return Err(EXPANSION);
        }
        Ok(Piece::Arithmetic { text: unparsed, inner })
    }

    /// Reads `[ … ]` or `[[ … ]]` as a command and its arguments.
    pub(super) fn test(self, node: Node) -> Result<Vec<Word>, Unreadable> {
        // Single brackets are an ordinary command, where `>` redirects and a new line starts another.
        let single = !self.text(node).starts_with("[[");
        if single && self.text(node).contains('\n') {
            return Err(TEST);
        }
        let (mut words, mut pending, mut last_end) = (Vec::new(), vec![node], None);
        while let Some(part) = pending.pop() {
            let (kind, text) = (part.kind(), self.text(part));
            // The grammar takes the tilde of `~/path` for an operator.
            let is_home = kind == "unary_expression" && text.starts_with("~/");
            if !is_home
                && matches!(
                    kind,
                    "test_command" | "unary_expression" | "binary_expression" | "parenthesized_expression"
                )
            {
                pending.extend(children(part).into_iter().rev());
                continue;
            }
            let plain = matches!(text, "[" | "]" | "!" | "=" | "==" | "!=");
            let touches = last_end.replace(part.end_byte()) == Some(part.start_byte());
            if single
                && (touches || text.contains(['(', ')', '|']) && matches!(kind, "regex" | "extglob_pattern"))
            {
                return Err(TEST);
            } else if is_home {
                let path = part.child(1).filter(|path| matches!(path.kind(), "word" | "concatenation"));
                let mut word = self.word(path.ok_or(TEST)?)?;
                let Some(Piece::Text { text, quoted: false }) = word.first_mut() else { return Err(TEST) };
                text.insert(0, '~');
                words.push(word);
            } else if part.is_named() {
                words.push(self.word(part)?);
            } else if plain
                || !single && matches!(text, "[[" | "]]" | "&&" | "||" | "(" | ")" | "<" | ">" | "=~")
            {
                words.push(literal(text));
            } else {
                return Err(TEST);
            }
        }
        Ok(words)
    }
}

fn enclosed<'a>(text: &'a str, open: &str, close: &str) -> Result<&'a str, Unreadable> {
    text.strip_prefix(open).and_then(|text| text.strip_suffix(close)).ok_or(QUOTING)
}

fn push(word: &mut Word, c: char, is_quoted: bool) {
    match word.last_mut() {
        Some(Piece::Text { text, quoted }) if *quoted == is_quoted => text.push(c),
        _ => word.push(Piece::Text { text: c.into(), quoted: is_quoted }),
    }
}

/// Reads the inside of `$'…'`. Escapes that can spell any character make the text unknown.
fn ansi_c(inner: &str) -> Result<Piece, Unreadable> {
    if inner.contains('\'') || inner.ends_with('\\') {
        return Err(QUOTING);
    }
    let text = inner.replace("\\n", "\n").replace("\\t", "\t").replace("\\r", "\r");
    Ok(if text.contains('\\') {
        Piece::Opaque { inner: Word::new(), quoted: true }
    } else {
        Piece::Text { text, quoted: true }
    })
}

/// Reads the inside of `${…}`. Indirection, computed subscripts and `@P` can all run commands.
pub(super) fn parameter(inner: &str, quoted: bool) -> Result<Piece, Unreadable> {
    if inner == "@" {
        return Ok(Piece::Opaque { inner: Word::new(), quoted: false });
    }
    if is_name(inner) || inner.len() == 1 {
        return Ok(Piece::Variable { name: inner.into(), quoted });
    }
    let named = inner.strip_prefix('#').unwrap_or(inner);
    let mut rest = named.trim_start_matches(is_name_char);
    if rest.len() == named.len() {
        return Err(EXPANSION);
    }
    let subscript = rest.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    if let Some((index, after)) = subscript
        && (matches!(index, "@" | "*") || index.parse::<i32>().is_ok())
    {
        rest = after;
    }
    if rest.is_empty() && inner.starts_with('#') {
        return Ok(Piece::Variable { name: "#".into(), quoted });
    }
    let is_range = rest.starts_with(':') && rest.chars().all(|c| c.is_ascii_digit() || ": -".contains(c));
    let is_edit = rest.starts_with(['#', '%', '/', '^', ','])
        || rest.trim_start_matches(':').starts_with(['-', '+', '?']);
    let is_plain = !rest.contains(['`', '(', '{', '}', '\'', '"', '\n'])
        && !rest.contains("$[")
        && !rest.ends_with('\\');
    if rest.is_empty() || is_range || is_edit && is_plain {
        Ok(Piece::Opaque { inner: Word::new(), quoted: quoted && !inner.contains('@') })
    } else {
        Err(EXPANSION)
    }
}
