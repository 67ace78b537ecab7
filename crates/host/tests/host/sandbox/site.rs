//! A throw-away home and workspace, and a stand-in for drover that owns a sandbox there.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use tempfile::TempDir;

use crate::scratch::{STAND_IN, assert_has};

const NOBODY: u32 = 65534;

/// Holds `home`, `work` and `bin`, which is first on `PATH`. In a command or a reply, `@` stands for its path.
pub(super) struct Site {
    pub(super) top: PathBuf,
    _folder: TempDir,
}

pub(super) struct Agent {
    pub(super) child: Child,
    replies: BufReader<ChildStdout>,
    top: String,
}

impl Site {
    /// Outside `/tmp`, as most workspaces are.
    pub(super) fn new() -> Self {
        Self::under("/var/tmp")
    }

    pub(super) fn under(base: &str) -> Self {
        let folder = tempfile::tempdir_in(base).unwrap();
        let site = Self { top: folder.path().canonicalize().unwrap(), _folder: folder };
        for name in ["", "home", "work", "bin"].map(|name| site.top.join(name)) {
            fs::create_dir_all(&name).unwrap();
            if rustix::process::geteuid().is_root() {
                std::os::unix::fs::chown(name, Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }
        site.borrow(Path::new(STAND_IN), "stand-in");
        site.shell(
            "printf '[user]\nname = Ann\nemail = ann@a.test\n[init]\ndefaultBranch = main\n' >~/.gitconfig",
        );
        site
    }

    /// With a repository of one commit for its workspace.
    pub(super) fn with_repository(self) -> Self {
        self.shell("git init -q && echo one >file && git add . && git commit -qm one");
        self
    }

    /// Puts a program or folder where the user can reach it, which in root's home it cannot.
    pub(super) fn borrow(&self, source: &Path, name: &str) {
        let copy = r#"cp -RLl "$0" "$1" 2>/dev/null || { rm -rf "$1"; cp -RL "$0" "$1"; }"#;
        assert!(
            Command::new("sh")
                .args(["-c", copy])
                .arg(source)
                .arg(self.top.join(name))
                .status()
                .unwrap()
                .success()
        );
    }

    /// Runs a command as the user would, with no sandbox.
    #[track_caller]
    pub(super) fn shell(&self, text: &str) -> String {
        let top = self.top.to_str().unwrap();
        let output =
            self.as_user(Path::new("/bin/bash")).args(["-ec", &spell_out(text, top)]).output().unwrap();
        assert!(output.status.success(), "{text}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().replace(top, "@")
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.top.join(name).symlink_metadata().is_ok()
    }

    /// Makes bubblewrap fail as it does where user namespaces are refused.
    pub(super) fn break_bubblewrap(&self) {
        self.shell(
            "printf '#!/bin/sh\necho bwrap: no namespaces >&2; exit 1' >@/bin/bwrap; chmod +x @/bin/bwrap",
        );
    }

    pub(super) fn agent(&self) -> Agent {
        let mut agent = self.agent_with(|command| command);
        assert_eq!(agent.ask("strength"), "Full");
        agent
    }

    pub(super) fn agent_with(&self, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Agent {
        let mut command = self.as_user(&self.top.join("stand-in"));
        let mut child = prepare(&mut command).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        Agent { child, replies, top: self.top.to_str().unwrap().into() }
    }

    fn as_user(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.top.join("work")).env("HOME", self.top.join("home"));
        command.env("PATH", format!("{}/bin:/usr/local/bin:/usr/bin:/bin", self.top.display()));
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

fn spell_out(text: &str, top: &str) -> String {
    text.replace("@/", &format!("{top}/"))
}

/// Has the process see a kernel that was built without Landlock.
pub(super) fn without_landlock(command: &mut Command) -> &mut Command {
    let (calls, missing) =
        ([(libc::SYS_landlock_create_ruleset, Vec::new())], SeccompAction::Errno(libc::ENOSYS as u32));
    let filter = SeccompFilter::new(
        calls.into(),
        SeccompAction::Allow,
        missing,
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    let apply = move || seccompiler::apply_filter(&program).map_err(|_| std::io::Error::last_os_error());
    // SAFETY: applying a built filter makes two system calls, and does not allocate.
    unsafe { command.pre_exec(apply) }
}

impl Agent {
    pub(super) fn send(&mut self, request: &str) {
        write!(self.child.stdin.as_ref().unwrap(), "{}\0", spell_out(request, &self.top)).unwrap();
    }

    pub(super) fn ask(&mut self, request: &str) -> String {
        self.send(request);
        let mut reply = Vec::new();
        self.replies.read_until(0, &mut reply).unwrap();
        assert_eq!(reply.pop(), Some(0), "the stand-in has ended");
        String::from_utf8(reply).unwrap().replace(&self.top, "@")
    }

    /// The output of a confined command. If it failed, then also how, and the violation if there was one.
    pub(super) fn run(&mut self, text: &str) -> String {
        self.ask(&format!("run {text}"))
    }

    #[track_caller]
    pub(super) fn succeeds(&mut self, text: &str) -> String {
        let output = self.run(&format!("set -eo pipefail; {text}\necho -n done"));
        output.strip_suffix("done").unwrap_or_else(|| panic!("{text}: {output}")).into()
    }

    #[track_caller]
    pub(super) fn fails(&mut self, text: &str) -> String {
        let output = self.run(text);
        assert!(output.contains("[Exited("), "{text} succeeded: {output}");
        output
    }

    /// `what` is such as `reading @/file`.
    #[track_caller]
    pub(super) fn is_blocked(&mut self, text: &str, what: &str) {
        assert_has(self.fails(text), &format!("The sandbox blocked {what}."));
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}

#[track_caller]
pub(super) fn wait_until(condition: impl Fn() -> bool) {
    let began = std::time::Instant::now();
    while !condition() {
        assert!(began.elapsed().as_secs() < 60, "gave up waiting");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}
