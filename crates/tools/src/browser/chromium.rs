//! Runs Chromium as a job, and speaks the DevTools protocol with it over pipes, so that no port is open.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use drover_engine::{Action, Grant, JobHandle, JobPlan, Output, Start};
use drover_host::Workspace;
use drover_host::process::{Command, Ending, Interaction, Stream, Streams};
use drover_protocol::Effect;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::driving::{Driven, lock};

const NAMES: [&str; 4] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];
/// Chromium's own services get a proxy that does not resolve, so they reach nobody. The page has a context of its own.
const FLAGS: &str = "--headless --remote-debugging-pipe --no-first-run --no-default-browser-check --disable-gpu \
    --disable-background-networking --disable-component-update --disable-sync --disable-extensions --disable-breakpad \
    --disable-dev-shm-usage --password-store=basic --use-mock-keychain --mute-audio \
    --disable-features=AutofillServerCommunication,Translate,MediaRouter,OptimizationHints \
    --proxy-server=nowhere.invalid '--host-resolver-rules=MAP nowhere.invalid ~NOTFOUND'";
const LONGEST_ANSWER: Duration = Duration::from_secs(60);
const MOST_NEWS: usize = 20;
const LONGEST_NEWS: usize = 400;

/// What Chromium has said.
#[derive(Default)]
pub(super) struct Heard {
    /// The proxy that commands use where it runs, which may be none. Absent until it starts.
    pub(super) proxy: Option<String>,
    /// The page's.
    pub(super) session: Option<String>,
    pub(super) loading: HashSet<String>,
    pub(super) news: Vec<String>,
    sent: u64,
    waiting: HashMap<u64, oneshot::Sender<Value>>,
    unfinished: Vec<u8>,
    complaint: String,
}

impl Heard {
    /// Gives what must be sent back at once.
    fn hear(&mut self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut replies = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == 0) {
            self.unfinished.extend(piece);
            if self.unfinished.pop_if(|last| *last == 0).is_some() {
                let message = std::mem::take(&mut self.unfinished);
                match self.proxy {
                    None => self.proxy = Some(String::from_utf8_lossy(&message).into()),
                    Some(_) => {
                        replies.extend(self.take(serde_json::from_slice(&message).unwrap_or_default()))
                    }
                }
            }
        }
        replies
    }

    fn take(&mut self, message: Value) -> Option<Vec<u8>> {
        if let Some(waiting) = message["id"].as_u64().and_then(|id| self.waiting.remove(&id)) {
            let _ = waiting.send(message);
            return None;
        }
        let text = |path: &str| message["params"].pointer(path).and_then(Value::as_str).unwrap_or_default();
        match message["method"].as_str()? {
            "Page.frameStartedLoading" => _ = self.loading.insert(text("/frameId").into()),
            "Page.frameStoppedLoading" | "Page.frameDetached" => _ = self.loading.remove(text("/frameId")),
            "Page.windowOpen" => self.note("It opens a window, which is not followed", text("/url")),
            "Runtime.exceptionThrown" => {
                self.note("Uncaught", text("/exceptionDetails/exception/description"))
            }
            "Runtime.consoleAPICalled" if text("/type") == "error" => {
                self.note("Console error", &[text("/args/0/value"), text("/args/0/description")].concat());
            }
            "Log.entryAdded"
                if text("/entry/level") == "error" && !text("/entry/url").ends_with("/favicon.ico") =>
            {
                self.note("Error", &format!("{} {}", text("/entry/text"), text("/entry/url")));
            }
            // The page stands still until it is answered.
            "Page.javascriptDialogOpening" => {
                self.note("A dialog was accepted", text("/message"));
                return Some(self.frame("Page.handleJavaScriptDialog", json!({"accept": true})));
            }
            _ => {}
        }
        None
    }

    fn note(&mut self, kind: &str, text: &str) {
        let line = text.trim().lines().next().unwrap_or_default();
        if self.news.len() < MOST_NEWS {
            self.news.push(format!("[{kind}: {}]", &line[..line.floor_char_boundary(LONGEST_NEWS)]));
        }
    }

    fn frame(&mut self, method: &str, params: Value) -> Vec<u8> {
        self.sent += 1;
        let mut message = json!({"id": self.sent, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = session.as_str().into();
        }
        format!("{message}\0").into()
    }
}

