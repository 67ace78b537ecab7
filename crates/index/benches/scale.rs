//! Times the index: `cargo bench -p drover-index -- TREE [MORE...]`.
//!
//! Queries run on TREE. Builds run on a million lines of source from all the folders, and on a tenth of those files.
//! Every figure is of a whole process. With `DROVER` set to a release binary, the queries run `drover search`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use drover_index::{Corpus, Index, Tree};

const LINES: usize = 1_000_000;
const SOURCE: [&str; 11] = ["rs", "py", "js", "ts", "go", "java", "c", "h", "cpp", "cs", "rb"];
const QUERY: &str = "where is a connection closed after a request fails with an error";
const RUNS: usize = 21;
/// Until a file is this old, each search reads it again.
const SETTLING: Duration = Duration::from_secs(4);

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn main() -> Outcome {
    let arguments: Vec<_> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match &arguments[..] {
        [mode, shelf, folder] if mode == "--child" => search(shelf.as_ref(), folder.as_ref()),
        [] => {
            println!("Name a tree to measure: cargo bench -p drover-index -- TREE [MORE...]");
            Ok(())
        }
        folders => measure(&folders.iter().map(fs::canonicalize).collect::<Result<Vec<_>, _>>()?),
    }
}

/// Prints the peak of its memory, where the system tells.
fn search(shelf: &Path, folder: &Path) -> Outcome {
    let hits = Index::new(shelf, &Tree::new(folder, None, &|_| true)).refresh(&())?.search(
        QUERY,
        &|_| true,
        10,
        None,
    )?;
    assert!(!hits.is_empty(), "nothing was found in {}", folder.display());
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    println!("{}", status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown").trim());
    Ok(())
}

fn measure(folders: &[PathBuf]) -> Outcome {
    let scratch = tempfile::tempdir()?;
    let [home, tenth, whole] = ["home", "tenth", "whole"].map(|name| scratch.path().join(name));
    let child = |folder: &Path| -> Outcome<Command> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("--child").args([&home, folder]);
        Ok(command)
    };
    let lines = gather(folders, [&tenth, &whole], &scratch.path().join("memo"))?;
    let mut per_line = Vec::new();
    for (folder, lines) in [&tenth, &whole].into_iter().zip(lines) {
        let (time, peak) = run(&mut child(folder)?)?;
        println!("build of {lines} lines: {time:.2?}, peak memory {}", peak.trim());
        per_line.push(time.as_secs_f64() / lines as f64);
    }
    println!("ten times the code costs {:.1} times the build", 10.0 * per_line[1] / per_line[0]);

    let mut query = child(&folders[0])?;
    if let Some(drover) = env::var_os("DROVER") {
        query = Command::new(drover);
        query.env_clear().env("HOME", &home).args(["search", "--json", "--cwd"]).arg(&folders[0]).arg(QUERY);
    }
    std::thread::sleep(SETTLING);
    run(&mut query)?;
    let mut times = (0..RUNS).map(|_| Ok(run(&mut query)?.0)).collect::<Outcome<Vec<_>>>()?;
    times.sort();
    println!("warm query: median {:.1?}, from {:.1?} to {:.1?}", times[RUNS / 2], times[0], times[RUNS - 1]);
    Ok(())
}

/// Copies source into `whole`, and every tenth file into `tenth` too. Returns how many lines each got.
fn gather(folders: &[PathBuf], [tenth, whole]: [&Path; 2], memo: &Path) -> Outcome<[usize; 2]> {
    let mut lines = [0, 0];
    for (number, folder) in folders.iter().enumerate() {
        let tree = Tree::new(folder, None, &|_| true);
        let mut names: Vec<_> = tree.list(memo).into_iter().map(|(name, _)| name).collect();
        names.retain(|name| name.rsplit_once('.').is_some_and(|(_, ending)| SOURCE.contains(&ending)));
        names.sort();
        for (place, name) in names.iter().enumerate() {
            let Some(document) = tree.read(name).filter(|_| lines[1] < LINES) else { continue };
            for (copy, lines) in [tenth, whole].iter().zip(&mut lines).skip(usize::from(place % 10 > 0)) {
                let path = copy.join(number.to_string()).join(name);
                fs::create_dir_all(path.parent().unwrap_or(copy))?;
                fs::write(path, &document.text)?;
                *lines += document.text.lines().count();
            }
        }
    }
    Ok(lines)
}

fn run(command: &mut Command) -> Outcome<(Duration, String)> {
    let started = Instant::now();
    let output = command.stderr(Stdio::inherit()).output()?;
    assert!(output.status.success(), "{command:?} failed");
    Ok((started.elapsed(), String::from_utf8(output.stdout)?))
}
