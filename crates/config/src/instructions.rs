//! Finds the `AGENTS.md` and `CLAUDE.md` files that apply in a directory.

use std::fs;
use std::path::{Path, PathBuf};

use crate::read_text;

/// In the order that they are read within one folder. Letter case is ignored.
const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
/// The most text that all files together may put in the context.
const MOST_BYTES: usize = 80_000;

/// The instruction files of a directory.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Instructions {
    /// Outermost first, so that the nearest has the last word.
    pub files: Vec<(PathBuf, String)>,
    /// What could not be loaded, or not whole.
    pub warnings: Vec<String>,
}

/// Reads the files in `dir` and in each folder above it, up to `root`.
pub fn load_instructions(dir: &Path, root: &Path) -> Instructions {
    let mut found = Instructions::default();
    let mut room = MOST_BYTES;
    // Nearest first, so that it is the outer files that are cut when there is no room.
    for folder in dir.ancestors().take_while(|folder| folder.starts_with(root)) {
        let mut here = Vec::new();
        for path in candidates(folder) {
            let mut text = match read(&path, root) {
                Ok(text) => text.trim().to_owned(),
                Err(reason) => {
                    found.warnings.push(format!("{} was not loaded: {reason}", path.display()));
                    continue;
                }
            };
            let known = here.iter().chain(&found.files).any(|(_, known)| *known == text);
            if text.is_empty() || known || only_points_to_sibling(&text) {
                continue;
            }
            if text.contains(char::REPLACEMENT_CHARACTER) {
                found
                    .warnings
                    .push(format!("{} has characters that cannot be read; save it as UTF-8", path.display()));
            }
            if text.len() > room {
                text.truncate(text.floor_char_boundary(room));
                text.push_str("\n[Cut here. Read the file for the rest.]");
                found.warnings.push(format!(
                    "{} was cut: instruction files may hold {MOST_BYTES} bytes together",
                    path.display()
                ));
            }
            room = room.saturating_sub(text.len());
            here.push((path, text));
        }
        found.files.splice(0..0, here);
    }
    found
}

fn candidates(folder: &Path) -> Vec<PathBuf> {
    let rank = |name: &std::ffi::OsStr| NAMES.iter().position(|known| name.eq_ignore_ascii_case(known));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut ranked: Vec<_> = entries.filter_map(|e| Some((rank(&e.file_name())?, e.path()))).collect();
    ranked.sort();
    ranked.into_iter().map(|(_, path)| path).collect()
}

fn read(path: &Path, root: &Path) -> Result<String, String> {
    let real = path.canonicalize().map_err(|error| error.to_string())?;
    if !real.is_file() {
        return Err("it is not a regular file".into());
    }
    // A cloned repository must not be able to send the user's keys to the model by linking to them.
    let is_markdown = real.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"));
    if !real.starts_with(root) && !is_markdown {
        return Err(format!("it links to {}, which is outside the project and not Markdown", real.display()));
    }
    read_text(&real).map_err(|error| error.to_string())
}

/// Many repositories keep one of the two files as a bare `@AGENTS.md`.
fn only_points_to_sibling(text: &str) -> bool {
    let name = text.trim_start_matches('@').trim_start_matches("./");
    NAMES.iter().any(|known| name.eq_ignore_ascii_case(known))
}
