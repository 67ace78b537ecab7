//! Runs a program on a pseudo-terminal, behind a real terminal emulator that has no window.

mod picture;

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use alacritty_terminal::event::{Event, EventListener};
use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::{Column, Line, Point};
use alacritty_terminal::term::test::TermSize;
use alacritty_terminal::term::{Config, Term, TermMode};
use alacritty_terminal::vte::ansi::Processor;
use rustix::termios::{self, LocalModes, Winsize};

pub use self::picture::Palette;
use crate::project::{PATIENCE, signal, wait_until};

/// A program and its screen. The program is killed if this is dropped.
pub struct Terminal {
    pub child: Child,
    keyboard: Arc<File>,
    shared: Arc<(Mutex<Screen>, Condvar)>,
    palette: Palette,
}

/// What a terminal shows, and all that it has been sent.
pub struct Screen {
    term: Term<Answers>,
    pub bytes: Vec<u8>,
    closed: bool,
}

/// Answers the program's question about the background colour.
struct Answers(Arc<File>, Palette);

impl EventListener for Answers {
    fn send_event(&self, event: Event) {
        if let Event::ColorRequest(index, word) = event {
            let _ = (&*self.0).write_all(word(self.1.colour(index)).as_bytes());
        }
    }
}

impl Terminal {
    /// `typed` waits in the terminal before the program starts.
    pub fn start(mut command: Command, size: (u16, u16), palette: Palette, typed: &str) -> Self {
        let pty = rustix_openpty::openpty(None, Some(&window(size))).expect("a pseudo-terminal");
        let keyboard = Arc::new(File::from(pty.controller));
        (&*keyboard).write_all(typed.as_bytes()).expect("keys");
        let end = || pty.user.try_clone().expect("a second handle");
        command.env("TERM", "xterm-256color").env("COLORTERM", "truecolor");
        command.stdin(end()).stdout(end()).stderr(end());
        let take_terminal = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        // SAFETY: it makes two system calls, and neither allocates nor locks.
        let child = unsafe { command.pre_exec(take_terminal) }.spawn().expect("a process");

        let config = Config { scrolling_history: 100_000, ..Config::default() };
        let term = Term::new(config, &cells(size), Answers(Arc::clone(&keyboard), palette));
        let shared =
            Arc::new((Mutex::new(Screen { term, bytes: Vec::new(), closed: false }), Condvar::new()));
        let (source, sink) = (Arc::clone(&keyboard), Arc::clone(&shared));
        std::thread::spawn(move || {
            let (mut parser, mut chunk): (Processor, _) = (Processor::new(), vec![0; 1 << 16]);
            loop {
                let length = (&*source).read(&mut chunk).unwrap_or(0);
                let mut screen = sink.0.lock().unwrap_or_else(PoisonError::into_inner);
                parser.advance(&mut screen.term, &chunk[..length]);
                screen.bytes.extend(&chunk[..length]);
                screen.closed = length == 0;
                sink.1.notify_all();
                if screen.closed {
                    return;
                }
            }
        });
        Self { child, keyboard, shared, palette }
    }

    pub fn press(&self, keys: &str) -> &Self {
        (&*self.keyboard).write_all(keys.as_bytes()).expect("keys");
        self
    }

    /// As a terminal pastes: in brackets, with carriage returns.
    pub fn paste(&self, text: &str) -> &Self {
        self.press(&format!("\x1b[200~{}\x1b[201~", text.replace('\n', "\r")))
    }

    pub fn resize(&self, size: (u16, u16)) {
        let mut screen = self.screen();
        screen.term.resize(cells(size));
        termios::tcsetwinsize(&*self.keyboard, window(size)).expect("a new size");
    }

    pub fn signal(&self, name: &str) {
        signal(self.child.id(), name);
    }

    pub fn screen(&self) -> MutexGuard<'_, Screen> {
        self.shared.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until the screen is as `done` wants it, and panics with the screen if it never is.
    #[track_caller]
    pub fn until(&self, what: &str, mut done: impl FnMut(&Screen) -> bool) -> &Self {
        let mut is_done = false;
        let waiting = |screen: &mut Screen| {
            is_done = done(screen);
            !is_done && !screen.closed
        };
        let waited = self.shared.1.wait_timeout_while(self.screen(), PATIENCE, waiting);
        let (screen, _) = waited.unwrap_or_else(PoisonError::into_inner);
        assert!(is_done, "gave up waiting for {what}\nThe terminal shows:\n{}", screen.text());
        self
    }

    /// Waits until `text` is in view.
    #[track_caller]
    pub fn sees(&self, text: &str) -> &Self {
        self.until(text, |screen| screen.visible().contains(text))
    }

    /// Waits until `text` is out of view.
    #[track_caller]
    pub fn loses(&self, text: &str) -> &Self {
        self.until(&format!("the end of {text}"), |screen| !screen.visible().contains(text))
    }

    /// Waits for the program to end, and gives its exit code.
    pub fn exit_code(&mut self) -> Option<i32> {
        wait_until("the program to exit", || self.child.try_wait().expect("its status").is_some());
        self.until("its last output", |screen| screen.closed);
        self.child.wait().expect("its status").code()
    }

    /// Whether the terminal is as a shell expects to find it.
    pub fn is_restored(&self) -> bool {
        let line_modes = termios::tcgetattr(&*self.keyboard).expect("its modes").local_modes;
        line_modes.contains(LocalModes::ICANON | LocalModes::ECHO)
            && *self.screen().term.mode() == TermMode::default()
    }

    /// What is in view, as SVG. With `whole`, the scrollback too.
    pub fn picture(&self, whole: bool) -> String {
        picture::draw(&self.screen().term, self.palette, whole)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Screen {
    /// The scrollback and the screen, as a selection would copy them: rows that the terminal wrapped are one line.
    pub fn text(&self) -> String {
        self.copy_from(self.term.topmost_line())
    }

    pub fn visible(&self) -> String {
        self.copy_from(Line(0))
    }

    /// The cursor's row up to the cursor, and the cursor's column. Absent while it is hidden.
    pub fn cursor(&self) -> Option<(String, usize)> {
        let at = self.term.grid().cursor.point;
        let before = Point::new(at.line, Column(at.column.0.saturating_sub(1)));
        let text = self.term.bounds_to_string(Point::new(at.line, Column(0)), before);
        self.term.mode().contains(TermMode::SHOW_CURSOR).then_some((text, at.column.0))
    }

    /// How many times these bytes have been sent to it.
    pub fn received(&self, bytes: &str) -> usize {
        self.bytes.windows(bytes.len()).filter(|here| *here == bytes.as_bytes()).count()
    }

    fn copy_from(&self, top: Line) -> String {
        let end = Point::new(self.term.bottommost_line(), self.term.last_column());
        let text = self.term.bounds_to_string(Point::new(top, Column(0)), end);
        text.trim_end().lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
    }
}

fn window((ws_col, ws_row): (u16, u16)) -> Winsize {
    Winsize { ws_col, ws_row, ws_xpixel: 0, ws_ypixel: 0 }
}

fn cells((columns, rows): (u16, u16)) -> TermSize {
    TermSize::new(columns.into(), rows.into())
}
