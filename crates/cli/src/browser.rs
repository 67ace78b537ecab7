//! Opens the user's browser.

use std::ffi::OsStr;
use std::process::{Command, Stdio};

/// The caller prints the address too, so a browser that does not start is no failure.
pub(crate) fn open(page: impl AsRef<OsStr>) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let browser = std::env::var_os("BROWSER").filter(|browser| !browser.is_empty()).unwrap_or(usual.into());
    let _ = Command::new(browser)
        .arg(page)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
}
