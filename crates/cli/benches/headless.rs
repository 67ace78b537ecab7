//! What the harness itself costs: time, memory, and the tokens that Script mode saves.
//!
//! Run with `cargo bench -p drover-cli --bench headless [PART]`. The model is a scripted server on loopback. Linux only.

use std::fs;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use drover_testkit::{MODELS, McpServer, ModelServer, Project, Recorded, Step};
use serde_json::json;

const DROVER: &str = env!("CARGO_BIN_EXE_drover");
const ROUNDS: usize = 21;
const TURNS: usize = 200;
const FILES: usize = 500;

fn main() {
    let parts = [
        ("turns", turns as fn()),
        ("extensions", extensions),
        ("script", script_against_direct),
        ("size", size),
        ("telemetry", telemetry),
    ];
    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    parts
        .iter()
        .filter(|(name, _)| wanted.as_ref().is_none_or(|wanted| wanted == name))
        .for_each(|(_, part)| part());
}

fn turns() {
    println!("| Model | Start to request | Last byte to exit | Turns 1-10 | Turns 191-200 | Peak memory |");
    println!("|---|---|---|---|---|---|");
    for model in MODELS {
        let (start, exit) = one_reply(model);
        let (early, late, peak_mb) = long_run(model);
        println!(
            "| `{model}` | {start:.1} ms | {exit:.1} ms | {early:.1} ms | {late:.1} ms | {peak_mb:.1} MB |"
        );
    }
}

/// What 200 skills and 300 MCP tools add to start-up. The runs alternate, so that both meet the same load,
/// and the reply is slow enough for the servers to be running at the exit.
fn extensions() {
    let server = McpServer::start((0..30).map(|number| McpServer::tool(&format!("tool_{number}"))));
    println!("\n| Ten MCP servers and 200 skills | Start to request, without | With | Last byte to exit |");
    println!("|---|---|---|---|");
    for (transport, definition) in [
        ("stdio", server.stdio("exec < <(cat; kill 0)")),
        ("stdio, deaf to the end of their input", server.stdio("")),
        ("http", server.http()),
    ] {
        let [bare, laden] = [(); 2].map(|()| {
            Project::new(
                DROVER,
                ModelServer::answering(|_| Step::text("Done.").after_keepalives(Duration::from_millis(200))),
            )
        });
        let servers: serde_json::Map<_, _> =
            (0..10).map(|number| (format!("server-{number}"), definition.clone())).collect();
        laden.write(laden.drover_home().join("mcp.json"), json!({"mcpServers": servers}).to_string());
        for number in 0..200 {
            let skill = format!(
                "---\ndescription: Does task {number} in the way that this team does it.\n---\nSteps."
            );
            laden.write(format!(".drover/skills/skill-{number}/SKILL.md"), skill);
        }
        let run = |project: &Project| {
            let ((started, ended), request) = (timed(project, &[]), project.last_request());
            (request.arrived - started, ended - request.replied.expect("a reply"))
        };
        let (without, (with, exit)) = (0..ROUNDS).map(|_| (run(&bare).0, run(&laden))).unzip();
        let [without, with, exit] = [without, with, exit].map(median_ms);
        println!("| {transport} | {without:.1} ms | {with:.1} ms | {exit:.1} ms |");
    }
}

/// What a collector adds, by how it behaves. The reply takes 250 ms, which is quick for a real model.
fn telemetry() {
    let live = ModelServer::start([]);
    ["/v1/traces", "/v1/metrics"].into_iter().for_each(|path| live.route(path, json!({})));
    let listen = || std::net::TcpListener::bind("127.0.0.1:0").expect("a free port");
    let url =
        |listener: &std::net::TcpListener| format!("http://{}", listener.local_addr().expect("its address"));
    let silent = listen();
    let collectors = [
        ("none", String::new()),
        ("answers", live.url()),
        ("refuses", url(&listen())),
        ("silent", url(&silent)),
    ];
    println!("\n| Collector | Start to request | Last byte to exit |");
    println!("|---|---|---|");
    for (behaviour, endpoint) in collectors {
        let reply = |_: &Recorded| Step::text("Done.").after_keepalives(Duration::from_millis(250));
        let mut project = Project::new(DROVER, ModelServer::answering(reply));
        project.env.insert("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint);
        let run = |_| {
            let ((started, ended), request) = (timed(&project, &[]), project.last_request());
            (request.arrived - started, ended - request.replied.expect("a reply"))
        };
        let (starts, exits) = (0..ROUNDS).map(run).unzip();
        println!("| {behaviour} | {:.1} ms | {:.1} ms |", median_ms(starts), median_ms(exits));
    }
}

/// Each turn changes one file by shell. With `--no-save` there are no checkpoints, and no log to sync.
fn size() {
    println!("\n| Files | Guards | Start to request | First write | Later writes | Last byte to exit |");
    println!("|---|---|---|---|---|---|");
    for files in [100, 100_000] {
        let project = Project::new(DROVER, ModelServer::start([]));
        (0..files).for_each(|number| {
            project.write(format!("src/{}/{number}.txt", number / 20), number.to_string())
        });
        project.shell(
            "git add -A && git -c user.name=a -c user.email=a@a.test -c gc.auto=0 commit -qm all && sync",
        );
        for (label, flags) in [
            ("none", &["--no-save", "--skip-permissions-unsafe"][..]),
            ("sandbox", &["--no-save", "--auto", "low"]),
            ("sandbox and checkpoints, first run", &["--auto", "low"]),
            ("sandbox and checkpoints, later run", &["--auto", "low"]),
        ] {
            let write =
                |turn| Step::call("Execute", json!({"command": format!("echo {turn} >> src/0/0.txt")}));
            let earlier = project.server.requests().len();
            project.server.push((0..ROUNDS).map(write).chain([Step::text("Done.")]));
            let (started, ended) = timed(&project, flags);
            let requests = project.server.requests().split_off(earlier);
            let (start, exit) =
                (requests[0].arrived - started, ended - requests[ROUNDS].replied.expect("a reply"));
            let gaps = gaps(&requests);
            let [start, first, later, exit] = [vec![start], vec![gaps[0]], gaps, vec![exit]].map(median_ms);
            println!("| {files} | {label} | {start:.1} ms | {first:.1} ms | {later:.1} ms | {exit:.1} ms |");
        }
    }
}

/// The time from each reply to the next request.
fn gaps(requests: &[Recorded]) -> Vec<Duration> {
    requests.windows(2).map(|pair| pair[1].arrived - pair[0].replied.expect("a reply")).collect()
}

/// Runs to the end, and gives the instants of start and exit.
fn timed(project: &Project, flags: &[&str]) -> (Instant, Instant) {
    let mut command = project.exec_command(&[flags, &["Do the task."]].concat());
    let started = Instant::now();
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status().expect("drover runs");
    assert!(status.success());
    (started, Instant::now())
}

fn one_reply(model: &str) -> (f64, f64) {
    let project = Project::new(DROVER, ModelServer::answering(|_| Step::text("Done."))).on(model);
    let (mut starts, mut exits) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let (started, ended) = timed(&project, &[]);
        let request = project.last_request();
        starts.push(request.arrived - started);
        exits.push(ended - request.replied.expect("a reply"));
    }
    (median_ms(starts), median_ms(exits))
}

