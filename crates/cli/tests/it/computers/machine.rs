//! A real sshd on loopback, which lets whoever runs the tests in to the home of a second project.

use std::net::TcpStream;
use std::path::PathBuf;

use drover_testkit::{Project, Run, Running, Step, reserve_port, wait_until};
use serde_json::json;

use crate::{configure, project};

pub(super) struct Machine {
    /// The user's own computer, whose `ssh` reads nothing of the real account's.
    pub(super) near: Project,
    /// What a login sees: a home, and a model.
    pub(super) far: Project,
    pub(super) user: String,
    pub(super) port: u16,
    sshd: Option<Running>,
}

impl Machine {
    /// The key `near/first` can log in.
    pub(super) fn start(steps: impl IntoIterator<Item = Step>) -> Self {
        let (mut near, far) = (project([]), project(steps));
        configure(&far, json!({"sandbox": {"enabled": false}}));
        let (here, there) = (near.outside().display().to_string(), far.outside().display().to_string());
        let port = reserve_port();
        let exact = far.command(&[]);
        let variables = exact
            .get_envs()
            .filter_map(|(name, value)| Some(format!("{}='{}' ", name.display(), value?.display())));
        let variables: String = variables.collect();
        let login = format!(
            "cd {there}/home && exec env -i {variables} TERM=\"$TERM\" sh -c \"${{SSH_ORIGINAL_COMMAND:-sh}}\""
        );
        far.write("../login", login);
        far.write(
            "../sshd_config",
            format!(
                "ListenAddress 127.0.0.1:{port}\nHostKey {there}/host\nPidFile none\nStrictModes no\nUsePAM no\n\
                 AuthorizedKeysFile {there}/home/.ssh/authorized_keys\nAuthenticationMethods publickey\n\
                 PermitUserRC no\nPrintLastLog no\nSetEnv HOME={there}/home\nForceCommand sh {there}/login\n"
            ),
        );
        near.write(
            "../ssh_config",
            format!("IdentityAgent none\nIdentityFile {here}/none\nGlobalKnownHostsFile /dev/null\n"),
        );
        near.write("../bin/ssh", format!("#!/bin/sh\nexec /usr/bin/ssh -F {here}/ssh_config \"$@\"\n"));
        near.shell("chmod +x ../bin/ssh; ssh-keygen -q -t ed25519 -N '' -f ../first");
        far.write("../home/.ssh/authorized_keys", near.read("../first.pub").trim_end());
        near.env.insert("PATH", format!("{here}/bin:/usr/bin:/bin"));
        // ssh gives both of these characters a meaning in its options.
        near.env.insert("DROVER_HOME", format!("{here}/my 100% own"));
        let user = near.shell("id -un").trim().into();
        let mut machine = Self { near, far, user, port, sshd: None };
        machine.boot();
        machine
    }

    /// With a new host key.
    pub(super) fn boot(&mut self) {
        self.halt();
        self.far.shell("rm -f ../host; ssh-keygen -q -t ed25519 -N '' -f ../host");
        let config = self.far.outside().join("sshd_config");
        let sshd =
            Running::start(&mut self.far.program("/usr/sbin/sshd", &["-De", "-f", config.to_str().unwrap()]));
        wait_until("sshd to say something", || sshd.stderr().ends_with('\n'));
        assert!(TcpStream::connect(("127.0.0.1", self.port)).is_ok(), "{}", sshd.stderr());
        self.sshd = Some(sshd);
    }

    pub(super) fn halt(&mut self) {
        self.sshd = None;
    }

    pub(super) fn address(&self) -> String {
        format!("{}@127.0.0.1:{}", self.user, self.port)
    }

    pub(super) fn home(&self) -> PathBuf {
        self.far.outside().join("home")
    }

    pub(super) fn authorized(&self) -> String {
        self.far.read("../home/.ssh/authorized_keys")
    }

    /// Adds it as `box`. In place of a copy of the large binary, it installs a script that runs it.
    pub(super) fn add(&self, destination: &str, more: &[&str]) -> Run {
        let add = ["computer", "add", "box", destination, "-i", "../first", "--binary", self.stand_in()];
        self.near.drover(&[&add, more].concat())
    }

    pub(super) fn stand_in(&self) -> &'static str {
        self.near
            .write("../stand-in", format!("#!/bin/sh\nexec '{}' \"$@\"\n", env!("CARGO_BIN_EXE_drover")));
        "../stand-in"
    }

    #[must_use]
    pub(super) fn added(self) -> Self {
        self.add(&self.address(), &[]).exits(0);
        self
    }

    /// Starts `exec` there, in its repository.
    pub(super) fn exec(&self, args: &[&str]) -> Running {
        self.near.start(&[&["--computer", "box", "--cwd", "../repo"], args].concat())
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.far.drover(&["daemon", "stop"]);
    }
}
