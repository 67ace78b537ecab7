//! Turns tree-sitter's parse of a command line into commands.
//!
//! The grammar is made for editors, and accepts some text that bash reads differently. So the tree is
//! checked against the source, and whatever is not positively recognised is unreadable.

use std::mem::take;
use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::documents;
use super::syntax::{Body, Command, Joint, Piece, Redirect, Unreadable, Word, is_name};
use super::words::{Source, children, literal};

const MAX_BYTES: usize = 128 * 1024;
/// Each `&&` in a list adds a level to the tree.
const MAX_TREE_DEPTH: usize = 120;
/// The parser reports progress about once in a hundred steps.
const MAX_PROGRESS: usize = 200;
/// Each `<<` that turns out to be quoted text costs another parse.
const MAX_MISTAKEN_DOCUMENTS: usize = 4;

const SYNTAX: Unreadable = "broken or unusual syntax";
const NESTING: Unreadable = "too many levels of nesting";
const SPACING: Unreadable = "unusual spacing";

pub(super) fn parse(line: &str) -> Result<Vec<Command>, Unreadable> {
    if line.len() > MAX_BYTES {
        return Err("more than 128 KB of text");
    }
    if line.contains('\0') {
        return Err("a NUL byte");
    }
    let mut mistaken = Vec::new();
    while mistaken.len() <= MAX_MISTAKEN_DOCUMENTS {
        let documents = documents::find(line, &mistaken);
        let masked = documents::mask(line, &documents);
        let tree = tree(&masked)?;
        let (root, source) = (tree.root_node(), Source { text: &masked, documents: &documents });
        let checked = if root.has_error() { Err(SYNTAX) } else { source.check(root, 0) };
        if checked == Err(NESTING) {
            return Err(NESTING);
        }
        if let Some(document) = documents.iter().find(|document| !document.is_confirmed(root, &masked)) {
            mistaken.push(document.opening.start);
            continue;
        }
        checked?;
        blank(source.slice(0, root.start_byte())?)?;
        blank(source.slice(root.end_byte(), masked.len())?)?;
        return source.block(&children(root));
    }
    Err(SYNTAX)
}

fn tree(text: &str) -> Result<Tree, Unreadable> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).map_err(|_| SYNTAX)?;
    let mut reports = 0;
    let mut watch = |_: &ParseState| {
        reports += 1;
        if reports > MAX_PROGRESS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let mut read = |offset: usize, _| text.as_bytes().get(offset..).unwrap_or_default();
    let options = ParseOptions::new().progress_callback(&mut watch);
    parser.parse_with_options(&mut read, None, Some(options)).ok_or("too many parts")
}

/// Checks text that the parser skipped, and returns it without line continuations.
fn blank(gap: &str) -> Result<String, Unreadable> {
    let gap = gap.replace("\\\n", "");
    if gap.chars().all(|c| matches!(c, ' ' | '\t' | '\n')) { Ok(gap) } else { Err(SPACING) }
}

fn is_counting_loop(node: Node) -> bool {
    node.kind() == "c_style_for_statement"
}

/// A flat run of commands. The grammar hangs redirects on whole lists, so its nesting cannot be taken
/// for bash's precedence.
#[derive(Default)]
struct Run {
    commands: Vec<Command>,
    joint: Joint,
    negated: bool,
}

impl Run {
    fn push(&mut self, body: Body) {
        let (joint, negated) = (take(&mut self.joint), take(&mut self.negated));
        self.commands.push(Command { joint, negated, background: false, body, redirects: Vec::new() });
    }

    fn push_words(&mut self, words: Vec<Word>) {
        self.push(Body::Simple { assignments: Vec::new(), words });
    }

    fn last(&mut self) -> Result<&mut Command, Unreadable> {
        self.commands.last_mut().ok_or(SYNTAX)
    }

    fn add_word(&mut self, word: Word) -> Result<(), Unreadable> {
        let Body::Simple { words, .. } = &mut self.last()?.body else { return Err(SYNTAX) };
        words.push(word);
        Ok(())
    }
}