/// Each turn runs a different command that prints 44 lines.
fn long_run(model: &str) -> (f64, f64, f64) {
    let pid = Arc::new(Mutex::new(0));
    let peak = Arc::new(Mutex::new(0.0));
    let (pid_seen, peak_seen, mut turn) = (Arc::clone(&pid), Arc::clone(&peak), 0);
    let server = ModelServer::answering(move |_| {
        turn += 1;
        if turn <= TURNS {
            return Step::call(
                "Execute",
                json!({"command": format!("seq -f 'turn {turn} line %g of output' 44")}),
            );
        }
        *peak_seen.lock().unwrap() = peak_resident_mb(*pid_seen.lock().unwrap());
        Step::text("Done.")
    });
    let project = Project::new(DROVER, server).on(model);
    let running = project.start(&["Do the task."]);
    *pid.lock().unwrap() = running.child.id();
    running.wait().exits(0);
    let gaps = gaps(&project.server.requests());
    let peak_mb = *peak.lock().unwrap();
    (median_ms(gaps[..10].to_vec()), median_ms(gaps[TURNS - 10..].to_vec()), peak_mb)
}

/// The job: among 500 files, name those that hold the word FIXME.
fn script_against_direct() {
    let name = |number: usize| format!("src/module_{number:03}.py");
    let glob = Step::call("Glob", json!({"patterns": ["src/*.py"]}));
    let reads =
        |first: usize| Step::calls((first..first + 20).map(|n| ("Read", json!({"file_path": name(n)}))));
    let direct: Vec<_> = [glob].into_iter().chain((0..FILES).step_by(20).map(reads)).collect();
    let code = "const {paths} = await tools.Glob({patterns: ['src/*.py']});
        const files = await Promise.all(paths.map(file_path => tools.Read({file_path})));
        return paths.filter((_, i) => files[i].content.includes('FIXME')).join('\\n');";

    let tokenizer = tiktoken_rs::o200k_base_singleton();
    let tokens = |text: &str| tokenizer.encode_ordinary(text).len();
    println!(
        "\n| {FILES} files read and filtered | Requests | Result tokens in the context | Bytes sent | Time |"
    );
    println!("|---|---|---|---|---|");
    for (label, steps, mark) in [
        ("One script", vec![Step::call("Script", json!({"code": code}))], ".py"),
        ("Direct calls, 20 a reply", direct, "FIXME"),
    ] {
        let project =
            Project::new(DROVER, ModelServer::start(steps.into_iter().chain([Step::text("Done.")])));
        // The direct calls would otherwise be cut short by a compaction.
        project.write(project.drover_home().join("settings.json"), r#"{"compactionTokenLimit": 900000}"#);
        for number in 0..FILES {
            let function =
                |n| format!("def step_{number}_{n}(value):\n    return value * {n} + {number}\n\n");
            let mark = if number % 50 == 7 { "# FIXME: overflows\n" } else { "" };
            project.write(name(number), (0..20).map(function).collect::<String>() + mark);
        }
        let (started, ended) = timed(&project, &[]);
        let requests = project.requests();
        let results = project.results().concat();
        assert_eq!(results.matches(mark).count(), FILES / 50);
        let sent: usize = requests.iter().map(|request| request.raw.len()).sum();
        let took = (ended - started).as_millis();
        println!("| {label} | {} | {} | {sent} | {took} ms |", requests.len(), tokens(&results));
    }
}

fn peak_resident_mb(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("Linux's /proc");
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    kibibytes.expect("a peak").parse::<f64>().expect("a number") * 1024.0 / 1e6
}

fn median_ms(mut samples: Vec<Duration>) -> f64 {
    samples.sort();
    samples[samples.len() / 2].as_secs_f64() * 1000.0
}
