//! Parses a source file for its definitions and imports.

mod languages;

use std::ops::{ControlFlow, Range};
use std::sync::OnceLock;

use tree_sitter::{Node, ParseOptions, ParseState, Parser};

use self::languages::{GRAMMARS, Grammar};
use crate::terms::identifiers;

/// A longer function is searched for definitions of its own.
const LONG_FUNCTION: usize = 60;
const MAX_DEPTH: usize = 64;
/// A grammar can take quadratic time on broken input. Counting its steps keeps the outcome repeatable.
const BYTES_PER_PARSER_CHECK: usize = 4;

/// What a file defines and imports.
#[derive(Debug, Default)]
pub(crate) struct Outline {
    /// Each comes before those within it.
    pub(crate) definitions: Vec<Definition>,
    /// As the source spells them.
    pub(crate) imports: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Definition {
    /// With the names of those around it, such as `Session.close`.
    pub(crate) symbol: String,
    /// From 0, with its comments and attributes.
    pub(crate) lines: Range<usize>,
    pub(crate) name_line: usize,
    pub(crate) kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Container,
    /// It adds to a type that is defined elsewhere.
    Extension,
    Function,
    Value,
    Reexport,
}

#[derive(Clone, Copy)]
enum Part {
    Defines(Kind),
    Binds,
    Imports,
    Call,
    Macro,
    Other,
}

/// Empty for a language that is not parsed.
pub(crate) fn outline(name: &str, text: &str) -> Outline {
    static PARTS: [OnceLock<Vec<Part>>; GRAMMARS.len()] = [const { OnceLock::new() }; GRAMMARS.len()];
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    let Some(at) = GRAMMARS.iter().position(|grammar| has(grammar.endings, ending)) else {
        return Outline::default();
    };
    let parts = PARTS[at].get_or_init(|| parts(&GRAMMARS[at]));
    let mut reader = Reader { parser: Parser::new(), parts, text, outline: Outline::default() };
    if reader.parser.set_language(&(GRAMMARS[at].language)()).is_ok() {
        reader.parse(&[], Scope { symbol: "", in_function: false, depth: 0 });
    }
    reader.outline
}

fn has(list: &str, item: &str) -> bool {
    list.split_whitespace().any(|listed| listed == item)
}

/// By the id of each kind of node.
fn parts(grammar: &Grammar) -> Vec<Part> {
    let language = (grammar.language)();
    let part = |id| match language.node_kind_for_id(id).unwrap_or_default() {
        "impl_item" => Part::Defines(Kind::Extension),
        "call_expression" | "call" => Part::Call,
        "macro_invocation" => Part::Macro,
        kind if has(grammar.containers, kind) => Part::Defines(Kind::Container),
        kind if has(grammar.functions, kind) => Part::Defines(Kind::Function),
        kind if has(grammar.values, kind) => Part::Defines(Kind::Value),
        kind if has(grammar.bindings, kind) => Part::Binds,
        kind if has(grammar.imports, kind) => Part::Imports,
        _ => Part::Other,
    };
    (0..=u16::MAX).take(language.node_kind_count()).map(part).collect()
}

#[derive(Clone, Copy)]
struct Scope<'a> {
    symbol: &'a str,
    in_function: bool,
    depth: usize,
}

struct Reader<'a> {
    parser: Parser,
    parts: &'a [Part],
    text: &'a str,
    outline: Outline,
}

