//! The script's thread: sets up QuickJS and turns its event loop.

mod explain;
mod host;

use std::rc::Rc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rquickjs::context::EvalOptions;
use rquickjs::{Context, Ctx, Function, Object, Runtime, Value};
use tokio_util::sync::CancellationToken;

use self::host::Host;
use crate::stopwatch::Stopwatch;
use crate::{Limits, Script, ScriptError};

pub(crate) const CANCELLED: &str = "the script was cancelled";
/// The name that the script's own frames have in a stack trace.
const FILE: &str = "script";
const SCRIPT_STACK_BYTES: usize = 8 << 20;
/// Leaves room for the native frames that QuickJS does not check.
const THREAD_STACK_BYTES: usize = 2 * SCRIPT_STACK_BYTES;

pub(crate) enum Event {
    Print(String),
    Call { id: u32, name: String, input: serde_json::Value },
    Done(Result<(), ScriptError>),
}

pub(crate) struct Reply {
    pub(crate) id: u32,
    pub(crate) result: Result<serde_json::Value, String>,
}

/// All that ties the script's thread to its caller.
pub(crate) struct Link {
    pub(crate) events: tokio::sync::mpsc::Sender<Event>,
    pub(crate) replies: Receiver<Reply>,
    pub(crate) stop: CancellationToken,
    pub(crate) computing: Stopwatch,
    pub(crate) limits: Limits,
}

pub(crate) fn out_of_time(limits: &Limits) -> String {
    format!(
        "the script computed for more than {:?}; look for an endless loop or a runaway regex",
        limits.compute
    )
}

fn out_of_memory(limits: &Limits) -> String {
    format!(
        "the script ran out of memory (the limit is {} MB); keep less data at a time",
        limits.memory_bytes >> 20
    )
}

pub(crate) fn spawn(script: Script, tool_names: Vec<String>, link: Link) -> std::io::Result<()> {
    let thread = std::thread::Builder::new().name("script".into()).stack_size(THREAD_STACK_BYTES);
    thread.spawn(move || interpret(&script, &tool_names, &Rc::new(Host::new(link)))).map(drop)
}

fn interpret(script: &Script, tool_names: &[String], host: &Rc<Host>) {
    let started = Runtime::new().and_then(|runtime| Ok((Context::full(&runtime)?, runtime)));
    let (context, runtime) = match started {
        Ok(engine) => engine,
        Err(error) => {
            return host
                .send(Event::Done(Err(ScriptError::new(&format!("could not start JavaScript: {error}")))));
        }
    };
    host.link.computing.start();
    runtime.set_max_stack_size(SCRIPT_STACK_BYTES);
    // To QuickJS, zero means no limit.
    runtime.set_memory_limit(host.link.limits.memory_bytes.max(1));
    host.watch(&runtime);
    let outcome = context.with(|ctx| {
        let prelude = host.install(&ctx, script, tool_names);
        let prelude = prelude.map_err(|error| explain::failure(thrown(&ctx, error), None, host, ""))?;
        let mut event_loop = EventLoop { ctx, host, prelude, in_flight: 0, idle: Duration::ZERO };
        let outcome = event_loop.run(&script.code);
        outcome.map_err(|failure| explain::failure(failure, Some(&event_loop.prelude), host, &script.code))
    });
    // The caller need not wait for a large heap to be freed.
    host.send(Event::Done(outcome));
    host.unwatch(&runtime);
}

enum Failure<'js> {
    /// The code does not parse.
    Syntax(Value<'js>),
    Thrown(Value<'js>),
    /// A promise was rejected and nothing ever handled it.
    Unhandled(Value<'js>),
    Said(String),
}

fn thrown<'js>(ctx: &Ctx<'js>, error: rquickjs::Error) -> Failure<'js> {
    if error.is_exception() { Failure::Thrown(ctx.catch()) } else { Failure::Said(error.to_string()) }
}

struct EventLoop<'js, 'a> {
    ctx: Ctx<'js>,
    host: &'a Host,
    /// What `prelude.js` returns.
    prelude: Object<'js>,
    in_flight: usize,
    /// Time spent waiting for timers alone.
    idle: Duration,
}

