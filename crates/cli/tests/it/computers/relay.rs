//! The relay, and the daemons that dial it.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use drover_testkit::{Daemon, Project, Running, Step, reserve_port, wait_until};
use serde_json::json;

use super::Machine;
use crate::{assert_has, assert_lacks, project};

const TOKEN: &str = "DROVER_RELAY_TOKEN";

/// A relay, and its `127.0.0.1:PORT`.
fn relay(host: &Project, listen: &str) -> (Running, String) {
    let running = Running::start(&mut host.command(&["relay", "--listen", listen]));
    wait_until("the relay's address", || running.stdout().ends_with('\n'));
    let address = running.stdout().split_once("http://").unwrap().1.trim().into();
    (running, address)
}

fn token(host: &Project, user: &str) -> String {
    host.drover(&["relay", "token", "create", "--user", user]).exits(0).stdout.trim().into()
}

/// Stands before the relay, and keeps all that the relay sends, which unlike a client's frames is not masked.
fn witness(relay: String) -> (String, Arc<Mutex<Vec<u8>>>) {
    let (listener, seen) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<u8>>>::default());
    let (address, kept) = (listener.local_addr().unwrap().to_string(), Arc::clone(&seen));
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(&relay) else { continue };
            let ways = [
                (near.try_clone().unwrap(), far.try_clone().unwrap(), Arc::default()),
                (far, near, Arc::clone(&kept)),
            ];
            for (mut from, mut to, kept) in ways {
                std::thread::spawn(move || {
                    let mut chunk = [0; 1 << 14];
                    while let Ok(length @ 1..) = from.read(&mut chunk) {
                        kept.lock().unwrap().extend(&chunk[..length]);
                        let _ = to.write_all(&chunk[..length]);
                    }
                    to.shutdown(std::net::Shutdown::Both)
                });
            }
        }
    });
    (address, seen)
}

#[test]
#[ignore = "needs sshd"]
fn sshd_rides_the_relay_unread_and_the_machine_is_back_after_the_relay_restarts() {
    let (mut machine, host) = (Machine::start([Step::text("A confidential answer")]), project([]));
    let ((first, own_address), secret) = (relay(&host, &reserve_port().to_string()), token(&host, "ann"));
    let (address, seen) = witness(own_address.clone());
    let url = format!("http://{address}/shed");
    [&mut machine.near, &mut machine.far]
        .into_iter()
        .for_each(|end| drop(end.env.insert(TOKEN, secret.clone())));
    machine
        .far
        .drover(&["daemon", "start", "--relay", &url, "--ssh-port", &machine.port.to_string()])
        .exits(0);
    machine.add(&format!("{}@shed.invalid", machine.user), &["--relay", &url]).exits(0);
    machine.near.env.remove(TOKEN);
    assert_eq!(machine.exec(&["A confidential prompt"]).wait().exits(0).stdout, "A confidential answer\n");
    let carried = String::from_utf8_lossy(&seen.lock().unwrap()).into_owned();
    assert_has(&carried, "SSH-2.0-");
    assert_lacks(&carried, "confidential");

    drop(first);
    let _second = relay(&host, &own_address);
    wait_until("its next offer", || machine.near.drover(&["computer", "ssh", "box", "true"]).code == Some(0));
    let data: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(4 << 20).collect();
    machine.near.write("data", data);
    let echo = format!("'{}' computer ssh box cat <data | cmp - data", env!("CARGO_BIN_EXE_drover"));
    machine.near.shell(&format!("{echo} & one=$!; {echo} & two=$!; {echo} && wait $one && wait $two"));
}

#[test]
fn only_a_live_token_of_the_same_user_reaches_a_machine() {
    let (host, mut far, near) = (project([]), project([]), project([]));
    let ((_relay, address), service) = (relay(&host, "0"), TcpListener::bind("127.0.0.1:0").unwrap());
    let (url, port) = (format!("http://{address}/Shed"), service.local_addr().unwrap().port().to_string());
    let (offer, daemons) = (["--relay", &url, "--ssh-port", &port], host.token("ann", "manager"));
    far.env.insert(TOKEN, daemons.clone());
    assert_has(
        &far.drover(&[&["daemon", "start"], &offer[..]].concat()).exits(1).stderr,
        "refuses the token",
    );
    let (callers, others) = (token(&host, "ann"), token(&host, "boris"));
    far.env.insert(TOKEN, token(&host, "ann"));
    let _daemon = Daemon::start(&far, &offer);
    let call = |token: &str| {
        let record =
            json!({"format": 1, "destination": "shed", "relay": {"url": url.to_lowercase(), "token": token}});
        near.write(near.drover_home().join("computers/box/computer.json"), record.to_string());
        Running::start(near.command(&["computer", "tunnel", "box"]).stdin(Stdio::piped()))
    };
    for (token, reason) in
        [("", "refuses the token"), (&daemons, "refuses the token"), (&others, "no machine of boris")]
    {
        assert_has(&call(token).wait().exits(2).stderr, reason);
    }

    let calling = call(&callers);
    let mut answered = service.accept().unwrap().0;
    answered.write_all(b"hello").unwrap();
    wait_until("the greeting", || calling.stdout() == "hello");
    let id = host.drover(&["relay", "token", "list", "--json"]).lines()[0]["id"].take();
    host.drover(&["relay", "token", "revoke", id.as_str().unwrap()]).exits(0);
    calling.wait().exits(0);
    assert_eq!(answered.read(&mut [0]).unwrap(), 0);
    assert_eq!(Daemon::start(&host, &[]).get("/api/v1/schema", &others).0, 401);
}
