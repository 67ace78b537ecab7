//! Lists a tree's files. Reading a folder costs several times a `stat`, so an unchanged one is not read again.

use std::borrow::Cow;
use std::fs::{self, File};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use rayon::prelude::*;
use rustix::fs::{AtFlags, FileType, Stat};
use serde::{Deserialize, Serialize};

use super::ignores::{self, Ignores};
use crate::{Stamp, record};

const MAX_BYTES: i64 = 1 << 20;
const SKIPPED_FOLDERS: [&str; 6] = [".hg", ".svn", ".jj", ".venv", "node_modules", "__pycache__"];
/// Binary files, keys, and text that nobody wrote to be read.
const SKIPPED_ENDINGS: &str = "a class dll dylib eot exe gif gz ico jar jpeg jpg key lock map mo mp3 mp4 o otf \
                               p12 pdf pem pfx png po pyc rlib so sum svg tar ttf wasm webp woff woff2 zip";
const SKIPPED_NAMES: [&str; 6] =
    [".env", "id_rsa", "id_ecdsa", "id_ed25519", "package-lock.json", "pnpm-lock.yaml"];

/// What a folder holds, before ignore files have their say.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Folder {
    /// Absent unless the next change is sure to alter it.
    stamp: Option<Stamp>,
    files: Vec<String>,
    folders: Vec<String>,
    /// Which ignore files it has, and whether `.git`.
    marks: Vec<String>,
}

#[derive(Default)]
struct Found<'a> {
    files: Vec<(String, Stamp)>,
    folders: Vec<(String, Cow<'a, Folder>)>,
}

struct Walk<'a> {
    root: &'a Path,
    /// Paths are looked up from here, since each part of a path costs time.
    handle: File,
    /// Sorted by their paths from the root, each of which ends in a slash.
    known: &'a [(String, Folder)],
    has_news: AtomicBool,
}

/// `memo` is a file in which to remember the folders.
pub(super) fn files(root: &Path, ignores: &Ignores, memo: &Path) -> Vec<(String, Stamp)> {
    let known: Vec<_> = record::load(memo).unwrap_or_default();
    let Ok(handle) = File::open(root) else { return Vec::new() };
    let walk = Walk { root, handle, known: &known, has_news: AtomicBool::new(false) };
    let Found { files, mut folders } = walk.visit(String::new(), ignores);
    if walk.has_news.into_inner() {
        folders.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        // Without it the next walk is only slower.
        let _ = record::save(memo, &folders);
    }
    files
}

impl<'a> Walk<'a> {
    fn visit(&self, prefix: String, ignores: &Ignores) -> Found<'a> {
        let path = self.root.join(prefix.trim_end_matches('/'));
        let Some(folder) = self.look(&path, &prefix) else { return Found::default() };
        let mut ignores = Cow::Borrowed(ignores);
        if !folder.marks.is_empty() {
            ignores.to_mut().enter(&path, |name| folder.marks.iter().any(|mark| mark == name));
        }
        let inner = folder.folders.par_iter().filter(|name| !ignores.hide(&path, name, true));
        let visits = inner.map(|name| self.visit(format!("{prefix}{name}/"), &ignores));
        let mut found = visits.reduce(Found::default, |mut found, more| {
            found.files.extend(more.files);
            found.folders.extend(more.folders);
            found
        });
        let shown = folder.files.iter().filter(|name| !ignores.hide(&path, name, false));
        found.files.extend(shown.filter_map(|name| {
            let name = [&prefix, &**name].concat();
            let file = self.stat(&name)?;
            (FileType::from_raw_mode(file.st_mode).is_file() && (1..=MAX_BYTES).contains(&file.st_size))
                .then(|| (name, Stamp::of_stat(&file)))
        }));
        found.folders.push((prefix, folder));
        found
    }

    fn stat(&self, name: &str) -> Option<Stat> {
        let name = if name.is_empty() { "." } else { name };
        rustix::fs::statat(&self.handle, name, AtFlags::SYMLINK_NOFOLLOW).ok()
    }

    fn look(&self, path: &Path, prefix: &str) -> Option<Cow<'a, Folder>> {
        let stamp = Stamp::of_stat(&self.stat(prefix.trim_end_matches('/'))?);
        if let Ok(at) = self.known.binary_search_by(|(known, _)| known.as_str().cmp(prefix))
            && self.known[at].1.stamp == Some(stamp)
        {
            return Some(Cow::Borrowed(&self.known[at].1));
        }
        let mut folder = Folder { stamp: stamp.settled(SystemTime::now()), ..Folder::default() };
        for entry in fs::read_dir(path).ok()?.flatten() {
            let (Ok(name), Ok(kind)) = (entry.file_name().into_string(), entry.file_type()) else { continue };
            if name == ".git" || ignores::FILES.contains(&&*name) {
                folder.marks.push(name);
            } else if kind.is_dir() && !SKIPPED_FOLDERS.contains(&&*name) {
                folder.folders.push(name);
            } else if kind.is_file() && !is_skipped(&name) {
                folder.files.push(name);
            }
        }
        self.has_news.fetch_or(folder.stamp.is_some(), Ordering::Relaxed);
        Some(Cow::Owned(folder))
    }
}

fn is_skipped(name: &str) -> bool {
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    SKIPPED_ENDINGS.split(' ').any(|skipped| skipped.eq_ignore_ascii_case(ending))
        || SKIPPED_NAMES.contains(&name)
        || name.starts_with(".env.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remembered_folder_is_trusted_only_while_its_stamp_holds() {
        let root = tempfile::tempdir().unwrap();
        for name in ["a.rs", "b.rs"] {
            fs::write(root.path().join(name), "x").unwrap();
        }
        let stamp_of = |path: &Path| Some(Stamp::of(&path.metadata().unwrap()));
        for (stamp, count) in
            [(stamp_of(root.path()), 1), (stamp_of(&root.path().join("a.rs")), 2), (None, 2)]
        {
            let known = [(String::new(), Folder { stamp, files: vec!["a.rs".into()], ..Folder::default() })];
            let handle = File::open(root.path()).unwrap();
            let walk = Walk { root: root.path(), handle, known: &known, has_news: AtomicBool::new(false) };
            assert_eq!(walk.visit(String::new(), &Ignores::default()).files.len(), count);
        }
    }
}