impl<'js> EventLoop<'js, '_> {
    fn run(&mut self, code: &str) -> Result<(), Failure<'js>> {
        let main: rquickjs::Promise = self.invoke("main", (self.compile(code)?,))?;
        loop {
            if let Err(error) = self.ctx.drain_jobs() {
                return Err(error
                    .into_value(&self.ctx)
                    .map_or(Failure::Said("a task failed".into()), Failure::Thrown));
            }
            let finished =
                main.result::<Value>().transpose().map_err(|error| thrown(&self.ctx, error))?.is_some();
            if let Some(reason) = self.host.halted() {
                return Err(Failure::Said(reason));
            }
            // Calls start only here, so a failure that is already on its way stops those that are queued.
            if self.start_calls()? {
                continue;
            }
            let timer = self.invoke::<_, Option<f64>>("nextTimer", ())?;
            if timer.is_none() && self.in_flight == 0 {
                return match self.host.first_unhandled(&self.ctx) {
                    Some(reason) => Err(Failure::Unhandled(reason)),
                    None if finished => Ok(()),
                    None => Err(Failure::Said(
                        "the script awaits a promise that nothing will ever resolve".into(),
                    )),
                };
            }
            let delay =
                timer.map(|ms| Duration::try_from_secs_f64(ms.max(0.0) / 1e3).unwrap_or(Duration::MAX));
            match self.wait(delay.unwrap_or(Duration::MAX))? {
                Some(reply) => self.settle(reply)?,
                None => self.invoke("fireTimer", ())?,
            }
        }
    }

    /// The wrapper shares the first line with the code, so line numbers stay as they are.
    fn compile(&self, code: &str) -> Result<Value<'js>, Failure<'js>> {
        let comment = if code.starts_with("#!") { "//" } else { "" };
        let mut options = EvalOptions::default();
        options.strict = false;
        options.filename = Some(FILE.into());
        let wrapped = format!("(async function () {{{comment}{code}\n}})");
        self.ctx.eval_with_options(wrapped, options).map_err(|error| match thrown(&self.ctx, error) {
            Failure::Thrown(error) => Failure::Syntax(error),
            other => other,
        })
    }

    /// Fills the free slots. Returns true when a call was rejected instead, so the script has work to do.
    fn start_calls(&mut self) -> Result<bool, Failure<'js>> {
        while self.in_flight < self.host.link.limits.parallel_calls.max(1) {
            let Some(call) = self.invoke::<_, Option<Object>>("nextCall", ())? else { break };
            let read = || Ok((call.get("id")?, call.get("name")?, call.get::<_, String>("json")?));
            let (id, name, json) = read().map_err(|error| thrown(&self.ctx, error))?;
            self.in_flight += 1;
            match serde_json::from_str(&json) {
                Ok(input) => self.host.send(Event::Call { id, name, input }),
                Err(error) => {
                    self.settle(Reply { id, result: Err(explain::unsendable(&error)) })?;
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Returns the next reply, or `None` once `delay` has passed.
    fn wait(&mut self, delay: Duration) -> Result<Option<Reply>, Failure<'js>> {
        let Link { replies, computing, limits, .. } = &self.host.link;
        if self.in_flight == 0 && self.idle.saturating_add(delay) > limits.timers {
            return Err(Failure::Said(format!(
                "the script would wait for timers for more than {:?}",
                limits.timers
            )));
        }
        let start = Instant::now();
        let reply = computing.pause_for(|| replies.recv_timeout(delay));
        if self.in_flight == 0 {
            self.idle += start.elapsed().min(delay);
        }
        match reply {
            Ok(reply) => Ok(Some(reply)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(Failure::Said(CANCELLED.into())),
        }
    }

    fn settle(&mut self, reply: Reply) -> Result<(), Failure<'js>> {
        self.in_flight -= 1;
        match reply.result {
            Ok(value) => {
                let value =
                    self.ctx.json_parse(value.to_string()).map_err(|error| thrown(&self.ctx, error))?;
                self.invoke("resolve", (reply.id, value))
            }
            Err(message) => self.invoke("reject", (reply.id, message)),
        }
    }

    fn invoke<A, R>(&self, name: &str, args: A) -> Result<R, Failure<'js>>
    where
        A: rquickjs::function::IntoArgs<'js>,
        R: rquickjs::FromJs<'js>,
    {
        let result = self.prelude.get::<_, Function>(name).and_then(|function| function.call(args));
        result.map_err(|error| thrown(&self.ctx, error))
    }
}
