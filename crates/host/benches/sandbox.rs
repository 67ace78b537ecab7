//! What the sandbox adds to a command. Run with `cargo bench -p drover-host`.
//!
//! Confined and unconfined runs of `true` take turns, so that both meet the same load.

use std::error::Error;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use drover_host::process::{Command, Ending};
use drover_host::{Spill, Workspace};
use drover_sandbox::{Confinement, Limits, Sandbox, literal};
use tokio_util::sync::CancellationToken;

const ROUNDS: usize = 201;
/// A label, the number of folders of 20 files, and how many of them hold a `.env` that is denied.
const CASES: [(&str, usize, usize); 3] = [
    ("100 files", 5, 0),
    ("100 files, `**/.env` denied", 5, 1),
    ("100,000 files, 10 `.env` denied", 5000, 10),
];

fn main() -> Result<(), Box<dyn Error>> {
    drover_host::supervise_if_asked();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    println!(
        "| Workspace | Start | First command | Unconfined | Confined | Added |\n|---|---|---|---|---|---|"
    );
    for (label, folders, hidden) in CASES {
        let scratch = tempfile::tempdir_in("/var/tmp")?;
        let root = scratch.path().canonicalize()?;
        std::process::Command::new("git").args(["init", "-q"]).arg(&root).status()?;
        for number in 0..folders {
            let folder = root.join(format!("src/{}/{number}", number / 100));
            fs::create_dir_all(&folder)?;
            let names = (0..20).map(|file| file.to_string()).chain((number < hidden).then(|| ".env".into()));
            names.into_iter().try_for_each(|name| fs::write(folder.join(name), ""))?;
        }
        let times = runtime.block_on(measure(&root, hidden > 0))?;
        println!(
            "| {label} | {} |",
            times.map(|time| format!("{:.1} ms", time.as_secs_f64() * 1e3)).join(" | ")
        );
    }
    Ok(())
}

async fn measure(root: &Path, denies: bool) -> Result<[Duration; 5], Box<dyn Error>> {
    let workspace = Workspace::new(root.into(), Spill::new(root.join("spill")));
    let (sandbox, began) = (Sandbox::new(root, |_, _| async { false }), Instant::now());
    if *sandbox.strength() != drover_sandbox::Strength::Full {
        eprintln!("{:?}", sandbox.strength());
    }
    let start = began.elapsed();

    let home = std::env::home_dir().ok_or("set HOME")?.join(".drover");
    let mut times = [Vec::new(), Vec::new()];
    for is_confined in [false, true].repeat(ROUNDS) {
        let began = Instant::now();
        // The engine too works out the limits afresh for each command.
        let confinement = is_confined.then(|| {
            let mut limits = Limits::standard(root, &home);
            limits.deny_read.extend(denies.then(|| format!("{}/**/.env", literal(root))));
            Confinement { sandbox: sandbox.clone(), limits }
        });
        let command = Command { confinement: confinement.as_ref(), ..Command::new("true", root) };
        let finished = workspace.shell().run(command, &CancellationToken::new(), |_, _| {}).await?;
        times[usize::from(is_confined)].push(began.elapsed());
        assert_eq!(finished.ending, Ending::Exited(0));
    }
    workspace.shutdown().await;
    sandbox.shutdown();

    let first = times[1][0];
    let [unconfined, confined] = times.map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1);
    Ok([start, first, unconfined, confined, confined.saturating_sub(unconfined)])
}
