//! Commands that are given input, through a pipe or a terminal.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use drover_host::process::{Command, Ending, Finished, Interaction, Stream};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::commands::{FAMILY, alive, command, eventually, run, stand_in};
use crate::scratch::{Scratch, assert_has};

/// Sends the second of each pair once the output since the last pair holds the first.
async fn converse(
    scratch: &Scratch,
    text: &str,
    terminal: bool,
    steps: &[(&str, &str)],
) -> (Finished, String) {
    let (keys, input) = mpsc::unbounded_channel();
    let (mut output, mut seen, mut steps) = (String::new(), 0, steps.iter().peekable());
    let mut answer = |_, bytes: &[u8]| {
        output.push_str(str::from_utf8(bytes).unwrap());
        while let Some((_, reply)) = steps.next_if(|(prompt, _)| output[seen..].contains(prompt)) {
            seen = output.len();
            let _ = keys.send(reply.as_bytes().to_vec());
        }
    };
    answer(Stream::Stdout, b"");
    let (command, interaction) = (command(text, scratch.dir()), Interaction { terminal, input });
    let finished =
        scratch.shell().run_interactive(command, interaction, &CancellationToken::new(), answer).await;
    (finished.unwrap(), output)
}

#[tokio::test]
async fn a_pipe_carries_input_until_it_is_closed() {
    let steps = [("name?", "ann\n"), ("hi ann", "a\x04\r\n"), ("", "\x04")];
    let text = "[ -t 0 ] || echo 'name?'; read -r name; echo hi $name; cat";
    let (finished, output) = converse(&Scratch::new(), text, false, &steps).await;
    assert_eq!((finished.ending, output.as_str()), (Ending::Exited(0), "name?\nhi ann\na\x04\r\n"));
}

#[tokio::test]
async fn a_terminal_behaves_as_one() {
    let scratch = Scratch::new();
    let lines: String = (1..=30_000).map(|number| format!("{number}\n")).collect();
    let cases: [(&str, &[_], _, &str); 8] = [
        ("[ -t 0 -a -t 1 -a -t 2 ] && stty size >&2", &[], 0, "50 200\n"),
        ("read -rsp 'key? ' key; echo got $key", &[("key? ", "secret\n")], 0, "key? got secret\n"),
        (
            "exec <&- >&- 2>&-; echo 'ok?' >/dev/tty; read -r a </dev/tty; exit $a",
            &[("ok?", "7\r")],
            7,
            "ok?\n7\n",
        ),
        (r"printf 'a\r\nb\rc\r'; read -r; printf '\nd\r'", &[("c", "\x04")], 0, "a\nb\rc\nd\r"),
        (r"stty onlcr; echo a", &[], 0, "a\n"),
        ("stty -echo; echo up; cat", &[("up", "a\n"), ("a", "\x03")], 130, "up\na\n"),
        ("stty -echo; echo up; wc -l | tr -d ' '", &[("up", "a\n\x13\x1a\n\x04")], 0, "up\n2\n"),
        ("seq 30000", &[], 0, &lines),
    ];
    for (text, steps, code, expected) in cases {
        let (finished, output) = converse(&scratch, text, true, steps).await;
        assert_eq!((finished.ending, output.as_str()), (Ending::Exited(code), expected), "{text}");
    }
    assert_eq!(run(&scratch, "(: </dev/tty) 2>/dev/null || echo no terminal").await.1, "no terminal\n");
}

#[tokio::test]
async fn an_interpreter_survives_an_interrupt_and_ends_with_its_input() {
    let scratch = Scratch::new();
    let busy = "print(6 * 7); exec('while True: pass')\n";
    let steps = [(">>> ", busy), ("42\n", "\x03"), (">>> ", "pass\n"), (">>> ", "\x04")];
    let (finished, output) = converse(&scratch, "HOME=$PWD python3 -I -i; echo after", true, &steps).await;
    assert_eq!(finished.ending, Ending::Exited(0), "{output}");
    assert_has(&output, "KeyboardInterrupt\n");
    assert!(output.ends_with("after\n"), "{output}");
}

#[tokio::test]
async fn a_command_that_does_not_read_can_still_be_cancelled() {
    for terminal in [false, true] {
        let scratch = Scratch::new();
        let (keys, input) = mpsc::unbounded_channel();
        keys.send(b"unread\n".repeat(500_000)).unwrap();
        let text = format!("{FAMILY} >ids; touch ready; sleep 300");
        let command = Command { timeout: Duration::MAX, ..command(&text, scratch.dir()) };
        let (shell, cancel) = (scratch.shell(), CancellationToken::new());
        let (finished, ()) = tokio::join!(
            shell.run_interactive(command, Interaction { terminal, input }, &cancel, |_, _| {}),
            async {
                eventually(|| scratch.path("ready").exists()).await;
                cancel.cancel();
            }
        );
        assert_eq!((finished.unwrap().ending, alive(&scratch.get("ids"))), (Ending::Interrupted, 0));
    }
}

#[tokio::test]
async fn children_outlive_a_shell_on_a_terminal() {
    let scratch = Scratch::new();
    let text = "(until [ -e go ]; do sleep 0.01; done; seq 100000 && touch done) &";
    let leftover = converse(&scratch, text, true, &[]).await.0.leftover.unwrap();
    scratch.put("go", "");
    leftover.ended().await;
    assert!(scratch.path("done").exists());
}

#[tokio::test]
async fn killing_drover_ends_every_descendant_on_a_terminal() {
    let scratch = Scratch::new();
    let text = format!("trap '' HUP; {FAMILY}; sleep 300");
    let mut drover = stand_in(&scratch, &text).arg("terminal").stdout(Stdio::piped()).spawn().unwrap();
    let ids = BufReader::new(drover.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(alive(&ids) >= 3);
    drover.kill().unwrap();
    drover.wait().unwrap();
    eventually(|| alive(&ids) == 0).await;
}
