//! Confined processes: what they can do to others, and that none is left behind.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;

use super::site::{Agent, Site, wait_until, without_landlock};
use crate::commands::FAMILY;
use crate::scratch::assert_has;

fn is_alive(id: &str) -> bool {
    fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn descendants(id: &str) -> Vec<String> {
    let listing =
        std::process::Command::new("ps").args(["-o", "pid=", "--ppid", id]).output().unwrap().stdout;
    let children: Vec<String> =
        str::from_utf8(&listing).unwrap().split_whitespace().map(Into::into).collect();
    children.iter().flat_map(|child| descendants(child)).chain(children.clone()).collect()
}

/// Ends the agent while commands run, either properly or with `kill -9`.
#[track_caller]
pub(super) fn assert_leaves_nothing(site: &Site, mut agent: Agent, is_killed: bool) {
    let temp = agent.succeeds("echo -n $TMPDIR");
    agent.succeeds(&format!("{{ {FAMILY}; }} &>/dev/null"));
    if is_killed {
        agent.send("run touch started; sleep 300");
        wait_until(|| site.has("work/started"));
    }
    let family = descendants(&agent.child.id().to_string());
    assert!(family.len() > 4, "{family:?}");
    if is_killed {
        agent.child.kill().unwrap();
    }
    drop(agent);
    wait_until(|| !family.iter().any(|id| is_alive(id)));
    assert!(!Path::new(&temp).parent().unwrap().exists() && !site.has("work/.drover"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn neither_an_exit_nor_a_kill_leaves_a_process_or_a_file() {
    for is_killed in [false, true] {
        let site = Site::new().with_repository();
        assert_leaves_nothing(&site, site.agent(), is_killed);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn cancelling_lets_traps_run_and_ends_every_descendant() {
    let site = Site::new().with_repository();
    let mut agent = site.agent();
    let output = agent.ask(&format!("cancel trap 'touch trapped' TERM; {FAMILY} ready; wait"));
    let (ids, ending) = output.split_once("ready").unwrap();
    assert_has(ending, "[Interrupted]");
    assert!(!ids.split_whitespace().any(is_alive), "{ids}");
    assert!(site.has("work/trapped") && !site.has("work/.drover"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_command_has_its_exit_code_its_terminal_and_its_ctrl_c() {
    let site = Site::new();
    let mut agent = site.agent();
    assert_eq!(agent.run("exit 7"), "[Exited(7)] ");
    assert_eq!(agent.run("kill -9 $$"), "[Exited(137)] ");
    let survivor =
        "trap 'echo survived >/dev/tty; exit' INT; [ -t 0 ] && echo ready; while :; do sleep 0.01; done";
    assert_has(agent.ask(&format!("terminal {survivor}")), "survived");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_withheld_key_is_in_no_environment_that_a_command_can_read() {
    for is_weak in [false, true] {
        let site = Site::new();
        if is_weak {
            site.break_bubblewrap();
        }
        let mut agent = site.agent_with(|command| command.env("PROVIDER_KEY", "hush").env("OTHER", "plain"));
        agent.ask("withhold PROVIDER_KEY");
        let ancestors = format!("$$ $PPID $(awk '{{print $4}}' /proc/$PPID/stat) {}", agent.child.id());
        let seen =
            agent.run(&format!("env; for id in {ancestors}; do tr '\\0' '\\n' </proc/$id/environ; done"));
        assert_has(&seen, "OTHER=plain");
        assert!(!seen.contains("hush"), "{seen}");
    }
}

/// This one runs as whoever runs the tests, since root is kept in by other means than a user is.
#[test]
#[ignore = "needs bubblewrap"]
fn the_processes_that_start_a_command_do_not_lend_it_their_mounts() {
    for has_landlock in [true, false] {
        let site = Site::new();
        site.shell("mkdir @/other; chmod 777 @/. @/*/");
        let mut agent = site.agent_with(|command| {
            command.uid(rustix::process::geteuid().as_raw()).gid(rustix::process::getegid().as_raw());
            if has_landlock { command } else { without_landlock(command) }
        });
        agent.succeeds("touch /proc/$$/root@/work/new");
        for id in ["$PPID", "$(awk '{print $4}' /proc/$PPID/stat)", &agent.child.id().to_string()] {
            agent.fails(&format!("touch /proc/{id}/root@/other/new"));
        }
        assert!(!site.has("other/new"));
    }
}

#[test]
#[ignore = "needs bubblewrap and Linux 6.12"]
fn landlock_lets_a_command_signal_the_sessions_processes_and_no_others() {
    let site = Site::new();
    let mut agent = site.agent();
    let earlier = agent.succeeds("sleep 300 & echo $!");
    agent.succeeds(&format!("kill {earlier}"));
    let drover = agent.child.id();
    assert_has(agent.fails(&format!("kill -0 {drover}")), "not permitted");
}
