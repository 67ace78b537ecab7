//! Stands in for `git` on `PATH`. It keeps the guard's hooks on where a command could commit or push, and out of sight
//! everywhere else, so that tools which install or look up hooks find the repository's own.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::channel::{Act, ask};
use super::{FOLDER_VARIABLE, HOOKS, SKIP_VARIABLE, printed, real_git, unguarded};
use crate::sources::committed;

/// git's own options whose value is the next word.
const VALUED: [&str; 7] =
    ["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source"];
/// Subcommands that neither commit, push, nor run a command of the caller's.
const INERT: &str = "add apply archive blame branch cat-file check-attr check-ignore checkout clean clone config daemon \
    describe diff diff-files diff-index diff-tree fetch for-each-ref fsck gc grep hash-object help hook http-backend \
    init lfs log ls-files ls-remote ls-tree maintenance merge-base mv read-tree receive-pack reflog remote reset \
    restore rev-list rev-parse rm shortlog show show-ref sparse-checkout stash status switch symbolic-ref tag \
    update-index update-ref upload-pack var version worktree write-tree";
const CALL_BY_NAME: &str = "Call plain `git commit` or `git push`, with the environment as it is.";

/// Gives the exit code, unless git takes over.
pub(super) fn run(mut arguments: Vec<OsString>) -> io::Result<i32> {
    let git = real_git().ok_or_else(|| io::Error::other("it is not on PATH"))?;
    let mut first = 0;
    while let Some(option) = arguments.get(first).filter(|word| word.as_encoded_bytes().starts_with(b"-")) {
        first += if VALUED.iter().any(|valued| option == valued) { 2 } else { 1 };
    }
    let mut rest = arguments.split_off(first.min(arguments.len()));
    let folder = env::var_os(FOLDER_VARIABLE).map(PathBuf::from);
    let plain = || {
        let mut command = unguarded(&git, folder.as_deref());
        command.args(&arguments);
        command
    };
    let name = rest.first().map(|name| name.to_string_lossy().into_owned());
    let (Some(folder), Some(name)) =
        (&folder, name.filter(|name| !INERT.split(' ').any(|inert| inert == name)))
    else {
        return Err(plain().args(rest).exec());
    };
    let skipped = match name.as_str() {
        "commit-tree" => return commit_tree(folder, plain, &rest),
        "push" => remove(&mut rest, is_no_verify).then_some("pre-push"),
        "am" => remove(&mut rest, |word| is_no_verify(word) || word == "-n")
            .then_some("applypatch-msg pre-applypatch"),
        "commit" => None,
        _ => {
            let alias =
                printed(plain().args(["config", "--get", &format!("alias.{name}")]))?.unwrap_or_default();
            let words = || split(&alias).chain(rest.iter().filter_map(|word| word.to_str()));
            if split(&alias).any(|word| word == "push") && words().any(is_no_verify) {
                eprintln!(
                    "Shield cannot scan a push through the alias {name} with --no-verify. {CALL_BY_NAME}"
                );
                return Ok(1);
            }
            None
        }
    };
    let mut command = plain();
    // The last `-c` wins.
    let setting = [OsStr::new("core.hooksPath"), folder.join(HOOKS).as_os_str()].join(OsStr::new("="));
    Err(command.envs(skipped.map(|hooks| (SKIP_VARIABLE, hooks))).arg("-c").arg(setting).args(rest).exec())
}

/// Returns whether there was such a word.
fn remove(words: &mut Vec<OsString>, is_it: impl Fn(&str) -> bool) -> bool {
    words.extract_if(.., |word| word.to_str().is_some_and(&is_it)).count() > 0
}

/// git takes any start of an option that tells it from `--no-verbose`.
fn is_no_verify(word: &str) -> bool {
    word.starts_with("--no-veri") && "--no-verify".starts_with(word)
}

/// No hook runs for it, so the new commit's id is kept back until it has been scanned.
fn commit_tree(folder: &Path, plain: impl Fn() -> Command, words: &[OsString]) -> io::Result<i32> {
    let made = plain().args(words).stdin(Stdio::inherit()).stderr(Stdio::inherit()).output()?;
    if made.status.success() {
        let store = printed(plain().args(["rev-parse", "--absolute-git-dir"]))?;
        let store = PathBuf::from(store.ok_or_else(|| io::Error::other("git names no repository"))?);
        let id = String::from_utf8_lossy(&made.stdout);
        if !ask(folder, Act::Commit, &store, |sink| committed(plain(), id.trim(), sink))? {
            return Ok(1);
        }
    }
    io::stdout().write_all(&made.stdout)?;
    Ok(made.status.code().unwrap_or(1))
}

fn split(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split(|c: char| c.is_whitespace() || "'\"`()!;".contains(c)).filter(|word| !word.is_empty())
}

/// Why a shell command must not run, if its text shows a commit or push that would miss both wrapper and hooks.
pub fn evasion(command: &str) -> Option<String> {
    let evades = |simple: &str| {
        let words: Vec<_> = split(simple).collect();
        let Some(git) = words.iter().position(|word| *word == "git" || word.ends_with("/git")) else {
            return false;
        };
        let (before, after) = words.split_at(git);
        let Some(act) = after.iter().position(|word| ["commit", "push"].contains(word)) else { return false };
        let is_emptied = before.windows(2).any(|pair| {
            pair[0].rsplit('/').next() == Some("env")
                && ["-", "-i", "--ignore-environment"].contains(&pair[1])
        });
        let is_unwrapped =
            after[0] != "git" || before.iter().any(|word| word.starts_with("PATH=") && !word.contains('$'));
        let is_unhooked =
            after[..act].iter().any(|word| word.to_ascii_lowercase().contains("core.hookspath="))
                || after[act] == "push" && after.iter().copied().any(is_no_verify);
        is_emptied || is_unwrapped && is_unhooked
    };
    let is_evasion = command.replace("\\\n", " ").split([';', '&', '|', '\n']).any(evades);
    is_evasion.then(|| format!("Shield could not scan this commit or push for secrets. {CALL_BY_NAME}"))
}
