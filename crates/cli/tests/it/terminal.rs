//! The terminal interface, through the real binary on an emulated terminal.
//!
//! `DROVER_BLESS=1` rewrites the snapshots, and `DROVER_PICTURES=FOLDER` draws each of them there as SVG.

mod commands;
mod composer;
mod dialogs;
mod extensions;
mod first_run;
mod manners;
mod mcp;
mod missions;
mod repository;
mod screens;
mod sessions;
mod tmux;

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use drover_testkit::{Palette, Project, Step, Terminal};
use regex::Regex;
use serde_json::json;

const SIZE: (u16, u16) = (90, 40);
const ENTER: &str = "\r";
const ESC: &str = "\x1b";
const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";
const SHIFT_TAB: &str = "\x1b[Z";
/// In the status line, so it shows that a session is open.
const READY: &str = "· context ";

fn ctrl(letter: char) -> String {
    char::from(letter as u8 & 0x1f).into()
}

/// A project in `~/shop`, with no sandbox, so that it looks the same on every machine.
fn project(steps: impl IntoIterator<Item = Step>) -> Project {
    let mut project = crate::project(steps);
    let inside = project.outside().join("home/shop");
    std::fs::rename(std::mem::replace(&mut project.dir, inside), &project.dir).unwrap();
    configure(&project, json!({}));
    project
}

fn configure(project: &Project, mut settings: serde_json::Value) {
    settings["sandbox"] = json!({"enabled": false});
    crate::configure(project, settings);
}

fn command(project: &Project, args: &[&str]) -> Command {
    project.command(&[&["--model", &project.model], args].concat())
}

fn launch(command: Command) -> Terminal {
    Terminal::start(command, SIZE, Palette::Dark, "")
}

fn open(project: &Project, args: &[&str]) -> Terminal {
    let terminal = launch(command(project, args));
    terminal.sees(READY);
    terminal
}

trait User {
    /// Types a line and presses Enter.
    fn enter(&self, line: &str) -> &Self;
    /// Sends a prompt, and waits for the turn to end with `answer` in view.
    fn ask(&self, prompt: &str, answer: &str) -> &Self;
    fn finishes(&self, answer: &str) -> &Self;
    fn quit(&mut self);
    /// Waits until all that has been printed is as in `snapshots/NAME.txt`.
    fn looks_like(&self, name: &str) -> &Self;
}

impl User for Terminal {
    fn enter(&self, line: &str) -> &Self {
        self.press(&format!("{line}{ENTER}"))
    }

    #[track_caller]
    fn ask(&self, prompt: &str, answer: &str) -> &Self {
        self.enter(prompt).finishes(answer)
    }

    #[track_caller]
    fn finishes(&self, answer: &str) -> &Self {
        self.until(answer, |screen| {
            screen.visible().contains(answer) && !screen.visible().contains("to interrupt")
        })
    }

    #[track_caller]
    fn quit(&mut self) {
        self.press(&ctrl('d'));
        assert_eq!(self.exit_code(), Some(0));
    }

    #[track_caller]
    fn looks_like(&self, name: &str) -> &Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/it/snapshots/{name}.txt"));
        let steady = steadier();
        if std::env::var_os("DROVER_BLESS").is_some() {
            // With nothing to compare it with, only time says that the screen has settled.
            std::thread::sleep(Duration::from_millis(700));
            std::fs::write(&path, steady(&self.screen().text())).unwrap();
        }
        let expected = std::fs::read_to_string(path).unwrap();
        self.until(&format!("this:\n{expected}"), |screen| steady(&screen.text()) == expected);
        save_picture(self, name);
        self
    }
}

fn save_picture(terminal: &Terminal, name: &str) {
    if let Some(folder) = std::env::var_os("DROVER_PICTURES") {
        std::fs::write(Path::new(&folder).join(format!("{name}.svg")), terminal.picture(true)).unwrap();
    }
}

/// Takes out what differs between runs, or with the wording of the system prompt.
fn steadier() -> impl Fn(&str) -> String {
    let rules = [
        (r"\b(\d+m )?\d+(\.\d)?m?s\b", "1s"),
        // Where a row is cut depends on the width of its time.
        (r"(?m)^(.{60}).*…(  .*1s)$", "$1…$2"),
        (r"[⠀-⣿]", "⠋"),
        (r"\$\d+\.\d+", "$$0.00"),
        (r"(context|cache) \d+%", "$1 0%"),
        (r"just now|\d+ min ago", "just now"),
        (r"drover \d+\.\d+\.\d+", "drover 0.0.0"),
    ];
    let rules = rules.map(|(pattern, with)| (Regex::new(pattern).unwrap(), with));
    move |text| {
        rules.iter().fold(text.to_owned(), |text, (pattern, with)| pattern.replace_all(&text, *with).into())
    }
}

/// A command that waits until the test lets it end.
fn until_released(before: &str) -> Step {
    crate::shell(&format!("{before}; until [ -e release ]; do sleep 0.05; done"))
}

/// The user's last words to the model.
fn last_said(project: &Project) -> String {
    project.last_request().user_texts().pop().unwrap()
}
