//! Shows the part of a file that looks most like text which was not found in it.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use bstr::ByteSlice;

use super::fold;
use crate::excerpt::clip;

const SHOWN_LINES: usize = 16;
const SHOWN_WIDTH: usize = 300;
/// Lines before the first difference.
const LEAD: usize = 3;
/// The share of character pairs, in percent, below which a line is no help.
const MIN_LIKENESS: usize = 40;
/// A line that the wanted text repeats more often than this says little about where it is.
const MAX_REPEATS: usize = 8;

/// A sentence or two for the model, with numbered lines.
pub(crate) fn nearest(text: &[u8], wanted: &str) -> String {
    let lines: Vec<&[u8]> = text.lines().collect();
    let have: Vec<String> = lines.iter().map(|line| fold(line)).collect();
    let want: Vec<String> = wanted.as_bytes().lines().map(fold).collect();
    let Some(start) = by_equal_lines(&have, &want).or_else(|| by_likeness(&have, &want)) else {
        return "Nothing in the file resembles it; Read the file again.".to_owned();
    };
    let agreeing = want.iter().zip(&have[start..]).take_while(|(want, have)| want == have).count();
    let first = if want.len() > SHOWN_LINES { start + agreeing.saturating_sub(LEAD) } else { start };
    let last = (start + want.len() + 1).min(first + SHOWN_LINES);
    let mut shown = "The nearest text is:".to_owned();
    for (index, line) in lines.iter().enumerate().take(last).skip(first.saturating_sub(1)) {
        let _ = write!(shown, "\n{}\t{}", index + 1, clip(line, 0, SHOWN_WIDTH));
    }
    shown
}

/// Each line that both have votes, by its length, for the start that would line the two up.
fn by_equal_lines(have: &[String], want: &[String]) -> Option<usize> {
    let mut positions: HashMap<&str, Vec<usize>> = HashMap::new();
    for (position, line) in want.iter().enumerate() {
        positions.entry(line).or_default().push(position);
    }
    let mut votes = vec![0; have.len()];
    for (index, line) in have.iter().enumerate() {
        for position in
            positions.get(line.as_str()).filter(|all| all.len() <= MAX_REPEATS).into_iter().flatten()
        {
            votes[index.saturating_sub(*position)] += line.len();
        }
    }
    let (start, weight) = votes.into_iter().enumerate().min_by_key(|(_, weight)| Reverse(*weight))?;
    // A lone closing brace in common is chance.
    (weight * 4 > want.iter().map(String::len).sum()).then_some(start)
}

/// Lines up the longest wanted line with the line that shares most character pairs with it.
fn by_likeness(have: &[String], want: &[String]) -> Option<usize> {
    let (position, longest) = want.iter().enumerate().max_by_key(|(_, line)| line.len())?;
    let pairs: HashSet<&[u8]> = longest.as_bytes().windows(2).collect();
    let likeness = |line: &String| {
        let shared: HashSet<&[u8]> = line.as_bytes().windows(2).filter(|pair| pairs.contains(pair)).collect();
        // A long line shares pairs by chance, so length counts against it, though less than a miss does.
        shared.len() * 400 / (pairs.len() * 3 + line.len()).max(1)
    };
    let (index, best) = have.iter().map(likeness).enumerate().min_by_key(|(_, score)| Reverse(*score))?;
    (best >= MIN_LIKENESS).then_some(index.saturating_sub(position))
}
