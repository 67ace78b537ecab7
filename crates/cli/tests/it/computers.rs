//! Computers, against a real sshd on loopback.

mod machine;
mod relay;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;

use drover_testkit::{Palette, Running, Step, Terminal, is_alive, wait_until};
use serde_json::{Value, json};

use self::machine::Machine;
use crate::{assert_has, assert_lacks, done, project, shell};

#[test]
#[ignore = "needs sshd"]
fn sshd_a_machine_gets_a_key_the_binary_and_a_daemon_and_gives_the_key_back() {
    let machine = Machine::start([]);
    let (near, before) = (&machine.near, machine.authorized());
    let add = ["computer", "add", "Box", &machine.address()];
    assert_has(&near.drover(&add).exits(1).stderr, "Permission denied");
    assert_eq!(near.drover(&["computer", "list"]).exits(0).stdout, "");

    assert_has(&near.drover(&[&add[..], &["-i", "../first"]].concat()).exits(0).stdout, "box is ready");
    machine.far.shell(&format!("cmp ~/.drover/bin/drover '{}'", env!("CARGO_BIN_EXE_drover")));
    machine.far.drover(&["daemon", "status"]).exits(0);
    let listed = json!({"name": "box", "destination": format!("ssh://{}", machine.address()), "relay": null});
    assert_eq!(near.drover(&["computer", "list", "--json"]).exits(0).json(), listed);
    assert_eq!(
        near.path("../my 100% own/computers/box").metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
    assert_has(&near.drover(&["computer", "add", "box", "elsewhere.invalid"]).exits(2).stderr, "already");

    std::fs::remove_file(near.path("../first")).unwrap();
    near.write("../foreign", b"\x7fELF\0for another processor");
    assert_has(
        &near.drover(&[&add[..], &["--binary", "../foreign"]].concat()).exits(1).stderr,
        "does not run on Linux",
    );
    let run = near
        .drover(&["computer", "ssh", "box", "pwd; ls ~/.drover/bin; drover", "--version; exit 7"])
        .exits(7);
    assert_has(&run.stdout, &format!("{}\ndrover\ndrover 0.", machine.home().display()));
    assert_eq!(machine.authorized().lines().count(), 2);

    let upgrade = [&add[..], &["--binary", machine.stand_in()]].concat();
    assert_has(&near.drover(&upgrade).exits(0).stderr, "runs the earlier build");
    assert_lacks(&near.drover(&upgrade).exits(0).stderr, "warning");

    near.drover(&["computer", "remove", "box"]).exits(0);
    assert_eq!(machine.authorized().trim_end(), before);
    assert!(!near.path("../my 100% own/computers/box").exists());
}

#[test]
#[ignore = "needs sshd"]
fn sshd_a_changed_host_is_refused_and_a_dead_one_can_be_forgotten() {
    let mut machine = Machine::start([]).added();
    machine.boot();
    assert_has(&machine.exec(&["Go"]).wait().exits(1).stderr, "Host key verification failed");
    assert_has(&machine.add(&machine.address(), &[]).exits(1).stderr, "Host key verification failed");
    machine.halt();
    assert_has(&machine.exec(&["-o", "json", "Go"]).wait().exits(1).stdout, "no connection to box");
    assert_has(&machine.near.drover(&["computer", "remove", "box"]).exits(0).stderr, "drover-box");
    assert_eq!(machine.near.drover(&["computer", "list"]).stdout, "");
}

#[test]
#[ignore = "needs sshd"]
fn sshd_exec_runs_there_with_its_words_stdin_and_exit_code() {
    let machine = Machine::start([shell("touch made"), done(), shell("touch denied"), done()]).added();
    let words = "It's \"$(touch expanded)\" `id` \\ ; --computer\n* é!";
    let mut command =
        machine.near.exec_command(&["--computer=box", "--cwd", "../repo", "--auto", "high", words]);
    machine.near.write("piped", "and this");
    let run = Running::start(command.stdin(std::fs::File::open(machine.near.path("piped")).unwrap()))
        .wait()
        .exits(0);
    assert_eq!(run.stdout, "Done.\n");
    assert_has(&machine.far.requests()[0].user_texts().concat(), &format!("{words}\n\nand this"));
    assert!(machine.far.path("made").exists() && !machine.home().join("expanded").exists());
    let result = machine.exec(&["-c", "-o", "json", "More"]).wait().exits(4).json();
    assert_eq!(result["session_id"], machine.far.sessions()[0]["session_id"]);
    assert_eq!((machine.near.requests().len(), machine.near.sessions().len()), (0, 0));
}

#[test]
#[ignore = "needs sshd"]
fn sshd_exec_asks_at_the_terminal_here() {
    let machine = Machine::start([shell("touch made"), done()]).added();
    let command = machine.near.exec_command(&["--computer", "box", "--cwd", "../repo", "--ask", "Go"]);
    let mut terminal = Terminal::start(command, (90, 40), Palette::Dark, "");
    terminal.sees("touch made").press("y\r").sees("Done.");
    assert_eq!(terminal.exit_code(), Some(0));
    assert!(machine.far.path("made").exists());
}

#[test]
#[ignore = "needs sshd"]
fn sshd_exec_stops_there_when_it_is_ended_here() {
    let machine = Machine::start([]).added();
    for (signal, code) in [("INT", Some(130)), ("KILL", None)] {
        machine.far.server.push([shell(&format!("echo $$ > {signal}; exec sleep 600"))]);
        let running = machine.exec(&["--auto", "high", "Go"]);
        let command = machine.far.pid_in(signal);
        running.signal(signal);
        assert_eq!(running.wait().code, code);
        wait_until("the command's end", || !is_alive(command));
        wait_until("the turn's end", || machine.far.log().pop().unwrap()["cause"] == "interrupted");
    }
}

#[test]
#[ignore = "needs sshd"]
fn sshd_the_interface_leaves_a_session_running_there_and_comes_back_to_it() {
    let machine = Machine::start([shell("touch made"), Step::text("Left alone.")]).added();
    let launch = |args: &[&str]| Terminal::start(machine.near.command(args), (90, 40), Palette::Dark, "");
    let mut first = launch(&[
        "--computer",
        "box",
        "--cwd",
        "../repo",
        "-m",
        &machine.far.model,
        "--auto",
        "off",
        "Make it",
    ]);
    first.sees("touch made").sees("esc to deny").signal("HUP");
    first.exit_code();
    let mut second = launch(&["attach", "--computer", "box"]);
    second
        .sees("Make it")
        .sees("esc to deny")
        .press("\x1b")
        .sees("Left alone.")
        .loses("to interrupt")
        .press("\x04");
    assert_eq!(second.exit_code(), Some(0));
    assert_has(&second.screen().text(), "drover attach --computer box ");
    assert_eq!((machine.far.sessions().len(), machine.near.sessions().len()), (1, 0));
}

#[test]
#[ignore = "needs sshd"]
fn sshd_a_port_is_forwarded_to_loopback() {
    let (machine, service) = (Machine::start([]).added(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = service.local_addr().unwrap().port();
    let taken = machine.near.drover(&["computer", "port-forward", "box", &port.to_string()]);
    assert_has(&taken.exits(1).stderr, &format!("cannot listen on port {port}"));
    let forward =
        Running::start(&mut machine.near.command(&["computer", "port-forward", "box", &format!(":{port}")]));
    wait_until("its address", || forward.stdout().ends_with('\n'));
    let (address, mut stream) = (forward.stdout().split(' ').next().unwrap().to_owned(), None);
    assert_has(&address, "127.0.0.1:");
    wait_until("ssh to listen", || {
        stream = TcpStream::connect(&address).ok();
        stream.is_some()
    });
    service.accept().unwrap().0.write_all(b"served").unwrap();
    let mut heard = String::new();
    stream.unwrap().read_to_string(&mut heard).unwrap();
    assert_eq!(heard, "served");
}

#[test]
#[ignore = "needs sshd"]
fn sshd_create_hands_a_provisioner_cloud_init_and_waits_for_the_boot() {
    let machine = Machine::start([done()]);
    let provisioner =
        format!("cp \"$DROVER_CLOUD_INIT\" $DROVER_COMPUTER.yaml; echo Making; echo {}", machine.address());
    let create =
        ["computer", "create", "box", "--binary", machine.stand_in(), "--", "sh", "-c", &provisioner];
    let running = Running::start(&mut machine.near.command(&create));
    wait_until("its wait", || running.stderr().contains("Making\nWaiting"));
    let user_data = machine.near.read("box.yaml");
    assert_lacks(&user_data, "PRIVATE");
    let config: Value = serde_json::from_str(user_data.strip_prefix("#cloud-config\n").unwrap()).unwrap();
    machine.far.write(
        "../home/.ssh/authorized_keys",
        config["users"][1]["ssh_authorized_keys"][0].as_str().unwrap(),
    );
    running.wait().exits(0);
    machine.exec(&["Go"]).wait().exits(0);
    assert_has(&machine.near.drover(&create).exits(2).stderr, "exists already");
    for (provisioner, reason) in
        [("echo No quota; exit 3", "No quota"), ("echo It is made", "must be the machine's address")]
    {
        assert_has(
            &machine
                .near
                .drover(&["computer", "create", "other", "--", "sh", "-c", provisioner])
                .exits(1)
                .stderr,
            reason,
        );
    }
    assert_eq!(machine.near.drover(&["computer", "list", "--json"]).lines().len(), 1);
}

#[test]
fn mistakes_are_refused_before_anything_is_contacted() {
    let project = project([]);
    for (args, reason) in [
        ("computer add ../up host.invalid", "a name has"),
        ("computer add box -- -oProxyCommand=true", "USER@HOST"),
        ("computer add box ann@host.invalid;true", "USER@HOST"),
        ("computer add box ann@host.invalid:ssh", "USER@HOST"),
        ("computer add box host.invalid --binary absent", "cannot read absent"),
        ("computer add box host.invalid --identity absent", "cannot read absent"),
        ("computer add box host.invalid --relay http://relay.invalid", "a name for the machine"),
        ("computer add box host.invalid --relay http://relay.invalid/box", "DROVER_RELAY_TOKEN"),
        ("computer port-forward box 80:0", "8080:3000"),
        ("computer remove ..", "no computer is named"),
        ("exec --computer box Go", "no computer is named box"),
        ("--computer box --skip-permissions-unsafe", "cannot be used with"),
    ] {
        assert_has(&project.drover(&args.split(' ').collect::<Vec<_>>()).exits(2).stderr, reason);
    }
    assert!(!project.drover_home().exists());
}

#[test]
fn a_record_of_format_1_is_listed_without_its_token_and_a_newer_one_is_named() {
    let (project, record) = (project([]), include_str!("fixtures/computer-1.json"));
    let folder = project.drover_home().join("computers");
    project.write(folder.join("shed/computer.json"), format!("\u{feff}{}", record.replace('\n', "\r\n")));
    project.write(folder.join("later/computer.json"), r#"{"format": 2}"#);
    let run = project.drover(&["computer", "list", "--json"]).exits(0);
    let shed = json!({"name": "shed", "destination": "ssh://ann@shed.example:2222", "relay": "https://relay.example/shed"});
    assert_eq!(run.json(), shed);
    assert_has(&run.stderr, "later/computer.json: a newer drover");
}

#[test]
#[ignore = "needs sshd"]
fn sshd_an_expert_works_there_and_is_recorded_here() {
    let machine = Machine::start([shell("touch made"), done()]).added();
    let (near, far) = (&machine.near, &machine.far);
    let fields = format!(
        "environment: computer box\ndirectory: {}\nautonomy: high\nmodel: {}",
        far.dir.display(),
        far.model
    );
    near.write("../my 100% own/experts/maker.md", format!("---\n{fields}\n---\nMake it.\n"));
    let run = near.drover(&["expert", "run", "maker", "--json"]).exits(0).json();
    assert!(far.path("made").exists());
    assert_eq!(run["session_id"], far.sessions()[0]["session_id"]);
}