/// Calls a method of the page, or of the browser until there is one.
pub(super) async fn call(
    browser: &Driven<Heard>,
    job: &JobHandle,
    method: &str,
    params: Value,
) -> Result<Value, String> {
    let (sender, answer) = oneshot::channel();
    {
        let heard = &mut *lock(&browser.shown);
        job.write(heard.frame(method, params));
        heard.waiting.insert(heard.sent, sender);
    }
    let mut answer = tokio::select! {
        Ok(answer) = answer => answer,
        ending = job.ended() => return Err(format!("Chromium has ended. {}", ending.output)),
        () = tokio::time::sleep(LONGEST_ANSWER) => return Err("The page does not answer. Close the browser.".into()),
    };
    match answer["error"]["message"].as_str() {
        Some(error) => Err(error.into()),
        None => Ok(answer["result"].take()),
    }
}

/// The job behind the first `navigate`.
pub(crate) struct Chromium {
    program: String,
    dir: PathBuf,
}

impl Chromium {
    pub(crate) fn find(workspace: &Workspace) -> Result<Self, String> {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let is_there =
            |name: &&str| std::env::split_paths(&folders).any(|folder| folder.join(name).is_file());
        let name = NAMES
            .into_iter()
            .find(is_there)
            .ok_or("There is no chromium or google-chrome on PATH. Tell the user.")?;
        Ok(Self {
            program: if name.contains(' ') { format!("'{name}'") } else { name.into() },
            dir: workspace.dir().into(),
        })
    }

    /// What the gate is asked about. The script adds nothing that a model chose.
    pub(super) fn command(&self) -> String {
        format!("{} --headless", self.program)
    }

    /// Its home and profile are temporary. Its own sandbox cannot start inside drover's, nor for root.
    fn script(&self, is_confined: bool) -> String {
        format!(
            "own=$(mktemp -d) || exit\nprintf '%s\\0' \"${{https_proxy:-$HTTPS_PROXY}}\"\n\
            if {is_confined} || ((EUID == 0)); then set -- --no-sandbox; else set --; fi\n\
            HOME=$own XDG_CONFIG_HOME=$own XDG_CACHE_HOME=$own {} {FLAGS} \"$@\" --user-data-dir=\"$own/profile\" \
            3<&0 4>&1 </dev/null >&2",
            self.program
        )
    }
}

impl Action for Chromium {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Run { command: self.command(), cwd: self.dir.clone() }]
    }

    fn job(&self) -> Option<JobPlan> {
        Some(JobPlan { description: "Browser".into(), start: Start::Service })
    }

    fn run(self: Box<Self>, mut grant: Grant) -> BoxFuture<'static, Output> {
        Box::pin(async move {
            let interaction = grant.take_input().map(|input| Interaction { terminal: false, input });
            let Some(interaction) = interaction else { return Output::error("The browser has no input.") };
            let (browser, launch) = (Driven::<Heard>::of(grant.workspace()), grant.launch());
            // The sandbox has a temporary folder of its own, which goes with the session.
            let scratch = launch.confinement.is_none().then(tempfile::tempdir).and_then(Result::ok);
            let mut env = launch.env.clone();
            env.set.extend(scratch.iter().map(|it| ("TMPDIR".into(), it.path().to_string_lossy().into())));
            let (script, confinement) =
                (self.script(launch.confinement.is_some()), launch.confinement.as_ref());
            let command = Command {
                confinement,
                env: &env,
                streams: Streams::Separate,
                ..Command::new(&script, &self.dir)
            };
            let listen = |stream, bytes: &[u8]| {
                let mut heard = lock(&browser.shown);
                match (stream, browser.job()) {
                    (Stream::Stderr, _) => heard.complaint = String::from_utf8_lossy(bytes).into(),
                    (Stream::Stdout, job) => {
                        heard
                            .hear(bytes)
                            .into_iter()
                            .for_each(|reply| _ = job.as_ref().map(|job| job.write(reply)));
                    }
                }
            };
            match grant
                .workspace()
                .shell()
                .run_interactive(command, interaction, grant.cancel(), listen)
                .await
            {
                Ok(finished) => {
                    if let Some(leftover) = finished.leftover {
                        leftover.stop().await;
                    }
                    match finished.ending {
                        Ending::Exited(code @ 1..) => {
                            Output::error(format!("Exit code {code}. {}", lock(&browser.shown).complaint))
                        }
                        _ => Output::default(),
                    }
                }
                Err(error) => Output::error(error.to_string()),
            }
        })
    }
}
