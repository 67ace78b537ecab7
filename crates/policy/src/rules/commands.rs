//! Patterns for commands.
//!
//! A pattern that allows is taken as it is written. One that restricts also matches other spellings: a path to
//! the program, flags in between or in another order, and quoting.

use std::path::Path;

use fancy_regex::Regex;

use crate::argument::{Arg, Shape};

const OPERATORS: [char; 6] = ['|', ';', '&', '>', '(', '`'];

/// Which commands a rule is about.
#[derive(Debug, Clone)]
pub struct CommandPattern(Form);

#[derive(Debug, Clone)]
enum Form {
    /// The first words, each with its alternatives.
    Words {
        words: Vec<Vec<String>>,
        /// It ends in a wildcard, so its author meant any flags at all.
        open: bool,
    },
    /// All of the text, in which `*` stands for anything.
    Text(String),
    Regex(Regex),
}

/// How well a rule matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    Whole,
    /// It names the first words, and says nothing of flags that would make the command worse.
    Start,
    /// It matches some of a command line, and says nothing of the other commands in it.
    Some,
    /// It matches if a word that is known only at run time turns out so.
    Maybe,
}

impl CommandPattern {
    /// An entry in one of Droid's lists, such as `ls`, `rm -rf /`, `npm *` or `git:*`.
    pub fn listed(entry: &str, home: Option<&Path>) -> Self {
        let entry = entry.trim();
        if entry.contains(OPERATORS) {
            return Self(Form::Text(entry.into()));
        }
        let start = entry.strip_suffix(":*").or_else(|| entry.strip_suffix(" *"));
        let expand = |word: &str| match (word.strip_prefix('~').or(word.strip_prefix("$HOME")), home) {
            (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with('/') => {
                format!("{}{rest}", home.display())
            }
            _ => word.to_owned(),
        };
        let words = unquoted(start.unwrap_or(entry)).split(' ').map(|word| vec![expand(word)]).collect();
        Self(Form::Words { words, open: start.is_some() || entry == "*" })
    }

    /// What Claude Code has in the brackets of `Bash(…)`.
    pub fn spelled(text: &str, home: Option<&Path>) -> Self {
        let text = text.trim();
        match text.strip_suffix(":*").or_else(|| text.strip_suffix(" *")) {
            Some(start) if !start.contains(OPERATORS) && !start.contains('*') => Self::listed(text, home),
            Some(start) if text.ends_with(":*") => Self(Form::Text(format!("{start} *"))),
            _ => Self(Form::Text(text.into())),
        }
    }

    /// The first words of a command, each with its alternatives.
    pub fn prefix(words: Vec<Vec<String>>) -> Self {
        Self(Form::Words { words, open: true })
    }

    /// # Errors
    /// What is wrong with the expression.
    pub fn regex(text: &str) -> Result<Self, String> {
        Regex::new(text).map(|regex| Self(Form::Regex(regex))).map_err(|error| error.to_string())
    }

    /// Whether it would match this one command, taken as it is written.
    pub fn accepts(&self, command: &str) -> bool {
        let words: Vec<_> = unquoted(command).split(' ').map(|word| Arg::new(word, Shape::Exact)).collect();
        self.fit_part(&words, false).is_some()
    }

    pub(crate) fn is_one_word(&self) -> bool {
        matches!(&self.0, Form::Words { words, .. } if words.len() == 1)
    }

    pub(super) fn fit_line(&self, line: &str, restricts: bool) -> Option<Fit> {
        match &self.0 {
            Form::Words { .. } => None,
            Form::Text(text) if !text.contains('*') && text == line.trim() => Some(Fit::Whole),
            Form::Text(text) => {
                let dense = |text: &str| text.replace([' ', '\t', '\'', '"'], "");
                let spans = restricts && text.contains(OPERATORS);
                (spans && wildcard(&format!("*{}*", dense(text)), &dense(line))).then_some(Fit::Whole)
            }
            // An expression that is too costly to run neither allows nor stops restricting.
            Form::Regex(regex) => regex.is_match(line).unwrap_or(restricts).then_some(Fit::Some),
        }
    }

    pub(crate) fn fit_part(&self, command: &[Arg], restricts: bool) -> Option<Fit> {
        let (program, args) = command.split_first()?;
        let bare = program.text.rsplit('/').next().filter(|_| restricts).unwrap_or(&program.text);
        let any_spelling = |matches: &dyn Fn(&str) -> bool| {
            let rest: String = args.iter().map(|arg| format!(" {}", shown(arg))).collect();
            [program.text.as_str(), bare]
                .iter()
                .any(|name| matches(&format!("{name}{rest}")))
                .then_some(Fit::Whole)
        };
        match &self.0 {
            Form::Text(text) => any_spelling(&|part| wildcard(&unquoted(text), part)),
            Form::Regex(regex) => any_spelling(&|part| regex.is_match(part).unwrap_or(restricts)),
            Form::Words { words, .. } if restricts => {
                let (name, rest) = words.split_first()?;
                (is_any(name, bare) || is_any(name, &program.text)).then(|| scattered(rest, args)).flatten()
            }
            Form::Words { words, open } => {
                let fits = |(word, arg): (&Vec<String>, &Arg)| is_any(word, &shown(arg));
                let named = *open || words.iter().flatten().any(|word| is_flag(word));
                (command.len() >= words.len() && words.iter().zip(command).all(fits)).then_some(if named {
                    Fit::Whole
                } else {
                    Fit::Start
                })
            }
        }
    }
}

/// Matches a pattern's flags wherever they stand, and its other words in order.
fn scattered(words: &[Vec<String>], args: &[Arg]) -> Option<Fit> {
    let (flags, operands): (Vec<_>, Vec<_>) =
        words.iter().partition(|word| word.iter().all(|word| is_flag(word)));
    if !flags.iter().all(|flag| flag.iter().any(|flag| has_flag(args, flag))) {
        return None;
    }
    let (mut at, mut fit) = (0, Fit::Whole);
    for word in operands {
        // A path or a `key=value` may stand anywhere. A subcommand comes before any other operand.
        let roams = word.iter().any(|word| word.contains(['/', '=']));
        loop {
            let arg = args.get(at)?;
            let may_be_value = at > 0 && is_flag(&args[at - 1].text) && !args[at - 1].text.contains('=');
            at += 1;
            if is_any(word, &shown(arg)) {
                break;
            }
            if !(roams || may_be_value || is_flag(&arg.text) || arg.text.starts_with('+')) {
                let may_become =
                    arg.shape >= Shape::Unknown && word.iter().any(|word| word.starts_with(&arg.text));
                fit = may_become.then_some(Fit::Maybe)?;
                break;
            }
        }
    }
    Some(fit)
}

/// `-rf` is also `-fr` and `-r -f`.
fn has_flag(args: &[Arg], flag: &str) -> bool {
    let flags = || args.iter().map(|arg| arg.text.as_str()).filter(|text| is_flag(text));
    let has_letter = |letter| flags().any(|text| !text.starts_with("--") && text.contains(letter));
    flags().any(|text| wildcard(flag, text) || text.split('=').next() == Some(flag))
        || !flag.starts_with("--") && flag.chars().skip(1).all(has_letter)
}

fn is_flag(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

fn is_any(alternatives: &[String], word: &str) -> bool {
    let trimmed =
        |text| Some(str::trim_end_matches(text, '/')).filter(|text| !text.is_empty()).unwrap_or(text);
    alternatives.iter().any(|pattern| match pattern.ends_with("/*") && !pattern.contains('=') {
        // In `rm -rf /*` the star is the shell's.
        true => pattern == word,
        false => wildcard(trimmed(pattern), trimmed(word)),
    })
}

/// What is not known of an argument is a character that only a wildcard matches.
fn shown(arg: &Arg) -> String {
    if arg.shape >= Shape::Unknown { format!("{}\u{FFFD}", arg.text) } else { arg.text.clone() }
}

fn unquoted(text: &str) -> String {
    text.replace(['\'', '"'], "").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The words of a command line that cannot be parsed, without its quoting and punctuation.
pub(crate) fn loose_words(line: &str) -> Vec<Arg> {
    let bare = line.replace(['\'', '"', '\\'], "");
    let words = bare.split(|c: char| c.is_whitespace() || "|;&<>()`{}$,".contains(c));
    words.filter(|word| !word.is_empty()).map(|word| Arg::new(word, Shape::Exact)).collect()
}

/// Whether `text` is `pattern`, in which `*` stands for any text and nothing else is special.
pub fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    inside
        .and_then(|text| middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1)))
        .is_some()
}
