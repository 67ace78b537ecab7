//! Machines on which bubblewrap does not work.

use super::network::{assert_only_own_sockets, start_dev_server};
use super::processes::assert_leaves_nothing;
use super::server::Server;
use super::site::{Site, without_landlock};
use crate::scratch::assert_has;

fn site() -> Site {
    let site = Site::new();
    site.break_bubblewrap();
    site
}

#[test]
fn with_no_sandbox_a_confined_command_is_not_run() {
    let site = site();
    let mut agent = site.agent_with(without_landlock);
    let strength = agent.ask("strength");
    for part in ["Absent", "bwrap: no namespaces", "Landlock cannot stand in"] {
        assert_has(&strength, part);
    }
    assert_has(agent.run("touch ran"), "The command was not run: the sandbox cannot start.");
    assert!(!site.has("work/ran"));
    assert_eq!(agent.ask("outside echo unconfined"), "unconfined\n");
}

#[test]
fn a_bubblewrap_in_the_workspace_is_never_run() {
    let site = site();
    site.shell("printf '#!/bin/sh\n: >@/ran' >bwrap; chmod +x bwrap");
    let path = format!("{}/work:.", site.top.display());
    let strength = site.agent_with(|command| command.env("PATH", path)).ask("strength");
    assert_has(&strength, "bubblewrap (bwrap) is not on PATH");
    assert_has(&strength, "Install your system's bubblewrap package.");
    assert!(!site.has("ran"));
}

#[test]
#[ignore = "needs Landlock"]
fn landlock_alone_confines_files_and_says_what_it_cannot_do() {
    let site = site().with_repository();
    site.shell("mkdir ~/.ssh; echo hush >~/.ssh/id; echo plain >~/notes; ln -s ~ home");
    let mut agent = site.agent_with(|command| command);
    let strength = agent.ask("strength");
    for part in ["Weak", "bwrap: no namespaces", ".env, .git/hooks or .drover"] {
        assert_has(&strength, part);
    }
    agent.succeeds(
        "mkdir a; cat ~/notes >a/b; ln a/b linked; mv a/b $(mktemp); git commit -q --allow-empty -m two >/dev/stderr",
    );
    agent.is_blocked("echo >home/notes", "writing to @/home/notes");
    agent.is_blocked("cat home/.ssh/id", "reading @/home/.ssh/id");
    assert_only_own_sockets(&site, &mut agent);
    assert_leaves_nothing(&site, agent, true);
}

#[test]
#[ignore = "needs Linux 6.7 with Landlock"]
fn landlock_alone_keeps_connections_to_the_proxy_and_the_sessions_servers() {
    let site = site();
    let server = Server::start(&site);
    let mut agent = site.agent_with(|command| command);
    let theirs = format!("curl -sSf http://127.0.0.1:{}/page", server.port);
    agent.fails(&theirs);
    agent.fails(&format!("{theirs} --noproxy '*'"));
    agent.fails("python3 -c 'import socket; socket.socket(type=socket.SOCK_DGRAM)'");
    assert_eq!(server.take_requests(), [""; 0]);

    let ours = format!("curl -sSf http://127.0.0.1:{}/page", start_dev_server(&mut agent));
    assert_eq!(agent.succeeds(&format!("{ours}; {ours} --noproxy '*'")), "served\nserved\n");
    agent.ask("allow-host localhost");
    assert_eq!(agent.succeeds(&theirs), "hello\n");
}
