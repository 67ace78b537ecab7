//! The same missions on a real Temporal server. `DROVER_TEST_FLEET` is `drover-fleet`, and `temporal` is on the path.

use std::net::TcpStream;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use drover_testkit::{Running, is_alive, reserve_port, wait_until};

use super::*;

static STARTING: Mutex<()> = Mutex::new(());

struct Fleet {
    project: Project,
    address: String,
    _server: Running,
}

/// A server that answers and its address, or the last words of one that ended first.
fn temporal(project: &Project) -> Result<(Running, String), String> {
    let port = reserve_port().to_string();
    let flags = ["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", &port];
    let (mut server, address) =
        (Running::start(&mut project.program("temporal", &flags)), format!("127.0.0.1:{port}"));
    let describe = ["operator", "namespace", "describe", "--namespace", "default", "--address", &address];
    let mut has_ended = false;
    wait_until("Temporal", || {
        has_ended = server.child.try_wait().unwrap().is_some();
        has_ended
            || TcpStream::connect(&address).is_ok()
                && project.program("temporal", &describe).output().unwrap().status.success()
    });
    if has_ended { Err(server.stderr()) } else { Ok((server, address)) }
}

impl Fleet {
    fn new(project: Project) -> Self {
        project.shell("git clone -q --bare . ../remote.git && git remote add origin ../remote.git");
        // Temporal picks its inner ports some time before it binds them, and ends if one is taken by then.
        // No flag sets them all, so two servers never start at once, and one that ends is started again.
        let _alone = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        let started = temporal(&project).or_else(|_| temporal(&project)).or_else(|_| temporal(&project));
        let (_server, address) = started.unwrap_or_else(|said| panic!("Temporal ended three times: {said}"));
        Self { project, address, _server }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.project.program(&std::env::var("DROVER_TEST_FLEET").unwrap(), args);
        command.env("TEMPORAL_ADDRESS", &self.address).arg("--json");
        command
    }

    /// It has a home of its own, as another machine would.
    fn worker(&self, name: &str) -> Running {
        let home = self.project.outside().join(name);
        self.project.write(home.join(".gitconfig"), self.project.read("../home/.gitconfig"));
        self.project.write(home.join(".drover/settings.json"), r#"{"sandbox": {"enabled": false}}"#);
        Running::start(self.command(&["worker", "--auto", "high"]).env("HOME", &home).current_dir(&home))
    }

    /// Gives the mission's id too.
    fn start(&self, args: &[&str]) -> (Running, String) {
        let flags = ["start", "--plan", "../plan.md", "--model", &self.project.model];
        let running = Running::start(&mut self.command(&[&flags, args].concat()));
        wait_until("the mission", || running.stderr().contains('\n'));
        let id = running.stderr().lines().next().unwrap().strip_prefix("Mission ").map(Into::into);
        let id = id.unwrap_or_else(|| panic!("{}", running.stderr()));
        (running, id)
    }

    fn run(&self, args: &[&str]) -> Run {
        Running::start(&mut self.command(args)).wait()
    }
}

#[test]
#[ignore = "needs Temporal"]
fn twelve_features_are_finished_though_one_of_two_workers_is_killed() {
    let fleet = Fleet::new(textkit::project());
    let (doomed, _other) = (fleet.worker("one"), fleet.worker("two"));
    let (running, _) = fleet.start(&["--parallel", "4"]);
    wait_until("the first milestone", || running.stderr().contains("check Basics: done"));
    let taken = doomed.stderr().matches(": work ").count();
    wait_until("a step on the first worker", || doomed.stderr().matches(": work ").count() > taken);
    let finished: Vec<_> = running
        .stderr()
        .lines()
        .filter_map(|line| Some(line.strip_prefix("merge ")?.split_once(": done")?.0.to_owned()))
        .collect();
    let since = fleet.project.server.requests().len();
    drop(doomed);
    wait_until("the second milestone", || running.stderr().contains("check More"));

    let mission = running.wait().exits(0).json();
    textkit::assert_built(&fleet.project, &mission, "../remote.git");
    let is_redone = |request: &Recorded| matches!(part(request), Part::Worker(id) if finished.contains(&id));
    assert!(finished.len() >= 6 && !fleet.project.requests()[since..].iter().any(is_redone));
    assert!(mission["cost_usd"].as_f64().unwrap() > 0.0);
}

#[test]
#[ignore = "needs Temporal"]
fn a_pause_reaches_the_worker_and_a_cancelled_mission_takes_no_orders() {
    let fleet = Fleet::new(repository(|_| shell("echo $$ > ~/pid; sleep 600")));
    let (_worker, (running, id)) = (fleet.worker("one"), fleet.start(&[]));
    let pid = fleet.project.pid_in("../one/pid");
    assert_has(&fleet.run(&["steer", &id, " "]).exits(1).stderr, "say what should change");
    fleet.run(&["pause", &id]).exits(0);
    assert_eq!(running.wait().exits(130).json()["reason"], "you paused it");
    assert!(!is_alive(pid));
    assert_eq!(fleet.run(&["cancel", &id]).exits(0).json()["state"], "cancelled");
    fleet.run(&["resume", &id]).exits(1);
}
