//! A throw-away repository and home in which the real binary runs against a scripted model.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use crate::{ModelServer, Recorded, Step};

/// One model for each wire: Messages, Responses and Chat Completions.
pub const MODELS: [&str; 3] = ["anthropic/claude-sonnet-5-5", "openai/gpt-6.2-sol", "openai-chat/glm-5.4"];
const NOBODY: u32 = 65534;
/// Far longer than anything should take. It turns a hang into a failure, and measures nothing.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// A git repository, a home folder and a model server, all gone when this is dropped.
pub struct Project {
    pub server: ModelServer,
    pub model: String,
    /// The working directory of the next run. It starts as the repository's root.
    pub dir: PathBuf,
    /// Added to the environment of all that is run.
    pub env: BTreeMap<&'static str, String>,
    binary: PathBuf,
    /// Where the binary is when root runs it as another user, who could not reach root's own.
    lent: Option<TempDir>,
    root: PathBuf,
    _scratch: TempDir,
}

/// A drover that has not been waited for. It is killed if dropped.
pub struct Running {
    pub child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// A drover that has ended.
#[derive(Debug)]
pub struct Run {
    /// Absent when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new(binary: impl Into<PathBuf>, server: ModelServer) -> Self {
        let scratch = TempDir::new().expect("a scratch folder");
        let root = scratch.path().canonicalize().expect("its real path");
        let (model, dir, binary) = (MODELS[0].into(), root.join("repo"), binary.into());
        let project =
            Self { server, model, dir, env: BTreeMap::new(), binary, lent: None, root, _scratch: scratch };
        for folder in ["home", "tmp", "repo"] {
            fs::create_dir(project.root.join(folder)).expect("a folder");
        }
        project.shell("git init -q -b main");
        project
    }

    #[must_use]
    pub fn on(self, model: &str) -> Self {
        Self { model: model.into(), ..self }
    }

