//! Two thousand turns with compactions, subagents and jobs, killed at fifty points on the way.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use drover_testkit::{ModelServer, Project, Recorded, Step, wait_until};
use serde_json::json;

use crate::{done, script, shell};

const TURNS: u64 = 2_000;
const KILLS: u64 = 50;

/// Every call that the model makes appends a number of its own to one file.
fn model(turns: Arc<AtomicU64>) -> impl FnMut(&Recorded) -> Step {
    let mut effects = 0;
    move |request| {
        effects += 1;
        let command = format!("echo {effects} >> effects; seq -f 'line %g of effect {effects}' 20");
        if request.user_texts().last().is_some_and(|text| text.contains("write that summary now")) {
            return Step::text("Work goes on.");
        }
        if request.system().contains("You are a subagent") {
            return if request.tool_results().len() < 2 { shell(&command) } else { done() };
        }
        let task = |background| json!({"subagent_type": "worker", "prompt": format!("Task {effects}"), "run_in_background": background});
        match turns.fetch_add(1, Ordering::Relaxed) + 1 {
            TURNS.. => done(),
            turn if turn % 50 == 0 => Step::call("Task", task(turn % 100 == 0)),
            turn if turn % 17 == 0 => Step::call(
                "Execute",
                json!({"command": format!("sleep 0.05; {command}"), "background": true}),
            ),
            turn if turn % 13 == 0 => {
                script(&format!("return (await tools.Execute({})).stdout", json!({"command": command})))
            }
            _ => shell(&command).with_reasoning(format!("Thought {effects}")),
        }
    }
}

fn resident_kb(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB")?.parse().ok())
}

fn marathon(kills: u64) -> Vec<u64> {
    let turns = Arc::new(AtomicU64::new(0));
    let project =
        Project::new(env!("CARGO_BIN_EXE_drover"), ModelServer::answering(model(Arc::clone(&turns))));
    project.write(project.drover_home().join("settings.json"), r#"{"compactionTokenLimit": 16000}"#);
    let mut running = project.start(&["--auto", "high", "Work, and leave vendor/ alone."]);
    let (mut seed, mut memory) = (0x2545_f491_4f6c_dd1d_u64, Vec::new());
    for stage in 1..=KILLS {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let due = stage * (TURNS / KILLS) - 10 - (seed >> 33) % 25;
        wait_until("the next stage", || turns.load(Ordering::Relaxed) >= due);
        std::thread::sleep(Duration::from_micros((seed >> 13) % 15_000));
        memory.extend(resident_kb(running.child.id()));
        if stage <= kills {
            running.signal("KILL");
            assert!(!running.wait().stderr.contains("unexpectedly"));
            running = project.start(&["--auto", "high", "--continue"]);
        }
    }
    assert!(!running.wait().exits(0).stderr.contains("unexpectedly"));

    let effects = project.read("effects");
    assert_eq!(
        effects.lines().collect::<HashSet<_>>().len(),
        effects.lines().count(),
        "an effect was repeated"
    );
    assert!(effects.lines().count() > 1_900);
    // Each conversation's requests, told apart by their task.
    let mut conversations = BTreeMap::<String, Vec<Recorded>>::new();
    for request in project.requests() {
        let task = request.user_texts().into_iter().find(|text| text.starts_with("Task "));
        conversations.entry(task.unwrap_or_default()).or_default().push(request);
    }
    let is_summary = |request: &&Recorded| {
        request.user_texts().last().is_some_and(|text| text.contains("write that summary now"))
    };
    let breaks = |requests: &Vec<Recorded>| {
        let usual: Vec<_> = requests.iter().filter(|request| !is_summary(request)).collect();
        usual.windows(2).filter(|pair| pair[1].extends(pair[0]).is_err()).count()
    };
    let compactions = project.log().iter().filter(|entry| entry["type"] == "compacted").count();
    assert!(compactions > 10);
    assert_eq!(
        conversations.values().map(breaks).sum::<usize>(),
        compactions,
        "every break is a logged compaction"
    );
    assert!(project.last_request().user_texts().concat().contains("leave vendor/ alone."));
    println!(
        "{} effects, {compactions} compactions, {} conversations, heap kB {memory:?}",
        effects.lines().count(),
        conversations.len()
    );
    memory
}

/// Once the bounded caches have filled, the second thousand turns add nothing, give or take the allocator.
fn assert_flat(memory: &[u64]) {
    let (early, late) =
        (memory[20..30].iter().max().unwrap(), memory[memory.len() - 10..].iter().max().unwrap());
    assert!(*late < early + early / 4, "{memory:?}");
}

#[test]
#[ignore = "takes a minute, and reads Linux's /proc"]
fn a_long_run_survives_being_killed_again_and_again() {
    assert_flat(&marathon(KILLS));
}

#[test]
#[ignore = "takes a minute, and reads Linux's /proc"]
fn a_long_run_in_one_process_has_flat_memory() {
    assert_flat(&marathon(0));
}
