//! What the daemon costs with many sessions, and whether it keeps every entry in order under load.
//!
//! Run with `cargo bench -p drover-cli --bench daemon`. Linux only.

use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{fs, thread};

use drover_testkit::{Daemon, ModelServer, Project, Recorded, Rpc, Step, descendants};
use serde_json::{Value, json};

const SESSIONS: usize = 1_000;
const STREAMING: usize = 100;
const READS: usize = 30;
/// Each streamed reply is held back so long, so that all are open together.
const HELD: Duration = Duration::from_secs(2);

fn main() {
    let project = Project::new(env!("CARGO_BIN_EXE_drover"), ModelServer::answering(reply));
    project.write("notes.txt", "a line of the file that every session reads\n".repeat(100));
    let daemon = Daemon::start(&project, &[]);
    let (pid, mut client) = (daemon.running.child.id(), daemon.owner());
    let empty = resident_mb(pid);

    let (mut sessions, mut starts) = (Vec::new(), Vec::new());
    for _ in 0..SESSIONS {
        let began = Instant::now();
        sessions.push(client.open(&project, json!({"autonomy": "medium"})));
        starts.push(began.elapsed().as_secs_f64() * 1e3);
        assert_eq!(client.run(&sessions[sessions.len() - 1], "Look around")["cause"], "completed");
        client.heard.clear();
    }
    assert_eq!(client.call("daemon/status", json!({}))["sessions"], SESSIONS);
    starts.sort_by(f64::total_cmp);
    println!(
        "A new session: {:.1} ms, and {:.1} ms at the 99th percentile",
        starts[SESSIONS / 2],
        starts[SESSIONS * 99 / 100]
    );
    for (when, pause) in [("just opened", Duration::ZERO), ("idle", drover_sandbox::IDLE * 3 / 2)] {
        thread::sleep(pause);
        let full = resident_mb(pid);
        let each = (full - empty) / SESSIONS as f64;
        println!("{SESSIONS} sessions, {when}: {full:.0} MB, from {empty:.0} MB empty, so {each:.2} MB each");
    }

    stream(&project, &daemon, &sessions[..STREAMING], client);
}

/// Each session has a client of its own. `late`, which follows them all, reads nothing until they are done.
fn stream(project: &Project, daemon: &Daemon, sessions: &[String], mut late: Rpc) {
    let (together, began, mut most) = (Barrier::new(sessions.len()), Instant::now(), 0);
    let heard: Vec<_> = thread::scope(|scope| {
        let run = |session: &str| {
            let mut client = daemon.owner();
            client.call("session/open", json!({"resume": session}));
            together.wait();
            assert_eq!(client.run(session, "Stream")["cause"], "completed");
            client.entries(session)
        };
        let clients: Vec<_> = sessions.iter().map(|session| scope.spawn(move || run(session))).collect();
        while !clients.iter().all(thread::ScopedJoinHandle::is_finished) {
            most = most.max(daemon.owner().call("daemon/status", json!({}))["working"].as_u64().unwrap_or(0));
            thread::sleep(HELD / 10);
        }
        clients.into_iter().map(|client| client.join().expect("a turn")).collect()
    });
    let (seconds, some_log, mut count) = (began.elapsed().as_secs_f64(), project.log_path(), 0);
    for (session, heard) in sessions.iter().zip(heard) {
        let path = some_log.parent().expect("a folder").with_file_name(session);
        let text = fs::read_to_string(path.join(some_log.file_name().expect("a name"))).expect("a log");
        let log: Vec<Value> = text.lines().map(|line| line.parse().expect("an entry")).collect();
        let last = &log[log.len() - 1];
        late.until(|heard| {
            heard["params"]["session"] == *session && heard["params"]["message"]["update"]["entry"] == *last
        });
        let caught_up = late.entries(session);
        assert!(
            heard == log && caught_up.len() > READS * 3 && log.ends_with(&caught_up),
            "{session} differs"
        );
        count += caught_up.len();
    }
    println!(
        "{most} sessions at work together: {count} entries in {seconds:.1} s, none lost or out of order"
    );
    println!("Then {:.0} MB", resident_mb(daemon.running.child.id()));
}

/// A first turn reads a file and runs a command. A second runs a script, and streams its answer byte by byte.
fn reply(request: &Recorded) -> Step {
    let code = format!("for (let n = 0; n < {READS}; n++) await tools.Read({{file_path: 'notes.txt'}})");
    match (request.body.to_string().contains("Stream"), request.tool_results().len()) {
        (false, 0) => {
            Step::calls([("Read", json!({"file_path": "notes.txt"})), ("Execute", json!({"command": "ls"}))])
        }
        (false, _) => Step::text("It has one file of notes."),
        (true, 2) => Step::call("Script", json!({"code": code})),
        (true, _) => Step::text("word ".repeat(200)).bytewise().after_keepalives(HELD),
    }
}

/// The proportional set size, with all its descendants, so that pages which they share count once.
fn resident_mb(pid: u32) -> f64 {
    descendants(pid).into_iter().chain([pid]).map(proportional_mb).sum()
}

fn proportional_mb(pid: u32) -> f64 {
    let sizes = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap_or_default();
    let own = sizes
        .lines()
        .find_map(|line| line.strip_prefix("Pss:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    own.unwrap_or_default() * 1024.0 / 1e6
}
