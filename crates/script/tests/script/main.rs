//! Runs scripts against a few stand-in tools.

mod calls;
mod errors;
mod format;
mod limits;
mod printing;

use std::sync::Mutex;

use drover_script::{Limits, Script, ScriptError, run};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

struct Run {
    result: Result<(), ScriptError>,
    output: String,
    /// `+` when a call starts and `-` when it ends, each with the call's argument.
    calls: Vec<String>,
}

impl Run {
    #[track_caller]
    fn error(&self) -> &ScriptError {
        self.result.as_ref().expect_err("the script should fail")
    }
}

/// `Fail` fails, `Cancel` cancels the run, `Hang` waits for that, and any other tool returns its argument.
async fn run_with(text: &str, limits: Limits) -> Run {
    let (calls, cancel, mut output) = (Mutex::new(Vec::new()), CancellationToken::new(), String::new());
    let call = |name: String, input: Value| {
        let (calls, cancel) = (&calls, &cancel);
        async move {
            calls.lock().unwrap().push(format!("+{input}"));
            match name.as_str() {
                "Cancel" => cancel.cancel(),
                "Hang" => cancel.cancelled().await,
                _ => {}
            }
            tokio::task::yield_now().await;
            calls.lock().unwrap().push(format!("-{input}"));
            if name == "Fail" { Err("no such file".into()) } else { Ok(input) }
        }
    };
    let mut print = |text: &str| output.push_str(text);
    let names = vec!["Echo".into(), "Fail".into()];
    let result =
        sendable(run(Script::parse(text).unwrap(), names, limits, cancel.clone(), call, &mut print)).await;
    Run { result, output, calls: calls.into_inner().unwrap() }
}

fn sendable<T: Send>(future: T) -> T {
    future
}

async fn run_text(text: &str) -> Run {
    run_with(text, Limits::default()).await
}

async fn assert_prints(cases: &[(&str, &str)]) {
    for (code, expected) in cases {
        let run = run_text(code).await;
        assert_eq!((run.result, run.output), (Ok(()), format!("{expected}\n")), "{code}");
    }
}
