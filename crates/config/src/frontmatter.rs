//! Reads the fields at the top of a Markdown file.
//!
//! They are meant to be YAML, and often are not: `description: Deploy: staging first`. So the block is cut into
//! fields by line, and each is read as the kind of value that its key calls for.

use serde_json::Value;

/// Why a file cannot be used, and on which line, counted from 1.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Fault {
    pub(crate) line: usize,
    pub(crate) reason: String,
}

#[derive(Debug, Default)]
pub(crate) struct Frontmatter<'a> {
    fields: Vec<Field<'a>>,
    pub(crate) body: &'a str,
}

#[derive(Debug)]
pub(crate) struct Field<'a> {
    key: &'a str,
    /// All after the colon, with the lines that continue it.
    raw: String,
    pub(crate) line: usize,
}

impl<'a> Frontmatter<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self, Fault> {
        let mut lines = text.split_inclusive('\n').zip(1..).skip_while(|(line, _)| line.trim().is_empty());
        let Some((opening, first)) = lines.next().filter(|(line, _)| is_fence(line)) else {
            return Ok(Self { fields: Vec::new(), body: text.trim() });
        };
        let mut rest = &text[text.find(opening).unwrap_or_default() + opening.len()..];
        let (mut fields, mut margin) = (Vec::<Field>::new(), None);
        for (line, number) in lines {
            rest = &rest[line.len()..];
            let indent = line.len() - line.trim_start_matches([' ', '\t']).len();
            let is_outer = indent <= margin.unwrap_or(usize::MAX);
            if is_outer && (is_fence(line) || line.trim() == "...") {
                return Ok(Self { fields, body: rest.trim() });
            }
            match (key_of(line.trim()).filter(|_| is_outer), fields.last_mut()) {
                (Some((key, raw)), _) => {
                    margin.get_or_insert(indent);
                    fields.push(Field { key, raw: raw.into(), line: number });
                }
                _ if is_outer && line.trim_start().starts_with('#') => {}
                (None, Some(field)) => {
                    let inner = &line[indent.min(margin.unwrap_or_default())..];
                    field.raw += &format!("\n{}", inner.trim_end().replace('\t', "  "));
                }
                (None, None) if line.trim().is_empty() => {}
                (None, None) => return Err(Fault { line: number, reason: "expected `key: value`".into() }),
            }
        }
        Err(Fault { line: first, reason: "the frontmatter is not closed by a line of ---".into() })
    }

    /// The first of these keys that has a value. Letter case, `-` and `_` make no difference.
    pub(crate) fn field(&self, keys: &[&str]) -> Result<Option<&Field<'a>>, Fault> {
        for key in keys {
            let mut given =
                self.fields.iter().filter(|field| plain(field.key) == plain(key) && !field.is_empty());
            let Some(first) = given.next() else { continue };
            return match given.find(|again| again.raw.trim() != first.raw.trim()) {
                Some(again) => Err(again.fault(&format!("was given another value on line {}", first.line))),
                None => Ok(Some(first)),
            };
        }
        Ok(None)
    }

    /// The first field that is none of these.
    pub(crate) fn other_than(&self, keys: &[&str]) -> Option<&Field<'a>> {
        self.fields.iter().find(|field| keys.iter().all(|key| plain(key) != plain(field.key)))
    }

    pub(crate) fn text(&self, keys: &[&str]) -> Result<Option<String>, Fault> {
        Ok(self.field(keys)?.map(Field::text).filter(|text| !text.is_empty()))
    }

    /// A short value, such as a name, after which a comment may stand.
    pub(crate) fn word(&self, keys: &[&str]) -> Result<Option<String>, Fault> {
        Ok(self.field(keys)?.map(Field::word).filter(|word| !word.is_empty()))
    }

    pub(crate) fn flag(&self, keys: &[&str]) -> Result<Option<bool>, Fault> {
        let read = |field: &Field| match field.word().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            other => Err(field.fault(&format!("is {other}, but must be true or false"))),
        };
        self.field(keys)?.map(read).transpose()
    }

    pub(crate) fn list(&self, keys: &[&str]) -> Result<Option<Vec<String>>, Fault> {
        Ok(self.field(keys)?.map(Field::list))
    }
}

