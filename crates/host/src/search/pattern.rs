//! Matches paths against a glob, in which a segment that exists under its literal name means that name.
//!
//! Web frameworks name folders `[id]` and `[...slug]`, and nobody remembers to escape them.

use std::ffi::OsStr;
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

use super::SearchError;

/// Braces multiply, and each alternative with a slash in it is a pattern of its own.
const MAX_ALTERNATIVES: usize = 256;

#[derive(Debug, Clone)]
pub(super) struct Pattern(Vec<Segment>);

#[derive(Debug, Clone)]
enum Segment {
    /// `**`.
    AnyDepth,
    Name {
        literal: String,
        glob: Option<GlobMatcher>,
    },
}

impl Pattern {
    /// As in an ignore file, a glob with no slash matches at any depth, and a final slash means all below.
    pub(super) fn parse(glob: &str) -> Result<Self, SearchError> {
        let anchored = glob.trim_end_matches('/').contains('/');
        let lead = (!anchored).then_some("**");
        let trail = glob.ends_with('/').then_some("**");
        let names = glob.split('/').filter(|name| !matches!(*name, "" | "."));
        let mut segments: Vec<Segment> =
            lead.into_iter().chain(names).chain(trail).map(Segment::parse).collect::<Result<_, _>>()?;
        segments.dedup_by(|one, other| matches!((one, other), (Segment::AnyDepth, Segment::AnyDepth)));
        Ok(Self(segments))
    }

    pub(super) fn parse_all<'a>(globs: impl IntoIterator<Item = &'a str>) -> Result<Vec<Self>, SearchError> {
        globs.into_iter().flat_map(alternatives).map(|glob| Self::parse(&glob)).collect()
    }

    /// How deep a match can lie, if there is a limit.
    pub(super) fn depth(&self) -> Option<usize> {
        self.0.iter().all(|segment| matches!(segment, Segment::Name { .. })).then_some(self.0.len())
    }

    pub(super) fn matches(&self, base: &Path, path: &Path) -> bool {
        let Ok(relative) = path.strip_prefix(base) else { return false };
        matches(&self.0, &relative.iter().collect::<Vec<_>>(), path)
    }
}

impl Segment {
    fn parse(text: &str) -> Result<Self, SearchError> {
        if text == "**" {
            return Ok(Self::AnyDepth);
        }
        let glob = if text.contains(['*', '?', '[', '{', '\\']) {
            Some(
                GlobBuilder::new(text)
                    .empty_alternates(true)
                    .allow_unclosed_class(true)
                    .build()?
                    .compile_matcher(),
            )
        } else {
            None
        };
        Ok(Self::Name { literal: text.to_owned(), glob })
    }
}

/// `names` are the last components of `path`.
fn matches(segments: &[Segment], names: &[&OsStr], path: &Path) -> bool {
    match (segments, names) {
        ([], _) | (_, []) => segments.is_empty() && names.is_empty(),
        ([Segment::AnyDepth], _) => true,
        ([Segment::AnyDepth, rest @ ..], _) => {
            (0..names.len()).any(|skipped| matches(rest, &names[skipped..], path))
        }
        ([Segment::Name { literal, glob }, rest @ ..], [name, below @ ..]) => {
            if *name == literal.as_str() {
                return matches(rest, below, path);
            }
            let taken_literally = |folder: &Path| folder.join(literal).symlink_metadata().is_ok();
            glob.as_ref().is_some_and(|glob| glob.is_match(name))
                && matches(rest, below, path)
                && !path.ancestors().nth(names.len()).is_some_and(taken_literally)
        }
    }
}

/// Spells out the braces that span a slash, as in `{src/lib,tests}/*.rs`. The others stay within one segment.
pub(super) fn alternatives(glob: &str) -> Vec<String> {
    let (mut done, mut pending) = (Vec::new(), vec![glob.to_owned()]);
    while let Some(glob) = pending.pop() {
        match spanning_group(&glob).filter(|_| done.len() + pending.len() < MAX_ALTERNATIVES) {
            Some(marks) => {
                let (before, after) = (&glob[..marks[0]], &glob[marks[marks.len() - 1] + 1..]);
                pending.extend(
                    marks.windows(2).map(|pair| format!("{before}{}{after}", &glob[pair[0] + 1..pair[1]])),
                );
            }
            None => done.push(glob),
        }
    }
    done
}

/// The offsets of the braces and commas of the first group with a slash in it.
fn spanning_group(glob: &str) -> Option<Vec<usize>> {
    let (mut depth, mut marks) = (0_usize, Vec::new());
    for (offset, character) in glob.char_indices() {
        depth += usize::from(character == '{');
        if depth == 1 && matches!(character, '{' | ',' | '}') {
            marks.push(offset);
            if character == '}' {
                if glob[marks[0]..offset].contains('/') {
                    return Some(marks);
                }
                marks.clear();
            }
        }
        depth = depth.saturating_sub(usize::from(character == '}'));
    }
    None
}
