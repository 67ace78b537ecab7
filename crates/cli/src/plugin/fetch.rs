//! Brings a stranger's files onto this machine: from git, and by a copy that never leaves its folder.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const MOST_FILES: usize = 100_000;
const MOST_BYTES: u64 = 2_000_000_000;

/// Checks one commit of a repository out into the empty `folder`, and gives its id. No hook of git's runs.
pub(super) fn checkout(url: &str, revision: Option<&str>, folder: &Path) -> Result<String, String> {
    let git = |args: &[&str]| {
        let mut git = Command::new("git");
        git.args(["-c", "core.hooksPath=/dev/null", "--git-dir=.git", "--work-tree=."])
            .args(args)
            .current_dir(folder);
        // Other transports run commands that the URL names, and a prompt would be hidden behind the interface.
        git.env("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file")
            .env("GIT_TERMINAL_PROMPT", "0")
            .env_remove("GIT_INDEX_FILE");
        let output = git.stdin(Stdio::null()).output().map_err(|error| format!("cannot run git: {error}"))?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    };
    git(&["init", "--quiet"])?;
    git(&[
        "fetch",
        "--quiet",
        "--depth=1",
        "--no-tags",
        "--end-of-options",
        url,
        revision.unwrap_or("HEAD"),
    ])?;
    git(&["checkout", "--quiet", "--detach", "FETCH_HEAD"])?;
    let commit = git(&["rev-parse", "HEAD"])?;
    fs::remove_dir_all(folder.join(".git")).map_err(|error| error.to_string())?;
    Ok(commit)
}

/// The real path of the folder `inner`, if it is within `root`.
pub(super) fn within(root: &Path, inner: &Path) -> Result<PathBuf, String> {
    let real = |path: PathBuf| path.canonicalize().map_err(|error| format!("{}: {error}", inner.display()));
    match real(root.join(inner))? {
        path if path.starts_with(real(root.into())?) && path.is_dir() => Ok(path),
        _ => Err(format!("{} is not a folder within its marketplace or repository", inner.display())),
    }
}

/// Copies the folder `from` into the empty `to`. A link becomes a copy of what it leads to, if that is within `root`.
/// Gives the links that were left out.
pub(super) fn copy(root: &Path, from: &Path, to: &Path) -> io::Result<Vec<PathBuf>> {
    let (root, mut left_out, mut files, mut bytes) = (root.canonicalize()?, Vec::new(), 0, 0);
    let is_inside = move |entry: &walkdir::DirEntry| {
        entry.path().canonicalize().is_ok_and(|real| real.starts_with(&root))
    };
    let mut walk = walkdir::WalkDir::new(from).follow_links(true).min_depth(1).into_iter();
    while let Some(entry) = walk.next() {
        let inner = |path: &Path| path.strip_prefix(from).unwrap_or(path).to_owned();
        let entry = match entry {
            Err(error) if error.path().is_some_and(Path::is_symlink) => {
                left_out.extend(error.path().map(inner));
                continue;
            }
            entry => entry?,
        };
        let (kind, target) = (entry.file_type(), to.join(inner(entry.path())));
        let leaves = entry.path_is_symlink() && !is_inside(&entry);
        if leaves || entry.file_name() == ".git" {
            left_out.extend(leaves.then(|| inner(entry.path())));
            if kind.is_dir() {
                walk.skip_current_dir();
            }
            continue;
        }
        (files, bytes) = (files + 1, bytes + entry.metadata()?.len());
        if files > MOST_FILES || bytes > MOST_BYTES {
            return Err(io::Error::other(format!(
                "it has over {MOST_FILES} files or {} GB",
                MOST_BYTES / 1_000_000_000
            )));
        }
        if kind.is_dir() {
            fs::create_dir(target)?;
        } else if kind.is_file() {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(left_out)
}
