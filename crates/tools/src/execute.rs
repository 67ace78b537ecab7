//! `Execute`: a bash command, and what it printed.

use std::path::PathBuf;
use std::time::Duration;

use drover_engine::{Action, Grant, Input, Output, Prepared, Style, Tool};
use drover_host::process::{Command, Ending, EscapeFilter, Finished, ShellError, Stream, Streams};
use drover_host::{Capture, WHOLE_LIMIT, Workspace};
use drover_protocol::{Effect, ToolSpec};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use crate::arguments::{Arguments, Names};
use crate::declaration::{description, integer, spec, string};

const COMMAND: Names = &["command", "cmd"];
const DIRECTORY: Names = &["cwd", "workdir", "working_directory"];
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const LONGEST_TIMEOUT_SECONDS: f64 = 86_400.0;
/// What is kept free in a result for the notes that end it.
const NOTE_ROOM: usize = 400;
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

    fn spec(&self, style: Style) -> ToolSpec {
        let description = description(include_str!("descriptions/execute.md"), style);
        spec(self.name(), description, json!({"command": string()}), json!({"timeout": integer()}))
    }

    fn prepare(&self, called_as: &str, input: Input<'_>, workspace: &Workspace) -> Prepared {
        Ok(Box::new(Request::parse(called_as, input, workspace)?))
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Request {
    pub(crate) command: String,
    pub(crate) dir: PathBuf,
    /// `dir` is the shell's own, rather than one given for this command alone.
    pub(crate) in_shell_dir: bool,
    pub(crate) timeout: Duration,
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
        if arguments.is_set(&["background", "run_in_background", "fireAndForget"])? {
            return Err(
                "Execute has no `background`. End the command with `>log 2>&1 &`, and Read the log.".into()
            );
        }
        let unit = if called_as.eq_ignore_ascii_case("Bash") { 0.001 } else { 1.0 };
        let in_millis = arguments.number(&["timeout_ms"])?.map(|millis| millis / 1000.0);
        let seconds = arguments.number(&["timeout"])?.map(|timeout| timeout * unit).or(in_millis);
        let timeout = seconds
            .filter(|seconds| *seconds > 0.0)
            .map_or(DEFAULT_TIMEOUT, |seconds| Duration::from_secs_f64(seconds.min(LONGEST_TIMEOUT_SECONDS)));
        let given = arguments.text(DIRECTORY)?.map(|dir| workspace.resolve(dir));
        if given.as_ref().is_some_and(|dir| !dir.is_dir()) {
            return Err(arguments.wrong(DIRECTORY, "an existing folder"));
        }
        let in_shell_dir = given.is_none();
        Ok(Self { command, dir: given.unwrap_or_else(|| workspace.shell().dir()), in_shell_dir, timeout })
    }

    async fn start(&self, grant: &Grant, sink: impl FnMut(Stream, &[u8])) -> Result<Finished, ShellError> {
        // A script's commands run side by side, so no one of them may move the others.
        let (streams, moves_shell) =
            if grant.in_script() { (Streams::Separate, false) } else { (Streams::Merged, self.in_shell_dir) };
        let command =
            Command { text: &self.command, dir: &self.dir, timeout: self.timeout, streams, moves_shell };
        grant.workspace().shell().run(command, grant.cancel(), sink).await
    }

    async fn for_model(&self, grant: &Grant) -> Output {
        let room = grant.style().max_result_bytes.saturating_sub(NOTE_ROOM);
        let mut capture = Capture::new(grant.workspace().spill().clone(), room);
        let mut escapes = EscapeFilter::default();
        let finished = self.start(grant, |_, bytes| escapes.feed(bytes, |text| capture.push(text))).await;
        let printed = capture.finish();
        let printed = Some(printed.trim_end()).filter(|printed| !printed.is_empty());
        let finished = match finished {
            Ok(finished) => finished,
            Err(error) => return failure(&error, printed),
        };
        let moved = finished.moved_to.as_ref().map(|dir| format!("[The shell is now in {}]", dir.display()));
        let notes = self.note(finished.ending).into_iter().chain(moved);
        let text = notes.fold(printed.unwrap_or("[No output]").to_owned(), |text, note| text + "\n" + &note);
        let failed = finished.ending != Ending::Exited(0);
        Output { failed, ..Output::text(text) }.with_facts(Vec::from_iter(finished.fact()))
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
        let ending = match self.start(grant, collect).await {
            Ok(finished) => finished.ending,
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
                Output::value(fields.into_iter().collect())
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
                "[The command timed out after {} s and was stopped. Give a longer timeout, or run it with &.]",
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

    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output> {
        Box::pin(async move {
            if grant.in_script() { self.for_script(&grant).await } else { self.for_model(&grant).await }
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