impl<'a> Reader<'a> {
    /// Without `ranges`, the whole text.
    fn parse(&mut self, ranges: &[tree_sitter::Range], scope: Scope<'_>) {
        let bytes = self.text.as_bytes();
        let mut checks = 0..bytes.len() / BYTES_PER_PARSER_CHECK + 100;
        let mut check =
            |_: &ParseState| checks.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()));
        self.parser.reset();
        if self.parser.set_included_ranges(ranges).is_ok()
            && let Some(tree) = self.parser.parse_with_options(
                &mut |at, _| bytes.get(at..).unwrap_or_default(),
                None,
                Some(ParseOptions::new().progress_callback(&mut check)),
            )
        {
            self.visit(tree.root_node(), None, scope);
        }
    }

    /// `lead` is the first line of the comments before `parent`, and of `parent` itself.
    fn visit(&mut self, parent: Node<'_>, mut lead: Option<usize>, scope: Scope<'_>) {
        if scope.depth > MAX_DEPTH {
            return;
        }
        let scope = Scope { depth: scope.depth + 1, ..scope };
        let mut last_line = parent.start_position().row;
        for node in parent.named_children(&mut parent.walk()) {
            let lines = lines(node);
            let first = lead.take().filter(|_| lines.start <= last_line + 1).unwrap_or(lines.start);
            last_line = lines.end - 1;
            if scope.in_function && lines.len() == 1 && !node.is_extra() {
                continue;
            }
            if node.is_extra() && !node.is_error() || matches!(node.kind(), "decorator" | "attribute_item") {
                lead = Some(first);
                continue;
            }
            match self.parts.get(usize::from(node.kind_id())).copied().unwrap_or(Part::Other) {
                Part::Imports => self.import(node),
                Part::Call if self.is_require(node) => self.import(node),
                Part::Macro if !scope.in_function => self.expand(node, scope),
                Part::Defines(Kind::Value) | Part::Binds if self.holds_function(node) => {
                    self.define(node, Kind::Function, first, scope);
                }
                Part::Defines(Kind::Value) if scope.in_function => self.visit(node, None, scope),
                Part::Defines(kind) => self.define(node, kind, first, scope),
                _ => self.visit(
                    node,
                    Some(first),
                    Scope { in_function: scope.in_function || is_closure(node), ..scope },
                ),
            }
        }
    }

    fn define(&mut self, node: Node<'_>, kind: Kind, first: usize, scope: Scope<'_>) {
        // `struct stat buffer;` and `mod tests;` only mention a name.
        let is_mention = (node.kind().ends_with("_specifier") || node.kind() == "mod_item")
            && node.child_by_field_name("body").is_none();
        let is_import = value(node).is_some_and(|value| self.source(value).starts_with("require("));
        let Some((name, name_line)) = self.name(node).filter(|_| !is_mention && !is_import) else {
            return self.visit(node, None, scope);
        };
        let symbol = if scope.symbol.is_empty() { name } else { format!("{}.{name}", scope.symbol) };
        let lines = first..lines(node).end;
        let is_long = lines.len() > LONG_FUNCTION;
        self.outline.definitions.push(Definition { symbol: symbol.clone(), lines, name_line, kind });
        match kind {
            Kind::Function if !is_long => {}
            Kind::Function => self.visit(node, None, Scope { symbol: &symbol, in_function: true, ..scope }),
            Kind::Value => self.visit(node, None, scope),
            _ => self.visit(node, None, Scope { symbol: &symbol, in_function: false, ..scope }),
        }
    }

    fn name(&self, definition: Node<'_>) -> Option<(String, usize)> {
        fn field<'t>(node: Node<'t>, names: &[&str]) -> Option<Node<'t>> {
            names.iter().find_map(|name| node.child_by_field_name(name))
        }
        let mut node = field(definition, &["name", "declarator", "left", "key", "property", "type"])?;
        // C wraps a name in pointers and parameters, and an `impl` wraps it in generics.
        while node.kind() != "qualified_identifier"
            && let Some(inner) = field(node, &["declarator", "type"])
        {
            node = inner;
        }
        let spelling = self.source(node).split(['<', '(', '[', ',']).next()?;
        let is_filler = |word: &str| matches!(word, "prototype" | "exports" | "module" | "this" | "self");
        let receiver = definition
            .child_by_field_name("receiver")
            .and_then(|receiver| identifiers(self.source(receiver).split('[').next()?).last());
        let names: Vec<_> =
            receiver.into_iter().chain(identifiers(spelling).filter(|word| !is_filler(word))).collect();
        (1..=4).contains(&names.len()).then(|| (names.join("."), node.start_position().row))
    }

    fn holds_function(&self, node: Node<'_>) -> bool {
        value(node).is_some_and(is_closure) && self.name(node).is_some()
    }

    fn is_require(&self, call: Node<'_>) -> bool {
        let source = self.source(call);
        ["require(", "require ", "require_relative "].iter().any(|start| source.starts_with(start))
    }

    /// Rust's grammar leaves a macro's arguments unparsed, yet many crates wrap whole items in one.
    fn expand(&mut self, invocation: Node<'_>, scope: Scope<'_>) {
        let tokens = invocation.named_children(&mut invocation.walk()).last();
        if let Some(tokens) = tokens.filter(|tokens| self.source(*tokens).starts_with('{')) {
            let mut inside = tokens.range();
            inside.start_byte += 1;
            inside.start_point.column += 1;
            inside.end_byte -= 1;
            inside.end_point.column = inside.end_point.column.saturating_sub(1);
            self.parse(&[inside], scope);
        }
    }

    /// `from a import b, c` and `use a::{b, c}` give `a.b` and `a.c`, either of which may be a module.
    fn import(&mut self, node: Node<'_>) {
        let source = self.source(node);
        let words: Vec<_> = identifiers(source).collect();
        // Python marks a name as public by importing it as itself.
        let renamed =
            words.windows(3).filter(|words| words[1] == "as" && words[0] == words[2]).map(|words| words[0]);
        let public = source
            .split([',', ';', '}'])
            .filter(|_| source.starts_with("pub use "))
            .filter_map(|path| identifiers(path).last());
        for name in renamed.chain(public) {
            let lines = lines(node);
            self.outline.definitions.push(Definition {
                symbol: name.into(),
                name_line: lines.start,
                lines,
                kind: Kind::Reexport,
            });
        }

        if let Some(quoted) = source.split(['"', '\'', '<', '>']).nth(1) {
            return self.outline.imports.push(quoted.into());
        }
        let mut paths = source
            .split(|c: char| !c.is_alphanumeric() && !"_.:".contains(c))
            .filter(|word| !word.is_empty() && !has("import from use pub crate using static as", word));
        let Some(base) = paths.next() else { return };
        let joint = if base.ends_with(['.', ':']) { "" } else { "." };
        let members: Vec<_> = paths.map(|member| format!("{base}{joint}{member}")).collect();
        self.outline.imports.extend(if members.is_empty() { vec![base.into()] } else { members });
    }

    fn source(&self, node: Node<'_>) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }
}

