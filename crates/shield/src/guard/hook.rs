//! Stands in for each of git's hooks: scans where there is something to scan, then becomes the repository's own hook.

use std::ffi::OsString;
use std::io::{self, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::{env, fs::File};

use super::channel::{Act, ask};
use super::{SKIP_VARIABLE, is_program, printed, unguarded};
use crate::sources::{pushed, staged};

/// All but `push-to-checkout` and `proc-receive`, whose mere presence changes what a server does.
pub(super) const NAMES: [&str; 21] = [
    "applypatch-msg",
    "pre-applypatch",
    "post-applypatch",
    "pre-commit",
    "pre-merge-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
    "pre-rebase",
    "post-checkout",
    "post-merge",
    "pre-push",
    "pre-receive",
    "update",
    "post-receive",
    "post-update",
    "reference-transaction",
    "pre-auto-gc",
    "post-rewrite",
    "sendemail-validate",
    "post-index-change",
];

/// Gives the exit code, unless the repository's own hook takes over.
pub(super) fn run(folder: &Path, name: &str, arguments: Vec<OsString>) -> io::Result<i32> {
    let (dir, mut input) = (env::current_dir()?, None);
    let may_go_on = match name {
        // Unlike `pre-commit`, the first runs under `--no-verify`, for merges and picks, and after formatters.
        "prepare-commit-msg" | "pre-applypatch" => {
            ask(folder, Act::Commit, &dir, |sink| staged(&dir, None, sink))?
        }
        "pre-push" => {
            let updates = input.insert(io::read_to_string(io::stdin())?);
            ask(folder, Act::Push, &dir, |sink| pushed(&dir, updates, sink))?
        }
        _ => true,
    };
    if !may_go_on {
        return Ok(1);
    }
    if env::var(SKIP_VARIABLE).is_ok_and(|skipped| skipped.split(' ').any(|hook| hook == name)) {
        return Ok(0);
    }
    let hooks = printed(unguarded("git", Some(folder)).args(["rev-parse", "--git-path", "hooks"]))?;
    let Some(own) = hooks.map(|hooks| dir.join(hooks).join(name)).filter(|own| is_program(own)) else {
        return Ok(0);
    };
    let become_hook = |program: &[&Path]| -> io::Result<io::Error> {
        let mut command = unguarded(program[0], Some(folder));
        if let Some(input) = &input {
            command.stdin(holding(input)?);
        }
        Ok(command.args(&program[1..]).args(&arguments).exec())
    };
    match become_hook(&[&own])? {
        // As git does for a script with no `#!` line.
        error if error.raw_os_error() == Some(libc::ENOEXEC) => Err(become_hook(&[Path::new("sh"), &own])?),
        error => Err(io::Error::other(format!("{}: {error}", own.display()))),
    }
}

fn holding(text: &str) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(text.as_bytes())?;
    file.rewind()?;
    Ok(file)
}
