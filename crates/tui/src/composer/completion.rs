//! Offers commands after `/` and files after `@`.

use std::cmp::Reverse;

use drover_protocol::Extension;

use crate::commands::COMMANDS;
use crate::dialog::{choice_row, window};
use crate::editor::Editor;
use crate::text::{Line, flat};

const ROWS: usize = 8;
const MOST_FILES: usize = 50;

#[derive(Default)]
pub(crate) struct Completion {
    /// Those of the working directory, once the server has sent them.
    files: Vec<String>,
    /// The user's own commands, each with what it is for.
    commands: Vec<(String, String)>,
    /// The word that is being completed, with its sign.
    word: String,
    /// Each with what it is for.
    offers: Vec<(String, String)>,
    selected: usize,
}

impl Completion {
    pub(crate) fn is_open(&self) -> bool {
        !self.offers.is_empty()
    }

    pub(crate) fn is_command(&self) -> bool {
        self.word.starts_with('/')
    }

    /// Follows what is typed before the caret. Says whether a command or a mention of a file has just begun.
    pub(crate) fn follow(&mut self, before_caret: &str) -> bool {
        let word = before_caret.rsplit(char::is_whitespace).next().unwrap_or_default();
        let counts = word.starts_with('@') || (word.starts_with('/') && word == before_caret);
        let word = if counts { word } else { "" };
        let begins = counts && word.get(..1) != self.word.get(..1);
        if word != self.word {
            self.word = word.into();
            self.search();
        }
        begins
    }

    pub(crate) fn set_files(&mut self, files: Vec<String>) {
        if files != self.files {
            self.files = files;
            self.search();
        }
    }

    pub(crate) fn set_commands(&mut self, extensions: &[Extension]) {
        let command = |item: &Extension| {
            Some((
                item.name.clone(),
                flat(format!("{} {}", item.arguments.as_ref()?, item.description).trim()),
            ))
        };
        let commands: Vec<_> = extensions.iter().filter_map(command).collect();
        if commands != self.commands {
            self.commands = commands;
            self.search();
        }
    }

    /// Whether the user has a command of this name, or just one that has it after a namespace.
    pub(crate) fn knows(&self, name: &str) -> bool {
        // Claude Code's spelling of a server's prompt.
        let name = name.strip_prefix("mcp__").map_or(name.into(), |rest| rest.replacen("__", ":", 1));
        let (name, names) = (name.to_lowercase(), self.commands.iter().map(|(own, _)| own));
        names.clone().any(|own| *own == name)
            || names.filter(|own| own.ends_with(&format!(":{name}"))).count() == 1
    }

    /// It stays closed until the word changes.
    pub(crate) fn close(&mut self) {
        self.offers.clear();
    }

    pub(crate) fn step(&mut self, by: isize) {
        self.selected =
            (self.selected + self.offers.len()).saturating_add_signed(by) % self.offers.len().max(1);
    }

    pub(crate) fn accept(&mut self, editor: &mut Editor) {
        let Some((offer, _)) = self.offers.get(self.selected) else { return };
        let text = match offer {
            _ if self.is_command() => format!("{offer} "),
            _ if offer.contains(' ') => format!("@\"{offer}\" "),
            _ => format!("@{offer} "),
        };
        editor.replace_last(self.word.len(), &text);
    }

    pub(crate) fn rows(&self, width: usize) -> Vec<Line> {
        let row = |index: usize| {
            let (offer, purpose) = &self.offers[index];
            let label = if self.is_command() { format!("{offer:<12}") } else { offer.clone() };
            choice_row(&label, purpose, index == self.selected, width)
        };
        window(self.selected, self.offers.len(), ROWS).map(row).collect()
    }

    fn search(&mut self) {
        let wanted = self.word.get(1..).unwrap_or_default().to_lowercase();
        self.selected = 0;
        self.offers = if self.is_command() {
            let built_in = COMMANDS.iter().map(|command| (command.name, command.summary));
            let own = self.commands.iter().map(|(name, purpose)| (name.as_str(), purpose.as_str()));
            let own = own.filter(|(name, _)| COMMANDS.iter().all(|command| command.name != *name));
            let mut commands: Vec<_> =
                built_in.chain(own).filter(|(name, _)| name.contains(&wanted)).collect();
            commands.sort_by_key(|(name, _)| {
                (name.rsplit(':').next() != Some(&wanted) && *name != wanted, !name.starts_with(&wanted))
            });
            commands.iter().map(|(name, purpose)| (format!("/{name}"), (*purpose).into())).collect()
        } else if self.word.is_empty() {
            Vec::new()
        } else {
            best(&self.files, &wanted).map(|path| (path.clone(), String::new())).collect()
        };
    }
}

fn best<'a>(paths: &'a [String], wanted: &str) -> impl Iterator<Item = &'a String> + use<'a> {
    let mut found: Vec<_> =
        paths.iter().filter_map(|path| Some((Reverse(score(path, wanted)?), path.len(), path))).collect();
    if found.len() > MOST_FILES {
        found.select_nth_unstable(MOST_FILES);
        found.truncate(MOST_FILES);
    }
    found.sort_unstable();
    found.into_iter().map(|(.., path)| path)
}

/// Absent unless `path` has the letters of `wanted` in order. Runs, starts of words and the file's name count most.
fn score(path: &str, wanted: &str) -> Option<usize> {
    let path = path.to_lowercase();
    let name = path.rfind('/').map_or(0, |slash| slash + 1);
    let from = |mut at: usize| {
        let mut score = 0;
        for letter in wanted.chars() {
            let skipped = path[at..].find(letter)?;
            at += skipped;
            let starts_word = !path[..at].ends_with(char::is_alphanumeric);
            score += 3 * usize::from(skipped == 0) + 2 * usize::from(starts_word) + usize::from(at >= name);
            at += letter.len_utf8();
        }
        Some(score)
    };
    Some(from(0)?).max(from(name)).max(path.rfind(wanted).and_then(from).map(|score| score + wanted.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_name_outranks_scattered_letters() {
        let paths =
            ["docs/many/index.md", "src/domain/order.rs", "src/Main.rs", "README.md"].map(String::from);
        assert_eq!(
            best(&paths, "main").collect::<Vec<_>>(),
            ["src/Main.rs", "src/domain/order.rs", "docs/many/index.md"]
        );
    }
}
