//! Writes `Limits` as a profile for macOS's Seatbelt.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use crate::Limits;
use crate::pattern::{Pattern, compile, is_within};

/// Seatbelt's rules hold for paths that do not exist yet. So a glob in a missing folder is dropped, or
/// `git init` could not write the config that later commands are kept from.
pub(crate) fn as_on_disk(limits: &Limits) -> Limits {
    let mut limits = Limits { writable: limits.roots(), ..limits.clone() };
    // A command may create a writable folder, but not the ones above it.
    limits.writable.retain(|root| root.exists() || std::fs::create_dir_all(root).is_ok());
    limits.deny_write.retain(|glob| {
        let Pattern { base, rest } = Pattern::parse(glob);
        rest.is_none() || base.end.exists()
    });
    limits
}

/// `limits.writable` must hold real paths, as Seatbelt sees only those.
pub(crate) fn profile(limits: &Limits) -> io::Result<String> {
    let [frozen, hidden, mut shown] =
        [&limits.deny_write, &limits.deny_read, &limits.allow_read].map(|globs| Pattern::all(globs));
    // A command could otherwise point an allowed name at a secret.
    shown.retain(|pattern| !pattern.base.has_link_in(&limits.writable));
    let filters = |patterns: &[Pattern]| patterns.iter().map(filter).collect::<io::Result<Vec<_>>>();
    let (exceptions, roots) =
        (filters(&shown)?, limits.writable.iter().map(|root| path_filter("subpath", root)));
    let except = |filter: String| match exceptions.is_empty() {
        true => filter,
        false => format!("(require-all {filter} (require-not (require-any {})))", exceptions.join(" ")),
    };
    // Renaming one of these would take a protected path out from under its rule.
    let bases = frozen.iter().chain(&hidden).flat_map(|pattern| pattern.base.end.ancestors());
    let pins: BTreeSet<_> = bases.filter(|folder| is_within(folder, &limits.writable)).collect();
    let roots: Vec<_> = roots.collect();
    let sockets = |end| roots.iter().map(|root| format!("({end} unix-socket {root})")).collect();

    let rules = [
        ("allow network-bind network-inbound", sockets("local")),
        ("allow network-outbound", sockets("remote")),
        ("allow file-write*", roots),
        ("deny file-write*", filters(&frozen)?),
        ("deny file-read* file-write*", filters(&hidden)?.into_iter().map(except).collect()),
        ("deny file-write-unlink", pins.iter().map(|folder| path_filter("literal", folder)).collect()),
    ];
    // A rule without a filter would apply to everything.
    let rules = rules.iter().filter(|(_, filters)| !filters.is_empty());
    let rules = rules.map(|(action, filters)| format!("({action}\n  {})\n", filters.join("\n  ")));
    Ok(rules.fold(include_str!("seatbelt.sb").to_owned(), |profile, rule| profile + &rule))
}

fn filter(Pattern { base, rest }: &Pattern) -> io::Result<String> {
    let Some(rest) = rest else { return Ok(path_filter("subpath", &base.end)) };
    compile(std::slice::from_ref(rest))?;
    let base: String = base.end.to_string_lossy().trim_end_matches('/').chars().map(escaped).collect();
    Ok(format!("(regex {})", quoted(&format!("^{base}/{}(/.*)?$", regex(rest)))))
}

fn path_filter(kind: &str, path: &Path) -> String {
    format!("({kind} {})", quoted(&path.to_string_lossy()))
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}

fn escaped(character: char) -> String {
    if r"\.+*?()|[]{}^$".contains(character) { format!("\\{character}") } else { character.into() }
}

