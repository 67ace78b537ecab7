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
    let mut bytes = Vec::new();
    source.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(io::Error::other("it is larger than 16 MB"));
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    if text.contains('\0') {
        return Err(io::Error::other("it is not text; save it as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n"))
}
