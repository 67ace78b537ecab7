//! What the real binary cannot be made to do. The rest of the interface is tested in `crates/cli/tests/it/terminal`.

use std::process::Command;

use drover_testkit::{Palette, Terminal};
use drover_tui::{Options, Preferences};

const IS_CHILD: &str = "DROVER_TEST_CHILD";

/// It runs itself again on a terminal, as an interface whose first message to its server panics.
#[test]
fn a_panic_gives_the_terminal_back_before_it_is_reported() {
    if std::env::var_os(IS_CHILD).is_some() {
        let (_mailer, mailbox) = drover_tui::mailbox().unwrap();
        let options = Options {
            rejoin: None,
            dir: "/project".into(),
            opening: None,
            preferences: Preferences::new(None, None, &[]).unwrap(),
            settings_file: "/settings.json".into(),
            save_setting: Box::new(|_, _| Ok(())),
            send: Box::new(|_| panic!("first line\nsecond line")),
        };
        drover_tui::run(options, &mailbox).unwrap();
        return;
    }
    let mut again = Command::new(std::env::current_exe().unwrap());
    again.env_clear().env(IS_CHILD, "1").args(["--nocapture", "a_panic_gives"]);
    let mut terminal = Terminal::start(again, (80, 24), Palette::Dark, "");
    terminal.sees("Describe a task");
    assert!(!terminal.is_restored());
    terminal.press("@");
    assert_eq!(terminal.exit_code(), Some(101));
    assert!(terminal.is_restored());
    terminal.sees("\nfirst line\nsecond line\n");
}
