//! An idle session keeps no process of drover's, and its sandbox is the same when it goes on.

use std::fs;
use std::path::Path;

use drover_testkit::{Daemon, ModelServer, descendants, is_alive, wait_until};
use serde_json::json;

use super::{plan, results, site};
use crate::configure;

#[test]
#[ignore = "needs bubblewrap"]
fn an_idle_sandbox_is_held_by_a_shell_which_wakes_for_a_command_and_to_tidy_up() {
    let project = site();
    configure(&project, json!({"sandbox": {"network": {"allowedDomains": ["localhost"]}}}));
    let daemon = Daemon::start(&project, &[]);
    let (pid, mut client) = (daemon.running.child.id(), daemon.owner());
    let session = client.open(&project, json!({"autonomy": "high"}));
    let program = |pid: &u32| fs::read_link(format!("/proc/{pid}/exe")).ok();
    let own = program(&pid);
    let dozes = || wait_until("the helpers to go", || descendants(pid).iter().all(|it| program(it) != own));

    plan(&project, &["echo kept >/tmp/note; echo $TMPDIR"]);
    client.run(&session, "go");
    let temp = project.results()[0].clone();
    dozes();

    // Only the helper can open this port inside.
    let service = ModelServer::start([]);
    service.route("/", json!("served"));
    plan(&project, &[&format!("cat /tmp/note; curl -sSf {}", service.url())]);
    client.run(&session, "go on");
    assert_eq!(results(&project)[1], "kept\n\"served\"");
    dozes();

    let left = descendants(pid);
    assert!(Path::new(&temp).exists());
    daemon.running.signal("KILL");
    wait_until("the sandbox to go", || !left.iter().copied().any(is_alive));
    assert!(!Path::new(&temp).exists());
}
