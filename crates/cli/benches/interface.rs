//! What the terminal interface costs, in a new session and in a very long one.
//!
//! Run with `cargo bench -p drover-cli --bench interface`. Times include the terminal emulator's. Linux only.

use std::fmt::Write;
use std::fs;
use std::time::{Duration, Instant};

use drover_testkit::{ModelServer, Palette, Project, Step, Terminal, resident_mb};
use serde_json::{Value, json};

const ROUNDS: usize = 9;
const TURNS: usize = 5_000;
const IDLE: Duration = Duration::from_secs(3);
const KEYS: &str = "αβγδεζηθικλμνξοπρστυφ";
const ANSWER: &str = "The **parser** dropped the last field of `Row`, so:\n\n- it reads to the end now\n- a test \
    covers that\n\n```rust\nlet fields: Vec<_> = line.split(',').collect();\n```\n\nAll tests pass.";
const COLUMNS: [&str; 7] =
    ["First paint ms", "Ready ms", "Key echo ms", "Ctrl+O ms", "Idle MB", "Idle wake-ups", "Idle CPU ms"];

fn main() {
    println!("| Session | {} |\n|{}", COLUMNS.join(" | "), "---|".repeat(COLUMNS.len() + 1));
    let project = Project::new(env!("CARGO_BIN_EXE_drover"), ModelServer::start([]));
    report("New", &project, &[]);
    let command = json!({"command": "seq -f 'line %g of what the command prints' 20"});
    project.exec_with([Step::call("Execute", command), Step::text(ANSWER)], &["Mend the parser."]).exits(0);
    report("Resumed, 1 turn", &project, &["--continue"]);
    let megabytes = lengthen(&project) as f64 / 1e6;
    report(&format!("Resumed, {TURNS} turns, a log of {megabytes:.0} MB"), &project, &["--continue"]);
    let load = fs::read_to_string("/proc/loadavg").expect("Linux's /proc");
    println!("\nMedians of {ROUNDS}. Load average {}.", load.split(' ').next().unwrap_or_default());
}

/// Repeats the session's one real turn. Gives the log's size.
fn lengthen(project: &Project) -> usize {
    let entries = project.log();
    let (start, turn) =
        entries.split_at(entries.iter().position(|e| e["type"] == "prompted").expect("a prompt"));
    let mut log = String::new();
    for (seq, entry) in start.iter().chain(turn.iter().cycle().take(turn.len() * TURNS)).enumerate() {
        let mut entry: Value = entry.clone();
        entry["seq"] = seq.into();
        if entry["type"] == "delivered" && seq > entries.len() {
            entry["context"] = json!([]);
        }
        writeln!(log, "{entry}").expect("room in memory");
    }
    fs::write(project.log_path(), &log).expect("a longer log");
    log.len()
}

fn report(label: &str, project: &Project, flags: &[&str]) {
    let rounds: Vec<_> = (0..ROUNDS).map(|_| measure(project, flags)).collect();
    let cell = |column: usize| format!("{:.1}", median(rounds.iter().map(|round| round[column]).collect()));
    println!("| {label} | {} |", (0..COLUMNS.len()).map(cell).collect::<Vec<_>>().join(" | "));
}

fn measure(project: &Project, flags: &[&str]) -> [f64; COLUMNS.len()] {
    let command = project.command(&[&["--model", &project.model], flags].concat());
    let started = Instant::now();
    let mut terminal = Terminal::start(command, (120, 40), Palette::Dark, "");
    let until = |text: &str, since: Instant| {
        terminal.sees(text);
        since.elapsed().as_secs_f64() * 1e3
    };
    let (painted, ready) = (until("❯", started), until("· context ", started));
    let answer_to = |keys: &str, text: &str| {
        let pressed = Instant::now();
        terminal.press(keys);
        until(text, pressed)
    };
    let echo = median(KEYS.split_inclusive(|_| true).map(|key| answer_to(key, key)).collect());
    let transcript = answer_to("\x0f", "Transcript");
    terminal.press("q").sees(KEYS);

    std::thread::sleep(Duration::from_secs(1));
    let (pid, before) = (terminal.child.id(), scheduling(terminal.child.id()));
    std::thread::sleep(IDLE);
    let (after, memory) = (scheduling(pid), resident_mb(pid));
    terminal.press("\x03\x04");
    assert_eq!(terminal.exit_code(), Some(0));
    [painted, ready, echo, transcript, memory, after.1 - before.1, (after.0 - before.0) / 1e6]
}

/// Over all threads: nanoseconds on a CPU, and how often one was given a CPU.
fn scheduling(pid: u32) -> (f64, f64) {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).expect("Linux's /proc").flatten();
    threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok()).fold(
        (0.0, 0.0),
        |sum, text| {
            let numbers: Vec<f64> =
                text.split_whitespace().map(|word| word.parse().expect("a number")).collect();
            (sum.0 + numbers[0], sum.1 + numbers[2])
        },
    )
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
