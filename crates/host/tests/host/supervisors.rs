//! What a command leaves running, and the reuse of supervisors whose commands leave nothing.

use std::collections::BTreeSet;

use drover_host::process::Ending;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use crate::commands::{FAMILY, alive, eventually, run, try_run};
use crate::scratch::{Scratch, assert_has};

async fn supervisor(scratch: &Scratch) -> String {
    run(scratch, "echo $PPID").await.1
}

#[tokio::test]
async fn only_children_that_still_run_are_left_over() {
    let scratch = Scratch::new();
    for text in ["true", "sleep 0.01 & wait", "seq 3 | cat"] {
        assert_eq!(try_run(&scratch, text).await.unwrap().0.leftover, None, "{text}");
    }
    let text = "(until [ -e go ]; do sleep 0.01; done; touch done) &";
    let leftover = try_run(&scratch, text).await.unwrap().0.leftover.unwrap();
    scratch.put("go", "");
    leftover.ended().await;
    assert!(scratch.path("done").exists());
}

#[tokio::test]
async fn stopping_a_leftover_spares_those_of_other_commands() {
    let scratch = Scratch::new();
    let (first, stopped) = try_run(&scratch, FAMILY).await.unwrap();
    let (second, spared) = try_run(&scratch, FAMILY).await.unwrap();
    first.leftover.unwrap().stop().await;
    assert_eq!(alive(&stopped), 0);
    assert!(alive(&spared) >= 2);
    scratch.shutdown().await;
    second.leftover.unwrap().ended().await;
    assert_eq!(alive(&spared), 0);
}

#[tokio::test]
async fn a_supervisor_is_reused_until_a_command_leaves_children() {
    let scratch = Scratch::new();
    let first = supervisor(&scratch).await;
    assert_eq!(run(&scratch, "sleep 300 & echo $PPID").await.1, first);
    let second = supervisor(&scratch).await;
    assert_ne!(second, first);
    scratch.shutdown().await;
    assert_eq!(alive(&(first + &second)), 0);
}

#[tokio::test]
async fn few_supervisors_stay_idle_and_none_outlives_its_workspace() {
    let scratch = Scratch::new();
    let one = || supervisor(&scratch);
    let ids: [String; 4] = tokio::join!(one(), one(), one(), one()).into();
    assert_eq!(BTreeSet::from_iter(&ids).len(), 4);
    eventually(|| alive(&ids.concat()) == 2).await;
    drop(scratch);
    eventually(|| alive(&ids.concat()) == 0).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_reused_supervisor_holds_nothing_of_earlier_commands() {
    let scratch = Scratch::new();
    let look = "readlink /proc/$PPID/cwd; ls /proc/self/fd";
    let first = run(&scratch, look).await.1;
    assert!(first.starts_with("/\n"));
    for _ in 0..20 {
        assert_eq!(run(&scratch, look).await.1, first);
    }
}

#[tokio::test]
async fn an_idle_supervisor_that_was_killed_is_replaced() {
    let scratch = Scratch::new();
    let id = supervisor(&scratch).await;
    let id = Pid::from_raw(id.trim().parse().unwrap()).unwrap();
    kill_process(id, Signal::KILL).unwrap();
    waitid(WaitId::Pid(id), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
    assert_eq!(run(&scratch, "echo again").await, (Ending::Exited(0), "again\n".to_owned()));
}

#[tokio::test]
async fn a_supervisor_that_is_killed_mid_command_is_reported() {
    let scratch = Scratch::new();
    let text = "kill -KILL $PPID";
    assert_has(try_run(&scratch, text).await.unwrap_err(), "supervises it was killed");
    assert_eq!(run(&scratch, "echo again").await.1, "again\n");
}