impl Source<'_> {
    /// Checks that the parser skipped only what bash skips, and parted words and lines where bash does.
    fn check(self, node: Node, depth: usize) -> Result<(), Unreadable> {
        if depth > MAX_TREE_DEPTH {
            return Err(NESTING);
        }
        let kind = node.kind();
        if kind == "comment" {
            let before = self.slice(0, node.start_byte())?.trim_end_matches("\\\n");
            let starts_word = before.is_empty() || before.ends_with([' ', '\t', '\n', ';']);
            return if starts_word { Ok(()) } else { Err(SPACING) };
        }
        let parts = children(node);
        if !parts.is_empty() && !matches!(kind, "string" | "expansion") {
            blank(self.slice(node.start_byte(), parts[0].start_byte())?)?;
            blank(self.slice(parts[parts.len() - 1].end_byte(), node.end_byte())?)?;
            parts.windows(2).try_for_each(|pair| self.check_gap(kind, pair[0], pair[1]))?;
        }
        parts.into_iter().try_for_each(|part| self.check(part, depth + 1))
    }

    fn check_gap(self, parent: &str, left: Node, right: Node) -> Result<(), Unreadable> {
        let gap = blank(self.slice(left.end_byte(), right.start_byte())?)?;
        let sound = match parent {
            "variable_assignment"
                if left.parent().and_then(|node| node.parent()).is_some_and(is_counting_loop) =>
            {
                true
            }
            "concatenation" | "variable_assignment" | "simple_expansion" => gap.is_empty(),
            "command"
            | "declaration_command"
            | "unset_command"
            | "variable_assignments"
            | "file_redirect"
            | "herestring_redirect"
            | "redirected_statement" => {
                if !gap.is_empty() {
                    !gap.contains('\n')
                } else if right.kind().ends_with("_redirect") {
                    // `{name}>file` assigns a variable.
                    !self.text(left).ends_with('}') || self.text(left).ends_with("{}")
                } else {
                    !left.is_named()
                        || !right.is_named()
                        || left.kind() == "file_descriptor"
                        || self.second_half(left).is_some()
                }
            }
            _ => true,
        };
        if sound { Ok(()) } else { Err(SPACING) }
    }

    pub(super) fn block(self, nodes: &[Node]) -> Result<Vec<Command>, Unreadable> {
        let mut run = Run::default();
        nodes.iter().try_for_each(|node| self.statement(*node, &mut run))?;
        Ok(run.commands)
    }

    fn statement(self, node: Node, run: &mut Run) -> Result<(), Unreadable> {
        let parts = children(node);
        match node.kind() {
            "&&" => run.joint = Joint::And,
            "||" => run.joint = Joint::Or,
            "|" | "|&" => run.joint = Joint::Pipe,
            "!" => run.negated = true,
            "&" => run.last()?.background = true,
            "comment" | ";" | "\n" | ";;" | ";&" | ";;&" | "(" | ")" | "{" | "}" | "if" | "elif" | "else"
            | "fi" | "while" | "until" | "do" | "done" => {}
            "list" | "pipeline" | "negated_command" | "do_group" => {
                parts.into_iter().try_for_each(|part| self.statement(part, run))?;
            }
            "redirected_statement" => {
                if node.child_by_field_name("body").is_none() {
                    run.push_words(Vec::new());
                }
                parts.into_iter().try_for_each(|part| self.statement(part, run))?;
            }
            "file_redirect" | "herestring_redirect" => {
                if run.commands.is_empty() {
                    run.push_words(Vec::new());
                }
                self.redirect(&parts, run)?;
            }
            "heredoc_redirect" => return Err("a here-document that is unusual or not closed"),
            "command" | "variable_assignments" | "unset_command" => self.simple(&parts, run)?,
            "variable_assignment" => self.simple(&[node], run)?,
            "declaration_command" => self.declaration(&parts, run)?,
            "test_command" => run.push_words(self.test(node)?),
            "subshell" => run.push(Body::Subshell(self.block(&parts)?)),
            "compound_statement" if self.text(node).starts_with("((") => {
                run.push_words(vec![literal(":"), vec![self.arithmetic(self.text(node), &parts)?]]);
            }
            "compound_statement" => run.push(Body::Group(self.block(&parts)?)),
            "while_statement" => run.push(Body::While(self.block(&parts)?)),
            "for_statement" => run.push(self.for_loop(node)?),
            "c_style_for_statement" => run.push(self.counting_loop(node, &parts)?),
            "if_statement" => run.push(Body::Branches(self.if_branches(&parts)?)),
            "case_statement" => run.push(Body::Branches(self.case_branches(&parts)?)),
            "function_definition" => run.push(self.function(node)?),
            _ => return Err(SYNTAX),
        }
        Ok(())
    }

    fn function(self, node: Node) -> Result<Body, Unreadable> {
        let name = node.child_by_field_name("name").map(|name| self.text(name));
        let name = name.filter(|name| is_name(name) && *name != "command_not_found_handle");
        match (name, node.child_by_field_name("body"), node.child_by_field_name("redirect")) {
            (Some(name), Some(body), None) => {
                Ok(Body::Function { name: name.into(), body: self.block(&[body])? })
            }
            _ => Err("an unusual function definition"),
        }
    }

    fn simple(self, parts: &[Node], run: &mut Run) -> Result<(), Unreadable> {
        run.push_words(Vec::new());
        for (index, &part) in parts.iter().enumerate() {
            match part.kind() {
                _ if index > 0 && self.second_half(parts[index - 1]).is_some() => {}
                "file_redirect" | "herestring_redirect" => self.redirect(&children(part), run)?,
                "variable_assignment" => {
                    let Body::Simple { assignments, words } = &mut run.last()?.body else {
                        return Err(SYNTAX);
                    };
                    if !words.is_empty() {
                        return Err(SYNTAX);
                    }
                    assignments.push(self.assignment(part)?);
                }
                _ => run.add_word(self.word(part)?)?,
            }
        }
        Ok(())
    }

    fn assignment(self, node: Node) -> Result<(String, Word), Unreadable> {
        let name = node.child_by_field_name("name").map(|name| self.text(name)).filter(|name| is_name(name));
        let name = name.ok_or("an assignment to an array element")?;
        let mut value =
            node.child_by_field_name("value").map_or(Ok(Word::new()), |value| self.word(value))?;
        if self.text(node)[name.len()..].starts_with('+') {
            value.insert(0, Piece::Variable { name: name.into(), quoted: true });
        }
        Ok((name.into(), value))
    }

    /// `export a=b` becomes the assignment, and then `export a`.
    fn declaration(self, parts: &[Node], run: &mut Run) -> Result<(), Unreadable> {
        let mut inner = Run::default();
        let mut words = Vec::new();
        for &part in parts {
            if part.kind() != "variable_assignment" {
                words.push(self.word(part)?);
                continue;
            }
            let (name, value) = self.assignment(part)?;
            // Bash expands all the values before it assigns any, so a later one cannot build on an earlier.
            let first = inner.commands.is_empty() || !self.text(part).contains('$');
            let value = if first { value } else { vec![Piece::Opaque { inner: value, quoted: true }] };
            words.push(literal(&name));
            inner.push(Body::Simple { assignments: vec![(name, value)], words: Vec::new() });
        }
        inner.push_words(words);
        run.push(Body::Group(inner.commands));
        Ok(())
    }

    fn redirect(self, parts: &[Node], run: &mut Run) -> Result<(), Unreadable> {
        let mut parts = parts.iter().skip_while(|part| part.kind() == "file_descriptor");
        let (operator, start) = parts.next().map(|node| (node.kind(), node.start_byte())).ok_or(SYNTAX)?;
        if let Some(document) = self.documents.iter().find(|document| document.opening.start == start) {
            run.last()?.redirects.push(Redirect::Text(document.expansions()?));
        }
        if !matches!(operator, ">&-" | "<&-") {
            let target = self.word(*parts.next().ok_or(SYNTAX)?)?;
            run.last()?.redirects.push(match operator {
                "<" | "<&" => Redirect::From(target),
                "<<<" => Redirect::Text(target),
                ">&" => Redirect::Copy(target),
                _ => Redirect::To(target),
            });
        }
        // The grammar takes the arguments that follow a redirect for more targets.
        parts.try_for_each(|part| run.add_word(self.word(*part)?))
    }

    fn for_loop(self, node: Node) -> Result<Body, Unreadable> {
        let (name, body) =
            node.child_by_field_name("variable").zip(node.child_by_field_name("body")).ok_or(SYNTAX)?;
        let mut cursor = node.walk();
        let values = node.children_by_field_name("value", &mut cursor).map(|value| self.word(value));
        let values = values.collect::<Result<Vec<_>, _>>()?;
        if values.is_empty() || !self.text(node).starts_with("for") {
            return Err(SYNTAX);
        }
        Ok(Body::For { name: self.text(name).into(), values, body: self.block(&[body])? })
    }

    fn counting_loop(self, node: Node, parts: &[Node]) -> Result<Body, Unreadable> {
        let body = node.child_by_field_name("body").ok_or(SYNTAX)?;
        let head = self.slice(parts.first().ok_or(SYNTAX)?.end_byte(), body.start_byte())?;
        let (first, later) = head.split_once(';').ok_or(SYNTAX)?;
        let head_parts = &parts[..parts.len() - 1];
        let (mut whole, mut round) = (Run::default(), Run::default());
        whole.push_words(vec![literal(":"), vec![self.arithmetic(first, head_parts)?]]);
        round.push_words(vec![literal(":"), vec![self.arithmetic(later, head_parts)?]]);
        self.statement(body, &mut round)?;
        whole.push(Body::While(round.commands));
        Ok(Body::Group(whole.commands))
    }

    fn if_branches(self, parts: &[Node]) -> Result<Vec<Vec<Command>>, Unreadable> {
        let own = parts.iter().position(|part| part.kind().ends_with("_clause")).unwrap_or(parts.len());
        let blocks = parts[..own].split(|part| part.kind() == "then").map(|block| self.block(block));
        let mut branches = blocks.collect::<Result<Vec<_>, _>>()?;
        for clause in &parts[own..] {
            branches.extend(self.if_branches(&children(*clause))?);
        }
        Ok(branches)
    }

    fn case_branches(self, parts: &[Node]) -> Result<Vec<Vec<Command>>, Unreadable> {
        let mut branches = Vec::new();
        for &part in parts.iter().filter(|part| part.is_named() && part.kind() != "comment") {
            let inner = if part.kind() == "case_item" { children(part) } else { vec![part] };
            let (patterns, body) =
                inner.split_at(inner.iter().position(|n| n.kind() == ")").unwrap_or(inner.len()));
            let mut run = Run::default();
            run.push_words(vec![literal(":")]);
            patterns.iter().filter(|n| n.is_named()).try_for_each(|n| run.add_word(self.word(*n)?))?;
            body.iter().try_for_each(|statement| self.statement(*statement, &mut run))?;
            branches.push(run.commands);
        }
        Ok(branches)
    }
}
