//! Turns the entries of one log into spans: a turn, and within it each request and each call.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use drover_analytics::Meter;
use drover_protocol::{
    Call, CallInput, Entry, Event, Finish, Header, OWNER, Outcome, Reply, StopCause, Summary, Usage,
};
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Array, Context, KeyValue, Value};

use crate::{Pipeline, content};

/// Our providers that the conventions know by another name.
const PROVIDERS: [(&str, &str); 7] = [
    ("azure", "azure.ai.openai"),
    ("bedrock", "aws.bedrock"),
    ("gemini", "gcp.gemini"),
    ("kimi", "moonshot_ai"),
    ("mistral", "mistral_ai"),
    ("openai-chat", "openai"),
    ("vertex", "gcp.vertex_ai"),
];

/// What must be remembered of a session's log, or a subagent's, to trace its next entry.
#[derive(Default)]
pub(crate) struct Track {
    agent: String,
    user: String,
    /// On each of its spans.
    identity: Vec<KeyValue>,
    model: String,
    meter: Meter,
    /// The call that a subagent works for. A root's is empty, so each of its turns starts a trace.
    caller: Context,
    turn: Option<Underway>,
    prompts: Vec<String>,
    /// The calls that have no result yet.
    calls: HashMap<String, OpenCall>,
    /// The calls of this turn that others may run under. As jobs, they do so after their own result.
    scripts: HashMap<String, Context>,
    tasks: Vec<(String, Context)>,
    last_at: i64,
}

struct OpenCall {
    call: Call,
    script: Option<String>,
    span: Option<Underway>,
}

/// A span that has begun.
struct Underway {
    context: Context,
    began: i64,
    /// Those of its attributes that have few values, and so suit a metric.
    labels: Vec<KeyValue>,
}

impl Track {
    pub(crate) fn root(header: &Header, model: String) -> Self {
        let user = header.user.clone().unwrap_or_else(|| OWNER.into());
        let identity =
            [("gen_ai.conversation.id", &header.id), ("user.id", &user), ("drover.client", &header.client)];
        let identity = identity.into_iter().filter(|(_, value)| !value.is_empty());
        let identity = identity.map(|(key, value)| KeyValue::new(key, value.clone())).collect();
        Self {
            agent: "drover".into(),
            user,
            identity,
            meter: Meter::new(model.clone()),
            model,
            ..Self::default()
        }
    }

    /// Its `path` ends in its kind and a number.
    pub(crate) fn subagent(header: &Header, path: &str) -> Self {
        let (mut track, id) = (Self::root(header, String::new()), path.rsplit('/').next().unwrap_or(path));
        track.identity.push(KeyValue::new("drover.subagent", path.to_owned()));
        Self {
            agent: id.rsplit_once('-').map_or(id, |(kind, _)| kind).into(),
            meter: Meter::for_subagent(),
            ..track
        }
    }

    /// The call that gave a subagent this task.
    pub(crate) fn delegator_of(&mut self, task: &str) -> Option<Context> {
        let place = self.tasks.iter().position(|(given, _)| given.trim() == task.trim());
        // A hook may have reworded the task.
        place.map(|place| self.tasks.remove(place).1).or_else(|| Some(self.turn.as_ref()?.context.clone()))
    }

    pub(crate) fn enter(&mut self, out: &Pipeline, entry: &Entry, caller: Option<Context>) {
        let (at, user) = (entry.at, KeyValue::new("user.id", self.user.clone()));
        self.meter.count(entry).for_each(|count| out.instruments.count(count, &user));
        if let Some(caller) = caller {
            self.caller = caller;
        }
        // A finished job starts a turn too, with no prompt.
        if self.turn.is_none() && matches!(entry.event, Event::Prompted(_) | Event::Delivered { .. }) {
            let labels = vec![KeyValue::new("gen_ai.agent.name", self.agent.clone())];
            self.turn = Some(self.begin(out, ("invoke_agent", &self.agent), at, &self.caller, labels));
        }
        match &entry.event {
            Event::Configured(setup) => self.model.clone_from(&setup.model),
            Event::Prompted(prompt) if out.with_content => {
                self.prompts.push(content::cut(&prompt.text).into())
            }
            Event::Replied { reply, duration_ms, .. } => {
                self.request(out, reply, at.saturating_sub_unsigned(*duration_ms), at);
                reply.calls.iter().for_each(|call| self.open(call, None));
            }
            Event::Called { parent, call } => self.open(call, Some(parent)),
            Event::UserCalled { call, .. } => self.open(call, None),
            Event::CallStarted { id, tool, .. } => self.start_call(out, id, tool, at),
            Event::CallEnded { id, outcome, text, .. } => self.end_call(out, id, *outcome, text, at),
            Event::Stopped { cause, detail, summary } => self.end_turn(out, *cause, detail, summary, at),
            _ => {}
        }
        self.last_at = at;
    }

