//! Package managers and test runners work in the sandbox, with their caches, against a registry on loopback.

use std::path::Path;
use std::process::Command;

use super::server::Server;
use super::site::{Agent, Site};
use crate::scratch::assert_has;

/// A worktree, since that is the harder kind of workspace.
fn start(site: &Site) -> (Server, Agent) {
    site.shell("git init -q @/main; git -C @/main commit -q --allow-empty -m one; git -C @/main worktree add -q @/work");
    let server = Server::start(site);
    let mut agent = server.behind(site);
    agent.ask("allow-host registry.test");
    (server, agent)
}

#[test]
#[ignore = "needs bubblewrap"]
fn cargo_fetches_builds_and_tests() {
    let site = Site::new();
    let sysroot =
        Command::new(Path::new(env!("CARGO")).with_file_name("rustc")).arg("--print=sysroot").output();
    let sysroot = String::from_utf8(sysroot.unwrap().stdout).unwrap();
    site.shell("mkdir @/rust; ln -s @/rust/bin/{cargo,rustc,rustdoc} @/bin");
    for part in ["bin", "lib"] {
        site.borrow(&Path::new(sysroot.trim()).join(part), &format!("rust/{part}"));
    }
    let (server, mut agent) = start(&site);
    site.shell(
        r#"cd @/www; mkdir -p gr/ee greet-1.0.0/src ~/.cargo
        printf '[package]\nname = "greet"\nversion = "1.0.0"\n' >greet-1.0.0/Cargo.toml
        echo 'pub const WORD: &str = "greetings";' >greet-1.0.0/src/lib.rs; tar czf greet.crate greet-1.0.0
        sum=$(sha256sum greet.crate | cut -c-64)
        echo '{"name":"greet","vers":"1.0.0","deps":[],"features":{},"cksum":"'$sum'"}' >gr/ee/greet
        echo '{"dl":"http://registry.test/{crate}.crate"}' >config.json
        printf '[registries.own]\nindex = "sparse+http://registry.test/"\n' >~/.cargo/config.toml"#,
    );
    let build = r#"cargo init -q --name app; cargo add -q greet --registry own
        echo 'fn main() { println!("{}", greet::WORD) } #[test] fn runs() { main() }' >src/main.rs
        cargo test -q >/dev/null; cargo run -q"#;
    assert_eq!(agent.succeeds(build), "greetings\n");
    assert_has(server.take_requests().join(" "), "greet.crate");
    assert_eq!(agent.succeeds("cargo clean -q; cargo run -q --offline"), "greetings\n");
    // Once the user has run it too, cargo keeps records in its home, and must not complain of them inside.
    site.shell("cargo build -q --offline; rm -r ~/.cargo/registry; test -f ~/.cargo/.global-cache");
    let fetched = agent.succeeds("cargo fetch");
    assert!(fetched.contains("Downloaded") && !fetched.contains("warning"), "{fetched}");
    agent.is_blocked("echo >~/.cargo/config.toml", "writing to @/home/.cargo/config.toml");
    assert_has(agent.ask("registries"), r#"manager: "cargo", host: "registry.test""#);
}

#[test]
#[ignore = "needs bubblewrap and npm"]
fn npm_installs_and_runs_scripts() {
    let site = Site::new();
    let (server, mut agent) = start(&site);
    site.shell(
        r#"cd @/www; mkdir package; about='"name":"greet","version":"1.0.0"'
        echo "{$about}" >package/package.json; echo 'console.log("greetings")' >package/index.js
        tar czf greet.tgz package; dist='"dist":{"tarball":"http://registry.test/greet.tgz"}'
        echo '{"name":"greet","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{'$about,$dist'}}}' >greet
        printf 'registry=http://registry.test/\naudit=false\nupdate-notifier=false\n' >~/.npmrc"#,
    );
    let install = r#"echo '{"scripts":{"test":"node -r greet -e 0"}}' >package.json; npm -s install greet; npm -s test"#;
    assert_eq!(agent.succeeds(install), "greetings\n");
    assert_has(server.take_requests().join(" "), "greet.tgz");
    assert_eq!(agent.succeeds("npm -s ci --offline; npm -s test"), "greetings\n");

    // The workspace's own settings are the agent's to write, so they suggest nothing.
    agent.succeeds("echo registry=http://planted.test/ >.npmrc");
    let registries = agent.ask("registries");
    assert!(!registries.contains("planted"), "{registries}");
}

#[test]
#[ignore = "needs bubblewrap, and Python with venv and pytest"]
fn pip_installs_and_pytest_runs() {
    let site = Site::new();
    let (server, mut agent) = start(&site);
    site.shell(
        r#"cd @/www; about=greet-1.0.dist-info wheel=greet-1.0-py3-none-any.whl; mkdir -p simple $about ~/.config/pip
        echo 'WORD = "greetings"' >greet.py; touch $about/RECORD
        printf 'Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n' >$about/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$about/WHEEL
        python3 -m zipfile -c $wheel greet.py $about; echo "<!DOCTYPE html><a href=\"/$wheel\">$wheel</a>" >simple/greet
        printf '[global]\nindex-url = http://registry.test/simple\ntrusted-host = registry.test\n' >~/.config/pip/pip.conf"#,
    );
    agent.succeeds("/usr/bin/python3 -m venv --system-site-packages .venv; .venv/bin/pip install -q greet");
    assert_has(server.take_requests().join(" "), "greet-1.0-py3-none-any.whl");
    assert_ne!(site.shell("find ~/.cache/pip -type f"), "");

    site.shell(
        r#"cat >test_greet.py <<END
import greet, socket
def test_files_and_sockets(tmp_path):
    (tmp_path / "word").write_text(greet.WORD)
    server = socket.create_server(("127.0.0.1", 0))
    socket.create_connection(server.getsockname())
END"#,
    );
    assert_has(agent.succeeds(".venv/bin/python -m pytest -q"), "1 passed");
}
