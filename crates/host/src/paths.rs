//! Turns the paths that a model types into the paths that they reach.

use std::ffi::OsStr;
use std::fs;
use std::path::{Component, Path, PathBuf};

use drover_sandbox::Confinement;
use unicode_normalization::UnicodeNormalization;

/// Linux's own limit. A path that needs more is left as it is, and opening it reports the loop.
const MAX_LINKS: u32 = 40;

/// Unlike `canonicalize`, this also resolves a path whose end, or whose link's target, does not exist.
pub(crate) fn resolve(base: &Path, path: &Path, confinement: Option<&Confinement>) -> PathBuf {
    let from_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let mut links_left = MAX_LINKS;
    follow(base.to_owned(), from_home.as_deref().unwrap_or(path), confinement, &mut links_left)
}

fn follow(mut at: PathBuf, path: &Path, confinement: Option<&Confinement>, links_left: &mut u32) -> PathBuf {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(at.pop()),
            Component::Prefix(_) | Component::RootDir => at.push(component),
            Component::Normal(name) => {
                at.push(name);
                at = confinement.and_then(|confinement| confinement.redirect(&at)).unwrap_or(at);
                if *links_left > 0
                    && let Ok(target) = fs::read_link(&at)
                {
                    *links_left -= 1;
                    at.pop();
                    at = follow(at, &target, confinement, links_left);
                }
            }
        }
    }
    at
}

/// The one existing path that reads the same as a missing one.
pub(crate) fn look_alike(path: &Path) -> Option<PathBuf> {
    let exists = |path: &Path| path.symlink_metadata().is_ok();
    if exists(path) {
        return None;
    }
    let mut real = PathBuf::new();
    for component in path.components() {
        let exact = real.join(component);
        if exists(&exact) {
            real = exact;
            continue;
        }
        let wanted = appearance(component.as_os_str());
        let mut alike =
            fs::read_dir(&real).ok()?.flatten().filter(|entry| appearance(&entry.file_name()) == wanted);
        let only = alike.next()?;
        if alike.next().is_some() {
            return None;
        }
        real = only.path();
    }
    Some(real)
}

fn appearance(name: &OsStr) -> String {
    name.to_string_lossy().nfc().map(plain).collect()
}

/// The keyboard character that a typographic one is typed as.
pub(crate) fn plain(character: char) -> char {
    match character {
        '\u{2018}'..='\u{201B}' => '\'',
        '\u{201C}'..='\u{201F}' => '"',
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\t' | '\u{A0}' | '\u{2000}'..='\u{200A}' | '\u{202F}' | '\u{205F}' | '\u{3000}' => ' ',
        other => other,
    }
}
