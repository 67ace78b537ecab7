//! Recognises everyday forms in which one command's output tells another where to work.

use super::Shell;
use super::syntax::{Body, Command, Piece, Word};
use crate::grader::Grader;
use crate::programs::{Site, printed_files};

impl Grader<'_> {
    /// Grades the second half of `find … | xargs …`. Returns false for any other pair.
    pub(super) fn find_into_xargs(&mut self, first: &Command, second: &Command, shell: &mut Shell) -> bool {
        let (Some(find), Some(xargs)) = (literal(first), literal(second)) else { return false };
        if xargs.first().is_none_or(|name| !spells(name, "xargs")) {
            return false;
        }
        let Some(names) = printed_files(&self.arguments(find, shell)) else { return false };
        let command = self.arguments(xargs, shell);
        self.program(&command, &Site { dirs: shell.now.dirs.clone(), piped: true, names: Some(names) });
        true
    }
}

/// `cd "$(git rev-parse --show-toplevel)"`. Outside a repository the output is empty, so without the quotes
/// this would go to the home folder, and as the start of a longer path it would name the root.
pub(super) fn enters_repository_root(words: &[Word]) -> bool {
    let [name, place] = words else { return false };
    let mut pieces =
        place.iter().filter(|piece| !matches!(piece, Piece::Text { text, .. } if text.is_empty()));
    let (Some(Piece::Output { commands, quoted: true }), None) = (pieces.next(), pieces.next()) else {
        return false;
    };
    let [command] = commands.as_slice() else { return false };
    spells(name, "cd")
        && matches!(literal(command), Some([git, verb, flag])
            if spells(git, "git") && spells(verb, "rev-parse") && spells(flag, "--show-toplevel"))
}

/// The words of a command that has no assignment, redirect or substitution.
fn literal(command: &Command) -> Option<&[Word]> {
    let Body::Simple { assignments, words } = &command.body else { return None };
    let is_text = words.iter().flatten().all(|piece| matches!(piece, Piece::Text { .. }));
    (is_text && assignments.is_empty() && command.redirects.is_empty()).then_some(words)
}

fn spells(word: &[Piece], wanted: &str) -> bool {
    matches!(word, [Piece::Text { text, .. }] if text == wanted)
}
