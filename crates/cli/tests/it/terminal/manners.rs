//! How the interface treats the terminal: its scrollback, its size, its modes and its bell.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use drover_testkit::{Running, is_alive, wait_until};

use super::*;
use crate::{assert_has, done};

pub(super) const LONG_COMMAND: &str = "cargo test --workspace --locked --no-fail-fast --message-format short -- \
    --include-ignored --test-threads 1 --skip a_very_long_name_of_a_test";

/// A model's answer that streams only as fast as the test writes it.
pub(super) struct Dictation(TcpListener, Option<TcpStream>);

impl Dictation {
    pub(super) fn new(project: &Project) -> (Self, Command) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut drover = project.command(&["--model", "openai-chat/glm-5.4", "Talk"]);
        drover.env("OPENAI_BASE_URL", format!("http://{}/v1", listener.local_addr().unwrap()));
        listener.set_nonblocking(true).unwrap();
        (Self(listener, None), drover)
    }

    pub(super) fn say(&mut self, text: &str) {
        self.send(&json!({"choices": [{"delta": {"content": text}}]}).to_string());
    }

    pub(super) fn paragraph(&mut self, number: usize) {
        self.say(&format!("Paragraph <{number}> starts here, and "));
        self.say("goes on for long enough to wrap on a narrow screen, and on a wide one as well.\n\n");
    }

    pub(super) fn end(&mut self) {
        self.say(&format!("```sh\n{LONG_COMMAND}\n```\nThe end."));
        self.send(r#"{"choices": [{"delta": {}, "finish_reason": "stop"}]}"#);
        self.send("[DONE]");
        self.1.as_ref().unwrap().shutdown(std::net::Shutdown::Write).unwrap();
    }

    fn send(&mut self, data: &str) {
        while self.1.is_none() {
            wait_until("the request", || self.0.accept().map(|(socket, _)| self.1 = Some(socket)).is_ok());
            let (mut socket, mut first) = (self.1.as_ref().unwrap(), [0; 9]);
            socket.set_nonblocking(false).unwrap();
            socket.peek(&mut first).unwrap();
            // drover asks a local server for its window first.
            if first == *b"POST /v1/" {
                socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n").unwrap();
            } else {
                self.1 = None;
            }
        }
        write!(self.1.as_ref().unwrap(), "data: {data}\n\n").unwrap();
    }
}

pub(super) fn is_drawn_for(columns: usize, text: &str) -> bool {
    text.lines().any(|line| line.starts_with("─ auto") && line.chars().count() == columns - 1)
}

/// Each paragraph is there once and in order, and nothing of the live area was left behind.
#[track_caller]
pub(super) fn assert_each_line_once(text: &str, paragraphs: usize) {
    let found: Vec<usize> = Regex::new(r"<(\d+)>")
        .unwrap()
        .captures_iter(text)
        .map(|number| number[1].parse().unwrap())
        .collect();
    assert_eq!(found, (0..paragraphs).collect::<Vec<_>>(), "{text}");
    for (part, times) in
        [("Working", 0), ("to steer", 0), ("❯ Talk", 1), ("no sandbox", 1), (LONG_COMMAND, 1)]
    {
        assert_eq!(text.matches(part).count(), times, "{part} in:\n{text}");
    }
}

#[test]
fn a_long_answer_streams_through_resizes_and_the_scrollback_keeps_each_line_once() {
    let project = project([]);
    let (mut model, drover) = Dictation::new(&project);
    let terminal = launch(drover);
    for (round, size) in [(60, 40), (120, 20), (45, 30), (90, 40)].into_iter().enumerate() {
        (round * 30..round * 30 + 30).for_each(|number| model.paragraph(number));
        model.say(&format!(
            "Round {round} has a line that is half written when the size changes, and that wraps"
        ));
        terminal.sees(&format!("Round {round}")).resize(size);
        terminal.until("the new width", |screen| is_drawn_for(size.0.into(), &screen.visible()));
        model.say(".\n\n");
    }
    model.end();
    let screen = terminal.finishes("The end.").screen();
    assert_each_line_once(&screen.text(), 120);
    assert_eq!(screen.text().matches("Round ").count(), 4);

    // A reader who has scrolled up stays put, unless the screen or the scrollback is cleared or swapped.
    for jump in ["\x1b[2J", "\x1b[3J", "\x1b[H", "\x1b[?1049h"] {
        assert_eq!(screen.received(jump), 0, "{jump:?}");
    }
    let frames = Regex::new(r"(?s)\x1b\[\?2026h.*?\x1b\[\?2026l").unwrap();
    let unframed = frames.replace_all(&String::from_utf8_lossy(&screen.bytes), "").into_owned();
    assert!(!unframed.contains(['\n', ' ']), "drawn outside a synchronised update: {unframed:?}");
}

#[test]
fn a_signal_restores_the_terminal_and_leaves_no_child() {
    for signal in ["TERM", "INT", "HUP"] {
        let project = project([crate::shell("echo $$ > pid; sleep 600")]);
        let mut terminal = open(&project, &["--auto", "high", "Go"]);
        let pid = project.pid_in("pid");
        terminal.press(&ctrl('o')).sees("Transcript").signal(signal);
        assert_eq!(terminal.exit_code(), Some(130));
        assert!(terminal.is_restored() && !is_alive(pid), "{signal}");
        assert_eq!(project.log().pop().unwrap()["cause"], "interrupted");
    }
}

#[test]
fn ctrl_c_clears_and_then_quits() {
    let project = project([]);
    let mut terminal = open(&project, &[]);
    terminal.press("draft").sees("draft").press(&ctrl('c')).loses("draft").press(&ctrl('c').repeat(2));
    assert_eq!(terminal.exit_code(), Some(0));
    assert!(terminal.is_restored());
}

#[test]
fn a_user_who_has_looked_away_is_called_back() {
    let project = project([done(), Step::text("Ready for you.")]);
    configure(&project, json!({"notifications": "desktop"}));
    let terminal = open(&project, &[]);
    terminal.ask("\x1b[IGo", "Done.");
    assert_eq!(terminal.screen().received("\x07"), 0);
    terminal.ask("\x1b[OAgain", "Ready for you.");
    assert_eq!(terminal.screen().received("\x1b]777;notify;drover;Ready for you.\x07\x07"), 1);
}

#[test]
fn a_tiny_terminal_is_survived() {
    let project = project([crate::shell("mkdir made"), Step::text("| a | b |\n|-|-|\n| 1 | 2 |\n\nDone.")]);
    let terminal = Terminal::start(command(&project, &["--auto", "off", "Go"]), (4, 3), Palette::Dark, "");
    wait_until("the question", || {
        project.sessions().len() == 1 && project.read(project.log_path()).contains("asked")
    });
    terminal.resize(SIZE);
    terminal.sees("Yes, once").press("y").finishes("Done.");
}

#[test]
fn what_is_not_meant_for_the_interface_does_not_open_it() {
    let project = project([]);
    for (args, complaint) in [
        (&["hello"][..], "use `drover exec`"),
        (&["doctr"], "did you mean `drover doctor`?"),
        (&["--auto", "off", "exec", "Go"], "must come after `exec`"),
    ] {
        assert_has(&Running::start(&mut project.command(args)).wait().exits(2).stderr, complaint);
    }
    assert_eq!(project.requests().len(), 0);
}