/// `glob` must be valid. globset's own translation uses syntax that Seatbelt lacks.
fn regex(glob: &str) -> String {
    let (mut regex, mut rest, mut depth) = (String::new(), glob, 0);
    while let Some(first) = rest.chars().next() {
        let starts_segment =
            glob[..glob.len() - rest.len()].chars().next_back().is_none_or(|c| "/{,".contains(c));
        let (part, length) = match first {
            '*' if starts_segment && rest.starts_with("**/") => ("(.*/)?".into(), 3),
            '*' => ("[^/]*".into(), 1),
            '?' => ("[^/]".into(), 1),
            '[' => {
                // A bracket that comes first in a class does not close it.
                let start = if rest[1..].starts_with(['!', '^']) { 2 } else { 1 };
                let end = rest
                    .match_indices(']')
                    .map(|(at, _)| at + 1)
                    .find(|end| *end > start + 1)
                    .unwrap_or(rest.len());
                let members = &rest[start..end];
                // A negated class does not match a slash, and a dash is plain only if it stays last.
                let (most, last) =
                    members.split_at(members.len() - if members.ends_with("-]") { 2 } else { 1 });
                (if start == 2 { format!("[^{most}/{last}") } else { format!("[{members}") }, end)
            }
            '{' | '}' => {
                depth += if first == '{' { 1 } else { -1 };
                (if first == '{' { "(" } else { ")" }.into(), 1)
            }
            ',' if depth > 0 => ("|".into(), 1),
            '\\' => rest[1..]
                .chars()
                .next()
                .map_or((String::new(), 1), |next| (escaped(next), 1 + next.len_utf8())),
            other => (escaped(other), other.len_utf8()),
        };
        regex += &part;
        rest = &rest[length..];
    }
    regex
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_profile_is_current() {
        let strings = |globs: &[&str]| globs.iter().map(|glob| (*glob).to_owned()).collect();
        let limits = Limits {
            writable: vec!["/Users/ann/my \"app\"".into(), "/Users/ann/.npm".into()],
            deny_write: strings(&["/Users/ann/my \"app\"/.git/{hooks,config}", "/Users/ann/.drover"]),
            deny_read: strings(&["/Users/ann/.ssh", "/**/.env*", r"/Users/ann/\[a\]/key?.[!]x]\,"]),
            allow_read: strings(&["/**/.env.example"]),
        };
        let profile = profile(&limits).unwrap();
        let snapshot = concat!(env!("CARGO_MANIFEST_DIR"), "/src/seatbelt.snapshot");
        if std::env::var_os("DROVER_BLESS").is_some() {
            std::fs::write(snapshot, &profile).unwrap();
        }
        assert_eq!(profile, std::fs::read_to_string(snapshot).unwrap(), "rerun with DROVER_BLESS=1");
    }

    /// Seatbelt's regular expressions are close to POSIX's extended ones, which `grep -E` reads.
    #[test]
    fn a_regex_matches_what_its_glob_does() {
        let globs = r"**/.env *.key a/**/b a/**/*.rs ?.x [a-c].x [!a].x [!d-].x []x].x {a,b/c}/d {**/a,b} \*.x a+(b)|$^ a,b é?";
        let paths = "a b a/b a/c/b a/c/d.rs a/d b/c/d c/a .env c/d/.env .env.example xenv k.key a/k.key a.x d.x \
            ].x ab.x /.x *.x a+(b)|$^ aab a,b éa é";
        for glob in globs.split(' ') {
            let (set, pattern) = (compile(&[glob.into()]).unwrap(), format!("^{}$", regex(glob)));
            let expected: Vec<_> = paths.split(' ').filter(|path| set.is_match(path)).collect();
            let mut grep = std::process::Command::new("sh");
            grep.args(["-c", r#"printf '%s\n' "$@" | LC_ALL=C grep -E -- "$0""#, &pattern]);
            let found = String::from_utf8(grep.args(paths.split(' ')).output().unwrap().stdout).unwrap();
            assert!(!expected.is_empty(), "no path tries {glob}");
            assert_eq!(found.lines().collect::<Vec<_>>(), expected, "{glob} as {pattern}");
        }
    }

    #[test]
    fn a_repository_is_sealed_once_it_exists() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let is_sealed = || {
            let mut limits = Limits::default();
            crate::git::protect(&root, &mut limits);
            profile(&as_on_disk(&limits)).unwrap().contains("hooks")
        };
        assert!(!is_sealed());
        std::fs::create_dir(root.join(".git")).unwrap();
        assert!(is_sealed());
    }

    #[test]
    fn empty_limits_open_nothing() {
        assert_eq!(profile(&Limits::default()).unwrap(), include_str!("seatbelt.sb"));
    }
}
