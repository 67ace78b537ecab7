//! How much sooner independent features are done side by side, with a scripted model that takes its time.
//!
//! Run with `cargo bench -p drover-cli --bench missions`.

use std::time::{Duration, Instant};

use drover_testkit::{ModelServer, Project, Recorded, Step};
use serde_json::json;

const FEATURES: usize = 8;
const REPLY: Duration = Duration::from_secs(1);
/// Each worker makes this many calls, and then hands over.
const CALLS: usize = 9;

fn main() {
    println!("| --parallel | Seconds | Conflicts | Cost |\n|---|---|---|---|");
    let [serial, parallel] = [1, FEATURES].map(measure);
    println!("\n{:.1} times as fast, with both validators.", serial / parallel);
}

fn measure(parallel: usize) -> f64 {
    let project = Project::new(
        env!("CARGO_BIN_EXE_drover"),
        ModelServer::answering(|it| reply(it).after_keepalives(REPLY)),
    );
    let features = (0..FEATURES).map(|n| format!("### f{n}\nCheck: test -s f{n}.txt\n"));
    project.write("plan.md", format!("## All\n{}", features.collect::<String>()));
    project.shell("git config user.name Bench && git config user.email bench@example.test && git add . && git commit -qm Plan");
    let (began, parallel) = (Instant::now(), parallel.to_string());
    let args = [
        "mission",
        "start",
        "--json",
        "--plan",
        "plan.md",
        "--auto",
        "high",
        "--model",
        &project.model,
        "--parallel",
        &parallel,
    ];
    let mission = project.drover(&args).exits(0).json();
    let seconds = began.elapsed().as_secs_f64();
    println!(
        "| {parallel} | {seconds:.1} | {} | ${:.4} |",
        mission["conflicts"],
        mission["cost_usd"].as_f64().unwrap_or_default()
    );
    seconds
}

fn reply(request: &Recorded) -> Step {
    let (prompt, calls) = (request.user_texts().concat(), request.tool_results().len());
    let feature = prompt.split_once("# Your feature\n\n### ").and_then(|(_, rest)| rest.lines().next());
    let untested = |n| json!({"assertion": n, "verdict": "untested", "action": "", "observed": ""});
    let answer = match feature {
        Some(id) if calls < CALLS => {
            return Step::call("Execute", json!({"command": format!("echo {calls} >> {id}.txt")}));
        }
        Some(_) => json!({"outcome": "done", "summary": "", "left_undone": [], "discovered": []}),
        None if prompt.contains("# The change") => json!({"findings": [], "rulings": []}),
        None => json!({"results": (1..=FEATURES).map(untested).collect::<Vec<_>>()}),
    };
    Step::text(answer.to_string())
}
