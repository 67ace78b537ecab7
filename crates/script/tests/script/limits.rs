//! Runaway scripts end, with a message that names the limit.

use std::time::Duration;

use drover_script::{Limits, MAX_OUTPUT_BYTES};

use crate::{run_text, run_with};

async fn assert_ends(limits: Limits, expected: &str, scripts: &[&str]) {
    for code in scripts {
        let run = run_with(code, limits).await;
        assert!(run.error().message.contains(expected), "{code}: {}", run.error());
    }
}

#[tokio::test]
async fn endless_computation() {
    let scripts = [
        "for (;;) {}",
        "for (;;) try { for (;;) {} } catch {} finally { continue }",
        "for (;;) await null",
        "const again = () => { Promise.resolve().then(again) }; again()",
        "const again = () => setTimeout(again); again()",
        "for (;;) (async () => { for (;;) {} })().catch(() => {})",
        "for (;;) new Promise(() => { for (;;) {} })",
        "/(a+)+$/.test('a'.repeat(60) + 'b')",
        "const big = Array(1e5).fill(1); for (;;) big.includes(2)",
        "throw { get message() { for (;;) {} } }",
    ];
    let limits = Limits { compute: Duration::from_millis(100), ..Limits::default() };
    assert_ends(limits, "computed for more than 100ms", &scripts).await;
}

#[tokio::test]
async fn memory_bombs() {
    let scripts = [
        "const all = []; for (;;) all.push('x'.repeat(1e5) + all.length)",
        "let list = null; for (;;) list = {list}",
        "globalThis.kept = new Map(); for (let n = 0; ; n++) kept.set(n, [n])",
        "new ArrayBuffer(1e9)",
        "for (;;) try { new ArrayBuffer(1e9) } catch {}",
        "for (;;) new Promise(() => new ArrayBuffer(1e9))",
        "const text = 'x'.repeat(1e5); for (;;) tools.Echo({text})",
    ];
    assert_ends(Limits { memory_bytes: 8 << 20, ..Limits::default() }, "out of memory", &scripts).await;
    assert_ends(Limits { memory_bytes: 0, ..Limits::default() }, "out of memory", &["return 1"]).await;
}

#[tokio::test]
async fn deep_recursion() {
    let nested = format!("return {}", "[".repeat(200_000));
    let scripts = [
        "const f = async () => await f(); await f()",
        "JSON.parse('['.repeat(1e6))",
        "const o = { toString() { return `${o}` } }; `${o}`",
        &nested,
    ];
    assert_ends(Limits::default(), "stack", &scripts).await;
}

#[tokio::test]
async fn endless_waiting() {
    let scripts = ["setInterval(() => {}, 5)", "await new Promise(done => setTimeout(done, Infinity))"];
    assert_ends(Limits { timers: Duration::from_millis(30), ..Limits::default() }, "timers", &scripts).await;
}

#[tokio::test]
async fn endless_calls_even_when_errors_are_caught() {
    let run = run_with(
        "for (;;) try { await tools.Echo() } catch {}",
        Limits { max_calls: 5, ..Limits::default() },
    )
    .await;
    assert!(run.error().message.contains("more than 5 tool calls"));
    assert_eq!(run.calls.len(), 2 * 5);
}

#[tokio::test]
async fn a_flood_of_output() {
    let run = run_text("const line = 'x'.repeat(1e5); for (;;) try { console.log(line) } catch {}").await;
    assert!(run.error().message.contains("printed more than 16 MB"));
    assert!((MAX_OUTPUT_BYTES - 200_000..=MAX_OUTPUT_BYTES).contains(&run.output.len()));
}
