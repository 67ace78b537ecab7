//! Names the path that the sandbox refused, from what a command printed.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::pattern::{Matcher, Pattern, Route, is_within};
use crate::{Confinement, Limits, Strength};

/// How a refusal reads in an error message, and what it can be the refusal of.
const SIGNS: &[(&str, Sign)] = &[
    ("read-only file system", Sign::Mount),
    ("device or resource busy", Sign::Mount),
    ("resource busy", Sign::Mount),
    ("permission denied", Sign::Denied),
    ("operation not permitted", Sign::Denied),
    ("no such file", Sign::Missing),
    // To git, a hidden file is a device.
    ("can only add regular files", Sign::Missing),
    ("unsupported file type", Sign::Missing),
];
/// cargo, for one, gives the cause a few lines below the path.
const LINES_BEFORE: usize = 4;
const MAX_ERRORS: usize = 200;
const MAX_LINE: usize = 4096;
const QUOTES: [(char, char); 4] = [('\'', '\''), ('"', '"'), ('`', '`'), ('‘', '’')];

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// A write to what is mounted read-only.
    Mount,
    /// A read; or a write, where there are no mounts.
    Denied,
    /// A read of what is hidden, which is then not found as it was.
    Missing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation {
    pub path: PathBuf,
    pub access: Access,
    /// What to add to `writable` or `allow_read` to let it through: the path, or its nearest folder that
    /// exists. Nothing when a denial would still cover it.
    pub grant: Option<PathBuf>,
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.access == Access::Read { "reading" } else { "writing to" };
        write!(formatter, "The sandbox blocked {verb} {}.", self.path.display())
    }
}

impl Confinement {
    /// The first refusal that the output of a command shows, and that the limits bear out.
    pub fn violation(&self, output: &str, dir: &Path) -> Option<Violation> {
        let has_mounts = cfg!(target_os = "linux") && *self.sandbox.strength() == Strength::Full;
        let is_temp = |path: &Path| {
            let redirected = path.ancestors().find_map(|part| self.redirect(part));
            self.sandbox.is_temp(redirected.as_deref().unwrap_or(path))
        };
        find(&self.limits, has_mounts, output, dir, is_temp)
    }
}

fn find(
    limits: &Limits,
    has_mounts: bool,
    output: &str,
    dir: &Path,
    is_temp: impl Fn(&Path) -> bool,
) -> Option<Violation> {
    let lines: Vec<&str> = output.lines().filter(|line| line.len() <= MAX_LINE).collect();
    let errors = lines.iter().enumerate().filter_map(|(index, line)| {
        let lower = line.to_ascii_lowercase();
        SIGNS.iter().find_map(|(words, sign)| Some((index, lower.find(words)?, *sign)))
    });
    // Most output shows no error, and then the limits need not be worked out.
    let mut errors = errors.take(MAX_ERRORS).peekable();
    errors.peek()?;

    let matcher = |globs| Matcher::new(&Pattern::all(globs)).ok();
    let (frozen, hidden) = (matcher(&limits.deny_write)?, matcher(&limits.deny_read)?);
    let (shown, roots) = (matcher(&limits.allow_read)?, limits.roots());
    let judge = |name: &str, sign: Sign| {
        let path = Route::to(&dir.join(name)).end;
        let is_hidden = hidden.covers(&path) && !shown.covers(&path);
        if is_hidden && sign != Sign::Mount && path.exists() {
            return Some(Violation { grant: Some(path.clone()), path, access: Access::Read });
        }
        let is_denied = is_hidden || frozen.covers(&path);
        let is_open = !is_denied && (is_within(&path, &roots) || is_temp(&path));
        let existing = path.ancestors().find(|part| part.exists())?.to_owned();
        // What the user could not write either is not the sandbox's doing.
        let is_users = rustix::fs::access(&existing, rustix::fs::Access::WRITE_OK).is_ok();
        let is_write = sign == Sign::Mount || (sign == Sign::Denied && !has_mounts);
        let grant = (!is_denied).then_some(existing);
        (is_write && is_users && !is_open).then_some(Violation { path, access: Access::Write, grant })
    };

    errors.find_map(|(index, at, sign)| {
        let mut names = names(lines[index], at);
        if lines[index][..at].trim().is_empty() {
            names.extend(lines[..index].iter().rev().take(LINES_BEFORE).flat_map(|line| quoted(line)));
        }
        names.into_iter().find_map(|name| judge(name, sign))
    })
}

