//! Reads the globs of `Limits`, and follows paths to where they really are.

use std::io;
use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobSet};

const SPECIAL: [char; 7] = ['\\', '*', '?', '[', ']', '{', '}'];
/// Linux's own limit.
const MAX_LINKS: usize = 40;

/// A glob that matches `path` and nothing else.
pub fn literal(path: &Path) -> String {
    let text = path.to_string_lossy();
    text.chars().flat_map(|c| SPECIAL.contains(&c).then_some('\\').into_iter().chain([c])).collect()
}

/// A glob, split before its first segment that is not a plain name.
#[derive(Debug)]
pub(crate) struct Pattern {
    pub(crate) base: Route,
    /// Relative to `base`. Nothing when the glob names one path.
    pub(crate) rest: Option<String>,
}

impl Pattern {
    pub(crate) fn parse(glob: &str) -> Self {
        // A match on a folder covers its tree already.
        let mut rest = glob.strip_suffix("/**").unwrap_or(glob).trim_matches('/');
        let mut base = PathBuf::from("/");
        while !rest.is_empty() {
            let (segment, after) = rest.split_once('/').unwrap_or((rest, ""));
            let Some(name) = plain_name(segment) else { break };
            base.push(name);
            rest = after;
        }
        Self { base: Route::to(&base), rest: (!rest.is_empty()).then(|| rest.to_owned()) }
    }

    pub(crate) fn all(globs: &[String]) -> Vec<Self> {
        globs.iter().map(|glob| Self::parse(glob)).collect()
    }
}

fn plain_name(segment: &str) -> Option<String> {
    let (mut name, mut characters) = (String::new(), segment.chars());
    while let Some(character) = characters.next() {
        name.push(match character {
            '\\' => characters.next()?,
            // This is how `globset::escape` quotes.
            '[' => characters.next().filter(|c| SPECIAL.contains(c) && characters.next() == Some(']'))?,
            '*' | '?' | '{' => return None,
            other => other,
        });
    }
    Some(name)
}

pub(crate) fn compile(globs: &[String]) -> io::Result<GlobSet> {
    let built = globs.iter().map(|glob| GlobBuilder::new(glob).literal_separator(true).build());
    built.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new).map_err(|error| {
        io::Error::other(format!("a path in the sandbox's settings is not a valid glob: {error}"))
    })
}

/// Tells whether any of some globs covers a path.
pub(crate) struct Matcher(Vec<(PathBuf, Option<GlobSet>)>);

impl Matcher {
    pub(crate) fn new(patterns: &[Pattern]) -> io::Result<Self> {
        let compiled = patterns.iter().map(|Pattern { base, rest }| {
            let rest = rest.as_ref().map(|rest| compile(std::slice::from_ref(rest)));
            Ok((base.end.clone(), rest.transpose()?))
        });
        compiled.collect::<io::Result<_>>().map(Self)
    }

    pub(crate) fn covers(&self, path: &Path) -> bool {
        self.0.iter().any(|(base, rest)| match (path.strip_prefix(base), rest) {
            (Ok(below), Some(rest)) => {
                below.ancestors().any(|part| !part.as_os_str().is_empty() && rest.is_match(part))
            }
            (below, _) => below.is_ok(),
        })
    }
}

/// Where an absolute path leads, whether or not anything is there.
#[derive(Debug)]
pub(crate) struct Route {
    pub(crate) end: PathBuf,
    /// Those that it passes through.
    pub(crate) links: Vec<PathBuf>,
}

impl Route {
    pub(crate) fn to(path: &Path) -> Self {
        let mut route = Self { end: PathBuf::from("/"), links: Vec::new() };
        route.follow(path);
        route
    }

    fn follow(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(self.end.pop()),
                Component::Prefix(_) | Component::RootDir => self.end.push(component),
                Component::Normal(name) => {
                    self.end.push(name);
                    if self.links.len() < MAX_LINKS
                        && let Ok(target) = std::fs::read_link(&self.end)
                    {
                        self.links.push(self.end.clone());
                        self.end.pop();
                        self.follow(&target);
                    }
                }
            }
        }
    }

    pub(crate) fn has_link_in(&self, folders: &[PathBuf]) -> bool {
        self.links.iter().any(|link| is_within(link, folders))
    }
}

pub(crate) fn is_within(path: &Path, trees: &[PathBuf]) -> bool {
    trees.iter().any(|tree| path.starts_with(tree))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_covers_the_trees_that_it_matches() {
        let odd = Path::new("/no/[id]/{a}*");
        let (ours, theirs) = (literal(odd), globset::escape(&odd.to_string_lossy()));
        let cases = [
            ("/no/**/.env", "/no/.env", true),
            ("/no/**/.env", "/no/a/b/.env/c", true),
            ("/no/**/.env", "/no/.env.example", false),
            ("/no/*.key", "/no/a/b.key", false),
            ("/no/*", "/no", false),
            ("/no/a/**", "/no/a/b/c", true),
            ("/no/a", "/no/ab", false),
            ("/no/{a,b/c}", "/no/b/c/d", true),
            (&ours, "/no/[id]/{a}*/x", true),
            (&ours, "/no/i/ab", false),
        ];
        for (glob, path, expected) in cases {
            let matcher = Matcher::new(&[Pattern::parse(glob)]).unwrap();
            assert_eq!(matcher.covers(Path::new(path)), expected, "{glob} on {path}");
        }
        for pattern in Pattern::all(&[ours, theirs]) {
            assert_eq!((pattern.base.end.as_path(), pattern.rest), (odd, None));
        }
    }
}