    fn begin(
        &self,
        out: &Pipeline,
        (operation, subject): (&'static str, &str),
        began: i64,
        parent: &Context,
        mut labels: Vec<KeyValue>,
    ) -> Underway {
        labels.push(KeyValue::new("gen_ai.operation.name", operation));
        let span = out
            .tracer
            .span_builder(format!("{operation} {subject}"))
            .with_kind(if operation == "chat" { SpanKind::Client } else { SpanKind::Internal })
            .with_start_time(time(began))
            .with_attributes([&labels[..], &self.identity].concat());
        Underway {
            context: Context::new().with_span(out.tracer.build_with_context(span, parent)),
            began,
            labels,
        }
    }

    fn within(&self) -> &Context {
        self.turn.as_ref().map_or(&self.caller, |turn| &turn.context)
    }

    fn begin_request(&self, out: &Pipeline, model: &str, began: i64) -> Underway {
        let id = model.split_once('/').map_or(model, |(_, id)| id);
        self.begin(out, ("chat", id), began, self.within(), naming(model).into())
    }

    fn request(&self, out: &Pipeline, reply: &Reply, began: i64, at: i64) {
        let span = self.begin_request(out, &reply.model, began);
        let finish = match reply.finish {
            Finish::Complete if !reply.calls.is_empty() => "tool_call",
            Finish::Complete => "stop",
            Finish::OutputLimit | Finish::WindowFull => "length",
            Finish::Paused => "paused",
            Finish::Refused => "content_filter",
        };
        let reasons = Value::Array(Array::String(vec![finish.into()]));
        span.set([KeyValue::new("gen_ai.response.finish_reasons", reasons)]);
        span.set(reply.served_by.clone().map(|model| KeyValue::new("gen_ai.response.model", model)));
        span.set(spending(&reply.usage, reply.cost_usd));
        span.set(out.with_content.then(|| content::reply(reply, finish)));
        out.instruments.spend(&reply.usage, &span.labels);
        span.end(out, at, None);
    }

    fn open(&mut self, call: &Call, script: Option<&String>) {
        self.calls
            .insert(call.id.clone(), OpenCall { call: call.clone(), script: script.cloned(), span: None });
    }

    fn begin_call(&self, out: &Pipeline, open: &OpenCall, tool: &str, at: i64) -> Underway {
        let script = open.script.as_ref().and_then(|id| self.scripts.get(id));
        let labels = vec![KeyValue::new("gen_ai.tool.name", tool.to_owned())];
        let span = self.begin(out, ("execute_tool", tool), at, script.unwrap_or(self.within()), labels);
        span.set([
            KeyValue::new("gen_ai.tool.call.id", open.call.id.clone()),
            KeyValue::new("gen_ai.tool.type", "function"),
        ]);
        let arguments = || KeyValue::new("gen_ai.tool.call.arguments", content::arguments(&open.call.input));
        span.set(out.with_content.then(arguments));
        span
    }

    fn start_call(&mut self, out: &Pipeline, id: &str, tool: &str, at: i64) {
        // A script that a person runs, or a call from an MCP client, is in no reply.
        let mut open = self.calls.remove(id).unwrap_or_else(|| {
            let call = Call { id: id.into(), name: tool.into(), input: CallInput::Text(String::new()) };
            OpenCall { call, script: None, span: None }
        });
        if open.span.is_none() {
            let span = self.begin_call(out, &open, tool, at);
            match (tool, &open.call.input) {
                ("Script", _) => drop(self.scripts.insert(id.into(), span.context.clone())),
                ("Task", CallInput::Json(arguments)) => {
                    self.tasks
                        .extend(arguments["prompt"].as_str().map(|task| (task.into(), span.context.clone())));
                }
                _ => {}
            }
            open.span = Some(span);
        }
        self.calls.insert(id.into(), open);
    }

    fn end_call(&mut self, out: &Pipeline, id: &str, outcome: Outcome, text: &str, at: i64) {
        let Some(mut open) = self.calls.remove(id) else { return };
        let span = open.span.take().unwrap_or_else(|| {
            // It never ran, so it has no duration, and its name is whatever the model wrote.
            let name = &open.call.name[..open.call.name.floor_char_boundary(64)];
            Underway { labels: Vec::new(), ..self.begin_call(out, &open, name, at) }
        });
        span.set(
            out.with_content.then(|| KeyValue::new("gen_ai.tool.call.result", content::cut(text).to_owned())),
        );
        span.end(out, at, (outcome != Outcome::Ok).then(|| (word(serde_json::json!(outcome)), "")));
    }

    fn end_turn(&mut self, out: &Pipeline, cause: StopCause, detail: &str, summary: &Summary, at: i64) {
        let ending = word(serde_json::json!(cause));
        // A provider's error may quote the request.
        let error = (cause != StopCause::Completed)
            .then(|| (ending.clone(), if out.with_content { detail } else { "" }));
        if cause == StopCause::ProviderError && self.turn.is_some() {
            self.begin_request(out, &self.model, self.last_at).end(out, at, error.clone());
        }
        let Some(mut turn) = self.turn.take() else { return };
        turn.labels.extend(naming(&self.model));
        turn.set(naming(&self.model).into_iter().chain(spending(&summary.usage, Some(summary.cost_usd))));
        if out.with_content {
            let finish = if cause == StopCause::Completed { "stop" } else { &ending };
            turn.set([
                content::prompts(&std::mem::take(&mut self.prompts)),
                content::answer(&summary.answer, finish),
            ]);
        }
        turn.end(out, at, error);
        self.scripts.clear();
        self.tasks.clear();
    }
}

impl Underway {
    fn set(&self, attributes: impl IntoIterator<Item = KeyValue>) {
        self.context.span().set_attributes(attributes);
    }

