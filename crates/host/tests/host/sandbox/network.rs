//! The proxy, the two loopbacks and Unix sockets.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use super::server::Server;
use super::site::{Agent, Site, without_landlock};
use crate::scratch::assert_has;

/// Plain HTTP, a `CONNECT` tunnel, and SOCKS.
const CLIENTS: [&str; 3] =
    ["curl -sSf", "curl -sSf --proxytunnel", "curl -sSf -x ${http_proxy/http/socks5h}"];

/// Starts a server for the workspace that outlives its command, and returns the port.
pub(super) fn start_dev_server(agent: &mut Agent) -> String {
    let start = "echo served >page; python3 -m http.server -b 127.0.0.1 0 &>log & echo $! >pid
        until grep -qs port log; do sleep 0.01; done; awk '{printf $6; exit}' log";
    agent.succeeds(start)
}

#[track_caller]
pub(super) fn assert_only_own_sockets(site: &Site, agent: &mut Agent) {
    let (path, name) = (site.top.join("service.sock"), site.top.to_str().unwrap());
    let _by_path = UnixListener::bind(&path).unwrap();
    let _by_name =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(format!("{name}/name")).unwrap()).unwrap();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o777)).unwrap();
    for address in ["@/service.sock", r"\0@/name"] {
        let connect =
            format!(r#"python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("{address}")'"#);
        site.shell(&connect);
        agent.fails(&connect);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn each_protocol_reaches_only_allowed_hosts() {
    let site = Site::new();
    let server = Server::start(&site);
    let mut agent = server.behind(&site);
    agent.ask("allow-host good.test");
    for client in CLIENTS {
        assert_eq!(agent.succeeds(&format!("{client} http://Good.test:81/page")), "hello\n");
        assert_has(server.take_requests().join(" ").to_lowercase(), "good.test:81");
        agent.fails(&format!("{client} http://bad.test/page"));
        assert_eq!(agent.ask("asked"), "good.test:81 bad.test:80");
        assert_eq!(server.take_requests(), [""; 0]);
    }
    assert_has(agent.succeeds("curl -s http://bad.test"), "sandbox blocked the connection to bad.test");
}

#[test]
#[ignore = "needs bubblewrap"]
fn there_is_no_way_round_the_proxy() {
    let site = Site::new();
    let server = Server::start(&site);
    let mut agent = server.behind(&site);
    assert_eq!(agent.succeeds("awk 'NR > 2 && $2 + $10 || /lo:/ {print $1}' /proc/net/dev"), "lo:\n");
    assert_eq!(agent.succeeds("tail -n +2 /proc/net/route"), "");

    // The user's own proxy is on this machine, and leads everywhere.
    agent.ask("allow-host localhost");
    agent.fails(&format!("curl -sf -x 127.0.0.1:{} http://bad.test/page", server.port));
    assert_eq!(server.take_requests(), [""; 0]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_users_own_servers_are_reached_only_when_allowed() {
    let site = Site::new();
    let (server, mut agent) = (Server::start(&site), site.agent());
    let (url, port) = (format!("http://127.0.0.1:{}/page", server.port), server.port);
    let direct_and_proxied = CLIENTS.map(|client| format!("{client} --noproxy '' {url}"));
    let commands = [&direct_and_proxied[..], &[format!("curl -sSf {url}")]].concat();
    for command in &commands {
        agent.fails(command);
        assert_eq!(agent.ask("asked"), format!("localhost:{port}"));
    }
    assert_eq!(server.take_requests(), [""; 0]);

    agent.ask("allow-host localhost");
    for command in &commands {
        assert_eq!(agent.succeeds(command), "hello\n");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_dev_server_is_reached_by_the_next_command_and_by_the_user() {
    let site = Site::new();
    let mut agent = site.agent();
    let port = start_dev_server(&mut agent);
    let fetch = format!("curl -sSf http://localhost:{port}/page");
    assert_eq!(agent.succeeds(&fetch), "served\n");
    assert_eq!(agent.succeeds(&format!("{fetch} --noproxy ''")), "served\n");
    assert_eq!(agent.ask(&format!("outside {fetch}")), "served\n");
    assert_eq!(site.shell(&fetch), "served\n");
    assert_eq!(agent.ask("asked"), "");

    agent.succeeds(&format!("kill $(<pid); while {fetch} &>/dev/null; do sleep 0.01; done"));
    agent.succeeds(&format!("python3 -c 'import socket; socket.create_server((\"127.0.0.1\", {port}))'"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn only_the_sessions_own_unix_sockets_can_be_reached() {
    for has_landlock in [true, false] {
        let site = Site::new();
        let mut agent =
            site.agent_with(|command| if has_landlock { command } else { without_landlock(command) });
        assert_eq!(agent.ask("strength"), "Full");
        assert_only_own_sockets(&site, &mut agent);
        agent.succeeds("python3 -c 'import multiprocessing as m; m.Manager().list([1]); m.Lock()'");
        agent.succeeds(
            r#"for path in own.sock /tmp/own.sock; do python3 -c '
import socket, sys
server = socket.create_server(sys.argv[1], family=socket.AF_UNIX)
socket.socket(socket.AF_UNIX).connect(sys.argv[1])' $path; done"#,
        );
    }
}
