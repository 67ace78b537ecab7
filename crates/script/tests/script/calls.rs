//! How a script's calls are started, answered and wound up.

use drover_script::{Limits, Script, run};
use tokio::sync::Barrier;
use tokio_util::sync::CancellationToken;

use crate::{assert_prints, run_text, run_with};

fn at_once(parallel_calls: usize) -> Limits {
    Limits { parallel_calls, ..Limits::default() }
}

#[tokio::test]
async fn arguments_and_results_cross_unchanged() {
    assert_prints(&[
        (r"return await tools.Echo({n: 1.5, s: 'a\0😀', list: [null]})", r#"{"n":1.5,"s":"a\u0000😀","list":[null]}"#),
        ("return [await tools.Unlisted('text'), await tools.Echo()]", r#"["text",{}]"#),
        ("const {Echo} = tools, arg = {n: 1}, reply = Echo(arg); arg.n = 2; return await reply", r#"{"n":1}"#),
        ("try { await tools.Fail() } catch (e) { return [e instanceof Error, e.message] }", r#"[true,"no such file"]"#),
        ("const late = tools.Fail(); await tools.Echo(); await tools.Echo(); return late.catch(() => 'seen')", "seen"),
        ("return (await Promise.allSettled([tools.Fail(), tools.Echo()])).map(r => r.status)", r#"["rejected","fulfilled"]"#),
    ])
    .await;
}

#[tokio::test]
async fn calls_start_in_order_and_within_the_bound() {
    let run =
        run_with("return await Promise.all([...Array(50).keys()].map(n => tools.Echo(n)))", at_once(3)).await;
    assert_eq!(run.output, format!("{:?}\n", Vec::from_iter(0..50)).replace(' ', ""));
    let starts: Vec<usize> =
        run.calls.iter().filter_map(|call| call.strip_prefix('+')?.parse().ok()).collect();
    assert_eq!(starts, Vec::from_iter(0..50));
    let mut open = 0;
    for call in &run.calls {
        open += if call.starts_with('+') { 1 } else { -1 };
        assert!(open <= 3);
    }
}

#[tokio::test]
async fn calls_overlap() {
    let all_started = Barrier::new(16);
    let call = |_, input| async {
        all_started.wait().await;
        Ok(input)
    };
    let script = Script::parse("await Promise.all([...Array(16)].map(() => tools.Meet()))").unwrap();
    assert_eq!(
        run(script, vec![], Limits::default(), CancellationToken::new(), call, &mut |_| {}).await,
        Ok(())
    );
}

#[tokio::test]
async fn calls_that_are_not_awaited_finish() {
    let run = run_with("[1, 2].forEach(n => tools.Echo(n))", at_once(1)).await;
    assert_eq!(run.result, Ok(()));
    assert_eq!(run.calls, ["+1", "-1", "+2", "-2"]);
}

#[tokio::test]
async fn a_failure_starts_no_queued_call() {
    let run = run_with("await Promise.all([tools.Fail(1), tools.Echo(2)])", at_once(1)).await;
    assert!(run.result.is_err());
    assert_eq!(run.calls, ["+1", "-1"]);
}

#[tokio::test]
async fn a_failure_waits_for_the_calls_in_flight() {
    let ended = std::sync::atomic::AtomicBool::new(false);
    let call = |_, input| async {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        ended.store(true, std::sync::atomic::Ordering::SeqCst);
        Ok(input)
    };
    let script = Script::parse("tools.Slow(); await new Promise(done => setTimeout(done)); throw 1").unwrap();
    assert!(
        run(script, vec![], Limits::default(), CancellationToken::new(), call, &mut |_| {}).await.is_err()
    );
    assert!(ended.into_inner());
}

#[tokio::test]
async fn cancelling_waits_for_calls_in_flight_and_starts_no_more() {
    let mut run =
        run_with("await Promise.all([tools.Hang(1), tools.Cancel(2), tools.Echo(3)])", at_once(2)).await;
    assert_eq!(run.error().message, "the script was cancelled");
    run.calls.sort();
    assert_eq!(run.calls, ["+1", "+2", "-1", "-2"]);
}

#[tokio::test]
async fn cancelling_ends_a_busy_or_sleeping_script() {
    for rest in ["for (;;) {}", "await new Promise(done => setTimeout(done, 100_000))"] {
        let cancel = CancellationToken::new();
        let script = Script::parse(&format!("console.log('ready'); {rest}")).unwrap();
        let mut print = |_: &str| cancel.cancel();
        let result =
            run(script, vec![], Limits::default(), cancel.clone(), |_, v| async { Ok(v) }, &mut print).await;
        assert_eq!(result.unwrap_err().message, "the script was cancelled");
    }
}

#[tokio::test]
async fn an_argument_without_a_json_form_is_not_sent() {
    for (argument, expected) in [
        ("'😀'.slice(0, 1)", "surrogate"),
        ("'😀'.slice(1)", "surrogate"),
        ("[...Array(200)].reduce(a => [a], 1)", "nested too deeply"),
        ("{n: 1n}", "BigInt"),
    ] {
        let run = run_text(&format!("\nawait tools.Echo({argument})")).await;
        assert!(run.error().message.contains(expected), "{}", run.error());
        assert_eq!((run.error().line, run.calls.len()), (Some(2), 0));
    }
}
