//! Running commands, and leaving nothing of them behind.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use drover_host::process::{Command, Ending, Finished, ShellError, Stream, Streams};
use drover_host::{Capture, Workspace};
use drover_protocol::Fact;
use rustix::process::{Pid, test_kill_process};
use tokio_util::sync::CancellationToken;

use crate::output::spill_file;
use crate::scratch::{STAND_IN, Scratch, assert_has};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Prints one line with the ids of the shell, a plain child, one that ignores SIGTERM, and an orphan in a
/// process group of its own.
pub(crate) const FAMILY: &str = "sleep 300 & plain=$!; (trap '' TERM; exec sleep 300) & deaf=$!; \
    if command -v setsid >/dev/null; then orphan=$(setsid sleep 300 >/dev/null & echo $!); fi; \
    echo $$ $plain $deaf $orphan";

pub(crate) fn command<'a>(text: &'a str, dir: &'a std::path::Path) -> Command<'a> {
    Command { timeout: PATIENCE, moves_shell: true, ..Command::new(text, dir) }
}

pub(crate) async fn try_run(workspace: &Workspace, text: &str) -> Result<(Finished, String), ShellError> {
    let (shell, mut output) = (workspace.shell(), Vec::new());
    let collect = |_, bytes: &[u8]| output.extend_from_slice(bytes);
    let finished = shell.run(command(text, &shell.dir()), &CancellationToken::new(), collect).await?;
    Ok((finished, String::from_utf8(output).unwrap()))
}

pub(crate) async fn run(workspace: &Workspace, text: &str) -> (Ending, String) {
    let (finished, output) = try_run(workspace, text).await.unwrap();
    (finished.ending, output)
}

pub(crate) fn alive(ids: &str) -> usize {
    assert!(!ids.trim().is_empty());
    ids.split_whitespace()
        .filter(|id| test_kill_process(Pid::from_raw(id.parse().unwrap()).unwrap()).is_ok())
        .count()
}

pub(crate) async fn eventually(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.unwrap();
}

#[tokio::test]
async fn a_command_reaches_bash_as_written() {
    let scratch = Scratch::new();
    let long = format!("wc -c <<'END' | tr -d ' '\n{}\nEND", "語".repeat(1_000_000));
    let cases = [
        ("echo a; echo b >&2; echo c; exit 3", 3, "a\nb\nc\n"),
        ("false", 1, ""),
        ("set -eu; false; echo no", 1, ""),
        ("kill -KILL $$", 137, ""),
        ("exec echo replaced", 0, "replaced\n"),
        ("trap 'echo bye >&2' EXIT; echo hi # comment", 0, "hi\nbye\n"),
        ("printf %s '  \\n\u{1}$x\t' \"$DROVER_AGENT\"", 0, "  \\n\u{1}$x\t1"),
        ("exec 3>three; echo x >&3; cat three", 0, "x\n"),
        ("yes | head -n 1", 0, "y\n"),
        (&long, 0, "3000001\n"),
    ];
    for (text, code, expected) in cases {
        assert_eq!(run(&scratch, text).await, (Ending::Exited(code), expected.to_owned()));
    }
    assert_eq!(scratch.get("three"), "x\n");
    assert!(!run(&scratch, "set -x; true").await.1.contains("printf"));
    assert_has(run(&scratch, "true\nif then").await.1, "line 2");
    assert!(matches!(try_run(&scratch, "echo \0").await, Err(ShellError::Nul)));
}

#[tokio::test]
async fn the_two_outputs_can_be_kept_apart() {
    let scratch = Scratch::new();
    let command = Command {
        streams: Streams::Separate,
        moves_shell: false,
        ..command("echo a; echo b >&2; cd ..", scratch.dir())
    };
    let mut outputs = [Vec::new(), Vec::new()];
    let collect =
        |stream, bytes: &[u8]| outputs[usize::from(stream == Stream::Stderr)].extend_from_slice(bytes);
    let finished = scratch.shell().run(command, &CancellationToken::new(), collect).await.unwrap();
    assert_eq!(outputs, [b"a\n", b"b\n"]);
    assert_eq!((finished.moved_to, scratch.shell().dir().as_path()), (None, scratch.dir()));
}

