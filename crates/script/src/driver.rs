//! The caller's side of a run: starts the script's calls, hands back their results and passes on its output.

use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::interpreter::{self, Event, Link, Reply};
use crate::stopwatch::Stopwatch;
use crate::{Limits, Script, ScriptError};

/// How far the script's output may run ahead of `print`.
const BACKLOG: usize = 32;
const WATCHDOG_PERIOD: Duration = Duration::from_millis(250);

/// Runs a script on a thread of its own, until it and all its calls and timers are done.
///
/// `tools.Name(input)` becomes `call(name, input)` for any name; `tool_names` is only what
/// `Object.keys(tools)` lists. Calls start in the order in which the script made them. After a failure or
/// `cancel` no more are started, and those in flight are awaited, so they should watch the same token.
pub async fn run<F, Fut>(
    script: Script,
    tool_names: Vec<String>,
    limits: Limits,
    cancel: CancellationToken,
    call: F,
    print: &mut (dyn FnMut(&str) + Send),
) -> Result<(), ScriptError>
where
    F: Fn(String, Value) -> Fut + Send + Sync,
    Fut: Future<Output = Result<Value, String>> + Send,
{
    let (event_sender, mut events) = tokio::sync::mpsc::channel(BACKLOG);
    let (replies, reply_receiver) = std::sync::mpsc::channel();
    let stop = cancel.child_token();
    let stop_on_drop = stop.clone().drop_guard();
    let computing = Stopwatch::default();
    let link =
        Link { events: event_sender, replies: reply_receiver, stop, computing: computing.clone(), limits };
    interpreter::spawn(script, tool_names, link)
        .map_err(|error| ScriptError::new(&format!("could not start the script's thread: {error}")))?;

    let mut in_flight = FuturesUnordered::new();
    let mut watchdog = tokio::time::interval(WATCHDOG_PERIOD);
    watchdog.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    let outcome = loop {
        tokio::select! {
            biased;
            () = cancel.cancelled() => break Err(ScriptError::new(interpreter::CANCELLED)),
            Some(reply) = in_flight.next() => drop(replies.send(reply)),
            event = events.recv() => match event {
                Some(Event::Print(text)) => print(&text),
                Some(Event::Call { id, name, input }) => {
                    in_flight.push(call(name, input).map(move |result| Reply { id, result }));
                }
                Some(Event::Done(outcome)) => break outcome,
                None => break Err(ScriptError::new("the JavaScript engine stopped unexpectedly")),
            },
            // QuickJS looks up only every 10,000 steps, and a step on a huge string or array can be slow.
            _ = watchdog.tick() => if computing.elapsed() > limits.compute {
                break Err(ScriptError::new(&interpreter::out_of_time(&limits)));
            },
        }
    };

    drop((stop_on_drop, replies));
    events.close();
    while let Ok(event) = events.try_recv() {
        if let Event::Print(text) = event {
            print(&text);
        }
    }
    while in_flight.next().await.is_some() {}
    outcome
}
