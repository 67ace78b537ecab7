//! `Execute`: a bash command, and what it printed.

use std::path::PathBuf;
use std::time::Duration;

use drover_engine::{Action, Grant, Input, JobPlan, Output, Prepared, Start, Style, Tool};
use drover_host::process::{
    Command, Ending, EscapeFilter, Finished, Interaction, ShellError, Stream, Streams,
};
use drover_host::{Capture, WHOLE_LIMIT, Workspace};
use drover_protocol::{Effect, ToolSpec};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use crate::arguments::{Arguments, Names};
use crate::browser::Chromium;
use crate::declaration::{boolean, description, integer, spec, string};
use crate::driving::DRIVER;
use crate::job::label;
use crate::terminal::Program;

const COMMAND: Names = &["command", "cmd"];
const DIRECTORY: Names = &["cwd", "workdir", "working_directory"];
/// Long enough for a build that has become a job. A service has none.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const LONGEST_TIMEOUT_SECONDS: f64 = 86_400.0;
/// How much of its output the error of a script's unfinished command quotes.
const QUOTED_BYTES: usize = 2000;

pub(crate) struct Execute;

impl Tool for Execute {
    fn name(&self) -> &'static str {
        "Execute"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["Bash", "shell", "shell_command", "exec_command"]
    }

    fn spellings(&self) -> &'static [Names] {
        &[COMMAND, DIRECTORY]
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let description = description(include_str!("descriptions/execute.md"), style);
        let optional = match style.terse {
            true => json!({"timeout": integer()}),
            false => {
                json!({"timeout": integer(), "background": boolean(), "service": boolean(), "tty": boolean(),
                    "unconfined": boolean()})
            }
        };
        spec(self.name(), description, json!({"command": string()}), optional)
    }

    fn prepare(&self, called_as: &str, input: Input<'_>, workspace: &Workspace) -> Prepared {
        let request = Request::parse(called_as, input, workspace)?;
        Ok(match Arguments::new("Execute", COMMAND, input).text(&[DRIVER])?.as_deref() {
            Some("Terminal") => Box::new(Program { command: request.command, dir: request.dir }),
            Some("Browser") => Box::new(Chromium::find(workspace)?),
            _ => Box::new(request),
        })
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Request {
    pub(crate) command: String,
    pub(crate) dir: PathBuf,
    /// `dir` is the shell's own, rather than one given for this command alone.
    pub(crate) in_shell_dir: bool,
    pub(crate) timeout: Duration,
    pub(crate) start: Start,
    pub(crate) terminal: bool,
    pub(crate) unconfined: bool,
}

impl Request {
    pub(crate) fn parse(called_as: &str, input: Input<'_>, workspace: &Workspace) -> Result<Self, String> {
        let arguments = Arguments::new("Execute", COMMAND, input);
        let command = match arguments.get(COMMAND) {
            Some(Value::Array(words)) => {
                from_words(words).ok_or_else(|| arguments.wrong(COMMAND, "a string"))?
            }
            _ => arguments.required_text(COMMAND)?,
        };
        let terminal = arguments.is_set(&["tty", "pty"])?;
        let start = match arguments.is_set(&["service", "fireAndForget"])? {
            true => Start::Service,
            // A terminal is for typing into, which takes a job.
            false if terminal => Start::Background,
            false => arguments.start()?,
        };
        let usual = if start == Start::Service { Duration::MAX } else { DEFAULT_TIMEOUT };
        let unit = if called_as.eq_ignore_ascii_case("Bash") { 0.001 } else { 1.0 };
        let in_millis = arguments.number(&["timeout_ms"])?.map(|millis| millis / 1000.0);
        let seconds = arguments.number(&["timeout"])?.map(|timeout| timeout * unit).or(in_millis);
        let timeout = seconds
            .filter(|seconds| *seconds > 0.0)
            .map_or(usual, |seconds| Duration::from_secs_f64(seconds.min(LONGEST_TIMEOUT_SECONDS)));
        let given = arguments.text(DIRECTORY)?.map(|dir| workspace.resolve(dir));
        if given.as_ref().is_some_and(|dir| !dir.is_dir()) {
            return Err(arguments.wrong(DIRECTORY, "an existing folder"));
        }
        let in_shell_dir = given.is_none();
        Ok(Self {
            command,
            dir: given.unwrap_or_else(|| workspace.shell().dir()),
            in_shell_dir,
            timeout,
            start,
            terminal,
            unconfined: arguments.is_set(&["unconfined", "dangerouslyDisableSandbox"])?,
        })
    }

    async fn launch(
        &self,
        grant: &Grant,
        interaction: Option<Interaction>,
        sink: impl FnMut(Stream, &[u8]),
    ) -> Result<Finished, ShellError> {
        let streams = if grant.in_script() { Streams::Separate } else { Streams::Merged };
        // A command that runs beside others may not move them.
        let moves_shell = self.in_shell_dir && !grant.in_script() && self.start == Start::Foreground;
        let (confinement, env) = (grant.launch().confinement.as_ref(), &grant.launch().env);
        let (text, dir, timeout) = (self.command.as_str(), self.dir.as_path(), self.timeout);
        let command = Command { text, dir, timeout, streams, moves_shell, confinement, env };
        let shell = grant.workspace().shell().pinned_by(grant.detached());
        match interaction {
            Some(interaction) => shell.run_interactive(command, interaction, grant.cancel(), sink).await,
            None => shell.run(command, grant.cancel(), sink).await,
        }
    }

    async fn for_model(&self, mut grant: Grant) -> Output {
        let interaction = grant.take_input().map(|input| Interaction { terminal: self.terminal, input });
        let mut escapes = EscapeFilter::default();
        let show = |_, bytes: &[u8]| escapes.feed(bytes, |text| grant.printed().push(text));
        let finished = self.launch(&grant, interaction, show).await;
        let printed = grant.printed().take();
        let printed = Some(printed.trim_end()).filter(|printed| !printed.is_empty());
        let finished = match finished {
            Ok(finished) => finished,
            Err(error) => return failure(&error, printed),
        };
        let moved = finished.moved_to.as_ref().map(|dir| format!("[The shell is now in {}]", dir.display()));
        let notes = self.note(finished.ending).into_iter().chain(moved);
        let text = notes.fold(printed.unwrap_or("[No output]").to_owned(), |text, note| text + "\n" + &note);
        let failed = finished.ending != Ending::Exited(0);
        Output {
            failed,
            facts: Vec::from_iter(finished.fact()),
            leftover: finished.leftover,
            ..Output::text(text)
        }
    }

    async fn for_script(&self, grant: &Grant) -> Output {
        let (mut stdout, mut stderr, mut total) = (Vec::new(), Vec::new(), 0_usize);
        // A command with too much output still runs to its end, since stopping it halfway could do harm.
        let collect = |stream, bytes: &[u8]| {
            total = total.saturating_add(bytes.len());
            match stream {
                _ if total > WHOLE_LIMIT => {}
                Stream::Stdout => stdout.extend_from_slice(bytes),
                Stream::Stderr => stderr.extend_from_slice(bytes),
            }
        };
        let Finished { ending, leftover, .. } = match self.launch(grant, None, collect).await {
            Ok(finished) => finished,
            Err(error) => return failure(&error, None),
        };
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        match ending {
            Ending::Exited(code) if total > WHOLE_LIMIT => Output::error(format!(
                "The command ran, with exit code {code}, but printed over {} MiB. Filter its output, or send it to a file.",
                WHOLE_LIMIT >> 20
            )),
            Ending::Exited(code) => {
                let fields = [
                    ("stdout", Value::String(text(&stdout))),
                    ("stderr", text(&stderr).into()),
                    ("exit_code", code.into()),
                ];
                Output { leftover, ..Output::value(fields.into_iter().collect()) }
            }
            Ending::TimedOut | Ending::Interrupted => {
                let mut quoted = Capture::new(grant.workspace().spill().clone(), QUOTED_BYTES);
                for bytes in [stdout, stderr] {
                    EscapeFilter::default().feed(&bytes, |text| quoted.push(text));
                }
                let note = self.note(ending).unwrap_or_default();
                Output::error(format!("{note}\n{}", quoted.finish()).trim_end())
            }
        }
    }

    fn note(&self, ending: Ending) -> Option<String> {
        match ending {
            Ending::Exited(0) => None,
            Ending::Exited(code) => Some(format!("[Exit code {code}]")),
            Ending::TimedOut => Some(format!(
                "[The command timed out after {} s and was stopped. If it needs longer, give a longer timeout.]",
                self.timeout.as_secs_f64()
            )),
            Ending::Interrupted => Some("[The command was interrupted and stopped.]".to_owned()),
        }
    }
}

impl Action for Request {
    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Run { command: self.command.clone(), cwd: self.dir.clone() }]
    }

    fn is_unconfined(&self) -> bool {
        self.unconfined
    }

    fn job(&self) -> Option<JobPlan> {
        Some(JobPlan { description: label("Execute", &self.command), start: self.start })
    }

    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output> {
        Box::pin(async move {
            if grant.in_script() { self.for_script(&grant).await } else { self.for_model(grant).await }
        })
    }
}

fn failure(error: &ShellError, printed: Option<&str>) -> Output {
    let text = printed.map_or_else(|| error.to_string(), |printed| format!("{printed}\n{error}"));
    Output::error(text).with_facts(Vec::from_iter(error.fact()))
}

/// Some models are used to sending a program and its arguments, often `["bash", "-lc", script]`.
fn from_words(words: &[Value]) -> Option<String> {
    let quoted = |word: &&str| {
        let plain = !word.is_empty()
            && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:,+@".contains(&byte));
        if plain { (*word).to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    match words.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.as_slice() {
        [] => None,
        ["bash" | "sh", "-c" | "-lc", script] | [script] => Some((*script).to_owned()),
        words => Some(words.iter().map(quoted).collect::<Vec<_>>().join(" ")),
    }
}
