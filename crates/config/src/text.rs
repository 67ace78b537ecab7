//! Reads a file that a person wrote.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const LARGEST_FILE: u64 = 16 << 20;

/// The file's text, without a byte-order mark and with LF line endings.
///
/// # Errors
/// It cannot be read, or is larger than 16 MB.
pub fn read_text(path: &Path) -> io::Result<String> {
    read_text_from(File::open(path)?)
}

/// As [`read_text`], from a stream.
///
/// # Errors
/// It cannot be read, or is larger than 16 MB.
pub fn read_text_from(source: impl Read) -> io::Result<String> {
    // Hundreds of skills are read at each start, and most fit in one call.
    let mut bytes = Vec::with_capacity(16 << 10);
    source.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(io::Error::other("it is larger than 16 MB"));
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    if text.contains('\0') {
        return Err(io::Error::other("it is not text; save it as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// As [`read_text`], for a file that goes to the model without being asked for. `root` is the workspace's.
pub(crate) fn read_for_model(path: &Path, root: &Path) -> Result<String, String> {
    let failed = |error: io::Error| error.to_string();
    let mut metadata = path.symlink_metadata().map_err(failed)?;
    if metadata.is_symlink() {
        let real = path.canonicalize().map_err(failed)?;
        // A cloned repository must not be able to send the user's keys to the model by linking to them.
        if path.starts_with(root) && !real.starts_with(root) && !crate::extensions::is_markdown(&real) {
            return Err(format!(
                "it links to {}, which is outside the project and not Markdown",
                real.display()
            ));
        }
        metadata = real.metadata().map_err(failed)?;
    }
    if metadata.is_file() { read_text(path).map_err(failed) } else { Err("it is not a regular file".into()) }
}

/// A skill, command, rule or agent is Markdown or a program, so a link cannot make one of a file of keys.
pub(crate) fn check_definition(path: &Path) -> Result<(), String> {
    match path.is_symlink().then(|| path.canonicalize().ok()).flatten() {
        Some(real) if !crate::extensions::is_markdown(&real) && !has_shebang(&real) => {
            Err(format!("it links to {}, which is not Markdown", real.display()))
        }
        _ => Ok(()),
    }
}

pub(crate) fn has_shebang(path: &Path) -> bool {
    let mut start = [0; 2];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"#!"
}
