//! One session from start to end in real tmux, under a real shell.

use std::ffi::OsStr;

use drover_testkit::wait_until;

use super::manners::{Dictation, assert_each_line_once, is_drawn_for};
use super::*;
use crate::assert_has;

/// A tmux server of the test's own, which ends with it.
struct Tmux<'a>(&'a Project);

impl Tmux<'_> {
    fn run(&self, words: &str) -> String {
        self.0.shell(&format!("tmux -u -f /dev/null -S {}/tmux {words}", self.0.outside().display()))
    }

    /// With the scrollback, and wrapped rows joined.
    fn text(&self) -> String {
        self.run("capture-pane -p -J -S -").lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
    }

    #[track_caller]
    fn until(&self, what: &str, done: impl Fn(&str) -> bool) {
        wait_until(what, || done(&self.text()));
    }

    #[track_caller]
    fn sees(&self, text: &str) {
        self.until(text, |shown| shown.contains(text));
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.text());
        }
        self.run("kill-server");
    }
}

#[test]
#[ignore = "needs tmux"]
fn a_session_in_tmux_survives_scrolling_resizing_pasting_and_suspending() {
    let project = project([]);
    let (mut model, drover) = Dictation::new(&project);
    let quoted = |word: &OsStr| format!("'{}' ", word.display());
    let settings =
        drover.get_envs().filter_map(|(name, value)| Some(format!("{}={}", name.display(), quoted(value?))));
    let words = [drover.get_program()].into_iter().chain(drover.get_args()).map(quoted);
    project.write("start", format!("exec env {}", settings.chain(words).collect::<String>()));
    let tmux = Tmux(&project);
    tmux.run("new-session -d -x 90 -y 30 'PS1=shell: bash --norc'");
    tmux.sees("shell:");
    tmux.run("send-keys 'sh start' Enter");

    for (round, columns) in [60, 110, 70].into_iter().enumerate() {
        (round * 30..round * 30 + 30).for_each(|number| model.paragraph(number));
        tmux.sees(&format!("<{}>", round * 30 + 29));
        tmux.run(&format!("resize-window -x {columns} -y 30"));
        tmux.until("the new width", |shown| is_drawn_for(columns, shown));
    }
    tmux.run("copy-mode -u");
    let reading = || tmux.run("display -p '#{pane_in_mode} #{copy_cursor_line}'");
    let before = reading();
    model.end();
    tmux.until("the end", |shown| shown.contains("The end.") && !shown.contains("to interrupt"));
    assert_eq!(reading(), before);
    tmux.run("send-keys -X cancel");
    assert_each_line_once(&tmux.text(), 90);

    project.write("pasted", "line\n".repeat(200));
    tmux.run("load-buffer pasted \\; paste-buffer -p \\; send-keys 日本");
    tmux.sees("❯ [Pasted 200 lines #1]日本");
    assert_eq!(tmux.run("display -p '#{cursor_x}'"), "27\n");

    tmux.run("send-keys C-z");
    tmux.sees("Stopped");
    tmux.run("send-keys fg Enter");
    tmux.sees("❯ [Pasted 200 lines #1]日本");
    tmux.run("send-keys C-c C-d");
    tmux.until("the shell", |shown| {
        shown.contains("drover --resume ") && shown.trim_end().ends_with("shell:")
    });
    tmux.run("send-keys 'echo $((6*7)) $?' Enter");
    tmux.sees("42 0");
    assert_has(&tmux.text(), "shell:echo $((6*7)) $?");
}
