//! How long it takes to scan a commit: each of this repository's last 200, staged on its parent in a scratch clone.
//!
//! Run with `cargo bench -p drover-shield`, or name another repository after `--`. Each scan is a process of its own,
//! so that the time includes starting it, building the rules and running git.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use drover_shield::{Baseline, Mask, Scanner, staged};

const SCAN: &str = "--scan";
const ROUNDS: usize = 7;

fn main() {
    let argument = std::env::args().skip(1).find(|argument| argument != "--bench");
    if argument.as_deref() == Some(SCAN) {
        return scan();
    }
    let clone = tempfile::tempdir().expect("a scratch folder");
    let git = |arguments: &[&str]| {
        let output = Command::new("git").current_dir(&clone).args(arguments).output().expect("git");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    };
    let source = argument.unwrap_or_else(|| concat!(env!("CARGO_MANIFEST_DIR"), "/../..").into());
    git(&["clone", "--quiet", &source, "."]);
    let mut commits = Vec::new();
    for id in git(&["rev-list", "--max-count=200", "--min-parents=1", "--max-parents=1", "HEAD"]).lines() {
        git(&["reset", "--quiet", "--hard", id]);
        git(&["reset", "--soft", "HEAD^"]);
        let mut rounds: Vec<_> = (0..ROUNDS).map(|_| timed(clone.path())).collect();
        commits.push((rounds[0].0, median(&mut rounds)));
    }
    println!("| Added lines | Commits | Median | Slowest |\n|---|---|---|---|");
    for (least, most) in [(0, 100), (101, 1_000), (1_001, 10_000)] {
        let mut alike: Vec<_> =
            commits.iter().copied().filter(|(lines, _)| (least..=most).contains(lines)).collect();
        if !alike.is_empty() {
            let (count, median) = (alike.len(), median(&mut alike));
            println!("| {least} to {most} | {count} | {median:.1} ms | {:.1} ms |", alike[count - 1].1);
        }
    }
}

/// Prints how many lines it scanned.
fn scan() {
    let (dir, mut lines) = (Path::new("."), 0);
    let baseline = Baseline::load(dir).expect("a sound baseline");
    let scanner = Scanner { stored: &Mask::default(), baseline: &baseline, suspects: false };
    let sink = &mut |passage: drover_shield::Passage| {
        lines += passage.text.lines().count();
        std::hint::black_box(scanner.scan(&passage));
    };
    staged(dir, None, sink).expect("the staged changes");
    print!("{lines}");
}

/// Lines and milliseconds.
fn timed(dir: &Path) -> (usize, f64) {
    let mut command = Command::new(std::env::current_exe().expect("this program"));
    let began = Instant::now();
    let printed = command.arg(SCAN).current_dir(dir).output().expect("a scan").stdout;
    let milliseconds = began.elapsed().as_secs_f64() * 1000.0;
    (String::from_utf8_lossy(&printed).parse().expect("a count"), milliseconds)
}

/// Sorts by time.
fn median(timings: &mut [(usize, f64)]) -> f64 {
    timings.sort_by(|a, b| a.1.total_cmp(&b.1));
    timings[timings.len() / 2].1
}
