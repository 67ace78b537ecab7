//! Reaches past the terminal: the clipboard, notices and the user's editor.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::modes;
use crate::text::{Ink, Line};

/// Programs that take text for the clipboard, each with the variable that shows it can work.
const COPIERS: [(&str, &[&str]); 3] = [
    ("TMUX", &["tmux", "load-buffer", "-w", "-"]),
    ("WAYLAND_DISPLAY", &["wl-copy"]),
    ("DISPLAY", &["xclip", "-selection", "clipboard"]),
];
/// Programs that print the clipboard's picture.
const PASTERS: [&[&str]; 3] = [
    &["wl-paste", "--type", "image/png"],
    &["xclip", "-selection", "clipboard", "-target", "image/png", "-out"],
    &["pngpaste", "-"],
];

/// Goes through the terminal, which works over ssh, and through a program, for terminals that refuse.
pub(crate) fn copy(text: &str) {
    let _ = modes::write(&format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text)));
    let usable =
        COPIERS.iter().find(|(variable, _)| std::env::var_os(variable).is_some()).map(|(_, words)| *words);
    let Some(words) = usable.or(cfg!(target_os = "macos").then_some(&["pbcopy"])) else { return };
    if let Ok(mut child) = quiet(words).stdin(Stdio::piped()).stdout(Stdio::null()).spawn() {
        let text = text.to_owned();
        std::thread::spawn(move || {
            child.stdin.take().map(|mut stdin| stdin.write_all(text.as_bytes()));
            child.wait()
        });
    }
}

pub(crate) fn pasted_picture() -> Option<Vec<u8>> {
    let printed = PASTERS.iter().filter_map(|words| quiet(words).stdin(Stdio::null()).output().ok());
    printed.map(|output| output.stdout).find(|bytes| bytes.starts_with(b"\x89PNG"))
}

/// Rings the bell, and with `words` also asks the terminal for a desktop notice.
pub(crate) fn call_back(words: Option<&str>) {
    let notice = words.map(|words| {
        let words = Line::of(words, Ink::Plain).clip(120).text();
        let speaks_osc_9 =
            std::env::var_os("ITERM_SESSION_ID").or(std::env::var_os("KITTY_WINDOW_ID")).is_some();
        let code = if speaks_osc_9 { "9;drover: " } else { "777;notify;drover;" };
        match std::env::var_os("TMUX") {
            Some(_) => format!("\x1bPtmux;\x1b\x1b]{code}{words}\x07\x1b\\"),
            None => format!("\x1b]{code}{words}\x07"),
        }
    });
    let _ = modes::write(&(notice.unwrap_or_default() + "\x07"));
}

/// Runs the user's editor on `path`. The terminal must have been given back.
pub(crate) fn edit_file(path: &Path) -> io::Result<()> {
    let chosen =
        ["VISUAL", "EDITOR"].iter().filter_map(|name| std::env::var(name).ok()).find(|name| !name.is_empty());
    let editor = chosen.unwrap_or_else(|| "vi".into());
    // As git does it, so that `code --wait` works.
    let status = Command::new("sh").args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(path).status()?;
    if status.success() {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "`{editor}` ended with {status}. Set EDITOR to an editor that is installed"
    )))
}

pub(crate) fn edit_text(text: &str) -> io::Result<String> {
    let mut file = tempfile::Builder::new().prefix("drover-").suffix(".md").tempfile()?;
    file.write_all(text.as_bytes())?;
    edit_file(file.path())?;
    let edited = String::from_utf8_lossy(&std::fs::read(file.path())?).replace("\r\n", "\n");
    Ok(edited.trim_start_matches('\u{feff}').trim_end().into())
}

fn quiet(words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).stderr(Stdio::null());
    command
}
