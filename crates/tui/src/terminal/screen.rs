//! Prints finished lines into the terminal's own scrollback, and redraws the live area below them.
//!
//! Every move is relative to the cursor, and nothing above the live area is ever touched again.

use std::fmt::Write;
use std::io;

use super::modes;
use super::theme::Theme;
use crate::text::Line;

/// A terminal that knows these shows what lies between them all at once.
const BEGIN: &str = "\x1b[?2026h\x1b[?25l";
const END: &str = "\x1b[?2026l";
/// Erases from this row down. It steps aside first, since tmux keeps a screen that is erased from its corner.
const ERASE: &str = "\r\x1b[K\x1b[C\x1b[J\r";

/// Rows that each fit the screen, and where the cursor belongs among them.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Frame {
    pub(crate) rows: Vec<Line>,
    /// Row and column.
    pub(crate) caret: Option<(usize, usize)>,
}

impl Frame {
    pub(crate) fn append(&mut self, below: Self) {
        self.caret = below.caret.map(|(row, column)| (row + self.rows.len(), column)).or(self.caret);
        self.rows.extend(below.rows);
    }
}

pub(crate) struct Screen {
    theme: Theme,
    size: (usize, usize),
    live: Frame,
    /// How many rows below the top of the live area the cursor is.
    depth: usize,
    stale: bool,
    /// What the alternate screen shows.
    page: Frame,
    /// The terminal wraps its rows anew when it narrows, as nearly all do.
    reflows: bool,
}

impl Screen {
    pub(crate) fn new(theme: Theme) -> Self {
        let truncates = std::env::var_os("XTERM_VERSION").is_some()
            || std::env::var("TERM").is_ok_and(|term| term == "linux");
        let reflows = !truncates || std::env::var_os("TMUX").is_some();
        let (live, page) = Default::default();
        Self { theme, size: modes::size(), live, depth: 0, stale: true, page, reflows }
    }

    /// The columns and rows that a frame may fill. One column is left for the cursor at the end of a row.
    pub(crate) fn measure(&mut self) -> (usize, usize) {
        let size = modes::size();
        if std::mem::replace(&mut self.size, size) != size {
            if self.reflows && !self.live.rows.is_empty() {
                let (row, column) = self.live.caret.unwrap_or_default();
                let above = self.live.rows[..row].iter().map(|line| line.clone().rows(size.0).len());
                self.depth = above.sum::<usize>() + column / size.0;
            }
            (self.stale, self.page) = (true, Frame::default());
        }
        (size.0.saturating_sub(1).max(8), size.1)
    }

    pub(crate) fn set_theme(&mut self, theme: Theme) {
        self.stale |= std::mem::replace(&mut self.theme, theme) != theme;
    }

    /// Adds `printed` to the scrollback and shows `frame` below it, in one write.
    pub(crate) fn draw(&mut self, printed: &[Line], mut frame: Frame) -> io::Result<()> {
        self.stale |= modes::set_alternate(false)?;
        // Rows that scrolled off the top could never be erased.
        let excess = frame.rows.len().saturating_sub(self.size.1.saturating_sub(1).max(1));
        frame.rows.drain(..excess);
        frame.caret = frame.caret.and_then(|(row, column)| Some((row.checked_sub(excess)?, column)));
        if printed.is_empty() && !self.stale && frame == self.live {
            return Ok(());
        }

        let mut out = format!("{BEGIN}\r{}", up(self.depth));
        if std::mem::take(&mut self.stale) || !printed.is_empty() || frame.rows.len() < self.live.rows.len() {
            out += ERASE;
            self.live.rows.clear();
        }
        for line in printed {
            self.theme.paint(line, self.size.0, &mut out);
            out += "\r\n";
        }
        for (number, row) in frame.rows.iter().enumerate() {
            out += if number > 0 { "\r\n" } else { "" };
            if self.live.rows.get(number) != Some(row) {
                out += "\x1b[K";
                self.theme.paint(&row.clone().clip(self.size.0), self.size.0, &mut out);
            }
        }
        // With no caret the cursor rests at the top, where no resize can move it.
        let (row, column) = frame.caret.unwrap_or_default();
        let _ = write!(out, "{}\x1b[{}G", up(frame.rows.len().saturating_sub(row + 1)), column + 1);
        out += if frame.caret.is_some() { "\x1b[?25h" } else { "" };
        (self.depth, self.live) = (row, frame);
        modes::write(&(out + END))
    }

    /// Shows `frame` on the alternate screen, which leaves the scrollback as it is.
    pub(crate) fn draw_page(&mut self, frame: Frame) -> io::Result<()> {
        if modes::set_alternate(true)? {
            self.page = Frame::default();
        }
        if frame == self.page {
            return Ok(());
        }
        let mut out = BEGIN.to_owned();
        for (number, row) in frame.rows.iter().enumerate() {
            if self.page.rows.get(number) != Some(row) {
                let _ = write!(out, "\x1b[{};1H\x1b[K", number + 1);
                self.theme.paint(row, self.size.0, &mut out);
            }
        }
        if let Some((row, column)) = frame.caret {
            let _ = write!(out, "\x1b[{};{}H\x1b[?25h", row + 1, column + 1);
        }
        self.page = frame;
        modes::write(&(out + END))
    }

    /// Wipes the screen, though not the scrollback.
    pub(crate) fn wipe(&mut self) -> io::Result<()> {
        self.draw(&[], Frame::default())?;
        modes::write("\x1b[H\x1b[2J")
    }

    /// Starts a new live area where the cursor is, after something else has written to the terminal.
    pub(crate) fn start_afresh(&mut self) {
        (self.live, self.depth, self.stale) = (Frame::default(), 0, true);
    }
}

fn up(rows: usize) -> String {
    if rows == 0 { String::new() } else { format!("\x1b[{rows}A") }
}
