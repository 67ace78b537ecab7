//! `Job`: lists, reads, types into, waits for and stops what runs in the background.

use std::time::Duration;

use drover_engine::{Action, Company, Grant, Input, JobHandle, Output, Prepared, Style, Tool};
use drover_host::Workspace;
use drover_protocol::{Effect, Fact, ToolSpec};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use crate::arguments::{Arguments, Names};
use crate::declaration::{description, integer, spec, string};

const ACTION: Names = &["action"];
const ID: Names = &["id", "job", "job_id", "task_id"];
const LABEL_BYTES: usize = 80;
/// A pause in its output this long means that a program has said what it had to say.
const QUIET: Duration = Duration::from_millis(300);
/// How long a write waits for the program's answer.
const ANSWER_WAIT: Duration = Duration::from_secs(3);
const SERVICE_WAIT: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(86_400);

pub(crate) struct JobTool;

/// How a job is described: its tool, and the start of what the tool was given.
pub(crate) fn label(tool: &str, subject: &str) -> String {
    let subject = subject.split_whitespace().take(LABEL_BYTES).collect::<Vec<_>>().join(" ");
    let end = subject.floor_char_boundary(LABEL_BYTES);
    format!("{tool} {}{}", &subject[..end], if end < subject.len() { "…" } else { "" })
}

impl Tool for JobTool {
    fn name(&self) -> &'static str {
        "Job"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["TaskOutput", "TaskStop"]
    }

    fn spec(&self, style: Style) -> ToolSpec {
        let action = json!({"action": {"type": "string", "enum": ["list", "read", "write", "wait", "stop"]}});
        let optional = json!({"id": string(), "input": string(), "timeout": integer()});
        spec(self.name(), description(include_str!("descriptions/job.md"), style), action, optional)
    }

    fn prepare(&self, called_as: &str, input: Input<'_>, _workspace: &Workspace) -> Prepared {
        let arguments = Arguments::new("Job", ACTION, input);
        let (action, unit) = match called_as.to_ascii_lowercase().as_str() {
            "taskstop" => ("stop".into(), 1.0),
            "taskoutput" if arguments.flag(&["block"])? == Some(false) => ("read".into(), 1.0),
            "taskoutput" => ("wait".into(), 0.001),
            _ => (arguments.required_text(ACTION)?.to_ascii_lowercase(), 1.0),
        };
        let seconds = arguments.number(&["timeout"])?.filter(|timeout| *timeout > 0.0);
        let verb = match action.as_str() {
            "list" => return Ok(Box::new(Request { id: String::new(), verb: Verb::List })),
            "read" => Verb::Read,
            "write" => Verb::Write(arguments.content(&["input", "text", "data", "stdin", "chars"])?),
            "wait" => Verb::Wait(
                seconds.map(|s| Duration::from_secs_f64((s * unit).min(LONGEST_WAIT.as_secs_f64()))),
            ),
            "stop" | "kill" => Verb::Stop,
            _ => return Err(arguments.wrong(ACTION, "list, read, write, wait or stop")),
        };
        Ok(Box::new(Request { id: arguments.required_text(ID)?, verb }))
    }
}

struct Request {
    id: String,
    verb: Verb,
}

enum Verb {
    List,
    Read,
    Write(String),
    Wait(Option<Duration>),
    Stop,
}

impl Action for Request {
    fn effects(&self) -> Vec<Effect> {
        Vec::from_iter(matches!(self.verb, Verb::Write(_)).then(|| Effect::Type { job: self.id.clone() }))
    }

    /// What follows a wait or a stop in the same reply is meant to come after it.
    fn company(&self) -> Option<Company> {
        Some(Company::Alone)
    }

    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output> {
        Box::pin(async move {
            let handle = match (grant.jobs().get(&self.id), &self.verb) {
                (_, Verb::List) => return list(&grant),
                (Some(handle), _) => handle,
                (None, _) => {
                    return Output::error(format!("There is no job {}.\n{}", self.id, list(&grant).text));
                }
            };
            match self.verb {
                Verb::List | Verb::Read => {}
                Verb::Write(text) => {
                    // The end of input counts only as a message of its own.
                    let (line, end) = text.split_at(text.strip_suffix('\u{4}').unwrap_or(&text).len());
                    let mut pieces = [line, end].into_iter().filter(|piece| !piece.is_empty());
                    if handle.ending().is_some() || !pieces.all(|piece| handle.write(piece.into())) {
                        let reason = "it has ended, or is not a command that was started in the background";
                        return Output::error(format!("{} takes no input: {reason}.", handle.job.id));
                    }
                    wait(&grant, &handle, ANSWER_WAIT, true).await;
                }
                Verb::Wait(timeout) => {
                    let usual = if handle.job.service { SERVICE_WAIT } else { LONGEST_WAIT };
                    wait(&grant, &handle, timeout.unwrap_or(usual), handle.job.service).await;
                    // With its age in it, a patient wait is not taken for a loop.
                    return report(&handle, &format!(", after {} s", handle.age().as_secs()));
                }
                Verb::Stop => {
                    handle.stop();
                    // A script may stop itself, and must then not wait for its own end.
                    grant.cancel().run_until_cancelled(handle.ended()).await;
                }
            }
            report(&handle, "")
        })
    }
}

async fn wait(grant: &Grant, handle: &JobHandle, longest: Duration, until_it_prints: bool) {
    tokio::select! {
        _ = handle.ended() => {}
        () = handle.printed.settled(QUIET), if until_it_prints => {}
        () = tokio::time::sleep(longest) => {}
        () = grant.cancel().cancelled() => {}
        () = grant.wanted_back() => {}
    }
}

fn status(handle: &JobHandle) -> &'static str {
    handle.ending().map_or("running", |ending| ending.status())
}

fn report(handle: &JobHandle, age: &str) -> Output {
    let id = &handle.job.id;
    let value = |output: &str| Some(json!({"id": id, "status": status(handle), "output": output}));
    if let Some(ending) = handle.ending() {
        let facts = vec![Fact::Collected { job: id.clone() }];
        return Output { value: value(&ending.output), facts, ..Output::text(&ending.report) };
    }
    let printed = handle.printed.take_so_far();
    let text = match printed.trim_end() {
        "" => format!("[{id} is still running{age}, with no new output.]"),
        printed => format!("{printed}\n[{id} is still running{age}.]"),
    };
    Output { value: value(&printed), ..Output::text(text) }
}

fn list(grant: &Grant) -> Output {
    let (mut lines, mut jobs) = (Vec::new(), Vec::<Value>::new());
    for handle in grant.jobs().list() {
        let (job, status) = (&handle.job, status(&handle));
        lines.push(format!(
            "{} {status}{}: {}",
            job.id,
            if job.service { " (service)" } else { "" },
            job.description
        ));
        jobs.push(
            json!({"id": job.id, "status": status, "service": job.service, "description": job.description}),
        );
    }
    let text = if lines.is_empty() { "There are no jobs.".into() } else { lines.join("\n") };
    Output { value: Some(json!({"jobs": jobs})), ..Output::text(text) }
}
