//! Asks git what there is to review.

use std::path::Path;

use drover_flow::{Git, Halt, Result};

use crate::diff::{self, File};

const LARGEST_FILE: usize = 1 << 20;
const LONGEST_SAID: usize = 2_000;
const NAMED_FILES: usize = 100;
const FORBIDDEN: &str = "your rules forbid reading it";
const BINARY: &str = "binary";
const LARGE: &str = "over 1 MB";
const CODE: &str = "bash c cc cjs cpp cs dart ex go h hpp html java js jsx kt lua mjs php pl ps1 py rb rs scala sh sql swift ts tsx \
    vue yaml yml zig";
/// Whatever the user's git is set to show, these give the lines that a forge takes comments on.
const DIFF: &str = "-c diff.suppressBlankEmpty=false diff --no-color --no-ext-diff --no-textconv --text --find-renames \
    --inter-hunk-context=0 --diff-algorithm=myers --submodule=short --src-prefix=a/ --dst-prefix=b/";
/// How the names of files end that no person wrote.
const GENERATED: [&str; 9] = [
    ".lock",
    "package-lock.json",
    "pnpm-lock.yaml",
    "npm-shrinkwrap.json",
    "go.sum",
    ".min.js",
    ".min.css",
    ".js.map",
    ".css.map",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subject {
    /// Staged, unstaged and untracked.
    Uncommitted,
    Commit(String),
    /// What `head` has added since it left `base`.
    Branch {
        base: String,
        head: String,
    },
    /// Every file of the checkout that git does not ignore.
    Everything,
}

#[derive(Debug)]
pub struct Change {
    /// The commit or tree that it starts from.
    pub base: String,
    /// Absent when it ends in the checkout's own files.
    pub head: Option<String>,
    /// The title and description of the pull request that it is, whose author is not to choose what goes unread.
    pub pull_request: Option<String>,
    /// What its commits say.
    pub(crate) messages: String,
    pub(crate) is_audit: bool,
    pub(crate) files: Vec<File>,
}

impl Change {
    /// `git` is at the repository's root.
    ///
    /// # Errors
    /// The subject names no commit, or git fails.
    pub async fn read(git: &Git, subject: &Subject, may_read: &dyn Fn(&Path) -> bool) -> Result<Self> {
        let nothing = async || git.run(&["hash-object", "-t", "tree", "/dev/null"]).await;
        let (base, head) = match subject {
            Subject::Uncommitted | Subject::Everything => (git.commit("HEAD").await.ok(), None),
            Subject::Commit(name) => {
                let head = git.commit(name).await?;
                let parent = git.commit(&format!("{head}^")).await.ok();
                let object = git.run(&["cat-file", "commit", &head]).await?;
                if parent.is_none() && object.lines().nth(1).is_some_and(|row| row.starts_with("parent ")) {
                    return Err(Halt::broken(
                        "this clone lacks the commit's parent. Run `git fetch --unshallow`",
                    ));
                }
                (parent, Some(head))
            }
            Subject::Branch { base: name, head } => {
                let (base, head) = (git.commit(name).await?, git.commit(head).await?);
                let apart = |_| {
                    Halt::Broken(format!(
                        "the change shares no commit with {name}. In a shallow clone, run `git fetch --unshallow`"
                    ))
                };
                (Some(git.run(&["merge-base", &base, &head]).await.map_err(apart)?), Some(head))
            }
        };
        let base = match base {
            Some(base) => base,
            None => nothing().await?,
        };
        let (is_audit, mut files) = (*subject == Subject::Everything, Vec::new());
        if !is_audit {
            let diff = async |context| {
                let range = [context, base.as_str()].into_iter().chain(head.as_deref()).chain(["--"]);
                git.run(&Vec::from_iter(DIFF.split_whitespace().chain(range)))
                    .await
                    .map(|it| diff::parse(&it))
            };
            files = diff("--unified=3").await?;
            let whole = diff("--unified=1000000").await?;
            files.iter_mut().zip(&whole).for_each(|(file, whole)| file.count_twins(&whole.lines));
        }
        if head.is_none() {
            let listing = ["ls-files", "-z", "--others", "--exclude-standard", "--deduplicate", "--cached"];
            let names = git.run(&listing[..listing.len() - usize::from(!is_audit)]).await?;
            let whole: Vec<_> = names.split_terminator('\0').map(|name| on_disk(git.dir(), name)).collect();
            // After `git rm --cached`, a file is both deleted and untracked.
            files.retain(|file| whole.iter().all(|new| new.path != file.path));
            files.extend(whole);
        }
        for file in &mut files {
            file.skipped = file.skipped.or_else(|| objection(file, git.dir(), may_read));
            if file.skipped.is_some() {
                file.lines = Vec::new();
            }
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        let range = format!("{base}..{}", head.as_ref().unwrap_or(&base));
        let messages = git.run(&["log", "--no-show-signature", "-20", "--format=%B", &range, "--"]).await;
        Ok(Self { base, head, pull_request: None, messages: messages.unwrap_or_default(), is_audit, files })
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Whether code goes unread that a stranger could have kept from the reviewers, by a rule, a byte or its size.
    pub(crate) fn hides(&self, file: &File) -> bool {
        let is_code = file.path.rsplit_once('.').is_some_and(|(_, end)| CODE.split(' ').any(|it| it == end));
        let is_hidden = |reason| reason == FORBIDDEN || is_code && [BINARY, LARGE].contains(&reason);
        self.pull_request.is_some() && file.skipped.is_some_and(is_hidden)
    }

    /// What the author says, and the other files. As JSON, since both are the author's words.
    pub(crate) fn about(&self) -> String {
        let start = |said: &str| said[..said.floor_char_boundary(LONGEST_SAID)].trim().to_owned();
        let paths = Vec::from_iter(self.files.iter().take(NAMED_FILES).map(|file| &file.path));
        let mut about = serde_json::json!({"commit_messages": start(&self.messages), "changed_files": paths});
        if let Some(said) = &self.pull_request {
            about["pull_request"] = start(said).into();
        }
        // So that no words of theirs look like one of drover's own tags.
        let about = about.to_string().replace('<', "\\u003c");
        if self.is_audit { String::new() } else { format!("# The whole change\n\n{about}\n\n") }
    }

    pub(crate) fn file(&self, path: &str) -> Option<&File> {
        self.files.iter().find(|file| file.path == path)
    }
}

fn objection(file: &File, root: &Path, may_read: &dyn Fn(&Path) -> bool) -> Option<&'static str> {
    let reasons = [
        (![&file.path, &file.old_path].iter().all(|path| may_read(&root.join(path))), FORBIDDEN),
        (file.lines.iter().any(|line| line.text.contains('\0')), BINARY),
        (GENERATED.iter().any(|end| file.path.ends_with(end)), "generated"),
        (file.lines.iter().map(|line| line.text.len()).sum::<usize>() > LARGEST_FILE, LARGE),
        (file.lines.is_empty(), "no lines to read"),
    ];
    reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
}

fn on_disk(root: &Path, name: &str) -> File {
    let (path, skip) = (root.join(name), |reason| File { skipped: Some(reason), ..File::whole(name, "") });
    match path.symlink_metadata() {
        Err(_) => skip("deleted"),
        Ok(found) if !found.is_file() || !is_inside(root, &path) => skip("a link or another repository"),
        Ok(found) if found.len() > LARGEST_FILE as u64 => skip(LARGE),
        Ok(_) => std::fs::read(path)
            .map_or(skip("unreadable"), |bytes| File::whole(name, &String::from_utf8_lossy(&bytes))),
    }
}

/// A repository's links must not lead a review to the user's other files.
pub(crate) fn is_inside(root: &Path, path: &Path) -> bool {
    root.canonicalize().and_then(|root| Ok(path.canonicalize()?.starts_with(root))).unwrap_or_default()
}
