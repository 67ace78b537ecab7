//! Reads what is to be scanned: files, staged changes, or the commits of a push.

use std::collections::HashSet;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::lines::text_of;
use crate::{Passage, diff};

const LARGEST_FILE: u64 = 64 << 20;
/// Each overrides a setting or attribute that would change the patch or hide lines from it.
const PATCH: [&str; 12] = [
    "--patch",
    "--unified=0",
    "--text",
    "--find-renames",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--no-relative",
    "--submodule=short",
    "--src-prefix=a/",
    "--dst-prefix=b/",
    "--output-indicator-new=+",
];
const LOG: [&str; 6] =
    ["--no-replace-objects", "log", "--format=commit %H", "--no-show-signature", "--root", "--cc"];

/// Takes each passage as it is read.
pub type Sink<'a> = &'a mut dyn FnMut(Passage);

/// The root of the work tree that holds `path`, which is absolute.
pub fn repository_root(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// The text files at or under `path`, less those that git ignores, named from `root`. Returns what it could not read.
pub fn files(path: &Path, root: &Path, sink: Sink<'_>) -> Vec<String> {
    let mut walk = ignore::WalkBuilder::new(path);
    walk.hidden(false)
        .ignore(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| entry.file_name() != ".git");
    let (mut skipped, mut paths) = (Vec::new(), Vec::new());
    for entry in walk.build() {
        match entry {
            Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_file()) => {
                paths.push(entry.into_path())
            }
            Ok(_) => {}
            Err(error) => skipped.push(error.to_string()),
        }
    }
    paths.extend(tracked_but_ignored(path));
    for file in paths {
        let name = file.strip_prefix(root).unwrap_or(&file).to_string_lossy().into_owned();
        match read(&file) {
            Ok(Some(text)) => sink(Passage { path: name, commit: None, first_line: 1, text }),
            Ok(None) => {}
            Err(error) => skipped.push(format!("{name}: {error}")),
        }
    }
    skipped
}

/// A `.env` that was committed before it was ignored is still in the repository.
fn tracked_but_ignored(folder: &Path) -> Vec<PathBuf> {
    let list = || {
        repository_root(folder)?;
        git(folder, &["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]).output().ok()
    };
    let listed = list().map(|output| output.stdout).unwrap_or_default();
    let names = String::from_utf8_lossy(&listed);
    names
        .split_terminator('\0')
        .map(|name| folder.join(name))
        .filter(|path| path.is_file() && !path.is_symlink())
        .collect()
}

fn read(path: &Path) -> io::Result<Option<String>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    match text_of(&bytes) {
        Some(_) if bytes.len() as u64 > LARGEST_FILE => Err(io::Error::other("it is larger than 64 MB")),
        text => Ok(text.map(Into::into)),
    }
}

/// The lines that the next commit adds, at or under `path` if one is given. In a merge, a pick or a rebase, lines
/// that the other commit has already are not new.
///
/// # Errors
/// git fails.
pub fn staged(dir: &Path, path: Option<&Path>, sink: Sink<'_>) -> io::Result<()> {
    let against = |commit: Option<&str>, sink: Sink<'_>| {
        let mut command = git(dir, &["--literal-pathspecs", "diff", "--cached"]);
        patches(command.args(PATCH).args(commit).arg("--").args(path), sink)
    };
    let mut passages = Vec::new();
    against(None, &mut |passage| passages.push(passage))?;
    for other in if passages.is_empty() { Vec::new() } else { other_parents(dir)? } {
        let mut new = HashSet::new();
        against(Some(&other), &mut |passage| {
            new.extend(
                (passage.first_line..)
                    .take(passage.text.lines().count())
                    .map(|line| (passage.path.clone(), line)),
            );
        })?;
        for passage in &mut passages {
            let lines = passage.text.lines().zip(passage.first_line..);
            let kept = lines
                .map(|(line, number)| if new.contains(&(passage.path.clone(), number)) { line } else { "" });
            passage.text = kept.flat_map(|line| [line, "\n"]).collect();
        }
    }
    passages.into_iter().for_each(sink);
    Ok(())
}

fn other_parents(dir: &Path) -> io::Result<Vec<String>> {
    let printed = git(dir, &["rev-parse", "--git-dir"]).output()?.stdout;
    let git_dir = dir.join(String::from_utf8_lossy(&printed).trim_end_matches('\n'));
    let [merged, picked, steps] = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge/done"]
        .map(|name| std::fs::read_to_string(git_dir.join(name)).unwrap_or_default());
    // A squash names its commit only in the rebase's list of steps.
    let words = [&merged, &picked, steps.lines().last().unwrap_or_default()]
        .into_iter()
        .flat_map(str::split_whitespace);
    let is_commit = |id: &&str| {
        is_object_name(id) && git(dir, &["cat-file", "-e", id]).status().is_ok_and(|status| status.success())
    };
    Ok(words.filter(is_commit).map(str::to_owned).collect())
}

/// The lines added by each commit that a push sends and no remote is known to have. `updates` is the input of
/// git's `pre-push` hook.
pub(crate) fn pushed(dir: &Path, updates: &str, sink: Sink<'_>) -> io::Result<()> {
    // From the right, since the local side may be an expression with spaces in it.
    let column = |from_right: usize| {
        let names = updates.lines().filter_map(move |update| update.rsplit(' ').nth(from_right));
        names.filter(|name| is_object_name(name) && name.bytes().any(|digit| digit != b'0'))
    };
    if column(2).next().is_none() {
        return Ok(());
    }
    let mut log = git(dir, &LOG);
    log.args(["--reverse", "--ignore-missing"])
        .args(PATCH)
        .args(column(2))
        .args(["--not", "--remotes"])
        .args(column(0));
    patches(log.arg("--"), sink)
}

/// The lines that one commit adds. `git` has the options that lead to its repository.
pub(crate) fn committed(mut git: Command, id: &str, sink: Sink<'_>) -> io::Result<()> {
    patches(git.args(LOG).args(PATCH).args(["--max-count=1", id, "--"]), sink)
}

fn is_object_name(text: &str) -> bool {
    text.len() >= 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn git(dir: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("git");
    command.current_dir(dir).args(["-c", "core.quotePath=false"]).args(arguments).stdin(Stdio::null());
    command
}

fn patches(command: &mut Command, sink: Sink<'_>) -> io::Result<()> {
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let read = child.stdout.take().map_or(Ok(()), |patch| diff::added(BufReader::new(patch), sink));
    if child.wait()?.success() { read } else { Err(io::Error::other("git could not show the changes")) }
}
