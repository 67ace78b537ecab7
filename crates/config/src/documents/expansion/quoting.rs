//! Splits a command's arguments into words, and puts them into shell text so that they stay text.

/// Where a value stands in shell text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Spot {
    Bare,
    Quoted(char),
    /// In a comment, in backticks, or after the start of a here-document. No quoting is sure to hold there.
    Unquotable,
}

impl Spot {
    pub(super) fn after(text: &str) -> Self {
        let (mut open, mut chars, mut last) = (Vec::new(), text.chars().peekable(), ' ');
        while let Some(c) = chars.next() {
            let is_quoted = open.last() == Some(&'"');
            match (open.last(), c) {
                (Some('#'), '\n')
                | (Some('\''), '\'')
                | (Some('"'), '"')
                | (Some('`'), '`')
                | (Some('('), ')') => {
                    open.pop();
                }
                (Some('#' | '\''), _) => {}
                (_, '\\') => drop(chars.next()),
                (_, '`') => open.push(c),
                (_, '(') if last == '$' || !is_quoted => open.push(c),
                _ if is_quoted => {}
                (_, '"' | '\'') => open.push(c),
                (_, '#') if last.is_whitespace() => open.push(c),
                (_, '<') if last == '<' && chars.next_if_eq(&'<').is_none() => return Self::Unquotable,
                _ => {}
            }
            last = c;
        }
        match open.last() {
            _ if open.contains(&'`') || open.contains(&'#') => Self::Unquotable,
            Some(quote @ ('"' | '\'')) => Self::Quoted(*quote),
            _ => Self::Bare,
        }
    }

    pub(super) fn holding(self, value: &str) -> String {
        let word = shlex::try_quote(value).unwrap_or_default();
        match self {
            _ if word == value => value.into(),
            Self::Bare => word.into(),
            Self::Quoted(quote) => format!("{quote}{word}{quote}"),
            Self::Unquotable => {
                value.replace(|c: char| !(c.is_alphanumeric() || "-_.,:/@=+".contains(c)), " ")
            }
        }
    }
}

/// Quotes around whole words join them. All else is prose: `#12`, `don't` and `a\b` stay as they are.
pub(super) fn words(arguments: &str) -> Vec<String> {
    let (mut words, mut rest) = (Vec::new(), arguments.trim());
    while !rest.is_empty() {
        let quoted = ['"', '\''].into_iter().find_map(|quote| {
            let inner = rest.strip_prefix(quote)?;
            let mut splits = inner.match_indices(quote).map(|(at, _)| (&inner[..at], &inner[at + 1..]));
            splits.find(|(_, after)| after.chars().next().is_none_or(char::is_whitespace))
        });
        let (word, after) = quoted.or(rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        words.push(word.to_owned());
        rest = after.trim_start();
    }
    words
}