#[tokio::test]
async fn children_left_running_live_until_shutdown() {
    let scratch = Scratch::new();
    let (ending, ids) = run(&scratch, FAMILY).await;
    assert_eq!(ending, Ending::Exited(0));
    assert!(alive(&ids) >= 2);
    scratch.shutdown().await;
    assert_eq!(alive(&ids), 0);
    assert_eq!(run(&scratch, "echo again").await.1, "again\n");
}

#[tokio::test]
async fn a_child_that_keeps_printing_neither_holds_up_the_call_nor_blocks() {
    let scratch = Scratch::new();
    assert_has(run(&scratch, "echo up; while :; do echo more; done & sleep 0.05").await.1, "up\n");
    scratch.shutdown().await;
    let later =
        "(until [ -e go ]; do sleep 0.01; done; seq 100000 && seq 100000 >&2 && touch done) & echo up";
    assert_eq!(run(&scratch, later).await.1, "up\n");
    scratch.put("go", "");
    eventually(|| scratch.path("done").exists()).await;
}

#[tokio::test]
async fn cancelling_keeps_the_output_and_ends_every_descendant() {
    let scratch = Scratch::new();
    let (cancel, mut output) = (CancellationToken::new(), String::new());
    let collect = |_, bytes: &[u8]| {
        output.push_str(str::from_utf8(bytes).unwrap());
        cancel.cancel();
    };
    let text = format!("{FAMILY}; sleep 300");
    let finished = scratch.shell().run(command(&text, scratch.dir()), &cancel, collect).await.unwrap();
    assert_eq!((finished.ending, alive(output.lines().next().unwrap())), (Ending::Interrupted, 0));
}

#[tokio::test]
async fn a_timeout_keeps_the_output_and_ends_every_descendant() {
    let scratch = Scratch::new();
    let (text, mut output) = (format!("{FAMILY}; sleep 300"), Vec::new());
    let mut timeout = Duration::from_millis(100);
    // On a busy machine the shell may need longer to get as far as printing.
    while output.is_empty() {
        let collect = |_, bytes: &[u8]| output.extend_from_slice(bytes);
        let command = Command { timeout, ..command(&text, scratch.dir()) };
        assert_eq!(
            scratch.shell().run(command, &CancellationToken::new(), collect).await.unwrap().ending,
            Ending::TimedOut
        );
        timeout *= 2;
    }
    assert_eq!(alive(str::from_utf8(&output).unwrap().lines().next().unwrap()), 0);
}

#[tokio::test]
async fn dropping_a_call_ends_every_descendant() {
    let scratch = Scratch::new();
    let text = format!("{FAMILY} >ids; touch ready; sleep 300");
    tokio::select! {
        ended = run(&scratch, &text) => panic!("{ended:?}"),
        () = eventually(|| scratch.path("ready").exists()) => {}
    }
    eventually(|| alive(&scratch.get("ids")) == 0).await;
}

pub(crate) fn stand_in(scratch: &Scratch, text: &str) -> std::process::Command {
    let mut command = std::process::Command::new(STAND_IN);
    command
        .arg(text)
        .current_dir(scratch.dir())
        .env_clear()
        .env("HOME", scratch.dir())
        .env("PATH", "/usr/bin:/bin");
    command
}

#[tokio::test]
async fn killing_drover_ends_every_descendant() {
    let scratch = Scratch::new();
    let mut drover =
        stand_in(&scratch, &format!("{FAMILY}; sleep 300")).stdout(Stdio::piped()).spawn().unwrap();
    let ids = BufReader::new(drover.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(alive(&ids) >= 3);
    drover.kill().unwrap();
    drover.wait().unwrap();
    eventually(|| alive(&ids) == 0).await;
}

#[tokio::test]
async fn a_command_that_signals_its_own_supervisor_leaves_nothing_behind() {
    let scratch = Scratch::new();
    let (ending, ids) = run(&scratch, &format!("{FAMILY}; kill $PPID; sleep 300")).await;
    assert_ne!(ending, Ending::TimedOut);
    eventually(|| alive(ids.lines().next().unwrap()) == 0).await;
}

#[test]
fn commands_get_the_users_path_and_no_profile() {
    let scratch = Scratch::new();
    for name in [".bashrc", ".bash_profile", ".profile"] {
        scratch.put(name, "echo sourced; PATH=/usr/bin");
    }
    let path = format!("{}/venv/bin:/usr/bin:/bin", scratch.dir().display());
    let mut drover = stand_in(&scratch, "echo $PATH");
    let output = drover.env("PATH", &path).env("BASH_ENV", scratch.path(".bashrc")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), path + "\n");
}

