//! Reads git's unified diffs, and writes them for a model with each line's number.

use std::collections::HashMap;
use std::fmt::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A model is shown no more of a line.
const LONGEST_LINE: usize = 2_000;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct File {
    pub(crate) path: String,
    pub(crate) old_path: String,
    pub(crate) lines: Vec<Line>,
    /// Why no model reads it.
    pub(crate) skipped: Option<&'static str>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Line {
    pub(crate) old: Option<u32>,
    pub(crate) new: Option<u32>,
    pub(crate) hunk: usize,
    pub(crate) text: String,
    /// How many lines above it, in the whole file, read the same.
    twins: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    #[default]
    New,
    Old,
}

impl Line {
    pub(crate) fn number(&self, side: Side) -> Option<u32> {
        if side == Side::New { self.new } else { self.old }
    }

    pub(crate) fn is_changed(&self) -> bool {
        self.old.is_none() || self.new.is_none()
    }
}

impl File {
    /// A file of which every line is new.
    pub(crate) fn whole(path: &str, text: &str) -> Self {
        let line = |(text, new): (&str, u32)| Line {
            old: None,
            new: Some(new),
            hunk: 0,
            text: text.into(),
            twins: 0,
        };
        let lines = text.lines().zip(1..).map(line).collect();
        let mut file = Self { path: path.into(), old_path: path.into(), lines, skipped: None };
        file.count_twins(&file.lines.clone());
        file
    }

    /// `all` is the same diff, with every line of the file.
    pub(crate) fn count_twins(&mut self, all: &[Line]) {
        let (mut seen, mut twins) = (HashMap::<_, [usize; 2]>::new(), HashMap::new());
        for line in all {
            let [old, new] = seen.entry(line.text.trim()).or_default();
            twins.insert((line.old, line.new), if line.new.is_some() { *new } else { *old });
            (*old, *new) = (*old + usize::from(line.old.is_some()), *new + usize::from(line.new.is_some()));
        }
        for line in &mut self.lines {
            line.twins = twins.get(&(line.old, line.new)).copied().unwrap_or_default();
        }
    }

    pub(crate) fn index(&self, side: Side, number: u32) -> Option<usize> {
        self.lines.iter().position(|line| line.number(side) == Some(number))
    }

    /// Names a line by its text, so that the name outlasts edits elsewhere in the file.
    pub(crate) fn id(&self, index: usize) -> String {
        let own = &self.lines[index];
        crate::digest([self.path.as_str(), own.text.trim(), &own.twins.to_string()])
    }
}

pub(crate) fn size(line: &Line) -> usize {
    line.text.len().min(LONGEST_LINE) + 8
}

pub(crate) fn render(file: &File, lines: &[Line]) -> String {
    let mut text = format!("## {}\n", serde_json::json!(file.path));
    if file.old_path != file.path {
        let _ = writeln!(text, "Renamed from {}", serde_json::json!(file.old_path));
    }
    for (index, line) in lines.iter().enumerate() {
        if index > 0 && lines[index - 1].hunk != line.hunk {
            text += "…\n";
        }
        let sign = if line.new.is_none() {
            '-'
        } else if line.old.is_none() {
            '+'
        } else {
            ' '
        };
        let shown = &line.text[..line.text.floor_char_boundary(LONGEST_LINE)];
        let cut = if shown.len() < line.text.len() { " [cut: Read has the rest]" } else { "" };
        let _ = writeln!(text, "{sign}{}| {shown}{cut}", line.new.or(line.old).unwrap_or_default());
    }
    text
}

/// `patch` has the prefixes `a/` and `b/`.
pub(crate) fn parse(patch: &str) -> Vec<File> {
    let mut files = Vec::<File>::new();
    let (mut next, mut hunk) = (None::<(u32, u32)>, 0);
    for row in patch.split('\n') {
        if let Some(names) = row.strip_prefix("diff --git ") {
            // The two names are the same, unless later rows tell of a rename.
            let name = unquote(names.get(names.len() / 2 + 1..).unwrap_or_default());
            let path = name.strip_prefix("b/").unwrap_or(&name).to_owned();
            // A file that becomes a link has two sections.
            if files.last().is_none_or(|file| file.path != path) {
                files.push(File { old_path: path.clone(), path, ..File::default() });
            }
            next = None;
            continue;
        }
        let Some(file) = files.last_mut() else { continue };
        if let Some(ranges) = row.strip_prefix("@@ ") {
            let mut starts = ranges.split(' ').map(|range| range.get(1..)?.split(',').next()?.parse().ok());
            (next, hunk) = (starts.next().flatten().zip(starts.next().flatten()), hunk + 1);
        } else if let Some((old, new)) = &mut next {
            let (in_old, in_new) = match row.bytes().next() {
                Some(b'+') => (false, true),
                Some(b'-') => (true, false),
                Some(b' ') => (true, true),
                _ => continue,
            };
            let text = row[1..].trim_end_matches('\r').into();
            file.lines.push(Line {
                old: in_old.then_some(*old),
                new: in_new.then_some(*new),
                hunk,
                text,
                twins: 0,
            });
            (*old, *new) = (*old + u32::from(in_old), *new + u32::from(in_new));
        } else if let Some(name) = row.strip_prefix("rename from ") {
            file.old_path = unquote(name);
        } else if let Some(name) = row.strip_prefix("rename to ") {
            file.path = unquote(name);
        }
    }
    files
}

/// Git quotes a name as C does, when it has a quote, a backslash or a control character.
fn unquote(name: &str) -> String {
    let Some(inside) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return name.into();
    };
    let (mut letters, mut plain) = (inside.chars(), String::new());
    while let Some(letter) = letters.next() {
        plain.push(match (letter == '\\').then(|| letters.next()).flatten() {
            None => letter,
            Some(first @ '0'..='3') => {
                let digits = [first].into_iter().chain(letters.by_ref().take(2)).collect::<String>();
                u8::from_str_radix(&digits, 8).map_or('?', char::from)
            }
            Some(escaped) => "abtnvfr".find(escaped).map_or(escaped, |at| char::from(7 + at as u8)),
        });
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_numbers_are_read_whatever_the_lines_look_like() {
        let patch = "diff --git \"a/t\\tb \\\"é\\001\" \"b/t\\tb \\\"é\\001\"\n--- x\n+++ y\n@@ -1 +1,2 @@\n--- a\r\n\
            \\ No newline at end of file\n+diff --git a/z b/z\n+@@ -5 +5 @@\n\
            diff --git a/old b/a new é\nrename from old\nrename to a new é\n@@ -7,2 +9,2 @@ fn x\n same\n-a\n+b";
        let files = parse(patch);
        let shown: Vec<_> = files.iter().map(|file| render(file, &file.lines)).collect();
        assert_eq!(files[0].path, "t\tb \"é\u{1}");
        assert!(shown[0].ends_with("\n-1| -- a\n+1| diff --git a/z b/z\n+2| @@ -5 +5 @@\n"), "{shown:?}");
        assert_eq!(shown[1..], ["## \"a new é\"\nRenamed from \"old\"\n 9| same\n-8| a\n+10| b\n"]);
    }

    #[test]
    fn a_line_keeps_its_id_when_it_moves_and_differs_from_its_twin() {
        let (before, after) = (File::whole("a", "x\nx"), File::whole("a", "new\n  x\nx"));
        assert_eq!((before.id(0), before.id(1)), (after.id(1), after.id(2)));
        assert_ne!(before.id(0), before.id(1));
    }
}
