//! Fills a document's body in: its arguments, its variables, and the places for its commands' output.

mod quoting;

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use fancy_regex::{Captures, Regex};

use self::quoting::{Spot, words};
use super::{Document, Kind};
use crate::dialect::Dialect;

/// A fence opened with `!`, any other fence, which is left alone, and an inline command.
static SHELL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?ms)^[ \t]*```![ \t]*\n(.*?)^[ \t]*```|^[ \t]*```.*?^[ \t]*```|(^|[\s(])!`([^`\n]+)`")
        .expect("a valid pattern")
});
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$ARGUMENTS\[([0-9]+)\]|\$([0-9])(?![0-9]|[.,][0-9])|\$\{(\w+)\}|\$([A-Za-z_]\w*)")
        .expect("a valid pattern")
});

/// One use of a document.
#[derive(Debug, Clone, Copy)]
pub struct Invocation<'a> {
    /// All that was typed after its name.
    pub arguments: &'a str,
    pub project: &'a Path,
    pub session_id: &'a str,
}

/// A body, ready for its commands to be run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Expansion {
    pub pieces: Vec<Piece>,
    /// Its `allowed-tools`, with their variables filled in.
    pub allowed_tools: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    /// A command whose output belongs here.
    Shell(String),
}

struct Filler<'a> {
    document: &'a Document,
    arguments: &'a str,
    words: Vec<String>,
    variables: Vec<(String, String)>,
    /// The number of the first argument.
    base: usize,
}

impl Document {
    /// # Errors
    /// As for [`body`](Self::body).
    pub fn expand(
        &self,
        Invocation { arguments, project, session_id }: Invocation,
    ) -> Result<Expansion, String> {
        let (words, body) = (words(arguments), self.body()?);
        let mut variables =
            self.origin.plugin.iter().flat_map(|plugin| plugin.variables()).collect::<Vec<_>>();
        let (folder, project) = (self.folder(), project.to_string_lossy());
        for tool in ["DROVER", "CLAUDE", "FACTORY", "AUGMENT"] {
            let own = [
                ("SKILL_DIR", &*folder.to_string_lossy()),
                ("PROJECT_DIR", &project),
                ("SESSION_ID", session_id),
            ]
            .map(|(name, value)| (format!("{tool}_{name}"), value.to_owned()));
            variables.extend(own);
        }
        // Claude Code counts from 0, and once counted from 1. A text that never says `$0` is of that kind.
        let base = usize::from(!body.contains("$0"));
        let filler = Filler { document: self, arguments, words, variables, base };
        let allowed_tools = self.allowed_tools.iter().map(|rule| filler.fill(rule, false)).collect();
        if self.is_program {
            let words = filler.words.iter().map(String::as_str);
            let line = shlex::try_join([&*self.origin.path.to_string_lossy()].into_iter().chain(words));
            return Ok(Expansion {
                pieces: vec![Piece::Shell(line.map_err(|error| error.to_string())?)],
                allowed_tools,
            });
        }
        let (mut pieces, mut done) = (Vec::new(), 0);
        let has_shell = self.kind != Kind::Rule && (body.contains("!`") || body.contains("```!"));
        for found in has_shell.then(|| SHELL.captures_iter(&body)).into_iter().flatten().flatten() {
            let (Some(whole), Some(command)) = (found.get(0), found.get(1).or(found.get(3))) else {
                continue;
            };
            let start = found.get(2).map_or(whole.start(), |lead| lead.end());
            pieces.push(Piece::Text(filler.fill(&body[done..start], false)));
            pieces.push(Piece::Shell(filler.fill(command.as_str().trim(), true)));
            done = whole.end();
        }
        pieces.push(Piece::Text(filler.fill(&body[done..], false)));
        Ok(Expansion { pieces, allowed_tools })
    }
}

impl Filler<'_> {
    /// In a command, an argument is quoted so that it stays text, and `$1` is left to programs such as awk.
    fn fill(&self, text: &str, in_shell: bool) -> String {
        if !text.contains('$') {
            return text.into();
        }
        let replace = |found: &Captures<str>| {
            let whole = found.get(0).map_or(0..0, |whole| whole.range());
            let spot = in_shell.then(|| Spot::after(&text[..whole.start]));
            let number = |group| found.get(group).and_then(|digits| digits.as_str().parse::<usize>().ok());
            let name = found.get(3).or(found.get(4)).map(|name| name.as_str());
            let is_positional =
                self.document.origin.dialect != Dialect::Droid && spot != Some(Spot::Quoted('\''));
            let index = (number(1))
                .or(number(2).filter(|_| is_positional).map(|number| number.saturating_sub(self.base)))
                .or(self.document.parameters.iter().position(|parameter| Some(parameter.as_str()) == name));
            let variable = self.variables.iter().find(|(known, _)| Some(known.as_str()) == name);
            let value = match (index.map(|index| self.words.get(index)), variable) {
                // A price in a text that was given no such argument.
                (Some(None), _) if number(2).is_some() && !in_shell => return text[whole].to_owned(),
                (Some(word), _) => word.map_or("", String::as_str),
                (None, Some((_, value))) => value,
                _ if name != Some("ARGUMENTS") => return text[whole].to_owned(),
                _ if spot == Some(Spot::Bare) => {
                    return self
                        .words
                        .iter()
                        .map(|word| Spot::Bare.holding(word))
                        .collect::<Vec<_>>()
                        .join(" ");
                }
                _ => self.arguments,
            };
            spot.map_or(value.into(), |spot| spot.holding(value))
        };
        VARIABLE.try_replacen(text, 0, replace).unwrap_or(Cow::Borrowed(text)).into_owned()
    }
}