impl Field<'_> {
    pub(crate) fn fault(&self, reason: &str) -> Fault {
        Fault { line: self.line, reason: format!("`{}` {reason}", self.key) }
    }

    pub(crate) fn value(&self) -> Result<Value, Fault> {
        let parsed = serde_saphyr::from_str::<Value>(&format!("value: {}\n", self.raw));
        let brief =
            |error: serde_saphyr::Error| error.to_string().lines().next().unwrap_or_default().to_owned();
        parsed
            .map(|mut map| map["value"].take())
            .map_err(|error| self.fault(&format!("is not valid YAML: {}", brief(error))))
    }

    fn is_empty(&self) -> bool {
        matches!(self.raw.trim(), "" | "null" | "~")
    }

    fn text(&self) -> String {
        if self.raw.trim_start().starts_with(['"', '\'', '|', '>'])
            && let Ok(Value::String(text)) = self.value()
        {
            return text.trim().into();
        }
        let lines: Vec<_> = self.raw.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        unquoted(&lines.join(" ")).into()
    }

    pub(crate) fn word(&self) -> String {
        unquoted(uncommented(&self.text())).into()
    }

    /// A YAML list, or words between commas or spaces. What is in brackets stays in one piece.
    pub(crate) fn list(&self) -> Vec<String> {
        let items = self.raw.trim_start().starts_with(['[', '-']).then(|| self.value().ok()).flatten();
        let texts = items
            .as_ref()
            .and_then(Value::as_array)
            .and_then(|items| items.iter().map(Value::as_str).collect::<Option<Vec<_>>>());
        if let Some(texts) = texts {
            return texts.into_iter().map(|text| unquoted(text).into()).collect();
        }
        let lines: Vec<_> = self.raw.lines().map(|line| uncommented(line).trim_start_matches("- ")).collect();
        let joined = lines.join(",");
        let joined = joined.trim_matches(',');
        let inner = joined.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(joined);
        let mut depth = 0_usize;
        let parts = inner.split(|c: char| {
            depth = match c {
                '(' | '[' | '{' => depth + 1,
                ')' | ']' | '}' => depth.saturating_sub(1),
                _ => depth,
            };
            depth == 0 && (matches!(c, ',' | ';') || c.is_whitespace())
        });
        parts
            .map(|part| part.trim_matches(QUOTES))
            .filter(|part| !part.is_empty())
            .map(str::to_owned)
            .collect()
    }
}

const QUOTES: [char; 6] = ['"', '\'', '“', '”', '‘', '’'];

fn plain(key: &str) -> Vec<u8> {
    key.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase()).collect()
}

fn is_fence(line: &str) -> bool {
    line.trim().len() >= 3 && line.trim().bytes().all(|byte| byte == b'-')
}

fn key_of(line: &str) -> Option<(&str, &str)> {
    let (key, raw) = line.split_once(':')?;
    let key = unquoted(key);
    let is_key =
        key.starts_with(char::is_alphabetic) && key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    (is_key && !raw.starts_with("//")).then_some((key, raw.trim()))
}

fn uncommented(line: &str) -> &str {
    let text = line.split(" #").next().unwrap_or_default().trim();
    if text.starts_with('#') { "" } else { text }
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inner = text.strip_prefix(QUOTES).and_then(|rest| rest.strip_suffix(QUOTES));
    inner.filter(|inner| !inner.contains(['"', '“', '”'])).map_or(text, str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with<T>(fields: &str, read: impl Fn(&Frontmatter) -> Result<Option<T>, Fault>) -> T {
        read(&Frontmatter::parse(&format!("---\n{fields}\n---\nBody")).unwrap()).unwrap().unwrap()
    }

    #[test]
    fn text_is_read_as_it_was_meant() {
        for (fields, text) in [
            ("a: Deploy: staging first", "Deploy: staging first"),
            ("a: [env] [tag]", "[env] [tag]"),
            ("a: [env]", "[env]"),
            ("a: Fixes #12", "Fixes #12"),
            ("# note\nA : \"x \\\"y\\\"\" # why", "x \"y\""),
            ("a: \"Run\" or \"stop\"", "\"Run\" or \"stop\""),
            ("a: >-\n  one\n  two\nb: 1", "one two"),
            ("a: |\n  one\n  ---\n  b: two", "one\n---\nb: two"),
            ("a: one\ntwo\nhttps://x.test", "one two https://x.test"),
            ("  b: 1\n  a:“x”", "x"),
        ] {
            assert_eq!(with(fields, |front| front.text(&["a"])), text, "{fields}");
        }
    }

    #[test]
    fn lists_take_every_form() {
        for fields in [
            "a: Read, Bash(git add:*)",
            "a: Read Bash(git add:*) # why",
            "a: \"Read, Bash(git add:*)\"",
            "a: ['Read', \"Bash(git add:*)\",]",
            "a: [“Read”, Bash(git add:*)]",
            "a:\n- Read\n# why\n- Bash(git add:*)",
            "a:\n\t- Read\n\t- Bash(git add:*)",
        ] {
            assert_eq!(with(fields, |front| front.list(&["a"])), ["Read", "Bash(git add:*)"], "{fields}");
        }
        assert_eq!(with("a:\n  - **/*.{ts,tsx}", |front| front.list(&["a"])), ["**/*.{ts,tsx}"]);
        assert!(with("a: []", |front| front.list(&["a"])).is_empty());
    }

    #[test]
    fn a_fault_has_its_line() {
        for (text, line) in [
            ("\n---\na: no", 2),
            ("---\nwords\n---", 2),
            ("---\n\na: maybe\n---", 3),
            ("---\na: no\na: yes\n---", 3),
        ] {
            let flag = Frontmatter::parse(text).and_then(|front| front.flag(&["a"]));
            assert_eq!(flag.unwrap_err().line, line, "{text}");
        }
    }
}
