//! Times each report over 10,000 sessions. It fails if one takes 200 ms once they are indexed.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use drover_analytics::{KINDS, Params, report};
use serde_json::{Value, json};

const SESSIONS: usize = 10_000;
const USERS: usize = 50;
const DAYS: usize = 90;
const REPLIES: usize = 12;
/// The start of 2026.
const EPOCH_MS: usize = 1_767_225_600_000;
const BUDGET: Duration = Duration::from_millis(200);
const RUNS: usize = 9;
const TOOLS: [&str; 8] = ["Read", "Grep", "Edit", "Execute", "Glob", "Create", "mcp__tracker__find", "LS"];

fn main() {
    let home = tempfile::tempdir().expect("a scratch folder");
    let logs: Vec<_> = (0..SESSIONS).map(|number| write_session(home.path(), number)).collect();
    let megabytes = logs.iter().flat_map(fs::metadata).map(|log| log.len()).sum::<u64>() / 1_000_000;
    let (start_date, end_date) = (Some("2026-01-01".into()), Some("2026-03-31".into()));
    let params = Params { start_date, end_date, ..Params::default() };
    let time = |kind| {
        let began = Instant::now();
        let text = report(home.path(), kind, &params, None).expect("a report").to_string();
        (began.elapsed(), text)
    };
    let (first, text) = time("activity");
    assert_eq!(serde_json::from_str::<Value>(&text).expect("JSON")["total"]["sessions"], SESSIONS);
    println!("{SESSIONS} sessions in {megabytes} MB of logs: indexed in {first:.1?}");
    let mut slowest = Duration::ZERO;
    for kind in KINDS {
        let unchanged = median(|| time(kind).0);
        let grown = median(|| {
            let mut log = OpenOptions::new().append(true).open(&logs[0]).expect("a log");
            writeln!(log, "{}", json!({"seq": 99, "at": EPOCH_MS, "type": "prompted", "text": "More."}))
                .expect("room");
            time(kind).0
        });
        println!("{kind:<13}{unchanged:>8.0?}, and {grown:.0?} after a session has grown");
        slowest = slowest.max(unchanged).max(grown);
    }
    assert!(slowest < BUDGET, "{slowest:?} is over the budget of {BUDGET:?}");
}

fn median(mut run: impl FnMut() -> Duration) -> Duration {
    let mut times: Vec<_> = (0..RUNS).map(|_| run()).collect();
    times.sort();
    times[RUNS / 2]
}

fn write_session(home: &Path, number: usize) -> PathBuf {
    let (id, user) = (format!("{number:036}"), format!("user-{}", number / 7 % USERS));
    let client = ["terminal-ui", "web", "non-interactive-cli"][number / 11 % 3];
    let mut events = vec![
        json!({"type": "started", "format": 1, "id": id, "cwd": "/p", "cache_key": id, "client": client, "user": user}),
    ];
    for step in 0..REPLIES {
        if step % 4 == 0 {
            events.push(json!({"type": "prompted", "text": "Mend the rounding of totals."}));
        }
        let (call, tool) = (format!("call-{step}"), TOOLS[(number + step) % TOOLS.len()]);
        let usage = json!({"input_tokens": 40, "output_tokens": 200 + number % 300,
            "cache_read_input_tokens": 5_000 * (step % 7), "cache_creation_input_tokens": 5_000});
        let reply = json!({"model": format!("maker/model-{}", (number + step / 6) % 5), "finish": "complete",
            "calls": [{"id": call, "name": tool, "input": {"json": {}}}], "usage": usage, "cost_usd": 0.01});
        let change = json!({"path": format!("/p/{step}.{}", ["rs", "ts", "md"][step % 3]),
            "before": {"type": "absent"}, "after": {"type": "file", "digest": "0", "mode": 420}});
        events.extend([
            json!({"type": "replied", "reply": reply, "request": [], "duration_ms": 900}),
            json!({"type": "call_started", "id": call, "tool": tool, "level": "medium"}),
            json!({"type": "changed", "token": "t", "changes": [change]}),
            json!({"type": "call_ended", "id": call, "outcome": "ok", "text": "a line of output\n".repeat(60)}),
        ]);
    }
    let mut text = String::new();
    for (seq, mut event) in events.into_iter().enumerate() {
        (event["seq"], event["at"]) = (seq.into(), (EPOCH_MS + number % DAYS * 86_400_000 + seq).into());
        text += &format!("{event}\n");
    }
    let folder = home.join(format!("sessions/{:024}/{id}", number % 200));
    fs::create_dir_all(&folder).expect("a folder");
    fs::write(folder.join("log.jsonl"), text).expect("a log");
    folder.join("log.jsonl")
}
