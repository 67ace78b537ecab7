//! Takes the terminal over, and gives it back however the program ends.

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::termios::{self, OptionalActions, Termios};

/// Bracketed paste, focus reports, and keys that tell Shift+Enter from Enter.
const ENTER: &str = "\x1b[?2004h\x1b[?1004h\x1b[>1u";
const LEAVE: &str = "\x1b[<u\x1b[?1004l\x1b[?2004l\x1b[?2026l\x1b[m\x1b[?25h";
/// With the wheel sent as arrow keys.
const ENTER_ALTERNATE: &str = "\x1b[?1049h\x1b[?1007h\x1b[2J";
const LEAVE_ALTERNATE: &str = "\x1b[?1049l";

/// It is global because a panic hook must reach it.
static HELD: Mutex<Held> = Mutex::new(Held { usual: None, alternate: false, panics: Vec::new() });

struct Held {
    /// The settings to go back to, while the terminal is ours.
    usual: Option<Termios>,
    alternate: bool,
    /// Other threads' panics, which would garble the screen if they were printed at once.
    panics: Vec<String>,
}

/// Gives the terminal back when dropped.
pub(crate) struct Guard(());

impl Guard {
    pub(crate) fn new() -> io::Result<Self> {
        let (owner, report) = (std::thread::current().id(), std::panic::take_hook());
        std::panic::set_hook(Box::new(move |panic| {
            if std::thread::current().id() == owner {
                leave();
            }
            let mut held = held();
            if held.usual.is_some() { held.panics.push(panic.to_string()) } else { report(panic) }
        }));
        enter().map(Self)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        leave();
        for panic in std::mem::take(&mut held().panics) {
            let _ = writeln!(io::stderr(), "a bug in drover: {panic}");
        }
    }
}

/// It may be called again after something else has had the terminal.
pub(crate) fn enter() -> io::Result<()> {
    let mut raw = termios::tcgetattr(io::stdin())?;
    if held().usual.is_none() {
        held().usual = Some(raw.clone());
        write(ENTER)?;
    }
    raw.make_raw();
    // Not a flush, which would drop the keys that were typed during start-up.
    Ok(termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?)
}

/// A terminal that has gone away needs no restoring, so errors are dropped.
pub(crate) fn leave() {
    let _ = set_alternate(false);
    let usual = held().usual.take();
    if let Some(usual) = usual {
        let _ = write(LEAVE);
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &usual);
    }
}

/// Says whether that was a change.
pub(crate) fn set_alternate(on: bool) -> io::Result<bool> {
    let changed = std::mem::replace(&mut held().alternate, on) != on;
    if changed {
        write(if on { ENTER_ALTERNATE } else { LEAVE_ALTERNATE })?;
    }
    Ok(changed)
}

/// Columns and rows.
pub(crate) fn size() -> (usize, usize) {
    match termios::tcgetwinsize(io::stdout()) {
        Ok(size) if size.ws_col > 0 && size.ws_row > 0 => (size.ws_col.into(), size.ws_row.into()),
        _ => (80, 24),
    }
}

pub(crate) fn write(text: &str) -> io::Result<()> {
    let mut rest = text.as_bytes();
    // The standard handle would cut a frame in two at its last newline.
    while !rest.is_empty() {
        rest = &rest[rustix::io::retry_on_intr(|| rustix::io::write(io::stdout(), rest))?..];
    }
    Ok(())
}

fn held() -> MutexGuard<'static, Held> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}