#[test]
fn nothing_waits_for_a_person() {
    let scratch = Scratch::new();
    let text = "cat; read -r line || echo no input; (: </dev/tty) 2>/dev/null || echo no terminal; \
        git init -q . 2>/dev/null; commit='git -c user.name=a -c user.email=a@example.com commit -q --allow-empty'; \
        $commit 2>/dev/null || echo no message; $commit -m subject; git --paginate log --format=%s; $EDITOR || echo no editor";
    let interactive =
        ["EDITOR", "VISUAL", "PAGER", "GIT_EDITOR", "GIT_PAGER"].map(|name| (name, "sleep 300 #"));
    let output = stand_in(&scratch, text).envs(interactive).output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "no input\nno terminal\nno message\nsubject\nno editor\n"
    );
}

#[test]
fn a_missing_bash_is_named() {
    let scratch = Scratch::new();
    let output = stand_in(&scratch, "true").env("PATH", scratch.dir()).output().unwrap();
    assert_has(String::from_utf8_lossy(&output.stderr), "bash did not start");
}

#[tokio::test]
async fn the_directory_persists_and_survives_a_resume() {
    let scratch = Scratch::new();
    scratch.put("a b/c/d/file", "");
    let moved = async |text| try_run(&scratch, text).await.unwrap().0.fact();
    let to = |name| Some(Fact::ShellMoved { cwd: scratch.path(name) });
    assert_eq!(moved("(cd 'a b')").await, None);
    assert_eq!(moved("cd 'a b' && exit 1").await, to("a b"));
    assert_eq!(moved("trap true EXIT; cd c").await, to("a b/c"));
    assert_eq!(run(&scratch, "ls").await.1, "d\n");
    assert_eq!(run(&scratch.resumed(&[to("a b/c/d").unwrap()]), "ls").await.1, "file\n");
}

#[tokio::test]
async fn a_command_for_a_directory_that_has_gone_is_not_run_elsewhere() {
    for leave in ["cd old && rmdir ../old", "cd old && mv ../old ../new"] {
        let scratch = Scratch::new();
        fs::create_dir(scratch.path("old")).unwrap();
        run(&scratch, leave).await;
        let error = try_run(&scratch, "touch marker").await.unwrap_err();
        assert_eq!(error.fact(), Some(Fact::ShellMoved { cwd: scratch.dir().to_owned() }));
        assert!(!scratch.path("marker").exists());
        assert_eq!(run(&scratch, "pwd").await.1.trim_end(), scratch.dir().to_str().unwrap());
    }
}

#[tokio::test]
async fn a_flood_of_output_is_bounded() {
    let scratch = Scratch::new();
    let text = r"echo first; printf '\xff'; yes 語語語語語語語語語語語語語語語語 | head -c 200000000; printf '\xff\nlast'";
    let mut capture = Capture::new(scratch.spill().clone(), 10_000);
    let collect = |_, bytes: &[u8]| capture.push(bytes);
    scratch.shell().run(command(text, scratch.dir()), &CancellationToken::new(), collect).await.unwrap();
    let shown = capture.finish();
    assert!(
        shown.len() <= 10_000 && shown.starts_with("first\n\u{FFFD}語") && shown.ends_with("\u{FFFD}\nlast")
    );
    assert!(fs::metadata(spill_file(&shown)).unwrap().len() < 9 << 20);
    assert_eq!(fs::read_dir(scratch.spill().folder()).unwrap().count(), 1);
}