fn value(node: Node<'_>) -> Option<Node<'_>> {
    node.child_by_field_name("value").or_else(|| node.child_by_field_name("right"))
}

fn is_closure(node: Node<'_>) -> bool {
    matches!(node.kind(), "arrow_function" | "function_expression" | "generator_function" | "func_literal")
}

/// A node that takes its line's end with it does not reach into the next line.
fn lines(node: Node<'_>) -> Range<usize> {
    let (start, end) = (node.start_position(), node.end_position());
    start.row..(end.row + usize::from(end.column > 0)).max(start.row + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language_gives_its_definitions_and_imports() {
        let cases = [
            (
                "a.rs",
                "use crate::b::{C, d};\nmod e;\ncfg! { struct S; }\nimpl<T> Tr for S<T> { fn go() {} }",
                "S S S.go",
                "crate::b::C crate::b::d",
            ),
            (
                "a.py",
                "from . import b\nN = 1\nclass S:\n    def go(self):\n        x = 1\n",
                "N S S.go",
                ".b",
            ),
            (
                "a.js",
                "var b = require('./b');\nS.prototype.go = function () {};\nconst f = () => 1;",
                "S.go f",
                "./b",
            ),
            (
                "a.ts",
                "import b from './b';\nexport type T = 1;\nexport class S { go() {} }",
                "T S S.go",
                "./b",
            ),
            ("a.tsx", "export function View() { return <p/>; }", "View", ""),
            ("a.go", "package a\nimport \"x/b\"\ntype S struct{}\nfunc (s *S) Go() {}", "S S.Go", "x/b"),
            ("A.java", "import x.B;\nclass S { void go() {} }", "S S.go", "x.B"),
            ("a.c", "#include \"b.h\"\nstruct S { int x; };\nstruct S *go(struct T t) {}", "S go", "b.h"),
            ("a.cpp", "namespace n { class S { void go(); };\nvoid S::go() {} }", "S S.go S.go", ""),
            ("a.cs", "using X.B;\nnamespace N { class S { void Go() {} } }", "S S.Go", "X.B"),
            ("a.rb", "require 'b'\nmodule M\n  class S\n    def go; end\n  end\nend", "M M.S M.S.go", "b"),
            ("a.txt", "def go(): pass", "", ""),
        ];
        for (name, text, symbols, imports) in cases {
            let outline = outline(name, text);
            let found: Vec<_> = outline.definitions.iter().map(|found| found.symbol.as_str()).collect();
            assert_eq!(
                (found.join(" ").as_str(), outline.imports.join(" ").as_str()),
                (symbols, imports),
                "{name}"
            );
        }
    }

    #[test]
    fn a_definition_starts_at_its_comment() {
        for (name, text) in [
            ("a.rs", "// Apart.\n\n/// Its own.\n#[inline]\nfn go() {}\n"),
            ("a.py", "# Apart.\n\n# Its own.\n@cached\ndef go(): pass\n"),
            ("a.ts", "// Apart.\n\n/** Its\n own. */\nexport const go = () => 1;\n"),
        ] {
            assert_eq!(outline(name, text).definitions[0].lines, 2..5, "{name}");
        }
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        let text = format!("x = {}{}\ndef go(): pass\n", "[".repeat(20_000), "]".repeat(20_000));
        assert_eq!(outline("a.py", &text).definitions.last().unwrap().symbol, "go");
    }
}