/// What may be the path in a line whose reason starts at `reason`, the likeliest first.
fn names(line: &str, reason: usize) -> Vec<&str> {
    let mut names = quoted(line);
    if names.is_empty()
        && let Some(before) = line[..reason].strip_suffix(": ")
    {
        let subject = before.rsplit(": ").next().unwrap_or(before);
        names.extend(subject.find(" /").map(|at| &subject[at + 1..]));
        names.extend(subject.rsplit(' ').next().filter(|_| !subject.starts_with('/')));
        names.push(subject);
    }
    names
}

/// From last to first, since the target of a copy or move follows its source.
fn quoted(line: &str) -> Vec<&str> {
    let (mut found, mut rest) = (Vec::new(), line);
    // The apostrophe of "can't" opens nothing.
    let opening = |text: &str| {
        text.char_indices().find_map(|(at, character)| {
            let (open, close) = QUOTES.iter().find(|(open, _)| *open == character)?;
            (!text[..at].ends_with(char::is_alphanumeric)).then_some((at + open.len_utf8(), *close))
        })
    };
    while let Some((name, after)) = opening(rest).and_then(|(at, close)| rest[at..].split_once(close)) {
        found.insert(0, name);
        rest = after;
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::literal;

    #[test]
    fn only_a_refusal_that_the_limits_bear_out_is_named() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        let work = top.join("work");
        std::fs::create_dir_all(work.join(".git")).unwrap();
        std::fs::write(work.join(".env"), "").unwrap();
        let limits = Limits {
            writable: vec![work.clone()],
            deny_write: vec![literal(&work.join(".git/config"))],
            deny_read: vec![format!("{}/**/.env", literal(&work))],
            allow_read: Vec::new(),
        };
        let write = |name: &str| Some((top.join(name), Access::Write, Some(top.clone())));
        let read = Some((work.join(".env"), Access::Read, Some(work.join(".env"))));
        let cases = [
            ("touch: cannot touch '@/a b': Read-only file system", write("a b")),
            ("bash: line 1: ../out: Read-only file system", write("out")),
            ("/bin/sh: 1: cannot create @/a b: Read-only file system", write("a b")),
            ("mkdir: can't create directory ‘@/new/x’: Read-only file system", write("new/x")),
            ("OSError: [Errno 30] Read-only file system: '@/out'", write("out")),
            ("Error: EROFS: read-only file system, open '@/out'", write("out")),
            (
                "error: failed to create `@/out`\n\nCaused by:\n  Read-only file system (os error 30)",
                write("out"),
            ),
            (
                "error: could not write config file .git/config: Device or resource busy",
                Some((work.join(".git/config"), Access::Write, None)),
            ),
            ("grep: ./.env: Permission denied", read),
            ("cat: sub/.env: No such file or directory", None),
            ("bash: @/script: Permission denied", None),
            ("touch: cannot touch 'inside': Read-only file system", None),
            ("git@host: Permission denied (publickey).", None),
            ("test 'a' failed\nthe disk is a read-only file system", None),
        ];
        for (output, expected) in cases {
            let output = output.replace("@/", &format!("{}/", top.display()));
            let found = find(&limits, true, &output, &work, |_| false);
            assert_eq!(found.map(|found| (found.path, found.access, found.grant)), expected, "{output}");
        }
    }
}
