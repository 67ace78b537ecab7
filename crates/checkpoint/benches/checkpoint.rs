//! Measures a checkpoint around a one-file change: `cargo bench -p drover-checkpoint`.
//!
//! Each row is a process of its own, so that its memory and its exit can be measured.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{env, fs};

use drover_checkpoint::{Checkpoints, Limits, Scope, usage};

const ROUNDS: usize = 31;

fn main() {
    if let [_, base, method] = &env::args().collect::<Vec<_>>()[..]
        && Path::new(base).is_absolute()
    {
        return measure(Path::new(base), method);
    }
    println!("files\tprocess\tmethod\tfirst snapshot\tcommand\tfile tool\tpeak memory\tstore\texit");
    for files in [100, 9_000, 100_000] {
        let base = tempfile::tempdir().unwrap();
        populate(&base.path().join("work"), files);
        for (process, method) in [("first", "default"), ("later", "default"), ("later", "walk")] {
            let output =
                Command::new(env::current_exe().unwrap()).arg(base.path()).arg(method).output().unwrap();
            let exited = clock();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let output = String::from_utf8(output.stdout).unwrap();
            let (row, finished) = output.trim().rsplit_once('\t').unwrap();
            let exit = exited - Duration::from_nanos(finished.parse().unwrap());
            println!("{files}\t{process}\t{method}\t{row}\t{exit:.1?}");
        }
    }
    print!("load: {}", fs::read_to_string("/proc/loadavg").unwrap_or_default());
}

fn clock() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap()
}

/// Twenty distinct files of about 1 kB to a folder, three folders deep.
fn populate(root: &Path, files: usize) {
    for file in 0..files {
        let folder = root.join(format!("{}/{}/{}", file / 8000, file / 400 % 20, file / 20 % 20));
        if file % 20 == 0 {
            fs::create_dir_all(&folder).unwrap();
        }
        let text: String =
            (0..30).map(|line| format!("fn item_{line}() -> u32 {{ {} }}\n", file * line)).collect();
        fs::write(folder.join(format!("module_{file}.rs")), text).unwrap();
    }
    fs::write(root.join(".gitignore"), "target/\n*.log\n").unwrap();
}

fn measure(base: &Path, method: &str) {
    let (store, file) = (base.join("home/checkpoints"), base.join("work/0/0/0/module_0.rs"));
    let watch_from = if method == "walk" { usize::MAX } else { Limits::default().watch_from };
    let limits = Limits { watch_from, ..Limits::default() };
    let checkpoints = Checkpoints::new(store.clone(), base.join("work"), 2 << 30).with_limits(limits);
    let started = Instant::now();
    checkpoints.warm();
    print!("{:.1?}\t", started.elapsed());

    for scope in [Scope::Tree, Scope::Files(vec![file.clone()])] {
        let round = |_| {
            let started = Instant::now();
            let mark = checkpoints.begin(scope.clone()).unwrap();
            let beginning = started.elapsed();
            fs::write(&file, format!("{:?}", clock())).unwrap();
            let started = Instant::now();
            assert_eq!(checkpoints.end(mark).unwrap().len(), 1);
            beginning + started.elapsed()
        };
        let mut times: Vec<_> = (0..ROUNDS).map(round).collect();
        times.sort();
        print!("{:.1?} (worst {:.1?})\t", times[ROUNDS / 2], times[ROUNDS - 1]);
    }
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown").trim();
    println!("{peak}\t{} kB\t{}", usage(&store) >> 10, clock().as_nanos());
}
