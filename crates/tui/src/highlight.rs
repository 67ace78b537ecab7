//! Colours code a line at a time. The grammars are loaded when the first code is shown.

use std::sync::LazyLock;

use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use crate::text::{Ink, Line};

/// Grammars can take seconds over one line of minified code.
const LONGEST_LINE: usize = 600;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);
/// For the innermost scope that any row matches, the first such row counts.
static INKS: LazyLock<Vec<(Scope, Ink)>> = LazyLock::new(|| {
    let rows = [
        ("comment", Ink::Muted),
        ("string", Ink::Good),
        ("constant", Ink::Warn),
        ("keyword.operator", Ink::Plain),
        ("keyword", Ink::Keyword),
        ("storage", Ink::Keyword),
        ("variable.language", Ink::Keyword),
        ("entity.name.function", Ink::Name),
        ("variable.function", Ink::Name),
        ("support.function", Ink::Name),
        ("support.macro", Ink::Name),
        ("entity.name", Ink::Accent),
        ("support", Ink::Accent),
        ("markup.inserted", Ink::Good),
        ("markup.deleted", Ink::Bad),
    ];
    rows.into_iter().filter_map(|(name, ink)| Some((Scope::new(name).ok()?, ink))).collect()
});

/// Where a grammar has got to in one piece of code.
#[derive(Clone, Default)]
pub(crate) struct Highlighter(Option<(ParseState, ScopeStack)>);

impl Highlighter {
    /// `language` is a name or a file extension. Code in an unknown one stays plain.
    pub(crate) fn new(language: &str) -> Self {
        let language = if matches!(language, "shell" | "console") { "sh" } else { language };
        let grammar = Some(language)
            .filter(|name| !name.is_empty())
            .and_then(|name| GRAMMARS.find_syntax_by_token(name));
        Self(grammar.map(|grammar| (ParseState::new(grammar), ScopeStack::new())))
    }

    pub(crate) fn line(&mut self, code: &str) -> Line {
        self.coloured(code).unwrap_or_else(|| Line::of(code, Ink::Plain))
    }

    fn coloured(&mut self, code: &str) -> Option<Line> {
        let (state, stack) = self.0.as_mut().filter(|_| code.len() <= LONGEST_LINE)?;
        let (code, mut line) = (format!("{code}\n"), Line::default());
        let steps = state.parse_line(&code, &GRAMMARS).ok()?;
        for (text, step) in ScopeRegionIterator::new(&steps, &code) {
            stack.apply(step).ok()?;
            let ink_of = |scope: &Scope| INKS.iter().find(|(known, _)| known.is_prefix_of(*scope));
            let ink = stack.as_slice().iter().rev().find_map(ink_of).map_or(Ink::Plain, |(_, ink)| *ink);
            line.push(text.trim_end_matches('\n'), ink.into());
        }
        Some(line)
    }
}