    /// An `error` is its kind and its words. A span without labels is not timed.
    fn end(mut self, out: &Pipeline, at: i64, error: Option<(String, &str)>) {
        let is_timed = !self.labels.is_empty();
        if let Some((kind, words)) = error {
            let kind = KeyValue::new("error.type", kind);
            self.context.span().set_status(Status::error(content::cut(words).to_owned()));
            self.set([kind.clone()]);
            self.labels.push(kind);
        }
        self.context.span().end_with_timestamp(time(at.max(self.began)));
        if is_timed {
            out.instruments.time(time(at).duration_since(time(self.began)).unwrap_or_default(), &self.labels);
        }
    }
}

fn naming(model: &str) -> [KeyValue; 2] {
    let (provider, id) = model.split_once('/').unwrap_or(("", model));
    let provider =
        PROVIDERS.iter().find(|(ours, _)| *ours == provider).map_or(provider, |(_, theirs)| theirs);
    [
        KeyValue::new("gen_ai.provider.name", provider.to_owned()),
        KeyValue::new("gen_ai.request.model", id.to_owned()),
    ]
}

/// The conventions count cached tokens within the input.
fn spending(usage: &Usage, cost_usd: Option<f64>) -> impl Iterator<Item = KeyValue> + use<> {
    let tokens = [
        ("gen_ai.usage.input_tokens", usage.prompt_tokens()),
        ("gen_ai.usage.output_tokens", usage.output_tokens),
        ("gen_ai.usage.cache_read.input_tokens", usage.cache_read_input_tokens),
        ("gen_ai.usage.cache_creation.input_tokens", usage.cache_creation_input_tokens),
    ];
    let tokens = tokens.map(|(key, tokens)| KeyValue::new(key, i64::try_from(tokens).unwrap_or(i64::MAX)));
    tokens.into_iter().chain(cost_usd.map(|cost| KeyValue::new("drover.cost_usd", cost)))
}

/// An enum's name in the log.
fn word(value: serde_json::Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn time(at: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(at.try_into().unwrap_or_default())
}
