//! Takes the added lines out of git's patches, those of merges included.

use std::io::{self, BufRead};

use crate::lines::text_of;
use crate::{Passage, Sink};

/// Gives each run of added lines. A line `commit ID` names the commit of the patches after it.
pub(crate) fn added(patch: impl BufRead, sink: Sink<'_>) -> io::Result<()> {
    let (mut commit, mut path) = (None, String::new());
    // Inside a hunk, a line starts with one sign for each parent.
    let (mut parents, mut next_line) = (0, 0);
    let (mut run, mut first_line) = (Vec::new(), 0);
    for line in patch.split(b'\n').chain([Ok(b"diff".to_vec())]) {
        let line = line?;
        let (signs, content) = line.split_at(parents.min(line.len()));
        if !signs.is_empty() && signs.iter().all(|sign| *sign == b'+') {
            if run.is_empty() {
                first_line = next_line;
            }
            run.extend_from_slice(content);
            run.push(b'\n');
            next_line += 1;
            continue;
        }
        if let Some(text) = text_of(&run).filter(|text| !text.is_empty()) {
            sink(Passage { path: path.clone(), commit: commit.clone(), first_line, text: text.into() });
        }
        run.clear();
        if line.starts_with(b"@@") {
            parents = line.iter().take_while(|byte| **byte == b'@').count() - 1;
            let header = String::from_utf8_lossy(&line);
            let start =
                header.split_once(" +").and_then(|(_, range)| range.split([',', ' ']).next()?.parse().ok());
            next_line =
                start.ok_or_else(|| io::Error::other("git's patch has a hunk with no line number"))?;
        } else if line.starts_with(b"diff") {
            parents = 0;
        } else if let Some(id) = line.strip_prefix(b"commit ") {
            (commit, parents) = (Some(String::from_utf8_lossy(id).into_owned()), 0);
        } else if parents > 0 {
            next_line += usize::from(!signs.contains(&b'-') && !line.starts_with(b"\\"));
        } else if let Some(name) = line.strip_prefix(b"+++ ") {
            let name = unquote(name.strip_suffix(b"\t").unwrap_or(name));
            path = name.strip_prefix("b/").unwrap_or(&name).to_owned();
        }
    }
    Ok(())
}

/// git writes an unusual name as a C string.
fn unquote(name: &[u8]) -> String {
    let Some(inside) = name.strip_prefix(b"\"").and_then(|name| name.strip_suffix(b"\"")) else {
        return String::from_utf8_lossy(name).into_owned();
    };
    let (mut bytes, mut plain) = (inside.iter().copied(), Vec::new());
    while let Some(byte) = bytes.next() {
        plain.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            None => byte,
            Some(first @ b'0'..=b'3') => {
                bytes.by_ref().take(2).fold(first - b'0', |code, digit| code * 8 + (digit & 7))
            }
            Some(letter) => {
                b"abtnvfr".iter().position(|known| *known == letter).map_or(letter, |index| 7 + index as u8)
            }
        });
    }
    String::from_utf8_lossy(&plain).into_owned()
}