    /// Runs everything as a user who is not root, whoever runs the tests.
    #[must_use]
    pub fn unprivileged(self) -> Self {
        if self.root.metadata().expect("its owner").uid() != 0 {
            return self;
        }
        let lent = TempDir::new().expect("a scratch folder");
        fs::set_permissions(&lent, PermissionsExt::from_mode(0o755)).expect("an open folder");
        let (binary, lend) = (lent.path().join("drover"), r#"ln "$0" "$1" 2>/dev/null || cp "$0" "$1""#);
        let status = Command::new("sh").args(["-c", lend]).args([&self.binary, &binary]).status();
        assert!(status.expect("a shell").success());
        Self { binary, lent: Some(lent), ..self }
    }

    /// The folder that holds the repository and the home.
    pub fn outside(&self) -> &Path {
        &self.root
    }

    pub fn drover_home(&self) -> PathBuf {
        self.root.join("home/.drover")
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("a parent")).expect("its folder");
        fs::write(path, content).expect("a written file");
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        let path = self.path(name);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// Runs a shell command as the user would, and returns what it printed.
    pub fn shell(&self, command: &str) -> String {
        let output = self.isolated("sh").args(["-c", command]).output().expect("a shell");
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// The binary with no key and no model. Every place where it looks for a local server is ours.
    pub fn bare(&self, args: &[&str]) -> Command {
        let mut command = self.isolated(&self.binary);
        for variable in ["OLLAMA_HOST", "LLAMACPP_BASE_URL", "LMSTUDIO_BASE_URL"] {
            command.env(variable, format!("{}/{variable}", self.server.url()));
        }
        command.args(args);
        command
    }

    /// The binary, with every provider pointed at the scripted server.
    pub fn command(&self, args: &[&str]) -> Command {
        let (mut command, url) = (self.bare(args), self.server.url());
        command.env("ANTHROPIC_BASE_URL", &url).env("OPENAI_BASE_URL", format!("{url}/v1"));
        command.env("ANTHROPIC_API_KEY", "test-key-anthropic").env("OPENAI_API_KEY", "test-key-openai");
        command
    }

    /// Another program, found on the tests' own path, with the environment of [`Project::command`].
    pub fn program(&self, name: &str, args: &[&str]) -> Command {
        let (mut command, drover) = (self.isolated(name), self.command(&[]));
        command.envs(drover.get_envs().filter_map(|(name, value)| Some((name, value?)))).args(args);
        command.env("DROVER_BIN", &self.binary).envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    pub fn exec_command(&self, args: &[&str]) -> Command {
        self.command(&[&["exec", "--model", &self.model], args].concat())
    }

    pub fn drover(&self, args: &[&str]) -> Run {
        Running::start(&mut self.command(args)).wait()
    }

    /// Runs `drover exec` on this project's model.
    pub fn exec(&self, args: &[&str]) -> Run {
        self.start(args).wait()
    }

    pub fn start(&self, args: &[&str]) -> Running {
        Running::start(&mut self.exec_command(args))
    }

    /// Adds `steps` to the script, and runs `drover exec`.
    pub fn exec_with(&self, steps: impl IntoIterator<Item = Step>, args: &[&str]) -> Run {
        self.server.push(steps);
        self.exec(args)
    }

    /// Every request so far. Panics if a real provider would have refused one.
    pub fn requests(&self) -> Vec<Recorded> {
        let requests = self.server.requests();
        for (number, request) in requests.iter().enumerate() {
            assert_eq!(request.problems(), Vec::<String>::new(), "request {number}: {}", request.body);
        }
        requests
    }

    pub fn last_request(&self) -> Recorded {
        self.requests().pop().expect("a request")
    }

    /// The tool results that the model has been shown.
    pub fn results(&self) -> Vec<String> {
        self.last_request().tool_results()
    }

    /// Panics unless each request only appends to the one before.
    pub fn assert_append_only(&self) {
        for (number, pair) in self.requests().windows(2).enumerate() {
            assert_eq!(pair[1].extends(&pair[0]), Ok(()), "request {} on {}", number + 1, self.model);
        }
    }

    /// This directory's sessions as `session list --json` gives them, newest first.
    pub fn sessions(&self) -> Vec<Value> {
        self.drover(&["session", "list", "--json"]).exits(0).lines()
    }

    /// The log of this directory's latest session.
    pub fn log_path(&self) -> PathBuf {
        self.sessions()[0]["path"].as_str().expect("a path").into()
    }

    /// The entries of this directory's latest session.
    pub fn log(&self) -> Vec<Value> {
        let id = self.sessions()[0]["session_id"].clone();
        self.drover(&["session", "show", "--json", id.as_str().expect("an id")]).exits(0).lines()
    }

    /// Waits until a command has written its process id to `name`, and returns it.
    pub fn pid_in(&self, name: &str) -> u32 {
        let pid = || fs::read_to_string(self.path(name)).ok()?.strip_suffix('\n')?.parse().ok();
        wait_until(name, || pid().is_some());
        pid().expect("a process id")
    }

    fn isolated(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.dir).stdin(Stdio::null());
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin").env("LANG", "C.UTF-8");
        command.env("HOME", self.root.join("home")).env("TMPDIR", self.root.join("tmp")).envs(&self.env);
        if self.lent.is_some() {
            // What the test has written since the last run is still root's.
            let owner = format!("{NOBODY}:{NOBODY}");
            Command::new("chown").args(["-hR", &owner]).arg(&self.root).output().expect("chown");
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().expect("a file"), NamedTempFile::new().expect("a file"));
        let handle = |file: &NamedTempFile| -> File { file.reopen().expect("a second handle") };
        let child = command.stdout(handle(&stdout)).stderr(handle(&stderr)).spawn().expect("a process");
        Self { child, stdout, stderr }
    }

    /// Sends a signal such as `INT` to drover alone.
    pub fn signal(&self, name: &str) {
        signal(self.child.id(), name);
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.stdout.path()).expect("its output")).into_owned()
    }

    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    pub fn wait(mut self) -> Run {
        wait_until("drover to exit", || self.child.try_wait().expect("its status").is_some());
        let code = self.child.wait().expect("its status").code();
        Run { code, stdout: text_of(&self.stdout), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Run {
    /// Panics unless the exit code is `code`.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    /// stdout as one JSON value.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// stdout as JSON Lines.
    pub fn lines(&self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        self.stdout.lines().map(parse).collect()
    }
}

/// Polls until `done`, and panics if that never comes.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Linux only.
pub fn descendants(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok()).collect();
    let children = children.split_whitespace().flat_map(str::parse);
    children.flat_map(|child| descendants(child).into_iter().chain([child])).collect()
}

/// Whether the process exists and is no zombie.
pub fn is_alive(pid: u32) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().expect("ps");
    state.stdout.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

/// Linux only. Nothing, once the process has ended.
pub fn resident_mb(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB"));
    kibibytes.map_or(0.0, |number| number.parse::<f64>().expect("a number") * 1024.0 / 1e6)
}

pub(crate) fn signal(pid: u32, name: &str) {
    let kill = format!("kill -{name} {pid}");
    assert!(Command::new("sh").args(["-c", &kill]).status().expect("a shell").success());
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file.path()).expect("the output")).into_owned()
}
